"""Which DICOM files are one slide. Each level, and the label, is a file of its own."""

import warnings
from functools import lru_cache
from pathlib import Path

_MAGIC_AT, _MAGIC = 128, b"DICM"
_SERIES_TAG = 0x0020000E
_WHOLE_SLIDE = "1.2.840.10008.5.1.4.1.1.77.1.6"  # the class of whole slide microscopy images


def is_dicom(path: Path) -> bool:
    """Tell a DICOM file by its content, since archives write them without a suffix."""
    try:
        if not path.is_file():  # opening a pipe would wait for good
            return False
        with path.open("rb") as file:
            return file.read(_MAGIC_AT + len(_MAGIC))[_MAGIC_AT:] == _MAGIC
    except OSError:
        return False


def series_of(path: Path) -> str | None:
    """Read the series of a DICOM slide's file. Return None for any other file."""
    if not is_dicom(path):
        return None
    status = path.stat()
    return _read_series(path, status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=2**16)  # each slide in a folder asks about every file there
def _read_series(path: Path, size: int, changed: int) -> str | None:
    from pydicom.filereader import read_partial

    try:
        # Its warnings quote the file's values, which can name the patient.
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            header = read_partial(file, stop_when=lambda tag, *_: tag > _SERIES_TAG)
            if header.file_meta.MediaStorageSOPClassUID != _WHOLE_SLIDE:
                return None
            return str(header.SeriesInstanceUID)
    except Exception:  # damage can fail anywhere in the parser, and is reported on opening
        return None
