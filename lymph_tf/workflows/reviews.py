"""From the recorded reviews to a sheet to train on."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from lymph_tf.errors import InputError
from lymph_tf.report.tables import read_csv, write_csv
from lymph_tf.store.atomic import writing
from lymph_tf.store.cache import Cache, hash_file
from lymph_tf.store.paths import PathLike, absolute
from lymph_tf.viewer.desk import Desk
from lymph_tf.viewer.review_sheet import history_rows, label_sheet

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class ReviewSheet:
    """A sheet of reviews. It serves wherever a sheet's path does."""

    path: Path
    cases: int
    left_out: tuple[str, ...] = ()  # why each other reviewed case has no label

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def table(self) -> "pd.DataFrame":
        return read_csv(self.path)


def reviews(
    out: PathLike,
    sheet: PathLike,
    *,
    reviewer: str | None = None,
    history: bool = False,
    slides: PathLike | None = None,
) -> ReviewSheet:
    """Write the reviews of a batch or a run as a sheet that `train` and `adapt` take as it is.

    Args:
        out: The folder that was reviewed with `view`.
        sheet: The CSV file to write. Outlines go into a folder beside it.
        reviewer: Take only this reviewer's verdicts.
        history: Write every entry, with the model's answer at the time, and no paths to train on.
        slides: A folder to look in for slides that have been moved.
    """
    desk, path = Desk(out, Cache.at()), absolute(sheet)
    _require_replaceable(path)
    if slides:
        desk.look_in(slides)
    entries = desk.history.by(reviewer)
    if not entries:
        names = ", ".join(sorted({review.reviewer for review in desk.history.reviews}))
        remedy = f"Give one of: {names}" if names else "Record some with `lymph-tf view`"
        whose = f" by {reviewer!r}" if reviewer else ""
        raise InputError(f"{desk.folder}: holds no reviews{whose}. {remedy}.")
    if history:
        rows = history_rows(entries)
        with writing(path) as partial:
            write_csv(partial, rows)
        done = ReviewSheet(path, len({row["case_id"] for row in rows}))
    else:
        outlines = path.with_name(f"{path.stem}-outlines")
        labels = label_sheet(desk.cases.values(), desk.history, desk.finder, outlines, reviewer)
        if not labels.rows:
            raise InputError(*(f"{desk.folder}: case {why}." for why in labels.left_out))
        with writing(path) as partial:
            write_csv(partial, labels.rows, labels.columns)
        done = ReviewSheet(path, labels.cases, tuple(labels.left_out))
    _receipt(path).write_text(hash_file(path))
    return done


def _receipt(sheet: Path) -> Path:
    """Name the hidden file that holds a sheet's hash as it was written."""
    return sheet.with_name(f".{sheet.name}.lymph-tf")


def _require_replaceable(sheet: Path) -> None:
    if sheet.suffix.lower() != ".csv" or sheet.is_dir():
        raise InputError(f"{sheet}: is not the name of a CSV file. Give -o one that ends in .csv.")
    receipt = _receipt(sheet)
    if sheet.exists() and not (receipt.exists() and receipt.read_text() == hash_file(sheet)):
        raise InputError(
            f"{sheet}: exists, and is not as `reviews` wrote it. Move it, or give another -o."
        )
