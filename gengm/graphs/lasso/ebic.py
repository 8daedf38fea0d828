"""The extended BIC of the graphs along a path, each by its unpenalised fit."""

import math
from collections.abc import Iterator

import numpy as np

from gengm._support.types import Array, Mask
from gengm.graphs.completion import ROUNDING, Completion, by_sweeps, is_in_reach
from gengm.graphs.lasso.blocks import Lasso, Solutions
from gengm.numerics.linalg import cholesky, correlation
from gengm.numerics.regression import DEPENDENT
from gengm.solvers.columns.closed_form import Ordered, regressions
from gengm.solvers.columns.components import take

# A search needs graphs, not digits: a block of m columns may have a gap of this times m².
SLACK = 1e-9
_BEATEN = 0.05  # A beaten graph is scored to within this share of its distance from the best.


def choice_charge(n: float, p: int, gamma: float | None = None) -> float:
    """``4γ·log p``, which an edge costs for having been chosen among all pairs.

    ``gamma=None`` takes ½, or with more columns than rows the least value at which Chen and Chen
    (2008) prove the choice consistent.
    """
    gamma = max(0.5, 1 - math.log(n) / (2 * math.log(p))) if gamma is None else gamma
    return 4 * gamma * math.log(p)


class ExtendedBIC:
    """``n·logdet Σ̂_G + (log n + 4γ·log p)·edges``, for one path of fits of ``lasso``."""

    def __init__(self, lasso: Lasso, n: float, gamma: float | None) -> None:
        self.charge, self._n = math.log(n) + choice_charge(n, lasso.p, gamma), n
        # With more columns than rows, edges that enter below this alpha seldom repay their charge:
        # it is about the least correlation that does.
        wide = lasso.p > n and lasso.settings.standardize
        self.weak = 1.2 * math.sqrt(-math.expm1(-self.charge / n)) if wide else 0.0
        self._lasso = lasso
        self._best = math.inf
        self._last: tuple[Solutions, float, bool] | None = None

    def __call__(self, fit: Solutions) -> tuple[float, bool]:
        """The score, and whether it is that of the graph's own likelihood."""
        if self._last is None or not all(map(np.array_equal, fit.edges[:2], self._last[0].edges)):
            self._last = fit, *self._score(fit)
            self._best = min(self._best, self._last[1])
        return self._last[1:]

    def _score(self, fit: Solutions) -> tuple[float, bool]:
        cost, refits = self.charge * len(fit.edges[0]), []
        for members, solution in fit.parts:
            adjacency = solution.precision != 0
            np.fill_diagonal(adjacency, False)
            if adjacency.any():
                R = correlation(self._lasso.moments(members))
                refits.append(Refit(R, adjacency, self._n))
        if (guess := self._n * sum(refit.log_det for refit in refits) + cost) < math.inf:
            for refit in refits:
                refit.begin(promising=guess < self._best)
        while True:
            score = self._n * sum(refit.log_det for refit in refits) + cost
            doubt = self._n * sum(refit.doubt for refit in refits)
            if not doubt or doubt <= _BEATEN * (score - self._best):
                return score, all(refit.exact for refit in refits)
            max(refits, key=lambda refit: refit.doubt).improve()


class Refit:
    """``logdet`` of one block's unpenalised fit, from below and to within ``doubt``.

    Where that fit does not exist or is out of the sweeps' reach, the regressions of each column
    on its earlier neighbours stand in for it. They have as many parameters, and for a
    decomposable graph they are the same fit.
    """

    def __init__(self, R: Array, adjacency: Mask, n: float) -> None:
        self._R, self._adjacency, ordered = R, adjacency, Ordered.of(adjacency)
        self._stand_in, self.doubt, self.exact, self._swept = math.inf, 0.0, False, False
        most = np.flatnonzero(ordered.earlier[ordered.earlier.sum(axis=1).argmax()])
        # So many columns fit anything, and only indefinite moments leave less than nothing.
        if len(most) < n - 1 or np.linalg.matrix_rank(take(R, most), DEPENDENT) < n - 1:
            _, left = self._regressions = regressions(R, ordered.earlier)
            if left.min() >= -ROUNDING:
                self._stand_in = float(np.log(np.maximum(left, DEPENDENT)).sum())
                self.exact = left.min() > DEPENDENT and ordered.is_decomposable
                self._swept = not self.exact and is_in_reach(left)
        self.log_det, self._tol = self._stand_in, SLACK * len(R) ** 2
        self._steps: Iterator[Completion] = iter(())
        self._step: Completion | None = None

    def begin(self, promising: bool) -> None:
        """Take the first step: to the end if the graph is ``promising``, and else a rough one."""
        if self._swept:
            tol = self._tol if promising else 0.01 * len(self._R)
            self._steps = by_sweeps(self._R, self._adjacency, tol)
            self.improve()

    def precision(self) -> Array | None:
        """Go to the end, and give the fit's precision, or the stand-in's, if there is either."""
        self.begin(promising=True)
        while self.doubt:
            self.improve()
        if self.log_det == math.inf:
            return None
        if self._step is not None and self.exact:
            return self._step.precision
        B, left = self._regressions
        rows = (np.eye(len(B)) - B) / np.sqrt(np.maximum(left, DEPENDENT))[:, None]
        return rows.T @ rows

    def improve(self) -> None:
        """Narrow the doubt."""
        step = self._step = next(self._steps, None)
        if step is None or step.floor == -math.inf:
            # Indefinite moments may leave a graph with no fit, and the stand-in would flatter it.
            definite = cholesky(self._R + ROUNDING * np.eye(len(self._R))) is not None
            self.log_det = self._stand_in if definite else math.inf
            self.doubt, self.exact = 0.0, False
        else:
            self.log_det, self.exact = step.floor, True
            self.doubt = 0.0 if step.rough <= self._tol else step.gap
