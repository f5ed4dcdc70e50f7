"""Compares runs on the cases that they share."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from lymph_tf.errors import InputError, refuse
from lymph_tf.evaluation.comparison import RunDifferences, compare_runs
from lymph_tf.report.comparison_page import COMPARISON_PAGE, COMPARISON_TABLE, write_comparison
from lymph_tf.report.stored_answers import StoredAnswers
from lymph_tf.report.tables import read_csv
from lymph_tf.store.cache import key_of
from lymph_tf.store.output import Output
from lymph_tf.store.paths import PathLike, absolute


@dataclass(frozen=True)
class Comparison:
    """What `compare` found, and where it wrote that."""

    folder: Path
    report: Path
    found: RunDifferences

    @property
    def winner(self) -> str | None:
        """The name of the run that is better than every other, if there is one."""
        return self.found.winner

    @property
    def verdict(self) -> str:
        """Whether one run is better, in words."""
        return " ".join([self.found.headline, *self.found.sentences])

    @property
    def differences(self) -> pd.DataFrame:
        """The rows of `comparison.csv`."""
        return read_csv(self.folder / COMPARISON_TABLE)


def compare(runs: Iterable[PathLike], out: PathLike, *, overwrite: bool = False) -> Comparison:
    """Give paired differences between runs, and say whether one is better.

    Args:
        runs: Two or more folders that `train` wrote, or that `predict` wrote and `evaluate` scored.
        out: The folder for `comparison.csv` and the report.
        overwrite: Replace a comparison of other runs in `out`.
    """
    folders = [absolute(run) for run in ([runs] if isinstance(runs, str | os.PathLike) else runs)]
    if len(folders) < 2:
        raise InputError(
            "A comparison takes two runs or more. Give the folders that `train` wrote."
        )
    places = [folder.resolve() for folder in folders]
    refuse(
        f"{folder}: is given twice. Give each run once."
        for number, folder in enumerate(folders)
        if places[number] in places[:number]
    )
    output = Output(out, "compare", [COMPARISON_TABLE, "report"], overwrite)
    names = _short_names(folders)
    found = compare_runs(
        [StoredAnswers.read(f).contender(name) for f, name in zip(folders, names, strict=True)]
    )
    key = key_of(found.model_dump_json())
    if not output.finished(key):
        with output.staging() as staged:
            write_comparison(staged, found)
            output.publish(staged, key)
    return Comparison(output.folder, output.folder / COMPARISON_PAGE, found)


def _short_names(folders: Sequence[Path]) -> list[str]:
    """Name each folder by as much of the end of its path as tells them all apart."""
    for depth in range(1, max(len(folder.parts) for folder in folders)):
        names = ["/".join(folder.parts[-depth:]) for folder in folders]
        if len(set(names)) == len(names):
            return names
    return [str(folder) for folder in folders]
