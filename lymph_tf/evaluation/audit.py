"""Looks for what inflates scores: near-duplicate images, and colour or site as a shortcut."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from scipy import fft, ndimage, spatial

from lymph_tf.arrays import Array
from lymph_tf.cohort.cases import Case
from lymph_tf.cohort.splits import Split
from lymph_tf.evaluation.inputs import Appearance, Thumbnail
from lymph_tf.evaluation.metrics import balanced_accuracy
from lymph_tf.evaluation.results import Audit, DuplicatePair, Shortcut

Folds = Sequence[tuple[Array, Array]]  # the numbers of the training cases and of the test cases
_NEIGHBOURS = 8
_SAME_PICTURE = 0.8
_MOST_PAIRS = 200


def audit(cases: Sequence[Case], splits: Sequence[Split], appearance: Appearance) -> Audit:
    """Look for copies across cases, and test colour and site as shortcuts under `splits`."""
    number = {case.id: n for n, case in enumerate(cases)}
    truth = np.unique([case.label for case in cases], return_inverse=True)[1]
    sites = np.array([case.site for case in cases])
    folds = [
        (
            np.array([number[case_id] for case_id in split.train], int),
            np.array([number[case_id] for case_id in split.test], int),
        )
        for split in splits
    ]
    colours = np.array([appearance.colours.get(case.id, (0, 0, 0)) for case in cases], float)
    thumbnails = [thumbnail for thumbnail in appearance.thumbnails if thumbnail.case_id in number]
    return Audit(
        near_duplicates=_duplicate_pairs(thumbnails),
        images_compared=sum(bool(thumbnail.grey.any()) for thumbnail in thumbnails),
        colour=colour_shortcut(colours, truth, folds),
        site=site_shortcut(sites, truth, folds),
        sites_kept_apart=all(not set(sites[train]) & set(sites[test]) for train, test in folds),
    )


def _duplicate_pairs(thumbnails: Sequence[Thumbnail]) -> list[DuplicatePair]:
    if not thumbnails:
        return []
    pictures = np.array([thumbnail.grey for thumbnail in thumbnails])
    owners = np.array([thumbnail.case_id for thumbnail in thumbnails])
    return [
        DuplicatePair(
            cases=(thumbnails[a].case_id, thumbnails[b].case_id),
            files=(Path(thumbnails[a].path).name, Path(thumbnails[b].path).name),
            similarity=round(similarity, 3),
        )
        for a, b, similarity in near_duplicates(pictures, owners)
    ]


def near_duplicates(thumbnails: Array, owners: Array) -> list[tuple[int, int, float]]:
    """Pairs of small grey pictures with different owners that match, flipped, turned or not."""
    shown = np.flatnonzero(thumbnails.std(axis=(1, 2)) > 1)
    if len(shown) < 2:
        return []
    # Flips change only the signs of cosine coefficients, and turns transpose them.
    waves = np.abs(fft.dctn(thumbnails[shown].astype(np.float32), axes=(1, 2))[:, :6, :6])
    rows, columns = np.triu_indices(6)
    signature = (waves + waves.swapaxes(1, 2))[:, rows[1:], columns[1:]]
    signature /= np.linalg.norm(signature, axis=1, keepdims=True) + 1e-6
    distances, nearest = spatial.KDTree(signature).query(
        signature, min(_NEIGHBOURS, len(shown)), eps=1, distance_upper_bound=0.2
    )
    first, rank = np.nonzero(np.isfinite(distances))
    pairs = np.unique(np.sort(np.column_stack([shown[first], shown[nearest[first, rank]]])), axis=0)
    pairs = pairs[owners[pairs[:, 0]] != owners[pairs[:, 1]]]
    found = []
    for start in range(0, len(pairs), 4096):
        chunk = pairs[start : start + 4096]
        one, other = (_texture(thumbnails[chunk[:, side]]) for side in (0, 1))
        views = (
            np.rot90(view, turn, (1, 2)) for view in (other, other[:, ::-1]) for turn in range(4)
        )
        match = np.max([(one * view).sum(axis=(1, 2)) for view in views], axis=0)
        found += [(int(a), int(b), float(m)) for (a, b), m in zip(chunk, match, strict=True)]
    return sorted((p for p in found if p[2] > _SAME_PICTURE), key=lambda p: -p[2])[:_MOST_PAIRS]


def _texture(pictures: Array) -> Array:
    """Fine detail, clipped so that two sections of the same outline do not match by that alone."""
    grey = pictures.astype(np.float32)
    detail = grey - ndimage.median_filter(grey, (1, 3, 3))
    detail = np.clip(detail, -6, 6)
    return np.asarray(detail / (np.sqrt(np.square(detail).sum(axis=(1, 2), keepdims=True)) + 1e-6))


def colour_shortcut(colours: Array, truth: Array, folds: Folds) -> Shortcut:
    """How well each case's mean colour alone predicts its label."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import PolynomialFeatures, StandardScaler

    def guess(train: Array, test: Array) -> Array:
        # Staining batches form clusters, which a straight boundary can miss.
        model = make_pipeline(
            StandardScaler(),
            PolynomialFeatures(2),
            LogisticRegression(C=10, class_weight="balanced", max_iter=1000),
        )
        return np.asarray(model.fit(colours[train], truth[train]).predict(colours[test]))

    known = colours.sum(axis=1) > 0
    return _shortcut(guess, truth, [(a[known[a]], b[known[b]]) for a, b in folds])


def site_shortcut(sites: Array, truth: Array, folds: Folds) -> Shortcut:
    """How well the label that is most typical of a case's site predicts its own."""

    def guess(train: Array, test: Array) -> Array:
        sizes = Counter(truth[train])
        shares: dict[str, Array] = defaultdict(lambda: np.zeros(truth.max() + 1))
        for site, label in zip(sites[train], truth[train], strict=True):
            shares[site][label] += 1 / sizes[label]
        return np.array([shares[site].argmax() for site in sites[test]])

    return _shortcut(guess, truth, folds if len(set(sites)) > 1 else [])


def _shortcut(guess: Callable[[Array, Array], Array], truth: Array, folds: Folds) -> Shortcut:
    usable = [(train, test) for train, test in folds if len(set(truth[train])) > 1 and len(test)]
    actual = np.concatenate([truth[:0], *(truth[test] for _, test in usable)])
    if len(set(actual)) < 2:
        return Shortcut()
    score = balanced_accuracy(actual, np.concatenate([guess(*fold) for fold in usable])) or 0.0
    chance = 1 / len(set(truth))
    return Shortcut(balanced_accuracy=score, chance=chance, flagged=score >= (1 + chance) / 2)
