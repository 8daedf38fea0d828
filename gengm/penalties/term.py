"""`Term`: a penalty with its weights and its shape settled, as solvers and proofs use it."""

from typing import Any

import numpy as np

from gengm._support.types import Array, Indices, Mask
from gengm.numerics.form import Form


class Term:
    """A convex function h of one matrix.

    For the certificate it answers one question. Given the ``slope`` of the smooth part, known to
    within ``error`` in each entry, for which factors s and which cost c is

        h(T) + ⟨diag(s)·slope, T⟩ ≥ −c   for every T?

    ``matrix`` is the candidate. It may guide the answer, which must hold whatever it is.
    """

    kind = ""  # What a saved proof calls it, if the checker knows it.
    has_prox = True
    has_metric = False  # Whether `prox` takes a step for each entry, and so suits any units.
    has_dual = True
    is_sharp = True  # Whether `overshoot` is exact far from 1 too.
    by_response = False  # Whether each row may have its own factor s.
    keeps_zeros = False  # Whether the term itself holds an entry of infinite weight at zero.

    def value(self, matrix: Array) -> float:
        """h, which is infinite where a constraint is broken."""
        raise NotImplementedError

    def prox(self, matrix: Array, step: Any) -> Array:
        """The T that minimises ``h(T) + Σ (T − matrix)²/(2·step)``."""
        raise NotImplementedError

    def form(self, shape: tuple[int, int]) -> Form | None:
        """h on the entries of a matrix, row by row; ``None`` if only CVXPY can compile it."""
        raise NotImplementedError

    def overshoot(self, slope: Array, error: Array, matrix: Array) -> Array:
        """For each row, the least ``1/s``. The slope along `free` directions counts as zero."""
        raise NotImplementedError

    def cost(self, slope: Array, error: Array) -> float:
        """c for a slope that does not overshoot."""
        return 0.0

    def free(self, slope: Array, matrix: Array) -> Indices | None:
        """The directions along which no factor would do, so that the slope must be zero.

        Entries of a row that move together hold the same column number, and all others −1.
        """
        return each_alone(self.unpenalised)

    def admit(self, slope: Array, matrix: Array) -> tuple[Array, Array | float]:
        """A slope near ``slope`` that does not overshoot, and its rounding error."""
        if self.unpenalised is not None:
            slope = np.where(self.unpenalised, 0.0, slope)
        overshoot = self.overshoot(slope, np.zeros(slope.shape), matrix)
        return slope / np.maximum(overshoot * (1 + 1e-15), 1.0)[:, None], 0.0

    @property
    def unpenalised(self) -> Mask | None:
        """The entries that h ignores, in one row or in all; ``None`` if there are none."""
        return None

    @property
    def grip(self) -> tuple[float, float]:
        """The share of directions in which h grows, and a typical rate at which it does."""
        raise NotImplementedError

    def restricted(self, columns: Indices) -> "Term | None":
        """h on these columns with the others at zero, or ``None`` if that is no simpler."""
        return None

    def pressure(self, slope: Array) -> Array:
        """For each column of a term that can be restricted, a figure above 1 if it should enter."""
        raise NotImplementedError

    def leftover(self, rising: Array, falling: Array) -> tuple[Array, Array] | None:
        """What h cannot hold back of pulls up and down on zero entries; ``None`` if unknown."""
        return None

    def record(self, slope: Array) -> dict[str, Any]:
        """The term and its share of the witness, for a saved proof."""
        raise NotImplementedError


def each_alone(mask: Mask | None) -> Indices | None:
    """The directions of `Term.free` in which each entry of ``mask`` moves by itself."""
    return None if mask is None or not mask.any() else np.where(mask, np.arange(mask.shape[1]), -1)


def where_zero(weights: Array) -> Mask | None:
    """The mask of zero ``weights``, or ``None`` if there are none."""
    return None if weights.all() else weights == 0


def grip_of(weights: Array, size: float = 1.0) -> tuple[float, float]:
    """`Term.grip` for a norm that shares each of its ``weights`` among ``size`` entries."""
    counted = weights[(weights > 0) & (weights < np.inf)]
    return float(np.mean(weights > 0)), float(counted.mean() / size**0.5) if counted.size else 0.0
