"""Finds images and feature files that are listed under more than one case."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import fft, ndimage, spatial

from lymph_tf.arrays import Array

Pair = tuple[int, int, float]  # the numbers of two files, and how alike they are, up to 1
_NEIGHBOURS = 8  # of each picture by outline, whose fine detail is then compared
_SAME_PICTURE = 0.8  # copies correlate above this even after JPEG; other fields, far below
_PAIRS_AT_ONCE = 1024
_MOST_PAIRS = 200  # more would say nothing new
# Different slides share at most a blank tile or two, and a copy all of its tiles, or a large part.
_SAME_TILES = 0.25


def copied_features(sketches: Sequence[Sequence[int]], owners: Sequence[str]) -> list[Pair]:
    """Pair each feature file with the earlier ones, of other owners, whose tiles it shares."""
    first_holder: dict[int, int] = {}
    pairs = []
    for number, sketch in enumerate(sketches):
        holders = Counter(first_holder.setdefault(tile, number) for tile in sketch)
        for other, shared in holders.items():
            sizes = len(sketch), len(sketches[other])
            is_one_tile_of_several = shared == 1 < max(sizes)
            is_copy = shared / min(sizes) >= _SAME_TILES and not is_one_tile_of_several
            if is_copy and owners[other] != owners[number]:
                pairs.append((other, number, shared / min(sizes)))
    return pairs[:_MOST_PAIRS]


def has_detail(thumbnail: Array) -> bool:
    """Whether a picture shows enough to be compared: more than one grey level of contrast."""
    return bool(thumbnail.any() and thumbnail.std() > 1)


def near_duplicates(thumbnails: Array, owners: Sequence[str]) -> list[Pair]:
    """Pair the small grey pictures with different owners that match, flipped, turned or not."""
    if len(thumbnails) < 2:
        return []
    # Flips change only the signs of cosine coefficients, and turns transpose them.
    waves = np.abs(fft.dctn(thumbnails.astype(np.float32), axes=(1, 2))[:, :6, :6])
    rows, columns = np.triu_indices(6)
    signature = (waves + waves.swapaxes(1, 2))[:, rows[1:], columns[1:]]
    signature /= np.linalg.norm(signature, axis=1, keepdims=True) + 1e-6
    distances, nearest = spatial.KDTree(signature).query(
        signature, min(_NEIGHBOURS, len(thumbnails)), eps=1, distance_upper_bound=0.2
    )
    first, rank = np.nonzero(np.isfinite(distances))
    pairs = np.unique(np.sort(np.column_stack([first, nearest[first, rank]])), axis=0)
    owner = np.array(owners)
    pairs = pairs[owner[pairs[:, 0]] != owner[pairs[:, 1]]]
    involved, places = np.unique(pairs, return_inverse=True)
    textures = _texture(thumbnails[involved])
    found: list[Pair] = []
    for start in range(0, len(pairs), _PAIRS_AT_ONCE):
        chunk = slice(start, start + _PAIRS_AT_ONCE)
        one, other = (textures[places[chunk, side]] for side in (0, 1))
        views = (
            np.rot90(view, turn, (1, 2)) for view in (other, other[:, ::-1]) for turn in range(4)
        )
        match = np.max([np.einsum("nyx,nyx->n", one, view) for view in views], axis=0)
        found += zip(*pairs[chunk].T.tolist(), match.tolist(), strict=True)
    return sorted((p for p in found if p[2] > _SAME_PICTURE), key=lambda p: -p[2])[:_MOST_PAIRS]


def _texture(pictures: Array) -> Array:
    """Fine detail, clipped so that two sections of the same outline do not match by that alone."""
    grey = pictures.astype(np.float32)
    detail = grey - ndimage.median_filter(grey, (1, 3, 3))
    detail = np.clip(detail, -6, 6)
    return np.asarray(detail / (np.sqrt(np.square(detail).sum(axis=(1, 2), keepdims=True)) + 1e-6))
