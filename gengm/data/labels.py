"""The names of rows and columns: finding them, matching them and quoting them.

Every public function settles labels once, at its entry, and then works by position. Labels that
are the data's names, in any order, are matched. Labels that only count (``0, 1, …``, ``V1, V2, …``
or row numbers left by a filter) go by position. Any others are refused.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.exceptions import DuplicateError
from scipy import sparse

from gengm._support.errors import Refusal
from gengm.data.labelled import LabelledMatrix

Label = int | str
Names = tuple[str, ...] | None
# These have no labels, and asking narwhals would cost a tenth of a small solve.
PLAIN = np.ndarray, float, int, type(None), sparse.sparray


def is_frame(values: Any) -> bool:
    """Whether ``values`` is a data frame of pandas, polars or a like library."""
    return not isinstance(values, PLAIN) and nw.dependencies.is_into_dataframe(values)


def as_frame(values: Any) -> Any:
    """A data frame of any library as one of narwhals, which needs distinct column names."""
    try:
        return nw.from_native(values, eager_only=True)
    except DuplicateError:
        distinct_names(values)
        raise


def column_names(values: Any) -> Names:
    """The column names of a data frame or the name of a series, as text, else ``None``.

    Numbers are names, but not the ``0, 1, …`` of a pandas frame that was given none.
    """
    if is_frame(values):
        return _as_names(_columns(values))
    name = getattr(values, "name", None)
    return None if name is None or name == "" else (str(name),)


def matrix_names(matrix: Any) -> tuple[Names, Names]:
    """The names of the rows and of the columns of a matrix, each ``None`` if it has none."""
    down, across = matrix_parts(matrix)[:2] if is_frame(matrix) else (None, None)
    return _as_names(down), _as_names(across)


def row_labels(values: Any) -> Any:
    """The index of a data frame or series that has one, else ``None``."""
    if isinstance(values, PLAIN):
        return None
    kinds = nw.dependencies.is_pandas_like_dataframe, nw.dependencies.is_pandas_like_series
    return values.index if any(is_kind(values) for is_kind in kinds) else None


def distinct_names(X: Any) -> Names:
    """The column names of ``X``, which must differ."""
    names = column_names(X)
    for name, count in Counter(names or ()).items():
        if count > 1:
            raise Refusal(f"{count} columns are called {name!r}. Give each its own name.")
    return names


def text_named(X: Any) -> Any:
    """``X`` with its numeric column names as text, since scikit-learn ignores any others."""
    if not is_frame(X) or all(type(name) is str for name in _columns(X)) or not column_names(X):
        return X
    return X.set_axis(list(map(str, X.columns)), axis=1)  # Only pandas allows other names.


def labels(names: Names, p: int) -> list[Label]:
    """What results call the ``p`` columns: their names, or else their positions."""
    return list(range(p)) if names is None else list(names)


def quote(names: Names, columns: Iterable[int], most: int = 6) -> str:
    """List columns for a message, by name where they have one: ``'fat', 'flour' and 'water'``."""
    words = [str(j) if names is None else repr(names[j]) for j in columns]
    if len(words) > most:
        words[most:] = [f"{len(words) - most} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def listed(names: Iterable[Any]) -> str:
    """List names for a message."""
    words = tuple(map(str, names))
    return quote(words, range(len(words)))


def positions(columns: Any, names: Names, p: int) -> list[int]:
    """The positions of ``columns``, each given by name or by 0-based position.

    Where names are numbers, the whole list must read in just one of those two ways.
    """
    columns = list(columns)
    known = {_key(name): j for j, name in enumerate(names or ())}
    named = [known.get(_key(column)) for column in columns]
    counted = [
        int(column) if _is_number(column) and column in range(p) else name
        for column, name in zip(columns, named, strict=True)
    ]
    if None in counted:
        column = columns[counted.index(None)]
        by_name = "" if names is None else f", or one of {quote(names, range(p))}"
        shown = repr(str(column)) if isinstance(column, str) else column
        raise Refusal(f"There is no column {shown}. Give a position from 0 to {p - 1}{by_name}.")
    numbers = [column for column in columns if _is_number(column)]
    if None not in named and any(number not in range(p) for number in numbers):
        counted = named
    elif None not in named and named != counted:
        both = next(c for c, a, b in zip(columns, named, counted, strict=True) if a != b)
        raise Refusal(
            f"{both} is the name of one column and the position of another. Write names as text, "
            f"such as '{both}', or pass the data as an array to go by position."
        )
    return [j for j in counted if j is not None]


def check_rows(**tables: Any) -> None:
    """Refuse tables that hold the same row labels in different orders, since rows pair by position.

    Each keyword is what the message calls its table: ``check_rows(X=X, y=y, groups=groups)``.
    """
    indexed = [(k, index) for k, v in tables.items() if (index := row_labels(v)) is not None]
    for at, (second, theirs) in enumerate(indexed):
        for first, ours in indexed[:at]:
            if len(ours) != len(theirs) or ours.equals(theirs):
                continue
            a, b = list(map(_key, ours)), list(map(_key, theirs))
            if a != b and Counter(a) == Counter(b):
                row = next(i for i in range(len(a)) if a[i] != b[i])
                raise Refusal(
                    f"{first} and {second} hold the same row labels in different orders: row {row} "
                    f"(counting from 0) is {a[row]!r} in {first} and {b[row]!r} in {second}. Pass "
                    f"{second}.loc[{first}.index] to pair the rows by label, or "
                    f"{second}.to_numpy() to pair them by position."
                )


def align(value: Any, label: str, rows: Names, columns: Names) -> Any:
    """A matrix or vector in the order of the names ``rows`` and ``columns``.

    A data frame, which may be transposed, gives an array. So does a series or a dictionary, which
    is matched to ``columns``. Anything else is returned as it is. Shapes are the caller's to check.
    """
    if isinstance(value, Mapping):
        return np.array(list(value.values()))[order(list(value), columns, label)]
    if not is_frame(value):
        index = row_labels(value)
        return value if index is None else value.to_numpy()[order(index, columns, label)]
    down, across, cells = matrix_parts(value)
    straight = _same(down, rows) or _same(across, columns)
    if not straight and (_same(down, columns) or _same(across, rows)):
        down, across, cells = across, down, cells.T
    # A single row or column stands for all of them, whatever it is called.
    if len(cells) > 1:
        cells = cells[order(down, rows, f"the rows of {label}")]
    if cells.shape[1] > 1:
        cells = cells[:, order(across, columns, f"the columns of {label}")]
    return cells


def align_square(value: Any, label: str, names: Names) -> Any:
    """A square matrix with both sides in the order of ``names``.

    A data frame gives an array, and a side without labels follows the other side. A
    `LabelledMatrix` gives another. Anything else is returned as it is.
    """
    if isinstance(value, LabelledMatrix) and value.names is not None:
        # The nodes of a graph need not be called after the columns at all.
        foreign = value.chromosomes is None and not _keys(value.names) & _keys(names or ())
        at = slice(None) if foreign else order(value.names, names, label)
        return value if isinstance(at, slice) else value.reordered(at)
    if not is_frame(value):
        return value
    down, across, cells = matrix_parts(value)
    if cells.shape[0] != cells.shape[1]:
        return cells
    if not _same(down, names) and (down is None or _only_count(down)):
        down = across
    elif not _same(across, names) and _only_count(across):
        across = down
    if names is None:
        return cells[order(down, tuple(map(str, across)), f"the rows of {label}")]
    cells = cells[order(down, names, f"the rows of {label}")]
    return cells[:, order(across, names, f"the columns of {label}")]


def align_columns(table: Any, label: str, names: Names) -> Any:
    """A table of observations with its columns in the order of ``names``; a frame stays a frame."""
    if not is_frame(table):
        return table
    found = _columns(table)
    if names is None and _same(found, numbers := tuple(map(str, range(len(found))))):
        names = numbers
    at = order(found, names, f"the columns of {label}")
    return table if isinstance(at, slice) else as_frame(table)[:, at].to_native()


def order(found: Any, names: Names, label: str) -> list[int] | slice:
    """The index that puts things labelled ``found`` in the order of ``names``."""
    if found is None or names is None:
        return slice(None)
    ours, theirs = list(map(_key, names)), list(map(_key, found))
    where, wanted = {key: k for k, key in enumerate(theirs)}, set(ours)
    if ours == theirs:
        return slice(None)
    if len(ours) == len(theirs) == len(where) and where.keys() == wanted:
        return [where[key] for key in ours]
    if _is_default(found) or (wanted.isdisjoint(where) and _only_count(found)):
        return slice(None)
    faults = {
        "lack": [key for key in ours if key not in where],
        "include the unknown": [key for key in theirs if key not in wanted],
        "repeat": [key for key, count in Counter(theirs).items() if count > 1],
    }
    said = ", and ".join(f"{verb} {listed(keys)}" for verb, keys in faults.items() if keys)
    raise Refusal(
        f"The labels of {label} do not match the data's names: they {said or 'are too few'}. "
        "Give each name once, in any order, or pass plain arrays to go by position."
    )


def _as_names(found: Any) -> Names:
    return None if found is None or _is_default(found) else tuple(map(str, found))


def _columns(frame: Any) -> list[Any]:
    try:
        return nw.from_native(frame, eager_only=True).columns
    except DuplicateError:
        return list(frame.columns)


def matrix_parts(matrix: Any) -> tuple[Any, list[Any], Any]:
    """Row labels, column labels and cells. A first column of text labels the rows, as in polars."""
    frame = as_frame(matrix)
    if frame.shape[1] > 1 and len(frame) and isinstance(frame.item(0, 0), str):
        return frame[:, 0].to_list(), frame.columns[1:], frame[:, 1:].to_numpy()
    return row_labels(matrix), frame.columns, frame.to_numpy()


def _key(label: Any) -> str:
    """A label as text, with ``1100.0`` as ``1100``."""
    text = str(label)
    return text[:-2] if text.endswith(".0") and text[:-2].isdigit() else text


def _keys(found: Iterable[Any]) -> set[str]:
    return set(map(_key, found))


def _same(found: Any, names: Names) -> bool:
    return found is not None and names is not None and _keys(found) == _keys(names)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _is_default(found: Sequence[Any]) -> bool:
    return all(isinstance(label, Integral) and label == k for k, label in enumerate(found))


def _only_count(found: Sequence[Any]) -> bool:
    """Whether these are row numbers, or names that a program made up."""
    if all(isinstance(label, Integral) for label in found):
        return True
    counts = [re.sub(r"^(V|X|x|column_)", "", str(label)) for label in found]
    return any(counts == list(map(str, range(start, start + len(counts)))) for start in (0, 1))
