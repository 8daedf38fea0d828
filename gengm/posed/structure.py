"""The structure matrix L: its checks, and its products with a few rows at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from gengm._support.cached import cached
from gengm._support.errors import Refusal
from gengm._support.kernels import kernel, tuple_kernel
from gengm._support.types import Array, Indices
from gengm.data.arrays import as_matrix
from gengm.numerics.linalg import EPS, scales
from gengm.numerics.normal import missed_by_root

# Shares of the diagonal to try adding to L. A matrix that needs more is refused.
SHIFTS = (4 * EPS, 1e-14, 1e-12)


@dataclass(frozen=True, eq=False)
class Csr:
    """A symmetric sparse matrix as bare CSR arrays. ``*L`` hands them to a kernel.

    It is proved positive semidefinite once its diagonal is raised by the share ``shift``.
    """

    indptr: Indices
    indices: Indices
    data: Array
    shift: float = 0.0
    is_indefinite: bool = False  # Whether that took more than rounding alone would explain.

    @classmethod
    def of(cls, matrix: Any) -> "Csr":
        """Take the arrays of a symmetric CSR or CSC matrix."""
        return cls(
            matrix.indptr.astype(np.intp), matrix.indices.astype(np.intp), matrix.data.copy()
        )

    def __iter__(self) -> Iterator[Any]:
        return iter((self.indptr, self.indices, self.data))

    @cached
    def diagonal(self) -> Array:
        """The diagonal."""
        return _diagonal(*self)

    @cached
    def majorant(self) -> Array:
        """A diagonal that lies above ``±|L|``, whatever the units of the columns."""
        return _majorant(np.sqrt(self.diagonal), *self)

    @cached
    def width(self) -> int:
        """The most entries in one row."""
        return int(np.diff(self.indptr).max(initial=0))

    def to_dense(self) -> Array:
        """The NumPy array."""
        matrix = np.zeros((len(self.indptr) - 1,) * 2)
        add_multiple_of(matrix, 1.0, *self)
        return matrix

    def to_sparse(self) -> Any:
        """The SciPy matrix that these arrays describe."""
        size = len(self.indptr) - 1
        return sparse.csr_array((self.data, self.indices, self.indptr), shape=(size, size))


def as_structure(structure: Any, p: int) -> Csr:
    """Check that ``structure`` is p×p, symmetric and semidefinite; ``None`` is the identity."""
    if structure is None:
        return Csr(np.arange(p + 1), np.arange(p), np.ones(p))
    L = as_matrix(structure, "structure", allow_sparse=True)
    if L.shape != (p, p):
        raise Refusal(
            f"structure has the wrong size: its shape is {L.shape}, and {p} predictors "
            f"need {(p, p)}."
        )
    if not (sparse.issparse(L) and L.has_canonical_format):
        L = sparse.csc_array(L, copy=True)
        L.sum_duplicates()
    rows = Csr.of(L)
    diagonal = rows.diagonal
    i, j, exact = _first_asymmetry(scales(np.abs(diagonal)), *rows)
    if i >= 0:
        raise Refusal(
            f"structure is not symmetric: entry ({i}, {j}) is {L[i, j]:.9g} and entry "
            f"({j}, {i}) is {L[j, i]:.9g}. For a difference operator D, pass D.T @ D."
        )
    if not exact:
        return as_structure((L + L.T) / 2, p)
    if (shift := _dominant(diagonal, *rows)) < np.inf:
        return replace(rows, shift=shift) if shift else rows
    if (diagonal >= 0).all() and not L[:, diagonal == 0].count_nonzero():
        for trial in SHIFTS:
            if (shift := _factorised(L, diagonal, trial)) < np.inf:
                return replace(rows, shift=shift, is_indefinite=trial == SHIFTS[-1])
    raise Refusal(
        "structure is indefinite (it has a negative eigenvalue), so the problem is not "
        "convex. It must be positive semidefinite, as D.T @ D is for any D."
    )


def _factorised(L: Any, diagonal: Array, trial: float) -> float:
    """The shift that a factorisation at the shift ``trial`` proves enough, if it succeeds."""
    raised = sparse.csc_array(L + sparse.diags_array(np.where(diagonal > 0, trial * diagonal, 1)))
    scale = sparse.diags_array(1 / np.sqrt(raised.diagonal()))
    return trial + missed_by_root(scale @ raised @ scale)


@kernel
def _dominant(diagonal: Array, indptr: Indices, indices: Indices, data: Array) -> float:
    """The shift that makes L diagonally dominant, or infinity if that is more than rounding."""
    shift = 0.0
    for j in range(len(diagonal)):
        total, coarse, row = 0.0, True, data[indptr[j] : indptr[j + 1]]
        for value in row:
            total += abs(value)
            coarse = coarse and abs(value) < 2**20 and value * 2**20 % 1 == 0
        slack = 0.0 if coarse and len(row) < 2**12 else EPS * len(row)  # Such a sum is exact.
        if total * (1 - slack) > 2 * diagonal[j]:
            return np.inf
        if total * (1 + slack) > 2 * diagonal[j]:
            shift = max(shift, 4 * slack)
    return shift


@kernel
def _majorant(scale: Array, indptr: Indices, indices: Indices, data: Array) -> Array:
    majorant = np.zeros(len(scale))
    for j in range(len(scale)):
        for e in range(indptr[j], indptr[j + 1]):
            if scale[indices[e]] > 0:
                majorant[j] += abs(data[e]) * scale[j] / scale[indices[e]]
    return majorant


@kernel
def _diagonal(indptr: Indices, indices: Indices, data: Array) -> Array:
    diagonal = np.zeros(len(indptr) - 1)
    for j in range(len(diagonal)):
        for e in range(indptr[j], indptr[j + 1]):
            if indices[e] == j:
                diagonal[j] = data[e]
    return diagonal


@kernel
def _first_asymmetry(
    scale: Array, indptr: Indices, indices: Indices, data: Array
) -> tuple[int, int, bool]:
    """The first entry far from its mirror image, or (−1, −1), and whether all match."""
    cursor, exact = indptr.copy(), True
    for i in range(len(scale)):
        for e in range(indptr[i], indptr[i + 1]):
            j = indices[e]
            while cursor[j] < indptr[j + 1] and indices[cursor[j]] < i:
                cursor[j] += 1
            found = cursor[j] < indptr[j + 1] and indices[cursor[j]] == i
            difference = abs(data[e] - (data[cursor[j]] if found else 0.0))
            if difference > 1e-10 * scale[i] * scale[j]:
                return i, j, False
            exact = exact and difference == 0
    return -1, -1, exact


@tuple_kernel
def restrict(
    columns: Indices, indptr: Indices, indices: Indices, data: Array
) -> tuple[Indices, Indices, Array]:
    """The CSR arrays of ``L[columns][:, columns]``."""
    position = np.zeros(len(indptr), np.intp)  # Counted from 1; 0 means left out.
    room = 0
    for k, j in enumerate(columns):
        position[j] = k + 1
        room += indptr[j + 1] - indptr[j]
    starts = np.zeros(len(columns) + 1, np.intp)
    kept, values, size = np.zeros(room, np.intp), np.zeros(room), 0
    for k, j in enumerate(columns):
        for e in range(indptr[j], indptr[j + 1]):
            if position[indices[e]]:
                kept[size], values[size] = position[indices[e]] - 1, data[e]
                size += 1
        starts[k + 1] = size
    return starts, kept[:size], values[:size]


@kernel
def add_product(
    out: Array, left: Array, rows: Indices, indptr: Indices, indices: Indices, data: Array
) -> None:
    """``out += left @ L[rows]``."""
    for i in range(len(left)):
        for k, j in enumerate(rows):
            for e in range(indptr[j], indptr[j + 1]):
                out[i, indices[e]] += left[i, k] * data[e]


@kernel
def add_multiple_of(M: Array, w: float, indptr: Indices, indices: Indices, data: Array) -> None:
    """``M += w·L``."""
    for j in range(len(M)):
        for e in range(indptr[j], indptr[j + 1]):
            M[j, indices[e]] += w * data[e]
