"""Reads a recipe from its name or file, and applies `--set` overrides."""

import difflib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from lymph_tf.errors import InputError, refuse
from lymph_tf.settings.backbones import BACKBONES
from lymph_tf.settings.schema import Recipe, Section

RecipeLike = str | os.PathLike[str] | Recipe
Overrides = Mapping[str, Any] | Iterable[str] | None
SHIPPED = {path.stem: path for path in sorted(Path(__file__).with_name("recipes").glob("*.yaml"))}
_MAX_BYTES = 1_000_000
_PATH_KEYS = ("model.backbone", "model.weights", "tile.filter_model")


def _keys(section: type[Section], prefix: str = "") -> Iterator[str]:
    for name, field in section.model_fields.items():
        if isinstance(field.default, Section):
            yield from _keys(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name


KEYS = tuple(_keys(Recipe))


class _Loader(yaml.BaseLoader):
    """Leaves every value as text for the schema, so that `010` is ten and `no` can be a class."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [str(key.value) for key, _ in node.value]
        if twice := {name for name in names if names.count(name) > 1}:
            raise yaml.YAMLError(f"the key {min(twice)!r} is given twice")
        return super().construct_mapping(node, deep)


def load_recipe(recipe: RecipeLike = "default", set: Overrides = None) -> Recipe:
    """A shipped recipe or a YAML file, with overrides such as `{"tile.mpp": 0.5}`."""
    origin = "the recipe" if isinstance(recipe, Recipe) else str(recipe)
    values = dict(_flatten(recipe.model_dump())) if isinstance(recipe, Recipe) else _read(origin)
    overrides = dict(_flatten(set if isinstance(set, Mapping) else _parse(set or ())))
    values |= _with_absolute_paths(overrides, Path())

    def blame(key: str) -> str:
        return "--set" if key in overrides else origin

    problems = [f"{blame(key)}: {_unknown(key)}" for key in values if key not in KEYS]
    nested: dict[str, Any] = {}
    for key in filter(values.__contains__, KEYS):
        *sections, name = key.split(".")
        place = nested
        for section in sections:
            place = place.setdefault(section, {})
        place[name] = values[key]
    try:
        result = Recipe.model_validate(nested)
    except ValidationError as error:
        problems += [f"{blame(key)}: {text}" for key, text in _invalid(error, values).items()]
    refuse(problems)
    return result


def recipe_text(recipe: Recipe) -> str:
    """YAML that `load_recipe` reads back as the same recipe."""
    return yaml.safe_dump(recipe.model_dump(mode="json"), sort_keys=False, allow_unicode=True)


def shipped_path(name: str) -> Path | None:
    return SHIPPED.get(name.strip().lower().replace("_", "-"))


def suggestion(word: str, choices: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(choices), n=1)
    return f" Did you mean {close[0]}?" if close else ""


def _read(name: str, folder: Path = Path(), depth: int = 0) -> dict[str, Any]:
    path = shipped_path(name) or folder / Path(name).expanduser()
    if not path.is_file():
        raise InputError(
            f"{name}: no such recipe.{suggestion(name, SHIPPED)} "
            f"Give a YAML file or one of: {', '.join(SHIPPED)}."
        )
    if path.stat().st_size > _MAX_BYTES or depth > 8:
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
    values = _with_absolute_paths(dict(pairs), path.parent)
    if len(values) < len(pairs):
        twice = next(key for key in values if sum(key == other for other, _ in pairs) > 1)
        raise InputError(f"{path}: {twice} is given twice. Keep one of them.")
    base = values.pop("extends", None)
    return (_read(str(base), path.parent, depth + 1) if base else {}) | values


def _flatten(mapping: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in mapping.items():
        key = prefix + re.sub(r"[\s-]+", "_", str(name).strip().lower())
        is_section = any(known.startswith(key + ".") for known in KEYS)
        if is_section and isinstance(value, Mapping):
            yield from _flatten(value, key + ".")
        elif not (is_section and value in ("", None)):
            yield key, os.fspath(value) if isinstance(value, os.PathLike) else value


def _parse(assignments: Iterable[str]) -> dict[str, Any]:
    parsed: dict[str, Any] = {}
    for assignment in [assignments] if isinstance(assignments, str) else assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        try:
            if not equals:
                raise yaml.YAMLError
            parsed[key] = yaml.load(value, _Loader) if value.startswith(tuple("[{'\"")) else value
        except yaml.YAMLError:
            raise InputError(
                f"--set {assignment}: cannot be read. Write key=value, as in tile.mpp=0.5."
            ) from None
    return parsed


def _with_absolute_paths(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Built-in names get their plain spelling; files are relative to the recipe that names them."""
    for key in _PATH_KEYS:
        if isinstance(value := values.get(key), str) and value:
            word = value.strip().lower().replace("-", "_")
            path = folder / Path(value.replace("\\", "/")).expanduser()
            if word in (*BACKBONES, "imagenet", "random"):
                values[key] = word
            elif os.path.exists(path):
                values[key] = os.path.abspath(path)
    return values


def _unknown(key: str) -> str:
    same_name = [known for known in KEYS if known.endswith("." + key.rpartition(".")[2])]
    inside = [known for known in KEYS if known.startswith(key + ".")]
    if inside:
        return f"{key} is a section, not a value. Set one of its keys, such as {inside[0]}."
    hint = f" Did you mean {same_name[0]}?" if same_name else suggestion(key, KEYS)
    return f"unknown key {key}.{hint} `lymph-tf recipes default` lists every key."


def _invalid(error: ValidationError, values: Mapping[str, Any]) -> dict[str, str]:
    found: dict[str, str] = {}
    for item in error.errors():
        place = ".".join(map(str, item["loc"]))
        key = next((key for key in values if f"{place}.".startswith(f"{key}.")), place)
        cause = item["msg"].removeprefix("Value error, ")
        if re.fullmatch(r"\d+,\d+", str(values.get(key))):
            cause = "Write numbers with a decimal point and no separators"
        shown = f"{key} cannot be {str(values[key])[:80]!r}" if key in values else key or "recipe"
        found.setdefault(key, f"{shown}: {cause}.")
    return found
