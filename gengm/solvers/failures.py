"""Why a model has no optimum, where that can be shown. A solver's word counts for nothing."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from gengm._support.errors import Refusal
from gengm._support.types import Array, Indices, Mask
from gengm.certificate.of_model import OfModel, certify_in_model
from gengm.certificate.witness import NO_HINT, Prices
from gengm.certificate.written import Disagreement, Reading, in_sentence
from gengm.compiled.model import Group, Model, ModelPoint
from gengm.compiled.piece import Unknown
from gengm.data.moments import dense
from gengm.numerics.cones import Cones, triangle
from gengm.numerics.form import Form
from gengm.numerics.linalg import log_det, root
from gengm.numerics.normal import only_rows
from gengm.numerics.projections import NORM, SEMIDEFINITE, SQUARE, ZERO
from gengm.posed import Point
from gengm.solvers.cleaning import cleaned
from gengm.solvers.job import Job
from gengm.solvers.loop import conclude
from gengm.solvers.methods import automatic
from gengm.solvers.on_model import by_admm, by_clarabel_if_it_fits
from gengm.solvers.run import Run

SIDE_TOL = 1e-9  # Of a side problem, such as a distance.
PRICED = 1e-4  # A constraint is named if its multiplier has this share of the largest.
FAINT = 1e-5  # An entry of a direction below this share of its largest is taken for zero.
CLEAR_FALL = 1e-7  # The least rate, in the objective's unit, at which a ray is said to descend.
ROUNDING = 1e-13  # The share of its terms that a sum may keep, and still be zero.
FAR = 1e3  # The user's own terms are read this far along a ray, on unit scale.
MAX_NULL = 1000  # The most unknowns among which a ray is looked for in the data's null space.


class Infeasible(Refusal):
    """It is proved that no point meets the constraints, by the multipliers ``prices``."""

    prices: Prices | None = None


class Unbounded(Refusal):
    """A point meets the constraints, and the objective falls without end on a ray from it."""


def minimum(model: Model, run: Run | None = None) -> OfModel:
    """The lower end that can be proved of a side problem, in the time that ``run`` has left."""
    job = Job.auxiliary(model, (run or Run()).aside(SIDE_TOL, 300, content=100 * SIDE_TOL))
    return conclude(job, automatic(job.target), job.target.start(None)).proof


def constraints_of(model: Model) -> Model:
    """The model's constraints, with no cost."""
    return replace(model.without_likelihoods(), form=model.form.times(0.0))


def require_optimum_of(job: Job, proof: OfModel, compiled: Model) -> None:
    """Refuse a model that is proved infeasible, or has a checked ray of endless descent.

    Rays are looked for in the model as it was ``compiled``, since a method may have followed one
    into absurd units.
    """
    if proof.feasible is None:
        _require_feasible(proof.point.model, job.run)
    if proof.hint.bound is None:
        job.target.model = compiled
        _require_bounded(job)


def _require_feasible(model: Model, run: Run) -> None:
    """Refuse if the constraints' distance from holding together is proved to be positive."""
    rules = constraints_of(model)
    rules = rules.plus(*filter(None, (_definite(rules, group) for group in model.groups)))
    is_idle = _idle_sides(rules.form)
    form = replace(rules.form, M=only_rows(rules.form.M, ~is_idle), b=rules.form.b * ~is_idle)
    m, n = form.M.shape
    if not m:
        return
    loose = replace(form, c=np.zeros(n + m), M=sparse.hstack([form.M, sparse.eye_array(m)], "csr"))
    breach = Form.on_entries(
        n + m, n + np.arange(m), 1.0, 0.0, Cones.of(NORM, [m], model.objective_unit)
    )
    found = minimum(side := replace(rules, form=loose).plus(breach), run)
    if found.hint.prices is None or not found.lower_bound > 0:
        return
    prices = form.cones.lengths(found.hint.prices.y[:m])
    names = _names(rules, prices > PRICED * prices.max())
    nearest = ModelPoint.at(model, found.point.in_model(side).x[:n])
    is_written = all(model.sources[k].parts for k in np.unique(form.source) if k >= 0)
    if nearest is not None and is_written and not Reading(nearest).breaches(0.0):
        raise Disagreement(names[0], "its compiled form rules out a point that meets it")
    listed = "; ".join(map(in_sentence, names))
    what = "no positive definite precision and no links" if model.shown else "no values"
    refusal = Infeasible(
        f"The model is infeasible: it is proved that {what} meet these together: {listed}. Loosen "
        "or drop one of them."
    )
    refusal.prices = Prices(model, _own_rows(model, found.hint.prices.y[:m] * ~is_idle))
    raise refusal


