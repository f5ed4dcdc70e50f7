"""`predict --quick`: reads a case's tiles in seeded random order until its vote is settled."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.cohort.cases import Case
from lymph_tf.errors import InputError
from lymph_tf.extraction.encoders import paired, run_encoder, run_head
from lymph_tf.extraction.extract import FEATURES, Extracted, make_features
from lymph_tf.extraction.fingerprints import Fingerprint
from lymph_tf.extraction.tiling import Reading
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.bundle import Bundle
from lymph_tf.model.early_stop import is_settled
from lymph_tf.model.familiarity import TILES_PER_CASE, Reference
from lymph_tf.model.rule import Rule, ballots, pool
from lymph_tf.slides.features import write_features
from lymph_tf.slides.source import Source
from lymph_tf.slides.tiles.tiler import Tiler
from lymph_tf.store.atomic import building

_FIRST_DRAW, _LEAST_TILES = 48, 32
_GROWTH = 0.25
_CLEAR_SHARE = 0.2  # with fewer tiles than this across the limit, the median is not in doubt


def require_vote(bundle: Bundle) -> None:
    if bundle.facts.rule.pooling != "vote":
        raise InputError(
            "--quick needs a voting model. With attention, one unread tile can outweigh all the "
            "others, so no sample bounds the answer. Run without --quick."
        )


def draw_features(
    cases: Sequence[Case], prints: dict[Source, Fingerprint], bundle: Bundle, space: Workspace
) -> list[list[Extracted]]:
    """The rows of each case. A case with a feature file or a bad row is read in full."""
    folders = {
        case.id: space.cache.entry("quick", [prints[s].key for s in case.sources], bundle.key)
        for case in cases
        if bundle.encoder and not any(s.is_features or prints[s].error for s in case.sources)
    }
    todo = [
        (c.sources, folders[c.id]) for c in cases if c.id in folders and not folders[c.id].exists()
    ]
    space.jobs.map(partial(_draw, bundle), todo, "Drawing tiles", alone=space.on_gpu)
    drawn = {case_id: folder for case_id, folder in folders.items() if folder.exists()}
    others = {s: prints[s] for case in cases if case.id not in drawn for s in case.sources}
    full = make_features(
        others, Reading.for_model(bundle), bundle.encoder, bundle.facts.features, space
    )
    return [
        [
            Extracted(source, drawn[case.id] / str(number)) if case.id in drawn else full[source]
            for number, source in enumerate(case.sources)
        ]
        for case in cases
    ]


def _draw(bundle: Bundle, task: tuple[Sequence[Source], Path]) -> None:
    assert bundle.encoder
    sources, target = task
    reading, rule, kind = Reading.for_model(bundle), bundle.facts.rule, bundle.facts.features
    encoder, reference = run_encoder(bundle.encoder), Reference.load(bundle.reference)
    tilers = [Tiler(source, reading.settings) for source in sources]
    deck = np.array([(n, tile) for n, tiler in enumerate(tilers) for tile in tiler.candidates])
    deck = np.random.default_rng(bundle.facts.recipe.seed).permutation(deck.reshape(-1, 2))
    features: list[dict[int, Array]] = [{} for _ in tilers]
    cast = np.zeros((len(deck), len(rule.classes)))
    distances: list[float] = []
    count = 0
    while count < len(deck):
        hand = np.arange(count, min(len(deck), count + max(_FIRST_DRAW, int(_GROWTH * count))))
        count += len(hand)
        for owner, tiler in enumerate(tilers):
            turn_of = {int(deck[turn, 1]): turn for turn in hand[deck[hand, 0] == owner]}
            tiles = reading.tiles(tiler, np.array(sorted(turn_of), int))
            for tile, row in paired(tiles, lambda tile: [tile.pixels], encoder):
                features[owner][tile.number] = row
                probabilities = pool(run_head(bundle.head)(row), rule).per_tile
                cast[turn_of[tile.number]] = ballots(probabilities, rule.patch_threshold)[0]
                distances += reference.distances(row[:, -kind.early :]).tolist()
        if _enough(np.array(distances), rule) and is_settled(cast[:count], len(deck), rule):
            break
    with building(target) as folder:
        for owner, tiler in enumerate(tilers):
            (own := folder / str(owner)).mkdir()
            rows = (features[owner][number] for number in sorted(features[owner]))
            write_features(own / FEATURES, rows, kind)
            tiler.survey().save(own)


def _enough(distances: Array, rule: Rule) -> bool:
    """For the tissue check, and for familiarity, which needs more tiles near its limit."""
    if len(distances) < max(_LEAST_TILES, rule.min_tiles):
        return False
    limit = np.inf if rule.max_strangeness is None else rule.max_strangeness
    beyond = float(np.mean(distances > limit))
    return len(distances) >= TILES_PER_CASE or min(beyond, 1 - beyond) < _CLEAR_SHARE
