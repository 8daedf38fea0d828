"""A correlation or covariance matrix as papers print it.

It may be a triangle, lack its diagonal of ones, have means and deviations beside it, or differ from
its transpose in the last digit.
"""

from typing import Any

import numpy as np
import pandas as pd

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.data.arrays import as_matrix, as_symmetric, asymmetry
from gengm.data.labels import Names, align_square, is_frame, matrix_names, matrix_parts, quote

_LABEL = "the matrix"
_MOST_MARGINS = 6  # Rows such as those of the means, deviations and reliabilities.
_LAST_DIGIT = 0.0101  # That of a correlation with two decimals, the fewest that anyone prints.


def is_matrix(X: Any) -> bool:
    """Whether the table ``X`` is such a matrix, by its labels or else by its cells."""
    rows, columns = np.shape(X)
    if abs(rows - columns) > _MOST_MARGINS:
        return False
    if _on_both_sides(X):
        return True
    try:
        cells = as_matrix(matrix_parts(X)[2] if is_frame(X) else X, "X", allow_missing=True)
    except Refusal:
        return False
    return _starts_with_a_matrix(cells)


def as_covariance(X: Any) -> tuple[Array, Names]:
    """The whole symmetric matrix that ``X`` stands for, and the names of its columns."""
    if names := _on_both_sides(X):
        down, across = matrix_names(X)
        X = pd.DataFrame(matrix_parts(X)[2], down, across).loc[names, names]
    down, across = matrix_names(X)
    if down and across and all(map(str.isdecimal, across)) and not set(down) & set(across):
        X, across = matrix_parts(X)[2], down[: len(across)]  # The columns go by the rows' numbers.
    cells = as_matrix(align_square(X, _LABEL, across), _LABEL, allow_missing=True)
    if min(cells.shape) < 2:
        raise Refusal(f"A graph needs at least 2 columns, but X has shape {cells.shape}.")
    try:
        S = as_symmetric(cells, _LABEL)
    except Refusal:
        S = _mended(cells, across)
    if (flat := np.flatnonzero(S.diagonal() <= 0)).size:
        raise Refusal(
            f"The variance of column {quote(across, flat)} is not positive, so it has no "
            "correlations. Drop every constant column."
        )
    return S, across


def _mended(cells: Array, names: Names) -> Array:
    """The matrix at the top of ``cells``, which are not symmetric as they stand."""
    rows, p = cells.shape
    if not 0 <= rows - p <= _MOST_MARGINS:
        raise Refusal(f"A precomputed matrix must be square, but has shape {cells.shape}.")
    square = _completed(cells[:p])
    for pair in np.argwhere(np.isnan(square))[:1]:
        raise Refusal(
            f"The precomputed matrix has no entry for {quote(names, pair)}. Fill it in. Only a "
            "whole triangle, or a whole diagonal of ones, may be left out."
        )
    if _differs_in_the_last_digit(square):
        square = (square + square.T) / 2
    return as_symmetric(square, "The precomputed matrix")


def _on_both_sides(X: Any) -> list[str]:
    """The names that label a row and a column alike, if most of the labels do."""
    down, across = matrix_names(X)
    if down is None or across is None or len(set(down)) < len(down):
        return []
    rows = set(down)
    shared = [name for name in across if name in rows and not name.isdecimal()]
    has_margins_only = rows <= set(shared) or set(across) <= set(shared)
    is_most = 2 * len(shared) > max(len(down), len(across))
    return shared if len(shared) > 1 and is_most and has_margins_only else []


def _starts_with_a_matrix(cells: Array) -> bool:
    rows, p = cells.shape
    # Among few columns, the first rows of a table of small numbers can be symmetric by chance.
    margins = _MOST_MARGINS if p > 4 else 0
    if not p <= rows <= p + margins:
        return False
    square = _completed(cells[:p])
    return bool((square.diagonal() > 0).all() and asymmetry(square) <= _LAST_DIGIT)


def _completed(square: Array) -> Array:
    """``square`` with an empty triangle mirrored, and with ones on an empty diagonal."""
    if np.isnan(square.diagonal()).all():
        square = np.where(np.eye(len(square)), 1.0, square)
    for side in square, square.T:
        is_empty = not (np.abs(np.triu(side, 1)) > 0).any()
        if is_empty:
            return np.tril(side) + np.tril(side, -1).T
    return square


def _differs_in_the_last_digit(square: Array) -> bool:
    largest = np.abs(square - square.T).max()
    if largest == 0 or asymmetry(square) > _LAST_DIGIT:
        return False
    decimals = round(-np.log10(largest))
    return bool(np.allclose(square, square.round(decimals), rtol=1e-12, atol=0))
