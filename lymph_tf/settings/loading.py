"""Reads a recipe from its name or file, and applies `--set` overrides."""

import difflib
import os
import re
import reprlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from lymph_tf.errors import InputError, refuse
from lymph_tf.settings.backbones import BACKBONES
from lymph_tf.settings.foundation import foundation_model, split_revision
from lymph_tf.settings.schema import Recipe, Section

RecipeLike = str | os.PathLike[str] | Recipe
Overrides = Mapping[str, Any] | Iterable[str] | None
SHIPPED = {path.stem: path for path in sorted(Path(__file__).with_name("recipes").glob("*.yaml"))}
_MAX_BYTES = 1_000_000  # hundreds of times the longest recipe
_MAX_EXTENDS = 8  # a longer chain of `extends` is a loop
_MOST_QUOTED = 80  # characters of a bad value in a message
_PATH_KEYS = ("model.backbone", "model.weights", "tile.filter_model")
# A shipped recipe sets these for its own backbone. A foundation model brings its own.
_FOUNDATION_KEYS = ("tile.mpp", "tile.size", "model.input", "model.features")


def _keys(section: type[Section], prefix: str = "") -> Iterator[str]:
    """Yield the dotted name of every value in a section."""
    for name, field in section.model_fields.items():
        if isinstance(field.default, Section):
            yield from _keys(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name


KEYS = tuple(_keys(Recipe))


class _Loader(yaml.BaseLoader):
    """Leaves every value as text for the schema, so that `010` is ten and `no` can be a class."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = (key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        if twice := _repeated(names):
            raise yaml.YAMLError(f"the key {min(twice)!r} is given twice")
        return super().construct_mapping(node, deep)


def load_recipe(recipe: RecipeLike = "default", set: Overrides = None) -> Recipe:
    """Read a recipe, apply overrides, and check every value.

    Args:
        recipe: The name of a shipped recipe, the path of a YAML file, or a `Recipe`.
        set: Values that replace the recipe's, as `{"tile.mpp": 0.5}` or `["tile.mpp=0.5"]`.

    Returns:
        The validated recipe.

    Raises:
        InputError: With every unknown key and bad value, and the file or option that gave it.
    """
    overrides = _with_absolute_paths(as_mapping(set), Path())
    if isinstance(recipe, Recipe):
        origin = "the recipe"
        values = dict(_flatten(recipe.model_dump())) | overrides
    else:
        origin = str(recipe)
        values = _read(origin) | overrides
        if foundation_model(str(values.get("model.backbone", ""))):
            values = _read(origin, not_from_shipped=_FOUNDATION_KEYS) | overrides

    def blame(key: str) -> str:
        return "--set" if key in overrides else origin

    problems = [f"{blame(key)}: {_unknown(key)}" for key in values if key not in KEYS]
    try:
        result = Recipe.model_validate(_nested(values))
    except ValidationError as error:
        problems += [f"{blame(key)}: {text}" for key, text in _invalid(error, values).items()]
    refuse(problems)
    return result


def values_by_key(recipe: Recipe) -> dict[str, Any]:
    """Return every value of a recipe, by its key as `--set` takes it."""
    return dict(_flatten(recipe.model_dump()))


def as_mapping(overrides: Overrides) -> dict[str, Any]:
    """Return overrides, however they were given, by their dotted keys."""
    if not isinstance(overrides, Mapping):
        overrides = _parse_assignments(overrides or ())
    return dict(_flatten(overrides))


def recipe_text(recipe: Recipe) -> str:
    """Write a recipe as YAML that `load_recipe` reads back as the same recipe."""
    return yaml.safe_dump(recipe.model_dump(mode="json"), sort_keys=False, allow_unicode=True)


def shipped_path(name: str) -> Path | None:
    """Return the file of the shipped recipe of this name, if there is one."""
    return SHIPPED.get(name.strip().lower().replace("_", "-"))


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the nearest choice, or nothing if none is near."""
    close = difflib.get_close_matches(word, list(choices), n=1)
    return f" Did you mean {close[0]}?" if close else ""


def _read(
    name: str, folder: Path = Path(), depth: int = 0, not_from_shipped: tuple[str, ...] = ()
) -> dict[str, Any]:
    """Return a recipe file's values by dotted key, over those of the recipe that it extends."""
    path = shipped_path(name) or folder / os.path.expanduser(name)
    if not os.path.isfile(path):
        raise InputError(
            f"{name}: no such recipe.{suggestion(name, SHIPPED)} "
            f"Give a YAML file or one of: {', '.join(SHIPPED)}."
        )
    if path.stat().st_size > _MAX_BYTES or depth > _MAX_EXTENDS:
        raise InputError(f"{path}: over 1 MB, or it extends itself. Give a plain recipe file.")
    try:
        document = yaml.load(path.read_bytes(), _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise InputError(
            f"{path}: not valid YAML ({cause}). Save it as UTF-8, indented with spaces."
        ) from error
    if not isinstance(document, dict):
        raise InputError(f"{path}: a recipe is 'key: value' lines. See `lymph-tf recipes default`.")
    pairs = list(_flatten(document))
    if twice := _repeated(key for key, _ in pairs):
        raise InputError(f"{path}: {twice[0]} is given twice. Keep one of them.")
    values = _with_absolute_paths(dict(pairs), path.parent)
    if path in SHIPPED.values():
        values = {key: value for key, value in values.items() if key not in not_from_shipped}
    if base := values.pop("extends", None):
        return _read(_as_text(base), path.parent, depth + 1, not_from_shipped) | values
    return values


def _as_text(value: Any) -> str:
    """Return a value as text. A list is cut short, as YAML's aliases can make it endless."""
    return value if isinstance(value, str) else reprlib.repr(value)


def _repeated(names: Iterable[str]) -> list[str]:
    return [name for name, uses in Counter(names).items() if uses > 1]


def _flatten(mapping: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each value under its dotted key, in the schema's spelling."""
    for name, value in mapping.items():
        key = prefix + re.sub(r"[\s-]+", "_", str(name).strip().lower())
        is_section = any(known.startswith(key + ".") for known in KEYS)
        if is_section and isinstance(value, Mapping):
            yield from _flatten(value, key + ".")
        elif is_section and value in ("", None):
            continue  # a heading whose keys are all commented out
        elif isinstance(value, os.PathLike):
            yield key, os.fspath(value)
        else:
            yield key, value


def _nested(values: Mapping[str, Any]) -> dict[str, Any]:
    """Arrange the known dotted keys in sections, as the schema has them."""
    nested: dict[str, Any] = {}
    for key in KEYS:
        if key in values:
            *sections, name = key.split(".")
            place = nested
            for section in sections:
                place = place.setdefault(section, {})
            place[name] = values[key]
    return nested


def _parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Read `key=value` texts. A list, a table or a quoted value is YAML; the rest stays text."""
    if isinstance(assignments, str):
        assignments = [assignments]
    parsed: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        unreadable = f"--set {assignment}: cannot be read. Write key=value, as in tile.mpp=0.5."
        if not equals:
            raise InputError(unreadable)
        if not value.startswith(("[", "{", "'", '"')):
            parsed[key] = value
            continue
        try:
            parsed[key] = yaml.load(value, _Loader)
        except (yaml.YAMLError, RecursionError):
            raise InputError(unreadable) from None
    return parsed


def _with_absolute_paths(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Spell built-in names plainly, and find files from the folder of the recipe naming them."""
    for key in _PATH_KEYS:
        if isinstance(value := values.get(key), str) and value:
            word = value.strip().lower().replace("-", "_")
            path = folder / os.path.expanduser(value.replace("\\", "/"))
            if word in (*BACKBONES, "imagenet", "random"):
                values[key] = word
            elif key == "model.backbone" and (name := _foundation_name(value, path)):
                values[key] = name
            elif os.path.exists(path):
                values[key] = os.path.abspath(path)
    return values


def _foundation_name(backbone: str, path: Path) -> str | None:
    """Spell a foundation model's name plainly, unless a checkpoint's folder has that name."""
    model, (_, revision) = foundation_model(backbone), split_revision(backbone)
    if not model or os.path.isfile(path / "config.json"):
        return None
    return f"{model.name}@{revision}" if revision else model.name


def _unknown(key: str) -> str:
    """Say what is wrong with a key that the schema lacks, and what may have been meant."""
    same_name = [known for known in KEYS if known.endswith("." + key.rpartition(".")[2])]
    inside = [known for known in KEYS if known.startswith(key + ".")]
    if inside:
        return f"{key} is a section, not a value. Set one of its keys, such as {inside[0]}."
    hint = f" Did you mean {same_name[0]}?" if same_name else suggestion(key, KEYS)
    return f"unknown key {key}.{hint} `lymph-tf recipes default` lists every key."


def _invalid(error: ValidationError, values: Mapping[str, Any]) -> dict[str, str]:
    """Map each key whose value was refused to a sentence that says why."""
    found: dict[str, str] = {}
    for item in error.errors():
        place = ".".join(map(str, item["loc"]))
        key = next((key for key in values if f"{place}.".startswith(f"{key}.")), place)
        cause = item["msg"].removeprefix("Value error, ")
        if re.fullmatch(r"\d+,\d+", _as_text(values.get(key))):
            cause = "Write numbers with a decimal point and no separators"
        if key in values:
            shown = f"{key} cannot be {_as_text(values[key])[:_MOST_QUOTED]!r}"
        else:  # a rule across the keys of a section, or of the whole recipe
            shown = key or "recipe"
        found.setdefault(key, f"{shown}: {cause}.")
    return found
