"""One command per verb. Each passes its arguments to the function of the same name."""

import json as json_format
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import lymph_tf
from lymph_tf.cli import options as o
from lymph_tf.cli import printing, review_commands
from lymph_tf.workflows.options import (
    InputOptions,
    LabelOptions,
    ScoringOptions,
    TrainingOptions,
    WorkOptions,
)

# Plain help, because importing Rich would double the time that it takes.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(review_commands.app)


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
@o.shares(WorkOptions)
def demo(folder: Annotated[Path, Argument(metavar="DIR")], **options: Any) -> None:
    """Make a synthetic cohort, train, predict and report."""
    done = lymph_tf.demo(folder, **options)
    print("All slides in this demo are synthetic.")
    printing.scores(done.run)
    printing.cases(done.predictions)
    printing.view_command(done.predictions.folder, done.run.folder)


@app.command()
def recipes(name: Annotated[str | None, Argument(metavar="[NAME]")] = None) -> None:
    """List the recipes and the foundation models, or print a recipe to edit."""
    if name:
        print(lymph_tf.recipes(name), end="")
    else:
        printing.table(lymph_tf.recipes().items())
        print("\nFoundation models, for --set model.backbone=NAME:\n")
        header = ("name", "licence", "gated", "GFLOP a tile", "GB a worker", "hub id")
        rows = [
            (m.name, m.licence, m.gated, f"{m.gflop:.0f}", f"{m.worker_gb:.1f}", m.hub_id)
            for m in lymph_tf.foundation_models()
        ]
        printing.table([header, *rows])


@app.command()
@o.shares(TrainingOptions)
def check(sheet: o.Sheet, recipe: o.Recipe = "default", set: o.Set = None, **options: Any) -> None:
    """List every problem of a sheet at once, or print the plan."""
    printing.table(lymph_tf.check(sheet, recipe=recipe, set=set, **options).summary().items())
    print("No problems found.")


@app.command()
@o.shares(InputOptions)
def tile(
    inputs: o.Inputs,
    out: o.Out,
    recipe: o.Recipe = "default",
    set: o.Set = None,
    shards: Annotated[
        bool,
        Option(help="Write the shards, which can take gigabytes, or only previews and counts."),
    ] = True,
    overwrite: o.Overwrite = False,
    **options: Any,
) -> None:
    """Write TFRecord shards, previews and tile counts."""
    printing.cases(
        lymph_tf.tile(
            inputs, out, recipe=recipe, set=set, shards=shards, overwrite=overwrite, **options
        )
    )


@app.command()
@o.shares(InputOptions)
def embed(
    inputs: o.Inputs,
    out: o.Out,
    recipe: o.Recipe = "default",
    set: o.Set = None,
    overwrite: o.Overwrite = False,
    **options: Any,
) -> None:
    """Write one HDF5 file of features per slide."""
    printing.cases(
        lymph_tf.embed(inputs, out, recipe=recipe, set=set, overwrite=overwrite, **options)
    )


@app.command()
@o.shares(TrainingOptions)
def train(
    sheet: o.Sheet,
    out: o.Out,
    recipe: o.Recipe = "default",
    set: o.Set = None,
    overwrite: o.Overwrite = False,
    **options: Any,
) -> None:
    """Go from a sheet to a model, its test scores and a report."""
    run = lymph_tf.train(sheet, out, recipe=recipe, set=set, overwrite=overwrite, **options)
    print(f"Model: {run.model}")
    printing.scores(run)


@app.command()
@o.shares(TrainingOptions)
def sweep(
    sheet: o.Sheet,
    out: o.Out,
    vary: Annotated[
        list[str],
        Option(metavar="KEY=A,B,...", help="A recipe key and its values; repeat for a grid."),
    ],
    recipe: o.Recipe = "default",
    set: o.Set = None,
    overwrite: o.Overwrite = False,
    **options: Any,
) -> None:
    """Choose among encoders or other settings, and test the choice fairly."""
    done = lymph_tf.sweep(
        sheet, o.arms_of(vary), out, recipe=recipe, set=set, overwrite=overwrite, **options
    )
    printing.sweep(done)


@app.command()
@o.shares(TrainingOptions)
def adapt(
    model: o.Model,
    sheet: o.Sheet,
    out: o.Out,
    label_map: o.LabelMap = None,
    set: o.Set = None,
    overwrite: o.Overwrite = False,
    **options: Any,
) -> None:
    """Fit a received model to a few of your own cases, or add a class."""
    run = lymph_tf.adapt(
        model, sheet, out, label_map=label_map, set=set, overwrite=overwrite, **options
    )
    print(f"Model: {run.model}")
    printing.scores(run)


