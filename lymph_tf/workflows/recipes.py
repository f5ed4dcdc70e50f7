"""The shipped recipes, and the foundation models that they can name."""

from dataclasses import dataclass
from typing import overload

from lymph_tf.errors import InputError
from lymph_tf.settings.foundation import FOUNDATION_MODELS
from lymph_tf.settings.loading import SHIPPED, load_recipe, shipped_path, suggestion
from lymph_tf.settings.memory import running_memory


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


@dataclass(frozen=True)
class ListedModel:
    """A foundation model that `model.backbone` takes by name."""

    name: str
    hub_id: str
    licence: str
    gated: str  # yes, no, or perhaps where the sources differ
    features: int  # the length of a tile's vector
    gflop: float  # for each tile
    worker_gb: float  # of memory in each worker


def foundation_models() -> list[ListedModel]:
    """List the pathology foundation models, with the terms and the cost of each."""
    return [
        ListedModel(
            model.name,
            model.hub_id,
            model.licence.name,
            model.gated,
            model.shape.features,
            model.shape.gflop,
            running_memory(model.shape.weight_bytes) / 1e9,
        )
        for model in FOUNDATION_MODELS.values()
    ]
