"""The objective and its gradient at one point.

Symbols follow the manual: A = Ωyy, T = Ωyx, R = A⁻¹, B = −TᵀR, E = Y − XB, u = tr(R T L Tᵀ) and
w = ηβu^(β−1). A name that ends in ``t`` is transposed, so that it has one response in each row.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import lapack

from gengm._support.cached import cached
from gengm._support.kernels import kernel
from gengm._support.types import Array, Indices, Mask
from gengm.data.moments import dense
from gengm.numerics.linalg import EPS, cholesky, inverse, log_det
from gengm.penalties.total import Total
from gengm.posed.posed import Posed
from gengm.posed.structure import Csr, add_multiple_of, add_product, restrict

# Up to this many columns, a compensated product may take L as a dense matrix.
MAX_DENSE_STRUCTURE = 2000


@dataclass(frozen=True, eq=False)
class Block:
    """Some predictors of a problem, gathered once: all links outside them are zero."""

    problem: Posed
    columns: Indices
    Xt: Any
    L: Csr

    @classmethod
    def of(cls, problem: Posed, columns: Indices) -> Block:
        """Gather the sorted ``columns`` of ``problem``."""
        whole = len(columns) == problem.p
        L = problem.L if whole else Csr(*restrict(columns, *problem.L))
        return cls(problem, columns, problem.data.take(columns), L)

    @cached
    def links(self) -> Total | None:
        """The penalty on the block, or ``None`` if it cannot be cut down to it."""
        links = self.problem.links
        return links if len(self.columns) == self.problem.p else links.restricted(self.columns)

    @cached
    def Sxx(self) -> Array:
        """The second moments of the block, shape (k, k)."""
        return dense(self.Xt @ self.Xt.T) / self.problem.data.n

    def moment(self, w: float) -> Array:
        """``M = Sxx + wL`` on the block, shape (k, k)."""
        if not w:
            return self.Sxx
        M = self.Sxx.copy()
        add_multiple_of(M, w, *self.L)
        return M

    @property
    def compensates_L(self) -> bool:
        """Whether `times_L` is a compensated product."""
        return self.problem.data.is_compensated and len(self.columns) <= MAX_DENSE_STRUCTURE

    def times_L(self, Bt: Array) -> Array:
        """``Bt @ L`` within the block."""
        product = np.zeros(Bt.shape)
        if self.problem.eta > 0 and self.compensates_L:
            return self.problem.data.product(Bt, self.L.to_dense())
        if self.problem.eta > 0:
            add_product(product, Bt, np.arange(len(self.columns)), *self.L)
        return product

    def widen(self, matrix: Array) -> Array:
        """A matrix on the block's columns as one on all predictors."""
        full = np.zeros((len(matrix), self.problem.p))
        full[:, self.columns] = matrix
        return full

    def links_value(self, T: Array) -> float:
        """The links' penalty at ``T``, which holds the block's columns."""
        links = self.links
        return self.problem.links.value(self.widen(T)) if links is None else links.value(T)

    def penalty(self, A: Array, T: Array) -> float:
        """The two penalties. Where there is no closed form, a `Model` holds them instead."""
        problem = self.problem
        return self.links_value(T) + problem.precision.penalty.value(A) if problem.has_dual else 0.0


