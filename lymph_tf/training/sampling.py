"""How much of each case a training reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lymph_tf.cohort.cases import Case
from lymph_tf.extraction.headers import Header
from lymph_tf.settings.settled import SettledRecipe
from lymph_tf.slides.source import Extent, Source

_READ_WHOLE = 256  # a case with room for no more tiles would be read whole by its second sample
# The first sample shares so many tiles among the cases, within these limits for each.
_FIRST_TILES = 1024
_FEWEST_FIRST, _MOST_FIRST = 32, 128
MOST_TEST_TILES = 1024  # a test case that these do not settle is close, and goes to review
# Disease in a tenth of the tiles takes 1,000 to 4,000 of them to prove, even in a clear case.
MOST_SPARSE_TEST_TILES = 4096
GLANCE = 16  # tiles of a case that only its audit needs, since this fold's encoder never sees it


@dataclass(frozen=True)
class Sampling:
    cases: frozenset[str] = frozenset()  # those that are sampled; the others are read whole
    sizes: tuple[int, ...] = ()  # tiles a case. Each size is tried if the one before it helped

    @property
    def likely_size(self) -> int:
        """The second size, since it takes two to see whether growing helps."""
        return self.sizes[:2][-1]

    def describe(self) -> str:
        text = f"a sample of {self.likely_size} a case is read"
        if self.sizes[-1] > self.likely_size:
            text += f", and grown up to {self.sizes[-1]} while that helps"
        return text


def plan_sampling(
    recipe: SettledRecipe, cases: Sequence[Case], headers: Mapping[Source, Header]
) -> Sampling:
    """Decide which cases are sampled, and the sizes to try."""
    setting, most = recipe.train.sample, recipe.train.max_tiles_per_case
    if setting == "all":
        return Sampling()
    if setting != "auto":
        sizes = [setting]
    elif not most:
        return Sampling()  # every tile is to be fitted
    elif not recipe.linear_probe:
        sizes = [most]  # without inner folds, nothing says whether fewer would do
    else:
        sizes = [min(most, max(_FEWEST_FIRST, min(_MOST_FIRST, _FIRST_TILES // len(cases))))]
        while sizes[-1] < most:
            sizes.append(min(most, 2 * sizes[-1]))
    enough = _READ_WHOLE if recipe.linear_probe and setting == "auto" else sizes[0]
    large = frozenset(case.id for case in cases if _room(case, headers, recipe) > enough)
    return Sampling(large, tuple(sizes)) if large else Sampling()


def _room(case: Case, headers: Mapping[Source, Header], recipe: SettledRecipe) -> int:
    """Return how many tiles a case's grids have, glass and all. Feature files have none to read."""
    extents = [headers[source] for source in case.sources]
    return sum(e.grid_tiles(recipe.tile.scale) for e in extents if isinstance(e, Extent))
