"""Times whole processes, and trains the small models that the speed benchmarks predict with."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import psutil
from mosaic import Array, synthetic_patches, write_mosaic

import lymph_tf


class Timed(NamedTuple):
    seconds: float
    megabytes: float  # the peak, summed over the process and its children
    output: str
    tiles: int = 0


def timed(command: list[Any], **variables: str) -> Timed:
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(
            list(map(str, command)), stdout=out, stderr=log, env=os.environ | variables
        )
        while True:
            try:
                code = process.wait(0.25)
                break
            except psutil.TimeoutExpired:
                with suppress(psutil.Error):
                    peak = max(
                        peak, sum(p.memory_info().rss for p in [process, *process.children(True)])
                    )
        seconds = time.perf_counter() - start
        out.seek(0)
        log.seek(0)
        if code:
            raise subprocess.SubprocessError(f"{command} failed:\n{log.read()[-3000:]}")
        return Timed(seconds, peak / 2**20, out.read())


def ours(work: Path, *arguments: Any) -> Timed:
    """One command with an empty cache. Its results are in `work/out` until the next one."""
    for name in ("out", "cache"):
        shutil.rmtree(work / name, ignore_errors=True)
    done = timed(
        [
            sys.executable,
            "-m",
            "lymph_tf",
            *arguments,
            "-o",
            work / "out",
            "--cache",
            work / "cache",
        ]
    )
    cases = pd.read_csv(min((work / "out").rglob("cases.csv")))
    return done._replace(tiles=int(cases["n_tiles"].sum()))


def flags(overrides: dict[str, Any]) -> list[str]:
    return [part for key, value in overrides.items() for part in ("--set", f"{key}={value}")]


def small_model(
    work: Path, name: str, patches: list[Array], recipe: str, overrides: dict[str, Any]
) -> Path:
    """Tells `patches` from synthetic large cells. Only its speed matters."""
    sheet = work / "cohort/cases.csv"
    if not sheet.exists():
        sheet.parent.mkdir(parents=True, exist_ok=True)
        rows = [
            (
                f"{label}{seed}",
                write_mosaic(sheet.with_name(f"{label}{seed}.svs"), own, 3, seed + 1),
                label,
            )
            for label, own in (("tissue", patches), ("other", synthetic_patches("large-cell")))
            for seed in range(4)
        ]
        pd.DataFrame(rows, columns=["case_id", "path", "label"]).to_csv(sheet, index=False)
    short = {
        "split.folds": 1,
        "train.epochs": 2,
        "train.views": 0,
        "model.frozen": True,
        "model.input": "pretrained",
    }
    return lymph_tf.train(
        sheet, work / name, recipe=recipe, set=overrides | short, overwrite=True
    ).model
