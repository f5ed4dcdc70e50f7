"""The page of one case: the answer, its reasons, and the evidence."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lymph_tf.errors import SlideError
from lymph_tf.extraction.extracted import ExtractedCase, ExtractedSlide, KeptTile
from lymph_tf.model.bundle import Bundle
from lymph_tf.report.case_record import CaseRecord, EvidenceTile, SlideMap
from lymph_tf.report.overlays import Canvas, to_png
from lymph_tf.report.pages import write_page
from lymph_tf.slides.readers.slide import Box
from lymph_tf.slides.source import Part
from lymph_tf.slides.tiles.open_files import OpenFiles
from lymph_tf.slides.tiles.survey import to_jpeg

_MOST_SLIDES = 24  # each adds a few hundred kilobytes to the page
_SHOWN_SIZE = 448  # pixels: a nucleus can be made out, and twelve add half a megabyte


@dataclass(frozen=True)
class _ShownTile:
    number: int  # as it is marked on the overview
    evidence: EvidenceTile
    tile: KeptTile
    jpeg: bytes = b""  # empty if there are no pixels to show
    microns: float = 0.0  # across


@dataclass(frozen=True)
class _SlideView:
    slide: ExtractedSlide
    width: int
    height: int
    layers: dict[str, bytes]  # PNG overlays, by their layers' names
    marked: list[tuple[_ShownTile, list[float]]]  # each with its box, in percent of the overview


def write_case_page(
    path: Path, case: ExtractedCase, record: CaseRecord, maps: list[SlideMap], bundle: Bundle
) -> None:
    """Write a self-contained page for one case."""
    readable = [number for number, slide in enumerate(case.slides) if not slide.error]
    tiles = [tile for number in readable for tile in _shown_tiles(case, record, number)]
    tiles.sort(key=lambda tile: tile.number)
    views = []
    for number in readable[:_MOST_SLIDES]:
        own = [tile for tile in tiles if tile.evidence.slide == number]
        views.append(_view(case.slides[number], maps[number], record, own))
    write_page(
        path,
        "case.html",
        record=record,
        answer=record.answer,
        bundle=bundle,
        views=views,
        unshown=len(readable[_MOST_SLIDES:]),
        tiles=tiles,
    )


def _view(
    slide: ExtractedSlide, own: SlideMap, record: CaseRecord, tiles: list[_ShownTile]
) -> _SlideView:
    canvas = Canvas(own.marks.tiles, slide.survey.overview, exact=bool(own.overview))
    layers = {}
    for layer in record.layers:
        colours = own.marks.colours(layer.name)
        if colours.any():
            layers[layer.name] = to_png(canvas.paint(colours))
    size = np.tile([canvas.width, canvas.height], 2)
    boxes = [(tile, 100 * tile.tile.record["view"] / size) for tile in tiles]
    marked = [(tile, box.round(3).tolist()) for tile, box in boxes if not np.isnan(box[0])]
    return _SlideView(slide, canvas.width, canvas.height, layers, marked)


def _shown_tiles(case: ExtractedCase, record: CaseRecord, number: int) -> list[_ShownTile]:
    """Read one slide's evidence tiles as they were scanned."""
    slide = case.slides[number]
    source = slide.source
    files = OpenFiles(source, [source.slide] if source.slide else slide.paths, [])
    tiles = []
    try:
        for mark, evidence in enumerate(record.evidence, 1):
            if evidence.slide != number:
                continue
            tile, jpeg, microns = KeptTile(slide, slide.kept[evidence.kept]), b"", 0.0
            if record.slides[number].pixels and tile.record["box"][2] > 0:
                # The slide may have been moved since it was read.
                with suppress(SlideError, OSError), files.borrow(tile.record["file"]) as part:
                    jpeg, microns = _picture(part, Box(*tile.record["box"].tolist()))
            tiles.append(_ShownTile(mark, evidence, tile, jpeg, microns))
    finally:
        files.close()
    return tiles


def _picture(part: Part, box: Box) -> tuple[bytes, float]:
    """Return a tile as JPEG, and its width in microns."""
    across, down = box.width * part.mpp[0], box.height * part.mpp[1]
    mpp = max(min(part.mpp), max(across, down) / _SHOWN_SIZE)
    pixels = part.slide.read(box, max(1, round(across / mpp)), max(1, round(down / mpp)))
    return to_jpeg(part.slide.to_srgb(pixels), quality=80), across
