"""A rectangle of cells as names and numbers, with messages that point at the line and column."""

import difflib
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from fastnumbers import try_array, try_float

from gengm._support.errors import Refusal
from gengm._support.types import Array, Indices, Mask
from gengm.data.labels import listed
from gengm.files.text import MISSING, TRUTH, clean, is_number

_WORDS = dict.fromkeys(MISSING, np.nan) | TRUTH
_GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_MARKS = {".": "point", ",": "comma"}


@dataclass(frozen=True)
class Sheet:
    """``cells`` hold text, or the true numbers of a workbook. ``lines`` number their rows."""

    path: Path
    cells: Any
    lines: Indices
    separator: str | None
    decimal: str | None

    @cached_property
    def names(self) -> list[str]:
        """The first row, as text."""
        return list(map(clean, self.cells[0]))

    def column(self, j: int, top: int = 1) -> list[str]:
        """Column ``j`` from row ``top`` down, as text."""
        return list(map(clean, self.cells[top:, j]))

    def transposed(self) -> "Sheet":
        """The sheet with its columns as lines, under a path that says so in messages."""
        path, lines = Path(f"{self.path} (transposed)"), np.arange(self.cells.shape[1]) + 1
        return replace(self, path=path, cells=self.cells.T, lines=lines)

    def skipping(self, count: int) -> "Sheet":
        """The sheet without the first ``count`` rows under its header."""
        kept = np.r_[0, 1 + count : len(self.cells)]
        return replace(self, cells=self.cells[kept], lines=self.lines[kept]) if count else self

    def without(self, names: Collection[str]) -> "Sheet":
        """The sheet without the columns of these ``names``."""
        return replace(self, cells=self.cells[:, [name not in names for name in self.names]])

    def blank(self, codes: Collection[str], cells: Any) -> None:
        """Empty those of these ``cells`` that hold one of the ``codes``; -9 is also -9.0."""

        def value(cell: Any) -> Any:
            text = clean(cell)
            return float(text.replace(",", ".").replace("−", "-")) if is_number(text) else text

        if wanted := set(map(value, codes)):
            block = self.cells[cells]
            at, spellings = pd.factorize(block.ravel(), use_na_sentinel=False)
            block[np.array([value(s) in wanted for s in spellings])[at].reshape(block.shape)] = ""

    def find(self, wanted: Sequence[str]) -> list[int]:
        """The position of each ``wanted`` name, which must stand in the header exactly once."""
        counts, position = Counter(self.names), {name: j for j, name in enumerate(self.names)}
        if absent := [name for name in dict.fromkeys(wanted) if name not in counts]:
            close = difflib.get_close_matches(absent[0], counts.keys() - set(wanted), n=1)
            hint = f"Its header, line {self.lines[0]}, has {listed(self.names)}."
            hint = f"Did you mean {close[0]!r}?" if close else hint
            if absent[0] in self.column(0):
                hint = "It has such a row: if the variables are in rows, add --transpose."
            raise Refusal(f"{self.path} has no column {listed(absent)}. {hint}")
        for name in wanted:
            if not name or counts[name] > 1:
                fault = f"{counts[name]} columns called {name!r}"
                fault = fault if name else "a column without a name"
                raise Refusal(f"{self.path} has {fault}. Give each its own name.")
        return [position[name] for name in wanted]

    def numbers(self, rows: Any, columns: Any, advice: str, named: bool = True) -> Array:
        """These cells, with NaN where one is missing. ``advice`` is the way out for text."""
        block, columns = self.cells[rows], np.array(columns, dtype=np.intp)
        mark = self.decimal or self._decimal_mark(
            _pieces(block, columns), self.lines[rows], len(columns)
        )
        values = np.concatenate([_parse(cells, mark) for cells in _pieces(block, columns)])
        values = values.reshape(len(block), len(columns))
        for i, j in np.argwhere(np.isinf(values))[:1]:
            cell, other = clean(block[i, columns[j]]), "." if mark == "," else ","
            fault = f"is not a finite number. {advice}"
            if other in cell and is_number(cell.replace(other, "")):
                fault = f"has a {_MARKS[other]}, but the decimal mark here is a {_MARKS[mark]}. "
                fault += "Use one mark throughout, and no separator of thousands."
            where = self._where(rows, i, columns[j], named)
            raise Refusal(f"{self.path}, {where}: {cell[:40]!r} {fault}")
        return values

    def require(self, rows: Any, columns: Any, gaps: Mask, advice: str, named: bool = True) -> None:
        """Name the first of the ``gaps`` among these cells, if there are any."""
        if len(at := np.argwhere(gaps)):
            shown = "; ".join(self._where(rows, i, columns[j], named) for i, j in at[:3])
            more = f"; and {len(at) - 3} more" * (len(at) > 3)
            raise Refusal(f"{self.path} has no value in {shown}{more}. {advice}")

    def _where(self, rows: Any, i: int, j: int, named: bool) -> str:
        return f"line {self.lines[rows][i]}, column {repr(self.names[j]) if named else j + 1}"

    def _decimal_mark(self, pieces: Iterable[list[Any]], lines: Indices, width: int) -> str:
        """The mark of the first number that settles it: ``1,234`` could be a thousand and more."""
        usual, doubt, passed = "," if self.separator == ";" else ".", None, 0
        for cells in pieces:
            text = _text(cells)
            for k, cell in enumerate(cells if "." in text or "," in text else (), passed):
                if type(cell) is str and ("." in cell or "," in cell) and is_number(clean(cell)):
                    mark = "," if "," in cell else "."
                    if not _GROUPED.fullmatch(clean(cell)):
                        return mark
                    if mark != usual and doubt is None:
                        doubt = f"line {lines[k // width]}: the {_MARKS[mark]} in {cell!r}", mark
            passed += len(cells)
        if doubt:
            raise Refusal(
                f"{self.path}, {doubt[0]} could mark decimals or thousands. For decimals add "
                f"--decimal '{doubt[1]}', and otherwise remove it."
            )
        return usual


def _pieces(block: Any, columns: Indices) -> Iterator[list[Any]]:
    """The cells row by row, in lists that fit the processor's cache."""
    for rows in np.array_split(block, 1 + block.size // 10_000):
        yield rows.take(columns, axis=1).ravel().tolist()


def _parse(cells: list[Any], mark: str) -> Array:
    if mark == ",":  # Only text follows the mark.
        cells = [_with_point(cell) if type(cell) is str else cell for cell in cells]
    if not _text(cells).isascii():  # fastnumbers takes ² and ½ for numbers.
        cells = [np.inf if type(c) is str and _is_symbol(c.strip()) else c for c in cells]
    return try_array(cells, on_fail=_unusual, on_type_error=np.inf)


def _text(cells: list[Any]) -> str:
    try:
        return "".join(cells)  # Much faster than sorting out a workbook's numbers.
    except TypeError:
        return "".join(cell for cell in cells if type(cell) is str)


def _is_symbol(text: str) -> bool:
    return text.isnumeric() and not text.isdecimal()


def _with_point(cell: str) -> Any:
    return cell.replace(",", ".") if "." not in cell or cell.strip() == "." else np.inf


@lru_cache
def _unusual(cell: Any) -> float:
    """The value of a cell that is no plain number; infinite if it has none."""
    text = clean(cell).lower().replace("−", "-")
    return _WORDS[text] if text in _WORDS else try_float(text, on_fail=np.inf)
