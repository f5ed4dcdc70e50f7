"""Fits one fold's networks, and keeps them in the cache."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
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
from lymph_tf.model.pooling import AUTOMATIC, POOLINGS
from lymph_tf.model.pooling.tile_classifier import TileClassifierPooling
from lymph_tf.model.rule import Rule
from lymph_tf.settings.schema import PoolingName, Section
from lymph_tf.settings.settled import SettledRecipe
from lymph_tf.slides.features import read_bag
from lymph_tf.store.atomic import building
from lymph_tf.store.cache import Cache
from lymph_tf.training.bags import TrainingBags, find_wild_cases
from lymph_tf.training.linear_probe import SHRINKAGES, fit_linear_probe

CHECKED_TILES = 64  # on which a head's export must agree with Keras


class FitRecord(Section):
    """What a finished fit says of itself."""

    pooling: PoolingName
    chosen: dict[str, float] = Field(default_factory=dict)  # a linear probe's own settings
    loss: float = 0.0  # of a linear probe, on its inner folds
    left_out: tuple[int, ...] = ()  # training cases whose features are zero or wildly scaled
    history: list[dict[str, float]] = Field(default_factory=list)  # the scores of each epoch
    kept: dict[str, int | float] = Field(default_factory=dict)  # the kept `epoch`, and its scores
    widths: dict[str, int] = Field(default_factory=dict)  # of a fine-tuned encoder's features

    def used(self, train: Sequence[Example]) -> list[Example]:
        """Return those of the fold's training cases that the head learned from."""
        return [example for number, example in enumerate(train) if number not in self.left_out]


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

    @property
    def logs(self) -> Path:
        """TensorBoard's files, if it was installed and the fit had epochs."""
        return self.folder / "tensorboard"

    def record(self) -> FitRecord:
        return FitRecord.model_validate_json((self.folder / "record.json").read_text())

    def held_out(self) -> list[Array]:
        """For a linear probe: each training case's logits from heads that left it out."""
        with np.load(self.folder / "probe.npz") as saved:
            return np.split(saved["held_out"], np.cumsum(saved["sizes"])[:-1])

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
    """Run each fit that the cache lacks. TensorFlow fills a machine, and a probe one core."""
    missing = list({fit.folder: fit for fit in fits if not fit.folder.exists()}.values())
    task = partial(_fit, space.cache)
    probes = [fit for fit in missing if fit.recipe.linear_probe]
    space.jobs.all(task, probes, "Training", spread=True)
    space.jobs.all(task, [f for f in missing if not f.recipe.linear_probe], "Training", alone=True)


def save_probe(folder: Path, kernel: Array, bias: Array, held_out: Sequence[Array]) -> None:
    """Write a linear head's graph and weights, and each training case's held-out outputs."""
    from lymph_tf.runtime.linear import save_linear_graph

    kernel, bias = kernel.astype(np.float32), bias.astype(np.float32)
    save_linear_graph(kernel, bias, folder / "head.xml")
    sizes = [len(outputs) for outputs in held_out]
    outputs = np.concatenate(held_out, dtype=np.float32)
    np.savez(folder / "probe.npz", kernel=kernel, bias=bias, held_out=outputs, sizes=sizes)


@contextmanager
def head_with_keras(fit: Fit, space: Workspace) -> Iterator[Net]:
    """Yield a fit's head, which has its Keras file once the block has ended.

    A linear probe gets that file only now. The block's work hides TensorFlow's start.
    """
    if fit.head.keras.exists():
        yield fit.head
        return
    head = Net(fit.folder / "keras/head", fit.head.key)
    if head.keras.exists():
        yield head
        return
    with space.jobs.meanwhile(_write_keras_head, fit, "Saving the model"):
        yield head


def _write_keras_head(fit: Fit) -> None:
    from lymph_tf.nets.classifier import solved_head
    from lymph_tf.nets.export import export_head

    sample = read_bag(fit.record().used(fit.train)[0].files, CHECKED_TILES)
    with np.load(fit.folder / "probe.npz") as saved, building(fit.folder / "keras") as folder:
        export_head(solved_head(saved["kernel"], saved["bias"]), folder / "head", sample)


