"""Fits a fold's thresholds, temperature and familiarity limit, without its test cases."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lymph_tf.cohort.examples import Example
from lymph_tf.extraction.encoders import head_outputs
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.familiarity import TILES_PER_CASE, TRAINING_TILES, fit_familiarity
from lymph_tf.model.rule import Rule
from lymph_tf.model.thresholds import fit_rule, log_loss
from lymph_tf.slides.features import read_bag
from lymph_tf.store.atomic import building
from lymph_tf.training.fit import Fit

VERSION = 2
_MIN_TILES = 10


@dataclass(frozen=True)
class Calibration:
    fit: Fit
    rule: Rule  # with its classes alone
    train: tuple[Example, ...]  # as features from this fold's encoder
    validation: tuple[Example, ...]
    folder: Path

    @property
    def reference(self) -> Path:
        return self.folder / "familiarity.npz"

    def result(self) -> tuple[Rule, float]:
        """The fitted rule, and its mean log loss on the cases that it was fitted on."""
        saved = json.loads((self.folder / "rule.json").read_text())
        return Rule.model_validate(saved["rule"]), saved["loss"]


def run_calibrations(tasks: Sequence[Calibration], space: Workspace) -> None:
    missing = {task.folder: task for task in tasks if not task.folder.exists()}
    space.jobs.all(_calibrate, list(missing.values()), "Fitting thresholds")


def _calibrate(task: Calibration) -> None:
    settings, rule, head = task.fit.recipe.decision, task.rule, task.fit.head
    outputs = [
        head_outputs(head, example.files) for example in task.validation
    ] or task.fit.held_out()
    truth = rule.merging.argmax(axis=1)[[e.label for e in task.validation or task.train]]
    rule = fit_rule(rule, settings, outputs, truth)
    most = min(TILES_PER_CASE, max(16, 4 * TRAINING_TILES // len(task.train)))
    reference, limit = fit_familiarity(
        *(
            [read_bag(e.files, most, early=True) for e in examples]
            for examples in (task.train, task.validation)
        )
    )
    # A cohort of single patches cannot ask for ten tiles a case.
    typical = statistics.median(example.tiles for example in task.train)
    fewest = int(np.clip(typical // 2, 1, _MIN_TILES))
    rule = rule.changed(
        max_strangeness=limit,
        min_tiles=fewest if settings.min_tiles == "auto" else settings.min_tiles,
    )
    with building(task.folder) as folder:
        reference.save(folder / task.reference.name)
        saved = {"rule": rule.model_dump(), "loss": log_loss(rule, outputs, truth) / len(truth)}
        (folder / "rule.json").write_text(json.dumps(saved))
