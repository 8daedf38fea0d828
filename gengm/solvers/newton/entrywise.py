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
from gengm.numerics.lasso import ActiveSet
from gengm.posed import Point
from gengm.solvers.active import ActiveLinks, scaled_excess
from gengm.solvers.iterate import Iterate
from gengm.solvers.newton.unknowns import LENGTHS, SUFFICIENT, PrecisionEntries, Unknowns, movable

# The Hessian is dense: at this size it takes 500 MB, and its factor as much again.
MAX_UNKNOWNS = 8000
# Up to this many entries of A, choosing among them costs more than taking them all.
FEW_ENTRIES = 60
# A step costs the cube of its unknowns, so only some violators enter: two links for every three
# nonzero ones but at least the first figure, and one entry of A for every two plus the second.
NEW_LINKS, NEW_ENTRIES = 70, 100


def step(point: Point) -> Iterate | None:
    """One Newton step, or ``None`` if it cannot lower the objective."""
    return step_in(point, ActiveLinks.choose(point, new=max(NEW_LINKS, 2 * point.n_links // 3)))


def step_in(
    point: Point, links: ActiveLinks, bend: Callable[[Array], None] | None = None
) -> Iterate | None:
    """The step that may move A and these ``links``. ``bend`` adds to the Hessian in place."""
    problem, count = point.problem, len(links.rows)
    penalty = problem.precision.penalty
    a, b = _precision_entries(point)
    if (size := count + len(a)) == 0:
        return None
    if size > MAX_UNKNOWNS:
        raise Refusal(
            f"A Newton step would have {size} unknowns, and the limit is {MAX_UNKNOWNS}. "
            "Use solver='auto' or 'cd'."
        )
    entries = PrecisionEntries.of(a, b, point.factor if penalty.is_nothing else np.eye(problem.q))
    # The allocator keeps one array of this size for the next step. It would hand two halves back to
    # the system, and fetching their pages again can take a quarter of the time.
    hessian, room = np.empty((2, size, size))
    _write_hessian(hessian, point, links, entries)
    if bend is not None:
        bend(hessian)
    slope = np.concatenate([links.slopes, entries.flatten(point.slope_A)])
    of_links = Unknowns(links.values, links.weights, links.lower, links.upper)
    unknowns = of_links.then(entries.unknowns(point.A, penalty.as_entrywise))
    move = unknowns.best_move(ActiveSet(hessian, room), slope)

    promised = unknowns.promise(slope, move)
    dt, dA = move[:count], entries.matrix(move[count:])
    for length in LENGTHS:
        t = np.minimum(np.maximum(links.values + length * dt, links.lower), links.upper)
        trial = Point.at(links.block, penalty.hold(point.A + length * dA), links.matrix(t))
        if trial is not None and point.accepts(trial, SUFFICIENT * length * promised):
            return Iterate(trial)
    return None


def work(point: Point) -> float:
    """About how many multiplications a step would take."""
    return (point.n_links + _nonzero_entries(point)) ** 3 / 2


def _nonzero_entries(point: Point) -> int:
    """How many distinct entries of A are nonzero and free to move."""
    if point.problem.precision.is_fixed:
        return 0
    return (int(np.count_nonzero(point.A)) + point.problem.q) // 2


def _precision_entries(point: Point) -> tuple[Indices, Indices]:
    """The entries ``a ≤ b`` of A that may move: the nonzero ones and the worst violators."""
    a, b = movable(point.problem)
    if len(a) <= FEW_ENTRIES:
        return a, b
    term, spread = point.problem.precision.penalty.as_entrywise, np.sqrt(point.R.diagonal())
    over = scaled_excess(point.slope_A, *term.rates, spread, spread)
    over[point.A != 0] = np.inf
    wanted = over[a, b] >= 0
    a, b = a[wanted], b[wanted]
    most = _nonzero_entries(point) * 3 // 2 + NEW_ENTRIES
    if len(a) > most:
        worst = np.argpartition(over[a, b], -most)[-most:]
        a, b = a[worst], b[worst]
    return a, b


def _write_hessian(H: Array, point: Point, links: ActiveLinks, entries: PrecisionEntries) -> None:
    """Fill ``H`` with the second derivative in the ``links``, followed by the ``entries``."""
    problem, R, w, C = point.problem, point.R, point.residual.w, entries.C
    T, M, RC = links.matrix(links.values), links.block.moment(w), R @ C
    Bt = -RC.T @ T  # CᵀBᵀ: all that concerns A is in the frame C.
    BtM, P = Bt @ M, C.T @ RC
    _fill(H, links.rows, links.at, entries.a, entries.b, R, M, RC, BtM, P, P / 2 + BtM @ Bt.T)
    if problem.beta > 1 and point.u > 0:  # The third term, added in place.
        TL = links.block.times_L(T)
        du = np.concatenate([(2 * R @ TL)[links.rows, links.at], entries.pick(RC.T @ TL @ Bt.T)])
        blas.dger((problem.beta - 1) * w / point.u, du, du, a=H.T, overwrite_a=1)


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
    of_R = np.empty(count)  # It is the same for all the links of one response.
    for e in range(count):
        i, j = rows[e], at[e]
        if e == 0 or i != rows[e - 1]:
            for f in range(count):
                of_R[f] = 2 * R[i, rows[f]]
        for f in range(count):
            H[e, f] = of_R[f] * M[j, np.uintp(at[f])]  # Unsigned is faster.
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
