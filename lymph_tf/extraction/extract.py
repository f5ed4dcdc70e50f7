"""Per-slide work: from a sheet row to a shard of tiles, or to their features."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path

import numpy as np

from lymph_tf.extraction.encoders import run_encoder, worker_memory
from lymph_tf.extraction.extracted import FEATURES, ExtractedSlide, ExtractedSlides
from lymph_tf.extraction.fingerprints import Fingerprint, Fingerprints
from lymph_tf.extraction.sharding import share_out, write_shard
from lymph_tf.extraction.tiling import Tiling
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.bundle import Net
from lymph_tf.settings.schema import AugmentSettings
from lymph_tf.slides.colour.augment import augment
from lymph_tf.slides.features import FeatureKind, survey_features, write_features
from lymph_tf.slides.readers.slide import Pixels
from lymph_tf.slides.source import Source
from lymph_tf.slides.tiles.tiler import Tile, Tiler
from lymph_tf.store import keys
from lymph_tf.store.atomic import building
from lymph_tf.store.cache import Cache, key_of

_Write = Callable[[ExtractedSlide, Path], None]  # fills the given folder with a slide's results


@dataclass(frozen=True)
class View:
    """One seeded augmentation of every tile."""

    settings: AugmentSettings
    seed: int
    number: int

    @property
    def key(self) -> str:
        return keys.view(self.settings, self.seed, self.number)


@dataclass(frozen=True)
class Embedding:
    """How rows become features. Rows that are feature files already must be of `kind`."""

    tiling: Tiling
    encoder: Net | None  # None if only feature files are taken
    kind: FeatureKind
    view: View | None = None

    @property
    def memory(self) -> int:
        """The bytes that each worker needs for its networks."""
        return worker_memory(self.encoder, self.tiling.encoder)

    def key(self, source: Source, fingerprint: Fingerprint) -> str:
        if source.is_features or not self.encoder:
            return keys.given_features(fingerprint.key, astuple(self.kind))
        tiles = keys.tiles(fingerprint.key, self.tiling.key)
        return keys.features(tiles, self.encoder.key, self.view.key if self.view else None)

    def seen(self, tile: Tile, fingerprint: Fingerprint) -> Pixels:
        """Return a tile as the encoder gets it. Its place and its slide's content pick a view."""
        if not self.view:
            return tile.pixels
        seed = int(key_of(self.view.key, fingerprint.contents[0], tile.number), 16)
        return augment(tile.pixels, self.view.settings, np.random.default_rng(seed))

    def mismatch(self, source: Source) -> str:
        """Say why an image cannot give these features. A feature file is checked as it is read."""
        if self.encoder or source.is_features:
            return ""
        return f"it is an image, and the model takes {self.kind}. Give its feature file"


def make_shards(
    fingerprints: Fingerprints, tiling: Tiling, space: Workspace, with_pixels: bool = True
) -> ExtractedSlides:
    """Write each row's tiles as a TFRecord shard, unless the cache has it.

    Without `with_pixels` the shards stay empty, and only the surveys say what was kept.
    """
    slides = []
    for source, fingerprint in fingerprints.items():
        key = keys.tiles(fingerprint.key, tiling.key)
        folder = space.cache.entry("shards", key)
        if not with_pixels and not folder.exists():
            folder = space.cache.entry("surveys", key)
        slides.append(ExtractedSlide(source, fingerprint, folder, fingerprint.error))
    space = space.with_network(worker_memory(tiling.encoder))
    missing, write = _missing(slides), partial(write_shard, tiling, with_pixels=with_pixels)
    if not space.jobs.scheduler and not space.jobs.is_full(len(missing)):
        for slide in missing:
            share_out(write, slide, space)
    return _fill_cache(write, slides, space, "Tiling")


def make_features(
    fingerprints: Fingerprints, embedding: Embedding, space: Workspace
) -> ExtractedSlides:
    """Embed every tile of each row, unless the cache has its features."""
    slides = []
    for source, fingerprint in fingerprints.items():
        folder = space.cache.entry("features", embedding.key(source, fingerprint))
        error = fingerprint.error or embedding.mismatch(source)
        slides.append(ExtractedSlide(source, fingerprint, folder, error))
    label = f"Embedding view {embedding.view.number}" if embedding.view else "Embedding"
    if not all(source.is_features for source in fingerprints):
        space = space.with_network(embedding.memory)
    return _fill_cache(partial(_write_features, embedding), slides, space, label)


def _missing(slides: Sequence[ExtractedSlide]) -> list[ExtractedSlide]:
    """Return the slides that the cache lacks, and only one of several with the same content."""
    wanted = {slide.folder: slide for slide in slides if not slide.error}
    return [slide for folder, slide in wanted.items() if not folder.exists()]


def _fill_cache(
    write: _Write, slides: Sequence[ExtractedSlide], space: Workspace, label: str
) -> ExtractedSlides:
    missing = _missing(slides)
    results = space.jobs.map(partial(_store, write, space.cache), missing, label)
    errors = {slide.folder: error for slide, error in zip(missing, results, strict=True) if error}
    return {
        slide.source: slide.failed(errors[slide.folder]) if slide.folder in errors else slide
        for slide in slides
    }


def _store(write: _Write, cache: Cache, slide: ExtractedSlide) -> None:
    with building(slide.folder) as folder, slide.fingerprint.logging_reads():
        write(slide, folder)
        slide.fingerprint.require_unchanged(slide.source, cache)


def _write_features(embedding: Embedding, slide: ExtractedSlide, folder: Path) -> None:
    if slide.source.is_features or not embedding.encoder:
        survey_features(slide.source, embedding.kind).save(folder)
        return
    with Tiler(slide.source, embedding.tiling.settings) as tiler:
        encoder = run_encoder(embedding.encoder, len(tiler.candidates))
        kept = embedding.tiling.tiles(tiler, tiler.candidates)
        tiles = (embedding.seen(tile, slide.fingerprint) for tile in kept)
        write_features(folder / FEATURES, encoder.stream(tiles), embedding.kind)
        tiler.survey().save(folder)
