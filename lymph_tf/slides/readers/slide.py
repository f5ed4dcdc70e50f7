"""The one interface that every file format is read through."""

import io
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from lymph_tf.errors import SlideError
from lymph_tf.settings.schema import MAX_MPP

Pixels = NDArray[np.uint8]
UNSCANNED = 255
GREYSCALE = "it is a greyscale image. Give the colour H&E scan"
_LEVEL_SLACK = 1.02  # a level this much too coarse still serves: 0.504 um/px is 0.5

cv2.setNumThreads(0)  # tiles are small; the threads are better spent on one tile each


class CorruptBlockError(SlideError):
    """Part of the file cannot be decoded. The rest may be sound."""


class Box(NamedTuple):
    """A rectangle in pixels, measured from the top left."""

    x: float
    y: float
    width: float
    height: float


class Level(NamedTuple):
    """One resolution of a slide. `shrink` is the number of level-0 pixels in one of its own."""

    width: int
    height: int
    shrink_x: float
    shrink_y: float


def pyramid(sizes: list[tuple[int, int]]) -> list[Level]:
    """Make levels from their sizes. A ratio such as 4.006 is 4 with a rounded size."""

    def shrink(full: int, reduced: int) -> float:
        whole = round(full / reduced)
        return whole if abs(full / whole - reduced) <= 1 else full / reduced

    return [Level(w, h, shrink(sizes[0][0], w), shrink(sizes[0][1], h)) for w, h in sizes]


def resize(pixels: Pixels, width: int, height: int) -> Pixels:
    """Resample an image. Filters differ visibly, so training and prediction share this one."""
    if pixels.shape[:2] == (height, width):
        return pixels
    shrinking = width * height < pixels.shape[0] * pixels.shape[1]
    method = cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(pixels, (width, height), interpolation=method))


def mirror_out(pixels: Pixels, size: int) -> Pixels:
    """Extend an image to at least `size` a side by reflection, which keeps its scale."""
    bottom, right = (max(0, size - extent) for extent in pixels.shape[:2])
    if not bottom and not right:
        return pixels
    return np.asarray(cv2.copyMakeBorder(pixels, 0, bottom, 0, right, cv2.BORDER_REFLECT))


def over_glass(rgba: Pixels) -> Pixels:
    """Turn RGBA into RGB, with the transparent pixels, which were never scanned, white."""
    rgb = np.asarray(cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB))
    if rgba[..., 3].min() == 255:
        return rgb
    opacity = rgba[..., 3:] / np.float32(255)
    return np.asarray((rgb * opacity + UNSCANNED * (1 - opacity)).round(), np.uint8)


class Slide(ABC):
    """An open brightfield image of one or more levels. Use it in a `with`; threads may share it."""

    levels: list[Level]
    bounds: Box  # the scanned part of level 0; QuPath measures from its corner
    mpp: tuple[float, float] | None = None
    coarsest_mpp = MAX_MPP  # past it, a stated pixel size is taken for a print resolution
    icc: bytes | None = None
    stage_centre: tuple[float, float] | None = None  # nanometres from the centre of the glass
    notes: tuple[str, ...] = ()  # what the user should know of how the file is read

    @property
    def scenes(self) -> list[Box]:
        """The separate scans, in level-0 pixels. Each has a grid of tiles of its own."""
        return [Box(0, 0, self.levels[0].width, self.levels[0].height)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def close(self) -> None:
        """Release the file and every pixel that was decoded."""

    def limit_cache(self, size: int) -> None:  # noqa: B027 (a reader may have no cache)
        """Keep about `size` bytes of decoded pixels for each level. Call it before reading."""

    @abstractmethod
    def read_level(self, level: int, x: int, y: int, width: int, height: int) -> Pixels:
        """Read the RGB pixels of a rectangle that is given in that level's own coordinates."""

    def read(self, box: Box, width: int, height: int) -> Pixels:
        """Read a rectangle that is given in level-0 pixels, resampled to `width` by `height`."""
        fine_enough = [
            number
            for number, level in enumerate(self.levels)
            if level.shrink_x <= _LEVEL_SLACK * box.width / width
            and level.shrink_y <= _LEVEL_SLACK * box.height / height
        ]
        number = max(fine_enough, default=0)
        level = self.levels[number]
        across = min(level.width, max(1, round(box.width / level.shrink_x)))
        down = min(level.height, max(1, round(box.height / level.shrink_y)))
        x = max(0, min(round(box.x / level.shrink_x), level.width - across))
        y = max(0, min(round(box.y / level.shrink_y), level.height - down))
        return resize(self.read_level(number, x, y, across, down), width, height)

    def to_srgb(self, pixels: Pixels) -> Pixels:
        """Convert pixels of this slide from its colour profile, if it has one, to sRGB."""
        if self._colour_transform is None:
            return pixels
        from PIL import Image

        return np.asarray(self._colour_transform.apply(Image.fromarray(pixels)))

    @cached_property
    def _colour_transform(self) -> Any:
        if not self.icc:
            return None
        from PIL import ImageCms

        try:
            profile = ImageCms.ImageCmsProfile(io.BytesIO(self.icc))
            if ImageCms.getProfileDescription(profile).startswith("sRGB"):
                return None
            srgb, flags = ImageCms.createProfile("sRGB"), ImageCms.Flags.NOCACHE
            return ImageCms.buildTransform(profile, srgb, "RGB", "RGB", flags=flags)
        except (OSError, TypeError, ValueError, ImageCms.PyCMSError) as error:
            raise SlideError(
                f"its colour profile cannot be applied ({error}). Export it again as sRGB, "
                "or train with tile.colour=device"
            ) from error
