"""A sparse graph less a part of low rank, by turns on the two.

The model is to minimise ``⟨S, K − L⟩ − logdet(K − L) + Σ limit·|K| + ⟨cost, L⟩`` with L ⪰ 0. Given
K = CCᵀ, the best L takes the eigenvalues of ``Cᵀ(S − cost)C`` above 1 down to 1, and explains FFᵀ
of the covariance. Given that, K is the graphical lasso of ``S − FFᵀ``. Anderson extrapolation finds
the fixed point of those turns. They stall where the two parts can trade an edge at nearly no cost,
and the splitting then goes on from their point.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, takewhile
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from gengm._support.types import Array, Indices
from gengm.certificate.witness import Hint, Prices
from gengm.compiled.model import Model, ModelPoint
from gengm.numerics.anderson import Anderson
from gengm.numerics.cones import triangle
from gengm.numerics.linalg import cholesky
from gengm.numerics.projections import NORM, SEMIDEFINITE, ZERO
from gengm.solvers.columns.sweeps import sweeps
from gengm.solvers.iterate import Iterate
from gengm.solvers.job import Job
from gengm.solvers.targets import Compiled, Target

DEPTH = 6  # The turns that the extrapolation looks back on.
# The turns have stalled if this many do not halve the residual. A guess gives up sooner.
PATIENCE, PATIENCE_OF_GUESS = 20, 8
WORSE = 1.5  # A turn is taken back if it multiplies the residual by more than this.
ROUGHEST, INNER = 1e-3, 0.03  # A lasso's gap is at most the first, and (INNER·residual)².
TURNS_PER_STEP = 5  # What `max_iter` counts as one iteration.


class Hidden(NamedTuple):
    """The loadings F of some hidden variables, and what they save of the objective.

    ``L = root·rootᵀ`` is the part that they take off the precision.
    """

    loadings: Array
    root: Array
    saved: float

    @classmethod
    def given(cls, C: Array, S: Array, **subset: Any) -> "Hidden":
        """The best for K = CCᵀ, from a ``subset`` of the eigenvalues."""
        values, vectors = linalg.eigh(C.T @ S @ C, check_finite=False, **subset)
        excess = np.maximum(values - 1, 0)
        loadings = linalg.solve_triangular(C.T, vectors, check_finite=False) * np.sqrt(excess)
        root = C @ vectors * np.sqrt(excess / (1 + excess))
        return cls(loadings, root, float(np.sum(excess - np.log1p(excess))))


class Turn(NamedTuple):
    """K, the best L for it, the multipliers U of K's penalty, and how far FFᵀ has just moved."""

    K: Array
    hidden: Hidden
    U: Array
    residual: float


def turns(
    S: Array, limit: Array, cost: Array, F: Array | None = None, patience: int = PATIENCE
) -> Iterator[Turn]:
    """Each turn, on columns of unit scale, until they stall. ``F`` is a guess at the loadings."""
    q, less = len(S), S - cost
    above_one = {"subset_by_value": (1, np.inf)}
    if F is None:
        F = Hidden.given(np.eye(q), less, **above_one).loadings
    last, move, last_residual = S, -F @ F.T, np.inf  # The last good turn, and its whole step.
    given: Array = last + move
    share, history = 1.0, Anderson(q * q, DEPTH)
    pair, tol, least, idle = None, ROUGHEST, np.inf, 0
    while (idle := idle + 1) < patience:
        residual, has_variance = np.inf, given.diagonal().min() > 0
        found = next(sweeps(given, limit, limit, tol, pair), None) if has_variance else None
        if found is not None and (C := cholesky(found[0])) is not None:
            hidden = Hidden.given(C, less, **above_one)
            step = S - hidden.loadings @ hidden.loadings.T - given
            residual = float(np.linalg.norm(step))
        if found is None or not residual < WORSE * last_residual:
            # Under a high cost the turns overshoot, so go back and take a smaller share of each.
            share, history = share / 2, Anderson(q * q, DEPTH)
            given = last + share * move
            continue
        yield Turn(found[0], hidden, found[1] - given, residual)
        pair, last, move, last_residual = found, given, step, residual
        least, idle = (residual, 0) if residual < least / 2 else (least, idle)
        tol = min(tol, (INNER * residual) ** 2) or tol
        given = last + share * move
        history.record(last.ravel(), given.ravel())
        if (guess := history.extrapolate()) is not None:
            given = guess.reshape(q, q)


