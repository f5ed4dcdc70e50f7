import os
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import (
    SMALL,
    TUNED,
    VOTE,
    cli,
    flags,
    tissue,
    write_bag,
    write_sheet,
    write_tiff,
)
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import lymph_tf


def test_every_case_is_tested_once_and_the_scores_follow_from_the_table(vote_run):
    cases, splits = vote_run.cases, vote_run.splits
    assert len(cases) == cases["case_id"].nunique() == 15
    assert not splits.duplicated(["fold", "case_id"]).any()
    tested = splits[splits["set"] == "test"]
    assert set(zip(cases["fold"], cases["case_id"], strict=True)) == set(
        zip(tested["fold"], tested["case_id"], strict=True)
    )
    tiles = vote_run.tiles
    score = balanced_accuracy_score(
        "p_" + tiles["case_id"].str[:-1], tiles.filter(like="p_").idxmax(axis=1)
    )
    assert vote_run.metrics["tile"]["balanced_accuracy"]["value"] == pytest.approx(score)
    assert vote_run.metrics["case"]["all"]["balanced_accuracy"]["value"] >= 0.9


def test_a_test_tile_scores_the_same_in_train_in_predict_and_in_keras(tuned_run, sheet, tmp_path):
    case_id = tuned_run.cases["case_id"][0]
    slide = sheet.with_name(f"{case_id}.tif")
    trained = tuned_run.tiles.query("case_id == @case_id").filter(like="p_").to_numpy()
    predicted = lymph_tf.predict(tuned_run.model, slide, tmp_path / "out", cache=tmp_path).tiles
    assert np.abs(predicted.filter(like="p_").to_numpy() - trained).max() < 1e-4
    encoder, head = lymph_tf.load_keras(tuned_run.model)
    pixels = np.array([tile for _, tile in lymph_tf.read_tiles(slide, set=SMALL)], np.float32)
    raised = np.exp(head(encoder(pixels)).numpy())
    assert np.abs(raised / raised.sum(axis=1, keepdims=True) - trained).max() < 1e-4
    assert np.ptp(trained, axis=0).max() > 0.01


def test_a_bundles_backbone_keeps_the_scaling_that_it_learned_with(tuned_run):
    tile = tissue()[None, :64, :64].astype("f4")
    again = lymph_tf.backbone("resnet18", 64, str(tuned_run.model))(tile).numpy()
    assert again == pytest.approx(lymph_tf.load_keras(tuned_run.model)[0](tile).numpy(), abs=1e-5)


def test_a_finished_run_is_left_alone(vote_run, sheet, small):
    written = (vote_run.folder / "cases.csv").stat().st_mtime_ns
    command = ["train", sheet, "-o", vote_run.folder, *flags(small | VOTE)]
    assert cli(*command).returncode == 0
    changed = cli(*command, "--set", "seed=1")
    assert changed.returncode == 2 and "--overwrite" in changed.stderr
    assert (vote_run.folder / "cases.csv").stat().st_mtime_ns == written