def _idle_sides(form: Form) -> Mask:
    """The rows and columns of a semidefinite matrix whose diagonal entry nothing else holds.

    That entry can grow to suit the others, so their multipliers are zero and have no room.
    """
    is_alone = np.bincount(form.M.indices, minlength=len(form.c)) == 1
    is_free, is_idle = form.sizes @ is_alone > 0, np.zeros(len(form.b), bool)
    for at, rows in form.cones.alike(SEMIDEFINITE):
        i, j = triangle(form.cones.height[at[0]])[:2]
        sides = is_free[rows[:, i == j]]
        is_idle[rows] = sides[:, i] | sides[:, j]
    return is_idle


def _own_rows(model: Model, prices: Array) -> Array:
    """``prices`` of a side problem that begins with the constraints of ``model``, on its rows."""
    is_constraint = ~model.form.cones.is_cost[model.form.cones.of_row]
    y = np.zeros(len(is_constraint))
    y[is_constraint] = prices[: is_constraint.sum()]
    return y


def _names(model: Model, cones: Mask) -> list[str]:
    """What the user calls the sources of these ``cones``."""
    return [model.sources[k].name for k in np.unique(model.form.source[cones]) if k >= 0]


def _definite(model: Model, group: Group) -> Form | None:
    """That the precision is semidefinite on the responses which some constraint speaks of."""
    if group.problem.precision.is_fixed:
        return None
    at = group.of_A.start + triangle(group.problem.q)[3]
    some = np.flatnonzero(np.isin(at, model.form.M.indices).any(axis=0))
    return _semidefinite(model, at[np.ix_(some, some)]) if len(some) else None


def _semidefinite(model: Model, at: Indices) -> Form:
    """That the symmetric matrix in the columns ``at`` is semidefinite."""
    i, j, factor, _ = triangle(len(at))
    cones = Cones.of(SEMIDEFINITE, [len(i)], height=len(at))
    return Form.on_entries(len(model.columns), at[i, j], factor / model.unit[at[i, j]], 0.0, cones)


def _require_bounded(job: Job) -> None:
    """Refuse if the objective falls without end along a ray from a feasible point."""
    model = job.target.model
    ray = next(_rays(job), None)
    if ray is None or (start := _feasible_point(model, job.run)) is None:
        return
    far = ModelPoint.at(model, start.x + FAR * ray)
    if far is None:
        return
    Reading(far).require_agreement(-np.inf, far.value, None)
    grown = [_called(unknown) for unknown, at in model.unknowns if ray[at].any()]
    what = " and ".join(dict.fromkeys(grown)) or "a term's own variable"
    raise Unbounded(
        f"The model is unbounded: no constraint stops {what} from growing along "
        "a direction in which the objective falls without end. Add a penalty or a bound."
    )


def _called(unknown: Unknown) -> str:
    if unknown.variable is not None:
        return f"the variable {unknown.variable.name()}"
    kind, owner = unknown.key
    if not isinstance(owner, int):
        return "the argument of log_det" if kind == "A" else "the argument of matrix_frac"
    return "the precision" if kind == "A" else "the links"


