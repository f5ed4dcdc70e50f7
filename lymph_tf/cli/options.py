"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Sheet = Annotated[
    Path, Argument(metavar="SHEET", help="CSV, TSV or xlsx with case_id, path and label.")
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A RUN/model folder.")]
Inputs = Annotated[
    list[Path],
    Argument(
        metavar="INPUT...", help="Sheets, slides, images, or folders in which each file is a case."
    ),
]
Out = Annotated[Path, Option("--out", "-o", help="The output folder.")]
Recipe = Annotated[
    str, Option(help="default, nhl-efficientnet, fl-resnet, dlbcl-mil or a YAML file.")
]
Set = Annotated[
    list[str] | None, Option(metavar="KEY=VALUE", help="Override a recipe key; repeat for more.")
]
Mpp = Annotated[float | None, Option(help="µm/px of files that state none, or an implausible one.")]
LabelColumn = Annotated[
    str | None, Option(help="The sheet's column of labels, if it is not `label`.")
]
RowsArePatients = Annotated[
    bool,
    Option(
        "--rows-are-patients", help="The sheet has no case ids, and each row is another patient."
    ),
]
Tiles = Annotated[int, Option(help="How many of each case's weightiest tiles to look at.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace this command's finished results.")]
Cache = Annotated[Path | None, Option(help="Folder for per-slide work and checkpoints.")]
Workers = Annotated[int | None, Option(help="Cores for per-slide work; all by default.")]
Device = Annotated[str, Option(help="auto, cpu or gpu.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
