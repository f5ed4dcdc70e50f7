"""Measures lymph-tf against its speed goals, and prints the table. Repeating it resumes it."""

import argparse
import json
import sys
import time
from pathlib import Path

import slide_rows
import training_rows
from rig import Figure, Rig

ROWS = {
    "sheet-to-model": training_rows.sheet_to_model,
    "quick": slide_rows.quick,
    "per-tile": slide_rows.per_tile,
    "small-cases": training_rows.small_cases,
    "sampling": training_rows.sampling,
    "embed": slide_rows.embed_on_avx2,
    "tile": slide_rows.tile,
    "many-cases": training_rows.many_cases,
    "embed-uncapped": slide_rows.embed_uncapped,
}
_ONLY_IF_ASKED = ["embed-uncapped"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=_path, help="a scratch folder, which keeps the figures")
    parser.add_argument("--peer", type=_path, required=True, help="LazySlide's own Python")
    parser.add_argument("--release", type=_path, required=True, help="the release's source tree")
    parser.add_argument("--patches", type=_path, help="real JPEG patches; synthetic by default")
    parser.add_argument("--sheet", type=_path, help="a real cohort, to measure sampling on as well")
    parser.add_argument("--rows", nargs="+", choices=ROWS, help="measure these, even if done")
    parser.add_argument("--scale", type=float, default=1, help="below 1, a trial on smaller inputs")
    args = parser.parse_args()
    rig = Rig(args.work, args.peer, args.release, args.patches, args.sheet, args.scale)
    stored = {row: args.work / f"figures/{args.scale:g}/{row}.json" for row in ROWS}
    missing = [row for row in ROWS if row not in _ONLY_IF_ASKED and not stored[row].exists()]
    try:
        for row in args.rows or missing:
            stored[row].parent.mkdir(parents=True, exist_ok=True)
            start = time.monotonic()
            stored[row].write_text(json.dumps(list(ROWS[row](rig))))
            print(f"{row}: measured in {time.monotonic() - start:.0f} s", file=sys.stderr)
    finally:  # an interrupted run still shows what it has
        rows = [json.loads(path.read_bytes()) for path in stored.values() if path.exists()]
        _print_table([Figure(*figure) for figures in rows for figure in figures])


def _path(text: str) -> Path:
    return Path(text).absolute()  # not resolved: a virtual environment's Python is a link


def _print_table(figures: list[Figure]) -> None:
    print("| Work | Goal | Measured | Met |\n|---|---|---|---|")
    for figure in sorted(figures, key=lambda figure: figure.work.startswith("`check`")):
        met = "yes" if figure.met else "no"
        print(f"| {figure.work} | {figure.goal} | {figure.measured} | {met} |")


if __name__ == "__main__":
    main()
