"""Says in plain sentences what may mislead in a set of scores."""

from collections.abc import Iterator

from lymph_tf.evaluation.results import Audit, Metrics, RunMetrics, ValidationMetrics
from lymph_tf.evaluation.wording import counted, listed

_FEW_CASES = 10  # in a class: even if all are right, its sensitivity may be under 70%
_NOTABLE_GAP = 0.05  # in balanced accuracy, between the scores by patient and by site


def list_warnings(metrics: Metrics) -> list[str]:
    """What a reader must know before believing the scores."""
    return [*list_inflations(metrics), *_omissions(metrics)]


def list_inflations(metrics: Metrics) -> Iterator[str]:
    """Whatever may have made the scores look better than they are."""
    if metrics.leaks:
        yield "The split leaks: tiles of one patient lie on both sides."
    if pairs := metrics.audit.near_duplicates:
        yield (
            f"Near-duplicate files lie under different cases ({counted(len(pairs), 'pair')}), "
            "so a patient may count twice, or lie on both sides of a split."
        )
    if isinstance(metrics, ValidationMetrics) and metrics.trained_on:
        yield (
            f"The model was trained on {len(metrics.trained_on)} of these cases, so the scores on "
            "all cases are inflated."
        )
    if isinstance(metrics, ValidationMetrics) and metrics.shared_ids:
        yield (
            f"The ids of {counted(len(metrics.shared_ids), 'case')} also occur in the model's "
            "training set, with other files. That may be a coincidence; if they are the same "
            "patients, the scores are inflated."
        )
    for cause, shortcut in (("Mean colour", metrics.audit.colour), ("Site", metrics.audit.site)):
        found = [f"{c} (AUC {own.auc:.2f})" for c, own in shortcut.per_class.items() if own.flagged]
        if found:
            yield (
                f"{cause} alone predicts the label {listed(found)}, so the scores may rest on "
                "this shortcut."
            )


def _omissions(metrics: Metrics) -> Iterator[str]:
    """Whatever the headline scores leave out."""
    if metrics.untaught:
        cases = sum(own.cases for own in metrics.untaught.values())
        calls = sum(sum(own.called_as.values()) for own in metrics.untaught.values())
        yield (
            f"The model was not taught {listed(list(metrics.untaught))} "
            f"({counted(cases, 'case')}). It called {calls} of them, and each such call counts "
            "as wrong."
        )
    if metrics.case.called.n and metrics.case.never_called:
        yield (
            f"No case of {listed(metrics.case.never_called)} was called, so the calls have no "
            "balanced accuracy."
        )


def list_limits(metrics: Metrics) -> Iterator[str]:
    """Whatever the scores cannot speak for."""
    yield from _omissions(metrics)
    sizes = {name: own.n for name, own in metrics.case.all.per_class.items()}
    if absent := [name for name, size in sizes.items() if not size]:
        yield f"No case of {listed(absent)} was scored, so the scores say nothing about that."
    if few := [name for name, size in sizes.items() if 0 < size < _FEW_CASES]:
        which = "Every class has" if len(few) == len(sizes) else f"For {listed(few)} there are"
        yield f"{which} fewer than {_FEW_CASES} test cases, so luck plays a large part."


def list_site_cautions(metrics: RunMetrics) -> Iterator[str]:
    """Whatever bears on how a run's scores will hold at another lab."""
    score = metrics.case.all.balanced_accuracy.value
    mixed = metrics.by_patient.balanced_accuracy.value if metrics.by_patient else None
    if score is not None and mixed is not None:
        text = f"Split by patient, with sites on both sides, its balanced accuracy is {mixed:.2f}."
        if mixed - score >= _NOTABLE_GAP:
            text += " The gap is what it gains from knowing a site, which a new lab will not get."
        yield text
    if (site := metrics.audit.site_by_patient) and site.flagged:
        names = listed([name for name, own in site.per_class.items() if own.flagged])
        yield (
            f"Site alone gives away {names}. That cannot help in this test, which keeps sites "
            "apart, but it inflates any score that is split by patient."
        )
    if not metrics.per_site:
        yield "The sheet names no sites, so the score may not hold at another lab."
    elif not metrics.is_by_site:
        yield "Sites lie on both sides of the split, so the score may not hold at another lab."


def describe_copies(audit: Audit) -> str:
    """Say what the search for copies compared and found, and what it could not compare."""
    kinds = {"image": audit.images_compared, "feature file": audit.feature_files_compared}
    if max(kinds.values()) < 2:
        return "Not checked: there were no two images or feature files that could be compared."
    pairs = counted(len(audit.near_duplicates), "pair") if audit.near_duplicates else "No pairs"
    compared = listed([counted(count, kind) for kind, count in kinds.items() if count])
    text = f"{pairs} across cases, among {compared}."
    if all(kinds.values()):
        text += " Images were not compared with feature files."
    if audit.cases_not_compared:
        text += f" The files of {counted(audit.cases_not_compared, 'case')} could not be compared."
    return text
