"""Times the workbench in Chromium, on a slide of 100,000 px a side and a list of 2,000 cases.

    python evaluate/speed/workbench.py FOLDER

The slide is synthetic: a few JPEG blocks of drawn tissue, repeated. It takes 2.3 GB of FOLDER.
"""

import argparse
import itertools
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import psutil
import simplejpeg
import tifffile
from playwright.sync_api import Page, sync_playwright

import lymph_tf
from lymph_tf.report.case_record import RECORDS, CaseRecord, load_map, save_case
from lymph_tf.report.layers import TileMarks
from lymph_tf.report.record_files import load_record
from lymph_tf.report.slide_record import StoredFile
from lymph_tf.store.names import case_file_name

MODEL = Path(__file__).parents[2] / "tests/fixtures/format_1/model"
SIDE, BLOCK, CASES, VIEWS = 100_000, 256, 2000, 40
LOADED = """() => document.querySelector("#map img.leaflet-tile-loaded")
    && !document.querySelector(".waiting, #map img.leaflet-tile:not(.leaflet-tile-loaded)")"""
TILE_TIMES = """performance.getEntriesByType("resource").filter(own => own.name.includes("/tiles/"))
    .map(own => own.responseEnd - own.requestStart)"""


def write_slide(path: Path, small: Path) -> None:
    """Write levels at 1, 4, 16 and 64 times, as scanners do, from the tissue of a small slide."""
    tissue = tifffile.imread(small)[256:1024, 256:1024]
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for shrink in (1, 4, 16, 64):
            level = cv2.resize(tissue, None, fx=1 / shrink, fy=1 / shrink)
            level = np.tile(level, (shrink, shrink, 1))
            corners = itertools.product(range(0, 768, BLOCK), repeat=2)
            pieces = (level[y : y + BLOCK, x : x + BLOCK].copy() for y, x in corners)
            blocks = [simplejpeg.encode_jpeg(own, 75, colorsubsampling="420") for own in pieces]
            side = SIDE // shrink
            tiff.write(
                itertools.islice(itertools.cycle(blocks), (-(-side // BLOCK)) ** 2),
                shape=(side, side, 3),
                dtype="uint8",
                tile=(BLOCK, BLOCK),
                compression="jpeg",
                photometric="ycbcr",
                subfiletype=int(shrink > 1),
                resolution=(2e4 / shrink,) * 2,
                resolutionunit="CENTIMETER",
                metadata=None,
            )


def write_batch(folder: Path) -> None:
    """Predict a small slide, and stretch its record over the large one and over 2,000 cases.

    Predicting 200,000 tiles would take hours, and the workbench reads only the record.
    """
    small, large, out = folder / "small.tif", folder / "large.tif", folder / "out"
    lymph_tf.draw_slide(small, "large-cell")
    write_slide(large, small)
    lymph_tf.predict(MODEL, small, out, workers=1)
    (path,) = (out / RECORDS).iterdir()
    record, own = load_record(path, CaseRecord), load_map(path, 0)
    for number in range(1, CASES - 1):
        case_id = f"case-{number:04}"
        copy = path.with_stem(case_file_name(case_id))
        save_case(copy, replace(record, id=case_id), [replace(own, overview=b"")])
    corners = np.array(list(itertools.product(range(0, SIDE - 224, 224), repeat=2)))
    repeats = np.arange(len(corners)) % len(own.marks.kept)
    tiles = own.marks.tiles[own.marks.kept][repeats]
    tiles["box"] = np.column_stack([corners, np.full_like(corners, 224)])
    marks = TileMarks.of_judged(tiles, own.marks.shown_as[repeats], own.marks.heat[repeats])
    stored = StoredFile.at(large, "large")
    slide = replace(record.slides[0], title=large.name, file=stored)
    doubtful = replace(record.answer, status="review", scores=[])  # so that it opens first
    record = replace(record, id="large", slides=[slide], answer=doubtful)
    save_case(path.with_stem("large"), record, [replace(own, marks=marks, overview=b"")])


@contextmanager
def timed(name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    print(f"{name}: {time.perf_counter() - start:.2f} s", flush=True)


def measure(page: Page, url: str) -> None:
    page.add_init_script("performance.setResourceTimingBufferSize(1e5)")
    with timed(f"First view, with the list of {CASES:,} cases"):
        page.goto(url)
        page.wait_for_function(LOADED)
    with timed("Its overlay, after that"):
        page.wait_for_selector(".leaflet-scores-pane canvas")
    random = np.random.default_rng(0)
    for zoom in itertools.islice(itertools.cycle([0, -1, -2, 0, -3, -4, 0, -5]), VIEWS):
        place = [*random.uniform(0, SIDE, 2).tolist(), zoom]
        page.evaluate("([x, y, z]) => void stage.map.setView([y, x], z, {animate: false})", place)
        page.wait_for_function(LOADED)
    times = page.evaluate(TILE_TIMES)
    median, slow = np.percentile(times, (50, 95))
    print(f"{len(times)} tiles, six at once: median {median:.0f} ms, 95% within {slow:.0f} ms")
    with timed("Sorting the list"):
        page.select_option("#order", "id")
        page.evaluate("new Promise(requestAnimationFrame)")
    with timed("Filtering it"):
        page.fill("#filter", "case-1")
        page.evaluate("new Promise(requestAnimationFrame)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.absolute()
    if not (folder / "out" / RECORDS / "large.npz").exists():
        folder.mkdir(parents=True, exist_ok=True)
        write_batch(folder)
    command = [sys.executable, "-m", "lymph_tf", "view", str(folder / "out"), "--no-browser"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                with timed("Starting the server"):
                    url = server.stdout.readline().strip() if server.stdout else ""
                process = psutil.Process(server.pid)
                started = sum(process.cpu_times()[:2])
                measure(page, url)
                used = sum(process.cpu_times()[:2]) - started
                print(f"Server's CPU time: {started:.1f} s to start, and {used:.1f} s to serve")
            finally:
                server.terminate()
                peak = os.wait4(server.pid, 0)[2].ru_maxrss / 1024  # Linux counts kilobytes
    print(f"Server's peak memory: {peak:.0f} MB. Load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
