"""What every fitted GenGM estimator offers, however its penalties were chosen."""

from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from gengm._support.arrays import Array, Indices, as_matrix
from gengm._support.errors import Refusal
from gengm._support.labels import column_names, quote
from gengm.estimators.linear import LinearModel
from gengm.estimators.sample import Observations, Sample, Settings, log_densities
from gengm.solvers.solution import Solution, link_table


class GenGMBase(LinearModel):
    """The fitted model ``y | x ~ N(intercept_ + coef_ @ x, covariance_)``, in the user's units.

    Attributes
    ----------
    direct_links_ : array of shape (q, p)
        Ωyx, with exact zeros.
    precision_, covariance_ : arrays of shape (q, q)
        Ωyy and its inverse, the residual covariance.
    partial_correlations_ : array of shape (q, p)
        As `Solution.partial_correlations`.
    coef_ : array of shape (q, p), or (p,) for a 1-D ``y``
    intercept_ : array of shape (q,), or a float for a 1-D ``y``
    objective_, dual_gap_ : float
        The objective on the centred and scaled data, and its proved distance from the optimum.
        Under ``constraints`` nothing is proved, and the gap is infinite.
    converged_ : bool
        Whether the gap met ``tol``.
    effective_eta_ : float
    n_iter_ : int
        The number of certified iterates.
    response_names_ : tuple of str, or None
    """

    def links(self) -> pd.DataFrame:
        """One row for each direct link, strongest first.

        The columns are predictor, response, direct_link, partial_correlation and coefficient.
        """
        check_is_fitted(self)
        predictors = tuple(getattr(self, "feature_names_in_", ())) or None
        matrices = self.direct_links_, self.partial_correlations_, np.atleast_2d(self.coef_).T
        return link_table(*matrices, predictors, self.response_names_)

    def log_likelihood(self, X: Any, y: Any) -> float:
        """The mean over rows of the log-density of ``y`` (n, q) given ``X`` (n, p)."""
        means = self._means(X)
        if self.response_names_ is not None and hasattr(y, "columns"):
            y = y.rename(columns=str).iloc[:, np.argsort(self._positions(y.columns))]
        y = as_matrix(y, "y")
        if y.shape != means.shape:
            raise Refusal(f"y must have shape {means.shape}, but has {y.shape}.")
        return float(log_densities(y - means, self.precision_).mean())

    def sample(self, X: Any, random_state: Any = None) -> Array:
        """Draw a response for each row of ``X``, with the shape that `predict` gives."""
        means = self.predict(X)
        noise = check_random_state(random_state).standard_normal((len(means), len(self.precision_)))
        return means + (noise @ np.linalg.cholesky(self.covariance_).T).reshape(means.shape)

    def predict_given(self, X: Any, known: Any) -> pd.DataFrame:
        """Predict the other responses once some have been measured.

        ``known`` is a data frame or a dictionary from a response's name or position to its n
        values. The result has one column for each remaining response.
        """
        means, known = self._means(X), pd.DataFrame(known)
        given, values = self._positions(known.columns), as_matrix(known, "known")
        if len(values) != len(means):
            raise Refusal(f"X has {len(means)} rows, but known has {len(values)}.")
        rest, A = np.setdiff1d(np.arange(means.shape[1]), given), self.precision_
        slopes = -np.linalg.solve(A[np.ix_(rest, rest)], A[np.ix_(rest, given)])
        names = rest if self.response_names_ is None else np.array(self.response_names_)[rest]
        predictions = means[:, rest] + (values - means[:, given]) @ slopes.T
        return pd.DataFrame(predictions, X.index if hasattr(X, "columns") else None, names)

    def _means(self, X: Any) -> Array:
        return self.predict(X).reshape(-1, len(self.precision_))

    def _positions(self, responses: Any) -> Indices:
        q, names = len(self.precision_), self.response_names_
        where = {str(i): i for i in range(q)} | {name: i for i, name in enumerate(names or ())}
        for response in responses:
            if str(response) not in where:
                raise Refusal(f"{response!r} is not a response: use {quote(names, range(q))}.")
        return np.array([where[str(response)] for response in responses], dtype=np.intp)

    def _rows(self, X: Any, y: Any, sample_weight: Any) -> Observations:
        names = column_names(X), column_names(y)
        X, Y = self._training_arrays(X, y)
        return Observations(X, Y, _as_sample_weight(sample_weight, len(X)), *names)

    def _settings(self) -> Settings:
        return Settings(*(getattr(self, field.name) for field in fields(Settings)))

    def _keep(self, sample: Sample, solution: Solution) -> None:
        self._keep_coefficients(sample.coefficients(solution), sample.x, sample.y)
        self.direct_links_ = sample.direct_links(solution)
        self.precision_ = sample.precision(solution)
        self.covariance_ = solution.covariance * np.outer(sample.y.scale, sample.y.scale)
        self.partial_correlations_ = solution.partial_correlations
        self.objective_, self.dual_gap_ = solution.objective, solution.gap
        self.converged_, self.n_iter_ = solution.converged, len(solution.history)
        self.effective_eta_ = solution.effective_eta
        self.response_names_ = solution.problem.response_names


def _as_sample_weight(sample_weight: Any, n: int) -> Array:
    if sample_weight is None:
        return np.ones(n)
    weights = np.asarray(sample_weight)
    weights = as_matrix(np.full(n, weights) if weights.ndim == 0 else weights, "sample_weight")
    if weights.shape != (n, 1):
        raise Refusal(f"sample_weight must have one value for each of the {n} rows.")
    if weights.min() < 0 or not weights.any():
        raise Refusal("sample_weight must not be negative, and must not be all zero.")
    return weights.ravel()
