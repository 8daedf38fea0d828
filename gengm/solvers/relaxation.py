"""A model's built-in penalties, with those of its own terms that act on single entries.

The built-in solvers and the closed-form certificate take that problem. If all that it leaves out is
constraints, its lower bound holds for the model too, and its optimum is the model's if it meets
them.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from gengm._support.errors import Refusal
from gengm.compiled.compilation import own_pieces
from gengm.compiled.piece import Piece, Unknown
from gengm.numerics.projections import NONNEGATIVE, NORM, ZERO
from gengm.penalties.entrywise import Entrywise
from gengm.posed import Posed


def relaxed(problem: Posed, memory: dict[Any, Any]) -> Posed | None:
    """That problem, or ``None`` if ``problem`` has other costs."""
    if problem.added is None or problem.added.stands_alone:
        return None
    totals = {"A": problem.precision.penalty, "T": problem.links}
    for piece in own_pieces(problem, memory):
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
    form, cones, first = piece.form, piece.form.cones, piece.form.cones.starts
    single = (cones.size == 1) & (form.lengths[first] == 1)
    column, entry = (
        values[form.M.indptr[first[single]]] for values in (form.M.indices, form.M.data)
    )
    kind, b = cones.kind[single], form.b[first[single]]
    weights, lower, upper = (np.full(len(form.c), start) for start in (0.0, -np.inf, np.inf))
    np.add.at(weights, column, (kind == NORM) * (b == 0) * cones.weight[single] * np.abs(entry))
    for side, ends, clip in ((entry > 0, upper, np.minimum), (entry < 0, lower, np.maximum)):
        at = (kind == ZERO) | ((kind == NONNEGATIVE) & side)
        clip.at(ends, column[at], b[at] / entry[at] + 0.0)
    terms, start, taken = {}, 0, np.zeros(len(form.c), bool)
    for unknown in piece.unknowns:
        at, start = start + unknown.places, start + unknown.size
        if unknown.variable is None:
            taken[at] = True
            if (term := _term(unknown, weights[at], lower[at], upper[at])) is not None:
                terms[unknown.key[0]] = term
    counted = np.count_nonzero((kind == NORM) & (b == 0) & taken[column])
    return None if form.c.any() or form.d or counted < cones.is_cost.sum() else terms


def _term(unknown: Unknown, weights: Any, lower: Any, upper: Any) -> Entrywise | None:
    if unknown.key[0] == "A":  # Each entry off the diagonal stands in the matrix twice.
        weights /= 2 - np.eye(len(weights))
        np.fill_diagonal(lower, -np.inf)
        np.fill_diagonal(upper, np.inf)
    bounded = np.isfinite(lower).any() or np.isfinite(upper).any()
    return (
        Entrywise(weights, (lower, upper) if bounded else None)
        if bounded or weights.any()
        else None
    )
