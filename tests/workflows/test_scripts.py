"""The scripts of the studies and of the recipe comparison, run small."""

import json
import shutil

import cv2
import pandas as pd
import pytest
from helpers import KINDS, cli, flags, run_script, tissue, write_sheet, write_tiff

import lymph_tf

SCRIPTS = ["nhl_efficientnet", "fl_resnet", "dlbcl_encoders"]


def saved(out):
    return {path.stem for path in (out / "paper").iterdir()}


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_study_takes_the_usual_options(script):
    printed = run_script(f"train/{script}.py", "--help")
    assert all(flag in printed for flag in ("--slides", "--mpp", "--cache", "--overwrite"))


@pytest.mark.parametrize("script", ["nhl_tables", "dlbcl_table"])
def test_the_table_scripts_answer_help(script):
    assert "--out" in run_script(f"evaluate/{script}.py", "--help")


def test_the_non_hodgkin_sweep_and_tables(sheet, small, tmp_path):
    short = flags(small | {"train.epochs": 2, "train.batch_size": 16})
    run_script(
        "train/nhl_efficientnet.py",
        sheet,
        "-o",
        tmp_path,
        "--backbones",
        small["model.backbone"],
        "--factors",
        1,
        1000,
        *short,
    )
    arms = pd.read_csv(tmp_path / "sweep.csv")
    assert len(arms) == 2 and arms["validation_accuracy"].is_monotonic_decreasing
    rate = lymph_tf.load_recipe(tmp_path / "best/recipe.yaml").learning_rate
    assert arms["arm"][0].endswith(f"{rate:.2g}") and (tmp_path / "curves.png").exists()
    assert "Table 2" in run_script("evaluate/nhl_tables.py", tmp_path / "best")
    figures = {f"figure_{number}" for number in (1, 2, 3, 4, 5, "s1")}
    assert saved(tmp_path) == figures | {"table_1", "table_2"}
    counts = pd.read_csv(tmp_path / "paper/table_1.csv", index_col=["set", "figure"])
    tested = pd.read_csv(tmp_path / "best/cases.csv").groupby("label")["n_tiles"]
    assert counts.loc["test", "patches"].to_dict() == tested.sum().to_dict()
    assert counts.loc["test", "maximum"].to_dict() == tested.max().to_dict()
    assert pd.read_csv(tmp_path / "paper/table_2.csv").shape == (5, 12)


def test_the_follicular_designs_mark_the_leak(sheet, small, tmp_path):
    printed = run_script(
        "train/fl_resnet.py",
        "hybrid",
        sheet,
        "-o",
        tmp_path,
        "--held-out",
        1,
        *flags(small | {"train.epochs": 1}),
    )
    assert "LEAKS" in printed and "votes_follicular" in printed
    patients = pd.read_csv(tmp_path / "paper/hybrid_patients.csv")
    assert sorted(patients["label"]) == sorted(KINDS)
    assert {"patches", "hybrid_explanations", "hybrid_patch_scores_leaks"} <= saved(tmp_path)
    assert "leaking split" in (tmp_path / "hybrid/report/index.html").read_text()
    pooled = set(pd.read_csv(tmp_path / "hybrid/splits.csv")["case_id"].str.split().str[0])
    assert len(pooled) == 12 and not pooled & set(
        pd.read_csv(tmp_path / "held_out/cases.csv")["case_id"]
    )


def test_the_dlbcl_comparison_and_table(sheet, small, tmp_path):
    short = flags(small | {"train.epochs": 2, "split.folds": 2, "tile.min_nuclei": 1})
    run_script(
        "train/dlbcl_encoders.py",
        sheet,
        "-o",
        tmp_path,
        "--no-morphometry",
        "--encoders",
        small["model.backbone"],
        *short,
    )
    assert "PPV / NPV follicular" in run_script("evaluate/dlbcl_table.py", tmp_path)
    assert saved(tmp_path) == {"figure_1", "figure_4", "table_1"}


def test_a_learned_filter_drops_blur_and_travels_in_the_bundle(sheet, small, tmp_path):
    slides = sorted(sheet.parent.glob("*[12].tif"))
    run_script("train/artifact_filter.py", *slides, "-o", tmp_path / "filter", *flags(small))
    chosen = {
        "tile.filter_model": tmp_path / "filter/run/model",
        "tile.filter_keep": "Clean",
        "tile.artifacts": False,
    }
    run = lymph_tf.train(sheet, tmp_path / "run", set=small | chosen | {"split.folds": 1})
    shutil.rmtree(tmp_path / "filter")
    pixels = tissue()
    pixels[:, 384:] = cv2.GaussianBlur(pixels, (0, 0), 5)[:, 384:]
    tiles = lymph_tf.predict(
        run.model, write_tiff(tmp_path / "a.tif", pixels), tmp_path / "out"
    ).tiles
    assert (tiles["x"] < 384).sum() > 36 and (tiles["x"] >= 384).sum() < 12


def test_the_recipe_comparison(small, tmp_path):
    rows = [(f"{kind}{n}", f"{kind}{n}.png", kind, 0.5) for kind in KINDS[::2] for n in range(4)]
    for number, (_, name, kind, _) in enumerate(rows):
        cv2.imwrite(str(tmp_path / name), tissue(kind)[:128, 80 * number :][:, :128, ::-1])
    sheet = write_sheet(tmp_path / "a.csv", rows, ("case_id", "path", "label", "mpp"))
    printed = run_script(
        "evaluate/accuracy/default_recipe.py",
        sheet,
        "-o",
        tmp_path / "out",
        "--arms",
        "default",
        "--folds",
        2,
        "--repeats",
        1,
        *flags(small),
    )
    assert "default: balanced accuracy per image 1.00" in printed and "colour alone 0.00" in printed


def test_benchmark_reports_both_runtimes(vote_run):
    found = json.loads(cli("benchmark", vote_run.model, "--steps", 3, "--json").stdout)
    assert (
        found["speedup"] == found["keras_latency_ms"] / found["exported_latency_ms"]
        and found["cpu"]
    )
