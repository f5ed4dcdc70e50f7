"""The rows of the speed table that time `train`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rig import Figure, Rig
from sklearn.metrics import roc_auc_score
from timing import small_model

_SLIDES, _TILES = 8, 10_000
_PEER_TILES = 400  # LazySlide would take two hours over the whole cohort
_MIXED_SLIDES, _MIXED_TILES = 60, 1600
# The share of large cells in each class, and its deviation. They overlap, so that AUC can fall.
_MIXTURES, _MIXTURE_SPREAD = (0.35, 0.65), 0.13
_READ_EVERYTHING = {"train.sample": "all"}


def sheet_to_model(rig: Rig) -> Iterator[Figure]:
    """From a sheet of whole slides to a tested model, beside LazySlide's time to embed them."""

    def sheet(tiles: int) -> Path:
        labels = np.arange(_SLIDES) % 2
        paths = [rig.slide(tiles, 0.2 + 0.6 * label, seed) for seed, label in enumerate(labels)]
        return rig.sheet("slides", path=paths, label=np.take(["a", "b"], labels))

    small_model(rig.work, "default", rig.patches, "default", {})  # so that the export is cached
    tiles = rig.side(_TILES) ** 2
    name = f"{_SLIDES} slides of {tiles:,} tiles"
    whole = rig.train(name, sheet(_TILES))
    tenth = rig.train("a tenth of those tiles", sheet(_TILES // 10))
    peer = rig.peer("features", rig.slide(_PEER_TILES), "convnext_tiny.fb_in1k", 224)
    peer_seconds = peer.seconds_for(_SLIDES * tiles)
    ratio, growth = peer_seconds / whole.seconds, whole.seconds / tenth.seconds
    yield Figure(
        f"Sheet to tested model, {name}",
        "50x LazySlide with ConvNeXt-Tiny",
        f"{ratio:.0f}x: {whole.seconds:.0f} s, against {peer_seconds:,.0f} s extrapolated from "
        f"{peer.tiles} tiles",
        ratio >= 50,
    )
    measured = f"{growth:.2f}x: {tenth.seconds:.0f} s, and then {whole.seconds:.0f} s"
    yield Figure("Ten times the tiles", "At most 1.3x the time", measured, growth <= 1.3)
    yield from (whole.estimate, tenth.estimate)


def sampling(rig: Rig) -> Iterator[Figure]:
    """What reading a sample costs in AUC."""
    labels = np.arange(_MIXED_SLIDES) % 2
    shares = np.random.default_rng(0).normal(np.take(_MIXTURES, labels), _MIXTURE_SPREAD).clip(0, 1)
    paths = [rig.slide(_MIXED_TILES, share, seed) for seed, share in enumerate(shares)]
    sheet = rig.sheet("mixed", path=paths, label=np.take(["a", "b"], labels))
    light = {"model.input_size": 32}  # so that reading everything takes a minute, not an hour
    small_model(rig.work, "default-light", rig.patches, "default", light)
    yield from _cost_of_sampling(rig, f"{len(paths)} slides that mix classes", sheet, light)
    if rig.real_sheet:
        yield from _cost_of_sampling(rig, f"`{rig.real_sheet.name}`", rig.real_sheet, {})


def _cost_of_sampling(
    rig: Rig, name: str, sheet: Path, overrides: dict[str, Any]
) -> Iterator[Figure]:
    sampled = rig.train(f"{name}, sampled", sheet, overrides)
    sampled_auc = _test_auc(rig.work / "out")
    whole = rig.train(f"{name}, read whole", sheet, overrides | _READ_EVERYTHING)
    whole_auc = _test_auc(rig.work / "out")
    loss = whole_auc - sampled_auc
    measured = f"{loss:+.3f}: {sampled_auc:.3f} sampled, and {whole_auc:.3f} read whole"
    yield Figure(f"What sampling costs, {name}", "At most 0.01 of AUC", measured, loss <= 0.01)
    yield from (sampled.estimate, whole.estimate)


def _test_auc(run: Path) -> float:
    """Return the mean over the classes of a run's AUC, on all of its test cases together."""
    cases = pd.read_csv(run / "cases.csv", dtype={"label": str})
    names = cases["label"].unique()
    cases = cases.dropna(subset=[f"p_{name}" for name in names])
    return float(np.mean([roc_auc_score(cases["label"] == n, cases[f"p_{n}"]) for n in names]))


def small_cases(rig: Rig) -> Iterator[Figure]:
    """`train` on small feature files, beside the release."""
    for with_sites in (False, True):
        sheet = rig.feature_sheet(1000, with_sites)
        name = f"{len(pd.read_csv(sheet)):,} small feature files"
        if with_sites:
            name += " with sites"
        before = rig.ours("train", sheet, **rig.in_release).seconds
        now = rig.train(name, sheet)
        ratio = before / now.seconds
        measured = f"{ratio:.1f}x: {now.seconds:.1f} s, against {before:.1f} s"
        yield Figure(f"`train` on {name}", "3x the release", measured, ratio >= 3)
        yield now.estimate


def many_cases(rig: Rig) -> Iterator[Figure]:
    """Whether `train` grows linearly. Both sizes are large enough to get a single hold-out."""
    counts, runs = [], []
    for files in (4000, 20_000):
        sheet = rig.feature_sheet(files)
        counts.append(len(pd.read_csv(sheet)))
        runs.append(rig.train(f"{counts[-1]:,} small feature files", sheet))
    fewer, more = runs
    growth = (more.seconds / counts[1]) / (fewer.seconds / counts[0])
    yield Figure(
        f"`train` on {counts[0]:,} and on {counts[1]:,} of them",
        "Linear: at most 1.2x the time a file",
        f"{growth:.2f}x: {fewer.seconds:.0f} s, and {more.seconds:.0f} s",
        growth <= 1.2,
    )
    yield from (fewer.estimate, more.estimate)
