"""What the text of one cell means, and how to write it so that a spreadsheet will not run it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

MISSING = frozenset({"", "na", "nan", "n/a", "#n/a", "<na>", "null", "none", ".", "-", "?", "*"})
NO_LEVEL = MISSING - {"none"}  # Among categories, none is the group that had no treatment.
TRUTH = {"true": 1.0, "false": 0.0}
is_number = re.compile(r"[-+−]?([0-9]+([.,][0-9]+|\.)?|[.,][0-9]+)([eE][-+−]?[0-9]+)?").fullmatch
_FORMULA = re.compile(r"'*[-=+@\t\r]")


def protect(text: str) -> str:
    """``text`` behind an apostrophe if it starts like a formula. `clean` undoes this."""
    return f"'{text}" if _FORMULA.match(text) else text


def clean(cell: Any) -> str:
    """A cell as text, without padding or protection, and with one spelling for each accent."""
    text = str(cell).removesuffix(".0" * isinstance(cell, float)).strip().replace("\xa0", " ")
    protected = text.startswith("'") and _FORMULA.match(text)
    return unicodedata.normalize("NFC", text[1:] if protected else text)


def respell(cells: Sequence[str], names: Sequence[str]) -> list[str]:
    """``cells``, with each that differs in case alone from one absent name spelt like it."""
    present, counts = set(cells), Counter(name.lower() for name in names)
    lacking = {n.lower(): n for n in names if n not in present and counts[n.lower()] == 1}
    return [lacking.get(cell.lower(), cell) for cell in cells]


def key(name: str) -> str:
    """``name`` in lower case and without punctuation, to compare it with the usual headings."""
    return re.sub(r"[\W_]", "", name.lower())
