"""The plain data that an assessment takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq

from lymph_tf.arrays import Array
from lymph_tf.cohort.splits import Split


@dataclass(frozen=True)
class Answers:
    """A model's answers, as the tables that users get."""

    cases: pd.DataFrame  # the rows of `cases.csv`
    tiles: pd.DataFrame  # from `read_tile_probabilities`
    classes: Sequence[str]
    triage_class: str | None = None


@dataclass(frozen=True)
class Thumbnail:
    """What a file is known again by: a small grey picture, or the sketch of its features."""

    case_id: str
    path: str
    grey: Array  # all zeros for a file that has no pixels
    sketch: Sequence[int] = ()  # only a feature file has one


@dataclass(frozen=True)
class Appearance:
    """What the audit knows of the cases' files."""

    colours: Mapping[str, Sequence[float]] = field(default_factory=dict)  # mean RGB, by case id
    thumbnails: Sequence[Thumbnail] = ()


@dataclass(frozen=True)
class LearningStep:
    """The test answers of models that were fitted to a part of their folds' training cases."""

    cases: float  # fitted to, on average
    probabilities: Mapping[str, Array]  # of the reported classes, by the id of the tested case


@dataclass(frozen=True)
class Received:
    """The model that a run adapted, and its own answers for the run's test cases."""

    name: str
    classes: Sequence[str]
    cases: pd.DataFrame  # like `cases.csv`


@dataclass(frozen=True)
class TrainingFacts:
    """How a run was made."""

    splits: Sequence[Split]
    reported_as: Mapping[str, str]  # each trained class, and the class that it is reported as
    tiles: Mapping[str, int]  # how many each case has, by its id
    rules: Sequence[Mapping[str, Any]]  # each fold's rule, as its bundle stores it
    histories: Sequence[Sequence[Mapping[str, float]]]  # each fold's epochs; empty if it has none
    model: str  # which model was saved, in words
    plan: Mapping[str, str]
    leaks: bool = False
    failed: Sequence[str] = ()
    warnings: Sequence[str] = ()  # about the saved model
    unlabelled: int = 0  # cases of the sheet that were left out
    max_error: float | None = None  # the bound on wrong calls; None if the thresholds have none
    no_calls: str = ""  # why the saved model calls nothing, and what would help
    promise: str = ""  # how far the saved model's calls can be relied on, as a sentence
    by_patient: pd.DataFrame | None = None  # like `cases.csv`, from folds that mix the sites
    learning: Sequence[LearningStep] = ()  # from the fewest cases to all of them
    received: Received | None = None


@dataclass(frozen=True)
class ValidationFacts:
    """What was validated against what."""

    model: str
    sheet: str
    label_map: Mapping[str, str] = field(default_factory=dict)
    trained_on: Mapping[str, str] = field(default_factory=dict)  # case ids, each with its sign
    leaks: bool = False
    max_error: float | None = None


def read_tile_probabilities(path: Path) -> pd.DataFrame:
    """Read the columns of a tile table that are scored. A missing file gives an empty table."""
    if not path.exists():
        return pd.DataFrame()
    names = pq.read_schema(path).names
    wanted = [
        name for name in names if name in ("case_id", "fold", "familiar") or name.startswith("p_")
    ]
    return pd.read_parquet(path, columns=wanted)
