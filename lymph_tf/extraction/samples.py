"""Samples of cases' tiles, as shards or as features, through the cache."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.cohort.cases import Case
from lymph_tf.errors import SlideError
from lymph_tf.extraction.draws import CaseDraw, SlideFailedError, SlideReader, open_tiler
from lymph_tf.extraction.encoders import run_encoder, with_features, worker_memory
from lymph_tf.extraction.extract import Embedding
from lymph_tf.extraction.extracted import FEATURES, SHARD, ExtractedSlide, ExtractedSlides
from lymph_tf.extraction.fingerprints import Fingerprints
from lymph_tf.extraction.tiling import Tiling
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.slides.features import read_bag, write_features
from lymph_tf.slides.filters.quality import Verdict
from lymph_tf.slides.tiles.shards import JPEG_QUALITY, record
from lymph_tf.slides.tiles.survey import Survey, to_jpeg
from lymph_tf.slides.tiles.tiler import Tiler
from lymph_tf.store import keys
from lymph_tf.store.atomic import building, writing
from lymph_tf.store.cache import Cache, key_of

_UNSETTLED = "unsettled"


class Stopping(Protocol):
    """Says how far a case is drawn."""

    @property
    def key(self) -> str: ...

    def run(self, draw: CaseDraw[Any]) -> bool:
        """Draw tiles, and return whether they are enough."""


@dataclass(frozen=True)
class FixedSize:
    tiles: int

    @property
    def key(self) -> str:
        return str(self.tiles)

    def run(self, draw: CaseDraw[Any]) -> bool:
        draw.draw_until_kept(self.tiles)
        return True


class ShardReader(SlideReader):
    def __init__(self, slide: ExtractedSlide, tiler: Tiler, tiling: Tiling) -> None:
        super().__init__(slide, tiler)
        self._tiling = tiling
        self._records: dict[int, bytes] = {}

    def read(self, numbers: Array) -> None:
        for tile in self._tiling.tiles(self.tiler, numbers, partial(to_jpeg, quality=JPEG_QUALITY)):
            self._records[tile.number] = record(
                tile.extra, self.tiler.tiles["place"][tile.number].tolist()
            )

    def save(self, folder: Path) -> None:
        with (folder / SHARD).open("wb") as shard:
            shard.writelines(self._records[number] for number in sorted(self._records))


class FeatureReader(SlideReader):
    """Embeds each tile of a slide once, for all the samples that hold it."""

    def __init__(
        self, slide: ExtractedSlide, tiler: Tiler, embedding: Embedding, cache: Cache
    ) -> None:
        super().__init__(slide, tiler)
        self._embedding, self._cache = embedding, cache
        key = embedding.key(slide.source, slide.fingerprint)
        self._memo = cache.entry("quick", key)
        self._records = tiler.tiles.copy()  # of the tiles that any sample has read
        self._features: dict[int, Array] = {}
        self._new: list[int] = []
        self._recall(cache.entry("features", key))

    def read(self, numbers: Array) -> None:
        embedding, net = self._embedding, self._embedding.encoder
        unread = numbers[self._records["verdict"][numbers] == Verdict.NOT_DRAWN]
        if len(unread) and net:
            tiles = embedding.tiling.tiles(self.tiler, unread)
            pixels = partial(embedding.seen, fingerprint=self.slide.fingerprint)
            for tile, rows in with_features(tiles, lambda tile: [pixels(tile)], run_encoder(net)):
                self._features[tile.number] = rows[0]
            self._records[unread] = self.tiler.tiles[unread]
            self._new += unread.tolist()
        self.tiler.tiles[numbers] = self._records[numbers]

    def features(self, number: int) -> Array:
        """Return a drawn tile's features; NaN if a filter dropped it."""
        kind = self._embedding.kind
        return self._features.get(number, np.full(kind.width + kind.early, np.nan, np.float32))

    def save(self, folder: Path) -> None:
        kept = np.flatnonzero(self.tiler.tiles["verdict"] == Verdict.KEPT).tolist()
        rows = (self._features[number][None] for number in kept)
        write_features(folder / FEATURES, rows, self._embedding.kind)

    def remember(self) -> None:
        """Keep the newly read tiles for later samples, once the slide is known to be unchanged."""
        if self._new:
            features = [self.features(number) for number in self._new]
            with writing(self._memo / f"{key_of(self._new)}.npz") as path, path.open("wb") as file:
                np.savez(
                    file, numbers=self._new, records=self._records[self._new], features=features
                )

    def _recall(self, whole: Path) -> None:
        if self.slide.source.path.is_dir():
            return  # a folder's picture and thumbnails are made as its patches are read
        if whole.exists():
            self._records = Survey.load(whole).tiles
            features = read_bag([whole / FEATURES])
            if self._embedding.kind.early:
                features = np.hstack([features, read_bag([whole / FEATURES], early=True)])
            kept = np.flatnonzero(self._records["verdict"] == Verdict.KEPT).tolist()
            self._features = dict(zip(kept, features, strict=True))
            return
        for path in self._memo.glob("[!.]*.npz"):
            with np.load(path) as saved:
                self._records[saved["numbers"]] = saved["records"]
                self._features |= zip(saved["numbers"].tolist(), saved["features"], strict=True)


