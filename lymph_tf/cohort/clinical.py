"""Joins a clinical table to its slides: by their names, or through a second table."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from lymph_tf.cohort.files import Folders, Located, name_key, resolve
from lymph_tf.cohort.folders import join_patches, list_slides
from lymph_tf.cohort.layout import Layout
from lymph_tf.cohort.matching import Matches, match_files
from lymph_tf.cohort.notices import Remarks
from lymph_tf.cohort.sheet import Row, Sheet, read_sheet
from lymph_tf.cohort.spelling import fold_text
from lymph_tf.errors import InputError
from lymph_tf.slides.readers.formats import FEATURES, FLAT, IMAGES, bare_name
from lymph_tf.store.paths import absolute, as_text

# Scanners and viewers save these beside a slide, under its name. A label shows the patient's name.
_PICTURE_OF_A_SLIDE = re.compile(
    r"[\W_](label|macro|overview|preview|thumb|thumbnail|mask)$", re.IGNORECASE
)
_NO_SLIDE = "Cases left out, as no slide was found for them"
_NO_CASE = "Slides left out, as they match no case"


def locate_rows(sheet: Sheet, folders: Folders, remarks: Remarks) -> list[Located]:
    """Find the files of a sheet whose paths start from its own folder."""
    home = sheet.path.parent
    return [Located.of(row, folders.slide(row, home, remarks), home) for row in sheet.rows]


def join_slides(table: Sheet, layout: Layout, folders: Folders, remarks: Remarks) -> list[Located]:
    """Find each case's slides where `--slides` and `--slide-table` say that they are."""
    if layout.slide_table:
        table = _with_slide_table(table, absolute(layout.slide_table), layout, remarks)
    if not layout.slides:
        return locate_rows(table, folders, remarks)
    root = absolute(layout.slides)
    if not root.is_dir():
        raise InputError(
            f"--slides {root}: is not a folder. Give the folder of slides; a table that lists "
            "them goes with --slide-table."
        )
    files = list_slides(root, folders, remarks)
    if table.has("path"):
        located = _by_file_name(table, root, files, remarks)
    else:
        located = _by_id(table, root, _without_pictures(files, root, remarks), layout, remarks)
    names = defaultdict(list)
    for item in located:
        names[item.row.case_id or item.row.file].append(as_text(item.path.name))
    remarks.tell(
        "Cases matched to slides", (f"{case} ({' + '.join(own)})" for case, own in names.items())
    )
    return located


def _with_slide_table(table: Sheet, path: Path, layout: Layout, remarks: Remarks) -> Sheet:
    """Return the rows of a slide table, each with what the clinical table says of its case."""
    if not table.has("case_id"):
        raise InputError(f"{table.path}: has no case_id column. Name it with --id-column.")
    slides = read_sheet(path, ["path", "case_id"], Layout(id_column=layout.id_column), remarks)
    rows_by_case = defaultdict(list)
    for row in table.rows:
        rows_by_case[fold_text(row.case_id)].append(row)
    joined = [
        replace(
            slide,
            case_id=case.case_id,
            label=case.label,
            patient=case.patient or slide.patient,
            site=case.site or slide.site,
            split=case.split or slide.split,
            mpp=slide.mpp or case.mpp,
            columns={**slide.columns, **case.columns},
        )
        for slide in slides.rows
        for case in rows_by_case.get(fold_text(slide.case_id), ())
    ]
    if not joined and table.rows and slides.rows:
        raise InputError(
            f"{path}: none of its ids, such as {slides.rows[0].case_id!r}, is in {table.path}, "
            f"which has {table.rows[0].case_id!r}. Use the same ids in both."
        )
    listed = {row.case_id for row in joined}
    remarks.warn(_NO_SLIDE, (row.case_id for row in table.rows if row.case_id not in listed))
    remarks.warn(
        "Cases left out, as only the slide table has them",
        (row.case_id for row in slides.rows if fold_text(row.case_id) not in rows_by_case),
    )
    return replace(slides, rows=joined)


def _by_file_name(table: Sheet, root: Path, files: list[Path], remarks: Remarks) -> list[Located]:
    """Find the file that each row names, anywhere under `root` and with any extension."""
    by_name = defaultdict(list)
    for file in files:
        for name in {file.name, file.stem, bare_name(file)}:
            by_name[name_key(name)].append(file)
    located, missing = [], []
    for row in table.rows:
        found = _files_named(row.file, root, by_name) if row.file else []
        if len(found) > 1:
            remarks.problems.append(
                f"{row.where}: {row.file!r} could be {' or '.join(_inside(root, found))}. "
                f"Give its whole path from {root}."
            )
        if found:
            located.append(Located.of(row, found[0], table.path.parent))
        else:
            missing.append(row)
    if missing and not located:
        raise InputError(
            f"{root}: holds none of the files that {table.path} names, such as "
            f"{missing[0].file!r}. Check --slides, or rename the column "
            f"{table.header.names[table.header.known['path']]} to match slides by the ids."
        )
    remarks.warn(_NO_SLIDE, (row.case_id for row in missing if not row.file))
    remarks.warn("Slides left out, as they were not found", (r.file for r in missing if r.file))
    used = {item.path for item in located}
    unused = (file for file in files if file not in used and used.isdisjoint(file.parents))
    remarks.warn(_NO_CASE, _inside(root, unused))
    return located


