"""What is settled cheaply before the search: the scale of η, by ridge regression, and λ."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from gengm._support.types import Array, Indices
from gengm.estimators.held_out import Split
from gengm.estimators.observations import mean_square
from gengm.numerics.gaussian import mean_log_density
from gengm.numerics.linalg import correlation
from gengm.penalties import Penalty
from gengm.problem import Problem
from gengm.solvers import walk
from gengm.solvers.methods import named
from gengm.solvers.run import Run
from gengm.solvers.solution import Solution
from gengm.solvers.targets import ClosedForm
from gengm.tuning.search import Fold, Outcome, Path, Patience, Setting, best, descend

# Values of η for the ridge, four to a decade, in units that give L and Sxx the same diagonal.
RIDGE_SHARES = 10 ** np.arange(5, -6.1, -0.25)
# This share of its diagonal makes a singular L invertible, and still leaves its null space free.
NUDGE = 1e-8
# The ridge takes an eigendecomposition, so it thins out the rows where n and p both exceed this.
MOST_ROWS = 1000
# Values of λ, as shares of the one that leaves Ωyy diagonal. The last shrinks a correlation by 1%,
# and keeps collinear responses well enough conditioned.
LAM_SHARES = 10 ** np.arange(0, -2.1, -0.5)
# λ stays above this share of a response's variance, even where the residuals all but vanish.
LEAST_LAM = 1e-6
ALL_ROWS = [(slice(None), slice(None))]


class Ridge(NamedTuple):
    """The best η at μ = 0, its held-out squared error, and each fold's predictions."""

    eta: float
    score: float
    predictions: list[Array]


def eta_unit(problem: Problem) -> float:
    """The η that gives L and Sxx the same median diagonal; 0 if either is zero."""
    squares, diagonal = problem.data.x_squares, problem.L.diagonal
    if not squares.any() or not diagonal.any():
        return 0.0
    return float(np.median(squares[squares > 0]) / np.median(diagonal[diagonal > 0]))


def ridge(problem: Problem, splits: Sequence[Split], unit: Array) -> Ridge:
    """Cross-validate ``B = (Sxx + ηL)⁻¹Sxy``, which is the fit at μ = 0 whatever Ωyy is."""
    diagonal = problem.L.diagonal
    nudge = NUDGE * (np.median(diagonal[diagonal > 0]) if diagonal.any() else 1.0)
    L = sparse.csc_array(problem.structure + nudge * sparse.eye_array(problem.p))
    etas, factor = (eta_unit(problem) or 1.0) * RIDGE_SHARES, splu(L)
    paths = [_ridge_path(split, L, factor.solve, etas) for split in splits]
    measured = np.vstack([split.test.Y for split in splits])
    weights = np.concatenate([split.test.weights for split in splits])
    fits = (
        Ridge(eta, mean_square((measured - np.vstack(means)) / unit, weights), means)
        for eta, *means in zip(etas.tolist(), *paths, strict=True)
    )
    return min(fits, key=lambda fit: fit.score)