def _if_none_is_hidden(S: Array, limit: Array, cost: Array) -> Iterator[Turn]:
    """The turns from the graphical lasso, if that leaves L at zero. Others near it only slowly."""
    yield from takewhile(
        lambda turn: not turn.hidden.root.size, turns(S, limit, cost, np.zeros((len(S), 0)))
    )


class _Layout(NamedTuple):
    """Where a compiled model has each entry of L, and of K if that is a variable.

    The ℓ1 ``rows`` are each ``slope`` times one ``entry`` of K. ``ties`` are the rows of A = K − L,
    and ``of_cone`` those of L ⪰ 0.
    """

    L: Indices
    K: Indices
    rows: Indices
    entry: Indices
    slope: Array
    ties: Indices
    of_cone: Indices


def _layout(model: Model) -> _Layout | None:
    """That of a model whose ℓ1 costs are on A + L, or on a variable K that is tied to it."""
    form, cones, m = model.form, model.form.cones, model.width
    if len(model.groups) != 1 or not model.likelihoods or len(form.c) not in (2 * m, 3 * m):
        return None
    problem, is_cone = model.groups[0].problem, cones.kind == SEMIDEFINITE
    is_l1, is_tie = (cones.kind == NORM) & (cones.size == 1), cones.kind == ZERO
    if problem.p or form.b.any() or not (is_cone | is_l1 | is_tie).all():
        return None
    if cones.size[is_cone].tolist() != [m] or is_tie.sum() != len(form.c) - 2 * m:
        return None
    of_cone, rows, ties = (
        np.flatnonzero(is_cone[cones.of_row]),
        cones.starts[is_l1],
        cones.starts[is_tie],
    )
    if (on_cone := _entries(model, of_cone, 1)) is None:
        return None
    L, sides = on_cone[0][:, 0], on_cone[1][:, 0] / triangle(problem.q).factor
    # The cone holds L itself, but for a factor on each of its rows and columns.
    upper = triangle(problem.q)
    squares = sides[upper.place.diagonal()]
    of_entries = squares[upper.rows] * squares[upper.columns]
    is_itself = sides.min() > 0 and np.allclose(sides**2, of_entries, rtol=1e-12, atol=0)
    if not is_itself or L.min() < m or not _are_distinct(L):
        return None
    if (on_l1 := _entries(model, rows, 1 if len(ties) else 2)) is None:
        return None
    if not len(ties):
        (entry, other), (slope, same) = on_l1[0].T, on_l1[1].T
        K, is_sum = L[:0], (entry < m).all() and (L[entry] == other).all() and (slope == same).all()
    elif (found := _tied(model, ties, L)) is None:
        return None
    else:
        (K, ties), slope = found, on_l1[1][:, 0]
        of_column = np.full(len(form.c), -1)
        of_column[K] = np.arange(m)
        entry = of_column[on_l1[0][:, 0]]
        is_sum = (entry >= 0).all()
    is_once = is_sum and len(entry) > 0 and _are_distinct(entry)
    return _Layout(L, K, rows, entry, slope, ties, of_cone) if is_once else None


def _entries(model: Model, rows: Indices, count: int) -> tuple[Indices, Array] | None:
    """The sorted columns of ``rows``, and their slopes in raw units, if each has ``count``."""
    M = model.form.M
    if (model.form.lengths[rows] != count).any():
        return None
    M = M if M.has_sorted_indices else M.sorted_indices()
    at = M.indptr[rows, None] + np.arange(count)
    return M.indices[at], -M.data[at] / model.columns[M.indices[at]]


def _tied(model: Model, ties: Indices, L: Indices) -> tuple[Indices, Indices] | None:
    """Each entry's column of K and its row among the ``ties``, if those say that A = K − L."""
    if (found := _entries(model, ties, 3)) is None:
        return None
    order = np.argsort(found[0][:, 0])
    columns, slopes = found[0][order], found[1][order]
    is_L = columns[:, 1:] == L[:, None]
    if (columns[:, 0] != np.arange(len(L))).any() or (is_L.sum(axis=1) != 1).any():
        return None
    K, is_difference = columns[:, 1:][~is_L], slopes[:, 1:] == np.where(is_L, 1, -1) * slopes[:, :1]
    return (K, ties[order]) if is_difference.all() and _are_distinct(np.append(K, L)) else None


