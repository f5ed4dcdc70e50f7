import shutil

import numpy as np
import pytest

import lymph_tf
from lymph_tf.extraction.fingerprints import take_fingerprints
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.slides.features import read_bag
from lymph_tf.training.cohort import extract_cohort
from lymph_tf.training.growth import plan_fits

AUGMENTED = {"train.views": 2, "train.augment.rotation": 180, "split.folds": 1}


def planned_fit(sheet, settings):
    plan, space = lymph_tf.check(sheet, set=settings), Workspace.of()
    cohort = extract_cohort(plan, take_fingerprints(plan.cases, space), space)
    return cohort, plan_fits(cohort, space)[0]


@pytest.fixture(scope="module")
def augmented(small):
    return small | AUGMENTED | {"split.validation": 0.2}


def test_views_are_other_pictures_of_the_same_tiles_and_of_training_cases_only(sheet, augmented):
    cohort, fit = planned_fit(sheet, augmented)
    trained_on = {s for c in cohort.plan.splits[0].train for s in cohort.plan.case(c).sources}
    assert [set(view) for view in cohort.views] == [trained_on, trained_on]
    assert fit.validation and not any(example.views for example in fit.validation)
    for example in fit.train:
        plain, first, second = (read_bag(files) for files in (example.files, *example.views))
        assert plain.shape == first.shape == second.shape
        for one, other in ((plain, first), (plain, second), (first, second)):
            assert np.abs(one - other).max() > 0.01
            assert np.corrcoef(one.mean(axis=0), other.mean(axis=0))[0, 1] > 0.9


def test_attention_trains_on_the_views_too(sheet, augmented, tmp_path):
    def losses(views):
        settings = augmented | {"train.views": views, "train.epochs": 2, "tile.min_nuclei": 0}
        run = lymph_tf.train(sheet, tmp_path / str(views), recipe="dlbcl-mil", set=settings)
        return [epoch["loss"] for epoch in run.metrics["history"]["fold 0"]]

    assert losses(2) != losses(0)


def test_views_change_the_model_and_renaming_a_slide_does_not(sheet, augmented, tmp_path):
    def tile_scores(sheet, name, settings, **options):
        run = lymph_tf.train(sheet, tmp_path / name, set=settings, **options)
        return run.tiles.filter(like="p_").to_numpy()

    with_views = tile_scores(sheet, "views", augmented)
    without = tile_scores(sheet, "plain", augmented | {"train.views": 0})
    assert np.abs(with_views - without).max() > 0.01

    for slide in sheet.parent.glob("*.tif"):
        shutil.copy(slide, tmp_path / slide.name.replace(".tif", "-renamed.tif"))
    renamed = tmp_path / "renamed.csv"
    renamed.write_text(sheet.read_text().replace(".tif", "-renamed.tif"))
    again = tile_scores(renamed, "renamed", augmented, cache=tmp_path / "fresh")
    assert np.array_equal(again, with_views)