def _feasible_point(model: Model, run: Run) -> ModelPoint | None:
    """A point of moderate size that is shown to be feasible, with positive definite precisions."""
    pulled = pulled_to(replace(model, form=model.form.times(0.0)), model.without_links())
    near = ModelPoint.at(model, minimum(pulled, run).point.in_model(pulled).x)
    found = None if near is None else certify_in_model(near, NO_HINT).feasible
    return None if found is None else found.point


def pulled_to(model: Model, x: Array, weight: float = 1.0) -> Model:
    """``model``, whose first columns cost their squared distance from ``x`` on unit scale."""
    unit, cones = (
        model.unit[: len(x)],
        Cones.of(SQUARE, np.ones(len(x)), weight * model.objective_unit),
    )
    return model.plus(
        Form.on_entries(len(model.unit), np.arange(len(x)), 1 / unit, -x / unit, cones)
    )


def _rays(job: Job) -> Iterator[Array]:
    """Directions in which every multiple is allowed, and the objective falls without end."""
    model, run = job.target.model, job.run
    far = _at_infinity(model)
    is_alone = np.bincount(model.form.M.indices, minlength=len(model.form.c)) == 0
    is_alone[: model.width] = False
    if (ray := _as_ray(far, np.where(is_alone, -model.form.c, 0.0))) and _descends(model, ray):
        yield ray.x
    if not model.likelihoods:  # The steepest ray is then the optimum of a side problem.
        pulled = pulled_to(far, np.zeros(len(far.columns)))
        ray = _as_ray(far, minimum(pulled, run).point.in_model(pulled).x)
        if ray is not None and _descends(model, ray):
            yield ray.x
    elif (flat := _where_data_are_flat(model, far)) is not None:
        direction = _direction_of_growth(flat, run)
        ray = _as_ray(_with_empty_rows(flat, direction), direction)
        if ray is not None and _grows_for_nothing(model, ray):
            yield ray.x
    if job.warm.admm is None or job.warm.admm.model is not model:
        job = Job.auxiliary(model, run.aside(run.tol, 100))
        list(by_admm(job, job.target.start(None)))
    admm = job.warm.admm
    if admm is not None and admm.model is model and admm.drift is not None:
        ray = _as_ray(far, admm.drift)
        if ray is not None and _descends(model, ray):
            yield ray.x


def _at_infinity(model: Model) -> Model:
    """The model's own terms as they look from afar. A square must stay as it is."""
    form, cones = model.form, model.form.cones
    cones = replace(cones, kind=np.where(cones.kind == SQUARE, ZERO, cones.kind))
    return replace(
        model.without_likelihoods(), form=replace(form, b=0 * form.b, d=0.0, cones=cones)
    )


def _as_ray(far: Model, direction: Array) -> ModelPoint | None:
    """``direction``, cleaned, if it meets the constraints of ``far`` to within rounding."""
    if not 0 < (size := np.abs(direction).max(initial=0.0)) < np.inf:
        return None
    ray = np.where(np.abs(direction) > FAINT * size, direction / size, 0.0)
    rows = far.form.cones.nearest(-(far.form.M @ ray))
    ray = cleaned(far.form, ray, np.where(np.abs(rows) > FAINT, rows, 0.0))
    estimate = ModelPoint.at(far, ray)
    return None if estimate is None or estimate.broken(0.0).any() else estimate


def _descends(model: Model, ray: ModelPoint) -> bool:
    """Whether the linear growth of the objective along ``ray`` is clearly negative."""
    rate = ray.value
    for group, (A, T) in zip(model.likelihoods, model.matrices(ray.x), strict=False):
        problem = group.problem
        A = np.zeros(A.shape) if problem.precision.is_fixed else A
        point = Point.of(problem, A + 1e-12 * np.diag(problem.data.y_scale**-2), T, 0.0)
        if point is None or (problem.beta > 1 and point.u > 0):
            return False
        rate += group.weight * (point.objective + log_det(point.factor))
    return rate < -CLEAR_FALL * model.objective_unit


