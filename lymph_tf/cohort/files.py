"""From what a row says to the files that it means: its slide, and the slide's annotations."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from lymph_tf.cohort.notices import Remarks
from lymph_tf.cohort.sheet import Row
from lymph_tf.slides.annotations import ANNOTATION_SUFFIXES, holds_annotations
from lymph_tf.slides.readers.formats import FEATURES, FLAT, IMAGES, TIFF, bare_name, slide_identity
from lymph_tf.slides.source import Source
from lymph_tf.store.paths import as_text

_WHOLE_SLIDE = "none"  # in the regions column
_ONE_FILE = TIFF | FEATURES | {".png"}  # formats that never spread a slide over several files
_SLIDE_SUFFIXES = tuple(IMAGES | FEATURES)


class Located(NamedTuple):
    """A row, with the files that it names."""

    row: Row
    path: Path
    regions: Path | None = None
    picture: Path | None = None  # the slide that a feature file was made from

    @classmethod
    def of(cls, row: Row, path: Path, folder: Path) -> "Located":
        """Add to a row's main file the others that it names, from its sheet's `folder`."""
        regions = picture = None
        if row.regions and row.regions.lower() != _WHOLE_SLIDE:
            regions = resolve(row.regions, folder)
        if row.picture and path.suffix.lower() in FEATURES:
            picture = resolve(row.picture, folder)
        return cls(row, path, regions, picture)


class Entry(NamedTuple):
    """A row, with its source as it will be read."""

    row: Row
    source: Source
    fault: str = ""  # why the source cannot be used


def name_key(name: str) -> str:
    """Return a key that is equal for file names that Windows or macOS would not tell apart."""
    return unicodedata.normalize("NFC", name).casefold()


def resolve(text: str, folder: Path) -> Path:
    """Return the path that a cell of a sheet in `folder` gives."""
    written = os.path.expanduser(text.strip('"').replace("\\", "/"))
    return Path(os.path.abspath(os.path.join(folder, written)))


@dataclass(frozen=True)
class _Listing:
    """One folder's files, by the key of their names without an extension."""

    slides: dict[str, list[str]]
    annotations: dict[str, list[str]]


class Folders:
    """Looks files up by name. It lists each folder once, however many rows point into it."""

    def __init__(self) -> None:
        self._listings: dict[str, _Listing] = {}

    def slide(self, row: Row, folder: Path, remarks: Remarks) -> Path:
        """Find the file of a row, which other tools list without its extension."""
        path = resolve(row.file, folder)
        if os.path.isfile(path):
            return path
        names = self._beside(path).slides.get(name_key(path.name), [])
        if os.path.isdir(path):  # the patches of a case, or the data of an .mrxs
            names = [name for name in names if name.lower().endswith(".mrxs")]
        if len(names) > 1:
            remarks.problems.append(
                f"{row.where}: {row.file!r} could be {' or '.join(names)}. Add the extension."
            )
        return path.with_name(names[0]) if names else path

    def annotations(self, slide: Path) -> list[Path]:
        """List the annotation files beside a slide that bear its name."""
        by_name = self._beside(slide).annotations
        if not by_name or slide.suffix.lower() in FEATURES:
            return []
        keys = dict.fromkeys(map(name_key, (slide.name, slide.stem, bare_name(slide))))
        found = [slide.with_name(name) for key in keys for name in by_name.get(key, ())]
        return [path for path in found if holds_annotations(path)]

    def _beside(self, path: Path) -> _Listing:
        folder = os.path.dirname(path)
        if folder not in self._listings:
            self._listings[folder] = _list(folder)
        return self._listings[folder]


def _list(folder: str) -> _Listing:
    listing = _Listing(defaultdict(list), defaultdict(list))
    try:
        names = sorted(os.listdir(folder))
    except OSError:  # each of its slides says so when it is opened
        return listing
    for name in names:
        key = name_key(name)
        if suffixes := [suffix for suffix in ANNOTATION_SUFFIXES if key.endswith(suffix)]:
            listing.annotations[key.removesuffix(max(suffixes, key=len))].append(name)
        elif key.endswith(_SLIDE_SUFFIXES):
            for short in {key.rpartition(".")[0], name_key(bare_name(Path(name)))}:
                listing.slides[short].append(name)
    return listing


def make_entries(
    located: Sequence[Located], mpp: float | None, folders: Folders, remarks: Remarks
) -> list[Entry]:
    """Give each row its source, with the annotation file that lies beside its slide.

    Rows that name different files of one slide, as of a DICOM series, get the same source.
    """
    # A sheet that names a file on one row and not on another means the whole slide there.
    named = {item.regions for item in located if item.regions}
    main_files = _main_files([item.path for item in located])
    entries, used = [], []
    for row, file, regions, picture in located:
        path = main_files.get(file, file)
        fault = ""
        if not row.regions:
            beside = [file for file in folders.annotations(path) if row.region or file not in named]
            if len(beside) > 1:
                fault = (
                    f"it has several annotation files beside it ({_names(beside)}). Keep one "
                    "there, or name one in a sheet's regions column"
                )
            elif beside:
                regions = beside[0]
                used.append(regions)
        if row.region and not regions and not fault:
            remarks.problems.append(
                f"{row.where}: region {row.region!r} has no annotation file. "
                "Name one in the regions column."
            )
        source = Source(path, row.mpp, mpp, regions, row.region or None, slide=picture)
        entries.append(Entry(row, source, fault))
    remarks.tell(
        "Annotation files found beside their slides, and used", (as_text(p.name) for p in used)
    )
    return entries


def _names(files: Sequence[Path]) -> str:
    return ", ".join(as_text(file.name) for file in files)


def _main_files(files: Sequence[Path]) -> dict[Path, Path]:
    """Map each further file of a DICOM or VMS slide to the one that stands for the slide."""
    candidates = [file for file in dict.fromkeys(files) if file.suffix.lower() not in _ONE_FILE]
    first: dict[str, Path] = {}
    main_files = {}
    for file in sorted(candidates, key=lambda file: file.suffix.lower() in FLAT):  # parts last
        main = first.setdefault(slide_identity(file), file)
        if main != file and os.path.realpath(main) != os.path.realpath(file):
            main_files[file] = main
    return main_files
