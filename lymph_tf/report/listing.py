"""The outputs of `tile` and `embed`: a file and a preview for each slide, and the tables."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lymph_tf.extraction.extracted import ExtractedCase, ExtractedSlide
from lymph_tf.report.overlays import preview
from lymph_tf.report.pages import write_page
from lymph_tf.report.tables import write_csv
from lymph_tf.report.tile_table import TilePart
from lymph_tf.settings.settled import SettledTiles
from lymph_tf.slides.features import FeatureKind, describe_features
from lymph_tf.slides.filters.quality import Verdict
from lymph_tf.slides.tiles.survey import to_jpeg
from lymph_tf.store.names import case_file_name

_COUNTED = {verdict: verdict.name.lower() for verdict in Verdict if verdict != Verdict.NOT_DRAWN}


@dataclass(frozen=True)
class ListedCase:
    row: dict[str, Any]  # of cases.csv
    slides: list[dict[str, Any]]  # rows of counts.csv
    notes: list[str]
    failures: list[str]


@dataclass(frozen=True)
class Listing:
    staged: Path
    settings: SettledTiles
    kind: FeatureKind | None  # None for tiles
    shards: bool = False

    def write_case(self, case: ExtractedCase) -> ListedCase:
        """Copy a case's shards or features out of the cache, and draw their previews."""
        for slide in case.readable:
            self._file("previews", f"{slide.name}.jpg").write_bytes(to_jpeg(preview(slide.survey)))
            if self.kind:
                target = shutil.copyfile(slide.features, self._file("features", f"{slide.name}.h5"))
                describe_features(target, slide.survey, self.kind, self.settings.size)
            elif self.shards:
                shutil.copyfile(slide.shard, self._file("shards", f"{slide.name}.tfrecord"))
        TilePart.of(case, self.settings, {}).put(self.staged, case_file_name(case.id))
        done = "embedded" if self.kind else "tiled"
        n_tiles = case.counts()[Verdict.KEPT]
        why_empty = [] if n_tiles else case.notes
        row = {
            "case_id": case.id,
            "status": done if case.readable else "failed",
            "reason": "; ".join(case.failures + why_empty),
            "n_tiles": n_tiles,
        }
        slides = [_counts_row(case.id, slide) for slide in case.slides]
        return ListedCase(row, slides, case.notes, case.failures)

    def write_tables(self, cases: Sequence[ListedCase], notes: Sequence[str]) -> None:
        """Write the CSV tables and the page of the whole batch."""
        slides = [slide for case in cases for slide in case.slides]
        write_csv(self.staged / "cases.csv", (case.row for case in cases))
        write_csv(self.staged / "counts.csv", slides)
        write_page(
            self.staged / "report/index.html",
            "slides.html",
            title="Features" if self.kind else "Tiles",
            settings=self.settings,
            rows=slides,
            columns=[c for c in _COUNTED.values() if c == "kept" or any(s[c] for s in slides)],
            notes=notes,
        )

    def _file(self, folder: str, name: str) -> Path:
        (self.staged / folder).mkdir(exist_ok=True)
        return self.staged / folder / name


def _counts_row(case_id: str, slide: ExtractedSlide) -> dict[str, Any]:
    counts = slide.counts()
    row = {
        "case_id": case_id,
        "path": str(slide.source.path),
        "name": slide.name,
        "reason": slide.error,
    }
    return row | {column: counts[verdict] for verdict, column in _COUNTED.items()}
