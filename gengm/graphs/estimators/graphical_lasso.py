"""The graphical lasso: certified at one penalty or along a path, with its penalty chosen."""

import math
import warnings
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from gengm._support.checks import check_between, check_choice
from gengm._support.convergence import ConvergenceWarning
from gengm._support.errors import Refusal
from gengm._support.parallel import progress
from gengm._support.threads import one_thread
from gengm._support.types import Array
from gengm.data.arrays import as_matrix
from gengm.data.labels import Names, align_columns, align_square
from gengm.graphs.account import normal_scores, of_matrix, of_table, refuse_what_needs_rows
from gengm.graphs.edges import as_adjacency
from gengm.graphs.estimators.base import GraphEstimator
from gengm.graphs.lasso import choice
from gengm.graphs.lasso.blocks import Lasso, Solutions, edges_in
from gengm.graphs.lasso.ebic import SLACK, ExtendedBIC
from gengm.graphs.observations import Observations, as_numbers
from gengm.graphs.parts import sparse_part
from gengm.graphs.sample import MOST_STORED, Sample
from gengm.graphs.subsets import Subsets, folds
from gengm.penalties import L1, Penalty
from gengm.penalties.weights import Place
from gengm.solvers.solution import Solution
from gengm.tuning.grids import as_grid, warn_at_edge
from gengm.tuning.search import Step, table


