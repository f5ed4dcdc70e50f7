"""The one prediction path. Every score, threshold and map comes through it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TypeVar

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.errors import InputError
from lymph_tf.extraction.encoders import run_encoder, with_features
from lymph_tf.extraction.extracted import ExtractedCase
from lymph_tf.inference.results import CaseResult
from lymph_tf.model.bundle import Bundle, Net
from lymph_tf.model.decision import TOO_LITTLE, reasons_for_review
from lymph_tf.model.familiarity import TILES_PER_CASE, Reference
from lymph_tf.model.pooling import pool
from lymph_tf.slides.features import read_bag, read_chunks
from lymph_tf.slides.filters.quality import Verdict

_Item = TypeVar("_Item")


@lru_cache(maxsize=8)  # the heads of a run's folds
def _run_head(net: Net) -> Callable[[Array], Array]:
    from lymph_tf.runtime.graph import Graph, core

    return Graph(core().read_model(net.graph))


def head_outputs(head: Net, files: Iterable[Path]) -> Array:
    """Run a head over feature files, and return a row for each tile."""
    run = _run_head(head)
    return np.concatenate([run(chunk) for path in files for chunk in read_chunks(path)])


class Predictor:
    """A model at work: from tiles to features, to the head's outputs, to a case's result."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle, self.rule = bundle, bundle.facts.rule

    @property
    def encoder(self) -> Net:
        if not self.bundle.encoder:
            raise InputError(
                f"{self.bundle.head.stem.parent}: was trained on feature files. "
                "Give a model that reads pixels."
            )
        return self.bundle.encoder

    def embed(
        self, items: Iterable[_Item], tiles_of: Callable[[_Item], Sequence[Array]]
    ) -> Iterator[tuple[_Item, Array]]:
        """Yield each item with the features of its RGB tiles."""
        return with_features(items, tiles_of, run_encoder(self.encoder))

    def outputs(self, features: Array) -> Array:
        """Return the head's outputs for each row of features."""
        return _run_head(self.bundle.head)(features)

    def outputs_of_pixels(self, tiles: Iterable[Array]) -> Array:
        """Return the head's outputs for each RGB tile."""
        return self.outputs(np.concatenate(list(run_encoder(self.encoder).stream(tiles))))

    def distances(self, features: Array) -> Array:
        """Return how far each row of features lies from the training tiles."""
        return self._reference.distances(features[:, -self.bundle.facts.features.early :])

    def predict(self, case: ExtractedCase) -> CaseResult:
        """Call a case from its features, or say why it needs review."""
        if not case.readable:
            return CaseResult(case, self.rule, case.failures)
        if not any(len(slide.kept) for slide in case.readable):
            return CaseResult(
                case, self.rule, [f"{TOO_LITTLE}: {_why_empty(case)}", *case.failures]
            )
        files = [slide.features for slide in case.readable]
        pooled = pool(head_outputs(self.bundle.head, files), self.rule)
        strangeness = self._reference.strangeness(read_bag(files, TILES_PER_CASE, early=True))
        reasons = reasons_for_review(pooled, strangeness, self.rule) + case.failures
        return CaseResult(case, self.rule, reasons, pooled, strangeness)

    @cached_property
    def _reference(self) -> Reference:
        return Reference.load(self.bundle.familiarity)


def _why_empty(case: ExtractedCase) -> str:
    counts = {verdict: count for verdict, count in case.counts().items() if count}
    if not counts:
        return "smaller than one tile"
    # Every slide has glass, so a filter's verdict says more, if there is one.
    commonplace = (Verdict.BACKGROUND, Verdict.OUTSIDE_ANNOTATION)
    telling = [verdict for verdict in counts if verdict not in commonplace]
    return f"no tile is usable ({max(telling or counts, key=counts.__getitem__).words})"
