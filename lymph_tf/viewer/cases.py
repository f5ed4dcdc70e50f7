"""The cases of a batch or a run, as its folder holds them."""

import csv
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from lymph_tf.errors import InputError
from lymph_tf.report.case_record import RECORDS, CaseRecord, SlideMap, load_map
from lymph_tf.report.record_files import load_record
from lymph_tf.report.sites import read_sites
from lymph_tf.report.slide_record import SlideRecord
from lymph_tf.store.cache import key_of
from lymph_tf.store.names import case_file_name
from lymph_tf.store.paths import PathLike, absolute
from lymph_tf.viewer.from_tables import cases_from_tables


@dataclass(frozen=True)
class StoredCase:
    record: CaseRecord
    map_of: Callable[[int], SlideMap]  # takes a slide's place in the record
    site: str = ""

    @property
    def key(self) -> str:
        """Its name in addresses, which stays when the batch grows."""
        return case_file_name(self.record.id)

    @property
    def version(self) -> str:
        """A hash that changes when the case gets other slides."""
        return key_of([(s.file.content, s.region, s.outline) for s in self.record.slides])


def find_output(out: PathLike) -> Path:
    """Return the folder of a batch or a run, or say that `out` is neither."""
    folder = absolute(out)
    if (folder / RECORDS).is_dir() or _has_answers(folder / "cases.csv"):
        return folder
    inside = sorted(table.parent for table in folder.glob("*/cases.csv") if _has_answers(table))
    hint = f", such as {inside[0]}" if inside else ""
    raise InputError(
        f"{folder}: holds no predictions. Give the folder that `predict` or `train` wrote{hint}."
    )


def read_cases(folder: Path) -> dict[str, StoredCase]:
    """Read every case, by its key. Of a case that several folds tested, take the first test."""
    files = sorted((folder / RECORDS).glob("*.npz"))
    found = [StoredCase(load_record(path, CaseRecord), partial(load_map, path)) for path in files]
    if not found:
        found = [StoredCase(*case) for case in cases_from_tables(folder)]
    cases: dict[str, StoredCase] = {}
    sites = read_sites(folder)
    for case in _with_cores_marked(found):
        cases.setdefault(case.key, replace(case, site=sites.get(case.record.id, "")))
    return cases


def _has_answers(table: Path) -> bool:
    if not table.is_file():
        return False
    with table.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        return {"case_id", "status", "prediction"} <= set(next(csv.reader(file), []))


def _with_cores_marked(cases: Sequence[StoredCase]) -> list[StoredCase]:
    """Mark each annotated part of a file that holds other cases too."""
    owners = defaultdict(set)
    for case in cases:
        for slide in case.record.slides:
            owners[slide.file.content or slide.file.path].add(case.record.id)

    def marked(slide: SlideRecord) -> SlideRecord:
        is_shared = len(owners[slide.file.content or slide.file.path]) > 1
        return replace(slide, is_core=True) if slide.regions and is_shared else slide

    return [
        replace(case, record=replace(case.record, slides=list(map(marked, case.record.slides))))
        for case in cases
    ]
