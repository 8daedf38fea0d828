"""`GenGMCV` and `GenGMIC`: the model with its penalties chosen from the data."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from gengm._support.checks import check_between, check_choice
from gengm._support.convergence import ConvergenceWarning
from gengm._support.errors import Refusal
from gengm._support.threads import one_thread
from gengm._support.types import Array
from gengm.estimators import criteria, degrees, pilot
from gengm.estimators.base import GenGMBase, store
from gengm.estimators.fixed import GenGM
from gengm.estimators.held_out import HeldOut, Split
from gengm.estimators.specification import SHARED
from gengm.estimators.training import Fit, Training
from gengm.tuning import policy
from gengm.tuning.folds import split
from gengm.tuning.grids import as_grid, warn_at_edge
from gengm.tuning.search import Fold, Step, best, table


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
        settings = {name: getattr(self, name) for name in SHARED}
        return GenGM(self.mu_, self.lam_, self.eta_, self.beta_, **settings)

    def _explorer(self, whole: Training, shares: Array) -> policy.Explorer:
        check_between(self.tol, "tol", 0)
        given = {"mus": self.mus, "lams": self.lams, "etas": self.etas}
        mus, lams, etas = (None if v is None else as_grid(v, name) for name, v in given.items())
        betas = as_grid(1.0 if self.betas is None else self.betas, "betas")
        whole.problem.replace(beta=betas[-1])  # The user's to hear of, not a fold's failure.
        grids = policy.Grids(mus, lams, etas, betas)
        return policy.Explorer((whole.mu_max or 1.0) * shares, grids, self.n_jobs)

    def _ending(self, whole: Training, absolute: float, relative: float) -> policy.Ending:
        problem = whole.problem
        allowed = np.isfinite(problem.mu).mean() * problem.p
        return policy.Ending(
            int(np.count_nonzero(whole.weights)), allowed, problem.q, absolute, relative
        )

    def _conclude(self, whole: Training, steps: Sequence[Step], chosen: Step) -> Fit:
        """Tabulate ``steps``, and fit all rows at the ``chosen`` one."""
        steps = [step for step in steps if step.score != np.inf]
        self.results_, self.best_index_ = table(steps), steps.index(chosen)
        self.mu_, self.lam_, self.eta_, self.beta_ = chosen.setting.values()
        diagonal = np.sort(whole.problem.data.y_scale)[-2:].prod()  # A λ that leaves no edge.
        for name, top in {"mu": whole.mu_max, "lam": diagonal, "eta": np.inf}.items():
            given = getattr(self, f"{name}s")
            warn_at_edge(name, best(steps).setting[name], given, f"{name}s", top=top)
        if missed := [s for s in steps if s.failure and not np.isnan(s.score)]:
            warnings.warn(
                f"{len(missed)} of {len(steps)} settings missed the tolerance, with gaps up to "
                f"{table(missed).gap.max():.2e}; results_ lists them. {missed[0].failure}",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self._finish(whole, chosen.setting)


class GenGMCV(GenGMSearch):
    """`GenGM` with μ, λ and η chosen by cross-validation; each fold is scaled on its own.

    Parameters
    ----------
    mus, lams, etas : float or sequence, optional
        Values to try. By default they come from the data, and λ is chosen by the likelihood of
        held-out residuals.
    betas : float or sequence
        On one data set β only re-labels η, so the default keeps it at 1.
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
    structure, covariates, mu_weights, links_penalty, precision_penalty
        As in `GenGM`.
    known_precision, standardize, constraints
        As in `GenGM`.
    solver, tol, max_iter
        As in `GenGM`. The folds are solved more loosely than the final fit.

    Attributes
    ----------
    evidence_ : float
        How far the best setting beats the mean on held-out rows, in standard deviations of chance.
        Below 1.6 the fit has no links, unless ``mus`` is given.
    """

    # With scikit-learn's metadata routing, groups reach the splitter unasked.
    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        structure: Any = None,
        *,
        mus: Any = None,
        lams: Any = None,
        etas: Any = None,
        betas: Any = 1.0,
        covariates: Any = None,
        mu_weights: Any = None,
        links_penalty: Any = None,
        precision_penalty: Any = None,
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
        store(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to ``X`` (n, p) and ``y`` (n, q) or (n,); ``groups`` (n,) go to the splitter."""
        check_choice(self.scoring, "scoring", ("squared_error", "likelihood"))
        with one_thread():
            whole = self._prepare(X, y, sample_weight, groups)
            explorer, rows = self._explorer(whole, policy.MU_SHARES), self._rows
            pairs = split(self.cv, rows.X, np.nan_to_num(rows.Y), groups, self.random_state)
            splits = Split.each(rows, self._spec, pairs)
            if self.one_se and len(splits) < 2:
                raise Refusal("cv gives 1 fold with test rows, which is too few for one_se.")
            candidates = self._search(whole, splits, explorer)
            chosen = best(candidates)
            held_out = _held_out(splits, chosen)
            fits = zip(splits, chosen.outcomes, strict=True)
            precisions = [part.training.precision(outcome.kept.fit) for part, outcome in fits]
            self.evidence_ = max(
                held_out.evidence(whole.y.scale, groups),
                policy.SECOND_LOOK * held_out.evidence(whole.y.scale, groups, precisions),
            )
            empty = [
                s for s in explorer.steps if s.setting["mu"] >= whole.mu_max and s.score < np.inf
            ]
            if self.mus is None and empty and self.evidence_ < policy.LEAST_EVIDENCE:
                # Bounds may force links, and a penalty may leave some free.
                linked = self._conclude(whole, explorer.steps, empty[0]).solution.n_links
                unlinked = replace(held_out, predicted=held_out.baseline)
                self.held_out_ = self._hold_out(splits) if linked else unlinked
            elif self.one_se:
                close = [s for s in candidates if s.score <= chosen.score + chosen.standard_error]
                lean = min(close, key=lambda step: (step.count("links"), step.score))
                self._conclude(whole, explorer.steps, lean)
                self.held_out_ = self._hold_out(splits)
            else:
                self._conclude(whole, explorer.steps, chosen)
                self.held_out_ = held_out
        return self

    def _search(
        self, whole: Training, splits: Sequence[Split], explorer: policy.Explorer
    ) -> list[Step]:
        problem, unit = whole.problem, whole.y.scale
        tol, by_error = policy.fold_tolerance(self.tol, problem.q), self.scoring == "squared_error"
        judges: list[criteria.Judge]
        if by_error:
            judges = [criteria.SquaredError(part, tol, unit) for part in splits]
            sizes = [part.test.weights @ (~np.isnan(part.test.Y)).sum(axis=1) for part in splits]
            ending = self._ending(whole, 0.0, policy.RESOLUTION)
        else:
            judges = [criteria.Judge(part, tol) for part in splits]
            sizes = [part.test.weights.sum() for part in splits]
            ending = self._ending(whole, policy.RESOLUTION * problem.q, 0.0)
        ending = replace(ending, clear_loss=policy.CLEAR_LOSS)
        ridge = pilot.RidgeFit(0.0, np.inf, [part.predict(None) for part in splits])
        if self.etas is None or (self.lams is None and problem.q > 1):
            ridge = pilot.ridge(problem, splits, unit)

        def choose_lam(step: Step | None) -> float:
            seen = (
                HeldOut.of(splits, ridge.predictions) if step is None else _held_out(splits, step)
            )
            residuals = seen.residuals / unit
            return pilot.lam_by_held_out_likelihood(problem, residuals, seen.weights, seen.folds)

        # The paths tend to the ridge as μ vanishes, unless something else restricts the links.
        bounded = getattr(problem.links.entrywise, "bounds", None) is not None
        plain = problem.has_dual and not bounded and self._spec.weights is None and self.mus is None
        score = ridge.score if by_error and plain and not whole.missing.any() else np.inf
        folds = [Fold(judge, size) for judge, size in zip(judges, sizes, strict=True)]
        return policy.cross_validate(explorer, folds, ending, ridge.eta, score, choose_lam)


