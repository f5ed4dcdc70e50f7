"""What every verb that reads slides does first and last."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from lymph_tf.cohort.cases import Case, Cohort, Inputs, gather
from lymph_tf.cohort.layout import Layout
from lymph_tf.cohort.notices import Notice
from lymph_tf.extraction.copies import without_repeats
from lymph_tf.extraction.fingerprints import (
    Fingerprint,
    Fingerprints,
    key_of_cases,
    take_fingerprints,
)
from lymph_tf.jobs.progress import log
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.report.earlier_rows import add_sheet_columns
from lymph_tf.settings.schema import TileSettings
from lymph_tf.store.cache import key_of
from lymph_tf.store.output import Output
from lymph_tf.store.paths import require_room_for_folder
from lymph_tf.workflows.ledger import CaseEntry, stored_ledger
from lymph_tf.workflows.options import InputOptions, WorkOptions

_NOTES_LOGGED = 10


def open_workspace(options: WorkOptions) -> Workspace:
    """Check the options that say where work happens, and tidy the cache that they name."""
    space = Workspace.of(
        options.get("cache"),
        options.get("workers"),
        options.get("device", "auto"),
        options.get("scheduler"),
    )
    require_room_for_folder(space.cache.root, "--cache")
    space.cache.tidy()
    return space


@dataclass(frozen=True)
class Batch:
    """The cases that one command works on."""

    cases: list[Case]
    fingerprints: Fingerprints
    notes: list[str]

    @classmethod
    def of(cls, inputs: Inputs, options: InputOptions, space: Workspace) -> "Batch":
        """Find the cases in any mix of sheets, slides and folders, and hash their files."""
        cohort = gather(inputs, Layout.of(options))
        tell_notices(cohort.notices)
        return cls.of_cohort(cohort, space)

    @classmethod
    def of_cohort(cls, cohort: Cohort, space: Workspace) -> "Batch":
        """Hash the files of a cohort's cases, and drop those that a case lists twice."""
        cases, repeats = without_repeats(cohort.cases, TileSettings(), space.cache)
        tell_notes(repeats)
        fingerprints = take_fingerprints(cases, space)
        for source in cohort.faults.keys() & fingerprints.keys():
            fingerprints[source] = Fingerprint("", error=cohort.faults[source])
        return cls(cases, fingerprints, cohort.notes + repeats)

    def produce(
        self, output: Output, settings: object, write: Callable[[Path], Iterable[str]]
    ) -> tuple[str, ...]:
        """Run `write` in a staging folder and publish its files, unless this very work is done.

        This is for work on all cases at once; `growth.grow` adds cases one by one. `write` returns
        a message for each slide that failed, and so does this.
        """
        key = key_of(key_of_cases(self.cases, self.fingerprints), settings)
        retry_key = key_of([case.id for case in self.cases], settings)
        if output.finished(key, retry_key):
            log.info("%s: already finished.", output.folder)
            return ()
        with output.staging() as staged:
            failures = tuple(write(staged))
            add_sheet_columns(staged / "cases.csv", self.cases)
            ledger = stored_ledger(CaseEntry.of(case, self.fingerprints) for case in self.cases)
            output.publish(staged, key, retry_key if failures else "", contents={"cases": ledger})
        return failures


def tell_notices(notices: Sequence[Notice]) -> None:
    """Log what was matched and what was left out."""
    for notice in notices:
        log.log(logging.WARNING if notice.is_warning else logging.INFO, "%s.", notice.brief())


def tell_notes(notes: Sequence[str]) -> None:
    """Log the first few notes on the input."""
    for note in notes[:_NOTES_LOGGED]:
        log.warning("%s.", note)
    if len(notes) > _NOTES_LOGGED:
        log.warning("%d more notes are in the report.", len(notes) - _NOTES_LOGGED)
