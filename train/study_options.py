"""The command line that the studies' training scripts share."""

import argparse
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lymph_tf import InputError
from lymph_tf.workflows.options import TrainingOptions, WorkOptions, declared

_NUMBERS = {"workers": int, "mpp": float}


def study_parser(about: str | None) -> argparse.ArgumentParser:
    """Return a parser with the options of `lymph-tf train`. The script adds its arguments."""
    parser = argparse.ArgumentParser(
        description=about, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("-o", "--out", type=Path, required=True, help="The output folder.")
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="Override a recipe key."
    )
    parser.add_argument("--overwrite", action="store_true", help="Replace finished results.")
    for parameter, option in declared(TrainingOptions):
        flag, text = f"--{parameter.name.replace('_', '-')}", option.text.replace("%", "%%")
        if option.default is False:
            parser.add_argument(flag, action="store_true", help=text)
        else:
            kind = _NUMBERS.get(parameter.name, str)
            parser.add_argument(
                flag, type=kind, default=option.default, metavar=option.metavar, help=text
            )
    return parser


def training_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the options that say how to read the user's sheet, and where to work."""
    return {p.name: getattr(args, p.name) for p, _ in declared(TrainingOptions)}


def work_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the options for a sheet that the script wrote itself."""
    return {p.name: getattr(args, p.name) for p, _ in declared(WorkOptions)} | {"mpp": args.mpp}


def run_study(parser: argparse.ArgumentParser, study: Callable[[argparse.Namespace], None]) -> None:
    """Run a study with its progress shown. Bad input ends it with a message, and exit code 2."""
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("lymph_tf").setLevel(logging.INFO)
    try:
        study(args)
    except InputError as error:
        parser.exit(2, f"Error: {error}\n")
