"""What patch and case thresholds withhold: the non-Hodgkin study's Table 2."""

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.evaluation.metrics import balanced_accuracy
from lymph_tf.evaluation.results import QualityControlCell
from lymph_tf.model.pooling.tile_classifier import ballots
from lymph_tf.model.rule import is_confident, leading
from lymph_tf.model.thresholds import QC_THRESHOLDS


def quality_control_grid(tiles: Array, case: Array, truth: Array) -> list[QualityControlCell]:
    """Try every pair of thresholds on tile probabilities. `case` indexes `truth` for each tile."""

    def per_case(values: Array) -> Array:
        return np.column_stack([np.bincount(case, column, len(truth)) for column in values.T])

    tie_breaker = per_case(tiles)
    grid = []
    for patch_threshold in QC_THRESHOLDS:
        votes = per_case(ballots(tiles, patch_threshold))
        support = votes / np.maximum(1, votes.sum(axis=1, keepdims=True))
        answer = leading(support, tie_breaker)
        for case_threshold in QC_THRESHOLDS:
            called = is_confident(support, case_threshold)
            every_class_called = set(truth[called]) == set(truth)
            score = balanced_accuracy(truth[called], answer[called]) if every_class_called else None
            grid.append(
                QualityControlCell(
                    patch_threshold=patch_threshold,
                    case_threshold=case_threshold,
                    patches_withheld=1 - votes.sum() / len(tiles),
                    cases_withheld=1 - called.mean(),
                    balanced_accuracy=score,
                )
            )
    return grid
