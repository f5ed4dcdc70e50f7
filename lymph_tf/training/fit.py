"""Fits one fold's networks, and keeps them in the cache."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from lymph_tf.arrays import Array
from lymph_tf.cohort.examples import Example, case_weights
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.bundle import Net
from lymph_tf.model.linear import Moments, solve
from lymph_tf.settings.settled import SettledRecipe
from lymph_tf.slides.features import read_bag
from lymph_tf.store.atomic import building

VERSION = 1
_INNER_FOLDS = 5


@dataclass(frozen=True)
class Fit:
    """What to fit, and the cache folder that holds the result."""

    recipe: SettledRecipe
    classes: int
    train: tuple[Example, ...]
    validation: tuple[Example, ...]
    weights: Path | None
    folder: Path

    @property
    def head(self) -> Net:
        return Net.trained(self.folder / "head")

    @property
    def encoder(self) -> Net:
        return Net.trained(self.folder / "encoder")

    @property
    def facts(self) -> dict[str, Any]:
        """`history` by epoch, the epoch `kept`, and a fine-tuned encoder's `widths`."""
        return dict(json.loads((self.folder / "facts.json").read_text()))

    def held_out(self) -> list[Array]:
        """For a linear vote: each training case's logits from a fit that left it out."""
        with np.load(self.folder / "held_out.npz") as saved:
            return list(saved.values())


def run_fits(fits: Sequence[Fit], space: Workspace) -> None:
    missing = {fit.folder: fit for fit in fits if not fit.folder.exists()}
    space.jobs.all(_fit, list(missing.values()), "Training", alone=True)


def _fit(fit: Fit) -> None:
    from lymph_tf.nets.epochs import kept_epoch
    from lymph_tf.nets.export import export_encoder, export_head

    progress = fit.folder.with_suffix(".progress")
    progress.mkdir(parents=True, exist_ok=True)
    # Two runs that share a cache must not write one checkpoint.
    with FileLock(fit.folder.with_suffix(".lock")):
        if not fit.folder.exists():
            encoder, head, history, held_out = _train(fit, progress / "checkpoint.npz")
            if encoder:
                sample = np.random.default_rng(0).random((8, encoder.output_shape[1]), np.float32)
            else:
                sample = read_bag(fit.train[0].files, 64)
            with building(fit.folder) as folder:
                widths = encoder and export_encoder(encoder, folder / "encoder")
                export_head(head, folder / "head", sample)
                np.savez(folder / "held_out.npz", *held_out)
                facts: dict[str, Any] = {"history": history, "widths": widths}
                if history:
                    epoch = kept_epoch(history, fit.recipe.train)
                    facts["kept"] = {"epoch": epoch + 1, **history[epoch]}
                (folder / "facts.json").write_text(json.dumps(facts))
        shutil.rmtree(progress, ignore_errors=True)


def _train(fit: Fit, checkpoint: Path) -> tuple[Any, Any, list[dict[str, float]], list[Array]]:
    cohort = fit.recipe, fit.classes, fit.train, fit.validation
    if fit.recipe.linear_probe:
        from lymph_tf.nets.classifier import solved_head

        solution, held_out = _linear_vote(fit)
        return None, solved_head(*solution), [], held_out
    if fit.recipe.model.frozen:
        from lymph_tf.nets.fit_attention import fit_attention

        return None, *fit_attention(*cohort, checkpoint), []
    from lymph_tf.nets.fine_tune import fine_tune

    return *fine_tune(*cohort, fit.weights, checkpoint), []


def _linear_vote(fit: Fit) -> tuple[tuple[Array, Array], list[Array]]:
    settings, examples = fit.recipe.train, fit.train
    weights = case_weights(examples, settings)
    width = read_bag(examples[0].files, 1).shape[1]

    def tiles(example: Example, files: Sequence[Path]) -> Array:
        return read_bag(files, example.used(settings.max_tiles_per_case), fit.recipe.seed)

    def moments(numbers: Array) -> Moments:
        bags = (
            (tiles(example, files), example.label, weights[number])
            for number in numbers
            for example in [examples[number]]
            for files in (example.files, *example.views)
        )
        return Moments.of(bags, fit.classes, width)

    def solved(parts: Sequence[Moments]) -> tuple[Array, Array]:
        return solve(reduce(add, parts), settings.shrinkage, settings.balance)

    shuffled = np.random.default_rng(fit.recipe.seed).permutation(len(examples))
    deck = np.array(sorted(shuffled, key=lambda number: examples[number].label))
    groups = [deck[start::_INNER_FOLDS] for start in range(min(_INNER_FOLDS, len(deck)))]
    parts = [moments(group) for group in groups]
    held_out: dict[int, Array] = {}
    for left_out, group in enumerate([] if fit.validation else groups):
        kernel, bias = solved(parts[:left_out] + parts[left_out + 1 :])
        held_out |= {n: tiles(examples[n], examples[n].files) @ kernel + bias for n in group}
    return solved(parts), [held_out[number] for number in sorted(held_out)]
