"""A case and its pictures, in the form that the page takes them."""

from dataclasses import dataclass

from lymph_tf.report.pages import render
from lymph_tf.slides.readers.slide import Box
from lymph_tf.viewer.cases import StoredCase
from lymph_tf.viewer.pictures import Picture, PictureName, picture_names
from lymph_tf.viewer.reviewing import Entry, ListedCase, Reviewer


@dataclass(frozen=True)
class Spot:
    """An evidence tile, and where to find it."""

    picture: int
    tile: int  # its place among that picture's boxes
    supports: bool
    name: str  # of its own class
    score: str


@dataclass(frozen=True)
class CaseView:
    row: ListedCase
    version: str
    is_hidden: bool  # whether the model's answer is
    html: str  # the parts that it shares with the case's page
    pictures: list[PictureName]
    evidence: list[Spot]
    entries: list[Entry]


@dataclass(frozen=True)
class PictureView:
    area: Box
    full_zoom: int
    mpp: float | None
    has_pixels: bool
    can_outline: bool
    annotation: list[list[list[float]]]  # the rings of the area that the model was given
    problem: str
    is_missing: bool
    evidence: dict[int, list[float]]  # the box of each evidence tile on it, by its place


def view_case(case: StoredCase, reviewer: Reviewer) -> CaseView:
    record, is_hidden = case.record, not reviewer.may_see_answer(case.record)
    return CaseView(
        row=reviewer.listed(case),
        version=case.version,
        is_hidden=is_hidden,
        html=render("workbench_case.html", record=None if is_hidden else record),
        pictures=picture_names(record.slides),
        evidence=[] if is_hidden else evidence_spots(case),
        entries=reviewer.entries(record),
    )


def view_picture(picture: Picture, number: int, spots: list[Spot]) -> PictureView:
    """Describe the picture of this number, with those of `spots` that lie on it."""
    rings = []
    if picture.outline is not None:
        import shapely

        parts = shapely.get_parts(picture.outline)
        rings = [shapely.get_coordinates(part.exterior).tolist() for part in parts]
    boxes = {n: picture.boxes[s.tile] for n, s in enumerate(spots) if s.picture == number}
    return PictureView(
        area=Box(*map(float, picture.pyramid.area)),
        full_zoom=picture.pyramid.full_zoom,
        mpp=picture.mpp[0] if picture.mpp else None,
        has_pixels=picture.slide is not None,
        can_outline=picture.can_outline,
        annotation=rings,
        problem=picture.problem,
        is_missing=picture.is_missing,
        evidence={n: box.tolist() for n, box in boxes.items() if box[2] > 0},
    )


def evidence_spots(case: StoredCase) -> list[Spot]:
    record = case.record
    numbers = {(name.slide, name.file): n for n, name in enumerate(picture_names(record.slides))}
    marks = {slide: case.map_of(slide).marks for slide in {own.slide for own in record.evidence}}
    spots = []
    for own in record.evidence:
        tile = int(marks[own.slide].kept[own.kept])
        picture = numbers[own.slide, marks[own.slide].tiles["file"][tile]]
        spots.append(Spot(picture, tile, own.supports, record.classes[own.favours], own.score))
    return spots
