"""A lower bound for any CVXPY terms.

Let h be all that is not smooth, in conic form: the least ``cᵀx + d`` with ``b − Mx`` in a cone K,
where x holds A, T and further variables. Any y in the dual cone gives the minorant

    h ≥ (c + Mᵀy)ᵀx + d − bᵀy.

It completes the certificate if its slope is −2ZᵀX̃ on T and zero on the further variables. Its
slope on A is then U. A solver only suggests y: the equalities and the cone are checked here.
"""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from gengm._support.types import Array, Indices
from gengm.certificate.bound import complete
from gengm.certificate.rounding import Rounding
from gengm.certificate.witness import Dual
from gengm.conic.backend import TIGHT, quietly
from gengm.conic.cones import DualCone
from gengm.conic.terms import Terms
from gengm.numerics.linalg import EPS, root, scales
from gengm.problem import Block, Point, Residual
from gengm.problem.point import regather

# Weights of the proximal term, on unit scale. Which gives the best bound varies with the model.
PULLS = (1e-4, 1e-6, 1e-2, 1e-8, 1.0)
# An equality or a cone counts as met within this many roundings of the terms' sizes.
ROUNDINGS = 64
# A multiplier in the middle of its range is taken for zero below this share of the costs.
IDLE = 1e-7
# The curvature that pins an entry at zero.
PIN = 1e8


class Nonsmooth:
    """The program that minimises ``cost`` under ``constraints``. CVXPY compiles it once."""

    def __init__(self, terms: Terms, cost: Any, constraints: list[Any]) -> None:
        self.terms, self.upper = terms, np.triu_indices(len(terms.y))
        entries = [terms.A[self.upper]] if isinstance(terms.A, cp.Variable) else []
        self.count_A = sum(part.size for part in entries)
        entries += [cp.vec(terms.T, order="C")] if isinstance(terms.T, cp.Variable) else []
        self.x = cp.Variable(max(sum(part.size for part in entries), 1))
        # CVXPY rewrites variables that have attributes, so a plain one marks where A and T lie.
        marker = self.x == (cp.hstack(entries) if entries else 0)
        self.program = cp.Problem(cp.Minimize(cost), [marker, *constraints])


@dataclass(frozen=True, eq=False)
class _System:
    """The equalities ``Mᵀy = target`` on some columns, where y may end in a change to Z."""

    M: Any
    interior: Array | None

    @cached_property
    def _factor(self) -> Any:
        normal = sparse.csc_array(self.M.T @ self.M)
        return splu(
            normal + sparse.diags_array(1e-13 * normal.diagonal() + 1e-300),
            "MMD_AT_PLUS_A",
            diag_pivot_thresh=0,
        )

    def project(self, y: Array, target: Array) -> Array:
        for _ in range(4):
            y = y + self.M @ self._factor.solve(target - self.M.T @ y)
        return y


