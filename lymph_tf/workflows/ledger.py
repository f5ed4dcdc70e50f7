"""What an output folder recalls of each case, so that later commands can build on it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from lymph_tf.cohort.cases import Case
from lymph_tf.extraction.fingerprints import Fingerprints
from lymph_tf.slides.source import Source
from lymph_tf.store.cache import key_of
from lymph_tf.store.record import Record

PREDICTING = ("predict", "train")  # the commands that write case pages; a folder holds one


@dataclass(frozen=True)
class CaseEntry:
    """One case, as it was when a command worked on it."""

    case: Case
    keys: list[str]  # for each source: its content, its scale and all else that results rest on
    contents: list[str]  # for each source: its pixels and annotations alone; empty if unreadable
    files: list[str] = field(default_factory=list)  # those that are this case's alone
    failed: list[bool] = field(default_factory=list)  # for each source
    summary: Mapping[str, Any] = field(default_factory=dict)  # its share of the batch's tables

    @classmethod
    def of(cls, case: Case, fingerprints: Fingerprints) -> "CaseEntry":
        own = [fingerprints[source] for source in case.sources]
        contents = [key_of(one.contents) if one.contents else "" for one in own]
        return cls(case, [one.key for one in own], contents)

    @property
    def paths(self) -> list[Path]:
        return [source.path for source in self.case.sources]

    def shows_same_tissue(self, other: "CaseEntry") -> bool:
        """Whether both hold the same slides and regions at the same scale, wherever they lie."""
        fallbacks = {s.fallback_mpp for s in self.case.sources + other.case.sources} - {None}
        return self.tissue == other.tissue and len(fallbacks) <= 1

    @property
    def tissue(self) -> frozenset[tuple[str, float | None]]:
        """The content of each readable source, with the scale that its row gives."""
        pairs = zip(self.contents, self.case.sources, strict=True)
        return frozenset((content, source.mpp) for content, source in pairs if content)


Ledger = dict[str, CaseEntry]  # by case id


def stored_ledger(entries: Iterable[CaseEntry]) -> list[dict[str, Any]]:
    """Return entries in the form that a record holds under `cases`."""
    stored = []
    for entry in entries:
        case = vars(entry.case) | {"sources": [vars(source) for source in entry.case.sources]}
        stored.append(vars(entry) | {"case": case})
    return stored


def ledger_of(record: Record) -> Ledger:
    """Return the cases in a record. One of version 0.1.0 lists none."""
    ledger = {}
    for stored in record.contents.get("cases", ()):
        sources = tuple(Source(**source) for source in stored["case"]["sources"])
        case = replace(Case(**stored["case"]), sources=sources)
        ledger[case.id] = CaseEntry(**stored | {"case": case})
    return ledger


def predicted_cases(folder: Path) -> Ledger:
    """Return the cases that have predictions in a folder."""
    for slot in PREDICTING:
        if ledger := ledger_of(Record.read(folder, slot)):
            return ledger
    return {}
