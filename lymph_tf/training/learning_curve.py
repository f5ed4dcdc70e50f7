"""Refits each fold's linear classifier to parts of its training cases, to show what more add.

The refits keep the settings and the pooling that the fold chose, so all of them together cost less
than that one choice did.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.cohort.examples import Example
from lymph_tf.evaluation.inputs import LearningStep
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.linear import Setting
from lymph_tf.model.pooling import AUTOMATIC
from lymph_tf.model.pooling.calibration import fit_scaling
from lymph_tf.model.pooling.logits import softmax
from lymph_tf.training.bags import TrainingBags, recent_bags
from lymph_tf.training.cohort import ExtractedCohort
from lymph_tf.training.fit import Fit
from lymph_tf.training.folds import FoldModel
from lymph_tf.training.linear_probe import solve_heads

_SHARES = (0.25, 0.5, 0.75, 1.0)
_FEWEST_CASES = 2  # of a class, in any refit: one case has no spread to learn from
_POOLINGS = {pooling.name: pooling for pooling in AUTOMATIC}


@dataclass(frozen=True)
class _Fold:
    fit: Fit
    tested: dict[str, Example]  # by case id


def trace_learning(
    cohort: ExtractedCohort, folds: Sequence[FoldModel], space: Workspace
) -> list[LearningStep]:
    """Answer every test case once for each share. Only a linear probe is cheap enough for that."""
    if not cohort.plan.recipe.linear_probe:
        return []
    tasks = []
    for fold in folds:
        tested = cohort.read_as(fold.slides)
        case_ids = list(filter(tested.usable, fold.split.test))
        tasks.append(_Fold(fold.fit, dict(zip(case_ids, tested.examples(case_ids), strict=True))))
    steps = {}
    for parts in zip(*space.jobs.all(_refit, tasks, "Learning curve", spread=True), strict=True):
        cases = float(np.mean([part.cases for part in parts]))
        # A case that several folds test keeps its first answer, as it does in the other scores.
        answers = {key: p for part in reversed(parts) for key, p in part.probabilities.items()}
        steps[cases] = LearningStep(cases, answers)  # in a tiny cohort, shares come to the same
    return list(steps.values())


def _refit(fold: _Fold) -> list[LearningStep]:
    recipe, record, merging = fold.fit.recipe, fold.fit.record(), fold.fit.rule.merging
    pooling, setting = _POOLINGS[record.pooling], Setting(**record.chosen)
    bags = TrainingBags(record.used(fold.fit.train), len(merging), recipe)
    means = bags.means()
    within = reduce(add, bags.within_case_sums()) * (1 / len(means))
    parts = _nested_parts(bags.labels, recipe.seed)
    heads = [
        solve_heads(bags, means, part, within, pooling.telling_share, [setting])[0]
        for part in parts
    ]

    def scores(tiles: Array, heads: Sequence[Array]) -> Array:
        """One case's score for each class, under each head."""
        logits = np.stack([tiles @ head[:-1] + head[-1] for head in heads], axis=1)
        return np.asarray(pooling.case_scores(logits), np.float64)

    trained = np.array([scores(tiles, heads) for tiles in bags.by_case()])
    raw_heads, most = (
        [bags.for_raw_features(head) for head in heads],
        recipe.train.max_tiles_per_case,
    )
    with np.errstate(all="ignore"):  # a test case's features may overflow
        tested = {
            case_id: scores(recent_bags.read(example.files, most, recipe.seed), raw_heads)
            for case_id, example in fold.tested.items()
        }
    steps = []
    for number, part in enumerate(parts):
        labels = bags.labels[part]
        weights = 1 / (np.bincount(labels)[labels] * bags.classes)
        scaling = fit_scaling(trained[part, number], labels, weights, pooling.telling_share < 1)
        answers = {
            case_id: softmax(scaling.logits(own[number])) @ merging
            for case_id, own in tested.items()
            if np.isfinite(own).all()
        }
        steps.append(LearningStep(len(labels), answers))
    return steps


def _nested_parts(labels: Array, seed: int) -> list[Array]:
    """Mark each share of every class. A larger share holds the smaller ones."""
    random, ranks = np.random.default_rng(seed), np.zeros(len(labels), int)
    for label, size in enumerate(np.bincount(labels)):
        ranks[labels == label] = random.permutation(size)
    sizes = np.bincount(labels)[labels]
    return [ranks < np.maximum(_FEWEST_CASES, np.round(share * sizes)) for share in _SHARES]
