"""The folders of `explain` and `nuclei`: a section for each case, and an index of them all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lymph_tf.extraction.extracted import KeptTile
from lymph_tf.report.pages import SECTION, rooted, write_page
from lymph_tf.store.names import case_file_name


@dataclass(frozen=True)
class StagedFolder:
    """A folder that will be `inside` the output folder, and for now lies under `staged`."""

    staged: Path
    inside: str

    def file(self, name: str) -> Path:
        """Return where to write a file now."""
        (self.staged / self.inside).mkdir(parents=True, exist_ok=True)
        return self.staged / self.inside / name

    def link(self, name: str) -> str:
        """Return a file's path from the output folder."""
        return f"{self.inside}/{name}"

    def of_case(self, case_id: str) -> "StagedFolder":
        return StagedFolder(self.staged, f"{self.inside}/cases/{case_file_name(case_id)}")


def caption(tile: KeptTile) -> str:
    place = tile.location()
    return f"{tile.path.name}, x {place['x']}, y {place['y']}"


def write_index(
    folder: StagedFolder,
    rows: Sequence[Mapping[str, Any]],
    published: Mapping[str, Path],
    **context: Any,
) -> None:
    """Write the page that shows every case's section. `rows` are those of its `cases.csv`.

    `published` gives the output folder for each case whose section lies there already.
    """
    root = "/".join(".." for _ in folder.inside.split("/"))
    cases = []
    for row in rows:
        home = published.get(row["case_id"], folder.staged)
        path = home / folder.of_case(row["case_id"]).link(SECTION)
        cases.append((row, rooted(path.read_text("utf-8"), root) if path.exists() else ""))
    write_page(folder.file("index.html"), "sections.html", cases=cases, **context)
