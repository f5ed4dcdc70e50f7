"""A command does no work that its answer does not need."""

import pandas as pd
import pytest
from helpers import tissue, write_tiff

import lymph_tf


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
