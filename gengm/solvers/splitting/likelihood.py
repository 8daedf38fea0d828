"""The proximal map of a group's smooth part, at a fixed w and on columns of unit scale.

It minimises ``f(A, T) + ρ_A·‖A − V‖²/2 + ρ_T·‖T − W‖²/2``. With no links that is one
eigendecomposition. Otherwise T is eliminated in the eigenvectors of A and of M, which leaves

    −logdet A + ⟨Syy, A⟩ + Σ_k m_k·w_kᵀ(A + 2m_k/ρ_T)⁻¹w_k + ρ_A·‖A − V‖²/2

for Newton's method, where ``w_k`` is ``W − 2Syx/ρ_T`` along the k-th eigenvector of M.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gengm._support.checks import check_size
from gengm._support.types import Array
from gengm.data.moments import dense
from gengm.numerics.linalg import EPS, eigen, power, scales
from gengm.posed import Block, Posed, Residual

MAX_DECOMPOSED = 4000  # The side of the largest matrix that is decomposed, in about ten seconds.
OFF_SCALE = 0.4  # The responses are scaled anew once a residual's scale is off by this logarithm.
LONGEST_MOVE = 4.0  # Of the logarithm of w, at one time.
# Newton's steps are measured in the metric of A. They are damped beyond the first length, end at
# the second, and each is solved until its conjugate gradients have fallen by the third.
FULL_STEP, CONVERGED, REDUCTION = 0.3, 1e-2, 1e-4
MAX_STEPS = 50


class _Trial(NamedTuple):
    """A w that was tried, and by how much it exceeded the w that it led to, both as logarithms."""

    log_w: float
    excess: float


class Likelihood:
    """The map for ``problem`` at the effective η ``w``, from ``A``.

    ``y`` and ``x`` are the columns' scales. ``A = Q·diag(a)·Qᵀ`` and ``T`` are its last result, and
    ``M = U·diag(m)·Uᵀ``.
    """

    def __init__(self, problem: Posed, w: float, A: Array) -> None:
        self.block = Block.of(problem, np.arange(problem.p))
        self.is_fixed = problem.precision.is_fixed
        self._decompose(w if problem.beta > 1 and w > 0 else problem.prior_scale)
        y = problem.precision.link_unit(problem.data) if self.is_fixed else A.diagonal() ** -0.5
        self._rescale(y, A)
        self.T = np.zeros(self.Syx.shape)
        self._last: _Trial | None = None

    def _decompose(self, w: float) -> None:
        self.w, self.x = w, scales(self.block.problem.curvature(w))
        self.m, self.U = _spectrum(self.block, w, self.x)

    def _rescale(self, y: Array, A: Array) -> None:
        data, self.y = self.block.problem.data, y
        self.Syy, self.Syx = data.Syy / np.outer(y, y), data.Syx / np.outer(y, self.x)
        self._move_to(A * np.outer(y, y))

    def _move_to(self, A: Array) -> None:
        self.A, (a, self.Q) = A, eigen(A)
        self.a = np.maximum(a, EPS * np.abs(a).max())  # With no optimum, A nears the boundary.

    def _u(self) -> float:
        T = self.Q.T @ self.T / self.x
        return max(float(np.vdot(T / self.a[:, None], self.block.times_L(T))), 0.0)

    def prior_error(self) -> float:
        """How far the prior lies above its tangent of slope w, which stands in for it."""
        problem = self.block.problem
        if problem.beta == 1 or not problem.eta or not problem.p:
            return 0.0
        u, touch = self._u(), power(self.w / problem.eta / problem.beta, 1 / (problem.beta - 1))
        return min(problem.prior(u) - problem.prior(touch) - self.w * (u - touch), 1.0)

    def adapt(self, residual: float, goal: float) -> bool:
        """Move w to the point's own, and y to the residuals' scale. Say whether either moved."""
        A, spread = self.A / np.outer(self.y, self.y), np.sqrt(self.Q**2 @ (1 / self.a))
        is_off_scale = not self.is_fixed and np.abs(np.log(spread)).max() > OFF_SCALE
        # The tangent's error matters once it exceeds both the goal and what the rounds still leave.
        is_off_tangent = self.prior_error() > max(goal / 8, 10 * residual**2)
        if is_off_tangent:
            self._decompose(self._better_w())
        if is_off_scale or is_off_tangent:
            self._rescale(self.y * spread if is_off_scale else self.y, A)
        return is_off_scale or is_off_tangent

    def _better_w(self) -> float:
        """A secant step to where the excess is zero. It rises with a slope from 1 to 2β − 1."""
        problem, last = self.block.problem, self._last
        own = max(problem.effective_eta(self._u()), np.finfo(float).tiny)
        here = self._last = _Trial(np.log(self.w), np.log(self.w) - np.log(own))
        slope = problem.beta
        if last is not None and last.log_w != here.log_w:
            secant = (here.excess - last.excess) / (here.log_w - last.log_w)
            slope = min(max(secant, 1.0), 2 * problem.beta - 1)
        return self.w * np.exp(np.clip(-here.excess / slope, -LONGEST_MOVE, LONGEST_MOVE))

    def prox(self, V: Array, W: Array, rho_A: float, rho_T: float) -> tuple[Array, Array]:
        """The new A and T."""
        if not W.size and not self.is_fixed:
            # Each eigenvalue solves a − 1/(ρa) = e. Of its two forms, take the one that adds.
            e, self.Q = eigen(V - self.Syy / rho_A)
            root = np.sqrt(e * e + 4 / rho_A)
            self.a = np.where(e > 0, (e + root) / 2, 2 / rho_A / (root + np.abs(e)))
            half = self.Q * np.sqrt(self.a)
            self.A = half @ half.T
            return self.A, W
        W = W - self.Syx * (2 / rho_T)
        WU, shift = W @ self.U, self.m * (2 / rho_T)
        if not self.is_fixed:
            pull = rho_A * V - self.Syy
            for _ in range(MAX_STEPS):
                if self._newton_step(pull, WU, shift, rho_A) < CONVERGED:
                    break
        self.T = W - self.Q @ ((self.Q.T @ WU) * (shift / (self.a[:, None] + shift))) @ self.U.T
        return self.A, self.T

    def _newton_step(self, pull: Array, WU: Array, shift: Array, rho: float) -> float:
        """One damped step in A, worked out in its eigenvectors. Returns the step's length."""
        a, Q = self.a, self.Q
        d = 1 / (a[:, None] + shift)
        B = (Q.T @ WU) * d
        Bm, inverse = B * self.m, 1 / a
        descent = Bm @ B.T + Q.T @ pull @ Q
        descent.flat[:: len(a) + 1] += inverse - rho * a
        of_log_det = inverse * inverse[:, None]
        entrywise, of_links = of_log_det + rho, d @ (Bm * B).T

        def hessian(move: Array) -> Array:
            half = ((move @ B) * d) @ Bm.T
            return entrywise * move + half + half.T

        step = _conjugate_gradients(hessian, entrywise + of_links + of_links.T, descent)
        length = float(np.sqrt(np.vdot(step * of_log_det, step)))
        A = self.A + Q @ step @ Q.T / (1 + length if length > FULL_STEP else 1)
        self._move_to((A + A.T) / 2)
        return length

    def residual(self) -> Residual:
        """The residual at the last map's result."""
        if not len(self.x):
            return Residual.of(self.block, self.Syx, self.w)
        Bt = (self.Q / -self.a) @ (self.Q.T @ self.T) * (self.y[:, None] / self.x)
        return Residual.of(self.block, Bt, self.w)


