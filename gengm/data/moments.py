"""Predictors and responses, held as rows whose cross-products give the second moments."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from gengm._support.cached import cached
from gengm._support.errors import Refusal
from gengm._support.threads import one_thread
from gengm._support.types import Array, Indices
from gengm.data.arrays import as_matrix, as_symmetric
from gengm.data.labels import (
    Names,
    align,
    align_square,
    check_rows,
    column_names,
    matrix_names,
    quote,
)
from gengm.numerics import compensated
from gengm.numerics.linalg import ROUNDOFF, root, scales

# Up to this many columns, the moments of tall data cost only a few passes over the rows.
MAX_COMPRESSED_COLUMNS = 500
BLOCKS = 16  # Tall data are centred in this many blocks of rows, so that no copy of them is held.


@dataclass(frozen=True, eq=False)
class Data:
    """Rows ``X`` and ``Y`` with ``Sxx = XᵀX/n``, ``Syx = YᵀX/n`` and ``Syy = YᵀY/n + offset``.

    Only those moments matter, so the rows need not be the observations, nor ``n`` their number.
    Rows that stand in for the user's miss each moment by at most ``error`` times the norms of its
    two columns. ``offset`` is the part of a precomputed ``Syy`` that no rows carry.
    """

    X: Any
    Y: Array
    n: float
    offset: Array | float = 0.0
    x_names: Names = None
    y_names: Names = None
    error: float = 0.0
    moments: tuple[Array, Array, Array] | None = None  # Syy, Syx and Sxx, if they were given.
    is_compensated: bool = False
    bases: dict[Any, Any] = field(default_factory=dict, init=False)  # The last of `problem.free`.

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"bases": {}}

    @cached
    @one_thread()  # The same X must give the same bits.
    def _checksum(self) -> Array:
        """A weighted sum of each predictor, taken before anything else is computed from it."""
        return _probe(self.X.shape[0]) @ self.X

    def current(self) -> "Data":
        """These data, or new ones if ``X``, which belongs to the user, has changed in place."""
        if "_checksum" not in vars(self) or self.moments is not None:
            return self
        fresh = replace(self)
        if np.array_equal(fresh._checksum, self._checksum):
            return self
        as_matrix(self.X, "X", allow_sparse=True)
        return fresh

    @cached
    def Syy(self) -> Array:
        """Second moments of the responses, shape (q, q)."""
        return self.Y.T @ self.Y / self.n + self.offset if len(self.Y) else np.asarray(self.offset)

    @cached
    def Syx(self) -> Array:
        """Cross moments, shape (q, p)."""
        _ = self._checksum
        return (self.Y.T / self.n) @ self.X

    @cached
    def x_squares(self) -> Array:
        """The diagonal of ``Sxx``, shape (p,)."""
        X, _ = self.X, self._checksum
        squares = X.power(2).sum(axis=0) if sparse.issparse(X) else np.einsum("ij,ij->j", X, X)
        return squares / self.n

    @cached
    def x_scale(self) -> Array:
        """The root mean square of each predictor, or 1 where it is zero, shape (p,)."""
        return scales(self.x_squares)

    @cached
    def y_scale(self) -> Array:
        """The root mean square of each response, or 1 where it is zero, shape (q,)."""
        return scales(self.Syy.diagonal())

    @cached
    def y_norm(self) -> Array:
        """The root mean square of each response's rows, without the offset, shape (q,)."""
        return np.sqrt(np.einsum("ij,ij->j", self.Y, self.Y) / self.n)

    def repeated(self, times: int) -> "Data":
        """The same predictors, with so many copies of the responses side by side."""
        offset = np.kron(np.eye(times), self.offset) if np.ndim(self.offset) else self.offset
        data = replace(self, Y=np.tile(self.Y, times), offset=offset, y_names=None, moments=None)
        vars(data).update(_checksum=self._checksum, x_squares=self.x_squares)  # Cached properties.
        return data

    def take(self, columns: Indices) -> Any:
        """The chosen predictors, one in each row of a new matrix; sparse if ``X`` is."""
        if sparse.issparse(self.X):
            return self.X[:, columns].T
        return np.ascontiguousarray(self.X.T[columns])

    def product(self, left: Array, right: Any, start: Array | None = None) -> Array:
        """``start + left @ right``, in the arithmetic of these data."""
        if self.is_compensated:
            return compensated.product(left, dense(right), start)
        return left @ right if start is None else start + left @ right

    def gamma(self, terms: int) -> float:
        """The error of a `product` over so many ``terms``, as a share of their sizes' sum.

        A compensated product also errs by one rounding of its result.
        """
        return ((terms + 2) * ROUNDOFF) ** (1 + self.is_compensated)

    @cached
    def precise(self) -> "Data":
        """The same rows in compensated arithmetic."""
        return self if self.is_compensated else replace(self, is_compensated=True)

    @property
    def compact(self) -> "Data":
        """These data, `compressed` if they are tall and narrow."""
        return self.compressed if self._is_tall_and_narrow else self

    @property
    def _is_tall_and_narrow(self) -> bool:
        columns = self.X.shape[1] + self.Y.shape[1]
        return columns <= MAX_COMPRESSED_COLUMNS and len(self.Y) > 4 * columns

    @cached
    def compressed(self) -> "Data":
        """The same moments on dense rows, at most p + q of them if the data are tall."""
        X, Y, q = self.X, self.Y, self.Y.shape[1]
        if len(Y) <= 2 * (X.shape[1] + q) or self.is_compensated:
            return replace(self, X=dense(X))
        _ = self._checksum
        cross = Y.T @ X
        return self._with_products(np.block([[Y.T @ Y, cross], [cross.T, dense(X.T @ X)]]))

    def centred(self) -> "Data":
        """These dense rows less their means, in `compact` form."""
        X, Y = self.X, self.Y
        x_mean, y_mean = X.mean(axis=0), Y.mean(axis=0)
        if not self._is_tall_and_narrow:
            return replace(self, X=X - x_mean, Y=Y - y_mean)
        products = np.zeros((len(x_mean) + len(y_mean),) * 2)
        for x, y in zip(np.array_split(X, BLOCKS), np.array_split(Y, BLOCKS), strict=True):
            block = np.hstack([y - y_mean, x - x_mean])
            products += block.T @ block
        return self._with_products(products)

    def _with_products(self, products: Array) -> "Data":
        """Few rows that have these ``products`` of the columns of Y and X, summed over our rows."""
        rows, error = _rows_of(products)
        error += self.error + self.gamma(len(self.Y))
        q = self.Y.shape[1]
        return replace(self, X=np.asfortranarray(rows[:, q:]), Y=rows[:, :q].copy(), error=error)


