"""Reviews are never lost, follow their slides, and come out as a sheet to train on."""

import itertools
import json
import shutil
import sqlite3
import subprocess
import threading
from contextlib import closing, suppress
from http.client import HTTPException

import numpy as np
import pytest
from helpers import COMMAND, cli, square, tissue, write_bag, write_sheet, write_tiff
from reviewing import MODEL, Client, RefusedError

import lymph_tf


def stored(out, column):
    with closing(sqlite3.connect(out / "reviews.sqlite")) as database:
        return [row[0] for row in database.execute(f"SELECT {column} FROM reviews")]


def test_a_server_that_is_killed_during_saves_loses_none_that_it_confirmed(out):
    confirmed, numbers = [], itertools.count()

    def save_until_killed(client, enough, goal):
        with suppress(OSError, HTTPException):
            while True:
                comment = str(next(numbers))
                client.review("two", "follicular", comment=comment)
                confirmed.append(comment)
                if len(confirmed) >= goal:
                    enough.set()

    for goal in (1, 12, 30):
        command = [*COMMAND, "view", out, "--port", "0", "--no-browser"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            enough, client = threading.Event(), Client(server.stdout.readline().strip())
            arguments = client, enough, goal
            tabs = [threading.Thread(target=save_until_killed, args=arguments) for _ in range(4)]
            for tab in tabs:
                tab.start()
            is_enough = enough.wait(120)
            server.kill()
        for tab in tabs:
            tab.join()
        assert is_enough and set(confirmed) <= set(stored(out, "comment"))


def test_a_change_is_a_new_entry_and_a_repeated_request_is_not(url, out):
    client = Client(url)
    for request, diagnosis in (("1", "Follicular "), ("1", "Follicular "), ("2", "Cannot Tell")):
        client.review("two", diagnosis, request=request)
    assert stored(out, "diagnosis") == ["follicular", ""] and stored(out, "reviewer") == ["Ada"] * 2
    for change in ("UPDATE reviews SET diagnosis = 'x'", "DELETE FROM reviews"):
        database = sqlite3.connect(out / "reviews.sqlite")
        with closing(database), pytest.raises(sqlite3.IntegrityError):
            database.execute(change)
    for why, verdict in (
        ("400", {"outlines": {0: [[[0, 0], [1, float("nan")], [2, 2]]]}}),
        ("no whole tile", {"outlines": {0: [square(10, 10, 70)]}}),
        ("no slide of this case", {"outlines": {2: [square(0, 0, 200)]}}),
        ("other slides", {"version": "stale"}),
    ):
        with pytest.raises(RefusedError, match=why):
            client.review("two", "follicular", **verdict)
    assert len(stored(out, "number")) == 2


def test_reviews_follow_content_through_growth_overwriting_and_a_new_model(tmp_path):
    out, sheet = tmp_path / "out", tmp_path / "sheet.csv"
    for number, name in enumerate("abc"):
        write_tiff(tmp_path / f"{name}.tif", tissue()[:192, 192 * number :][:, :192])

    def predict(model, *rows, **options):
        cases = write_sheet(tmp_path / "cases.csv", rows, ("case_id", "path"))
        lymph_tf.predict(model, cases, out, **options)

    def verdicts():
        return {case_id: row["diagnosis"] for case_id, row in client.rows().items()}

    predict(MODEL, ("1", "a.tif"), ("2", "b.tif"))
    with lymph_tf.Workbench(out, port=0) as workbench:
        client = Client(workbench.url)
        client.review("1", "A")
        client.review("2", "B")
        predict(MODEL, ("1", "a.tif"), ("2", "b.tif"), ("3", "c.tif"))
        assert verdicts() == {"1": "A", "2": "B", "3": ""}
        shutil.copy(tmp_path / "a.tif", tmp_path / "copy.tif")
        mended = ("1", "b.tif"), ("2", "copy.tif"), ("2", "c.tif")
        predict(MODEL.parent / "attention/model", *mended, overwrite=True)
        assert verdicts() == {"1": "B", "2": ""}  # case 2 has a slide that nobody has seen
        table = lymph_tf.reviews(out, sheet).table
        assert table[["case_id", "label"]].to_numpy().tolist() == [["1", "B"], ["2", "A"]]
        assert table["path"].tolist() == [str(tmp_path / name) for name in ("b.tif", "copy.tif")]
        predict(MODEL, ("1", "c.tif"), overwrite=True)
        done = lymph_tf.reviews(out, sheet)
    assert done.table["path"].tolist() == [str(tmp_path / "b.tif")] and len(done.left_out) == 1


def test_the_sheet_leaves_out_doubt_and_dispute_and_spares_a_changed_file(url, out, tmp_path):
    sheet = tmp_path / "sheet.csv"
    assert "holds no reviews" in cli("reviews", out, "-o", sheet).stderr
    ada, bo = Client(url), Client(url, "Bo")
    ada.review("two", "follicular")
    ada.review("two", "small-cell")
    bo.review("two", "cannot tell")
    ada.review("core", "cannot tell")
    ada.review("offset", "large-cell")
    bo.review("offset", "Burkitt")
    done = cli("reviews", out, "-o", sheet)
    assert "core: the verdict is" in done.stderr and "Ada: large-cell; Bo: Burkitt" in done.stderr
    assert lymph_tf.reviews(out, sheet).table["label"].tolist() == ["small-cell"] * 2
    assert lymph_tf.reviews(out, sheet, reviewer="bo").table["label"].tolist() == ["Burkitt"]
    assert len(lymph_tf.reviews(out, sheet, history=True).table) == 6
    sheet.write_text("my notes")
    with pytest.raises(lymph_tf.InputError, match="not as `reviews` wrote it"):
        lymph_tf.reviews(out, sheet)
    assert sheet.read_text() == "my notes"


def test_the_sheet_keeps_a_given_scale_and_tiles_only_the_outline(tmp_path):
    slide = write_tiff(tmp_path / "a.tif", tissue(), mpp=None)
    lymph_tf.predict(MODEL, slide, tmp_path / "out", mpp=0.5)
    with lymph_tf.Workbench(tmp_path / "out", port=0) as workbench:
        Client(workbench.url).review("a", "follicular", outlines={0: [square(60, 120, 140)]})
    sheet = lymph_tf.reviews(tmp_path / "out", tmp_path / "elsewhere/sheet.csv")
    tiles = lymph_tf.predict(MODEL, sheet, tmp_path / "again").tiles
    assert set(zip(tiles["x"], tiles["y"], strict=True)) == set(
        itertools.product((64, 128), (128, 192))
    )


def test_train_and_adapt_take_the_sheet_as_it_is(tmp_path):
    random, model = np.random.default_rng(0), MODEL.parent / "run/model"
    width = json.loads((model / "manifest.json").read_text())["features"]["width"]
    labels = {f"={number}": "+-"[number % 2] for number in range(12)}
    verdicts = labels | {"rare": "Hodgkin"}
    for case_id, label in verdicts.items():
        write_bag(tmp_path / f"{case_id}.h5", random.normal(label == "+", 1, (12, width)))
    lymph_tf.predict(model, sorted(tmp_path.glob("*.h5")), tmp_path / "out")
    with lymph_tf.Workbench(tmp_path / "out", port=0) as workbench:
        for case_id, label in verdicts.items():
            Client(workbench.url).review(case_id, label, comment='two\nlines, "quoted"')
    sheet = lymph_tf.reviews(tmp_path / "out", tmp_path / "sheet.csv")
    run = lymph_tf.train(sheet, tmp_path / "run", set={"split.folds": 2}, workers=1)
    cases = run.cases
    assert sheet.cases == 13 and "rare (Hodgkin)" in run.report.read_text()
    assert dict(zip(cases["case_id"], cases["label"], strict=True)) == labels
    adapted = lymph_tf.adapt(
        model, sheet, tmp_path / "adapted", label_map={"+": "a", "-": "b"}, workers=1
    )
    assert set(adapted.cases["case_id"]) == set(labels)
    with lymph_tf.Workbench(tmp_path / "out", library=adapted.folder, port=0) as workbench:
        client = Client(workbench.url)
        assert client.ask(f"{client.path('=0')}/similar")[0]["label"] == "a"