class GraphicalLasso(GraphEstimator):
    """Minimise ``tr(SΩ) − logdet Ω + α·Σ_{a≠b} w_ab·|Ω_ab|``, with a proof.

    With missing cells, each correlation comes from the rows that have both of its cells. One that
    has far fewer rows than the others first moves towards what those imply of it.

    Parameters
    ----------
    alpha : float, sequence of float, or None
        The penalty, or a grid to choose it from. By default the grid starts at the empty graph
        and descends until the criterion has stopped improving.
    standardize : bool
        Take ``S`` to be the correlation matrix, so that the graph does not depend on units.
    criterion : {"ebic", "cv", "stars"}
        The extended BIC of each graph's unpenalised fit, which aims at the graph; the likelihood
        of held-out rows, which aims at the distribution and keeps more edges; or the least
        penalty whose graph is stable over subsamples.
    gamma : float, optional
        The extended BIC charges ``log n + 4γ·log p`` for an edge. By default γ is ½, or
        ``1 − log n/(2·log p)`` if there are more columns than rows.
    cv : int or splitter
        An integer gives that many folds of shuffled rows.
    instability : float
        The most that StARS allows: the chance that two subsamples disagree on a random pair.
    precision_penalty : Penalty, optional
        What ``alpha`` multiplies in place of the ℓ1 norm, from `gengm.penalties`.
        ``L1(diagonal=True)`` charges the diagonal too. ``Bounds(upper=0)`` is MTP2, and needs no
        ``alpha`` unless ``L1()`` is added. Bounds and constraints are in the data's units.
    penalty_weights : symmetric array (p, p), optional
        The factors ``w_ab``. Zero leaves a pair unpenalised, and infinity forbids it.
    known_zeros : pairs of columns, optional
        Pairs that cannot be edges, in any form that `fit_graph` takes.
    nonparanormal : bool
        Fit the normal scores of the ranks. The matrices and `score` are then those of the scores.
    kind : str
        As for every `GraphEstimator`. The matrices are those of the variables behind the columns.
    precomputed : bool
        ``fit`` is given a covariance matrix, which need not be positive semidefinite.
    n_samples : int, optional
        The number of rows behind a precomputed matrix. Choosing ``alpha`` and intervals need it.
    solver, max_iter
        As in `gengm.solve`: ``"clarabel"`` and ``"scs"`` take the conic route.
    tol : float, optional
        The gap to prove. By default it is 1e-6 for each block of connected columns, and the
        solver goes on to 1e-8 or beyond where rounding allows.
    random_state : int or None
        The seed of the folds and the subsamples.

    Attributes
    ----------
    alpha_ : float
    criterion_ : str
        ``criterion``, or ``"cv"`` in place of ``"ebic"`` under a penalty that removes no edge.
    covariance_, precision_ : array, (p, p)
        The certified optimum, in the units of the data. Unlike ``weights_``, it is shrunk.
    sparse_precision_ : sparse array, (p, p)
    location_ : array, (p,)
        The columns' means, or with covariates their intercepts.
    objective_, dual_gap_ : float
        The objective, and a proved bound on its excess over the optimum.
    converged_ : bool
    path_ : DataFrame
        A row for each penalty tried, with ``alpha``, ``n_edges``, ``score`` (the criterion; NaN if
        there was no choice or no optimum), ``gap`` and ``converged``.
    """

    _least_rows = 2

    def __init__(
        self,
        alpha: Any = None,
        standardize: bool = True,
        *,
        criterion: str = "ebic",
        gamma: float | None = None,
        cv: Any = 5,
        instability: float = 0.05,
        precision_penalty: Penalty | None = None,
        penalty_weights: Any = None,
        known_zeros: Any = None,
        nonparanormal: bool = False,
        kind: str = "auto",
        precomputed: bool = False,
        n_samples: int | None = None,
        solver: str = "auto",
        tol: float | None = None,
        max_iter: int = 1000,
        random_state: Any = 0,
    ) -> None:
        self.alpha = alpha
        self.standardize = standardize
        self.criterion = criterion
        self.gamma = gamma
        self.cv = cv
        self.instability = instability
        self.precision_penalty = precision_penalty
        self.penalty_weights = penalty_weights
        self.known_zeros = known_zeros
        self.nonparanormal = nonparanormal
        self.kind = kind
        self.precomputed = precomputed
        self.n_samples = n_samples
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, *, covariates: Any = None, groups: Any = None) -> Self:
        """Fit to the rows ``X`` (n, p), or to a covariance (p, p) if ``precomputed``.

        ``covariates`` and ``groups`` are as for every `GraphEstimator`. Folds and subsamples keep
        a subject whole.
        """
        self._begin(X)
        check_choice(self.criterion, "criterion", ("ebic", "cv", "stars"))
        grid = None if self.alpha is None else _as_alphas(self.alpha)
        data, sample = self._read(X, covariates, groups)
        lasso, units = self._prepare(sample, stored=False)
        self.criterion_ = self.criterion
        with one_thread():
            self.alpha_, fit, self._steps = self._search(lasso, sample, units, grid)
        if len(self._steps) > 1:
            complete = len(fit.edges[0]) == _most_edges(lasso)
            ends = {"floor": self.alpha_ if complete else 0.0, "top": lasso.largest_alpha}
            warn_at_edge("alpha", self.alpha_, self.alpha, "alpha", **ends)
        self.objective_, self.dual_gap_, self.converged_ = fit.objective, fit.gap, not fit.failure
        if fit.failure:
            message = f"The graphical lasso stopped at a gap of {fit.gap:.2e}. {fit.failure}"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self._parts = [
            (at, part.precision / np.outer(units[at], units[at])) for at, part in fit.parts
        ]
        # An unpenalised fit would undo any other penalty, and all bounds but those on signs.
        above, below = lasso.rates or (0.0, 0.0)
        self._refits, self._sign = lasso.rates is not None, (below == np.inf) - (above == np.inf)
        self._table = np.array(data.values) if data and self.nonparanormal else None
        self._coding, self._labelling = (data.coding, data.labelling) if data else (None, ())
        self.location_, self._slopes = sample.mean, sample.slopes
        graphs = [(at, sparse_part(part.precision, part.parts)) for at, part in fit.parts]
        self._conclude(
            sample, *(edges_in(graphs) if any(part.parts for _, part in fit.parts) else fit.edges)
        )
        return self

    @cached_property
    def precision_(self) -> Array:
        """The estimate of the inverse covariance, (p, p)."""
        return self.sparse_precision_.toarray()

    @cached_property
    def sparse_precision_(self) -> Any:
        """`precision_` without its zeros, for more columns than a full matrix could hold."""
        whole = sparse.block_diag([sparse.csr_array(K) for _, K in self._parts], "csr")
        order = np.argsort(np.concatenate([members for members, _ in self._parts]))
        return whole[order][:, order]

    @cached_property
    def covariance_(self) -> Array:
        """The inverse of `precision_`."""
        covariance = np.zeros((len(self.nodes_),) * 2)
        for members, K in self._parts:
            block = np.linalg.inv(K)
            covariance[np.ix_(members, members)] = (block + block.T) / 2
        return covariance

    @cached_property
    def path_(self) -> pd.DataFrame:
        """The penalties that were tried."""
        return table(self._steps).assign(converged=[not step.failure for step in self._steps])

    def score(self, X: Any, y: Any = None) -> float:
        """The mean Gaussian log-likelihood of the cells that the rows ``X`` (n, p) have."""
        check_is_fitted(self, "edges_")
        if self.kind_ != "continuous":
            raise Refusal(
                f"With kind={self.kind_!r} the model is of variables that no row shows, so rows "
                "have no score. To choose alpha by held-out rows, use criterion='cv'."
            )
        X = align_columns(X, "X", tuple(getattr(self, "feature_names_in_", ())) or None)
        self._check_shape(X, reset=False)
        covariates = self._coding.covariates if self._coding else ()
        X = as_numbers(X, self._labelling, list(covariates), self.kind_)
        if self._coding is None or not self._slopes.size:
            rows, shift = as_matrix(X, "X", allow_missing=True), self.location_
        elif covariates:
            design, free = self._coding.design(X, allow_missing=True), self._coding.free
            Z = as_matrix(design[:, free], "The table of covariates")
            rows, shift = design[:, ~free], self.location_ + Z @ self._slopes
        else:
            raise Refusal("score needs the new rows' covariates. Fit with them as columns of X.")
        others = np.setdiff1d(np.arange(self.n_features_in_), covariates)
        rows = rows[:, ~np.isin(others, self._labelling)]
        rows = rows if self._table is None else normal_scores(rows, among=self._table)
        return choice.log_density(rows - shift, self._parts)

    def _read(self, X: Any, covariates: Any, groups: Any) -> tuple[Observations | None, Sample]:
        """The table, unless ``X`` is a matrix, and its account."""
        if self.precomputed:
            refuse_what_needs_rows(covariates, groups, self.kind, self.nonparanormal)
            return None, of_matrix(X, self.n_samples)
        data = Observations.of(X, covariates, groups=groups, kind=self.kind)
        return data, of_table(data, self.nonparanormal)

    def _prepare(self, sample: Sample, stored: bool) -> tuple[Lasso, Array]:
        """The lasso, and each column's unit in it."""
        if self.tol is not None:
            check_between(self.tol, "tol", 0)
        scale = sample.scale
        units = scale if self.standardize else np.ones(sample.p)
        lasso = self._lasso(sample.names, units)
        if sample.observed is not None:
            lasso = replace(lasso, missing=int(np.count_nonzero(~sample.observed)))
        plain = lasso.weights is None and sample.is_plain and self.criterion == "ebic"
        if plain and lasso.rates and sample.p > MOST_STORED and not stored:
            rows = np.multiply(sample.columns.T, (scale / units)[:, None], order="C")
            return replace(lasso, rows=rows), units
        R = sample.even
        return lasso.on(R if self.standardize else R * np.outer(scale, scale)), units

    def _lasso(self, names: Names, units: Array) -> Lasso:
        penalty = L1() if self.precision_penalty is None else self.precision_penalty
        lasso = Lasso(self, names, weights=self._as_weights(names, len(units)), penalty=penalty)
        if lasso.rates is None and isinstance(penalty, Penalty):
            place = Place((len(units), len(units)), names, names, is_precision=True)
            penalty = penalty.for_columns(np.arange(len(units)), place, np.outer(units, units))
            return replace(lasso, penalty=penalty)
        return lasso

    def _as_weights(self, names: Names, p: int) -> Array | None:
        if self.penalty_weights is None and self.known_zeros is None:
            return None
        given = np.ones((p, p)) if self.penalty_weights is None else self.penalty_weights
        weights = np.array(align_square(given, "penalty_weights", names))
        weights = weights.astype(np.float64) if weights.dtype.kind in "biuf" else np.empty(0)
        if (
            weights.shape != (p, p)
            or not (weights >= 0).all()
            or not np.allclose(weights, weights.T)
        ):
            raise Refusal(
                f"penalty_weights must be a symmetric {p}×{p} matrix with no negative entry or NaN."
            )
        if self.known_zeros is not None:
            weights[as_adjacency(self.known_zeros, names, p)] = np.inf
        return (weights + weights.T) / 2

    def _search(
        self, lasso: Lasso, sample: Sample, units: Array, grid: Array | None
    ) -> tuple[float, Solutions, list[Step]]:
        """The chosen penalty, its fit on all rows to the full tolerance, and the steps to it."""
        if grid is None and not lasso.has_level:
            grid = np.zeros(1)
        if grid is not None and len(grid) == 1:
            fit = lasso.solve(grid[0])
            steps = [chosen := Step({"alpha": grid[0]}, [choice.outcome(fit)], math.nan)]
        else:
            steps, chosen = self._choose(lasso, sample, units, grid)
            fit = lasso.solve(chosen.setting["alpha"], chosen.outcomes[0].kept)
        for step in steps:
            step.outcomes = [replace(outcome, kept=None) for outcome in step.outcomes]
        return float(chosen.setting["alpha"]), fit, steps

    def _choose(
        self, lasso: Lasso, sample: Sample, units: Array, grid: Array | None
    ) -> tuple[list[Step], Step]:
        if self.criterion == "ebic" and lasso.rates is None:
            top = lasso.largest_alpha if grid is None else grid[0]
            if len(lasso.solve(top, slack=SLACK).edges[0]) == _most_edges(lasso):
                # This penalty removes no edge, so the extended BIC would score every alpha alike.
                self.criterion_, grid = "cv", top * choice.DENSE_GRID if grid is None else grid
        if not sample.has_rows and (self.criterion_ != "ebic" or self.n_samples is None):
            raise Refusal(
                "A precomputed covariance has no rows to choose alpha by. Give one alpha, or give "
                "n_samples with criterion='ebic' and a penalty that removes edges."
            )
        if self.criterion_ == "cv":
            splits = folds(sample, self.cv, self.random_state)
            return choice.by_cv(lasso, grid, Subsets(sample, sample.scale / units), splits)
        if self.criterion_ == "stars":
            check_between(self.instability, "instability", 0, 0.5)
            subsets = Subsets(sample, sample.scale / units)
            return choice.by_stars(lasso, grid, subsets, self.instability, self.random_state)
        if self.gamma is not None and self.gamma != 0:
            check_between(self.gamma, "gamma", 0)
        return choice.by_ebic(lasso, grid, ExtendedBIC(lasso, sample.n, self.gamma))


