"""Every cache key. Each chains its stage's version, its whole settings and its inputs' keys.

Raise a stage's version when its results change. The later stages' keys then change with it.
"""

from collections.abc import Sequence
from pathlib import Path

from lymph_tf.settings.schema import AugmentSettings, DecisionSettings, ModelSettings, Recipe
from lymph_tf.settings.settled import SettledTiles
from lymph_tf.store.cache import key_of

_TILING_VERSION = 4
_FEATURES_VERSION = 1
_GIVEN_FEATURES_VERSION = 3
_VIEW_VERSION = 1
_SAMPLE_VERSION = 2
_FIT_VERSION = 4
_ADAPTATION_VERSION = 1
_CALIBRATION_VERSION = 5
_TUNING_VERSION = 1

# Feature files carry the encoder's key, to say which others they can be mixed with. So the key
# of an encoder that a release could make must never change: it is hashed with the head's
# settings fixed at these values, and with no later setting that is at its default.
_ENCODER_VERSION = 1
_ENCODER_SETTINGS = ("backbone", "input", "input_size", "features")
_HEAD_SETTINGS = {
    "weights": "",
    "frozen": True,
    "pooling": "vote",
    "attention": {
        "branches": "per_class",
        "projection": 512,
        "width": 256,
        "dropout": 0.1,
        "instance_loss": 0.0,
    },
}


def source(
    contents: Sequence[str], names: Sequence[str], mpp: float | None, fallback_mpp: float | None
) -> str:
    """One sheet row. `names` holds only those parts of its files' names that change its tiles."""
    return key_of(contents, names, mpp, fallback_mpp)


def tiling(settings: SettledTiles, filter_key: str | None) -> str:
    """How any slide is cut and filtered."""
    return key_of(_TILING_VERSION, settings, filter_key)


def tiles(source_key: str, tiling_key: str) -> str:
    """One row's tiles, which are also its shard."""
    return key_of(source_key, tiling_key)


def encoder(model: ModelSettings, tile_size: int, start: str | int) -> str:
    """A frozen encoder. `start` is the key of its weights, or the seed of random ones."""
    settings = model.model_dump(exclude_defaults=True)
    settings |= {name: getattr(model, name) for name in _ENCODER_SETTINGS}
    settings["backbone"] = Path(model.backbone).name  # weights count by content, wherever kept
    return key_of(_ENCODER_VERSION, settings | _HEAD_SETTINGS, tile_size, start)


def feature_variant(encoder_key: str, settings: SettledTiles) -> str:
    """The short mark by which feature files say what made them."""
    colour = settings.colour, settings.stain, settings.stain_target
    return key_of(encoder_key, settings.scale, *colour)[:8]


def view(settings: AugmentSettings, seed: int, number: int) -> str:
    """One seeded augmentation of any slide."""
    return key_of(_VIEW_VERSION, settings, seed, number)


def features(tiles_key: str, encoder_key: str, view_key: str | None = None) -> str:
    """One row's tiles, through one encoder."""
    return key_of(_FEATURES_VERSION, tiles_key, encoder_key, view_key)


def given_features(source_key: str, kind: Sequence[object]) -> str:
    """A row that is a feature file already, and was found to agree with `kind`."""
    return key_of(_GIVEN_FEATURES_VERSION, source_key, kind)


def sample(slide_keys: Sequence[str], seed: int, stopping_key: str) -> str:
    """Some of one case's tiles or features, drawn until a stated point."""
    return key_of(_SAMPLE_VERSION, slide_keys, seed, stopping_key)


def fit(recipe: Recipe, cases: object, weights_key: str, precision: str) -> str:
    """One fold's networks. `cases` gives each case's label and the keys of its files."""
    settings = recipe.model, recipe.train, recipe.seed
    return key_of(_FIT_VERSION, settings, cases, weights_key, precision)


def adaptation(fit_key: str, model_key: str) -> str:
    """One fold's blend of a local fit with a received model."""
    return key_of(_ADAPTATION_VERSION, fit_key, model_key)


def calibration(fit_key: str, head_key: str, settings: DecisionSettings) -> str:
    """One fold's thresholds. Fine-tuning twice may give two heads, so the head counts too."""
    return key_of(_CALIBRATION_VERSION, fit_key, head_key, settings)


def tuning(encoder_key: str) -> str:
    """The verdicts on which form of an encoder's graph is faster."""
    return key_of(_TUNING_VERSION, encoder_key)


def machine(processor: str, runtime_version: str) -> str:
    """Where one of those verdicts was reached."""
    return key_of(processor, runtime_version)
