"""The names of rows and columns: finding them, matching them and quoting them."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from gengm._support.errors import Refusal

Label = int | str
Names = tuple[str, ...] | None


def column_names(values: Any) -> Names:
    """The column names of a data frame or the name of a series, else ``None``."""
    if hasattr(values, "columns"):
        return tuple(map(str, values.columns))
    name = getattr(values, "name", None)
    return None if name is None else (str(name),)


def quote(names: Names, columns: Iterable[int], most: int = 6) -> str:
    """List columns for a message, by name where they have one: ``'fat', 'flour' and 'water'``."""
    words = [str(j) if names is None else repr(names[j]) for j in columns]
    if len(words) > most:
        words[most:] = [f"{len(words) - most} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def in_order(table: Any, names: Names, *, symmetric: bool = False) -> Any:
    """Sort each axis of a data frame that ``names`` label; leave anything else as it is.

    If the frame is meant to be ``symmetric``, rows with no such labels follow the columns.
    """
    if names is None or not hasattr(table, "columns"):
        return table
    rows, columns = (_order(axis, names) for axis in table.axes)
    if symmetric and rows is None and len(table) == len(names):
        rows = columns
    return table.iloc[rows or slice(None), columns or slice(None)]


def _order(labels: Any, names: tuple[str, ...]) -> list[int] | None:
    position = {str(label): k for k, label in enumerate(labels)}
    matched = len(labels) == len(position) == len(names) and position.keys() == set(names)
    return [position[name] for name in names] if matched else None


def distinct_names(X: Any) -> Names:
    """The column names of ``X``, which must differ, since they will name nodes."""
    names = column_names(X)
    for name, count in Counter(names or ()).items():
        if count > 1:
            raise Refusal(f"{count} columns are called {name!r}. Give each its own name.")
    return names


def labels(names: Names, p: int) -> list[Label]:
    """What results call the ``p`` columns: their names, or else their positions."""
    return list(range(p)) if names is None else list(names)


def positions(columns: Any, names: Names, p: int) -> list[int]:
    """The positions of ``columns``, each given by name or by 0-based position."""
    known = {name: j for j, name in enumerate(names or ())} | {j: j for j in range(p)}
    for column in columns:
        if isinstance(column, bool | np.bool_) or column not in known:
            by_name = "" if names is None else f", or one of {quote(names, range(p))}"
            shown = repr(str(column)) if isinstance(column, str) else column
            raise Refusal(
                f"There is no column {shown}. Give a position from 0 to {p - 1}{by_name}."
            )
    return [known[column] for column in columns]
