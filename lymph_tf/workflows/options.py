"""The options that several verbs share, declared once for Python and for the command line."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ParamSpec, TypedDict, TypeVar, get_args, get_type_hints

from lymph_tf.store.paths import PathLike

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class About:
    """An option's help, its default, and the word that stands for its value in the help."""

    text: str
    default: Any = None
    metavar: str | None = None


class WorkOptions(TypedDict, total=False):
    """Where work happens."""

    cache: Annotated[
        PathLike | None, About("Folder for per-slide work and checkpoints.", metavar="DIR")
    ]
    workers: Annotated[int | None, About("Cores for per-slide work; all by default.")]
    device: Annotated[str, About("auto, cpu or gpu.", "auto")]
    scheduler: Annotated[str | None, About("Run on this Dask cluster.", metavar="ADDRESS")]


class SheetOptions(TypedDict, total=False):
    """How sheets and folders become cases."""

    slides: Annotated[
        PathLike | None,
        About("The folder of a table's slides, which are named after its ids.", metavar="DIR"),
    ]
    slide_table: Annotated[
        PathLike | None, About("A second table, which lists each case's files.", metavar="SHEET")
    ]
    id_column: Annotated[str | None, About("The column of patient ids, if it is not `case_id`.")]
    group_by: Annotated[
        str | None,
        About(
            "What one patient is: file, folder, prefix (a name up to its first underscore or "
            "space), or a regular expression for the id in a name.",
            metavar="RULE",
        ),
    ]


class ScoringOptions(SheetOptions, total=False):
    """For verbs that read labels."""

    label_column: Annotated[
        str | None, About("The sheet's column of labels, if it is not `label`.")
    ]


class InputOptions(WorkOptions, SheetOptions, total=False):
    """For verbs that read slides."""

    mpp: Annotated[float | None, About("µm/px of files that state none, or an implausible one.")]


class LabelOptions(InputOptions, ScoringOptions, total=False):
    """For verbs that read slides and labels."""


class TrainingOptions(LabelOptions, total=False):
    """For verbs that split a cohort."""

    rows_are_patients: Annotated[
        bool, About("There are no case ids, and each row or file is another patient.", False)
    ]


def declared(group: type) -> list[tuple[inspect.Parameter, About]]:
    """Return each option of a group as a keyword parameter, with its description."""
    options = []
    for name, hint in get_type_hints(group, include_extras=True).items():
        kind, about = get_args(hint)
        parameter = inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=about.default, annotation=kind
        )
        options.append((parameter, about))
    return options


def with_parameters(
    function: Callable[..., Any], shared: list[inspect.Parameter]
) -> inspect.Signature:
    """Return a function's signature, with `shared` in the place of its `**options`."""
    signature = inspect.signature(function)
    own = [p for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
    return signature.replace(parameters=own + shared)


def verb(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Spell out a function's `**options: Unpack[Group]` in its signature and its docstring.

    A misspelled option is then a TypeError, as it would be for any other parameter.
    """
    options = declared(get_args(function.__annotations__["options"])[0])
    signature = with_parameters(function, [parameter for parameter, _ in options])

    @functools.wraps(function)
    def checked(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        signature.bind(*arguments, **keywords)
        return function(*arguments, **keywords)

    lines = [f"    {parameter.name}: {about.text}" for parameter, about in options]
    checked.__doc__ = "\n".join([inspect.getdoc(function) or "", *lines])
    checked.__dict__["__signature__"] = signature
    return checked
