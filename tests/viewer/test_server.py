"""What the server shows, and to whom."""

import json
import shutil
import socket
from urllib.parse import urlsplit

import h5py
import numpy as np
import psutil
import pytest
import tifffile
from helpers import ROOT, cli, square, tissue, write_bag, write_geojson, write_sheet, write_tiff
from reviewing import MODEL, Client, RefusedError

import lymph_tf

STORED = ROOT / "tests/fixtures/format_1"


def test_it_listens_on_loopback_and_needs_its_token_host_and_origin(url):
    client, port = Client(url), urlsplit(url).port
    own = [c.laddr for c in psutil.Process().net_connections() if c.status == "LISTEN"]
    assert [address.ip for address in own if address.port == port] == ["127.0.0.1"]
    case = client.path("offset")
    for path in ("/", "/cases", "/static/stage.js", f"{case}/pictures/0/tiles/0/0/0"):
        assert client.send(path, headers={"Host": "localhost:9"})  # as through a tunnel
        for refused in (
            {"token": ""},
            {"token": client.token[:-1] + "é"},
            {"headers": {"Host": f"example.org:{port}"}},
            {"headers": {"Origin": "http://127.0.0.1:1"}},
            {"headers": {"Origin": "null"}},
        ):
            with pytest.raises(RefusedError, match="403"):
                client.send(path, **refused)
    for path in ("/static/../app.py", "/cases/other", f"{case}/pictures/1", "/library/0"):
        with pytest.raises(RefusedError, match="404"):
            client.send(path)


def test_bad_arguments_say_what_to_give(predicted, out):
    with pytest.raises(lymph_tf.InputError, match=f"no predictions.*such as {predicted / 'out'}"):
        lymph_tf.view(predicted)
    with pytest.raises(lymph_tf.InputError, match="whole folder that `train` wrote"):
        lymph_tf.view(out, library=MODEL)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli("view", out, "--port", taken.getsockname()[1])
    assert done.returncode == 2 and "in use" in done.stderr


def test_tiles_are_the_scan_and_never_its_label(tmp_path):
    pixels = tissue()[:512, :512]
    with tifffile.TiffWriter(tmp_path / "a.svs") as tiff:
        about = "Aperio Image Library v12\n512x512|MPP = 0.5|Filename = DOE-JANE"
        tiff.write(pixels, tile=(256, 256), description=about, metadata=None)
        label = np.full((256, 256, 3), (0, 255, 0), np.uint8)
        tiff.write(label, description="Aperio\nlabel 256x256", subfiletype=1, metadata=None)
    lymph_tf.predict(MODEL, tmp_path / "a.svs", tmp_path / "out")
    with lymph_tf.Workbench(tmp_path / "out", port=0) as workbench:
        client = Client(workbench.url)
        case = client.path("a")
        assert b"DOE" not in client.send(case) + client.send(f"{case}/pictures/0")
        full = client.image(f"{case}/pictures/0/tiles/1/1/0")
        half = client.image(f"{case}/pictures/0/tiles/0/0/0")
    assert np.abs(full - pixels[:256, 256:]).mean() < 6
    assert np.abs(half - pixels.reshape(256, 2, 256, 2, 3).mean(axis=(1, 3))).mean() < 8


@pytest.mark.parametrize("is_named", [True, False])
def test_a_core_shows_and_exports_nothing_of_its_neighbour(tmp_path, is_named):
    write_tiff(tmp_path / "tma.tif", tissue())
    cores = {"A1": [[0, 0], [500, 0], [0, 500], [0, 0]], "A2": square(320, 256, 256)}
    shapes = {name: ([ring], {"name": name}) for name, ring in cores.items()}
    write_geojson(tmp_path / "all.geojson", *shapes.values())
    for name, shape in shapes.items():
        write_geojson(tmp_path / f"{name}.geojson", shape)
    rows = [
        (n, "tma.tif", *(("all.geojson", n) if is_named else (f"{n}.geojson", ""))) for n in cores
    ]
    sheet = write_sheet(tmp_path / "a.csv", rows, ("case_id", "path", "regions", "region"))
    lymph_tf.predict(MODEL, sheet, tmp_path / "out")
    with lymph_tf.Workbench(tmp_path / "out", port=0) as workbench:
        client = Client(workbench.url)
        picture = f"{client.path('A1')}/pictures/0"
        seen = client.image(f"{picture}/crop", x=0, y=0, width=512, height=512)
        assert seen[:200, :200].mean() < 220 and seen[270:, 330:].min() > 250
        assert client.image(f"{picture}/tiles/0/0/0")[135:, 165:].min() > 245
        client.review("A1", "follicular", outlines={0: [square(0, 0, 760)]})
        assert client.rows()["A2"]["diagnosis"] == ""
    again = lymph_tf.predict(
        MODEL, lymph_tf.reviews(tmp_path / "out", tmp_path / "b.csv").path, tmp_path / "b"
    )
    assert len(again.tiles) and (again.tiles["x"] + again.tiles["y"] + 128 <= 500).all()


