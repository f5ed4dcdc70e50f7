"""Outlines that people drew in QuPath, ASAP, ImageScope or NDP.view.

Only this module is light: the others load shapely, so import them when there is a file to read.
"""

from pathlib import Path

ANNOTATION_SUFFIXES = (
    ".geojson",
    ".geojson.gz",
    ".geojson.zip",
    ".json",
    ".json.gz",
    ".json.zip",
    ".xml",
    ".xml.gz",
    ".xml.zip",
    ".ndpa",
    ".zip",
)


def holds_annotations(path: Path) -> bool:
    """Tell whether a file that was found beside a slide outlines anything on it.

    A scanner's metadata does not, nor do points, rulers or exported tiles. A damaged file is
    taken to, so that its slide fails with the cause and is not read whole in silence.
    """
    from lymph_tf.errors import SlideError
    from lymph_tf.slides.annotations.files import NotAnnotationsError, read_drawing

    try:
        drawing = read_drawing(path)
    except NotAnnotationsError:
        return False
    except SlideError:
        return True
    return bool(drawing.shapes or drawing.open_lines)
