import numpy as np
import pandas as pd
import pytest
from simulated import cases_table, probabilities, validated

from lymph_tf import InputError
from lymph_tf.cohort.cases import Case
from lymph_tf.cohort.splits import Split
from lymph_tf.evaluation.assessment import assess_run
from lymph_tf.evaluation.inputs import Answers, Appearance, Received, TrainingFacts
from lymph_tf.evaluation.labels import match_labels, parse_label_map

CLASSES = ["CLL", "FL", "MCL"]
TRUTH = np.arange(60) % 3
LABELS = np.take(CLASSES, TRUTH)


def answers(shift, **columns):
    return cases_table(probabilities(TRUTH, shift, np.random.default_rng(0)), CLASSES, **columns)


def run_verdict(table, **facts):
    ids = tuple(table["case_id"])
    training = TrainingFacts(
        splits=[Split(ids[30:], (), ids[:30]), Split(ids[:30], (), ids[30:])],
        reported_as=dict(zip(CLASSES, CLASSES, strict=True)),
        tiles=dict.fromkeys(ids, 1),
        rules=[{}, {}],
        histories=[[], []],
        model="a refit",
        plan={},
        **facts,
    )
    cases = [Case(case_id, (), label) for case_id, label in zip(ids, LABELS, strict=True)]
    scored = Answers(table.assign(fold=np.arange(60) // 30), pd.DataFrame(), CLASSES)
    return assess_run(scored, cases, Appearance(), training).verdict


def test_the_verdict_tells_a_good_model_from_one_at_chance():
    good, chance = (validated(answers(shift), LABELS) for shift in (3, 0))
    assert good.verdict.headline == "The model is better than chance on these cases."
    assert "not shown to be better than chance" in chance.verdict.headline
    wrong = (answers(0)["prediction"] != LABELS).sum()
    assert f"60 calls, on 100% of the cases, and {wrong} were wrong" in chance.verdict.calls
    assert not chance.labels_to_check


def test_the_verdict_says_why_the_saved_model_calls_though_no_fold_did():
    calls = run_verdict(answers(9, called=np.zeros(60, bool)), promise="It called 60.").calls
    assert calls.startswith("It made no calls on these cases.")
    assert calls.endswith("a part of the cases. The saved model can make calls. It called 60.")


@pytest.mark.parametrize(
    ("before", "after", "advice"),
    [(0, 9, "Use the adapted model"), (9, 1, "Keep the received model."), (9, 9, "Neither model")],
)
def test_an_adaptation_says_which_model_to_use(before, after, advice):
    old = answers(before, fold=np.arange(60) // 30)
    received = Received("theirs", CLASSES, old.assign(leading=old["prediction"]))
    assert run_verdict(answers(after), received=received).next_steps[-1].startswith(advice)


def test_calls_have_no_balanced_accuracy_when_a_class_is_never_called():
    metrics = validated(answers(9, called=TRUTH != 2), LABELS)
    assert metrics.case.called.accuracy.value == 1
    assert metrics.case.called.balanced_accuracy.value is None
    assert "No case of MCL was called" in metrics.warnings[0]


def test_a_patient_who_is_tested_three_times_counts_once():
    once = validated(answers(1, fold=0), LABELS)
    thrice = validated(pd.concat([answers(1, fold=fold) for fold in range(3)]), LABELS)
    assert thrice.case == once.case and thrice.tests == 180
    assert [fold.n for fold in thrice.per_fold.values()] == [60, 60, 60]


def test_calls_on_an_untaught_class_count_as_wrong():
    labels = np.where(np.arange(60) < 24, "Hodgkin", LABELS)
    metrics = validated(answers(9, called=np.arange(60) >= 6), labels)
    called = metrics.case.called
    assert (called.n, metrics.case.wrong_calls, metrics.case.all.n) == (54, 18, 36)
    assert called.accuracy.value == called.balanced_accuracy.value == pytest.approx(2 / 3)
    assert called.per_class["FL"].ppv.value == pytest.approx(2 / 3)
    assert metrics.untaught["Hodgkin"].called_as == {"CLL": 6, "FL": 6, "MCL": 6}
    assert metrics.untaught["Hodgkin"].review == 6


def test_the_leading_column_outranks_the_probabilities_and_the_differential_is_scored():
    table = answers(9, leading="FL", differential="FL | MCL")
    metrics = validated(table, LABELS)
    assert metrics.case.all.confusion_matrix == [[0, 20, 0]] * 3
    assert metrics.case.differential.holds_label.value == pytest.approx(2 / 3)
    assert metrics.case.differential.mean_size == 2


def test_swapped_labels_are_listed_to_check():
    labels = LABELS.copy()
    labels[[4, 5]] = labels[[5, 4]]
    assert sorted(validated(answers(6, called=False), labels).labels_to_check) == ["case4", "case5"]


def test_results_by_column_band_numbers_and_leave_out_what_could_name_a_patient():
    columns = {
        "sex": ["F", "f", "M", ""] * 15,
        "age": np.arange(60) + 20,
        "name": [f"Name {number}" for number in range(60)],
        "record": np.arange(60) + 4_500_000,
    }
    table = answers(1)
    metrics = validated(table, LABELS, columns)
    assert metrics.ungrouped_columns == ["name", "record"]
    assert {name: own.n for name, own in metrics.per_column["sex"].items()} == {
        "F": 30,
        "M": 15,
        "(none)": 15,
    }
    assert list(metrics.per_column["age"]) == ["20 to 39", "40 to 59", "60 to 79"]
    right = table["prediction"] == LABELS
    assert metrics.per_column["age"]["40 to 59"].accuracy.value == right[20:40].mean()
    assert metrics.cohort[1].cases == {"CLL": 10, "FL": 10, "MCL": 10}


@pytest.mark.parametrize(
    ("label", "classes", "expected"),
    [
        ("Follicular Lymphoma", CLASSES, "FL"),
        ("CLL/SLL", CLASSES, "CLL"),
        ("mcl", ["mantle-cell lymphoma", "x"], "mantle-cell lymphoma"),
        ("non GCB", ["GCB", "non-GCB"], "non-GCB"),
        ("FL grade 3B", CLASSES, "FL grade 3B"),
        ("CD5-", ["CD5", "x"], "CD5-"),
        ("CLL/SLL", ["CLL", "SLL"], "CLL/SLL"),
    ],
)
def test_other_spellings_are_matched_only_where_there_is_no_doubt(label, classes, expected):
    assert match_labels([label], {name: name for name in classes}, {}) == {label: expected}


def test_a_label_map_outranks_spelling_and_its_mistakes_are_named():
    classes = {name: name for name in CLASSES}
    assert match_labels(["FL 1-2"], classes, parse_label_map(["fl 1-2 = fl"])) == {"FL 1-2": "FL"}
    with pytest.raises(InputError, match=r"(?s)no case is labelled 'x'.*no class 'y'"):
        match_labels(["FL"], classes, {"x": "y"})
    with pytest.raises(InputError, match="LABEL=CLASS"):
        parse_label_map(["FL"])


def test_a_shared_id_is_a_possibility_and_a_shared_file_a_fact():
    metrics = validated(answers(3), LABELS, trained_on={"case0": "same file", "case7": "same id"})
    assert metrics.trained_on == {"case0": "same file"} and metrics.shared_ids == ["case7"]
    assert (metrics.unseen.all.n, metrics.without_shared_ids.all.n) == (59, 58)
    assert "trained on 1 of" in metrics.warnings[0] and "coincidence" in metrics.warnings[1]
