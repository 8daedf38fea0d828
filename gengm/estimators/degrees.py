"""Degrees of freedom: how far the fitted values follow the responses, under any penalty."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from gengm._support.arrays import Array, Indices
from gengm._support.checks import check_size
from gengm._support.errors import Refusal
from gengm.estimators.training import Fit
from gengm.problem import Problem
from gengm.solvers.solution import Solution

# The count solves a dense system with one unknown for each link.
MOST_DENSE_LINKS = 2000
USE_CV = "Use GenGMCV."


class Degrees(NamedTuple):
    """The links' own degrees of freedom, and those that the prior has taken from them."""

    own: float
    carried: float


def require_countable(problem: Problem) -> None:
    """Refuse a model whose degrees of freedom cannot be counted."""
    of_A = problem.precision.penalty
    if problem.added is not None or not problem.links.has_prox or not of_A.is_entrywise:
        raise Refusal(
            "GenGMIC cannot count the degrees of freedom under constraints, under a links_penalty "
            f"with no proximal map, or under a precision_penalty other than L1 and Bounds. {USE_CV}"
        )
    if not any(term.keeps_zeros for term in problem.links.terms if term.grip[0] > 0):
        things = "links to count the degrees of freedom of a penalty that drops none"
        check_size(problem.p * problem.q, things, MOST_DENSE_LINKS, USE_CV)


def link_degrees(solution: Solution) -> Degrees:
    """The divergence of the fit at a fixed Ωyy.

    On the support, ``T = prox(T − s·∇f)``, and f has the Hessian ``F + P``, with ``F = 2R⊗Sxx``
    from the data and ``P = 2wR⊗L`` from the prior. With J the derivative of the proximal map, the
    divergence is ``tr[(I − J + sJ(F + P))⁻¹ sJF]``. For ℓ1, J is the identity.
    """
    problem, w = solution.problem, solution.effective_eta
    i, j = solution.sparse_links.nonzero()
    plain = problem.links.is_entrywise and problem.links.only.bounds is None
    if not len(i) or (plain and w == 0):
        return Degrees(float(len(i)), 0.0)
    columns, at = np.unique(j, return_inverse=True)
    Xt, R = problem.data.take(columns), 2 * solution.covariance[np.ix_(i, i)]
    F = R * (Xt @ Xt.T / problem.data.n)[np.ix_(at, at)]
    P = w * R * problem.structure[columns][:, columns].toarray()[np.ix_(at, at)]
    if plain:
        carried = _carried(F, P, connected_components(solution.precision != 0)[1][i])
        return Degrees(len(i) - carried, carried)
    step = 1 / (F + P).diagonal().mean()
    J = _prox_derivative(solution, i, j, step)
    # Copies of a predictor leave the links, though not the fit, undetermined.
    system = (1 + 1e-7) * np.eye(len(J)) - J + step * J @ (F + P)
    response = np.linalg.solve(system, step * J)
    return Degrees(float(np.vdot(response, F)), float(np.vdot(response, P)))


def _carried(F: Array, P: Array, labels: Indices) -> float:
    """``tr[(F + P)⁻¹P]``, which separates over the components of the responses' graph."""
    blocks = (np.ix_(labels == label, labels == label) for label in np.unique(labels))
    return sum(float(np.trace(np.linalg.solve(F[at] + P[at], P[at]))) for at in blocks)


def _prox_derivative(solution: Solution, i: Indices, j: Indices, step: float) -> Array:
    """J among the links (i, j), by finite differences."""
    links, T = solution.problem.links, solution.direct_links
    slope = solution.problem.gradient(solution.precision, T)[1]
    columns, at = np.unique(j, return_inverse=True)
    if (fewer := links.restricted(columns)) is not None:
        links, T, slope, j = fewer, T[:, columns], slope[:, columns], at

    def prox(matrix: Array) -> Array:
        return (matrix - step * (slope - sum(links.share(slope, matrix, step)[0])))[i, j]

    centre, nudge, J = prox(T), 1e-6 * np.abs(T).max(), np.empty((len(i), len(i)))
    for k, entry in enumerate(zip(i, j, strict=True)):
        moved = T.copy()
        moved[entry] += nudge
        J[:, k] = (prox(moved) - centre) / nudge
    return J


def other_degrees(fit: Fit) -> int:
    """The covariates' coefficients, and the entries of Ωyy that are neither zero nor known."""
    known = fit.solution.problem.precision.is_fixed
    entries = 0 if known else int(np.count_nonzero(np.triu(fit.solution.precision)))
    return fit.base[1:].size + entries
