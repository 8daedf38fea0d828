"""Seeded random problems over shapes, scales, collinearity and penalties."""

import numpy as np

from gengm import structures


def draw(seed, gentle=False):
    """Arguments for `Problem`. ``gentle`` ones are small and well conditioned, for slow solvers."""
    rng = np.random.default_rng(seed)
    n = rng.integers(12, 30) if gentle else rng.choice([2, 3, 5, 10, 25, 60, 400])
    p = rng.integers(1, 9) if gentle else rng.choice([1, 2, 7, 30, 120, 700])
    q = rng.integers(1, 4) if gentle else rng.choice([1, 2, 3, 5, 9])
    memory = rng.choice([0, 0.5] if gentle else [0, 0.5, 0.95, 0.9999])
    X = rng.standard_normal((n, p))
    for j in range(1, p):
        X[:, j] = memory * X[:, j - 1] + np.sqrt(1 - memory**2) * X[:, j]
    if not gentle and p > 2 and rng.random() < 0.25:
        X[:, 1], X[:, 2] = X[:, 0], rng.choice([0.0, 1.0])
    noise = 1.0 if gentle else rng.choice([1.0, 0.1, 0.01])
    B = rng.standard_normal((p, q)) * (rng.random((p, q)) < min(0.5, 4 / p))
    Y = X @ B + noise * rng.standard_normal((n, q))
    if not gentle and q > 1 and rng.random() < 0.25:
        Y[:, -1] = -Y[:, :-1].sum(axis=1) + rng.choice([0, 1e-2, 1e-1]) * rng.standard_normal(n)

    x, y = 10 ** rng.uniform(-6, 6, 2)
    X, Y = X * x, Y * y
    mu_max = 2 * np.abs(Y.T @ X).max() / n
    mu = mu_max * 10 ** rng.uniform(-1.3 if gentle else -4 if p <= 120 else -2, 0.1)
    lam = y**2 * rng.choice([0, 0, 1e-3, 0.03, 0.5])
    if rng.random() < 0.25:
        mu = mu * rng.choice([0, 0.5, 1, 3, np.inf], (q, p), p=_shares(min(0.1, 1 / p)))
    if rng.random() < 0.25:
        upper = np.triu(rng.choice([0, 0.01, 0.1, 1, np.inf], (q, q), p=_shares(0.1)), 1)
        lam = y**2 * (upper + upper.T)
    known = None
    if rng.random() < 0.1 and np.ndim(lam) == 0:
        half = rng.standard_normal((q, 2 * q)) / y
        known = half @ half.T
    eta = rng.choice([0, 0, 1e-3, 0.1, 10, 1 if gentle else 1e3])
    beta = rng.choice([1, 1, 1.0001, 1.05, 2, 4])
    return {
        "X": X,
        "Y": Y,
        "mu": mu,
        "lam": lam,
        "eta": x ** (2 * beta) * eta,  # As u scales with 1/x², this is the same prior in any units.
        "beta": beta,
        "structure": structures.differences(int(p), int(rng.integers(3))),
        "known_precision": known,
    }


def _shares(zero):
    return [zero, 0.2, 0.6 - zero, 0.1, 0.1]


def plain_objective(A, T, X, Y, mu, lam, eta, beta, structure, **_):
    """Formula (2.2) of the paper, written out with no help from the package."""
    n, R = len(X), np.linalg.inv(A)
    off = A - np.diag(np.diag(A))
    return (
        -np.linalg.slogdet(A)[1]
        + np.trace(Y.T @ Y @ A) / n
        + 2 * np.sum(Y.T @ X * T) / n
        + np.trace(R @ (T @ X.T) @ (X @ T.T)) / n
        + eta * max(np.trace(R @ (T @ structure) @ T.T), 0) ** beta
        + np.sum(np.broadcast_to(lam, A.shape)[off != 0] * np.abs(off[off != 0]))
        + np.sum(np.broadcast_to(mu, T.shape)[T != 0] * np.abs(T[T != 0]))
    )
