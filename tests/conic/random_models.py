"""Seeded models in any units, from parts that between them use every cone.

A part takes the precision, the links and the `Units` that they are in, and is the same model in
all units. The identity with no links meets every part's constraints, with room to spare.
"""

import warnings
from typing import NamedTuple

import cvxpy as cp
import numpy as np

import gengm


class Units(NamedTuple):
    """The columns' scales, and a factor ``k`` for whatever else can take one."""

    y: np.ndarray
    x: np.ndarray
    k: float

    @property
    def yy(self):
        return np.outer(self.y, self.y)

    @property
    def yx(self):
        return np.outer(self.y, self.x)


def off(A, u):
    return cp.multiply(u.yy * (1 - np.eye(len(u.y))), A)


def latent(A, T, u, level=0.25):
    L = cp.Variable(A.shape, symmetric=True)
    return [0.1 * cp.sum(cp.abs(off(A + L, u))) + level * u.y**2 @ cp.diag(L), u.k * L >> 0]


def rank_zero(A, T, u):
    return latent(A, T, u, level=5.0)


def hub(A, T, u):
    V = cp.Variable(A.shape)
    hubs = 0.05 * cp.sum(cp.abs(off(V, u))) + 0.1 * cp.sum(cp.norm(off(V, u), axis=0))
    return [0.2 * cp.sum(cp.abs(off(A - V - V.T, u))) + hubs, cp.diag(V) == 0]


def condition(A, T, u):
    least = cp.Variable(nonneg=True) / u.k * np.diag(u.y**-2)
    return [least << A, 2 * least >> A]


def determinant(A, T, u):
    return [-0.3 * (cp.log_det(A) + 2 * np.log(u.y).sum())]


def logarithm(A, T, u):
    return [-0.2 * (cp.log(A[0, 0]) + 2 * np.log(u.y[0])), cp.exp(A[0, 1] * u.yy[0, 1]) <= 1.1]


def entropy(A, T, u):
    return [0.5 * u.y[1] ** 2 * cp.kl_div(A[1, 1], 0.5 / u.y[1] ** 2)]


def power(A, T, u):
    return [0.3 / u.k**1.7 * cp.sum(cp.power(cp.abs(u.k * off(A, u)), 1.7))]


def root(A, T, u):
    return [-0.4 * u.y[0] * cp.sqrt(A[0, 0]), cp.inv_pos(A[1, 1]) <= 1.2 * u.y[1] ** 2]


def squares(A, T, u):
    return [cp.sum_squares(u.k * off(A, u)) <= (0.2 * u.k) ** 2]


def parameter(A, T, u):
    level, most = cp.Parameter(nonneg=True, value=0.2 / u.k), cp.Parameter(value=1.1 / u.yy[0, 0])
    return [level * cp.sum(cp.huber(u.k**0.5 * off(A, u), 0.1 * u.k**0.5)), A[0, 0] <= most]


def huge_bounds(A, T, u):
    limits = np.where(np.arange(len(u.y)) % 2, np.inf, 1e12 * u.k)
    return [
        cp.sum(cp.abs(u.k * off(A, u)), axis=0) <= limits,
        u.k * cp.trace(A) <= 1e15 * u.k / u.y.min() ** 2,
    ]


def idle(A, T, u):
    nothing = cp.Parameter(nonneg=True, value=0.0)
    return [nothing * cp.max(cp.abs(off(A, u))), cp.norm(off(A, u), "fro") <= 100]


def largest(A, T, u):
    return [
        0.3 / u.k * cp.sum_largest(cp.abs(u.k * off(A, u)), 3),
        u.k * A[0, 1] <= 0.05 * u.k / u.yy[0, 1],
    ]


def ball(A, T, u):
    return [cp.norm(u.k * cp.multiply(u.yx, T), "fro") <= 0.4 * u.k]


def budget(A, T, u):
    return [cp.sum(cp.multiply(u.k * u.yx, cp.abs(T))) <= 0.6 * u.k]


def contrasts(A, T, u):
    return [u.k * (T @ u.x) == 0]


def box(A, T, u):
    return [cp.square(T) <= (0.3 / u.yx) ** 2]


