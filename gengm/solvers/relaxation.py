"""A model's built-in penalties, with those of its own terms that act on single entries.

The built-in solvers and the closed-form certificate take that problem. If all that it leaves out is
constraints, its lower bound holds for the model too, and its optimum is the model's if it meets
them.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.certificate.witness import Bound, Hint, Witness
from gengm.compiled.compilation import own_pieces
from gengm.compiled.model import Cache, ModelPoint
from gengm.compiled.piece import Piece, Unknown
from gengm.numerics.projections import NONNEGATIVE, NORM, ZERO
from gengm.penalties.entrywise import Entrywise
from gengm.posed import Point, Posed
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
    problem = target.problem
    if not isinstance(target, Compiled) or not isinstance(problem, Posed) or target.is_auxiliary:
        return None
    if problem.added is None or problem.added.stands_alone:
        return None
    simpler = _relaxed(problem, target.cache)
    if simpler is None or not simpler.has_dual or not simpler.precision.penalty.is_entrywise:
        return None
    return simpler if simpler.links.is_entrywise or groups.covers(simpler.links) else None


def iterates(
    job: Job, start: Iterate[ModelPoint], methods: Callable[[Target], Iterable[Method]]
) -> Iterator[Iterate[Point]]:
    """The optimum of the relaxation by those ``methods``, with its bound, if it has one."""
    warm, run = job.warm, job.run
    if warm.relaxation_has_missed or (simpler := _relaxation_of(job.target)) is None:
        return
    inner = replace(job.on(simpler), run=run.aside(run.tol / 2, min(run.max_iter, MAX_ITER)))
    try:
        require_optimum(simpler)
        first = inner.target.start(start.point.matrices() if start.hint.prices else None)
        proof = conclude(inner, methods(inner.target), first).proof
    except Refusal:  # It may be the other constraints that give the model an optimum.
        return
    if proof.dual is not None and proof.gap < np.inf:
        yield Iterate(proof.point, Hint(bound=Bound(proof.lower_bound, (Witness.of(proof.dual),))))
        warm.relaxation_has_missed = True  # Further along a path, it would miss them too.


def _relaxed(problem: Posed, cache: Cache) -> Posed | None:
    """The relaxation, or ``None`` if ``problem`` has other costs."""
    totals = {"A": problem.precision.penalty, "T": problem.links}
    for piece in own_pieces(problem, cache):
        if (terms := _entrywise(piece)) is None:
            return None
        try:
            totals |= {key: totals[key].with_term(term) for key, term in terms.items()}
        except Refusal:  # The bounds cross, which the model's own route will prove.
            return None
    precision = replace(problem.precision, penalty=totals["A"])
    settings = replace(problem.settings, added=None, links=totals["T"], precision=precision)
    return problem.posed(settings=settings)


def _entrywise(piece: Piece) -> dict[str, Entrywise] | None:
    """The piece's term on "A" and on "T", or ``None`` if it has a cost that those lack."""
    form, cones = piece.form, piece.form.cones
    is_single = (cones.size == 1) & (form.lengths[cones.starts] == 1)
    rows = cones.starts[is_single]
    column, entry = form.M.indices[form.M.indptr[rows]], form.M.data[form.M.indptr[rows]]
    kind, b = cones.kind[is_single], form.b[rows]
    is_l1 = (kind == NORM) & (b == 0)
    costs = cones.weight[is_single] * np.abs(entry)
    weights = np.bincount(column[is_l1], costs[is_l1], len(form.c)).astype(float)
    lower, upper = np.full(len(form.c), -np.inf), np.full(len(form.c), np.inf)
    for side, ends, tighter in ((entry > 0, upper, np.minimum), (entry < 0, lower, np.maximum)):
        at = (kind == ZERO) | ((kind == NONNEGATIVE) & side)
        tighter.at(ends, column[at], b[at] / entry[at] + 0.0)
    terms, first, is_ours = {}, 0, np.zeros(len(form.c), bool)
    for unknown in piece.unknowns:
        at, first = first + unknown.places, first + unknown.size
        if unknown.variable is None:
            is_ours[at] = True
            if (term := _term(unknown, weights[at], lower[at], upper[at])) is not None:
                terms[unknown.key[0]] = term
    has_other_costs = np.count_nonzero(is_l1 & is_ours[column]) < cones.is_cost.sum()
    return None if has_other_costs or form.c.any() or form.d else terms


def _term(unknown: Unknown, weights: Array, lower: Array, upper: Array) -> Entrywise | None:
    if unknown.key[0] == "A":  # Each entry off the diagonal stands in the matrix twice.
        weights /= 2 - np.eye(len(weights))
        np.fill_diagonal(lower, -np.inf)
        np.fill_diagonal(upper, np.inf)
    if np.isfinite(lower).any() or np.isfinite(upper).any():
        return Entrywise(weights, (lower, upper))
    return Entrywise(weights) if weights.any() else None
