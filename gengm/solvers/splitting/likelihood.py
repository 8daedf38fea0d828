"""The proximal map of a group's smooth part, at a fixed w and on columns of unit scale.

It minimises ``f(A, T) + ρ_A·‖A − V‖²/2 + ρ_T·‖T − W‖²/2``. With no links that is one
eigendecomposition. Otherwise T is eliminated in the eigenvectors of A and of M, which leaves

    −logdet A + ⟨Syy, A⟩ + Σ_k m_k·w_kᵀ(A + 2m_k/ρ_T)⁻¹w_k + ρ_A·‖A − V‖²/2

for Newton's method, where ``w_k`` is ``W − 2Syx/ρ_T`` along the k-th eigenvector of M.
"""

import numpy as np

from gengm._support.checks import check_size
from gengm._support.types import Array
from gengm.data.moments import dense
from gengm.numerics.linalg import eigen, power, scales
from gengm.posed import Block, Posed, Residual

MAX_DECOMPOSED = 4000  # The side of the largest matrix that is decomposed, in about ten seconds.


class Likelihood:
    """The map for ``problem`` at the effective η ``w``. ``y`` and ``x`` are the columns' scales."""

    def __init__(self, problem: Posed, w: float = 0.0) -> None:
        self.block = Block.of(problem, np.arange(problem.p))
        self.is_fixed = problem.precision.is_fixed
        self._decompose(w if problem.beta > 1 and w > 0 else problem.prior_scale)
        y, known = problem.precision.link_unit(problem.data), problem.known_precision
        self._rescale(y, np.diag(y**-2) if known is None else known)
        self.T, self._last = 0 * self.Syx, (0.0, 0.0)

    def _decompose(self, w: float) -> None:
        self.w, self.x = w, scales(self.block.problem.curvature(w))
        self.m, self.U = _spectrum(self.block, w, self.x)

    def _rescale(self, y: Array, A: Array) -> None:
        data, self.y = self.block.problem.data, y
        self.Syy, self.Syx = data.Syy / np.outer(y, y), data.Syx / np.outer(y, self.x)
        self.move_to(A * np.outer(y, y))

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
        problem, A = self.block.problem, self.A / np.outer(self.y, self.y)
        spread = 1.0 if self.is_fixed else np.sqrt(self.Q**2 @ (1 / self.a))
        y = self.y * spread if np.abs(np.log(spread)).max() > 0.4 else self.y
        if self.prior_error() > max(goal / 8, 10 * residual**2):
            # log w less the log of the w that it leads to rises with a slope from 1 to 2β − 1.
            here = np.log(self.w), np.log(self.w / max(problem.effective_eta(self._u()), 1e-300))
            run, rise = np.subtract(here, self._last)
            slope = (
                np.clip(rise / run, 1, 2 * problem.beta - 1)
                if self._last[1] and run
                else problem.beta
            )
            self._last = here
            self._decompose(self.w * np.exp(np.clip(-here[1] / slope, -4, 4)))
        elif y is self.y:
            return False
        self._rescale(y, A)
        return True

    def move_to(self, A: Array) -> None:
        """Start the next map's search at ``A``."""
        self.A, (a, self.Q) = A, eigen(A)
        self.a = np.maximum(a, 1e-16 * np.abs(a).max())  # With no optimum, A nears the boundary.

    def prox(self, V: Array, W: Array, rho_A: float, rho_T: float) -> tuple[Array, Array]:
        """The new A and T."""
        if not W.size and not self.is_fixed:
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
            for _ in range(50):
                if self._newton_step(pull, WU, shift, rho_A) < 1e-3:
                    break
        self.T = W - self.Q @ ((self.Q.T @ WU) * (shift / (self.a[:, None] + shift))) @ self.U.T
        return self.A, self.T

    def _newton_step(self, pull: Array, WU: Array, shift: Array, rho: float) -> float:
        """One damped step by conjugate gradients. Returns its length in the metric of A."""
        a, Q = self.a, self.Q
        d = 1 / (a[:, None] + shift)
        B = (Q.T @ WU) * d
        Bm, inverse = B * self.m, 1 / a
        r, products = Bm @ B.T + Q.T @ pull @ Q, inverse * inverse[:, None]
        r.flat[:: len(a) + 1] += inverse - rho * a
        own, C = products + rho, d @ (Bm * B).T
        diagonal = own + C + C.T
        step, p = np.zeros(r.shape), r / diagonal
        size = np.vdot(r, p)
        enough = max(1e-6 * size, 1e-300)
        for _ in range(len(a) ** 2):
            if size <= enough:
                break
            K = ((p @ B) * d) @ Bm.T
            Hp = own * p + K + K.T
            length = size / np.vdot(p, Hp)
            step += length * p
            r -= length * Hp
            z, before = r / diagonal, size
            size = np.vdot(r, z)
            p = z + size / before * p
        length = np.sqrt(np.vdot(step * products, step))
        A = self.A + Q @ step @ Q.T / (1 + length * (length > 0.3))
        self.move_to((A + A.T) / 2)
        return float(length)

    def residual(self) -> Residual:
        """The residual at the last map's result."""
        if not len(self.x):
            return Residual.of(self.block, self.Syx, self.w)
        Bt = (self.Q / -self.a) @ (self.Q.T @ self.T) * (self.y[:, None] / self.x)
        return Residual.of(self.block, Bt, self.w)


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
