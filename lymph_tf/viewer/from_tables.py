"""Cases of a folder that version 0.1.0 wrote, pieced together from its tables and pages."""

import html
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lymph_tf.errors import InputError
from lymph_tf.model.pooling import POOLINGS
from lymph_tf.report.answer import Answer, ClassScore, Reason, Tested
from lymph_tf.report.case_record import EVIDENCE_TILES, CaseRecord, EvidenceTile, SlideMap
from lymph_tf.report.layers import TileMarks, score_layers
from lymph_tf.report.slide_record import SlideRecord, StoredFile
from lymph_tf.report.tables import TILES, read_csv
from lymph_tf.slides.filters.quality import Verdict
from lymph_tf.slides.tiles.survey import new_tiles
from lymph_tf.store.names import case_file_name, distinct_titles

if TYPE_CHECKING:
    import pandas as pd

_BOX = ["x", "y", "width", "height"]
# The tables hold neither the tiles' size in microns nor a core's name, but each page does.
_TILE_SCALE = re.compile(r"µm wide \((\d+) px at ([\d.]+) µm/px\)")
_CAPTION = re.compile(r"</div>\n<figcaption>([^<]*)</figcaption>")
_NO_BOUND = "This model has no bound on its wrong calls, as lymph-tf 0.1.0 trained it."
_NOTE = (
    "Version 0.1.0 stored this case without its dropped tiles, its annotations or a hash of its "
    "slides, so a slide that has been replaced since is not noticed"
)


def cases_from_tables(folder: Path) -> Iterator[tuple[CaseRecord, Callable[[int], SlideMap]]]:
    """Yield each case's record, with a function that gives the map of one of its slides."""
    import pandas as pd

    rows = read_csv(folder / "cases.csv").drop_duplicates("case_id")
    try:
        tiles = pd.read_parquet(folder / TILES, read_dictionary=["case_id", "path"])
    except (OSError, ValueError) as error:
        raise InputError(f"{folder / TILES}: cannot be read ({error}). Predict again.") from error
    classes = [name.removeprefix("p_") for name in rows if name.startswith("p_")]
    by_case = tiles.groupby("case_id", observed=True).indices
    for row in rows.to_dict("records"):
        own = tiles.iloc[by_case.get(row["case_id"], [])]
        if "fold" in own:
            own = own[own["fold"] == row["fold"]]
        yield _case(row, own, classes, _page(folder, row["case_id"]))


def _page(folder: Path, case_id: str) -> str:
    path = folder / "report/cases" / f"{case_file_name(case_id)}.html"
    if not path.exists():
        path = next(path.parent.glob(f"{path.stem}-fold*.html"), path)
    return path.read_text("utf-8", "replace") if path.exists() else ""


def _case(
    row: Mapping[str, Any], tiles: "pd.DataFrame", classes: list[str], page: str
) -> tuple[CaseRecord, Callable[[int], SlideMap]]:
    words = POOLINGS["vote" if f"votes_{classes[0]}" in row else "attention"].wording
    scores = tiles[[f"{words.tile_column}_{name}" for name in classes]].to_numpy(float)
    groups = tiles.groupby("path", observed=True, sort=False).indices
    paths, boxes = [Path(path) for path in groups], tiles[_BOX].to_numpy()
    rows = list(groups.values())
    answer = _answer(row, classes, words.support, words.support_column)
    evidence = []
    if answer.leading:
        leading = classes.index(answer.leading)
        for number in np.argsort(-scores[:, leading], kind="stable")[:EVIDENCE_TILES]:
            slide = next(place for place, own in enumerate(rows) if number in own)
            kept = int(np.searchsorted(rows[slide], number))
            score = words.tile_caption.format(100 * scores[number, leading])
            evidence.append(EvidenceTile(slide, kept, True, leading, score))
    titles = distinct_titles(paths)
    slides = [_slide(p, titles[p], boxes[own], page) for p, own in zip(paths, rows, strict=True)]
    layers = score_layers(classes, words) if answer.leading else []
    hottest = 1.0 if words.tile_column == "p" else scores.max(initial=0) or 1.0

    def map_of(slide: int) -> SlideMap:
        own = new_tiles(len(rows[slide]))
        own["verdict"], own["box"] = Verdict.KEPT, boxes[rows[slide]]
        own["view"] = own["box"]
        heat = np.round(255 * scores[rows[slide]] / hottest).astype(np.uint8)
        shown_as = scores[rows[slide]].argmax(axis=1)
        return SlideMap(TileMarks.of_judged(own, shown_as, heat), b"")

    if words.tile_column != "p":  # attention says how much a tile counts, not for which class
        layers = layers[1:]
    return CaseRecord(row["case_id"], classes, answer, slides, layers, evidence), map_of


def _answer(row: Mapping[str, Any], classes: list[str], figure: str, column: str) -> Answer:
    scores = [ClassScore(name, row[f"{column}_{name}"], row[f"p_{name}"]) for name in classes]
    scores = [score for score in scores if not np.isnan(score.probability)]
    ranked = sorted(scores, key=lambda score: (-score.support, -score.probability))
    return Answer(
        status=row["status"],
        leading=ranked[0].name if ranked else "",
        reasons=[Reason(reason) for reason in row["reason"].split("; ") if reason],
        scores=scores,
        support_name=figure,
        track_record=_NO_BOUND,
        tested=Tested(row["fold"], "") if "fold" in row else None,
        tile_counts={"Used": row["n_tiles"]},
        notes=[_NOTE],
    )


def _slide(path: Path, title: str, boxes: Any, page: str) -> SlideRecord:
    """Describe a slide. Unless its page shows that it was read whole, show only its tiles."""
    import shapely

    mpp = None
    # A lone tile may be a small image that was mirrored out, whose size gives no scale.
    if (scale := _TILE_SCALE.search(page)) and len(boxes) > 1 and boxes.min() >= 0:
        mpp = float(f"{int(scale[1]) * float(scale[2]) / boxes[:, 2:].max():.4g}")
    captions = [html.unescape(text).strip() for text in _CAPTION.findall(page)]
    start = f"{path.name} "
    named = [text.removeprefix(start).strip() for text in captions if text.startswith(start)]
    regions = [text for text in named if text and not text.startswith("(")]
    if page and not regions:
        return SlideRecord(title, StoredFile(path), mpp=mpp)
    x, y, width, height = boxes.T
    outline = shapely.union_all(shapely.box(x, y, x + width, y + height)).simplify(0).wkt
    region = ", ".join(regions) or None
    return SlideRecord(
        title, StoredFile(path), mpp=mpp, region=region, outline=outline, is_core=True
    )
