"""Inspects a training sheet and writes down what will be done. Training runs only the plan."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lymph_tf.cohort.cases import Case, Cohort
from lymph_tf.cohort.splits import Split
from lymph_tf.errors import InputError, SlideError, refuse
from lymph_tf.extraction.copies import find_copies, without_repeats
from lymph_tf.extraction.encoders import weights_key
from lymph_tf.extraction.headers import FeatureHeader, Header, read_headers, settle_scale
from lymph_tf.extraction.tiling import Tiling
from lymph_tf.inference.tile_filter import load_filter, make_tiling
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.bundle import Bundle
from lymph_tf.model.rule import Rule
from lymph_tf.model.seen_cases import SeenCases
from lymph_tf.settings.backbones import BACKBONES
from lymph_tf.settings.encoders import departures
from lymph_tf.settings.schema import Recipe
from lymph_tf.settings.settled import SettledRecipe, settle
from lymph_tf.slides.feature_kinds import FeatureKind, common_kind
from lymph_tf.slides.source import Extent, Source, require_fine_enough
from lymph_tf.store.cache import Cache
from lymph_tf.store.hub import revision_of
from lymph_tf.store.paths import PathLike
from lymph_tf.store.weights import find_weights
from lymph_tf.training.classes import starting_rule
from lymph_tf.training.costs import Costs, estimate, require_memory
from lymph_tf.training.idle_settings import idle_settings
from lymph_tf.training.sampling import Sampling, plan_sampling
from lymph_tf.training.splitting import Splitting, inherited_cases, split_cohort

_TRAINING_TILES = 100_000  # shared among the cases; their features then take about 0.5 GB
_TILES_PER_CASE = range(16, 1001)
_FOLDS = 5
_SPLIT_WORDS = {"site": "on unseen sites", "case": "by patient", "sheet": "as the sheet says"}
_VALIDATION_SHARE = 0.15
# Past so many cases, one hold-out is a large enough test, and five fits are not worth their time.
_MOST_CASES_FOR_FOLDS = 1000
_MOST_CASES_FOR_FINE_TUNED_FOLDS = 100


@dataclass(frozen=True)
class Plan:
    recipe: SettledRecipe
    cases: list[Case]
    splitting: Splitting
    inherited: SeenCases  # the cases that the starting weights have seen
    rule: Rule  # with its classes alone
    tile_filter: Bundle | None
    weights: Path | None
    given: FeatureKind | None  # if the rows are feature files
    costs: Costs
    notes: list[str]
    intake: Cohort  # the cases as they were read, with what was matched and left out
    sampling: Sampling
    idle_settings: list[str]  # those that were changed to no effect, with the reasons
    received: Bundle | None = None  # the model to adapt; `recipe` is then of the local classifier
    sweep: str = ""  # how this recipe was chosen among others, if it was

    @property
    def splits(self) -> list[Split]:
        return self.splitting.splits

    def case(self, case_id: str) -> Case:
        return self._by_id[case_id]

    @cached_property
    def _by_id(self) -> dict[str, Case]:
        return {case.id: case for case in self.cases}

    @property
    def tiling(self) -> Tiling:
        return make_tiling(self.recipe.tile, self.tile_filter)

    @property
    def portable_recipe(self) -> SettledRecipe:
        """The recipe as a bundle stores it, naming none of this machine's folders."""
        model = (self.received.facts if self.received else self).recipe.model
        model = model.changed(backbone=Path(model.backbone).name, weights=Path(model.weights).name)
        return self.recipe.changed(model=model, tile=self.tiling.settings)

    @property
    def shown_recipe(self) -> SettledRecipe:
        """The recipe as a run records it. An adapted model's names the received networks."""
        return self.portable_recipe if self.received else self.recipe

    def start_key(self, cache: Cache) -> str:
        """Name what the fits start from: the weights, or the received model."""
        return self.received.key if self.received else weights_key(self.weights, cache)

    @cached_property
    def fitted_splits(self) -> list[Split]:
        """Every split that gets a model, with one of all cases if inner folds can calibrate it."""
        splits = [*self.splits, *self.splitting.patient_splits]
        if len(self.splits) > 1 and not self.splits[0].validation:
            splits.append(Split(tuple(sorted(self._by_id)), (), ()))
        return splits

    def summary(self) -> dict[str, str]:
        """Describe the plan in a few titled lines."""
        sizes = Counter(case.label for case in self.cases)
        classes = ", ".join(f"{label} {size}" for label, size in sorted(sizes.items()))
        lines = {
            "Cases": f"{len(self.cases)}: {classes}",
            **self.intake.summary(),
            "Tiles": self._describe_tiles(),
            "Model": self._describe_model(),
            "Split": self._describe_split(),
            "Estimate": str(self.costs),
        }
        if self.sweep:
            lines["Sweep"] = self.sweep
        if self.idle_settings:
            lines["No effect"] = "; ".join(self.idle_settings)
        return lines

    def _describe_tiles(self) -> str:
        text = f"about {self.costs.tiles:,}"
        if not self.given:
            text += f" of {self.recipe.tile.size} px at {self.recipe.tile.mpp:g} µm/px"
        if self.sampling.cases:
            text += f"; {self.sampling.describe()}"
        elif cap := self.recipe.train.max_tiles_per_case:
            text += f"; at most {cap} per case in fitting"
        return text

    def _describe_model(self) -> str:
        if self.received:
            return f"{self.received.name}, adapted to these cases"
        model = self.recipe.model
        backbone = f"{'frozen' if model.frozen else 'fine-tuned'} {model.backbone}"
        if (
            self.weights
            and (revision := revision_of(self.weights))
            and model.backbone not in BACKBONES
        ):
            backbone += f" (revision {revision[:7]})"
        pooling = f"{model.pooling} pooling"
        if model.pooling == "auto":
            pooling = "the pooling that its inner folds choose"
        return f"{self.given or backbone}, with {pooling}"

    def _describe_split(self) -> str:
        first = self.splits[0]
        validation = len(first.validation) or "inner folds for"
        text = (
            f"{len(self.splits)} x ({len(first.train)} training, {validation} validation, "
            f"{len(first.test)} test cases), {_SPLIT_WORDS[self.splitting.by]}"
        )
        return f"{text}; LEAKS" if self.recipe.split.leaks else text


