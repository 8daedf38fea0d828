"""From weighted problems and compiled pieces to one equilibrated `Model`."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from gengm._support.types import Array, Indices
from gengm.compiled.blocks import Placed, absorbed, with_rank_one, with_units_by_ties
from gengm.compiled.equilibration import equilibrate
from gengm.compiled.model import Cache, Group, Model, Scaled
from gengm.compiled.piece import LogDet, Piece, Unknown
from gengm.numerics.cones import triangle
from gengm.numerics.form import Form
from gengm.numerics.linalg import scales
from gengm.numerics.projections import SEMIDEFINITE
from gengm.posed import Posed


class Shown(NamedTuple):
    """The user's own groups: ``problems`` and their ``weights``, which may be zero.

    Tolerances are shares of ``objective_unit``. If that is ``None``, the form gives a unit.
    """

    problems: Sequence[Posed]
    weights: Sequence[float]
    objective_unit: float | None
    objective_factor: float


def assemble(
    shown: Shown,
    pieces: Sequence[Piece],
    cache: Cache,
    response_scales: Sequence[Array] | None = None,
) -> Model:
    """The model. Each group's responses may have other ``response_scales`` than the data's."""
    found = [(k, block) for k, piece in enumerate(pieces) for block in piece.likelihoods]
    pieces = [_without_implied(piece, [block.A for _, block in found]) for piece in pieces]
    unknowns = _unknowns([block for _, block in found], shown.problems, pieces)
    spans, columns, count = _layout(unknowns, pieces)
    numbered = [
        replace(piece.form, source=np.full(len(piece.form.source), k))
        for k, piece in enumerate(pieces)
    ]
    form, linear = Form.summed(numbered, columns, count), _linear_costs(pieces, columns, count)
    constants = np.array([piece.form.d for piece in pieces], float)

    # A known precision has no columns: its value goes into the constants.
    is_known, known = np.zeros(count, bool), np.zeros(count)
    for k, problem in enumerate(shown.problems):
        if problem.known_precision is not None:
            is_known[spans["A", k]] = True
            known[spans["A", k]] = problem.known_precision[triangle(problem.q)[:2]]
    if is_known.any():
        form, constants = form.given(is_known, known), constants + linear @ known
        linear = linear[:, np.flatnonzero(~is_known)]
    before = np.cumsum(np.append(0, ~is_known))
    spans = {key: slice(before.item(at.start), before.item(at.stop)) for key, at in spans.items()}

    blocks = [Placed(block, k, spans[block.A.key], spans[block.T.key]) for k, block in found]
    pairs = enumerate(zip(shown.problems, shown.weights, strict=True))
    own = [Group(*pair, spans["A", k], spans["T", k]) for k, pair in pairs]
    groups = list[Group]()
    if blocks:
        groups, c = absorbed(form, blocks, cache.smooth, _units_of(own, len(form.c)))
        cache.smooth = [group.problem for group in groups]
        # What a likelihood took over still counts for the sources that it came from.
        linear, form = _less(linear, form.c - c, groups), replace(form, c=c)
    for group, (source, block) in zip(groups, found, strict=True):
        if block.is_laplacian:
            form, constant = with_rank_one(form, group)
            constants[source] += constant
    groups += own

    units = _units_of(groups, len(form.c), response_scales)
    is_tied = np.zeros(len(units), bool)
    for unknown in (unknown for _, block in found for unknown in (block.A, block.T)):
        is_tied[spans[unknown.key]] = unknown.variable is None
    if is_tied.any():
        units = with_units_by_ties(form, units, is_tied)
    cache.scaled, form = _equilibrated(form, units, shown, cache.scaled)
    scaling = cache.scaled.scaling
    return Model(
        tuple(groups),
        form,
        scaling.columns,
        scaling.unit,
        tuple((u, spans[u.key]) for u in unknowns if spans[u.key].stop > spans[u.key].start),
        tuple(piece.source for piece in pieces),
        linear,
        constants,
        scaling.steps,
        shown.objective_unit or scaling.objective_unit,
        shown.objective_factor,
        found=len(found),
    )


def _without_implied(piece: Piece, precisions: Sequence[Unknown]) -> Piece:
    """``piece`` with no rows, if it only says that one of these ``precisions`` is semidefinite."""
    form, keys = piece.form, [unknown.key for unknown in piece.unknowns]
    if len(keys) != 1 or not any(keys[0] is unknown.key for unknown in precisions):
        return piece
    factor = triangle(len(piece.unknowns[0].places))[2]
    if form.cones.kind.tolist() != [SEMIDEFINITE] or form.M.shape != (len(factor),) * 2:
        return piece
    is_itself = form.M.nnz == len(factor) and np.allclose(-form.M.diagonal(), factor, 1e-15, 0)
    return (
        replace(piece, form=form.take(np.zeros(1, bool)))
        if is_itself and not form.b.any()
        else piece
    )


def _unknowns(
    found: Sequence[LogDet], problems: Sequence[Posed], pieces: Sequence[Piece]
) -> list[Unknown]:
    """Each likelihood's two matrices, then each group's, and then every other unknown once."""
    unknowns = [unknown for block in found for unknown in (block.A, block.T)]
    for k, problem in enumerate(problems):
        unknowns += [Unknown.precision(problem.q, k), Unknown.links(problem.q, problem.p, k)]
    by_key = dict[Hashable, Unknown]()
    for unknown in [*unknowns, *(unknown for piece in pieces for unknown in piece.unknowns)]:
        by_key.setdefault(unknown.key, unknown)
    return list(by_key.values())


def _layout(
    unknowns: Sequence[Unknown], pieces: Sequence[Piece]
) -> tuple[dict[Hashable, slice], list[Indices], int]:
    """The columns of each unknown and of each piece, and their number. A piece's own come last."""
    spans, columns, count = {}, [], 0
    for unknown in unknowns:
        spans[unknown.key] = slice(count, count + unknown.size)
        count += unknown.size
    by_key = {unknown.key: unknown for unknown in unknowns}
    for piece in pieces:
        named = [spans[own.key].start + _order(own, by_key[own.key]) for own in piece.unknowns]
        own = len(piece.form.c) - sum(map(len, named))
        columns.append(np.concatenate([*named, np.arange(count, count + own)]))
        count += own
    return spans, columns, count


