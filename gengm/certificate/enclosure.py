"""From a gap to limits on every entry of every minimiser.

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
from gengm.certificate.of_model import OfModel
from gengm.certificate.result import Certificate
from gengm.certificate.rounding import Rounding
from gengm.certificate.witness import Bound
from gengm.certificate.zeros import range_of_w
from gengm.compiled.model import Matrices, Model
from gengm.numerics.linalg import EPS, cholesky, inverse, scales
from gengm.numerics.projections import NORM, ZERO
from gengm.posed import Block, Point, Posed

MAX_INVERTED = 4000  # With more predictors that may have a link, the links get no limits.


class Limits(NamedTuple):
    """Every minimiser's matrix lies between these two."""

    lower: Array
    upper: Array

    @classmethod
    def about(cls, centre: Array, radius: Array, most: Array) -> "Limits":
        """Within ``radius`` of ``centre``, and no larger in size than ``most``."""
        radius = np.where(
            radius == 0,
            0.0,
            1.001 * np.nan_to_num(radius, nan=np.inf, posinf=np.inf) + EPS * np.abs(centre),
        )
        return cls(np.maximum(centre - radius, -most) + 0.0, np.minimum(centre + radius, most))

    @property
    def zero(self) -> Mask:
        """The entries that are zero in every minimiser."""
        return (self.lower == 0) & (self.upper == 0)

    @property
    def nonzero(self) -> Mask:
        """The entries that have one sign in every minimiser."""
        return (self.lower > 0) | (self.upper < 0)


def of_certificate(certificate: Certificate[Point]) -> tuple[Limits, Limits]:
    """The limits on Ωyy and Ωyx under built-in penalties."""
    assert certificate.dual is not None, "a closed form has a dual point"
    spread = _Spread.of(certificate.point, certificate.gap, certificate.dual.residual.w)
    zeros = _zero_edges(spread), certificate.proved_zero
    return spread.limits(*(np.where(zero, 0.0, np.inf) for zero in zeros))


def of_answer(answer: OfModel) -> list[tuple[Limits, Limits]]:
    """The limits on each group's two matrices in a compiled model."""
    model, bound, feasible = answer.point.model, answer.hint.bound, answer.feasible
    gap = np.inf if bound is None or feasible is None else feasible.ceiling - bound.value
    most = model.matrices(_largest(model, bound, gap))
    if feasible is None or bound is None or not model.likelihood:
        found = []
        for group, (A, T) in zip(model.groups, most, strict=True):
            known = group.problem.precision.is_fixed
            found.append((Limits(A if known else 0.0 - A, A), Limits(0.0 - T, T)))
        return found
    each = zip(
        model.groups,
        feasible.point.points,
        bound.witnesses,
        most,
        model.matrices(feasible.radius),
        strict=True,
    )
    return [
        _Spread.of(point, gap / group.weight, witness.w, radius).limits(*sizes)
        for group, point, witness, sizes, radius in each
    ]


def _largest(model: Model, bound: Bound | None, gap: float) -> Array:
    """Limits on |x| from its norms: one whose multiplier has ρ to spare is at most ``gap/ρ``."""
    form, cones = model.form, model.form.cones
    size = np.where(cones.kind == ZERO, 0.0, np.inf)
    if bound is not None and bound.exact is not None:
        room = cones.weight - (1 + (cones.size + 4) * EPS) * cones.lengths(
            np.abs(bound.exact.y) + bound.exact.radius
        )
        np.divide(gap, room, out=size, where=(cones.kind == NORM) & (room > 0))
    rows, most = np.flatnonzero(form.lengths == 1), np.full(len(form.c), np.inf)
    at = form.M.indptr[rows]
    np.minimum.at(
        most,
        form.M.indices[at],
        1.001 * (size[cones.of_row] + np.abs(form.b))[rows] / np.abs(form.M.data[at]),
    )
    return most


