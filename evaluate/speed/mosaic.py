"""Inputs for the benchmarks: Aperio-style mosaics of patches within glass, and feature files."""

import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import h5py
import imagecodecs
import numpy as np
import tifffile
from numpy.typing import NDArray

import lymph_tf

Array = NDArray[Any]
PATCH, BLOCK, GLASS = 224, 240, 243
MARGIN = 4 * PATCH
PERIOD = 15  # patches. The mosaic then repeats with the file's blocks, so few need encoding
_WIDTH, _MOST_TILES = 192, 80  # of a feature file, like TCGA's slides as regions of 4,096 px


def synthetic_patches(kind: str) -> list[Array]:
    with tempfile.TemporaryDirectory() as folder:
        lymph_tf.draw_slide(f"{folder}/slide.tif", kind, 0, (2240, 2240))
        tiles = lymph_tf.read_tiles(f"{folder}/slide.tif", set={"tile.min_tissue": 1})
        return [pixels for _, pixels in tiles]


def load_patches(folder: Path | None) -> list[Array]:
    if folder is None:
        return synthetic_patches("follicular")
    return [cv2.imread(str(path))[:PATCH, :PATCH, ::-1] for path in sorted(folder.rglob("*.jpg"))]


def write_mosaic(
    path: Path,
    patches: list[Array],
    side: int,
    seed: int = 0,
    zoom: int = 1,
    jpeg2000: bool = False,
) -> Path:
    """`side` patches across, at 0.5 µm/px divided by `zoom`."""
    chosen = np.random.default_rng(seed).integers(len(patches), size=(PERIOD, PERIOD))
    pattern = np.vstack([np.hstack([patches[n] for n in row]) for row in chosen])
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for shrink in (1, 4, 16, 32)[: 2 + (side > 20) + (side > 200)]:
            factor = zoom / shrink
            level = cv2.resize(pattern, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
            margin, extent = int(MARGIN * factor), int((side * PATCH + 2 * MARGIN) * factor)
            tiff.write(
                _blocks(level, margin, extent, jpeg2000),
                shape=(extent, extent, 3),
                dtype=np.uint8,
                tile=(BLOCK, BLOCK),
                compression=33005 if jpeg2000 else "jpeg",
                photometric="rgb",
                description=f"Aperio Image Library\n{extent}x{extent}|"
                f"AppMag = {20 * zoom}|MPP = {0.5 / zoom}",
                metadata=None,
            )
    return path


def write_feature_file(path: Path, seed: int, label: int) -> Path:
    """Write a small synthetic feature file, unless it exists. The labels 0 and 1 overlap."""
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        random = np.random.default_rng(seed)
        tiles, centre = random.integers(2, _MOST_TILES), random.normal(0.15 * label, 1, _WIDTH)
        with h5py.File(path.with_suffix(".part"), "w") as file:
            file["features"] = random.normal(centre, 1, (tiles, _WIDTH)).astype(np.float32)
            file["coords"] = 4096 * np.column_stack(np.divmod(np.arange(tiles), 8))
        path.with_suffix(".part").rename(path)
    return path


def _blocks(pattern: Array, margin: int, extent: int, jpeg2000: bool) -> Iterator[bytes]:
    bordered = np.pad(pattern, ((0, 1), (0, 1), (0, 0)), constant_values=GLASS)
    along = np.arange(-(-extent // BLOCK) * BLOCK)
    along = np.where(
        (along >= margin) & (along < extent - margin), (along - margin) % len(pattern), -1
    )
    spans = [span.tobytes() for span in along.reshape(-1, BLOCK)]

    @cache
    def encoded(rows: bytes, columns: bytes) -> bytes:
        block = bordered[np.ix_(np.frombuffer(rows, int), np.frombuffer(columns, int))]
        if jpeg2000:
            return bytes(imagecodecs.jpeg2k_encode(block, 38, codecformat="j2k"))
        return bytes(imagecodecs.jpeg8_encode(block, 80))

    return (encoded(rows, columns) for rows in spans for columns in spans)
