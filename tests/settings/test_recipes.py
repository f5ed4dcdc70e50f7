import pytest
import yaml

from lymph_tf import InputError, load_recipe, recipes
from lymph_tf.settings.loading import KEYS, recipe_text
from lymph_tf.settings.schema import Recipe


@pytest.mark.parametrize("name", recipes())
def test_a_printed_or_stored_recipe_reads_back_the_same(tmp_path, name):
    for text in (recipes(name), recipe_text(load_recipe(name))):
        (tmp_path / "a.yaml").write_text(text)
        assert load_recipe(tmp_path / "a.yaml") == load_recipe(name)


def test_the_default_file_lists_every_key_at_its_default():
    assert load_recipe("default").changed(description="") == Recipe()
    listed = yaml.safe_load(recipes("default"))
    for key in KEYS:
        *sections, name = key.split(".")
        place = listed
        for section in sections:
            place = place[section]
        assert name in place


@pytest.mark.parametrize(
    "text",
    [
        "tile: {mpp: 0.5}\ntrain: {learning_rate: 1e-3}\nmodel: {backbone: resnet50}",
        "\ufeffTile:\r\n  MPP: '0.5'\r\ntrain.learning-rate: .001\r\nmodel.backbone: ResNet50\r\n",
    ],
)
def test_ways_of_typing_a_recipe(tmp_path, text):
    (tmp_path / "a.yml").write_bytes(f"{text}\nextends: FL_resnet".encode())
    same = ["tile.mpp = 0.5", "model.backbone=resnet50"]
    assert load_recipe(tmp_path / "a.yml") == load_recipe("fl-resnet", same)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.epoch=3", "Did you mean train.epochs"),
        ("mpp=3", "Did you mean tile.mpp"),
        ("tile.mpp=0,5", "decimal point"),
        ("tile.size=-4", "tile.size cannot be"),
        ("tile.mpp=nan", "tile.mpp cannot be"),
        ("tile.mpp", "key=value"),
    ],
)
def test_mistakes_get_a_remedy(override, message):
    with pytest.raises(InputError, match=message):
        load_recipe("default", [override])


def test_the_efficientnet_study_has_its_own_rate_and_batch_for_each_network():
    recipe = load_recipe("nhl-efficientnet", {"model.backbone": "efficientnet_b1"})
    assert (recipe.batch_size, recipe.learning_rate) == (128, 1e-5)
