"""Adds cases to an output folder, doing only the work that is not there yet."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any, Generic, Protocol, TypeVar

from lymph_tf import __version__
from lymph_tf.cohort.cases import Case
from lymph_tf.extraction.extracted import ExtractedCase, require_some_scale
from lymph_tf.extraction.fingerprints import take_fingerprints
from lymph_tf.jobs.progress import log
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.store.cache import key_of
from lymph_tf.store.names import case_file_name
from lymph_tf.store.output import Output, files_under
from lymph_tf.store.record import Record
from lymph_tf.workflows.batch import Batch, tell_notes
from lymph_tf.workflows.ledger import CaseEntry, Ledger, ledger_of, predicted_cases, stored_ledger
from lymph_tf.workflows.succession import cases_that_stay, listed, require_only_additions


class Summary(Protocol):
    """A dataclass of plain values: all that the batch's tables and pages need of one case."""

    @property
    def notes(self) -> list[str]: ...
    @property
    def failures(self) -> list[str]: ...


_Summary = TypeVar("_Summary", bound=Summary)


@dataclass(frozen=True)
class Grown(Generic[_Summary]):
    """The whole batch, after its new cases have been worked on."""

    cases: list[Case]
    summaries: list[_Summary]  # in the same order
    new: Batch
    reused: frozenset[str]  # the ids of cases whose files lie in `folder`, and are not staged
    folder: Path
    notes: list[str]


class Verb(Protocol[_Summary]):
    """A command that works case by case, and then writes the tables of them all.

    A case's own files have its `case_file_name` in their path, or a slide's `name` as their stem.
    """

    @property
    def settings(self) -> object:
        """All that results rest on, other than the cases. A folder has one such setting."""

    @property
    def tables(self) -> Sequence[str]:
        """The files that `write` reads back, for the rows of the reused cases."""

    @property
    def follows_predictions(self) -> bool:
        """Whether its results only illustrate predictions, and so yield to changed slides."""

    def extract(self, batch: Batch) -> list[ExtractedCase]:
        """Bring the cases' tiles or features into the cache."""

    def summarise(self, staged: Path, cases: Sequence[ExtractedCase]) -> list[_Summary]:
        """Write each case's own files."""

    def restore(self, stored: Mapping[str, Any]) -> _Summary:
        """Make a summary from its fields."""

    def write(self, staged: Path, grown: Grown[_Summary]) -> None:
        """Write the files of the whole batch."""

    def adopts(self, record: Record, folder: Path, case_ids: set[str]) -> bool:
        """Whether to work on these cases would repeat all that version 0.1.0 left here."""


@dataclass(frozen=True)
class _Plan:
    entries: Ledger  # every case that the folder will hold, in its order
    reused: frozenset[str]
    new: Batch

    def key(self, settings_key: str) -> str:
        cases = [(e.case.id, e.case.label, e.case.columns, e.keys) for e in self.entries.values()]
        return key_of(settings_key, cases)


def grow(batch: Batch, output: Output, verb: Verb[_Summary], space: Workspace) -> tuple[str, ...]:
    """Add the batch's cases to those in `output`, and return the slides that failed."""
    record, settings_key = output.record(), key_of(verb.settings)
    plan = _plan(batch, output, record, verb, space)
    is_current = not plan.new.cases and plan.key(settings_key) == record.key
    if is_current and output.is_whole(record, record.files):
        log.info("%s: already finished.", output.folder)
        return ()
    with output.staging() as staged:
        if (latest := output.record()) != record:  # another command has finished meanwhile
            plan = _plan(batch, output, latest, verb, space)
        if plan.reused:
            log.info("Cases: %d already here, %d to do.", len(plan.reused), len(plan.new.cases))
        entries = plan.entries | _work(plan, staged, verb)
        summaries = {case_id: verb.restore(entry.summary) for case_id, entry in entries.items()}
        tell_notes([note for case in plan.new.cases for note in summaries[case.id].notes])
        notes = batch.notes + [note for summary in summaries.values() for note in summary.notes]
        cases = [entry.case for entry in entries.values()]
        grown = Grown(cases, list(summaries.values()), plan.new, plan.reused, output.folder, notes)
        verb.write(staged, grown)
        output.publish(
            staged,
            plan.key(settings_key),
            retain=[name for case_id in plan.reused for name in entries[case_id].files],
            contents={
                "version": __version__,
                "settings": settings_key,
                "cases": stored_ledger(entries.values()),
            },
        )
    return tuple(failure for case in batch.cases for failure in summaries[case.id].failures)


