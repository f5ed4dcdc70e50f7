"""Feature files as other tools write them."""

import h5py
import numpy as np
import pytest
import simplejpeg
from helpers import write_sheet

import lymph_tf
from lymph_tf.errors import SlideError
from lymph_tf.slides import features as module
from lymph_tf.slides.features import feature_kind, read_bag, survey_features
from lymph_tf.slides.source import Source

VALUES = np.arange(24, dtype="f4").reshape(6, 4)
GRID = np.column_stack(np.divmod(np.arange(6), 2))


def write(path, datasets, on="/", **attributes):
    with h5py.File(path, "w") as file:
        for name, values in datasets.items():
            file[name] = values
        file[on].attrs.update(attributes)
    return path


def trident(path, values=VALUES, coords=256 * GRID, **stated):
    stated = {"target_magnification": 20, "patch_size": 256} | stated
    return write(path, {"features": values, "coords": coords}, "coords", **stated)


def test_a_leading_axis_changes_nothing(tmp_path):
    values = np.random.default_rng(0).random((5000, 3), "f4")
    coords = 256 * np.column_stack(np.divmod(np.arange(5000), 70))
    plain = trident(tmp_path / "a.h5", values, coords)
    wrapped = trident(tmp_path / "b.h5", values[None], coords[None])
    assert feature_kind(wrapped) == feature_kind(plain) and (read_bag([wrapped]) == values).all()
    assert (survey_features(Source(wrapped)).tiles["place"][:, :2] == coords).all()


def test_a_sample_is_the_same_whether_or_not_its_files_are_held(tmp_path, monkeypatch):
    paths = [trident(tmp_path / f"{number}.h5", VALUES + 100 * number) for number in range(3)]
    held = read_bag(paths, 7)
    monkeypatch.setattr(module, "_HELD_VALUES", 30)
    assert held.shape == (7, 4) and (read_bag(paths, 7) == held).all()


@pytest.mark.parametrize(
    ("attributes", "step"),
    [
        ({"extractor": "uni", "unit": "um", "tile_size_um": 256.0, "tile_size_px": 224}, 256),
        ({"extractor": "uni-0a1b2c3d", "unit": "um", "tile_size": 256.0}, 256),
        ({"extractor": "mahmood-uni-56ef09b4"}, 224),
    ],
)
def test_every_version_of_stamp_gives_the_same_places(attributes, step, tmp_path):
    path = write(tmp_path / "a.h5", {"feats": VALUES, "coords": step * GRID}, **attributes)
    kind, _ = feature_kind(path)
    assert (kind.encoder, kind.tile_microns) == ("uni", 256)
    places = survey_features(Source(path, mpp=0.5)).tiles["place"]
    assert (places[:, :2] == 512 * GRID).all() and (places[:, 2:] == 512).all()


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_impossible_coordinates_fail_their_row(value, tmp_path):
    path = trident(tmp_path / "a.h5", coords=np.where(GRID == 2, value, GRID))
    with pytest.raises(SlideError, match="its coordinates are"):
        survey_features(Source(path))


def cohort(folder, write_case):
    rows = []
    for number in range(20):
        values = np.random.default_rng(number).normal(3 * (number % 2), size=(6, 4))
        write_case(folder / f"{number}.h5", values.astype("f4"))
        rows.append((number, f"{number}.h5", "ab"[number % 2]))
    return write_sheet(folder / "cases.csv", rows)


@pytest.mark.parametrize(
    ("stated", "shown"),
    [
        ({"target_magnification": 10}, "at 10x"),
        ({"target_magnification": "10x"}, "at 10x"),
        ({"target_magnification": np.bytes_("40X")}, "at 40x"),
        ({"patch_size": 512}, "512 px"),
    ],
)
def test_scales_do_not_mix(stated, shown, tmp_path):
    sheet = cohort(tmp_path, trident)
    write(tmp_path / "0.h5", {"features": VALUES, "coords": GRID})  # it states none
    assert lymph_tf.check(sheet).given.magnification == 20
    trident(tmp_path / "7.h5", VALUES + 1, **stated)
    with pytest.raises(lymph_tf.InputError, match=rf"256 px at 20x.*7\.h5 holds.*{shown}"):
        lymph_tf.check(sheet)


def test_one_vector_for_each_slide_trains_and_predicts_beside_an_empty_file(tmp_path):
    sheet = cohort(tmp_path, lambda path, values: trident(path, values.mean(axis=0)))
    run = lymph_tf.train(sheet, tmp_path / "run", set={"split.folds": 2})
    assert run.metrics["case"]["all"]["balanced_accuracy"]["value"] == 1
    new = [
        trident(tmp_path / "a.h5", np.full(4, 0.1, "f4")),
        trident(tmp_path / "empty.h5", np.zeros(0), np.zeros(0)),
        trident(tmp_path / "other.h5", np.full(4, 0.2, "f4"), target_magnification=40),
    ]
    cases = lymph_tf.predict(run.model, new, tmp_path / "out").cases.set_index("case_id")
    assert cases.loc["a", "p_a"] > 0.5 and cases.loc["empty", "n_tiles"] == 0
    assert cases.loc["empty", "status"] == "review"
    assert cases.loc["other", "status"] == "failed" and "at 40x" in cases.loc["other", "reason"]


def test_a_slide_beside_the_file_is_the_maps_picture(new, tmp_path):
    path = write(tmp_path / "a.h5", {"feats": VALUES, "coords": 64.0 * GRID}, tile_size_um=64.0)
    survey = survey_features(Source(path, slide=new / "follicular.tif"))
    picture = simplejpeg.decode_jpeg(survey.overview)
    assert picture.shape[1] / picture.shape[0] == pytest.approx(512 / 384, rel=0.02)
    assert picture.std() > 20 and (survey.tiles["place"][:, :2] == 128 * GRID).all()
    assert survey.tiles["view"] == pytest.approx(survey.tiles["place"] * picture.shape[1] / 512)
    with pytest.raises(SlideError, match="tiles lie outside it"):
        survey_features(Source(trident(path, coords=900 * GRID), slide=new / "follicular.tif"))
