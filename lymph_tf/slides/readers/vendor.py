"""Scanner formats, through OpenSlide."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import openslide

from lymph_tf.errors import SlideError
from lymph_tf.slides.readers.dicom import is_dicom, series_of
from lymph_tf.slides.readers.slide import Box, CorruptBlockError, Pixels, Slide, over_glass, pyramid

_CACHE_BYTES = 256 * 2**20  # a row of blocks across the widest slide, so none is decoded twice
_CONVERT = "Convert it to OME-TIFF, with QuPath or the scanner's own software"
# OpenSlide has no error codes. These words are in its messages about sound files.
_UNSUPPORTED = re.compile(
    r"support|JPEG.?XR|unrecognized|unknown (image|compr|pixel)|multiple macro|cannot handle"
    r"|can't find main image",
    re.IGNORECASE,
)
_UNSUPPORTED_CODEC = re.compile(r"JPEG.?XR|compression.*not supported|unsupported.*compr", re.I)


def _why_refused(path: Path, error: Exception) -> str:
    """Tell a damaged file from one of a kind that OpenSlide does not read.

    OpenSlide's own message is not passed on, since it can quote the file's properties.
    """
    if path.suffix.lower() == ".dcm" and is_dicom(path) and not series_of(path):
        return f"it is DICOM, but not a whole slide image, or its header is damaged. {_CONVERT}"
    if isinstance(error, openslide.OpenSlideUnsupportedFormatError):
        return (
            f"OpenSlide does not recognise it as a {path.suffix or 'slide'} file. If it opens "
            "elsewhere, convert it to OME-TIFF; if not, fetch it with any folder that belongs to it"
        )
    if _UNSUPPORTED.search(str(error).replace(str(path), "")):
        return (
            "OpenSlide does not support this variant of its format, such as JPEG XR compression "
            f"or dissimilar scans in one file. {_CONVERT}"
        )
    return "OpenSlide cannot open it. Copy it again, with any folder that belongs to it"


class VendorSlide(Slide):
    """Any file that OpenSlide opens."""

    coarsest_mpp = 64.0  # a scanner's overview really is this coarse

    def __init__(self, path: Path) -> None:
        self._path = path
        self._idle: list[openslide.OpenSlide] = []
        self._cache = openslide.OpenSlideCache(_CACHE_BYTES)
        try:
            with self._handle() as handle:
                properties = dict(handle.properties)
                sizes = handle.level_dimensions
                self._downsamples = handle.level_downsamples
                if handle.color_profile is not None:
                    self.icc = handle.color_profile.tobytes()
        except (openslide.OpenSlideError, OSError) as error:
            self.close()
            raise SlideError(_why_refused(path, error)) from error
        # OpenSlide gives each focal plane of an SVS file as one more level of the same size.
        self._numbers = [sizes.index(size) for size in dict.fromkeys(sizes)]
        self.levels = pyramid([sizes[number] for number in self._numbers])
        if (planes := sizes.count(sizes[0])) > 1:
            self.notes = (f"it has {planes} focal planes, of which the first was read",)
        keys = ("openslide.mpp-x", "openslide.mpp-y")
        if stated := [float(properties[key]) for key in keys if key in properties]:
            self.mpp = (stated[0], stated[-1])
        keys = ("hamamatsu.XOffsetFromSlideCentre", "hamamatsu.YOffsetFromSlideCentre")
        if all(key in properties for key in keys):
            self.stage_centre = float(properties[keys[0]]), float(properties[keys[1]])
        self.bounds = Box(
            int(properties.get("openslide.bounds-x", 0)),
            int(properties.get("openslide.bounds-y", 0)),
            int(properties.get("openslide.bounds-width", self.levels[0].width)),
            int(properties.get("openslide.bounds-height", self.levels[0].height)),
        )

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()
        self._cache = openslide.OpenSlideCache(0)  # a cache is emptied only by dropping it

    def limit_cache(self, size: int) -> None:
        self._cache = openslide.OpenSlideCache(size * len(self.levels))
        for handle in self._idle:
            handle.set_cache(self._cache)

    @contextmanager
    def _handle(self) -> Iterator[openslide.OpenSlide]:
        """Lend a handle to one reader, since an error ruins it for every read that shares it."""
        try:
            handle = self._idle.pop()
        except IndexError:
            handle = openslide.OpenSlide(self._path)
            handle.set_cache(self._cache)
        try:
            yield handle
        except BaseException:
            handle.close()
            raise
        self._idle.append(handle)

    def read_level(self, level: int, x: int, y: int, width: int, height: int) -> Pixels:
        number = self._numbers[level]
        origin = (round(x * self._downsamples[number]), round(y * self._downsamples[number]))
        try:
            with self._handle() as handle:
                return over_glass(np.asarray(handle.read_region(origin, number, (width, height))))
        except openslide.OpenSlideError as error:
            if _UNSUPPORTED_CODEC.search(str(error)):
                raise SlideError(_why_refused(self._path, error)) from error
            raise CorruptBlockError("part of it cannot be decoded") from error
