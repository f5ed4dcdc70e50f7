"""A folder as a sheet: of cases to predict, or with a subfolder for each class."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lymph_tf.cohort.files import Folders, Located
from lymph_tf.cohort.layout import Layout
from lymph_tf.cohort.naming import GROUP_BY_CHOICES, case_of_file
from lymph_tf.cohort.notices import Remarks
from lymph_tf.cohort.sheet import Row
from lymph_tf.cohort.spelling import column_values, commonest_spellings
from lymph_tf.errors import InputError
from lymph_tf.slides.readers.formats import FEATURES, FLAT, IMAGES, find_images
from lymph_tf.store.paths import as_text


def list_slides(folder: Path, folders: Folders, remarks: Remarks) -> list[Path]:
    """List the slides, images and feature files under a folder, and name the other files."""
    files, others = find_images(folder, IMAGES | FEATURES)
    if files == [folder]:
        raise InputError(f"{folder}: cannot be opened. Check that you have permission to read it.")
    if not files:
        raise InputError(f"{folder}: holds no slides or images. Give a folder that does.")
    annotations = {path for file in files for path in folders.annotations(file)}
    remarks.warn(
        "Skipped, not slides",
        (as_text(path.relative_to(folder)) for path in others if path not in annotations),
    )
    return files


def rows_of_folder(
    folder: Path, files: Sequence[Path], group_by: str | None, label: str = ""
) -> list[Located]:
    """Make rows of the files under a folder, with the case ids that `group_by` gives."""
    files_by_case = defaultdict(list)
    for file in files:
        case_id = case_of_file(group_by, file.relative_to(folder)) if group_by else ""
        files_by_case[case_id].append(file)
    located = []
    for case_id, own in files_by_case.items():
        if case_id and group_by == "folder":
            own = join_patches(own, folder / own[0].relative_to(folder).parts[0])
        located += [Located(Row(str(path), case_id, label), path) for path in own]
    return located


def join_patches(files: list[Path], folder: Path) -> list[Path]:
    """Let a case's folder stand for its files, if they are patches and it holds nothing else."""
    are_patches = len(files) > 1 and all(file.suffix.lower() in FLAT for file in files)
    if are_patches and find_images(folder) == (files, []):
        return [folder]
    return files


def rows_of_class_folders(
    root: Path, layout: Layout, folders: Folders, remarks: Remarks
) -> list[Located]:
    """Make rows of the files under a folder, labelled with the name of their subfolder."""
    files_by_class = defaultdict(list)
    loose = []
    for file in list_slides(root, folders, remarks):
        top, *below = file.relative_to(root).parts
        if below:
            files_by_class[top].append(file)
        else:
            loose.append(as_text(top))
    if not files_by_class:
        raise InputError(
            f"{root}: has no subfolder for each class. Sort the slides into such folders, or give "
            f"a table of labels with --slides {root}."
        )
    remarks.warn("Left out, as they are in no class's folder", loose)
    values = column_values(as_text(name) for name in files_by_class)
    spelling = commonest_spellings(values.values())
    # A subfolder counts as one row, so that a patient's own folder is never taken apart.
    group_by = layout.group_by or "folder"
    located = [
        item
        for name, files in files_by_class.items()
        for item in rows_of_folder(root / name, files, group_by, spelling[values[as_text(name)]])
    ]
    return located if layout.group_by else _apart_by_class(located)


def _apart_by_class(located: list[Located]) -> list[Located]:
    """Tell apart the folders of one name, such as FL/1 and MCL/1, when each is its own patient."""
    labels = defaultdict(set)
    for item in located:
        labels[item.row.case_id].add(item.row.label)
    return [
        item._replace(row=replace(item.row, case_id=f"{item.row.label}/{item.row.case_id}"))
        if item.row.case_id and len(labels[item.row.case_id]) > 1
        else item
        for item in located
    ]


def no_patients_named(root: Path) -> str:
    """Return the problem of class folders for which the user has not said what a patient is."""
    return (
        f"{root}: say what a patient is, or one could end up in both training and testing. Pass "
        "--rows-are-patients if each file or subfolder in a class's folder is a different patient, "
        f"or --group-by with {GROUP_BY_CHOICES}."
    )
