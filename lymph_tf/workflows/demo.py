"""The whole job on a small synthetic cohort."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, Unpack

from lymph_tf.report.tables import write_csv
from lymph_tf.settings.loading import load_recipe
from lymph_tf.slides.synthetic import KINDS, draw_slide
from lymph_tf.store.output import Output
from lymph_tf.store.paths import PathLike
from lymph_tf.store.weights import find_weights
from lymph_tf.workflows.batch import open_workspace
from lymph_tf.workflows.options import WorkOptions, verb
from lymph_tf.workflows.predict import predict
from lymph_tf.workflows.results import Results, Run
from lymph_tf.workflows.train import train

_CASES_PER_CLASS = 12  # each fold then has the 22 cases that a bound of 10% needs, and some over
_TAUGHT = KINDS[:3]


@dataclass(frozen=True)
class Demo:
    run: Run
    predictions: Results


class _Drawing(NamedTuple):
    path: str  # in the demo's folder
    kind: str
    seed: int


@verb
def demo(folder: PathLike, **options: Unpack[WorkOptions]) -> Demo:
    """Draw synthetic slides, train on them, and predict on new ones, one of them not lymphoid.

    Args:
        folder: Where to put the slides, their sheet, the run and the predictions.
    """
    space = open_workspace(options)
    output = Output(folder, "demo", ["cases.csv", "slides", "new"], overwrite=True)
    find_weights(load_recipe().model)
    if not output.finished("drawn"):
        with output.staging() as staged:
            cohort, new = _cohort(), [_Drawing(f"new/synthetic-{k}.tif", k, 0) for k in KINDS]
            rows = [{"case_id": Path(d.path).stem, "path": d.path, "label": d.kind} for d in cohort]
            write_csv(staged / "cases.csv", rows)
            space.jobs.all(partial(_draw, staged), cohort + new, "Drawing synthetic slides")
            output.publish(staged, "drawn")
    home = output.folder
    run = train(home / "cases.csv", home / "run", **options)
    return Demo(run, predict(run.model, home / "new", home / "predictions", **options))


def _cohort() -> list[_Drawing]:
    cases = [(kind, seed) for kind in _TAUGHT for seed in range(1, _CASES_PER_CLASS + 1)]
    return [_Drawing(f"slides/synthetic-{n:02}.tif", *case) for n, case in enumerate(cases, 1)]


def _draw(folder: Path, drawing: _Drawing) -> None:
    (folder / drawing.path).parent.mkdir(exist_ok=True)
    draw_slide(folder / drawing.path, drawing.kind, drawing.seed)
