"""The usual linear methods, tuned on the same folds and scales as `GenGMCV`."""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import ridge_regression

from gengm._support.arrays import Array, as_count
from gengm._support.errors import Refusal
from gengm.estimators.baselines.group_lasso import group_lasso
from gengm.estimators.linear import LinearModel
from gengm.estimators.sample import Columns, scaled, unscaled
from gengm.problem import Problem
from gengm.solvers import solve
from gengm.tuning.folds import split

# A default ℓ1 path has five steps to a decade, and ends after a decade without a better score.
MU_SHARES = 10 ** (-np.arange(26) / 5)
PATIENCE = 5
MAX_COMPONENTS = 30

Penalties = dict[str, float]


class Fit(NamedTuple):
    """Coefficients ``B`` (p, q) on the scaled data, and other fitted attributes by name."""

    B: Array
    attributes: dict[str, Any]


class Baseline(LinearModel):
    """A linear method whose penalty is chosen by cross-validation, or fixed by giving one value.

    Parameters
    ----------
    mus : float or sequence, optional
        Values of the penalty μ to try. The default grid comes from the data.
    cv, standardize, random_state
        As in `GenGMCV`.

    Attributes
    ----------
    coef_ : array of shape (q, p), or (p,) for a 1-D ``y``
    intercept_ : array of shape (q,), or a float for a 1-D ``y``
    mu_ : float
        The chosen penalty, which refers to the centred and scaled data.
    results_ : data frame
        Each setting tried and its mean squared error, ``score``; NaN if there was no choice.
    """

    def __init__(
        self, mus: Any = None, *, cv: Any = 5, standardize: bool | str = True, random_state: Any = 0
    ) -> None:
        self.mus = mus
        self.cv = cv
        self.standardize = standardize
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to predictors ``X`` (n, p) and responses ``y`` (n, q) or (n,)."""
        X, Y = self._training_arrays(X, y)
        xs, ys = self._scaled(X, Y)
        paths = self._grid(xs.values, ys.values)
        scores = [[np.nan]]
        if len(paths) > 1 or len(paths[0]) > 1:
            folds = self._folds(X, Y)
            scores = [self._scores(path, folds, ys.scale) for path in paths]
        tried = [(k, step) for k, along in enumerate(scores) for step in range(len(along))]
        self.results_ = pd.DataFrame({**paths[k][i], "score": scores[k][i]} for k, i in tried)
        k, step = min(tried, key=lambda at: scores[at[0]][at[1]])
        step, fit = self._refit(xs.values, ys.values, paths[k], step, scores[k][step])
        self._keep_coefficients(unscaled(fit.B, xs, ys), xs, ys)
        for name, value in (paths[k][step] | self._in_units(fit.attributes, ys.scale)).items():
            setattr(self, f"{name}_", value)
        more_beyond = step == len(paths[k]) - 1 or (step == 0 and fit.B.any())
        if getattr(self, "mus", None) is not None and len(paths[k]) > 1 and more_beyond:
            warnings.warn(
                f"The chosen mu={self.mu_:.3g} lies at the edge of mus. Widen the grid.",
                stacklevel=2,
            )
        return self

    def _grid(self, X: Array, Y: Array) -> list[list[Penalties]]:
        """The settings to try, as paths that start from the simplest model."""
        raise NotImplementedError

    def _path(self, X: Array, Y: Array, path: list[Penalties]) -> Iterator[Fit]:
        """The fit at each setting of ``path``, computed when it is asked for."""
        raise NotImplementedError

    def _refit(
        self, X: Array, Y: Array, path: list[Penalties], step: int, score: float
    ) -> tuple[int, Fit]:
        """The final step and its fit to all rows, given the ``step`` with the best ``score``."""
        *_, fit = self._path(X, Y, path[: step + 1])
        return step, fit

    def _stops_early(self) -> bool:
        return self.mus is None

    def _in_units(self, attributes: dict[str, Any], y_scale: Array) -> dict[str, Any]:
        return attributes

    def _scaled(self, X: Array, Y: Array) -> tuple[Columns, Columns]:
        return scaled(X, Y, np.ones(len(X)), self.standardize)

    def _folds(self, X: Array, Y: Array) -> list[Any]:
        """For each fold, the scaled training columns and the test rows in the user's units."""
        pairs = split(self.cv, X, Y, random_state=self.random_state)
        return [(*self._scaled(X[train], Y[train]), X[test], Y[test]) for train, test in pairs]

    def _scores(self, path: list[Penalties], folds: list[Any], unit: Array) -> list[float]:
        scores: list[float] = []
        walks = [self._path(xs.values, ys.values, path) for xs, ys, _, _ in folds]
        for fits in zip(*walks, strict=True):
            residuals = [
                Y - ys.mean - (X - xs.mean) @ unscaled(fit.B, xs, ys)
                for fit, (xs, ys, X, Y) in zip(fits, folds, strict=True)
            ]
            scores.append(float(np.mean((np.vstack(residuals) / unit) ** 2)))
            if self._stops_early() and len(scores) > np.argmin(scores) + PATIENCE:
                break
        return scores


