"""Reads back the folder that `predict` or `train` wrote, to score it or to compare it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from pydantic import BaseModel, ValidationError

from lymph_tf.cohort.cases import Case
from lymph_tf.errors import InputError
from lymph_tf.evaluation.cautions import list_inflations
from lymph_tf.evaluation.comparison import Contender
from lymph_tf.evaluation.inputs import Answers, Appearance, Thumbnail, read_tile_probabilities
from lymph_tf.evaluation.predictions import Predictions
from lymph_tf.evaluation.results import Metrics
from lymph_tf.model.seen_cases import SAME_ID
from lymph_tf.report.tables import BATCH_FACTS, THUMBNAILS, TILES, read_csv
from lymph_tf.slides.tiles.survey import THUMBNAIL

RUN_EVALUATION = "evaluation"  # in a run's folder, names what `evaluate` adds
_Record = TypeVar("_Record", bound=BaseModel)


class BatchFacts(BaseModel):
    """What is known of a folder's model, so that scoring can do without the model itself."""

    model: str = "a model whose name was not recorded"
    reported_as: dict[str, str] = {}
    triage_class: str | None = None
    max_error: float | None = None
    leaks: bool = False
    trained_on: dict[str, str] = {}
    colours: dict[str, list[float]] = {}


@dataclass(frozen=True)
class StoredAnswers:
    """A folder of answers."""

    folder: Path
    table: pd.DataFrame
    classes: list[str]
    facts: BatchFacts

    @classmethod
    def read(cls, folder: Path) -> "StoredAnswers":
        """Read the table of cases. Raises `InputError` if the folder holds no answers."""
        table = (
            read_csv(folder / "cases.csv") if (folder / "cases.csv").exists() else pd.DataFrame()
        )
        classes = [name[2:] for name in table.columns if name.startswith("p_")]
        if len(classes) < 2 or not {"case_id", "status"} <= set(table):
            raise InputError(
                f"{folder}: holds no predictions. Give a folder that `predict` or `train` wrote."
            )
        if not all(pd.api.types.is_numeric_dtype(table[f"p_{name}"]) for name in classes):
            raise InputError(
                f"{folder / 'cases.csv'}: a p_ column holds text. Undo the edit, or write the "
                "folder again."
            )
        facts = _read_record(folder / BATCH_FACTS, BatchFacts) or BatchFacts()
        return cls(folder, table, classes, facts)

    @property
    def is_run(self) -> bool:
        """Whether the answers are a run's own tests."""
        return "fold" in self.table

    @property
    def known_labels(self) -> dict[str, str]:
        """Every label that the model knows, and the class that it is reported as."""
        return self.facts.reported_as | {name: name for name in self.classes}

    def answers(self) -> Answers:
        """Read the answers for cases and for tiles."""
        tiles = read_tile_probabilities(self.folder / TILES)
        return Answers(self.table, tiles, self.classes, self.facts.triage_class)

    def appearance(self) -> Appearance:
        """Read what the audit compares."""
        if not (self.folder / THUMBNAILS).exists():
            return Appearance(self.facts.colours)
        files = pq.read_table(self.folder / THUMBNAILS).to_pylist()
        thumbnails = [
            Thumbnail(
                file["case_id"],
                file["path"],
                np.frombuffer(file["grey"], np.uint8).reshape(THUMBNAIL, THUMBNAIL),
                file.get("sketch", []),
            )
            for file in {(file["case_id"], file["path"]): file for file in files}.values()
        ]
        return Appearance(self.facts.colours, thumbnails)

    def contender(self, name: str) -> Contender:
        """Join the answers with the labels that they were scored against."""
        seen = {case_id for case_id, sign in self.facts.trained_on.items() if sign != SAME_ID}
        unseen = [case for case in self._labelled() if case.id not in seen]
        cases = Predictions.join(Answers(self.table, pd.DataFrame(), self.classes), unseen)
        found = Contender(name, cases.first_tests(), leaks=self.is_run and self.facts.leaks)
        if seen:
            note = f"Training cases ({len(seen)}) are left out."
            found = replace(found, warnings=[note])
        metrics = _read_record(self.folder / "metrics.json", Metrics)
        if not metrics:
            return found
        return replace(
            found,
            by_site=metrics.is_by_site if self.is_run else None,
            warnings=[*found.warnings, *list_inflations(metrics)],
        )

    def _labelled(self) -> list[Case]:
        paths = (self.folder / part / "tables/cases.csv" for part in ("", RUN_EVALUATION))
        scored = next((read_csv(path) for path in paths if path.exists()), pd.DataFrame())
        source = self.table if self.is_run and "label" in self.table else scored
        if "label" not in source:
            raise InputError(
                f"{self.folder}: holds no labels. Add them with: lymph-tf evaluate "
                f"{self.folder.name} SHEET"
            )
        sites = dict(zip(scored.get("case_id", ()), scored.get("site", ()), strict=True))
        known = self.known_labels
        return [
            Case(case_id, (), known.get(label, label), str(sites.get(case_id, "")))
            for case_id, label in zip(source["case_id"], source["label"], strict=True)
            if label
        ]


def _read_record(path: Path, kind: type[_Record]) -> _Record | None:
    if not path.exists():
        return None
    try:
        return kind.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise InputError(f"{path}: is damaged. Run the command that wrote it again.") from error
