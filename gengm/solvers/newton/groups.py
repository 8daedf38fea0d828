"""Newton's method for the group lasso, in one number for each group.

Since ``μ‖T_g‖`` is the least ``‖T_g‖²/d + μ²d/4`` over ``d ≥ 0``, the links can be eliminated by a
ridge regression. What remains is smooth and convex in (d, A), even where d is zero, and its Newton
step does not mind collinear predictors.
"""

import numpy as np
from scipy.linalg import lapack

from gengm._support.kernels import kernel
from gengm._support.types import Array, Indices
from gengm.numerics.lasso import Lasso, decrease
from gengm.numerics.linalg import eigen
from gengm.penalties.group import GroupNorms
from gengm.penalties.total import Total
from gengm.posed import Block, Point, Residual
from gengm.solvers.iterate import Iterate
from gengm.solvers.newton import sparse_groups
from gengm.solvers.newton.eigenbasis import Eigenbasis

# Groups that may enter at one step, beside half as many as there are.
ADMITTED = 15


def covers(links: Total) -> bool:
    """Whether Newton's method takes this penalty on groups, with or without an ℓ1 norm."""
    return is_plain(links) or sparse_groups.covers(links)


def is_plain(links: Total) -> bool:
    """Whether the penalty is a group lasso with one positive weight in each group."""
    term = links.only
    if not isinstance(term, GroupNorms) or term.unpenalised is not None:
        return False
    weights, level = term.weights, np.zeros(len(term.label))
    finite = np.isfinite(weights[0])
    level[term.label[finite]] = weights[0, finite]
    return bool((weights == np.where(finite, level[term.label], np.inf)).all())


def can_sweep(links: Total) -> bool:
    """Whether each group is one predictor too, so that coordinate descent can take it."""
    if not is_plain(links):
        return False
    label = norms_of(links).label
    return label.max() + 1 == len(label)


def norms_of(links: Total | None) -> GroupNorms:
    """The one term of a penalty that `is_plain`, which can be cut down to any block."""
    term = None if links is None else links.only
    assert isinstance(term, GroupNorms), "the caller takes only a group lasso"
    return term


def work(point: Point) -> float:
    """About how many multiplications a step would take."""
    q, k = point.problem.q, 1.5 * len(point.support) + ADMITTED
    unknowns = 0 if point.problem.precision.is_fixed else q * (q + 1) / 2
    return q * k**3 + unknowns * q**2 * (unknowns + k)


def chosen(point: Point, new: int) -> Indices:
    """The columns of the nonzero groups, and of up to ``new`` that should enter."""
    term = norms_of(point.problem.links)
    score = np.zeros(term.label.max() + 1)
    score[term.label] = term.pressure(point.residual.slope)
    score[term.label[point.support]] = np.inf
    most = np.isinf(score).sum() + new
    floor = np.partition(score, -most)[-most] if most < len(score) else 0.0
    return np.flatnonzero(
        ((score > 1) & (score >= floor))[term.label] & np.isfinite(term.weights[0])
    )


def step(point: Point) -> Iterate | None:
    """One Newton step, or ``None`` if it cannot lower the objective."""
    problem, A, w = point.problem, point.A, point.residual.w
    columns = chosen(point, ADMITTED + len(point.support) // 2)
    block = (
        point.block if np.array_equal(columns, point.block.columns) else Block.of(problem, columns)
    )
    term = norms_of(block.links)
    mu = np.zeros(term.label.max(initial=-1) + 1)
    mu[term.label] = term.weights[0]
    members = None if term.is_by_column else np.eye(len(mu))[term.label]

    def by_group(rows: Array) -> Array:
        return rows if members is None else rows @ members

    d = 2 * term.norms(point.links_on(columns)) / mu
    M, Syx = block.moment(w), problem.data.Syx[:, columns]

    basis = Eigenbasis.of(point, np.ones(problem.q))
    r, Q = basis.r, basis.Q
    t, N = _ridge(r, M, Q.T @ Syx, d[term.label], with_curvature=True)
    b = -r[:, None] * t
    residual = Residual.of(block, Q @ b, w)
    g = Q.T @ (residual.pull - w * residual.BtL)  # Half of the slope.
    NB = N @ b.T
    S, count = basis.rotation, len(d)
    H = np.empty((count + len(S),) * 2)
    H[:count, :count] = by_group(by_group(_curvature(N, g)).T)
    mixed = by_group((g[:, :, None] * NB).transpose(0, 2, 1).reshape(problem.q**2, len(columns)))
    H[count:, :count] = -2 * S.reshape(len(S), problem.q**2) @ mixed
    H[:count, count:] = H[count:, :count].T
    H[count:, count:] = basis.hessian(2 * b @ NB)
    # A pull of ρ times the penalty falls about as 1/(1 + d), so a plain step would stop short.
    # With this much of the curvature it is Newton's step on 1/ρ, which is nearly linear.
    pulls = by_group((g**2).sum(axis=0))
    rho = np.clip(2 * np.sqrt(pulls) / mu, 1, 10)
    softer = np.concatenate([np.sqrt((rho + 1) / 2) / rho, np.ones(len(S))])
    H *= softer * softer[:, None]
    slope = np.concatenate([mu**2 / 4 - pulls, basis.flatten(residual.moment() - point.R)])
    own = d, np.zeros(count), np.zeros(count), np.full(count, np.inf)
    start, weights, lower, upper = map(np.concatenate, zip(own, basis.limits(), strict=True))
    if not len(start):
        return None
    move = Lasso(H).minimise(slope, weights, start, lower, upper)
    promised, dA = decrease(slope, weights, start, move), basis.matrix(move[count:])

    for length in 0.5 ** np.arange(30):
        new_A = problem.precision.penalty.hold(A + length * dA)
        values, Q = eigen(new_A)
        if values[0] > 0:
            scale = np.maximum(d + length * move[:count], 0)[term.label]
            T = Q @ _ridge(1 / values, M, Q.T @ Syx, scale, with_curvature=False)[0]
            trial = Point.at(block, new_A, T)
            if trial is not None and point.accepts(trial, 0.01 * length * promised):
                return Iterate(trial)
    return None


@kernel
def _curvature(N: Array, g: Array) -> Array:
    """``2·Σ_i N_i ∘ g_i g_iᵀ``."""
    H = np.zeros(N.shape[1:])
    for i in range(len(g)):
        for j in range(len(H)):
            for k in range(len(H)):
                H[j, k] += 2 * g[i, j] * N[i, j, k] * g[i, k]
    return H


def _ridge(r: Array, M: Array, s: Array, d: Array, with_curvature: bool) -> tuple[Array, Array]:
    """For each rotated response, ``t = −(rM + D⁻¹)⁻¹s`` and ``N = ((rM)⁻¹ + D)⁻¹``."""
    on, t = np.flatnonzero(d), np.zeros(s.shape)
    N = r[:, None, None] * M if with_curvature else t
    rows = M[on]
    inner, reciprocal = rows[:, on], 1 / d[on]
    for i, variance in enumerate(r.tolist() if len(on) else ()):
        system = inner.copy()
        system.flat[:: len(on) + 1] += reciprocal / variance + 1e-15 * inner.diagonal()
        factor = lapack.dpotrf(system.T, lower=1, overwrite_a=1, clean=with_curvature)[0]
        t[i, on] = lapack.dpotrs(factor, s[i, on], lower=1)[0] / -variance
        if with_curvature:
            half = lapack.dtrtri(factor, lower=1, overwrite_c=1)[0] @ rows
            N[i] -= half.T @ (variance * half)
    return t, N
