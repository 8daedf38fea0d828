"""Newton's method for the group lasso, in one number for each group.

Since ``μ‖T_g‖`` is the least ``‖T_g‖²/d + μ²d/4`` over ``d ≥ 0``, the links can be eliminated by a
ridge regression. What remains is smooth and convex in (d, A), even where d is zero, and its Newton
step does not mind collinear predictors.
"""

import numpy as np
from scipy.linalg import lapack

from gengm._support.kernels import kernel
from gengm._support.types import Array, Indices
from gengm.numerics.lasso import ActiveSet
from gengm.numerics.linalg import eigen
from gengm.penalties.group import GroupNorms
from gengm.penalties.total import Total
from gengm.posed import Block, Point, Residual
from gengm.solvers.iterate import Iterate
from gengm.solvers.newton import sparse_groups
from gengm.solvers.newton.eigenbasis import Eigenbasis
from gengm.solvers.newton.unknowns import LENGTHS, SUFFICIENT, Unknowns

# Groups that may enter at one step, beside half as many as there are.
ADMITTED = 15
MOST_PULL = 10  # A group that is pulled harder than this times its penalty is softened no further.
MOST_LENGTHS = 30  # Each costs a ridge regression for every response.
DAMPING = 1e-15  # This share more diagonal keeps a ridge regression definite where d is huge.


def covers(links: Total) -> bool:
    """Whether Newton's method takes this penalty on groups, with or without an ℓ1 norm."""
    return is_plain(links) or sparse_groups.covers(links)


def is_plain(links: Total) -> bool:
    """Whether the penalty is a group lasso with one positive weight in each group."""
    term = links.only
    if not isinstance(term, GroupNorms) or term.unpenalised is not None:
        return False
    # An infinite weight only takes its column out of the group.
    first_row, by_group = term.weights[0], np.zeros(len(term.label))
    finite = np.isfinite(first_row)
    by_group[term.label[finite]] = first_row[finite]
    return bool((term.weights == np.where(finite, by_group[term.label], np.inf)).all())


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
    is_chosen = (score > 1) & (score >= floor)
    return np.flatnonzero(is_chosen[term.label] & np.isfinite(term.weights[0]))


