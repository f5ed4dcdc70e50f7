"""The contents of `metrics.json`, as types. A field's name is its key in the file."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field


class Record(BaseModel):
    """A result that cannot be changed, and that is stored as JSON."""

    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)


class Estimate(Record):
    """A value with its 95% interval. All three are None where the value is undefined."""

    value: float | None = None
    low: float | None = None
    high: float | None = None

    def __str__(self) -> str:
        if self.value is None:
            return "undefined"
        return f"{self.value:.2f} ({self.low:.2f}–{self.high:.2f})"


class ClassPerformance(Record):
    """How well one class is told from the rest."""

    n: int
    sensitivity: Estimate
    specificity: Estimate
    ppv: Estimate
    npv: Estimate
    f1: Estimate
    auc: Estimate


class Performance(ClassPerformance):
    """How well a set of cases or tiles is classified. Inherited fields are means of the classes."""

    accuracy: Estimate
    balanced_accuracy: Estimate
    per_class: dict[str, ClassPerformance]
    confusion_matrix: list[list[int]]  # a row for each label, and a column for each answer


class CasePerformance(Record):
    """`all` counts each scored case by its leading class, whether it was called or not."""

    all: Performance
    called: Performance
    unscored: int
    coverage: Estimate
    coverage_per_class: dict[str, Estimate]


class GroupPerformance(Record):
    """The cases of one fold or one site."""

    n: int
    accuracy: Estimate
    balanced_accuracy: Estimate
    auc: Estimate
    coverage: float


class TriagePerformance(Record):
    """How well the triage flag finds its class."""

    name: str = Field(validation_alias="class", serialization_alias="class")
    sensitivity: Estimate
    specificity: Estimate


class QualityControlCell(Record):
    """What one pair of thresholds withholds, and how well the rest is classified."""

    patch_threshold: float
    case_threshold: float
    patches_withheld: float
    cases_withheld: float
    balanced_accuracy: float | None


class Curves(Record):
    """The points of the report's charts. A curve is a list of x values and a list of y values."""

    roc: dict[str, list[list[float]]]
    calibration: list[tuple[float, float, int]]  # mean probability, share right, cases
    accuracy_against_coverage: list[list[float]]


class DuplicatePair(Record):
    """Two files that are listed under different cases, and hold nearly the same."""

    cases: tuple[str, str]
    files: tuple[str, str]
    similarity: float


class Shortcut(Record):
    """How well colour or site alone predicts the label. None where it could not be measured."""

    balanced_accuracy: float | None = None
    chance: float | None = None
    flagged: bool = False


class Audit(Record):
    """What may have inflated the scores."""

    near_duplicates: list[DuplicatePair]
    images_compared: int
    colour: Shortcut
    site: Shortcut
    sites_kept_apart: bool


class SetSize(Record):
    """The cases and tiles of each trained class, in one set of one fold."""

    fold: int
    set: str
    cases: dict[str, int]
    tiles: dict[str, int]


class Metrics(Record):
    """What a run and a validation both report."""

    leaks: bool
    classes: list[str]
    case: CasePerformance
    tile: Performance | None
    quality_control: list[QualityControlCell] | None
    per_fold: dict[str, GroupPerformance]
    per_site: dict[str, GroupPerformance]
    triage: TriagePerformance | None
    curves: Curves
    audit: Audit
    failed: list[str]
    warnings: list[str] = []

    def save(self, path: Path) -> None:
        """Write these metrics as JSON."""
        path.write_text(json.dumps(self.model_dump(), indent=1, allow_nan=False))


class RunMetrics(Metrics):
    """The test scores of a training run, and how it was made."""

    sets: list[SetSize]
    rules: list[dict[str, Any]]  # each fold's rule, as its bundle stores it
    history: dict[str, list[dict[str, float]]]
    model: str
    plan: dict[str, str]
    versions: dict[str, str]


class ValidationMetrics(Metrics):
    """The scores of a finished model's predictions against a sheet's labels."""

    trained_on: dict[str, str]  # case ids, each with the reason to think so
    unseen: CasePerformance | None
    not_scored: list[str]