def graphical_lasso_path(
    X: Any, alphas: Any = None, *, covariates: Any = None, **settings: Any
) -> list[Solution]:
    """Solve the graphical lasso at each of ``alphas``.

    By default they are 21 values, from that of the empty graph down to a tenth of it. ``X``,
    ``covariates`` and ``settings`` are as for `GraphicalLasso`. The solutions follow the order of
    ``alphas``, each has its own gap, and they are on the scale of ``S``: the correlations, unless
    ``standardize=False``. A penalty with no optimum repeats the solution before it, with a
    warning, ``converged=False`` and an infinite gap.
    """
    model = GraphicalLasso(**settings)
    lasso = model._prepare(model._read(X, covariates, None)[1], stored=True)[0]
    alphas = lasso.largest_alpha * choice.GRID[:21] if alphas is None else alphas
    solutions, last = {}, None
    for alpha in progress(_as_alphas(alphas), "Solving"):
        try:
            solutions[alpha] = last = lasso.solve_block(alpha, np.arange(lasso.p), last)
        except Refusal as refusal:
            if last is None:
                raise
            failure = f"At alpha={alpha:.3g}: {refusal}"
            solutions[alpha] = replace(last, lower_bound=-math.inf, failure=failure)
        solutions[alpha].warn_if_failed()
    return [solutions[alpha] for alpha in np.ravel(alphas)]


def _as_alphas(given: Any) -> Array:
    if (grid := as_grid(given, "alpha"))[0] == math.inf:
        raise Refusal("alpha must be finite. To forbid edges, use known_zeros.")
    return grid


def _most_edges(lasso: Lasso) -> int:
    if lasso.weights is None:
        return math.comb(lasso.p, 2)
    return int(np.triu(np.isfinite(lasso.weights), 1).sum())
