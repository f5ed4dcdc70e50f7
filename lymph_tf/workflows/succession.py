"""Which of a folder's earlier cases stay when a command is repeated with other inputs."""

import os
from collections.abc import Iterable
from pathlib import Path

from lymph_tf.store.names import case_file_name
from lymph_tf.store.output import Output
from lymph_tf.store.record import Record
from lymph_tf.workflows.ledger import CaseEntry, Ledger

_MOST_NAMED = 5  # cases in one message


def cases_that_stay(earlier: Ledger, given: Ledger) -> Ledger:
    """Return the earlier cases that are not given now, and that no given case succeeds."""
    by_tissue = {entry.tissue: entry for entry in given.values() if entry.tissue}
    folders = {
        folder for entry in given.values() for path in entry.paths for folder in path.parents
    }
    staying = {}
    for case_id, entry in earlier.items():
        if case_id in given:
            continue
        is_gone = not any(map(os.path.exists, entry.paths))
        twin = by_tissue.get(entry.tissue)
        is_renamed = twin is not None and (is_gone or twin.paths == entry.paths)
        is_opened = folders.issuperset(entry.paths)  # a locked folder, now given slide by slide
        is_withdrawn = all(entry.failed) and (is_gone or is_opened)
        if not is_renamed and not is_withdrawn:
            staying[case_id] = entry
    return staying


def require_only_additions(earlier: Ledger, given: Ledger, staying: Ledger, output: Output) -> None:
    """Refuse inputs that would replace a finished answer, or put one slide under two cases."""
    is_retry = any(any(entry.failed) for entry in earlier.values())
    changed = [
        case_id
        for case_id, entry in given.items()
        if case_id in earlier and not _keeps_its_slides(earlier[case_id], entry, is_retry)
    ]
    if changed:
        raise output.occupied(f"for {listed(changed)} from other slides, regions or scales")
    sources = {(s.path, s.regions, s.region) for e in given.values() for s in e.case.sources}
    regrouped = [
        case_id
        for case_id, entry in staying.items()
        if not sources.isdisjoint((s.path, s.regions, s.region) for s in entry.case.sources)
    ]
    if regrouped:
        raise output.occupied(
            f"for {listed(regrouped)}, whose slides are now given under other ids",
            "Give the cases as before, or another -o",
        )


def covers_old_pages(record: Record, folder: Path, case_ids: Iterable[str], model_key: str) -> bool:
    """Whether these cases, put to this model, include each for which version 0.1.0 left a page."""
    names = {case_file_name(case_id) for case_id in case_ids}
    pages = [folder / name for name in record.files if "/cases/" in name and name.endswith(".html")]
    return all(
        not names.isdisjoint((page.stem, page.parent.name))
        and (not page.is_file() or model_key.encode() in page.read_bytes())
        for page in pages
    )


def listed(case_ids: Iterable[str]) -> str:
    """Name the first few of some cases."""
    ids = list(case_ids)
    text = ", ".join(map(repr, ids[:_MOST_NAMED]))
    if len(ids) > _MOST_NAMED:
        text += f" and {len(ids) - _MOST_NAMED:,} more"
    return f"cases {text}" if len(ids) > 1 else f"case {text}"


def _keeps_its_slides(before: CaseEntry, now: CaseEntry, is_retry: bool) -> bool:
    """Whether each slide that was read is still there, at its scale. A retry may change scales."""
    sources = dict(zip(now.contents, now.case.sources, strict=True))
    for old, content, failed in zip(
        before.case.sources, before.contents, before.failed, strict=True
    ):
        if failed:
            continue
        if not (new := sources.get(content)):
            return False
        # A slide that was read without --mpp has a scale of its own, which that cannot change.
        has_its_scale = old.mpp == new.mpp and old.fallback_mpp in (None, new.fallback_mpp)
        if not has_its_scale and not is_retry:
            return False
    return True
