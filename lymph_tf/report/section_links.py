"""Joins the pages of `explain` and `nuclei` to a batch's report, in both directions."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from lymph_tf.report.pages import SECTION, fill_slots, inline, render, splice
from lymph_tf.report.sections import link_slot

_PICTURE = re.compile(r'src="@/([\w./-]+\.(png|jpg))"')


def join_sections(folder: Path, model_key: str, sections: Iterable[Path]) -> None:
    """Show on each case page that this model made its own of `sections`, and no others.

    Each of `sections` is one case's folder of saliency maps or of nuclei.
    """
    by_page = defaultdict(list)
    for section in sections:
        if (section / SECTION).is_file():
            text = (section / SECTION).read_text("utf-8")
            if f'data-model="{model_key}"' in text:
                by_page[section.name].append((section, text))
    joined: list[Path] = []
    for page in folder.glob("report/cases/*.html"):
        own, slot = by_page[page.stem], f"sections {model_key}"
        splice(page, slot, "".join(_with_pictures(text, folder) for _, text in own))
        if own and f"<!--{slot}-->" in page.read_text("utf-8"):
            joined += [section for section, _ in own]
    _link_indexes(folder, joined)


def _with_pictures(section: str, folder: Path) -> str:
    """Put a section's pictures into it, so that a copy of the report alone still has them."""

    def inlined(link: re.Match[str]) -> str:
        path, kind = folder / link[1], "png" if link[2] == "png" else "jpeg"
        if ".." in path.parts[len(folder.parts) :] or not path.is_file():
            return ""
        return f'src="{inline(path.read_bytes(), kind)}"'

    return _PICTURE.sub(inlined, section)


def _link_indexes(folder: Path, joined: Sequence[Path]) -> None:
    """Link the batch's page to each verb's index, and each index and its cases back."""
    homes = {section.parent.parent for section in joined}
    is_joined = set(joined)
    for index in (*folder.glob("explain/*/index.html"), *folder.glob("nuclei/index.html")):
        report = "../" * len(index.parent.relative_to(folder).parts) + "report"
        back = f'<a href="{report}/index.html">← All cases</a>'
        links = {"report": back if index.parent in homes else ""}
        for section in index.parent.glob("cases/*"):
            link = f'<a href="{report}/cases/{section.name}.html">Its page in the report</a>'
            links[link_slot(section.name)] = link if section in is_joined else ""
        fill_slots(index, links)
    if (folder / "report/index.html").is_file():
        insides = sorted(home.relative_to(folder).as_posix() for home in homes)
        splice(folder / "report/index.html", "indexes", render("indexes.html", insides=insides))
