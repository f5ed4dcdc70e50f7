"""Writes TFRecord shards without TensorFlow, so that tiling starts at once and runs anywhere."""

import os
import struct
from collections.abc import Sequence
from functools import cache

import google_crc32c

JPEG_QUALITY = 95


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 127:
        encoded.append(number & 127 | 128)
        number >>= 7
    return bytes([*encoded, number])


def _field(number: int, payload: bytes) -> bytes:
    """A length-delimited protocol buffer field."""
    return _varint(number << 3 | 2) + _varint(len(payload)) + payload


def _checked(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def record(jpeg: bytes, box: Sequence[int]) -> bytes:
    """A framed `tf.train.Example` with `image`, and `x`, `y`, `width`, `height` at level 0."""
    features = {"image": _field(1, _field(1, jpeg))}
    for name, value in zip(("x", "y", "width", "height"), box, strict=True):
        features[name] = _field(3, _field(1, _varint(int(value))))
    entries = (_field(1, _field(1, k.encode()) + _field(2, v)) for k, v in features.items())
    example = _field(1, b"".join(entries))
    return _checked(struct.pack("<Q", len(example))) + _checked(example)


def count_records(path: str | os.PathLike[str]) -> int:
    status = os.stat(path)
    return _count(os.fspath(path), status.st_size, status.st_ctime_ns)


@cache  # asked again in every epoch
def _count(path: str, size: int, changed: int) -> int:
    count = 0
    with open(path, "rb", buffering=0) as file:
        while header := file.read(8):
            file.seek(struct.unpack("<Q", header)[0] + 8, os.SEEK_CUR)
            count += 1
    return count
