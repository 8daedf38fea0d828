"""Judges of one fit: its error on other rows, or an information criterion on its own."""

import numpy as np

from gengm._support.arrays import Array
from gengm.estimators.sample import Observations, Sample, log_densities
from gengm.estimators.search import Score
from gengm.problem import Block
from gengm.solvers.solution import Solution

# A gain below this share of the error is far inside the noise of cross-validation.
RESOLUTION = 2e-3


def squared_error(sample: Sample, rows: Observations, unit: Array, solution: Solution) -> Score:
    """The mean squared error on ``rows``, with each response measured in its ``unit``."""
    squares = ((sample.residuals(solution, rows) / unit) ** 2).mean(axis=1)
    loss = float(squares @ rows.weights / rows.weights.sum())
    return Score(loss, RESOLUTION * loss)


def deviance(sample: Sample, rows: Observations, solution: Solution) -> Score:
    """−2 times the mean log-likelihood of ``rows``."""
    densities = log_densities(sample.residuals(solution, rows), sample.precision(solution))
    return Score(
        -2 * float(densities @ rows.weights / rows.weights.sum()),
        RESOLUTION * len(solution.precision),
    )


def information(sample: Sample, rows: Observations, price: float, solution: Solution) -> Score:
    """−2·log-likelihood plus ``price`` for each degree of freedom."""
    n, of_links = sample.count, link_degrees(solution)
    degrees = degrees_of_freedom(solution, of_links)
    loss = n * deviance(sample, rows, solution).loss + price * degrees
    # Near an exact fit the likelihood grows without bound, and no price for a link holds it back.
    return Score(loss, 0.1, solution.problem.p > n / 2 and of_links > n * solution.problem.q / 2)


def link_degrees(solution: Solution) -> float:
    """``|S| − w·tr[(R⊗L)_SS ((R⊗M)_SS)⁻¹]`` on the support S, with ``M = Sxx + wL``."""
    problem, w = solution.problem, solution.effective_eta
    i, j = solution.sparse_links.nonzero()
    if w == 0 or not len(i):
        return float(len(i))
    columns, at = np.unique(j, return_inverse=True)
    block = Block.of(problem, columns.astype(np.intp))
    R = solution.covariance[np.ix_(i, i)]
    prior = w * R * block.L.to_sparse().toarray()[np.ix_(at, at)]
    fit = R * block.Sxx[np.ix_(at, at)]
    return len(i) - float(np.trace(np.linalg.solve(fit + prior, prior)))


def degrees_of_freedom(solution: Solution, of_links: float) -> float:
    """Those of the links, plus the free entries of Ωyy."""
    known = solution.problem.known_precision is not None
    return of_links + (0 if known else int(np.count_nonzero(np.triu(solution.precision))))
