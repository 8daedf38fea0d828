"""What the text of one cell means, and how to write it so that a spreadsheet will not run it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

_MISSING = frozenset({"", "na", "nan", "n/a", "#n/a", "<na>", "null", "none", ".", "-", "?"})
_NUMBER = re.compile(r"[-+−]?([0-9]+([.,][0-9]+|\.)?|[.,][0-9]+)([eE][-+−]?[0-9]+)?")
_FORMULA = re.compile(r"'*[-=+@\t\r]")


def protect(text: str) -> str:
    """``text`` behind an apostrophe if it starts like a formula. `clean` undoes this."""
    return f"'{text}" if _FORMULA.match(text) else text


def clean(cell: str) -> str:
    """A cell without its padding or its protection, and with one spelling for each accent."""
    cell = cell.strip().replace("\xa0", " ")
    if cell.startswith("'") and _FORMULA.match(cell):
        cell = cell[1:]
    return unicodedata.normalize("NFC", cell)


def is_missing(cell: str) -> bool:
    """Whether ``cell`` is one of the usual ways to write that there is no value."""
    return cell.lower() in _MISSING


def is_number(cell: str) -> bool:
    """Whether ``cell`` is a number, with either decimal mark."""
    return _NUMBER.fullmatch(cell) is not None


def to_number(cell: str) -> float:
    """The value of a cell that `is_number`."""
    return float(cell.replace(",", ".").replace("−", "-"))


def respell(cells: Sequence[str], names: Sequence[str]) -> list[str]:
    """``cells``, with each that differs from just one of ``names`` in case alone spelt like it.

    A name that is among the cells as it stands attracts no other.
    """
    present, counts = set(cells), Counter(name.lower() for name in names)
    lacking = {n.lower(): n for n in names if n not in present and counts[n.lower()] == 1}
    return [lacking.get(cell.lower(), cell) for cell in cells]


def key(name: str) -> str:
    """``name`` in lower case and without punctuation, to compare it with the usual headings."""
    return re.sub(r"[\W_]", "", name.lower())
