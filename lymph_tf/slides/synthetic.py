"""Draws synthetic slides that resemble lymphoid tissue, for the demo and for tests."""

import os

import cv2
import numpy as np
from numpy.typing import NDArray

from lymph_tf.slides.colour.stain import STAINS
from lymph_tf.slides.readers.slide import Pixels, resize

MPP = 0.5
KINDS = ("small-cell", "follicular", "large-cell", "stroma")
_GLASS = 244
_Field = NDArray[np.float32]


def draw_slide(
    path: str | os.PathLike[str],
    kind: str,
    seed: int = 0,
    size: tuple[int, int] = (1792, 1344),
    stain: tuple[float, float] | None = None,
) -> None:
    """Write a synthetic pyramidal TIFF at 0.5 µm/px.

    The three lymphoid kinds differ in nuclear size and architecture, and cover the same share
    with nuclei, so colour says nothing.

    Args:
        path: The file to write.
        kind: `small-cell`, `follicular`, `large-cell` or `stroma`.
        seed: The same seed and kind give the same slide.
        size: The width and height in pixels.
        stain: The amounts of haematoxylin and eosin. By default they vary by chance around 1.
    """
    import tifffile

    random = np.random.default_rng((seed, KINDS.index(kind)))
    amounts = random.uniform(0.8, 1.25, 2)  # drawn either way, so the stain changes nothing else
    if stain is not None:
        amounts = np.array(stain)
    pixels = _section(kind, size, amounts, random)
    with tifffile.TiffWriter(path) as tiff:
        for shrink in (1, 4):
            tiff.write(
                resize(pixels, size[0] // shrink, size[1] // shrink),
                tile=(256, 256),
                compression="jpeg",
                compressionargs={"level": 90},
                subfiletype=int(shrink > 1),
                resolution=(1e4 / MPP / shrink,) * 2,
                resolutionunit="CENTIMETER",
                metadata=None,
            )


def _noise(size: tuple[int, int], grain: float, random: np.random.Generator) -> _Field:
    coarse = random.standard_normal(
        (int(size[1] / grain) + 2, int(size[0] / grain) + 2), np.float32
    )
    return np.asarray(cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC), np.float32)


def _section(
    kind: str, size: tuple[int, int], amounts: NDArray[np.float64], random: np.random.Generator
) -> Pixels:
    across, down = np.meshgrid(*(np.linspace(-1, 1, side, dtype=np.float32) for side in size))
    tissue = (across**4 + down**4) ** 0.25 + 0.03 * _noise(size, 160, random) < 0.88
    nuclei = cv2.GaussianBlur(_nuclei(kind, size, random), (0, 0), 0.8)
    haematoxylin = 0.1 + nuclei * (1.25 + 0.22 * _noise(size, 2.5, random))
    eosin = (0.42 + 0.09 * _noise(size, 5, random)) * (1 - 0.5 * nuclei)
    if kind == "stroma":
        fibres = cv2.resize(_noise((size[0] // 24, size[1]), 4, random), size)
        eosin = eosin + 0.3 * np.tanh(2 * fibres)
    density = np.dstack([haematoxylin, eosin]).clip(0) * tissue[..., None]
    light = np.exp(-cv2.transform(density.astype(np.float32), STAINS[:, :2] * amounts))
    return np.asarray((_GLASS * light).round(), np.uint8)


def _nuclei(kind: str, size: tuple[int, int], random: np.random.Generator) -> _Field:
    canvas = np.zeros(size[::-1], np.uint8)
    follicles = _noise(size, 130, random) > -0.45
    # Radius in microns, elongation, spacing in radii, and where such cells lie.
    everywhere, vary = np.ones_like(follicles), random.uniform(0.95, 1.05)
    populations = {
        "small-cell": [(2.7, 1.1, 2.7, everywhere)],
        "follicular": [(3.7, 1.9, 2.7, follicles), (2.9, 1.5, 2.7, ~follicles)],
        "large-cell": [(6.0, 1.25, 2.55, everywhere)],
        "stroma": [(2.6, 5.0, 13.0, everywhere)],
    }[kind]
    for microns, elongation, spacing, allowed in populations:
        radius = vary * microns / MPP
        step = spacing * radius
        x, y = np.meshgrid(np.arange(0, size[0], step), np.arange(0, size[1], step * 0.87))
        x[::2] += step / 2
        centres = np.column_stack([x.ravel(), y.ravel()]) + random.normal(
            0, 0.13 * step, (x.size, 2)
        )
        centres = centres.clip(0, np.subtract(size, 1)).astype(int)
        for centre in centres[allowed[centres[:, 1], centres[:, 0]]].tolist():
            own, stretch = radius * random.uniform(0.85, 1.12), random.uniform(1, elongation) ** 0.5
            angle = random.uniform(-10, 10) if kind == "stroma" else random.uniform(0, 180)
            shape = (centre, (2 * own * stretch, 2 * own / stretch), angle)
            cv2.ellipse(canvas, shape, (int(random.integers(170, 256)),), -1)
            if kind == "large-cell":  # open chromatin round a nucleolus
                cv2.circle(canvas, centre, round(0.65 * own), (140,), -1)
                cv2.circle(canvas, centre, round(0.22 * own), (255,), -1)
    return np.asarray(canvas / 255, np.float32)
