"""Lays the separate scans of one file side by side, so that a slide has one coordinate frame."""

import itertools
import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from lymph_tf.slides.readers.slide import (
    UNSCANNED,
    Box,
    CorruptBlockError,
    Level,
    Pixels,
    Slide,
)

_SPACING = 256  # a scene starts at a multiple of this, and so on a whole pixel of every level
_PROBES, _PROBE_SIDE = 5, 32  # patches each way, and their pixels, for comparing two images
_SAME_PICTURE = 10  # grey levels; resampling and JPEG leave less, other tissue leaves over 20


class Scenes(Slide):
    """Scans from left to right, the first at the origin, at the pixel size of the coarsest."""

    def __init__(self, scans: Sequence[Slide]) -> None:
        self._scans = scans
        self.icc = scans[0].icc
        stated = [scan.mpp for scan in scans if scan.mpp]
        self.mpp = max(stated) if len(stated) == len(scans) else None
        self._boxes: list[Box] = []
        left = 0
        for scan in scans:
            width, height = scan.levels[0][:2]
            if self.mpp and scan.mpp:
                width = max(1, round(width * scan.mpp[0] / self.mpp[0]))
                height = max(1, round(height * scan.mpp[1] / self.mpp[1]))
            self._boxes.append(Box(left, 0, width, height))
            left += (math.ceil(width / _SPACING) + 1) * _SPACING
        width = int(self._boxes[-1].x + self._boxes[-1].width)
        height = int(max(box.height for box in self._boxes))
        self.bounds = Box(0, 0, width, height)
        self.levels = [
            Level(max(1, int(width / across)), max(1, int(height / down)), across, down)
            for _, _, across, down in scans[0].levels
        ]
        starts = ", ".join(str(box.x) for box in self._boxes)
        self.notes = (f"its {len(scans)} scenes are laid side by side, starting at x = {starts}",)

    @property
    def scenes(self) -> list[Box]:
        return self._boxes

    def close(self) -> None:
        for scan in self._scans:
            scan.close()

    def limit_cache(self, size: int) -> None:
        for scan in self._scans:
            scan.limit_cache(size)

    def read_level(self, level: int, x: int, y: int, width: int, height: int) -> Pixels:
        _, _, shrink_x, shrink_y = self.levels[level]
        pixels = np.full((height, width, 3), UNSCANNED, np.uint8)
        for scan, box in zip(self._scans, self._boxes, strict=True):
            start = round(box.x / shrink_x)
            across, down = int(box.width / shrink_x), int(box.height / shrink_y)
            left, right, bottom = (
                max(x, start),
                min(x + width, start + across),
                min(y + height, down),
            )
            if left >= right or y >= bottom:
                continue
            zoom_x = shrink_x * scan.levels[0].width / box.width
            zoom_y = shrink_y * scan.levels[0].height / box.height
            own = Box(
                (left - start) * zoom_x, y * zoom_y, (right - left) * zoom_x, (bottom - y) * zoom_y
            )
            pixels[: bottom - y, left - x : right - x] = scan.read(own, right - left, bottom - y)
        return pixels


def is_smaller_copy(image: Slide, larger: Slide) -> bool:
    """Tell whether two images of one shape show the same thing, from a few patches of each."""
    width, height = image.levels[0][:2]
    side, zoom = min(_PROBE_SIDE, width, height), larger.levels[0].width / width
    spread = np.linspace(0, 1, _PROBES + 2)[1:-1]
    for across, down in itertools.product(spread, spread):
        box = Box(int(across * (width - side)), int(down * (height - side)), side, side)
        with suppress(CorruptBlockError):
            # A quarter of the size forgives a shift of half a pixel.
            small = max(1, side // 4)
            own = image.read(box, small, small).astype(int)
            other = larger.read(Box(*np.multiply(box, zoom)), small, small)
            if np.abs(own - other).mean() > _SAME_PICTURE:
                return False
    return True