def dense(matrix: Any) -> Array:
    """``matrix`` as a NumPy array."""
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def from_rows(X: Any, Y: Any) -> Data:
    """Check the observations ``X`` (n, p) and ``Y`` (n, q)."""
    if Y is None:
        raise Refusal("Y is missing. For a graph, use Problem.from_moments(covariance).")
    check_rows(X=X, Y=Y)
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
    x_names, y_names = matrix_names(Sxx)[1], matrix_names(Syy)[1]
    yy = as_symmetric(align_square(Syy, "Syy", y_names), "Syy")
    q = len(yy)
    if (negative := np.flatnonzero(yy.diagonal() < 0)).size:
        raise Refusal(f"Syy gives a negative variance to column {quote(y_names, negative)}.")
    if Syx is None and Sxx is None:
        none, empty = np.zeros((0, 0)), np.zeros((0, q))
        return Data(none, empty, 1.0, yy, None, y_names, moments=(yy, empty.T, none))
    if Syx is None or Sxx is None:
        raise Refusal("Give both Syx and Sxx, or neither for a model with no predictors.")
    xx = as_symmetric(align_square(Sxx, "Sxx", x_names), "Sxx")
    yx = as_matrix(np.atleast_2d(align(Syx, "Syx", y_names, x_names)), "Syx").copy()
    if yx.shape != (q, len(xx)):
        raise Refusal(f"Syx must have shape (q, p) = {(q, len(xx))}, but has {yx.shape}.")
    # Where the whole matrix is indefinite, rows carry a larger Syy and the offset takes it back.
    found = []
    for excess in (0.0, 1.0, 100.0):
        offset = np.diag(-excess * yy.diagonal())
        rows, error = _rows_of(np.block([[yy - offset, yx], [yx.T, xx]]))
        found.append((error * (1 + excess), error, offset, rows))
        if error <= 8 * ROUNDOFF * (q + len(xx) + 4):
            break
    _, error, offset, rows = min(found, key=lambda choice: choice[0])
    if not error <= 1e-11 + 2 * ROUNDOFF * len(rows):
        raise Refusal(
            "Sxx is not positive semidefinite, or Syx lies outside its range, so these are not the "
            "moments of any predictors. Compute them from the same complete rows, without rounding."
        )
    X, Y = np.asfortranarray(rows[:, q:]), rows[:, :q].copy()
    return Data(X, Y, 1.0, offset, x_names, y_names, error, (yy, yx, xx))


def _rows_of(joint: Array) -> tuple[Array, float]:
    """A root of ``joint``, and a bound on how far its moments are from it, as in `Data.error`."""
    rows, scale = root(joint), scales(np.abs(joint.diagonal()))
    missed = (np.abs(rows.T @ rows - joint) / np.outer(scale, scale)).max()
    return rows, float(missed) + ROUNDOFF * (len(rows) + 4)


def _probe(n: int) -> Array:
    """Weights for the checksum, with no pattern that a change to the rows would share."""
    return np.arange(1, n + 1) ** 2 * 0.6180339887498949 % 1 + 0.5
