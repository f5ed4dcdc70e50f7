"""The commands that show slides for review, and give the reviews back."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import lymph_tf
from lymph_tf.cli import options as o
from lymph_tf.cli import printing

app = typer.Typer()


@app.command()
def view(
    out: o.Answered,
    library: Annotated[
        Path | None, Option(metavar="RUN", help="Show this run's most similar labelled cases.")
    ] = None,
    port: Annotated[int | None, Option(metavar="N", help="The port to listen on.")] = None,
    blind: Annotated[
        bool, Option("--blind", help="Always hide the model's answer until a case is reviewed.")
    ] = False,
    slides: o.MovedSlides = None,
    browser: Annotated[bool, Option(help="Open the address in a browser.")] = True,
) -> None:
    """Look at the slides in a browser, and record reviews."""
    lymph_tf.view(out, library=library, port=port, blind=blind, slides=slides, browser=browser)


@app.command()
def reviews(
    out: o.Answered,
    sheet: Annotated[Path, Option("--out", "-o", metavar="SHEET", help="The CSV file to write.")],
    reviewer: Annotated[
        str | None, Option(metavar="NAME", help="Take only this reviewer's verdicts.")
    ] = None,
    history: Annotated[
        bool, Option("--history", help="List every entry, in place of a sheet to train on.")
    ] = False,
    slides: o.MovedSlides = None,
) -> None:
    """Write the recorded reviews as a sheet to train on."""
    done = lymph_tf.reviews(out, sheet, reviewer=reviewer, history=history, slides=slides)
    for why in done.left_out:
        typer.echo(printing.plain(f"Left out {why}."), err=True)
    print(printing.plain(f"Reviewed cases: {done.cases}. Sheet: {done.path}"))
