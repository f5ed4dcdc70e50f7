"""Scores predictions against labels: a local validation, with the training report's audit."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Unpack

from lymph_tf.cohort.cases import read_labels
from lymph_tf.cohort.layout import Layout
from lymph_tf.errors import InputError
from lymph_tf.evaluation.assessment import assess_validation
from lymph_tf.evaluation.inputs import ValidationFacts
from lymph_tf.evaluation.labels import match_labels, parse_label_map
from lymph_tf.report.pages import splice
from lymph_tf.report.score_pages import VALIDATION_PAGE, write_validation_page
from lymph_tf.report.stored_answers import RUN_EVALUATION, StoredAnswers
from lymph_tf.store.output import Output
from lymph_tf.store.paths import PathLike, absolute
from lymph_tf.workflows.batch import tell_notes
from lymph_tf.workflows.options import ScoringOptions, verb
from lymph_tf.workflows.results import Assessed

_LINK = '<p><a href="evaluation.html">Scores against the labels</a></p>'


@verb
def evaluate(
    out: PathLike,
    sheet: PathLike,
    *,
    label_map: Mapping[str, str] | Iterable[str] | None = None,
    **options: Unpack[ScoringOptions],
) -> Assessed:
    """Score predictions against labels, in `metrics.json` and `report/evaluation.html`.

    A label that is none of the model's classes is an untaught class, and its calls are wrong.

    Args:
        out: The folder that `predict` wrote, which also gets `figures/` and `tables/`.
        sheet: A CSV, TSV or xlsx file with `case_id` and `label`, or a folder for each class.
        label_map: The model's class for each label that the sheet spells otherwise, as in
            `{"FL grade 2": "FL"}` or `["FL grade 2=FL"]`.
    """
    stored = StoredAnswers.read(absolute(out))
    folder, predicted = stored.folder, set(stored.table["case_id"].tolist())
    labelled = [case for case in read_labels(sheet, Layout.of(options)) if case.label]
    if not any(case.id in predicted for case in labelled):
        raise InputError(
            f"{sheet}: labels none of the cases in {folder / 'cases.csv'}, such as "
            f"{min(predicted, default='')!r}. Use the same case ids in both. If the slides are "
            "named after this sheet's ids, let it name the cases: "
            f"`lymph-tf predict MODEL {sheet} --slides DIR -o NEW_FOLDER`."
        )
    labels = [case.label for case in labelled]
    matched = match_labels(labels, stored.known_labels, parse_label_map(label_map))
    facts = ValidationFacts(
        model=stored.facts.model,
        sheet=absolute(sheet).name,
        label_map={label: name for label, name in matched.items() if label != name},
        trained_on=stored.facts.trained_on,
        leaks=stored.is_run and stored.facts.leaks,  # a leak concerns a run's own test cases
        max_error=stored.facts.max_error,
    )
    cases = [replace(case, label=matched[case.label]) for case in labelled]
    metrics = assess_validation(stored.answers(), cases, stored.appearance(), facts)
    tell_notes(metrics.not_scored)

    # A run keeps its own scores, figures and tables.
    name = f"{RUN_EVALUATION}.json" if stored.is_run else "metrics.json"
    output = Output(folder, "evaluate", [name, VALIDATION_PAGE], overwrite=True)
    with output.staging() as staged:
        metrics.save(staged / name)
        write_validation_page(staged, metrics, folder, RUN_EVALUATION if stored.is_run else "")
        output.publish(staged, "scores")
    if (index := folder / "report/index.html").exists():
        splice(index, "evaluation", _LINK)
    return Assessed(folder, folder / VALIDATION_PAGE, (), name)
