"""Maximum likelihood under a given graph."""

import math
from dataclasses import dataclass, field
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from scipy import stats

from gengm._support.checks import check_between
from gengm._support.convergence import ConvergenceWarning
from gengm._support.errors import Refusal
from gengm._support.filters import filtered
from gengm._support.types import Array, Mask
from gengm.data.labels import Label, labels, quote
from gengm.graphs.account import account
from gengm.graphs.completion import Completion, completions
from gengm.graphs.edges import as_adjacency, edge_list, edge_table, to_networkx
from gengm.graphs.intervals import around
from gengm.graphs.neighbours import Neighbours
from gengm.graphs.pairs import Pairs
from gengm.graphs.sample import Sample
from gengm.numerics.linalg import partial_correlations
from gengm.numerics.regression import log_determinant
from gengm.problem import Problem
from gengm.solvers import solve
from gengm.solvers.solution import Solution

_MOST_STEPS = 200
_COMPARED, _TOL = 1e-9, 1e-6  # The gap that a comparison of graphs aims at, and that it needs.


@dataclass(frozen=True, eq=False)
class GraphFit:
    """The Gaussian that fits best among those with a given graph.

    Attributes
    ----------
    covariance, precision : array, (p, p)
        In the units of the data. The covariance is the sample's, with divisor ``n``, on the
        diagonal and the edges. The precision is exactly zero elsewhere.
    log_likelihood : float
    deviance : float
        Twice the log-likelihood lost against the complete graph. NaN if the sample covariance is
        singular, for then the complete graph has no fit.
    df : int
        The number of pairs with no edge.
    gap : float
        A proved bound on the shortfall of ``2·log_likelihood / n``.
    converged : bool
    edges : list of (int, int)
    nodes : list
        The column names, or their positions.
    effective_rows : int
        What the rows are worth as complete, independent ones. The deviance counts these.
    """

    covariance: Array = field(repr=False)
    precision: Array = field(repr=False)
    log_likelihood: float
    deviance: float
    df: int
    gap: float
    converged: bool
    edges: list[tuple[int, int]] = field(repr=False)
    nodes: list[Label] = field(repr=False)
    effective_rows: int = field(repr=False)
    _sample: Sample = field(repr=False)

    @property
    def p_value(self) -> float:
        """The deviance's χ² tail, right for ``n ≫ p`` only; `goodness_of_fit` holds at any size."""
        return float(stats.chi2.sf(self.deviance, self.df)) if self.df else 1.0

    @property
    def rmsea(self) -> float:
        """The root mean square error of approximation: the misfit for each missing edge."""
        misfit = np.maximum(self.deviance - self.df, 0)
        return float(np.sqrt(misfit / (self.df * self.effective_rows))) if self.df else 0.0

    @property
    def cfi(self) -> float:
        """The comparative fit index: the share of the empty graph's misfit that this one mends."""
        if math.isnan(self.deviance):
            return math.nan
        empty = -self.effective_rows * log_determinant(self._sample.correlation)
        misfit = max(self.deviance - self.df, 0)
        most = max(empty - math.comb(len(self.nodes), 2), misfit)
        return 1 - misfit / most if most else 1.0

    @property
    def bic(self) -> float:
        """Schwarz's criterion on the effective rows, with a parameter for each node and edge."""
        fit = -2 * self.log_likelihood * self.effective_rows / self._sample.free_rows
        return fit + (len(self.nodes) + len(self.edges)) * math.log(self.effective_rows)

    def edge_table(self, intervals: float | None = None) -> pd.DataFrame:
        """The edges as ``source`` and ``target``, with the partial correlation as ``weight``.

        ``intervals``, such as 0.95, adds ``lower`` and ``upper``, for a graph stated in advance.
        """
        a, b = np.array(self.edges, dtype=np.intp).reshape(-1, 2).T
        values = {"weight": partial_correlations(self.precision)[a, b]}
        if intervals is not None:
            check_between(intervals, "intervals", 0, 1)
            near = Neighbours.stated(as_adjacency(self.edges, None, len(self.nodes)))
            values |= around(values["weight"], Pairs.of(self._sample, a, b, near), intervals)
        return edge_table(self.nodes, a, b, **values)

    def to_networkx(self) -> nx.Graph:
        """The graph, with the partial correlations as ``weight``."""
        return to_networkx(self.edge_table(), self.nodes)