@dataclass(frozen=True, eq=False)
class Residual:
    """``E``, ``B`` and ``w``: all that the gradient and the dual bound depend on."""

    block: Block
    Et: Array
    Bt: Array
    w: float

    @classmethod
    def of(cls, block: Block, Bt: Array, w: float) -> Residual:
        """The residual that the coefficients ``Bt`` on ``block`` leave."""
        data = block.problem.data
        return cls(block, data.product(-Bt, block.Xt, data.Y.T) if Bt.size else data.Y.T, Bt, w)

    @classmethod
    def of_no_links(cls, problem: Posed, w: float) -> Residual:
        """The residual ``E = Y`` that ``B = 0`` leaves."""
        return cls.of(Block.of(problem, np.arange(0)), np.zeros((problem.q, 0)), w)

    @cached
    def BtL(self) -> Array:
        """``BᵀL`` on the block."""
        return self.block.times_L(self.Bt)

    @cached
    def pull(self) -> Array:
        """``EᵀX/n`` on the block."""
        data = self.block.problem.data
        return data.product(self.Et, self.block.Xt.T) / data.n

    @cached
    def slope(self) -> Array:
        """The gradient in T, ``2(EᵀX/n − wBᵀL)``, shape (q, p). It costs one pass over X."""
        block, problem = self.block, self.block.problem
        data = problem.data
        slope = (self.Et * (2 / data.n)) @ data.X if self.Bt.size else 2 * data.Syx
        slope = np.ascontiguousarray(slope)
        if self.w > 0:
            add_product(slope, -2 * self.w * self.Bt, block.columns, *problem.L)
        if data.is_compensated:
            slope[:, block.columns] = 2 * (self.pull - self.w * self.BtL)
        return slope

    @cached
    def square(self) -> Array:
        """``EᵀE/n``."""
        data = self.block.problem.data
        return data.product(self.Et, self.Et.T) / data.n

    @cached
    def energy(self) -> Array:
        """``EᵀE/n + w·BᵀLB``."""
        product = self.block.problem.data.product
        return self.square + self.w * product(self.BtL, self.Bt.T) if self.w else self.square

    @cached
    def cross(self) -> Array:
        """``EᵀY/n``."""
        data = self.block.problem.data
        return data.product(self.Et, data.Y) / data.n

    @cached
    def fitted(self) -> Array:
        """For each response, the size that ``Y − XB`` would have if nothing cancelled."""
        data = self.block.problem.data
        return data.y_norm + np.abs(self.Bt) @ np.sqrt(data.x_squares[self.block.columns])

    def moment(self, s: Array | None = None) -> Array:
        """``W = ỸᵀZ + ZᵀỸ − ZᵀZ`` where Z is this residual, its responses scaled by ``s``.

        Unscaled, this is ``Syy − BᵀMB`` with ``M = Sxx + wL``.
        """
        data = self.block.problem.data
        if not len(data.Y) and not self.w:
            return data.Syy
        of_rows, of_columns = (1.0, 1.0) if s is None else (s[:, None], s)
        half = of_rows * (self.cross - self.energy * (of_columns / 2))
        return half + half.T + data.offset