def _files_named(text: str, root: Path, by_name: dict[str, list[Path]]) -> list[Path]:
    path = resolve(text, root)
    found = by_name.get(name_key(path.name), [])
    if path in found:
        return [path]
    if not found and path.suffix.lower() in IMAGES | FEATURES:  # a table of slides, and features
        found = by_name.get(name_key(bare_name(path)), [])
    if not found and root in path.parents and os.path.isdir(path):  # a folder of patches
        return [path]
    return [file for file in found if file.parent == path.parent] or found


def _without_pictures(files: list[Path], root: Path, remarks: Remarks) -> list[Path]:
    """Leave out the labels, thumbnails and masks that bear a slide's name."""
    scans = {
        (file.parent, name)
        for file in files
        if file.suffix.lower() not in FLAT
        for name in (file.name, bare_name(file))
    }

    def is_picture(file: Path) -> bool:
        name = bare_name(file)
        is_copy = file.suffix.lower() in FLAT and (file.parent, name) in scans
        return is_copy or bool(_PICTURE_OF_A_SLIDE.search(name))

    remarks.warn("Skipped, as pictures of slides", _inside(root, filter(is_picture, files)))
    return [file for file in files if not is_picture(file)]


def _by_id(
    table: Sheet, root: Path, files: list[Path], layout: Layout, remarks: Remarks
) -> list[Located]:
    """Give each row the files that are named after its id."""
    if not table.rows:
        return []
    relative = [file.relative_to(root) for file in files]
    column, matches = _best_column(table, relative, layout)
    heading = list(table.header.ids)[column]
    remarks.problems += [
        f"{root / file}: {doubt}. Correct the name or the id, say where the id stands in a name "
        "with --group-by, or list each case's files in a --slide-table."
        for file, doubt in matches.doubts.items()
    ]
    if not matches.files_by_id and not matches.doubts:
        raise InputError(
            f"{root}: no slide is named after an id in {table.path}. Its column {heading} has "
            f"ids such as {table.rows[0].ids[column]!r}, and the slides have names such as "
            f"{', '.join(_inside(root, files[:3])) or 'none'}. Name the right column with "
            "--id-column, or list each case's files in a --slide-table."
        )
    if table.header.ids[heading] != table.header.known.get("case_id"):
        remarks.tell("Slides are named after the column", [heading])
    paths = {id_: _as_sources(id_, own, root) for id_, own in matches.files_by_id.items()}
    rows = [_with_case_id(row, column) for row in table.rows]
    located = [
        Located.of(row, path, table.path.parent)
        for row in rows
        for path in paths.get(row.ids[column], ())
    ]
    matched = {item.row.case_id for item in located} | {""}
    remarks.warn(_NO_SLIDE, (row.case_id for row in rows if row.case_id not in matched))
    remarks.warn(_NO_CASE, map(as_text, matches.unmatched))
    return located


def _best_column(table: Sheet, files: Sequence[Path], layout: Layout) -> tuple[int, Matches]:
    """Choose among the table's id columns the one of which the most ids have a slide."""
    headings = list(table.header.ids)
    if not headings:
        raise InputError(f"{table.path}: has no case_id column. Name it with --id-column.")
    tried = [
        match_files((row.ids[column] for row in table.rows), files, layout.group_by)
        for column in range(len(headings))
    ]
    counts = [len(matches.files_by_id) for matches in tried]
    best = counts.index(max(counts))

    if layout.id_column and counts[0]:
        return 0, tried[0]
    owners = [_owners(table, column, matches) for column, matches in enumerate(tried)]
    for rival, own in enumerate(owners):
        fits_alike = counts[rival] == counts[best] and own != owners[best]
        # Plain numbers fit by chance, as a row's number fits a slide's place in the scanner.
        is_telling = not all(id_.isdigit() for id_ in tried[rival].files_by_id)
        disputed = any(rows.isdisjoint(owners[best].get(file, rows)) for file, rows in own.items())
        if fits_alike or (is_telling and disputed):
            raise InputError(
                f"{table.path}: the slides could be named after its column {headings[best]} or "
                f"its column {headings[rival]}. Name one with --id-column."
            )
    return best, tried[best]


def _owners(table: Sheet, column: int, matches: Matches) -> dict[Path, set[int]]:
    """Map each matched file to the rows that bear its id in one column."""
    rows_by_id = defaultdict(set)
    for number, row in enumerate(table.rows):
        rows_by_id[row.ids[column]].add(number)
    return {file: rows_by_id[id_] for id_, own in matches.files_by_id.items() for file in own}


def _with_case_id(row: Row, column: int) -> Row:
    """In a table with no column known to hold the case, the one that names the slides does."""
    return row if row.case_id else replace(row, case_id=row.ids[column])


def _as_sources(id_: str, files: list[Path], root: Path) -> list[Path]:
    paths = [root / file for file in files]
    if paths[0].parent != root and fold_text(paths[0].parent.name) == fold_text(id_):
        return join_patches(paths, paths[0].parent)
    return paths


def _inside(root: Path, files: Iterable[Path]) -> list[str]:
    return [as_text(file.relative_to(root)) for file in files]
