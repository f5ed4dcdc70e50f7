"""Writes one slide's shard, in one process or shared among several."""

import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from lymph_tf.errors import SlideError
from lymph_tf.extraction.tiling import Reading
from lymph_tf.jobs.pool import Jobs
from lymph_tf.slides.filters.quality import Verdict
from lymph_tf.slides.source import Source
from lymph_tf.slides.tiles.shards import JPEG_QUALITY, record
from lymph_tf.slides.tiles.survey import Survey, to_jpeg
from lymph_tf.slides.tiles.tiler import Tiler
from lymph_tf.store.atomic import building

SHARD = "tiles.tfrecord"
_WORTH_SHARING = 32 * 2**20  # bytes of slide


def write_shard(
    reading: Reading, source: Source, folder: Path, shares: int = 1, share: int = 0
) -> None:
    tiler, encode = Tiler(source, reading.settings), partial(to_jpeg, quality=JPEG_QUALITY)
    with (folder / SHARD).open("wb") as shard:
        for tile in reading.tiles(tiler, np.array_split(tiler.candidates, shares)[share], encode):
            shard.write(record(tile.extra, tiler.tiles["place"][tile.number].tolist()))
    tiler.survey().save(folder)


def share_out(reading: Reading, source: Source, target: Path, jobs: Jobs) -> None:
    """Tiling is many short calls, so threads wait on each other where processes do not.

    A small slide is left alone, and so is a damaged one, which must be judged as a whole.
    """
    if (
        jobs.processes < 2
        or not source.path.is_file()
        or source.path.stat().st_size < _WORTH_SHARING
    ):
        return
    with suppress(SlideError), building(target) as folder:
        parts = [folder / str(share) for share in range(jobs.processes)]
        task = partial(_write_share, reading, source, len(parts))
        for error in filter(None, jobs.map(task, parts, "Tiling", spread=True)):
            raise error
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


def _write_share(reading: Reading, source: Source, shares: int, part: Path) -> None:
    part.mkdir(exist_ok=True)
    write_shard(reading, source, part, shares, int(part.name))
