"""Nothing stays open or in memory after a slide is used, even if the collector never runs."""

import gc
import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from helpers import tissue, write_tiff
from PIL import Image

from lymph_tf.errors import SlideError
from lymph_tf.settings.settled import SettledTiles
from lymph_tf.slides.source import Source, measure
from lymph_tf.slides.tiles.tiler import Tiler, read_again

SETTINGS = SettledTiles(mpp=0.5, size=64)
pytestmark = pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs /proc")


@pytest.fixture(autouse=True)
def no_collector():
    gc.disable()
    yield
    gc.enable()


def open_under(folder):
    targets = (os.path.realpath(link) for link in Path("/proc/self/fd").iterdir())
    return [target for target in targets if target.startswith(str(folder.resolve()))]


def patches(folder):
    for number in range(9):
        write_tiff(folder / f"{number}.tif", tissue()[:128, 64 * number :][:, :128])
    return folder


def png(folder):
    Image.fromarray(tissue()).save(folder / "a.png", compress_level=0)
    return folder / "a.png"


@pytest.mark.parametrize("make", [lambda f: write_tiff(f / "a.tif", tissue()), png, patches])
def test_tiling_25_times_leaves_nothing_behind(tmp_path, make):
    source = Source(make(tmp_path), mpp=0.5)

    def use():
        measure(source, SETTINGS)
        with Tiler(source, SETTINGS) as tiler:
            assert len(list(tiler.read(tiler.candidates[:36]))) == 36
            survey = tiler.survey()
        read_again(source, survey, survey.kept[0], 0.5, SETTINGS)

    use()
    tracemalloc.start()
    for _ in range(25):
        use()
    arrays = tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)
    left = sum(trace.size for trace in tracemalloc.take_snapshot().filter_traces([arrays]).traces)
    tracemalloc.stop()
    assert open_under(tmp_path) == []
    assert left < tissue().nbytes / 2


@pytest.mark.parametrize(
    ("pixels", "mpp"), [(lambda: tissue()[..., 0], 0.5), (tissue, None), (tissue, 4.0)]
)
def test_a_refused_slide_is_closed(tmp_path, pixels, mpp):
    with pytest.raises(SlideError):
        Tiler(Source(write_tiff(tmp_path / "a.tif", pixels(), mpp)), SETTINGS)
    assert open_under(tmp_path) == []
