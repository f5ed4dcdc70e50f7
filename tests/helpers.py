"""Small synthetic inputs, and the command line as a user runs it."""

import csv
import json
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import h5py
import numpy as np
import tifffile
from filelock import FileLock

import lymph_tf

ROOT = Path(__file__).parents[1]
KINDS = ("small-cell", "follicular", "large-cell")
SMALL = {"tile.mpp": 0.5, "tile.size": 64}
# Fifteen cases are too few to earn a bound on wrong calls, so the threshold is set by hand.
CALLS = {"decision.case_threshold": 0.6}
VOTE = CALLS | {"model.pooling": "vote", "split.folds": 3}
TUNED = SMALL | {
    "model.weights": "random",
    "train.epochs": 2,
    "train.batch_size": 16,
    "train.learning_rate": 0.01,
}
COMMAND = [sys.executable, "-m", "lymph_tf"]


def cli(*arguments, **options):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def flags(overrides):
    return [part for key, value in overrides.items() for part in ("--set", f"{key}={value}")]


def write_sheet(path, rows, header=("case_id", "path", "label")):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


@cache
def _tissue(kind, seed):
    with tempfile.TemporaryDirectory() as folder:
        lymph_tf.draw_slide(f"{folder}/slide.tif", kind, seed, (1100, 900), (1, 1))
        return tifffile.imread(f"{folder}/slide.tif")[190:702, 166:934]


def tissue(kind="follicular", seed=0):
    """768 x 512 pixels at 0.5 µm/px, with no glass."""
    return _tissue(kind, seed).copy()


def write_tiff(path, pixels, mpp=0.5, **options):
    across, down = mpp if isinstance(mpp, tuple) else (mpp, mpp)
    scale = (
        {"resolution": (1e4 / across, 1e4 / down), "resolutionunit": "CENTIMETER"} if mpp else {}
    )
    tifffile.imwrite(path, pixels, **{"tile": (64, 64), "metadata": None} | scale | options)
    return path


def tiles_of(path, overrides=(), **options):
    """Each kept tile's pixels, by its box."""
    return dict(lymph_tf.read_tiles(path, set=SMALL | dict(overrides), **options))


def square(x, y, side):
    return [[x, y], [x + side, y], [x + side, y + side], [x, y + side], [x, y]]


def write_geojson(path, *shapes):
    """Each shape is its rings and its properties."""
    features = [
        {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": r}, "properties": p}
        for r, p in shapes
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def write_bag(path, features, encoder=None):
    """As CLAM writes it, or TRIDENT if an encoder is named."""
    with h5py.File(path, "w") as file:
        file["features"] = features.astype(np.float32)
        file["coords"] = 256 * np.column_stack(np.divmod(np.arange(len(features)), 20))
        if encoder:
            file["features"].attrs["encoder"] = encoder
    return path


def tiny_encoder():
    """Random filters on grey pixels: enough to tell the synthetic classes apart."""
    from lymph_tf.nets.layers import Grey, keras

    keras.utils.set_random_seed(0)
    pixels = keras.Input((64, 64, 3))
    x = keras.layers.AveragePooling2D(2)(Grey()(pixels))
    x = keras.layers.Conv2D(16, 7, 2, activation="relu", padding="same")(x)
    x = keras.layers.Conv2D(48, 3, 2, activation="relu", padding="same")(x)
    return keras.Model(pixels, keras.layers.GlobalAveragePooling2D()(x))


def run_script(script, *arguments):
    command = [sys.executable, ROOT / script, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def once(folder, make):
    """Fill a folder one time, though several test processes ask for it."""
    with FileLock(f"{folder}.lock"):
        if not (folder / "made").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            (folder / "made").touch()
    return folder
