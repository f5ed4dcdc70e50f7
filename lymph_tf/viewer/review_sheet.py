"""Turns reviews into a label sheet, with each outline in a file that the sheet names."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lymph_tf.cohort.cases import REVIEWED_AT
from lymph_tf.cohort.spelling import fold_text
from lymph_tf.errors import SlideError
from lymph_tf.report.slide_record import SlideRecord, StoredFile
from lymph_tf.slides.readers.formats import open_slide
from lymph_tf.store.atomic import writing
from lymph_tf.store.cache import key_of
from lymph_tf.store.names import case_file_name
from lymph_tf.viewer.cases import StoredCase
from lymph_tf.viewer.finder import Finder
from lymph_tf.viewer.history import History, covers, is_same_tissue, slides_of
from lymph_tf.viewer.pictures import outline_of
from lymph_tf.viewer.review_store import Review, Ring

if TYPE_CHECKING:
    from shapely.geometry.base import BaseGeometry

CANNOT_TELL = "cannot tell"
COLUMNS = ("case_id", "path", "label", "mpp", "regions", "region", "slide", "site")
COLUMNS_ABOUT = ("reviewer", REVIEWED_AT, "comment")
_TUMOUR = {"name": "Tumor", "color": [200, 0, 0]}  # QuPath's own class


class _LeftOutError(Exception):
    """Says why a reviewed case gets no label."""


@dataclass
class LabelSheet:
    rows: list[dict[str, Any]] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # a message for each case

    @property
    def cases(self) -> int:
        return len({row["case_id"] for row in self.rows})

    @property
    def columns(self) -> list[str]:
        used = [c for c in COLUMNS if c in COLUMNS[:3] or any(row[c] for row in self.rows)]
        return [*used, *COLUMNS_ABOUT]


@dataclass(frozen=True)
class _ReviewedCase:
    id: str
    slides: list[SlideRecord]
    reviews: list[Review]  # the oldest first
    site: str = ""


def label_sheet(
    cases: Iterable[StoredCase],
    history: History,
    finder: Finder,
    outlines: Path,
    reviewer: str | None = None,
) -> LabelSheet:
    """Label each reviewed case, and write the outlines that were drawn into `outlines`."""
    sheet = LabelSheet()
    for case in _reviewed_cases(cases, history, reviewer):
        try:
            sheet.rows += _rows(case, finder, outlines)
        except (_LeftOutError, SlideError) as error:
            sheet.left_out.append(f"{case.id}: {error}")
    return sheet


def history_rows(reviews: Iterable[Review]) -> list[dict[str, Any]]:
    """List every entry, with what the model said when it was made."""
    return [
        {
            "number": review.number,
            "case_id": review.case_id,
            "reviewer": review.reviewer,
            "reviewed_at": review.time,
            "diagnosis": review.diagnosis or CANNOT_TELL,
            "comment": review.comment,
            "blind": review.blind,
            "model_leading": review.model_leading,
            "model_status": review.model_status,
            "outlines": sum(len(reviewed.outlines) for reviewed in review.slides),
        }
        for review in reviews
    ]


def _reviewed_cases(
    cases: Iterable[StoredCase], history: History, reviewer: str | None
) -> list[_ReviewedCase]:
    """List the batch's reviewed cases, and then those whose slides have left the batch."""
    wanted = {review.number: review for review in history.by(reviewer)}
    found, placed, ids = [], set(), set()
    for case in cases:
        slides = history.slides(case.record)
        ids.add(case.record.id)
        if reviews := [r for r in history.touching(slides) if r.number in wanted]:
            found.append(_ReviewedCase(case.record.id, slides, reviews, case.site))
            placed |= {review.number for review in reviews}
    departed = defaultdict(list)
    for review in wanted.values():
        if review.number not in placed:
            departed[review.case_id].append(review)
    labelled = {case.id for case in found}
    for case_id, reviews in departed.items():
        if case_id not in ids:
            found.append(_ReviewedCase(case_id, slides_of(reviews[-1]), reviews))
        elif case_id not in labelled:  # its id has passed to other slides, as after a mix-up
            found.append(_ReviewedCase(case_id, [], reviews))
    return sorted(found, key=lambda case: case.id)


