"""The objective and its gradient at one point.

Symbols follow the manual: A = Ωyy, T = Ωyx, R = A⁻¹, B = −TᵀR, E = Y − XB, u = tr(R T L Tᵀ) and
w = ηβu^(β−1). A name that ends in ``t`` is transposed, so that it has one response in each row.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from gengm._support.arrays import Array, Indices, Mask
from gengm._support.kernels import kernel
from gengm._support.linalg import EPS, cholesky, inverse, log_det, root, scales
from gengm.problem.data import dense
from gengm.problem.structure import Csr, add_multiple_of, add_product, restrict

if TYPE_CHECKING:
    from gengm.problem.definition import Problem

# Rounding error allowed to one computed moment, relative to the scales of its two columns.
ROUNDING = 4 * EPS


@dataclass(frozen=True, eq=False)
class Block:
    """Some predictors of a problem, gathered once: all links outside them are zero."""

    problem: Problem
    columns: Indices
    Xt: Any
    L: Csr

    @classmethod
    def of(cls, problem: Problem, columns: Indices) -> Block:
        """Gather the sorted ``columns`` of ``problem``."""
        L = Csr(*restrict(columns, *problem.L))
        return cls(problem, columns, problem.data.take(columns), L)

    @cached_property
    def mu(self) -> Array:
        """The weights on the block, shape (q, k)."""
        mu, shape = self.problem.mu, (self.problem.q, len(self.columns))
        return np.full(shape, mu) if isinstance(mu, float) else mu.take(self.columns, axis=1)

    @cached_property
    def Sxx(self) -> Array:
        """The second moments of the block, shape (k, k)."""
        return dense(self.Xt @ self.Xt.T) / self.problem.data.n

    def moment(self, w: float) -> Array:
        """``M = Sxx + wL`` on the block, shape (k, k)."""
        M = self.Sxx.copy()
        add_multiple_of(M, w, *self.L)
        return M

    def times_L(self, Bt: Array) -> Array:
        """``Bt @ L`` within the block."""
        product = np.zeros(Bt.shape)
        if self.problem.eta > 0:
            add_product(product, Bt, np.arange(len(self.columns)), *self.L)
        return product


@dataclass(frozen=True, eq=False)
class Residual:
    """``E``, ``B`` and ``w``: all that the gradient and the dual bound depend on."""

    block: Block
    Et: Array
    Bt: Array
    w: float

    @classmethod
    def of_no_links(cls, problem: Problem, w: float) -> Residual:
        """The residual ``E = Y`` that ``B = 0`` leaves."""
        block = Block.of(problem, np.arange(0))
        return cls(block, problem.data.Y.T, np.zeros((problem.q, 0)), w)

    @cached_property
    def BtL(self) -> Array:
        """``BᵀL`` on the block."""
        return self.block.times_L(self.Bt)

    @cached_property
    def slope(self) -> Array:
        """The gradient in T, ``2(EᵀX/n − wBᵀL)``, shape (q, p). It costs one pass over X."""
        problem = self.block.problem
        data = problem.data
        slope = (self.Et * (2 / data.n)) @ data.X if self.Bt.size else 2 * data.Syx
        slope = np.ascontiguousarray(slope)
        if self.w > 0:
            add_product(slope, -2 * self.w * self.Bt, self.block.columns, *problem.L)
        return slope

    @cached_property
    def square(self) -> Array:
        """``EᵀE/n``."""
        return self.Et @ self.Et.T / self.block.problem.data.n

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        data = self.block.problem.data
        square = self.square + self.w * (self.BtL @ self.Bt.T) if self.w else self.square
        return square, self.Et @ data.Y / data.n

    def moment(self, s: Array | None = None) -> Array:
        """``W = ỸᵀZ + ZᵀỸ − ZᵀZ`` where Z is this residual, its responses scaled by ``s``.

        Unscaled, this is ``Syy − BᵀMB`` with ``M = Sxx + wL``.
        """
        s = np.ones(len(self.Et)) if s is None else s
        return _scaled_moment(*self._moments, s) + self.block.problem.data.offset

    def overshoot(self) -> Array:
        """For each response, the largest ``|slope|/mu`` among its penalised links."""
        return _overshoot(self.slope, self.block.problem.mu_rows)

    def refitted(self, free: Mask) -> Residual:
        """Regress each response on its ``free`` predictors, so that the slope there vanishes."""
        problem = self.block.problem
        columns = np.union1d(self.block.columns, np.flatnonzero(free.any(axis=0)))
        block = Block.of(problem, columns)
        Et, Bt, n = self.Et.copy(), np.zeros((problem.q, len(columns))), problem.data.n
        Bt[:, columns.searchsorted(self.block.columns)] = self.Bt
        patterns, group = np.unique(free[:, columns], axis=0, return_inverse=True)
        for number, pattern in enumerate(patterns):
            if not pattern.any():
                continue
            rows, at = np.flatnonzero(group.ravel() == number), np.flatnonzero(pattern)
            Xt = dense(block.Xt[at])
            stacked = Xt.T / np.sqrt(n)
            if self.w > 0:
                L = block.L.to_sparse()[at][:, at].toarray()
                stacked = np.vstack([stacked, np.sqrt(self.w) * root(L)])
            scale = scales((stacked**2).sum(axis=0))
            half = linalg.pinv(stacked / scale) / scale[:, None]  # half @ half.T inverts M.
            for _ in range(2):  # The second round removes the rounding error of the first.
                pull = Et[rows] @ Xt.T / n - self.w * block.times_L(Bt[rows])[:, at]
                change = pull @ half @ half.T
                Bt[np.ix_(rows, at)] += change
                Et[rows] -= change @ Xt
        return Residual(block, Et, Bt, self.w)


@dataclass(frozen=True, eq=False)
class Point:
    """A pair (A, T) with its objective. ``T`` holds the columns of ``residual.block`` only."""

    A: Array
    T: Array
    factor: Array
    residual: Residual
    u: float
    objective: float

    @classmethod
    def at(cls, block: Block, A: Array, T: Array) -> Point | None:
        """Evaluate the objective; ``None`` where it is infinite."""
        problem, data = block.problem, block.problem.data
        if (factor := cholesky(A)) is None:
            return None
        Bt = np.negative(lapack.dpotrs(factor, T, lower=1)[0] if T.size else T, order="C")
        Et = data.Y.T - Bt @ block.Xt if T.size else data.Y.T
        BtL = block.times_L(Bt)
        u, square = max(-float(np.vdot(T, BtL)), 0.0), Et @ Et.T / data.n
        objective = (
            -log_det(factor)
            + float(np.vdot(A, square + data.offset))
            + problem.prior(u)
            + weighted_l1(problem.lam_matrix, A)
            + weighted_l1(block.mu, T)
        )
        if not math.isfinite(objective):
            return None
        residual = Residual(block, Et, Bt, problem.effective_eta(u))
        vars(residual).update(BtL=BtL, square=square)  # Both are cached properties.
        return cls(A, T, factor, residual, u, objective)

    @classmethod
    def of(cls, problem: Problem, A: Array, T: Array) -> Point | None:
        """Evaluate the objective at a full q×p matrix ``T``; ``None`` where it is infinite."""
        columns = np.flatnonzero(T.any(axis=0))
        return cls.at(Block.of(problem, columns), A, T.take(columns, axis=1))

    @property
    def block(self) -> Block:
        """The predictors that ``T`` refers to."""
        return self.residual.block

    @property
    def problem(self) -> Problem:
        """The problem that was evaluated."""
        return self.residual.block.problem

    @cached_property
    def R(self) -> Array:
        """The residual covariance ``A⁻¹``."""
        return inverse(self.factor)

    @cached_property
    def slope_A(self) -> Array:
        """The gradient of the smooth part in A: ``Syy − R − BᵀMB``."""
        return self.residual.moment() - self.R

    @cached_property
    def rounding(self) -> float:
        """An allowance for the rounding error in ``objective``: the terms' sizes times ε."""
        problem, residual = self.problem, self.residual
        x_squares = problem.curvature(residual.w, self.block.columns)
        size = _size_of_terms(self.A, self.T, residual.Bt, problem.data.y_scale, x_squares)
        return ROUNDING * (size + abs(self.objective))

    @property
    def rate(self) -> float:
        """``F(cA, cT) = −logdet(cA) + c·rate``, wherever the prior is linear in c."""
        return self.objective + log_det(self.factor)

    def under(self, problem: Problem) -> Point:
        """This point in a problem that differs in ``mu`` alone, keeping the pass over X."""
        point = Point.at(replace(self.block, problem=problem), self.A, self.T)
        assert point is not None, "mu only grows infinite where the links are zero"
        if "slope" in vars(self.residual):
            vars(point.residual)["slope"] = self.residual.slope
        return point

    @property
    def n_links(self) -> int:
        """The number of nonzero links."""
        return int(np.count_nonzero(self.T))

    @cached_property
    def support(self) -> Indices:
        """The predictors with a nonzero link."""
        return self.block.columns[self.T.any(axis=0)]

    def links_on(self, columns: Indices) -> Array:
        """``T`` on the sorted ``columns``; links outside them are dropped."""
        T = np.zeros((len(self.T), len(columns)))
        _, ours, theirs = np.intersect1d(self.block.columns, columns, True, return_indices=True)
        T[:, theirs] = self.T[:, ours]
        return T

    def violation(self) -> Array:
        """How far each ``|slope|`` exceeds ``mu``, per unit of the link's scale, shape (q, p)."""
        problem = self.problem
        return _excess(self.residual.slope, problem.mu_rows, self.R, problem.data.x_scale)

    def most_violating(self, size: int) -> Indices:
        """A sorted working set: the support, filled up to ``size`` with the nearest to entering."""
        if size >= self.problem.p:
            return np.arange(self.problem.p)
        score = self.violation().max(axis=0)
        score[self.support] = np.inf
        return np.sort(np.argpartition(score, -size)[-size:])

    def full_links(self) -> Array:
        """``T`` as a q×p matrix."""
        T = np.zeros((self.problem.q, self.problem.p))
        T[:, self.block.columns] = self.T
        return T


