"""From a plan to one model for each fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lymph_tf.cohort.examples import Example
from lymph_tf.cohort.splits import Split
from lymph_tf.errors import refuse
from lymph_tf.extraction.encoders import frozen_encoder, kind_of, weights_key
from lymph_tf.extraction.extract import Extractions, View, make_features, make_shards
from lymph_tf.extraction.fingerprints import Fingerprint
from lymph_tf.extraction.sharding import SHARD
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.bundle import Bundle, Facts, Net
from lymph_tf.settings.settled import SettledRecipe
from lymph_tf.slides.features import FeatureKind
from lymph_tf.slides.source import Source
from lymph_tf.training import calibrate, fit
from lymph_tf.training.plan import Plan


@dataclass(frozen=True)
class Trained:
    split: Split
    bundle: Bundle
    rows: Extractions  # every row, through this model's encoder
    history: list[dict[str, float]]
    validation_loss: float


class Training:
    """Making one does the per-slide work that all folds share."""

    def __init__(self, plan: Plan, prints: dict[Source, Fingerprint], space: Workspace) -> None:
        self._plan, self._prints, self._space = plan, prints, space
        self._cases = {case.id: case for case in plan.cases}
        self._encoder: Net | None = None
        self._kind, self._views = plan.given, []
        recipe = plan.recipe
        if recipe.model.frozen:
            if not self._kind:
                self._encoder, self._kind = frozen_encoder(recipe, space)
            self.rows = make_features(prints, plan.reading, self._encoder, self._kind, space)
        else:
            self.rows = make_shards(prints, plan.reading, space)
        self.tiles = {s: 0 if row.error else len(row.survey().kept) for s, row in self.rows.items()}
        self.splits = list(plan.splits)
        # Without validation cases, one more fit can use everyone and still be calibrated.
        self.refits = len(self.splits) > 1 and not self.splits[0].validation
        if self.refits:
            self.splits.append(Split(tuple(sorted(self._cases)), (), ()))
        self._require_tiles()
        if self._encoder and self._kind:
            used = {s for split in self.splits for c in split.train for s in self._usable(c)}
            own = {source: found for source, found in prints.items() if source in used}
            for number in range(1, 1 + recipe.train.views):
                view = View(recipe.train.augment, recipe.seed, number)
                self._views.append(
                    make_features(own, plan.reading, self._encoder, self._kind, space, view)
                )
        self.fits = [self._fit(split) for split in self.splits]

    def finish(self) -> list[Trained]:
        """Once `fits` have run: embed with any fine-tuned encoders, and fit the rules."""
        recipe, space = self._plan.recipe, self._space
        prepared = []
        for split, done in zip(self.splits, self.fits, strict=True):
            encoder, kind, rows = self._encoder, self._kind, self.rows
            if not kind:
                encoder = done.encoder
                kind = kind_of(encoder, recipe, done.facts["widths"])
                rows = make_features(self._prints, self._plan.reading, encoder, kind, space)
            task = calibrate.Calibration(
                done,
                self._plan.rule,
                self._examples(split.train, rows),
                self._examples(split.validation, rows),
                space.cache.entry(
                    "fits", calibrate.VERSION, done.folder.name, done.head.key, recipe.decision
                ),
            )
            prepared.append((split, task, encoder, kind, rows))
        calibrate.run_calibrations([item[1] for item in prepared], space)
        return [self._trained(*item) for item in prepared]

    def _trained(
        self,
        split: Split,
        task: calibrate.Calibration,
        encoder: Net | None,
        kind: FeatureKind,
        rows: Extractions,
    ) -> Trained:
        rule, loss = task.result()
        recipe, head = self._portable(), task.fit.head
        facts = Facts(
            recipe=recipe,
            rule=rule,
            features=kind,
            encoder_key=encoder.key if encoder else None,
            head_key=head.key,
            cases=len(task.train),
        )
        bundle = Bundle(facts, encoder, head, task.reference, self._plan.reading.filter)
        return Trained(split, bundle, rows, task.fit.facts["history"], loss)

    def _portable(self) -> SettledRecipe:
        """A bundle travels, so it names none of this machine's folders."""
        model = self._plan.recipe.model
        model = model.changed(backbone=Path(model.backbone).name, weights=Path(model.weights).name)
        return self._plan.recipe.changed(model=model, tile=self._plan.reading.settings)

    def _usable(self, case_id: str) -> list[Source]:
        return [source for source in self._cases[case_id].sources if self.tiles[source]]

    def _examples(
        self, ids: Sequence[str], rows: Extractions, fitting: bool = False
    ) -> tuple[Example, ...]:
        labels = list(self._plan.rule.reported_as)
        shards = fitting and not self._plan.recipe.model.frozen

        def files(rows: Extractions, case_id: str) -> tuple[Path, ...]:
            own = [rows[source] for source in self._usable(case_id)]
            refuse(f"{row.source.path}: {row.error}." for row in own if row.error)
            return tuple(row.folder / SHARD if shards else row.features for row in own)

        return tuple(
            Example(
                labels.index(self._cases[case_id].label),
                sum(self.tiles[source] for source in sources),
                files(rows, case_id),
                tuple(
                    files(view, case_id) for view in self._views if sources[0] in view and fitting
                ),
            )
            for case_id in ids
            if (sources := self._usable(case_id))
        )

    def _fit(self, split: Split) -> fit.Fit:
        plan, recipe = self._plan, self._portable()
        train = self._examples(split.train, self.rows, fitting=True)
        validation = self._examples(split.validation, self.rows, fitting=True)
        validation = tuple(replace(example, views=()) for example in validation)
        inputs = [
            [
                (self._cases[c].label, [self.rows[s].folder.name for s in self._usable(c)])
                for c in ids
            ]
            for ids in (split.train, split.validation)
        ]
        start = weights_key(plan.weights, self._space.cache)
        folder = self._space.cache.entry(
            "fits", fit.VERSION, recipe.model, recipe.train, recipe.seed, inputs, start
        )
        return fit.Fit(
            plan.recipe, len(plan.rule.reported_as), train, validation, plan.weights, folder
        )

    def _require_tiles(self) -> None:
        problems = []
        for split in self.splits:
            usable = [
                self._cases[case_id].label for case_id in split.train if self._usable(case_id)
            ]
            short = [
                f"class {label!r}"
                for label in self._plan.rule.reported_as
                if usable.count(label) < (1 if split.validation else 2)
            ]
            if split.validation and not any(map(self._usable, split.validation)):
                short.append("validation")
            problems += [
                f"Too few cases with usable tiles are left for {name}. `lymph-tf tile` shows why "
                "tiles are dropped; check tile.mpp, tile.size and the filters."
                for name in short
            ]
        if problems:
            refuse(
                problems + [f"{r.source.path}: {r.error}." for r in self.rows.values() if r.error]
            )
