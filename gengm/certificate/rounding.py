"""Bounds on the rounding error of everything that the certificate computes.

They hold for any order of summation (Higham, 2002, chapters 3 and 10), barring underflow. Norms of
columns are root mean squares. For response i:

    e_i = ‖E_i‖,   y_i = ‖Y_i‖,   f_i = y_i + Σ_k |B_ki|·‖X_k‖,   b_i² = w·Σ_k B_ki²·ρ_k,

where the diagonal ρ lies above ±|L|. A count such as ``q + 4`` on ROUNDOFF is the length of a sum,
plus the few operations around it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gengm._support.cached import cached
from gengm._support.kernels import kernel
from gengm._support.types import Array, Indices
from gengm.numerics.linalg import ROUNDOFF, log_det
from gengm.posed import Point, Residual
from gengm.posed.free import Basis
from gengm.posed.point import inner

NO_ERROR = np.zeros((0, 0))  # In place of a matrix of zeros, which a large graph would pay for.
# The bound on the error of a logdet needs a perturbation below this share of the matrix.
MOST_PERTURBATION = 0.25
# Two matrices whose g in `of_two_log_dets` is below the first figure stand in for each other's
# inverse. Each eigenvalue of their product is then within the second figure times √g of 1, and so
# a norm taken with the stand-in grows by less than the third.
NEARLY_INVERSE, APART, STAND_IN = 1e-3, 1.5, 1.1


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
        if not residual.w:
            return np.zeros(len(self.e))
        return np.sqrt(residual.w * (residual.Bt**2 @ self.majorant))

    @cached
    def of_E(self) -> Array:
        """How far each computed residual is from ``Y − XB``."""
        block = self.residual.block
        if not len(block.columns):  # It is Y itself.
            return np.zeros(len(self.e))
        gamma = block.problem.data.gamma(len(block.columns) + 1)
        return gamma * self.residual.fitted + ROUNDOFF * self.e

    @property
    def drift(self) -> Array:
        """How far the witness is from the computed residual.

        On the user's own rows, any matrix is a witness, so the computed one serves.
        """
        return self.of_E if self.residual.block.problem.data.error else np.zeros(len(self.e))

    @cached
    def of_L(self) -> float:
        """The error of ``BᵀL`` as a share of ``|B|ᵀ|L|``, with the shift that L may need."""
        block = self.residual.block
        L = block.problem.L
        share = (L.width + 2) * ROUNDOFF
        return (share**2 if block.compensates_L else share) + L.shift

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
        # The slope is 2·ẼᵀX̃, so each entry errs by a figure for its row times its column's norm.
        plain = (len(data.Y) + L.width + 8) * ROUNDOFF * self.e
        plain += ((2 * L.width + 8) * ROUNDOFF + L.shift) * self.b
        plain += data.error * residual.fitted + self.drift
        if one_row and not data.is_compensated:
            plain = plain.max(keepdims=True)
        error = 2 * plain[:, None] * self.column_norms
        if data.is_compensated:  # On the block, the slope was taken in twice the precision.
            fine = data.gamma(len(data.Y)) * self.e + self.of_L * self.b
            fine += data.error * residual.fitted + self.drift
            last = 4 * ROUNDOFF * (np.abs(residual.pull) + residual.w * np.abs(residual.BtL))
            error[:, block.columns] = 2 * (fine[:, None] * self.column_norms[block.columns] + last)
        return error

    def of_moment(self, s: Array, drift: Array) -> Array:
        """The error in each entry of ``W``, for a witness within ``drift`` of the residual."""
        residual, data = self.residual, self.residual.block.problem.data
        if not len(data.Y) and not residual.w:  # W is the given Syy.
            return NO_ERROR
        e, b, d, y, f = s * self.e, s * self.b, s * drift, data.y_norm, residual.fitted
        c: Array = np.zeros(len(b))
        if residual.w:  # |BᵀL| |B| is at most c_i·b_j.
            rho = self.majorant
            per_rho = np.divide(1, rho, where=rho > 0, out=np.zeros(len(rho)))
            c = s * np.sqrt(residual.w * (residual.BtL**2 @ per_rho))
        of_sum = data.gamma(len(residual.block.columns)) + 3 * ROUNDOFF
        # W is a half plus its transpose. Each pair (u, v) adds u_i·v_j to the error of that half.
        pairs = [
            (data.gamma(len(data.Y)) * e, y + e / 2),  # The sums over the rows.
            (self.of_L * b, b / 2),  # The product BᵀL,
            (of_sum * b, c),  # and its product with B.
            (d, y + e + b + d / 2),  # The witness is not quite the residual.
            (data.error * s * f, y + s * f / 2),  # Rows that stand in for the moments miss them,
            (data.error * y, y / 2),  # and Syy too.
        ]
        left, right = zip(*pairs, strict=True)
        error = np.array(left).T @ np.array(right)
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
        # A target need not depend as the directions do, so then none of them may be left out.
        is_complete = basis.C.shape == basis.N.shape
        if basis.least > 0 and (is_complete or not has_target):
            distance[rows] = np.linalg.norm(left, axis=1) / (2 * basis.least**0.5)
        else:
            distance[rows] = np.inf
    return distance


class _Perturbation(NamedTuple):
    """Bounds on ``|tr(M⁻¹Δ)|`` and ``‖M^(−1/2) Δ M^(−1/2)‖``, where the factor is of M + Δ."""

    trace: float
    norm: float

    @classmethod
    def of(cls, matrix: Array, inverse: Array, error: Array) -> "_Perturbation":
        own, size = np.sqrt(matrix.diagonal()), np.abs(inverse)
        other = np.sqrt(size.diagonal())
        # Δ is this share of own·ownᵀ: for the factor, and for M as a rounded sum.
        share = (len(matrix) + 6) * ROUNDOFF
        trace, norm = share * (own @ size @ own), share * (own @ other) ** 2
        if error.size:
            trace, norm = trace + np.vdot(error, size), norm + other @ error @ other
        return cls(float(trace), float(norm))


def of_log_det(matrix: Array, factor: Array, inverse: Array, error: Array | None = None) -> float:
    """The error in ``log_det(factor)``, for a ``matrix`` that is known up to ``error``."""
    if error is None and np.count_nonzero(matrix) == len(matrix) and (factor.diagonal() == 1).all():
        return 0.0  # The identity.
    if not np.isfinite(inverse).all():  # The matrix has underflowed, so its errors have no bound.
        return np.inf
    change = _Perturbation.of(matrix, inverse, NO_ERROR if error is None else error)
    return _of_log_det(factor, change.trace, change.norm)


def of_two_log_dets(
    point: Point, matrix: Array, factor: Array, error: Array
) -> tuple[float, float] | None:
    """`of_log_det` for A and for a ``matrix`` near its inverse, with no inversion of either.

    The eigenvalues λ of their product have ``Σ (λ − 1 − log λ) = g``. So each matrix is within
    about ``√(2g)`` of the other's inverse. ``None`` if that is too far.
    """
    A, q = point.A, len(matrix)
    of_A, of_matrix = _Perturbation.of(A, matrix, NO_ERROR), _Perturbation.of(matrix, A, error)
    g = inner(np.ascontiguousarray(A), matrix) - (log_det(point.factor) + log_det(factor)) - q
    logs = _size_of_logs(point.factor) + _size_of_logs(factor)
    g += 4 * (of_A.trace + of_matrix.trace) + (q + 4) * ROUNDOFF * logs  # Its own rounding.
    if not g < NEARLY_INVERSE:
        return None
    apart = APART * max(g, 0.0) ** 0.5
    return (
        _of_log_det(point.factor, of_A.trace + apart * of_A.norm, STAND_IN * of_A.norm),
        _of_log_det(factor, of_matrix.trace + apart * of_matrix.norm, STAND_IN * of_matrix.norm),
    )


def _of_log_det(factor: Array, trace: float, norm: float) -> float:
    if not norm < MOST_PERTURBATION:
        return np.inf
    of_sum = (len(factor) + 4) * ROUNDOFF * _size_of_logs(factor)
    # The second term covers the curvature of logdet, and the error in the inverse itself.
    return trace + 4 * norm**2 + of_sum


def _size_of_logs(factor: Array) -> float:
    return 2 * float(np.abs(np.log(factor.diagonal())).sum())


@kernel
def _size_of_inner(left: Array, right: Array) -> float:
    total = 0.0
    for i in range(len(left)):
        for j in range(len(left)):
            total += abs(left[i, j] * right[i, j])
    return total


def of_objective(point: Point, rounding: Rounding, of_log_det_A: float | None) -> float:
    """The error in ``point.objective``. ``rounding`` is that of the point's own residual.

    That is computed as ``⟨A, EᵀE/n⟩ + η·u^β − logdet A``, plus the penalties.
    """
    problem, residual, A = point.problem, point.residual, point.A
    data, (q, k) = problem.data, point.T.shape
    error = of_log_det(A, point.factor, point.R) if of_log_det_A is None else of_log_det_A
    # The inner product, the penalties, and the last few operations.
    moment = residual.square + data.offset if len(data.Y) else data.Syy
    error += (2 * q + 4) * ROUNDOFF * _size_of_inner(np.ascontiguousarray(A), moment)
    error += (2 * q + problem.p + 8) * ROUNDOFF * abs(point.penalty)
    error += 4 * ROUNDOFF * (abs(log_det(point.factor)) + problem.prior(point.u))
    if len(data.Y) or k:
        error += _of_fit(point, rounding)
    if k:
        # The computed B belongs to links that differ from T by the backward error of the solve.
        scale = np.sqrt(A.diagonal())
        moved = (3 * q + 3) * ROUNDOFF * np.outer(scale, scale @ np.abs(residual.Bt))
        moved_B = np.sqrt(point.R.diagonal()) @ moved  # For each predictor, in the norm of A.
        error += _of_moved_fit(point, rounding, moved, moved_B)
        if problem.eta > 0:
            error += _of_prior(point, rounding, moved, moved_B)
    return float(error)


def _of_fit(point: Point, rounding: Rounding) -> float:
    """The error in ``⟨A, EᵀE/n⟩`` for the computed B: in ``EᵀE``, and from that in E."""
    data, residual, A = point.problem.data, point.residual, point.A
    e, f, d, size = rounding.e, residual.fitted, rounding.of_E, np.abs(A)
    of_square = data.gamma(len(data.Y)) * (e @ size @ e) + data.error * (f @ size @ f)
    length = np.sqrt(abs(np.vdot(A, residual.square)) + of_square)  # Of E, in the norm of A.
    return float(of_square + d @ size @ d + 2 * (np.sqrt(A.diagonal()) @ d) * length)


def _of_moved_fit(point: Point, rounding: Rounding, moved: Array, moved_B: Array) -> float:
    """The change in the fit when the links have ``moved``: by its slope, and by its curvature."""
    data, residual = point.problem.data, point.residual
    x = np.sqrt(data.x_squares[point.block.columns])
    of_pull = data.gamma(len(data.Y)) * rounding.e + rounding.of_E + data.error * residual.fitted
    by_slope = 2 * np.vdot(moved, np.abs(residual.pull)) + 2 * of_pull @ moved @ x
    return float(by_slope + 2 * (moved_B @ x) ** 2)


def _of_prior(point: Point, rounding: Rounding, moved: Array, moved_B: Array) -> float:
    """The error in ``u = −⟨T, BᵀL⟩``, times the largest slope of the prior within it."""
    residual, (q, k) = point.residual, point.T.shape
    rho, BtL, T = rounding.majorant, np.abs(residual.BtL), np.abs(point.T)
    size = np.sqrt(((T + moved) ** 2 @ rho) * (residual.Bt**2 @ rho)).sum()  # Above ⟨|T|, |Bᵀ||L|⟩.
    of_u = np.vdot(3 * moved + (k + q + 4) * ROUNDOFF * T, BtL) + 3 * rounding.of_L * size
    of_u += 2 * moved_B**2 @ rho
    return float(point.problem.effective_eta(point.u + of_u) * of_u)