def _where_data_are_flat(model: Model, far: Model) -> Model | None:
    """``far``, in the directions where the precisions grow and no likelihood has a linear term.

    Those have ``dA·Yᵀ + dT·Xᵀ = 0``, with no change in the prior. Only −logdet then changes.
    """
    forms, n, is_singular = [], len(model.columns), False
    if n > MAX_NULL:
        return None
    c = far.form.c.copy()
    for group in model.likelihoods:
        problem, data, q = group.problem, group.problem.data, group.problem.q
        if group.source is not None and not problem.p and c[group.of_A].any():
            # Its moments only stand in for data, and the linear cost takes them back.
            in_cost = (group.weight * (2 - np.eye(q)) * data.Syy)[triangle(q)[:2]]
            c[group.of_A] += in_cost * model.columns[group.of_A]
            is_singular = True
            continue
        rows = np.hstack([data.Y, dense(data.X)]) if problem.p else root(data.Syy)
        if problem.eta:
            rows = np.vstack([rows, np.pad(root(problem.L.to_dense()), ((0, 0), (q, 0)))])
        scale = np.concatenate([data.y_scale, data.x_scale])
        basis = linalg.orth((rows / scale).T, ROUNDING)
        is_singular |= basis.shape[1] < len(scale) and not problem.precision.is_fixed
        moves = (model.matrices(move)[model.groups.index(group)] for move in np.eye(n))
        changes = [
            (np.hstack([0 * A if problem.precision.is_fixed else A, T]) * scale) @ basis
            for A, T in moves
        ]
        M = (np.array(changes) * data.y_scale[:, None]).reshape(n, -1).T
        forms.append(Form.of(sparse.csr_array(M), 0.0, Cones.of(ZERO, np.ones(len(M)))))
    return replace(far, form=replace(far.form, c=c)).plus(*forms) if is_singular else None


def _direction_of_growth(flat: Model, run: Run) -> Array:
    """The cheapest direction of ``flat`` in which the precisions grow by a trace of 1."""
    forms, trace = [], np.zeros(len(flat.columns))
    for group in flat.groups:
        if not group.problem.precision.is_fixed:
            at = group.of_A.start + triangle(group.problem.q)[3]
            forms.append(_semidefinite(flat, at))
            trace[at.diagonal()] = 1 / flat.unit[at.diagonal()]
    forms.append(Form.of(sparse.csr_array(trace[None]), 1.0, Cones.of(ZERO, [1])))
    job = Job.auxiliary(flat.plus(*forms), run.aside(run.tol))
    found = next(by_clarabel_if_it_fits(job, job.target.start(None)), None)
    return np.zeros(len(trace)) if found is None else found.point.x


def _with_empty_rows(flat: Model, direction: Array) -> Model:
    """``flat``, in which a response that does not grow along ``direction`` has a row of zeros."""
    forms, faint = [], FAINT * np.abs(direction).max()
    for group in flat.groups:
        if not group.problem.precision.is_fixed:
            at = group.of_A.start + triangle(group.problem.q)[3]
            empty = np.unique(at[direction[at.diagonal()] <= faint])
            cones = Cones.of(ZERO, np.ones(len(empty)))
            forms.append(Form.on_entries(len(direction), empty, 1.0, 0.0, cones))
    return flat.plus(*forms)


def _grows_for_nothing(model: Model, ray: ModelPoint) -> bool:
    """Whether some precision grows along ``ray``, none shrinks, and the terms cost nothing more."""
    form, grows = ray.model.form, False
    for group, (A, _) in zip(model.likelihoods, model.matrices(ray.x), strict=False):
        if not group.problem.precision.is_fixed:
            scale = group.problem.data.y_scale
            values = np.linalg.eigvalsh(A * np.outer(scale, scale))
            if values[0] < -ROUNDING * len(values) * values[-1]:
                return False
            grows |= values[-1] > FAINT
    terms = np.abs(form.c) @ np.abs(ray.x) + form.cones.value(form.sizes @ np.abs(ray.x))
    return grows and ray.value <= ROUNDING * terms
