"""`Answer`: a point of a compiled model, with what is proved of it at both ends."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gengm._support.types import Array
from gengm.certificate.minorant import Bound
from gengm.certificate.rounding import Rounding, of_objective
from gengm.conic.model import Estimate, Model
from gengm.numerics.cones import Cones
from gengm.numerics.equations import Equations
from gengm.numerics.interior import ROUNDS, Interior
from gengm.numerics.linalg import EPS
from gengm.numerics.normal import power_of_two
from gengm.numerics.projections import SQUARE, ZERO
from gengm.problem import Residual


@dataclass(frozen=True, eq=False)
class Feasible:
    """Within ``radius`` of ``estimate`` is a feasible point that costs ``ceiling`` at most.

    ``equations`` are those that it settles: the form's ``rows``, on the ``moved`` columns.
    """

    estimate: Estimate
    radius: Array
    ceiling: float
    equations: Equations | None = None
    rows: Any = None
    moved: Any = None


@dataclass(frozen=True, eq=False)
class Answer:
    """``x`` with a solver's ``y`` and ``residuals``, and the ``bound`` that came of them.

    ``objective`` is infinite if x breaks a constraint. A breach within the allowance is charged
    at the prices y. ``rounding`` bounds the error in it.
    """

    model: Model
    x: Array
    y: Array
    residuals: tuple[Residual, ...]
    objective: float
    rounding: float
    bound: Bound | None

    @property
    def lower_bound(self) -> float:
        """The bound. If the point lies below it, by its breach, the gap counts that distance."""
        if self.bound is None:
            return -np.inf
        return min(self.bound.value, 2 * self.objective - self.bound.value) - self.rounding

    @property
    def gap(self) -> float:
        """The distance between the two ends."""
        return self.objective - self.lower_bound

    def with_point(self, estimate: Estimate | None) -> "Answer":
        """The same bound, for another point that meets the constraints, or for none."""
        if estimate is None:
            return replace(self, objective=np.inf)
        objective = estimate.value + float(estimate.charges(self.y).sum())
        return replace(self, x=estimate.x, objective=objective, rounding=rounding_of(estimate))

    @cached_property
    def feasible(self) -> Feasible | None:
        """An exactly feasible point near ``x``, if one can be shown."""
        return feasible_near(self.model, self.x) if self.objective < np.inf else None

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "feasible"}


def rounding_of(estimate: Estimate) -> float:
    """A bound on the error in ``estimate.value``."""
    model, form, size = estimate.model, estimate.model.form, np.abs(estimate.x)
    rows = form.sizes @ size + np.abs(form.b)
    s = form.b - form.M @ estimate.x
    error = _rise(form.cones, np.abs(s), EPS * (form.lengths + 2) * rows)
    count = np.count_nonzero(form.c) + form.cones.size.max(initial=0) + 160  # NumPy sums in pairs.
    error += EPS * count * (np.abs(form.c) @ size + abs(form.d) + form.cones.value(s))
    for group, point in zip(model.likelihoods, estimate.points, strict=True):
        error += group.weight * (
            of_objective(point, Rounding(point.residual), None) + 4 * EPS * abs(point.objective)
        )
    return float(error)


def _rise(cones: Cones, s: Array, radius: Array) -> float:
    """The most that the costs can rise within ``radius`` of rows of the sizes ``s``."""
    steepness = np.where((cones.kind == SQUARE)[cones.of_row], 2 * s + radius, 1.0)
    return float((cones.weight * cones.is_cost) @ cones.sums(steepness * radius))


def feasible_near(model: Model, x: Array) -> Feasible | None:
    """Repair ``x``, as the unknowns (x, s) of ``Mx + s = b`` with s in the cones."""
    form, cones = model.form, model.form.cones
    zeros = cones.starts[
        (cones.kind == ZERO) & (cones.largest(form.lengths) == 1) & (cones.lengths(form.b) == 0)
    ]
    moved = np.ones(len(x), bool)
    moved[form.M.indices[form.M.indptr[zeros]]] = (
        False  # Known zeros stay exact, and so do their rows.
    )
    x, rules = np.where(moved, x, 0.0), form.given(~moved, 0 * x)
    exact = cones.sums(rules.lengths) == 0
    if (exact & (cones.lengths(form.b - cones.nearest(form.b)) > 0)).any():
        return None
    rules = rules.take(chosen := ~cones.is_cost & ~exact)
    radius, equations, rows = 0 * x, None, np.flatnonzero(chosen[cones.of_row])
    if len(rows):
        slack, n = (rules.cones.kind != ZERO)[rules.cones.of_row], np.count_nonzero(moved)
        s = rules.b - rules.M @ x[moved]
        size = power_of_two(np.maximum(rules.cones.largest(np.abs(s)) / 16, 1.0))[
            rules.cones.of_row
        ]
        N = sparse.vstack([rules.Mt, sparse.diags_array(size, format="csr")[slack]], "csr")
        sets = Cones.joined(
            [Cones.of(SQUARE, np.ones(n)), rules.cones.take(rules.cones.kind != ZERO)]
        )
        u = np.concatenate([x[moved], (s / size)[slack]])
        rounds = ROUNDS * (10 if len(u) < 1000 else 1)  # Few rows can afford more.
        if (interior := Interior.of(N, rules.b, ~slack, sets, False, u, rounds)) is None:
            return None
        u = interior.mix(u, rules.b, 0.0, 16.0)[0]
        if (ball := interior.proved(u, rules.b, 0.0)) is None:
            return None
        x[moved], radius[moved], equations = u[:n], ball[:n], interior.equations
    if (estimate := Estimate.at(model, x)) is None:
        return None
    ceiling = estimate.value + rounding_of(estimate) + _rise_within(estimate, radius)
    return Feasible(estimate, radius, ceiling, equations, rows, moved)


def _rise_within(estimate: Estimate, radius: Array) -> float:
    """The most that the objective can rise within ``radius``: twice its Taylor terms."""
    model, form = estimate.model, estimate.model.form
    rows = np.abs(form.b - form.M @ estimate.x)
    rise = np.abs(form.c) @ radius + _rise(form.cones, rows, form.sizes @ radius)
    for group, point, (dA, dT) in zip(
        model.likelihoods, estimate.points, model.matrices(radius), strict=False
    ):
        problem, spread = group.problem, np.sqrt(point.R.diagonal())
        dA, B = dA * (not problem.precision.is_fixed), np.abs(point.block.widen(point.residual.Bt))
        of_A = spread @ dA @ spread
        of_T = spread @ (dT + dA @ B) @ Rounding(point.residual).column_norms
        first = np.vdot(np.abs(point.slope_A), dA) + np.vdot(np.abs(point.residual.slope), dT)
        second = of_A**2 + 2 * problem.beta**2 * of_T**2
        rise += 2 * group.weight * (first + second) if of_A + of_T < 1e-3 else np.inf
    return float(rise)
