"""Proximal Newton in (A, T) jointly.

Along (dA, dT), with V = dT + dA·Bᵀ and M = Sxx + wL, the second derivative is

    tr(R dA R dA) + 2·tr(R V M Vᵀ) + (β−1)·(w/u)·(du)².

Each step minimises that model plus the ℓ1 terms exactly, then searches along the line.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas

from gengm._support.errors import Refusal
from gengm._support.kernels import kernel
from gengm._support.types import Array, Indices
from gengm.numerics.lasso import Lasso, decrease
from gengm.posed import Block, Point
from gengm.solvers.active import Links, excess
from gengm.solvers.iterate import Iterate
from gengm.solvers.newton.eigenbasis import upper_triangle

# The Hessian is dense: at this size it takes 500 MB, and its factor as much again.
MAX_UNKNOWNS = 8000
# Up to this many entries of A, choosing among them costs more than taking them all.
FEW_ENTRIES = 60


def step(point: Point) -> Iterate | None:
    """One Newton step, or ``None`` if it cannot lower the objective."""
    return step_in(point, Links.choose(point, new=max(70, 2 * point.n_links // 3)))


def step_in(
    point: Point, links: Links, bend: Callable[[Array], None] | None = None
) -> Iterate | None:
    """The step that may move A and these ``links``. ``bend`` adds to the Hessian in place."""
    problem, A = point.problem, point.A
    a, b = _precision_entries(point)
    if not len(a) + len(links.rows):
        return None
    if len(a) + len(links.rows) > MAX_UNKNOWNS:
        raise Refusal(
            f"A Newton step would have {len(a) + len(links.rows)} unknowns, and the limit is "
            f"{MAX_UNKNOWNS}. Use solver='auto' or 'cd'."
        )
    # Write dA = C·Δ·Cᵀ. Where λ = 0 any basis will do, and A's own factor keeps the Hessian
    # well conditioned however collinear the responses are.
    of_A = problem.precision.penalty
    C = point.factor if of_A.is_nothing else np.eye(problem.q)
    hessian = curvature(
        point, links.rows, links.at, a, b, (links.block, links.matrix(links.values), C)
    )
    if bend is not None:
        bend(hessian)
    slope = _flatten(links.slopes, C.T @ point.slope_A @ C, a, b)
    start = np.concatenate([links.values, A[a, b]])
    weights = _flatten(links.weights, of_A.as_entrywise.weights, a, b)
    _, lower, upper = of_A.as_entrywise.at(a, b)
    limits = np.concatenate([links.lower, lower]), np.concatenate([links.upper, upper])
    move = Lasso(hessian).minimise(slope, weights, start, *limits)
    promised = decrease(slope, weights, start, move)

    count, delta = len(links.rows), np.zeros(A.shape)
    delta[a, b] = delta[b, a] = move[count:]
    dA = C @ delta @ C.T
    dA = (dA + dA.T) / 2
    length = 1.0
    while length > 1e-12:
        T = links.matrix(
            np.minimum(np.maximum(links.values + length * move[:count], links.lower), links.upper)
        )
        trial = Point.at(links.block, of_A.hold(A + length * dA), T)
        if trial is not None and point.accepts(trial, 0.01 * length * promised):
            return Iterate(trial)
        length /= 2
    return None


def work(point: Point) -> float:
    """About how many multiplications a step would take."""
    return (point.n_links + _precision_unknowns(point)) ** 3 / 2


def _precision_unknowns(point: Point) -> int:
    """How many distinct entries of A are nonzero and free to move."""
    return (
        0
        if point.problem.precision.is_fixed
        else (int(np.count_nonzero(point.A)) + point.problem.q) // 2
    )


def _precision_entries(point: Point) -> tuple[Indices, Indices]:
    """The entries ``a ≤ b`` of A that may move: the nonzero ones and the worst violators."""
    problem = point.problem
    if problem.precision.is_fixed:
        return np.arange(0), np.arange(0)
    a, b = upper_triangle(problem.q)
    if len(a) <= FEW_ENTRIES:
        return a, b
    over = np.where(
        point.A != 0, np.inf, excess(point.slope_A, problem.precision.penalty.as_entrywise)
    )
    a, b = a[movable := over[a, b] >= 0], b[movable]
    if len(a) > (most := _precision_unknowns(point) * 3 // 2 + 100):
        spread = np.sqrt(point.R.diagonal())
        worst = np.argpartition(over[a, b] / (spread[a] * spread[b]), -most)[-most:]
        a, b = a[worst], b[worst]
    return a, b


def curvature(
    point: Point,
    rows: Indices,
    at: Indices,
    a: Indices,
    b: Indices,
    frame: tuple[Block, Array, Array] | None = None,
) -> Array:
    """The Hessian in the links (rows, at), followed by the entries (a, b) of Δ.

    ``frame`` holds a block, T on it, and the C of ``dA = C·Δ·Cᵀ``. By default they are the point's
    own, and I.
    """
    problem, R, w = point.problem, point.R, point.residual.w
    block, T, C = frame or (point.block, point.T, np.eye(problem.q))
    M, RC = block.moment(w), R @ C
    Bt = -RC.T @ T  # CᵀBᵀ: all that concerns A is in the basis C.
    BtM, P = Bt @ M, C.T @ RC
    hessian = np.empty((len(rows) + len(a),) * 2)
    _fill(hessian, rows, at, a, b, R, M, RC, BtM, P, P / 2 + BtM @ Bt.T)
    if problem.beta > 1 and point.u > 0:
        TL = block.times_L(T)
        du = _flatten((2 * R @ TL)[rows, at], RC.T @ TL @ Bt.T, a, b)
        blas.dger((problem.beta - 1) * w / point.u, du, du, a=hessian.T, overwrite_a=1)
    return hessian


def _flatten(of_links: Array, of_precision: Array, a: Indices, b: Indices) -> Array:
    """A linear form in the unknowns. An off-diagonal entry stands in the precision twice."""
    return np.concatenate([of_links, of_precision[a, b] * ((a != b) + 1)])


@kernel
def _fill(
    H: Array,
    rows: Indices,
    at: Indices,
    a: Indices,
    b: Indices,
    R: Array,
    M: Array,
    RC: Array,
    BtM: Array,
    P: Array,
    Q: Array,
) -> None:
    """The first two terms of the second derivative, with ``P = CᵀRC``, ``Q = Cᵀ(R/2 + BᵀMB)C``."""
    count = len(rows)
    for e in range(count):
        i, j = rows[e], at[e]
        for f in range(count):
            H[e, f] = 2 * R[i, np.uintp(rows[f])] * M[j, np.uintp(at[f])]  # Unsigned is faster.
    for e in range(len(a)):
        i, j = a[e], b[e]
        twice = 1.0 if i == j else 2.0
        for f in range(count):
            r, c = np.uintp(rows[f]), np.uintp(at[f])
            H[count + e, f] = H[f, count + e] = twice * (
                RC[r, i] * BtM[j, c] + RC[r, j] * BtM[i, c]
            )
        for f in range(len(a)):
            k, m = a[f], b[f]
            both = P[i, k] * Q[j, m] + P[i, m] * Q[j, k] + P[j, k] * Q[i, m] + P[j, m] * Q[i, k]
            H[count + e, count + f] = twice * both * (0.5 if k == m else 1.0)
