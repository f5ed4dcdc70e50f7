"""Everything that is known about one case."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.model.rule import Pooled, Rule, needs_triage
from lymph_tf.settings.settled import SettledTiles
from lymph_tf.slides.filters.quality import Verdict
from lymph_tf.slides.readers.slide import Pixels
from lymph_tf.slides.source import Source
from lymph_tf.slides.tiles.survey import Survey, Tiles, new_tiles
from lymph_tf.slides.tiles.tiler import read_again


@dataclass(frozen=True)
class SlideFindings:
    source: Source
    name: str  # for its output files
    survey: Survey | None
    error: str = ""

    @cached_property
    def kept(self) -> Tiles:
        return self.survey.kept if self.survey else new_tiles(0)

    @cached_property
    def paths(self) -> list[Path]:
        return self.survey.paths(self.source.path) if self.survey else []

    def counts(self) -> dict[Verdict, int]:
        return self.survey.counts() if self.survey else dict.fromkeys(Verdict, 0)


class Place(NamedTuple):
    """One kept tile."""

    slide: SlideFindings
    record: Any

    def pixels(self, mpp: float, settings: SettledTiles) -> Pixels:
        assert self.slide.survey
        return read_again(self.slide.source, self.slide.survey, self.record, mpp, settings)

    def row(self) -> dict[str, Any]:
        box = zip(("x", "y", "width", "height"), self.record["place"].tolist(), strict=True)
        return {"path": str(self.slide.paths[self.record["file"]]), **dict(box)}


@dataclass(frozen=True)
class Findings:
    case_id: str
    slides: list[SlideFindings]
    rule: Rule | None = None  # None before any model has seen the case
    pooled: Pooled | None = None
    strangeness: float | None = None
    reasons: list[str] = field(default_factory=list)
    failed: bool = False

    @property
    def status(self) -> str:
        return "failed" if self.failed else "review" if self.reasons else "called"

    @property
    def classes(self) -> list[str]:
        return self.rule.classes if self.rule else []

    @property
    def leader(self) -> str:
        return self.classes[self.pooled.winner] if self.pooled else ""

    @property
    def score_columns(self) -> list[str]:
        prefix = "attention" if self.rule and self.rule.pooling == "attention" else "p"
        return [f"{prefix}_{name}" for name in self.classes]

    @property
    def lost(self) -> list[str]:
        return [f"{slide.source.path.name}: {slide.error}" for slide in self.slides if slide.error]

    @property
    def notes(self) -> list[str]:
        return [
            f"{s.source.path.name}: {n}" for s in self.slides if s.survey for n in s.survey.notes
        ]

    @property
    def colour(self) -> list[float]:
        """The mean RGB of the kept tiles; zeros if there are none."""
        colours = np.concatenate([s.kept["colour"] for s in self.slides] or [np.zeros((0, 3))])
        return [round(float(total) / max(1, len(colours)), 2) for total in colours.sum(axis=0)]

    def counts(self) -> dict[Verdict, int]:
        every = [slide.counts() for slide in self.slides]
        return {verdict: sum(counts[verdict] for counts in every) for verdict in Verdict}

    def per_slide(self) -> Iterator[tuple[SlideFindings, Array]]:
        """Each slide that was read, with one row of scores for each of its kept tiles."""
        start = 0
        for slide in (slide for slide in self.slides if slide.survey):
            end = start + len(slide.kept)
            scores = self.pooled.per_tile[start:end] if self.pooled else None
            yield slide, np.zeros((end - start, len(self.classes))) if scores is None else scores
            start = end

    def place(self, number: int) -> Place:
        for slide in self.slides:
            if number < len(slide.kept):
                return Place(slide, slide.kept[number])
            number -= len(slide.kept)
        raise IndexError(number)

    def row(self) -> dict[str, Any]:
        """Its row of `cases.csv`."""
        assert self.rule
        pooled, counts = self.pooled, self.counts()
        row: dict[str, Any] = {
            "case_id": self.case_id,
            "status": self.status,
            "prediction": self.leader if self.status == "called" else "",
            "reason": "; ".join(self.reasons),
            "n_tiles": counts[Verdict.KEPT],
        }
        columns = {"p": pooled.probabilities if pooled else None}
        if self.rule.pooling == "vote":
            columns["votes"] = pooled.votes if pooled else None
        for prefix, values in columns.items():
            for number, name in enumerate(self.classes):
                row[f"{prefix}_{name}"] = None if values is None else float(values[number])
        if self.rule.triage_class:
            row["triage"] = not pooled or needs_triage(pooled, self.rule)
        return row | {
            "n_tiles_unread": counts[Verdict.NOT_DRAWN],
            "n_tiles_corrupt": counts[Verdict.CORRUPT],
        }