def test_all_problems_come_at_once_and_weights_never_fall_back(tmp_path):
    write_tiff(tmp_path / "a.tif", tissue())
    shutil.copy(tmp_path / "a.tif", tmp_path / "copy.tif")
    write_tiff(tmp_path / "unscaled.tif", tissue(), None)
    rows = [(1, "a.tif", "x"), (1, "gone.tif", "y"), (2, "unscaled.tif", "y"), (3, "copy.tif", "x")]
    offline = os.environ | {"HF_HOME": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    done = cli("train", write_sheet(tmp_path / "a.csv", rows), "-o", tmp_path / "run", env=offline)
    assert done.returncode == 2 and not (tmp_path / "run").exists()
    for cause in (
        "more than one label",
        "gone.tif: no such",
        "unknown",
        "identical",
        "too few",
        "downloaded",
    ):
        assert cause in done.stderr


def test_the_default_fits_its_tiles_to_small_images(tmp_path, small):
    rows = [
        (n, write_tiff(tmp_path / f"{n}.tif", tissue()[n : n + 312, :417], 1.1), n % 2)
        for n in range(6)
    ]
    plan = lymph_tf.check(
        write_sheet(tmp_path / "a.csv", rows), set={"model.backbone": small["model.backbone"]}
    )
    assert (plan.recipe.tile.scale, len(plan.splits), plan.costs.tiles) == ((1.1, 104), 5, 72)


def test_a_batch_too_large_for_the_machine_is_refused_up_front(tmp_path, sheet):
    huge = TUNED | {
        "model.backbone": "efficientnet_b7",
        "model.input_size": 2048,
        "train.batch_size": 512,
    }
    with pytest.raises(lymph_tf.InputError, match=r"--set train\.batch_size="):
        lymph_tf.check(sheet, recipe="nhl-efficientnet", set=huge, device="cpu")


def test_merging_triage_sites_stain_and_a_planted_copy(tmp_path, sheet, small):
    import tifffile

    rows = [
        (p.stem, p, p.stem[:-1], f"lab{p.stem[-1]}") for p in sorted(sheet.parent.glob("*.tif"))
    ]
    flipped = tifffile.imread(rows[0][1])[:, ::-1]
    rows.append(
        ("copy", write_tiff(tmp_path / "copy.tif", flipped, compression="jpeg"), rows[0][2], "lab2")
    )
    table = write_sheet(tmp_path / "a.csv", rows, ("case_id", "path", "label", "site"))
    chosen = {
        "decision.merge": {"small": ["small-cell", "Follicular"]},
        "decision.triage_class": "large-cell",
    }
    run = lymph_tf.train(
        table,
        tmp_path / "run",
        set=small | chosen | {"split.by": "site", "split.folds": 2, "tile.stain": "macenko"},
    )
    metrics = run.metrics
    assert metrics["classes"] == ["large-cell", "small"] and len(metrics["per_site"]) == 5
    assert metrics["audit"]["sites_kept_apart"] and metrics["triage"]["sensitivity"]["value"] == 1
    assert [pair["cases"] for pair in metrics["audit"]["near_duplicates"]] == [[rows[0][0], "copy"]]


def test_attention_finds_two_percent_of_tiles_in_other_tools_features(tmp_path):
    random, rows = np.random.default_rng(0), []
    for number in range(80):
        bag = random.normal(size=(200, 16))
        bag[:4, :4] += 3 * (number % 2)
        rows.append((number, write_bag(tmp_path / f"{number}.h5", bag, "uni"), "ab"[number % 2]))
    chosen = {"split.folds": 1, "split.test": 0.3, "train.epochs": 25, "train.learning_rate": 0.002}
    chosen |= {"model.attention": {"projection": 32, "width": 16, "instance_loss": 0.3}}
    run = lymph_tf.train(
        write_sheet(tmp_path / "a.csv", rows), tmp_path / "run", recipe="dlbcl-mil", set=chosen
    )
    auc = roc_auc_score(run.cases["case_id"].astype(int) % 2, run.cases["p_b"])
    positive = run.tiles[run.tiles["case_id"].astype(int) % 2 == 1]
    top = positive.sort_values("attention_b").groupby("case_id").tail(4)
    found = ((top["x"] == 0) & (top["y"] < 4 * 256)).mean()
    print(f"AUC {auc}, planted tiles among the top four {found}")
    assert auc >= 0.95 and found >= 0.8

    write_bag(tmp_path / "one.h5", bag[:1], "uni")
    write_bag(tmp_path / "other.h5", bag, "conch")
    cases = lymph_tf.predict(
        run.model, [tmp_path / "one.h5", tmp_path / "other.h5"], tmp_path / "out"
    ).cases
    assert cases["status"].tolist() == ["review", "failed"] and "conch" in cases["reason"][1]
    with pytest.raises(lymph_tf.InputError, match="mixed"):
        lymph_tf.check(write_sheet(tmp_path / "a.csv", [*rows, ("x", "other.h5", "a")]))


def test_stamp_coordinates_become_pixels_and_our_features_predict_as_the_slide(
    vote_run, new, small, tmp_path
):
    import h5py

    from lymph_tf.slides.features import survey_features
    from lymph_tf.slides.source import Source

    with h5py.File(tmp_path / "stamp.h5", "w") as file:
        file["feats"], file["coords"] = np.ones((2, 4), "f2"), [[0, 256], [512, 0]]
        file.attrs.update(tile_size_um=256, unit="um")
    assert survey_features(Source(tmp_path / "stamp.h5", 0.5)).kept["place"].tolist() == [
        [0, 512, 512, 512],
        [1024, 0, 512, 512],
    ]
    lymph_tf.embed(new, tmp_path / "embedded", set=small)
    tables = [
        lymph_tf.predict(vote_run.model, given, tmp_path / str(n)).tiles.drop(columns="path")
        for n, given in enumerate((new, tmp_path / "embedded/features"))
    ]
    pd.testing.assert_frame_equal(*tables)


def test_the_default_ignores_a_stain_that_gives_the_label_away(tmp_path):
    stains, rows = ((1.4, 0.7), (0.6, 1.3)), []
    for number, kind in enumerate(("small-cell", "follicular")):
        for seed in range(20, 27):
            tested, path = seed > 23, tmp_path / f"{kind}{seed}.tif"
            lymph_tf.draw_slide(path, kind, seed, (672, 672), stains[number ^ tested])
            rows.append((path.stem, path, kind, "test" if tested else "train"))
    sheet = write_sheet(tmp_path / "a.csv", rows, ("case_id", "path", "label", "split"))
    metrics = lymph_tf.train(sheet, tmp_path / "run").metrics
    assert metrics["audit"]["colour"]["balanced_accuracy"] == 0
    assert metrics["case"]["all"]["balanced_accuracy"]["value"] >= 0.9