@kernel
def weighted_l1(weights: Array, values: Array) -> float:
    """``Σ weights·|values|``, in which an infinite weight on a zero counts for nothing."""
    total = 0.0
    for at, value in np.ndenumerate(values):
        if value != 0:
            total += float(weights[at] * abs(value))
    return total


@kernel
def _scaled_moment(square: Array, cross: Array, s: Array) -> Array:
    W = np.empty(square.shape)
    for i in range(len(s)):
        for j in range(i + 1):
            W[i, j] = W[j, i] = s[i] * cross[i, j] + s[j] * cross[j, i] - s[i] * s[j] * square[i, j]
    return W


@kernel
def _overshoot(slope: Array, mu: Array) -> Array:
    largest = np.zeros(len(slope))
    for i in range(len(slope)):
        for j, weight in enumerate(mu[i % len(mu)]):
            if 0 < weight < np.inf and abs(slope[i, j]) > weight * largest[i]:
                largest[i] = abs(slope[i, j]) / weight
    return largest


@kernel
def _excess(slope: Array, mu: Array, R: Array, x_scale: Array) -> Array:
    excess = np.empty(slope.shape)
    for i in range(len(slope)):
        spread, weights = np.sqrt(R[i, i]), mu[i % len(mu)]
        for j in range(len(x_scale)):
            excess[i, j] = (abs(slope[i, j]) - weights[j]) / (spread * x_scale[j])
    return excess


@kernel
def _size_of_terms(A: Array, T: Array, Bt: Array, y: Array, x_squares: Array) -> float:
    """What the objective's terms would sum to if nothing cancelled."""
    size = 0.0
    for i in range(len(A)):
        links, fitted = 0.0, y[i]
        for k in range(len(x_squares)):
            links += abs(T[i, k]) * np.sqrt(x_squares[k])
            fitted += abs(Bt[i, k]) * np.sqrt(x_squares[k])
        size += links * fitted
        for j in range(len(A)):
            size += abs(A[i, j]) * y[i] * y[j]
    return size


def least_subgradient(values: Array, slope: Array, weights: Array) -> Array:
    """The smallest subgradient of a smooth part plus ``Σ weights·|values|``; 0 at an optimum."""
    at_zero = slope - np.clip(slope, -weights, weights)
    return np.where(values == 0, at_zero, slope + np.copysign(weights, values))
