"""Bounds on the rounding error of everything that the certificate computes.

They hold for any order of summation (Higham, 2002, chapters 3 and 10), barring underflow. Norms of
columns are root mean squares. For response i:

    e_i = ‖E_i‖,   y_i = ‖Y_i‖,   f_i = y_i + Σ_k |B_ki|·‖X_k‖,   b_i² = w·Σ_k B_ki²·ρ_k,

where the diagonal ρ lies above ±|L|.
"""

from dataclasses import dataclass

import numpy as np

from gengm._support.cached import cached
from gengm._support.kernels import kernel
from gengm._support.types import Array, Indices
from gengm.numerics.linalg import ROUNDOFF, log_det
from gengm.posed import Point, Residual
from gengm.posed.free import Basis
from gengm.posed.point import inner

NO_ERROR = np.zeros((0, 0))


@dataclass(frozen=True, eq=False)
class Rounding:
    """The errors in what is computed from one ``residual``."""

    residual: Residual

    @cached
    def e(self) -> Array:
        """The norm of each residual."""
        return np.sqrt(self.residual.square.diagonal())

    @cached
    def majorant(self) -> Array:
        """ρ on the block."""
        block = self.residual.block
        return block.problem.L.majorant[block.columns]

    @cached
    def b(self) -> Array:
        """The norm that the prior's rows of each residual would have if nothing cancelled."""
        residual = self.residual
        return np.sqrt(residual.w * (residual.Bt**2 @ self.majorant)) if residual.w else 0 * self.e

    @cached
    def of_E(self) -> Array:
        """How far each computed residual is from ``Y − XB``."""
        block = self.residual.block
        gamma = block.problem.data.gamma(len(block.columns) + 1)
        return (gamma * self.residual.fitted + ROUNDOFF * self.e) * bool(len(block.columns))

    @property
    def drift(self) -> Array:
        """How far the witness is from the computed residual.

        On the user's own rows, any matrix is a witness, so the computed one serves.
        """
        return self.of_E if self.residual.block.problem.data.error else 0 * self.e

    @cached
    def of_L(self) -> float:
        """The error of ``BᵀL`` as a share of ``|B|ᵀ|L|``, with the shift that L may need."""
        block = self.residual.block
        L = block.problem.L
        return ((L.width + 2) * ROUNDOFF) ** (1 + block.compensates_L) + L.shift

    @cached
    def column_norms(self) -> Array:
        """An upper bound on the norm of each column of X̃."""
        problem, w = self.residual.block.problem, self.residual.w
        squares = problem.data.x_squares
        return np.sqrt(squares + w * problem.L.majorant if w else squares)

    def of_slope(self, one_row: bool) -> Array:
        """The error in each entry of the slope, or with ``one_row`` the largest in each column."""
        residual, block = self.residual, self.residual.block
        data, L = block.problem.data, block.problem.L
        plain = (len(data.Y) + L.width + 8) * ROUNDOFF * self.e
        plain += ((2 * L.width + 8) * ROUNDOFF + L.shift) * self.b
        plain += data.error * residual.fitted + self.drift
        if not data.is_compensated:
            return 2 * (plain.max(keepdims=True) if one_row else plain)[:, None] * self.column_norms
        error = 2 * plain[:, None] * self.column_norms
        fine = data.gamma(len(data.Y)) * self.e + self.of_L * self.b
        fine += data.error * residual.fitted + self.drift
        near = 4 * ROUNDOFF * (np.abs(residual.pull) + residual.w * np.abs(residual.BtL))
        error[:, block.columns] = 2 * (fine[:, None] * self.column_norms[block.columns] + near)
        return error

    def of_moment(self, s: Array, drift: Array) -> Array:
        """The error in each entry of ``W``, for a witness within ``drift`` of the residual."""
        residual, data = self.residual, self.residual.block.problem.data
        if not len(data.Y) and not residual.w:
            return NO_ERROR
        e, b, y, f = s * self.e, s * self.b, data.y_norm, residual.fitted
        c = 0 * b
        if residual.w:  # |BᵀL| |B| is at most c_i·b_j.
            share = np.divide(1, self.majorant, where=self.majorant > 0, out=0 * self.majorant)
            c = s * np.sqrt(residual.w * (residual.BtL**2 @ share))
        of_sum = data.gamma(len(residual.block.columns)) + 3 * ROUNDOFF
        d = s * drift
        left = [data.gamma(len(data.Y)) * e, self.of_L * b, of_sum * b, d, data.error * s * f]
        right = [y + e / 2, b / 2, c, y + e + b + d / 2, y + s * f / 2]
        # Rows that stand in for the moments miss Syy as well.
        error = np.array([*left, data.error * y]).T @ np.array([*right, y / 2])
        error += 6 * ROUNDOFF * s[:, None] * (np.abs(residual.cross) + np.abs(residual.energy) / 2)
        return error + error.T + ROUNDOFF * np.abs(data.offset)


def distance_to_exact_fit(
    bases: list[tuple[Indices, Basis]], slope: Array, error: Array, has_target: bool
) -> Array:
    """How far each residual must move for ``slope`` to vanish exactly along the free directions."""
    distance = np.zeros(len(slope))
    for rows, basis in bases:
        at = np.ix_(rows, basis.block.columns)
        doubt = error[at] + (len(basis.C) + 2) * ROUNDOFF * np.abs(slope[at])
        left = np.abs(slope[at] @ basis.C) + doubt @ np.abs(basis.C)
        reachable = basis.least > 0 and not (has_target and basis.C.shape != basis.N.shape)
        distance[rows] = (
            np.linalg.norm(left, axis=1) / (2 * basis.least**0.5) if reachable else np.inf
        )
    return distance


