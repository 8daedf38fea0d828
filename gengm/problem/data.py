"""Predictors and responses, held as rows whose cross-products give the second moments."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gengm._support.arrays import Array, Indices, as_matrix, as_symmetric
from gengm._support.errors import Refusal
from gengm._support.labels import Names, column_names, quote
from gengm._support.linalg import root, scales


@dataclass(frozen=True, eq=False)
class Data:
    """Rows ``X`` and ``Y`` with ``Sxx = XᵀX/n``, ``Syx = YᵀX/n`` and ``Syy = YᵀY/n + offset``.

    Only those moments matter, so the rows need not be the observations, nor ``n`` their number.
    ``offset`` is the part of a precomputed ``Syy`` that no rows carry.
    """

    X: Any
    Y: Array
    n: float
    offset: Array | float = 0.0
    x_names: Names = None
    y_names: Names = None

    @cached_property
    def Syy(self) -> Array:
        """Second moments of the responses, shape (q, q)."""
        return self.Y.T @ self.Y / self.n + self.offset

    @cached_property
    def Syx(self) -> Array:
        """Cross moments, shape (q, p)."""
        return (self.Y.T / self.n) @ self.X

    @cached_property
    def x_squares(self) -> Array:
        """The diagonal of ``Sxx``, shape (p,)."""
        if sparse.issparse(self.X):
            return self.X.power(2).sum(axis=0) / self.n
        return np.einsum("ij,ij->j", self.X, self.X) / self.n

    @cached_property
    def x_scale(self) -> Array:
        """The root mean square of each predictor, or 1 where it is zero, shape (p,)."""
        return scales(self.x_squares)

    @cached_property
    def y_scale(self) -> Array:
        """The root mean square of each response, or 1 where it is zero, shape (q,)."""
        return scales(self.Syy.diagonal())

    def take(self, columns: Indices) -> Any:
        """The chosen predictors, one in each row of a new matrix; sparse if ``X`` is."""
        if sparse.issparse(self.X):
            return self.X[:, columns].T
        return np.ascontiguousarray(self.X.T[columns])

    def compressed(self) -> "Data":
        """The same moments on dense rows, at most p + q of them if the data are tall."""
        X, Y = self.X, self.Y
        if len(Y) <= 2 * (X.shape[1] + Y.shape[1]):
            return replace(self, X=dense(X))
        cross = Y.T @ X
        rows = root(np.block([[Y.T @ Y, cross], [cross.T, dense(X.T @ X)]]))
        q = Y.shape[1]
        return replace(self, X=np.asfortranarray(rows[:, q:]), Y=rows[:, :q].copy())


def dense(matrix: Any) -> Array:
    """``matrix`` as a NumPy array."""
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def from_rows(X: Any, Y: Any) -> Data:
    """Check the observations ``X`` (n, p) and ``Y`` (n, q)."""
    x, y = as_matrix(X, "X", allow_sparse=True), as_matrix(Y, "Y")
    if x.shape[0] != len(y):
        raise Refusal(
            f"X has {x.shape[0]} rows and Y has {len(y)}, so row {min(x.shape[0], len(y))} "
            "(counting from 0) is missing from one of them. Both need one row per observation."
        )
    if y.size == 0:
        raise Refusal(f"Y needs at least one row and one column, but has shape {y.shape}.")
    x = sparse.csc_array(x) if sparse.issparse(x) else x
    return Data(x, np.array(y, order="C"), len(y), 0.0, column_names(X), column_names(Y))


def from_moments(Syy: Any, Syx: Any, Sxx: Any) -> Data:
    """Find rows with the given moments; ``Syx`` and ``Sxx`` are ``None`` for no predictors."""
    yy, y_names = as_symmetric(Syy, "Syy"), column_names(Syy)
    q = len(yy)
    if (negative := np.flatnonzero(yy.diagonal() < 0)).size:
        raise Refusal(f"Syy gives a negative variance to column {quote(y_names, negative)}.")
    if Syx is None and Sxx is None:
        return Data(np.zeros((0, 0)), np.zeros((0, q)), 1.0, yy, None, y_names)
    if Syx is None or Sxx is None:
        raise Refusal("Give both Syx and Sxx, or neither for a model with no predictors.")
    xx, yx = as_symmetric(Sxx, "Sxx"), as_matrix(np.atleast_2d(Syx), "Syx")
    if yx.shape != (q, len(xx)):
        raise Refusal(f"Syx must have shape (q, p) = {(q, len(xx))}, but has {yx.shape}.")
    # Where the whole matrix is indefinite, rows carry a larger Syy and the offset takes it back.
    for excess in (0.0, 1.0, 100.0):
        offset = np.diag(-excess * yy.diagonal())
        joint = np.block([[yy - offset, yx], [yx.T, xx]])
        rows, scale = root(joint), scales(joint.diagonal())
        if (np.abs(rows.T @ rows - joint) <= 1e-11 * np.outer(scale, scale)).all():
            X, Y = np.asfortranarray(rows[:, q:]), rows[:, :q].copy()
            return Data(X, Y, 1.0, offset, column_names(Sxx), y_names)
    raise Refusal(
        "Sxx is not positive semidefinite, or Syx lies outside its range, so these are not the "
        "moments of any predictors. Compute them from the same complete rows, without rounding."
    )
