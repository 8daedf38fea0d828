"""The graphical lasso as one `Problem` for each block of connected components.

Between components every ``|S_ab|`` is within its penalty. So the blocks' dual points, with zeros
between them, are a dual point of the whole, and the blocks' gaps add up to its gap.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from gengm._support.convergence import ConvergenceWarning
from gengm._support.errors import Refusal
from gengm._support.filters import filtered
from gengm._support.parallel import progress
from gengm._support.types import Array, Indices
from gengm.data.labels import Names, labels
from gengm.data.moments import from_moments
from gengm.graphs.sample import MOST_DENSE_COLUMNS
from gengm.numerics.linalg import cholesky
from gengm.penalties import L1, Penalty
from gengm.penalties.total import Total
from gengm.penalties.weights import Place, Weights
from gengm.posed.existence import require_optimum
from gengm.problem import Problem
from gengm.solvers import solve
from gengm.solvers.columns import graph
from gengm.solvers.columns.components import SMALL, blocks, components, pairs, take
from gengm.solvers.dispatch import solved
from gengm.solvers.job import Job
from gengm.solvers.run import Run
from gengm.solvers.solution import Solution, solution_of

_BAND = 256  # The rows of S that are formed at a time, where the whole is not.
# By default the gap of `solve` is proved, and the sweeps aim further: on a few columns, at the
# square of the error that their entries may have.
_TOL, _AIM, _FULL_AIM = 1e-6, 1e-8, 1e-17
_FEW = 100


@dataclass(frozen=True, eq=False)
class Solutions:
    """The certified solution on each block of columns. Every column is in one of them."""

    parts: list[tuple[Indices, Solution]]

    @property
    def objective(self) -> float:
        """The objective of the whole."""
        return sum(solution.objective for _, solution in self.parts)

    @property
    def gap(self) -> float:
        """A proved bound on its excess over the optimum."""
        return sum(solution.gap for _, solution in self.parts)

    @property
    def failure(self) -> str | None:
        """Why the first block that missed its tolerance did so."""
        return next((solution.failure for _, solution in self.parts if solution.failure), None)

    @cached_property
    def edges(self) -> tuple[Indices, Indices, Array]:
        """The two ends of each edge, sorted, and its partial correlation."""
        return edges_in([(members, solution.precision) for members, solution in self.parts])

    def on(self, members: Indices) -> Solution | None:
        """The solution on just these columns, if they are a block."""
        return next((part for at, part in self.parts if np.array_equal(at, members)), None)


def edges_in(matrices: list[tuple[Indices, Array]]) -> tuple[Indices, Indices, Array]:
    """The sorted ends and the partial correlations of the edges of these blocks."""
    found = []
    for members, K in matrices:
        scale = np.sqrt(K.diagonal())
        i, j = pairs(K != 0)
        i, j = i[i < j], j[i < j]
        found.append((members[i], members[j], -K[i, j] / (scale[i] * scale[j])))
    a, b, weights = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(a, kind="stable")
    return a[order], b[order], weights[order]


@dataclass(frozen=True, eq=False)
class Lasso:
    """A matrix ``S``, or ``rows`` (p, n) with ``S = rows·rowsᵀ``, and how to solve its lasso.

    ``weights`` (p, p) multiply the ``penalty``. They need ``S``, and so does a penalty with no
    `rates`. ``settings`` is the estimator, and ``missing`` counts the missing cells behind ``S``.
    """

    settings: Any
    names: Names
    S: Array | None = None
    rows: Any = None
    weights: Array | None = None
    penalty: Penalty = field(default_factory=L1)
    missing: int = 0

    @cached_property
    def rates(self) -> tuple[float, float] | None:
        """How far above and below zero ``S_ab`` can be, for each unit of alpha, with no edge.

        It is ``None`` unless the penalty treats all pairs alike, and bounds only their signs.
        """
        if self.penalty == L1():
            return 1.0, 1.0
        try:
            total = Total.of(self.penalty, Weights(Place((2, 2), is_precision=True), 1.0))
        except Refusal:  # Bounds for each entry, or no penalty at all, which `Problem` will say.
            return None
        if (
            not total.is_entrywise
            or not np.isin(total.as_entrywise.bounds or (), (-np.inf, 0, np.inf)).all()
        ):
            return None
        up, down = total.as_entrywise.rates
        return float(down[0, 1]), float(up[0, 1])

    @property
    def has_level(self) -> bool:
        """Whether alpha matters, as it does not to bounds alone."""
        return self.rates is None or any(0 < rate < np.inf for rate in self.rates)

    @property
    def p(self) -> int:
        """The number of columns."""
        return len(self.rows if self.S is None else self.S)

    def on(self, S: Array) -> "Lasso":
        """The same penalty on another matrix."""
        return replace(self, S=S, rows=None)

    def moments(self, members: Indices) -> Array:
        """One block of ``S``."""
        if self.S is None:
            rows = self.rows[members]
            return rows @ rows.T
        return take(self.S, members)

    def solve(self, alpha: float, start: Solutions | None = None, slack: float = 0.0) -> Solutions:
        """The fit at ``alpha``, with no warning. A block of m columns may keep a gap slack·m²."""
        found, parts = self._blocks(alpha), []
        for members in progress(found, "Solving") if len(found) > 1 else found:
            solution = self.solve_block(alpha, members, start.on(members) if start else None, slack)
            parts.append((members, solution))
        return Solutions(parts)

    def solve_block(
        self, alpha: float, members: Indices, start: Solution | None = None, slack: float = 0.0
    ) -> Solution:
        """The solution on the columns ``members``, to their share of the tolerance."""
        how, size, lam = self.settings, len(members), self._penalty(alpha, members)
        if how.tol is not None:
            tol = aim = max(how.tol * size / self.p, slack * size**2)
        else:
            aim = max(_AIM * size / self.p, max(slack, graph.ROUNDING) * size**2)
            tol, aim = max(_TOL, aim), _FULL_AIM if size <= _FEW and not slack else aim
        try:
            problem = (
                self._problem(members, lam) if start is None else start.problem.replace(lam=lam)
            )
            if how.solver != "auto" or not self.rates or not graph.suits(problem):
                with filtered(ConvergenceWarning):
                    return solve(problem, how.solver, tol, start=start, max_iter=how.max_iter)
            # As `solve` does, but with an aim. A warm start saves less than its inversion costs.
            require_optimum(problem)
            job = Job.of(problem, Run(tol, how.max_iter, aim=aim))
            return solution_of(problem, solved(job, job.target.start(None)), "auto")
        except Refusal:
            if not self.missing or cholesky(self.moments(members)) is not None:
                raise
            raise Refusal(
                f"X has {self.missing:,} missing cells, so its correlations come from different "
                f"rows. They contradict each other by more than alpha={alpha:.3g} makes up for, "
                "and no optimum exists. Raise alpha, or drop the columns with most missing cells."
            ) from None

    @cached_property
    def thresholds(self) -> Array:
        """About the ``alpha`` below which each penalised pair can be an edge, in no order.

        Where ``S`` is not stored, only the largest in each band of its rows is given.
        """
        if self.S is None:
            return np.array([np.triu(self._pulls(band), 1).max() for _, band in self._bands()])
        upper, slope = ~np.tri(self.p, dtype=bool), self.S
        if self.weights is None:
            return self._pulls(slope[upper])
        if (upper & (self.weights == 0)).any():
            lam = np.where(self.weights > 0, np.inf, 0.0)
            slope = slope - solve(self._problem(np.arange(self.p), lam)).covariance
        upper &= self.weights > 0
        return self._pulls(slope[upper]) / self.weights[upper]

    @property
    def largest_alpha(self) -> float:
        """The penalty from which on no penalised pair is an edge."""
        return float(self.thresholds.max(initial=0.0)) * (1 + 1e-9) or 1.0

    def _pulls(self, entries: Array) -> Array:
        """The alpha that these entries of ``S`` need to be held at zero."""
        above, below = (1 / rate if rate else 1.0 for rate in self.rates or (1.0, 1.0))
        return np.maximum(above * entries, -below * entries)

    def _problem(self, members: Indices, lam: Any) -> Problem:
        data = from_moments(self.moments(members), None, None)
        if self.names is not None or len(members) < self.p:  # For messages to name the columns.
            names = labels(self.names, self.p)
            data = replace(data, y_names=tuple(str(names[j]) for j in members.tolist()))
        return Problem(data, None, lam=lam, precision_penalty=self.penalty)

    def _penalty(self, alpha: float, members: Indices) -> Any:
        if self.weights is None:
            return float(alpha)
        weights = take(self.weights, members)
        return np.multiply(alpha, weights, out=weights.copy(), where=np.isfinite(weights))

    def _blocks(self, alpha: float) -> list[Indices]:
        found = everyone = np.arange(self.p)
        if self.p <= SMALL or self.rates is None:
            return [everyone]
        lam = self._penalty(alpha, everyone)
        with np.errstate(invalid="ignore"):  # An infinite rate or weight stands, even times 0.
            above, below = (np.where(np.isnan(x := lam * r), np.inf, x) for r in self.rates)
        for first, band in self._bands():
            a, b = pairs((band > above) | (band < -below))
            found = components(found[first + a], found[first + b], self.p)[found]
        if (largest := np.bincount(found).max()) > MOST_DENSE_COLUMNS:
            raise Refusal(
                f"At alpha={alpha:.3g}, {largest:,} columns are connected, and the limit is "
                f"{MOST_DENSE_COLUMNS:,}. Raise alpha."
            )
        return blocks(found, SMALL)

    def _bands(self) -> Iterator[tuple[int, Array]]:
        """``S``, or else a few rows at a time from the diagonal on, each with its first row."""
        if self.S is not None:
            yield 0, self.S
            return
        for first in progress(range(0, self.p, _BAND), "Finding components"):
            yield first, self.rows[first : first + _BAND] @ self.rows[first:].T