def step(point: Point) -> Iterate | None:
    """One Newton step, or ``None`` if it cannot lower the objective."""
    problem, block = point.problem, point.block
    columns = chosen(point, ADMITTED + len(point.support) // 2)
    if not np.array_equal(columns, block.columns):
        block = Block.of(problem, columns)
    ridges = _Ridges(block, point.residual.w)
    basis = Eigenbasis.of(problem, point.A, np.ones(problem.q))
    d = 2 * ridges.term.norms(point.links_on(columns)) / ridges.mu
    count = len(d)
    of_groups = Unknowns(d, np.zeros(count), np.zeros(count), np.full(count, np.inf))
    unknowns = of_groups.then(basis.unknowns())
    if not len(unknowns.values):
        return None
    slope, H = ridges.derivatives(d, basis, point.R)
    move = unknowns.best_move(ActiveSet(H), slope)

    promised, dA = unknowns.promise(slope, move), basis.entries.matrix(move[count:])
    for length in LENGTHS[:MOST_LENGTHS]:
        A = problem.precision.penalty.hold(point.A + length * dA)
        trial = ridges.point(np.maximum(d + length * move[:count], 0), A)
        if trial is not None and point.accepts(trial, SUFFICIENT * length * promised):
            return Iterate(trial)
    return None


class _Ridges:
    """The objective in (d, A) on one ``block``, where the links are those of a ridge regression."""

    def __init__(self, block: Block, w: float) -> None:
        self.block, self.w, self.term = block, w, norms_of(block.links)
        label = self.term.label
        self.mu = np.zeros(label.max(initial=-1) + 1)
        self.mu[label] = self.term.weights[0]
        self._members = None if self.term.is_by_column else np.eye(len(self.mu))[label]
        self.M, self.Syx = block.moment(w), block.problem.data.Syx[:, block.columns]

    def point(self, d: Array, A: Array) -> Point | None:
        """``A`` with the links that suit it and ``d``; ``None`` unless it is definite."""
        values, Q = eigen(A)
        if not values[0] > 0:
            return None
        t = _ridge(1 / values, self.M, Q.T @ self.Syx, d[self.term.label])
        return Point.at(self.block, A, Q @ t)

    def derivatives(self, d: Array, basis: Eigenbasis, R: Array) -> tuple[Array, Array]:
        """The slope and the Hessian in d, followed by the unknowns of ``basis``."""
        r, Q, S = basis.r, basis.Q, basis.rotation
        q, count = len(r), len(d)
        N = r[:, None, None] * self.M
        b = -r[:, None] * _ridge(r, self.M, Q.T @ self.Syx, d[self.term.label], N)
        residual = Residual.of(self.block, Q @ b, self.w)
        g = Q.T @ (residual.pull - self.w * residual.BtL)  # Half of the slope in the links.
        pulls = self._by_group((g**2).sum(axis=0))
        slope_A = basis.entries.flatten(residual.moment() - R)
        slope = np.concatenate([self.mu**2 / 4 - pulls, slope_A])

        NB = N @ b.T
        mixed = (g[:, :, None] * NB).transpose(0, 2, 1).reshape(q**2, len(self.M))
        H = np.empty((count + len(S),) * 2)
        H[:count, :count] = self._by_group(self._by_group(_curvature(N, g)).T)
        H[count:, :count] = -2 * S.reshape(len(S), q**2) @ self._by_group(mixed)
        H[:count, count:] = H[count:, :count].T
        H[count:, count:] = basis.hessian(2 * b @ NB)
        # A pull of ρ times the penalty falls about as 1/(1 + d), so a plain step would stop short.
        # With this much of the curvature it is Newton's step on 1/ρ, which is nearly linear.
        rho = np.clip(2 * np.sqrt(pulls) / self.mu, 1, MOST_PULL)
        softer = np.concatenate([np.sqrt((rho + 1) / 2) / rho, np.ones(len(S))])
        H *= softer * softer[:, None]
        return slope, H

    def _by_group(self, rows: Array) -> Array:
        """The sums over each group's columns."""
        return rows if self._members is None else rows @ self._members


@kernel
def _curvature(N: Array, g: Array) -> Array:
    """``2·Σ_i N_i ∘ g_i g_iᵀ``."""
    H = np.zeros(N.shape[1:])
    for i in range(len(g)):
        for j in range(len(H)):
            for k in range(len(H)):
                H[j, k] += 2 * g[i, j] * N[i, j, k] * g[i, k]
    return H


def _ridge(r: Array, M: Array, s: Array, d: Array, N: Array | None = None) -> Array:
    """For each rotated response, ``t = −(rM + D⁻¹)⁻¹s``, which is zero where d is.

    ``N`` may hold each ``rM``, which then becomes ``((rM)⁻¹ + D)⁻¹``.
    """
    on, t = np.flatnonzero(d), np.zeros(s.shape)
    if not len(on):
        return t
    rows = M[on]
    inner, reciprocal = rows[:, on], 1 / d[on]
    for i, variance in enumerate(r.tolist()):
        system = inner.copy()
        system.flat[:: len(on) + 1] += reciprocal / variance + DAMPING * inner.diagonal()
        factor = lapack.dpotrf(system.T, lower=1, overwrite_a=1, clean=N is not None)[0]
        t[i, on] = lapack.dpotrs(factor, s[i, on], lower=1)[0] / -variance
        if N is not None:
            half = lapack.dtrtri(factor, lower=1, overwrite_c=1)[0] @ rows
            N[i] -= half.T @ (variance * half)
    return t
