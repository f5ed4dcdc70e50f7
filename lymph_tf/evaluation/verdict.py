"""Says in plain sentences what the metrics mean, and what to do."""

from collections.abc import Iterator

from lymph_tf.evaluation.cautions import list_inflations, list_limits, list_site_cautions
from lymph_tf.evaluation.comparison import DECIDING
from lymph_tf.evaluation.results import (
    Adaptation,
    CasePerformance,
    LearningCurve,
    Metrics,
    Performance,
    RunMetrics,
    ValidationMetrics,
    Verdict,
)
from lymph_tf.evaluation.wording import counted, percent_range

_NEARLY_PERFECT_AUC = 0.99
_USUAL_ERROR = 0.1  # the default bound on wrong calls, by which a model without one is judged


def chance_level(performance: Performance) -> float:
    """The balanced accuracy of guessing among the classes that have a case."""
    return 1 / max(1, sum(own.n > 0 for own in performance.per_class.values()))


def beats_chance(performance: Performance) -> bool:
    """Whether the whole interval of the balanced accuracy lies above guessing."""
    return performance.balanced_accuracy.exceeds(chance_level(performance))


def run_verdict(metrics: RunMetrics) -> Verdict:
    """Sum up a training run."""
    who = "patients from sites" if metrics.is_by_site else "patients"
    return Verdict(
        beats_chance=beats_chance(metrics.case.all),
        is_sound=_is_sound(metrics, metrics.case),
        headline=_headline(metrics, metrics.case.all, f"on {who} that it was not trained on"),
        score=f"{_score(metrics.case.all)} The test was {metrics.split}.",
        calls=" ".join(filter(None, _run_calls(metrics))),
        doubts=[*list_inflations(metrics), *list_site_cautions(metrics), *list_limits(metrics)],
        next_steps=[*_repairs(metrics), *_run_steps(metrics)],
    )


def validation_verdict(metrics: ValidationMetrics) -> Verdict:
    """Sum up a validation. Where some cases were trained on, it rests on the others."""
    case = metrics.unseen or metrics.case
    where = "on the cases that it was not trained on" if metrics.unseen else "on these cases"
    return Verdict(
        beats_chance=beats_chance(case.all),
        is_sound=_is_sound(metrics, case),
        headline=_headline(metrics, case.all, where),
        score=_score(case.all),
        calls=f"{_calls(case, metrics.max_error)} {_reviews(metrics)}".strip(),
        doubts=[*list_inflations(metrics), *list_limits(metrics)],
        next_steps=[*_repairs(metrics), *_validation_steps(metrics, case)],
    )


def describe_learning(curve: LearningCurve) -> str:
    """Say whether more cases would help."""
    change = f"doubling the training cases changed the AUC by {curve.gain.value:+.2f}"
    if (curve.points[-1].auc.value or 0) >= _NEARLY_PERFECT_AUC:
        return "More cases would narrow the intervals; the AUC has little room left to rise."
    if curve.is_rising and curve.gain.exceeds(0):
        return f"More cases should help: {change}."
    if curve.is_rising:
        return f"More cases may help: {change}, which could still be luck."
    return f"There is no sign that more cases like these would raise the score: {change}."


def _is_sound(metrics: Metrics, case: CasePerformance) -> bool:
    is_flawed = any(list_inflations(metrics)) or _errs_too_often(case, metrics.max_error)
    return beats_chance(case.all) and not is_flawed


def _headline(metrics: Metrics, performance: Performance, where: str) -> str:
    if metrics.leaks or _tested_on_training_cases(metrics):
        return "These scores do not show how good the model is: it was trained on these patients."
    if performance.balanced_accuracy.value is None:
        return "These cases cannot show whether the model is better than chance."
    if not beats_chance(performance):
        return f"The model is not shown to be better than chance {where}."
    audit = metrics.audit
    if audit.near_duplicates or audit.colour.flagged or audit.site.flagged:
        return f"The model scores above chance {where}, but the score may be inflated."
    return f"The model is better than chance {where}."


def _tested_on_training_cases(metrics: Metrics) -> bool:
    return (
        isinstance(metrics, ValidationMetrics) and bool(metrics.trained_on) and not metrics.unseen
    )


def _score(performance: Performance) -> str:
    cases, balanced = counted(performance.n, "case"), performance.balanced_accuracy
    if not performance.n:
        return "No case of a class that it knows could be scored."
    if balanced.value is None:
        return (
            f"It led with the right class in {percent_range(performance.accuracy)} of {cases}. "
            "A balanced accuracy needs scored cases of every class, and of two at least."
        )
    return (
        f"Its balanced accuracy on {cases} is {balanced.value:.2f} (95% interval "
        f"{balanced.low:.2f} to {balanced.high:.2f}), where guessing gives "
        f"{chance_level(performance):.2f}."
    )


