"""`GenGMCV` and `GenGMIC`: the model with its penalties chosen from the data."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from gengm._support.checks import check_choice
from gengm._support.errors import ConvergenceWarning, Refusal
from gengm.estimators import criteria
from gengm.estimators.base import GenGMBase
from gengm.estimators.fixed import GenGM
from gengm.estimators.sample import Observations, Sample, Settings
from gengm.estimators.search import Fold, Grids, search, warn_at_edges
from gengm.solvers.solution import Solution
from gengm.tuning.folds import split


class GenGMSearch(GenGMBase):
    """What a search adds to `GenGMBase`.

    Attributes
    ----------
    mu_, lam_, eta_, beta_ : float
        The chosen penalties.
    results_ : data frame
        One row for each setting tried: ``mu``, ``lam``, ``eta``, ``beta``, its ``score`` (lower
        is better), its mean numbers of ``links`` and of ``edges`` between responses, its largest
        ``gap`` and a ``status``.
        Cross-validation adds ``standard_error``, and ``score_k`` and ``gap_k`` for fold k.
    best_index_ : int
        The chosen row of ``results_``.
    """

    def at_best(self) -> GenGM:
        """A new `GenGM` with the chosen penalties and this estimator's other settings."""
        settings = {field.name: getattr(self, field.name) for field in fields(Settings)}
        mu = self.mu_ if self.mu_weights is None else self.mu_ * np.asarray(self.mu_weights)
        return GenGM(mu, self.lam_, self.eta_, self.beta_, **settings)

    def _sample(self, rows: Observations) -> Sample:
        return Sample.of(
            rows, self._settings(), 1.0 if self.mu_weights is None else self.mu_weights
        )

    def _choose(self, whole: Sample, folds: Sequence[Fold], one_se: bool = False) -> Solution:
        grids = Grids(self.mus, self.lams, self.etas, self.betas)
        results = search(whole.problem, folds, grids, self.n_jobs)
        best = results.loc[results.score.idxmin()]
        warn_at_edges(best, grids, whole.problem)
        if one_se:
            close = results[results.score <= best.score + best.standard_error]
            best = close.sort_values(["links", "score"]).iloc[0]
        _warn_of_gaps(results)
        self.results_, self.best_index_ = results, int(best.name)
        self.mu_, self.lam_, self.eta_, self.beta_ = map(float, best[["mu", "lam", "eta", "beta"]])
        problem = whole.problem.replace(lam=self.lam_, eta=self.eta_, beta=self.beta_)
        solution = whole.solve(problem.at_level(self.mu_))
        self._keep(whole, solution)
        return solution


