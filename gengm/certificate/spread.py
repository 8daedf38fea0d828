"""From a gap to limits on the matrices of a likelihood, and on its slopes, at every minimiser.

Let (A, T) be feasible with an excess of at most g, and let κ be the eigenvalues of R*A. Whatever
the convex h is, a minimiser also minimises it plus the smooth part at its own w, so with M* = Sxx +
w*L

    g ≥ Σ (κ − log κ − 1) + tr(A ΔBᵀ M* ΔB).

Let δ be the largest |1/κ − 1| that this allows, and ‖b_j‖² = b_j A b_jᵀ for row j of B. Then

    |ΔA_ij| ≤ δ·√(A_ii A_jj),   |ΔT_ij| ≤ √A_ii·(δ‖b_j‖ + (1 + δ)·√(g·(M⁻¹)_jj)),

where M ⪯ M* is kept to the predictors whose links are not proved to vanish.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gengm._support.types import Array, Indices, Mask
from gengm.certificate.rounding import Rounding
from gengm.certificate.zeros import range_of_w
from gengm.compiled.model import Matrices
from gengm.numerics.intervals import MAX_INVERTED, ON_INVERSE
from gengm.numerics.linalg import EPS, cholesky, inverse, scales
from gengm.posed import Block, Point, Posed

ON_RADIUS = 1.001  # This factor covers the rounding in a radius.
MOST_GAP = 700  # Beyond this, exp(−gap) underflows.
MOST_BLUR = 1e-3  # The allowance for rounding is of first order, so it must be this small.
# A predictor is left out of M if its links can add no more than this share to the others' radius.
NEGLIGIBLE_SPILL = 0.1


class Limits(NamedTuple):
    """Every minimiser's matrix lies between these two."""

    lower: Array
    upper: Array

    @classmethod
    def about(cls, centre: Array, radius: Array, most: Array) -> "Limits":
        """Within ``radius`` of ``centre``, and no larger in size than ``most``."""
        widened = ON_RADIUS * np.where(np.isnan(radius), np.inf, radius) + EPS * np.abs(centre)
        radius = np.where(radius == 0, 0.0, widened)
        return cls(np.maximum(centre - radius, -most) + 0.0, np.minimum(centre + radius, most))

    @property
    def zero(self) -> Mask:
        """The entries that are zero in every minimiser."""
        return (self.lower == 0) & (self.upper == 0)

    @property
    def nonzero(self) -> Mask:
        """The entries that have one sign in every minimiser, in the real or the imaginary part."""
        real, imaginary = (
            (part(self.lower) > 0) | (part(self.upper) < 0) for part in (np.real, np.imag)
        )
        return real | imaginary


@dataclass(frozen=True, eq=False)
class Spread:
    """What a gap allows: each κ and each 1/κ is within ``delta`` of 1, and w* is in its range.

    The feasible point is within ``dA`` and ``dT`` of ``point``, and rounding blurs R and B by the
    share ``blur``.
    """

    point: Point
    gap: float
    delta: float
    blur: float
    least_w: float
    most_w: float
    dA: Array
    dT: Array

    @classmethod
    def of(cls, point: Point, gap: float, w: float, radius: Matrices | None = None) -> "Spread":
        """That at ``point``, whose witness has this ``w``. ``radius`` holds dA and dT."""
        problem, gap, is_fixed = point.problem, max(gap, 0.0), point.problem.precision.is_fixed
        dA, dT = radius or (np.zeros(point.A.shape), np.zeros((problem.q, problem.p)))
        if is_fixed:
            dA = np.zeros(point.A.shape)
        deviations = np.sqrt(point.R.diagonal())
        condition = (deviations @ np.sqrt(point.A.diagonal())) ** 2
        blur = 4 * (problem.q + 4) * EPS * condition + 2 * deviations @ dA @ deviations
        delta = 0.0 if is_fixed else _delta(gap)
        delta = (1 + delta) * (1 + blur) - 1 if blur < MOST_BLUR else np.inf
        return cls(point, gap, delta, blur, *range_of_w(problem, w, gap), dA, dT)

    def limits(self, most_A: Array, most_T: Array) -> tuple[Limits, Limits]:
        """The limits, given some on the entries' sizes."""
        point, delta = self.point, self.delta
        T = point.full_links()
        scale, deviations = np.sqrt(point.A.diagonal()), np.sqrt(point.R.diagonal())
        of_A = Limits(point.A, point.A)
        if not point.problem.precision.is_fixed:
            of_A = Limits.about(point.A, delta * np.outer(scale, scale) + self.dA, most_A)
        with np.errstate(invalid="ignore"):  # A product 0·∞ proves nothing.
            moves = self._moves_of_B(most_T + np.abs(T) + self.dT)
            b = np.sqrt(np.abs(np.einsum("ij,ij->j", T, point.R @ T))) + deviations @ self.dT
            radius = np.outer(scale, delta * b + (1 + delta) * moves) + self.dT
        return of_A, Limits.about(T, radius, most_T)

    def stiffness(self) -> Array:
        """Weights under which the Frobenius norm of A's move is at most the root of the gap."""
        scale = 1 / np.sqrt(self.point.A.diagonal())
        weights = np.outer(scale, scale)
        largest = ON_INVERSE * np.linalg.eigvalsh(self.point.A * weights)[-1]
        return weights / (largest * np.sqrt(2 * (1 + self.delta) ** 3))

    def radius_of_slope_A(self) -> Array:
        """How far the optimum's slope ``Syy − R − BᵀMB`` may be from ours."""
        point = self.point
        if not self.delta + self.most_w < np.inf:
            return np.full(point.A.shape, np.inf)
        deviations = np.sqrt(point.R.diagonal())
        radius = self.delta * np.outer(deviations, deviations)  # That of R.
        if point.problem.p:
            radius += _radius_of_fit(self)
        return ON_RADIUS * radius + 4 * EPS * (np.abs(point.R) + np.abs(point.slope_A))

    def radius_of_slope_T(self) -> Array:
        """How far the optimum's slope ``2(Syx − BᵀM)`` may be from ours, if it has our w."""
        if not self.dT.size or not self.delta < np.inf or self.least_w != self.most_w:
            return np.full(self.dT.shape, np.inf)
        rounding = Rounding(self.point.residual)
        by_move = 2 * np.outer(_norms_of_B(self)[2], rounding.column_norms)
        return ON_RADIUS * by_move + rounding.of_slope(one_row=False)

    def _moves_of_B(self, most_change: Array) -> Array:
        """For each predictor ``√(g·(M⁻¹)_jj)``, where each link changes by ``most_change`` at most.

        It is infinite for one that is left out of M, whose own limits then stand.
        """
        point, root_gap = self.point, math.sqrt(self.gap)
        norms = Rounding(replace(point.residual, w=self.least_w)).column_norms
        # What leaving a predictor out can add to the norm of ΔB on the others.
        spill = (1 + self.delta) * np.sqrt(point.R.diagonal()) @ most_change * norms
        left_out = spill <= NEGLIGIBLE_SPILL * root_gap
        kept, moves = np.flatnonzero(~left_out), np.full(point.problem.p, np.inf)
        reach = root_gap + spill[left_out].sum()
        moves[kept] = reach * _roots_of_inverse(point.problem, kept, self.least_w)
        return moves


