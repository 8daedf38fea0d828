"""The unknowns of a Newton model, and what every search along its step shares."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from gengm._support.types import Array, Indices
from gengm.numerics.lasso import ActiveSet, decrease
from gengm.penalties.entrywise import Entrywise
from gengm.posed import Posed

# A step is taken once the objective falls by this share of what the model promised (Armijo).
SUFFICIENT = 0.01
# The lengths to try. At the last, a step moves only the last four digits.
LENGTHS = [0.5**halvings for halvings in range(40)]


class Unknowns(NamedTuple):
    """Numbers that a step may move, each with its ℓ1 weight and its bounds."""

    values: Array
    weights: Array
    lower: Array
    upper: Array

    def then(self, others: "Unknowns") -> "Unknowns":
        """These, followed by ``others``."""
        return Unknowns(*map(np.concatenate, zip(self, others, strict=True)))

    def best_move(self, model: ActiveSet, slope: Array) -> Array:
        """The move that minimises the ``model`` with this ``slope``, plus the ℓ1 terms."""
        return model.minimise(slope, self.weights, self.values, self.lower, self.upper)

    def promise(self, slope: Array, move: Array) -> float:
        """The change in the objective along ``move``, if it had no curvature."""
        return decrease(slope, self.weights, self.values, move)


@dataclass(frozen=True, eq=False)
class PrecisionEntries:
    """A move in A as ``dA = C·Δ·Cᵀ``, whose unknowns are the entries ``a ≤ b`` of Δ.

    Under a penalty C is the identity. With none, any C will do, and the right one keeps the model
    well conditioned however collinear the responses are.
    """

    a: Indices
    b: Indices
    C: Array
    twice: Array  # 2 for an unknown off the diagonal, which stands in Δ twice, and else 1.

    @classmethod
    def of(cls, a: Indices, b: Indices, C: Array) -> "PrecisionEntries":
        """The entries (a, b) in the frame ``C``."""
        return cls(a, b, C, np.where(a == b, 1.0, 2.0))

    def unknowns(self, A: Array, term: Entrywise) -> Unknowns:
        """Their values at ``A``, with their weights and bounds under ``term``."""
        weights, lower, upper = term.at(self.a, self.b)
        return Unknowns(A[self.a, self.b], weights * self.twice, lower, upper)

    def pick(self, slope: Array) -> Array:
        """A gradient in Δ, as one in the unknowns."""
        return slope[self.a, self.b] * self.twice

    def flatten(self, slope: Array) -> Array:
        """A gradient in A, as one in the unknowns."""
        return self.pick(self.C.T @ slope @ self.C)

    def matrix(self, move: Array) -> Array:
        """``dA`` for a ``move`` of the unknowns."""
        upper = np.zeros(self.C.shape)  # Δ is this plus its transpose.
        upper[self.a, self.b] = move * self.twice / 2
        half = self.C @ upper @ self.C.T
        return half + half.T


def movable(problem: Posed) -> tuple[Indices, Indices]:
    """The rows and columns of the upper triangle of A, or of nothing if A is known."""
    return _upper_triangle(0 if problem.precision.is_fixed else problem.q)


@cache
def _upper_triangle(q: int) -> tuple[Indices, Indices]:
    rows, columns = np.triu_indices(q)
    return rows, columns
