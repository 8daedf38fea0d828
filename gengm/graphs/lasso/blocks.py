"""The graphical lasso as one `Problem` for each block of connected components.

Between components every ``|S_ab|`` is within its penalty. So the blocks' dual points, with zeros
between them, are a dual point of the whole, and the blocks' gaps add up to its gap.
"""

import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gengm._support.convergence import ConvergenceWarning
from gengm._support.errors import Refusal
from gengm._support.kernels import kernel
from gengm._support.parallel import progress
from gengm._support.types import Array, Indices
from gengm.data.labels import Names, labels
from gengm.graphs.sample import MOST_DENSE_COLUMNS
from gengm.penalties import L1, Penalty
from gengm.penalties.total import Total
from gengm.penalties.weights import Place, Weights
from gengm.problem import Problem
from gengm.solvers import refine, solve
from gengm.solvers.columns.sweeps import blocks, components
from gengm.solvers.solution import Solution

_BLOCK = 64  # Small components are joined up to this size, where a solve costs more than its setup.
_BAND = 256  # The rows of S that are formed at a time, where the whole is not.
# The default aims at the first gap. Where rounding forbids that, it accepts that of `solve`.
_TOL, _ACCEPTED = 1e-8, 1e-6
_ROUNDING = 4e-14  # Times the square of a block's size: ten times what its certificate allows for.


@dataclass(frozen=True, eq=False)
class Fit:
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
        found = []
        for members, solution in self.parts:
            K, scale = solution.precision, np.sqrt(solution.precision.diagonal())
            i, j = np.nonzero(K != 0)
            i, j = i[i < j], j[i < j]
            found.append((members[i], members[j], -K[i, j] / (scale[i] * scale[j])))
        a, b, weights = map(np.concatenate, zip(*found, strict=True))
        order = np.lexsort((b, a))
        return a[order], b[order], weights[order]

    def refined(self) -> "Fit":
        """With entries at full precision, where that is cheap."""
        return Fit([(at, refine(part)) for at, part in self.parts]) if len(self.parts) < 9 else self

    def start(self, members: Indices) -> Any:
        """A warm start for the block ``members``."""
        owners, places = self._places
        K = np.zeros((len(members),) * 2)
        for owner in np.unique(owners[members]):
            theirs, solution = self.parts[owner]
            if np.array_equal(theirs, members):
                return solution
            here = np.flatnonzero(owners[members] == owner)
            K[np.ix_(here, here)] = solution.precision[np.ix_(*[places[members[here]]] * 2)]
        return K, None

    @cached_property
    def _places(self) -> Indices:
        places = np.empty((2, sum(len(members) for members, _ in self.parts)), dtype=np.intp)
        for k, (members, _) in enumerate(self.parts):
            places[0, members], places[1, members] = k, np.arange(len(members))
        return places


