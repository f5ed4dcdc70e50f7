"""The workbench's addresses. A request names a case and numbers, and never a file to read."""

import getpass
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import xstatic.pkg.leaflet
from flask import Blueprint, Flask, Response, abort, current_app, jsonify, request
from flask import send_from_directory as send
from pydantic import BaseModel, Field, ValidationError

from lymph_tf.errors import InputError
from lymph_tf.report.pages import TEMPLATES, render
from lymph_tf.report.tables import write_csv
from lymph_tf.slides.readers.slide import Box
from lymph_tf.slides.source import MAX_SIDE
from lymph_tf.store.cache import key_of
from lymph_tf.viewer.case_view import evidence_spots, view_case, view_picture
from lymph_tf.viewer.cases import StoredCase
from lymph_tf.viewer.desk import Desk
from lymph_tf.viewer.guard import guard
from lymph_tf.viewer.library import ShownTile
from lymph_tf.viewer.pictures import Picture, picture_names
from lymph_tf.viewer.review_sheet import label_sheet
from lymph_tf.viewer.reviewing import Reviewer, Verdict

OUTLINES = "review-outlines"  # in the output folder, for the sheet that the button gives
_LARGEST_REQUEST = 8 * 2**20  # bytes; a freehand outline takes a few thousand
_CASE = "/cases/<key>"
_PICTURE = f"{_CASE}/pictures/<int:number>"
routes = Blueprint("workbench", __name__)


class _Folder(BaseModel):
    folder: str = Field(min_length=1, pattern="^[^\0]*$")


class _Rectangle(BaseModel):
    x: float = Field(ge=0, le=MAX_SIDE)
    y: float = Field(ge=0, le=MAX_SIDE)
    width: float = Field(1, gt=0, le=MAX_SIDE)
    height: float = Field(1, gt=0, le=MAX_SIDE)

    @property
    def box(self) -> Box:
        return Box(self.x, self.y, self.width, self.height)


def make_app(desk: Desk, token: str, always_blind: bool) -> Flask:
    app = Flask(__name__)
    app.config.update(MAX_CONTENT_LENGTH=_LARGEST_REQUEST, DESK=desk, BLIND=always_blind)
    guard(app, token)
    app.register_blueprint(routes)
    return app


@routes.app_errorhandler(InputError)
def _refused(error: InputError) -> tuple[Response, int]:
    return jsonify(error=str(error)), 409


@routes.app_errorhandler(OSError)
def _failed(error: OSError) -> tuple[Response, int]:
    return jsonify(error=f"{error.filename}: {error.strerror}."), 409


@routes.app_errorhandler(ValidationError)
def _malformed(error: ValidationError) -> tuple[Response, int]:
    first = error.errors()[0]
    return jsonify(error=f"{'.'.join(map(str, first['loc']))}: {first['msg']}."), 400


def _desk() -> Desk:
    desk: Desk = current_app.config["DESK"]
    return desk


def _reviewer() -> Reviewer:
    blind = current_app.config["BLIND"] or request.args.get("blind") == "true"
    return Reviewer(_desk(), " ".join(request.args.get("reviewer", "").split()), blind)


def _case(key: str) -> StoredCase:
    return _desk().cases.get(key) or abort(404)


def _answered(key: str) -> StoredCase:
    """Return a case, unless its answer is still hidden from this reviewer."""
    case = _case(key)
    return case if _reviewer().may_see_answer(case.record) else abort(403)


def _picture(key: str, number: int) -> Picture:
    if number >= len(picture_names(_case(key).record.slides)):
        abort(404)
    return _desk().picture(key, number)


def _jpeg(image: bytes) -> Response:
    return Response(image, mimetype="image/jpeg")


@routes.get("/")
def page() -> str:
    user = ""
    with suppress(KeyError, OSError):  # a container's user may have no name
        user = getpass.getuser()
    return render(
        "workbench.html",
        token=request.args["token"],
        name=_desk().folder.name,
        folder_key=key_of(str(_desk().folder)),
        user=user,
        always_blind=current_app.config["BLIND"],
        has_library=_desk().library is not None,
    )


