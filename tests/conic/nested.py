"""Seeded models of nested expressions in raw units, each with a twin in NumPy to judge it.

Nothing here makes up for the columns' scales, which differ by up to 1e5. Each weight and each
budget is set at an anchor, so a model with an interior has one that is known.
"""

from collections.abc import Callable
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy import special

import gengm


class Twins(NamedTuple):
    """One function, of CVXPY expressions and of arrays."""

    cvxpy: Callable
    numpy: Callable
    text: str

    def after(self, inner):
        return Twins(
            lambda *x: self.cvxpy(inner.cvxpy(*x)),
            lambda *x: self.numpy(inner.numpy(*x)),
            f"{self.text}({inner.text})",
        )


def same(function, text):
    return Twins(function, function, text)


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def affine(rng, A0, T0):
    """A matrix that is affine in the precision and the links, and not zero at the anchor."""
    q = len(A0)
    off, W = 1 - np.eye(q), rng.standard_normal((2, q))
    centre = A0 * rng.uniform(0.3, 0.8)
    choices = [
        same(lambda A, T: A, "A"),
        same(lambda A, T: A, "A"),
        Twins(lambda A, T: cp.multiply(off, A), lambda A, T: off * A, "off(A)"),
        same(lambda A, T: A[:1], "A[0]"),
        same(lambda A, T: A - centre, "A - centre"),
        same(lambda A, T: W @ A, "W @ A"),
        same(lambda A, T: A[1:] - A[:-1], "diff(A)"),
    ]
    if T0.size:
        choices += 2 * [same(lambda A, T: T, "T"), same(lambda A, T: W @ T, "W @ T")]
    return pick(rng, choices)


@np.errstate(over="ignore")
def exp(x):
    """A point far out may cost infinitely much."""
    return np.exp(x)


def entrywise(rng, size):
    """A convex function of each entry that is never negative. The entries reach ``size``."""
    knee, p = size * 10 ** rng.uniform(-2, 0), rng.uniform(1.1, 3)
    return pick(
        rng,
        [
            Twins(cp.abs, np.abs, "abs"),
            Twins(cp.square, np.square, "square"),
            Twins(lambda x: cp.huber(x, knee), lambda x: 2 * special.huber(knee, x), "huber"),
            Twins(lambda x: cp.abs(x) ** p, lambda x: np.abs(x) ** p, "power"),
            Twins(lambda x: cp.exp(x / size), lambda x: exp(x / size), "exp"),
            Twins(lambda x: cp.logistic(x / size), lambda x: np.logaddexp(0, x / size), "logistic"),
            Twins(
                lambda x: cp.maximum(x, 0.3 * cp.abs(x)),
                lambda x: np.maximum(x, -0.3 * x),
                "pinball",
            ),
        ],
    )


def singular_values(x):
    return np.linalg.svd(x, compute_uv=False)


NORMS = [
    Twins(cp.sum_squares, lambda x: (x**2).sum(), "sum_squares"),
    Twins(lambda x: cp.norm(x, "fro"), np.linalg.norm, "fro"),
    Twins(cp.norm1, lambda x: np.abs(x).sum(), "norm1"),
    Twins(cp.norm_inf, lambda x: np.abs(x).max(), "norm_inf"),
    Twins(lambda x: cp.pnorm(x, 3), lambda x: np.linalg.norm(x.ravel(), 3), "pnorm"),
    Twins(
        lambda x: cp.sum(cp.norm(x, axis=0)), lambda x: np.linalg.norm(x, axis=0).sum(), "groups"
    ),
]
OF_AFFINE = [
    *NORMS,
    Twins(cp.normNuc, lambda x: singular_values(x).sum(), "nuclear"),
    Twins(cp.sigma_max, lambda x: singular_values(x).max(), "sigma_max"),
]
OF_NONNEGATIVE = [
    *NORMS,
    *3 * [Twins(cp.sum, np.sum, "sum")],
    Twins(cp.max, np.max, "max"),
    Twins(lambda x: cp.sum_largest(x, 2), lambda x: np.sort(x, None)[-2:].sum(), "sum_largest"),
    Twins(lambda x: cp.sum(cp.cumsum(x, 1)), lambda x: np.cumsum(x, 1).sum(), "cumsum"),
]