@dataclass(frozen=True, eq=False)
class Point:
    """A pair (A, T) with its objective. ``T`` holds the columns of ``residual.block`` only."""

    A: Array
    T: Array
    factor: Array
    residual: Residual
    u: float
    penalty: float
    objective: float

    @classmethod
    def at(cls, block: Block, A: Array, T: Array, penalty: float | None = None) -> Point | None:
        """Evaluate the objective; ``None`` where it is infinite.

        A caller that knows the ``penalty`` may give it, and that one may be infinite.
        """
        problem, data = block.problem, block.problem.data
        if (factor := cholesky(A)) is None:
            return None
        if penalty is None:
            penalty = block.penalty(A, T)
            if not math.isfinite(penalty):
                return None
        Bt = np.negative(lapack.dpotrs(factor, T, lower=1)[0] if T.size else T, order="C")
        Et = data.product(-Bt, block.Xt, data.Y.T) if T.size else data.Y.T
        BtL = block.times_L(Bt)
        u = max(-inner(np.ascontiguousarray(T), BtL), 0.0)
        residual = Residual(block, Et, Bt, problem.effective_eta(u))
        vars(residual)["BtL"] = BtL  # A cached property.
        moment = residual.square + data.offset if len(data.Y) else data.Syy
        smooth = inner(np.ascontiguousarray(A), moment) + problem.prior(u) - log_det(factor)
        if not math.isfinite(smooth):
            return None
        return cls(A, T, factor, residual, u, penalty, smooth + penalty)

    @classmethod
    def of(cls, problem: Posed, A: Array, T: Array, penalty: float | None = None) -> Point | None:
        """As `at`, for a full q×p matrix ``T``."""
        columns = np.flatnonzero(T.any(axis=0))
        return cls.at(Block.of(problem, columns), A, T.take(columns, axis=1), penalty)

    @property
    def block(self) -> Block:
        """The predictors that ``T`` refers to."""
        return self.residual.block

    @property
    def problem(self) -> Posed:
        """The problem that was evaluated."""
        return self.residual.block.problem

    @cached
    def R(self) -> Array:
        """The residual covariance ``A⁻¹``."""
        return inverse(self.factor)

    @cached
    def slope_A(self) -> Array:
        """The gradient of the smooth part in A: ``Syy − R − BᵀMB``."""
        return self.residual.moment() - self.R

    @cached
    def noise(self) -> float:
        """The usual rounding error in ``objective``, for solvers. Proofs use a bound instead."""
        problem, residual = self.problem, self.residual
        x, y = np.sqrt(problem.curvature(residual.w, self.block.columns)), problem.data.y_scale
        size = (np.abs(self.T) @ x) @ (y + np.abs(residual.Bt) @ x) + y @ np.abs(self.A) @ y
        return 4 * EPS * (float(size) + abs(self.objective))

    def accepts(self, other: Point, change: float) -> bool:
        """Whether ``other`` has at most this objective plus ``change``, up to the noise."""
        excess = other.objective - self.objective - change
        return excess <= 0 or excess <= self.noise

    def without(self, links: Mask) -> Point:
        """This point with some ``links`` of ``T`` at zero, unless that is worse."""
        if not self.T[links].any():
            return self
        fewer = Point.at(self.block, self.A, np.where(links, 0.0, self.T))
        return fewer if fewer is not None and self.accepts(fewer, 0.0) else self

    def under(self, problem: Posed, penalty: float | None = None) -> Point:
        """This point in another problem. A mere change of penalty keeps the pass over X."""
        old = self.problem
        same = problem.data is old.data and problem.L is old.L
        block = (
            replace(self.block, problem=problem) if same else Block.of(problem, self.block.columns)
        )
        point = Point.at(block, self.A, self.T, penalty) or Point.at(block, self.A, self.T, np.inf)
        assert point is not None, "the precision is positive definite"
        if same and point.residual.w == self.residual.w and "slope" in vars(self.residual):
            vars(point.residual)["slope"] = self.residual.slope
        return point

    @property
    def n_links(self) -> int:
        """The number of nonzero links."""
        return int(np.count_nonzero(self.T))

    @cached
    def support(self) -> Indices:
        """The predictors with a nonzero link."""
        return self.block.columns[self.T.any(axis=0)]

    def links_on(self, columns: Indices) -> Array:
        """``T`` on the sorted ``columns``; links outside them are dropped."""
        return regather(self.T, self.block.columns, columns)

    def matrices(self) -> list[tuple[Array, Array]]:
        """Ωyy and Ωyx, as the one group of a model."""
        return [(self.A, self.full_links())]

    def full_links(self) -> Array:
        """``T`` as a q×p matrix."""
        return self.block.widen(self.T)


def regather(matrix: Array, old: Indices, new: Indices) -> Array:
    """A matrix on the sorted columns ``old``, as one on ``new``."""
    result = np.zeros((len(matrix), len(new)))
    if len(new):
        at = new.searchsorted(old)
        shared = new.take(at, mode="clip") == old
        result[:, at[shared]] = matrix[:, shared]
    return result


@kernel
def inner(left: Array, right: Array) -> float:
    """``⟨left, right⟩``, summed row by row so that its rounding grows with the sides only."""
    total = 0.0
    for i in range(len(left)):
        part = 0.0
        for j in range(left.shape[1]):
            part += left[i, j] * right[i, j]
        total += part
    return total