class Minorant:
    """The best bound found so far for one setting of a `Nonsmooth` program's parameters."""

    def __init__(self, nonsmooth: Nonsmooth, goal: float) -> None:
        self._h, self._goal, self._best = nonsmooth, goal, None
        self._tried: list[Residual] = []
        self._systems: dict[float | None, _System] = {}
        self._data, chain, inverse = nonsmooth.program.get_problem_data(
            cp.CLARABEL, solver_opts={"use_quad_obj": False}
        )
        self._solver, self._d = chain.solver, float(inverse[-1][cp.settings.OFFSET])
        # A linear constraint may carry any factor, such as the data's units. Take it out.
        M, dims = sparse.csr_array(self._data["A"]), self._data["dims"]
        factor = scales(M.power(2).sum(axis=1))
        factor[dims.zero + dims.nonneg :] = 1.0
        self._c, self._b = self._data["c"], self._data["b"] / factor
        self._M = sparse.csc_array(M / factor[:, None])
        self._data = self._data | {"A": self._M, "b": self._b}
        self._cone = DualCone(dims)
        first = self._data[cp.settings.PARAM_PROB].var_id_to_col[nonsmooth.x.id]
        self._of_A = first + np.arange(nonsmooth.count_A)
        links = nonsmooth.terms.T.size * isinstance(nonsmooth.terms.T, cp.Variable)
        self._of_T = first + nonsmooth.count_A + np.arange(links)

    def dual(self, point: Point, residual: Residual) -> Dual:
        """The best dual point so far, after trying ``residual``."""
        best: Dual = self._best or Dual.none(residual)
        if not any(residual is tried for tried in self._tried):
            self._tried = [*self._tried[-3:], residual]
            for pull in PULLS:
                if point.objective - best.bound <= self._goal / 2:
                    break
                best = max(best, self._attempt(point, residual, pull), key=lambda dual: dual.bound)
        self._best = best  # type: ignore[assignment]
        return best

    def step(self, point: Point, residual: Residual, pull: float) -> tuple[Array, Array]:
        """One proximal step from ``point``: the new x, and the multipliers y."""
        own, unit = np.r_[self._of_A, self._of_T], _unit(point)
        P = sparse.csc_array((np.full(len(own), pull), (own, own)), shape=(len(self._c),) * 2)
        slope = (self._c + self._slope(residual, point)) / unit
        x, y = self._solve(P=P, c=slope - pull * self._vector(point))
        return x, unit * y

    def newton_step(self, point: Point, entries: list[Indices], H: Array) -> tuple[Array, Array]:
        """Minimise h plus the model with Hessian ``H``, with all but ``entries`` pinned at zero.

        They are the rows and columns of some links, and then of some upper entries of A.
        """
        terms, (rows, at, a, b) = self._h.terms, entries
        q, p = terms.yx.shape
        of_T = self._of_T[rows * p + at] if len(self._of_T) else rows[:0]
        loose = np.r_[of_T, self._of_A[a * q - a * (a + 1) // 2 + b]]
        scale = np.r_[terms.yx[rows, at], terms.yy[a, b]] * np.sqrt(_unit(point))
        last = slice(len(H) - len(loose), None)
        H = (H / np.outer(scale, scale))[last, last] * point.problem.settings.has_smooth_part
        pinned = np.setdiff1d(np.r_[self._of_A, self._of_T], loose)
        i, j = np.indices(H.shape).reshape(2, -1)
        where = np.r_[loose[i], pinned], np.r_[loose[j], pinned]
        P = sparse.csc_array(
            (np.r_[H.ravel(), np.full(len(pinned), PIN)], where), (len(self._c),) * 2
        )
        # The model is taken at the point with its pinned entries at zero, and solved for the move.
        start = self._vector(point)
        start[pinned] = 0.0
        base = Point.of(point.problem, *self.matrices(start, point), 0.0) or point
        slope = (self._c + self._slope(base.residual, base)) / _unit(point)
        move = self._solve(P=P, c=slope, b=self._b - self._M @ start)[0]
        return self.matrices(start + move, point)

    def _vector(self, point: Point) -> Array:
        terms, x = self._h.terms, np.zeros(len(self._c))
        x[self._of_A] = (point.A * terms.yy)[self._h.upper][: len(self._of_A)]
        x[self._of_T] = (point.full_links() * terms.yx).ravel()[: len(self._of_T)]
        return x

    def matrices(self, x: Array, point: Point) -> tuple[Array, Array]:
        """The precision and the links in ``x``, or those of ``point`` where they are fixed."""
        terms = self._h.terms
        A = self._symmetric(x[self._of_A]) / terms.yy if len(self._of_A) else point.A
        T = (
            x[self._of_T].reshape(terms.yx.shape) / terms.yx
            if len(self._of_T)
            else point.full_links()
        )
        return A, T

    def _solve(self, **changes: Any) -> tuple[Array, Array]:
        with quietly():
            raw = self._solver.solve_via_data(self._data | changes, False, False, dict(TIGHT))
        return np.nan_to_num(raw.x), np.nan_to_num(raw.z)

    def _symmetric(self, upper: Array) -> Array:
        matrix = np.zeros((len(self._h.terms.y),) * 2)
        matrix[self._h.upper] = matrix.T[self._h.upper] = upper
        return matrix

    def _slope(self, residual: Residual, point: Point) -> Array:
        """The gradient of the smooth part in x."""
        terms, slope = self._h.terms, np.zeros(len(self._c))
        if point.problem.settings.has_smooth_part:
            of_A = (residual.moment() - point.R) / terms.yy * (2 - np.eye(len(terms.y)))
            slope[self._of_A] = of_A[self._h.upper][: len(self._of_A)]
            slope[self._of_T] = (residual.slope / terms.yx).ravel()[: len(self._of_T)]
        return slope

    def _bound_columns(self, point: Point) -> Indices:
        """The columns on which the slopes must cancel. The logdet takes any slope on A."""
        everything = np.arange(len(self._c))
        smooth = point.problem.settings.has_smooth_part
        return np.setdiff1d(everything, self._of_A) if smooth else everything

    def _system(self, point: Point, w: float | None) -> _System:
        """The equalities and a point well inside the cone. Given ``w``, Z may change too."""
        if w not in self._systems:
            at, M, changes = self._bound_columns(point), self._M, {}
            unit = _unit(point)
            if w is not None:
                extra = sparse.kron(
                    sparse.eye_array(point.problem.q), self._root(point, w), format="coo"
                )
                extra = sparse.csc_array(
                    (extra.data, (extra.row, self._of_T[extra.col])), (extra.shape[0], M.shape[1])
                )
                M = sparse.vstack([extra, M], format="csc")
                changes["dims"] = _more_zeros(self._data["dims"], extra.shape[0])
            # With b = 0 every feasible y is optimal, and an interior-point method ends among them.
            b = np.zeros(M.shape[0])
            y = unit * self._solve(c=self._c[at] / unit, A=M[:, at], b=b, **changes)[1]
            system = _System(M[:, at], None)
            y, extra_rows = system.project(y, -self._c[at]), M.shape[0] - len(self._b)
            if self._meets(system.M, y, -self._c[at]) and self._cone.holds(
                y[extra_rows:], _slack(y)
            ):
                system = _System(system.M, y)
            self._systems[w] = system
        return self._systems[w]

    def _drop_idle_rows(self, point: Point) -> bool:
        """Drop the inequalities whose multiplier can only be zero, and say whether there were any.

        They leave the cone no interior, as in the sum of all the largest entries. Dropping a
        constraint can only lower h, so the bound holds even if one is misjudged.
        """
        dims, further = self._data["dims"], np.ones(len(self._c), dtype=bool)
        further[self._of_A] = further[self._of_T] = False
        c, M = self._c[further] / _unit(point), self._M[:, further]
        y, rows = self._solve(c=c, A=M, b=np.zeros(len(self._b)))[1], np.arange(len(self._b))
        idle = (rows >= dims.zero) & (rows < dims.zero + dims.nonneg) & (y < IDLE * np.abs(c).max())
        if not idle.any():
            return False
        dims = copy(dims)
        dims.nonneg -= int(idle.sum())
        self._M, self._b = self._M[~idle], self._b[~idle]
        self._data = self._data | {"A": self._M, "b": self._b, "dims": dims}
        self._cone, self._systems = DualCone(dims), {}
        return True

    def _root(self, point: Point, w: float) -> Array:
        """F with ``FᵀF = M`` on unit scale. It is small, so that a projection prefers to move y."""
        x = self._h.terms.x
        return 1e-3 * root(Block.of(point.problem, np.arange(len(x))).moment(w) / np.outer(x, x))

    @staticmethod
    def _meets(M: Any, y: Array, target: Array) -> bool:
        size = (abs(M).T @ np.abs(y) + np.abs(target)).max(initial=0.0)
        return bool(np.abs(M.T @ y - target).max(initial=0.0) <= ROUNDINGS * EPS * size)

    def _attempt(self, point: Point, residual: Residual, pull: float) -> Dual:
        x, y = self.step(point, residual, pull)
        system, at = self._system(point, None), self._bound_columns(point)
        target = -(self._c + self._slope(residual, point))[at]
        if system.interior is None or not self._meets(system.M, system.project(y, target), target):
            if not len(self._of_T) or not point.problem.settings.has_smooth_part:
                return Dual.none(residual)
            system = self._system(point, residual.w)  # h alone leaves some links free.
        if system.interior is None:
            again = self._drop_idle_rows(point)
            return self._attempt(point, residual, pull) if again else Dual.none(residual)
        extra = system.M.shape[0] - len(y)
        y = system.project(np.r_[np.zeros(extra), y], target)
        low, share = 1e-16, 0.999
        while share > 1.1 * low:  # The least share of the interior point that brings y inside.
            middle = np.sqrt(low * share)
            mixed = y + middle * (system.interior - y)
            low, share = (
                (low, middle) if self._cone.holds(mixed[extra:], _slack(y)) else (middle, share)
            )
        y = y + share * (system.interior - y)
        if not self._cone.holds(y[extra:], _slack(y)) or not self._meets(
            system.M, y, target + share * (-self._c[at] - target)
        ):
            return Dual.none(residual)
        if extra:
            residual = self._moved(point, residual, y[:extra] / (1 - share))
        return self._dual(point, residual, 1 - share, y[extra:], x)

    def _moved(self, point: Point, residual: Residual, z: Array) -> Residual:
        """The residual whose slope on unit scale is larger by ``zF``."""
        problem, terms = point.problem, self._h.terms
        F, everyone = self._root(point, residual.w), np.arange(problem.p)
        change = np.linalg.lstsq(F, z.reshape(problem.q, -1).T)[0].T * (-1e-6 / 2)
        Bt = regather(residual.Bt, residual.block.columns, everyone)
        return Residual.of(
            Block.of(problem, everyone), Bt + terms.y[:, None] * change / terms.x, residual.w
        )

    def _dual(self, point: Point, residual: Residual, s: float, y: Array, x: Array) -> Dual:
        terms, q, rounding = self._h.terms, point.problem.q, Rounding(residual)
        slope, at = self._c + self._M.T @ y, self._bound_columns(point)
        # What rounding leaves of the equalities is charged at ten times the size of the solution.
        left = np.abs(slope + s * self._slope(residual, point)) + _slack(y) * abs(self._M).sum(
            axis=0
        )
        reach = 10 * (np.abs(x) + np.abs(x[at]).mean())
        bound = self._d - self._b @ y - left[at] @ reach[at] - _slack(y) * np.abs(self._b).sum()
        bound -= 4 * EPS * abs(self._d)
        dual = Dual(residual, np.full(q, s), np.zeros((q, q)), bound)
        if not point.problem.settings.has_smooth_part:
            return dual
        T = point.full_links()
        if not len(self._of_T):  # The links are fixed, so their slope only adds a constant.
            bound += s * np.vdot(residual.slope, T)
        bound -= 2 * np.vdot(rounding.of_slope(False), np.abs(T))
        U: Array
        if len(self._of_A):
            U = self._symmetric(slope[self._of_A]) * terms.yy / (2 - np.eye(q))
        else:  # h holds the penalty of a known precision, which `complete` would add again.
            U, bound = dual.U, bound - point.problem.precision.penalty.value(point.A)
        dual = Dual(residual, dual.s, U, float(bound))
        return complete(
            point, dual, residual.moment(dual.s), U, rounding.of_moment(dual.s, rounding.drift)
        )


def _unit(point: Point) -> float:
    return point.problem.precision.objective_unit(point.problem.data)


def _slack(y: Array) -> float:
    return 4 * EPS * float(np.abs(y).max(initial=0.0)) + 1e-300


def _more_zeros(dims: Any, count: int) -> Any:
    dims = copy(dims)
    dims.zero += count
    return dims