def _are_distinct(columns: Indices) -> bool:
    return bool(np.bincount(columns).max() == 1)


def takes(target: Target) -> bool:
    """Whether the model is a sparse graph less a semidefinite part with a linear cost."""
    return isinstance(target, Compiled) and _layout(target.model) is not None


def iterates(job: Job, start: Iterate[ModelPoint]) -> Iterator[Iterate[ModelPoint]]:
    """The turns that are likely to meet the tolerance, and the last one."""
    model, run = job.target.model, job.run
    at, (group,), form = _layout(model), model.groups, model.form
    assert at is not None, "it takes the target"
    upper, q = triangle(group.problem.q), group.problem.q
    per_matrix = group.weight * (2 - np.eye(q))  # From the cost of an entry to that of a matrix.
    weights = np.zeros(model.width)
    weights[at.entry] = form.cones.weight[form.cones.of_row[at.rows]] * np.abs(at.slope)
    limit, c = weights[upper.place] / per_matrix, form.c / model.columns

    # The diagonal of K is positive, so its weights are a linear cost. One on K is on both A and L.
    on_K = np.diag(limit.diagonal()) + (c[at.K][upper.place] / per_matrix if len(at.K) else 0.0)
    S = group.problem.data.Syy + c[: model.width][upper.place] / per_matrix + on_K
    cost = c[at.L][upper.place] / per_matrix + on_K
    if not (S.diagonal() > 0).all() or cholesky(cost) is None:
        return
    scale = np.sqrt(S.diagonal())[:, None]
    units = scale * scale.T

    def offered(turn: Turn, can_improve: bool) -> Iterator[Iterate[ModelPoint]]:
        U = turn.U * units
        np.fill_diagonal(U, limit.diagonal())
        root, job.warm.loadings = turn.hidden.root, turn.hidden.loadings * scale
        matrices = turn.K / units, root @ root.T / units, U * per_matrix
        if (found := _as_iterate(model, at, *(M[upper[:2]] for M in matrices))) is not None:
            yield Iterate(found.point, replace(found.hint, can_improve=can_improve))

    wanted, patience, last = job.goal / group.weight / 4, PATIENCE, None
    if run.is_guess:  # A proof's gap is about the residual, and the true excess only its square.
        wanted, patience = np.sqrt(wanted), PATIENCE_OF_GUESS
    F = job.warm.loadings
    F = F / scale if F is not None and len(F) == q else None
    on_unit_scale = S / units, limit / units, cost / units
    found = chain(turns(*on_unit_scale, F, patience), _if_none_is_hidden(*on_unit_scale))
    for count, last in enumerate(found):
        run.tell("the residual", last.residual, wanted)
        if run.seconds_left <= 0 or (count % TURNS_PER_STEP == 0 and not run.take_step()):
            break
        if last.residual <= wanted:
            yield from offered(last, can_improve=True)
            wanted = last.residual * np.clip(job.goal / (2 * run.gap or job.goal), 1e-3, 0.5)
    if last is not None:
        yield from offered(last, can_improve=False)


def _as_iterate(
    model: Model, at: _Layout, K: Array, L: Array, slope: Array
) -> Iterate[ModelPoint] | None:
    """The point with these entries. The prices follow from the ``slope`` of K's penalty."""
    form, raw = model.form, np.zeros(len(model.columns))
    raw[: model.width], raw[at.L], raw[at.K] = K - L, L, K[: len(at.K)]
    if (point := ModelPoint.at(model, raw / model.columns)) is None:
        return None
    y = np.zeros(len(form.b))
    y[at.rows] = -slope[at.entry] / at.slope
    for rows, columns in (at.ties, at.K), (at.of_cone, at.L):  # Each cancels a variable's slope.
        if len(rows):
            y[rows] = -(form.c + form.Mt @ y)[columns] / form.M[rows, columns]
    return Iterate(
        point, Hint(prices=Prices(model, y, tuple(own.residual for own in point.points)))
    )
