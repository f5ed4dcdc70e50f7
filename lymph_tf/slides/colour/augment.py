"""Histology augmentation, for the tf.data pipeline and for views that are embedded ahead."""

import cv2
import numpy as np

from lymph_tf.settings.schema import AugmentSettings
from lymph_tf.slides.colour.stain import STAINS, UNMIX, Matrix, remix
from lymph_tf.slides.readers.slide import Pixels

_LEAST_BLUR = 0.3  # pixels of sigma; less cannot be seen, and over half of the tiles stay sharp


def augment(tile: Pixels, settings: AugmentSettings, random: np.random.Generator) -> Pixels:
    """Turn, mirror, zoom, restain and blur a square tile, each by a random amount."""
    turn, zoom, haematoxylin, eosin, blur, mirror, quarters = random.uniform(-1, 1, 7)
    if settings.flips or settings.rotation or settings.scale:
        size = len(tile)
        angle = turn * settings.rotation
        if settings.flips:
            angle += 90 * np.floor(2 * quarters)
        middle = (size - 1) / 2
        warp = cv2.getRotationMatrix2D((middle, middle), angle, 1 + zoom * settings.scale)
        if settings.flips and mirror > 0:
            warp[0] = np.array([0, 0, size - 1]) - warp[0]
        tile = _warped(tile, warp)
    if settings.stain:
        amounts = 1 + settings.stain * np.array([haematoxylin, eosin, 0])
        tile = remix(tile, STAINS * amounts @ UNMIX)
    if settings.colour:
        tile = _recoloured(tile, 1 + settings.colour * random.uniform(-1, 1, 3))
    if (sigma := blur * settings.blur) > _LEAST_BLUR:
        tile = np.asarray(cv2.GaussianBlur(tile, (0, 0), sigma))
    return tile


def _recoloured(tile: Pixels, gammas: Matrix) -> Pixels:
    """Scale each channel's optical density, as another scanner or another batch of dye would."""
    table = np.round(255 * (np.arange(256)[:, None, None] / 255) ** gammas).astype(np.uint8)
    return np.asarray(cv2.LUT(tile, table))


def _warped(tile: Pixels, warp: Matrix) -> Pixels:
    """Warp a tile, mirroring its edges first: OpenCV is twice as fast with none to fill."""
    last = len(tile) - 1
    corners = cv2.invertAffineTransform(warp) @ [[0, 0, last, last], [0, last, 0, last], [1] * 4]
    margin = 2 + int(max(0, -corners.min(), corners.max() - last))
    wider = cv2.copyMakeBorder(tile, margin, margin, margin, margin, cv2.BORDER_REFLECT)
    shifted = np.column_stack([warp[:, :2], warp @ (-margin, -margin, 1)])
    return np.asarray(cv2.warpAffine(wider, shifted, tile.shape[:2]))
