"""`GenGMCV` and `GenGMIC`: the model with its penalties chosen from the data."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np

from gengm._support.checks import check_choice
from gengm._support.convergence import ConvergenceWarning
from gengm._support.errors import Refusal
from gengm._support.threads import one_thread
from gengm._support.types import Array
from gengm.estimators import criteria, degrees, pilot
from gengm.estimators.base import GenGMBase, store
from gengm.estimators.fixed import GenGM
from gengm.estimators.held_out import LEAST_EVIDENCE, HeldOut, Split, evidence
from gengm.estimators.observations import mean_square
from gengm.estimators.specification import SHARED
from gengm.estimators.training import Fit, Training
from gengm.tuning import policy
from gengm.tuning.folds import groups_for, split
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
        return GenGM(
            self.mu_, self.lam_, self.eta_, self.beta_, separate=self.separate_, **settings
        )

    def _explorer(
        self, whole: Training, folds: Sequence[Fold], shares: Array, n: float, **ending: float
    ) -> policy.Explorer:
        given = {"mus": self.mus, "lams": self.lams, "etas": self.etas}
        mus, lams, etas = (None if v is None else as_grid(v, name) for name, v in given.items())
        betas, problem = as_grid(1.0 if self.betas is None else self.betas, "betas"), whole.problem
        problem.replace(beta=betas[-1])  # The user's to hear of, not a fold's failure.
        stop = policy.Ending(n, np.isfinite(problem.mu).mean() * problem.p, problem.q, **ending)
        grids, levels = policy.Grids(mus, lams, etas, betas), (whole.mu_max or 1.0) * shares
        return policy.Explorer(folds, grids, levels, stop, self.n_jobs)

    def _conclude(
        self, whole: Training, steps: Sequence[Step], chosen: Step, lam: float | None = None
    ) -> Fit:
        """Tabulate ``steps``, and fit all rows at the ``chosen`` one.

        With ``lam`` the responses are fitted separately, and that λ serves for their residuals.
        """
        setting = chosen.setting if lam is None else chosen.setting | {"lam": lam}
        steps = [step for step in steps if step.score != np.inf]
        self.results_, self.best_index_ = table(steps), steps.index(chosen)
        self.mu_, self.lam_, self.eta_, self.beta_ = setting.values()
        for name, top in {"mu": whole.mu_max, "lam": whole.lam_max / 2, "eta": np.inf}.items():
            given = getattr(self, f"{name}s")
            warn_at_edge(name, best(steps).setting[name], given, f"{name}s", top=top)
        if missed := [s for s in steps if s.failure and not np.isnan(s.score)]:
            warnings.warn(
                f"{len(missed)} of {len(steps)} settings missed the tolerance, with gaps up to "
                f"{table(missed).gap.max():.2e}; results_ lists them. {missed[0].failure}",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self._finish(whole, setting, separate=lam is not None)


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
        A number means that many shuffled folds, which keep together any ``groups``, or
        else the rows with the same label.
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
        groups = groups_for(self.cv, groups, X, y)
        with one_thread():
            whole = self._prepare(X, y, sample_weight, groups)
            rows, unit = self._rows, whole.y.scale
            pairs = split(self.cv, rows.X, np.nan_to_num(rows.Y), groups, self.random_state)
            splits = Split.each(rows, self._spec, pairs)
            if self.one_se and len(splits) < 2:
                raise Refusal("cv gives 1 fold with test rows, which is too few for one_se.")
            steps, candidates = self._search(whole, splits)
            chosen, lam = best(candidates), None
            fits = [outcome.kept.fit for outcome in chosen.outcomes]
            self.evidence_ = evidence(splits, fits, unit, groups)
            empty = [s for s in candidates if s.setting["mu"] >= whole.mu_max and s.score < np.inf]
            if self.mus is None and empty and self.evidence_ < LEAST_EVIDENCE:
                # Bounds may force links, and a penalty may leave some free.
                if not self._conclude(whole, steps, empty[0]).solution.n_links:
                    self.held_out_ = HeldOut.of(splits, [part.predict(None) for part in splits])
                    return self
                chosen = empty[0]
            else:
                if self.one_se:
                    limit = chosen.score + chosen.standard_error
                    close = [step for step in candidates if step.score <= limit]
                    chosen = min(close, key=lambda step: (step.count("links"), step.score))
                elif self._separates(whole, best(steps), chosen):
                    chosen, lam = best(steps), chosen.setting["lam"]
                self._conclude(whole, steps, chosen, lam)
            kept = chosen.outcomes[0].kept is not None
            self.held_out_ = _held_out(splits, chosen) if kept else self._hold_out(splits)
        return self

    def _separates(self, whole: Training, separate: Step, joint: Step) -> bool:
        allowed = self.scoring == "squared_error" and whole.can_separate
        return allowed and separate.score < (1 - policy.SEPARATE_GAIN) * joint.score

    def _search(self, whole: Training, splits: Sequence[Split]) -> tuple[list[Step], list[Step]]:
        """All the steps that were tried, and those at the chosen λ."""
        problem, unit = whole.problem, whole.y.scale
        tol = policy.fold_tolerance(self.tol, problem.q)
        if self.scoring == "squared_error":
            cells = [part.test.weights @ (~np.isnan(part.test.Y)).sum(axis=1) for part in splits]
            folds = [*map(Fold, (criteria.SquaredError(part, tol, unit) for part in splits), cells)]
            gain = {"relative": policy.RESOLUTION}
        else:
            folds = [Fold(criteria.Judge(part, tol), part.test.weights.sum()) for part in splits]
            gain = {"absolute": policy.RESOLUTION * problem.q}
        n = np.count_nonzero(whole.weights)
        explorer = self._explorer(whole, folds, policy.MU_SHARES, float(n), **gain)
        ridge = cache(lambda: pilot.ridge(problem, splits, unit))

        def ridge_beats(step: Step) -> bool:
            seen = _held_out(splits, step)
            error = mean_square(seen.residuals / unit, seen.weights)
            return ridge().score < (1 - policy.RESOLUTION) * error

        grids, separate, lams = explorer.grids, None, [0.0]
        if grids.lam is not None:
            lams = grids.lam.tolist()
        elif whole.lam_max:
            seen = _held_out(splits, separate := explorer.separate(whole.lam_max))
            seen = HeldOut.of(splits, ridge().predictions) if ridge_beats(separate) else seen
            E = seen.residuals / unit
            lams = [pilot.lam_by_held_out_likelihood(problem, E, seen.weights, seen.folds)]
        if grids.eta is not None:
            candidates = explorer.walk(lams, grids.eta)
        else:  # The rule of one standard error needs the sparse fits, even if they lose.
            guide = None if self.one_se else separate
            etas = ridge().eta, pilot.eta_unit(problem)
            candidates = policy.over_etas(explorer, lams, *etas, ridge_beats, guide)
        return explorer.steps, candidates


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

            # A large μ leaves so little of a weak link that it cannot pay its price. So before
            # "no links" is the answer, the lists are scored again with little shrinkage, at a
            # price that noise seldom pays.
            for relaxed, charge in (False, price), (True, max(price, criteria.by_chance(whole))):
                fold = Fold(criteria.Information(own, self.tol, charge, carried, most, relaxed))
                explorer = self._explored(whole, fold, price)
                # These are fits to all rows, so one that missed the tolerance would miss it again.
                proved = [step for step in explorer.steps if step.failure is None]
                if (chosen := best(proved or explorer.steps)).count("links"):
                    break
            fit = self._conclude(whole, explorer.steps, chosen)
        of_links = degrees.link_degrees(fit.solution).own
        self.degrees_of_freedom_ = of_links + degrees.other_degrees(fit)
        return self

    def _explored(self, whole: Training, fold: Fold, price: float) -> policy.Explorer:
        """Take λ from the residuals of the best separate fit, and then walk a path at each η."""
        # The least gain that matters is a twentieth of AIC's price for one link.
        shares, rows = policy.CRITERION_MUS, self._rows
        explorer = self._explorer(whole, [fold], shares, whole.count, patience=2, absolute=0.1)
        lams, etas = explorer.grids.lam, explorer.grids.eta
        if lams is None and whole.lam_max:
            means = explorer.separate(whole.lam_max).outcomes[0].kept.predictions
            E = (rows.Y - means) / whole.y.scale
            lams = np.array([pilot.lam_by_criterion(whole.problem, E, rows.weights, price)])
        if etas is None:
            etas = pilot.eta_unit(whole.problem) * np.array(policy.CRITERION_ETAS)
        explorer.walk([0.0] if lams is None else lams, etas)
        return explorer

    def _price(self, whole: Training) -> float:
        if (n := whole.count) < 2:
            raise Refusal(f"sample_weight sums to {n:g}, but it must count the observations.")
        if not self.gamma >= 0:
            raise Refusal(f"gamma must not be negative, but is {self.gamma}.")
        extension = 2 * self.gamma * np.log(whole.problem.p * whole.problem.q)
        prices = {"aic": 2.0, "bic": np.log(n), "ebic": np.log(n) + extension}
        check_choice(self.criterion, "criterion", prices)
        return prices[self.criterion]
