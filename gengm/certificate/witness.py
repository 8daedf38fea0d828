"""Dual points: as a solver suggests one, as a bound uses it, and as a solution keeps it."""

from dataclasses import dataclass

import numpy as np

from gengm._support.types import Array, Indices
from gengm.compiled.model import Model
from gengm.numerics.cones import Cones
from gengm.numerics.equations import Equations
from gengm.numerics.linalg import EPS
from gengm.numerics.projections import NONNEGATIVE, NORM
from gengm.posed import Block, Posed, Residual


@dataclass(frozen=True, eq=False)
class Prices:
    """A solver's multipliers ``y`` for the rows of ``model``, and each likelihood's residual."""

    model: Model
    y: Array
    residuals: tuple[Residual, ...] = ()


@dataclass(frozen=True, eq=False)
class Hint:
    """What a solver knows of the dual optimum. None of it is trusted, but for ``bound``.

    The closed form reads ``residual``, the ``parts`` of its slope that each term holds, and ``U``.
    A compiled model reads ``prices``. Only a certificate gives a ``bound``.
    """

    residual: Residual | None = None
    parts: tuple[Array, ...] = ()
    U: Array | None = None
    prices: Prices | None = None
    bound: "Bound | None" = None
    is_early: bool = False  # The solver is sure that this point misses the tolerance.
    is_final: bool = False  # It expects this point to meet the tolerance, with these very parts.
    can_improve: bool = False  # If this point misses the tolerance, it will offer a better one.


NO_HINT = Hint()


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

    @property
    def shares(self) -> tuple[Array, ...]:
        """The parts, if there are several. A single one is the slope, which the residual gives."""
        return self.parts if len(self.parts) > 1 else ()


@dataclass(frozen=True, eq=False)
class Witness:
    """A `Dual` in little memory: ``Z = (Ỹ − X̃B)·diag(s)``, with B zero off ``columns``."""

    columns: Indices
    Bt: Array
    w: float
    s: Array
    U: Array
    parts: tuple[Array, ...]

    @classmethod
    def of(cls, dual: Dual) -> "Witness":
        """Keep ``dual``."""
        residual = dual.residual
        return cls(residual.block.columns, residual.Bt, residual.w, dual.s, dual.U, dual.shares)

    @classmethod
    def none(cls, q: int) -> "Witness":
        """The witness that proves nothing."""
        return cls(np.arange(0), np.zeros((q, 0)), 0.0, np.zeros(q), np.zeros((q, q)), ())

    def hint(self, problem: Posed) -> Hint:
        """The witness as a suggestion to the certificate of ``problem``."""
        residual = Residual.of(Block.of(problem, self.columns), self.Bt, self.w)
        return Hint(residual, self.parts, self.U, is_final=True)


@dataclass(frozen=True, eq=False)
class Move:
    """Directions ``C`` in which a group's B may move on ``columns``, by ``step`` in each response.

    ``slope`` is what a unit along each does to G, to within ``error``, and ``norms`` bound X̃C.
    """

    columns: Indices
    C: Array
    step: Array
    slope: Array
    error: Array
    norms: Array

    @property
    def count(self) -> int:
        """The number of its unknowns: one for each response and direction."""
        return len(self.step) * len(self.slope)


@dataclass(frozen=True, eq=False)
class Exact:
    """Exact multipliers of a compiled model lie within ``radius`` of ``y``.

    To show that, a checker settles the ``equations`` in ``y/size`` and in each group's ``moves``.
    """

    y: Array
    radius: Array
    size: Array
    moves: tuple[Move | None, ...]
    equations: Equations

    def room(self, cones: Cones) -> Array:
        """For each norm and bound, a ρ with ``g(s) + yᵀs ≥ ρ‖s‖``. It is zero for other cones."""
        longest = (1 + (cones.size + 4) * EPS) * cones.lengths(np.abs(self.y) + self.radius)
        of_bound = np.where(cones.kind == NONNEGATIVE, (self.y - self.radius)[cones.starts], 0.0)
        return np.maximum(np.where(cones.kind == NORM, cones.weight - longest, of_bound), 0.0)


@dataclass(frozen=True, eq=False)
class Bound:
    """No point of a compiled model lies below ``value``, by each group's witness and ``exact``.

    The bound of a relaxation in closed form needs no multipliers, and has none.
    """

    value: float
    witnesses: tuple[Witness, ...]
    exact: Exact | None = None
