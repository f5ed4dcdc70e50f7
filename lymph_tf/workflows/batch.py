"""What every verb that takes INPUT does first and last."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from lymph_tf.cohort.cases import Case, Inputs, gather
from lymph_tf.extraction.extract import make_features, require_some_scale
from lymph_tf.extraction.fingerprints import Fingerprint, fingerprint, key_of_cases
from lymph_tf.extraction.tiling import Reading
from lymph_tf.inference.predictor import CaseRows
from lymph_tf.jobs.progress import log
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.bundle import Bundle
from lymph_tf.report.case_files import name_rows
from lymph_tf.slides.source import Source
from lymph_tf.store.cache import key_of
from lymph_tf.store.output import Output

_NOTES_LOGGED = 10


@dataclass(frozen=True)
class Batch:
    cases: list[Case]
    prints: dict[Source, Fingerprint]
    notes: list[str]
    space: Workspace

    @classmethod
    def take(
        cls, inputs: Inputs, mpp: float | None, space: Workspace, label_column: str | None = None
    ) -> "Batch":
        cases, skipped = gather(inputs, mpp, label_column)
        notes = [f"{path.name}: skipped, as it is not a slide" for path in skipped]
        return cls(cases, fingerprint(cases, space), notes, space)

    def through(self, bundle: Bundle, reading: Reading | None = None) -> list[CaseRows]:
        """Every case's features from this model's encoder."""
        reading = reading or Reading.for_model(bundle)
        rows = make_features(
            self.prints, reading, bundle.encoder, bundle.facts.features, self.space
        )
        require_some_scale(rows.values())
        return name_rows(self.cases, rows)

    def produce(
        self, output: Output, settings: object, write: Callable[[Path], Iterable[str]]
    ) -> tuple[str, ...]:
        """Runs `write` in a staging folder, unless this very work is done. It returns failures."""
        key = key_of(key_of_cases(self.cases, self.prints), settings)
        retry_key = key_of([case.id for case in self.cases], settings)
        if output.finished(key, retry_key):
            log.info("%s: already finished.", output.folder)
            return ()
        with output.staging() as staged:
            failures = tuple(write(staged))
            output.publish(staged, key, retry_key if failures else "")
        return failures


def tell_notes(notes: list[str]) -> None:
    for note in notes[:_NOTES_LOGGED]:
        log.warning("%s.", note)
    if len(notes) > _NOTES_LOGGED:
        log.warning("%d more notes are in the report.", len(notes) - _NOTES_LOGGED)
