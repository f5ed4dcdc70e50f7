"""Fits one fold's networks, and keeps them in the cache."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from pydantic import Field

from lymph_tf.arrays import Array
from lymph_tf.cohort.examples import Example
from lymph_tf.errors import InputError, SlideError
from lymph_tf.extraction.encoders import uses_gpu
from lymph_tf.extraction.fingerprints import Fingerprints
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.bundle import Net
from lymph_tf.model.pooling import POOLINGS
from lymph_tf.model.rule import Rule
from lymph_tf.settings.schema import Section
from lymph_tf.settings.settled import SettledRecipe
from lymph_tf.slides.features import read_bag
from lymph_tf.store.atomic import building
from lymph_tf.store.cache import Cache
from lymph_tf.training.linear_probe import fit_linear_probe


class FitRecord(Section):
    """What a finished fit says of itself."""

    history: list[dict[str, float]] = Field(default_factory=list)  # the scores of each epoch
    kept: dict[str, int | float] = Field(default_factory=dict)  # the kept `epoch`, and its scores
    widths: dict[str, int] = Field(default_factory=dict)  # of a fine-tuned encoder's features


@dataclass(frozen=True)
class Fit:
    """What to fit, and the cache folder that holds the result."""

    recipe: SettledRecipe
    rule: Rule  # with its classes alone
    train: tuple[Example, ...]
    validation: tuple[Example, ...]
    weights: Path | None
    precision: str  # Keras's name for the dtype policy
    given: Fingerprints  # of the user's own feature files, which are read where they lie
    folder: Path

    @property
    def head(self) -> Net:
        return Net.trained(self.folder / "head")

    @property
    def encoder(self) -> Net:
        return Net.trained(self.folder / "encoder")

    def record(self) -> FitRecord:
        return FitRecord.model_validate_json((self.folder / "record.json").read_text())

    def held_out(self) -> list[Array]:
        """For a linear probe: each training case's logits from a fit that left it out."""
        with np.load(self.folder / "held_out.npz") as saved:
            return list(saved.values())

    def require_unchanged(self, cache: Cache) -> None:
        """Raise if a feature file is no longer the one that this fit's key names."""
        for source, fingerprint in self.given.items():
            try:
                fingerprint.require_unchanged(source, cache)
            except SlideError as error:
                raise InputError(f"{source.path}: {error}.") from error


def training_precision(recipe: SettledRecipe, space: Workspace) -> str:
    """Find the precision that a fit will run in, which changes its result."""
    if recipe.model.frozen or not (space.on_gpu or space.jobs.scheduler):
        return "float32"
    return space.jobs.all(_precision_here, [None], "Asking for a GPU", alone=True)[0]


def _precision_here(_: None) -> str:
    return "mixed_float16" if uses_gpu() else "float32"


def run_fits(fits: Sequence[Fit], space: Workspace) -> None:
    """Run each fit that the cache lacks."""
    missing = {fit.folder: fit for fit in fits if not fit.folder.exists()}
    space.jobs.all(partial(_fit, space.cache), list(missing.values()), "Training", alone=True)


@dataclass(frozen=True)
class _Networks:
    head: Any
    encoder: Any = None  # if it was fine-tuned
    history: list[dict[str, float]] = field(default_factory=list)
    held_out: list[Array] = field(default_factory=list)


@dataclass(frozen=True)
class _Trainer:
    """Fits whichever networks a pooling rule asks for."""

    fit: Fit
    checkpoint: Path

    def tile_classifier(self) -> _Networks:
        fit, classes = self.fit, len(self.fit.rule.reported_as)
        if fit.recipe.model.frozen:
            from lymph_tf.nets.classifier import solved_head

            probe = fit_linear_probe(fit.recipe, classes, fit.train, not fit.validation)
            return _Networks(solved_head(probe.kernel, probe.bias), held_out=probe.held_out)
        from lymph_tf.nets.fine_tune import fine_tune

        encoder, head, history = fine_tune(
            fit.recipe,
            classes,
            fit.train,
            fit.validation,
            fit.weights,
            self.checkpoint,
            fit.precision,
        )
        return _Networks(head, encoder, history)

    def attention_network(self) -> _Networks:
        from lymph_tf.nets.fit_attention import fit_attention

        fit, classes = self.fit, len(self.fit.rule.reported_as)
        head, history = fit_attention(
            fit.recipe, classes, fit.train, fit.validation, self.checkpoint
        )
        return _Networks(head, history=history)


def _fit(cache: Cache, fit: Fit) -> None:
    progress = fit.folder.with_suffix(".progress")
    progress.mkdir(parents=True, exist_ok=True)
    # Two runs that share a cache must not write one checkpoint.
    with FileLock(fit.folder.with_suffix(".lock")):
        if not fit.folder.exists():
            networks = POOLINGS[fit.rule.pooling].fit(_Trainer(fit, progress / "checkpoint.npz"))
            with building(fit.folder) as folder:
                _store(networks, fit, folder)
                try:
                    fit.require_unchanged(cache)
                except InputError:
                    shutil.rmtree(progress)  # the checkpoint has learned from the wrong file too
                    raise
        shutil.rmtree(progress, ignore_errors=True)


def _store(networks: _Networks, fit: Fit, folder: Path) -> None:
    from lymph_tf.nets.epochs import kept_epoch
    from lymph_tf.nets.export import export_encoder, export_head

    record = FitRecord(history=networks.history)
    if networks.encoder:
        record = record.changed(widths=export_encoder(networks.encoder, folder / "encoder"))
        sample = np.random.default_rng(0).random((8, record.widths["width"]), np.float32)
    else:
        sample = read_bag(fit.train[0].files, 64)
    export_head(networks.head, folder / "head", sample)
    if networks.history:
        epoch = kept_epoch(networks.history, fit.recipe.train)
        record = record.changed(kept={"epoch": epoch + 1, **networks.history[epoch]})
    np.savez(folder / "held_out.npz", *networks.held_out)
    (folder / "record.json").write_text(record.model_dump_json())