def of_log_det(matrix: Array, factor: Array, inverse: Array, error: Array | None = None) -> float:
    """The error in ``log_det(factor)``, for a ``matrix`` that is known up to ``error``."""
    if error is None and np.count_nonzero(matrix) == len(matrix) and (factor.diagonal() == 1).all():
        return 0.0
    return _of_log_det(
        factor, *_perturbation(matrix, inverse, NO_ERROR if error is None else error)
    )


def of_two_log_dets(
    point: Point, matrix: Array, factor: Array, error: Array
) -> tuple[float, float] | None:
    """`of_log_det` for A and for a ``matrix`` near its inverse, with no inversion of either.

    The eigenvalues λ of their product have ``Σ (λ − 1 − log λ) = g``. So each matrix is within
    about ``√(2g)`` of the other's inverse. ``None`` if that is too far.
    """
    A, q, logs = point.A, len(matrix), (log_det(point.factor), log_det(factor))
    of_A, of_matrix = _perturbation(A, matrix, NO_ERROR), _perturbation(matrix, A, error)
    g = inner(np.ascontiguousarray(A), matrix) - sum(logs) - q
    g += 4 * (of_A[0] + of_matrix[0]) + (q + 4) * ROUNDOFF * (
        _size_of_logs(point.factor) + _size_of_logs(factor)
    )
    if not g < 1e-3:
        return None
    apart = 1.5 * max(g, 0.0) ** 0.5
    return (
        _of_log_det(point.factor, of_A[0] + apart * of_A[1], 1.1 * of_A[1]),
        _of_log_det(factor, of_matrix[0] + apart * of_matrix[1], 1.1 * of_matrix[1]),
    )


def _of_log_det(factor: Array, first: float, size: float) -> float:
    # The second term covers the curvature of logdet, and the error in the inverse itself.
    rounded = (len(factor) + 4) * ROUNDOFF * _size_of_logs(factor)
    return first + 4 * size**2 + rounded if size < 0.25 else np.inf


def _size_of_logs(factor: Array) -> float:
    return 2 * float(np.abs(np.log(factor.diagonal())).sum())


def _perturbation(matrix: Array, inverse: Array, error: Array) -> tuple[float, float]:
    """Bounds on ``|tr(M⁻¹Δ)|`` and ``‖M^(−1/2) Δ M^(−1/2)‖``, where the factor is of M + Δ."""
    own, size = np.sqrt(matrix.diagonal()), np.abs(inverse)
    other = np.sqrt(size.diagonal())
    share = (len(matrix) + 6) * ROUNDOFF  # Of own·ownᵀ: for the factor, and for M as a rounded sum.
    first, norm = share * (own @ size @ own), share * (own @ other) ** 2
    if error.size:
        first, norm = first + np.vdot(error, size), norm + other @ error @ other
    return float(first), float(norm)


@kernel
def _size_of_inner(left: Array, right: Array) -> float:
    total = 0.0
    for i in range(len(left)):
        for j in range(len(left)):
            total += abs(left[i, j] * right[i, j])
    return total


def of_objective(point: Point, rounding: Rounding, of_log_det_A: float | None) -> float:
    """The error in ``point.objective``. ``rounding`` is that of the point's own residual."""
    problem, residual, A = point.problem, point.residual, point.A
    data, (q, k) = problem.data, point.T.shape
    error = of_log_det(A, point.factor, point.R) if of_log_det_A is None else of_log_det_A
    moment = residual.square + data.offset if len(data.Y) else data.Syy
    error += (2 * q + 4) * ROUNDOFF * _size_of_inner(np.ascontiguousarray(A), moment)
    error += (2 * q + problem.p + 8) * ROUNDOFF * abs(point.penalty)
    error += 4 * ROUNDOFF * (abs(log_det(point.factor)) + problem.prior(point.u))
    if not len(data.Y) and not k:
        return float(error)
    e, f, d, scale = rounding.e, residual.fitted, rounding.of_E, np.sqrt(A.diagonal())
    size = np.abs(A)
    of_fit = data.gamma(len(data.Y)) * (e @ size @ e) + data.error * (f @ size @ f)
    error += (
        of_fit + d @ size @ d + 2 * (scale @ d) * np.sqrt(abs(np.vdot(A, residual.square)) + of_fit)
    )
    if not k:
        return float(error)
    # The computed B belongs to links that differ from T by the backward error of the solve.
    moved = (3 * q + 3) * ROUNDOFF * np.outer(scale, scale @ np.abs(residual.Bt))
    x = np.sqrt(data.x_squares[point.block.columns])
    unsure = data.gamma(len(data.Y)) * e + d + data.error * f
    spread = np.sqrt(point.R.diagonal()) @ moved
    error += (
        2 * np.vdot(moved, np.abs(residual.pull)) + 2 * unsure @ moved @ x + 2 * (spread @ x) ** 2
    )
    if problem.eta > 0:
        rho, BL, T = rounding.majorant, np.abs(residual.BtL), np.abs(point.T)
        reach = np.sqrt(((T + moved) ** 2 @ rho) * (residual.Bt**2 @ rho)).sum()
        of_u = np.vdot(3 * moved + (k + q + 4) * ROUNDOFF * T, BL) + 3 * rounding.of_L * reach
        of_u += 2 * spread**2 @ rho
        error += problem.effective_eta(point.u + of_u) * of_u
    return float(error)
