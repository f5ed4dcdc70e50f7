"""What a model said of a case, in the words that its page and the workbench both show."""

import math
from dataclasses import dataclass, field

from lymph_tf.inference.results import CaseResult, SlideResult
from lymph_tf.model import decision
from lymph_tf.model.bundle import Bundle
from lymph_tf.model.pooling.protocol import Pooled
from lymph_tf.model.rule import ROUNDING
from lymph_tf.report.percentages import percent_beside
from lymph_tf.slides.filters.quality import Verdict

LEAKS = "This model's split leaks: tiles of one patient lay on both sides."
_MOST_NOTES = 20
_TILE_COUNTS = {
    Verdict.KEPT: "Used",
    Verdict.BACKGROUND: "Background",
    Verdict.NOT_DRAWN: "Not read",
}


@dataclass(frozen=True)
class Tested:
    """How a run tested a case."""

    fold: int
    label: str
    is_repeated: bool = False  # whether other folds test it too

    @property
    def suffix(self) -> str:
        """What tells its files from those of its other tests."""
        return f"-fold{self.fold}" if self.is_repeated else ""


@dataclass(frozen=True)
class Reason:
    """Why a case is not called, and what that means for the reader."""

    name: str
    meaning: str = ""


@dataclass(frozen=True)
class ClassScore:
    name: str
    support: float  # the figure that decides
    probability: float


@dataclass(frozen=True)
class SlideAnswer:
    """What the model makes of one slide of several, on its own."""

    title: str
    tiles: int
    leading: str = ""
    support: float = 0.0
    familiar_share: float = 0.0
    objection: str = ""  # why it sends its case to review, if it does


@dataclass(frozen=True)
class Answer:
    """It holds only text and numbers, so it can be stored, and shown without the model."""

    status: str
    leading: str = ""
    grounds: str = ""  # of a call
    reasons: list[Reason] = field(default_factory=list)
    scores: list[ClassScore] = field(default_factory=list)
    support_name: str = "probability"
    threshold: float = 0.0
    differential: list[str] = field(default_factory=list)
    judged: str = ""  # how much of the tissue had a say
    sample: str = ""  # how much was read, if not all was
    slides: list[SlideAnswer] = field(default_factory=list)
    track_record: str = ""
    warnings: list[str] = field(default_factory=list)
    tested: Tested | None = None
    tile_counts: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    model: str = ""

    @property
    def support(self) -> float:
        """The leading class's figure, or 0 if nothing was scored."""
        return max((score.support for score in self.scores), default=0.0)


def describe(result: CaseResult, bundle: Bundle, tested: Tested | None) -> Answer:
    """Put a result into words."""
    pooled, rule = result.pooled, result.rule
    scores = []
    if pooled:
        figures = rule.classes, pooled.support.tolist(), pooled.probabilities.tolist()
        scores = [ClassScore(*row) for row in zip(*figures, strict=True)]
    return Answer(
        status=result.status,
        leading=result.leading,
        grounds=_grounds(result, pooled) if pooled and result.status == "called" else "",
        reasons=[Reason(reason, _meaning(reason, result)) for reason in result.reasons],
        scores=scores,
        support_name=result.pooling.wording.support,
        threshold=rule.case_threshold,
        differential=result.differential if rule.differential_threshold else [],
        judged=_judged(result),
        sample=_sample(result),
        slides=[_slide(own, result) for own in result.slides] if len(result.slides) > 1 else [],
        track_record=rule.promise,
        warnings=[LEAKS] if bundle.facts.recipe.split.leaks else [],
        tested=tested,
        tile_counts={
            _TILE_COUNTS.get(verdict, f"Dropped: {verdict.words}"): count
            for verdict, count in result.case.counts().items()
            if count
        },
        notes=result.case.notes[:_MOST_NOTES],
        model=_about_model(result, bundle),
    )


def _judged(result: CaseResult) -> str:
    tiles, familiar = len(result.familiar), int(result.familiar.sum())
    if not tiles or result.rule.max_tile_distance is None:
        return ""
    if familiar == tiles:
        return "All of the usable tissue was judged."
    if not familiar:
        return "No tile is like the training tissue, so the figures rest on unfamiliar ones."
    return (
        f"{percent_beside(familiar / tiles, 1)} of the usable tissue was judged. Unfamiliar tiles, "
        f"which have no say: {tiles - familiar:,} of {tiles:,}."
    )