class Las(Baseline):
    """The lasso on vec(B): ``‖Y − XB‖²/n + μ·Σ|B_jk|``, with one μ for all responses.

    `Baseline` gives the parameters and attributes. ``dual_gap_`` bounds the distance of this
    objective from its minimum.
    """

    def _grid(self, X: Array, Y: Array) -> list[list[Penalties]]:
        return [mu_path(self.mus, 2 * np.abs(X.T @ Y).max() / len(X))]

    def _path(self, X: Array, Y: Array, path: list[Penalties]) -> Iterator[Fit]:
        # This is the Oracle at Ωyy = I. On spectra, scikit-learn's lasso stalls and ours does not.
        problem, solution = Problem(X, Y, known_precision=np.eye(Y.shape[1])), None
        tol = 1e-7 * (np.vdot(Y, Y) / len(Y) or 1.0)  # With Ωyy fixed, the gap has units.
        for setting in path:
            solution = solve(problem.at_level(setting["mu"]), tol=tol, start=solution)
            yield Fit(solution.coefficients, {"dual_gap": solution.gap})


class GLas(Baseline):
    """The group lasso on the rows of B: ``‖Y − XB‖²/n + μ·Σ‖B_j‖₂``.

    `Baseline` gives the parameters and attributes. ``dual_gap_`` is as in `Las`.
    """

    def _grid(self, X: Array, Y: Array) -> list[list[Penalties]]:
        return [mu_path(self.mus, 2 * np.linalg.norm(X.T @ Y, axis=1).max() / len(X))]

    def _path(self, X: Array, Y: Array, path: list[Penalties]) -> Iterator[Fit]:
        B: Array = np.zeros((X.shape[1], Y.shape[1]))
        for setting in path:
            B, gap = group_lasso(X, Y, setting["mu"], B)
            yield Fit(B, {"dual_gap": gap})


class Ridge(Baseline):
    """Ridge regression: ``‖Y − XB‖²/n + μ·‖B‖²``. `Baseline` gives parameters and attributes."""

    def _grid(self, X: Array, Y: Array) -> list[list[Penalties]]:
        trace = np.vdot(X, X) / len(X)  # No eigenvalue of Sxx is larger.
        return [mu_path(self.mus, trace, np.geomspace(100, 1e-9, 34))]

    def _path(self, X: Array, Y: Array, path: list[Penalties]) -> Iterator[Fit]:
        for setting in path:
            coefficients = ridge_regression(X, Y, len(X) * setting["mu"], check_input=False)
            yield Fit(np.atleast_2d(coefficients).T, {})

    def _stops_early(self) -> bool:
        return False


class PLS(Baseline):
    """Partial least squares, with the chosen number of components in ``n_components_``.

    Parameters
    ----------
    components : int or sequence, optional
        Numbers of components to try; by default up to 30. None exceeds the rank of ``X``.
    cv, standardize, random_state
        As in `Baseline`, which also lists the attributes.
    """

    def __init__(
        self,
        components: Any = None,
        *,
        cv: Any = 5,
        standardize: bool | str = True,
        random_state: Any = 0,
    ) -> None:
        self.components = components
        self.cv = cv
        self.standardize = standardize
        self.random_state = random_state

    def _grid(self, X: Array, Y: Array) -> list[list[Penalties]]:
        given = range(1, MAX_COMPONENTS + 1) if self.components is None else self.components
        counts = [as_count(count, "Each of components") for count in np.ravel(given).tolist()]
        if not counts:
            raise Refusal("components is empty. Give at least one number, or leave it unset.")
        usable = np.unique(np.minimum(counts, np.linalg.matrix_rank(X)))
        return [[{"n_components": int(count)} for count in usable]]

    def _path(self, X: Array, Y: Array, path: list[Penalties]) -> Iterator[Fit]:
        most = min(path[-1]["n_components"], np.linalg.matrix_rank(X)) if Y.any() else 0
        rotations, loadings = np.zeros((X.shape[1], 0)), np.zeros((Y.shape[1], 0))
        if most:  # Components are nested, so one fit serves every count.
            model = PLSRegression(most, scale=False, max_iter=100_000).fit(X, Y)
            rotations, loadings = model.x_rotations_, model.y_loadings_
        for setting in path:
            count = int(setting["n_components"])
            yield Fit(rotations[:, :count] @ loadings[:, :count].T, {})

    def _stops_early(self) -> bool:
        return False


def as_grid(given: Any, name: str) -> Array:
    """Positive penalties, from the largest down."""
    values = np.atleast_1d(np.asarray(given, dtype=float))
    if values.ndim != 1 or not values.size or not ((values > 0) & np.isfinite(values)).all():
        raise Refusal(f"{name} must be one or more positive numbers, but is {given!r}.")
    return np.unique(values)[::-1]


def mu_path(given: Any, unit: float, shares: Array = MU_SHARES) -> list[Penalties]:
    """The user's values of μ, or else ``shares`` of ``unit``, from the largest down."""
    mus = (unit or 1.0) * shares if given is None else as_grid(given, "mus")
    return [{"mu": float(mu)} for mu in mus]
