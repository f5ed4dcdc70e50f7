"""Saliency maps for a case's most telling tiles."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.explanation import perturbation
from lymph_tf.explanation.telling_tiles import Site, caption
from lymph_tf.extraction.encoders import run_encoder, run_head
from lymph_tf.inference.results import Findings, Place
from lymph_tf.model.bundle import Bundle, Net
from lymph_tf.model.rule import Rule
from lymph_tf.report.overlays import to_png
from lymph_tf.report.pages import SECTION, write_page
from lymph_tf.report.tile_figures import saliency_figure
from lymph_tf.settings.settled import SettledTiles
from lymph_tf.slides.colour.stain import Recolour
from lymph_tf.slides.readers.slide import mirror_out
from lymph_tf.slides.source import Source
from lymph_tf.slides.tiles.tiler import Tiler

METHODS = {
    "smoothgrad": ("SmoothGrad", "the pixels to which the evidence is most sensitive"),
    "gradcam": ("Grad-CAM", "the areas whose features raise the evidence most"),
    "occlusion": ("Occlusion", "the areas whose covering lowers the evidence most"),
    "lime": ("LIME", "the superpixels that add most to the evidence"),
}


def explain_tiles(
    bundle: Bundle,
    settings: SettledTiles,
    method: str,
    findings: Findings,
    places: list[Place],
    site: Site,
) -> list[dict[str, Any]]:
    assert findings.pooled
    contrast, (mpp, size) = _contrast(bundle.facts.rule, findings.pooled.winner), settings.scale
    normalisers: dict[Source, Recolour] = {}
    rows, figures = [], []
    for rank, place in enumerate(places, 1):
        scanned = place.pixels(mpp, settings)
        tile, source = mirror_out(scanned, size)[:size, :size], place.slide.source
        if settings.stain != "none" and source not in normalisers:
            normalisers[source] = Tiler(source, settings).normaliser(settings)
        seen = normalisers[source](tile) if normalisers else tile
        saliency = _saliency(bundle, method, seen, contrast).astype(np.float32)
        np.save(site.file(f"{rank}.npy"), saliency)
        site.file(f"{rank}.png").write_bytes(to_png(saliency_figure(tile, saliency)))
        files = {"map": f"{site.inside}/{rank}.npy", "figure": f"{site.inside}/{rank}.png"}
        rows.append({"case_id": findings.case_id, **place.row(), "class": findings.leader, **files})
        mirrored = "; smaller than a tile, so mirrored out" * (min(scanned.shape[:2]) < size)
        figures.append(files | {"caption": caption(place) + mirrored})
    name, meaning = METHODS[method]
    write_page(
        site.file(SECTION),
        SECTION,
        model=bundle.key,
        title=f"{name} for {findings.leader}",
        about=f"The tile, its map, and both together. Red marks {meaning}.",
        measures={},
        figures=figures,
    )
    return rows


def _contrast(rule: Rule, winner: int) -> Array:
    """A class's evidence is its logit less the others', which never saturates."""
    own = rule.merging[:, winner]
    contrast = own / own.sum() - (1 - own) / (1 - own).sum()
    return np.concatenate([np.zeros(len(own) * (rule.pooling == "attention")), contrast])


def _saliency(bundle: Bundle, method: str, tile: Array, contrast: Array) -> Array:
    encoder = bundle.encoder
    assert encoder

    def evidence(tiles: Iterable[Array]) -> Array:
        features = np.concatenate(list(run_encoder(encoder).stream(tiles)))
        return np.asarray(run_head(bundle.head)(features) @ contrast)

    if method in ("occlusion", "lime"):
        return np.asarray(getattr(perturbation, method)(tile, evidence))
    raw = getattr(_gradients(encoder, bundle.head), method)(tile, contrast).astype(np.float64)
    return np.asarray(
        (raw - raw.min()) / (np.ptp(raw) * (1 + 1e-6) or 1)
    )  # to [0, 1), as the study did


@lru_cache(maxsize=1)
def _gradients(encoder: Net, head: Net) -> Any:
    from lymph_tf.nets.gradients import Gradients

    return Gradients(encoder.keras, head.keras)
