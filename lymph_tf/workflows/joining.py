"""Puts saliency and morphometry on the pages of the cases whose slides they were made from."""

from pathlib import Path

from lymph_tf.explanation.saliency import METHODS
from lymph_tf.jobs.progress import log
from lymph_tf.report.section_links import join_sections
from lymph_tf.store.names import case_file_name
from lymph_tf.store.record import Record
from lymph_tf.workflows.ledger import ledger_of, predicted_cases
from lymph_tf.workflows.succession import listed


def join_current_sections(folder: Path, model_key: str) -> None:
    """Fill each case page's sections, and warn of those that show other tissue."""
    insides = [*sorted(f"explain/{method.name}" for method in METHODS), "nuclei"]
    present = [inside for inside in insides if (folder / inside / "cases").is_dir()]
    if not present:
        return
    predicted = predicted_cases(folder)
    current: list[Path] = []
    for inside in present:
        if not predicted:  # pages of version 0.1.0, of whose slides nothing is known
            current += (folder / inside / "cases").iterdir()
            continue
        ledger = ledger_of(Record.read(folder, inside.replace("/", "-")))
        outdated = []
        for case_id in [case_id for case_id in ledger if case_id in predicted]:
            if ledger[case_id].shows_same_tissue(predicted[case_id]):
                current.append(folder / inside / "cases" / case_file_name(case_id))
            else:
                outdated.append(case_id)
        if outdated or not ledger:
            log.warning(
                "%s: %s may show other slides than those predicted, and stays off the case pages. "
                "Repeat that command.",
                folder / inside,
                f"its result for {listed(outdated)}" if outdated else "version 0.1.0's result",
            )
    join_sections(folder, model_key, current)