def _plan(
    batch: Batch, output: Output, record: Record, verb: Verb[_Summary], space: Workspace
) -> _Plan:
    """Decide which cases the folder will hold, and which of them need work."""
    given = {case.id: CaseEntry.of(case, batch.fingerprints) for case in batch.cases}
    earlier = _earlier_cases(output, record, verb, set(given))
    staying = {} if output.overwrite else cases_that_stay(earlier, given)
    if verb.follows_predictions:
        staying = _without_outdated(staying, predicted_cases(output.folder))
    elif not output.overwrite:
        require_only_additions(earlier, given, staying, output)
    # The inputs set the order, unless they only add to what is there.
    entries = dict(given)
    if staying:
        entries = {i: entry for i, entry in earlier.items() if i in staying or i in given} | given

    reused = set()
    if _can_build_on(record, output.folder, verb.tables):
        for case_id, before in earlier.items():
            is_wanted = case_id in staying or (
                case_id in given and _is_done(before, given[case_id])
            )
            if is_wanted and output.is_whole(record, before.files):
                entries[case_id] = replace(before, case=entries[case_id].case)
                reused.add(case_id)
    damaged = [entry for case_id, entry in staying.items() if case_id not in reused]
    fingerprints = dict(batch.fingerprints)
    if damaged:
        fingerprints |= take_fingerprints([entry.case for entry in damaged], space)
    lost = [e.case.id for e in damaged if CaseEntry.of(e.case, fingerprints).tissue != e.tissue]
    if lost:
        raise output.occupied(
            f"for {listed(lost)}, which must be made again, from slides that have moved or changed",
            "Add those slides to the inputs",
        )
    cases = [entry.case for case_id, entry in entries.items() if case_id not in reused]
    own = {source: fingerprints[source] for case in cases for source in case.sources}
    return _Plan(entries, frozenset(reused), Batch(cases, own, batch.notes))


def _earlier_cases(output: Output, record: Record, verb: Verb[_Summary], given: set[str]) -> Ledger:
    """Return the cases that were done with the same settings, and refuse any other results."""
    if record.contents.get("settings") == key_of(verb.settings):
        return ledger_of(record)
    if not record.key or output.overwrite:
        return {}
    if record.contents:
        raise output.occupied("from another model or other settings")
    if not verb.adopts(record, output.folder, given):
        raise output.occupied(
            "of version 0.1.0, from other inputs or settings",
            "Give the same model and all of their cases again, or another -o",
        )
    log.info("Version 0.1.0 did not record what it read, so its cases are read once more.")
    return {}


def _can_build_on(record: Record, folder: Path, tables: Sequence[str]) -> bool:
    """Whether this very version finished here, and its tables are as it wrote them."""
    is_ours = bool(record.key) and record.contents.get("version") == __version__
    return is_ours and all(record.is_intact(folder, name) for name in tables)


def _without_outdated(staying: Ledger, predicted: Ledger) -> Ledger:
    """Drop the cases that have since been predicted from other slides."""
    return {
        case_id: entry
        for case_id, entry in staying.items()
        if case_id not in predicted or entry.shows_same_tissue(predicted[case_id])
    }


def _is_done(before: CaseEntry, now: CaseEntry) -> bool:
    is_same = before.keys == now.keys and before.case.sources == now.case.sources
    return is_same and not any(before.failed)


def _work(plan: _Plan, staged: Path, verb: Verb[_Summary]) -> Ledger:
    """Work on the new cases, and return their entries."""
    if not plan.new.cases:
        return {}
    cases = verb.extract(plan.new)
    if not plan.reused:
        require_some_scale(cases)
    kept_files = (name for case_id in plan.reused for name in plan.entries[case_id].files)
    cases = _named_apart(cases, {PurePosixPath(name).stem.lower() for name in kept_files})
    summaries = verb.summarise(staged, cases)
    files = _files_by_case(staged, cases)
    entries = {}
    for case, summary in zip(cases, summaries, strict=True):
        failed = [bool(slide.error) for slide in case.slides]
        if summary.failures and not any(failed):  # it failed in a later stage, as a whole
            failed = [True] * len(failed)
        entries[case.id] = replace(
            plan.entries[case.id], files=files[case.id], failed=failed, summary=vars(summary)
        )
    return entries


def _named_apart(cases: Sequence[ExtractedCase], taken: set[str]) -> list[ExtractedCase]:
    """Rename the slides whose output files would replace those of an earlier case."""
    renamed = []
    for case in cases:
        slides = tuple(
            replace(slide, name=f"{slide.name}~{key_of(case.id)[:6]}")
            if slide.name.lower() in taken
            else slide
            for slide in case.slides
        )
        renamed.append(replace(case, slides=slides))
    return renamed


def _files_by_case(staged: Path, cases: Sequence[ExtractedCase]) -> dict[str, list[str]]:
    by_case_name = {case_file_name(case.id): case.id for case in cases}
    by_slide_name = {slide.name: case.id for case in cases for slide in case.slides}
    files = defaultdict(list)
    for name in files_under(staged):
        path = PurePosixPath(name)
        if len(path.parts) == 1:
            continue
        owners = (by_case_name[part] for part in (*path.parts, path.stem) if part in by_case_name)
        if owner := next(owners, None) or by_slide_name.get(path.stem):
            files[owner].append(name)
    return files
