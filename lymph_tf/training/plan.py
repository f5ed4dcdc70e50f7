"""Inspects a training sheet and writes down what will be done. Training runs only the plan."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from lymph_tf.cohort.cases import Case, read_labelled
from lymph_tf.cohort.sheet import fold_text
from lymph_tf.cohort.splits import Split, make_splits
from lymph_tf.errors import InputError, SlideError, refuse
from lymph_tf.extraction.fingerprints import find_copies
from lymph_tf.extraction.headers import Header, read_headers, settle_scale
from lymph_tf.extraction.tiling import Reading
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.rule import Rule
from lymph_tf.settings.schema import Recipe
from lymph_tf.settings.settled import SettledRecipe, settle
from lymph_tf.slides.features import FeatureKind
from lymph_tf.slides.source import Extent, Source, require_fine_enough
from lymph_tf.store.paths import PathLike
from lymph_tf.store.weights import find_weights
from lymph_tf.training.costs import Costs, estimate, require_memory

_TRAINING_TILES = 100_000
_FOLDS = 5
_SMALL_COHORT = {True: 1000, False: 100}  # cases, with the backbone frozen or not


@dataclass(frozen=True)
class Plan:
    recipe: SettledRecipe
    cases: list[Case]
    splits: list[Split]
    rule: Rule
    reading: Reading
    weights: Path | None
    given: FeatureKind | None  # if the rows are feature files
    costs: Costs
    notes: list[str]

    def summary(self) -> dict[str, str]:
        recipe, first = self.recipe, self.splits[0]
        sizes = Counter(case.label for case in self.cases)
        mpp, size = recipe.tile.scale
        backbone = f"{'frozen' if recipe.model.frozen else 'fine-tuned'} {recipe.model.backbone}"
        validation = len(first.validation) or "inner folds for"
        cap = recipe.train.max_tiles_per_case
        return {
            "Cases": f"{len(self.cases)}: "
            + ", ".join(f"{k} {n}" for k, n in sorted(sizes.items())),
            "Tiles": f"about {self.costs.tiles:,}"
            + ("" if self.given else f" of {size} px at {mpp:g} µm/px")
            + (f"; at most {cap} per case in fitting" if cap else ""),
            "Model": f"{self.given or backbone}, with {recipe.model.pooling} pooling",
            "Split": f"{len(self.splits)} x ({len(first.train)} training, {validation} validation, "
            f"{len(first.test)} test cases)" + ("; LEAKS" if recipe.split.leaks else ""),
            "Estimate": str(self.costs),
        }


def make_plan(
    sheet: PathLike,
    recipe: Recipe,
    space: Workspace,
    *,
    mpp: float | None,
    label_column: str | None,
    rows_are_patients: bool,
) -> Plan:
    """Raises one error that lists every problem."""
    problems: list[str] = []

    @contextmanager
    def collecting(about: PathLike = "") -> Iterator[None]:
        try:
            yield
        except SlideError as error:
            problems.append(f"{about}: {error}.")
        except InputError as error:
            problems.extend(f"{about}: {text}" if about else text for text in error.problems)

    cases = read_labelled(
        sheet, problems, mpp=mpp, label_column=label_column, rows_are_patients=rows_are_patients
    )
    sources = list(dict.fromkeys(source for case in cases for source in case.sources))
    headers = read_headers(sources, recipe.tile, space)
    recipe = _settled(recipe, cases, list(headers.values()))
    for source, header in headers.items():
        with collecting(source.path):
            if isinstance(header, SlideError):
                raise header
            if isinstance(header, Extent):
                require_fine_enough(header.mpp, recipe.tile)
    problems += find_copies(cases, space.cache)
    labelled = [case for case in cases if case.label]
    given = weights = None
    with collecting():
        given = _given_features(headers, recipe)
    with collecting(sheet):
        splits = make_splits(labelled, recipe.split, recipe.seed)
    with collecting():
        rule = _rule(recipe, sorted({case.label for case in labelled}))
    with collecting():
        reading = Reading.of(recipe.tile)
    with collecting():
        weights = None if any(s.is_features for s in sources) else find_weights(recipe.model)
    refuse(problems)
    costs = estimate(recipe, list(headers.values()), splits)
    if not space.on_gpu and not space.jobs.scheduler:
        require_memory(recipe, costs)
    notes = [
        f"{source.path}: {note}"
        for source, header in headers.items()
        for note in (header.notes if isinstance(header, Extent) else ())
    ]
    return Plan(recipe, cases, splits, rule, reading, weights, given, costs, notes)


def _settled(recipe: Recipe, cases: Sequence[Case], headers: Sequence[Header]) -> SettledRecipe:
    split, train = recipe.split, recipe.train
    if split.folds == "auto":
        small = len(cases) <= _SMALL_COHORT[recipe.model.frozen]
        split = split.changed(folds=_FOLDS if small else 1)
    if split.validation == "auto" and not recipe.linear_probe:
        split = split.changed(validation=0.15)
    if train.max_tiles_per_case == "auto":
        cap = min(1000, max(16, _TRAINING_TILES // max(1, len(cases))))
        train = train.changed(max_tiles_per_case=cap if recipe.model.pooling == "vote" else None)
    return settle(
        settle_scale(recipe, headers),
        SettledRecipe,
        split=split.model_dump(),
        train=train.model_dump(),
    )


def _given_features(headers: dict[Source, Header], recipe: Recipe) -> FeatureKind | None:
    kinds: dict[FeatureKind | str, Path] = {}
    for source, header in headers.items():
        if not isinstance(header, SlideError):
            kinds.setdefault("pixels" if isinstance(header, Extent) else header[0], source.path)
    if len(kinds) > 1:
        found = "; ".join(f"{path} holds {kind}" for kind, path in kinds.items())
        raise InputError(f"The rows are mixed: {found}. Give slides, or features from one encoder.")
    kind = next(iter(kinds), "pixels")
    if isinstance(kind, str):
        return None
    if not recipe.model.frozen:
        raise InputError(
            f"{kinds[kind]}: holds features, and this recipe fine-tunes on pixels. "
            "Give slides, or use the recipe default or dlbcl-mil."
        )
    return kind


def _rule(recipe: Recipe, labels: list[str]) -> Rule:
    settings = recipe.decision
    known = {fold_text(label): label for label in labels}
    merged = [(name, to) for to, names in settings.merge.items() for name in names]
    uses = Counter(fold_text(name) for name, _ in merged)
    problems = [
        f"decision.merge: {name!r} is named twice, or is not a class. Use: {', '.join(labels)}."
        for name, _ in merged
        if fold_text(name) not in known or uses[fold_text(name)] > 1
    ]
    target = {fold_text(name): known.get(fold_text(to), to) for name, to in merged}
    reported_as = {label: target.get(key, label) for key, label in known.items()}
    reported = {fold_text(name): name for name in reported_as.values()}
    if len(reported) < 2 <= len(labels):
        problems.append("decision.merge leaves one class. Merge fewer.")
    triage = settings.triage_class and reported.get(fold_text(settings.triage_class))
    if settings.triage_class and not triage:
        problems.append(
            f"decision.triage_class: {settings.triage_class!r} is not a class. "
            f"Use one of: {', '.join(reported.values())}."
        )
    refuse(problems)
    return Rule(pooling=recipe.model.pooling, reported_as=reported_as, triage_class=triage)
