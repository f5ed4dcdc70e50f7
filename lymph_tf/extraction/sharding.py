"""Writes one slide's shard, in one process or shared among several."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from lymph_tf.errors import SlideError
from lymph_tf.extraction.extracted import SHARD, ExtractedSlide
from lymph_tf.extraction.tiling import Tiling
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.slides.filters.quality import Verdict
from lymph_tf.slides.tiles.shards import JPEG_QUALITY, record
from lymph_tf.slides.tiles.survey import Survey, to_jpeg
from lymph_tf.slides.tiles.tiler import Tiler
from lymph_tf.store.atomic import building

_WriteShare = Callable[[ExtractedSlide, Path, int, int], None]  # `write_shard`, given a tiling
_WORTH_SHARING = 32 * 2**20  # bytes of slide, which take longer to tile than a process to start


def write_shard(
    tiling: Tiling,
    slide: ExtractedSlide,
    folder: Path,
    shares: int = 1,
    share: int = 0,
    with_pixels: bool = True,
) -> None:
    """Write a slide's tiles, or one of several equal shares of them, with their survey."""
    encode = partial(to_jpeg, quality=JPEG_QUALITY) if with_pixels else None
    with Tiler(slide.source, tiling.settings) as tiler, (folder / SHARD).open("wb") as shard:
        numbers = np.array_split(tiler.candidates, shares)[share]
        for tile in tiling.tiles(tiler, numbers, encode):
            if with_pixels:
                shard.write(record(tile.extra, tiler.tiles["place"][tile.number].tolist()))
        tiler.survey().save(folder)


def share_out(write: _WriteShare, slide: ExtractedSlide, space: Workspace) -> None:
    """Tile a large slide in several processes, which do not wait on each other as threads do.

    A small slide is left alone, and so is a damaged one, which must be judged as a whole.
    """
    path, processes = slide.source.path, space.jobs.processes
    if processes < 2 or not path.is_file() or path.stat().st_size < _WORTH_SHARING:
        return
    with suppress(SlideError), building(slide.folder) as folder:
        parts = [folder / str(share) for share in range(processes)]
        task = partial(_write_share, write, slide, processes)
        for error in filter(None, space.jobs.map(task, parts, "Tiling", spread=True)):
            raise error
        _join(parts, folder)
        slide.fingerprint.require_unchanged(slide.source, space.cache)


def _write_share(write: _WriteShare, slide: ExtractedSlide, shares: int, part: Path) -> None:
    part.mkdir(exist_ok=True)
    with slide.fingerprint.logging_reads():
        write(slide, part, shares, int(part.name))


def _join(parts: Sequence[Path], folder: Path) -> None:
    whole = Survey.load(parts[0])
    with (parts[0] / SHARD).rename(folder / SHARD).open("ab") as shard:
        for part in parts[1:]:
            unread = whole.tiles["verdict"] == Verdict.NOT_DRAWN
            whole.tiles[unread] = Survey.load(part).tiles[unread]
            with (part / SHARD).open("rb") as rest:
                shutil.copyfileobj(rest, shard, 2**20)
    if whole.counts()[Verdict.CORRUPT]:
        raise SlideError("it is damaged")
    for part in parts:
        shutil.rmtree(part)
    whole.save(folder)
