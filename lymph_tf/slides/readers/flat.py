"""PNG, JPEG and other images without a pyramid."""

import threading
from pathlib import Path

import numpy as np
from PIL import Image

from lymph_tf.errors import SlideError
from lymph_tf.slides.readers.jpeg import decode_jpeg
from lymph_tf.slides.readers.slide import GREYSCALE, Box, Pixels, Slide, over_glass, pyramid

MAX_PIXELS = 150_000_000  # such a file is decoded whole
_TOO_LARGE = f"it has over {MAX_PIXELS:,} pixels and no tiles. Save it as a tiled TIFF"
_MICRONS_PER_INCH = 25400
_DAMAGE = (OSError, ValueError, SyntaxError)


class FlatImage(Slide):
    """An image that is decoded whole, when it is first read."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        self._pixels: Pixels | None = None
        try:
            with Image.open(path) as image:
                size, mode, info = image.size, image.mode, image.info
                self._plain_jpeg = image.format == "JPEG" and mode == "RGB"
        except Image.DecompressionBombError:
            raise SlideError(_TOO_LARGE) from None
        except _DAMAGE as error:
            raise SlideError("it is not a readable image. Copy or export it again") from error
        if size[0] * size[1] > MAX_PIXELS:
            raise SlideError(_TOO_LARGE)
        if Image.getmodebase(mode) == "L" and mode != "P":
            raise SlideError(GREYSCALE)
        self.levels, self.bounds = pyramid([size]), Box(0, 0, *size)
        if mode != "CMYK":  # a CMYK profile says nothing of the RGB that is decoded
            self.icc = info.get("icc_profile")
        across, down = info.get("dpi", (0, 0))
        if across and down:
            self.mpp = (_MICRONS_PER_INCH / float(across), _MICRONS_PER_INCH / float(down))

    def close(self) -> None:
        self._pixels = None

    def read_level(self, level: int, x: int, y: int, width: int, height: int) -> Pixels:
        with self._lock:
            if self._pixels is None:
                self._pixels = self._decode()
        return np.ascontiguousarray(self._pixels[y : y + height, x : x + width])

    def _decode(self) -> Pixels:
        try:
            if self._plain_jpeg:
                return decode_jpeg(self._path.read_bytes(), MAX_PIXELS)
            with Image.open(self._path) as image:
                if image.has_transparency_data:
                    return over_glass(np.asarray(image.convert("RGBA")))
                return np.asarray(image.convert("RGB"))
        except _DAMAGE as error:
            raise SlideError(f"it is damaged ({error}). Copy or export it again") from error
