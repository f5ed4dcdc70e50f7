"""Names the pretrained weights behind a model, and finds them again where it leaves them out."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lymph_tf.errors import InputError
from lymph_tf.settings.backbones import BACKBONES
from lymph_tf.settings.encoders import is_transformer
from lymph_tf.settings.foundation import foundation_model, split_revision
from lymph_tf.settings.loading import load_recipe
from lymph_tf.settings.schema import ModelSettings, Section
from lymph_tf.store.hub import revision_of
from lymph_tf.store.transformer import open_transformer
from lymph_tf.store.weights import find_weights

WEIGHTS_VARIABLE = "LYMPH_TF_WEIGHTS"


class Pretrained(Section):
    """The checkpoint that an encoder was made from."""

    name: str
    hub_id: str | None
    revision: str | None  # the hub's commit, if it came from there
    file: str
    sha256: str
    licence: str | None = None  # of a published foundation model
    left_out: bool = False  # of the bundle, since the licence does not let everyone have it


def describe_weights(model: ModelSettings, path: Path | None) -> Pretrained | None:
    """Describe a backbone's checkpoint. Random weights and `.keras` files have none."""
    if not path or path.suffix == ".keras":
        return None
    name, _ = split_revision(model.backbone)
    found = Pretrained(
        name=Path(name).name,
        hub_id=None,
        revision=revision_of(path),
        file=path.name,
        sha256=_sha256(path),
    )
    if not is_transformer(model.backbone):
        return found.changed(hub_id=BACKBONES[name].hub_id if model.weights == "imagenet" else None)
    published = open_transformer(model, path).known_as
    if not published:
        return found.changed(hub_id=None if Path(name).is_absolute() else name)
    # Where a folder may hold either of two models, the stricter licence counts.
    entry = min(published, key=lambda entry: entry.licence.may_pass_on)
    return found.changed(
        name=entry.name,
        hub_id=entry.hub_id,
        licence=entry.licence.name,
        left_out=not entry.licence.may_pass_on,
    )


@dataclass(frozen=True)
class LeftOut:
    """A frozen encoder that its bundle does not hold."""

    weights: Pretrained
    model: ModelSettings
    tile_size: int
    bundle: Path

    def find(self) -> tuple[ModelSettings, Path]:
        """Find the very checkpoint of the training, and the settings that build on it."""
        wanted = self.weights
        backbone = f"{wanted.name}@{wanted.revision}" if wanted.revision else wanted.name
        local = os.environ.get(WEIGHTS_VARIABLE) or _where_training_found_it(self.bundle)
        model = self.model.changed(backbone=backbone, weights=local or "imagenet")
        about = (
            f"{self.bundle}: this model leaves out the weights of {wanted.name}, whose licence is "
            f"{wanted.licence}. It needs {wanted.file} from {wanted.hub_id}, with the SHA-256 "
            f"{wanted.sha256}. To use a local copy, put its path in {WEIGHTS_VARIABLE}."
        )
        try:
            path = find_weights(model)
        except InputError as error:
            raise InputError(about, *error.problems) from error
        if not path or _sha256(path) != wanted.sha256:
            raise InputError(about, f"{path}: has another hash, so it may give other answers.")
        return model, path


def _sha256(path: Path) -> str:
    """Hash a file as huggingface.co does, so that a user can compare the two."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _where_training_found_it(bundle: Path) -> str | None:
    """Look in the recipe of the run around the bundle, which names this machine's folders."""
    with suppress(InputError):
        model = load_recipe(bundle.parent / "recipe.yaml").model
        given = model.weights if foundation_model(model.backbone) else model.backbone
        if os.path.isabs(given) and os.path.exists(given):
            return given
    return None
