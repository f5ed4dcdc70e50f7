"""Saliency maps, which show what in a tile speaks for its case's leading class."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.errors import InputError
from lymph_tf.explanation import perturbation
from lymph_tf.extraction.extracted import KeptTile
from lymph_tf.inference.predictor import Predictor
from lymph_tf.model.bundle import Net
from lymph_tf.slides.colour.stain import Recolour
from lymph_tf.slides.readers.slide import Pixels, mirror_out
from lymph_tf.slides.source import Source
from lymph_tf.slides.tiles.tiler import Tiler

if TYPE_CHECKING:
    from lymph_tf.nets.gradients import Gradients


@dataclass(frozen=True)
class Method:
    name: str
    title: str
    meaning: str  # what the map's highest values mark
    # From a model, a tile and weights for the head's outputs to a value for each pixel.
    compute: Callable[[Predictor, Pixels, Array], Array]


@dataclass(frozen=True)
class SaliencyMap:
    tile: KeptTile
    pixels: Pixels  # as scanned, at the model's scale
    values: Array
    is_mirrored: bool  # whether the image was smaller than a tile


def _smoothgrad(predictor: Predictor, tile: Pixels, weights: Array) -> Array:
    return _to_unit(_gradients(predictor.encoder, predictor.bundle.head).smoothgrad(tile, weights))


def _gradcam(predictor: Predictor, tile: Pixels, weights: Array) -> Array:
    return _to_unit(_gradients(predictor.encoder, predictor.bundle.head).gradcam(tile, weights))


def _occlusion(predictor: Predictor, tile: Pixels, weights: Array) -> Array:
    return perturbation.occlusion(tile, _evidence(predictor, weights))


def _lime(predictor: Predictor, tile: Pixels, weights: Array) -> Array:
    return perturbation.lime(tile, _evidence(predictor, weights))


METHODS = (
    Method(
        "smoothgrad",
        "SmoothGrad",
        "the pixels to which the evidence is most sensitive",
        _smoothgrad,
    ),
    Method("gradcam", "Grad-CAM", "the areas whose features raise the evidence most", _gradcam),
    Method(
        "occlusion", "Occlusion", "the areas whose covering lowers the evidence most", _occlusion
    ),
    Method("lime", "LIME", "the superpixels that add most to the evidence", _lime),
)


def find_method(name: str) -> Method:
    """Return the method that a user named, in any spelling."""
    for method in METHODS:
        if method.name == name.strip().lower().replace("-", ""):
            return method
    raise InputError(f"--method {name}: give one of {', '.join(m.name for m in METHODS)}.")


def saliency_maps(
    predictor: Predictor, tiles: Sequence[KeptTile], class_name: str, method: Method
) -> Iterator[SaliencyMap]:
    """Yield a map of the evidence for `class_name` in each tile."""
    settings, weights = predictor.bundle.facts.recipe.tile, _weights_for(predictor, class_name)

    @cache
    def normaliser(source: Source) -> Recolour:
        with Tiler(source, settings) as tiler:
            return tiler.normaliser(settings)

    for tile in tiles:
        scanned = tile.pixels(settings.mpp, settings)
        pixels = mirror_out(scanned, settings.size)[: settings.size, : settings.size]
        seen = pixels if settings.stain == "none" else normaliser(tile.slide.source)(pixels)
        values = method.compute(predictor, seen, weights).astype(np.float32)
        yield SaliencyMap(tile, pixels, values, min(scanned.shape[:2]) < settings.size)


def _weights_for(predictor: Predictor, class_name: str) -> Array:
    """Weigh the head's outputs into a class's logit less the others', which never saturates."""
    own = predictor.rule.merging[:, predictor.rule.classes.index(class_name)]
    return predictor.bundle.pooling.logit_weights(own / own.sum() - (1 - own) / (1 - own).sum())


def _evidence(predictor: Predictor, weights: Array) -> perturbation.Evidence:
    def evidence(tiles: Iterable[Array]) -> Array:
        return np.asarray(predictor.outputs_of_pixels(tiles) @ weights)

    return evidence


def _to_unit(values: Array) -> Array:
    """Scale to [0, 1), as the non-Hodgkin study did."""
    values = values.astype(np.float64)
    return np.asarray((values - values.min()) / (np.ptp(values) * (1 + 1e-6) or 1))


@lru_cache(maxsize=1)
def _gradients(encoder: Net, head: Net) -> "Gradients":
    from lymph_tf.nets.gradients import Gradients

    return Gradients(encoder.keras, head.keras)
