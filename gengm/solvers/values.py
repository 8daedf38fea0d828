"""A compiled model at given matrices: its value, as an interval, or the constraint that they break.

The user's own variables are minimised over. A constraint counts as met if moving the matrices by
`FEASIBILITY`, on unit scale, would meet it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gengm._support.threads import one_thread
from gengm._support.types import Array, Mask
from gengm.certificate.answer import rounding_of
from gengm.conic.compilation import compile_model
from gengm.conic.model import Estimate, Matrices, Model
from gengm.numerics.cones import Cones
from gengm.numerics.form import Form
from gengm.numerics.projections import NORM
from gengm.problem import Posed, Problem
from gengm.problem.candidates import FEASIBILITY, not_definite
from gengm.problem.settings import Added
from gengm.solvers.failures import constraints_of, minimum

PRICES = 1e3, 1e7  # Of a move of the matrices, in turn, until they stay where they are.


@dataclass(frozen=True, eq=False)
class Value:
    """The objective is at least ``low``, and at most that of ``estimate`` if there is one."""

    low: float
    estimate: Estimate | None = None
    fault: str | None = None

    @property
    def high(self) -> float:
        """The upper end."""
        return np.inf if self.estimate is None else self.estimate.value


@one_thread()
def value_at(model: Model, matrices: Sequence[Matrices]) -> Value:
    """The objective of ``model`` at each group's precision and links."""
    x, form, own = model.vector(matrices), model.form, np.arange(model.width)
    if (given := Estimate.at(model, x)) is None:
        faults = filter(None, (not_definite(A) for A, _ in matrices))
        return Value(np.inf, fault=next(faults, "its terms overflow"))
    decided = form.cones.sums(form.sizes @ (np.arange(len(x)) >= model.width)) == 0
    reach = FEASIBILITY * form.cones.lengths(form.sizes @ model.unit)
    if (broken := decided & given.broken() & (given.missed > reach)).any():
        return Value(
            np.inf, fault=_fault(model, x, broken, given.missed / reach.clip(1e-300) * FEASIBILITY)
        )
    if len(x) == model.width and not given.broken().any():
        return Value(given.value - rounding_of(given), given)
    smooth = sum(
        g.weight * p.objective for g, p in zip(model.likelihoods, given.points, strict=True)
    )

    def anchored(base: Model, price: float) -> Model:
        cones = Cones.of(NORM, [len(own)], price * model.objective_unit)
        per_unit = 1 / model.unit[own]
        return base.plus(Form.on_entries(len(x), own, per_unit, -x[own] * per_unit, cones))

    low = -np.inf
    for price in PRICES:
        found = minimum(anchored(replace(model, likelihood=False), price), 1e-9)
        move = (found.x - x)[own] / model.unit[own]
        if found.bound is not None:
            cost = (
                price
                * model.objective_unit
                * min(np.linalg.norm(move), FEASIBILITY * len(own) ** 0.5)
            )
            low = max(low, smooth + found.bound.value - cost - rounding_of(given))
        if np.abs(move).max() <= FEASIBILITY:
            for near in (np.concatenate([x[own], found.x[len(own) :]]), found.x):
                if (estimate := Estimate.at(model, near)) and not estimate.broken().any():
                    return Value(min(low, estimate.value), estimate)
        if price == PRICES[0]:
            nearest = minimum(rules := anchored(constraints_of(model), 1.0), 1e-9)
            if (distance := nearest.lower_bound / model.objective_unit) > FEASIBILITY:
                prices = rules.form.cones.lengths(nearest.y) * ~rules.form.cones.is_cost
                at = np.concatenate([x[own], nearest.x[len(own) :]])
                return Value(
                    np.inf, fault=_fault(rules, at, prices > 1e-4 * prices.max(), distance)
                )
    return Value(low)


def _fault(model: Model, x: Array, cones: Mask, distance: Any) -> str:
    """The sources of ``cones``, each with its violation at ``x``."""
    values, said = model.values(x), []
    for k in np.unique(model.form.source[cones]):
        source = model.sources[k]
        far = np.max((distance + 0.0 * cones)[cones & (model.form.source == k)])
        amount, name, text = max(source.violations(values), default=(0.0, source.name, ""))
        name = name[0].lower() + name[1:]
        if amount > 0:
            said.append((1, f"{name}, {text}, is violated by {amount:.2g}"))
        else:
            said.append((0, f"it is {far:.2g} away, on unit scale, from what {name} allows"))
    return " and ".join(words for measured, words in said if measured == max(said)[0])


def objective_of(problem: Posed, A: Array, T: Array) -> float:
    """`Problem.objective` where only the compiled model defines it."""
    return value_at(compile_model(problem, {}), [(A, T)]).high


def value_of_function(function: Callable[[Any], Any], matrix: Array) -> float:
    """What a CVXPY ``function`` costs at ``matrix``, or infinity if it breaks a constraint."""
    (q, p), size = matrix.shape, np.abs(matrix).max(initial=0.0) or 1.0
    added = Added(lambda _, T: function(T), stands_alone=True)
    holder = Problem(
        np.full((1, p), 1 / size), np.ones((1, q)), known_precision=np.eye(q), mu=np.inf
    )
    return objective_of(Posed.replace(holder, mu=0.0, constraints=added), np.eye(q), matrix)


def dual_norm(problem: Posed, slope: Array) -> float | None:
    """The most that ``slope`` gains within one unit of the links' penalty: for a norm, its dual."""
    import cvxpy as cp

    from gengm.conic.compiler import split
    from gengm.conic.expressions import form_in_cvxpy
    from gengm.solvers.reference.backend import solve_once

    identity, none = np.diag(problem.data.y_scale**-2), np.zeros(slope.shape)
    alone = Posed.replace(
        problem, constraints=None, lam=0.0, precision_penalty=None, known_precision=identity
    )
    model = replace(compile_model(alone, {}), likelihood=False)
    size = float(np.mean(1 / problem.units[1]))
    if (rest := value_at(model, [(identity, none)]).high) == np.inf:
        return None
    x = cp.Variable(len(model.columns))
    cost, constraints = split(form_in_cvxpy(model.form, x))
    gain = cp.Maximize(-model.vector([(identity, slope)], slopes=True) @ x)
    program: Any = cp.Problem(gain, [(cost - rest) / size <= 1, *constraints])
    solved = solve_once(program, "clarabel", {}, np.inf).status in cp.settings.SOLUTION_PRESENT
    return program.value / size * (1 + 1e-6) if solved and program.value > 0 else None
