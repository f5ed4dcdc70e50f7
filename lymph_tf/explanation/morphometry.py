"""Sizes and shapes of outlined nuclei, in microns."""

import cv2
import numpy as np
import shapely
from skimage.segmentation import expand_labels

from lymph_tf.arrays import Array

CYTOPLASM_MICRONS = 2.0  # a cell is its nucleus grown by this, stopping at its neighbours
_INSET = 0.3  # pixels: how far inside an outline its outermost pixel centres lie, on average
MEASURES = {
    "area_um2": "Area (µm²)",
    "perimeter_um": "Perimeter (µm)",
    "circularity": "Circularity",
    "aspect_ratio": "Aspect ratio",
    "solidity": "Solidity",
    "rb_ratio": "Red / blue",
    "nc_ratio": "Nucleus / cytoplasm",
}
CASE_MEASURES = MEASURES | {"nuclei_per_tile": "Nuclei per tile"}


def measure_nuclei(tile: Array, labels: Array, outlines: Array, mpp: float) -> dict[str, Array]:
    """Outline `n` is label `n + 1`. A nucleus cut by the edge has `on_edge` and no measures."""
    polygons = shapely.polygons(outlines * mpp)
    area, perimeter = shapely.area(polygons), shapely.length(polygons)
    cells = expand_labels(labels, CYTOPLASM_MICRONS / mpp + _INSET)

    def total(image: Array, values: Array | None = None) -> Array:
        return np.bincount(image.ravel(), values, len(outlines) + 1)[1:]

    def on_edge(image: Array) -> Array:
        return total(np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])) > 0

    inside = total(labels)
    with np.errstate(divide="ignore", invalid="ignore"):
        measures = {
            "area_um2": area,
            "perimeter_um": perimeter,
            "circularity": 4 * np.pi * area / perimeter**2,
            "aspect_ratio": np.array([_aspect_ratio(outline) for outline in outlines]),
            "solidity": area / shapely.area(shapely.convex_hull(polygons)),
            "rb_ratio": total(labels, tile[..., 0].ravel()) / total(labels, tile[..., 2].ravel()),
            "nc_ratio": np.where(on_edge(cells), np.nan, inside / (total(cells) - inside)),
        }
    cut = on_edge(labels)
    return {"on_edge": cut} | {
        name: np.where(cut | ~np.isfinite(values), np.nan, values)
        for name, values in measures.items()
    }


def _aspect_ratio(outline: Array) -> float:
    """Of the ellipse with the same second moments."""
    m = cv2.moments(outline.astype(np.float32))
    minor, major = np.linalg.eigvalsh([[m["mu20"], m["mu11"]], [m["mu11"], m["mu02"]]])
    return float(np.sqrt(major / minor))
