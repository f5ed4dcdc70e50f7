"""Fits a fold's thresholds, temperature and familiarity limit, without its test cases."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from lymph_tf.cohort.examples import Example
from lymph_tf.inference.predictor import head_outputs
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.familiarity import TILES_PER_CASE, TRAINING_TILES, fit_familiarity
from lymph_tf.model.rule import Rule
from lymph_tf.model.thresholds import fit_rule, log_loss
from lymph_tf.settings.schema import Section
from lymph_tf.slides.features import read_bag
from lymph_tf.store.atomic import building
from lymph_tf.store.cache import Cache
from lymph_tf.training.fit import Fit

_MIN_TILES = 10  # fewer cannot show the architecture of a node


class FittedRule(Section):
    rule: Rule
    loss: float  # the mean log loss of the cases that it was fitted on


@dataclass(frozen=True)
class Calibration:
    """What to calibrate, and the cache folder that holds the result."""

    fit: Fit
    train: tuple[Example, ...]  # as features from this fold's encoder
    validation: tuple[Example, ...]
    folder: Path

    @property
    def familiarity(self) -> Path:
        return self.folder / "familiarity.npz"

    def result(self) -> FittedRule:
        return FittedRule.model_validate_json((self.folder / "rule.json").read_text())


def run_calibrations(tasks: Sequence[Calibration], space: Workspace) -> None:
    """Run each calibration that the cache lacks."""
    missing = {task.folder: task for task in tasks if not task.folder.exists()}
    space.jobs.all(partial(_calibrate, space.cache), list(missing.values()), "Fitting thresholds")


def _calibrate(cache: Cache, task: Calibration) -> None:
    settings, rule, head = task.fit.recipe.decision, task.fit.rule, task.fit.head
    if task.validation:
        examples = task.validation
        outputs = [head_outputs(head, example.files) for example in examples]
    else:
        examples, outputs = task.train, task.fit.held_out()
    truth = rule.merging.argmax(axis=1)[[example.label for example in examples]]
    rule = fit_rule(rule, settings, outputs, truth)
    most = min(TILES_PER_CASE, max(16, 4 * TRAINING_TILES // len(task.train)))
    reference, limit = fit_familiarity(
        [read_bag(example.files, most, early=True) for example in task.train],
        [read_bag(example.files, most, early=True) for example in task.validation],
    )
    min_tiles = _fewest_tiles(task.train) if settings.min_tiles == "auto" else settings.min_tiles
    rule = rule.changed(max_strangeness=limit, min_tiles=min_tiles)
    fitted = FittedRule(rule=rule, loss=log_loss(rule, outputs, truth) / len(truth))
    with building(task.folder) as folder:
        reference.save(folder / task.familiarity.name)
        (folder / "rule.json").write_text(fitted.model_dump_json())
        task.fit.require_unchanged(cache)


def _fewest_tiles(examples: Sequence[Example]) -> int:
    """Return how many tiles a call needs. A cohort of single patches cannot ask for ten."""
    typical = statistics.median(example.tiles for example in examples)
    return int(np.clip(typical // 2, 1, _MIN_TILES))
