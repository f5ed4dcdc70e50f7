"""TIFF files read block by block: Aperio JPEG, OME-TIFF, and plain tiled or untiled TIFF."""

import logging
import threading
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from lymph_tf.errors import SlideError
from lymph_tf.slides.readers.flat import MAX_PIXELS
from lymph_tf.slides.readers.slide import (
    GREYSCALE,
    UNSCANNED,
    Box,
    CorruptBlockError,
    Pixels,
    Slide,
    over_glass,
    pyramid,
)
from lymph_tf.slides.readers.tiff_layout import find_levels, pixel_size

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # its messages can quote a file's tags

# Tells the decoder that the samples are RGB already, which Aperio's blocks do not say.
_ADOBE_RGB = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
_CACHED_ROWS = 1024  # taller than a row of tiles, so that no block is decoded twice
_CACHE_BYTES = 384 * 2**20  # those rows across a slide of 130,000 pixels
_RAW_ROWS = 64  # an uncompressed image is read in bands, however tall its strips are


class _Blocks:
    """One level's grid of tiles or strips. `pages` has one page, or one per colour."""

    def __init__(self, pages: list[Any], file: Any, lock: threading.Lock) -> None:
        page = self._page = pages[0].keyframe
        self._file, self._lock = file, lock
        self.width = page.tilewidth or page.imagewidth
        self.height = page.tilelength or min(page.rowsperstrip, page.imagelength)
        self.across = -(-page.imagewidth // self.width)
        self._offsets = np.concatenate([np.array(p.dataoffsets, np.int64) for p in pages])
        self.sizes = np.concatenate([np.array(p.databytecounts, np.int64) for p in pages])
        if (self._offsets + self.sizes).max() > file.size:
            raise SlideError("it is cut short. Copy it again")
        self._planes = len(pages) * page.shaped[0]
        self._raw = page.is_final and not page.is_tiled and self._planes == 1
        if self._raw:
            self.height = _RAW_ROWS
        if self.width * self.height > MAX_PIXELS:
            raise SlideError(
                f"it is one compressed block of over {MAX_PIXELS:,} pixels. Save it as a tiled TIFF"
            )
        self._strict_jpeg = (
            page.compression == COMPRESSION.JPEG
            and page.shaped[-1] == 3
            and page.bitspersample == 8
        )
        self._decode = page.decode
        wanted = min(_CACHE_BYTES, 3 * page.imagewidth * (_CACHED_ROWS + self.height))
        self.get = lru_cache(max(2, wanted // (3 * self.width * self.height)))(self._block)

    def _bytes(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return bytes(self._file.read(size))

    def _block(self, index: int) -> Pixels | None:
        """Decode one block to RGB. Return None where nothing was scanned."""
        try:
            if self._raw:
                samples = self._raw_rows(index * self.height)
            elif not self.sizes[index]:
                return None
            else:
                step = len(self.sizes) // self._planes
                planes = [self._plane(index + step * plane) for plane in range(self._planes)]
                samples = planes[0] if len(planes) == 1 else np.dstack(planes)
        except Exception as error:  # every codec has an error class of its own
            raise CorruptBlockError("part of it cannot be decoded") from error
        if self._page.photometric == PHOTOMETRIC.PALETTE:
            samples = self._page.colormap.T[samples[..., 0]] >> 8
        elif self._page.bitspersample > 8:
            samples = samples >> (self._page.bitspersample - 8)
        pixels = samples.astype(np.uint8, copy=False)
        has_alpha = pixels.shape[2] == 4 and any(self._page.extrasamples)
        return over_glass(pixels) if has_alpha else pixels[..., :3]

    def _raw_rows(self, top: int) -> Any:
        page = self._page
        row = page.nbytes // page.imagelength
        data = self._bytes(
            self._offsets[0] + top * row, min(self.height, page.imagelength - top) * row
        )
        return np.frombuffer(data, page.dtype).reshape(-1, self.width, page.samplesperpixel)

    def _plane(self, index: int) -> Any:
        data = self._bytes(int(self._offsets[index]), int(self.sizes[index]))
        tables = self._page.jpegtables
        if not self._strict_jpeg:
            return self._decode(data, index % len(self._page.dataoffsets), jpegtables=tables)[0][0]
        # tifffile's decoder passes over damaged data in silence; this one raises.
        start = tables[:-2] if tables else data[:2]
        colour = _ADOBE_RGB if self._page.photometric == PHOTOMETRIC.RGB else b""
        return simplejpeg.decode_jpeg(start + colour + data[2:])


class TiffSlide(Slide):
    """A TIFF whose blocks are decoded here, about three times as fast as OpenSlide does it."""

    def __init__(self, path: Path) -> None:
        with ExitStack() as on_failure:
            try:
                self._tiff = on_failure.enter_context(tifffile.TiffFile(path))
                self._read_header()
            except SlideError:
                raise
            except Exception as error:  # a damaged header can fail anywhere in the parser
                raise SlideError("it is not a readable TIFF. Copy or export it again") from error
            on_failure.pop_all()

    def _read_header(self) -> None:
        levels = find_levels(self._tiff)
        first = levels[0][0].keyframe
        _require_colour(first, len(levels[0]))
        lock = threading.Lock()
        self._blocks = [_Blocks(pages, self._tiff.filehandle, lock) for pages in levels]
        self.mpp = pixel_size(self._tiff, first)
        pages = [pages[0].keyframe for pages in levels]
        self.levels = pyramid([(page.imagewidth, page.imagelength) for page in pages])
        self.icc = first.iccprofile
        self.bounds = self._scanned(first)
        # Aperio's JPEG 2000 colour and its missing blocks follow rules that OpenSlide knows.
        self.needs_openslide = self._tiff.is_svs and (
            first.compression in (33003, 33005) or not all(b.sizes.all() for b in self._blocks)
        )

    def close(self) -> None:
        for blocks in self._blocks:
            blocks.get.cache_clear()
        self._tiff.close()

    def _scanned(self, page: Any) -> Box:
        """Find the bounds as OpenSlide, and so QuPath, gives them for a plain TIFF."""
        blocks = self._blocks[0]
        if blocks.sizes.all() or not blocks.sizes.any() or self._tiff.is_ome or page.shaped[0] > 1:
            return Box(0, 0, page.imagewidth, page.imagelength)
        rows, columns = np.divmod(np.flatnonzero(blocks.sizes), blocks.across)
        x, y = int(columns.min()) * blocks.width, int(rows.min()) * blocks.height
        right = min(page.imagewidth, int(columns.max() + 1) * blocks.width)
        bottom = min(page.imagelength, int(rows.max() + 1) * blocks.height)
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


def _require_colour(page: Any, pages: int) -> None:
    channels = pages * page.samplesperpixel
    if channels < 3 and page.photometric != PHOTOMETRIC.PALETTE:
        raise SlideError(GREYSCALE)
    subsampled = page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
    plain = page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.PALETTE)
    if (
        pages > 3
        or channels > 4
        or page.dtype.str[1:] not in ("u1", "u2")
        or not (plain or subsampled)
    ):
        raise SlideError(
            f"it has {channels} {page.photometric.name} channels of {page.dtype}, so it is not a "
            "brightfield scan. Export H&E as 8-bit RGB"
        )
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        raise SlideError("its compression is not supported. Export it with JPEG or LZW")
