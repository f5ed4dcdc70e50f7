"""The one prediction path. Every score, threshold and map comes through it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.errors import InputError
from lymph_tf.extraction.encoders import run_encoder, with_features
from lymph_tf.extraction.extracted import ExtractedCase, ExtractedSlide
from lymph_tf.inference.results import CaseResult, SlideResult
from lymph_tf.model.bundle import Bundle, Net
from lymph_tf.model.decision import (
    TOO_LITTLE,
    UNSETTLED,
    Opinion,
    form_opinion,
    objection,
    reasons_for_review,
)
from lymph_tf.model.familiarity import Reference
from lymph_tf.slides.features import FeatureKind, read_chunks
from lymph_tf.slides.filters.quality import Verdict
from lymph_tf.store.cache import Stamp

_Item = TypeVar("_Item")
_LARGEST_OUTPUT = 1e6


@lru_cache(maxsize=8)  # the heads of a run's folds
def _run_head(net: Net) -> Callable[[Array], Array]:
    from lymph_tf.runtime.graph import Graph, core

    return Graph(core().read_model(net.graph))


class TileScores(NamedTuple):
    """A row for each tile."""

    outputs: Array  # of the head
    distances: Array  # from the training tiles


def score_tiles(
    head: Net, reference: Reference, kind: FeatureKind, files: Iterable[Path]
) -> TileScores:
    """Run a head and a familiarity reference over feature files."""
    outputs, distances = [], []
    for path in files:
        for features in read_chunks(path):
            outputs.append(_run_head(head)(features))
            if not kind.early:
                distances.append(reference.distances(features))
        if kind.early:
            distances += map(reference.distances, read_chunks(path, early=True))
    # A tile that overflows is unfamiliar, but a case of such tiles still needs numbers.
    finite = np.nan_to_num(np.concatenate(outputs)).clip(-_LARGEST_OUTPUT, _LARGEST_OUTPUT)
    return TileScores(finite, np.concatenate(distances))


@lru_cache(maxsize=8)
def _load_reference(path: Path, stamp: Stamp) -> Reference:
    return Reference.load(path)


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
        scores = score_tiles(self.bundle.head, self._reference, self.bundle.facts.features, files)
        opinion = form_opinion(*scores, self.rule)
        slides = [self._slide(slide, span, scores, opinion) for slide, span in case.spans()]
        objections = dict.fromkeys(slide.objection for slide in slides if slide.objection)
        reasons = [*reasons_for_review(opinion, self.rule), *objections, *case.failures]
        if not reasons and any(slide.is_unsettled for slide in case.slides):
            reasons = [UNSETTLED]
        return CaseResult(case, self.rule, reasons, opinion, slides)

    def _slide(
        self, slide: ExtractedSlide, span: slice, scores: TileScores, case: Opinion
    ) -> SlideResult:
        if not len(slide.kept):
            return SlideResult(slide)
        if len(slide.kept) == len(scores.outputs):
            return SlideResult(slide, case)
        own = form_opinion(scores.outputs[span], scores.distances[span], self.rule)
        return SlideResult(slide, own, objection(own, case, self.rule))

    @cached_property
    def _reference(self) -> Reference:
        return _load_reference(self.bundle.familiarity, Stamp.of(self.bundle.familiarity))


def _why_empty(case: ExtractedCase) -> str:
    counts = {verdict: count for verdict, count in case.counts().items() if count}
    if not counts:
        return "smaller than one tile"
    # Every slide has glass, so a filter's verdict says more, if there is one.
    commonplace = (Verdict.BACKGROUND, Verdict.OUTSIDE_ANNOTATION)
    telling = [verdict for verdict in counts if verdict not in commonplace]
    return f"no tile is usable ({max(telling or counts, key=counts.__getitem__).words})"
