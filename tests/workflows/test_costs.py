"""A command does no work that its answer does not need."""

import subprocess
import sys

import pandas as pd
import pytest
from helpers import ROOT, tissue, write_tiff

import lymph_tf

MODEL = ROOT / "tests/fixtures/format_1/model"


def test_tile_without_shards_shows_the_same_and_stores_no_tiles(tmp_path):
    slide, cache = write_tiff(tmp_path / "a.tif", tissue()), tmp_path / "cache"
    light = lymph_tf.tile(slide, tmp_path / "light", shards=False, cache=cache)
    assert not any(path.stat().st_size for path in tmp_path.rglob("*.tfrecord"))
    assert not (light.folder / "shards").exists()

    full = lymph_tf.tile(slide, tmp_path / "full", cache=cache)
    assert (full.folder / "shards/a.tfrecord").stat().st_size
    pd.testing.assert_frame_equal(light.tiles, full.tiles)
    for name in ("counts.csv", "previews/a.jpg"):
        assert (light.folder / name).read_bytes() == (full.folder / name).read_bytes()
    with pytest.raises(lymph_tf.InputError, match="other settings"):
        lymph_tf.tile(slide, light.folder, cache=cache)


def test_predict_does_not_wait_for_pandas(tmp_path):
    script = (
        "import sys, lymph_tf; lymph_tf.predict(*sys.argv[1:4], cache=sys.argv[4]); "
        "sys.exit('pandas' in sys.modules)"
    )
    slide = write_tiff(tmp_path / "a.tif", tissue())
    arguments = MODEL, slide, tmp_path / "out", tmp_path / "cache"
    subprocess.run([sys.executable, "-c", script, *arguments], check=True)
    assert pd.read_parquet(tmp_path / "out/tiles.parquet")["familiar"].dtype == bool
