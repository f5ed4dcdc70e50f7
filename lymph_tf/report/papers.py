"""Writes a run's `methods.md` and its bundle's `MODEL_CARD.md`."""

import re
from functools import cache
from pathlib import Path, PurePath
from typing import Any

import jinja2

from lymph_tf.evaluation.cautions import describe_copies
from lymph_tf.evaluation.results import RunMetrics
from lymph_tf.evaluation.wording import counted, listed
from lymph_tf.model.bundle import Bundle

METHODS, MODEL_CARD = "methods.md", "model/MODEL_CARD.md"
_MARKDOWN = re.compile(r"([\\`*\[\]<>|~$]|(?<![^\W_])_|_(?![^\W_]))")


def write_papers(folder: Path, metrics: RunMetrics, bundle: Bundle) -> None:
    """Write both into a run's folder. The card travels, so it names no case, site or path."""
    context = {
        "metrics": metrics,
        "bundle": bundle,
        "recipe": bundle.facts.recipe,
        "rule": bundle.facts.rule,
        "sizes": metrics.cohort[0].cases,
        "sites": sum(row.column == "site" for row in metrics.cohort),
    }
    for name in (METHODS, MODEL_CARD):
        text = _templates().get_template(PurePath(name).name).render(context)
        (folder / name).write_text(_reflowed(text), "utf-8", errors="replace")


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        undefined=jinja2.StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals |= {"describe_copies": describe_copies}
    environment.filters |= {
        "counted": counted,
        "listed": lambda names: listed(list(names)),
        "percent": "{:.0%}".format,
        "quoted": "“{}”".format,
        "number": "{:.3g}".format,
        "file_name": lambda path: PurePath(path).name,
    }
    return environment


def _as_text(value: Any) -> str:
    """Keep a user's text, such as a class name, from being read as Markdown or HTML."""
    return _MARKDOWN.sub(r"\\\1", re.sub(r"\s+", " ", str(value)))


def _reflowed(text: str) -> str:
    """Join each paragraph's lines, so that it can be pasted into a manuscript."""
    return re.sub(r"(?<=[^\n|])\n(?=[^\n|#-])", " ", text.strip()) + "\n"
