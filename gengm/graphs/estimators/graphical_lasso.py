"""The graphical lasso: certified at one penalty or along a path, with its penalty chosen."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted, validate_data

from gengm._support.arrays import Array, Mask, as_count, as_matrix, as_symmetric
from gengm._support.checks import check_between, check_choice
from gengm._support.errors import Refusal
from gengm._support.labels import Names, distinct_names, in_order, quote
from gengm._support.linalg import partial_correlations
from gengm._support.regression import log_determinant
from gengm.graphs.estimators.base import GraphEstimator
from gengm.graphs.likelihood import fitted_correlation
from gengm.graphs.sample import Sample, as_adjacency, as_sample
from gengm.problem import Problem
from gengm.solvers import refine, solve
from gengm.solvers.solution import Solution
from gengm.tuning.folds import split

# The default grid has 20 penalties a decade, and goes on until a third of a decade brings no gain.
_GRID = np.logspace(0, -4, 81)
_PATIENCE = 7


class GraphicalLasso(GraphEstimator):
    """Minimise ``tr(SΩ) − logdet Ω + α·Σ_{a≠b} w_ab·|Ω_ab|``, with a proof.

    Parameters
    ----------
    alpha : float, sequence of float, or None
        The penalty, or a grid to choose it from. By default the grid starts at the empty graph
        and descends until the criterion has stopped improving.
    standardize : bool
        Take ``S`` to be the correlation matrix, so that the graph does not depend on units.
    criterion : {"ebic", "cv"}
        The extended BIC of each graph's unpenalised fit, which aims at the graph, or the
        likelihood of held-out rows, which aims at the distribution and keeps more edges.
    gamma : float
        The extended BIC charges ``log n + 4γ·log p`` for an edge.
    cv : int or splitter
        An integer gives that many folds of rows, shuffled in a fixed way.
    penalty_weights : symmetric array (p, p), optional
        The factors ``w_ab``. Zero leaves a pair unpenalised, and infinity forbids it.
    known_zeros : pairs of columns, optional
        Pairs that cannot be edges, in any form that `fit_graph` takes.
    precomputed : bool
        ``fit`` is given a covariance matrix, which need not be positive semidefinite.
    n_samples : int, optional
        The number of rows behind a precomputed matrix. Choosing ``alpha`` needs it.
    solver, tol, max_iter
        As in `gengm.solve`: ``"clarabel"`` and ``"scs"`` take the conic route.

    Attributes
    ----------
    alpha_ : float
    covariance_, precision_ : array, (p, p)
        In the units of the data.
    location_ : array, (p,)
    objective_, dual_gap_ : float
        The objective, and a proved bound on its excess over the optimum.
    converged_ : bool
    path_ : DataFrame
        A row for each penalty tried: ``alpha``, ``n_edges``, ``score`` (lower is better; NaN if
        there was no choice), ``gap`` and ``converged``.
    """

    _least_rows = 2

    def __init__(
        self,
        alpha: Any = None,
        standardize: bool = True,
        *,
        criterion: str = "ebic",
        gamma: float = 0.5,
        cv: Any = 5,
        penalty_weights: Any = None,
        known_zeros: Any = None,
        precomputed: bool = False,
        n_samples: int | None = None,
        solver: str = "auto",
        tol: float = 1e-8,
        max_iter: int = 1000,
    ) -> None:
        self.alpha = alpha
        self.standardize = standardize
        self.criterion = criterion
        self.gamma = gamma
        self.cv = cv
        self.penalty_weights = penalty_weights
        self.known_zeros = known_zeros
        self.precomputed = precomputed
        self.n_samples = n_samples
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to the rows ``X`` (n, p), or to a covariance (p, p) if ``precomputed``."""
        self._check_shape(X)
        check_choice(self.criterion, "criterion", ("ebic", "cv"))
        path, sample = self._prepare(X)
        grid = path.largest_alpha() * _GRID if self.alpha is None else _as_grid(self.alpha)
        score = self._scorer(path, sample) if len(grid) > 1 else lambda *_: math.nan
        rows: list[tuple[float, int, float, float, bool]] = []
        chosen = 0
        for k, alpha in enumerate(grid):
            here = path.solve(alpha)
            value = score(alpha, _support(here))
            rows.append((alpha, _support(here).sum() // 2, value, here.gap, here.converged))
            # Of the penalties that give one graph, the smallest shrinks its edges least.
            if k == 0 or (value <= rows[chosen][2] and value < math.inf):
                chosen, best = k, here
            elif self.alpha is None and k - chosen >= _PATIENCE:
                break
        self.path_ = pd.DataFrame(rows, columns=["alpha", "n_edges", "score", "gap", "converged"])
        best = refine(best)
        self.alpha_ = float(grid[chosen])
        self._warn_at_edge(chosen, len(grid), path)
        self.location_ = np.zeros(len(path.S)) if sample is None else sample.mean
        self.precision_ = best.precision / path.units
        self.covariance_ = best.covariance * path.units
        self.objective_, self.dual_gap_, self.converged_ = best.objective, best.gap, best.converged
        self._store(_support(best), partial_correlations(best.precision), path.names)
        return self

    def score(self, X: Any, y: Any = None) -> float:
        """The mean Gaussian log-likelihood of the rows ``X`` (n, p)."""
        check_is_fitted(self, "edges_")
        validate_data(self, X, reset=False, dtype=None, ensure_all_finite=False)
        loss = _loss(as_matrix(X, "X") - self.location_, self.precision_)
        return -(loss + len(self.precision_) * math.log(2 * math.pi)) / 2

    def _prepare(self, X: Any) -> tuple["_Path", Sample | None]:
        if not self.precomputed:
            sample = as_sample(X)
            return _Path.of(self, sample.correlation, sample.scale, sample.names), sample
        S, names = as_symmetric(X, "A precomputed covariance"), distinct_names(X)
        if (flat := np.flatnonzero(S.diagonal() <= 0)).size:
            raise Refusal(
                f"The variance of column {quote(names, flat)} is not positive, so no optimum "
                "exists. Drop every constant column."
            )
        scale = np.sqrt(S.diagonal())
        return _Path.of(self, S / np.outer(scale, scale), scale, names), None

    def _scorer(self, path: "_Path", sample: Sample | None) -> Callable[[float, Mask], float]:
        if self.criterion == "cv" and sample is not None:
            return self._held_out_loss(path, sample)
        if sample is None and (self.criterion == "cv" or self.n_samples is None):
            raise Refusal(
                "A precomputed covariance has no rows to choose alpha by. Give one alpha, or give "
                "n_samples with criterion='ebic'."
            )
        if self.gamma != 0:
            check_between(self.gamma, "gamma", 0)
        n = as_count(self.n_samples, "n_samples", least=2) if sample is None else sample.n
        charge = math.log(n) + 4 * self.gamma * math.log(len(path.S))

        def extended_bic(_: float, adjacency: Mask) -> float:
            fit = n * log_determinant(fitted_correlation(path.correlation, adjacency))
            return fit + charge * adjacency.sum() / 2 if math.isfinite(fit) else math.inf

        return extended_bic

    def _held_out_loss(self, path: "_Path", sample: Sample) -> Callable[[float, Mask], float]:
        # Every fold keeps the whole table's scale: a column may be flat within one of them.
        rows = sample.columns * np.sqrt(sample.n * path.S.diagonal())
        folds = []
        for train, test in split(self.cv, rows):
            S = np.cov(rows[train], rowvar=False, bias=True)
            np.fill_diagonal(S, np.maximum(S.diagonal(), path.S.diagonal() / sample.n))
            folds.append((path.on(S), rows[test] - rows[train].mean(axis=0)))
        sizes = [len(test) for _, test in folds]
        return lambda alpha, _: float(
            np.average([_loss(test, fold.solve(alpha).precision) for fold, test in folds], 0, sizes)
        )

    def _warn_at_edge(self, chosen: int, size: int, path: "_Path") -> None:
        low = chosen == size - 1 and self.path_["n_edges"].iloc[-1] < path.most_edges()
        high = chosen == 0 and self.alpha_ < path.largest_alpha()
        if self.alpha is not None and size > 1 and (low or high):
            warnings.warn(
                f"The best alpha, {self.alpha_:.4g}, is the {'smallest' if low else 'largest'} of "
                "those given. Extend the grid, or leave alpha=None.",
                stacklevel=3,
            )


def graphical_lasso_path(X: Any, alphas: Any = None, **settings: Any) -> list[Solution]:
    """Solve the graphical lasso at each of ``alphas``, each from the solution at the next larger.

    By default they are 21 values, from that of the empty graph down to a tenth of it. ``X`` and
    ``settings`` are as for `GraphicalLasso`. The solutions follow the order of ``alphas``, each
    has its own gap, and they are on the scale of ``S``: the correlations, unless
    ``standardize=False``.
    """
    path, _ = GraphicalLasso(**settings)._prepare(X)
    alphas = path.largest_alpha() * _GRID[:21] if alphas is None else alphas
    solutions = {alpha: path.solve(alpha) for alpha in _as_grid(alphas)}
    return [solutions[alpha] for alpha in np.ravel(alphas)]


@dataclass
class _Path:
    """One matrix and its weights, solved at falling penalties. ``S·units`` is the covariance."""

    settings: GraphicalLasso
    S: Array
    units: Array | float
    weights: Array
    names: Names
    last: Solution | None = None

    @classmethod
    def of(cls, settings: GraphicalLasso, R: Array, scale: Array, names: Names) -> "_Path":
        weights = _as_weights(settings.penalty_weights, names, len(R))
        if settings.known_zeros is not None:
            weights[as_adjacency(settings.known_zeros, names, len(R))] = np.inf
        units = np.outer(scale, scale)
        if settings.standardize:
            return cls(settings, R, units, weights, names)
        return cls(settings, R * units, 1.0, weights, names)

    def on(self, S: Array) -> "_Path":
        return _Path(self.settings, S, self.units, self.weights, self.names)

    @property
    def correlation(self) -> Array:
        return self.S / np.sqrt(np.outer(self.S.diagonal(), self.S.diagonal()))

    def most_edges(self) -> int:
        return int(np.triu(np.isfinite(self.weights), 1).sum())

    def largest_alpha(self) -> float:
        """The penalty from which on no penalised pair is an edge."""
        penalised, slope = self.weights > 0, self.S
        if (~penalised).sum() > len(slope):
            lam = np.where(penalised, np.inf, 0.0)
            slope = self.S - solve(Problem.from_moments(self._named(), lam=lam)).covariance
        largest = (np.abs(slope[penalised]) / self.weights[penalised]).max(initial=0.0)
        return float(largest) * (1 + 1e-9) or 1.0

    def solve(self, alpha: float) -> Solution:
        known = np.isinf(self.weights)
        lam = np.multiply(alpha, self.weights, out=self.weights.copy(), where=~known)
        if self.last is None:
            problem = Problem.from_moments(self._named(), lam=lam)
        else:
            problem = self.last.problem.replace(lam=lam)
        how = self.settings
        self.last = solve(problem, how.solver, how.tol, start=self.last, max_iter=how.max_iter)
        return self.last

    def _named(self) -> Any:
        return self.S if self.names is None else pd.DataFrame(self.S, columns=self.names)


def _as_grid(alphas: Any) -> Array:
    grid = np.ravel(alphas)
    if grid.dtype.kind not in "iuf" or not len(grid) or not (np.isfinite(grid) & (grid >= 0)).all():
        raise Refusal(f"alpha must be one or more numbers, none negative, but is {alphas!r}.")
    return np.unique(grid.astype(np.float64))[::-1]


def _as_weights(values: Any, names: Names, p: int) -> Array:
    if values is None:
        return 1 - np.eye(p)
    weights = np.array(in_order(values, names, symmetric=True), dtype=np.float64)
    if weights.shape != (p, p) or not (weights >= 0).all() or not np.allclose(weights, weights.T):
        raise Refusal(
            f"penalty_weights must be a symmetric {p}×{p} matrix with no negative entry or NaN."
        )
    np.fill_diagonal(weights, 0.0)
    return (weights + weights.T) / 2


def _support(solution: Solution) -> Mask:
    return (solution.precision != 0) & ~np.eye(len(solution.precision), dtype=bool)


def _loss(centred: Array, precision: Array) -> float:
    """``tr(SΩ) − logdet Ω`` on rows that are already centred."""
    fit = np.sum((centred @ precision) * centred) / len(centred)
    return float(fit - np.linalg.slogdet(precision)[1])
