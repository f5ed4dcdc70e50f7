"""Tiles are judged against their slide's own glass and stain. All tissue here is synthetic."""

import cv2
import numpy as np
import pytest
from helpers import tiles_of, tissue, write_tiff
from PIL import Image

from lymph_tf.settings.settled import SettledTiles
from lymph_tf.slides.colour.stain import DENSITY, STAINS, UNMIX, remix
from lymph_tf.slides.filters.quality import Verdict
from lymph_tf.slides.filters.staining import is_immunostain
from lymph_tf.slides.source import Source
from lymph_tf.slides.tiles.tiler import Tiler

SETTINGS = SettledTiles(mpp=0.5, size=64)
TISSUE = {(x, y) for x in range(2, 8) for y in range(2, 6)}
CASTS = {
    "warm": (0.98, 0.88, 0.72),
    "pink": (0.99, 0.92, 0.97),
    "magenta": (1, 0.86, 1),
    "cool": (0.82, 0.92, 1),
    "dim": (0.75, 0.75, 0.75),
}


def on_glass(section):
    pixels = np.full((512, 640, 3), 243, np.uint8)
    pixels[128:384, 128:512] = section[:256, :384]
    return pixels


def tinted(pixels, gains):
    return (pixels * np.array(gains)).astype(np.uint8)


def kept(path, **options):
    return {(box.x // 64, box.y // 64) for box in tiles_of(path, **options)}


def survey(path, settings=SETTINGS):
    with Tiler(Source(path, mpp=0.5), settings) as tiler:
        list(tiler.read(tiler.candidates))
        return tiler.survey()


def immunostained(positive):
    """The nuclei in a faint counterstain, and DAB round them in the left `positive` columns."""
    haematoxylin, eosin, _ = np.moveaxis(DENSITY[tissue()] @ UNMIX.T, 2, 0)
    dab = 2 * eosin * (np.arange(768) < positive)
    density = np.dstack([0.6 * haematoxylin, dab]) @ [[0.65, 0.70, 0.29], [0.27, 0.57, 0.78]]
    return (243 * np.exp(-density)).astype(np.uint8)


@pytest.mark.parametrize("cast", CASTS)
def test_a_cast_changes_no_verdict_and_hides_no_ink(tmp_path, cast):
    pixels = on_glass(tissue())
    pixels[128:192, 128:192] = tinted(pixels[128:192, 128:192], (1, 0.25, 0.25))
    pixels[128:192, 192:256] = tinted(pixels[128:192, 192:256], (0.2, 0.8, 0.5))
    found = survey(write_tiff(tmp_path / "a.tif", tinted(pixels, CASTS[cast])))
    assert {(x // 64, y // 64) for x, y, _, _ in found.kept["box"]} == TISSUE - {(2, 2), (3, 2)}
    assert found.counts()[Verdict.PEN] == 2 and found.counts()[Verdict.BACKGROUND] == 80 - 24


def test_a_warm_lamp_is_seen_in_a_folder_of_patches(tmp_path):
    pixels = tinted(on_glass(tissue()), CASTS["warm"])
    for x in range(10):
        Image.fromarray(pixels[128:256, 64 * x :][:, :64]).save(tmp_path / f"{x}.png")
    counts = survey(tmp_path).counts()
    assert (counts[Verdict.KEPT], counts[Verdict.BACKGROUND]) == (12, 8)


@pytest.mark.parametrize("amounts", [(1, 2.5), (1, 4), (1.8, 1.8), (1.6, 0.4), (0.4, 0.4)])
def test_a_heavy_or_faint_stain_is_kept(tmp_path, amounts):
    section = remix(tissue(), STAINS * [*amounts, 1] @ UNMIX)
    assert kept(write_tiff(tmp_path / "a.tif", on_glass(section))) == TISSUE


def test_a_tile_gets_one_verdict_whichever_others_are_read(tmp_path):
    pixels = on_glass(tissue())
    pixels[150:230] = tinted(pixels[150:230], (1, 0.6, 0.6))
    path = write_tiff(tmp_path / "a.tif", tinted(pixels, CASTS["warm"]))
    every = survey(path).tiles["verdict"]
    with Tiler(Source(path), SETTINGS) as tiler:
        some = tiler.candidates[::-3]
        list(tiler.read(some))
        assert (tiler.tiles["verdict"][some] == every[some]).all()
    assert len(set(every[some])) > 1


@pytest.mark.parametrize("positive", [0, 100, 768])
@pytest.mark.parametrize("cast", [(1, 1, 1), CASTS["warm"]])
def test_an_immunostain_is_named_and_has_no_tiles(tmp_path, positive, cast):
    found = survey(write_tiff(tmp_path / "a.tif", tinted(on_glass(immunostained(positive)), cast)))
    assert not len(found.kept) and found.counts()[Verdict.IMMUNOSTAIN] >= 24
    assert "not H&E" in found.notes[0]


def test_an_immunostain_is_told_where_its_two_colours_blend():
    blended = cv2.resize(
        immunostained(768), None, fx=1 / 32, fy=1 / 32, interpolation=cv2.INTER_AREA
    )
    assert is_immunostain(blended)


def test_a_dim_field_without_glass_is_no_immunostain_under_a_warm_lamp(tmp_path):
    faded = remix(tissue("small-cell"), STAINS * [1, 0.4, 1] @ UNMIX)
    assert len(kept(write_tiff(tmp_path / "a.tif", tinted(faded, (0.75, 0.68, 0.54))))) == 96


def test_an_immunostain_is_read_when_the_filters_are_off(tmp_path):
    path = write_tiff(tmp_path / "a.tif", on_glass(immunostained(768)))
    assert kept(path, overrides={"tile.artifacts": False}) == TISSUE


def test_one_immunostain_in_a_folder_of_fields_is_left_out(tmp_path):
    for name, pixels in {
        "a": tissue(),
        "b": tissue("large-cell"),
        "cd20": immunostained(768),
    }.items():
        Image.fromarray(pixels[:128, :128]).save(tmp_path / f"{name}.png")
    found = survey(tmp_path)
    assert found.kept["file"].tolist() == [0] * 4 + [1] * 4
    assert found.notes == ["cd20.png is an immunostain, not H&E, so it was left out"]


def test_losing_most_tissue_or_having_none_is_told(tmp_path):
    def losses(pixels):
        return survey(write_tiff(tmp_path / "a.tif", pixels)).losses()

    section = tissue()
    assert losses(on_glass(section)) == []
    section[:192] = cv2.GaussianBlur(section[:192], (0, 0), 5)
    assert "18 of its 24 tissue tiles were dropped, mostly as blur" in losses(on_glass(section))[0]
    assert "no tissue was found" in losses(np.full((512, 512, 3), 243, np.uint8))[0]
