"""Proximal Newton in (A, T) jointly.

Along (dA, dT), with V = dT + dA·Bᵀ and M = Sxx + wL, the second derivative is

    tr(R dA R dA) + 2·tr(R V M Vᵀ) + (β−1)·(w/u)·(du)².

Each step minimises that model plus the ℓ1 terms exactly, then searches along the line.
"""

import numpy as np

from gengm.inputs import Array, Indices
from gengm.jit import kernel
from gengm.problem import Point
from gengm.problem.point import weighted_l1
from gengm.solvers import lasso
from gengm.solvers.working_set import Links

# The Hessian is dense: at this size it takes 500 MB, and its factor as much again.
MAX_UNKNOWNS = 8000


def step(point: Point) -> Point | None:
    """One Newton step, or ``None`` if it cannot lower the objective."""
    problem, A = point.problem, point.A
    links = Links.choose(point, new=max(30, point.n_links // 2))
    a, b = _precision_entries(point)
    if not len(a) + len(links.rows):
        return None
    if len(a) + len(links.rows) > MAX_UNKNOWNS:
        raise ValueError(
            f"A Newton step would have {len(a) + len(links.rows)} unknowns, and the limit is "
            f"{MAX_UNKNOWNS}. Use solver='auto' or 'cd'."
        )
    # Write dA = C·Δ·Cᵀ. Where λ = 0 any basis will do, and A's own factor keeps the Hessian
    # well conditioned however collinear the responses are.
    C = np.eye(problem.q) if problem.lam_matrix.any() else point.factor
    hessian, slope = _model(point, links, a, b, C)
    start = np.concatenate([links.values, A[a, b]])
    weights = np.concatenate([links.weights, 2 * problem.lam_matrix[a, b]])
    move = lasso.minimise(hessian, slope, weights, start)
    decrease = slope @ move + weighted_l1(weights, start + move) - weighted_l1(weights, start)

    count, delta = len(links.rows), np.zeros(A.shape)
    delta[a, b] = delta[b, a] = move[count:]
    dA = C @ delta @ C.T
    dA = (dA + dA.T) / 2
    length = 1.0
    while length > 1e-12:
        T = links.matrix(links.values + length * move[:count])
        trial = Point.at(links.block, A + length * dA, T)
        enough = point.objective + 0.01 * length * decrease + point.rounding
        if trial is not None and trial.objective <= enough:
            return trial
        length /= 2
    return None


def precision_unknowns(point: Point) -> int:
    """How many distinct entries of A are nonzero and free to move."""
    known = point.problem.known_precision is not None
    return 0 if known else (int(np.count_nonzero(point.A)) + point.problem.q) // 2


def _precision_entries(point: Point) -> tuple[Indices, Indices]:
    """The entries ``a ≤ b`` of A that may move: the nonzero ones and the worst violators."""
    problem = point.problem
    if problem.known_precision is not None:
        return np.arange(0), np.arange(0)
    excess = np.abs(point.slope_A) - problem.lam_matrix
    excess[point.A != 0] = np.inf
    a, b = np.nonzero(excess >= 0)
    a, b = a[a <= b], b[a <= b]
    if len(a) > (most := precision_unknowns(point) * 3 // 2 + 100):
        variance = point.R.diagonal()
        worst = np.argpartition(excess[a, b] / np.sqrt(variance[a] * variance[b]), -most)[-most:]
        a, b = a[worst], b[worst]
    return a, b


def _model(point: Point, links: Links, a: Indices, b: Indices, C: Array) -> tuple[Array, Array]:
    """The Hessian and the gradient in the links, followed by the entries (a, b) of Δ."""
    problem, block, R, w = point.problem, links.block, point.R, point.residual.w
    M = block.Xt @ block.Xt.T
    M /= problem.data.n
    if w > 0:
        _add_sparse(M, w, *block.L)
    RC = R @ C
    Bt = -RC.T @ links.matrix(links.values)  # CᵀBᵀ: everything below is in the basis C.
    BtM = Bt @ M
    R_basis = C.T @ RC
    hessian = _hessian(links.rows, links.at, a, b, R, M, RC, BtM, R_basis, R_basis / 2 + BtM @ Bt.T)
    twice = 2.0 - (a == b)  # An off-diagonal entry stands in Δ twice.
    slope_T = point.residual.slope[links.rows, block.columns[links.at]]
    slope = np.concatenate([slope_T, twice * (C.T @ point.slope_A @ C)[a, b]])
    if problem.beta > 1 and point.u > 0:
        BtL = block.times_L(-R @ links.matrix(links.values))
        du_T, du_A = -2 * BtL[links.rows, links.at], -twice * (C.T @ BtL @ Bt.T)[a, b]
        _add_outer(hessian, (problem.beta - 1) * w / point.u, np.concatenate([du_T, du_A]))
    return hessian, slope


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
        R_row, M_row = R[rows[e]], M[at[e]]
        for f in range(count):
            H[e, f] = 2 * R_row[rows[f]] * M_row[at[f]]
    for e in range(len(a)):
        i, j = a[e], b[e]
        twice = 1.0 if i == j else 2.0
        for f in range(count):
            mixed = RC[rows[f], i] * BtM[j, at[f]] + RC[rows[f], j] * BtM[i, at[f]]
            H[count + e, f] = H[f, count + e] = twice * mixed
        for f in range(len(a)):
            k, m = a[f], b[f]
            both = P[i, k] * Q[j, m] + P[i, m] * Q[j, k] + P[j, k] * Q[i, m] + P[j, m] * Q[i, k]
            H[count + e, count + f] = twice * both * (0.5 if k == m else 1.0)
    return H


@kernel
def _add_sparse(M: Array, w: float, indptr: Indices, indices: Indices, data: Array) -> None:
    """``M += w·L``."""
    for j in range(len(M)):
        for e in range(indptr[j], indptr[j + 1]):
            M[j, indices[e]] += w * data[e]


@kernel
def _add_outer(H: Array, factor: float, vector: Array) -> None:
    """``H += factor·vector·vectorᵀ``."""
    for e in range(len(H)):
        for f in range(len(H)):
            H[e, f] += factor * vector[e] * vector[f]
