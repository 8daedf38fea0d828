"""What all the regressors share: checked input, coefficients and predictions."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from gengm._support.arrays import Array, as_matrix
from gengm._support.scaling import Columns


class LinearModel(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """A regressor that predicts ``intercept_ + coef_ @ x``."""

    coef_: Array
    intercept_: Any

    def predict(self, X: Any) -> Array:
        """The mean response for each row of ``X`` (n, p): shape (n, q), or (n,) for a 1-D ``y``."""
        check_is_fitted(self)
        with _naming_the_cell(X=X):
            X = validate_data(self, X, dtype=np.float64, reset=False)
        return X @ self.coef_.T + self.intercept_

    def _training_arrays(self, X: Any, y: Any) -> tuple[Array, Array]:
        """``X`` (n, p) and ``y`` as a matrix (n, q)."""
        with _naming_the_cell(X=X, y=y):
            X, responses = validate_data(
                self, X, y, dtype=np.float64, multi_output=True, ensure_min_samples=2
            )
        self._flat = responses.ndim == 1
        return X, as_matrix(y if hasattr(y, "columns") else responses, "y")

    def _keep_coefficients(self, B: Array, x: Columns, y: Columns) -> None:
        """Keep ``B`` (p, q), which is in the user's units, in scikit-learn's shapes."""
        intercept = y.mean - x.mean @ B
        self.coef_, self.intercept_ = (B[:, 0], intercept[0]) if self._flat else (B.T, intercept)


@contextmanager
def _naming_the_cell(**tables: Any) -> Iterator[None]:
    """Where scikit-learn refuses a value, say which row and column hold it."""
    try:
        yield
    except ValueError as error:
        if any(word in str(error) for word in ("NaN", "infinity", "could not convert")):
            for label, table in tables.items():
                if table is not None:
                    as_matrix(table, label)
        raise
