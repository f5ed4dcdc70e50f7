"""Seeded property tests of the recipe reader. FUZZ_EXAMPLES runs them longer."""

from hypothesis import given
from hypothesis import strategies as st
from properties import seeded

from lymph_tf import InputError, load_recipe
from lymph_tf.settings.loading import KEYS, recipe_text

WORDS = ["1", "0.5", "auto", "no", "null", "", "~nobody", "[a, 1]", "{a: [b]}", "{[a]: b}", "*a"]
VALUES = st.sampled_from([*WORDS, "&a [*a]", "[" * 600, "x" * 5000, '"\\0"']) | st.text(max_size=8)
ANY_KEY = st.sampled_from([*KEYS, "extends", "tile", "model.backbone", "model.weights", ""])


def read_or_refused(folder, *arguments):
    """Whatever is accepted must be stored and read back unchanged."""
    try:
        recipe = load_recipe(*arguments)
    except InputError as error:
        assert error.problems
        return
    (folder / "stored.yaml").write_text(recipe_text(recipe), "utf-8")
    assert load_recipe(folder / "stored.yaml") == recipe


@seeded
@given(st.lists(st.tuples(ANY_KEY, VALUES), max_size=2))
def test_any_file_gives_a_recipe_or_a_message(tmp_path, pairs):
    (tmp_path / "a.yaml").write_text("".join(f"{key}: {value}\n" for key, value in pairs), "utf-8")
    read_or_refused(tmp_path, tmp_path / "a.yaml")


@seeded
@given(ANY_KEY, VALUES)
def test_any_override_gives_a_recipe_or_a_message(tmp_path, key, value):
    (tmp_path / "a.yaml").write_text("seed: 1")
    read_or_refused(tmp_path, tmp_path / "a.yaml", [f"{key}={value}"])
