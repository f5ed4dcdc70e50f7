"""Which texts in a sheet mean the same, and which mean nothing."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

# In the form that `fold_text` gives. The GDC writes '-- and SPSS a full stop.
_MISSING = {"", "na", "n/a", "n.a.", "nan", "null", "-", "--", "---", "?", "."}
_MISSING |= {"blank", "missing", "unknown", "notavailable", "notdone", "notreported"}
_MISSING |= {"notapplicable", "notevaluated", "notassessed", "notallowedtocollect", "??", "[]"}
# [Not Available] as TCGA writes it, and a spreadsheet's errors, such as #N/A, #NV and #REF!
_MARK = re.compile(r"\[[^\W\d][^\d]*\]|#(n/[ad]|nv|[a-z/0]+[!?])")
_DASHES = str.maketrans(dict.fromkeys("\u2010\u2011\u2013\u2014\u2212", "-"))
_PLUS = re.compile(r"\(?(\d?\++|\+/-|±)\)?")
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0{1,2}|(-?\d+)\.0+")  # 1,000 may be a thousand
_GUARDED_FORMULA = re.compile(r"'+\s*[=+\-@]")


def fold_text(text: str) -> str:
    """Return a key that is equal for spellings that differ only in letter case or spacing."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().replace("_", " ").split())


def fold_label(text: str) -> str:
    """Return a key that is equal for the spellings of one class, such as 1 and 1.0."""
    key = fold_text(text).translate(_DASHES)
    if number := _WHOLE_NUMBER.fullmatch(key):
        return number[1] or number[2]
    return key


def unguarded(cell: str) -> str:
    """Drop the apostrophe that keeps a spreadsheet from reading a cell as a formula."""
    return cell[1:] if _GUARDED_FORMULA.match(cell) else cell


@lru_cache(maxsize=1024)  # a column repeats a few values
def is_missing(text: str) -> bool:
    """Whether a cell is empty, or holds one of the marks that stand for no value."""
    key = fold_label(unguarded(text))
    if _MARK.fullmatch(key):
        return True
    if key.startswith(("(", "<")) and key.endswith((")", ">")):
        return key[1:-1] in _MISSING - {"-"}
    return key in _MISSING


def column_values(cells: Iterable[str]) -> dict[str, str]:
    """Map each text in a column to itself, or to nothing if it stands for no value.

    A dash usually does, but in a column that also holds a plus it is a negative result.
    """
    texts = set(cells)
    has_plus = any(_PLUS.fullmatch(fold_label(text)) for text in texts)
    values = {}
    for text in texts:
        is_negative = has_plus and fold_label(text) == "-"
        values[text] = text if is_negative or not is_missing(text) else ""
    return values


def commonest_spellings(texts: Iterable[str]) -> dict[str, str]:
    """Map each spelling of a class or a site to its commonest one; 1.0 yields to 1."""
    uses = Counter(texts)

    def preference(text: str) -> tuple[bool, int, str]:
        return bool(_WHOLE_NUMBER.fullmatch(text)), -uses[text], text

    chosen: dict[str, str] = {}
    for text in sorted(uses, key=preference):
        chosen.setdefault(fold_label(text), " ".join(text.split()))
    return {text: chosen[fold_label(text)] for text in uses}
