"""A model's built-in penalties, with those of its own terms that act on single entries.

The built-in solvers and the closed-form certificate take that problem. If all that it leaves out is
constraints, its lower bound holds for the model too, and its optimum is the model's if it meets
them.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gengm._support.errors import Refusal
from gengm._support.types import Array, Indices, Mask
from gengm.certificate.witness import Bound, Hint, Witness
from gengm.compiled.model import Model, ModelPoint, keyed
from gengm.numerics.cones import triangle
from gengm.numerics.linalg import EPS
from gengm.numerics.projections import NONNEGATIVE, NORM, ZERO
from gengm.penalties.entrywise import Entrywise
from gengm.penalties.total import Total
from gengm.posed import Posed
from gengm.posed.existence import require_optimum
from gengm.solvers.iterate import Iterate
from gengm.solvers.job import Job, Method
from gengm.solvers.loop import conclude
from gengm.solvers.newton import groups
from gengm.solvers.targets import Compiled, Target

MAX_ITER = 100  # A relaxation that takes longer is no short cut.


def takes(target: Target) -> bool:
    """Whether ``target`` has a relaxation that the fast built-in methods can solve."""
    return _relaxation_of(target) is not None


def _relaxation_of(target: Target) -> Posed | None:
    """That of a model with one group. Its objective is the model's, less d, over the weight."""
    if not isinstance(target, Compiled) or target.is_auxiliary:
        return None
    model, problem = target.model, target.problem
    if len(model.groups) != 1 or not model.likelihoods or model.form.c.any():
        return None
    # Its optimum has no values for further variables, and would meet an equality only by chance.
    is_equality = (model.form.cones.kind == ZERO)[model.form.cones.of_row]
    if len(model.columns) > model.width or (model.form.lengths[is_equality] > 1).any():
        return None
    if model.found:
        problem = Posed.replace(model.groups[0].problem, mu=0.0)
    elif not isinstance(problem, Posed) or problem.added is None:
        return None
    simpler = _relaxed(problem, model)
    if simpler is None or not simpler.has_dual or not simpler.precision.penalty.is_entrywise:
        return None
    return simpler if simpler.links.is_entrywise or groups.covers(simpler.links) else None


def iterates(
    job: Job, start: Iterate[ModelPoint], methods: Callable[[Target], Iterable[Method]]
) -> Iterator[Iterate[ModelPoint]]:
    """The optimum of the relaxation by those ``methods``, with its bound, if it is feasible."""
    warm, run, model = job.warm, job.run, job.target.model
    if warm.relaxation_has_missed or (simpler := _relaxation_of(job.target)) is None:
        return
    inner = replace(job.on(simpler), run=run.aside(run.tol / 2, min(run.max_iter, MAX_ITER)))
    try:
        require_optimum(simpler)
        values = keyed(model.matrices(start.point.x)) if start.hint.prices else None
        proof = conclude(inner, methods(inner.target), inner.target.start(values)).proof
    except Refusal:  # It may be the other constraints that give the model an optimum.
        return
    if proof.dual is None or proof.gap == np.inf:
        return
    scaled, constant = model.groups[0].weight * proof.lower_bound, model.form.d
    bound = Bound(
        scaled + constant - 2 * EPS * (abs(scaled) + abs(constant)), (Witness.of(proof.dual),)
    )
    found = job.target.own(Iterate(proof.point, Hint(bound=bound)))
    if found is not None and not found.point.broken().any():
        yield found
    warm.relaxation_has_missed = True  # Further along a path, it would miss them too.


def _relaxed(problem: Posed, model: Model) -> Posed | None:
    """``problem`` with the written terms of ``model``, or ``None`` if those have other costs."""
    (group,) = model.groups
    share = 1.0 if group.weight == 1 else (1 - 2 * EPS) / group.weight  # Never rounded up.
    if share != 1:
        problem = Posed.replace(problem, mu=share * problem.mu, lam=share * problem.lam)
    is_written = np.array([bool(source.parts) for source in model.sources], bool)
    if (entries := _Entries.of(model, is_written[model.form.source])) is None:
        return None
    of_A, links = problem.precision.penalty, problem.links
    try:
        if not problem.precision.is_fixed:
            places = group.of_A.start + triangle(problem.q)[3]
            of_A = entries.added_to(of_A, places, share, is_precision=True)
        places = np.r_[group.of_T].reshape(problem.q, problem.p).astype(np.intp)
        links = entries.added_to(links, places, share, is_precision=False)
    except Refusal:  # The bounds cross, which the model's own route will prove.
        return None
    precision = replace(problem.precision, penalty=of_A)
    settings = replace(problem.settings, added=None, links=links, precision=precision)
    return problem.posed(settings=settings)


class _Entries(NamedTuple):
    """The ℓ1 weight and the bounds of each column, in the user's units."""

    weights: Array
    lower: Array
    upper: Array

    @classmethod
    def of(cls, model: Model, among: Mask) -> "_Entries | None":
        """Those from the cones ``among`` these, or ``None`` if they have any other cost."""
        form, cones, count = model.form, model.form.cones, len(model.columns)
        is_single = among & (cones.size == 1) & (form.lengths[cones.starts] == 1)
        rows = cones.starts[is_single]
        column = form.M.indices[form.M.indptr[rows]]
        entry = form.M.data[form.M.indptr[rows]] / model.columns[column]
        kind, b = cones.kind[is_single], form.b[rows]
        is_l1 = (kind == NORM) & (b == 0) & (column < model.width)
        if np.count_nonzero(is_l1) < np.count_nonzero(cones.is_cost & among):
            return None
        costs = cones.weight[is_single] * np.abs(entry)
        weights = np.bincount(column[is_l1], costs[is_l1], count).astype(float)
        lower, upper = np.full(count, -np.inf), np.full(count, np.inf)
        for side, ends, tighter in ((entry > 0, upper, np.minimum), (entry < 0, lower, np.maximum)):
            at = (kind == ZERO) | ((kind == NONNEGATIVE) & side)
            tighter.at(ends, column[at], b[at] / entry[at] + 0.0)
        return cls(weights, lower, upper)

    def added_to(self, total: Total, places: Indices, share: float, is_precision: bool) -> Total:
        """``total`` of the matrix in the columns ``places``, with this ``share`` of the weights."""
        weights, lower, upper = share * self.weights[places], self.lower[places], self.upper[places]
        if is_precision:  # Each entry off the diagonal stands in the matrix twice.
            weights /= 2 - np.eye(len(weights))
            np.fill_diagonal(lower, -np.inf)
            np.fill_diagonal(upper, np.inf)
        if np.isfinite(lower).any() or np.isfinite(upper).any():
            return total.with_term(Entrywise(weights, (lower, upper)))
        return total.with_term(Entrywise(weights)) if weights.any() else total
