"""What every fitted GenGM estimator offers, however its penalties were chosen."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from gengm._support.errors import Refusal
from gengm._support.threads import one_thread
from gengm._support.types import Array
from gengm.data.arrays import as_matrix
from gengm.data.labels import check_rows, column_names, labels, positions, quote, row_labels
from gengm.data.links import link_table
from gengm.estimators.held_out import HeldOut, Split
from gengm.estimators.linear import LinearModel
from gengm.estimators.observations import Observations
from gengm.estimators.pilot import recoupled
from gengm.estimators.specification import Specification
from gengm.estimators.training import Fit, Training
from gengm.estimators.uncertainty import Domain, Intervals
from gengm.numerics.gaussian import mean_log_density
from gengm.solvers.run import Run
from gengm.tuning.folds import split
from gengm.tuning.policy import fold_tolerance
from gengm.tuning.search import Setting

ON_DEMAND = "held_out_", "intervals_", "domain_"


class GenGMBase(LinearModel):
    """The fitted model ``y | x ~ N(intercept_ + coef_ @ x, covariance_)``, in the user's units.

    Here p counts the columns of X, with each categorical covariate replaced by indicators of its
    levels but the first. A fit keeps a copy of its training rows, from which the last
    three attributes are computed when they are first used.

    Attributes
    ----------
    direct_links_ : array of shape (q, p)
        Ωyx, with exact zeros.
    precision_, covariance_ : arrays of shape (q, q)
        Ωyy and its inverse, the residual covariance.
    partial_correlations_ : array of shape (q, p)
        As `Solution.partial_correlations`, given the covariates too; 0 for those.
    coef_ : array of shape (q, p), or (p,) for a 1-D ``y``
    intercept_ : array of shape (q,), or a float for a 1-D ``y``
    objective_, dual_gap_ : float
        The objective on the centred and scaled data, and its proved distance from the optimum.
    converged_ : bool
        Whether the gap met ``tol``.
    local_ : bool
        True if responses were missing. The objective and the gap are then those of EM's last
        M-step, and the whole is a local result.
    solution_ : Solution
        The final solve, on the centred and scaled data with the covariates regressed out.
    n_rows_ : int
        The number of rows that had weight and an observed response.
    effective_eta_ : float
    n_iter_ : int
        The number of certified iterates, or of M-steps.
    predictor_names_, response_names_ : tuple of str, or None
    coding_ : Coding
        Which columns are covariates, and the levels of those that are categories.
    separate_ : bool
        Whether each response had a lasso of its own, and Ωyy came from their residuals. The
        objective, the gap and ``solution_`` are then those of the lassos.
    held_out_ : HeldOut
        Predictions of held-out rows at these penalties: the search's own, or of five folds.
    intervals_, domain_ : Intervals, Domain
        What `predict_interval` and `diagnostics` need.
    """

    covariates: Any
    held_out_: HeldOut
    intervals_: Intervals
    domain_: Domain

    def links(self) -> pd.DataFrame:
        """One row for each direct link, strongest first. Covariates are left out.

        The columns are predictor, response, direct_link, partial_correlation and coefficient.
        """
        check_is_fitted(self)
        links = self.direct_links_ * ~self.coding_.free
        matrices = links, self.partial_correlations_, np.atleast_2d(self.coef_).T
        return link_table(*matrices, self.predictor_names_, self.response_names_)

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[Array, Array]:
        """The lower and upper ends of intervals that hold a new response with chance ``level``.

        Each is shaped like `predict`'s result. The level is an average over rows like the training
        rows, so see `diagnostics` too.
        """
        return self.intervals_.around(self.predict(X), level)

    def diagnostics(self, X: Any) -> pd.DataFrame:
        """For each row of ``X``, its ``leverage``, its ``distance`` and whether it is ``outside``.

        Leverage is the hat value along the training rows' main axes. Distance is the root mean
        square of what those axes leave, in standard deviations of the columns.
        """
        table, index = self.domain_.diagnose(self._design(X)), row_labels(X)
        return table if index is None else table.set_axis(index)

    def __getattr__(self, name: str) -> Any:
        # As properties, these would be computed by whatever lists the attributes of a fit.
        if name not in ON_DEMAND:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        check_is_fitted(self)
        rows = self._rows
        if name == "held_out_":
            pairs = split(min(5, len(rows.Y)), rows.X)
            self.held_out_ = self._hold_out(Split.each(rows, self._spec, pairs))
        elif name == "intervals_":
            self.intervals_ = Intervals.of(self.held_out_.residuals)
        else:
            self.domain_ = Domain.of(rows.X[rows.weights > 0])
        return vars(self)[name]

    def log_likelihood(self, X: Any, y: Any) -> float:
        """The mean over rows of the log-density of the observed cells of ``y``, given ``X``."""
        means, Y = self._means_and_responses(X, y)
        return mean_log_density(Y - means, self.precision_, np.ones(len(Y)))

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
        check_rows(X=X, known=known)
        means, A = self._means(X), self.precision_
        if isinstance(known, Mapping):
            check_rows(X=X, **{f"known[{name!r}]": values for name, values in known.items()})
            keys, known = list(known), np.transpose([np.asarray(v) for v in known.values()])
        else:
            named = column_names(known) or range(as_matrix(known, "known").shape[1])
            keys = list(named) if self.response_names_ else [_position(key) for key in named]
        for key in keys:
            if isinstance(key, str) and key not in (self.response_names_ or ()):
                names = quote(self.response_names_, range(len(A)))
                raise Refusal(f"{key!r} is not a response: use {names}.")
        given = np.array(positions(keys, self.response_names_, len(A)), dtype=np.intp)
        values = as_matrix(known, "known") if len(given) else means[:, :0]
        if len(values) != len(means):
            raise Refusal(f"X has {len(means)} rows, but known has {len(values)}.")
        rest = np.setdiff1d(np.arange(len(A)), given)
        slopes = -np.linalg.solve(A[np.ix_(rest, rest)], A[np.ix_(rest, given)])
        columns = np.array(labels(self.response_names_, len(A)))[rest]
        predictions = means[:, rest] + (values - means[:, given]) @ slopes.T
        return pd.DataFrame(predictions, row_labels(X), columns)

    def _prepare(
        self, X: Any, y: Any, sample_weight: Any, groups: Any = None, mu: Any = None
    ) -> Training:
        """Check and align everything, and forget the last fit. ``mu`` is an array, if any."""
        for name in ON_DEMAND:
            self.__dict__.pop(name, None)
        rows = self._observations(X, y, sample_weight, groups, self.covariates)
        self._rows: Observations = replace(rows, X=rows.X.copy(), Y=rows.Y.copy())
        self._spec = Specification.of(self, rows, mu)
        self.coding_ = self._spec.coding
        whole = Training(rows, self._spec)
        rows.warn_of_outliers()
        return whole

    @one_thread()
    def _hold_out(self, splits: Sequence[Split]) -> HeldOut:
        tol = fold_tolerance(self._spec.tol, self._rows.Y.shape[1])
        predictions = [part.predict(part.training.fit(self._solved, tol)) for part in splits]
        return HeldOut.of(splits, predictions)

    def _finish(self, whole: Training, setting: Setting, separate: bool = False) -> Fit:
        """Fit all rows at ``setting``, and report in the user's units."""
        self._setting, self.separate_ = setting, separate
        self._solved = setting | {"lam": whole.lam_max} if separate else setting
        fit, scale, free = whole.fit(self._solved, self._spec.tol), whole.y.scale, self._spec.free
        self.solution_ = solution = fit.solution
        solution.warn_if_failed()
        if separate:
            solution = recoupled(solution, setting["lam"], Run(self._spec.tol, self._spec.max_iter))
            solution.warn_if_failed()
        B, intercept = whole.coefficients(fit)
        self._keep_coefficients(B, intercept)
        self.n_rows_ = int(np.count_nonzero(whole.weights))
        self.precision_ = solution.precision / np.outer(scale, scale)
        self.covariance_ = solution.covariance * np.outer(scale, scale)
        self.direct_links_, self.partial_correlations_ = np.zeros((2, *B.T.shape))
        self.direct_links_[:, whole.linked] = solution.direct_links / np.outer(scale, whole.x.scale)
        self.direct_links_[:, free] = -self.precision_ @ B[free].T
        self.partial_correlations_[:, whole.linked] = solution.partial_correlations
        self.objective_, self.dual_gap_ = solution.objective, solution.gap
        self.converged_ = solution.converged and fit.solution.converged
        self.n_iter_ = fit.rounds or len(solution.history)
        self.effective_eta_, self.local_ = solution.effective_eta, fit.rounds > 0
        return fit


def _position(label: Any) -> Any:
    return int(label) if str(label).isdigit() else label


def store(estimator: GenGMBase, arguments: dict[str, Any]) -> None:
    """Keep a constructor's arguments unchanged, as scikit-learn requires."""
    for name in arguments.keys() - {"self"}:
        setattr(estimator, name, arguments[name])