@dataclass(frozen=True, eq=False)
class Lasso:
    """A matrix ``S``, or ``rows`` (p, n) with ``S = rows·rowsᵀ``, and how to solve its lasso.

    ``weights`` (p, p) multiply the ``penalty``. They need ``S``, and so does a penalty with no
    `rates`. ``settings`` is the estimator.
    """

    settings: Any
    names: Names
    S: Array | None = None
    rows: Any = None
    weights: Array | None = None
    penalty: Penalty = field(default_factory=L1)

    @cached_property
    def rates(self) -> tuple[float, float] | None:
        """How far above and below zero ``S_ab`` can be, for each unit of alpha, with no edge.

        It is ``None`` unless the penalty treats all pairs alike, and bounds only their signs.
        """
        pair = Weights(Place((2, 2), is_precision=True), 1.0)
        try:
            total = Total.of(self.penalty, pair)
        except Refusal:  # Bounds for each entry, or no penalty at all, which `Problem` will say.
            return None
        if not total.is_entrywise or not np.isin(total.only.limits, (-np.inf, 0, np.inf)).all():
            return None
        up, down = total.only.rates
        return float(down[0, 1]), float(up[0, 1])

    @property
    def has_level(self) -> bool:
        """Whether alpha matters, as it does not to bounds alone."""
        return self.rates is None or any(0 < rate < np.inf for rate in self.rates)

    @property
    def _pulls(self) -> tuple[float, float]:
        """The alpha that a positive and a negative ``S_ab`` of size 1 need to be held at zero."""
        above, below = (1 / rate if rate else 1.0 for rate in self.rates or (1.0, 1.0))
        return above, below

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

    def solve(self, alpha: float, start: Fit | None = None, slack: float = 0.0) -> Fit:
        """The fit at ``alpha``, with no warning. A block of m columns may keep a gap slack·m²."""
        parts = []
        for members in progress(self._blocks(alpha), "Solving"):
            warm = None if start is None else start.start(members)
            parts.append((members, self.solve_block(alpha, members, warm, slack)))
        return Fit(parts)

    def solve_block(
        self, alpha: float, members: Indices, start: Any = None, slack: float = 0.0
    ) -> Solution:
        """The solution on the columns ``members``, to their share of the tolerance."""
        how, size = self.settings, len(members)
        if isinstance(start, Solution):
            problem = start.problem.replace(lam=self._penalty(alpha, members))
        else:
            problem = self._problem(members, self._penalty(alpha, members))
        tol = (_TOL if how.tol is None else how.tol) * size / self.p
        tol = max(tol, max(slack, _ROUNDING * (how.tol is None)) * size**2)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            solution = solve(problem, how.solver, tol, start=start, max_iter=how.max_iter)
            if how.tol is None and solution.failure and solution.gap <= _ACCEPTED:
                return replace(solution, failure=None)
            return solution

    @cached_property
    def thresholds(self) -> Array:
        """About the ``alpha`` below which each penalised pair can be an edge, in no order.

        Where ``S`` is not stored, only the largest is given.
        """
        if self.S is None:
            return np.array([self._screen(np.inf)[1]])
        upper, slope, (above, below) = ~np.tri(self.p, dtype=bool), self.S, self._pulls
        if self.weights is not None:
            if (upper & (self.weights == 0)).any():
                lam = np.where(self.weights > 0, np.inf, 0.0)
                slope = slope - solve(self._problem(np.arange(self.p), lam)).covariance
            upper &= self.weights > 0
        sizes = np.maximum(above * slope[upper], -below * slope[upper])
        return sizes if self.weights is None else sizes / self.weights[upper]

    @property
    def largest_alpha(self) -> float:
        """The penalty from which on no penalised pair is an edge."""
        return float(self.thresholds.max(initial=0.0)) * (1 + 1e-9) or 1.0

    def _problem(self, members: Indices, lam: Any) -> Problem:
        S = self.moments(members)
        if self.names is not None or len(members) < self.p:  # For messages to name the columns.
            names = labels(self.names, self.p)
            S = pd.DataFrame(S, columns=[str(names[j]) for j in members], copy=False)
        return Problem.from_moments(S, lam=lam, precision_penalty=self.penalty)

    def _penalty(self, alpha: float, members: Indices) -> Any:
        if self.weights is None:
            return float(alpha)
        weights = take(self.weights, members)
        return np.multiply(alpha, weights, out=weights.copy(), where=np.isfinite(weights))

    def _blocks(self, alpha: float) -> list[Indices]:
        everyone = np.arange(self.p)
        if self.p <= 2 * _BLOCK or self.rates is None:
            return [everyone]
        if self.S is None:
            found = self._screen(alpha if self.has_level else 0.0)[0]
        else:
            lam = self._penalty(alpha, everyone)
            with np.errstate(invalid="ignore"):  # An infinite rate or weight stands, even times 0.
                above, below = (np.where(np.isnan(x := lam * r), np.inf, x) for r in self.rates)
            found = components(self.S, *(np.broadcast_to(x, self.S.shape) for x in (-above, below)))
        sizes = np.bincount(found)[found]
        if sizes.max() > MOST_DENSE_COLUMNS:
            raise Refusal(
                f"At alpha={alpha:.3g}, {sizes.max():,} columns are connected, and the limit is "
                f"{MOST_DENSE_COLUMNS:,}. Raise alpha."
            )
        alone = everyone[sizes == 1]
        lone = [alone[k : k + _BLOCK] for k in range(0, len(alone), _BLOCK)]
        return [np.sort(members) for members in blocks(found, _BLOCK)] + lone

    def _screen(self, alpha: float) -> tuple[Indices, float]:
        """The components at ``alpha`` and the largest ``|S_ab|``, from ``S`` a band at a time."""
        leaders, largest = np.arange(self.p), 0.0
        for first in progress(range(0, self.p, _BAND), "Finding components"):
            band = self.rows[first : first + _BAND] @ self.rows[first:].T
            largest = max(largest, _join(band, first, *self._pulls, float(alpha), leaders))
        while (leaders != leaders[leaders]).any():
            leaders = leaders[leaders]
        return leaders, largest


def take(matrix: Array, members: Indices) -> Array:
    """The block of a square matrix on the sorted ``members``, which may be the matrix itself."""
    return matrix if len(members) == len(matrix) else matrix[np.ix_(members, members)]


@kernel
def _join(
    band: Array, first: int, above: float, below: float, alpha: float, leaders: Indices
) -> float:
    """Unite the ends of each entry above ``alpha``, and return the largest off the diagonal."""
    largest = 0.0
    for i in range(len(band)):
        for j in range(i + 1, band.shape[1]):
            size = max(above * band[i, j], -below * band[i, j])
            if size > largest:
                largest = size
            if size > alpha:
                leaders[_leader(leaders, first + j)] = _leader(leaders, first + i)
    return largest


@kernel
def _leader(leaders: Indices, a: int) -> int:
    while leaders[a] != a:
        leaders[a] = leaders[leaders[a]]
        a = leaders[a]
    return a
