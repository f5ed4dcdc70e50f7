"""A plan's slides, extracted once for all of its folds."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from lymph_tf.cohort.examples import Example
from lymph_tf.cohort.splits import Split
from lymph_tf.errors import refuse
from lymph_tf.extraction.encoders import frozen_encoder
from lymph_tf.extraction.extract import Embedding, View, make_features, make_shards
from lymph_tf.extraction.extracted import ExtractedCase, ExtractedSlide, ExtractedSlides
from lymph_tf.extraction.fingerprints import Fingerprints
from lymph_tf.extraction.samples import FixedSize, Sampler
from lymph_tf.inference.tile_filter import embedding_of
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.familiarity import TILES_PER_CASE
from lymph_tf.model.seen_cases import CaseMarks
from lymph_tf.slides.source import Source
from lymph_tf.slides.tiles.survey import Survey
from lymph_tf.training.plan import Plan
from lymph_tf.training.sampling import GLANCE


@dataclass(frozen=True)
class ExtractedCohort:
    plan: Plan
    embedding: Embedding | None  # None if the slides are shards, for fine-tuning
    slides: ExtractedSlides
    tile_counts: dict[Source, int]
    sizes: dict[str, int]  # the tiles asked of each sampled case
    views: tuple[ExtractedSlides, ...] = ()  # augmented copies of the training cases

    @property
    def fingerprints(self) -> Fingerprints:
        return {source: slide.fingerprint for source, slide in self.slides.items()}

    def usable(self, case_id: str) -> list[Source]:
        """Return those rows of a case that have a tile."""
        return [source for source in self.plan.case(case_id).sources if self.tile_counts[source]]

    def examples(self, case_ids: Sequence[str], with_views: bool = False) -> tuple[Example, ...]:
        """Return the cases that have a tile, as the fitting code takes them."""
        examples = []
        for case_id in filter(self.usable, case_ids):
            sources = self.usable(case_id)
            views = self.views if with_views else ()
            examples.append(
                Example(
                    label=self._labels.index(self.plan.case(case_id).label),
                    tiles=sum(self.tile_counts[source] for source in sources),
                    files=self._files([self.slides[source] for source in sources]),
                    views=tuple(self._files([view[s] for s in sources]) for view in views),
                    site=self.plan.case(case_id).site,
                    is_seen=case_id in self.plan.splitting.seen,
                )
            )
        return tuple(examples)

    def marks(self, case_ids: Sequence[str]) -> Iterator[CaseMarks]:
        """Yield what a model will know each of these cases by."""
        for case_id in case_ids:
            # Copies, so that their surveys are freed with them.
            slides = tuple(replace(self.slides[s]) for s in self.plan.case(case_id).sources)
            yield ExtractedCase(case_id, slides).marks()

    def embedded(self, embedding: Embedding, split: Split, space: Workspace) -> "ExtractedCohort":
        """Return the cohort as features from one fold's fine-tuned encoder."""
        sizes = dict.fromkeys(self.sizes, GLANCE)
        sizes |= {c: min(self.sizes[c], TILES_PER_CASE) for c in split.train if c in sizes}
        sizes |= {c: self.sizes[c] for c in split.validation if c in sizes}
        return _read(self.plan, self.fingerprints, embedding, sizes, space)

    def grown(self, case_ids: Iterable[str], size: int, space: Workspace) -> "ExtractedCohort":
        """Return the cohort with larger samples of these cases."""
        sizes = self.sizes | {case_id: size for case_id in case_ids if case_id in self.sizes}
        return _with_views(_read(self.plan, self.fingerprints, self.embedding, sizes, space), space)

    def read_as(self, slides: ExtractedSlides) -> "ExtractedCohort":
        """Return the cohort with other samples, in which a slide may gain tiles, or fail."""
        counts = {s: _count_tiles(slide) for s, slide in slides.items() if slide != self.slides[s]}
        return replace(self, slides=slides, tile_counts=self.tile_counts | counts)

    @cached_property
    def _labels(self) -> list[str]:
        return list(self.plan.rule.reported_as)

    def _files(self, slides: Sequence[ExtractedSlide]) -> tuple[Path, ...]:
        refuse(f"{slide.source.path}: {slide.error}." for slide in slides if slide.error)
        return tuple(slide.features if self.embedding else slide.shard for slide in slides)


