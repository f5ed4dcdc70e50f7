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
        return f"{self.value:.2f} ({self.range})"

    @property
    def range(self) -> str:
        """The interval as text. A dash would be misread beside a minus sign."""
        between = " to " if (self.low or 0) < 0 else "–"
        return f"{self.low:.2f}{between}{self.high:.2f}"

    def times(self, factor: float) -> "Estimate":
        """Scale the value and its interval."""
        return Estimate(**{name: end * factor for name, end in self if end is not None})

    def exceeds(self, level: float) -> bool:
        """Whether the whole interval lies above `level`."""
        return self.low is not None and self.low > level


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


class DifferentialPerformance(Record):
    """How often the classes that could not be ruled out hold the label, and how many they are."""

    holds_label: Estimate
    mean_size: float


class CasePerformance(Record):
    """`all` counts each scored case of a taught class by its leading class, called or not.

    `called` counts every call. Its confusion matrix has one more row if untaught cases got any.
    """

    all: Performance
    called: Performance
    unscored: int
    coverage: Estimate
    coverage_per_class: dict[str, Estimate]
    wrong_calls: int = 0
    wrong_call_share: Estimate = Estimate()
    never_called: list[str] = []  # classes none of whose cases got a call
    differential: DifferentialPerformance | None = None


class GroupPerformance(Record):
    """The cases of one fold, one site, or one group of a column of the sheet."""

    n: int
    accuracy: Estimate
    balanced_accuracy: Estimate
    auc: Estimate
    coverage: float
    calls: int = 0
    wrong_calls: int = 0


class TriagePerformance(Record):
    """How well the triage flag finds its class."""

    name: str = Field(validation_alias="class", serialization_alias="class")
    sensitivity: Estimate
    specificity: Estimate


class Calibration(Record):
    """Whether the probabilities mean what they say."""

    brier: Estimate
    brier_of_guessing: float | None  # that is, of giving every case the classes' shares
    slope: Estimate  # 1 is ideal; below it, the model is too sure
    slope_per_class: dict[str, Estimate]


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


class ClassShortcut(Record):
    """How well colour or site alone tells one class from the rest."""

    auc: float
    flagged: bool


class Shortcut(Record):
    """How well colour or site alone predicts the label. None where it could not be measured."""

    balanced_accuracy: float | None = None
    chance: float | None = None
    flagged: bool = False
    per_class: dict[str, ClassShortcut] = {}


class Audit(Record):
    """What may have inflated the scores."""

    near_duplicates: list[DuplicatePair]
    images_compared: int
    feature_files_compared: int = 0
    cases_not_compared: int = 0  # none of their files could be compared
    colour: Shortcut
    site: Shortcut
    sites_kept_apart: bool
    site_by_patient: Shortcut | None = None  # where they are: what site gives away if they mix


class SetSize(Record):
    """The cases and tiles of each trained class, in one set of one fold."""

    fold: int
    set: str
    cases: dict[str, int]
    tiles: dict[str, int]
    tiles_per_case: dict[str, dict[str, float]] = {}  # minimum, median and maximum, each by class


class ListedCase(Record):
    """One test of one case."""

    case_id: str
    label: str
    site: str
    status: str
    leading: str  # empty if it could not be scored
    confidence: float | None = None  # the figure that decides: a probability, or a share of votes
    leading_probability: float | None = None
    label_probability: float | None = None
    differential: str = ""
    reason: str = ""
    fold: int | None = None
    counted: bool = True  # False for a case's later tests, in repeated hold-outs

    @property
    def is_wrong(self) -> bool:
        """Whether it leads with another class than its label, called or not."""
        return self.leading not in ("", self.label)


class Flow(Record):
    """How many cases reached each step, from the sheet to a call."""

    listed: int
    unlabelled: int
    not_tested: int  # in a run, only trained on; in a validation, without a prediction
    tested: int
    failed: int
    review: int
    review_reasons: dict[str, int]  # each case counts under its first reason
    right_calls: int
    wrong_calls: int


class CohortRow(Record):
    """How many cases of each label lie in one group of one column of the sheet."""

    column: str
    group: str
    cases: dict[str, int]


class UntaughtClass(Record):
    """What became of the cases with a label that the model does not know."""

    cases: int
    called_as: dict[str, int]
    review: int
    failed: int


class LearningPoint(Record):
    """The test scores of models that were fitted to `cases` cases each, on average."""

    cases: float
    balanced_accuracy: Estimate
    auc: Estimate


class LearningCurve(Record):
    """How the scores grow with the number of training cases."""

    points: list[LearningPoint]
    gain: Estimate  # in AUC, from about half of the training cases to all of them
    is_rising: bool


class Verdict(Record):
    """The plain sentences with which a report opens."""

    beats_chance: bool
    is_sound: bool  # better than chance, with nothing found that would inflate the score
    headline: str
    score: str
    calls: str
    doubts: list[str]  # what might explain the score
    next_steps: list[str]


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
    # A stored run of format 1 has none of the following but its warnings.
    warnings: list[str] = []
    verdict: Verdict | None = None
    calibration: Calibration | None = None
    flow: Flow | None = None
    tests: int = 0  # more than the cases, where repeated hold-outs test a case again
    max_error: float | None = None  # the share of calls that may be wrong, if there is a bound
    cohort: list[CohortRow] = []
    per_column: dict[str, dict[str, GroupPerformance]] = {}
    ungrouped_columns: list[str] = []
    labels_to_check: list[str] = []  # case ids
    by_patient: Performance | None = None  # the same cases, with sites on both sides of the split
    untaught: dict[str, UntaughtClass] = {}
    cases: list[ListedCase] = Field(default=[], exclude=True)  # stored as a table instead

    @property
    def is_by_site(self) -> bool:
        """Whether the cases have sites, and none lies on both sides of the split."""
        return bool(self.per_site) and self.audit.sites_kept_apart

    def save(self, path: Path) -> None:
        """Write these metrics as JSON."""
        path.write_text(json.dumps(self.model_dump(), indent=1, allow_nan=False))


class Change(Record):
    """One measure of the received and the adapted model, on the same test cases."""

    before: Estimate
    after: Estimate
    difference: Estimate


class Adaptation(Record):
    """What adapting a received model changed."""

    received: str  # its name
    added: list[str]  # classes that it did not know
    untested: list[str]  # its classes that have no local case
    changes: dict[str, Change]  # by measure; empty if too few cases were tested
    summary: str


class RunMetrics(Metrics):
    """The test scores of a training run, and how it was made."""

    sets: list[SetSize]
    rules: list[dict[str, Any]]  # each fold's rule, as its bundle stores it
    history: dict[str, list[dict[str, float]]]
    model: str
    plan: dict[str, str]
    versions: dict[str, str]
    split: str = ""  # in words
    no_calls: str = ""  # why the saved model calls nothing, if so
    promise: str = ""  # how far the saved model's calls can be relied on
    learning_curve: LearningCurve | None = None
    adaptation: Adaptation | None = None  # only in a run of `adapt`


class ValidationMetrics(Metrics):
    """The scores of a finished model's predictions against a sheet's labels."""

    trained_on: dict[str, str]  # case ids, each with the reason to think so
    unseen: CasePerformance | None
    shared_ids: list[str]  # of other cases: a training case had the id, and none of their files
    without_shared_ids: CasePerformance | None
    not_scored: list[str]
    model: str
    sheet: str
    label_map: dict[str, str]  # the sheet's spellings that differ from the model's
