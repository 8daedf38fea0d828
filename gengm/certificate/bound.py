"""A proved lower bound on the optimum, and the links that it proves to be zero.

Stack X̃ = [X/√n; √w·D] and Ỹ = [Y/√n; 0], where L = DᵀD. For any Z with |2X̃ᵀZ| ≤ μ and any U
with |U| ≤ λ, weak duality bounds the objective from below by

    logdet(W + U) + q − (β−1)·η·u^β,   W = ỸᵀZ + ZᵀỸ − ZᵀZ,   w = ηβu^(β−1).

Nothing here iterates: Z is a residual, scaled until it is feasible.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from gengm._support.arrays import Array, Mask
from gengm._support.errors import Refusal
from gengm._support.kernels import kernel, tuple_kernel
from gengm._support.linalg import cholesky, log_det, power
from gengm.problem import Point, Problem, Residual
from gengm.problem.point import ROUNDING, weighted_l1


@dataclass(frozen=True, eq=False)
class Dual:
    """The feasible dual point ``Z = residual·diag(s)``, and the bound that it gives."""

    residual: Residual
    s: Array
    bound: float


@dataclass(frozen=True, eq=False)
class Certificate:
    """A proof that the optimum lies between ``lower_bound`` and ``objective``.

    Attributes
    ----------
    objective : float
        The objective at the candidate.
    lower_bound : float
        No point has a lower objective. It includes an allowance for rounding.
    gap : float
        ``objective − lower_bound``. It does not depend on the data's units.
    """

    objective: float
    lower_bound: float
    gap: float
    dual: Dual = field(repr=False)

    @cached_property
    def proved_zero(self) -> Mask:
        """Where the direct links are zero in every minimiser, shape (q, p)."""
        problem = self.dual.residual.block.problem
        known = np.isinf(problem.mu_matrix)
        if np.isinf(self.gap):
            return known
        return known | (_largest_slope(self.dual, self.gap) < problem.mu)


def certify(problem: Problem, precision: Any, direct_links: Any = None) -> Certificate:
    """Prove how far an estimate from any source can be from the optimum. No solver is called.

    Parameters
    ----------
    problem : Problem
    precision : array of shape (q, q)
        Ωyy, symmetric and positive definite. `verify` also judges those that are not.
    direct_links : array of shape (q, p), optional
        Ωyx; zero by default.
    """
    point = problem.point(precision, direct_links)
    known = problem.known_precision
    if not is_known_precision(problem, point.A):
        raise Refusal("precision differs from the problem's known_precision.")
    return certify_point(point if known is None else problem.point(known, direct_links))


def is_known_precision(problem: Problem, A: Array) -> bool:
    """Whether ``A`` equals the known precision, if there is one, up to rounding in a saved file."""
    scale = np.sqrt(np.abs(A.diagonal()))
    known = A if problem.known_precision is None else problem.known_precision
    return bool((np.abs(A - known) <= 1e-6 * np.outer(scale, scale)).all())


def certify_point(point: Point, multipliers: Residual | None = None) -> Certificate:
    """Certify ``point`` by its own residual, or by ``multipliers`` if they give a better bound."""
    dual = _from_residual(point, point.residual)
    if multipliers is not None:
        dual = max(dual, _from_residual(point, multipliers), key=lambda d: d.bound)
    if not dual.bound > -np.inf:
        dual = _from_responses(point.problem)
    lower_bound = min(dual.bound - point.rounding, point.objective)
    return Certificate(point.objective, lower_bound, point.objective - lower_bound, dual)


def _feasible_scale(residual: Residual) -> Array:
    """For each response, the largest factor up to 1 that brings its slopes within ``mu``."""
    return 1 / np.maximum(residual.overshoot(), 1.0)


def _from_residual(point: Point, residual: Residual) -> Dual:
    problem = point.problem
    if problem.unpenalised is not None:  # A zero weight asks for a slope of exactly zero.
        residual = residual.refitted(problem.unpenalised)
    s = _feasible_scale(residual)
    W, A, lam = residual.moment(s), point.A, problem.lam_matrix
    if problem.known_precision is not None:
        bound = -log_det(point.factor) + weighted_l1(lam, A) + float(np.vdot(A, W))
    elif not problem.penalises_precision:
        bound = _log_det_bound(problem, W)
    else:
        bound = max([_log_det_bound(problem, WU) for WU in _with_best_U(W, point.R, A, lam)])
    return Dual(residual, s, bound - (problem.beta - 1) * _prior_at(problem, residual.w))


@tuple_kernel
def _with_best_U(W: Array, R: Array, A: Array, lam: Array) -> tuple[Array, Array]:
    """``W + U`` for the U that comes nearest to R, and for one with ``λ·sign(A)`` where A ≠ 0.

    The first is safer far from the optimum. Close to it, the second errs to second order only.
    """
    nearest, signed = np.empty(W.shape), np.empty(W.shape)
    for at, weight in np.ndenumerate(lam):
        nearest[at] = W[at] + np.minimum(np.maximum(R[at] - W[at], -weight), weight)
        signed[at] = nearest[at] if A[at] == 0 else W[at] + np.copysign(weight, A[at])
    return nearest, signed


def _from_responses(problem: Problem) -> Dual:
    """A dual point that ignores the candidate: Z is a multiple of the responses."""
    residual = Residual.of_no_links(problem, problem.effective_eta(0.0))
    if problem.unpenalised is not None:
        free = np.broadcast_to(problem.unpenalised.any(axis=0), problem.unpenalised.shape)
        residual = Residual.of_no_links(problem, problem.prior_scale).refitted(free)
    s = np.full(problem.q, _feasible_scale(residual).min())
    W, lam = residual.moment(s), problem.lam_matrix
    off_diagonal = W - np.diag(W.diagonal())
    shrinkage = (lam / np.maximum(np.abs(W), 1e-300))[lam > 0].min(initial=1.0)
    choices = (shrinkage * off_diagonal * (lam > 0), np.clip(off_diagonal, -lam, lam))
    bound = max(_log_det_bound(problem, W - U) for U in choices)
    return Dual(residual, s, bound - (problem.beta - 1) * _prior_at(problem, residual.w))


def _log_det_bound(problem: Problem, matrix: Array) -> float:
    """``logdet(matrix) + q``, after a shift of the diagonal that outweighs any rounding error."""
    factor = cholesky(_lowered(matrix, problem.data.y_scale))
    return -np.inf if factor is None else log_det(factor) + problem.q


@kernel
def _lowered(matrix: Array, y_scale: Array) -> Array:
    lowered = matrix.copy()
    for i, y in enumerate(y_scale):
        lowered[i, i] -= ROUNDING * len(y_scale) * y * np.sqrt(abs(matrix[i, i]))
    return lowered


def _prior_at(problem: Problem, w: float) -> float:
    """``η·u^β`` at the ``u`` whose effective η is ``w``; 0 where ``w`` does not tell ``u``."""
    if problem.beta == 1 or w == 0:
        return 0.0
    return problem.prior(power(w / problem.eta / problem.beta, 1 / (problem.beta - 1)))


def _largest_slope(dual: Dual, gap: float) -> Array:
    """An upper bound on each ``|slope|`` at the optimum; a link needs it to reach ``mu``.

    The dual is strongly concave, so the optimal Z lies within ``√(R_ii·gap)`` of ours.
    """
    residual, s = dual.residual, dual.s[:, None]
    problem, w = residual.block.problem, residual.w
    eta, beta, known = problem.eta, problem.beta, problem.known_precision
    R = (problem.data.Syy if known is None else np.linalg.inv(known)).diagonal()[:, None]
    slope, prior = np.abs(residual.slope), _prior_at(problem, w)
    if beta == 1 or eta == 0:
        return s * slope + 2 * np.sqrt(R * problem.curvature(w) * gap)
    # The optimum has its own w, so part the slope into the data's share and the prior's.
    of_data = Residual(residual.block, residual.Et, residual.Bt, 0.0).slope
    if w == 0:  # Our u is 0, and the optimum's has η·u^β ≤ gap.
        u = (gap / eta) ** (1 / beta)
        pull = problem.effective_eta(u) * np.sqrt(R * problem.L.diagonal * u)
        return s * np.abs(of_data) + 2 * np.sqrt(R * problem.curvature(0.0) * gap) + 2 * pull
    if gap >= 1e30 * prior:
        return np.full_like(slope, np.inf)
    low, high = _ratio_interval(beta, gap / prior) ** (beta - 1)
    ends = [np.abs(of_data + t * (residual.slope - of_data)) for t in (low, high)]
    return s * np.maximum(*ends) + 2 * np.sqrt(R * problem.curvature(high**2 * w) * gap)


def _ratio_interval(beta: float, level: float) -> Array:
    """The ends of the interval of ``r = u*/u`` on which ``r^β − 1 − β(r − 1) ≤ level``."""

    from scipy import optimize  # Slow to import, and no solve needs it.

    def excess(r: float) -> float:
        return r**beta - 1 - beta * (r - 1) - level - ROUNDING * beta * (1 + r)

    far = 2.0
    while excess(far) < 0 and far < 1e60:
        far *= 2
    low = 0.0 if excess(0.0) <= 0 else optimize.brentq(excess, 0.0, 1.0)
    return np.array([low, optimize.brentq(excess, 1.0, far) if far < 1e60 else 1e300])
