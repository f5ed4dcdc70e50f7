"""The whole job on a small synthetic cohort."""

from dataclasses import dataclass
from pathlib import Path

from lymph_tf.jobs.workspace import Workspace
from lymph_tf.report.tables import write_csv
from lymph_tf.slides.synthetic import KINDS, draw_slide
from lymph_tf.store.output import Output
from lymph_tf.store.paths import PathLike
from lymph_tf.workflows.fetch import fetch
from lymph_tf.workflows.predict import predict
from lymph_tf.workflows.results import Results, Run
from lymph_tf.workflows.train import train

_CASES_PER_CLASS = 6


@dataclass(frozen=True)
class Demo:
    run: Run
    predictions: Results


def demo(
    folder: PathLike,
    *,
    cache: PathLike | None = None,
    workers: int | None = None,
    device: str = "auto",
) -> Demo:
    """Draw synthetic slides, train on them, and predict on new ones, one of them not lymphoid."""
    space = Workspace.of(cache, workers, device)
    output = Output(folder, "demo", ["cases.csv", "slides", "new"], overwrite=True)
    fetch()
    if not output.finished("drawn"):
        with output.staging() as staged:
            cohort = [(kind, seed) for kind in KINDS[:3] for seed in range(1, _CASES_PER_CLASS + 1)]
            names = {f"slides/synthetic-{n:02}.tif": case for n, case in enumerate(cohort, 1)}
            rows = [
                {"case_id": Path(n).stem, "path": n, "label": kind}
                for n, (kind, _) in names.items()
            ]
            write_csv(staged / "cases.csv", rows)
            names |= {f"new/synthetic-{kind}.tif": (kind, 0) for kind in KINDS}
            space.jobs.all(
                _draw,
                [(staged / n, *case) for n, case in names.items()],
                "Drawing synthetic slides",
            )
            output.publish(staged, "drawn")
    home = output.folder
    run = train(home / "cases.csv", home / "run", cache=cache, workers=workers, device=device)
    new = predict(
        run.model, home / "new", home / "predictions", cache=cache, workers=workers, device=device
    )
    return Demo(run, new)


def _draw(task: tuple[Path, str, int]) -> None:
    task[0].parent.mkdir(exist_ok=True)
    draw_slide(*task)
