"""Names the settings that a user changed, but that have no effect on this training."""

from collections.abc import Iterator, Sequence

from lymph_tf.cohort.cases import Case
from lymph_tf.settings.loading import values_by_key
from lymph_tf.settings.schema import AugmentSettings, Recipe

_EPOCH_KEYS = (
    "epochs",
    "batch_size",
    "learning_rate",
    "schedule",
    "optimizer",
    "momentum",
    "weight_decay",
    "keep",
    "patience",
)
_ENCODER_KEYS = ("backbone", "weights", "input", "input_size", "features")


def idle_settings(recipe: Recipe, folds: int, cases: Sequence[Case]) -> list[str]:
    """Return a phrase for each group of such settings, with its reason.

    `recipe` is as the user gave it, and `folds` is the number of test sets that it came to.
    """
    defaults = values_by_key(Recipe())
    changed = [key for key, value in values_by_key(recipe).items() if value != defaults[key]]
    phrases = []
    for names, reason in _reasons(recipe, folds, cases):
        if idle := [key for key in changed if key in names or key.rpartition(".")[0] in names]:
            phrases.append(f"{', '.join(idle)} ({reason})")
            changed = [key for key in changed if key not in idle]
    return phrases


def _reasons(
    recipe: Recipe, folds: int, cases: Sequence[Case]
) -> Iterator[tuple[tuple[str, ...], str]]:
    """Yield the keys and sections that would be idle here, and why."""
    model, train, decision = recipe.model, recipe.train, recipe.decision
    sources = [source for case in cases for source in case.sources]
    if all(source.is_features for source in sources):
        keys = (
            "tile",
            "train.views",
            "train.augment",
            "train.sample",
            *(f"model.{k}" for k in _ENCODER_KEYS),
        )
        yield keys, "the rows are feature files"
    if not any(source.regions for source in sources):
        yield ("tile.include", "tile.exclude"), "no slide has annotations"
    if recipe.tile.stain == "none":
        yield ("tile.stain_target",), "tile.stain is none"
    if model.backbone.endswith(".keras"):
        yield ("model.input", "model.features"), "a .keras encoder brings its own"
    if model.classifies_tiles:
        yield ("model.attention",), "model.pooling is not attention"
    else:
        yield ("train.batch_size",), "attention trains on one case at a time"
        yield ("decision.patch_threshold",), "attention has no vote"
    if recipe.linear_probe:
        yield tuple(f"train.{key}" for key in _EPOCH_KEYS), "the linear classifier has no epochs"
    else:
        yield ("train.shrinkage",), "only the linear classifier has it"
    if not model.frozen:
        yield ("train.views",), "fine-tuning augments as it goes"
    elif not train.views:
        yield ("train.augment",), "train.views is 0"
    elif train.augment == AugmentSettings():
        yield ("train.views",), "train.augment changes nothing"
    if any(case.split for case in cases):
        yield ("split.folds", "split.method", "split.test"), "the sheet has its own split"
    elif folds > 1 and recipe.split.method == "kfold":
        yield ("split.test",), "the folds test every case"
    if decision.case_threshold != "auto":
        yield ("decision.max_error",), "decision.case_threshold is set by hand"
    if not decision.triage_class:
        yield ("decision.triage_sensitivity",), "there is no decision.triage_class"
