"""From slide to features and to answer, beside LazySlide. Whole processes, taking turns."""

import argparse
import json
import statistics
import sys
from pathlib import Path
from typing import Any

from mosaic import load_patches, synthetic_patches, write_mosaic
from timing import flags, ours, small_model, timed

# The recipe, timm's name, the tile size, and the patches across the slide.
NETWORKS = {
    "resnet18": ("fl-resnet", "resnet18.a1_in1k", 224, 40),
    "efficientnet_b3": ("nhl-efficientnet", "tf_efficientnet_b3.ns_jft_in1k", 300, 30),
    "convnext_tiny": ("dlbcl-mil", "convnext_tiny.fb_in1k", 256, 28),
}
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": "2000000000", "MALLOC_TRIM_THRESHOLD_": "4000000000"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a scratch folder")
    parser.add_argument("--peer", required=True, help="the Python of LazySlide's environment")
    parser.add_argument("--patches", type=Path, help="real JPEG patches; synthetic by default")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--only", nargs="+", default=[*NETWORKS, "tile", "quick"])
    args = parser.parse_args()
    (work := args.work.absolute()).mkdir(parents=True, exist_ok=True)
    patches = load_patches(args.patches)

    def peer(*arguments: Any, **variables: str) -> tuple[dict[str, float], float]:
        done = timed([args.peer, Path(__file__).with_name("peer.py"), *arguments], **variables)
        return json.loads(done.output.splitlines()[-1]), done.seconds

    def race(name: str, theirs: list[Any], commands: dict[str, list[Any]]) -> None:
        rates: dict[str, list[float]] = {side: [] for side in ("LazySlide", *commands)}
        for _ in range(args.rounds):
            found, seconds = peer(*theirs)
            rates["LazySlide"].append(found["tiles"] / seconds)
            for verb, command in commands.items():
                done = ours(work, verb, *command)
                rates[verb].append(done.tiles / done.seconds)
        for side, own in rates.items():
            ratio = statistics.median(own) / statistics.median(rates["LazySlide"])
            tiles = found["tiles"] if side == "LazySlide" else done.tiles
            print(
                f"{name}, {side}: {tiles} tiles, "
                f"{[round(rate, 1) for rate in own]} a second, {ratio:.2f}x",
                flush=True,
            )

    for name in (name for name in NETWORKS if name in args.only):
        recipe, timm_name, size, side = NETWORKS[name]
        scale = {"tile.mpp": 0.5, "tile.size": size}
        slide, model = (
            write_mosaic(work / "slide.svs", patches, side),
            small_model(work, name, patches, recipe, scale),
        )
        embed = [slide, "--recipe", recipe, *flags(scale)]
        # Once untimed, so that both sides have their weights, exports and compiled modules.
        ours(work, "embed", write_mosaic(work / "warm.svs", patches, 18), *embed[1:])
        peer("features", work / "cohort/tissue0.svs", timm_name, size)
        race(
            name, ["features", slide, timm_name, size], {"embed": embed, "predict": [model, slide]}
        )
        print(
            f"{name}, PyTorch alone:",
            peer("tuned", "-", timm_name, size, **KEEP_MEMORY)[0],
            flush=True,
        )

    others = synthetic_patches("large-cell")
    mixed = 4 * len(others) * patches + len(patches) * others  # four tiles in five are of one class
    slide = write_mosaic(work / "large.svs", mixed, 100)
    if "tile" in args.only:
        filters = flags({"tile.mpp": 0.5, "tile.size": 224, "tile.min_nuclei": 11})
        race("tiling", ["read", slide, "-", 224], {"tile": [slide, *filters]})
    if "quick" in args.only:
        model = small_model(
            work, "resnet18", patches, "fl-resnet", {"tile.mpp": 0.5, "tile.size": 224}
        )
        before = ours(work, "predict", model, slide, "--quick")
        found, seconds = peer("features", slide, NETWORKS["resnet18"][1], 224)
        after = ours(work, "predict", model, slide, "--quick")
        print(
            f"quick: {after.tiles} of {found['tiles']} tiles in "
            f"{before.seconds:.1f} and {after.seconds:.1f} s; "
            f"LazySlide {seconds:.0f} s, {2 * seconds / (before.seconds + after.seconds):.0f}x"
        )
    helps = [timed([sys.executable, "-m", "lymph_tf", "--help"]).seconds for _ in range(5)]
    print(f"--help: {statistics.median(helps):.2f} s")


if __name__ == "__main__":
    main()
