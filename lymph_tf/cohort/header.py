"""Which column of a sheet holds what, under the names that labs and other tools give them."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from lymph_tf.cohort.layout import Layout
from lymph_tf.cohort.spelling import fold_text
from lymph_tf.errors import InputError

# Earlier names win. They are compared without case, spaces or punctuation.
_NAMES = {
    "case_id": ("caseid", "patientid", "patient", "case"),
    "patient": ("patientid", "patient", "mrn"),  # only to see that no patient has two case ids
    "path": ("path", "slidepath", "filepath", "filename", "file", "slide", "slideid", "image"),
    "label": ("label",),
    "mpp": ("mpp", "mppumpx", "mppμmpx"),
    "regions": ("regions",),
    "region": ("region",),
    "site": ("site",),
    "split": ("split",),
}
# These name the case only in a table without paths. Beside a path, `id` often just numbers the
# rows, and taking it for a patient would let one person fall on both sides of a split.
_CLINICAL_IDS = (
    *("bcrpatientbarcode", "casesubmitterid", "casessubmitterid", "submitterid"),
    *("patientidentifier", "patientno", "patientnumber", "subjectid", "subject", "participantid"),
    *("caseno", "casenumber", "accession", "accessionno", "accessionnumber", "accessionid"),
    *("id", "studyid", "sampleid", "sample", "specimenid", "specimen"),
)
_LIKE_AN_ID = re.compile(r"(id|no|nr|num|number)$|accession|barcode|case|patient|sample|specimen")
# Outputs get shared, so these columns stay behind.
_IDENTIFYING = re.compile(
    r"(patient|first|last|given|family|full|middle|sur|fore)?name|initials|mrn|ssn|dob|dateofbirth"
    r"|birth(date|day)|(medicalrecord|hospital|nhs|socialsecurity)(no|number)"
    r"|(home|street|email)?address|email|(tele)?phone(no|number)?|(zip|post|postal)code"
)


@dataclass(frozen=True)
class Header:
    """A sheet's headings, sorted by what they hold. Each number is a place in a row."""

    names: list[str]
    known: dict[str, int]  # by our own name for the column
    others: dict[str, int]  # by their headings; these are carried into the outputs
    identifying: list[str]  # headings that are not carried
    ids: dict[str, int]  # columns after which files may be named, the likeliest first


def count_known(cells: list[str], layout: Layout) -> float:
    """Count the cells of a row that are names of columns we know.

    A clinical table may have none. Then a row with a heading such as `Study No.` counts a half.
    """
    keys = [_key(cell) for cell in cells if cell]
    if known := _find(keys, layout):
        return len(known)
    may_name_slides = layout.slides and len(keys) > 1 and any(map(_LIKE_AN_ID.search, keys))
    return 0.5 if may_name_slides else 0


def read_header(path: Path, names: list[str], needs: Collection[str], layout: Layout) -> Header:
    """Sort the headings, and refuse a column that is named twice, or is in `needs` and absent."""
    keys = [_key(name) for name in names]
    found = _find(keys, layout)
    _require(path, names, found, needs, layout)
    known = {column: places[0] for column, places in found.items()}
    if "path" not in known and "regions" not in known:
        known.pop("region", None)  # in a clinical table it is a part of the country, or the body
    used = {place for column, place in known.items() if column != "patient"}
    others: dict[str, int] = {}
    identifying = []
    for place, name in enumerate(names):
        if not name or place in used:
            continue
        if _IDENTIFYING.fullmatch(keys[place]):
            identifying.append(name)
        elif name in others:
            others[f"{name} ({place + 1})"] = place
        else:
            others[name] = place
    ids = [known["case_id"]] if "case_id" in known else []
    ids += [place for place, key in enumerate(keys) if _LIKE_AN_ID.search(key) or place == 0]
    not_ids = used - {known.get("case_id")}
    ids_by_name = {names[place]: place for place in ids if names[place] and place not in not_ids}
    return Header(names, known, others, identifying, ids_by_name)


def _key(name: str) -> str:
    return re.sub(r"[\W_]+", "", fold_text(name)) or name


def _find(keys: list[str], layout: Layout) -> dict[str, list[int]]:
    """Map each known column to the places that bear its name."""
    wanted = dict(_NAMES)
    if layout.id_column:
        wanted["case_id"] = (_key(layout.id_column),)
    elif set(keys).isdisjoint(_NAMES["path"]):
        wanted["case_id"] += _CLINICAL_IDS
    if any(name in keys for name in _NAMES["path"][: _NAMES["path"].index("slide")]):
        wanted["picture"] = ("slide",)  # beside a feature file, the slide to draw its map on
    if layout.label_column:
        wanted["label"] = (_key(layout.label_column),)
    return {
        column: [place for place, key in enumerate(keys) if key == name]
        for column, names in wanted.items()
        if (name := next((name for name in names if name in keys), None))
    }


def _require(
    path: Path,
    names: list[str],
    found: dict[str, list[int]],
    needs: Collection[str],
    layout: Layout,
) -> None:
    def missing(column: str, remedy: str) -> InputError:
        present = ", ".join(name for name in names if name)
        return InputError(f"{path}: has no {column} column, only {present}. {remedy}")

    if "path" in needs and "path" not in found:
        raise missing("path", "Add one, or give --slides with a folder of slides named by the ids.")
    if ("case_id" in needs or layout.id_column) and "case_id" not in found:
        raise missing(layout.id_column or "case_id", "Name it with --id-column.")
    if ("label" in needs or layout.label_column) and "label" not in found:
        raise missing(layout.label_column or "label", "Name it with --label-column.")
    for places in found.values():
        if len(places) > 1:
            raise InputError(f"{path}: has two columns named {names[places[0]]}. Rename one.")
