"""The shipped recipes."""

from typing import overload

from lymph_tf.errors import InputError
from lymph_tf.settings.loading import SHIPPED, load_recipe, shipped_path, suggestion


@overload
def recipes(name: None = None) -> dict[str, str]: ...
@overload
def recipes(name: str) -> str: ...
def recipes(name: str | None = None) -> dict[str, str] | str:
    """Return each shipped recipe's description by its name, or one recipe's YAML to edit.

    Args:
        name: The recipe whose YAML is wanted.
    """
    if name is None:
        return {shipped: load_recipe(shipped).description for shipped in SHIPPED}
    if not (path := shipped_path(name)):
        raise InputError(
            f"{name}: no such recipe.{suggestion(name, SHIPPED)} Give one of: {', '.join(SHIPPED)}."
        )
    return path.read_text("utf-8")