def nested(rng, anchor):
    """A convex function of the two matrices, which is positive at the ``anchor``."""
    f = affine(rng, *anchor)
    if rng.random() < 0.5:
        f = entrywise(rng, np.abs(f.numpy(*anchor)).max()).after(f)
        f = pick(rng, OF_NONNEGATIVE).after(f)
    else:
        f = pick(rng, OF_AFFINE).after(f)
    if rng.random() < 0.25:
        f = entrywise(rng, f.numpy(*anchor)).after(f) if rng.random() < 0.7 else hinge(f, anchor)
    return f


def hinge(f, anchor):
    start = f.numpy(*anchor) / 2
    return Twins(lambda x: cp.pos(x - start), lambda x: max(x - start, 0), "hinge").after(f)


class Draw(NamedTuple):
    """The rows, the weighted costs, the budgets, and a point that meets them all."""

    X: np.ndarray
    Y: np.ndarray
    costs: list
    budgets: list
    anchor: tuple
    has_interior: bool

    @classmethod
    def of(cls, seed):
        rng = np.random.default_rng([seed, 30])
        n, q, p = 40, rng.integers(2, 6), rng.choice([0, 0, 3])
        X, noise = rng.standard_normal((n, p)), rng.standard_normal((n, q))
        Y = X @ rng.standard_normal((p, q)) / 2 + noise + noise[:, :1]
        middle, spread = rng.uniform(-2, 2), rng.choice([0, 1, 2.5, 2.5])
        y, x = (10 ** (middle + rng.uniform(-spread, spread, k)) for k in (q, p))
        X, Y = X * x, Y * y
        A = np.linalg.inv(Y.T @ Y / n + rng.uniform(0.2, 2) * np.diag(y**2))
        if rng.random() < 0.3:  # As a user who thinks of all columns as alike would have it.
            A = np.linalg.inv(Y.T @ Y / n + np.median(y) ** 2 * np.eye(q))
        A = (A + A.T) / 2
        anchor = A, -A @ np.linalg.lstsq(X, Y)[0].T / 3 if p else np.zeros((q, 0))
        counts = pick(rng, [(1, 0), (0, 1), (0, 1), (1, 1), (1, 1), (2, 1), (0, 2)])
        costs, budgets = ([nested(rng, anchor) for _ in range(k)] for k in counts)
        costs = [(10 ** rng.uniform(-1, 0.5) / f.numpy(*anchor), f) for f in costs]
        budgets = [(rng.uniform(1.05, 1.5) * f.numpy(*anchor), f) for f in budgets]
        if not (has_interior := rng.random() < 0.85):
            pinned = same(lambda M, T: M[:1, 1:] - A[:1, 1:], "A[0] - anchor")
            budgets.append((0.0, pick(rng, OF_AFFINE).after(pinned)))
        return cls(X, Y, costs, budgets, anchor, has_interior)

    def __str__(self):
        budgets = [f"{f.text} <= {most:.1e}" for most, f in self.budgets]
        return "; ".join([f.text for _, f in self.costs] + budgets)

    def model(self):
        model = gengm.conic.formulate(gengm.Problem(self.X, self.Y, mu=0.0))
        matrices = model.precision, model.direct_links
        for k, (weight, f) in enumerate(self.costs):
            model.terms[f"cost {k}"] = weight * f.cvxpy(*matrices)
        model.constraints += [f.cvxpy(*matrices) <= most for most, f in self.budgets]
        return model

    def objective(self, A, T):
        if np.linalg.eigvalsh(A / np.sqrt(np.abs(np.outer(*2 * [A.diagonal()]))))[0] <= 0:
            return np.inf
        residuals = self.Y + self.X @ np.linalg.solve(A, T).T
        likelihood = np.vdot(residuals @ A, residuals) / len(self.Y) - np.linalg.slogdet(A)[1]
        return likelihood + sum(weight * f.numpy(A, T) for weight, f in self.costs)

    def used(self, A, T):
        """The largest share of a budget that a point uses. Budgets of zero are left out."""
        return max((f.numpy(A, T) / most for most, f in self.budgets if most), default=0.0)

    def made_feasible(self, A, T):
        """The point, pinned if there is no interior, and then drawn towards the anchor."""
        A = A.copy()
        if not self.has_interior:
            A[0, 1:] = A[1:, 0] = self.anchor[0][0, 1:]
        for share in (0, *np.geomspace(1e-12, 1, 50)):
            point = [M + share * (M0 - M) for M, M0 in zip((A, T), self.anchor, strict=True)]
            if self.used(*point) <= 1:
                break
        return point