def _order(own: Unknown, in_model: Unknown) -> Indices:
    """Where a piece's ``own`` entries stand in the model, which may hold a variable transposed."""
    order = np.arange(own.size)
    if not np.array_equal(own.places, in_model.places):
        order[own.places] = in_model.places
    return order


def _less(linear: sparse.csr_array, taken: Array, groups: Sequence[Group]) -> sparse.csr_array:
    """``linear``, less what each group has ``taken`` on its columns, in the row of its source."""
    columns = np.arange(groups[-1].of_T.stop)
    sizes = [group.of_T.stop - group.of_A.start for group in groups]
    rows = np.repeat([group.source for group in groups], sizes)
    return linear - sparse.csr_array((taken[columns], (rows, columns)), linear.shape)


def _linear_costs(pieces: Sequence[Piece], columns: list[Indices], count: int) -> sparse.csr_array:
    """A row for each piece, which has these ``columns`` of ``count``."""
    values = np.concatenate([np.zeros(0), *(piece.form.c for piece in pieces)])
    places = np.concatenate([np.arange(0), *columns])
    ends = np.cumsum([0, *map(len, columns)])
    costs = sparse.csr_array((values, places, ends), (len(pieces), count))
    costs.eliminate_zeros()
    return costs


def _units_of(
    groups: Sequence[Group], count: int, response_scales: Sequence[Array] | None = None
) -> Array:
    """The unit of each of ``count`` columns, or NaN where it belongs to none of ``groups``."""
    units = np.full(count, np.nan)
    for k, group in enumerate(groups):
        y = group.problem.data.y_scale if response_scales is None else response_scales[k]
        units[group.of_A.start : group.of_T.stop] = _units(group.problem, y)
    return units


def _units(problem: Posed, y: Array) -> Array:
    """The size of each entry of a group's matrices, where its responses have the scales ``y``."""
    if problem.precision.is_fixed:
        y = problem.precision.link_unit(problem.data)
    of_T = 1 / np.outer(y, scales(problem.curvature(problem.prior_scale))).ravel()
    if problem.precision.is_fixed:
        return of_T
    return np.concatenate([1 / np.outer(y, y)[triangle(problem.q)[:2]], of_T])


def _equilibrated(
    form: Form, units: Array, shown: Shown, last: Scaled | None
) -> tuple[Scaled, Form]:
    """If the matrix is the ``last`` one, so is the scaled one, and solvers can keep its factors."""

    def key(form: Form, units: Array) -> tuple[ArrayLike, ...]:
        M, cones = form.M, form.cones
        return M.shape, np.nan_to_num(units), M.data, M.indices, M.indptr, cones.kind, cones.size

    if last is not None and all(map(np.array_equal, key(last.form, last.units), key(form, units))):
        return last, last.scaling.apply(form, last.M)
    scaling = equilibrate(form, units, shown.objective_factor if shown.objective_unit else None)
    scaled = scaling.apply(form)
    return Scaled(form, units, scaling, scaled.M), scaled
