"""The extended BIC of the graphs along a path, each by its unpenalised fit."""

import math
from collections.abc import Iterator

import numpy as np

from gengm._support.types import Array, Indices, Mask
from gengm.graphs.completion import Completion, completions
from gengm.graphs.decomposable import COLLINEAR
from gengm.graphs.lasso.blocks import Fit, Lasso
from gengm.numerics.linalg import cholesky, correlation
from gengm.numerics.regression import DEPENDENT
from gengm.solvers.columns.closed_form import earlier_neighbours, is_decomposable, regressions

# A search needs graphs, not digits: a block of m columns may have a gap of this times m².
SLACK = 1e-9
_ROUNDING = 1e-6  # A variance this small may be what rounding leaves of collinear columns.
_BEATEN = 0.05  # A beaten graph is scored to within this share of its distance from the best.


class ExtendedBIC:
    """``n·logdet Σ̂_G + (log n + 4γ·log p)·edges``, for one path of fits of ``lasso``.

    ``gamma=None`` takes ½, or with more columns than rows the least value at which Chen and Chen
    (2008) prove the choice consistent.
    """

    def __init__(self, lasso: Lasso, n: float, gamma: float | None) -> None:
        log_n, log_p = math.log(n), math.log(lasso.p)
        self.gamma = max(0.5, 1 - log_n / (2 * log_p)) if gamma is None else gamma
        self._n, self._charge = n, log_n + 4 * self.gamma * log_p
        self._lasso = lasso
        self._best = math.inf
        self._last: tuple[Fit, float, bool] | None = None

    def __call__(self, fit: Fit) -> tuple[float, bool]:
        """The score, and whether it is that of the graph's own likelihood."""
        if self._last is None or not all(map(np.array_equal, fit.edges[:2], self._last[0].edges)):
            self._last = fit, *self._score(fit)
            self._best = min(self._best, self._last[1])
        return self._last[1:]

    def _score(self, fit: Fit) -> tuple[float, bool]:
        cost = self._charge * len(fit.edges[0])
        improving = self._last is None or self._last[1] <= self._best
        refits = [
            self._refit(members, solution.precision != 0, improving)
            for members, solution in fit.parts
            if np.count_nonzero(solution.precision) > len(members)
        ]
        while True:
            score = self._n * sum(refit.log_det for refit in refits) + cost
            unsettled = [refit for refit in refits if refit.gap > refit.tol]
            doubt = self._n * sum(refit.gap for refit in unsettled)
            if not unsettled or doubt <= _BEATEN * (score - self._best):
                return score, all(refit.exact for refit in refits)
            max(unsettled, key=lambda refit: refit.gap).improve()

    def _refit(self, members: Indices, adjacency: Mask, improving: bool) -> "_Refit":
        np.fill_diagonal(adjacency, False)
        return _Refit(correlation(self._lasso.moments(members)), adjacency, self._n, improving)


class _Refit:
    """``logdet`` of one block's unpenalised fit, from below and to within ``gap``.

    Where that fit does not exist or is out of the sweeps' reach, the regressions of each column
    on its earlier neighbours stand in for it. They have as many parameters, and for a
    decomposable graph they are the same fit.
    """

    def __init__(self, R: Array, adjacency: Mask, n: float, improving: bool) -> None:
        self._R, earlier = R, earlier_neighbours(adjacency)
        B, left = regressions(R, earlier)
        self._stand_in = float(np.log(np.maximum(left, DEPENDENT)).sum())
        # So many columns fit anything, and only indefinite moments leave less than nothing.
        if np.count_nonzero(B, axis=1).max() >= n - 1 or left.min() < -_ROUNDING:
            self._stand_in = math.inf
        self.log_det, self.gap, self.tol = self._stand_in, 0.0, SLACK * len(R) ** 2
        self.exact = is_decomposable(adjacency, earlier) and left.min() > DEPENDENT
        self._steps: Iterator[Completion] = iter(())
        reachable = left.min() > _ROUNDING and np.median(left) > COLLINEAR
        if not self.exact and reachable and self._stand_in < math.inf:
            self._steps = completions(R, adjacency, self.tol if improving else 0.01 * len(R))
            self.improve()

    def improve(self) -> None:
        """Narrow the gap."""
        if (step := next(self._steps, None)) is None:
            # Indefinite moments may leave a graph with no fit, and the stand-in would flatter it.
            definite = cholesky(self._R + _ROUNDING * np.eye(len(self._R))) is not None
            self.log_det = self._stand_in if definite else math.inf
            self.gap = 0.0
            self.exact = False
        else:
            self.log_det, self.gap, self.exact = step.floor, step.gap, True
