"""Every verb on awkward inputs, small and large, from a shell and from Python."""

import argparse
import shutil
import time
from pathlib import Path

from awkward_inputs import Call, Inputs
from timing import LYMPH_TF, flags, timed

# What makes each input, and its full size.
INPUTS = {
    "patch": (Inputs.patch, 10),
    "jpeg2000": (Inputs.jpeg2000, 2500),
    "scan_40x": (Inputs.scan_40x, 10_000),
    "polygons": (Inputs.polygons, 1000),
    "loose_patches": (Inputs.loose_patches, 100_000),
    "small_cases": (Inputs.small_cases, 2000),
    "feature_files": (Inputs.feature_files, 2000),
    "clinical_table": (Inputs.clinical_table, 200_000),
    "bag": (Inputs.bag, 100_000),
    "explain": (Inputs.explain, 50),
    "nuclei": (Inputs.nuclei, 100),
    "huge_slide": (Inputs.huge_slide, 439**2),  # 100,128 pixels a side
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a scratch folder")
    parser.add_argument("--patches", type=Path, help="real JPEG patches; synthetic by default")
    parser.add_argument("--stardist", type=Path)
    parser.add_argument("--only", nargs="+", choices=INPUTS, default=list(INPUTS))
    parser.add_argument("--shares", nargs="+", type=float, default=[0.1, 1], help="of each size")
    args = parser.parse_args()
    (work := args.work.absolute()).mkdir(parents=True, exist_ok=True)
    inputs = Inputs(work, args.patches, args.stardist)
    for name in args.only:
        make, size = INPUTS[name]
        for count in (max(1, round(share * size)) for share in args.shares):
            calls = make(inputs, count)
            for run in (from_shell, from_python):
                shutil.rmtree(inputs.results, ignore_errors=True)
                for call in calls:
                    if call.prepare:
                        call.prepare()
                    print(f"{name}, {count}: {call.verb.__name__} {run(call)}", flush=True)


def from_shell(call: Call) -> str:
    command = [*LYMPH_TF, call.verb.__name__]
    for argument in call.arguments:
        command += argument if isinstance(argument, list) else [argument]
    if call.out:
        command += ["-o", str(call.out)]
    for name, value in call.options.items():
        command += flags(value) if name == "set" else [f"--{name}", value]
    done = timed(command)
    return f"from a shell: {done.seconds:.1f} s, {done.megabytes:.0f} MB"


def from_python(call: Call) -> str:
    """Time a call in this process, which keeps its imports and its idle workers."""
    start = time.perf_counter()
    call.verb(*call.arguments, *filter(None, [call.out]), **call.options)
    return f"from Python: {time.perf_counter() - start:.2f} s"


if __name__ == "__main__":
    main()
