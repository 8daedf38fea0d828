"""A likelihood that was found in a cost, as the smooth part of a problem.

It takes over the linear costs on its own matrices as its second moments. Where those give a
response no variance, it gets one of a suitable size, which a linear cost takes back.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.compiled.equilibration import equilibrate
from gengm.compiled.model import Group
from gengm.compiled.piece import LogDet
from gengm.data.moments import Data, from_moments
from gengm.numerics.cones import Cones, triangle
from gengm.numerics.form import Form
from gengm.numerics.normal import power_of_two
from gengm.numerics.projections import SEMIDEFINITE, ZERO
from gengm.posed import Posed


class Placed(NamedTuple):
    """A likelihood, the number of its ``source``, and the columns of its two matrices."""

    block: LogDet
    source: int
    of_A: slice
    of_T: slice


def absorbed(
    form: Form, blocks: Sequence[Placed], earlier: Sequence[Posed]
) -> tuple[list[Group], Array]:
    """The group of each of ``blocks``, and the costs that are left.

    An ``earlier`` problem with the same moments is used again, so that solvers keep their state.
    """
    groups, c = [], form.c.copy()
    units = cache(partial(_units_by_form, form, blocks))
    for block, source, of_A, of_T in blocks:
        q, weight = len(block.A.places), block.weight
        places = of_A.start + triangle(q)[3]
        joint = block.factor @ block.factor.T
        Syy = joint[:q, :q] + c[places] / (weight * (2 - np.eye(q)))
        c[of_A] = 0.0
        if len(lacking := np.flatnonzero(~(Syy.diagonal() > 0))):
            columns = places.diagonal()[lacking]
            variances = _variances_by_cost(form, places.diagonal(), weight)[lacking]
            if not np.isfinite(variances).all():
                variances = np.where(np.isfinite(variances), variances, 1 / units()[columns])
            variances = power_of_two(variances)
            c[columns] = weight * (Syy[lacking, lacking] - variances)
            Syy[lacking, lacking] = variances
        data, c[of_T] = _data(Syy, joint[:q, q:], joint[q:, q:], c[of_T], weight)
        same = (problem for problem in earlier if _has_moments_of(problem.rows, data))
        groups.append(Group(next(same, None) or Posed.smooth(data), weight, of_A, of_T, source))
    return groups, c


def _data(Syy: Array, Syx: Array, Sxx: Array, cost: Array, weight: float) -> tuple[Data, Array]:
    """The moments, with the ``cost`` on the links if data could have those, and the cost left."""
    if not len(Sxx):
        return from_moments(Syy, None, None), cost
    with suppress(Refusal):
        return from_moments(Syy, Syx + cost.reshape(Syx.shape) / (2 * weight), Sxx), 0 * cost
    return from_moments(Syy, 0 * Syx, Sxx), cost + 2 * weight * Syx.ravel()


def _has_moments_of(old: Data, new: Data) -> bool:
    return all(map(np.array_equal, old.moments or (), new.moments or ()))


def _variances_by_cost(form: Form, diagonal: Array, weight: float) -> Array:
    """The least cost of raising each entry of a ``diagonal`` that equalities tie to other columns.

    For ``⟨S, V⟩ − logdet V`` that is about S's own diagonal. It is infinite where nothing tells.
    """
    is_equality = (form.cones.kind == ZERO)[form.cones.of_row]
    ties = form.M[:, diagonal].tocoo()
    rows, which, own = (v[is_equality[ties.row]] for v in (ties.row, ties.col, ties.data))
    entries = form.M[rows].tocoo()
    rise = np.where(np.isin(entries.col, diagonal), 0.0, -entries.data / own[entries.row])
    in_all = np.bincount(entries.col, np.abs(rise), len(form.c))[entries.col]
    is_paid = rise * form.c[entries.col] > 0
    variances = np.full(len(diagonal), np.inf)
    prices = np.abs(form.c[entries.col[is_paid]]) / (weight * in_all[is_paid])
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
