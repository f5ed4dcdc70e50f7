"""Compares an adapted model with the one that was received, on the same local test cases."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lymph_tf.cohort.cases import Case
from lymph_tf.errors import InputError
from lymph_tf.evaluation.comparison import DECIDING, Contender, compare_runs
from lymph_tf.evaluation.inputs import Answers, Received
from lymph_tf.evaluation.predictions import Predictions
from lymph_tf.evaluation.results import Adaptation, Change
from lymph_tf.evaluation.wording import listed

_BEFORE, _AFTER = "before", "after"


def measure_adaptation(
    after: Answers, received: Received, cases: Sequence[Case], by_site: bool
) -> Adaptation:
    """Score both models. The received one gives an added class a probability of 0."""
    added = [name for name in after.classes if name not in received.classes]
    untested = sorted(set(after.classes) - {case.label for case in cases})
    nothing = np.where(received.cases["leading"] == "", np.nan, 0.0)
    before = replace(after, cases=received.cases.assign(**{f"p_{c}": nothing for c in added}))
    runs = [
        Contender(name, Predictions.join(answers, cases).first_tests(), by_site)
        for name, answers in ((_AFTER, after), (_BEFORE, before))
    ]
    changes, sentences = {}, ["Too few cases were tested to compare it with the received model."]
    try:
        found = compare_runs(runs)
    except InputError:
        pass
    else:
        changes = {
            row.measure: Change(
                before=found.scores[_BEFORE][row.measure],
                after=found.scores[_AFTER][row.measure],
                difference=row.difference,
            )
            for row in found.differences
        }
        sentences = [_describe(changes), _meaning(found.winner)]
    if added:
        sentences.append(f"The received model did not know {listed(added)}.")
    if untested:
        sentences.append(f"No local case tested {listed(untested)}: no score or bound covers it.")
    return Adaptation(
        received=received.name,
        added=added,
        untested=untested,
        changes=changes,
        summary=" ".join(sentences),
    )


def _describe(changes: dict[str, Change]) -> str:
    balanced, auc, called = (changes[key] for key in ("balanced_accuracy", DECIDING, "coverage"))
    return (
        "Before and after adapting, on the same left-out cases: balanced accuracy went from "
        f"{balanced.before.value:.2f} to {balanced.after.value:.2f}, the AUC from "
        f"{auc.before.value:.2f} to {auc.after.value:.2f}, and the share of cases called from "
        f"{called.before.value:.0%} to {called.after.value:.0%}."
    )


def _meaning(winner: str | None) -> str:
    if winner == _AFTER:
        return "The gain in AUC is beyond luck."
    if winner == _BEFORE:
        return "The loss in AUC is beyond luck: check the labels, and keep the received model."
    return "These cases show no change in AUC beyond luck."
