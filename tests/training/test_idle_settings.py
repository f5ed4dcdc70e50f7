import pytest

import lymph_tf
from lymph_tf.cohort.cases import Case
from lymph_tf.settings.loading import SHIPPED
from lymph_tf.slides.source import Source
from lymph_tf.training.idle_settings import idle_settings


def idle(recipe, settings, name, tmp_path):
    loaded = lymph_tf.load_recipe(recipe, settings)
    folds = 5 if loaded.split.folds == "auto" else loaded.split.folds
    return "; ".join(idle_settings(loaded, folds, [Case("a", (Source(tmp_path / name),))]))


@pytest.mark.parametrize("recipe", SHIPPED)
def test_no_shipped_recipe_has_an_idle_setting(recipe, tmp_path):
    assert idle(recipe, {}, "a.svs", tmp_path) == ""


@pytest.mark.parametrize(
    ("recipe", "key", "value", "name", "reason"),
    [
        ("default", "train.augment.flips", True, "a.svs", "train.views is 0"),
        ("default", "train.epochs", 3, "a.svs", "the linear classifier has no epochs"),
        ("default", "tile.stain", "macenko", "a.h5", "the rows are feature files"),
        ("default", "split.test", 0.3, "a.svs", "the folds test every case"),
        ("default", "tile.include", ["Tumour"], "a.svs", "no slide has annotations"),
        ("fl-resnet", "train.views", 2, "a.svs", "fine-tuning augments as it goes"),
        ("dlbcl-mil", "train.shrinkage", 2, "a.svs", "only the linear classifier has it"),
    ],
)
def test_an_idle_setting_is_named_with_its_reason(recipe, key, value, name, reason, tmp_path):
    assert idle(recipe, {key: value}, name, tmp_path) == f"{key} ({reason})"


def test_the_plan_shows_them(sheet, small):
    plan = lymph_tf.check(sheet, set=small | {"train.augment.blur": 1})
    assert plan.summary()["No effect"] == "train.augment.blur (train.views is 0)"
