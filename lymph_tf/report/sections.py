"""The folders of `explain` and `nuclei`: a section for each case, and an index of them all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from lymph_tf.extraction.extracted import KeptTile
from lymph_tf.report.pages import SECTION, write_page
from lymph_tf.store.cache import key_of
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
    return f"{tile.title}, x {place['x']}, y {place['y']}"


class Inspected(Protocol):
    """What the model said of a case whose tiles were looked at."""

    @property
    def case_id(self) -> str: ...
    @property
    def leading(self) -> str: ...
    @property
    def answer(self) -> str: ...
    @property
    def all_reasons(self) -> list[str]: ...


def link_slot(folder_name: str) -> str:
    """Name the place on an index for the link to a case's page, which may be written later."""
    return f"link {key_of(folder_name)[:12]}"


def write_index(
    folder: StagedFolder,
    inspected: Sequence[Inspected],
    published: Mapping[str, Path],
    **context: Any,
) -> None:
    """Write the page that shows every case's section, under the model's answer.

    `published` gives the output folder for each case whose section lies there already.
    """
    root = "/".join(".." for _ in folder.inside.split("/"))
    cases = []
    for case in inspected:
        path = published.get(case.case_id, folder.staged) / folder.of_case(case.case_id).link(
            SECTION
        )
        section = path.read_text("utf-8") if path.exists() else ""
        # A section links its files as `@/path`, from the output folder. Users' quotes are escaped.
        cases.append((case, link_slot(path.parent.name), section.replace('="@/', f'="{root}/')))
    write_page(folder.file("index.html"), "sections.html", cases=cases, **context)
