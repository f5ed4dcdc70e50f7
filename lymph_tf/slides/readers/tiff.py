"""TIFF files read block by block: Aperio JPEG, OME-TIFF, and plain tiled or untiled TIFF."""

import logging
import threading
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from lymph_tf.errors import SlideError
from lymph_tf.settings.schema import MAX_MPP, MIN_MPP
from lymph_tf.slides.readers.scenes import Scenes, is_smaller_copy
from lymph_tf.slides.readers.slide import GREYSCALE, UNSCANNED, Box, Pixels, Slide, pyramid
from lymph_tf.slides.readers.tiff_blocks import Blocks
from lymph_tf.slides.readers.tiff_layout import Image, find_images, same_shape
from lymph_tf.slides.readers.vendor import VendorSlide

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # its messages can quote a file's tags

_APERIO_JPEG_2000 = (33003, 33005)
_COARSEST_SCENE = 4.5  # times the finest one's pixel: 10x beside 40x is a scan, 2x is an overview
_LARGEST_PHOTOGRAPH = 4_000_000  # pixels


def open_tiff(path: Path) -> Slide:
    """Open every scan in a TIFF as one slide."""
    with ExitStack() as on_failure:
        try:
            tiff = on_failure.enter_context(tifffile.TiffFile(path))
            slide = _read_scans(tiff)
        except SlideError:
            raise
        except Exception as error:  # a damaged header can fail anywhere in the parser
            raise SlideError("its TIFF header is damaged. Copy or export it again") from error
        if isinstance(slide, TiffSlide) and slide.needs_openslide:
            return VendorSlide(path)
        on_failure.pop_all()
    return slide


def _read_scans(tiff: tifffile.TiffFile) -> Slide:
    images, lock = find_images(tiff), threading.Lock()
    # A grey image beside a larger one is a mask or a focus map.
    scans = _choose_scans([images[0], *filter(_has_colour, images[1:])])
    scenes: list[Slide] = []
    seen: list[Slide] = []
    for image in scans:
        scene = TiffSlide(image, lock)
        # Some converters write each level of a pyramid as an image of its own.
        larger = [other for other in seen if same_shape(other.levels[0][:2], image.size)]
        if not (larger and is_smaller_copy(scene, larger[-1])):
            scenes.append(scene)
        seen.append(scene)
    slide = scenes[0] if len(scenes) == 1 else Scenes(scenes)
    left_out = [image for image in images if image not in scans]
    if any(image.page.is_tiled or not same_shape(scans[0].size, image.size) for image in left_out):
        slide.notes += ("it also holds pictures that seem not to be scans, which were left out",)
    if (planes := scans[0].focal_planes) > 1:
        slide.notes += (f"it has {planes} focal planes, of which one was read",)
    return slide


def _choose_scans(images: list[Image]) -> list[Image]:
    """Tell scans from labels and overviews that the file does not name, by their pixel size."""
    scaled = [(image, image.mpp[0]) for image in images if image.mpp]
    scaled = [(image, mpp) for image, mpp in scaled if MIN_MPP <= mpp <= MAX_MPP]
    main = images[0]
    if any(image is main for image, _ in scaled):
        finest = min(mpp for _, mpp in scaled)
        scans = [image for image, mpp in scaled if mpp <= _COARSEST_SCENE * finest]
        unscaled = [image for image in images if not image.mpp]
        if any(_is_large(image, main) for image in unscaled):
            raise SlideError(
                "it holds several scans, and gives the pixel size of only some. "
                "Export each as a file of its own"
            )
        return scans
    return [main, *(image for image in images[1:] if _is_stored_like(image, main))]


def _has_colour(image: Image) -> bool:
    return bool(len(image.levels[0]) * image.page.samplesperpixel >= 3)


def _is_large(image: Image, main: Image) -> bool:
    """Tell whether an image is too large for a photograph, and is no level of the main one."""
    area, main_area = image.size[0] * image.size[1], main.size[0] * main.size[1]
    return area > max(_LARGEST_PHOTOGRAPH, main_area / 4) and not same_shape(main.size, image.size)


