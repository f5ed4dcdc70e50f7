"""The manual's `sh`, `python` and `yaml` examples run, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from helpers import ROOT

import lymph_tf
from lymph_tf.cli.commands import app

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return lymph_tf.demo(tmp_path_factory.mktemp("demo"))


def test_the_demo_learns_and_the_manuals_examples_run_on_it(demo, tmp_path):
    assert demo.run.metrics["case"]["all"]["balanced_accuracy"]["value"] >= 0.9
    assert sorted(demo.predictions.cases["status"]) == ["called"] * 3 + ["review"]
    methods = (demo.run.folder / "methods.md").read_text()
    assert all(fact in methods for fact in ("red channel", "first 7", "standard deviation"))
    folder = shutil.copytree(demo.run.folder.parent, tmp_path / "work")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for page in PAGES:
        for language, runner in (("sh", ["sh", "-ec"]), ("python", [sys.executable, "-c"])):
            for text in examples(page, language):
                options = {"cwd": folder, "env": os.environ | {"PATH": path}, "text": True}
                done = subprocess.run([*runner, text], capture_output=True, **options)
                assert done.returncode == 0, f"{page.name}:\n{text}\n{done.stderr[-2000:]}"


def test_recipe_examples_are_valid(tmp_path):
    for text in examples(ROOT / "docs/recipes.md", "yaml"):
        (tmp_path / "a.yaml").write_text(text)
        assert lymph_tf.load_recipe(tmp_path / "a.yaml") != lymph_tf.load_recipe()


def anchors(page):
    """The names that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for link, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / link if link else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), f"{link}#{anchor}"


def test_the_readme_links_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in readme] == []


def test_every_command_is_listed():
    listed = re.findall(r"^\| `(\w+)", (ROOT / "docs/commands.md").read_text(), re.MULTILINE)
    assert set(typer.main.get_command(app).commands) <= set(listed)
