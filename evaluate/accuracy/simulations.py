"""Checks the intervals, the audit and `compare` on synthetic cohorts whose truth is known."""

import argparse
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from lymph_tf.arrays import Array
from lymph_tf.cohort.cases import Case
from lymph_tf.evaluation.comparison import Contender, compare_runs
from lymph_tf.evaluation.inputs import Answers
from lymph_tf.evaluation.metrics import Classified, measure_performance
from lymph_tf.evaluation.predictions import Predictions
from lymph_tf.evaluation.shortcuts import colour_shortcut, site_shortcut

RANDOM = np.random.default_rng(2)
CLASSES = ["a", "b", "c", "d"]
MEASURES = ("accuracy", "balanced_accuracy", "auc", "ppv", "f1")
FOLDS = 5


def labels(sizes: Sequence[int]) -> Array:
    return np.repeat(np.arange(len(sizes)), sizes)


def scores(sizes: Sequence[int], shift: float) -> dict[str, Any]:
    """Score cases whose true class's logit lies `shift` standard deviations above the others'."""
    truth, count = labels(sizes), len(sizes)
    p = softmax(shift * np.eye(count)[truth] + RANDOM.normal(size=(len(truth), count)), axis=1)
    rows = Classified(truth, p.argmax(axis=1), p, np.arange(len(truth)))
    return dict(measure_performance(rows, CLASSES[:count], range(count)))


def coverage(repeats: int) -> pd.DataFrame:
    """How often a 95% interval holds the score of a cohort 20,000 times as large."""
    table: dict[tuple[str, int], dict[str, float]] = {}
    for sizes, shift in product(((6, 6), (6, 6, 6), (6, 60)), (0, 1, 2, 3)):
        true = scores([size * 20_000 for size in sizes], shift)
        drawn = [scores(sizes, shift) for _ in range(repeats)]
        table[str(sizes), shift] = {}
        for measure in MEASURES:
            found = pd.DataFrame(dict(own[measure]) for own in drawn).dropna()
            value = dict(true[measure])["value"]
            covered = (found["low"] <= value) & (value <= found["high"])
            table[str(sizes), shift][measure] = covered.mean()
    return pd.DataFrame(table).T


def flags(classes: int, size: int) -> dict[str, bool]:
    """Audit a clean cohort, and the same with one class in another hue, or from its own site."""
    truth = labels([size] * classes)
    fold, marked = np.arange(len(truth)) % FOLDS, truth == 1
    folds = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(FOLDS)]
    brightness, hue = RANDOM.normal(150, 10, (len(truth), 1)), RANDOM.normal(0, 4, (len(truth), 3))
    colours, sites = brightness + hue, RANDOM.integers(0, 3, len(truth))
    clean = colour_shortcut(colours, truth, folds), site_shortcut(sites, truth, folds)
    return {
        "clean": any(found.flagged for found in clean),
        "colour": colour_shortcut(colours + np.outer(marked, [12, -12, 0]), truth, folds).flagged,
        "site": site_shortcut(np.where(marked, 3, sites), truth, folds).flagged,
    }


def audit(repeats: int) -> pd.DataFrame:
    """How often the audit raises a flag, by the number of classes and the cases in each."""
    cohorts = product((2, 3, 4), (6, 10))
    table = {key: pd.DataFrame(flags(*key) for _ in range(repeats)).mean() for key in cohorts}
    return pd.DataFrame(table).T


def cross_validated(name: str, truth: Array, shift: float) -> Contender:
    """Cross-validate nearest class means on 16 fresh features, so that training has its luck."""
    count, fold = truth.max() + 1, np.arange(len(truth)) % FOLDS
    features = RANDOM.normal(size=(len(truth), 16)) + shift * np.eye(16)[truth]
    p = np.zeros((len(truth), count))
    for k in range(FOLDS):
        means = np.array([features[(fold != k) & (truth == c)].mean(axis=0) for c in range(count)])
        p[fold == k] = softmax(features[fold == k] @ means.T - (means**2).sum(axis=1) / 2, axis=1)
    cases = [Case(str(number), (), CLASSES[label]) for number, label in enumerate(truth)]
    table = pd.DataFrame(p, columns=[f"p_{name}" for name in CLASSES[:count]])
    table = table.assign(case_id=[case.id for case in cases], status="called", fold=fold)
    return Contender(name, Predictions.join(Answers(table, pd.DataFrame(), CLASSES[:count]), cases))


def winners(repeats: int) -> pd.DataFrame:
    """How often `compare` names a winner, by the classes' sizes and the two models' signals."""
    table = {}
    signals = ((0, 0), (0.8, 0.8), (1.5, 1.5), (2, 1), (2, 0.5))
    for sizes, (first, second) in product(((30, 30), (20, 20, 20), (100, 100)), signals):
        truth, rows = labels(sizes), []
        for _ in range(repeats):
            runs = [cross_validated("x", truth, first), cross_validated("y", truth, second)]
            found = compare_runs(runs)
            areas = {f"auc_{name}": own["auc"].value for name, own in found.scores.items()}
            rows.append(areas | {"winner": found.winner is not None})
        table[str(sizes), first, second] = pd.DataFrame(rows).mean()
    return pd.DataFrame(table).T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=200, help="cohorts for each row")
    repeats = parser.parse_args().repeats
    print(coverage(5 * repeats).round(3), audit(repeats), winners(repeats).round(3), sep="\n\n")
