"""What the SVG figures share: sizes in inches, and labels that fit in any script."""

import io
import re
import textwrap
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure

LINE = 0.17  # the height of a line of text, in inches
LETTER = 0.078  # the width of an average letter
INK, FAINT = "#1d2129", "#8a909c"
STYLE: Any = {
    "text.parse_math": False,  # a label with dollar signs stays text
    "svg.fonttype": "none",  # text stays text, so the reader's fonts draw every script
    "svg.hashsalt": "lymph-tf",  # the same figure gives the same file
    "font.size": 9.5,
    "axes.titlesize": 10.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_LONGEST_HEADING = 9  # letters; longer names cannot stand side by side, six in a row


class Canvas:
    """A figure on which everything is placed in inches from the top left.

    Matplotlib cannot measure letters that its own font lacks, so no layout is left to it.
    """

    def __init__(self, width: float, height: float) -> None:
        self.figure = Figure((width, height))
        self.svg = b""
        self._width, self._height = width, height

    def point(self, x: float, y: float) -> tuple[float, float]:
        """Turn inches into the figure's own coordinates."""
        return x / self._width, 1 - y / self._height

    def axes(self, x: float, y: float, width: float, height: float) -> Any:
        """Add a panel."""
        size = width / self._width, height / self._height
        return self.figure.add_axes((*self.point(x, y + height), *size))

    def text(self, x: float, y: float, lines: Sequence[str], **style: Any) -> None:
        """Write lines that are centred on the height `y`."""
        for number, line in enumerate(lines):
            own_y = y + (number - (len(lines) - 1) / 2) * LINE
            self.figure.text(*self.point(x, own_y), line, va="center", **style)


@contextmanager
def drawing(width: float, height: float) -> Iterator[Canvas]:
    """Give a canvas whose `svg` is filled in when the block ends."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore"):  # missing glyphs
        canvas = Canvas(width, height)
        yield canvas
        canvas.svg = image_bytes(canvas.figure, "svg")


def image_bytes(figure: Figure, kind: str) -> bytes:
    """Save a figure as `svg` or `png`, with no date or version in it."""
    file = io.BytesIO()
    unwanted = ("Date", "Creator") if kind == "svg" else ("Software",)
    figure.savefig(file, format=kind, dpi=110, metadata=dict.fromkeys(unwanted))
    return file.getvalue()


def width_of(text: str) -> int:
    """How many average letters a text is wide. A Chinese or Japanese character counts as two."""
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)


def wrapped(text: str, letters: int) -> list[str]:
    """Break a user's text into lines, without the characters that SVG cannot hold."""
    text = re.sub(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]", " ", text)
    if width_of(text) > len(text):
        letters //= 2
    elif text.isupper():
        letters = letters * 3 // 4
    return textwrap.wrap(text, letters) or [""]


def headings(names: Sequence[str]) -> dict[str, str]:
    """Head each class's column with its name, or, if any name is too long for that, a number."""
    if max(map(width_of, names), default=0) <= _LONGEST_HEADING:
        return {name: name for name in names}
    return {name: str(number) for number, name in enumerate(names, 1)}
