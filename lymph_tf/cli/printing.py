"""The short table at the end of a command."""

import re
import shlex
import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from lymph_tf.workflows.compare import Comparison
    from lymph_tf.workflows.results import Assessed, Results
    from lymph_tf.workflows.sweep import Sweep

SOME_FAILED = 3
_MOST_ROWS = 20
_SHOWN = ("case_id", "status", "prediction", "leading", "class", "n_tiles", "reason")


def plain(text: str) -> str:
    """Users' text must not steer the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", text)


def table(rows: Iterable[Sequence[str]]) -> None:
    """Print rows in aligned columns."""
    rows = list(rows)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(plain("  ".join(map(str.ljust, row, widths)).rstrip()))


def cases(results: "Results") -> None:
    """Print the first cases, those with a reason first, and count the statuses."""
    rows = sorted(results.rows(), key=lambda row: not row["reason"])
    columns = [name for name in _SHOWN if name in rows[0]]
    if "leading" in columns and all(row["leading"] == row.get("prediction") for row in rows):
        columns.remove("leading")
    table([columns, *([row[name] for name in columns] for row in rows[:_MOST_ROWS])])
    counts = Counter(row["status"] for row in rows)
    print(", ".join(f"{count} {status}" for status, count in counts.items()))
    _finish(results)


def scores(results: "Assessed") -> None:
    """Print the test scores of a run or a validation."""
    from lymph_tf.evaluation.results import Metrics

    metrics = Metrics.model_validate(results.metrics)
    case = metrics.case
    levels = {
        "cases of taught classes" if metrics.untaught else "all cases": case.all,
        "called cases": case.called,
        "tiles": metrics.tile,
        "all cases, split by patient": metrics.by_patient,
    }
    rows = [
        (name, str(level.n), str(level.balanced_accuracy), str(level.auc))
        for name, level in levels.items()
        if level
    ]
    title = "test scores (LEAKS)" if metrics.leaks else "test scores"
    table([(title, "n", "balanced accuracy", "AUC"), *rows])
    print(f"Coverage: {case.coverage}. Brackets hold 95% intervals.")
    if case.differential:
        print(f"The differential holds the label: {case.differential.holds_label}.")
    told = ""
    if verdict := metrics.verdict:
        told = "\n".join(["", verdict.headline, verdict.score, verdict.calls])
        print(plain(told))
    if adaptation := results.metrics.get("adaptation"):
        print(plain(adaptation["summary"]))
    for warning in metrics.warnings:
        if warning not in told:
            print(plain(f"Warning: {warning}"))
    for step in verdict.next_steps if verdict else ():
        print(plain(f"Next: {step}"))
    _finish(results)


def sweep(results: "Sweep") -> None:
    """Print how the arms fared within the folds, and then the test scores of the choice."""
    rows = [
        (
            arm.arm,
            f"{arm.validation_accuracy:.3f}",
            f"{arm.validation_loss:.3f}",
            str(arm.folds_won),
        )
        for arm in results.arms.itertuples()
    ]
    table([("arm", "validation accuracy", "validation loss", "folds won"), *rows])
    print(plain(f"{results.best.metrics['plan']['Sweep']}.\nModel: {results.best.model}"))
    scores(results.best)


def comparison(results: "Comparison") -> None:
    """Print whether one of the compared runs is better."""
    found = results.found
    for text in (found.headline, *found.sentences, *(f"Note: {note}" for note in found.notes)):
        print(plain(text))
    print(plain(f"Report: {results.report}"))


def view_command(out: Path, library: Path) -> None:
    """Print the command that opens a batch for review, so that it can be pasted as it is."""
    program = Path(sys.argv[0])
    words = [sys.argv[0]]  # as in `.venv/bin/lymph-tf`, which `make demo` runs
    if program.suffix == ".py":
        words = [sys.executable, "-m", "lymph_tf"]
    elif shutil.which(program.name) == sys.argv[0]:
        words = [program.name]
    print("To look at the slides and review the cases, run:")
    print(plain(shlex.join([*words, "view", str(out), "--library", str(library)])))


def _finish(results: "Results") -> None:
    print(plain(f"Report: {results.report}"))
    for failure in results.failures[:_MOST_ROWS]:
        typer.echo(plain(f"Failed: {failure}."), err=True)
    if results.failures:
        raise typer.Exit(SOME_FAILED)
