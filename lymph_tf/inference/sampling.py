"""Reads a case's tiles in seeded random order until the rest cannot change its answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.cohort.cases import Case
from lymph_tf.errors import InputError
from lymph_tf.extraction.draws import CaseDraw
from lymph_tf.extraction.extract import make_features
from lymph_tf.extraction.extracted import ExtractedCase, ExtractedSlides, by_case
from lymph_tf.extraction.fingerprints import Fingerprints
from lymph_tf.extraction.samples import FeatureReader, Sampler
from lymph_tf.inference.predictor import Predictor, TileScores
from lymph_tf.inference.tile_filter import embedding_of
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.bundle import Bundle
from lymph_tf.model.decision import LEAST_FAMILIAR_SHARE, familiar_tiles, tiles_with_a_say
from lymph_tf.model.familiarity import TILES_PER_CASE
from lymph_tf.model.pooling import POOLINGS
from lymph_tf.model.rule import Rule
from lymph_tf.store.cache import key_of

_FIRST_DRAW = 48  # about the fewest with which a clear majority can be proven
_GROWTH = 0.25  # each further draw adds this share, so at most so much is read needlessly
_LEAST_TILES = 32  # for a steady median distance
_TILES_PER_SLIDE = 24  # so that each slide of a case can speak against the others
_MOST_TRIES_PER_SLIDE = 256  # so that a slide whose tiles are all dropped does not end the saving
_CLEAR_ERRORS = 3  # standard errors between a share and its limit, which leave it in no doubt


@dataclass(frozen=True)
class UntilSettled:
    """Draws at least `least` tiles, and gives up on a close case after `most`."""

    bundle: Bundle
    least: int = 0
    most: int | None = None

    @property
    def key(self) -> str:
        return key_of(self.bundle.key, self.least, self.most)

    def run(self, draw: CaseDraw[FeatureReader]) -> bool:
        predictor = Predictor(self.bundle)

        def scored(count: int) -> TileScores:
            chosen = draw.draw(count).tolist()
            features = np.array([draw.readers[slide].features(tile) for slide, tile in chosen])
            distances = np.where(np.isnan(features[:, 0]), np.nan, predictor.distances(features))
            return TileScores(predictor.outputs(features), distances)

        def slides_are_heard() -> bool:
            return draw.has_kept_of_each(predictor.rule.min_tiles, _MOST_TRIES_PER_SLIDE)

        least = max(self.least, draw.draws_to_cover_slides(_TILES_PER_SLIDE))
        return draw_until_settled(
            scored, draw.population, predictor.rule, least, self.most, slides_are_heard
        )


def draw_until_settled(
    draw: Callable[[int], TileScores],
    population: int,
    rule: Rule,
    least: int = 0,
    most: int | None = None,
    slides_are_heard: Callable[[], bool] = lambda: True,
) -> bool:
    """Draw tiles until the rest cannot change the answer, and return whether that came to pass.

    `draw` scores so many more of the `population` tiles, with NaN for those that a filter drops.
    `slides_are_heard` says whether every slide has given enough tiles to object to the answer.
    """
    draws: list[TileScores] = []
    count, limit = 0, min(population, max(least, most or population))
    while count < limit:
        more = min(limit - count, max(_FIRST_DRAW, int(_GROWTH * count), least - count))
        draws.append(draw(more))
        count += more
        outputs, distances = (np.concatenate(parts) for parts in zip(*draws, strict=True))
        is_kept = ~np.isnan(distances)
        if count == population or not _familiarity_is_clear(distances[is_kept], rule):
            continue
        familiar = familiar_tiles(distances, rule)
        if familiar[is_kept].mean() < LEAST_FAMILIAR_SHARE:
            return True  # it goes to review, whichever class leads
        outputs[~familiar] = np.nan
        if slides_are_heard() and POOLINGS[rule.pooling].is_settled(outputs, population, rule):
            return True
    return count == population


def _familiarity_is_clear(distances: Array, rule: Rule) -> bool:
    """Whether there are enough tiles to judge the tissue, which takes more near a limit."""
    if len(distances) >= max(TILES_PER_CASE, 2 * rule.min_tiles):
        return True
    familiar = familiar_tiles(distances, rule)
    judged = distances[tiles_with_a_say(familiar)]
    if len(judged) < max(_LEAST_TILES, rule.min_tiles):
        return False
    if rule.max_strangeness is None:
        return True
    is_strange = judged > rule.max_strangeness
    return _is_far_from(familiar, LEAST_FAMILIAR_SHARE) and _is_far_from(is_strange, 0.5)


def _is_far_from(marks: Array, share: float) -> bool:
    standard_error = np.sqrt(share * (1 - share) / len(marks))
    return bool(abs(marks.mean() - share) > _CLEAR_ERRORS * standard_error)


def require_sampling(bundle: Bundle) -> None:
    """Refuse `--quick` for a model whose answer no sample can settle."""
    if obstacle := bundle.pooling.sampling_obstacle:
        raise InputError(
            f"--quick cannot serve this model. {obstacle}, so no sample bounds the answer. "
            "Run without --quick."
        )


def sample_cases(
    cases: Sequence[Case], fingerprints: Fingerprints, bundle: Bundle, space: Workspace
) -> list[ExtractedCase]:
    """Embed each case until its answer is settled. One with a feature file is read in full."""
    drawn = [(case, UntilSettled(bundle)) for case in cases if _is_pixels(case, bundle)]
    slides = sampler_of(bundle, fingerprints, space).sample(drawn, "Drawing tiles")
    others = {s: fingerprints[s] for case in cases for s in case.sources if s not in slides}
    return by_case(cases, slides | make_features(others, embedding_of(bundle), space))


def stored_samples(
    cases: Sequence[Case], fingerprints: Fingerprints, bundle: Bundle, space: Workspace
) -> ExtractedSlides:
    """Return the samples that `--quick` left in the cache, of cases that it lacks whole."""
    sampler, embedding = sampler_of(bundle, fingerprints, space), embedding_of(bundle)
    found: ExtractedSlides = {}
    for case in cases:
        whole = (
            space.cache.entry("features", embedding.key(s, fingerprints[s])) for s in case.sources
        )
        if _is_pixels(case, bundle) and not all(folder.exists() for folder in whole):
            found |= sampler.stored(case, UntilSettled(bundle))
    return found


def sampler_of(bundle: Bundle, fingerprints: Fingerprints, space: Workspace) -> Sampler:
    """Return what draws tiles as a trained model reads them."""
    embedding = embedding_of(bundle)
    return Sampler(embedding.tiling, embedding, bundle.facts.recipe.seed, fingerprints, space)


def _is_pixels(case: Case, bundle: Bundle) -> bool:
    return bundle.encoder is not None and not any(source.is_features for source in case.sources)
