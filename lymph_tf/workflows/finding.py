"""Finds a case that a folder holds predictions for, by its id or by one of its slides."""

import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from lymph_tf.cohort.cases import Case, Cohort, Inputs, as_list, gather
from lymph_tf.cohort.layout import Layout
from lymph_tf.cohort.spelling import fold_text
from lymph_tf.errors import InputError
from lymph_tf.extraction.fingerprints import take_fingerprints
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.report.tables import TILES
from lymph_tf.settings.loading import suggestion
from lymph_tf.slides.source import Source
from lymph_tf.store.paths import absolute
from lymph_tf.workflows.batch import Batch, tell_notices
from lymph_tf.workflows.ledger import CaseEntry, Ledger, predicted_cases
from lymph_tf.workflows.options import InputOptions


def find_batch(inputs: Inputs, folder: Path, options: InputOptions, space: Workspace) -> Batch:
    """Read inputs as `Batch.of` does, but take each predicted case as it was predicted."""
    layout = Layout.of(options)
    predicted = predicted_cases(folder) or _cases_in_tables(folder)
    if not predicted:
        return Batch.of(inputs, options, space)
    given = as_list(inputs)
    paths = [item for item in given if os.path.exists(absolute(item))]
    ids = [os.fspath(item) for item in given if not os.path.exists(absolute(item))]
    cases = [_by_id(text, predicted, folder) for text in ids]
    cohort = gather(paths, layout) if paths or not cases else Cohort([], [])
    tell_notices(cohort.notices)
    cases += _as_predicted(cohort.cases, cohort.named_after_files, predicted, space)
    cases = list({case.id: _with_scale(case, layout.mpp) for case in cases}.values())
    return Batch.of_cohort(replace(cohort, cases=cases), space)


def _by_id(text: str, predicted: Ledger, folder: Path) -> Case:
    if text in predicted:
        return predicted[text].case
    alike = [case_id for case_id in predicted if fold_text(case_id) == fold_text(text)]
    if len(alike) != 1:
        raise InputError(
            f"{text}: no such file or folder, and no case of that id in {folder}."
            f"{suggestion(text, predicted)} Check the path or the id."
        )
    return predicted[alike[0]].case


def _as_predicted(
    cases: list[Case], nameless: frozenset[str], predicted: Ledger, space: Workspace
) -> list[Case]:
    """Replace each slide that the user gave no id with the predicted cases that hold it."""
    by_path, by_content = defaultdict(list), defaultdict(list)
    for entry in predicted.values():
        for path in entry.paths:
            by_path[os.path.realpath(path)].append(entry.case)
        for place, content in enumerate(entry.contents):
            by_content[content].append((entry.case, place))
    found = []
    for case in cases:
        path = case.sources[0].path
        if case.id not in nameless:
            found.append(case)
        elif holders := by_path.get(os.path.realpath(path)):
            found += [replace(held, label=case.label or held.label) for held in holders]
        else:
            (content,) = CaseEntry.of(case, take_fingerprints([case], space)).contents
            copies = by_content.get(content, []) if content else []
            found += [_moved(held, place, path) for held, place in copies] or [case]
    return found


def _moved(case: Case, place: int, path: Path) -> Case:
    sources = list(case.sources)
    sources[place] = replace(sources[place], path=path)
    return replace(case, sources=tuple(sources))


def _with_scale(case: Case, mpp: float | None) -> Case:
    sources = (replace(source, fallback_mpp=mpp or source.fallback_mpp) for source in case.sources)
    return replace(case, sources=tuple(sources))


def _cases_in_tables(folder: Path) -> Ledger:
    """Recover the cases of version 0.1.0 from their tiles, as far as those tell."""
    if not (folder / TILES).is_file():
        return {}
    import pyarrow.parquet as pq

    columns = ["case_id", "path"]
    rows = pq.read_table(folder / TILES, columns=columns).group_by(columns).aggregate([])
    paths, owners = defaultdict(list), defaultdict(list)
    for row in rows.to_pylist():
        paths[row["case_id"]].append(Path(row["path"]))
        owners[Path(row["path"])].append(row["case_id"])
    return {
        case_id: CaseEntry(Case(case_id, tuple(map(Source, sorted(own)))), [], [])
        for case_id, own in paths.items()
        if all(len(owners[path]) == 1 for path in own)  # the table does not give a core's outline
    }
