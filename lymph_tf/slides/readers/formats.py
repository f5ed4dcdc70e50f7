"""Which files are slides, which of them belong together, and which reader opens each."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

from lymph_tf.errors import SlideError
from lymph_tf.slides.readers import dicom, vms
from lymph_tf.slides.readers.read_log import logged_if_watched
from lymph_tf.slides.readers.slide import Slide
from lymph_tf.store.cache import STAGE_FOLDERS
from lymph_tf.store.record import MARKER

FLAT = {".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".webp", ".jp2"}
TIFF = {".tif", ".tiff", ".btf", ".tf2", ".tf8", ".svs", ".qptiff"}
VENDOR = {".ndpi", ".vms", ".vmu", ".scn", ".mrxs", ".svslide", ".bif", ".czi", ".dcm", ".avs"}
IMAGES = FLAT | TIFF | VENDOR
FEATURES = {".h5", ".hdf5"}
_UNSUPPORTED = {".vsi", ".isyntax", ".i2syntax", ".kfb", ".sdpc", ".nd2", ".lif", ".zvi", ".mdsx"}
_PYTORCH = {".pt", ".pth"}
_OUR_PICTURES = ("report", "previews", "explain", "nuclei", "figures")
_SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx"}
_SYSTEM_FILES |= {"lost+found", "system volume information", "$recycle.bin"}
_PHOTOGRAPH = re.compile(r"(.+?)[-_. ]+(label|macro|map|overview|thumb|thumbnail)", re.IGNORECASE)


def open_slide(path: Path) -> Slide:
    """Open any supported file, for use in a `with` statement."""
    return logged_if_watched(_open_with_its_reader(path), path)


def _open_with_its_reader(path: Path) -> Slide:
    suffix = path.suffix.lower()
    try:
        with path.open("rb") as file:
            start = file.read(2)
    except OSError as error:
        raise SlideError(f"it cannot be read ({error.strerror}). Check the path") from error
    if not start:
        raise SlideError("it is empty. Copy it again")
    _require_slide_format(path)
    is_tiff = start in (b"II", b"MM")
    is_vendor = suffix in VENDOR or (suffix not in IMAGES and dicom.is_dicom(path))
    # Readers are imported as they are needed, to keep start-up short.
    if not is_tiff and not is_vendor:
        from lymph_tf.slides.readers.flat import FlatImage

        return FlatImage(path)
    import openslide

    from lymph_tf.slides.readers.tiff import open_tiff
    from lymph_tf.slides.readers.vendor import VendorSlide

    if is_vendor or openslide.OpenSlide.detect_format(path) not in (None, "generic-tiff", "aperio"):
        return VendorSlide(path)
    return open_tiff(path)


def _require_slide_format(path: Path) -> None:
    """Refuse a sound file that is no slide of ours, with the remedy that fits it."""
    suffix = path.suffix.lower()
    if suffix in _PYTORCH:
        raise SlideError(
            "it is a PyTorch file, which holds no tile positions. Give the .h5 file of the same "
            "name, which CLAM writes to h5_files beside pt_files"
        )
    if suffix in _UNSUPPORTED:
        raise SlideError(
            f"the {suffix} format is not supported. Convert it to OME-TIFF, with QuPath or the "
            "scanner's own software"
        )
    if index := vms.index_of(path):
        raise SlideError(f"it is one part of the slide {index.name}. Give that file instead")


def bare_name(path: Path) -> str:
    """Return a slide's name without its extensions: `B` for `B.ome.tif`, `1.2.3` for `1.2.3`."""
    if path.suffix.lower() not in IMAGES | FEATURES | _UNSUPPORTED | _PYTORCH:
        return path.name
    inner = Path(path.stem)
    if inner.suffix.lower() == ".ome":
        return inner.stem
    return path.stem


def slide_identity(path: Path) -> str:
    """Name the slide that a file belongs to, alike for all of that slide's files.

    The files of one DICOM series in one folder share a name, as do a VMS file and its parts.
    """
    if path.suffix.lower() not in FLAT | TIFF | FEATURES and (series := dicom.series_of(path)):
        return f"{os.path.realpath(path.parent)}: series {series}"
    return os.path.realpath(vms.index_of(path) or path)


def companions(path: Path) -> list[Path]:
    """List the other files that may hold this slide's pixels."""
    suffix = path.suffix.lower()
    if suffix == ".mrxs":
        return sorted(path.with_suffix("").glob("*"))
    if suffix in vms.SUFFIXES:
        return [part for part in vms.listed_parts(path) if part.is_file()]
    if suffix not in FLAT | TIFF | FEATURES and (series := dicom.series_of(path)):
        beside = (other for other in sorted(path.parent.iterdir()) if other != path)
        return [other for other in beside if dicom.series_of(other) == series]
    return []


def find_images(folder: Path, suffixes: set[str] = IMAGES) -> tuple[list[Path], list[Path]]:
    """List the slides and images under a folder, in a fixed order, and then the other files.

    A slide of several files is listed once, and what lymph-tf wrote there is passed over. A folder
    that cannot be opened is listed like a slide, so that it fails with the cause.
    """
    found: list[Path] = []
    skipped: list[Path] = []
    visited: set[str] = set()
    results: set[Path] = set()
    walk = os.walk(folder, onerror=lambda e: found.append(Path(e.filename)), followlinks=True)
    for parent, folders, names in walk:
        if os.path.realpath(parent) in visited:
            folders.clear()
            continue
        visited.add(os.path.realpath(parent))
        passed_over = STAGE_FOLDERS | {name[:-5] for name in names if name[-5:].lower() == ".mrxs"}
        if MARKER in folders:
            passed_over |= set(_OUR_PICTURES)
            if Path(parent) != folder:  # a folder that is named outright may be `embed`'s
                results.update(_results_in(Path(parent)))
        folders[:] = sorted(name for name in folders if _visible(name) and name not in passed_over)
        files = [Path(parent, name) for name in sorted(names) if _visible(name)]
        slides, others = _sort_out([path for path in files if path not in results], suffixes)
        found += slides
        skipped += others
    return found, skipped


def _sort_out(files: list[Path], suffixes: set[str]) -> tuple[list[Path], list[Path]]:
    """Divide one folder's files into slides and others. A slide's further parts are neither."""
    scans = [path for path in files if path.suffix.lower() in TIFF | VENDOR]
    scan_names = {name for path in scans for name in (path.name, bare_name(path))}
    parts = {
        part.name.lower()
        for path in scans
        if path.suffix.lower() in vms.SUFFIXES
        for part in vms.listed_parts(path)
    }
    slides, others, seen_series = [], [], set()
    for path in files:
        suffix = path.suffix.lower()
        photograph = _PHOTOGRAPH.fullmatch(path.stem)
        if path.name.lower() in parts:
            continue
        if suffix in FLAT | TIFF and photograph and photograph[1] in scan_names:
            others.append(path)  # a label, exported beside its slide, names the patient
        elif suffix not in FLAT | TIFF | FEATURES and (series := dicom.series_of(path)):
            if series not in seen_series:
                slides.append(path)
            seen_series.add(series)
        elif suffix in suffixes:
            slides.append(path)
        else:
            others.append(path)
    return slides, others


def _results_in(output: Path) -> list[Path]:
    """List the files that lymph-tf has recorded as its own in an output folder."""
    results = []
    for record in (output / MARKER).glob("*.json"):
        with suppress(OSError, ValueError, KeyError):
            results += [output / name for name in json.loads(record.read_text())["files"]]
    return results


def _visible(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _SYSTEM_FILES
