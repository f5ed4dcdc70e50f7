"""What the user should know of how their inputs were read."""

from collections.abc import Iterable
from dataclasses import dataclass, field

_MOST_PRINTED = 20  # names on one line of a terminal; the report has them all


@dataclass(frozen=True)
class Notice:
    """One fact, and the cases or files of which it holds."""

    text: str
    names: tuple[str, ...]
    is_warning: bool = True

    def __str__(self) -> str:
        return self._with(self.names)

    def brief(self) -> str:
        """Return the notice with only its first names."""
        if len(self.names) <= _MOST_PRINTED:
            return str(self)
        more = len(self.names) - _MOST_PRINTED
        return f"{self._with(self.names[:_MOST_PRINTED])} and {more:,} more"

    def _with(self, names: Iterable[str]) -> str:
        return f"{self.text} ({len(self.names):,}): {', '.join(names)}"


@dataclass
class Remarks:
    """Gathers all that is found while reading, so that the user hears it at once."""

    problems: list[str] = field(default_factory=list)  # each stops the command
    notices: list[Notice] = field(default_factory=list)

    def warn(self, text: str, names: Iterable[str]) -> None:
        """Record something that was left out, if there are any names."""
        if listed := tuple(dict.fromkeys(names)):
            self.notices.append(Notice(text, listed))

    def tell(self, text: str, names: Iterable[str]) -> None:
        """Record something that went as it should, if there are any names."""
        if listed := tuple(dict.fromkeys(names)):
            self.notices.append(Notice(text, listed, is_warning=False))
