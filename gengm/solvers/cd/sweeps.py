"""The compiled loops of coordinate descent.

Link ``e`` has the value ``t[e]`` and joins response ``rows[e]`` to predictor ``at[e]``. ``Xt``
holds one predictor in each row, and ``indptr``, ``indices`` and ``data`` hold L.
"""

import numpy as np

from gengm._support.kernels import inner_kernel, kernel, tuple_kernel
from gengm._support.types import Array, Indices
from gengm.numerics.lasso import shrink
from gengm.penalties.group import shrink_group


@inner_kernel
def dot(left: Array, right: Array) -> float:
    """The inner product of two short vectors, without the cost of calling BLAS."""
    total = 0.0
    for k in range(len(left)):
        total += left[k] * right[k]
    return total


@inner_kernel
def add_multiple(target: Array, factor: float, source: Array) -> None:
    """``target += factor·source``, without a temporary array."""
    for k in range(len(target)):
        target[k] += factor * source[k]


@tuple_kernel
def products(
    t: Array,
    rows: Indices,
    at: Indices,
    q: int,
    Xt: Array,
    indptr: Indices,
    indices: Indices,
    data: Array,
) -> tuple[Array, Array]:
    """``V = T Xᵀ`` and ``LT = L Tᵀ``."""
    V, LT = np.zeros((q, Xt.shape[1])), np.zeros((len(Xt), q))
    for e in range(len(t)):
        if t[e] != 0:
            add_multiple(V[rows[e]], t[e], Xt[at[e]])
            for f in range(indptr[at[e]], indptr[at[e] + 1]):
                LT[indices[f], rows[e]] += t[e] * data[f]
    return V, LT


@kernel
def structure_moment(t: Array, rows: Indices, at: Indices, LT: Array) -> Array:
    """``T L Tᵀ``."""
    moment = np.zeros((LT.shape[1], LT.shape[1]))
    for e in range(len(t)):
        if t[e] != 0:
            add_multiple(moment[rows[e]], t[e], LT[at[e]])
    return moment


@kernel
def sweep_links(
    t: Array,
    V: Array,
    LT: Array,
    R: Array,
    u: float,
    eta: float,
    beta: float,
    rows: Indices,
    at: Indices,
    weights: Array,
    lower: Array,
    upper: Array,
    syx: Array,
    Xt: Array,
    n: float,
    x_squares: Array,
    L_diagonal: Array,
    indptr: Indices,
    indices: Indices,
    data: Array,
) -> None:
    """Take a Newton step in each link in turn, keeping ``V``, ``LT`` and ``u`` up to date."""
    RV, w = np.zeros(V.shape[1]), eta * beta * u ** (beta - 1)
    for e in range(len(t)):
        i, j = rows[e], at[e]
        if e == 0 or i != rows[e - 1]:  # Row i of R V, once for each response.
            RV[:] = 0.0
            for k in range(len(R)):
                add_multiple(RV, R[i, k], V[k])
        du = 2 * dot(R[i], LT[j])
        of_data = 2 * (syx[e] + dot(RV, Xt[j]) / n)
        slope = of_data + w * du
        curvature = 2 * R[i, i] * (x_squares[j] + w * L_diagonal[j])
        if u > 0:
            curvature += (beta - 1) * w / u * du**2
        value = shrink(t[e], slope, curvature, weights[e]) if curvature > 0 else 0.0
        change = min(max(value, lower[e]), upper[e]) - t[e]
        if change == 0:
            continue
        while beta > 1 and eta > 0:  # Where w doubles, the local model may promise too much.
            new_u = max(u + change * du + change**2 * R[i, i] * L_diagonal[j], 0.0)
            new_w = eta * beta * new_u ** (beta - 1)
            rise = change * (of_data + change * R[i, i] * x_squares[j]) + new_w * (new_u - u)
            saving = weights[e] * (abs(t[e]) - abs(t[e] + change))
            is_too_long = new_w > 2 * w and rise > saving
            if not is_too_long:
                u, w = new_u, new_w
                break
            change /= 2
        t[e] = min(max(t[e] + change, lower[e]), upper[e])
        add_multiple(V[i], change, Xt[j])
        add_multiple(RV, change * R[i, i], Xt[j])
        for f in range(indptr[j], indptr[j + 1]):
            LT[indices[f], i] += change * data[f]


@kernel
def sweep_groups(
    Tt: Array,
    V: Array,
    r: Array,
    w: float,
    weights: Array,
    Sxy: Array,
    Xt: Array,
    n: float,
    curvatures: Array,
    indptr: Indices,
    indices: Indices,
    data: Array,
) -> None:
    """Minimise in each predictor's links in turn. The responses are rotated: ``R = diag(r)``."""
    pull, curvature, weight = np.empty(len(r)), np.empty(len(r)), np.empty(len(r))
    for j in range(len(Tt)):
        for i in range(len(r)):
            pull[i] = dot(V[i], Xt[j]) / n
        if w > 0:
            for f in range(indptr[j], indptr[j + 1]):
                add_multiple(pull, w * data[f], Tt[indices[f]])
        for i in range(len(r)):
            curvature[i], weight[i] = 2 * r[i] * curvatures[j], weights[j]
            pull[i] = curvature[i] * Tt[j, i] - 2 * (Sxy[j, i] + r[i] * pull[i])
        shrink_group(pull, curvature, weight)
        for i in range(len(r)):
            if pull[i] != Tt[j, i]:
                add_multiple(V[i], pull[i] - Tt[j, i], Xt[j])
                Tt[j, i] = pull[i]


@kernel
def sweep_precision(
    A: Array, slope: Array, R: Array, Q: Array, lam: Array, lower: Array, upper: Array
) -> Array:
    """Lower ``⟨slope, D⟩ + tr(R D Q D) + Σ λ|A + D|`` over symmetric D, by two sweeps.

    Empty bounds stand for none.
    """
    q = len(A)
    D, DR, DQ = np.zeros((q, q)), np.zeros((q, q)), np.zeros((q, q))
    DR_j, DQ_j = np.empty(q), np.empty(q)
    for _ in range(2):
        for j in range(q):
            for k in range(q):  # Contiguous copies of column j make the inner products fast.
                DR_j[k], DQ_j[k] = DR[k, j], DQ[k, j]
            for i in range(j + 1):
                if A[j, i] == 0 and abs(slope[j, i]) <= lam[j, i]:
                    continue
                curvature = R[i, i] * Q[j, j] + R[j, j] * Q[i, i]
                curvature += 0.0 if i == j else 2 * R[i, j] * Q[i, j]
                here = slope[j, i] + dot(Q[i], DR_j) + dot(R[i], DQ_j)
                value = shrink(A[j, i] + D[j, i], here, curvature, lam[j, i])
                if len(lower) == q:
                    value = min(max(value, lower[j, i]), upper[j, i])
                change = value - A[j, i] - D[j, i]
                if change == 0:
                    continue
                D[i, j] = D[j, i] = value - A[j, i]
                for row, other in ((i, j), (j, i)):
                    add_multiple(DR[row], change, R[other])
                    add_multiple(DQ[row], change, Q[other])
                    DR_j[row], DQ_j[row] = DR[row, j], DQ[row, j]
                    if i == j:
                        break
    return D
