"""Turns each fold's local classifier into an adapted head, by blending it with a received one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.cohort.examples import calibration_weights
from lymph_tf.inference.predictor import Predictor
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.bundle import Bundle, Net
from lymph_tf.model.linear import is_tame, magnitudes, usual_magnitude
from lymph_tf.store import keys
from lymph_tf.store.atomic import building
from lymph_tf.training.bags import recent_bags
from lymph_tf.training.blend import Blend, LocalCase, attention_mixing, fit_blend
from lymph_tf.training.classes import adapted_rule
from lymph_tf.training.fit import CHECKED_TILES, Fit, save_probe

_PROBE_SIZE = 1024.0  # of the features that read a linear head's weights, so that its bias is small


def adapt_fits(fits: Sequence[Fit], received: Bundle, space: Workspace) -> list[Fit]:
    """Return, for each finished local fit, the fit of the adapted head."""
    adapted = [
        replace(
            fit,
            rule=adapted_rule(fit.rule, received.facts.rule),
            folder=space.cache.entry("fits", keys.adaptation(fit.folder.name, received.key)),
        )
        for fit in fits
    ]
    pairs = {new.folder: (local, new) for local, new in zip(fits, adapted, strict=True)}
    missing = [pair for folder, pair in pairs.items() if not folder.exists()]
    needs_tensorflow = not received.facts.recipe.model.classifies_tiles
    space.jobs.all(
        partial(_adapt, received), missing, "Adapting", alone=needs_tensorflow, spread=True
    )
    return adapted


def _adapt(received: Bundle, task: tuple[Fit, Fit]) -> None:
    (local, adapted), predictor = task, Predictor(received)
    recipe, record = local.recipe, local.record()
    examples = record.used(local.train)
    bags = [
        recent_bags.read(example.files, recipe.train.max_tiles_per_case, recipe.seed)
        for example in examples
    ]
    cases = [
        LocalCase(np.nan_to_num(predictor.outputs(bag)), logits, example.label)
        for bag, logits, example in zip(bags, local.held_out(), examples, strict=True)
    ]
    same_class = _same_class(received, list(adapted.rule.reported_as))
    weights = calibration_weights(examples, recipe.train)
    blend = fit_blend(_tame_tiles(cases, bags), same_class, received.pooling, weights)
    with np.load(local.folder / "probe.npz") as saved:
        kernel, bias = saved["kernel"] @ blend.local, saved["bias"] @ blend.local + blend.bias
    held_out = [blend.outputs(case.received, case.local) for case in cases]
    if is_linear := received.facts.recipe.model.classifies_tiles:
        own_kernel, own_bias = _linear_weights(predictor)
        kernel, bias = kernel + own_kernel @ blend.received, bias + own_bias @ blend.received
    with building(adapted.folder) as folder:
        save_probe(folder, kernel, bias, held_out)
        if not is_linear:
            _export_attention(received.head, blend, kernel, bias, bags[0][:CHECKED_TILES], folder)
        record = record.changed(pooling=received.facts.rule.pooling)
        (folder / "record.json").write_text(record.model_dump_json())


def _same_class(received: Bundle, classes: Sequence[str]) -> Array:
    """Return a matrix that averages the classes that the received model reports as one."""
    reported = received.facts.rule.reported_as.values()
    members = np.array([[own == name for name in classes] for own in reported], float)
    return np.asarray(members / np.maximum(1, members.sum(axis=0)))


def _tame_tiles(cases: Sequence[LocalCase], bags: Sequence[Array]) -> list[LocalCase]:
    """Drop the tiles whose features are zero or wildly scaled, which would set every weight."""
    sizes = [magnitudes(bag) for bag in bags]
    usual = usual_magnitude(sizes)
    tame = [is_tame(own, usual) for own in sizes]
    return [
        LocalCase(case.received[kept], case.local[kept], case.label) if kept.any() else case
        for case, kept in zip(cases, tame, strict=True)
    ]


def _linear_weights(predictor: Predictor) -> tuple[Array, Array]:
    """Read a linear head's kernel and bias from its answers, whatever layers it was built of."""
    width = predictor.bundle.facts.features.width
    bias = predictor.outputs(np.zeros((1, width), np.float32))[0].astype(np.float64)
    answers = predictor.outputs(_PROBE_SIZE * np.eye(width, dtype=np.float32))
    return (answers - bias) / _PROBE_SIZE, bias


def _export_attention(
    received: Net, blend: Blend, kernel: Array, bias: Array, sample: Array, folder: Path
) -> None:
    """Save the adapted attention network, in the place of the linear graph in `folder`."""
    from lymph_tf.nets.adapted_attention import adapted_attention
    from lymph_tf.nets.checkpoint import open_keras
    from lymph_tf.nets.export import export_head

    branches = attention_mixing(blend.same_class)
    head = adapted_attention(open_keras(received.keras), branches, blend.received, kernel, bias)
    export_head(head, folder / "head", sample)
