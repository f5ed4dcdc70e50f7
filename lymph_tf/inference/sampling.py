"""`predict --quick`: reads a case's tiles in seeded random order until its answer is settled."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.cohort.cases import Case
from lymph_tf.errors import InputError
from lymph_tf.extraction.extract import make_features
from lymph_tf.extraction.extracted import FEATURES, ExtractedCase, ExtractedSlide, with_file_names
from lymph_tf.extraction.fingerprints import Fingerprints
from lymph_tf.inference.predictor import Predictor
from lymph_tf.inference.tile_filter import embedding_of
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.bundle import Bundle
from lymph_tf.model.decision import LEAST_FAMILIAR_SHARE, familiar_tiles, tiles_with_a_say
from lymph_tf.model.familiarity import TILES_PER_CASE
from lymph_tf.model.pooling import POOLINGS
from lymph_tf.model.rule import Rule
from lymph_tf.slides.features import write_features
from lymph_tf.slides.tiles.tiler import Tiler
from lymph_tf.store import keys
from lymph_tf.store.atomic import building
from lymph_tf.store.cache import Cache

_FIRST_DRAW = 48  # about the fewest with which a clear majority can be proven
_GROWTH = 0.25  # each further draw adds this share, so at most so much is read needlessly
_LEAST_TILES = 32  # for a steady median distance
_CLEAR_ERRORS = 3  # standard errors between a share and its limit, which leave it in no doubt


@dataclass(frozen=True)
class Drawn:
    """A row for each tile of one draw, with NaN for those that a filter dropped."""

    outputs: Array
    distances: Array


def draw_until_settled(draw: Callable[[range], Drawn], population: int, rule: Rule) -> int:
    """Draw tiles until the rest cannot change the answer, and return how many were drawn.

    `draw` scores the tiles at the given places of a random order of all `population` tiles.
    """
    draws: list[Drawn] = []
    count = 0
    while count < population:
        turns = range(count, min(population, count + max(_FIRST_DRAW, int(_GROWTH * count))))
        draws.append(draw(turns))
        count = turns.stop
        outputs = np.concatenate([drawn.outputs for drawn in draws])
        distances = np.concatenate([drawn.distances for drawn in draws])
        outputs[~familiar_tiles(distances, rule)] = np.nan
        if _familiarity_is_clear(distances[~np.isnan(distances)], rule):  # noqa: SIM102
            if POOLINGS[rule.pooling].is_settled(outputs, population, rule):
                break
    return count


def _familiarity_is_clear(distances: Array, rule: Rule) -> bool:
    """Whether there are enough tiles to judge the tissue, which takes more near a limit."""
    familiar = familiar_tiles(distances, rule)
    judged = distances[tiles_with_a_say(familiar)]
    if len(judged) < max(_LEAST_TILES, rule.min_tiles) and len(distances) < TILES_PER_CASE:
        return False
    if rule.max_strangeness is None or len(distances) >= TILES_PER_CASE:
        return True
    return _is_far_from(familiar, LEAST_FAMILIAR_SHARE) and _is_far_from(
        judged > rule.max_strangeness, 0.5
    )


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
    """Embed a sample of each case. A case with a feature file or a bad row is read in full."""
    embedding = embedding_of(bundle)
    sampled = {}
    for case in cases:
        if bundle.encoder and not any(s.is_features or fingerprints[s].error for s in case.sources):
            whole = [embedding.key(source, fingerprints[source]) for source in case.sources]
            folder = space.cache.entry("quick", keys.sample(whole, bundle.key))
            slides = [
                ExtractedSlide(source, fingerprints[source], folder / str(number))
                for number, source in enumerate(case.sources)
            ]
            sampled[case.id] = ExtractedCase(case.id, tuple(slides))
    missing = [case for case in sampled.values() if not _folder_of(case).exists()]
    task = partial(_store_sample, bundle, space.cache)
    space.jobs.with_network(embedding.memory).map(task, missing, "Drawing tiles")
    sampled = {case.id: case for case in sampled.values() if _folder_of(case).exists()}
    others = {s: fingerprints[s] for case in cases if case.id not in sampled for s in case.sources}
    in_full = make_features(others, embedding, space)
    return with_file_names(
        sampled.get(case.id) or ExtractedCase(case.id, tuple(in_full[s] for s in case.sources))
        for case in cases
    )


def _folder_of(case: ExtractedCase) -> Path:
    return case.slides[0].folder.parent


def _store_sample(bundle: Bundle, cache: Cache, case: ExtractedCase) -> None:
    predictor, tiling = Predictor(bundle), embedding_of(bundle).tiling
    with ExitStack() as stack, building(_folder_of(case)) as folder:
        tilers = [stack.enter_context(Tiler(s.source, tiling.settings)) for s in case.slides]
        places = [(n, tile) for n, tiler in enumerate(tilers) for tile in tiler.candidates]
        random = np.random.default_rng(bundle.facts.recipe.seed)
        order = random.permutation(np.reshape(places, (-1, 2)))
        features: list[dict[int, Array]] = [{} for _ in tilers]

        def draw(turns: range) -> Drawn:
            chosen = order[turns]
            for number, tiler in enumerate(tilers):
                tiles = tiling.tiles(tiler, np.sort(chosen[chosen[:, 0] == number, 1]))
                for tile, rows in predictor.embed(tiles, lambda tile: [tile.pixels]):
                    features[number][tile.number] = rows[0]
            return _scored([features[number].get(tile) for number, tile in chosen], predictor)

        draw_until_settled(draw, len(order), predictor.rule)
        for slide, tiler, own in zip(case.slides, tilers, features, strict=True):
            (target := folder / slide.folder.name).mkdir()
            rows = (own[number][None] for number in sorted(own))
            write_features(target / FEATURES, rows, bundle.facts.features)
            tiler.survey().save(target)
            slide.fingerprint.require_unchanged(slide.source, cache)


def _scored(rows: Sequence[Array | None], predictor: Predictor) -> Drawn:
    kind = predictor.bundle.facts.features
    missing = np.full(kind.width + kind.early, np.nan, np.float32)
    features = np.array([missing if row is None else row for row in rows])
    distances = np.where(np.isnan(features[:, 0]), np.nan, predictor.distances(features))
    return Drawn(predictor.outputs(features), distances)
