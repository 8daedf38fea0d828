"""The sample partial correlation of each direct link. No penalty shrinks it.

It is taken given the other responses and the response's other linked predictors. A long list of
links holds many stand-ins for each effect, and each would say nothing given the rest. There only
the leads that forward selection picks are given, less the one that the predictor stands for.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack, solve_triangular

from gengm._support.types import Array, Indices
from gengm.data.moments import Data, dense
from gengm.numerics.linalg import cholesky, inverse
from gengm.posed import Point

# A response's list of links is long beyond this share of the rows: with a prior, and with none.
LONG_WITH_PRIOR, LONG = 0.1, 0.75
# On unit scale, a column with less variance left is determined by those that are given.
DETERMINED = 1e-10


def link_correlations(point: Point) -> Array:
    """The partial correlations, shape (q, p), with zeros where there is no link."""
    data, columns = point.problem.data, point.block.columns
    n = data.n if data.n > 1 else np.inf  # Precomputed moments count as exact.
    most = n * (LONG_WITH_PRIOR if point.residual.w > 0 else LONG)
    Xt = dense(point.block.Xt) / (np.sqrt(data.n) * data.x_scale[columns, None])
    Syx = data.Syx[:, columns] / np.outer(data.y_scale, data.x_scale[columns])
    whitened, own = _given_responses(data, Syx, n)
    correlations = np.zeros((point.problem.q, point.problem.p))
    for i, links in enumerate(point.T):
        at = np.flatnonzero(links)
        if len(at):
            found = _of_response(Xt[at], whitened[:, at], own[i, at], n, len(at) <= most)
            correlations[i, columns[at]] = found
    return correlations


def _given_responses(data: Data, Syx: Array, n: float) -> tuple[Array, Array]:
    """W and u such that, given the responses but i, x has covariance ``Sxx − WᵀW + u_i u_iᵀ``.

    u_i is also its covariance with what is left of response i, scaled to unit variance. If the
    responses are collinear, or too many for the rows, none is given and W has no rows.
    """
    factor = cholesky(data.Syy / np.outer(data.y_scale, data.y_scale))
    if factor is None or factor.diagonal().min() ** 2 < DETERMINED or len(factor) > max(n / 2, 1):
        return Syx[:0], Syx
    K = inverse(factor)
    return solve_triangular(factor, Syx, lower=True), K @ Syx / np.sqrt(K.diagonal())[:, None]


def _of_response(Xt: Array, W: Array, u: Array, n: float, short: bool) -> Array:
    """The correlations of one response with its linked predictors, which are the rows of Xt."""
    back = u if len(W) else np.zeros(len(u))  # What the response itself would have taken.

    def covariance(rows: Indices) -> Array:
        return Xt[rows] @ Xt.T - W[:, rows].T @ W + np.outer(back[rows], back)

    variances = np.einsum("ij,ij->i", Xt, Xt) - np.einsum("ij,ij->j", W, W) + back**2
    if short:  # All are given, but for those that others determine.
        _, order, rank, _ = lapack.dpstrf(covariance(np.arange(len(u))), tol=DETERMINED)
        given = order[:rank] - 1
    else:
        given = _leads(covariance, variances, u, n)
    # Each predictor's variance, its covariance with the response, and the response's variance.
    left, cross, noise = variances, u, 1.0
    if len(given):
        C = covariance(given)
        K = np.linalg.inv(C[:, given])
        slopes, effects, scale = K @ C, K @ u[given], np.sqrt(K.diagonal())
        # Condition on all that are given, and then take back the one closest to each predictor.
        shares = slopes / scale[:, None]
        closest = np.abs(shares).argmax(axis=0)
        of_x, of_y = shares[closest, np.arange(len(u))], (effects / scale)[closest]
        left = variances - np.einsum("ij,ij->j", C, slopes) + of_x**2
        cross, noise = u - effects @ C + of_x * of_y, 1 - effects @ u[given] + of_y**2
    return np.clip(cross / np.sqrt(np.maximum(left * noise, DETERMINED**2)), -1, 1)


def _leads(covariance: Callable[[Indices], Array], left: Array, cross: Array, n: float) -> Indices:
    """Forward selection, while a predictor lowers the extended BIC."""
    leads: list[int] = []
    factors, noise = np.zeros((0, len(cross))), 1.0
    price = -np.expm1(-np.log(n * len(cross)) / n)  # The share of the variance that it must take.
    while len(leads) < n * LONG_WITH_PRIOR and noise > DETERMINED:
        gains = np.where(left > DETERMINED, cross**2 / np.maximum(left, DETERMINED), 0.0)
        j = int(gains.argmax())
        if gains[j] <= price * noise:
            break
        # One step of Cholesky's method conditions everything on the new lead.
        row = (covariance(np.array([j]))[0] - factors[:, j] @ factors) / np.sqrt(left[j])
        cross, noise = cross - row * cross[j] / np.sqrt(left[j]), noise - gains[j]
        left, factors = left - row**2, np.vstack([factors, row])
        leads.append(j)
    return np.array(leads, dtype=np.intp)
