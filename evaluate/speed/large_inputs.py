"""Every verb on awkward inputs, each at a tenth of its size and then in full."""

import argparse
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import h5py
import numpy as np
import pandas as pd
from mosaic import MARGIN, PATCH, load_patches, write_mosaic
from timing import SHORT_STUDY, flags, ours, small_model, timed

import lymph_tf

SCALE = {"tile.mpp": 0.5, "tile.size": PATCH}
STUDY = SHORT_STUDY | SCALE


class Inputs:
    """Each method makes an input of `count` things, and returns the command that takes it."""

    def __init__(self, work: Path, patches: Path | None, stardist: Path | None) -> None:
        self.work, self.patches, self.stardist = work, load_patches(patches), stardist
        self.model = small_model(work, "resnet18", self.patches, "fl-resnet", STUDY)
        # ResNet-18 on 32 px keeps its width, and leaves the time to everything round it.
        self.light = small_model(
            work, "light", self.patches, "fl-resnet", STUDY | {"model.input_size": 32}
        )

    def _slide(self, tiles: int, **options: Any) -> Path:
        return write_mosaic(self.work / "slide.svs", self.patches, round(tiles**0.5), **options)

    def _folder(self, count: int) -> Path:
        (folder := self.work / f"patches{count}").mkdir(exist_ok=True)
        jpegs = [bytes(cv2.imencode(".jpg", patch[..., ::-1])[1]) for patch in self.patches]
        for number in range(count):  # the tail makes each file's content its own
            (folder / f"{number}.jpg").write_bytes(jpegs[number % len(jpegs)] + b"%d" % number)
        return folder

    def sheet(self, **columns: Any) -> Path:
        pd.DataFrame(columns).to_csv(self.work / "sheet.csv", index=False)
        return self.work / "sheet.csv"

    def jpeg2000(self, count: int) -> list[Any]:
        return ["tile", self._slide(count, jpeg2000=True), *flags(SCALE)]

    def scan_40x(self, count: int) -> list[Any]:
        return ["tile", self._slide(count, zoom=2), *flags(SCALE)]

    def loose_patches(self, count: int) -> list[Any]:
        return [
            "tile",
            self.sheet(case_id=["a"], path=self._folder(count), mpp=0.5),
            *flags(SCALE),
        ]

    def small_cases(self, count: int) -> list[Any]:
        return ["predict", self.light, self._folder(count), "--mpp", 0.5]

    def polygons(self, count: int) -> list[Any]:
        turn, across = np.linspace(0, 2 * np.pi, 200), int(np.ceil(count**0.5))
        ring = 330 * np.column_stack([np.cos(turn), np.sin(turn)]).round(6)
        centres = [MARGIN + 3 * PATCH * (np.array(divmod(n, across)) + 0.5) for n in range(count)]
        shapes = [
            {"geometry": {"type": "Polygon", "coordinates": [(ring + c).tolist()]}} for c in centres
        ]
        (regions := self.work / "regions.geojson").write_text(json.dumps(shapes))
        return [
            "tile",
            self.sheet(case_id=["a"], path=self._slide(9 * across**2), regions=regions),
            *flags(SCALE),
        ]

    def bag(self, count: int) -> list[Any]:
        paths = [self.work / f"bag{number}.h5" for number in range(6)]
        for number, path in enumerate(paths):
            size = count if number in (0, 1, 2) else 100
            with h5py.File(path, "w") as file:
                file["features"] = np.random.default_rng(number).random((size, 768), np.float32)
                file["coords"] = 256 * np.column_stack(np.divmod(np.arange(size), 300))
        sheet = self.sheet(case_id=list("abcdef"), path=paths, label=list("xxxyyy"))
        return [
            "train",
            sheet,
            "--recipe",
            "dlbcl-mil",
            *flags({"split.folds": 1, "train.epochs": 2}),
        ]

    def huge_slide(self, count: int) -> list[Any]:
        return ["predict", self.light, self._slide(count)]

    def explain(self, count: int) -> list[Any]:
        return ["explain", self.model, self._folder(count), "--mpp", 0.5, "--method", "gradcam"]

    def nuclei(self, count: int) -> list[Any]:
        chosen = ["--stardist", self.stardist] if self.stardist else []
        return ["nuclei", self.model, self._folder(count), "--mpp", 0.5, *chosen]

    def patch(self, count: int) -> list[Any]:
        return ["predict", self.model, self._folder(count), "--mpp", 0.5]


COUNTS = {
    "patch": 10,
    "jpeg2000": 2500,
    "scan_40x": 10_000,
    "polygons": 1000,
    "loose_patches": 100_000,
    "small_cases": 2000,
    "bag": 100_000,
    "explain": 50,
    "nuclei": 100,
    "huge_slide": 439**2,  # 100,128 pixels a side
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a scratch folder")
    parser.add_argument("--patches", type=Path, help="real JPEG patches; synthetic by default")
    parser.add_argument("--stardist", type=Path)
    parser.add_argument("--only", nargs="+", choices=COUNTS, default=list(COUNTS))
    args = parser.parse_args()
    (work := args.work.absolute()).mkdir(parents=True, exist_ok=True)
    inputs = Inputs(work, args.patches, args.stardist)
    for name in args.only:
        make: Callable[[int], list[Any]] = getattr(inputs, name)
        for count in (COUNTS[name] // 10, COUNTS[name]):
            command = make(count)
            done = ours(work, *command)
            print(
                f"{name}, {count}: {done.seconds:.1f} s, "
                f"{done.tiles} tiles, {done.megabytes:.0f} MB",
                flush=True,
            )
        if name == "small_cases":
            sheet = inputs.sheet(case_id=range(count), label=["tissue", "other"] * (count // 2))
            done = timed([sys.executable, "-m", "lymph_tf", "evaluate", work / "out", sheet])
            print(f"evaluate, {count}: {done.seconds:.1f} s")
        if name == "patch":
            for call, path in enumerate(sorted(command[2].iterdir())[:2], 1):
                start = time.perf_counter()
                lymph_tf.predict(
                    inputs.model, path, work / "out" / str(call), mpp=0.5, cache=work / "out"
                )
                print(f"patch, Python call {call}: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
