import shutil

import pytest
from browser import SCREENS, open_page
from helpers import once, tissue, write_sheet, write_tiff
from reviewing import MODEL, write_offset_slide

import lymph_tf


@pytest.fixture(scope="session")
def predicted(shared):
    """Slides and their batch. `two` has two files of one name, and `core` is long and thin."""

    def make(folder):
        for name in ("a", "b"):
            (folder / "slides" / name).mkdir(parents=True)
        write_offset_slide(folder / "slides/offset.tif")
        write_tiff(folder / "slides/a/HE.tif", tissue("small-cell")[:256, :384])
        write_tiff(folder / "slides/b/HE.tif", tissue("small-cell")[256:, :384])
        write_tiff(folder / "slides/stroma.tif", tissue("stroma")[:256, :384])
        strip = tissue("large-cell").reshape(4, 128, 768, 3).swapaxes(0, 1).reshape(128, -1, 3)
        write_tiff(folder / "slides/core.tif", strip)
        names = {"offset": "offset", "a/HE": "two", "b/HE": "two", "core": "core"}
        names["stroma"] = "<i>stroma</i>"
        rows = [(case_id, f"slides/{name}.tif", "north") for name, case_id in names.items()]
        write_sheet(folder / "cases.csv", rows, ("case_id", "path", "site"))
        lymph_tf.predict(MODEL, folder / "cases.csv", folder / "out")

    return once(shared / "to-review", make)


@pytest.fixture
def out(predicted, tmp_path):
    """A copy of the batch, with no reviews."""
    return shutil.copytree(predicted / "out", tmp_path / "out")


@pytest.fixture
def url(out):
    with lymph_tf.Workbench(out, port=0) as workbench:
        yield workbench.url


@pytest.fixture(params=SCREENS)
def any_page(request):
    with open_page(SCREENS[request.param]) as page:
        yield page


@pytest.fixture
def page():
    with open_page() as page:
        yield page
