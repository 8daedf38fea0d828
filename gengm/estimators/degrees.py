"""Degrees of freedom: how far the fitted values follow the responses, under any penalty."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.csgraph import connected_components

from gengm._support.checks import check_size
from gengm._support.errors import Refusal
from gengm._support.types import Array, Indices
from gengm.estimators.training import Fit
from gengm.numerics.linalg import cholesky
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
    if not any(term.grip.share > 0 for term in problem.links.sparse_terms):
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
    plain = problem.links.is_entrywise and problem.links.as_entrywise.bounds is None
    if not len(i) or (plain and w == 0):
        return Degrees(float(len(i)), 0.0)
    columns, at = np.unique(j, return_inverse=True)
    Xt, R = problem.data.take(columns), 2 * solution.covariance
    Sxx, wL = Xt @ Xt.T / problem.data.n, w * problem.structure[columns][:, columns].toarray()
    if plain:  # The trace separates over the components of the responses' graph.
        labels = connected_components(solution.precision != 0)[1][i]
        M, parts = Sxx + wL, (labels == label for label in np.unique(labels))
        carried = sum(_carried(R, M, wL, i[part], at[part]) for part in parts)
        return Degrees(len(i) - carried, carried)
    F, P = _on_links(R, Sxx, i, at), _on_links(R, wL, i, at)
    step = 1 / (F + P).diagonal().mean()
    J = _prox_derivative(solution, i, j, step)
    # Copies of a predictor leave the links, though not the fit, undetermined.
    system = (1 + 1e-7) * np.eye(len(J)) - J + step * J @ (F + P)
    response = np.linalg.solve(system, step * J)
    return Degrees(float(np.vdot(response, F)), float(np.vdot(response, P)))


def _on_links(R: Array, M: Array, i: Indices, j: Indices) -> Array:
    """``R⊗M`` among the links (i, j), built by rows so that it needs no memory but its own."""
    product = np.empty((len(i), len(i)))
    for row, response, predictor in zip(product, i, j, strict=True):
        np.multiply(R[response, i], M[predictor, j], out=row)
    return product


def _carried(R: Array, M: Array, wL: Array, i: Indices, j: Indices) -> float:
    """``tr[(F + P)⁻¹P]``, with ``F + P = R⊗M`` inverted where it lies."""
    system = _on_links(R, M, i, j).T
    system.flat[:: len(i) + 1] *= 1 + 1e-10  # Copies of a predictor can leave it singular.
    if (factor := cholesky(system, overwrite=True)) is None:
        raise Refusal(f"The linked predictors are too collinear to count their freedom. {USE_CV}")
    half = lapack.dpotri(factor, lower=1, overwrite_c=1)[0].T  # The upper triangle alone.
    half.flat[:: len(i) + 1] /= 2
    return 2 * sum(row @ (R[a, i] * wL[b, j]) for row, a, b in zip(half, i, j, strict=True))


def _prox_derivative(solution: Solution, i: Indices, j: Indices, step: float) -> Array:
    """J among the links (i, j), by finite differences."""
    links, T = solution.problem.links, solution.direct_links
    slope = solution.problem.gradient(solution.precision, T)[1]
    columns, at = np.unique(j, return_inverse=True)
    if (fewer := links.restricted(columns)) is not None:
        links, T, slope, j = fewer, T[:, columns], slope[:, columns], at

    def prox(matrix: Array) -> Array:
        return (matrix - step * (slope - sum(links.share(slope, matrix, step))))[i, j]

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
