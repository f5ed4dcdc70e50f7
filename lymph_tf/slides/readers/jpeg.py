"""Decodes JPEG data strictly, since Pillow and tifffile pass over damage in silence."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import simplejpeg

from lymph_tf.slides.readers.slide import Pixels

_START, _SCAN, _END = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"
_MOST_REAL_ZEROS = 3  # zero bytes at the end of a scan that may be data, and not padding


def decode_jpeg(data: bytes, most_pixels: int) -> Pixels:
    """Decode to RGB. Raises `ValueError` for damaged data, but not for padding."""
    try:
        return _decode(data, most_pixels)
    except ValueError:
        for unpadded in _without_padding(data):
            with suppress(ValueError):
                return _decode(unpadded, most_pixels)
        raise


def _decode(data: bytes, most_pixels: int) -> Pixels:
    height, width, *_ = simplejpeg.decode_jpeg_header(data)
    if height * width > most_pixels:
        raise ValueError("its header gives the wrong size")
    return np.asarray(simplejpeg.decode_jpeg(data))


def _without_padding(data: bytes) -> Iterator[bytes]:
    """Yield the data without the filler that some writers leave between and after its segments.

    Only zeros are taken from the end of the scan: any other surplus there is a sign of damage.
    """
    segments, position = [_START], len(_START)
    while (position := data.find(b"\xff", position)) >= 0:
        marker = data[position : position + 2]
        if marker == _SCAN:
            header, scan = b"".join(segments), data[position:].partition(_END)[0].rstrip(b"\0")
            for zeros in range(_MOST_REAL_ZEROS + 1):
                yield header + scan + bytes(zeros) + _END
            return
        if marker in (b"\xff\xff", b"\xff\x00", _START):
            position += 1
            continue
        end = position + 2 + int.from_bytes(data[position + 2 : position + 4])
        segments.append(data[position:end])
        position = end
