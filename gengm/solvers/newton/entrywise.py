"""Proximal Newton in (A, T) jointly.

Along (dA, dT), with V = dT + dA·Bᵀ and M = Sxx + wL, the second derivative is

    tr(R dA R dA) + 2·tr(R V M Vᵀ) + (β−1)·(w/u)·(du)².

Each step minimises that model plus the ℓ1 terms exactly, then searches along the line.
"""

import numpy as np

from gengm._support.errors import Refusal
from gengm._support.kernels import kernel, tuple_kernel
from gengm._support.types import Array, Indices
from gengm.numerics.lasso import Lasso, decrease
from gengm.problem import Block, Point
from gengm.solvers.active import Links
from gengm.solvers.loop import Iterate

# The Hessian is dense: at this size it takes 500 MB, and its factor as much again.
MAX_UNKNOWNS = 8000


def step(point: Point) -> Iterate | None:
    """One Newton step, or ``None`` if it cannot lower the objective."""
    problem, A = point.problem, point.A
    links = Links.choose(point, new=max(70, 2 * point.n_links // 3))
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
    slope = _flatten(links.slopes, C.T @ point.slope_A @ C, a, b)
    start = np.concatenate([links.values, A[a, b]])
    weights = _flatten(links.weights, of_A.only.weights, a, b)
    _, lower, upper = of_A.only.at(a, b)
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
        enough = point.objective + 0.01 * length * promised + point.noise
        if trial is not None and trial.objective <= enough:
            return Iterate(trial)
        length /= 2
    return None


def precision_unknowns(point: Point) -> int:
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
    up, down = problem.precision.penalty.only.rates
    a, b, excess = _movable(point.A, point.slope_A, up, down, point.R)
    if len(a) > (most := precision_unknowns(point) * 3 // 2 + 100):
        worst = np.argpartition(excess, -most)[-most:]
        a, b = a[worst], b[worst]
    return a, b


@tuple_kernel
def _movable(
    A: Array, slope: Array, up: Array, down: Array, R: Array
) -> tuple[Indices, Indices, Array]:
    """The entries that are nonzero or violate their condition, and by how much they do."""
    a, b, excess = np.empty(A.size, np.intp), np.empty(A.size, np.intp), np.empty(A.size)
    count = 0
    for i in range(len(A)):
        for j in range(i, len(A)):
            over = (
                np.inf if A[i, j] != 0 else max(-slope[i, j] - up[i, j], slope[i, j] - down[i, j])
            )
            if over >= 0:
                a[count], b[count], excess[count] = i, j, over / np.sqrt(R[i, i] * R[j, j])
                count += 1
    return a[:count], b[:count], excess[:count]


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
    hessian = _hessian(rows, at, a, b, R, M, RC, BtM, P, P / 2 + BtM @ Bt.T)
    if problem.beta > 1 and point.u > 0:
        TL = block.times_L(T)
        du = _flatten((2 * R @ TL)[rows, at], RC.T @ TL @ Bt.T, a, b)
        _add_outer(hessian, (problem.beta - 1) * w / point.u, du)
    return hessian


@kernel
def _flatten(of_links: Array, of_precision: Array, a: Indices, b: Indices) -> Array:
    """A linear form in the unknowns. An off-diagonal entry stands in the precision twice."""
    count = len(of_links)
    vector = np.empty(count + len(a))
    for e in range(count):
        vector[e] = of_links[e]
    for e in range(len(a)):
        vector[count + e] = of_precision[a[e], b[e]] * (1 if a[e] == b[e] else 2)
    return vector


@kernel
def _hessian(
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
) -> Array:
    """The first two terms of the second derivative, with ``P = CᵀRC``, ``Q = Cᵀ(R/2 + BᵀMB)C``."""
    count = len(rows)
    H = np.empty((count + len(a), count + len(a)))
    for e in range(count):
        R_row, M_row, out = R[rows[e]], M[at[e]], H[e]
        for f in range(count):
            out[f] = 2 * R_row[np.uintp(rows[f])] * M_row[np.uintp(at[f])]  # Unsigned is faster.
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
    return H


@kernel
def _add_outer(H: Array, factor: float, vector: Array) -> None:
    """``H += factor·vector·vectorᵀ``."""
    for e in range(len(H)):
        for f in range(len(H)):
            H[e, f] += factor * vector[e] * vector[f]
