"""Renders templates into self-contained pages, and splices later sections into them."""

import base64
import math
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from lymph_tf import __version__
from lymph_tf.report.colours import class_colour, css
from lymph_tf.store.atomic import writing

SECTION = "section.html"


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals |= {"version": __version__, "colour": lambda n: css(class_colour(n))}
    environment.filters |= {
        "percent": percent,
        "interval": interval,
        "inline": _inline,
        "p_value": _p_value,
    }
    return environment


def percent(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.0%}"


def _p_value(p: float) -> str:
    return "" if math.isnan(p) else f"{p:.2g}" if p >= 1e-99 else "< 1e-99"


def interval(score: dict[str, float | None]) -> str:
    if score["value"] is None:
        return "undefined"
    return f"{score['value']:.2f} ({score['low']:.2f}–{score['high']:.2f})"


def _inline(image: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"


def write_page(path: Path, template: str, **context: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    page = _templates().get_template(template).render(context)
    path.write_text(page, "utf-8", errors="replace")


def rooted(section: str, root: str) -> str:
    """A section links its files as `@/path`, from the output folder. Users' quotes are escaped."""
    return section.replace('="@/', f'="{root}/')


def splice(page: Path, slot: str, html: str) -> None:
    """Replace what stands between a page's markers for `slot`, if it has them."""
    old = page.read_text("utf-8")
    start, end = f"<!--{slot}-->", f"<!--/{slot}-->"
    new = re.sub(f"{start}.*{end}", lambda _: start + html + end, old, count=1, flags=re.DOTALL)
    if new != old:
        with writing(page) as partial:
            partial.write_text(new, "utf-8")


def join_sections(folder: Path, model_key: str, sections: Iterable[Path]) -> None:
    """Show on each case page that this model made its own of `sections`, and no others.

    Each of `sections` is one case's folder of saliency maps or of nuclei.
    """
    by_page = defaultdict(list)
    for section in sections:
        by_page[section.name].append(section / SECTION)
    for page in folder.glob("report/cases/*.html"):
        texts = [file.read_text("utf-8") for file in by_page[page.stem] if file.is_file()]
        own = "".join(text for text in texts if f'data-model="{model_key}"' in text)
        splice(page, f"sections {model_key}", rooted(own, "../.."))