def low_rank(A, T, u):
    K = cp.Variable(T.shape)
    rest = 0.1 * cp.sum(cp.abs(cp.multiply(u.yx, T - K)))
    return [rest + 0.15 / u.k * cp.normNuc(cp.multiply(u.k * u.yx, K))]


def slack(A, T, u):
    over = cp.Variable(T.shape, nonneg=True)
    return [0.3 * cp.sum(cp.multiply(u.yx / u.k, over)), u.k * T <= over]


def quadratic(A, T, u):
    return [0.5 * cp.quad_form(u.y[0] * T[0], np.outer(u.x, u.x) * (0.5 + np.eye(len(u.x))))]


OF_PRECISION = [latent, rank_zero, hub, condition, determinant, logarithm, entropy, power, root]
OF_PRECISION += [squares, parameter, huge_bounds, idle, largest]
OF_LINKS = [ball, budget, contrasts, box, low_rank, slack, quadratic]


class Draw(NamedTuple):
    """Columns of unit scale, the weights of the two ℓ1 penalties, and the parts."""

    X: np.ndarray
    Y: np.ndarray
    mu: float
    lam: float
    parts: list

    @classmethod
    def of(cls, seed):
        rng = np.random.default_rng(seed)
        n, q, p = rng.choice([12, 50]), rng.integers(2, 5), rng.choice([0, 2, 5])
        X, noise = rng.standard_normal((n, p)), rng.standard_normal((n, q))
        Y = X[:, :2] @ rng.standard_normal((min(p, 2), q)) / 2 + noise + noise[:, :1]
        pool = OF_PRECISION + OF_LINKS * 2 * bool(p)
        parts = [pool[k] for k in rng.choice(len(pool), rng.integers(1, 4), replace=False)]
        return cls(X, Y / Y.std(0), rng.choice([0, 0.1]), rng.choice([0, 0.05]), parts)

    def units(self, rng=None):
        """Those of scale 1, or random ones from 1e-4 to 1e4, perhaps mixed among the columns."""
        q, p = self.Y.shape[1], self.X.shape[1]
        if rng is None:
            return Units(np.ones(q), np.ones(p), 1.0)
        is_mixed = rng.random() < 0.5
        y, x = (10 ** rng.uniform(-4, 4, k if is_mixed else 1) * np.ones(k) for k in (q, p))
        return Units(y, x, 10 ** rng.uniform(-4, 4))

    def model(self, u):
        problem = gengm.Problem(self.X * u.x, self.Y * u.y, self.mu * u.yx, self.lam * u.yy)
        model = gengm.conic.formulate(problem)
        for k, part in enumerate(self.written(model.precision, model.direct_links, u)):
            if isinstance(part, cp.Constraint):
                model.constraints.append(part)
            else:
                model.terms[f"part {k}"] = part
        return model

    def written(self, A, T, u):
        return [each for part in self.parts for each in part(A, T, u)]

    def plain(self, at=None):
        """The optimum and its point at scale 1, or the value ``at`` a point, by CVXPY alone."""
        (n, p), q, u = self.X.shape, self.Y.shape[1], self.units()
        A, T = cp.Variable((q, q), symmetric=True), cp.Variable((q, p)) if p else np.zeros((q, 0))
        cost = (
            cp.trace(self.Y.T @ self.Y @ A) / n
            - cp.log_det(A)
            + self.lam * cp.sum(cp.abs(off(A, u)))
        )
        if p:
            root = np.linalg.cholesky(self.X.T @ self.X / n)
            cost += 2 * cp.trace(T @ self.X.T @ self.Y) / n + cp.matrix_frac(T @ root, A)
            cost += self.mu * cp.sum(cp.abs(T))
        written = self._replace(parts=[p for p in self.parts if p not in (huge_bounds, idle)])
        parts = written.written(A, T, u) + (
            [at[0] == A, *([at[1] == T] if p else [])] if at else []
        )
        rules = [part for part in parts if isinstance(part, cp.Constraint)]
        cost += sum(part for part in parts if not isinstance(part, cp.Constraint))
        program = cp.Problem(cp.Minimize(cost), rules)
        with warnings.catch_warnings(action="ignore"):
            try:
                program.solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
            except cp.SolverError:
                program.solve(cp.SCS, eps_abs=1e-10, eps_rel=1e-10)
        return program.value, (A.value, T.value if p else T)
