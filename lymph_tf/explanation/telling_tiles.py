"""Finds the tiles of a case that `explain` and `nuclei` look at."""

from collections.abc import Sequence
from dataclasses import replace

from lymph_tf.cohort.cases import Case
from lymph_tf.errors import SlideError
from lymph_tf.extraction.extract import make_features
from lymph_tf.extraction.extracted import ExtractedCase, ExtractedSlide, by_case
from lymph_tf.extraction.fingerprints import Fingerprints
from lymph_tf.inference.sampling import stored_samples
from lymph_tf.inference.tile_filter import embedding_of
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.bundle import Bundle
from lymph_tf.slides.tiles.survey import Survey

_SMALLEST_PATCH = 0.3  # of a tile's side. No call is made, so a small patch may be mirrored out


def cases_to_explain(
    cases: Sequence[Case], fingerprints: Fingerprints, bundle: Bundle, space: Workspace
) -> list[ExtractedCase]:
    """Return the features that `predict` uses, and embed patches that are too small for it."""
    embedding = embedding_of(bundle)
    slides = stored_samples(cases, fingerprints, bundle, space)
    unread = {source: own for source, own in fingerprints.items() if source not in slides}
    slides |= make_features(unread, embedding, space)
    settings = embedding.tiling.settings
    lenient = settings.changed(min_cover=min(settings.min_cover, _SMALLEST_PATCH))
    embedding = replace(embedding, tiling=replace(embedding.tiling, settings=lenient))
    small = {source: slide.fingerprint for source, slide in slides.items() if _has_no_grid(slide)}
    return by_case(cases, slides | make_features(small, embedding, space))


def _has_no_grid(slide: ExtractedSlide) -> bool:
    return not slide.error and not len(Survey.load(slide.folder).tiles)


def require_pixels(case: ExtractedCase) -> None:
    """Raise if some of a case's tiles cannot be looked at."""
    if any(slide.source.is_features for slide in case.slides):
        raise SlideError("it is given as features, not pixels. Give the slide")
