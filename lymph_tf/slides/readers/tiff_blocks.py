"""Decodes the tiles or strips of one level of a TIFF, and keeps those used last."""

import threading
from functools import lru_cache
from typing import Any

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC

from lymph_tf.errors import SlideError
from lymph_tf.slides.readers.flat import MAX_PIXELS
from lymph_tf.slides.readers.jpeg import decode_jpeg
from lymph_tf.slides.readers.slide import CorruptBlockError, Pixels, over_glass

# Tells the decoder that the samples are RGB already, which Aperio's blocks do not say.
_ADOBE_RGB = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
_CACHED_ROWS = 1024  # taller than a row of tiles, so that no block is decoded twice
_CACHE_BYTES = 384 * 2**20  # those rows across a slide of 130,000 pixels
_RAW_ROWS = 64  # an uncompressed image is read in bands, however tall its strips are
_JPEG_UNIT = 16  # an encoder may round a block's sides up to a multiple of this
_PROBES = 5  # blocks that are tried for their largest value


def _closed(index: int) -> Pixels | None:
    raise ValueError("the slide is closed")


class Blocks:
    """One level's grid of tiles or strips. `pages` has one page, or one for each colour."""

    def __init__(self, pages: list[Any], lock: threading.Lock) -> None:
        page = self._page = pages[0].keyframe
        self._file, self._lock = page.parent.filehandle, lock
        self.bits = page.bitspersample  # of each sample, those that are in use
        self.width = page.tilewidth or page.imagewidth
        self.height = page.tilelength or min(page.rowsperstrip, page.imagelength)
        self.across = -(-page.imagewidth // self.width)
        self._colours = len(pages) * page.shaped[0]  # planes that are stored apart
        self._offsets, self.sizes = self._locate(pages)
        if (self._offsets + self.sizes).max() > self._file.size:
            raise SlideError("it is cut short. Copy it again")
        self._raw = page.is_final and not page.is_tiled and self._colours == page.imagedepth == 1
        if self._raw:
            self.height = _RAW_ROWS
        if self.width * self.height > MAX_PIXELS:
            raise SlideError(
                f"it is one compressed block of over {MAX_PIXELS:,} pixels. Save it as a tiled TIFF"
            )
        self._count = self.across * -(-page.imagelength // self.height)
        self._strict_jpeg = (
            page.compression == COMPRESSION.JPEG and page.shaped[-1] == 3 and self.bits == 8
        )
        self._decode = page.decode
        self.limit_cache(min(_CACHE_BYTES, 3 * page.imagewidth * (_CACHED_ROWS + self.height)))

    def limit_cache(self, size: int) -> None:
        """Keep about this many bytes of decoded blocks."""
        self.get = lru_cache(max(2, size // (3 * self.width * self.height)))(self._block)

    def close(self) -> None:
        """Drop the decoded blocks now: their cache refers back here, so would await collection."""
        self.get = lru_cache(0)(_closed)

    def _locate(self, pages: list[Any]) -> tuple[Any, Any]:
        """Find the offset and size of every block. Of a volume, take the middle focal plane."""
        depth, down = self._page.imagedepth, -(-self._page.imagelength // self.height)
        grid = (self._colours, depth, self.across * down)  # a damaged header does not fit it
        offsets = np.array([page.dataoffsets for page in pages], np.int64).reshape(grid)
        sizes = np.array([page.databytecounts for page in pages], np.int64).reshape(grid)
        return offsets[:, depth // 2], sizes[:, depth // 2]

    def largest_value(self) -> int:
        """Find the largest sample in a few blocks that are spread over the level."""
        largest = 0
        for index in set(np.linspace(0, self._count - 1, _PROBES, dtype=int).tolist()):
            try:
                samples = self._samples(index)
            except CorruptBlockError:
                continue
            if samples is not None:
                largest = max(largest, int(samples[..., :3].max()))
        return largest

    def _block(self, index: int) -> Pixels | None:
        """Decode one block to 8-bit RGB. Return None where nothing was scanned."""
        samples = self._samples(index)
        if samples is None:
            return None
        if self._page.photometric == PHOTOMETRIC.PALETTE:
            return np.asarray(
                self._page.colormap.T.take(samples[..., 0], 0, mode="clip") >> 8, "u1"
            )
        if samples.dtype.itemsize > 1:
            samples = np.minimum(samples >> max(0, self.bits - 8), 255).astype(np.uint8)
        if samples.shape[2] == 4 and any(self._page.extrasamples):
            return over_glass(samples)
        return np.asarray(samples[..., :3])

    def _samples(self, index: int) -> Any:
        try:
            if self._raw:
                return self._raw_rows(index * self.height)
            if not self.sizes[0, index]:
                return None
            planes = [self._plane(colour, index) for colour in range(self._colours)]
            samples = planes[0] if len(planes) == 1 else np.dstack(planes)
        except Exception as error:  # every codec has an error class of its own
            raise CorruptBlockError("part of it cannot be decoded") from error
        return samples[: self.height, : self.width]

    def _raw_rows(self, top: int) -> Any:
        page = self._page
        row_bytes = page.nbytes // page.imagelength
        rows = min(self.height, page.imagelength - top)
        data = self._bytes(int(self._offsets[0, 0]) + top * row_bytes, rows * row_bytes)
        as_stored = page.dtype.newbyteorder(page.parent.byteorder)
        return np.frombuffer(data, as_stored).reshape(rows, self.width, page.samplesperpixel)

    def _plane(self, colour: int, index: int) -> Any:
        data = self._bytes(int(self._offsets[colour, index]), int(self.sizes[colour, index]))
        tables = self._page.jpegtables
        if not self._strict_jpeg:
            return self._decode(data, index, jpegtables=tables)[0][0]
        start = tables[: tables.rindex(b"\xff\xd9")] if tables else data[:2]
        if self._page.photometric == PHOTOMETRIC.RGB:
            start += _ADOBE_RGB
        most_pixels = (self.width + _JPEG_UNIT) * (self.height + _JPEG_UNIT)
        return decode_jpeg(start + data[2:], most_pixels)

    def _bytes(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return bytes(self._file.read(size))
