import cv2
import numpy as np
import pytest
from helpers import tiles_of, tissue, write_tiff

from lymph_tf import count_nuclei
from lymph_tf.settings.schema import STAIN_TARGETS, AugmentSettings
from lymph_tf.settings.settled import SettledTiles
from lymph_tf.slides.colour.augment import augment
from lymph_tf.slides.colour.stain import STAINS, UNMIX, fit_stain, remix
from lymph_tf.slides.filters.baseline import Baseline, find_baseline
from lymph_tf.slides.filters.quality import Verdict, screen_tile

SETTINGS = SettledTiles(mpp=0.5, size=224)


def restained(pixels, haematoxylin, eosin):
    return remix(pixels, STAINS * [haematoxylin, eosin, 1] @ UNMIX)


def inked(colour):
    return lambda tile: (tile * (np.array(colour) / 255)).astype(np.uint8)


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        (lambda tile: tile, Verdict.KEPT),
        (lambda tile: restained(tile, 0.3, 0.3), Verdict.KEPT),
        (lambda tile: restained(tile, 1.5, 1.1), Verdict.KEPT),
        (lambda tile: np.full_like(tile, 240), Verdict.BACKGROUND),
        (inked((40, 200, 90)), Verdict.PEN),
        (inked((30, 90, 250)), Verdict.PEN),
        (inked((250, 50, 50)), Verdict.PEN),
        (inked((50, 50, 50)), Verdict.FOLD_OR_BLACK_PEN),
        (lambda tile: restained(tile, 4, 4), Verdict.FOLD_OR_BLACK_PEN),
        (lambda tile: cv2.GaussianBlur(tile, (0, 0), 4), Verdict.BLUR),
        (
            lambda tile: np.vstack([tile[:120], np.full_like(tile[120:], 120)]),
            Verdict.BUBBLE_OR_EDGE,
        ),
    ],
)
@pytest.mark.parametrize("own_slide", [False, True])
def test_verdicts(change, verdict, own_slide):
    baseline = find_baseline(tissue("small-cell")) if own_slide else Baseline()
    assert screen_tile(change(tissue("small-cell")[:224, :224]), SETTINGS, 0.5, baseline) == verdict


def test_a_small_fragment_on_much_glass_is_found(tmp_path):
    pixels = np.full((2048, 2048, 3), 243, np.uint8)
    pixels[640:704, 1280:1344] = tissue()[:64, :64]
    assert list(tiles_of(write_tiff(tmp_path / "a.tif", pixels))) == [(1280, 640, 64, 64)]


@pytest.mark.parametrize("mpp", [0.25, 0.5, 1.0])
@pytest.mark.parametrize("count", [0, 5, 16])
def test_nuclei_are_counted_alike_at_every_scale(mpp, count):
    tile = np.full((256, 256, 3), (230, 160, 200), np.uint8)
    for number in range(count):
        cv2.circle(tile, (32 + 64 * (number % 4), 32 + 64 * (number // 4)), 13, (70, 40, 130), -1)
    tile = cv2.resize(tile, None, fx=0.25 / mpp, fy=0.25 / mpp, interpolation=cv2.INTER_AREA)
    assert count_nuclei(tile, mpp) == count


@pytest.mark.parametrize("method", ["macenko", "reinhard"])
def test_normalising_brings_two_stains_together_and_spares_blank_tiles(method):
    pale, dark = restained(tissue(), 0.7, 0.9), restained(tissue(), 1.2, 1.3)
    first, second = (fit_stain(method, STAIN_TARGETS[method], [p])(p) for p in (pale, dark))
    assert np.abs(first - second.astype(int)).mean() < np.abs(pale - dark.astype(int)).mean() / 3
    blank = np.full((64, 64, 3), 245, np.uint8)
    assert (fit_stain(method, STAIN_TARGETS[method], [blank])(blank) == blank).all()


def test_flips_give_the_eight_exact_symmetries():
    tile, random = tissue()[:32, :32], np.random.default_rng(0)
    seen = {augment(tile, AugmentSettings(flips=True), random).tobytes() for _ in range(100)}
    assert seen == {
        np.rot90(view, turn).tobytes() for view in (tile, tile[::-1]) for turn in range(4)
    }


@pytest.mark.parametrize("setting", [{"rotation": 90}, {"scale": 0.3}, {"stain": 0.3}, {"blur": 3}])
def test_each_augmentation_changes_tiles(setting):
    tile, random = tissue()[:64, :64], np.random.default_rng(0)
    varied = np.array([augment(tile, AugmentSettings(**setting), random) for _ in range(30)])
    assert np.abs(varied - tile.astype(int)).mean() > 2


def test_turning_and_shrinking_bring_in_no_black_corners():
    tile, random = np.full((64, 64, 3), 200, np.uint8), np.random.default_rng(0)
    settings = AugmentSettings(flips=True, rotation=180, scale=0.5)
    assert min(augment(tile, settings, random).min() for _ in range(100)) >= 199
