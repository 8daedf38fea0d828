"""The last resort for a small model: Newton steps, each of which an interior point finds.

With A = FFᵀ, Z = Ỹ − X̃B and V = dT + dA·Bᵀ, a smooth part is to second order a constant plus

    ‖F⁻¹ dA F⁻ᵀ + FᵀZᵀZF − I‖²/2 + ‖F⁻¹ V X̃ᵀ + FᵀZᵀ‖².

A QR factorisation of those rows and the form's gives variables in which the step is well scaled,
however collinear the predictors are and whatever their units.
"""

from collections.abc import Iterator
from dataclasses import replace

import cvxpy as cp
import numpy as np
from scipy import linalg

from gengm._support.types import Array
from gengm.compiled.model import Model, ModelPoint
from gengm.expressions.internals import HAS_POINT
from gengm.numerics.projections import SQUARE
from gengm.solvers.curvature import squares
from gengm.solvers.guess import Guess, without_links
from gengm.solvers.reference import backend
from gengm.solvers.reference.conic import cleanings, program_of
from gengm.solvers.run import Run


def guesses(model: Model, start: Guess | None, run: Run) -> Iterator[Guess]:
    """The point after each step that gains little, with the step's multipliers."""
    starts = (ModelPoint.at(model, x) for x in (without_links(model), *(start or ())[:1]))
    here, unit, idle = min(filter(None, starts), key=lambda e: e.value), model.objective_unit, 0
    while idle < 3 and run.take_step() and (found := _step(here, run)) is not None:
        (step, y), before = found, here
        here = _along(here, step, y)
        gain = (_merit(before, y) - _merit(here, y)) / unit
        idle = idle + 1 if gain < 1e-9 else 0
        if gain < 1e-3 or run.is_spent:
            residuals = tuple(point.residual for point in here.points)
            yield from (Guess(x, y, residuals) for x in cleanings(here, y, run))


def _merit(estimate: ModelPoint | None, y: Array) -> float:
    return np.inf if estimate is None else estimate.value + 2 * estimate.charges(y).sum()


def _along(here: ModelPoint, step: Array, y: Array) -> ModelPoint:
    """A point along ``step``. Where a fit is nearly exact, a whole step only doubles A."""
    model, noise = here.model, 1e-9 * here.model.objective_unit
    shorter = (ModelPoint.at(model, here.x + step / 2**k) for k in range(30))
    best = next((e for e in shorter if e and _merit(e, y) <= _merit(here, y) + noise), here)
    for _ in range(60):
        far = ModelPoint.at(model, here.x + 2 * (best.x - here.x))
        if not far or far.broken().any() or not _merit(far, y) < _merit(best, y) - 1e6 * noise:
            break
        best = far
    return best


def _step(here: ModelPoint, run: Run) -> tuple[Array, Array] | None:
    """The step to the minimum of the quadratic model, and the multipliers there."""
    model = here.model
    form = here.model.form
    cones = here.model.form.cones
    unit = here.model.objective_unit
    blocks = [squares(model, *pair) for pair in zip(model.likelihoods, here.points, strict=True)]
    J, g = (np.concatenate(part) / unit**0.5 for part in zip(*blocks, strict=True))
    M, s = form.M.toarray(), form.b - form.M @ here.x
    size = np.where(
        cones.is_cost, (cones.weight / unit) ** np.where(cones.kind == SQUARE, 0.5, 1), 1
    )
    firm = size / np.hypot(1, size * cones.lengths(s))  # A row far from its kink holds little.
    rows = np.vstack([J, firm[cones.of_row, None] * M])
    if not np.isfinite(np.linalg.norm(rows, axis=0)).all():
        return None
    ridge = np.diag(1e-14 * np.linalg.norm(rows, axis=0) + 1e-150)
    N = linalg.solve_triangular(np.linalg.qr(np.vstack([rows, ridge]), "r"), np.eye(len(ridge)))
    J, M, z = J @ N, M @ N, cp.Variable(len(N))
    # A constraint is scaled by what a unit step does to it, or by its slack if that is far more.
    reach = np.hypot(cones.lengths(np.linalg.norm(M, axis=1)), cones.lengths(s) / 100)
    size = np.where(cones.is_cost | (reach == 0), size, 1 / (reach + 1e-300))[cones.of_row]
    program, binding = program_of(
        [cp.quad_form(z, cp.psd_wrap(J.T @ J)) / 2 + (g @ J + form.c @ N / unit) @ z],
        replace(cones, weight=np.where(cones.is_cost, 1.0, cones.weight)),
        size * s - (size[:, None] * M) @ z if len(s) else 0,
        1.0,
    )
    for settings in backend.attempts("clarabel", {})[::-1]:
        report = backend.solve_once(program, "clarabel", settings, run.seconds_left)
        if report.status in HAS_POINT:
            return N @ z.value, unit * size * np.ravel(binding.dual_value) if len(s) else s
    return None