def _delta(gap: float) -> float:
    """The largest ``|1/κ − 1|`` with ``κ − log κ − 1 ≤ gap``, from two bounds on the least κ."""
    if not gap < MOST_GAP:
        return np.inf
    return 1 / max(1 - math.sqrt(2 * gap), math.exp(-1 - gap)) - 1


def _roots_of_inverse(problem: Posed, columns: Indices, w: float) -> Array:
    """Upper bounds on ``√(M⁻¹)_jj`` for M on ``columns``; infinite if it may be singular."""
    k, data = len(columns), problem.data
    is_singular = w == 0 and k > len(data.Y)
    if k == 0 or k > MAX_INVERTED or is_singular:
        return np.full(k, np.inf)
    scale = scales(data.x_squares[columns] + w * problem.L.majorant[columns])
    M = Block.of(problem, columns).moment(w) / np.outer(scale, scale)
    error = k * ((len(data.Y) + 2 * k + 8) * EPS + data.error)  # In M and in its factor.
    if (factor := cholesky(M - error * np.eye(k))) is None:
        return np.full(k, np.inf)
    return ON_INVERSE * np.sqrt(inverse(factor).diagonal()) / scale


def _radius_of_fit(spread: Spread) -> Array:
    """How far the optimum's ``BᵀMB`` may be from ours: by rounding, by its w, and by its B."""
    w, (prior, fit, move) = spread.point.residual.w, _norms_of_B(spread)
    by_w = max(spread.most_w - w, w - spread.least_w) * np.outer(prior, prior)
    by_B = np.outer(fit + move, fit + move) - np.outer(fit, fit)
    return _error_of_moment(spread.point) + by_w + by_B


def _error_of_moment(point: Point) -> Array:
    rounding = Rounding(point.residual)
    error = rounding.of_moment(np.ones(len(point.A)), rounding.of_E)
    return error if error.size else np.zeros(point.A.shape)


def _norms_of_B(spread: Spread) -> tuple[Array, Array, Array]:
    """For each response, the norm of its coefficients in L, that in M, and that of their move."""
    point, residual, data = spread.point, spread.point.residual, spread.point.problem.data
    rounding, deviations = Rounding(residual), np.sqrt(point.R.diagonal())
    in_L = np.abs(np.einsum("ij,ij->i", residual.BtL, residual.Bt))
    prior = np.sqrt(in_L + rounding.of_L * residual.Bt**2 @ rounding.majorant)
    in_M = np.abs(data.Syy - residual.moment()).diagonal() + _error_of_moment(point).diagonal()
    more_w = max(spread.most_w - residual.w, 0)
    fit = np.sqrt(in_M + 4 * EPS * data.y_scale**2 + more_w * prior**2)
    blurred = spread.blur * (fit @ np.sqrt(point.A.diagonal()))
    to_feasible = deviations @ spread.dT @ rounding.column_norms
    move = deviations * (ON_RADIUS * (math.sqrt(spread.gap) + to_feasible) + blurred)
    return prior, fit, move
