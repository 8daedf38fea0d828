"""Why a model has no optimum, where that can be shown. A solver's word counts for nothing."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from gengm._support.errors import Refusal
from gengm._support.types import Array, Mask
from gengm.certificate.answer import Answer
from gengm.conic.model import Estimate, Group, Model
from gengm.conic.piece import Unknown
from gengm.numerics.cones import Cones, triangle
from gengm.numerics.form import Form
from gengm.numerics.linalg import log_det
from gengm.numerics.projections import NORM, SEMIDEFINITE, SQUARE, ZERO
from gengm.problem import Point
from gengm.solvers.cleaning import cleaned
from gengm.solvers.loop import Run, conclude_model
from gengm.solvers.models import by_splitting, last_resort


def minimum(model: Model, tol: float, run: Run | None = None) -> Answer:
    """The best that can be proved of a ``model`` with no likelihood, such as a distance."""
    limits = Run(
        tol, 300, None if run is None or run.time_limit is None else max(run.seconds_left, 0.1)
    )
    limits.content = 100 * tol
    ways = (way(model, None, limits) for way in (last_resort, by_splitting))
    return conclude_model(model, ways, limits, "auto")[0]


def constraints_of(model: Model) -> Model:
    """The model's constraints, with no cost."""
    return replace(model, form=model.form.times(0.0), likelihood=False)


def names(model: Model, cones: Mask) -> list[str]:
    """What the user calls the sources of these ``cones``."""
    return [model.sources[k].name for k in np.unique(model.form.source[cones]) if k >= 0]


def require_optimum_of(model: Model, answer: Answer, run: Run) -> None:
    """Refuse ``model`` if it is proved infeasible, or has a checked ray of endless descent."""
    if answer.objective == np.inf and (rules := _in_conflict(model, run)):
        listed = "; ".join(rule[0].lower() + rule[1:] for rule in rules)
        raise Refusal(
            f"The model is infeasible: it is proved that no positive definite precision and no "
            f"links meet these together: {listed}. Loosen or drop one of them."
        )
    if answer.bound is not None:
        return
    if run.memory.get("drift", [None])[0] is not model:
        limits = Run(run.tol, 100)
        list(by_splitting(model, None, limits))
        run = limits
    owner, drift = run.memory.get("drift", (None, None))
    alone = np.where(
        np.bincount(model.form.M.indices, minlength=len(model.form.c)), 0, -model.form.c
    )
    alone[: model.width * model.likelihood] = 0.0
    for direction in (alone, drift) if owner is model else (alone,):
        if (ray := _ray(model, direction)) is not None:
            grown = [_called(u) for u, at in model.unknowns if ray[at].any()] or [
                "a term's own variable"
            ]
            what = " and ".join(dict.fromkeys(grown))
            raise Refusal(
                f"The model is unbounded: no constraint stops {what} from growing along "
                "a direction in which the objective falls without end. Add a penalty or a bound."
            )


def _called(unknown: Unknown) -> str:
    if unknown.variable is not None:
        return f"the variable {unknown.variable.name()}"
    return "the precision" if unknown.key[0] == "A" else "the links"


def _in_conflict(model: Model, run: Run) -> list[str]:
    """The constraints whose distance from holding together is proved to be positive."""
    rules = constraints_of(model)
    rules = rules.plus(*filter(None, (_definite(rules, group) for group in model.groups)))
    form, (m, n) = rules.form, rules.form.M.shape
    if not m:
        return []
    loose = replace(form, c=np.zeros(n + m), M=sparse.hstack([form.M, sparse.eye_array(m)], "csr"))
    breach = Form.on_entries(
        n + m, n + np.arange(m), 1.0, 0.0, Cones.of(NORM, [m], model.objective_unit)
    )
    found = minimum(replace(rules, form=loose).plus(breach), 1e-9, run)
    if found.bound is None or not found.bound.value > 0:
        return []
    prices = form.cones.lengths(found.y[:m])
    return names(rules, prices > 1e-4 * prices.max())


def _definite(model: Model, group: Group) -> Form | None:
    """That the precision is semidefinite on the responses which some constraint speaks of."""
    if group.problem.precision.is_fixed:
        return None
    at = group.of_A.start + triangle(group.problem.q)[3]
    if not len(some := np.flatnonzero(np.isin(at, model.form.M.indices).any(axis=0))):
        return None
    i, j, factor, _ = triangle(len(some))
    at, cones = at[some[i], some[j]], Cones.of(SEMIDEFINITE, [len(i)], height=len(some))
    return Form.on_entries(len(model.columns), at, factor / model.unit[at], 0.0, cones)


def _ray(model: Model, direction: Array) -> Array | None:
    """``direction``, cleaned, if every multiple is allowed and the objective falls along it."""
    if not 0 < (size := np.abs(direction).max(initial=0.0)) < np.inf:
        return None
    form, cones = model.form, model.form.cones
    cones = replace(cones, kind=np.where(cones.kind == SQUARE, ZERO, cones.kind))
    form = replace(form, b=0 * form.b, d=0.0, cones=cones)
    ray = np.where(np.abs(direction) > 1e-5 * size, direction / size, 0.0)
    rows = cones.nearest(-(form.M @ ray))
    ray = cleaned(form, ray, np.where(np.abs(rows) > 1e-5, rows, 0.0))
    far = Estimate.at(replace(model, form=form, likelihood=False), ray)
    if far is None or far.broken(0.0).any():
        return None
    rate = far.value
    for group, (A, T) in zip(model.likelihoods, model.matrices(ray), strict=False):
        problem = group.problem
        A = A * (not problem.precision.is_fixed) + 1e-12 * np.diag(problem.data.y_scale**-2)
        if (point := Point.of(problem, A, T, 0.0)) is None or (problem.beta > 1 and point.u > 0):
            return None
        linear_part = point.objective + log_det(point.factor)
        rate += group.weight * linear_part
    return ray if rate < -1e-7 * model.objective_unit else None
