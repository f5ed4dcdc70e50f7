"""Each case's site, kept so that a model that is trained on its reviews can keep sites apart."""

import json
from collections.abc import Iterable
from pathlib import Path

from lymph_tf.cohort.cases import Case
from lymph_tf.report.record_files import WORKBENCH

_SITES = f"{WORKBENCH}/sites.json"


def write_sites(staged: Path, cases: Iterable[Case]) -> None:
    if sites := {case.id: case.site for case in cases if case.site}:
        (staged / WORKBENCH).mkdir(exist_ok=True)
        (staged / _SITES).write_text(json.dumps(sites))


def read_sites(folder: Path) -> dict[str, str]:
    path = folder / _SITES
    return dict(json.loads(path.read_text())) if path.exists() else {}
