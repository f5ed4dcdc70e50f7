"""Downloads, from a stand-in for the hub that serves the tiny twins on this machine."""

import hashlib
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from helpers import ROOT
from huggingface_hub import constants

import lymph_tf
from lymph_tf.settings.schema import ModelSettings
from lymph_tf.store.provenance import describe_weights
from lymph_tf.store.weights import find_weights

TWINS = ROOT / "tests/fixtures/foundation"
COMMITS = {"main": "a" * 40, "v1": "b" * 40}


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append(self.path)
        _, owner, name, _, revision, file = self.path.split("/")
        path = TWINS / name / file
        data, status, code = b"", 200, ""
        if owner != "lab":
            status, code = 401, "GatedRepo"
        elif path.is_file():
            data = path.read_bytes()
        else:
            status, code = 404, "EntryNotFound"
        self.send_response(status)
        self.send_header("X-Error-Code", code)
        self.send_header("X-Repo-Commit", COMMITS.get(revision, revision))
        self.send_header("ETag", hashlib.sha256(data).hexdigest())
        self.send_header("Content-Length", len(data))
        self.end_headers()
        return data

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def requests(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        yield server.requests
        server.shutdown()


def weights_of(backbone):
    return find_weights(lymph_tf.load_recipe(set={"model.backbone": backbone}).model)


@pytest.mark.parametrize(
    ("backbone", "revision", "files"),
    [
        ("lab/uni", "main", {"pytorch_model.bin", "config.json"}),
        ("lab/phikon@v1", "v1", {"model.safetensors", "config.json", "preprocessor_config.json"}),
    ],
)
def test_a_revisions_files_are_downloaded_once(backbone, revision, files, requests):
    weights = weights_of(backbone)
    named = describe_weights(ModelSettings(backbone=backbone), weights)
    assert (named.hub_id, named.revision) == (backbone.removesuffix("@v1"), COMMITS[revision])
    assert {path.name for path in weights.parent.iterdir()} == files
    requests.clear()
    assert weights_of(backbone) == weights and not requests


@pytest.mark.parametrize("backbone", ["virchow2", "someone/else"])
def test_a_gated_model_says_how_to_get_access(backbone, requests):
    with pytest.raises(lymph_tf.InputError, match=r"gated: ask for access at https:.*HF_TOKEN"):
        weights_of(backbone)
    assert requests


def test_fetch_asks_for_stardists_model_too(tmp_path, monkeypatch, caplog):
    (tmp_path / "stardist").mkdir()
    (tmp_path / "stardist/__init__.py").touch()
    (tmp_path / "stardist/models.py").write_text(
        "class StarDist2D:\n    def from_pretrained(name):\n        raise OSError('asked: ' + name)"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "stardist", raising=False)
    assert lymph_tf.fetch("fl-resnet", set={"model.weights": "random"}) is None
    assert "was not fetched" in caplog.text and "asked: 2D_versatile_he" in caplog.text