@dataclass(frozen=True)
class Sampler:
    """Draws from cases of pixels. Without an embedding, it writes shards."""

    tiling: Tiling
    embedding: Embedding | None
    seed: int
    fingerprints: Fingerprints
    space: Workspace

    def sample(self, cases: Sequence[tuple[Case, Stopping]], label: str) -> ExtractedSlides:
        """Return each case's slides as a sample. A slide that fails is left out of its case's."""
        found: ExtractedSlides = {}
        waiting = []
        for case, stopping in cases:
            slides = [ExtractedSlide(s, self.fingerprints[s], Path()) for s in case.sources]
            found |= {s.source: replace(s, error=s.fingerprint.error) for s in slides}
            waiting.append(([s for s in slides if not s.fingerprint.error], stopping))
        while waiting := [(self._placed(slides, stop), stop) for slides, stop in waiting if slides]:
            missing = [task for task in waiting if not task[0][0].folder.exists()]
            found |= {s.source: s for slides, _ in waiting for s in slides}
            waiting = []
            for (slides, stopping), failed in zip(missing, self._run(missing, label), strict=True):
                if isinstance(failed, SlideError):  # its process died, under one slide or another
                    found |= {slide.source: slide.failed(failed) for slide in slides}
                elif failed:
                    found[failed.source] = failed
                    waiting.append(([s for s in slides if s.source != failed.source], stopping))
        return {source: _with_settledness(slide) for source, slide in found.items()}

    def stored(self, case: Case, stopping: Stopping) -> ExtractedSlides:
        """Return a case's sample if the cache has it, and else nothing."""
        slides = [ExtractedSlide(s, self.fingerprints[s], Path()) for s in case.sources]
        placed = self._placed(slides, stopping)
        return {slide.source: slide for slide in placed} if placed[0].folder.exists() else {}

    def _placed(self, slides: Sequence[ExtractedSlide], stopping: Stopping) -> list[ExtractedSlide]:
        if self.embedding:
            whole = [self.embedding.key(slide.source, slide.fingerprint) for slide in slides]
        else:
            whole = [keys.tiles(slide.fingerprint.key, self.tiling.key) for slide in slides]
        key = keys.sample(whole, self.seed, stopping.key)
        folder = self.space.cache.entry("quick" if self.embedding else "shards", key)
        # A slide's folder is named for its content, since later keys chain that name.
        return [replace(slide, folder=folder / f"{key}-{n}") for n, slide in enumerate(slides)]

    def _run(
        self, tasks: Sequence[tuple[list[ExtractedSlide], Stopping]], label: str
    ) -> list[ExtractedSlide | SlideError | None]:
        memory = self.embedding.memory if self.embedding else worker_memory(self.tiling.encoder)
        store = partial(_store, self.tiling, self.embedding, self.seed, self.space.cache)
        return self.space.jobs.with_network(memory).map(store, tasks, label)


def _with_settledness(slide: ExtractedSlide) -> ExtractedSlide:
    if slide.error or not (slide.folder.parent / _UNSETTLED).exists():
        return slide
    return replace(slide, is_unsettled=True)


def _store(
    tiling: Tiling,
    embedding: Embedding | None,
    seed: int,
    cache: Cache,
    task: tuple[list[ExtractedSlide], Stopping],
) -> ExtractedSlide | None:
    """Draw and store one case's sample. If a slide fails, return it and store nothing."""
    slides, stopping = task
    reader: Callable[[ExtractedSlide, Tiler], SlideReader] = partial(ShardReader, tiling=tiling)
    if embedding:
        reader = partial(FeatureReader, embedding=embedding, cache=cache)
    try:
        with building(slides[0].folder.parent) as folder, ExitStack() as stack:
            draw = CaseDraw([reader(s, open_tiler(stack, s, tiling)) for s in slides], seed)
            if not stopping.run(draw):
                (folder / _UNSETTLED).touch()
            draw.save(folder, cache)
    except SlideFailedError as failure:
        return failure.slide.failed(failure.error)
    for own in draw.readers:
        if isinstance(own, FeatureReader):
            own.remember()
    return None
