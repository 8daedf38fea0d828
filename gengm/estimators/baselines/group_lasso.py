"""The group lasso ``‖Y − XB‖²/n + μ·Σ‖B_j‖₂``, solved accurately even on collinear predictors."""

import warnings

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import MultiTaskLasso

from gengm._support.arrays import Array

SWEEPS = 300
MAX_STEPS = 200
ADMITTED = 10  # Predictors that may enter at one Newton step.


def group_lasso(X: Array, Y: Array, mu: float, start: Array) -> tuple[Array, float]:
    """The minimiser B, of shape (p, q) like ``start``, and its duality gap.

    scikit-learn's coordinate descent does the work and proves the gap. On spectra it would need
    millions of sweeps, so where it stalls, Newton's method hands it a better start.
    """
    model = MultiTaskLasso(mu / 2, fit_intercept=False, max_iter=SWEEPS, tol=1e-7, warm_start=True)
    model.coef_ = start.T.copy(order="F")
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(X, Y)
    if model.n_iter_ >= SWEEPS:
        model.coef_ = _newton(X, Y, mu, model.coef_.T).T.copy(order="F")
        model.fit(X, Y)
    return model.coef_.T, 2 * abs(float(model.dual_gap_))  # Its objective is half of ours.


def _newton(X: Array, Y: Array, mu: float, B: Array) -> Array:
    """Since ``μ‖b‖ = min ‖b‖²/d + μ²d/4``, minimise a smooth convex function of ``d ≥ 0``."""
    n, price = len(X), mu**2 / 4

    def ridge(d: Array) -> tuple[Array, Array, float]:
        """The best B at ``d``, the slopes ``XᵀE/n``, and the function's value."""
        on, B = np.flatnonzero(d), np.zeros((len(d), Y.shape[1]))
        Z = X[:, on] * np.sqrt(d[on])
        V = np.linalg.solve(Z.T @ Z + n * np.eye(len(on)), Z.T @ Y)
        B[on], E = V * np.sqrt(d[on, None]), Y - Z @ V
        return B, X.T @ E / n, np.vdot(E, E) / n + np.vdot(V, V) + price * d.sum()

    d = 2 * np.linalg.norm(B, axis=1) / mu
    B, G, value = ridge(d)
    for _ in range(MAX_STEPS):
        gradient = price - (G**2).sum(axis=1)
        if np.where(d > 0, np.abs(gradient), -gradient).max() < 1e-8 * price:
            break
        steepest = np.argsort(np.where(d > 0, np.inf, gradient))[:ADMITTED]
        on = np.union1d(np.flatnonzero(d), steepest[gradient[steepest] < 0])
        S, identity = X[:, on].T @ X[:, on] / n, np.eye(len(on))
        hessian = 2 * np.linalg.solve(identity + S * d[on], S) * (G[on] @ G[on].T)
        C = np.linalg.cholesky((hessian + hessian.T) / 2 + 1e-10 * hessian.trace() * identity)
        step = np.zeros_like(d)
        step[on] = nnls(C.T, C.T @ d[on] - solve_triangular(C, gradient[on], lower=True))[0] - d[on]
        for length in 0.5 ** np.arange(30):
            if (trial := ridge(d + length * step))[2] <= value * (1 + 1e-12):
                break
        else:
            break
        d, (B, G, value) = d + length * step, trial
    return B
