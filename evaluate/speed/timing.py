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

# -P keeps the current folder from shadowing a release that PYTHONPATH names.
LYMPH_TF = [sys.executable, "-P", "-m", "lymph_tf"]
_POLL_SECONDS = 0.25
# A study's recipe, cut down so that it trains in seconds. Only the model's speed matters.
SHORT_STUDY = {
    "train.epochs": 2,
    "train.views": 0,
    "model.frozen": True,
    "model.input": "pretrained",
}


class Timed(NamedTuple):
    seconds: float
    megabytes: float  # the peak, summed over the process and its children
    output: str
    tiles: int = 0


def timed(command: list[Any], **variables: str) -> Timed:
    """Run a command with further environment variables. Raise if it fails."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(
            list(map(str, command)), stdout=out, stderr=log, env=os.environ | variables
        )
        while True:
            try:
                code = process.wait(_POLL_SECONDS)
                break
            except psutil.TimeoutExpired:
                with suppress(psutil.Error):
                    family = [process, *process.children(recursive=True)]
                    peak = max(peak, sum(member.memory_info().rss for member in family))
        seconds = time.perf_counter() - start
        out.seek(0)
        log.seek(0)
        if code:
            raise subprocess.SubprocessError(f"{command} failed:\n{log.read()[-3000:]}")
        return Timed(seconds, peak / 2**20, out.read())


def ours(work: Path, *arguments: Any, **variables: str) -> Timed:
    """Time one verb with an empty cache. Its results are in `work/out` until the next one."""
    for name in ("out", "cache"):
        shutil.rmtree(work / name, ignore_errors=True)
    places = ["-o", work / "out", "--cache", work / "cache"]
    done = timed([*LYMPH_TF, *arguments, *places], **variables)
    cases = pd.read_csv(min((work / "out").rglob("cases.csv")))
    return done._replace(tiles=int(cases["n_tiles"].sum()))


def flags(overrides: dict[str, Any]) -> list[str]:
    return [part for key, value in overrides.items() for part in ("--set", f"{key}={value}")]


def small_model(
    work: Path,
    name: str,
    patches: list[Array],
    recipe: str,
    overrides: dict[str, Any],
    **variables: str,
) -> Path:
    """Train a model that tells `patches` from synthetic large cells, unless that has been done."""
    sheet = work / "cohort/cases.csv"
    if not sheet.exists():
        sheet.parent.mkdir(parents=True, exist_ok=True)
        rows = []
        for label, own in (("tissue", patches), ("other", synthetic_patches("large-cell"))):
            for seed in range(1, 5):
                slide = write_mosaic(sheet.with_name(f"{label}{seed}.svs"), own, 4, seed)
                rows.append((slide.stem, slide, label))
        pd.DataFrame(rows, columns=["case_id", "path", "label"]).to_csv(sheet, index=False)
    # Eight cases are too few for a threshold of their own, so they get a fixed one.
    settings = flags({"split.folds": 1, "decision.case_threshold": 0.5} | overrides)
    run = ["-o", work / name, "--overwrite"]
    timed([*LYMPH_TF, "train", sheet, "--recipe", recipe, *settings, *run], **variables)
    return work / name / "model"