class GenGMCV(GenGMSearch):
    """`GenGM` with μ, λ and η chosen by cross-validation; each fold is scaled on its own.

    Parameters
    ----------
    mus, lams, etas : float or sequence, optional
        Values to try. The default grids come from the data and grow where the score improves.
    betas : float or sequence
        On one data set β only re-labels η, so the default keeps it at 1.
    mu_weights : array of shape (q, p), optional
        Factors on μ: 0 for an unpenalised covariate, infinity for a known zero.
    cv : int, splitter or iterable of (train, test)
        A number means that many shuffled folds, which keep together any ``groups``.
    scoring : "squared_error" or "likelihood"
        The mean squared error of the scaled responses, or −2 times the mean log-likelihood.
    one_se : bool
        Choose the fewest links within one standard error of the best score.
    random_state : int
        The seed of the shuffle.
    n_jobs : int, optional
        Workers for joblib.
    structure, known_precision, standardize, constraints, solver, tol, max_iter
        As in `GenGM`.
    """

    def __init__(
        self,
        structure: Any = None,
        *,
        mus: Any = None,
        lams: Any = None,
        etas: Any = None,
        betas: Any = 1.0,
        mu_weights: Any = None,
        cv: Any = 5,
        scoring: str = "squared_error",
        one_se: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        known_precision: Any = None,
        standardize: bool | str = True,
        constraints: Callable[[Any, Any], Iterable[Any]] | None = None,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 1000,
    ) -> None:
        _store(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to ``X`` (n, p) and ``y`` (n, q) or (n,); ``groups`` (n,) go to the splitter."""
        check_choice(self.scoring, "scoring", ("squared_error", "likelihood"))
        rows = self._rows(X, y, sample_weight)
        whole, folds = self._sample(rows), []
        splits = split(self.cv, rows.X, rows.Y, groups, self.random_state)
        for k, (train, test) in enumerate(splits):
            if not (weight := rows.weights[test].sum()):
                continue
            try:
                sample = self._sample(rows[train])
            except Refusal as refusal:
                raise Refusal(f"Without the rows of fold {k}: {refusal}") from None
            if self.scoring == "likelihood":
                judge = partial(criteria.deviance, sample, rows[test])
            else:
                judge = partial(criteria.squared_error, sample, rows[test], whole.y.scale)
            folds.append(Fold(sample, judge, weight))
        if len(folds) < 1 + self.one_se:
            raise Refusal(f"cv gives {len(folds)} folds with test rows, which is too few.")
        self._choose(whole, folds, self.one_se)
        return self


class GenGMIC(GenGMSearch):
    """`GenGM` with μ, λ and η chosen by an information criterion.

    The score is −2·log-likelihood plus a price for each degree of freedom: 2 for AIC, ``log n``
    for BIC, and ``log n + 2γ·log(pq)`` for the extended BIC. A fit has ``degrees_of_freedom_``.

    Parameters
    ----------
    criterion : "aic", "bic" or "ebic"
    gamma : float
        The γ of the extended BIC.
    structure, mus, lams, etas, betas, mu_weights, n_jobs
        As in `GenGMCV`.
    known_precision, standardize, constraints, solver, tol, max_iter
        As in `GenGM`.
    """

    def __init__(
        self,
        structure: Any = None,
        *,
        criterion: str = "bic",
        gamma: float = 0.5,
        mus: Any = None,
        lams: Any = None,
        etas: Any = None,
        betas: Any = 1.0,
        mu_weights: Any = None,
        n_jobs: int | None = None,
        known_precision: Any = None,
        standardize: bool | str = True,
        constraints: Callable[[Any, Any], Iterable[Any]] | None = None,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 1000,
    ) -> None:
        _store(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to ``X`` (n, p) and ``y`` (n, q) or (n,). Weights are counts: their sum is n."""
        rows = self._rows(X, y, sample_weight)
        whole, n = self._sample(rows), rows.weights.sum()
        if n < 2:
            raise Refusal(f"sample_weight sums to {n:g}, but it must count the observations.")
        if not self.gamma >= 0:
            raise Refusal(f"gamma must not be negative, but is {self.gamma}.")
        extension = 2 * self.gamma * np.log(whole.problem.p * whole.problem.q)
        prices = {"aic": 2.0, "bic": np.log(n), "ebic": np.log(n) + extension}
        check_choice(self.criterion, "criterion", prices)
        judge = partial(criteria.information, whole, rows, prices[self.criterion])
        solution = self._choose(whole, [Fold(whole, judge)])
        of_links = criteria.link_degrees(solution)
        self.degrees_of_freedom_ = criteria.degrees_of_freedom(solution, of_links)
        return self


def _store(estimator: GenGMSearch, arguments: dict[str, Any]) -> None:
    """Keep a constructor's arguments unchanged, as scikit-learn requires."""
    for name in arguments.keys() - {"self"}:
        setattr(estimator, name, arguments[name])


def _warn_of_gaps(results: pd.DataFrame) -> None:
    missed = results[results.score.notna() & ~results.status.isin(["converged", "not certified"])]
    if len(missed):
        warnings.warn(
            f"{len(missed)} of {len(results)} settings missed the tolerance, with gaps up to "
            f"{missed.gap.max():.2e}; results_ lists them. {missed.status.iloc[0]}",
            ConvergenceWarning,
            stacklevel=4,
        )
