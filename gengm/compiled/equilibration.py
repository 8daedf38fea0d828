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
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse

from gengm._support.types import Array, Indices
from gengm.numerics.cones import Cones, triangle
from gengm.numerics.form import Form
from gengm.numerics.normal import least_squares, power_of_two, scaled
from gengm.numerics.projections import EXPONENTIAL, POWER, SECOND_ORDER, SEMIDEFINITE, SQUARE, ZERO

FAINT = 1e-3  # The weight of costs and right sides, which only settle what the entries leave open.
FIRM = 30.0  # That of a constant in an exponential cone: it is the unit of the exponent.


@dataclass(frozen=True, eq=False)
class Scaling:
    """The new rows are the old times each of ``steps``, and the old x is ``columns`` times the new.

    ``factor`` is that of each cone's first row. In the new x, each column's unit is ``unit``.
    """

    steps: tuple[Any, ...]
    factor: Array
    columns: Array
    unit: Array

    def apply(self, form: Form, M: Any = None) -> Form:
        """The scaled ``form``. Its matrix is ``M``, if that is known."""
        if M is None:
            M = reduce(lambda M, step: step @ M, self.steps, scaled(form.M, columns=self.columns))
            M.eliminate_zeros()
        b = reduce(lambda b, step: step @ b, self.steps, form.b)
        cones = form.cones.times(self.factor ** -(1.0 + (form.cones.kind == SQUARE)))
        return replace(form, c=form.c * self.columns, M=M, b=b, cones=cones)


def equilibrate(form: Form, known: Array) -> Scaling:
    """The scaling of ``form``, whose first columns have the ``known`` units."""
    form, pairs, turns = _turned(form)
    G = _factors_of_rows(form, pairs)
    of_rows, of_columns = np.split(_fit(form, G, np.log2(known)), [G.shape[1]])
    factor, unit = 2 ** (G @ np.round(of_rows)), np.concatenate([known, 2**of_columns])
    return _scaling(form.cones, pairs, turns, factor, unit)


def equilibrate_at(form: Form, known: Array, x: Array, objective_unit: float) -> Scaling:
    """The scaling under which ``x``, which is well inside the cones, has slacks of about 1.

    A further column's unit is then the longest move that changes no slack and no cost by more
    than 1. The entries of a matrix cannot show that, if terms of one sum differ greatly in size.
    """
    form, pairs, turns = _turned(form)
    cones, G = form.cones, _factors_of_rows(form, pairs)
    is_positive = cones.centre() > 0  # The rows that are positive all over the inside.
    is_positive[pairs + 1] = True
    logs = np.log2((form.b - form.M @ x)[is_positive])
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
    blocks = (u, v, u, -v), (x, x * np.log(z / x), 0 * x, x)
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


def _mixing(diagonal: Array, heads: Indices, blocks: Any) -> Any:
    """A diagonal matrix, but for a 2×2 block at each of ``heads``, given as its four entries."""
    values, every = diagonal.copy(), np.arange(len(diagonal))
    a, b, c, d = (entry + 0.0 * heads for entry in blocks)
    values[heads], values[heads + 1] = a, d
    at = np.concatenate([every, heads, heads + 1]), np.concatenate([every, heads + 1, heads])
    return sparse.csr_array((np.concatenate([values, b, c]), at), (len(every),) * 2)


def _factors_of_rows(form: Form, pairs: Indices) -> Any:
    """The logarithm of each row's factor, as a combination of two of its cone's own."""
    cones = form.cones
    is_pair = np.isin(cones.starts, pairs)
    counts = 1 + (is_pair | (cones.kind == EXPONENTIAL) | (cones.kind == POWER))
    counts = np.where(cones.kind == SEMIDEFINITE, cones.height, counts)
    at = np.repeat((np.cumsum(counts) - counts)[cones.of_row, None], 2, axis=1)
    shares = np.tile([1.0, 0.0], (len(at), 1))
    for some, rows in cones.alike(SEMIDEFINITE):
        at[rows] += np.column_stack(triangle(cones.height[some[0]])[:2])
        shares[rows] = 1.0
    for _, rows in cones.alike(EXPONENTIAL):
        at[rows[:, 2]] += 1
    for some, rows in cones.alike(POWER):
        at[rows] += (0, 0), (1, 1), (0, 1)
        shares[rows[:, 2]] = np.column_stack([cones.weight[some], 1 - cones.weight[some]])
    at[is_pair[cones.of_row], 1] += 1
    shares[is_pair[cones.of_row]] = 1.0
    shares[pairs], shares[pairs + 1] = (2.0, 0.0), (0.0, 2.0)
    G = sparse.csr_array(
        (shares.ravel(), at.ravel(), 2 * np.arange(len(at) + 1)), (len(at), counts.sum())
    )
    G.sum_duplicates()
    G.eliminate_zeros()
    return G


def _fit(form: Form, G: Any, known: Array) -> Array:
    """The logarithms of the cones' factors, and then those of the other columns' units."""
    M, cones, free = form.M, form.cones, len(form.c) - len(known)
    given, sided = np.concatenate([known, np.zeros(free)]), np.flatnonzero(form.b)
    costly, normed = np.flatnonzero(form.c[len(known) :]), np.flatnonzero(cones.is_cost)
    rows = np.repeat(np.arange(len(form.b)), form.lengths)
    degree = 1 + (cones.kind[normed] == SQUARE)
    of_constants = np.where(cones.kind == EXPONENTIAL, FIRM, 1.0)[cones.of_row]
    # Each line has the rows, the free columns, the logarithms that they should cancel, and weights.
    equations = [
        (
            rows,
            M.indices - len(known),
            np.log2(np.abs(M.data)) + given[M.indices],
            1 / form.lengths[rows],
        ),
        (
            sided,
            0 * sided - 1,
            np.log2(np.abs(form.b[sided])),
            np.where(form.lengths[sided], FAINT, of_constants[sided]),
        ),
        (
            cones.starts[normed],
            0 * normed - 1,
            -np.log2(cones.weight[normed]) / degree,
            FAINT + 0 * normed,
        ),
        (0 * costly - 1, costly, np.log2(np.abs(form.c[len(known) + costly])), FAINT + 0 * costly),
    ]
    row, column, logs, weight = map(np.concatenate, zip(*equations, strict=True))
    N = scaled(sparse.hstack([_choice(row, G.shape[0]) @ G, _choice(column, free)], "csr"), weight)
    return least_squares(N, -weight * logs) if N.shape[1] else np.zeros(0)


def _choice(at: Indices, size: int) -> Any:
    """The matrix that picks the entries ``at``, or nothing where one is negative."""
    used = at >= 0
    return sparse.csr_array(
        (np.ones(used.sum()), at[used], np.r_[0, np.cumsum(used)]), (len(at), size)
    )
