"""Maximum likelihood under a given graph."""

import math
import warnings
from dataclasses import dataclass, field
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from scipy import stats

from gengm._support.arrays import Array, Mask
from gengm._support.errors import ConvergenceWarning, Refusal
from gengm._support.labels import Label, labels, quote
from gengm._support.linalg import partial_correlations
from gengm._support.regression import log_determinant
from gengm.graphs.completion import completion
from gengm.graphs.estimators.base import edge_table, to_networkx
from gengm.graphs.sample import Sample, as_adjacency, as_sample, edge_list
from gengm.problem import Problem
from gengm.solvers import solve
from gengm.solvers.solution import Solution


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

    @property
    def p_value(self) -> float:
        """The deviance's χ² tail, right for ``n ≫ p`` only; `goodness_of_fit` holds at any size."""
        return float(stats.chi2.sf(self.deviance, self.df)) if self.df else 1.0

    def edge_table(self) -> pd.DataFrame:
        """The edges as ``source`` and ``target``, with the partial correlation as ``weight``."""
        return edge_table(self.nodes, self.edges, weight=partial_correlations(self.precision))

    def to_networkx(self) -> nx.Graph:
        """The graph, with the partial correlations as ``weight``."""
        return to_networkx(self.edge_table(), self.nodes)


def fit_graph(X: Any, edges: Any, *, tol: float = 1e-6) -> GraphFit:
    """Fit the Gaussian whose precision is zero off ``edges``, by certified maximum likelihood.

    Parameters
    ----------
    X : array or data frame, (n, p)
    edges : pairs of names or positions, an edge table, a NetworkX graph or a (p, p) 0/1 array
    tol : float
        The gap to prove.

    Raises
    ------
    ValueError
        If a column is constant or the likelihood has no maximum. The message names the columns.
    """
    sample = as_sample(X)
    return fit_sample(sample, as_adjacency(edges, sample.names, sample.p), tol)


def fit_sample(sample: Sample, adjacency: Mask, tol: float = 1e-6) -> GraphFit:
    """`fit_graph` on checked inputs."""
    n, p, R = sample.n, sample.p, sample.correlation
    saturated = log_determinant(R) if n > p else -math.inf
    if saturated == -math.inf:
        _require_regular_cliques(sample, adjacency)
    solution = _solve(R, adjacency, completion(R, adjacency)[0], tol)
    if not solution.converged and not np.isfinite(solution.lower_bound):
        diagonal = solution.precision.diagonal()
        runaway = np.flatnonzero(diagonal >= np.sqrt(diagonal.max()))
        raise Refusal(
            f"No maximum of the likelihood was found: with {n} rows, the precision of columns "
            f"{quote(sample.names, runaway)} keeps growing. Remove edges among them, or use "
            "GraphicalLasso."
        )
    solution.warn_if_failed()
    units, edges = np.outer(sample.scale, sample.scale), edge_list(adjacency)
    constant = p * math.log(2 * math.pi) + 2 * np.log(sample.scale).sum()
    excess = max(solution.objective - p - saturated, 0.0)
    return GraphFit(
        covariance=solution.covariance * units,
        precision=solution.precision / units,
        log_likelihood=float(-n / 2 * (solution.objective + constant)),
        deviance=n * excess if math.isfinite(excess) else math.nan,
        df=math.comb(p, 2) - len(edges),
        gap=solution.gap,
        converged=solution.converged,
        edges=edges,
        nodes=labels(sample.names, p),
    )


def fitted_correlation(R: Array, adjacency: Mask, ceiling: float = math.inf) -> Array | None:
    """The fit of one graph among many that are compared, or ``None`` if it has none.

    A fit whose ``logdet`` is proved to be above ``ceiling`` may be left unfinished.
    """
    W, done = completion(R, adjacency, ceiling)
    if done:
        return W
    try:
        solution = _solve(R, adjacency, W, 1e-6)
    except Refusal:  # The problem is proved to have no optimum.
        return None
    return solution.covariance if solution.converged else None


def _solve(R: Array, adjacency: Mask, W: Array, tol: float) -> Solution:
    """Finish and certify ``W``. From a cold start, the gap would accept half as many digits."""
    problem = Problem.from_moments(R, lam=np.where(adjacency, 0.0, np.inf))
    start = None
    if log_determinant(W) > -math.inf:
        precision = np.linalg.inv(W)
        precision = (precision + precision.T) / 2
        stray = np.where(adjacency | np.eye(len(R), dtype=bool), 0.0, precision)
        # Moving the stray entries onto the diagonal keeps the matrix positive definite.
        start = precision - stray + np.diag(np.abs(stray).sum(axis=1)), None
    # A failure may mean that there is no fit, which each caller reports in its own way.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return solve(problem, tol=tol, start=start, max_iter=200)


def _require_regular_cliques(sample: Sample, adjacency: Mask) -> None:
    for clique in map(sorted, nx.find_cliques(nx.from_numpy_array(adjacency))):
        if log_determinant(sample.correlation[np.ix_(clique, clique)]) == -math.inf:
            why = "collinear" if len(clique) < sample.n else f"too many for {sample.n} rows"
            raise Refusal(
                f"Columns {quote(sample.names, clique)} are all joined and are {why}, so the "
                "likelihood has no maximum and the fit does not exist. Remove an edge among them, "
                "or use GraphicalLasso."
            )