def _is_stored_like(image: Image, main: Image) -> bool:
    """Without pixel sizes, a scan is what is large, or in tiles and of the main one's order."""
    comparable = image.size[0] * image.size[1] > main.size[0] * main.size[1] / 4
    return _is_large(image, main) or (comparable and image.page.is_tiled)


class TiffSlide(Slide):
    """One scan whose blocks are decoded here, about three times as fast as OpenSlide does it."""

    def __init__(self, image: Image, lock: threading.Lock) -> None:
        pages = [plane[0].keyframe for plane in image.levels]
        for plane in image.levels:
            _require_colour(plane)
        self._tiff = image.page.parent
        self._blocks = [Blocks(plane, lock) for plane in image.levels]
        self.levels = pyramid([(page.imagewidth, page.imagelength) for page in pages])
        self.mpp, self.icc = image.mpp, image.page.iccprofile
        self.bounds = self._scanned()
        # Some writers state 12 bits and then fill all 16, so the claim is checked.
        bits = image.bits or image.page.bitspersample
        if 8 <= bits < image.page.bitspersample and self._blocks[-1].largest_value() < 2**bits:
            for blocks in self._blocks:
                blocks.bits = bits
        # Aperio's JPEG 2000 colour and its missing blocks follow rules that OpenSlide knows.
        complete = all(blocks.sizes.all() for blocks in self._blocks)
        self.needs_openslide = self._tiff.is_svs and (
            image.page.compression in _APERIO_JPEG_2000 or not complete
        )

    def close(self) -> None:
        for blocks in self._blocks:
            blocks.close()
        self._tiff.close()

    def limit_cache(self, size: int) -> None:
        for blocks in self._blocks:
            blocks.limit_cache(size)

    def _scanned(self) -> Box:
        """Find the bounds as OpenSlide, and so QuPath, gives them for a plain TIFF."""
        blocks, (width, height, _, _) = self._blocks[0], self.levels[0]
        if (
            blocks.sizes.all()
            or not blocks.sizes.any()
            or self._tiff.is_ome
            or len(blocks.sizes) > 1
        ):
            return Box(0, 0, width, height)
        rows, columns = np.divmod(np.flatnonzero(blocks.sizes), blocks.across)
        x, y = int(columns.min()) * blocks.width, int(rows.min()) * blocks.height
        right = min(width, int(columns.max() + 1) * blocks.width)
        bottom = min(height, int(rows.max() + 1) * blocks.height)
        return Box(x, y, right - x, bottom - y)

    def read_level(self, level: int, x: int, y: int, width: int, height: int) -> Pixels:
        blocks = self._blocks[level]
        pixels = np.full((height, width, 3), UNSCANNED, np.uint8)
        for row in range(y // blocks.height, (y + height - 1) // blocks.height + 1):
            for column in range(x // blocks.width, (x + width - 1) // blocks.width + 1):
                if (block := blocks.get(row * blocks.across + column)) is None:
                    continue
                top, left = row * blocks.height - y, column * blocks.width - x
                piece = block[max(0, -top) : height - top, max(0, -left) : width - left]
                top, left = max(0, top), max(0, left)
                pixels[top : top + piece.shape[0], left : left + piece.shape[1]] = piece
        return pixels


def _require_colour(plane: list[tifffile.TiffPage]) -> None:
    page = plane[0].keyframe
    channels = len(plane) * page.samplesperpixel
    photometric, dtype = PHOTOMETRIC(page.photometric), page.dtype
    if dtype is None or (photometric == PHOTOMETRIC.PALETTE and page.colormap is None):
        raise ValueError("the samples are not described")
    if channels < 3 and photometric != PHOTOMETRIC.PALETTE:
        raise SlideError(GREYSCALE)
    subsampled = photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
    plain = photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.PALETTE)
    if (
        len(plane) > 3
        or channels > 4
        or dtype.str[1:] not in ("u1", "u2")
        or not (plain or subsampled)
    ):
        raise SlideError(
            f"it has {channels} {photometric.name} channels of {dtype}, so it is not a "
            "brightfield scan. Export H&E as 8-bit RGB"
        )
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        raise SlideError("its compression is not supported. Export it with JPEG or LZW")
