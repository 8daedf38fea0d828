"""What the text of one cell means, and how to write it so that a spreadsheet will not run it."""

import re
import unicodedata

_MISSING = frozenset({"", "na", "nan", "n/a", "#n/a", "<na>", "null", "none", ".", "-", "?"})
_NUMBER = re.compile(r"[-+−]?([0-9]+([.,][0-9]+|\.)?|[.,][0-9]+)([eE][-+−]?[0-9]+)?")
_FORMULA = re.compile(r"'*[-=+@\t\r]")


def protect(text: str) -> str:
    """``text`` behind an apostrophe if it starts like a formula. `clean` undoes this."""
    return f"'{text}" if _FORMULA.match(text) else text


def clean(cell: str) -> str:
    """A cell without its padding or its protection, and with one spelling for each accent."""
    cell = cell.strip()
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


def key(name: str) -> str:
    """``name`` in lower case and without punctuation, to compare it with the usual headings."""
    return re.sub(r"[\W_]", "", name.lower())
