"""The usual linear methods, tuned on the same folds and scales as `GenGMCV`."""

from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.linear_model import ridge_regression

from gengm._support.checks import as_count
from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.data.arrays import as_matrix
from gengm.data.scaling import Columns
from gengm.estimators.linear import LinearModel
from gengm.estimators.observations import Observations, mean_square, named
from gengm.penalties import L1, Group, Penalty
from gengm.problem import Problem
from gengm.solvers import walk
from gengm.solvers.run import Run
from gengm.tuning.folds import groups_for, split
from gengm.tuning.grids import as_grid, warn_at_edge
from gengm.tuning.search import Fold, Outcome, Path, Patience, Setting, Step, best, search, table

# A default ℓ1 path has five steps to a decade, and ends after a decade without a better score,
# or sooner once the score is a tenth worse.
MU_SHARES = 10 ** (-np.arange(26) / 5)
PATIENCE, CLEAR_LOSS = 5, 0.1
MAX_COMPONENTS = 30
# Coefficients B (p, q) on the scaled data, and other fitted attributes by name.
Estimate = tuple[Array, dict[str, Any]]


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

    __metadata_request__fit: ClassVar = {"groups": True}  # As in `GenGMCV`.
    mu_: float

    def __init__(
        self, mus: Any = None, *, cv: Any = 5, standardize: bool | str = True, random_state: Any = 0
    ) -> None:
        self.mus = mus
        self.cv = cv
        self.standardize = standardize
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to ``X`` (n, p) and ``y`` (n, q) or (n,); ``groups`` (n,) go to the splitter."""
        groups = groups_for(self.cv, groups, X, y)
        rows = self._observations(X, y, sample_weight, groups)
        as_matrix(named(rows.Y, rows.y_names), "y")  # Only the graphical model fills in responses.
        xs, ys = rows.scaled(self.standardize)
        paths = self._grid(xs.values, ys.values)
        steps = [Step(paths[0][0], [Outcome(np.nan)], np.nan)]
        chosen = steps[0]
        if len(paths) > 1 or len(paths[0]) > 1:
            stop = Patience(PATIENCE, CLEAR_LOSS) if self._stops_early() else None
            walked = search(self._folds(rows, groups, ys.scale), [Path(p, stop) for p in paths])
            chosen = best(steps := [step for path in walked for step in path])
        self.results_ = table(steps)
        path = next(path for path in paths if chosen.setting in path)
        at = path.index(chosen.setting)
        at, (B, attributes) = self._refit(xs.values, ys.values, path, at, chosen.score)
        B = B * np.outer(1 / xs.scale, ys.scale)
        self._keep_coefficients(B, ys.mean - xs.mean @ B)
        for name, value in (path[at] | self._in_units(attributes, ys.scale)).items():
            setattr(self, f"{name}_", value)
        if "mu" in path[at]:
            warn_at_edge("mu", self.mu_, self.mus, "mus", top=np.inf if B.any() else 0.0)
        return self

    def _grid(self, X: Array, Y: Array) -> list[list[Setting]]:
        """The settings to try, as paths that start from the simplest model."""
        raise NotImplementedError

    def _path(self, X: Array, Y: Array, path: list[Setting]) -> Iterator[Estimate]:
        """The fit at each setting of ``path``, computed when it is asked for."""
        raise NotImplementedError

    def _refit(
        self, X: Array, Y: Array, path: list[Setting], step: int, score: float
    ) -> tuple[int, Estimate]:
        """The final step and its fit to all rows, given the ``step`` with the best ``score``."""
        *_, fit = self._path(X, Y, path[: step + 1])
        return step, fit

    def _stops_early(self) -> bool:
        return self.mus is None

    def _in_units(self, attributes: dict[str, Any], y_scale: Array) -> dict[str, Any]:
        return attributes

    def _folds(self, rows: Observations, groups: Any, unit: Array) -> list[Fold]:
        pairs = split(self.cv, rows.X, rows.Y, groups, self.random_state)
        folds = [
            Fold(
                partial(self._errors, *rows[train].scaled(self.standardize), rows[test], unit), size
            )
            for train, test in pairs
            if (size := rows.weights[test].sum()) and rows.weights[train].any()
        ]
        if not folds:
            raise Refusal("cv gives no fold with both training and test rows.")
        return folds

    def _errors(
        self, xs: Columns, ys: Columns, test: Observations, unit: Array, path: Any, start: None
    ) -> Iterator[Outcome]:
        X, Y = xs.apply(test.X), ys.apply(test.Y)
        for B, _ in self._path(xs.values, ys.values, path):
            yield Outcome(mean_square((Y - X @ B) * (ys.scale / unit), test.weights))


class _Sparse(Baseline):
    """``‖Y − XB‖²/n`` plus μ times a penalty: the model with Ωyy = I, whose links are −Bᵀ."""

    _penalty: ClassVar[Penalty]

    def _problem(self, X: Array, Y: Array) -> Problem:
        return Problem(X, Y, known_precision=np.eye(Y.shape[1]), links_penalty=self._penalty)

    def _grid(self, X: Array, Y: Array) -> list[list[Setting]]:
        return [mu_path(self.mus, self._problem(X, Y).mu_max)]

    def _path(self, X: Array, Y: Array, path: list[Setting]) -> Iterator[Estimate]:
        levels = [setting["mu"] for setting in path]
        for solution in walk(self._problem(X, Y), levels, "auto", Run(1e-7)):
            solution.warn_if_failed()
            yield solution.coefficients, {"dual_gap": solution.gap}


class Las(_Sparse):
    """The lasso on vec(B): ``‖Y − XB‖²/n + μ·Σ|B_jk|``, with one μ for all responses.

    `Baseline` gives the parameters and attributes. ``dual_gap_`` bounds the distance of this
    objective from its minimum.
    """

    _penalty = L1()


class GLas(_Sparse):
    """The group lasso on the rows of B: ``‖Y − XB‖²/n + μ·Σ‖B_j‖₂``.

    `Baseline` gives the parameters and attributes. ``dual_gap_`` is as in `Las`.
    """

    _penalty = Group()


class Ridge(Baseline):
    """Ridge regression: ``‖Y − XB‖²/n + μ·‖B‖²``. `Baseline` gives parameters and attributes."""

    def _grid(self, X: Array, Y: Array) -> list[list[Setting]]:
        trace = np.vdot(X, X) / len(X)  # No eigenvalue of Sxx is larger.
        return [mu_path(self.mus, trace, np.geomspace(100, 1e-9, 34))]

    def _path(self, X: Array, Y: Array, path: list[Setting]) -> Iterator[Estimate]:
        for setting in path:
            coefficients = ridge_regression(X, Y, len(X) * setting["mu"], check_input=False)
            yield np.atleast_2d(coefficients).T, {}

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

    def _grid(self, X: Array, Y: Array) -> list[list[Setting]]:
        given = range(1, MAX_COMPONENTS + 1) if self.components is None else self.components
        counts = [as_count(count, "Each of components") for count in np.ravel(given).tolist()]
        if not counts:
            raise Refusal("components is empty. Give at least one number, or leave it unset.")
        usable = np.unique(np.minimum(counts, np.linalg.matrix_rank(X)))
        return [[{"n_components": int(count)} for count in usable]]

    def _path(self, X: Array, Y: Array, path: list[Setting]) -> Iterator[Estimate]:
        # scikit-learn's would centre the rows again, which is wrong once they are weighted.
        B, rotations, loadings = np.zeros((X.shape[1], Y.shape[1])), X[:0], X[:0]
        rounding = 1e-12 * np.linalg.norm(X) * np.linalg.norm(Y)
        for setting in path:
            for _ in range(int(setting["n_components"]) - len(rotations)):
                axes, covariances, _ = np.linalg.svd(X.T @ Y, full_matrices=False)
                if covariances[0] <= rounding:
                    break
                scores, rotation = X @ axes[:, 0], axes[:, 0] - loadings @ axes[:, 0] @ rotations
                loading = scores @ X / (scores @ scores)
                B = B + np.outer(rotation, scores @ Y / (scores @ scores))
                X = X - np.outer(scores, loading)
                rotations = np.vstack([rotations, rotation])
                loadings = np.vstack([loadings, loading])
            yield B, {}

    def _stops_early(self) -> bool:
        return False


def mu_path(given: Any, unit: float, shares: Array = MU_SHARES) -> list[Setting]:
    """The user's values of μ, or else ``shares`` of ``unit``, from the largest down."""
    mus = (unit or 1.0) * shares if given is None else as_grid(given, "mus", positive=True)
    return [{"mu": float(mu)} for mu in mus]
