"""Whole fits of the default on synthetic bags. LYMPH_TF_COHORTS=200 gives the manual's figures."""

import os

import numpy as np
import pytest

import lymph_tf
from lymph_tf.cohort.examples import Example
from lymph_tf.model.familiarity import fit_familiarity
from lymph_tf.model.pooling import AUTOMATIC, pool
from lymph_tf.model.rule import Rule
from lymph_tf.model.thresholds import HeldOut, HeldOutCase, fit_rule
from lymph_tf.training.bags import TrainingBags, recent_bags
from lymph_tf.training.linear_probe import SHRINKAGES, fit_linear_probe

COHORTS = int(os.environ.get("LYMPH_TF_COHORTS", "8"))
RECIPE = lymph_tf.load_recipe(set={"train.max_tiles_per_case": 1000})


@pytest.fixture
def fitted(monkeypatch):
    """Fits bags that lie in memory, and returns the rule with what pools a new bag."""

    def fit(bags, labels):
        monkeypatch.setattr(recent_bags, "read", lambda files, *_: bags[files[0]].astype("f4"))
        examples = [Example(label, len(bags[n]), (n,)) for n, label in enumerate(labels)]
        training = TrainingBags(examples, max(labels) + 1, RECIPE)
        probe = fit_linear_probe(training, AUTOMATIC, SHRINKAGES)
        familiarity = fit_familiarity(bags, training.labels, training.folds)
        rule = Rule(
            pooling=probe.pooling.name,
            reported_as={name: name for name in "abcd"[: training.classes]},
            max_strangeness=familiarity.case_limit,
            max_tile_distance=familiarity.tile_limit,
        )
        cases = list(map(HeldOutCase, probe.held_out, familiarity.held_out, labels))
        rule = fit_rule(rule, RECIPE.decision, HeldOut(cases, training.weights, len(cases)))
        return rule, lambda bag: pool(bag @ probe.kernel + probe.bias, rule)

    return fit


def test_cohorts_of_noise_make_no_calls(fitted):
    random, calling = np.random.default_rng(0), 0
    for number in range(COHORTS):
        classes, cases = int(random.integers(2, 5)), int(random.integers(20, 201))
        shares = random.dirichlet([0.7] * classes) if number % 2 else [1 / classes] * classes
        labels = [*range(classes)] * 3 + random.choice(
            classes, cases - 3 * classes, p=shares
        ).tolist()
        bags = random.normal(size=(cases, 10, 24)) + random.normal(size=(cases, 1, 24))
        calling += fitted(list(bags), labels)[0].makes_calls
    print(f"\n{calling} of {COHORTS} cohorts of noise make calls")
    assert calling <= 0.02 * COHORTS


@pytest.mark.parametrize("classes", [2, 3])
def test_disease_in_a_tenth_of_the_tiles_leads_in_nine_new_cases_of_ten(fitted, classes):
    random, right = np.random.default_rng(classes), []

    def draw(label):
        bag = random.normal(size=(100, 32)) + random.normal(0, 0.3, 32)
        bag[:10, 4 * label : 4 * label + 4] += 2 * (label > 0)  # the first class is normal tissue
        return bag

    for _ in range(max(1, COHORTS // 20)):
        labels = [*range(classes)] * 30
        pooled = fitted([draw(label) for label in labels], labels)[1]
        right += [pooled(draw(label)).winner == label for label in labels * 2]
    print(f"\n{classes} classes: {np.mean(right):.3f} of {len(right)} new cases lead rightly")
    assert np.mean(right) >= 0.9
