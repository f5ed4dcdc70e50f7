"""Which files are slides, and which reader opens each."""

import os
from pathlib import Path

from lymph_tf.errors import SlideError
from lymph_tf.slides.readers.slide import Slide
from lymph_tf.store.cache import STAGE_FOLDERS

FLAT = {".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".webp", ".jp2"}
TIFF = {".tif", ".tiff", ".btf", ".tf2", ".tf8", ".svs", ".qptiff"}
VENDOR = {".ndpi", ".vms", ".vmu", ".scn", ".mrxs", ".svslide", ".bif", ".czi", ".dcm", ".avs"}
IMAGES = FLAT | TIFF | VENDOR
FEATURES = {".h5", ".hdf5"}
_OUR_PICTURES = ("report", "previews", "explain", "nuclei")
_SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx"}


def open_slide(path: Path) -> Slide:
    """Open any supported file, for use in a `with` statement."""
    try:
        with path.open("rb") as file:
            start = file.read(4)
    except OSError as error:
        raise SlideError(f"it cannot be read ({error.strerror}). Check the path") from error
    if not start:
        raise SlideError("it is empty. Copy it again")
    is_tiff = start[:2] in (b"II", b"MM")
    # Readers are imported as they are needed, to keep start-up short.
    if not is_tiff and path.suffix.lower() not in VENDOR:
        from lymph_tf.slides.readers.flat import FlatImage

        return FlatImage(path)
    import openslide

    from lymph_tf.slides.readers.tiff import TiffSlide
    from lymph_tf.slides.readers.vendor import VendorSlide

    vendor = openslide.OpenSlide.detect_format(path)
    if is_tiff and vendor in (None, "generic-tiff", "aperio") and path.suffix.lower() not in VENDOR:
        slide = TiffSlide(path)
        if not slide.needs_openslide:
            return slide
        slide.close()
    return VendorSlide(path)


def find_images(folder: Path, suffixes: set[str] = IMAGES) -> tuple[list[Path], list[Path]]:
    """List the slides and images under a folder, in a fixed order, and then the other files."""
    found: list[Path] = []
    skipped: list[Path] = []
    series: set[str] = set()
    visited: set[str] = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        is_output = ".lymph-tf" in folders and Path(parent) != folder
        if is_output or os.path.realpath(parent) in visited:
            folders.clear()
            continue
        visited.add(os.path.realpath(parent))
        folders[:] = sorted(n for n in folders if _visible(n) and f"{n}.mrxs" not in names)
        folders[:] = [name for name in folders if name not in STAGE_FOLDERS]
        if ".lymph-tf" in os.listdir(parent):
            folders[:] = [name for name in folders if name not in _OUR_PICTURES]
        for path in (Path(parent, name) for name in sorted(names) if _visible(name)):
            if path.suffix.lower() not in suffixes:
                skipped.append(path)
            elif path.suffix.lower() != ".dcm":
                found.append(path)
            elif (uid := _dicom_series(path)) not in series:
                series.add(uid)
                found.append(path)
    return found, skipped


def _visible(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _SYSTEM_FILES


def _dicom_series(path: Path) -> str:
    """Name the series of a DICOM file. Every file of a series opens the same slide."""
    import openslide

    try:
        with openslide.OpenSlide(path) as slide:
            return slide.properties.get("dicom.SeriesInstanceUID", str(path))
    except openslide.OpenSlideError:
        return str(path)


def companions(path: Path) -> list[Path]:
    """List the other files that may hold this slide's pixels."""
    suffix = path.suffix.lower()
    if suffix == ".mrxs":
        return sorted(path.with_suffix("").glob("*"))
    if suffix not in (".vms", ".vmu", ".dcm"):
        return []
    beside = sorted(other for other in path.parent.iterdir() if other.is_file())
    if suffix == ".dcm":
        return [other for other in beside if other.suffix == path.suffix]
    return [other for other in beside if other.name.startswith(path.stem)]
