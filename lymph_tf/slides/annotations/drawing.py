"""What an annotation file holds, whichever program wrote it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

_FARTHEST = 1e10  # ten metres in nanometres, the finest unit that any program writes


class Frame(Enum):
    """What a file's coordinates are measured from."""

    SLIDE = auto()  # level-0 pixels from the top left
    SCANNED_AREA = auto()  # level-0 pixels from the corner of the scanned area
    STAGE = auto()  # nanometres from the centre of the glass


@dataclass(frozen=True)
class Shape:
    """One drawn area."""

    geometry: BaseGeometry
    name: str = ""
    classes: tuple[str, ...] = ()
    layer: int = 0
    negative: bool = False  # a hole in the areas of its own layer
    missing: bool = False  # a core of a tissue microarray that is marked as lost

    def is_of(self, classes: Sequence[str]) -> bool:
        """Tell whether it has any of these classes, however they are spelled."""
        return not set(map(folded, classes)).isdisjoint(map(folded, self.classes))


@dataclass
class Drawing:
    """The areas in a file, and a count of the lines that may have been meant as areas."""

    frame: Frame
    shapes: list[Shape] = field(default_factory=list)
    open_lines: int = 0

    def add(self, shape: Shape) -> None:
        """Keep a shape if it encloses anything."""
        if shape.geometry.area > 0:
            self.shapes.append(shape)


def folded(text: str) -> str:
    """Reduce a name to what is left without letter case and extra spaces."""
    return " ".join(text.split()).casefold()


def require_finite(coordinates: Sequence[float] | Sequence[Sequence[float]]) -> None:
    """Raise `ValueError` for NaN and for a number that lies on no slide."""
    if not (np.abs(np.asarray(coordinates, float)) < _FARTHEST).all():
        raise ValueError("a coordinate is not a number, or is far too large")


def untangled(geometry: BaseGeometry) -> BaseGeometry:
    """Mend an outline that crosses itself, as freehand ones often do."""
    require_finite(shapely.get_coordinates(geometry))
    if geometry.is_valid:
        return geometry
    return shapely.make_valid(geometry, method="structure", keep_collapsed=False)
