"""Training rows, centred and scaled, and the way back to the user's units."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gengm._support.arrays import Array, Indices, as_symmetric
from gengm._support.errors import Refusal
from gengm._support.labels import Names, in_order
from gengm._support.scaling import Columns
from gengm.problem import Problem
from gengm.solvers import solve, walk
from gengm.solvers.loop import Run
from gengm.solvers.solution import Solution


@dataclass(frozen=True, eq=False)
class Observations:
    """Rows in the user's units. A weight is the number of times that a row counts."""

    X: Array
    Y: Array
    weights: Array
    x_names: Names
    y_names: Names

    def __getitem__(self, rows: Indices) -> "Observations":
        return replace(self, X=self.X[rows], Y=self.Y[rows], weights=self.weights[rows])


def scaled(X: Array, Y: Array, weights: Array, standardize: bool | str) -> tuple[Columns, Columns]:
    """Both tables centred, and scaled as the argument ``standardize`` of an estimator asks."""
    if standardize not in (True, False, "predictors"):
        raise Refusal(f"standardize must be True, False or 'predictors', not {standardize!r}.")
    both = standardize not in (False, "predictors")
    return Columns.of(X, weights, bool(standardize)), Columns.of(Y, weights, both)


def unscaled(B: Array, x: Columns, y: Columns) -> Array:
    """Coefficients (p, q) of the scaled columns, in the user's units."""
    return B * np.outer(1 / x.scale, y.scale)


@dataclass(frozen=True, eq=False)
class Settings:
    """What an estimator holds fixed while its penalties vary."""

    structure: Any
    known_precision: Any
    standardize: bool | str
    constraints: Callable[[Any, Any], Iterable[Any]] | None
    solver: str
    tol: float
    max_iter: int


@dataclass(frozen=True, eq=False)
class Sample:
    """Training rows as a `Problem`."""

    x: Columns
    y: Columns
    count: float
    settings: Settings
    problem: Problem

    @classmethod
    def of(cls, rows: Observations, settings: Settings, mu: Any, eta: float = 1.0) -> "Sample":
        """Prepare ``rows``. The problem has λ = 1, which any responses allow, until it is set."""
        if settings.constraints is not None and not callable(settings.constraints):
            raise Refusal(
                "constraints must be a function, such as "
                "lambda precision, direct_links: [direct_links <= 0]."
            )
        x, y = scaled(rows.X, rows.Y, rows.weights, settings.standardize)
        known = settings.known_precision
        if known is not None:
            known = in_order(known, rows.y_names, symmetric=True)
            known = as_symmetric(known, "known_precision", len(y.scale))
            known = known * np.outer(y.scale, y.scale)
        X, Y = _named(x.values, rows.x_names), _named(y.values, rows.y_names)
        problem = Problem(X, Y, mu, 1.0, eta, structure=settings.structure, known_precision=known)
        if x.constant.any():  # The prior could otherwise lend a constant its neighbours' links.
            problem = problem.replace(mu=np.where(x.constant, np.inf, problem.mu_matrix))
        return cls(x, y, rows.weights.sum(), settings, problem)

    def solve(self, problem: Problem) -> Solution:
        """Solve a variant of this sample's problem, under the user's constraints if any."""
        settings = self.settings
        if settings.constraints is None:
            return solve(problem, settings.solver, settings.tol, max_iter=settings.max_iter)
        from gengm.conic import formulate  # CVXPY takes a second to import.

        model, per_y = formulate(problem), np.diag(1 / self.y.scale)
        precision = per_y @ model.precision @ per_y
        direct_links = per_y @ model.direct_links @ np.diag(1 / self.x.scale)
        added = settings.constraints(precision, direct_links)
        model.constraints.extend(added if isinstance(added, Iterable) else [added])
        return model.solve(
            "clarabel" if settings.solver == "auto" else settings.solver, settings.tol
        )

    def walk(self, problem: Problem, levels: Iterable[float]) -> Iterator[Solution]:
        """Solve along decreasing ``levels`` of ``mu``, each time that the next is asked for."""
        settings = self.settings
        if settings.constraints is not None:
            return (self.solve(problem.at_level(level)) for level in levels)
        return walk(problem, levels, settings.solver, Run(settings.tol, settings.max_iter))

    def precision(self, solution: Solution) -> Array:
        """Ωyy in the user's units, shape (q, q)."""
        return solution.precision / np.outer(self.y.scale, self.y.scale)

    def direct_links(self, solution: Solution) -> Array:
        """Ωyx in the user's units, shape (q, p)."""
        return solution.direct_links / np.outer(self.y.scale, self.x.scale)

    def coefficients(self, solution: Solution) -> Array:
        """B in the user's units, shape (p, q)."""
        return unscaled(solution.coefficients, self.x, self.y)

    def residuals(self, solution: Solution, rows: Observations) -> Array:
        """``rows.Y`` less its prediction, shape (n, q)."""
        return rows.Y - self.y.mean - (rows.X - self.x.mean) @ self.coefficients(solution)


def log_densities(residuals: Array, precision: Array) -> Array:
    """The Gaussian log-density of each row of ``residuals``, shape (n,)."""
    factor = np.linalg.cholesky(precision / (2 * np.pi))
    return np.log(factor.diagonal()).sum() - np.pi * ((residuals @ factor) ** 2).sum(axis=1)


def _named(values: Array, names: Names) -> Any:
    if names is None:
        return values
    import pandas as pd

    return pd.DataFrame(values, columns=list(names), copy=False)