@app.command()
@o.shares(InputOptions)
def predict(
    model: o.Model,
    inputs: o.Inputs,
    out: o.Out,
    quick: Annotated[
        bool, Option("--quick", help="Stop reading a case once its vote is settled.")
    ] = False,
    overwrite: o.Overwrite = False,
    **options: Any,
) -> None:
    """Call each case, or send it to review."""
    printing.cases(
        lymph_tf.predict(model, inputs, out, quick=quick, overwrite=overwrite, **options)
    )


@app.command()
@o.shares(ScoringOptions)
def evaluate(
    out: Annotated[Path, Argument(metavar="OUT", help="The folder that predict wrote.")],
    sheet: o.Sheet,
    label_map: o.LabelMap = None,
    **options: Any,
) -> None:
    """Score predictions against labels."""
    printing.scores(lymph_tf.evaluate(out, sheet, label_map=label_map, **options))


@app.command()
def compare(
    runs: Annotated[
        list[Path],
        Argument(metavar="RUN RUN...", help="Runs, or batches that evaluate has scored."),
    ],
    out: o.Out,
    overwrite: o.Overwrite = False,
) -> None:
    """Say whether one run is better, on the cases that they share."""
    printing.comparison(lymph_tf.compare(runs, out, overwrite=overwrite))


@app.command()
@o.shares(InputOptions)
def explain(
    model: o.Model,
    inputs: o.Inputs,
    out: o.Out,
    method: Annotated[str, Option(help="smoothgrad, gradcam, occlusion or lime.")] = "gradcam",
    tiles: o.Tiles = 3,
    overwrite: o.Overwrite = False,
    **options: Any,
) -> None:
    """Map what drives the model in the most telling tiles."""
    results = lymph_tf.explain(
        model, inputs, out, method=method, tiles=tiles, overwrite=overwrite, **options
    )
    printing.cases(results)


@app.command()
@o.shares(LabelOptions)
def nuclei(
    model: o.Model,
    inputs: o.Inputs,
    out: o.Out,
    stardist: Annotated[
        Path | None,
        Option(metavar="DIR", help="A local StarDist model, in place of 2D_versatile_he."),
    ] = None,
    tiles: o.Tiles = 10,
    overwrite: o.Overwrite = False,
    **options: Any,
) -> None:
    """Measure the nuclei in the tiles that weigh most."""
    results = lymph_tf.nuclei(
        model, inputs, out, stardist=stardist, tiles=tiles, overwrite=overwrite, **options
    )
    printing.cases(results)


@app.command()
@o.shares(WorkOptions, "workers", "device")
def benchmark(
    model: Annotated[
        str, Argument(metavar="MODEL", help="A RUN/model folder, or a backbone's name.")
    ],
    steps: Annotated[int, Option(help="How many single patches to time.")] = 1000,
    json: Annotated[bool, Option("--json", help="Print JSON in place of a table.")] = False,
    **options: Any,
) -> None:
    """Measure latency and throughput."""
    found = lymph_tf.benchmark(model, steps=steps, **options)
    if json:
        print(json_format.dumps(found, indent=1))
    else:
        printing.table((name, _shown(value)) for name, value in found.items())


def _shown(value: object) -> str:
    return f"{value:.2f}" if isinstance(value, float) else str(value or "none")


@app.command()
def fetch(recipe: o.Recipe = "default", set: o.Set = None) -> None:
    """Download a recipe's weights, and StarDist's, for machines without internet."""
    print(lymph_tf.fetch(recipe, set=set) or "This recipe needs no weights.")


@app.command()
@o.shares(WorkOptions, "cache")
def cache(
    clear: Annotated[
        bool, Option("--clear", help="Delete it. Runs and models are not touched.")
    ] = False,
    **options: Any,
) -> None:
    """Show the cache's size, or clear it."""
    stages = lymph_tf.cache(clear=clear, **options)
    printing.table((s.folder, f"{s.entries:,} entries", f"{s.bytes / 1e6:,.1f} MB") for s in stages)
    print(f"{'Cleared' if clear else 'Total'}: {sum(s.bytes for s in stages) / 1e6:,.1f} MB")
