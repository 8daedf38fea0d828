"""Scale a form's rows and columns so that its entries are near 1, whatever the units.

The logarithms of the factors are fitted to those of the entries by least squares (Curtis and Reid,
1972). A change of units only shifts that fit. The rows of a cone may be scaled only in ways that
map the cone onto itself, so each cone has its own few factors:

- a semidefinite matrix is scaled from both sides, as a covariance is;
- CVXPY writes ``uv ≥ ‖w‖²`` as a second-order cone on ``u + v`` and ``u − v``. It is turned back,
  so that u and v can have their own factors;
- an exponential cone's last row has its own factor, which a shift of the first makes up for.

Factors are powers of two, so linear rows and norms are not rounded.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from gengm._support.types import Array, Indices
from gengm.numerics.cones import Cones, triangle
from gengm.numerics.form import Form
from gengm.numerics.linalg import EPS
from gengm.numerics.normal import (
    column_squares,
    least_squares,
    only_rows,
    power_of_two,
    row_sums,
    scaled,
)
from gengm.numerics.projections import (
    EXPONENTIAL,
    NONNEGATIVE,
    NORM,
    POWER,
    SECOND_ORDER,
    SEMIDEFINITE,
    SQUARE,
    ZERO,
)

FAINT = 1e-3  # The weight of costs and right sides, which only settle what the entries leave open.
FAINTER = 0.02
FIRM = 30.0  # That of a constant in an exponential cone: it is the unit of the exponent.

Rows = TypeVar("Rows", Array, sparse.csr_array)


@dataclass(frozen=True, eq=False)
class Scaling:
    """The new rows are the old times each of ``steps``, and the old x is ``columns`` times the new.

    ``factor`` is that of each cone's first row. In the new x, each column's unit is ``unit``.
    """

    steps: tuple[sparse.csr_array, ...]
    factor: Array
    columns: Array
    unit: Array
    objective_unit: float = 1.0

    def apply(self, form: Form, M: sparse.csr_array | None = None) -> Form:
        """The scaled ``form``. Its matrix is ``M``, if that is known."""
        if not self.steps and (self.columns == 1).all():
            return form
        if M is None:
            M = self._rows(scaled(form.M, columns=self.columns))
            M.eliminate_zeros()
        degree = np.where(form.cones.kind == SQUARE, 2.0, 1.0)
        cones = form.cones.times(self.factor**-degree)
        return replace(form, c=form.c * self.columns, M=M, b=self._rows(form.b), cones=cones)

    def _rows(self, rows: Rows) -> Rows:
        for step in self.steps:
            rows = step @ rows
        return rows


def equilibrate(form: Form, known: Array, objective_unit: float | None = 1.0) -> Scaling:
    """The scaling of ``form``, whose columns have the ``known`` units where those are not NaN.

    If ``objective_unit`` is ``None``, the form gives that too.
    """
    if objective_unit is not None and not np.isnan(known).any() and _is_plain(form):
        return _of_plain(form, known, objective_unit)
    form, pairs, turns = _turned(form)
    G, unit = _factors_of_rows(form, pairs), known.copy()
    if objective_unit is None:
        logs = _fit(_wishes_of_loss(form), G, len(known))
    else:
        wishes = _wishes(form.times(1 / objective_unit), np.log2(known))
        wishes = [own._replace(of_objective=0 * own.weight) for own in wishes]
        logs = _fit(wishes, G, int(np.isnan(known).sum()))
    unit[np.isnan(known)] = 2 ** logs[G.shape[1] : -1]
    factor = 2 ** (G @ np.round(logs[: G.shape[1]]))
    scaling = _scaling(form.cones, pairs, turns, factor, unit)
    return replace(scaling, objective_unit=objective_unit or 2 ** np.round(logs[-1]))


def _is_plain(form: Form) -> bool:
    """Whether each cone has one factor for all its rows, and each row an entry that tells it."""
    return bool(
        np.isin(form.cones.kind, (ZERO, NONNEGATIVE, NORM, SQUARE)).all() and form.lengths.all()
    )


def _of_plain(form: Form, unit: Array, objective_unit: float) -> Scaling:
    """With every unit known, the least squares fall apart into a mean for each cone."""
    M, cones = form.M, form.cones
    logs = row_sums(M, np.log2(np.abs(M.data) * unit[M.indices])) / form.lengths**2
    factor = 2 ** np.round(-cones.sums(logs) / cones.sums(1 / form.lengths))
    columns = power_of_two(unit)
    steps = () if (factor == 1).all() else (sparse.diags_array(factor[cones.of_row], format="csr"),)
    return Scaling(steps, factor, columns, unit / columns, objective_unit)


def equilibrate_at(form: Form, known: Array, x: Array, objective_unit: float) -> Scaling:
    """The scaling under which ``x``, which is well inside the cones, has slacks of about 1.

    A further column's unit is then the longest move that changes no slack and no cost by more
    than 1. The entries of a matrix cannot show that, if terms of one sum differ greatly in size.
    """
    form, pairs, turns = _turned(form)
    cones, G = form.cones, _factors_of_rows(form, pairs)
    is_positive = cones.centre() > 0  # The rows that are positive all over the inside.
    is_positive[pairs + 1] = True
    # Where the constraints leave no room but rounding, a slack can come out with either sign.
    rounding = EPS * (np.abs(form.b) + form.sizes @ np.abs(x))
    logs = np.log2(np.maximum(form.b - form.M @ x, rounding)[is_positive])
    factor = (
        2 ** (G @ np.round(least_squares(G[is_positive], -logs))) if len(logs) else 1 + 0 * form.b
    )
    degree = np.where(cones.kind == SQUARE, 0.5, 1.0)
    effect = np.where(cones.is_cost, (cones.weight / objective_unit) ** degree, 0.0)[cones.of_row]
    is_free = (cones.is_cost | (cones.kind == ZERO))[cones.of_row]
    largest = np.abs(form.c) / objective_unit
    entries = scaled(form.sizes, np.where(is_free, effect, factor))
    np.maximum.at(largest, entries.indices, entries.data)
    unit = 1 / np.where(largest > 0, largest, 1 / np.maximum(np.abs(x), 1.0))
    unit[: len(known)] = known
    reach = power_of_two(cones.largest(form.sizes @ unit))[cones.of_row]
    factor[is_free] = 1 / np.where(reach > 0, reach, 1.0)[is_free]
    return _scaling(cones, pairs, turns, factor, unit)


def turning(rows: int, heads: Indices) -> sparse.csr_array:
    """The matrix that puts their sum and difference in place of each of ``heads`` and the next."""
    return _mixing(np.ones(rows), heads, (1, 1, 1, -1))


def _turned(form: Form) -> tuple[Form, Indices, list[sparse.csr_array]]:
    """The form with u and v in rows of their own, the rows of u, and the map if there is one."""
    if not len(pairs := _hyperbolic(form)):
        return form, pairs, []
    turn = turning(len(form.b), pairs)
    form = replace(form, M=turn @ form.M, b=turn @ form.b)
    form.M.eliminate_zeros()
    return form, pairs, [turn]


def _scaling(
    cones: Cones, pairs: Indices, turns: list[sparse.csr_array], factor: Array, unit: Array
) -> Scaling:
    """That which gives each turned row its ``factor``, and each column its ``unit``."""
    shifted = cones.starts[cones.kind == EXPONENTIAL]
    u, v, x, z = factor[pairs] / 2, factor[pairs + 1] / 2, factor[shifted], factor[shifted + 2]
    blocks = (u, v, u, -v), (x, x * np.log(z / x), np.zeros(len(x)), x)
    rows = _mixing(factor, np.concatenate([pairs, shifted]), np.hstack(blocks))
    columns = power_of_two(unit)
    return Scaling((*turns, rows), factor[cones.starts], columns, unit / columns)


def _hyperbolic(form: Form) -> Indices:
    """The first row of each second-order cone in which the first two rows share an entry."""
    heads = form.cones.starts[(form.cones.kind == SECOND_ORDER) & (form.cones.size > 2)]
    if not len(heads):
        return heads
    apart = np.diff((form.sizes[heads] - form.sizes[heads + 1]).indptr)
    return heads[apart < np.diff((form.sizes[heads] + form.sizes[heads + 1]).indptr)]


def _mixing(diagonal: Array, heads: Indices, blocks: ArrayLike) -> sparse.csr_array:
    """A diagonal matrix, but for a 2×2 block at each of ``heads``, given as its four entries."""
    values, every = diagonal.copy(), np.arange(len(diagonal))
    a, b, c, d = np.broadcast_to(np.reshape(blocks, (4, -1)), (4, len(heads)))
    values[heads], values[heads + 1] = a, d
    at = np.concatenate([every, heads, heads + 1]), np.concatenate([every, heads + 1, heads])
    return sparse.csr_array((np.concatenate([values, b, c]), at), (len(every),) * 2)


def _factors_of_rows(form: Form, pairs: Indices) -> sparse.csr_array:
    """The logarithm of each row's factor, as a combination of two of its cone's own."""
    cones = form.cones
    is_pair = np.isin(cones.starts, pairs)
    counts = np.where(is_pair | (cones.kind == EXPONENTIAL) | (cones.kind == POWER), 2, 1)
    counts = np.where(cones.kind == SEMIDEFINITE, cones.height, counts)
    first = (np.cumsum(counts) - counts)[cones.of_row]
    at, shares = np.column_stack([first, first]), np.tile([1.0, 0.0], (len(first), 1))
    for some, rows in cones.alike(SEMIDEFINITE):  # One for the entry's row, and one for its column.
        at[rows] += np.column_stack(triangle(cones.height[some[0]])[:2])
        shares[rows] = 1.0
    for _, rows in cones.alike(EXPONENTIAL):
        at[rows[:, 2]] += 1
    for some, rows in cones.alike(POWER):  # x and y have their own, and z their geometric mean.
        at[rows] += (0, 0), (1, 1), (0, 1)
        shares[rows[:, 2]] = np.column_stack([cones.weight[some], 1 - cones.weight[some]])
    at[is_pair[cones.of_row], 1] += 1  # u and v have the squares of the two, and w their product.
    shares[is_pair[cones.of_row]] = 1.0
    shares[pairs], shares[pairs + 1] = (2.0, 0.0), (0.0, 2.0)
    entries = shares.ravel(), at.ravel(), 2 * np.arange(len(at) + 1)
    G = sparse.csr_array(entries, (len(at), counts.sum()))
    G.sum_duplicates()
    G.eliminate_zeros()
    return G


class _Wishes(NamedTuple):
    """That the logarithms of a ``row``'s factor and of a free ``column``'s unit cancel ``logs``.

    A row or a column of −1 takes no part. That of the objective's unit counts ``of_objective``
    times.
    """

    row: Indices
    column: Indices
    logs: Array
    weight: Array
    of_objective: Array


def _fit(wishes: list[_Wishes], G: sparse.csr_array, free: int) -> Array:
    """The logarithms of the cones' factors, of the ``free`` units, and of the objective's unit."""
    row, column, logs, weight, of_objective = map(np.concatenate, zip(*wishes, strict=True))
    blocks = (
        _choice(row, G.shape[0]) @ G,
        _choice(column, free),
        sparse.csr_array(of_objective[:, None]),
    )
    return least_squares(scaled(sparse.hstack(blocks, "csr"), weight), -weight * logs)


def _wishes(form: Form, known: Array) -> list[_Wishes]:
    """That the entries are 1, and more faintly the right sides, the weights and the costs."""
    M, cones, is_free = form.M, form.cones, np.isnan(known)
    number = np.where(is_free, np.cumsum(is_free) - 1, -1)  # Among the free columns.

    def none(like: Indices) -> Indices:
        return np.full(len(like), -1)

    rows = np.repeat(np.arange(len(form.b)), form.lengths)
    in_units = np.log2(np.abs(M.data)) + np.nan_to_num(known)[M.indices]
    entries = _Wishes(rows, number[M.indices], in_units, 1 / form.lengths[rows], 0.0 * rows)

    rows = np.flatnonzero(form.b)
    of_constant = np.where(cones.kind[cones.of_row[rows]] == EXPONENTIAL, FIRM, 1.0)
    weight = np.where(form.lengths[rows] > 0, FAINT, of_constant)
    sides = _Wishes(rows, none(rows), np.log2(np.abs(form.b[rows])), weight, 0.0 * rows)

    norms = np.flatnonzero(cones.is_cost)
    root = np.where(cones.kind[norms] == SQUARE, 0.5, 1.0)
    logs, faint = -root * np.log2(cones.weight[norms]), np.full(len(norms), FAINT)
    weights = _Wishes(cones.starts[norms], none(norms), logs, faint, root)

    paid = np.flatnonzero(is_free & (form.c != 0))
    logs, faint = np.log2(np.abs(form.c[paid])), np.full(len(paid), FAINT)
    costs = _Wishes(none(paid), number[paid], logs, faint, -np.ones(len(paid)))
    return [entries, sides, weights, costs]


def _wishes_of_loss(form: Form) -> list[_Wishes]:
    """With no likelihood, the squares take its place: a unit move costs the objective's unit."""
    cones = form.cones
    is_square = (cones.kind == SQUARE)[cones.of_row]
    curvature = column_squares(scaled(form.M, np.sqrt(is_square * cones.weight[cones.of_row])))
    at, rest = np.flatnonzero(curvature), only_rows(form.M, ~is_square)
    ones = np.ones(len(at))
    curved = _Wishes(np.full(len(at), -1), at, np.log2(curvature[at]) / 2, ones, -ones / 2)

    # Their rows' factors follow from their weights. Their right sides only suggest a size.
    rows = np.flatnonzero(is_square)
    ones, logs = np.ones(len(rows)), np.log2(cones.weight[cones.of_row[rows]]) / 2
    factors = _Wishes(rows, np.full(len(rows), -1), -logs, ones, ones / 2)
    *others, sides, weights, costs = _wishes(replace(form, M=rest), np.full(len(form.c), np.nan))
    sides = sides._replace(weight=np.where(is_square[sides.row], FAINT, sides.weight))
    # A penalty may be negligible, or hold everything at zero, so it counts only if nothing else
    # does.
    weights = weights._replace(weight=FAINTER * weights.weight)
    return [curved, factors, *others, sides, weights, costs]


def _choice(at: Indices, size: int) -> sparse.csr_array:
    """The matrix that picks the entries ``at``, or nothing where one is negative."""
    used = at >= 0
    entries = np.ones(used.sum()), at[used], np.append(0, np.cumsum(used))
    return sparse.csr_array(entries, (len(at), size))