def _ridge_path(
    split: Split, L: Any, divide: Callable[[Array], Array], etas: Array
) -> Iterator[Array]:
    """The test rows' means at each η, from one eigendecomposition on the shorter side of X."""
    training, (n, p) = split.training, split.training.X.shape
    thinning = slice(None, None, -(-n // MOST_ROWS) if p > MOST_ROWS else 1)
    X, Y = training.X[thinning], training.Y[thinning]
    if p <= len(X):
        values, vectors = linalg.eigh(X.T @ X, L.toarray())
        left, right = split.rows.Xt.T @ vectors, vectors.T @ (X.T @ Y)
    else:
        smoothed = divide(X.T)
        values, vectors = np.linalg.eigh(X @ smoothed)
        left, right = split.rows.Xt.T @ smoothed @ vectors, vectors.T @ Y
    baseline, values = split.predict(None), values.clip(0)[:, None]
    return (baseline + training.y.scale * (left @ (right / (values + n * eta))) for eta in etas)


def lam_by_held_out_likelihood(
    problem: Problem, residuals: Array, weights: Array, folds: Indices
) -> float:
    """The λ at which a graphical lasso of ``residuals`` (m, q) best foresees a new fold's."""
    parts = (folds if folds.any() else np.arange(len(folds))) % 5
    tests = [at for k in np.unique(parts) if not (at := parts == k).all()]
    return _best_lam(problem, residuals, weights, [(~at, at) for at in tests] or ALL_ROWS, 0.0)


def lam_by_criterion(problem: Problem, residuals: Array, weights: Array, price: float) -> float:
    """The λ whose graphical lasso of ``residuals`` is best when each edge costs ``price``."""
    return _best_lam(problem, residuals, weights, ALL_ROWS, price / weights.sum())


def _best_lam(problem: Problem, E: Array, weights: Array, pairs: Any, price: float) -> float:
    S, penalty = _moment(E, weights), problem.precision_penalty
    least = LEAST_LAM * np.median(problem.data.y_scale) ** 2
    lams = np.unique(np.maximum(np.abs(np.triu(S, 1)).max() * LAM_SHARES, least))[::-1]
    floor = least * np.eye(problem.q)
    folds = []
    for train, test in pairs:
        S = _moment(E[train], weights[train]) + floor
        judge = partial(_lassos, penalty, S, E[test], weights[test], price)
        folds.append(Fold(judge, weights[test].sum()))
    path = Path([{"lam": lam} for lam in lams.tolist()], Patience(1))
    return best(descend(folds, path)).setting["lam"]


def _lassos(
    penalty: Penalty,
    S: Array,
    test: Array,
    weights: Array,
    price: float,
    path: Sequence[Setting],
    solution: Solution | None,
) -> Iterator[Outcome]:
    problem = Problem.from_moments(S, lam=path[0]["lam"], precision_penalty=penalty)
    for setting in path:
        run = Run(1e-3 * len(S))  # Neighbouring values of λ differ by far more.
        solution = _graphical_lasso(problem.replace(**setting), run, solution)
        A = solution.precision
        edges = (np.count_nonzero(A) - len(A)) / 2
        yield Outcome(-2 * mean_log_density(test, A, weights) + price * edges)


def recoupled(separate: Solution, lam: Any, limits: Run) -> Solution:
    """The coefficients of a solution with a diagonal Ωyy, under a graphical lasso of its residuals.

    The variances stay the solution's, since residuals alone would understate them. The result is an
    estimate to report: its bounds are still those of ``separate``, and its failure is the graph's.
    """
    residual, spread = separate.point().residual, np.sqrt(separate.covariance.diagonal())
    S = correlation(residual.square) * np.outer(spread, spread)
    penalty = separate.problem.precision_penalty
    graph = _graphical_lasso(Problem.from_moments(S, lam=lam, precision_penalty=penalty), limits)
    links = -graph.precision @ residual.Bt
    return replace(separate, precision=graph.precision, compact_links=links, failure=graph.failure)


def _graphical_lasso(problem: Problem, limits: Run, start: Solution | None = None) -> Solution:
    # On few responses Newton's method is as fast as the sweeps, and the links need it compiled.
    is_few = problem.q < 12 and problem.has_dual
    solver = "newton" if is_few and named("newton", ClosedForm(problem)) else "auto"
    return next(walk(problem, [1.0], solver, limits, start))


def _moment(residuals: Array, weights: Array) -> Array:
    """Second moments, each over the rows that have both responses, made semidefinite."""
    seen, E = ~np.isnan(residuals), np.nan_to_num(residuals)
    S = (E.T * weights) @ E / ((seen.T * weights) @ seen).clip(1e-300)
    if not seen.all():
        values, vectors = np.linalg.eigh(S)
        S = (vectors * values.clip(0)) @ vectors.T
    return (S + S.T) / 2