def make_plan(
    sheet: PathLike,
    intake: Cohort,
    problems: list[str],
    recipe: Recipe,
    space: Workspace,
    received: Bundle | None = None,
) -> Plan:
    """Plan a training. It raises one error that lists the sheet's `problems` and all others."""
    cases, notes = without_repeats(intake.cases, recipe.tile, space.cache)
    sources = list(dict.fromkeys(source for case in cases for source in case.sources))
    headers = read_headers(sources, recipe.tile, space)
    settled = _settle(recipe, cases, headers.values())
    for source, header in headers.items():
        with _collecting(problems, source.path):
            if isinstance(header, SlideError):
                raise header
            if isinstance(header, Extent):
                require_fine_enough(header.mpp, settled.tile)
    problems += find_copies(cases, settled.tile, space.cache)
    with _collecting(problems):
        given = _given_features(headers, settled)
    with _collecting(problems):
        rule = starting_rule(settled, sorted({case.label for case in cases}), received)
    with _collecting(problems):
        tile_filter = received.filter if received else load_filter(settled.tile)
    weights, inherited = None, SeenCases()
    has_features = any(source.is_features for source in sources)
    with _collecting(problems):
        notes = _about_borrowed_encoder(settled.model.weights, has_features) + notes
        if received:
            inherited = received.seen_cases()
        elif not has_features:
            weights = find_weights(settled.model)
            inherited = inherited_cases(weights)
    with _collecting(problems, sheet):
        splitting = split_cohort(cases, settled, inherited, space)
    refuse(problems)
    sampling = plan_sampling(settled, cases, headers)
    costs = estimate(settled, cases, headers, splitting, sampling)
    if not space.on_gpu and not space.jobs.scheduler:
        require_memory(settled, costs)
    notes += splitting.notes
    notes += [
        f"{source.path}: {note}"
        for source, header in headers.items()
        if isinstance(header, Extent)
        for note in header.notes
    ]
    if not given:
        notes += departures(settled)
    return Plan(
        settled,
        cases,
        splitting,
        inherited,
        rule,
        tile_filter,
        weights,
        given,
        costs,
        notes,
        intake,
        sampling,
        [] if received else idle_settings(recipe, len(splitting.splits), cases),
        received,
    )


def _about_borrowed_encoder(weights: str, has_features: bool) -> list[str]:
    """Point to `adapt` where the weights are a whole model, of which training takes only a part."""
    folder = Bundle.find(weights)
    if not folder:
        return []
    remedy = f"To fit the whole model to these cases, run `lymph-tf adapt {weights} SHEET -o RUN`"
    if has_features or not (folder / "encoder.keras").exists():
        raise InputError(f"model.weights: this model lends no encoder to these rows. {remedy}.")
    return [f"model.weights takes that model's encoder alone, and not its classifier. {remedy}"]


@contextmanager
def _collecting(problems: list[str], about: PathLike = "") -> Iterator[None]:
    """Add a block's errors to `problems`, in place of raising them."""
    try:
        yield
    except SlideError as error:
        problems.append(f"{about}: {error}.")
    except InputError as error:
        problems.extend(f"{about}: {text}" if about else text for text in error.problems)


def _settle(recipe: Recipe, cases: Sequence[Case], headers: Iterable[Header]) -> SettledRecipe:
    split, train = recipe.split.model_dump(), recipe.train.model_dump()
    if recipe.split.folds == "auto":
        most = _MOST_CASES_FOR_FOLDS if recipe.model.frozen else _MOST_CASES_FOR_FINE_TUNED_FOLDS
        split["folds"] = _FOLDS if len(cases) <= most else 1
    if recipe.split.validation == "auto" and not recipe.linear_probe:
        split["validation"] = _VALIDATION_SHARE
    if recipe.train.max_tiles_per_case == "auto":
        share = _TRAINING_TILES // max(1, len(cases))
        cap = min(max(share, _TILES_PER_CASE[0]), _TILES_PER_CASE[-1])
        train["max_tiles_per_case"] = cap if recipe.model.classifies_tiles else None
    if recipe.model.pooling == "auto" and not recipe.model.frozen:
        recipe = recipe.changed(model=recipe.model.changed(pooling="vote"))
    return settle(settle_scale(recipe, headers), SettledRecipe, split=split, train=train)


def _given_features(headers: dict[Source, Header], recipe: Recipe) -> FeatureKind | None:
    """Return the one kind of features that all rows hold, or None if they all hold pixels."""
    rows = [(s.path, h) for s, h in headers.items() if isinstance(h, FeatureHeader)]
    if not rows:
        return None
    kind = common_kind((path, header.kind) for path, header in rows)
    for source, header in headers.items():
        if isinstance(header, Extent):
            raise InputError(
                f"The rows are mixed: {source.path} holds pixels; {rows[0][0]} holds {kind}. "
                "Give slides, or features from one encoder."
            )
    if not recipe.model.frozen:
        raise InputError(
            f"{rows[0][0]}: holds features, and this recipe fine-tunes on pixels. "
            "Give slides, or use the recipe default or dlbcl-mil."
        )
    return kind
