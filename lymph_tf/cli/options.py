"""Arguments and options that several commands share."""

from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import Annotated, TypeVar

from typer import Argument, Option

from lymph_tf.errors import InputError
from lymph_tf.store.paths import PathLike
from lymph_tf.workflows.options import declared, with_parameters

_Command = TypeVar("_Command", bound=Callable[..., None])

Sheet = Annotated[
    Path,
    Argument(
        metavar="SHEET",
        help="CSV, TSV or xlsx with case_id, path and label; a clinical table, with --slides; or a "
        "folder with a subfolder for each class.",
    ),
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A RUN/model folder.")]
Inputs = Annotated[
    list[Path],
    Argument(
        metavar="INPUT...",
        help="Sheets, slides, images, or folders in which each file is a case.",
        readable=False,  # an unreadable slide fails its own row, and not the command
    ),
]
Out = Annotated[Path, Option("--out", "-o", help="The output folder.")]
Answered = Annotated[Path, Argument(metavar="OUT", help="The folder that predict or train wrote.")]
MovedSlides = Annotated[
    Path | None, Option(metavar="DIR", help="Look here for slides that have been moved.")
]
Recipe = Annotated[
    str, Option(help="default, nhl-efficientnet, fl-resnet, dlbcl-mil or a YAML file.")
]
Set = Annotated[
    list[str] | None, Option(metavar="KEY=VALUE", help="Override a recipe key; repeat for more.")
]
LabelMap = Annotated[
    list[str] | None,
    Option(metavar="LABEL=CLASS", help="Read a label as one of the model's classes; repeatable."),
]
Tiles = Annotated[int, Option(help="How many of each case's most telling tiles to look at.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace this command's finished results.")]


def arms_of(varied: Sequence[str]) -> dict[str, list[str]]:
    """Turn each `KEY=A,B` of `--vary` into its overrides, and return every combination by name."""
    axes = {}
    for text in varied:
        key, _, listed = (part.strip() for part in text.partition("="))
        values = [value.strip() for value in listed.split(",")]
        if not key or not all(values) or key in axes:
            raise InputError(f"--vary {text}: give each key once, in the form KEY=A,B.")
        axes[key] = [f"{key}={value}" for value in values]
    return {", ".join(overrides): list(overrides) for overrides in product(*axes.values())}


def shares(group: type, *only: str) -> Callable[[_Command], _Command]:
    """Give a command's `**options` those of a group in `workflows.options`, or `only` some."""
    shared = []
    for parameter, about in declared(group):
        if only and parameter.name not in only:
            continue
        kind = Path | None if parameter.annotation == PathLike | None else parameter.annotation
        option = Option(
            f"--{parameter.name.replace('_', '-')}", help=about.text, metavar=about.metavar
        )
        shared.append(parameter.replace(annotation=Annotated[kind, option]))

    def extend(command: _Command) -> _Command:
        command.__dict__["__signature__"] = with_parameters(command, shared)
        return command

    return extend
