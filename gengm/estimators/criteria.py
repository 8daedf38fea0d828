"""Judges of a path of fits: the error on other rows, or an information criterion on their own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from gengm._support.types import Array
from gengm.estimators.degrees import link_degrees, other_degrees
from gengm.estimators.held_out import Split
from gengm.estimators.observations import mean_square
from gengm.estimators.training import Fit, Training
from gengm.numerics.gaussian import mean_log_density
from gengm.solvers import walk
from gengm.solvers.run import Run
from gengm.tuning.search import Outcome, Setting

# The share of μ that is left on the links when a criterion takes their likelihood. Among fits with
# the same links it still favours the least shrunk.
RELAXATION = 0.1
CHANCE = 0.05


class Kept(NamedTuple):
    """What the search keeps of a fold's best fits."""

    fit: Fit
    predictions: Array


@dataclass(frozen=True, eq=False)
class Judge:
    """Fits a split's training rows to ``tol``, and takes −2·log-likelihood on its test rows."""

    split: Split
    tol: float

    def __call__(self, path: Sequence[Setting], start: Kept | None) -> Iterator[Outcome]:
        """The outcome at each setting of ``path``."""
        for fit in self.split.training.walk(path, self.tol, None if start is None else start.fit):
            solution, predictions = fit.solution, self.split.predict(fit)
            edges = (int(np.count_nonzero(solution.precision)) - len(solution.precision)) // 2
            yield Outcome(
                np.nan if fit.refused else self.loss(fit, self.split.test.Y - predictions),
                {"links": solution.n_links, "edges": edges},
                solution.gap,
                solution.failure,
                Kept(fit, predictions),
            )

    def loss(self, fit: Fit, residuals: Array) -> float:
        """The mean over the test rows."""
        precision = self.split.training.precision(fit)
        return -2 * mean_log_density(residuals, precision, self.split.test.weights)


@dataclass(frozen=True, eq=False)
class SquaredError(Judge):
    """The mean squared error, with each response measured in its ``unit``."""

    unit: Array

    def loss(self, fit: Fit, residuals: Array) -> float:
        """The mean over the observed cells of the test rows."""
        return mean_square(residuals / self.unit, self.split.test.weights)


@dataclass(frozen=True, eq=False)
class Information(Judge):
    """−2·log-likelihood of the training rows, plus ``price`` for each degree of freedom.

    Each degree of freedom that the prior has taken from the links costs ``carried_price``.
    A fit whose links take more than ``most_degrees`` has an infinite loss. If ``relaxed``, the
    likelihood is that of the same links with little shrinkage.
    """

    price: float
    carried_price: float
    most_degrees: float
    relaxed: bool = False

    def loss(self, fit: Fit, residuals: Array) -> float:
        """The criterion."""
        own, carried = link_degrees(fit.solution)
        if own > self.most_degrees:
            return np.inf
        if self.relaxed and (unshrunk := _unshrunk(fit, self.tol)) is not None:
            fit, residuals = unshrunk, self.split.test.Y - self.split.predict(unshrunk)
        deviance = self.split.training.count * super().loss(fit, residuals)
        return deviance + self.price * (own + other_degrees(fit)) + self.carried_price * carried


def by_chance(whole: Training) -> float:
    """The deviance that the best of all false links gains with probability at most `CHANCE`."""
    n, problem = whole.count, whole.problem
    freedom = max(n - len(whole.base) - 1, 1)
    explained = special.betainccinv(0.5, freedom / 2, CHANCE / (problem.p * problem.q))
    return float(-n * np.log1p(-min(explained, 1 - 1e-12)))


def _unshrunk(fit: Fit, tol: float) -> Fit | None:
    """The fit again on its own links, with little of μ left, if the penalty is ℓ1."""
    solution, problem = fit.solution, fit.solution.problem
    if not solution.n_links or not problem.links.is_entrywise or problem.links.as_entrywise.bounds:
        return None
    weights = np.where(solution.direct_links != 0, RELAXATION * problem.mu, np.inf)
    (again,) = walk(problem.replace(mu=weights), [1.0], "auto", Run(1000 * tol), solution)
    return replace(fit, solution=again)
