"""Whether more cases would help, from models that were fitted to fewer."""

from collections.abc import Sequence

import numpy as np

from lymph_tf.evaluation.differences import paired_difference
from lymph_tf.evaluation.inputs import LearningStep
from lymph_tf.evaluation.metrics import Classified
from lymph_tf.evaluation.predictions import Predictions
from lymph_tf.evaluation.results import LearningCurve, LearningPoint

# A gain in AUC of less than this, from twice the cases, would change few answers.
_WORTHWHILE_GAIN = 0.01


def measure_learning(steps: Sequence[LearningStep], cases: Predictions) -> LearningCurve | None:
    """Score each step on the test cases that all steps share. Fewer than two give no curve."""
    ids = cases.table["case_id"].tolist()
    tested = np.array([all(key in step.probabilities for step in steps) for key in ids], bool)
    shared = cases.where(cases.scored & tested)
    if len(steps) < 2 or len(shared.present) < 2:
        return None
    areas, points = [], []
    for step in steps:
        probabilities = np.array([step.probabilities[key] for key in shared.table["case_id"]])
        rows = Classified(
            shared.rows.truth, probabilities.argmax(1), probabilities, shared.rows.case
        )
        areas.append(rows.auc(shared.present))
        balanced = rows.balanced_accuracy(shared.present).estimate()
        points.append(
            LearningPoint(cases=step.cases, balanced_accuracy=balanced, auc=areas[-1].estimate())
        )
    half = int(np.argmin([abs(step.cases - steps[-1].cases / 2) for step in steps[:-1]]))
    gain = paired_difference(areas[-1], areas[half])
    return LearningCurve(points=points, gain=gain, is_rising=(gain.value or 0) >= _WORTHWHILE_GAIN)
