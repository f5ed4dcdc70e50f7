"""Tiles painted over a slide's overview."""

import cv2
import numpy as np
import simplejpeg

from lymph_tf.arrays import Array
from lymph_tf.report.colours import DROPPED, KEPT, Colour
from lymph_tf.slides.filters.quality import Verdict
from lymph_tf.slides.tiles.survey import Survey, Tiles

_CELL = 12  # pixels a tile in an overlay: enough to place its edges, and quick to compress
_FEW_TILES = 400
_LEGEND_LINE, _LEGEND_WIDTH = 26, 300


class Canvas:
    """Knows which tile covers each pixel, so that each further layer is one table look-up."""

    def __init__(self, tiles: Tiles, overview: bytes, exact: bool, full_size: bool = False) -> None:
        """`exact` places the edges of a few large tiles to the pixel, for a picture to match."""
        self.height, self.width = simplejpeg.decode_jpeg_header(overview)[:2]
        shown = np.flatnonzero(~np.isnan(tiles["view"][:, 0]))
        views, zoom = tiles["view"][shown], 1.0
        if len(shown) and not full_size and (not exact or len(shown) > _FEW_TILES):
            zoom = min(1.0, _CELL / views[:, 2].max())
        size = np.maximum(1, np.round(np.array([self.width, self.height]) * zoom)).astype(int)
        corners = np.hstack([views[:, :2], views[:, :2] + views[:, 2:]])
        corners = np.round(corners * np.tile(size / (self.width, self.height), 2))
        self.index = np.full(size[::-1], -1, np.int32)
        boxes = corners.clip(0).astype(int).tolist()
        for number, (left, top, right, bottom) in zip(shown.tolist(), boxes, strict=True):
            self.index[top:bottom, left:right] = number

    def paint(self, colours: Array) -> Array:
        """Make an RGBA picture from an RGBA colour for each tile."""
        table = np.vstack([colours, np.zeros((1, 4), np.uint8)])  # the last is for no tile
        return np.asarray(table.view(np.uint32).take(self.index)[..., None].view(np.uint8))


def to_png(pixels: Array) -> bytes:
    order = cv2.COLOR_RGBA2BGRA if pixels.shape[2] == 4 else cv2.COLOR_RGB2BGR
    return bytes(cv2.imencode(".png", cv2.cvtColor(pixels, order))[1])


def preview(survey: Survey) -> Array:
    """Draw the overview with kept tiles outlined, dropped ones tinted by reason, and a legend."""
    canvas = Canvas(survey.tiles, survey.overview, exact=True, full_size=True)
    pixels = simplejpeg.decode_jpeg(survey.overview)

    def by_verdict(colours: dict[Verdict, Colour]) -> Array:
        palette = np.zeros((max(Verdict) + 1, 4), np.uint8)
        for verdict, colour in colours.items():
            palette[verdict] = (*colour, 255)
        return canvas.paint(palette[survey.tiles["verdict"]])

    reach = np.ones((3 + 2 * (max(canvas.width, canvas.height) // 1400),) * 2, np.uint8)
    numbers = canvas.index.astype(np.float32)  # OpenCV's morphology takes no 32-bit integers
    edges = cv2.morphologyEx(numbers, cv2.MORPH_GRADIENT, reach, borderValue=(-1,)) > 0
    colours = {Verdict.KEPT: KEPT} | DROPPED
    for layer, where in ((by_verdict(DROPPED), True), (by_verdict(colours), edges)):
        mixed = cv2.addWeighted(pixels, 0.45, cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB), 0.55, 0)
        cv2.copyTo(mixed, layer[..., 3] * where, pixels)
    counts = {verdict: count for verdict, count in survey.counts().items() if count}
    extra = max(0, _LEGEND_LINE * (len(counts) + 1) - len(pixels))
    pixels = cv2.copyMakeBorder(
        pixels, 0, extra, 0, _LEGEND_WIDTH, cv2.BORDER_CONSTANT, value=(255,) * 3
    )
    for line, (verdict, count) in enumerate(counts.items(), 1):
        x, y = canvas.width + 12, line * _LEGEND_LINE
        cv2.rectangle(pixels, (x, y - 14), (x + 16, y + 2), colours.get(verdict, (225,) * 3), -1)
        text = f"{verdict.words}: {count:,}"
        cv2.putText(
            pixels, text, (x + 26, y), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (0, 0, 0), 1, cv2.LINE_AA
        )
    return np.asarray(pixels)