@dataclass(frozen=True, eq=False)
class _Spread:
    """What a gap allows: each κ and each 1/κ is within ``delta`` of 1, and w* lies in ``ws``.

    The feasible point is within ``radius`` of ``point``, and rounding blurs R and B by the share
    ``blur``.
    """

    point: Point
    gap: float
    delta: float
    blur: float
    ws: tuple[float, float]
    radius: Matrices

    @classmethod
    def of(cls, point: Point, gap: float, w: float, radius: Matrices | None = None) -> "_Spread":
        problem, gap = point.problem, max(gap, 0.0)
        dA, dT = radius or (0 * point.A, np.zeros((problem.q, problem.p)))
        dA, spread = dA * (not problem.precision.is_fixed), np.sqrt(point.R.diagonal())
        blur = (
            4 * (problem.q + 4) * EPS * (spread @ np.sqrt(point.A.diagonal())) ** 2
            + 2 * spread @ dA @ spread
        )
        least = max(1 - math.sqrt(2 * gap), math.exp(-1 - gap)) if gap < 700 else 0.0
        delta = 0.0 if problem.precision.is_fixed else 1 / least - 1 if least else np.inf
        delta = (1 + delta) * (1 + blur) - 1 if blur < 1e-3 else np.inf
        return cls(point, gap, delta, blur, range_of_w(problem, w, gap), (dA, dT))

    def limits(self, most_A: Array, most_T: Array) -> tuple[Limits, Limits]:
        """The limits, given some on the entries' sizes."""
        point, problem, delta, (dA, dT) = self.point, self.point.problem, self.delta, self.radius
        T = point.full_links()
        scale = np.sqrt(point.A.diagonal())
        spread = np.sqrt(point.R.diagonal())
        of_A = Limits(point.A, point.A)
        if not problem.precision.is_fixed:
            of_A = Limits.about(point.A, delta * np.outer(scale, scale) + dA, most_A)
        with np.errstate(invalid="ignore"):
            # What leaving a predictor out can add to the norm of ΔB on the others.
            spill = (
                (1 + delta)
                * spread
                @ (most_T + np.abs(T) + dT)
                * Rounding(replace(point.residual, w=self.ws[0])).column_norms
            )
            kept = ~(spill <= 0.1 * math.sqrt(self.gap))
            moves = np.full(problem.p, np.inf)
            moves[kept] = (math.sqrt(self.gap) + spill[~kept].sum()) * _spreads(
                problem, np.flatnonzero(kept), self.ws[0]
            )
            b = np.sqrt(np.abs(np.einsum("ij,ij->j", T, point.R @ T))) + spread @ dT
            radius = np.outer(scale, delta * b + (1 + delta) * moves) + dT
        return of_A, Limits.about(T, radius, most_T)


def _spreads(problem: Posed, columns: Indices, w: float) -> Array:
    """Upper bounds on ``√(M⁻¹)_jj`` for M on ``columns``; infinite if it may be singular."""
    k, data = len(columns), problem.data
    if not 0 < k <= (MAX_INVERTED if w else min(MAX_INVERTED, len(data.Y))):
        return np.full(k, np.inf)
    scale = scales(data.x_squares[columns] + w * problem.L.majorant[columns])
    error = k * ((len(data.Y) + 2 * k + 8) * EPS + data.error)
    factor = cholesky(
        Block.of(problem, columns).moment(w) / np.outer(scale, scale) - error * np.eye(k)
    )
    return (
        np.full(k, np.inf) if factor is None else 1.01 * np.sqrt(inverse(factor).diagonal()) / scale
    )


def _zero_edges(spread: _Spread) -> Mask:
    """Where the penalty holds an edge at zero under any slope ``Syy − R − BᵀMB`` of the optimum."""
    point, (low, high), penalty = spread.point, spread.ws, spread.point.problem.precision.penalty
    residual, rounding, size = point.residual, Rounding(point.residual), np.sqrt(point.R.diagonal())
    if not spread.delta + high < np.inf:
        return penalty.known_zeros | (np.inf < point.A)
    error = rounding.of_moment(np.ones(len(size)), rounding.of_E)
    radius = spread.delta * np.outer(size, size)
    if point.problem.p:
        data, error = point.problem.data, error if len(error) else 0 * radius
        prior = np.sqrt(
            np.abs(np.einsum("ij,ij->i", residual.BtL, residual.Bt))
            + rounding.of_L * residual.Bt**2 @ rounding.majorant
        )
        fit = np.sqrt(
            np.abs(data.Syy - residual.moment()).diagonal()
            + error.diagonal()
            + 4 * EPS * data.y_scale**2
            + max(high - residual.w, 0) * prior**2
        )
        move = 1.001 * size * math.sqrt(spread.gap) + spread.blur * (
            size * (fit @ np.sqrt(point.A.diagonal()))
        )
        radius += error + max(high - residual.w, residual.w - low) * np.outer(prior, prior)
        radius += np.outer(fit + move, fit + move) - np.outer(fit, fit)
    radius = 1.001 * radius + 4 * EPS * (np.abs(point.R) + np.abs(point.slope_A))
    return penalty.holds_at_zero(radius - point.slope_A, radius + point.slope_A)
