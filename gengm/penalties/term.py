"""`Term`: a penalty with its weights and its shape settled, as solvers and proofs use it.

Every term has a value, and can join a compiled model. What more it can do, it says by deriving
from some of these:

    ProximalTerm   a proximal map                     for the splitting solver
    DualTerm       a dual in closed form              for a certificate with no conic solve
    SavedTerm      a dual that the checker knows too  for a saved proof with no compilation
    SparseTerm     columns that can be left at zero   for working sets and proved zeros

They are base classes, since `isinstance` on a `typing.Protocol` is too slow for a small solve.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from gengm._support.types import Array, Indices, Mask
from gengm.numerics.form import Form

# The arrays that stand for a term in a saved proof, by their names there.
Record = dict[str, Array | Indices | float]
# A slope is shrunk by this much more than it overshoots, which covers the rounding of the division.
_DIVISION = 1 + 1e-15


class Grip(NamedTuple):
    """The ``share`` of directions in which a term grows, and a typical ``rate`` of that growth."""

    share: float
    rate: float

    @classmethod
    def of(cls, weights: Array, size: float = 1.0) -> "Grip":
        """That of a norm which shares each of its ``weights`` among ``size`` entries."""
        counted = weights[(weights > 0) & (weights < np.inf)]
        rate = float(counted.mean() / size**0.5) if counted.size else 0.0
        return cls(float(np.mean(weights > 0)), rate)


class Term(ABC):
    """A convex function h of one matrix."""

    @abstractmethod
    def value(self, matrix: Array) -> float:
        """h, which is infinite where a constraint is broken."""

    @abstractmethod
    def form(self, shape: tuple[int, int]) -> Form | None:
        """h on the entries of a matrix, row by row; ``None`` if only CVXPY can compile it."""

    @property
    @abstractmethod
    def unpenalised(self) -> Mask | None:
        """The entries that h ignores, in one row or in all; ``None`` if there are none."""

    @property
    @abstractmethod
    def grip(self) -> Grip:
        """How firmly h holds the matrix."""


class ProximalTerm(Term):
    """A term with a proximal map."""

    # Whether the step may be an array, with one for each entry. Such a map suits any units.
    has_metric: ClassVar[bool] = False

    @abstractmethod
    def prox(self, matrix: Array, step: Array | float) -> Array:
        """The T that minimises ``h(T) + Σ (T − matrix)²/(2·step)``."""


class DualTerm(Term):
    """A term that answers the certificate's one question.

    Given the ``slope`` of the smooth part, known to within ``error`` in each entry, for which
    factors s is

        h(T) + ⟨diag(s)·slope, T⟩ ≥ −c   for every T?

    The cost c is zero, except under bounds: see `Entrywise.cost`. ``matrix`` is the candidate. It
    may guide the answer, which must hold whatever it is.
    """

    by_response: ClassVar[bool] = False  # Whether each row may have its own factor s.

    @abstractmethod
    def overshoot(self, slope: Array, error: Array, matrix: Array) -> Array:
        """For each row, the least ``1/s``. The slope along `free` directions counts as zero."""

    @property
    def is_sharp(self) -> bool:
        """Whether `overshoot` is exact far from 1 too."""
        return True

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
        return slope / np.maximum(overshoot * _DIVISION, 1.0)[:, None], 0.0


class SavedTerm(DualTerm):
    """A term whose dual the stand-alone checker knows, under the name ``kind``."""

    kind: ClassVar[str]

    @abstractmethod
    def record(self, slope: Array) -> Record:
        """The term, and the part ``slope`` of the witness that it holds."""


class SparseTerm(Term):
    """A term that sets whole columns to zero, and needs no other to hold its known zeros."""

    @property
    @abstractmethod
    def known_zeros(self) -> Mask:
        """The entries of infinite weight, in one row or in all."""

    @abstractmethod
    def restricted(self, columns: Indices) -> "SparseTerm | None":
        """h on these columns with the others at zero, or ``None`` if its bounds exclude zero."""

    @abstractmethod
    def pressure(self, slope: Array) -> Array:
        """For each column, a figure that is above 1 if it should enter."""

    @abstractmethod
    def leftover(self, rising: Array, falling: Array) -> tuple[Array, Array]:
        """What h cannot hold back of pulls up and down on zero entries."""


def each_alone(mask: Mask | None) -> Indices | None:
    """The directions of `DualTerm.free` in which each entry of ``mask`` moves by itself."""
    if mask is None or not mask.any():
        return None
    return np.where(mask, np.arange(mask.shape[1]), -1)


def where_zero(weights: Array) -> Mask | None:
    """The mask of zero ``weights``, or ``None`` if there are none."""
    return None if weights.all() else weights == 0
