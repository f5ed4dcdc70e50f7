"""Fits a linear tile classifier to frozen features."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from pathlib import Path

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.cohort.examples import Example, case_weights
from lymph_tf.model.linear import Moments, solve
from lymph_tf.settings.settled import SettledRecipe
from lymph_tf.slides.features import read_bag

_INNER_FOLDS = 5


@dataclass(frozen=True)
class LinearProbe:
    kernel: Array
    bias: Array
    held_out: list[Array]  # each case's logits from a fit that left it out, if they were asked for


def fit_linear_probe(
    recipe: SettledRecipe, classes: int, examples: Sequence[Example], hold_out: bool
) -> LinearProbe:
    """Solve the classifier, and with `hold_out` also score each case by inner folds."""
    settings = recipe.train
    weights = case_weights(examples, settings)
    width = read_bag(examples[0].files, 1).shape[1]

    def tiles(example: Example, files: Sequence[Path]) -> Array:
        return read_bag(files, example.used(settings.max_tiles_per_case), recipe.seed)

    def moments(numbers: Array) -> Moments:
        bags = (
            (tiles(examples[n], files), examples[n].label, weights[n])
            for n in numbers
            for files in (examples[n].files, *examples[n].views)
        )
        return Moments.of(bags, classes, width)

    def solved(parts: Sequence[Moments]) -> tuple[Array, Array]:
        return solve(reduce(add, parts), settings.shrinkage, settings.balance)

    shuffled = np.random.default_rng(recipe.seed).permutation(len(examples))
    by_label = np.array(sorted(shuffled, key=lambda number: examples[number].label))
    groups = [by_label[start::_INNER_FOLDS] for start in range(min(_INNER_FOLDS, len(examples)))]
    parts = [moments(group) for group in groups]
    held_out: dict[int, Array] = {}
    for left_out, group in enumerate(groups if hold_out else []):
        kernel, bias = solved(parts[:left_out] + parts[left_out + 1 :])
        held_out |= {n: tiles(examples[n], examples[n].files) @ kernel + bias for n in group}
    return LinearProbe(*solved(parts), [held_out[number] for number in sorted(held_out)])
