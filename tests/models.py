"""Seeded penalties and constraints, each beside its own CVXPY form, and a plain joint program."""

import cvxpy as cp
import numpy as np

from gengm import penalties as pen
from tests.cvx import by_clarabel


def _l1(T, w):
    return cp.sum(cp.abs(cp.multiply(w, T)))


def _groups(T, w, labels):
    return sum(cp.norm(cp.multiply(w, T)[:, labels == g], "fro") for g in np.unique(labels))


def _fused(T, w, edges):
    return sum(np.minimum(w[:, a], w[:, b]) @ cp.abs(T[:, a] - T[:, b]) for a, b in edges)


def links_penalties(p, size=1.0):
    """By name: a penalty, and a function from T and its weights to costs and constraints."""
    alone, pairs = np.arange(p), np.arange(p) // 2
    chain = [(j, j + 1) for j in range(p - 1)]
    ring = sorted({*chain, *((j, j + 2) for j in range(p - 2)), *[(0, p - 1)] * bool(p > 1)})
    return {
        "l1": (pen.L1(), lambda T, w: [_l1(T, w)]),
        "group": (pen.Group(), lambda T, w: [_groups(T, w, alone)]),
        "blocks": (pen.Group(pairs), lambda T, w: [_groups(T, w, pairs)]),
        "sparse group": (
            0.5 * pen.L1() + 0.7 * pen.Group(),
            lambda T, w: [0.5 * _l1(T, w), 0.7 * _groups(T, w, alone)],
        ),
        "fused": (pen.Fused(), lambda T, w: [_fused(T, w, chain)]),
        "sparse fused": (
            0.5 * (pen.L1() + pen.Fused()),
            lambda T, w: [0.5 * _l1(T, w), 0.5 * _fused(T, w, chain)],
        ),
        "graph": (pen.Fused(ring), lambda T, w: [_fused(T, w, ring)]),
        "sparse graph": (
            pen.L1() + 0.3 * pen.Fused(ring),
            lambda T, w: [_l1(T, w), 0.3 * _fused(T, w, ring)],
        ),
        "nuclear": (pen.Nuclear(), lambda T, w: [cp.normNuc(cp.multiply(w, T))]),
        "sparse nuclear": (
            0.3 * pen.L1() + pen.Nuclear(),
            lambda T, w: [0.3 * _l1(T, w), cp.normNuc(cp.multiply(w, T))],
        ),
        "sign": (pen.L1() + pen.Bounds(upper=0), lambda T, w: [_l1(T, w), T <= 0]),
        "sign alone": (pen.Bounds(lower=0), lambda T, w: [T >= 0]),
        "box": (
            pen.L1() + pen.Bounds(-0.1 * size, 0.2 * size),
            lambda T, w: [_l1(T, w), -0.1 * size <= T, 0.2 * size >= T],
        ),
        "signed group": (
            pen.Group() + pen.Bounds(upper=0),
            lambda T, w: [_groups(T, w, alone), T <= 0],
        ),
        "signed fused": (
            pen.Fused() + pen.Bounds(upper=0),
            lambda T, w: [_fused(T, w, chain), T <= 0],
        ),
    }


def _off(A):
    return cp.multiply(1 - np.eye(A.shape[0]), A)


PRECISION_PENALTIES = {
    "l1": (pen.L1(), lambda A, w: [_l1(_off(A), w)]),
    "diagonal": (pen.L1(diagonal=True), lambda A, w: [_l1(A, w)]),
    "mtp2": (pen.Bounds(upper=0), lambda A, w: [_off(A) <= 0]),
    "box": (
        pen.L1() + pen.Bounds(-0.05, 0.1),
        lambda A, w: [_l1(_off(A), w), _off(A) >= -0.05, _off(A) <= 0.1],
    ),
}


def plain_optimum(X, Y, eta, beta, structure, rest, known=None):
    """The optimum of the paper's formula plus ``rest(A, T)``, with nothing from the package."""
    (n, p), q = X.shape, Y.shape[1]
    A = cp.Variable((q, q), symmetric=True) if known is None else cp.Constant(known)
    T = cp.Variable((q, p))

    def quadratic(M):
        values, vectors = np.linalg.eigh(M)
        return cp.matrix_frac(T @ (vectors * np.sqrt(values.clip(0))), A)

    cost = -cp.log_det(A) + cp.trace(Y.T @ Y @ A) / n + 2 * cp.trace(T @ X.T @ Y) / n
    cost += quadratic(X.T @ X / n)
    if eta:
        u = cp.Variable(nonneg=True)
        cost += eta * (u if beta == 1 else cp.power(u, beta, approx=False))
    parts = [*rest(A, T), *([quadratic(structure.toarray()) <= u] if eta else [])]
    cost += sum(part for part in parts if not isinstance(part, cp.Constraint))
    program = cp.Problem(cp.Minimize(cost), [c for c in parts if isinstance(c, cp.Constraint)])
    return by_clarabel(program, tol=1e-10, accept_unknown=True)
