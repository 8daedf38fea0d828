"""From weighted problems and compiled pieces to one equilibrated `Model`."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from gengm._support.types import Array, Indices
from gengm.compiled.equilibration import equilibrate
from gengm.compiled.model import Cache, Group, Model, Scaled
from gengm.compiled.piece import Piece, Unknown
from gengm.numerics.cones import triangle
from gengm.numerics.form import Form
from gengm.numerics.linalg import scales
from gengm.posed import Posed


def assemble(
    groups: Sequence[tuple[Posed, float]],
    pieces: Sequence[Piece],
    likelihood: bool,
    cache: Cache,
    response_scales: Sequence[Array] | None = None,
) -> Model:
    """The model. Each group's responses may have other ``response_scales`` than the data's."""
    problems = [problem for problem, _ in groups]
    unknowns = _unknowns(problems, pieces)
    spans, columns, count = _layout(unknowns, pieces)
    numbered = [
        replace(piece.form, source=np.full(len(piece.form.source), k))
        for k, piece in enumerate(pieces)
    ]
    form, linear = Form.summed(numbered, columns, count), _linear_costs(pieces, columns, count)
    constants = np.array([piece.form.d for piece in pieces], float)

    # A known precision has no columns: its value goes into the constants.
    is_known, known = np.zeros(count, bool), np.zeros(count)
    for k, problem in enumerate(problems):
        if problem.known_precision is not None:
            is_known[spans["A", k]] = True
            known[spans["A", k]] = problem.known_precision[triangle(problem.q)[:2]]
    if is_known.any():
        form, constants = form.given(is_known, known), constants + linear @ known
        linear = linear[:, np.flatnonzero(~is_known)]
    before = np.cumsum(np.append(0, ~is_known)).tolist()
    spans = {key: slice(before[at.start], before[at.stop]) for key, at in spans.items()}

    if response_scales is None:
        response_scales = [problem.data.y_scale for problem in problems]
    units = np.concatenate(list(map(_units, problems, response_scales)))
    cache.scaled, form = _equilibrated(form, units, cache.scaled)
    return Model(
        tuple(Group(*pair, spans["A", k], spans["T", k]) for k, pair in enumerate(groups)),
        form,
        cache.scaled.scaling.columns,
        cache.scaled.scaling.unit,
        tuple((u, spans[u.key]) for u in unknowns if spans[u.key].stop > spans[u.key].start),
        tuple(piece.source for piece in pieces),
        linear,
        constants,
        cache.scaled.scaling.factor,
        likelihood,
    )


def _unknowns(problems: Sequence[Posed], pieces: Sequence[Piece]) -> list[Unknown]:
    """Each group's two matrices, and then each of the user's variables once."""
    unknowns = []
    for k, problem in enumerate(problems):
        unknowns += [Unknown.precision(problem.q, k), Unknown.links(problem.q, problem.p, k)]
    unknowns += [u for piece in pieces for u in piece.unknowns if u.variable is not None]
    return list({unknown.key: unknown for unknown in unknowns}.values())


def _layout(
    unknowns: Sequence[Unknown], pieces: Sequence[Piece]
) -> tuple[dict[Hashable, slice], list[Indices], int]:
    """The columns of each unknown and of each piece, and their number. A piece's own come last."""
    spans, columns, count = {}, [], 0
    for unknown in unknowns:
        spans[unknown.key] = slice(count, count + unknown.size)
        count += unknown.size
    for piece in pieces:
        named = [np.r_[spans[unknown.key]] for unknown in piece.unknowns]
        own = len(piece.form.c) - sum(map(len, named))
        columns.append(np.concatenate([*named, np.arange(count, count + own)]))
        count += own
    return spans, columns, count


def _linear_costs(pieces: Sequence[Piece], columns: list[Indices], count: int) -> sparse.csr_array:
    """A row for each piece, which has these ``columns`` of ``count``."""
    values = np.concatenate([np.zeros(0), *(piece.form.c for piece in pieces)])
    places = np.concatenate([np.arange(0), *columns])
    ends = np.cumsum([0, *map(len, columns)])
    costs = sparse.csr_array((values, places, ends), (len(pieces), count))
    costs.eliminate_zeros()
    return costs


def _units(problem: Posed, y: Array) -> Array:
    """The size of each entry of a group's matrices, where its responses have the scales ``y``."""
    if problem.precision.is_fixed:
        y = problem.precision.link_unit(problem.data)
    of_T = 1 / np.outer(y, scales(problem.curvature(problem.prior_scale))).ravel()
    if problem.precision.is_fixed:
        return of_T
    return np.concatenate([1 / np.outer(y, y)[triangle(problem.q)[:2]], of_T])


def _equilibrated(form: Form, units: Array, last: Scaled | None) -> tuple[Scaled, Form]:
    """If the matrix is the ``last`` one, so is the scaled one, and solvers can keep its factors."""

    def key(form: Form, units: Array) -> tuple[ArrayLike, ...]:
        M, cones = form.M, form.cones
        return M.shape, units, M.data, M.indices, M.indptr, cones.kind, cones.size

    if last is not None and all(map(np.array_equal, key(last.form, last.units), key(form, units))):
        return last, last.scaling.apply(form, last.M)
    scaling = equilibrate(form, units)
    scaled = scaling.apply(form)
    return Scaled(form, units, scaling, scaled.M), scaled
