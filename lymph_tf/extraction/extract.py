"""Per-slide work: from a sheet row to a shard of tiles, or to their features."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from lymph_tf.errors import ScaleError, SlideError, refuse
from lymph_tf.extraction.encoders import run_encoder
from lymph_tf.extraction.fingerprints import Fingerprint
from lymph_tf.extraction.sharding import share_out, write_shard
from lymph_tf.extraction.tiling import Reading
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.bundle import Net
from lymph_tf.settings.schema import AugmentSettings
from lymph_tf.slides.colour.augment import augment
from lymph_tf.slides.features import FeatureKind, feature_kind, survey_features, write_features
from lymph_tf.slides.readers.slide import Pixels
from lymph_tf.slides.source import Source
from lymph_tf.slides.tiles.survey import Survey
from lymph_tf.slides.tiles.tiler import Tiler
from lymph_tf.store.atomic import building

FEATURES = "features.h5"


@dataclass(frozen=True)
class Extracted:
    """One row's folder in the cache, or why it has none."""

    source: Source
    folder: Path
    error: str = ""
    unscaled: bool = False

    @property
    def features(self) -> Path:
        return self.source.path if self.source.is_features else self.folder / FEATURES

    def survey(self) -> Survey:
        return Survey.load(self.folder)

    def failed(self, error: SlideError) -> "Extracted":
        return replace(self, error=str(error), unscaled=isinstance(error, ScaleError))


Extractions = dict[Source, Extracted]


@dataclass(frozen=True)
class View:
    """One seeded augmentation of every tile."""

    settings: AugmentSettings
    seed: int
    number: int


def make_shards(
    prints: dict[Source, Fingerprint], reading: Reading, space: Workspace
) -> Extractions:
    rows = [
        Extracted(source, space.cache.entry("shards", found.key, reading.key), found.error)
        for source, found in prints.items()
    ]
    alone = space.on_gpu and bool(reading.filter)
    missing = [row for row in rows if not row.error and not row.folder.exists()]
    if not alone and not space.jobs.scheduler and not space.jobs.is_full(len(missing)):
        for row in missing:
            share_out(reading, row.source, row.folder, space.jobs)
    return _run(partial(_write_shard, reading), rows, space, "Tiling", alone)


def make_features(
    prints: dict[Source, Fingerprint],
    reading: Reading,
    encoder: Net | None,
    kind: FeatureKind,
    space: Workspace,
    view: View | None = None,
) -> Extractions:
    """Rows that are feature files already must be of `kind`."""
    made_by = reading.key, encoder and encoder.key, view and (view.settings, view.seed, view.number)
    rows = []
    for source, found in prints.items():
        folder = space.cache.entry("features", found.key, None if source.is_features else made_by)
        rows.append(Extracted(source, folder, found.error or mismatch(source, encoder, kind)))
    label = f"Embedding view {view.number}" if view else "Embedding"
    return _run(
        partial(_write_features, reading, encoder, kind, view), rows, space, label, space.on_gpu
    )


def mismatch(source: Source, encoder: Net | None, kind: FeatureKind) -> str:
    if not source.is_features:
        return (
            "" if encoder else f"it is an image, and the model takes {kind}. Give its feature file"
        )
    try:
        found = feature_kind(source.path)[0]
    except SlideError as error:
        return str(error)
    return "" if found == kind else f"it holds {found}, not {kind}. Extract it as in training"


def require_some_scale(rows: Collection[Extracted]) -> None:
    """When no input has a pixel size, the command was wrong rather than a slide."""
    if all(row.unscaled for row in rows):
        refuse(f"{row.source.path}: {row.error}." for row in rows)


def _run(
    write: Callable[[Extracted], None],
    rows: Sequence[Extracted],
    space: Workspace,
    label: str,
    alone: bool,
) -> Extractions:
    missing = {row.folder: row for row in rows if not row.error and not row.folder.exists()}
    results = space.jobs.map(write, list(missing.values()), label, alone=alone)
    errors = dict(zip(missing, results, strict=True))
    return {
        row.source: row.failed(error) if (error := errors.get(row.folder)) else row for row in rows
    }


def _write_shard(reading: Reading, row: Extracted) -> None:
    with building(row.folder) as folder:
        write_shard(reading, row.source, folder)


def _write_features(
    reading: Reading, net: Net | None, kind: FeatureKind, view: View | None, row: Extracted
) -> None:
    with building(row.folder) as folder:
        if row.source.is_features:
            survey_features(row.source).save(folder)
            return
        assert net
        tiler = Tiler(row.source, reading.settings)
        encoder = run_encoder(net, len(tiler.candidates))

        def pixels() -> Iterator[Pixels]:
            random = view and np.random.default_rng(int(row.folder.name, 16))
            for tile in reading.tiles(tiler, tiler.candidates):
                yield (
                    augment(tile.pixels, view.settings, random) if view and random else tile.pixels
                )

        write_features(folder / FEATURES, encoder.stream(pixels()), kind)
        tiler.survey().save(folder)
