"""The errors that users can act on. Anything else that is raised is a bug in lymph-tf."""

from collections.abc import Iterable

_MOST_SHOWN = 50


class InputError(Exception):
    """Bad input. The message names the file, the cause and the remedy; the exit code is 2."""


class SlideError(InputError):
    """One slide cannot be used. A batch records it and carries on."""


class ScaleError(SlideError):
    """A slide's pixel size is unknown or implausible."""


def refuse(problems: Iterable[str]) -> None:
    """Raise one error that lists every problem, if there are any."""
    found = list(dict.fromkeys(problems))
    if len(found) == 1:
        raise InputError(found[0])
    if found:
        lines = [f"{len(found)} problems:", *(f"- {text}" for text in found[:_MOST_SHOWN])]
        if len(found) > _MOST_SHOWN:
            lines.append(f"- and {len(found) - _MOST_SHOWN} more")
        raise InputError("\n".join(lines))
