"""The classes that a model trains on and reports, from the sheet's labels and the recipe."""

from collections import Counter
from collections.abc import Sequence

from lymph_tf.cohort.spelling import fold_label
from lymph_tf.errors import refuse
from lymph_tf.model.bundle import Bundle
from lymph_tf.model.rule import Rule
from lymph_tf.settings.schema import Recipe


def starting_rule(recipe: Recipe, labels: Sequence[str], received: Bundle | None = None) -> Rule:
    """Return a rule with its classes, their merging and the triage class, and nothing fitted."""
    settings = recipe.decision
    spelled = {fold_label(label): label for label in labels}
    merged = [(name, target) for target, names in settings.merge.items() for name in names]
    uses = Counter(fold_label(name) for name, _ in merged)
    problems = [
        f"decision.merge: {name!r} is named twice, or is not a class. Use: {', '.join(labels)}."
        for name, _ in merged
        if fold_label(name) not in spelled or uses[fold_label(name)] > 1
    ]
    targets = {fold_label(name): spelled.get(fold_label(target), target) for name, target in merged}
    reported_as = {label: targets.get(folded, label) for folded, label in spelled.items()}
    reported = {fold_label(name): name for name in reported_as.values()}
    if len(reported) < 2 <= len(labels):
        problems.append("decision.merge leaves one class. Merge fewer.")
    if received:  # its classes are kept, whether or not the sheet has them
        reported |= {fold_label(name): name for name in received.facts.rule.classes}
    triage = reported.get(fold_label(settings.triage_class or ""))
    if settings.triage_class and not triage:
        problems.append(
            f"decision.triage_class: {settings.triage_class!r} is not a class. "
            f"Use one of: {', '.join(reported.values())}."
        )
    refuse(problems)
    # A linear probe replaces this with the pooling that it chooses.
    pooling = "vote" if recipe.model.pooling == "auto" else recipe.model.pooling
    return Rule(pooling=pooling, reported_as=reported_as, triage_class=triage)


def adapted_rule(local: Rule, received: Rule) -> Rule:
    """Add a received model's other classes, after the local ones, which keep their numbers."""
    return local.changed(reported_as=local.reported_as | {name: name for name in received.classes})
