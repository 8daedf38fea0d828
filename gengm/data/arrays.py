"""Users' arrays and numbers as checked float64, with errors that point at the cell."""

from typing import Any

import numpy as np
from scipy import sparse

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.data.labels import Names, column_names, quote

# NumPy takes None for NaN, but not pandas' NA, which is known by name to spare the import.
_is_null = np.frompyfunc(lambda cell: type(cell).__name__ == "NAType", 1, 1)

_ROUNDING = 1e-6  # Single precision leaves a matrix this far from its transpose.


def as_matrix(
    values: Any, label: str, *, allow_sparse: bool = False, allow_missing: bool = False
) -> Any:
    """``values`` as a finite 2-D float64 array, copied only if its type must change.

    A vector becomes one column. Sparse input stays sparse, as CSR or CSC, if ``allow_sparse``,
    and is otherwise made dense. With ``allow_missing``, a missing value of any kind becomes NaN.
    ``label`` is what error messages call the argument.
    """
    names = column_names(values)
    if sparse.issparse(values) and allow_sparse:
        ready = values.format in ("csr", "csc") and values.dtype == np.float64 and values.ndim == 2
        matrix = values if ready else sparse.csc_array(values, dtype=np.float64)
    else:
        matrix = _as_floats(values.toarray() if sparse.issparse(values) else values, label, names)
    with np.errstate(over="ignore", invalid="ignore"):
        # A sum needs no n×p mask, and is not finite if any of its terms is not.
        sums = matrix.data if sparse.issparse(matrix) else np.ones(len(matrix)) @ matrix
        suspect = not np.isfinite(sums).all()
    if suspect:
        refused = np.isinf if allow_missing else lambda cells: ~np.isfinite(cells)
        cells = sparse.coo_array(matrix) if sparse.issparse(matrix) else None
        if cells is None:
            bad = np.argwhere(refused(matrix))[:1].tolist()
        else:
            bad = sorted(np.column_stack(cells.coords)[refused(cells.data)].tolist())
        for row, column in bad[:1]:
            found = "NaN" if np.isnan(matrix[row, column]) else "infinity"
            raise Refusal(
                f"{label} has {found} in row {row}, column {quote(names, [column])} "
                "(counting from 0). Drop that row or fill in the value."
            )
    return matrix


def _as_floats(values: Any, label: str, names: Names) -> Array:
    try:
        cells = np.asarray(values)
    except ValueError:
        raise Refusal(f"The rows of {label} differ in length.") from None
    if cells.ndim not in (1, 2):
        raise Refusal(f"{label} must be a vector or a matrix, but has shape {cells.shape}.")
    if cells.dtype.kind in "cmM":
        raise Refusal(f"{label} must hold real numbers, but its type is {cells.dtype}.")
    cells = cells[:, None] if cells.ndim == 1 else cells
    if cells.dtype == object:
        cells = np.where(_is_null(cells).astype(bool), np.nan, cells)
    try:
        return np.asarray(cells, dtype=np.float64)
    except (TypeError, ValueError):
        row, column = next(at for at, cell in np.ndenumerate(cells) if not _is_number(cell))
        is_text = names is not None and not any(map(_is_number, cells[:, column]))
        way_out = " If that column labels the rows, make it the index." if is_text else ""
        raise Refusal(
            f"{label} has {str(cells[row, column])!r} in row {row}, column "
            f"{quote(names, [column])} (counting from 0), where a number is needed.{way_out}"
        ) from None


def _is_number(cell: Any) -> bool:
    try:
        float(cell)
    except (TypeError, ValueError):
        return False
    return True


def asymmetry(matrix: Array) -> float:
    """The largest ``|M_ij − M_ji|`` in units of ``√|M_ii M_jj|``."""
    scale = np.sqrt(np.abs(matrix.diagonal()))
    scale[scale == 0] = 1.0
    return float((np.abs(matrix - matrix.T) / np.outer(scale, scale)).max(initial=0.0))


def is_symmetric(table: Any) -> bool:
    """Whether a table is a symmetric matrix, as no observations are."""
    if table.shape[0] != table.shape[1]:
        return False
    values = np.asarray(table)
    return asymmetry(values[:3, :3]) < _ROUNDING and asymmetry(values) < _ROUNDING


def as_symmetric(values: Any, label: str, size: int | None = None) -> Array:
    """``values`` as an exactly symmetric matrix; asymmetry beyond rounding is an error."""
    matrix = as_matrix(np.atleast_2d(values) if np.ndim(values) == 0 else values, label)
    size = len(matrix) if size is None else size
    if matrix.shape != (size, size):
        raise Refusal(f"{label} must have shape {(size, size)}, but has {matrix.shape}.")
    if asymmetry(matrix) > _ROUNDING:
        i, j = np.unravel_index(np.abs(matrix - matrix.T).argmax(), matrix.shape)
        raise Refusal(
            f"{label} is not symmetric: entry ({i}, {j}) is {matrix[i, j]:.9g} "
            f"and entry ({j}, {i}) is {matrix[j, i]:.9g}."
        )
    return (matrix + matrix.T) / 2
