"""Shows what in a tile drives the model."""

from functools import partial
from pathlib import Path

from lymph_tf.cohort.cases import Inputs
from lymph_tf.errors import InputError
from lymph_tf.explanation.saliency import METHODS, explain_tiles
from lymph_tf.explanation.telling_tiles import Site, close_reading, look_closely, write_index
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.bundle import Bundle
from lymph_tf.report.pages import join_sections
from lymph_tf.report.tables import write_csv
from lymph_tf.store.output import Output
from lymph_tf.store.paths import PathLike
from lymph_tf.workflows.batch import Batch, tell_notes
from lymph_tf.workflows.results import Results

_COLUMNS = ("case_id", "path", "x", "y", "width", "height", "class", "map", "figure")


def explain(
    model: PathLike,
    inputs: Inputs,
    out: PathLike,
    *,
    method: str = "gradcam",
    tiles: int = 3,
    mpp: float | None = None,
    overwrite: bool = False,
    cache: PathLike | None = None,
    workers: int | None = None,
    device: str = "auto",
    scheduler: str | None = None,
) -> Results:
    """A raw map and a figure for the `tiles` most telling tiles of each case."""
    space = Workspace.of(cache, workers, device, scheduler)
    if (method := method.strip().lower().replace("-", "")) not in METHODS:
        raise InputError(f"--method {method}: give one of {', '.join(METHODS)}.")
    inside = f"explain/{method}"
    output = Output(out, f"explain-{method}", [inside], overwrite)
    bundle = Bundle.load(model)
    reading = close_reading(bundle, model, tiles)
    batch = Batch.take(inputs, mpp, space)

    def write(staged: Path) -> list[str]:
        site, each = Site(staged, inside), partial(explain_tiles, bundle, reading.settings, method)
        looks = look_closely(each, batch.through(bundle, reading), bundle, tiles, site, space)
        write_csv(site.file("cases.csv"), (look.row for look in looks))
        write_csv(
            site.file("tiles.csv"), (row for look in looks for row in look.found or ()), _COLUMNS
        )
        tell_notes(notes := [note for look in looks for note in look.notes])
        write_index(
            site,
            looks,
            title=METHODS[method][0],
            bundle=bundle,
            chart=None,
            notes=batch.notes + notes,
        )
        return [failure for look in looks for failure in look.failures]

    failures = batch.produce(output, (bundle.key, tiles), write)
    join_sections(output.folder, bundle.key)
    return Results(output.folder / inside, output.folder / inside / "index.html", failures)