def _sample(result: CaseResult) -> str:
    counts = result.case.counts()
    unread = counts[Verdict.NOT_DRAWN]
    if not unread:
        return ""
    tissue = sum(counts.values()) - counts[Verdict.BACKGROUND] - counts[Verdict.OUTSIDE_ANNOTATION]
    share = percent_beside(1 - unread / tissue, 0)
    return f"From a sample: {tissue - unread:,} of {tissue:,} tiles were read ({share})."


def _slide(own: SlideResult, result: CaseResult) -> SlideAnswer:
    title, tiles = own.slide.title, len(own.slide.kept)
    if not own.opinion:
        return SlideAnswer(title, tiles)
    pooled, share = own.opinion.pooled, own.opinion.familiar_share
    leading, support = result.rule.classes[pooled.winner], float(pooled.support[pooled.winner])
    return SlideAnswer(title, tiles, leading, support, share, own.objection)


def _against(value: float, threshold: float) -> tuple[str, str]:
    return percent_beside(value, threshold), percent_beside(threshold, value)


def _grounds(result: CaseResult, pooled: Pooled) -> str:
    has, needs = _against(pooled.support[pooled.winner], result.rule.case_threshold)
    return (
        f"There is enough tissue, it looks like the training cases, and its "
        f"{result.pooling.wording.support} ({has}) reaches the {needs} needed. "
        f"The model knows only {', '.join(result.rule.classes)}."
    )


def _meaning(reason: str, result: CaseResult) -> str:
    pooled, rule = result.pooled, result.rule
    if not pooled:
        return ""
    if reason == decision.UNFAMILIAR:
        return "It is unlike the cases that the model learned from, so do not rely on its figures."
    if reason == decision.TOO_LITTLE:
        return f"Usable tiles: {pooled.has_say.sum()}; needed: {rule.min_tiles}."
    if reason == decision.NO_BOUND:
        return "This model calls no case, however clear."
    if reason in (decision.UNFAMILIAR_SLIDE, decision.SLIDES_DISAGREE):
        return _objections(reason, result)
    if reason == decision.UNSURE:
        return _why_unsure(result, pooled)
    if rule.triage_class and reason == f"possible {rule.triage_class}":
        support = pooled.support[rule.classes.index(rule.triage_class)]
        has, needs = _against(support, rule.triage_threshold)
        return f"Its {result.pooling.wording.support} is {has}; {needs} is enough for triage."
    return ""


def _objections(reason: str, result: CaseResult) -> str:
    slides = [_slide(own, result) for own in result.slides if own.objection == reason]
    if reason == decision.UNFAMILIAR_SLIDE:
        titles = ", ".join(slide.title for slide in slides)
        return f"Most of {titles} is unlike the training tissue, and may be another disease."
    views = "; ".join(f"{slide.title} says {slide.leading}" for slide in slides)
    return f"The case leads with {result.leading}, but {views}. Look for a transformation."


def _why_unsure(result: CaseResult, pooled: Pooled) -> str:
    rule, figure = result.rule, result.pooling.wording.support
    if not rule.beats_chance:
        return "This model calls no case, however clear."
    support = pooled.support[pooled.winner]
    has, needs = _against(support, rule.case_threshold)
    if support >= rule.case_threshold - ROUNDING:
        return f"Two classes tie, each with a {figure} of {has}."
    return f"The {figure} for {result.leading} is {has}; a call needs {needs}."


def _about_model(result: CaseResult, bundle: Bundle) -> str:
    rule, tile = result.rule, bundle.facts.recipe.tile
    sentences = [f"{bundle.name}, trained on {bundle.facts.cases} cases."]
    if bundle.encoder:
        width = f"{tile.scale.microns:.0f} µm wide"
        sentences.append(f"Tiles are {width} ({tile.size} px at {tile.mpp} µm/px).")
    if rule.patch_threshold and result.pooling.wording.support_column == "votes":
        sentences.append(f"Tiles under {rule.patch_threshold:.0%} do not vote.")
    if result.strangeness is not None and rule.max_strangeness is not None:
        times = math.exp(min(result.strangeness - rule.max_strangeness, 20))
        sentences.append(f"Distance from the training tissue: {times:.2f} times the limit.")
    return " ".join(sentences)
