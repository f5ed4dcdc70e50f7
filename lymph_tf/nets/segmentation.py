"""Outlines nuclei with StarDist."""

from pathlib import Path
from typing import Any

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.errors import InputError

PRETRAINED = "2D_versatile_he"


def open_stardist(folder: Path | None) -> Any:
    """Load a trained model. StarDist itself would go on with random weights, or with None."""
    from stardist.models import StarDist2D

    try:
        if folder is None:
            model = StarDist2D.from_pretrained(PRETRAINED)
        else:
            model = StarDist2D(None, folder.name, str(folder.parent))
        if model is None or not any(model.logdir.glob("*.h5")):
            raise ValueError("it has no weights")
        if model.config.n_channel_in != 3:
            raise ValueError("it does not take RGB images")
    except Exception as error:  # the download raises a bare Exception
        raise InputError(
            f"{folder or PRETRAINED}: this StarDist model cannot be loaded ({str(error)[:200]}). "
            "Give --stardist a folder with a trained H&E model's config.json and weights."
        ) from error
    return model


def outline_nuclei(model: Any, tile: Array) -> tuple[Array, Array]:
    """Give a label image, and each nucleus's polygon as (x, y) from the tile's top left corner."""
    low, high = np.percentile(tile, (1, 99.8), axis=(0, 1))  # as StarDist was trained
    scaled = ((tile - low) / np.maximum(high - low, 1)).astype(np.float32)
    labels, details = model.predict_instances(scaled, show_tile_progress=False)
    return labels, details["coord"].transpose(0, 2, 1)[..., ::-1] + 0.5