@routes.get("/leaflet/<any('leaflet.js', 'leaflet.css'):name>")
def leaflet(name: str) -> Response:
    return send(xstatic.pkg.leaflet.BASE_DIR, name)


@routes.get("/shared/<any('page.css', 'slide.js'):name>")
def shared(name: str) -> Response:
    return send(TEMPLATES, name)


@routes.get("/cases")
def worklist() -> Response:
    reviewer = _reviewer()
    rows = [vars(row) for row in reviewer.worklist()]
    return jsonify(cases=rows, diagnoses=reviewer.diagnoses())


@routes.get(_CASE)
def case(key: str) -> Response:
    _desk().history.refresh()
    return jsonify(view_case(_case(key), _reviewer()))


@routes.post(f"{_CASE}/reviews")
def add_review(key: str) -> Response:
    _reviewer().record(_case(key), Verdict.model_validate(request.get_json()))
    return jsonify(view_case(_case(key), _reviewer()))


@routes.get(_PICTURE)
def picture(key: str, number: int) -> Response:
    case = _case(key)
    spots = evidence_spots(case) if _reviewer().may_see_answer(case.record) else []
    return jsonify(view_picture(_picture(key, number), number, spots))


@routes.get(f"{_PICTURE}/tiles/<int(max=30):zoom>/<int(max=9999):column>/<int(max=9999):row>")
def tile(key: str, number: int, zoom: int, column: int, row: int) -> Response:
    _picture(key, number)
    return _jpeg(_desk().tile(key, number, zoom, column, row))


@routes.get(f"{_PICTURE}/layers/<name>")
def layer(key: str, number: int, name: str) -> Response:
    if name not in [layer.name for layer in _answered(key).record.layers]:
        abort(404)
    rows = _picture(key, number).painted(name)
    return Response(rows.tobytes(), mimetype="application/octet-stream")


@routes.get(f"{_PICTURE}/crop")
def crop(key: str, number: int) -> Response:
    box = _Rectangle.model_validate(request.args.to_dict()).box
    return _jpeg(_picture(key, number).crop(box))


@routes.get(f"{_CASE}/similar")
def similar_cases(key: str) -> Response:
    _answered(key)
    return jsonify(_desk().comparison(key).similar_cases)


@routes.get(f"{_PICTURE}/similar")
def similar_tiles(key: str, number: int) -> Response:
    _answered(key)
    _picture(key, number)
    point = _Rectangle.model_validate(request.args.to_dict())
    box, matches = _desk().comparison(key).similar_tiles(number, point.x, point.y)
    return jsonify(box=box, matches=matches)


@routes.get("/library/<int:number>")
def library_tile(number: int) -> Response:
    return _jpeg(_library_tile(number).jpeg)


@routes.get("/library/<int:number>/about")
def about_library_tile(number: int) -> Response:
    tile = _library_tile(number)
    return jsonify(microns=tile.microns, problem=tile.problem, is_missing=tile.is_missing)


def _library_tile(number: int) -> ShownTile:
    library = _desk().library
    if not library or number >= library.tile_count:
        abort(404)
    return _desk().library_tile(number)


@routes.post("/folders")
def add_folder() -> dict[str, Any]:
    desk = _desk()
    typed = _Folder.model_validate(request.get_json()).folder
    # Windows puts quotes round a path that is copied.
    desk.remember_folder(desk.look_in(typed.strip().strip('"')))
    return {}


@routes.post("/sheet")
def sheet() -> Response:
    desk, reviewer = _desk(), _reviewer()
    desk.history.refresh()
    only = reviewer.name if reviewer.blind else None  # others' verdicts are hidden too
    labels = label_sheet(
        desk.cases.values(), desk.history, desk.finder, desk.folder / OUTLINES, only
    )
    with tempfile.TemporaryDirectory() as folder:
        write_csv(Path(folder, "sheet.csv"), labels.rows, labels.columns)
        text = Path(folder, "sheet.csv").read_text("utf-8")
    return jsonify(text=text, cases=labels.cases, left_out=labels.left_out)
