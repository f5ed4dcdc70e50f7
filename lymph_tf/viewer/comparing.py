"""Puts a case, or the spot in view, to the library."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.errors import SlideError
from lymph_tf.report.library_file import spread
from lymph_tf.report.slide_record import SlideRecord
from lymph_tf.slides.readers.slide import Box, Pixels
from lymph_tf.viewer.cases import StoredCase
from lymph_tf.viewer.finder import Finder
from lymph_tf.viewer.library import Library, Match
from lymph_tf.viewer.pictures import Picture, picture_names

_TILES_PER_CASE = 24  # their mean stands for the case, and they are embedded in a second or two


class Comparison:
    """One case beside a library. `picture` opens an entry of the case's menu of pictures."""

    def __init__(
        self, case: StoredCase, library: Library, finder: Finder, picture: Callable[[int], Picture]
    ) -> None:
        self._case, self._library, self._finder, self._picture = case, library, finder, picture
        self._names = picture_names(case.record.slides)

    @cached_property
    def similar_cases(self) -> list[Match]:
        record = self._case.record
        files = [slide.file for slide in record.slides if slide.source.is_features]
        if files:
            mean, _ = self._library.stored_features(list(map(self._finder.find, files)), [])
        else:
            mean = self._library.embed(self._sample, self._sample).mean(axis=0)
        return self._library.similar_cases(mean, record)

    def similar_tiles(self, number: int, x: float, y: float) -> tuple[Box, list[Match]]:
        """Compare the tile round a point of a picture, and say which rectangle that was."""
        picture, slide = self._picture(number), self._case.record.slides[self._names[number].slide]
        if slide.source.is_features:
            box, features = self._nearest_row(picture, slide, x, y)
        else:
            box = self._tile_round(picture, x, y)
            sample = self._sample if self._library.normalises_stain else []
            features = self._library.embed([self._library.read(picture, box)], sample)[0]
        return box, self._library.similar_tiles(features, self._case.record)

    @cached_property
    def _sample(self) -> list[Pixels]:
        """Tiles from all over the case's usable tissue, at the library's scale."""
        slides = range(len(self._case.record.slides))
        marks = [self._case.map_of(number).marks for number in slides]
        kept = [own.tiles[own.kept] for own in marks]
        tiles = np.concatenate(kept)
        if not len(tiles):
            raise SlideError("this case has no usable tile to compare")
        owners = np.repeat(slides, list(map(len, kept)))
        numbers = {(name.slide, name.file): n for n, name in enumerate(self._names)}
        sample = []
        for tile in spread(np.arange(len(tiles)), _TILES_PER_CASE):
            picture = self._picture(numbers[owners[tile], tiles["file"][tile]])
            x, y, width, height = tiles["box"][tile].tolist()
            box = self._tile_round(picture, x + width / 2, y + height / 2)
            sample.append(self._library.read(picture, box))
        return sample

    def _tile_round(self, picture: Picture, x: float, y: float) -> Box:
        area, mpp = picture.pyramid.area, picture.part().mpp
        size = np.minimum(np.round(self._library.microns / np.array(mpp)), area[2:])
        corner = np.clip((x, y) - size / 2, area[:2], np.add(area[:2], area[2:]) - size)
        return Box(*corner.round().tolist(), *size.tolist())

    def _nearest_row(
        self, picture: Picture, slide: SlideRecord, x: float, y: float
    ) -> tuple[Box, Array]:
        boxes = picture.boxes[picture.marks.kept]
        if not len(boxes) or np.isnan(boxes).any():
            raise SlideError("this file has no tile with a place")
        row = int(np.hypot(*(boxes[:, :2] + boxes[:, 2:] / 2 - (x, y)).T).argmin())
        path = self._finder.find(slide.file)
        return Box(*boxes[row].tolist()), self._library.stored_features([path], [row])[1][0]
