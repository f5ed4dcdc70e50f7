"""Matches another lab's spellings of its labels to a model's classes."""

import re
from collections.abc import Iterable, Mapping

from lymph_tf.cohort.spelling import fold_label
from lymph_tf.errors import InputError, refuse

# Names of one and the same entity. A subtype or a grade is never taken for its parent.
_SYNONYMS = (
    ("FL", "follicular lymphoma", "follicular"),
    ("MCL", "mantle cell lymphoma", "mantle cell"),
    ("MZL", "marginal zone lymphoma", "marginal zone"),
    ("BL", "Burkitt lymphoma", "Burkitt's lymphoma", "Burkitt"),
    ("DLBCL", "diffuse large B-cell lymphoma", "DLBCL, NOS", "diffuse large B-cell lymphoma, NOS"),
    ("cHL", "classic Hodgkin lymphoma", "classical Hodgkin lymphoma"),
    ("GCB", "germinal centre B-cell", "germinal center B-cell", "germinal center B-cell-like"),
    ("ABC", "activated B-cell", "activated B-cell-like"),
    ("reactive", "reactive lymph node", "reactive lymphoid tissue", "reactive hyperplasia"),
    (
        *("CLL", "SLL", "CLL/SLL", "SLL/CLL", "small lymphocytic lymphoma"),
        *("chronic lymphocytic leukaemia", "chronic lymphocytic leukemia"),
    ),
)


def parse_label_map(given: Mapping[str, str] | Iterable[str] | None) -> dict[str, str]:
    """Read a user's matches, given as a mapping or as texts of the form LABEL=CLASS."""
    if isinstance(given, Mapping):
        return {str(label): str(name) for label, name in given.items()}
    matches = {}
    for text in [given] if isinstance(given, str) else given or ():
        label, _, name = (part.strip() for part in text.rpartition("="))
        if not label or not name:
            raise InputError(f"--label-map: {text!r} is not of the form LABEL=CLASS. Write it so.")
        matches[label] = name
    return matches


def match_labels(
    labels: Iterable[str], classes: Mapping[str, str], label_map: Mapping[str, str]
) -> dict[str, str]:
    """Give each label its reported class. A label that matches none stays as it is.

    `classes` maps every name that the model knows to its reported class. `label_map` holds the
    user's own matches, which outrank the rest.
    """
    labels = sorted(set(labels))
    asked = {fold_label(label): to for label, to in label_map.items()}
    in_sheet = set(map(fold_label, labels))
    problems = [
        f"--label-map: no case is labelled {label!r}. The labels are: {', '.join(labels)}."
        for label in label_map
        if fold_label(label) not in in_sheet
    ]
    problems += [
        f"--label-map: the model has no class {to!r}. Use one of: {', '.join(classes)}."
        for to in label_map.values()
        if not _class_named(to, classes)
    ]
    refuse(problems)
    return {
        label: _class_named(asked.get(fold_label(label), label), classes) or label
        for label in labels
    }


def _class_named(name: str, classes: Mapping[str, str]) -> str | None:
    """Find the one class that `name` can mean, by ever looser spelling."""
    for key in (str, fold_label, _without_punctuation, _entity):
        matches = {reported for known, reported in classes.items() if key(known) == key(name)}
        if matches:
            return matches.pop() if len(matches) == 1 else None
    return None


def _without_punctuation(name: str) -> str:
    """Drop the marks between words. A sign, as in CD5+ and CD5-, tells classes apart and stays."""
    unhyphenated = re.sub(r"(?<=\w)[-\u2010\u2013](?=[^\W\d])", "", name)
    return re.sub(r"[,/'\u2019()]|\.(?!\d)", "", fold_label(unhyphenated))


def _entity(name: str) -> str:
    key = _without_punctuation(name)
    for names in _SYNONYMS:
        if key in map(_without_punctuation, names):
            return _without_punctuation(names[0])
    return key
