"""Groups a cohort by the other columns of its sheet, such as sex, age or scanner."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from lymph_tf.cohort.cases import Case
from lymph_tf.cohort.spelling import fold_label
from lymph_tf.evaluation.predictions import NO_VALUE
from lymph_tf.evaluation.results import CohortRow

Grouping = dict[str, str]  # each case id's group

_BANDS = 3
_FEW_NUMBERS = 8  # a column with no more distinct numbers holds categories, such as a stage
# Names, dates and notes differ for nearly every case. They are no groups, and may identify a
# patient, so a column is shown only if its values have this many cases each, on average.
_CASES_PER_GROUP = 2
_MOST_GROUPS = 30  # rarer values are shown together
_RECORD_NUMBER = 10_000  # whole numbers above this that never repeat are ids, not measurements
_OTHER = "(other)"


def group_by_columns(cases: Sequence[Case]) -> tuple[dict[str, Grouping], list[str]]:
    """Group the cases by each further column, and name the columns that form no groups."""
    groupings, skipped = {}, []
    for column in dict.fromkeys(name for case in cases for name in case.columns):
        values = {case.id: text for case in cases if (text := case.columns.get(column))}
        groups = _bands(values) or _categories(values)
        if groups:
            groupings[column] = {case.id: groups.get(case.id, NO_VALUE) for case in cases}
        else:
            skipped.append(column)
    return groupings, skipped


def cohort_table(
    cases: Sequence[Case], classes: Sequence[str], groupings: Mapping[str, Grouping]
) -> list[CohortRow]:
    """Count the cases of each label: in all, and in each group."""
    labels = [*classes, *sorted({case.label for case in cases} - set(classes))]
    everyone = {"cases": {case.id: "all" for case in cases}}
    rows = []
    for column, groups in [*everyone.items(), *groupings.items()]:
        counts = Counter((groups[case.id], case.label) for case in cases)
        rows += [
            CohortRow(column=column, group=group, cases={to: counts[group, to] for to in labels})
            for group in sorted(set(groups.values()), key=group_order)
        ]
    return rows


def group_order(group: str) -> tuple[bool, float, str]:
    """A sort key: numbers and bands by their value, and the catch-all groups last."""
    start = _number(group.partition(" to ")[0])
    return group in (NO_VALUE, _OTHER), math.inf if start is None else start, group


def _number(text: str) -> float | None:
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _bands(values: Mapping[str, str]) -> Grouping:
    """Cut a measurement into bands of about equal size. Any other column gives nothing."""
    numbers = {key: n for key, text in values.items() if (n := _number(text)) is not None}
    measured = np.array(list(numbers.values()))
    distinct = np.unique(measured)
    if len(distinct) <= _FEW_NUMBERS or len(numbers) < len(values) / 2:
        return {}
    never_repeats = len(distinct) == len(measured)
    if never_repeats and (distinct % 1 == 0).all() and distinct[0] > _RECORD_NUMBER:
        return {}
    edges = np.quantile(measured, np.arange(1, _BANDS) / _BANDS, method="lower")
    band = np.digitize(measured, edges, right=True)
    names = {
        b: f"{measured[band == b].min():g} to {measured[band == b].max():g}" for b in set(band)
    }
    # A text among numbers, such as "90+" or "unknown", is in no band.
    return dict.fromkeys(values, _OTHER) | dict(
        zip(numbers, map(names.__getitem__, band), strict=True)
    )


def _categories(values: Mapping[str, str]) -> Grouping:
    """Group by value, whatever its letter case. Values that hardly repeat give nothing."""
    spelling: dict[str, str] = {}
    for text, _ in Counter(values.values()).most_common():
        spelling.setdefault(fold_label(text), text)
    if len(values) < _CASES_PER_GROUP * len(spelling):
        return {}
    shown = dict(list(spelling.items())[:_MOST_GROUPS])
    return {key: shown.get(fold_label(text), _OTHER) for key, text in values.items()}
