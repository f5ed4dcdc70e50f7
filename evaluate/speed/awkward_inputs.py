"""Large and awkward inputs, each with the calls that take it."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import h5py
import numpy as np
import pandas as pd
from mosaic import MARGIN, PATCH, load_patches, write_feature_file, write_mosaic
from timing import SHORT_STUDY, small_model

import lymph_tf
from lymph_tf.store.cache import Cache
from lymph_tf.viewer.desk import Desk
from lymph_tf.viewer.reviewing import Reviewer, Verdict

_SCALE = {"tile.mpp": 0.5, "tile.size": PATCH}


@dataclass(frozen=True)
class Call:
    verb: Callable[..., object]
    arguments: list[Any]
    out: Path | None = None
    options: dict[str, Any] = field(default_factory=dict)
    prepare: Callable[[], None] | None = None  # untimed, just before it


class Inputs:
    """Each public method makes an input of `count` things, and returns its calls in order."""

    def __init__(self, work: Path, patches: Path | None, stardist: Path | None) -> None:
        self._work, self._patches = work, load_patches(patches)
        self._stardist = {"stardist": stardist} if stardist else {}
        self.results = work / "results"  # holds the outputs and the cache
        self._out = self.results / "out"

    def patch(self, count: int) -> list[Call]:
        return [self._call(lymph_tf.predict, self._model, self._folder(count), mpp=0.5)]

    def jpeg2000(self, count: int) -> list[Call]:
        return [self._call(lymph_tf.tile, self._slide(count, jpeg2000=True), set=_SCALE)]

    def scan_40x(self, count: int) -> list[Call]:
        return [self._call(lymph_tf.tile, self._slide(count, zoom=2), set=_SCALE)]

    def polygons(self, count: int) -> list[Call]:
        turn, across = np.linspace(0, 2 * np.pi, 200), int(np.ceil(count**0.5))
        ring = 330 * np.column_stack([np.cos(turn), np.sin(turn)]).round(6)
        centres = [MARGIN + 3 * PATCH * (np.array(divmod(n, across)) + 0.5) for n in range(count)]
        shapes = [
            {"geometry": {"type": "Polygon", "coordinates": [(ring + c).tolist()]}} for c in centres
        ]
        (regions := self._work / "regions.geojson").write_text(json.dumps(shapes))
        sheet = self._sheet(case_id=["a"], path=self._slide(9 * across**2), regions=regions)
        return [self._call(lymph_tf.tile, sheet, set=_SCALE)]

    def loose_patches(self, count: int) -> list[Call]:
        sheet = self._sheet(case_id=["a"], path=self._folder(count), mpp=0.5)
        return [self._call(lymph_tf.tile, sheet, set=_SCALE)]

    def small_cases(self, count: int) -> list[Call]:
        labels = self._sheet(case_id=range(count), label=np.resize(["tissue", "other"], count))
        return [
            self._call(lymph_tf.predict, self._light_model, self._folder(count), mpp=0.5),
            Call(lymph_tf.evaluate, [self._out, labels]),
            Call(lymph_tf.reviews, [self._out], self.results / "a.csv", prepare=self._review_all),
        ]

    def feature_files(self, count: int) -> list[Call]:
        table, slides = self._table_and_features(range(count))
        local, local_slides = self._table_and_features(range(count, 2 * count))
        run, votes, adapted = (self.results / name for name in ("run", "votes", "adapted"))
        voting = {"model.pooling": "vote"}
        return [
            self._call(lymph_tf.train, table, out=run, slides=slides),
            self._call(lymph_tf.train, table, out=votes, slides=slides, set=voting),
            Call(lymph_tf.compare, [[run, votes]], self.results / "comparison"),
            self._call(lymph_tf.predict, run, local_slides),
            self._call(lymph_tf.adapt, run, local, out=adapted, slides=local_slides),
        ]

    def clinical_table(self, count: int) -> list[Call]:
        table, slides = self._table_and_features(range(count))
        return [Call(lymph_tf.check, [table], options={"slides": slides})]

    def bag(self, count: int) -> list[Call]:
        paths = [self._work / f"bag{number}.h5" for number in range(6)]
        for number, path in enumerate(paths):
            size = count if number < 3 else 100
            with h5py.File(path, "w") as file:
                file["features"] = np.random.default_rng(number).random((size, 768), np.float32)
                file["coords"] = 256 * np.column_stack(np.divmod(np.arange(size), 300))
        sheet = self._sheet(case_id=list("abcdef"), path=paths, label=list("xxxyyy"))
        short = {"split.folds": 1, "train.epochs": 2}
        return [self._call(lymph_tf.train, sheet, recipe="dlbcl-mil", set=short)]

    def explain(self, count: int) -> list[Call]:
        folder = self._folder(count)
        return [self._call(lymph_tf.explain, self._model, folder, mpp=0.5, method="gradcam")]

    def nuclei(self, count: int) -> list[Call]:
        folder = self._folder(count)
        return [self._call(lymph_tf.nuclei, self._model, folder, mpp=0.5, **self._stardist)]

    def huge_slide(self, count: int) -> list[Call]:
        arguments = self._light_model, self._slide(count)
        return [
            self._call(lymph_tf.predict, *arguments),
            self._call(lymph_tf.explain, *arguments, method="gradcam"),
            self._call(lymph_tf.nuclei, *arguments, **self._stardist),
        ]

    @cached_property
    def _model(self) -> Path:
        return small_model(self._work, "resnet18", self._patches, "fl-resnet", SHORT_STUDY | _SCALE)

    @cached_property
    def _light_model(self) -> Path:
        """ResNet-18 on 32 px keeps its width, and leaves the time to everything round it."""
        settings = SHORT_STUDY | _SCALE | {"model.input_size": 32}
        return small_model(self._work, "light", self._patches, "fl-resnet", settings)

    def _call(
        self, verb: Callable[..., object], *arguments: Any, out: Path | None = None, **options: Any
    ) -> Call:
        options["cache"] = self.results / "cache"
        return Call(verb, list(arguments), out or self._out, options)

    def _slide(self, tiles: int, **options: Any) -> Path:
        return write_mosaic(self._work / "slide.svs", self._patches, round(tiles**0.5), **options)

    def _folder(self, count: int) -> Path:
        (folder := self._work / f"patches{count}").mkdir(exist_ok=True)
        jpegs = [bytes(cv2.imencode(".jpg", patch[..., ::-1])[1]) for patch in self._patches]
        for number in range(count):  # the tail makes each file's content its own
            (folder / f"{number}.jpg").write_bytes(jpegs[number % len(jpegs)] + b"%d" % number)
        return folder

    def _sheet(self, **columns: Any) -> Path:
        pd.DataFrame(columns).to_csv(self._work / "sheet.csv", index=False)
        return self._work / "sheet.csv"

    def _table_and_features(self, numbers: range) -> tuple[Path, Path]:
        """Return a clinical table, and a folder of feature files that are named after its ids."""
        folder = self._work / f"features{numbers.start}-{numbers.stop}"
        labels = {f"P{number:06}": "ab"[number % 2] for number in numbers}
        for number, case_id in zip(numbers, labels, strict=True):
            write_feature_file(folder / f"{case_id}-A1.h5", number, number % 2)
        table = folder.with_suffix(".csv")
        pd.DataFrame(labels.items(), columns=["case_id", "label"]).to_csv(table, index=False)
        return table, folder

    def _review_all(self) -> None:
        desk = Desk(self._out, Cache.at())
        for case in desk.cases.values():
            verdict = Verdict(request=case.key, version=case.version, diagnosis="tissue")
            Reviewer(desk, "A reviewer", blind=False).record(case, verdict)
