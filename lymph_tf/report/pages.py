"""Renders templates into self-contained pages, and splices later sections into them."""

import base64
import math
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from lymph_tf import __version__
from lymph_tf.report.colours import class_colour, css
from lymph_tf.report.percentages import percent, percent_beside
from lymph_tf.store.atomic import writing

SECTION = "section.html"
_SLOT = re.compile(r"<!--([\w ]+)-->.*?<!--/\1-->", re.DOTALL)
TEMPLATES = Path(__file__).with_name("templates")


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals |= {"version": __version__, "colour": lambda n: css(class_colour(n))}
    environment.filters |= {
        "percent": percent,
        "percent_beside": percent_beside,
        "inline": inline,
        "p_value": _p_value,
    }
    return environment


def _p_value(p: float) -> str:
    return "" if math.isnan(p) else f"{p:.2g}" if p >= 1e-99 else "< 1e-99"


def inline(image: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"


def render(template: str, **context: Any) -> str:
    return _templates().get_template(template).render(context)


def write_page(path: Path, template: str, **context: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(render(template, **context), "utf-8", errors="replace")


def splice(page: Path, slot: str, html: str) -> None:
    """Replace what stands between a page's markers for `slot`, if it has them."""
    fill_slots(page, {slot: html})


def fill_slots(page: Path, contents: Mapping[str, str]) -> None:
    """Replace what stands in each of a page's slots that `contents` names."""

    def filled(slot: re.Match[str]) -> str:
        name = slot[1]
        return f"<!--{name}-->{contents[name]}<!--/{name}-->" if name in contents else slot[0]

    old = page.read_text("utf-8")
    new = _SLOT.sub(filled, old)
    if new != old:
        with writing(page) as partial:
            partial.write_text(new, "utf-8")