def _calls(case: CasePerformance, max_error: float | None) -> str:
    if not case.called.n:
        return "It made no calls on these cases."
    wrong = {0: "none was", 1: "1 was"}.get(case.wrong_calls, f"{case.wrong_calls:,} were")
    text = (
        f"It made {counted(case.called.n, 'call')}, on {case.coverage.value:.0%} of the cases, and "
        f"{wrong} wrong: {percent_range(case.wrong_call_share)}."
    )
    if max_error is None:
        return f"{text} Its thresholds carry no bound on wrong calls."
    if _errs_too_often(case, max_error):
        return f"{text} That is above the {max_error:.0%} that it was set to allow."
    return f"{text} It was set to allow {max_error:.0%}."


def _run_calls(metrics: RunMetrics) -> Iterator[str]:
    yield _calls(metrics.case, metrics.max_error)
    yield _reviews(metrics)
    silent = sum(bool(rule.get("no_calls")) for rule in metrics.rules)
    if 0 < silent < len(metrics.rules):
        folds = len(metrics.rules)
        yield f"In {silent} of the {folds} folds the model earned no bound, and made no calls."
    yield metrics.no_calls
    if metrics.promise and not metrics.no_calls and not metrics.case.called.n:
        yield (
            "Those answers are of the folds' own models, which each had only a part of the cases. "
            f"The saved model can make calls. {metrics.promise}"
        )


def _reviews(metrics: Metrics) -> str:
    if not metrics.flow or not metrics.flow.review:
        return ""
    reason, count = next(iter(metrics.flow.review_reasons.items()))
    cases = counted(metrics.flow.review, "case")
    how_often = "for" if count == metrics.flow.review else "most often for"
    return f"It sent {cases} to review, {how_often} “{reason}”."


def _errs_too_often(case: CasePerformance, max_error: float | None) -> bool:
    allowed = _USUAL_ERROR if max_error is None else max_error
    return (case.wrong_call_share.value or 0) > allowed


def _repairs(metrics: Metrics) -> Iterator[str]:
    if metrics.leaks:
        yield "Give each patient's files one case_id, and train again."
    if metrics.audit.near_duplicates:
        yield "Remove each copy from the sheet, or list it under its own patient, and repeat."
    if metrics.audit.colour.flagged or metrics.audit.site.flagged:
        yield "Add cases so that every class comes from several sites and staining batches."
    if metrics.labels_to_check:
        labels = counted(len(metrics.labels_to_check), "label")
        yield f"Look again at the {labels} that the model firmly contradicts."


def _run_steps(metrics: RunMetrics) -> Iterator[str]:
    is_good = beats_chance(metrics.case.all)
    if not is_good:
        yield (
            "Do not rely on this model. Check the labels, and that the tiles show the tissue "
            "that matters; then add cases, or try another encoder."
        )
    if metrics.learning_curve:
        yield describe_learning(metrics.learning_curve)
    if is_good and metrics.adaptation:
        yield _which_model(metrics.adaptation)
    elif is_good:
        yield "Before you rely on it, test it on another lab's slides with predict and evaluate."


def _which_model(adaptation: Adaptation) -> str:
    """Advise between the received and the adapted model, which is meant for one lab only."""
    use_it = "Use the adapted model for your own lab's slides, and evaluate it on further ones."
    adapt_again = "Review more cases, and adapt the received model again."
    if adaptation.added:
        return use_it
    if not adaptation.changes:
        return adapt_again
    auc = adaptation.changes[DECIDING].difference
    if auc.exceeds(0):
        return use_it
    if auc.high is not None and auc.high < 0:
        return "Keep the received model."
    return (
        "Neither model is shown to be better. Keep the received one if it calls your cases "
        f"rightly, and otherwise use this one. {adapt_again}"
    )


def _validation_steps(metrics: ValidationMetrics, case: CasePerformance) -> Iterator[str]:
    if metrics.untaught:
        yield (
            "If an untaught label is another name for one of the model's classes, repeat with "
            "--label-map LABEL=CLASS. If it is a class of its own, add it with lymph-tf adapt."
        )
    errs_too_often = _errs_too_often(case, metrics.max_error)
    if _tested_on_training_cases(metrics):
        yield "Evaluate it on patients that it has never seen."
    elif case.all.balanced_accuracy.value is None:
        yield "Evaluate it on cases of all of its classes."
    elif errs_too_often or not case.called.n or not beats_chance(case.all):
        yield (
            "Do not rely on it for cases like these yet. Evaluate it on more of them, or fit it "
            "to some with lymph-tf adapt."
        )
    elif case.all.accuracy.value != 1:
        yield "Read the cases that it got wrong, to learn where it fails at your lab."
    else:
        yield "Evaluate it again whenever your stain, scanner or mix of cases changes."
