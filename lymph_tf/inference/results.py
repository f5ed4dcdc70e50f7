"""What a model says of one case."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.extraction.extracted import ExtractedCase, ExtractedSlide, KeptTile
from lymph_tf.model.decision import Opinion, differential, needs_triage
from lymph_tf.model.pooling import POOLINGS
from lymph_tf.model.pooling.protocol import Pooled, Pooling
from lymph_tf.model.rule import Rule
from lymph_tf.slides.filters.quality import Verdict


@dataclass(frozen=True)
class SlideResult:
    """What the model makes of one slide on its own."""

    slide: ExtractedSlide
    opinion: Opinion | None = None  # None if it has no tile
    objection: str = ""  # why it sends its case to review, if it does


@dataclass(frozen=True)
class CaseResult:
    case: ExtractedCase
    rule: Rule
    reasons: list[str]  # for review; a case with none is called
    opinion: Opinion | None = None  # None if it has no tile to score
    slides: list[SlideResult] = field(default_factory=list)  # one for each readable slide

    @property
    def pooled(self) -> Pooled | None:
        return self.opinion.pooled if self.opinion else None

    @property
    def strangeness(self) -> float | None:
        return self.opinion.strangeness if self.opinion else None

    @property
    def familiar(self) -> Array:
        """For each kept tile, whether it is like the training tissue."""
        return self.opinion.familiar if self.opinion else np.zeros(0, bool)

    @property
    def differential(self) -> list[str]:
        """The classes that cannot be ruled out, likeliest first."""
        return differential(self.pooled, self.rule) if self.pooled else []

    @property
    def status(self) -> Literal["called", "review", "failed"]:
        if not self.case.readable:
            return "failed"
        return "review" if self.reasons else "called"

    @property
    def pooling(self) -> Pooling:
        return POOLINGS[self.rule.pooling]

    @property
    def leading(self) -> str:
        """The class with most support, called or not; empty if nothing was scored."""
        return self.rule.classes[self.pooled.winner] if self.pooled else ""

    def tile_columns(self) -> dict[str, Array]:
        """Return each kept tile's scores, by their names in `tiles.parquet`."""
        classes, prefix = self.rule.classes, self.pooling.wording.tile_column
        scores = self.pooled.tile_scores if self.pooled else np.zeros((0, len(classes)))
        return {f"{prefix}_{name}": scores[:, number] for number, name in enumerate(classes)}

    def tile_classes(self) -> Array:
        """Return the number of the class that each kept tile is shown as."""
        return self.pooled.tile_classes if self.pooled else np.zeros(0, int)

    def telling_tiles(self, count: int) -> list[KeptTile]:
        """Return the tiles that add most to the leading class."""
        numbers = self.pooled.ranking()[:count].tolist() if self.pooled else []
        return [self.case.tile(number) for number in numbers]

    def row(self) -> dict[str, Any]:
        """Return its row of `cases.csv`."""
        counts = self.case.counts()
        row: dict[str, Any] = {
            "case_id": self.case.id,
            "status": self.status,
            "prediction": self.leading if self.status == "called" else "",
            "reason": "; ".join(self.reasons),
            "n_tiles": counts[Verdict.KEPT],
        }
        pooled = self.pooled
        row |= self._by_class("p", pooled.probabilities if pooled else None)
        if self.pooling.has_votes:
            row |= self._by_class("votes", pooled.votes if pooled else None)
        if self.rule.triage_class:
            row["triage"] = not pooled or needs_triage(pooled, self.rule)
        row["n_tiles_unread"] = counts[Verdict.NOT_DRAWN]
        row["n_tiles_corrupt"] = counts[Verdict.CORRUPT]
        bound = self.rule.bound
        return row | {
            "leading": self.leading,
            "differential": " | ".join(self.differential),
            "confidence": float(pooled.support[pooled.winner]) if pooled else None,
            "familiar_share": self.opinion.familiar_share if self.opinion else None,
            "error_bound": bound.upper if bound and bound.holds else None,
        }

    def slide_rows(self) -> list[dict[str, Any]]:
        """Return its rows of `slide_scores.csv`."""
        rows = []
        for result in self.slides:
            opinion, source = result.opinion, result.slide.source
            row = {
                "case_id": self.case.id,
                "path": str(source.path),
                "region": source.region or "",
                "n_tiles": len(result.slide.kept),
                "leading": self.rule.classes[opinion.pooled.winner] if opinion else "",
                "familiar_share": opinion.familiar_share if opinion else None,
                "reason": result.objection,
            }
            rows.append(
                row | self._by_class("p", opinion.pooled.probabilities if opinion else None)
            )
        return rows

    def _by_class(self, prefix: str, values: Array | None) -> dict[str, float | None]:
        names = [f"{prefix}_{name}" for name in self.rule.classes]
        if values is None:
            return dict.fromkeys(names)
        return dict(zip(names, values.tolist(), strict=True))
