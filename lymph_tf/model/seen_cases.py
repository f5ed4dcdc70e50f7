"""Marks by which a model knows its training cases again, and which reveal nothing else of them."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import cv2
import numpy as np

from lymph_tf.arrays import Array

SAME_FILE, SAME_PICTURE, SAME_ID = "same file", "same picture", "same id"
_BITS = 256
# Saving a slide again flips under a tenth of its bits, and unrelated slides differ in half.
_MOST_BITS_FLIPPED = 48
_PICTURES_PER_CASE = 16  # a few patches are enough to know a folder again
_DETAIL_LIMIT = 6  # grey levels, so that two sections do not match by their outline alone


@dataclass(frozen=True)
class CaseMarks:
    """What can give one case away."""

    id: str
    contents: Sequence[str]  # hashes of its files
    thumbnails: Sequence[Array] = ()  # a small grey picture of each; all zeros if it has none


@dataclass(frozen=True)
class _Cohort:
    """The salted marks of one training's cases. The salt keeps two bundles from being matched."""

    salt: str
    masks: list[str]
    pictures: list[str]  # as hexadecimal signatures
    hashed_whole: bool = False  # format 1 hashed every byte, even of a large slide

    def knows(self, texts: Iterable[str]) -> bool:
        return any(_masked(text, self.salt) in self._masks for text in texts)

    def knows_picture(self, thumbnails: Sequence[Array]) -> bool:
        if not self.pictures:
            return False
        for thumbnail in filter(_has_detail, thumbnails):
            views = [np.rot90(side, turn) for side in (thumbnail, thumbnail.T) for turn in range(4)]
            signatures = np.array([_signature(view, self.salt) for view in views])
            flipped = np.bitwise_count(signatures[:, None] ^ self._signatures).sum(axis=2)
            if flipped.min() <= _MOST_BITS_FLIPPED:
                return True
        return False

    @cached_property
    def _masks(self) -> frozenset[str]:
        return frozenset(self.masks)

    @cached_property
    def _signatures(self) -> Array:
        return np.frombuffer(bytes.fromhex("".join(self.pictures)), np.uint8).reshape(
            -1, _BITS // 8
        )


@dataclass(frozen=True)
class SeenCases:
    """The cases of a model's own training, and of those that its weights came from."""

    cohorts: tuple[_Cohort, ...] = ()

    @property
    def needs_whole_hashes(self) -> bool:
        """Whether some of its large slides are known only by a hash of all their bytes."""
        return any(cohort.hashed_whole and cohort.masks for cohort in self.cohorts)

    def extended(self, cases: Iterable[CaseMarks], salt: str) -> "SeenCases":
        """Return these with one more training's cases."""
        masks, pictures = set(), set()
        for case in cases:
            masks |= {_masked(text, salt) for text in (case.id, *case.contents)}
            shown = list(filter(_has_detail, case.thumbnails))[:_PICTURES_PER_CASE]
            pictures |= {_signature(thumbnail, salt).tobytes().hex() for thumbnail in shown}
        return SeenCases((*self.cohorts, _Cohort(salt, sorted(masks), sorted(pictures))))

    def recognise(self, case: CaseMarks) -> str:
        """Return the strongest sign that a case was seen, or nothing. An id alone proves little."""
        if any(cohort.knows(case.contents) for cohort in self.cohorts):
            return SAME_FILE
        if any(cohort.knows_picture(case.thumbnails) for cohort in self.cohorts):
            return SAME_PICTURE
        return SAME_ID if any(cohort.knows([case.id]) for cohort in self.cohorts) else ""

    def save(self, path: Path) -> None:
        path.write_text(json.dumps({"cohorts": [asdict(cohort) for cohort in self.cohorts]}))


@lru_cache(maxsize=2)
def load_seen_cases(path: Path, head_key: str) -> SeenCases:
    """Read a bundle's marks. Format 1 holds one list of masks, salted with the head's key."""
    stored = json.loads(path.read_bytes())
    if isinstance(stored, list):
        return SeenCases((_Cohort(head_key, stored, [], hashed_whole=True),))
    return SeenCases(tuple(_Cohort(**cohort) for cohort in stored["cohorts"]))


def _masked(text: str, salt: str) -> str:
    data = text.encode(errors="replace")
    return hashlib.blake2b(data, digest_size=12, key=salt.encode()).hexdigest()


def _has_detail(thumbnail: Array) -> bool:
    return bool(thumbnail.std() > 1)


def _signature(thumbnail: Array, salt: str) -> Array:
    """Return the signs of salted random sums of a picture's fine detail, as packed bits."""
    grey = np.ascontiguousarray(thumbnail, np.uint8)
    detail = (grey.astype(np.float32) - cv2.medianBlur(grey, 3)).clip(-_DETAIL_LIMIT, _DETAIL_LIMIT)
    return np.packbits(_projection(salt, detail.size) @ detail.ravel() > 0)


@lru_cache(maxsize=4)
def _projection(salt: str, width: int) -> Array:
    # From a hash, since a random generator's stream may change between releases of NumPy.
    stream = hashlib.shake_128(salt.encode()).digest(_BITS * width // 8)
    bits = np.unpackbits(np.frombuffer(stream, np.uint8)).reshape(_BITS, width)
    return np.asarray(2 * bits.astype(np.float32) - 1)
