"""A likelihood that was found in a cost, as the smooth part of a problem.

It takes over the linear costs on its own matrices as its second moments. Where those give a
response no variance, it gets one of a suitable size, which a linear cost takes back.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from gengm._support.errors import Refusal
from gengm._support.types import Array, Mask
from gengm.compiled.equilibration import equilibrate
from gengm.compiled.model import Group
from gengm.compiled.piece import LogDet
from gengm.data.moments import Data, from_moments
from gengm.numerics.cones import Cones, triangle
from gengm.numerics.form import Form
from gengm.numerics.normal import power_of_two
from gengm.numerics.projections import NORM, SEMIDEFINITE, ZERO
from gengm.posed import Posed

# No data have a larger correlation, and beside one the variances would lose their digits.
MOST_CORRELATION = 2.0


class Placed(NamedTuple):
    """A likelihood, the number of its ``source``, and the columns of its two matrices."""

    block: LogDet
    source: int
    of_A: slice
    of_T: slice


def absorbed(
    form: Form, blocks: Sequence[Placed], earlier: Sequence[Posed], known: Array
) -> tuple[list[Group], Array]:
    """The group of each of ``blocks``, and the linear costs that are left.

    An ``earlier`` problem with the same moments is used again, so that solvers keep their state.
    ``known`` has the units of the columns that data give one, and NaN for the rest.
    """
    groups, c = [], form.c.copy()
    is_norm = (form.cones.kind == NORM)[form.cones.of_row] & (form.b == 0)
    charged = form.sizes.T @ (is_norm * form.cones.weight[form.cones.of_row])
    units = cache(partial(_units_by_form, form, blocks))
    for placed in blocks:
        block, source, of_A, of_T = placed
        q, weight = len(block.A.places), block.weight
        i, j, _, places = triangle(q)
        in_cost = weight * (2 - np.eye(q))  # An entry off the diagonal stands in the matrix twice.
        joint = block.factor @ block.factor.T
        wanted = joint[:q, :q] + c[of_A][places] / in_cost
        Syy = _as_covariance(wanted, partial(_variances, form, charged, known, placed, units))
        c[of_A] = (in_cost * (wanted - Syy))[i, j]
        data, c[of_T] = _data(Syy, joint[:q, q:], joint[q:, q:], c[of_T], weight)
        same = (problem for problem in earlier if _has_moments_of(problem.rows, data))
        groups.append(Group(next(same, None) or Posed.smooth(data), weight, of_A, of_T, source))
    return groups, c


def _as_covariance(wanted: Array, variances: Callable[[], Array]) -> Array:
    """The entries of ``wanted`` that data could have, with these ``variances`` for any it lacks."""
    Syy, own = wanted.copy(), wanted.diagonal()
    if not (has_variance := own > 0).all():
        np.fill_diagonal(Syy, np.where(has_variance, own, variances()))
    Syy[Syy**2 > MOST_CORRELATION**2 * np.outer(Syy.diagonal(), Syy.diagonal())] = 0.0
    return Syy


def _variances(
    form: Form, charged: Array, known: Array, placed: Placed, units: Callable[[], Array]
) -> Array:
    """Powers of two of about the size that the diagonal of A⁻¹ will have."""
    diagonal = placed.of_A.start + triangle(len(placed.block.A.places))[3].diagonal()
    variances = _variances_by_cost(form, charged, known, diagonal, placed.block.weight)
    if not np.isfinite(variances).all():
        variances = np.where(np.isfinite(variances), variances, 1 / units()[diagonal])
    return power_of_two(variances)


def with_rank_one(form: Form, group: Group) -> tuple[Form, float]:
    """``form`` in which the group's A is its Laplacian plus vvᵀ, and the constant that this adds.

    The v that a user wrote suits standardised data. In other units it would drown the Laplacian, or
    be lost beside it. This one has the size of the degrees.
    """
    degrees = group.problem.data.y_scale**-2
    v = power_of_two(degrees / np.sqrt(degrees.sum()))
    ties, b = form.M[:, np.r_[group.of_A]].tocoo(), form.b.copy()
    i, j = triangle(len(v))[:2]
    b[ties.row] += ties.data * (v[i] * v[j])[ties.col]
    constant = 2 * group.weight * math.log(math.fsum(v))
    return replace(form, b=b, d=form.d + constant), constant


def _data(Syy: Array, Syx: Array, Sxx: Array, cost: Array, weight: float) -> tuple[Data, Array]:
    """The moments, with the ``cost`` on the links if data could have those, and the cost left."""
    if not len(Sxx):
        return from_moments(Syy, None, None), cost
    with suppress(Refusal):
        return from_moments(Syy, Syx + cost.reshape(Syx.shape) / (2 * weight), Sxx), 0 * cost
    return from_moments(Syy, 0 * Syx, Sxx), cost + 2 * weight * Syx.ravel()


def _has_moments_of(old: Data, new: Data) -> bool:
    return all(map(np.array_equal, old.moments or (), new.moments or ()))


def _variances_by_cost(
    form: Form, charged: Array, known: Array, diagonal: Array, weight: float
) -> Array:
    """The least cost of raising each entry of a ``diagonal`` that equalities tie to other columns.

    For ``⟨S, V⟩ − logdet V`` that is about S's own diagonal. It is infinite where nothing tells.
    """
    is_equality = (form.cones.kind == ZERO)[form.cones.of_row]
    ties = form.M[:, diagonal].tocoo()
    rows, which, own = (v[is_equality[ties.row]] for v in (ties.row, ties.col, ties.data))
    entries = form.M[rows].tocoo()
    rise = np.where(np.isin(entries.col, diagonal), 0.0, -entries.data / own[entries.row])
    in_all = np.bincount(entries.col, np.abs(rise), len(form.c))[entries.col]
    costs = np.sign(rise) * form.c[entries.col] + charged[entries.col]
    # A group's own likelihood keeps each of its entries from rising far beyond its unit.
    costs += np.where(rise > 0, np.nan_to_num(weight / known[entries.col]), 0.0)
    is_paid = (rise != 0) & (costs > 0)
    variances = np.full(len(diagonal), np.inf)
    prices = costs[is_paid] / (weight * in_all[is_paid])
    np.minimum.at(variances, which[entries.row[is_paid]], prices)
    constants = form.b[rows] / own  # The entry has this much for nothing.
    np.minimum.at(variances, which[constants > 0], 1 / constants[constants > 0])
    return variances


def _units_by_form(form: Form, blocks: Sequence[Placed]) -> Array:
    """The columns' units as the form alone suggests them, with each precision scaled as one."""
    count, matrices = len(form.c), []
    for block, _, of_A, _ in blocks:
        cones = Cones.of(SEMIDEFINITE, [block.A.size], height=len(block.A.places))
        matrices.append(Form.on_entries(count, np.r_[of_A], 1.0, 0.0, cones))
    weight = max(placed.block.weight for placed in blocks)
    scaling = equilibrate(form.plus(*matrices), np.full(count, np.nan), weight)
    return scaling.columns * scaling.unit


def with_units_by_ties(form: Form, units: Array, is_tied: Mask) -> Array:
    """``units``, where a column that lacks one gets the longest move that the tied ones allow."""
    ties = form.M[:, np.flatnonzero(is_tied)].tocoo()
    is_tie = (form.cones.kind == ZERO)[form.cones.of_row[ties.row]]
    allowed = (np.abs(ties.data) * units[is_tied][ties.col])[is_tie]
    entries, longest = form.sizes[ties.row[is_tie]].tocoo(), np.full(len(units), np.nan)
    np.fmin.at(longest, entries.col, allowed[entries.row] / entries.data)
    return np.where(np.isnan(units), longest, units)
