"""What all the regressors share: input checked and aligned once, and predictions."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted, validate_data

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.data.arrays import as_matrix
from gengm.data.codes import warn_of_codes
from gengm.data.covariates import Coding
from gengm.data.labels import align_columns, check_rows, column_names, is_frame, text_named
from gengm.estimators.observations import Observations, as_responses, as_sample_weight


class LinearModel(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """A regressor that predicts ``intercept_ + coef_ @ x``."""

    coef_: Array
    intercept_: Any

    def predict(self, X: Any) -> Array:
        """The mean response for each row of ``X`` (n, p): shape (n, q), or (n,) for a 1-D ``y``."""
        return self._design(X) @ self.coef_.T + self.intercept_

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², averaged over the responses. They are matched by name, and missing cells left out."""
        means, Y = self._means_and_responses(X, y, sample_weight)
        weights = as_sample_weight(sample_weight, len(Y))
        scores = [
            r2_score(measured[seen], predicted[seen], sample_weight=weights[seen])
            for measured, predicted, seen in zip(Y.T, means.T, ~np.isnan(Y.T), strict=True)
            if seen.any()
        ]
        return float(np.mean(scores))

    def _design(self, X: Any) -> Array:
        """New rows as numbers, in the columns of ``coef_``."""
        check_is_fitted(self)
        X = text_named(X)
        if self.coding_.names is None:
            X = align_columns(X, "X", None)
        elif set(column_names(X) or ()) == set(self.coding_.names):
            X = align_columns(X, "X", self.coding_.names)
        with _refusing(X=None if self.coding_.levels else X):
            if not self.coding_.levels:
                return validate_data(self, X, dtype=np.float64, reset=False)
            validate_data(self, X, reset=False, skip_check_array=True)
        return self.coding_.design(X)

    def _means(self, X: Any) -> Array:
        means = self.predict(X)
        return means.reshape(len(means), -1)

    def _means_and_responses(self, X: Any, y: Any, weights: Any = None) -> tuple[Array, Array]:
        check_rows(X=X, y=y, sample_weight=weights)
        means, Y = self._means(X), as_responses(align_columns(y, "y", self.response_names_))
        if Y.shape != means.shape:
            raise Refusal(f"y must have shape {means.shape}, but has {Y.shape}.")
        return means, Y

    def _observations(
        self, X: Any, y: Any, sample_weight: Any, groups: Any = None, covariates: Any = None
    ) -> Observations:
        """Check the training rows. One in which no response was observed gets no weight."""
        check_rows(X=X, y=y, sample_weight=sample_weight, groups=groups)
        X = text_named(X)
        coding = Coding.of(X, covariates) if is_frame(X) else None
        if coding is not None and coding.levels:
            validate_data(self, X, y, skip_check_array=True)
            design = coding.design(X)
        else:
            with _refusing(X=X):
                design = validate_data(self, X, dtype=np.float64, ensure_min_samples=2)
        if y is None:
            raise Refusal(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        Y = as_responses(y)
        if len(Y) != len(design) or not Y.size:
            raise Refusal(f"X has {len(design)} rows, but y has shape {Y.shape}.")
        weights = as_sample_weight(sample_weight, len(Y)) * ~np.isnan(Y).all(axis=1)
        if not weights.any():
            raise Refusal("y has no observed value: every cell is NaN.")
        self.coding_ = coding or Coding.of(design, covariates)
        self.predictor_names_, self.response_names_ = self.coding_.design_names, column_names(y)
        self._flat = np.asarray(y).ndim == 1
        warn_of_codes(Y[weights > 0], self.response_names_, stacklevel=4)
        return Observations(design, Y, weights, self.predictor_names_, self.response_names_)

    def _keep_coefficients(self, B: Array, intercept: Array) -> None:
        """Keep ``B`` (p, q), which is in the user's units, in scikit-learn's shapes."""
        self.coef_, self.intercept_ = (B[:, 0], intercept[0]) if self._flat else (B.T, intercept)


@contextmanager
def _refusing(X: Any) -> Iterator[None]:
    """What scikit-learn refuses is bad input. If it is one value, say which cell holds it."""
    try:
        yield
    except ValueError as error:
        if X is not None and any(w in str(error) for w in ("NaN", "infinity", "could not convert")):
            as_matrix(X, "X")
        raise Refusal(str(error)) from None
