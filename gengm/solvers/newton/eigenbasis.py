"""The Newton model in Ωyy once the links are eliminated, in the eigenvectors of R.

There the responses decouple: with ``a = QᵀΔQ``, row i adds ``a_iᵀ K_i a_i / 2`` to the model.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from gengm._support.cached import cached
from gengm._support.types import Array, Indices
from gengm.numerics.linalg import eigen
from gengm.posed import Point


@dataclass(frozen=True, eq=False)
class Eigenbasis:
    """``R = Y Q diag(r) Qᵀ Y`` with ``Y = diag(y)``, and the unknown entries of a move in A."""

    point: Point
    y: Array
    r: Array
    Q: Array
    moves: bool

    @classmethod
    def of(cls, point: Point, y: Array) -> "Eigenbasis":
        """Decompose in the units ``y``."""
        values, Q = eigen(point.A * y * y[:, None])
        return cls(
            point,
            y,
            1 / np.maximum(values, 1e-16 * values[-1]),
            Q,
            not point.problem.precision.is_fixed,
        )

    @cached
    def entries(self) -> tuple[Indices, Indices]:
        """The upper triangle, or nothing."""
        return upper_triangle(len(self.r) * self.moves)

    @cached
    def _frame(self) -> Array:
        """C in ``dA = C·Δ·Cᵀ``. With no penalty, Q keeps the model well conditioned."""
        free = self.point.problem.precision.penalty.is_nothing
        return self.Q / self.y[:, None] if free else np.eye(len(self.r))

    @cached
    def _twice(self) -> Array:
        return 2.0 - np.equal(*self.entries)

    @cached
    def rotation(self) -> Array:
        """``a`` for a unit of each unknown, shape (m, q, q)."""
        G, (a, b) = (self._frame.T * self.y) @ self.Q, self.entries
        half = G[a, :, None] * G[b, None, :] * (self._twice / 2)[:, None, None]
        return half + half.transpose(0, 2, 1)

    def hessian(self, K: Array) -> Array:
        """The model's second derivative in the unknowns, for blocks ``K`` of shape (q, q, q)."""
        S = self.rotation
        product = np.matmul(S.transpose(1, 0, 2), K).transpose(1, 0, 2) + S * np.outer(
            self.r, self.r
        )
        H = S.reshape(len(S), K[0].size) @ product.reshape(len(S), K[0].size).T
        return (H + H.T) / 2

    def flatten(self, slope: Array) -> Array:
        """A gradient in A, as one in the unknowns."""
        return (self._frame.T @ slope @ self._frame)[self.entries] * self._twice

    def limits(self) -> tuple[Array, Array, Array, Array]:
        """The unknowns' values, weights and bounds under an entrywise penalty."""
        weights, lower, upper = self.point.problem.precision.penalty.as_entrywise.at(*self.entries)
        return self.point.A[self.entries], weights * self._twice, lower, upper

    def matrix(self, move: Array) -> Array:
        """``dA`` for a ``move`` of the unknowns."""
        delta, (a, b) = np.zeros(self.Q.shape), self.entries
        delta[a, b] = delta[b, a] = move
        dA = self._frame @ delta @ self._frame.T
        return (dA + dA.T) / 2


@cache
def upper_triangle(q: int) -> tuple[Indices, Indices]:
    """The rows and columns of the entries on and above the diagonal."""
    rows, columns = np.triu_indices(q)
    return rows, columns