def _verdicts(case: _ReviewedCase) -> list[Review]:
    """Return each reviewer's last word, the oldest first, if they agree on a diagnosis."""
    last = {}
    for review in case.reviews:
        if covers([slide for slide in slides_of(review) if not slide.error], case.slides):
            last[fold_text(review.reviewer)] = review
    if not last:
        raise _LeftOutError("it was reviewed with slides that it no longer has. Review it again")
    verdicts = sorted((r for r in last.values() if r.diagnosis), key=lambda r: r.number)
    if not verdicts:
        raise _LeftOutError(f"the verdict is “{CANNOT_TELL}”")
    if len({fold_text(review.diagnosis) for review in verdicts}) > 1:
        views = "; ".join(f"{review.reviewer}: {review.diagnosis}" for review in verdicts)
        raise _LeftOutError(f"its reviewers disagree ({views}). Settle it, or give --reviewer")
    return verdicts


def _rows(case: _ReviewedCase, finder: Finder, outlines: Path) -> list[dict[str, Any]]:
    verdicts = _verdicts(case)
    about = {
        "case_id": case.id,
        "label": verdicts[-1].diagnosis,
        "site": case.site,
        "reviewer": ", ".join(review.reviewer for review in verdicts),
        REVIEWED_AT: verdicts[-1].time,
        "comment": " | ".join(" ".join(r.comment.split()) for r in verdicts if r.comment),
    }
    rows = []
    for slide in case.slides:
        seen = [own for r in verdicts for own in r.slides if is_same_tissue(own.slide, slide)]
        if slide.error or not seen:
            continue
        path, drawn = finder.find(slide.file), [own.outlines for own in seen if own.outlines]
        regions = _regions(case.id, slide, path, drawn[-1] if drawn else [], outlines)
        row = {"path": str(path), "mpp": _mpp(slide, path), "regions": str(regions or "")}
        row |= {"region": slide.region or "", "slide": _picture(slide.picture, finder)}
        rows.append(about | row)
    if not rows:
        raise _LeftOutError("none of its reviewed slides could be read")
    return rows


def _picture(stored: StoredFile | None, finder: Finder) -> str:
    try:
        return str(finder.find(stored)) if stored else ""
    except SlideError:  # a model is trained on the features alone
        return ""


def _mpp(slide: SlideRecord, path: Path) -> float | str:
    """Give the pixel size that the slide was read at, if its file alone would not."""
    if slide.mpp or not slide.fallback_mpp:
        return slide.mpp or ""
    if slide.source.is_features:
        return slide.fallback_mpp
    with open_slide(path / slide.patches[0] if slide.patches else path) as opened:
        stated = opened.mpp
        return "" if slide.source.scale_of(opened, []) == stated else slide.fallback_mpp


def _regions(
    case_id: str, slide: SlideRecord, path: Path, drawn: Sequence[Ring], folder: Path
) -> Path | None:
    """Name the annotations that a row needs, and write them if no file holds them."""
    import shapely

    earlier = outline_of(slide)
    if not drawn and (earlier is None or (slide.regions and slide.regions.is_file())):
        return slide.regions
    area = earlier
    if drawn:
        area = tumour_area(drawn, earlier if slide.is_core else None)
    with open_slide(path) as opened:  # QuPath measures from the corner of the scanned area
        area = shapely.transform(area, lambda points: (points - opened.bounds[:2]).round(2))
    properties: dict[str, Any] = {"objectType": "annotation", "name": slide.region or ""}
    if drawn:
        properties["classification"] = _TUMOUR
    geometry = json.loads(shapely.to_geojson(area))
    feature = {"type": "Feature", "geometry": geometry, "properties": properties}
    text = json.dumps({"type": "FeatureCollection", "features": [feature]})
    # Named by its content, so that a sheet that was made earlier keeps its own outlines.
    target = folder / f"{case_file_name(case_id)}-{key_of(text)[:8]}.geojson"
    if not target.exists():
        with writing(target) as partial:
            partial.write_text(text)
    return target


def tumour_area(rings: Sequence[Ring], core: "BaseGeometry | None") -> "BaseGeometry":
    """Join outlines into one area, cut to their core so that they hold no other patient's."""
    import shapely

    from lymph_tf.slides.annotations.drawing import untangled

    area = shapely.union_all([untangled(shapely.Polygon(ring)) for ring in rings])
    if core is not None:
        area &= core
    return shapely.MultiPolygon([part for part in shapely.get_parts(area) if part.area])
