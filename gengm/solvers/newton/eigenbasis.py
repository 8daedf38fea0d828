"""The Newton model in Ωyy once the links are eliminated, in the eigenvectors of R.

There the responses decouple: with ``a = QᵀΔQ``, row i adds ``a_iᵀ K_i a_i / 2`` to the model.
"""

from dataclasses import dataclass

import numpy as np

from gengm._support.cached import cached
from gengm._support.types import Array
from gengm.numerics.linalg import eigen
from gengm.posed import Posed
from gengm.solvers.newton.unknowns import PrecisionEntries, Unknowns, movable

# An eigenvalue below this share of the largest is only rounding, and may even be negative.
LEAST_EIGENVALUE = 1e-16


@dataclass(frozen=True, eq=False)
class Eigenbasis:
    """``A⁻¹ = Y Q diag(r) Qᵀ Y`` with ``Y = diag(y)``, and the unknown entries of a move in A."""

    problem: Posed
    A: Array
    y: Array
    r: Array
    Q: Array

    @classmethod
    def of(cls, problem: Posed, A: Array, y: Array) -> "Eigenbasis":
        """Decompose ``A`` in the units ``y``."""
        values, Q = eigen(A * y * y[:, None])
        r = 1 / np.maximum(values, LEAST_EIGENVALUE * values[-1])
        return cls(problem, A, y, r, Q)

    @cached
    def entries(self) -> PrecisionEntries:
        """All that can move. With no penalty, they are taken in the eigenvectors."""
        is_free = self.problem.precision.penalty.is_nothing
        C = self.Q / self.y[:, None] if is_free else np.eye(len(self.r))
        return PrecisionEntries.of(*movable(self.problem), C)

    def unknowns(self) -> Unknowns:
        """Those entries at ``A``."""
        return self.entries.unknowns(self.A, self.problem.precision.penalty.as_entrywise)

    @cached
    def rotation(self) -> Array:
        """``a`` for a unit of each unknown, shape (m, q, q)."""
        entries = self.entries
        G = (entries.C.T * self.y) @ self.Q
        half = G[entries.a, :, None] * G[entries.b, None, :] * (entries.twice / 2)[:, None, None]
        return half + half.transpose(0, 2, 1)

    def hessian(self, K: Array) -> Array:
        """The model's second derivative in the unknowns, for blocks ``K`` of shape (q, q, q)."""
        S = self.rotation
        of_links = np.matmul(S.transpose(1, 0, 2), K).transpose(1, 0, 2)
        of_log_det = S * np.outer(self.r, self.r)
        flat = len(S), K[0].size
        H = S.reshape(flat) @ (of_links + of_log_det).reshape(flat).T
        return (H + H.T) / 2
