"""Tests whether colour or site alone gives a class away."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from lymph_tf.arrays import Array
from lymph_tf.evaluation.intervals import auc
from lymph_tf.evaluation.metrics import balanced_accuracy
from lymph_tf.evaluation.results import ClassShortcut, Shortcut

Folds = Sequence[tuple[Array, Array]]  # the numbers of the training cases and of the test cases

# A class is flagged when the link is both strong and beyond luck. Weaker links are real in most
# large cohorts, and too slight to explain a useful score.
_STRONG_AUC = 0.75
# The share of clean cohorts that may be flagged, for colour and for site: under 5% for both.
_FALSE_ALARMS = 0.02
_SHUFFLES, _SHUFFLES_AT_ONCE = 2000, 100
# With this many cases on each side, luck never reaches a strong AUC, and shuffling is skipped.
_PLENTY = 100
# Squared terms count for less than straight ones, so that they cost a small cohort little power.
_CURVE_WEIGHT = 0.25


def colour_shortcut(colours: Array, labels: Array, folds: Folds) -> Shortcut:
    """Test each case's mean colour as a shortcut. A colour of all zeros is unknown."""
    known = np.asarray(colours.any(axis=1))
    if not known.any():
        return Shortcut()
    centred = colours[known] - colours[known].mean(axis=0)
    # Brightness varies far more than hue, so the axes are evened out. One grey level is noise.
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    even = centred @ axes / np.sqrt(variances + 1)
    # Staining batches form clusters, which a straight boundary can miss.
    first, second = np.triu_indices(3)
    curves = even[:, first] * even[:, second]
    terms = np.zeros((len(colours), 9))
    terms[known] = np.column_stack([even, _CURVE_WEIGHT * (curves - curves.mean(axis=0))])
    return _shortcut(sparse.csr_array(terms), labels, known, folds)


def site_shortcut(sites: Array, labels: Array, folds: Folds) -> Shortcut:
    """Test each case's site as a shortcut. An empty site is a site like any other."""
    names, site = np.unique(sites, return_inverse=True)
    if len(names) < 2:
        return Shortcut()
    marks = sparse.csr_array((np.ones(len(site)), (np.arange(len(site)), site)))
    return _shortcut(marks, labels, np.ones(len(site), bool), folds)


def _shortcut(terms: Any, labels: Array, known: Array, folds: Folds) -> Shortcut:
    """Predict each class from `terms` under `folds`, and test those that are predicted well."""
    classes, truth = np.unique(labels, return_inverse=True)
    is_class = np.eye(len(classes))[truth]
    tested, guesses = _cross_predict(terms, is_class, known, folds)
    actual = truth[tested]
    present = np.unique(actual)
    if len(present) < 2:
        return Shortcut()
    level = _FALSE_ALARMS / (1 if len(classes) == 2 else len(classes))  # two classes, one question
    per_class: dict[str, ClassShortcut] = {}
    left = present.tolist()
    # A class that is given away makes the others stand out from it, so they are tested without it.
    while len(left) > 1:
        rows, cases = np.isin(actual, left), known & np.isin(truth, left)
        areas = {
            c: auc(actual[rows] == c, guesses[rows, c], np.arange(rows.sum())).value for c in left
        }
        per_class |= {str(classes[c]): ClassShortcut(auc=areas[c], flagged=False) for c in left}
        strong = sorted((c for c in left if areas[c] >= _STRONG_AUC), key=lambda c: -areas[c])
        found = next(
            (c for c in strong if _beyond_luck(terms[cases], is_class[cases, c], level)), None
        )
        if found is None:
            break
        for number in left if len(left) == 2 else [found]:
            per_class[str(classes[number])] = ClassShortcut(auc=areas[number], flagged=True)
        left.remove(found)
    return Shortcut(
        balanced_accuracy=balanced_accuracy(actual, guesses.argmax(axis=1)),
        chance=1 / len(present),
        flagged=any(found.flagged for found in per_class.values()),
        per_class=per_class,
    )


def _cross_predict(terms: Any, is_class: Array, known: Array, folds: Folds) -> tuple[Array, Array]:
    """Give the tested cases, and how much likelier than usual `terms` make each class for them."""
    tested, guesses = [np.zeros(0, int)], [is_class[:0]]
    for train, test in ((train[known[train]], test[known[test]]) for train, test in folds):
        if is_class[train].any(axis=0).sum() > 1:
            shares = is_class[train].mean(axis=0)
            excess = terms[test] @ _ridge(terms[train], is_class[train] - shares)
            tested.append(test)
            guesses.append(np.where(shares > 0, excess / np.maximum(shares, 1e-9), -np.inf))
    return np.concatenate(tested), np.concatenate(guesses)


def _beyond_luck(terms: Any, is_class: Array, level: float) -> bool:
    """Whether `terms` explain a class better than they do all but `level` of its shuffles."""
    if min(is_class.sum(), (1 - is_class).sum()) >= _PLENTY:
        return True

    def explained(targets: Array) -> Array:
        return np.asarray((_ridge(terms, targets) * (terms.T @ targets)).sum(axis=0))

    target = (is_class - is_class.mean())[:, None]
    observed = explained(target)[0] * (1 - 1e-9)  # a tie must survive rounding
    random, as_good = np.random.default_rng(0), 1
    for _ in range(_SHUFFLES // _SHUFFLES_AT_ONCE):
        shuffles = random.permuted(target.repeat(_SHUFFLES_AT_ONCE, axis=1), axis=0)
        as_good += int((explained(shuffles) >= observed).sum())
        if as_good > level * (_SHUFFLES + 1):
            return False
    return True


def _ridge(terms: Any, targets: Array) -> Array:
    """Solve a ridge regression for each column. It is sparse, as there may be many sites."""
    gram = terms.T @ terms + sparse.eye_array(terms.shape[1])
    return np.asarray(splu(gram.tocsc()).solve(terms.T @ targets))
