"""Dual points: as a solver suggests one, as the bound uses it, and as a solution keeps it."""

from dataclasses import dataclass

import numpy as np

from gengm._support.types import Array, Indices
from gengm.posed import Block, Posed, Residual


@dataclass(frozen=True, eq=False)
class Dual:
    """The dual point ``Z = residual·diag(s)`` with ``U``, and the ``bound`` that they give.

    ``parts`` shares the residual's slope among the links' terms, and ``error`` bounds the rounding
    in that slope. Along the directions ``free``, the first part is zero.
    """

    residual: Residual
    s: Array
    U: Array
    bound: float
    parts: tuple[Array, ...] = ()
    error: Array | float = 0.0
    free: Indices | None = None
    of_log_det_A: float | None = None  # The error in the point's own logdet, if it came for free.

    @classmethod
    def none(cls, residual: Residual) -> "Dual":
        """The dual point that proves nothing."""
        q = len(residual.Et)
        return cls(residual, np.zeros(q), np.zeros((q, q)), -np.inf)


@dataclass(frozen=True, eq=False)
class Hint:
    """What a solver knows of the dual optimum. None of it is trusted."""

    residual: Residual | None = None
    parts: tuple[Array, ...] = ()
    U: Array | None = None
    is_early: bool = False  # The solver is sure that this point misses the tolerance.
    is_final: bool = False  # It expects this point to meet the tolerance, with these very parts.


NO_HINT = Hint()


@dataclass(frozen=True, eq=False)
class Witness:
    """A dual point in little memory: ``Z = (Ỹ − X̃B)·diag(s)``, with B zero off ``columns``."""

    columns: Indices
    Bt: Array
    w: float
    s: Array
    U: Array
    parts: tuple[Array, ...]

    @classmethod
    def of(cls, dual: Dual) -> "Witness":
        """Keep ``dual``. A single term's part is the slope itself, which B gives again."""
        residual, parts = dual.residual, dual.parts if len(dual.parts) > 1 else ()
        return cls(residual.block.columns, residual.Bt, residual.w, dual.s, dual.U, parts)

    @classmethod
    def none(cls, q: int) -> "Witness":
        """The witness that proves nothing."""
        return cls(np.arange(0), np.zeros((q, 0)), 0.0, np.zeros(q), np.zeros((q, q)), ())

    def hint(self, problem: Posed) -> Hint:
        """The witness as a suggestion to the certificate of ``problem``."""
        residual = Residual.of(Block.of(problem, self.columns), self.Bt, self.w)
        return Hint(residual, self.parts, self.U, is_final=True)
