"""The links that a gap proves to be zero in every minimiser."""

import numpy as np

from gengm._support.types import Array, Mask
from gengm.certificate.witness import Dual
from gengm.numerics.linalg import EPS, power
from gengm.posed import Posed, Residual

# These factors cover the rounding in the formulas below, and in a computed variance.
ON_GAP, ON_VARIANCE = 1 + 1e-6, 1.01
SMALL_GAP = 0.25  # Below this, 1 − √(2·gap) is well above zero.
# A larger ratio counts as infinite. Its square and its products with the data do not yet overflow.
HUGE = 1e30
# `_ratio_interval` looks for its upper end so far. Beyond, the second figure stands for any.
FURTHEST, UNLIMITED = 1e60, 1e300


def proved_zero(dual: Dual, gap: float) -> Mask:
    """Where the penalty holds a link at zero under any slope that the optimum could have."""
    problem = dual.residual.block.problem
    known = problem.links.known_zeros | np.zeros((problem.q, problem.p), dtype=bool)
    if gap == np.inf or not problem.has_dual:
        return known
    with np.errstate(over="ignore", invalid="ignore"):
        low, high = _slope_interval(dual, gap * ON_GAP)
        return known | problem.links.holds_at_zero(dual.error - low, dual.error + high)


def _variances(dual: Dual, gap: float) -> Array:
    """An upper bound on the diagonal of the optimal R."""
    problem = dual.residual.block.problem
    if problem.known_precision is not None:
        return np.linalg.inv(problem.known_precision).diagonal()
    coarse = problem.data.Syy.diagonal() + problem.precision.penalty.as_entrywise.weights.diagonal()
    if not gap < SMALL_GAP:
        return coarse
    # Every eigenvalue λ of A(W + U) has λ − 1 − log λ ≤ gap, and so is at least 1 − √(2·gap).
    ours = (dual.residual.moment(dual.s) + dual.U).diagonal()
    return np.minimum(coarse, ON_VARIANCE * ours / (1 - np.sqrt(2 * gap)))


def _slope_interval(dual: Dual, gap: float) -> tuple[Array, Array]:
    """Limits on each slope at the optimum, whose Z lies within ``√(R_ii·gap)`` of ours."""
    residual, s = dual.residual, dual.s[:, None]
    problem, w, slope = residual.block.problem, residual.w, residual.slope
    eta, beta, R = problem.eta, problem.beta, _variances(dual, gap)[:, None]

    def radius_at(w: float) -> Array:
        return 2 * np.sqrt(R * problem.curvature(w) * gap)

    if beta == 1 or eta == 0:
        radius = radius_at(w)
        return s * slope - radius, s * slope + radius
    # The optimum has its own w, so part the slope into the data's share and the prior's.
    of_data = Residual(residual.block, residual.Et, residual.Bt, 0.0).slope
    if w == 0:  # Our u is 0, and the optimum's has η·u^β ≤ gap.
        u = (gap / eta) ** (1 / beta)
        pull = problem.effective_eta(u) * np.sqrt(R * problem.L.diagonal * u)
        radius = radius_at(0.0) + 2 * pull
        return s * of_data - radius, s * of_data + radius
    low, high = np.divide(range_of_w(problem, w, gap), w)  # Factors on the prior's share.
    if high > HUGE:
        return np.full_like(slope, -np.inf), np.full_like(slope, np.inf)
    ends = [s * (of_data + t * (slope - of_data)) for t in (low, high)]
    radius = radius_at(high**2 * w) + 2 * high * dual.error
    return np.minimum(*ends) - radius, np.maximum(*ends) + radius


def range_of_w(problem: Posed, w: float, gap: float) -> tuple[float, float]:
    """Limits on the optimum's effective η: the tangent of slope ``w`` errs there by the gap."""
    eta, beta = problem.eta, problem.beta
    if beta == 1 or eta == 0:
        return eta, eta
    if w == 0:
        return 0.0, problem.effective_eta(power(gap / eta, 1 / beta))
    prior = problem.prior(power(w / eta / beta, 1 / (beta - 1)))
    if not gap < HUGE * prior:
        return 0.0, np.inf
    low, high = _ratio_interval(beta, gap / prior)
    return w * power(low, beta - 1), w * power(high, beta - 1)


def _ratio_interval(beta: float, level: float) -> Array:
    """The ends of the interval of ``r = u*/u`` on which ``r^β − 1 − β(r − 1) ≤ level``."""
    from scipy import optimize  # Slow to import, and no solve needs it.

    def excess(r: float) -> float:
        return r**beta - 1 - beta * (r - 1) - level - 4 * EPS * beta * (1 + r)

    far = 2.0
    while excess(far) < 0 and far < FURTHEST:
        far *= 2
    low = 0.0 if excess(0.0) <= 0 else optimize.brentq(excess, 0.0, 1.0)
    high = optimize.brentq(excess, 1.0, far) if far < FURTHEST else UNLIMITED
    return np.array([low, high])
