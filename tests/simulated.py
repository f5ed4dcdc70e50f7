"""Synthetic answers with known truth, as the tables that a model would write."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from lymph_tf.cohort.cases import Case
from lymph_tf.evaluation.assessment import assess_validation
from lymph_tf.evaluation.inputs import Answers, Appearance, ValidationFacts


def probabilities(truth, shift, random):
    """The true class's logit lies `shift` standard deviations above the others'."""
    classes = truth.max() + 1
    return softmax(shift * np.eye(classes)[truth] + random.normal(size=(len(truth), classes)), 1)


def cases_table(p, classes, called=True, **columns):
    leading = np.take(classes, np.argmax(p, axis=1))
    called = np.broadcast_to(called, len(p))
    table = {
        "case_id": [f"case{number}" for number in range(len(p))],
        "status": np.where(called, "called", "review"),
        "prediction": np.where(called, leading, ""),
        "reason": np.where(called, "", "low confidence"),
        **{f"p_{name}": column for name, column in zip(classes, np.transpose(p), strict=True)},
    }
    return pd.DataFrame(table | columns)


def validated(table, labels, columns=None, **facts):
    classes = [name[2:] for name in table if name.startswith("p_")]
    cases = [
        Case(f"case{n}", (), label, columns={k: str(v[n]) for k, v in (columns or {}).items()})
        for n, label in enumerate(labels)
    ]
    answers = Answers(table, pd.DataFrame(), classes)
    return assess_validation(answers, cases, Appearance(), ValidationFacts("m", "s", **facts))


def write_folder(folder, table):
    folder.mkdir(parents=True)
    table.to_csv(folder / "cases.csv", index=False)
    return folder