def extract_cohort(plan: Plan, fingerprints: Fingerprints, space: Workspace) -> ExtractedCohort:
    """Embed the slides with a frozen encoder, or write their shards for fine-tuning."""
    embedding = None
    if plan.received:
        embedding = embedding_of(plan.received)
    elif plan.given:
        embedding = Embedding(plan.tiling, None, plan.given)
    elif plan.recipe.model.frozen:
        embedding = Embedding(plan.tiling, *frozen_encoder(plan.recipe, space))
    fitted = {case_id for split in plan.fitted_splits for case_id in split.train + split.validation}
    sizes = {
        c: plan.sampling.sizes[0] if c in fitted else GLANCE for c in sorted(plan.sampling.cases)
    }
    cohort = _read(plan, fingerprints, embedding, sizes, space)
    _require_tiles(cohort)
    return _with_views(cohort, space)


def _read(
    plan: Plan,
    fingerprints: Fingerprints,
    embedding: Embedding | None,
    sizes: dict[str, int],
    space: Workspace,
) -> ExtractedCohort:
    slides = _read_slides(plan, fingerprints, embedding, sizes, space)
    counts = {source: _count_tiles(slide) for source, slide in slides.items()}
    return ExtractedCohort(plan, embedding, slides, counts, sizes)


def _read_slides(
    plan: Plan,
    fingerprints: Fingerprints,
    embedding: Embedding | None,
    sizes: dict[str, int],
    space: Workspace,
) -> ExtractedSlides:
    """Read a sample of each case in `sizes`, and the other rows of `fingerprints` whole."""
    sampler = Sampler(plan.tiling, embedding, plan.recipe.seed, fingerprints, space)
    cases = [(plan.case(case_id), FixedSize(size)) for case_id, size in sizes.items()]
    slides = sampler.sample(cases, "Reading a sample")
    whole = {source: own for source, own in fingerprints.items() if source not in slides}
    if embedding:
        return slides | make_features(whole, embedding, space)
    return slides | make_shards(whole, plan.tiling, space)


def _count_tiles(slide: ExtractedSlide) -> int:
    # Not through `slide.survey`, which would keep every slide's overview in memory.
    return 0 if slide.error else len(Survey.load(slide.folder).kept)


def _with_views(cohort: ExtractedCohort, space: Workspace) -> ExtractedCohort:
    """Embed augmented copies of the same tiles, for the cases that some fold trains on."""
    plan, embedding, recipe = cohort.plan, cohort.embedding, cohort.plan.recipe
    if not embedding or not embedding.encoder or not recipe.train.views:
        return cohort
    trained_on = sorted({case_id for split in plan.fitted_splits for case_id in split.train})
    sources = [source for case_id in trained_on for source in plan.case(case_id).sources]
    fingerprints = {source: cohort.slides[source].fingerprint for source in sources}
    sizes = {case_id: cohort.sizes[case_id] for case_id in trained_on if case_id in cohort.sizes}
    views = [View(recipe.train.augment, recipe.seed, n + 1) for n in range(recipe.train.views)]
    read = [
        _read_slides(plan, fingerprints, replace(embedding, view=v), sizes, space) for v in views
    ]
    return replace(cohort, views=tuple(read))


def _require_tiles(cohort: ExtractedCohort) -> None:
    problems = [
        f"Too few cases with usable tiles are left for {name}. `lymph-tf tile` shows why tiles "
        "are dropped; check tile.mpp, tile.size and the filters."
        for split in cohort.plan.fitted_splits
        for name in _short_of_cases(cohort, split)
    ]
    if problems:
        failed = [slide for slide in cohort.slides.values() if slide.error]
        refuse(problems + [f"{slide.source.path}: {slide.error}." for slide in failed])


def _short_of_cases(cohort: ExtractedCohort, split: Split) -> list[str]:
    labels = [cohort.plan.case(case_id).label for case_id in filter(cohort.usable, split.train)]
    needed = 1 if split.validation else 2  # inner folds must leave one case to train on
    short = [f"class {c!r}" for c in cohort.plan.rule.reported_as if labels.count(c) < needed]
    if split.validation and not any(map(cohort.usable, split.validation)):
        short.append("validation")
    return short