def fit_graph(X: Any, edges: Any, *, tol: float = 1e-6, **data: Any) -> GraphFit:
    """Fit the Gaussian whose precision is zero off ``edges``, by certified maximum likelihood.

    Parameters
    ----------
    X : array or data frame, (n, p)
    edges : pairs of names or positions, an edge table, a NetworkX graph or a (p, p) 0/1 array
        A fitted estimator stands for its edges.
    tol : float
        The gap to prove.
    **data
        ``covariates``, ``groups``, ``kind``, ``nonparanormal``, ``precomputed`` and ``n_samples``,
        as for every `GraphEstimator`. Each covariate takes one row from ``n``, and positions in
        ``edges`` count the other columns.

    Raises
    ------
    ValueError
        If a column is constant or the likelihood has no maximum. The message names the columns.
    """
    sample = account(X, **data)
    n, p, adjacency = sample.free_rows, sample.p, as_adjacency(edges, sample.names, sample.p)
    solution = certified_fit(sample, adjacency, tol)
    solution.warn_if_failed()
    saturated = log_determinant(sample.correlation) if n > p else -math.inf
    units, pairs = np.outer(sample.scale, sample.scale), edge_list(adjacency)
    constant = p * math.log(2 * math.pi) + 2 * np.log(sample.scale).sum()
    excess = max(solution.objective - p - saturated, 0.0)
    return GraphFit(
        covariance=solution.covariance * units,
        precision=solution.precision / units,
        log_likelihood=float(-n / 2 * (solution.objective + constant)),
        deviance=sample.n * excess if math.isfinite(excess) else math.nan,
        df=math.comb(p, 2) - len(pairs),
        gap=solution.gap,
        converged=solution.converged,
        edges=pairs,
        nodes=labels(sample.names, p),
        effective_rows=sample.n,
        _sample=sample,
    )


def certified_fit(
    sample: Sample, adjacency: Mask, tol: float, max_iter: int = _MOST_STEPS
) -> Solution:
    """The fit of a graph to the correlations, or a refusal that names the columns at fault."""
    n, R = sample.free_rows, sample.correlation
    # The start has every digit. From a cold one, the gap would accept half as many.
    start = next((step for step in completions(R, adjacency, 1e-24) if step.rough < 1), None)
    if start is None:
        _require_regular_cliques(sample, adjacency)
    solution = _solve(R, adjacency, start, tol, max_iter)
    if start is None and not np.isfinite(solution.lower_bound):
        diagonal = solution.precision.diagonal()
        runaway = np.flatnonzero(diagonal >= np.sqrt(diagonal.max()))
        raise Refusal(
            f"No maximum of the likelihood was found: with {n} rows, the precision of columns "
            f"{quote(sample.names, runaway)} keeps growing. Remove edges among them, or use "
            "GraphicalLasso."
        )
    return solution


def fitted(
    R: Array, adjacency: Mask, ceiling: float = math.inf, start: Completion | None = None
) -> Completion | None:
    """The fit of one graph among many that are compared, or ``None`` if it has none.

    A fit whose ``logdet`` is proved to be above ``ceiling`` may be left unfinished.
    """
    step = None
    for step in completions(R, adjacency, _COMPARED if ceiling == math.inf else 0.01, start):
        if (step.rough <= _COMPARED and step.gap <= _TOL) or step.floor > ceiling:
            return step
    try:
        solution = _solve(R, adjacency, step, _TOL)
    except Refusal:  # The problem is proved to have no optimum.
        return None
    if not solution.converged:
        return None
    floor = solution.lower_bound - len(R)
    return Completion(solution.precision, solution.covariance, floor, solution.gap, solution.gap)


def _solve(
    R: Array, adjacency: Mask, near: Completion | None, tol: float, max_iter: int = _MOST_STEPS
) -> Solution:
    problem = Problem.from_moments(R, lam=np.where(adjacency, 0.0, np.inf))
    start = None if near is None or near.rough == math.inf else (near.precision, None)
    # A failure may mean that there is no fit, which each caller reports in its own way.
    with filtered(ConvergenceWarning):
        return solve(problem, tol=tol, start=start, max_iter=max_iter)


def _require_regular_cliques(sample: Sample, adjacency: Mask) -> None:
    if (n := sample.free_rows) > sample.p and log_determinant(sample.correlation) > -math.inf:
        return
    for clique in map(sorted, nx.find_cliques(nx.from_numpy_array(adjacency))):
        if log_determinant(sample.correlation[np.ix_(clique, clique)]) == -math.inf:
            why = "collinear" if len(clique) < n else f"too many for {n} rows"
            raise Refusal(
                f"Columns {quote(sample.names, clique)} are all joined and are {why}, so the "
                "likelihood has no maximum and the fit does not exist. Remove an edge among them, "
                "or use GraphicalLasso."
            )
