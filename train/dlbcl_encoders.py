"""The DLBCL study's comparison of encoders: one run of `dlbcl-mil` for each, on the same splits.

OUT/paper gets the paper's Figures 1 and 4 to 7; evaluate/dlbcl_table.py adds its Table 1.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from study_figures import (
    example_tiles,
    first_of_each_class,
    paired_rows,
    save_figure,
    save_panel,
    tile_and_overlay,
    unseen_cases,
    write_sheet,
)
from study_options import run_study, study_parser, training_options, work_options

import lymph_tf
from lymph_tf.arrays import Array
from lymph_tf.cohort.cases import Case
from lymph_tf.explanation.morphometry import CASE_MEASURES
from lymph_tf.report.colours import class_colour, css, heat
from lymph_tf.report.drawing import LINE, drawing, wrapped
from lymph_tf.report.tables import write_frame
from lymph_tf.slides.readers.formats import open_slide
from lymph_tf.workflows.results import Results, Run

ENCODERS = ["resnet34", "resnet50", "regnety_032", "efficientnet_b0", "swin_tiny", "convnext_tiny"]
AS_PUBLISHED = ["split.by=case", "decision.case_threshold=0"]  # every case gets its leading class
PLOTTED = {
    "figure_6.svg": ("area_um2", "perimeter_um", "circularity", "aspect_ratio"),
    "figure_7.svg": ("nuclei_per_tile", "solidity", "rb_ratio", "nc_ratio"),
}
THUMBNAIL = 600  # pixels


def study(args: argparse.Namespace) -> None:
    protocol, options = AS_PUBLISHED if args.as_published else [], training_options(args)
    for encoder in args.encoders:
        recipe = lymph_tf.load_recipe(
            "dlbcl-mil", [*protocol, *args.set, f"model.backbone={encoder}"]
        )
        out = args.out / Path(encoder).stem
        run = lymph_tf.train(args.sheet, out, recipe=recipe, overwrite=args.overwrite, **options)
        print(f"{encoder}: {run.report}")

    # The figures are of the last encoder, so that no test score picks it.
    plan, paper = lymph_tf.check(args.sheet, recipe=recipe, **options), args.out / "paper"
    if plan.given:
        print("The figures show tissue, so they are not drawn from feature files.")
        return
    note = f"Each patch is {plan.recipe.tile.scale.microns:.0f} µm a side."
    save_panel(paper / "figure_1.svg", example_tiles(plan.cases, plan.recipe), note)
    save_attention(unseen_cases(run, plan.cases), run, args)
    if not args.no_morphometry:
        save_morphometry(plan.cases, run, args)


def save_attention(tested: Sequence[Case], run: Run, args: argparse.Namespace) -> None:
    """Figure 4: three test slides of each class, above their attention."""
    shown = first_of_each_class([case for case in tested if case.sources[0].path.is_file()], 3)
    rows = []
    if shown:
        sheet, out = write_sheet(args.out / "examples/attention.csv", shown), args.out / "examples"
        options = work_options(args)
        tiles = lymph_tf.predict(
            run.model, sheet, out / "attention", overwrite=True, **options
        ).tiles
        reported_as = run.metrics["rules"][0]["reported_as"]
        for case in shown:
            path, label = case.sources[0].path, reported_as[case.label]
            own = tiles[(tiles["case_id"] == case.id) & (tiles["path"] == str(path))]
            if len(own):
                rows.append((label, *attention_map(path, own, f"attention_{label}")))
    pictures = pd.DataFrame(rows, columns=["label", "pixels", "overlay"])
    note = "Test slides. Attention for the slide's own class, by rank: red is high and blue is low."
    save_panel(
        args.out / "paper/figure_4.svg", paired_rows(pictures, "label", "attention"), note, 2
    )


def attention_map(path: Path, tiles: pd.DataFrame, column: str) -> tuple[Array, Array]:
    """Return a slide's thumbnail, and the same with its tiles tinted by attention."""
    with open_slide(path) as slide:
        area = slide.bounds
        zoom = THUMBNAIL / max(area.width, area.height)
        plain = slide.read(area, round(area.width * zoom), round(area.height * zoom))
    tinted = plain.copy()
    starts = tiles[["x", "y"]].to_numpy() - (area.x, area.y)
    corners = np.hstack([starts, starts + tiles[["width", "height"]].to_numpy()])
    colours = heat(tiles[column].rank(pct=True).to_numpy())
    for box, colour in zip(np.round(zoom * corners).clip(0).astype(int), colours, strict=True):
        inside = np.s_[box[1] : box[3], box[0] : box[2]]
        tinted[inside] = 0.35 * plain[inside] + 0.65 * colour
    return plain, tinted


