"""One command per verb. Each passes its arguments, by name, to the function of the same name."""

import json as json_format
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import lymph_tf
from lymph_tf.cli import options as o
from lymph_tf.cli import printing

# Plain help, because importing Rich would double the time that it takes.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _version(asked: bool) -> None:
    if asked:
        print(f"lymph-tf {lymph_tf.__version__}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Classify lymphoma on H&E slides. For research, not diagnosis.

    Exit codes: 0 done; 1 a bug; 2 bad input; 3 finished, but some slides failed.
    """


@app.command()
def demo(
    folder: Annotated[Path, Argument(metavar="DIR")],
    cache: o.Cache = None,
    workers: o.Workers = None,
    device: o.Device = "auto",
) -> None:
    """Make a synthetic cohort, train, predict and report."""
    done = lymph_tf.demo(**locals())
    print("All slides in this demo are synthetic.")
    printing.scores(done.run)
    printing.cases(done.predictions)


@app.command()
def recipes(name: Annotated[str | None, Argument(metavar="[NAME]")] = None) -> None:
    """List the recipes, or print one to edit."""
    if name:
        print(lymph_tf.recipes(name), end="")
    else:
        printing.table(lymph_tf.recipes().items())


@app.command()
def check(
    sheet: o.Sheet,
    recipe: o.Recipe = "default",
    set: o.Set = None,
    mpp: o.Mpp = None,
    label_column: o.LabelColumn = None,
    rows_are_patients: o.RowsArePatients = False,
    cache: o.Cache = None,
    workers: o.Workers = None,
    device: o.Device = "auto",
    scheduler: o.Scheduler = None,
) -> None:
    """List every problem of a sheet at once, or print the plan."""
    printing.table(lymph_tf.check(**locals()).summary().items())
    print("No problems found.")


@app.command()
def tile(
    inputs: o.Inputs,
    out: o.Out,
    recipe: o.Recipe = "default",
    set: o.Set = None,
    mpp: o.Mpp = None,
    overwrite: o.Overwrite = False,
    cache: o.Cache = None,
    workers: o.Workers = None,
    device: o.Device = "auto",
    scheduler: o.Scheduler = None,
) -> None:
    """Write TFRecord shards, previews and tile counts."""
    printing.cases(lymph_tf.tile(**locals()))


@app.command()
def embed(
    inputs: o.Inputs,
    out: o.Out,
    recipe: o.Recipe = "default",
    set: o.Set = None,
    mpp: o.Mpp = None,
    overwrite: o.Overwrite = False,
    cache: o.Cache = None,
    workers: o.Workers = None,
    device: o.Device = "auto",
    scheduler: o.Scheduler = None,
) -> None:
    """Write one HDF5 file of features per slide."""
    printing.cases(lymph_tf.embed(**locals()))


@app.command()
def train(
    sheet: o.Sheet,
    out: o.Out,
    recipe: o.Recipe = "default",
    set: o.Set = None,
    mpp: o.Mpp = None,
    label_column: o.LabelColumn = None,
    rows_are_patients: o.RowsArePatients = False,
    overwrite: o.Overwrite = False,
    cache: o.Cache = None,
    workers: o.Workers = None,
    device: o.Device = "auto",
    scheduler: o.Scheduler = None,
) -> None:
    """Go from a sheet to a model, its test scores and a report."""
    run = lymph_tf.train(**locals())
    print(f"Model: {run.model}")
    printing.scores(run)


@app.command()
def predict(
    model: o.Model,
    inputs: o.Inputs,
    out: o.Out,
    quick: Annotated[
        bool, Option("--quick", help="Stop reading a case once its vote is settled.")
    ] = False,
    mpp: o.Mpp = None,
    overwrite: o.Overwrite = False,
    cache: o.Cache = None,
    workers: o.Workers = None,
    device: o.Device = "auto",
    scheduler: o.Scheduler = None,
) -> None:
    """Call each case, or send it to review."""
    printing.cases(lymph_tf.predict(**locals()))


@app.command()
def evaluate(
    out: Annotated[Path, Argument(metavar="OUT", help="The folder that predict wrote.")],
    sheet: o.Sheet,
    label_column: o.LabelColumn = None,
) -> None:
    """Score predictions against labels."""
    printing.scores(lymph_tf.evaluate(**locals()))


@app.command()
def explain(
    model: o.Model,
    inputs: o.Inputs,
    out: o.Out,
    method: Annotated[str, Option(help="smoothgrad, gradcam, occlusion or lime.")] = "gradcam",
    tiles: o.Tiles = 3,
    mpp: o.Mpp = None,
    overwrite: o.Overwrite = False,
    cache: o.Cache = None,
    workers: o.Workers = None,
    device: o.Device = "auto",
    scheduler: o.Scheduler = None,
) -> None:
    """Map what drives the model in the most telling tiles."""
    printing.cases(lymph_tf.explain(**locals()))


@app.command()
def nuclei(
    model: o.Model,
    inputs: o.Inputs,
    out: o.Out,
    stardist: Annotated[
        Path | None,
        Option(metavar="DIR", help="A local StarDist model, in place of 2D_versatile_he."),
    ] = None,
    tiles: o.Tiles = 10,
    mpp: o.Mpp = None,
    label_column: o.LabelColumn = None,
    overwrite: o.Overwrite = False,
    cache: o.Cache = None,
    workers: o.Workers = None,
    device: o.Device = "auto",
    scheduler: o.Scheduler = None,
) -> None:
    """Measure the nuclei in the tiles that weigh most."""
    printing.cases(lymph_tf.nuclei(**locals()))


@app.command()
def benchmark(
    model: Annotated[
        str, Argument(metavar="MODEL", help="A RUN/model folder, or a backbone's name.")
    ],
    steps: Annotated[int, Option(help="How many single patches to time.")] = 1000,
    json: Annotated[bool, Option("--json", help="Print JSON in place of a table.")] = False,
    workers: o.Workers = None,
    device: o.Device = "auto",
) -> None:
    """Measure latency and throughput."""
    found = lymph_tf.benchmark(model, steps=steps, workers=workers, device=device)
    if json:
        print(json_format.dumps(found, indent=1))
    else:
        printing.table(
            (k, f"{v:.2f}" if isinstance(v, float) else str(v or "none")) for k, v in found.items()
        )


@app.command()
def fetch(recipe: o.Recipe = "default", set: o.Set = None) -> None:
    """Download a recipe's weights, for machines without internet."""
    print(lymph_tf.fetch(**locals()) or "This recipe needs no weights.")


@app.command()
def cache(
    clear: Annotated[
        bool, Option("--clear", help="Delete it. Runs and models are not touched.")
    ] = False,
    cache: o.Cache = None,
) -> None:
    """Show the cache's size, or clear it."""
    stages = lymph_tf.cache(**locals())
    printing.table((s.folder, f"{s.entries:,} entries", f"{s.bytes / 1e6:,.1f} MB") for s in stages)
    print(f"{'Cleared' if clear else 'Total'}: {sum(s.bytes for s in stages) / 1e6:,.1f} MB")
