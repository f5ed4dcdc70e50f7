"""Scanner formats, through OpenSlide."""

import threading
from pathlib import Path

import numpy as np
import openslide

from lymph_tf.errors import SlideError
from lymph_tf.slides.readers.slide import Box, CorruptBlockError, Pixels, Slide, over_glass, pyramid

_CACHE_BYTES = 256 * 2**20  # a row of blocks across the widest slide, so none is decoded twice


class VendorSlide(Slide):
    coarsest_mpp = 64.0  # a scanner's overview really is this coarse

    def __init__(self, path: Path) -> None:
        self._path, self._local = path, threading.local()
        self._cache = openslide.OpenSlideCache(_CACHE_BYTES)
        try:
            handle = self._handle()
            properties = handle.properties
            self.levels = pyramid(list(handle.level_dimensions))
            self._downsamples = handle.level_downsamples
            if handle.color_profile is not None:
                self.icc = handle.color_profile.tobytes()
        except (openslide.OpenSlideError, OSError) as error:
            raise SlideError(
                "OpenSlide cannot open it. Copy it again, with any folder that belongs to it"
            ) from error
        if sizes := [
            properties[k] for k in ("openslide.mpp-x", "openslide.mpp-y") if k in properties
        ]:
            self.mpp = (float(sizes[0]), float(sizes[-1]))
        whole = zip(Box._fields, (0, 0, *handle.dimensions), strict=True)
        self.bounds = Box(*(int(properties.get(f"openslide.bounds-{k}", v)) for k, v in whole))

    def _handle(self) -> openslide.OpenSlide:
        # One error ruins a handle for good. With one per thread, it cannot fail a sound read.
        if getattr(self._local, "handle", None) is None:
            self._local.handle = openslide.OpenSlide(self._path)
            self._local.handle.set_cache(self._cache)
        handle: openslide.OpenSlide = self._local.handle
        return handle

    def read_level(self, level: int, x: int, y: int, width: int, height: int) -> Pixels:
        origin = (round(x * self._downsamples[level]), round(y * self._downsamples[level]))
        try:
            return over_glass(
                np.asarray(self._handle().read_region(origin, level, (width, height)))
            )
        except openslide.OpenSlideError as error:
            self._local.handle = None
            raise CorruptBlockError("part of it cannot be decoded") from error
