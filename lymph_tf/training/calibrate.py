"""Fits a fold's familiarity, calibration and thresholds, without its test cases."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.cohort.examples import Example, calibration_weights
from lymph_tf.cohort.splits import confounded_class, inner_folds
from lymph_tf.inference.predictor import score_tiles
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.familiarity import TILES_PER_CASE, TRAINING_TILES, fit_familiarity
from lymph_tf.model.rule import Rule
from lymph_tf.model.thresholds import HeldOut, HeldOutCase, fit_rule
from lymph_tf.settings.schema import Section
from lymph_tf.slides.features import FeatureKind
from lymph_tf.store.atomic import building
from lymph_tf.store.cache import Cache
from lymph_tf.training.bags import recent_bags
from lymph_tf.training.fit import Fit

_MIN_TILES = 10  # fewer cannot show the architecture of a node


class FittedRule(Section):
    rule: Rule
    loss: float  # the mean log loss of the cases that it was fitted on
    accuracy: float  # their balanced accuracy


@dataclass(frozen=True)
class Calibration:
    """What to calibrate, and the cache folder that holds the result."""

    fit: Fit
    kind: FeatureKind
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
    missing = list({task.folder: task for task in tasks if not task.folder.exists()}.values())
    space.jobs.all(partial(_calibrate, space.cache), missing, "Fitting thresholds", spread=True)


def _calibrate(cache: Cache, task: Calibration) -> None:
    recipe, record = task.fit.recipe, task.fit.record()
    train = record.used(task.train)
    inner = inner_folds(train, recipe.seed)
    familiarity = fit_familiarity(
        _familiarity_bags(task, train),
        np.array([example.label for example in train]),
        inner.folds,
        _familiarity_bags(task, task.validation),
    )
    # A linear probe's inner folds have held out every training case, beside any validation cases.
    examples, cases = list(task.validation), []
    for example in task.validation:
        scores = score_tiles(task.fit.head, familiarity.reference, task.kind, example.files)
        cases.append(HeldOutCase(scores.outputs, scores.distances, example.label, example.site))
    across_sites = not {e.site for e in task.validation} & {e.site for e in train}
    if recipe.linear_probe:
        answers = zip(train, task.fit.held_out(), familiarity.held_out, strict=True)
        for example, outputs, distances in answers:
            if not example.is_seen:  # no inner fold can hold a case out of the encoder
                examples.append(example)
                cases.append(HeldOutCase(outputs, distances, example.label, example.site))
        across_sites = across_sites and inner.across_sites
    confounded = confounded_class([*train, *task.validation])
    held_out = HeldOut(
        cases,
        calibration_weights(examples, recipe.train),
        cohort_size=len(train) + len(task.validation),
        across_sites=across_sites,
        confounded="" if confounded is None else list(task.fit.rule.reported_as)[confounded],
    )
    min_tiles = recipe.decision.min_tiles
    rule = task.fit.rule.changed(
        pooling=record.pooling,
        chosen=record.chosen,
        min_tiles=_fewest_tiles(train) if min_tiles == "auto" else min_tiles,
        max_strangeness=familiarity.case_limit,
        max_tile_distance=familiarity.tile_limit,
        checks_slides=True,
    )
    rule = fit_rule(rule, recipe.decision, held_out)
    fitted = FittedRule(
        rule=rule, loss=held_out.log_loss(rule), accuracy=held_out.answers(rule).balanced_accuracy()
    )
    with building(task.folder) as folder:
        familiarity.reference.save(folder / task.familiarity.name)
        (folder / "rule.json").write_text(fitted.model_dump_json())
        task.fit.require_unchanged(cache)


def _familiarity_bags(task: Calibration, examples: Sequence[Example]) -> list[Array]:
    """Read the features by which familiarity is judged; for a probe, of the tiles that it saw."""
    recipe = task.fit.recipe
    most = recipe.train.max_tiles_per_case
    if not recipe.linear_probe:
        most = min(TILES_PER_CASE, max(16, 4 * TRAINING_TILES // len(task.train)))
    return [recent_bags.read(e.files, most, recipe.seed, task.kind.early > 0) for e in examples]


def _fewest_tiles(examples: Sequence[Example]) -> int:
    """Return how many tiles a call needs. A cohort of single patches cannot ask for ten."""
    typical = statistics.median(example.tiles for example in examples)
    return int(np.clip(typical // 2, 1, _MIN_TILES))