def test_a_blind_server_sends_nothing_of_the_answer_or_of_other_readers(out):
    with lymph_tf.Workbench(out, port=0, blind=True) as workbench:
        first, second = Client(workbench.url), Client(workbench.url, "Bo")
        case = first.path("offset")
        assert "Called: large-cell" in first.review("offset", "Hodgkin")["html"]
        assert list(second.rows()) == sorted(second.rows(), key=lambda i: second.rows()[i]["key"])
        sent = second.send(case) + str(second.rows()).encode() + second.send(f"{case}/pictures/0")
        assert not any(word in sent for word in (b"large-cell", b"called", b"Hodgkin", b"%"))
        assert "Hodgkin" not in second.ask("/cases")["diagnoses"]
        assert not second.ask("/sheet", {})["cases"]
        with pytest.raises(RefusedError, match="403"):
            second.send(f"{case}/pictures/0/layers/classes")


def test_a_folder_of_patches_shows_each_and_leads_to_its_evidence(tmp_path):
    (tmp_path / "patches").mkdir()
    for number in range(6):
        write_tiff(tmp_path / f"patches/{number}.tif", tissue()[:64, 64 * number :][:, :64])
    sheet = write_sheet(tmp_path / "a.csv", [("a", "patches")], ("case_id", "path"))
    lymph_tf.predict(MODEL, sheet, tmp_path / "out")
    with lymph_tf.Workbench(tmp_path / "out", port=0) as workbench:
        client = Client(workbench.url)
        case = client.path("a")
        view = client.ask(case)
        number = view["evidence"][0]["picture"]
        patch = tifffile.imread(tmp_path / view["pictures"][number]["title"])
        shown = client.image(f"{case}/pictures/{number}/tiles/0/0/0")
        assert np.abs(shown[:64, :64] - patch).mean() < 6
        assert len(client.send(f"{case}/pictures/0/layers/classes")) == 6 * 5 * 4


def test_features_are_shown_on_their_slide_or_as_a_map_or_without_places(tmp_path):
    model = STORED / "run/model"
    width = json.loads((model / "manifest.json").read_text())["features"]["width"]
    for seed, name in enumerate("abc"):
        write_bag(tmp_path / f"{name}.h5", np.random.default_rng(seed).normal(size=(2, width)))
    with h5py.File(tmp_path / "c.h5", "r+") as file:
        del file["coords"]
    write_tiff(tmp_path / "a.tif", tissue())
    rows = [("a", "a.h5", "a.tif"), ("b", "b.h5", ""), ("c", "c.h5", "")]
    sheet = write_sheet(tmp_path / "a.csv", rows, ("case_id", "path", "slide"))
    lymph_tf.predict(model, sheet, tmp_path / "out", workers=1)
    with lymph_tf.Workbench(tmp_path / "out", port=0) as workbench:
        client = Client(workbench.url)
        a, b, c = (client.ask(f"{client.path(name)}/pictures/0") for name in "abc")
    assert a["has_pixels"] and [0, 256, 256, 256] in a["evidence"].values()
    assert "only a map" in b["problem"] and len(b["evidence"]) == 2 and c["evidence"] == {}


def test_a_batch_and_a_run_of_version_0_1_open_and_take_reviews(tmp_path):
    batch = shutil.copytree(STORED / "batch", tmp_path / "batch")
    with lymph_tf.Workbench(batch, port=0) as workbench:
        client = Client(workbench.url)
        assert [row["support"] for row in client.rows().values()] == ["100%", "73%"]
        picture = f"{client.path('large-cell')}/pictures/0"
        assert client.ask(picture)["is_missing"]
        with pytest.raises(RefusedError, match="Give their folder"):
            client.review("large-cell", "large-cell")
        client.ask("/folders", {"folder": f'"{STORED}" '})
        assert client.ask(picture)["mpp"] == 0.5 and client.ask(picture)["can_outline"]
        assert len(client.send(f"{picture}/layers/classes")) == 26 * 5 * 4
        client.review("large-cell", "large-cell")
        assert client.rows()["large-cell"]["agrees"]
    table = lymph_tf.reviews(batch, tmp_path / "a.csv").table
    assert table["path"].tolist() == [str(STORED / "large-cell.tif")]
    with lymph_tf.Workbench(STORED / "run", port=0) as workbench:
        client = Client(workbench.url)
        assert len(client.rows()) == 8 and "Called: a" in client.ask(client.path("02"))["html"]
        assert len(client.send(f"{client.path('02')}/pictures/0/layers/heat1")) == 12 * 5 * 4


def test_the_library_offers_cases_of_the_same_kind_and_never_the_case_itself(vote_run):
    alike = []
    with lymph_tf.Workbench(vote_run.folder, library=vote_run.folder, port=0) as workbench:
        client = Client(workbench.url)
        for case_id, row in client.rows().items():
            cases = client.ask(f"/cases/{row['key']}/similar")
            tiles = client.ask(f"/cases/{row['key']}/pictures/0/similar", x=250, y=190)["matches"]
            assert len(cases) == len(tiles) == 4
            assert case_id not in [match["case_id"] for match in cases + tiles]
            alike.append([case_id.startswith(own[0]["label"]) for own in (cases, tiles)])
        assert client.image(f"/library/{tiles[0]['tile']}").shape == (64, 64, 3)
    # Chance is under a third. To the tests' random filters, one small tile is often ambiguous.
    by_case, by_tile = np.mean(alike, axis=0)
    assert by_case > 0.85 and by_tile > 0.6
    assert not list(vote_run.model.rglob("library*"))