def _held_out(splits: Sequence[Split], step: Step) -> HeldOut:
    return HeldOut.of(splits, [outcome.kept.predictions for outcome in step.outcomes])


class GenGMIC(GenGMSearch):
    """`GenGM` with μ, λ and η chosen by an information criterion.

    The score is −2·log-likelihood plus a price for each degree of freedom: 2 for AIC, ``log n``
    for BIC, and ``log n + 2γ·log(pq)`` for the extended BIC. A fit has ``degrees_of_freedom_``.
    Under the last two, a link whose degree of freedom the prior has taken still costs 2.

    Parameters
    ----------
    criterion : "aic", "bic" or "ebic"
    gamma : float
        The γ of the extended BIC.
    structure, mus, lams, etas, betas, n_jobs
        As in `GenGMCV`.
    covariates, mu_weights, known_precision, standardize, solver, tol, max_iter
        As in `GenGM`.
    links_penalty, precision_penalty
        As in `GenGM`. The first needs a proximal map, and the second is made of `L1` and `Bounds`.
    constraints
        Refused, since their degrees of freedom are unknown.
    """

    def __init__(
        self,
        structure: Any = None,
        *,
        criterion: str = "ebic",
        gamma: float = 0.5,
        mus: Any = None,
        lams: Any = None,
        etas: Any = None,
        betas: Any = 1.0,
        covariates: Any = None,
        mu_weights: Any = None,
        links_penalty: Any = None,
        precision_penalty: Any = None,
        n_jobs: int | None = None,
        known_precision: Any = None,
        standardize: bool | str = True,
        constraints: Callable[[Any, Any], Iterable[Any]] | None = None,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 1000,
    ) -> None:
        store(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to ``X`` (n, p) and ``y`` (n, q) or (n,). Weights are counts: their sum is n."""
        with one_thread():
            whole = self._prepare(X, y, sample_weight)
            degrees.require_countable(whole.problem)
            rows, problem = self._rows, whole.problem
            own = Split(whole, np.arange(len(rows.Y)), rows, whole.rows(rows.X))
            n, price = whole.count, self._price(whole)
            # Near an exact fit the likelihood grows without bound, and no price holds it back.
            most = n * problem.q / 2 if self.mus is None and problem.p > n / 2 else np.inf
            carried = 0.0 if self.criterion == "aic" else policy.CARRIED_PRICE

            def choose_lam(step: Step | None) -> float:
                means = own.predict(None) if step is None else step.outcomes[0].kept.predictions
                residuals = (rows.Y - means) / whole.y.scale
                return pilot.lam_by_criterion(problem, residuals, rows.weights, price)

            ending = self._ending(whole, 0.1, 0.0)  # A twentieth of AIC's price for one link.
            # A large μ leaves so little of a weak link that it cannot pay its price. So before
            # "no links" is the answer, the lists are scored again with little shrinkage, at a
            # price that noise seldom pays.
            for relaxed, charge in (False, price), (True, max(price, criteria.by_chance(whole))):
                explorer = self._explorer(whole, policy.CRITERION_MUS)
                fold = Fold(criteria.Information(own, self.tol, charge, carried, most, relaxed))
                policy.by_criterion(explorer, fold, ending, pilot.eta_unit(problem), choose_lam)
                # These are fits to all rows, so one that missed the tolerance would miss it again.
                proved = [step for step in explorer.steps if step.failure is None]
                if (chosen := best(proved or explorer.steps)).count("links"):
                    break
            fit = self._conclude(whole, explorer.steps, chosen)
        of_links = degrees.link_degrees(fit.solution).own
        self.degrees_of_freedom_ = of_links + degrees.other_degrees(fit)
        return self

    def _price(self, whole: Training) -> float:
        if (n := whole.count) < 2:
            raise Refusal(f"sample_weight sums to {n:g}, but it must count the observations.")
        if not self.gamma >= 0:
            raise Refusal(f"gamma must not be negative, but is {self.gamma}.")
        extension = 2 * self.gamma * np.log(whole.problem.p * whole.problem.q)
        prices = {"aic": 2.0, "bic": np.log(n), "ebic": np.log(n) + extension}
        check_choice(self.criterion, "criterion", prices)
        return prices[self.criterion]