def _fit(cache: Cache, fit: Fit) -> None:
    progress = fit.folder.with_suffix(".progress")
    progress.mkdir(parents=True, exist_ok=True)
    # Two runs that share a cache must not write one checkpoint.
    with FileLock(fit.folder.with_suffix(".lock")):
        if not fit.folder.exists():
            with building(fit.folder) as folder:
                trainer = _Trainer(fit, progress / "checkpoint.npz", folder)
                record = POOLINGS[fit.rule.pooling].fit(trainer)
                (folder / "record.json").write_text(record.model_dump_json())
                if (logs := progress / fit.logs.name).exists():
                    shutil.copytree(logs, folder / logs.name)
                try:
                    fit.require_unchanged(cache)
                except InputError:
                    shutil.rmtree(progress)  # the checkpoint has learned from the wrong file too
                    raise
        shutil.rmtree(progress, ignore_errors=True)


@dataclass(frozen=True)
class _Trainer:
    """Fits whichever networks a pooling rule asks for, and writes them into `folder`."""

    fit: Fit
    checkpoint: Path
    folder: Path

    def tile_classifier(self, pooling: TileClassifierPooling) -> FitRecord:
        fit = self.fit
        if fit.recipe.model.frozen:
            is_open = fit.recipe.model.pooling == "auto"
            return self._linear_probe(AUTOMATIC if is_open else [pooling])
        from lymph_tf.nets.export import export_encoder
        from lymph_tf.nets.fine_tune import fine_tune

        encoder, head, history = fine_tune(
            fit.recipe,
            self._classes,
            fit.train,
            fit.validation,
            fit.weights,
            self.checkpoint,
            fit.precision,
        )
        widths = export_encoder(encoder, self.folder / "encoder")
        sample = np.random.default_rng(0).random((CHECKED_TILES, widths["width"]), np.float32)
        record = FitRecord(pooling=pooling.name, widths=widths)
        return self._with_trained_head(record, head, sample, history)

    def attention_network(self) -> FitRecord:
        from lymph_tf.nets.fit_attention import fit_attention

        fit = self.fit
        record = FitRecord(pooling=fit.rule.pooling, left_out=self._wild(fit.train))
        train = record.used(fit.train)
        wild = self._wild([*fit.validation, *train])
        validation = [e for n, e in enumerate(fit.validation) if n not in wild] or fit.validation
        head, history = fit_attention(fit.recipe, self._classes, train, validation, self.checkpoint)
        return self._with_trained_head(
            record, head, read_bag(train[0].files, CHECKED_TILES), history
        )

    @property
    def _classes(self) -> int:
        return len(self.fit.rule.reported_as)

    def _wild(self, examples: Sequence[Example]) -> tuple[int, ...]:
        return find_wild_cases(examples, self.fit.recipe)

    def _linear_probe(self, poolings: Sequence[TileClassifierPooling]) -> FitRecord:
        fit, shrinkage = self.fit, self.fit.recipe.train.shrinkage
        record = FitRecord(pooling=fit.rule.pooling, left_out=self._wild(fit.train))
        bags = TrainingBags(record.used(fit.train), self._classes, fit.recipe)
        probe = fit_linear_probe(bags, poolings, SHRINKAGES if shrinkage == "auto" else [shrinkage])
        save_probe(self.folder, probe.kernel, probe.bias, probe.held_out)
        return record.changed(pooling=probe.pooling.name, chosen=probe.chosen, loss=probe.loss)

    def _with_trained_head(
        self, record: FitRecord, head: Any, sample: Array, history: list[dict[str, float]]
    ) -> FitRecord:
        from lymph_tf.nets.epochs import kept_epoch
        from lymph_tf.nets.export import export_head

        export_head(head, self.folder / "head", sample)
        epoch = kept_epoch(history, self.fit.recipe.train)
        return record.changed(history=history, kept={"epoch": epoch + 1, **history[epoch]})
