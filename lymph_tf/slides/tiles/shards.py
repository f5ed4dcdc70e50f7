"""Writes TFRecord shards without TensorFlow, so that tiling starts at once and runs anywhere."""

import os
import struct
from collections.abc import Sequence
from functools import cache, lru_cache

import google_crc32c

JPEG_QUALITY = 95  # training should see next to the same pixels as prediction


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 127:
        encoded.append(number & 127 | 128)
        number >>= 7
    return bytes([*encoded, number])


def _field(number: int, payload: bytes) -> bytes:
    """Encode a length-delimited protocol buffer field."""
    return _varint(number << 3 | 2) + _varint(len(payload)) + payload


def _checked(data: bytes) -> bytes:
    """Append the masked CRC that the TFRecord format defines."""
    crc = google_crc32c.value(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _entry(name: str, feature: bytes) -> bytes:
    return _field(1, _field(1, name.encode()) + _field(2, feature))


@lru_cache(maxsize=4096)  # a grid has few different coordinates
def _number(name: str, value: int) -> bytes:
    return _entry(name, _field(3, _field(1, _varint(value))))


def record(jpeg: bytes, box: Sequence[int]) -> bytes:
    """Encode a framed `tf.train.Example`: `image`, and `x`, `y`, `width`, `height` at level 0."""
    numbers = map(_number, ("x", "y", "width", "height"), box)
    example = _field(1, b"".join([_entry("image", _field(1, _field(1, jpeg))), *numbers]))
    return _checked(struct.pack("<Q", len(example))) + _checked(example)


def count_records(path: str | os.PathLike[str]) -> int:
    """Count a shard's tiles from their frames, without decoding any."""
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
