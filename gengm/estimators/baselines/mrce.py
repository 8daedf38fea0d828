"""`MRCE`: sparse regression coefficients and a sparse precision, estimated in turn."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from gengm._support.convergence import ConvergenceWarning
from gengm._support.types import Array
from gengm.estimators.baselines.linear_methods import Baseline, Estimate, mu_path
from gengm.problem import Problem
from gengm.solvers import solve
from gengm.tuning.grids import as_grid
from gengm.tuning.search import Setting

LAM_SHARES = np.array([0.1, 0.01])
HEADROOM = 10**0.4  # Other local minima persist above the μ at which B = 0 becomes one.
MAX_ROUNDS = 1000
# The gain of a round at which the final fit ends, and a fold's for each response.
TOLERANCE, FOLD_TOLERANCE = 1e-5, 3e-4


class MRCE(Baseline):
    """Multivariate regression with covariance estimation (Rothman, Levina and Zhu, 2010).

    With ``E = Y − XB`` and the precision Ω of the residuals, it lowers:

        tr(Ω EᵀE)/n − logdet Ω + λ·Σ|Ω_ij| + μ·Σ|B_jk|

    This is not jointly convex, so **the result is a local one** and has no gap: neither B nor Ω
    alone can improve on it, but a better pair may exist. Every fit starts from least squares. The
    diagonal of Ω is penalised too; otherwise, with p ≥ n, an exact fit of one response sends the
    objective to −∞.

    Parameters
    ----------
    mus, lams : float or sequence, optional
        Positive values to try. The default grids come from the data.
    cv, standardize, random_state
        As in `Baseline`.

    Attributes
    ----------
    lam_ : float
    precision_ : array of shape (q, q)
        Ω in the original units. `Baseline` lists the other attributes.
    """

    def __init__(
        self,
        mus: Any = None,
        lams: Any = None,
        *,
        cv: Any = 5,
        standardize: bool | str = True,
        random_state: Any = 0,
    ) -> None:
        super().__init__(mus, cv=cv, standardize=standardize, random_state=random_state)
        self.lams = lams

    def _grid(self, X: Array, Y: Array) -> list[list[Setting]]:
        default = LAM_SHARES * (np.mean(Y**2) or 1.0)
        paths = []
        for lam in map(
            float, default if self.lams is None else as_grid(self.lams, "lams", positive=True)
        ):
            mu_max = 2 * np.abs(X.T @ Y @ _best_precision(Y, lam)[0]).max() / len(X)
            mus = mu_path(self.mus, HEADROOM * mu_max)
            paths.append([{**setting, "lam": lam} for setting in mus])
        return paths

    def _path(self, X: Array, Y: Array, path: list[Setting]) -> Iterator[Estimate]:
        return _fits(X, Y, path, FOLD_TOLERANCE * Y.shape[1])

    def _refit(
        self, X: Array, Y: Array, path: list[Setting], step: int, score: float
    ) -> tuple[int, Estimate]:
        # Fits jump as μ falls, and the whole sample may jump later than the folds did. A fit that
        # is worse on its own rows than theirs were on new rows has not yet jumped.
        for at, fit in enumerate(_fits(X, Y, path[step:], TOLERANCE), step):
            if at == len(path) - 1 or np.mean((Y - X @ fit[0]) ** 2) <= score:
                break
        return at, fit

    def _in_units(self, attributes: dict[str, Any], y_scale: Array) -> dict[str, Any]:
        return {"precision": attributes["precision"] / np.outer(y_scale, y_scale)}


def _fits(X: Array, Y: Array, path: list[Setting], tol: float) -> Iterator[Estimate]:
    """Minimise in B and in Ω by turns, until a round gains less than ``tol``."""
    # From B = 0, the whole sample can stay at a nearly empty fit that every fold has left. So each
    # fit starts from the precision that least squares leave, and its first B from the last one's.
    lam = path[0]["lam"]
    first_B: Array = np.zeros((X.shape[1], Y.shape[1]))
    first, _ = _best_precision(Y - X @ np.linalg.lstsq(X, Y)[0], lam, tol)
    for setting in path:
        mu, precision, objective = setting["mu"], first, np.inf
        B = first_B = _best_coefficients(X, Y, mu, tol, first, first_B)
        for _ in range(MAX_ROUNDS):
            precision, fit = _best_precision(Y - X @ B, lam, tol, precision)
            objective, before = fit + mu * np.abs(B).sum(), objective
            if before - objective < tol:
                break
            B = _best_coefficients(X, Y, mu, tol, precision, B)
        else:
            warnings.warn(
                f"MRCE was still moving after {MAX_ROUNDS} rounds at mu={mu:.3g} and "
                f"lam={lam:.3g}. Try larger penalties.",
                ConvergenceWarning,
                stacklevel=2,
            )
        yield B, {"precision": precision}


def _best_coefficients(
    X: Array, Y: Array, mu: float, tol: float, precision: Array, start: Array
) -> Array:
    """In B this is the Oracle's problem, with responses YΩ, precision Ω⁻¹ and links −Bᵀ."""
    covariance = np.linalg.inv(precision)
    problem = Problem(X, Y @ precision, mu, known_precision=covariance)
    return -solve(problem, tol=tol / 10, start=(covariance, -start.T)).direct_links.T


def _best_precision(
    E: Array, lam: float, tol: float = TOLERANCE, start: Array | None = None
) -> tuple[Array, float]:
    """The graphical lasso of the residuals and its objective; adding λI penalises the diagonal."""
    problem = Problem.from_moments(E.T @ E / len(E) + lam * np.eye(E.shape[1]), lam=lam)
    solution = solve(problem, tol=tol / 10, start=None if start is None else (start, None))
    return solution.precision, solution.objective
