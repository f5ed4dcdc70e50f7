"""The rows of the speed table that time `predict`, `embed` and `tile` on one slide."""

import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rig import Figure, Rig
from timing import SHORT_STUDY, Timed, flags, small_model

# oneDNN serves both OpenVINO and PyTorch, which also has kernels of its own, and MKL's.
# No variable holds back OpenVINO's own matrix products, so ConvNeXt's figure is too kind to us.
_AVX2 = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


class _Network(NamedTuple):
    name: str
    recipe: str
    timm_name: str
    size: int
    patches: int  # of 224 px on its slide, which keep LazySlide busy for about a minute
    goal: float


_RESNET = _Network("ResNet-18", "fl-resnet", "resnet18.a1_in1k", 224, 1600, 2.8)
_NETWORKS = (
    _RESNET,
    _Network("EfficientNet-B3", "nhl-efficientnet", "tf_efficientnet_b3.ns_jft_in1k", 300, 900, 8),
    _Network("ConvNeXt-Tiny", "dlbcl-mil", "convnext_tiny.fb_in1k", 256, 784, 2.2),
)


def quick(rig: Rig) -> Iterator[Figure]:
    """`predict --quick` on a slide on which four tiles in five are of one class."""
    settings = SHORT_STUDY | {"tile.mpp": 0.5, "tile.size": _RESNET.size}
    model = small_model(rig.work, "resnet18", rig.patches, _RESNET.recipe, settings)

    def predict(slide: Path) -> tuple[Timed, int]:
        """Return the run, and the bytes that all of its processes read."""
        before = _read_by_children()
        done = rig.ours("predict", model, slide, "--quick")
        return done, _read_by_children() - before

    slide, tiny = rig.slide(10_000, 0.2), rig.slide(1)
    # The program and the model are read alike for any slide, and a tiny slide at least once.
    not_of_slide = min(predict(tiny)[1] for _ in range(2)) - tiny.stat().st_size
    runs = [predict(slide) for _ in range(3)]
    seconds = statistics.median(done.seconds for done, _ in runs)
    share = (statistics.median(read for _, read in runs) - not_of_slide) / slide.stat().st_size
    tiles = rig.side(10_000) ** 2
    peer = rig.peer("features", rig.slide(_RESNET.patches), _RESNET.timm_name, _RESNET.size)
    ratio = peer.seconds_for(tiles) / seconds
    yield Figure(
        f"`predict --quick`, ResNet-18, {tiles:,} tiles",
        "100x LazySlide",
        f"{ratio:.0f}x: {runs[0][0].tiles} tiles in {seconds:.1f} s, against "
        f"{peer.seconds_for(tiles):.0f} s extrapolated from {peer.tiles:,} tiles",
        ratio >= 100,
    )
    measured = f"{share:.1%} of {slide.stat().st_size / 1e6:.0f} MB"
    yield Figure("The share of the file that it reads", "Under a tenth", measured, share < 0.1)


def _read_by_children() -> int:
    """Return the bytes that this process's finished children have read, as Linux counts them."""
    in_all, own = (
        int(Path("/proc", who, "io").read_text().split()[1]) for who in ("self", "thread-self")
    )
    return in_all - own


def per_tile(rig: Rig) -> Iterator[Figure]:
    """The default recipe's `predict`, beside the release's."""
    rates = []
    for name, variables in (("default", {}), ("default-released", rig.in_release)):
        model = small_model(rig.work, name, rig.patches, "default", {}, **variables)
        rig.ours("predict", model, rig.slide(324), **variables)  # so that the graph is tuned
        done = rig.ours("predict", model, rig.slide(1600), **variables)
        rates.append(done.tiles / done.seconds)
    now, before = rates
    measured = f"{now / before:.1f}x: {now:.0f} tiles a second, against {before:.0f}"
    yield Figure("The default recipe's `predict`", "2x the release", measured, now >= 2 * before)


def embed_on_avx2(rig: Rig) -> Iterator[Figure]:
    """`embed` beside LazySlide, with both held to AVX2."""
    return _embed(rig, "capped to AVX2", _AVX2)


def embed_uncapped(rig: Rig) -> Iterator[Figure]:
    """`embed` beside LazySlide, with all that this processor has."""
    return _embed(rig, "uncapped", {})


def _embed(rig: Rig, name: str, variables: dict[str, str]) -> Iterator[Figure]:
    for network in _NETWORKS:
        slide = rig.slide(network.patches)
        recipe = ["--recipe", network.recipe, *flags({"tile.mpp": 0.5, "tile.size": network.size})]
        rig.ours("embed", rig.slide(324), *recipe, **variables)  # so that the export is cached
        peer = rig.peer("features", slide, network.timm_name, network.size, **variables)
        done = rig.ours("embed", slide, *recipe, **variables)
        # Rates, since the two keep slightly different tiles at the tissue's edge.
        rate = done.tiles / done.seconds
        peer_rate = peer.tiles / peer.seconds
        yield Figure(
            f"`embed`, {name}, {network.name}, {done.tiles:,} tiles of {network.size} px",
            f"{network.goal:g}x LazySlide",
            f"{rate / peer_rate:.1f}x: {rate:.0f} tiles a second, against {peer_rate:.1f}",
            rate / peer_rate >= network.goal,
        )


def tile(rig: Rig) -> Iterator[Figure]:
    """`tile` with every filter, beside LazySlide's time only to read the tiles."""
    slide = rig.slide(10_000, 0.2)
    filters = flags({"tile.mpp": 0.5, "tile.size": 224, "tile.min_nuclei": 11})
    peer = rig.peer("read", slide, "-", 224)
    for options in ([], ["--no-shards"]):
        seconds = rig.ours("tile", slide, *filters, *options).seconds
        yield Figure(
            f"`{' '.join(['tile', *options])}`, {rig.side(10_000) ** 2:,} tiles, with all filters",
            "Faster than LazySlide reads them",
            f"{peer.seconds / seconds:.1f}x: {seconds:.1f} s, against {peer.seconds:.0f} s",
            seconds < peer.seconds,
        )
