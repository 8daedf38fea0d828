"""A penalty that is a sum over entries, and how to find one in a compiled model."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gengm._support.types import Array, Indices, Mask
from gengm.compiled.model import Model
from gengm.numerics.cones import triangle
from gengm.numerics.projections import NONNEGATIVE, NORM, SQUARE, ZERO
from gengm.solvers.entries.prox import ACROSS, DOWN, FUSION, RIDGE, UP


class Costs(NamedTuple):
    """What an entry costs, where b has its value in each group. Each entry has a row.

        Σ_k (up·b⁺ + down·b⁻ + ridge·b²) + across·‖b‖ + Σ_r fusion·|b_k − b_l|

    Row r of ``pairs`` has the groups k and l. An infinite rate forbids that sign. The five kinds of
    weight share one ``table``, so that those of an entry lie together in memory.
    """

    table: Array
    pairs: Indices

    @classmethod
    def of(
        cls, up: Array, down: Array, ridge: Array, across: Array, fusion: Array, pairs: Indices
    ) -> "Costs":
        """The first three have a column for each group, and ``fusion`` one for each pair."""
        table = np.zeros((len(up), FUSION + 1, max(up.shape[1], len(pairs))))
        for kind, weights in (UP, up), (DOWN, down), (RIDGE, ridge), (FUSION, fusion):
            table[:, kind, : weights.shape[1]] = weights
        table[:, ACROSS, 0] = across
        return cls(table, np.ascontiguousarray(pairs, np.intp).reshape(-1, 2))


@dataclass(frozen=True, eq=False)
class Entries:
    """Minimise ``Σ_k weights·(⟨S, A⟩ − logdet A)`` and the ``costs`` of the upper triangles.

    ``S`` has a matrix for each group. ``place`` (q, q) gives each entry's row of ``costs``.
    """

    S: Array
    weights: Array
    costs: Costs
    place: Indices


class Fusions(NamedTuple):
    """The ``rows`` of a form that fuse, each a multiple of the difference of one ``pair``."""

    rows: Indices
    entry: Indices
    pair: Indices
    multiple: Array


def of_model(model: Model) -> tuple[Entries, Fusions] | None:
    """The model in the user's units, if it has only precisions and each cone is on one entry."""
    groups, form, cones = model.likelihoods, model.form, model.form.cones
    if not groups or len(model.columns) != model.width:
        return None
    q = groups[0].problem.q
    if any(g.problem.p or g.problem.q != q or g.problem.precision.is_fixed for g in groups):
        return None
    if (
        not np.isin(cones.kind, (ZERO, NONNEGATIVE, NORM, SQUARE)).all()
        or form.lengths.max(initial=0) > 2
    ):
        return None
    if form.b[(cones.kind != SQUARE)[cones.of_row]].any() or not form.lengths.all():
        return None
    count, size = len(groups), q * (q + 1) // 2
    first = form.M.indptr[:-1]
    last = form.M.indptr[1:] - 1
    group, entry = np.divmod(form.M.indices, size)
    slope = -form.M.data / model.columns[form.M.indices]  # Of the row, in the user's own entry.
    if (entry != entry[first[cones.starts]][cones.of_row].repeat(form.lengths)).any():
        return None

    is_alone = (cones.size == 1) & (form.lengths[cones.starts] == 1)
    is_pair = (cones.size == 1) & ~is_alone
    is_across = cones.size > 1
    if (cones.kind[~is_alone] != NORM).any() or (is_pair.any() and is_across.any()):
        return None
    rows = cones.starts[is_pair]
    if (slope[first[rows]] != -slope[last[rows]]).any():
        return None
    across = _across(model, is_across, group, slope)
    if across is None:
        return None

    up, down, ridge, linear = _of_single_entries(model, is_alone, slope)
    low, high = (
        np.minimum(group[first[rows]], group[last[rows]]),
        np.maximum(group[first[rows]], group[last[rows]]),
    )
    codes, pair = np.unique(low * count + high, return_inverse=True)
    multiple = np.where(group[first[rows]] == low, 1, -1) * slope[first[rows]]
    fusion = np.zeros((size, len(codes)))
    np.add.at(fusion, (entry[first[rows]], pair), cones.weight[is_pair] * np.abs(multiple))

    # The diagonal is positive, so its ℓ1 weights are linear costs. Those all join the moments.
    place, weights = triangle(q).place, np.array([g.weight for g in groups])
    diagonal = place.diagonal()
    linear[diagonal] += up[diagonal]
    up[diagonal] = down[diagonal] = 0.0
    S = np.array([g.problem.data.Syy for g in groups])
    if linear.any():
        S += (linear / weights).T[:, place] / (2 - np.eye(q))
    if not np.isfinite(S).all():
        return None
    costs = Costs.of(up, down, ridge, across, fusion, np.column_stack(np.divmod(codes, count)))
    return Entries(S, weights, costs, place), Fusions(rows, entry[first[rows]], pair, multiple)


def _across(model: Model, chosen: Mask, group: Indices, slope: Array) -> Array | None:
    """Each entry's weight on its norm across all groups, if the ``chosen`` cones are such norms."""
    form, cones, count = model.form, model.form.cones, len(model.likelihoods)
    size = model.width // count
    rows = np.flatnonzero(chosen[cones.of_row])
    if (cones.size[chosen] != count).any() or (form.lengths[rows] != 1).any():
        return None
    at = form.M.indptr[rows].reshape(-1, count)
    has_each_group = (np.sort(group[at], axis=1) == np.arange(count)).all()
    if not has_each_group or (np.abs(slope[at]) != np.abs(slope[at[:, :1]])).any():
        return None
    weights = cones.weight[chosen] * np.abs(slope[at[:, 0]])
    return np.bincount(form.M.indices[at[:, 0]] % size, weights, size).astype(float)


def _of_single_entries(model: Model, chosen: Mask, slope: Array) -> list[Array]:
    """The two rates, the ridge and the linear cost of the ``chosen`` cones, by entry and group."""
    form, cones = model.form, model.form.cones
    rows = cones.starts[chosen]
    column, own = form.M.indices[form.M.indptr[rows]], slope[form.M.indptr[rows]]
    kind, weight = cones.kind[chosen], cones.weight[chosen]

    def summed(of_kind: int, values: Array) -> Array:
        return np.bincount(column, np.where(kind == of_kind, values, 0.0), model.width).astype(
            float
        )

    up = summed(NORM, weight * np.abs(own))
    down = up.copy()
    up[column[(kind == ZERO) | ((kind == NONNEGATIVE) & (own < 0))]] = np.inf
    down[column[(kind == ZERO) | ((kind == NONNEGATIVE) & (own > 0))]] = np.inf
    ridge = summed(SQUARE, weight * own**2)
    linear = form.c / model.columns + summed(SQUARE, 2 * weight * own * form.b[rows])
    count = len(model.likelihoods)
    return [np.ascontiguousarray(v.reshape(count, -1).T) for v in (up, down, ridge, linear)]
