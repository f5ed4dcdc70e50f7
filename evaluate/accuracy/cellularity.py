"""Compare the nucleus count with outlined nuclei, and with HistomicsTK's.

Usage: cellularity.py IMAGES LABELS [PYTHON]. The images are at 0.25 µm/px, and PYTHON is the
interpreter of an environment that holds HistomicsTK.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
SIZE, MPP, FEWEST, GLASS = 256, 0.25, 11, 243


def labelled_tiles(images: Path, labels: Path) -> tuple[Array, Array]:
    """Whole tiles, and then each again as at a section's edge, with part of it glass."""
    import cv2
    from scipy import ndimage

    whole: list[tuple[Array, int]] = []
    partial, random = whole.copy(), np.random.default_rng(0)
    for path in sorted(images.iterdir()):
        pixels, ids = cv2.imread(str(path))[..., ::-1], cv2.imread(str(labels / path.name), -1)
        centres = np.array(ndimage.center_of_mass(ids > 0, ids, np.unique(ids)[1:]))
        for y, x in SIZE * np.array(list(np.ndindex(*np.array(ids.shape) // SIZE))):
            cuts = ((whole, SIZE), (partial, int(random.integers(SIZE // 4, 3 * SIZE // 4))))
            for tiles, width in cuts:
                tile = pixels[y : y + SIZE, x : x + SIZE].copy()
                tile[:, width:] = GLASS
                inside = (centres >= (y, x)) & (centres < (y + SIZE, x + width))
                tiles.append((tile, inside.all(axis=1).sum()))
    return np.array([t for t, _ in whole + partial]), np.array([n for _, n in whole + partial])


def histomicstk_count(tile: Array) -> int:
    """Kofahi's method, with the settings of HistomicsTK's nuclei detection command."""
    import histomicstk as htk

    stains = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0, 0, 0]]).T
    nuclear = htk.preprocessing.color_deconvolution.color_deconvolution(tile, stains).Stains[..., 0]
    found = htk.segmentation.nuclear.detect_nuclei_kofahi(
        nuclear.astype(float), nuclear < 60, 6, 20, 80, 10
    )
    return int(np.count_nonzero(np.unique(found)))


def timed(count: Callable[[Array], int], tiles: Array) -> tuple[list[int], float]:
    count(tiles[0])
    start = time.process_time()
    return [count(tile) for tile in tiles], 1000 * (time.process_time() - start) / len(tiles)


def main(images: str, labels: str, python: str = "") -> None:
    import lymph_tf

    tiles, truth = labelled_tiles(Path(images), Path(labels))
    results = {"lymph-tf": timed(lambda tile: lymph_tf.count_nuclei(tile, MPP), tiles)}
    if python:
        with tempfile.NamedTemporaryFile(suffix=".npy") as file:
            np.save(file.name, tiles)
            results["HistomicsTK"] = json.loads(
                subprocess.check_output([python, __file__, file.name])
            )
    for name, (found, milliseconds) in results.items():
        for what, count in (("whole tiles", len(tiles) // 2), ("with sparse tiles", len(tiles))):
            ours, true = np.array(found[:count]), truth[:count]
            print(
                f"{name}, {what} ({count}, {np.sum(true < FEWEST)} to drop): "
                f"r {np.corrcoef(ours, true)[0, 1]:.2f}, "
                f"same keep or drop {np.mean((ours >= FEWEST) == (true >= FEWEST)):.1%}, "
                f"{ours.sum() / true.sum():.2f} of the true total, {milliseconds:.2f} ms a tile"
            )


if __name__ == "__main__":
    if sys.argv[-1].endswith(".npy"):
        print(json.dumps(timed(histomicstk_count, np.load(sys.argv[1]))))
    else:
        main(*sys.argv[1:]) if len(sys.argv) > 2 else sys.exit(__doc__)