def _conjugate_gradients(times: Callable[[Array], Array], diagonal: Array, r: Array) -> Array:
    """The x with ``times(x) = r``, for a map with about this ``diagonal``. It uses up ``r``."""
    x, p = np.zeros(r.shape), r / diagonal
    size = np.vdot(r, p)
    enough = max(REDUCTION * size, np.finfo(float).tiny)
    for _ in range(r.size):
        if size <= enough:
            break
        product = times(p)
        curvature = np.vdot(p, product)
        if curvature <= 0:  # The map is positive definite, so only rounding is left.
            break
        length = size / curvature
        x += length * p
        r -= length * product
        z, before = r / diagonal, size
        size = np.vdot(r, z)
        p = z + size / before * p
    return x


def _spectrum(block: Block, w: float, x: Array) -> tuple[Array, Array]:
    """The eigenvalues of the scaled M that are not zero, and their eigenvectors."""
    p, n = block.Xt.shape
    way_out = "Give every link a penalty of its own, such as L1, so that few are needed at once."
    check_size(p if w else min(p, n), "predictors at once", MAX_DECOMPOSED, way_out)
    if not p:
        return x, np.eye(0)
    if w or p <= n:
        m, U = eigen(block.moment(w) / np.outer(x, x))
    else:
        U, m, _ = np.linalg.svd(dense(block.Xt) / x[:, None], full_matrices=False)
        m = m**2 / block.problem.data.n
    kept = m > 1e-14 * m.max()
    return m[kept], np.ascontiguousarray(U[:, kept])
