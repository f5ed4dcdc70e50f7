"""Slides to review, and a client that talks to a workbench as its page does."""

import io
import json
import urllib.error
import urllib.request
import uuid
import zlib
from urllib.parse import urlencode, urlsplit

import numpy as np
import tifffile
from helpers import ROOT, tissue
from PIL import Image

MODEL = ROOT / "tests/fixtures/format_1/model"  # tiles of 64 px; it predicts in a moment
ORIGIN = (320, 192)  # of the scanned area of `write_offset_slide`
MARKER = (500, 330, 40, 24)  # a green rectangle on it: x, y, width and height


def write_offset_slide(path):
    """Write a slide whose scanned area starts at `ORIGIN`, with a marker at a known place."""
    pixels = np.zeros((768, 1152, 3), np.uint8)
    left, top = ORIGIN
    pixels[top : top + 384, left : left + 448] = tissue("large-cell")[:384, :448]
    x, y, width, height = MARKER
    pixels[y : y + height, x : x + width] = (0, 255, 0)
    blocks = (pixels[y : y + 64, x : x + 64] for y in range(0, 768, 64) for x in range(0, 1152, 64))
    tifffile.imwrite(
        path,
        (zlib.compress(block.tobytes()) if block.any() else b"" for block in blocks),
        shape=pixels.shape,
        dtype="uint8",
        tile=(64, 64),
        compression="zlib",
        resolution=(2e4, 2e4),
        resolutionunit="CENTIMETER",
        metadata=None,
    )
    return path


class RefusedError(Exception):
    def __init__(self, status, text):
        super().__init__(f"{status} {text}")


class Client:
    def __init__(self, url, reviewer="Ada", blind=False):
        parts = urlsplit(url)
        self.root, self.token = f"http://{parts.netloc}", parts.query.removeprefix("token=")
        self.who = {"reviewer": reviewer, "blind": str(blind).lower()}

    def send(self, path, body=None, headers=(), **query):
        address = f"{self.root}{path}?{urlencode({'token': self.token} | self.who | query)}"
        data = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json"} | dict(headers)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(urllib.request.Request(address, data, headers), timeout=60) as answer:
                return answer.read()
        except urllib.error.HTTPError as error:
            raise RefusedError(error.code, error.read().decode()) from None

    def ask(self, path, body=None, **query):
        return json.loads(self.send(path, body, **query))

    def image(self, path, **query):
        return np.asarray(Image.open(io.BytesIO(self.send(path, **query)))).astype(int)

    def rows(self):
        return {row["id"]: row for row in self.ask("/cases")["cases"]}

    def path(self, case_id):
        return f"/cases/{self.rows()[case_id]['key']}"

    def review(self, case_id, diagnosis, **more):
        path = self.path(case_id)
        verdict = {"request": uuid.uuid4().hex, "version": self.ask(path)["version"]}
        return self.ask(f"{path}/reviews", verdict | {"diagnosis": diagnosis} | more)
