"""The structure matrix L: its checks, and its products with a few rows at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from gengm._support.arrays import Array, Indices, as_matrix
from gengm._support.errors import Refusal
from gengm._support.kernels import kernel, tuple_kernel
from gengm._support.linalg import scales


@dataclass(frozen=True, eq=False)
class Csr:
    """A symmetric sparse matrix as bare CSR arrays. ``*L`` hands them to a kernel."""

    indptr: Indices
    indices: Indices
    data: Array

    @classmethod
    def of(cls, matrix: Any) -> "Csr":
        """Take the arrays of a symmetric CSR or CSC matrix."""
        return cls(
            matrix.indptr.astype(np.intp), matrix.indices.astype(np.intp), matrix.data.copy()
        )

    def __iter__(self) -> Iterator[Any]:
        return iter((self.indptr, self.indices, self.data))

    @cached_property
    def diagonal(self) -> Array:
        """The diagonal."""
        return _diagonal(*self)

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
    i, j = _first_asymmetry(scales(np.abs(diagonal)), *rows)
    if i >= 0:
        raise Refusal(
            f"structure is not symmetric: entry ({i}, {j}) is {L[i, j]:.9g} and entry "
            f"({j}, {i}) is {L[j, i]:.9g}. For a difference operator D, pass D.T @ D."
        )
    if not _is_semidefinite(L, diagonal):
        raise Refusal(
            "structure is indefinite (it has a negative eigenvalue), so the problem is not "
            "convex. It must be positive semidefinite, as D.T @ D is for any D."
        )
    return rows


def _is_semidefinite(L: Any, diagonal: Array) -> bool:
    if (np.bincount(L.indices, np.abs(L.data), len(diagonal)) <= 2 * diagonal).all():
        return True  # Diagonally dominant.
    shift = 1e-12 * np.where(diagonal > 0, diagonal, diagonal.max())
    L = sparse.csc_array(L + sparse.diags_array(shift))
    try:  # Without pivoting, U's diagonal has the signs of the eigenvalues.
        lu = splu(L, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    except RuntimeError:
        return False
    return bool((lu.U.diagonal() > 0).all() and (lu.perm_r == lu.perm_c).all())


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
) -> tuple[int, int]:
    """The first entry that differs from its mirror image, or (−1, −1); indices are sorted."""
    cursor = indptr.copy()
    for i in range(len(scale)):
        for e in range(indptr[i], indptr[i + 1]):
            j = indices[e]
            while cursor[j] < indptr[j + 1] and indices[cursor[j]] < i:
                cursor[j] += 1
            found = cursor[j] < indptr[j + 1] and indices[cursor[j]] == i
            if abs(data[e] - (data[cursor[j]] if found else 0.0)) > 1e-10 * scale[i] * scale[j]:
                return i, j
    return -1, -1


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
