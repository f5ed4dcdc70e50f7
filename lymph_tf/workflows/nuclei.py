"""Nuclear morphometry of the tiles that weigh most, compared between classes."""

from functools import partial
from pathlib import Path

import pandas as pd

from lymph_tf.cohort.cases import Inputs
from lymph_tf.explanation.class_tests import compare_classes
from lymph_tf.explanation.morphometry import CASE_MEASURES, MEASURES
from lymph_tf.explanation.nuclei import Segmenter, measure_tiles, try_loading
from lymph_tf.explanation.telling_tiles import Site, close_reading, look_closely, write_index
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.bundle import Bundle
from lymph_tf.report.figures import box_plots
from lymph_tf.report.pages import join_sections
from lymph_tf.report.tables import write_csv, write_frame
from lymph_tf.store.output import Output
from lymph_tf.store.paths import PathLike, absolute
from lymph_tf.workflows.batch import Batch, tell_notes
from lymph_tf.workflows.results import Results

_TILE_COLUMNS = ("case_id", "tile", "path", "x", "y", "width", "height", "nuclei", "figure")
_NUCLEUS_COLUMNS = ["case_id", "path", "tile", "x", "y", "on_edge", *MEASURES]


def nuclei(
    model: PathLike,
    inputs: Inputs,
    out: PathLike,
    *,
    stardist: PathLike | None = None,
    tiles: int = 10,
    mpp: float | None = None,
    label_column: str | None = None,
    overwrite: bool = False,
    cache: PathLike | None = None,
    workers: int | None = None,
    device: str = "auto",
    scheduler: str | None = None,
) -> Results:
    """Cases are compared by their labels if a sheet gives any, and else by their leading class."""
    space = Workspace.of(cache, workers, device, scheduler)
    output = Output(out, "nuclei", ["nuclei"], overwrite)
    bundle, segmenter = Bundle.load(model), Segmenter.at(absolute(stardist) if stardist else None)
    reading = close_reading(bundle, model, tiles)
    batch = Batch.take(inputs, mpp, space, label_column)
    labels = {case.id: case.label for case in batch.cases if case.label}

    def write(staged: Path) -> list[str]:
        space.jobs.all(try_loading, [segmenter], "Loading StarDist")
        site, each = (
            Site(staged, "nuclei"),
            partial(measure_tiles, bundle, reading.settings, segmenter),
        )
        looks = look_closely(each, batch.through(bundle, reading), bundle, tiles, site, space)
        groups = {
            look.row["case_id"]: labels.get(look.row["case_id"], "")
            if labels
            else look.row["class"]
            for look in looks
        }
        found = [look.found for look in looks if look.found]
        undefined = dict.fromkeys(CASE_MEASURES, float("nan"))
        rows = [
            look.row
            | {"group": groups[look.row["case_id"]]}
            | (look.found[0] if look.found else undefined)
            for look in looks
        ]
        every = (
            pd.concat([own[2] for own in found])
            if found
            else pd.DataFrame(columns=_NUCLEUS_COLUMNS)
        )
        cases = pd.DataFrame(rows)
        tests = compare_classes(
            cases, every.assign(group=every["case_id"].map(groups)), list(CASE_MEASURES)
        )
        write_csv(site.file("cases.csv"), rows)
        write_csv(site.file("tiles.csv"), (row for own in found for row in own[1]), _TILE_COLUMNS)
        write_frame(site.file("nuclei.csv"), every.round(4))
        write_frame(site.file("tests.csv"), tests)
        site.file("box_plots.png").write_bytes(chart := box_plots(cases))
        tell_notes(notes := [note for look in looks for note in look.notes])
        write_index(
            site,
            looks,
            title="Nuclear morphometry",
            bundle=bundle,
            chart=chart,
            grouping="their labels"
            if labels
            else "the model's leading class, as no label was given",
            tests=tests.to_dict("records"),
            names=CASE_MEASURES,
            notes=batch.notes + notes,
        )
        return [failure for look in looks for failure in look.failures]

    failures = batch.produce(output, (bundle.key, segmenter.key, tiles, labels), write)
    join_sections(output.folder, bundle.key)
    return Results(output.folder / "nuclei", output.folder / "nuclei/index.html", failures)