def save_morphometry(cases: Sequence[Case], run: Run, args: argparse.Namespace) -> None:
    """Figures 5 to 7, and the tests between the sheet's classes."""
    sheet, paper = write_sheet(args.out / "examples/all.csv", cases), args.out / "paper"
    out = args.out / "morphometry"
    done = lymph_tf.nuclei(
        run.model, sheet, out, stardist=args.stardist, overwrite=True, **work_options(args)
    )
    labels = {case.id: case.label for case in first_of_each_class(cases, 6)}
    first = done.tiles[done.tiles["case_id"].isin(labels.keys())].drop_duplicates("case_id")
    outlined = pd.DataFrame(
        [(labels[row.case_id], *tile_and_overlay(out / row.figure)) for row in first.itertuples()],
        columns=["label", "pixels", "overlay"],
    )
    note = (
        "Each patient's most attended patch, and StarDist's outlines. The edge cuts those in grey."
    )
    save_panel(paper / "figure_5.svg", paired_rows(outlined, "label", "nuclei"), note)
    for name, measures in PLOTTED.items():
        save_figure(paper / name, box_plots(done, measures))
    write_frame(paper / "morphometry_tests.csv", done.table("tests"))


def box_plots(done: Results, measures: Sequence[str]) -> bytes:
    """Plot every nucleus, or for the count every patch, with each class's mean and deviation."""
    groups = done.cases.set_index("case_id")["group"]
    patches = done.tiles.rename(columns={"nuclei": "nuclei_per_tile"})
    nuclei, names = done.table("nuclei"), sorted(set(groups))
    width = 1.1 * len(names)
    with drawing(len(measures) * (width + 0.75) + 0.1, 3.9) as canvas:
        for number, measure in enumerate(measures):
            table, left = (nuclei if measure in nuclei else patches), 0.7 + number * (width + 0.75)
            panel = canvas.axes(left, 0.4, width, 2.4)
            for place, name in enumerate(names):
                values = table[measure][table["case_id"].map(groups) == name].dropna().astype(float)
                panel.boxplot(
                    [values],
                    positions=[place],
                    widths=0.6,
                    showfliers=False,
                    patch_artist=True,
                    boxprops={"facecolor": css(class_colour(place))},
                    medianprops={"color": "black"},
                )
                lines = [*wrapped(name, 12)[:3], f"μ {values.mean():.3g}", f"σ {values.std():.3g}"]  # noqa: RUF001
                canvas.text(
                    left + 1.1 * (place + 0.5), 2.9 + LINE * len(lines) / 2, lines, ha="center"
                )
            panel.set(title=CASE_MEASURES[measure], xticks=[], xlim=(-0.5, len(names) - 0.5))
    return canvas.svg


if __name__ == "__main__":
    parser = study_parser(__doc__)
    parser.add_argument("sheet")
    parser.add_argument(
        "--encoders", nargs="+", default=ENCODERS, help="The figures are of the last one."
    )
    parser.add_argument("--stardist", metavar="DIR", help="A local StarDist model.")
    parser.add_argument("--no-morphometry", action="store_true", help="Leave out Figures 5 to 7.")
    parser.add_argument(
        "--as-published",
        action="store_true",
        help="Split by patient, and call each case's leading class, with no bound.",
    )
    run_study(parser, study)
