"""The errors that users can act on. Anything else that is raised is a bug in lymph-tf."""

from collections.abc import Iterable

_MOST_SHOWN = 50


class InputError(Exception):
    """Bad input. The message names the file, the cause and the remedy; the exit code is 2."""

    @property
    def problems(self) -> list[str]:
        return list(self.args)

    def __str__(self) -> str:
        found = self.problems
        if len(found) == 1:
            return found[0]
        lines = [f"{len(found)} problems:", *(f"- {text}" for text in found[:_MOST_SHOWN])]
        if len(found) > _MOST_SHOWN:
            lines.append(f"- and {len(found) - _MOST_SHOWN} more")
        return "\n".join(lines)


class SlideError(InputError):
    """One slide cannot be used. A batch records it and carries on."""


class ScaleError(SlideError):
    """A slide's pixel size is unknown or implausible."""


def refuse(problems: Iterable[str]) -> None:
    """Raise one error that lists every problem, if there are any."""
    if found := dict.fromkeys(problems):
        raise InputError(*found)
