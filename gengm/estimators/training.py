"""Training rows as a `Problem`: centred, scaled and freed of covariates; and the way back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.data.covariates import Covariates
from gengm.data.labels import quote
from gengm.estimators.observations import Observations, named
from gengm.estimators.specification import Specification, some
from gengm.numerics.gaussian import complete
from gengm.numerics.linalg import root
from gengm.penalties import L1
from gengm.penalties.weights import Place
from gengm.problem import Problem
from gengm.solvers import walk
from gengm.solvers.run import Run
from gengm.solvers.solution import Solution
from gengm.tuning.search import Setting


@dataclass(frozen=True, eq=False)
class Fit:
    """A solution, and the scaled responses' regression on the covariates' terms alone.

    ``rounds`` counts EM's M-steps, of which ``solution`` is the last; 0 means complete data.
    """

    solution: Solution
    base: Array
    rounds: int = 0

    @property
    def refused(self) -> bool:
        """Whether the solver found no optimum to approach."""
        return self.solution.witness is None


class Rows(NamedTuple):
    """Rows as a `Training` sees them: the covariates' terms, and what they leave of X, (p, m)."""

    terms: Array
    Xt: Array


class Training:
    """Rows to fit. Minimising over the covariates' links regresses them out of X and Y, exactly.

    Attributes
    ----------
    X, Y : arrays
        What the covariates leave, with each row weighted. Missing cells of Y are zero.
    base : array
        The scaled responses' regression on the covariates' terms, each on its observed cells.
    problem : Problem
        On X and Y, with λ = 1, which any responses allow, until a setting replaces it.
    """

    def __init__(self, rows: Observations, spec: Specification) -> None:
        self.spec, self.weights, self.count = spec, rows.weights, rows.weights.sum()
        self.linked = np.flatnonzero(~spec.free) if spec.free.any() else slice(None)
        self.names = some(rows.x_names, np.flatnonzero(~spec.free)), rows.y_names
        self.x, self.y = rows.scaled(spec.standardize, self.linked)
        self.given = Covariates.of(rows.X[:, spec.free], rows.weights)
        self.roots = self.given.weighted[:, :1]
        self.missing = np.isnan(rows.Y) & (self.roots > 0)

        self.X = self.x.values
        self.x_base: Array = np.zeros((1, self.X.shape[1]))
        if self.given.rank > 1:
            self.x_base, self.X = self.given.regress(self.X)
        self.dead = ~self.X.any(axis=0) if self.given.rank > 1 else self.x.constant
        self.base, Y = self.given.regress(np.where(self.missing, np.nan, self.y.values))
        self.Y = np.where(self.missing, 0.0, Y)
        if (exact := np.flatnonzero(~self.Y.any(axis=0) & ~self.y.constant)).size:
            raise Refusal(
                f"The covariates fit response {quote(rows.y_names, exact)} exactly, so no optimum "
                "exists. Use fewer covariates or more rows."
            )
        self.settings = self._settings()
        self.problem = self._pose(self.X, self.Y)

    @cached_property
    def mu_max(self) -> float:
        """A μ that leaves no penalised link. EM's filled cells may raise that of ``problem``."""
        if not self.missing.any():
            return self.problem.mu_max
        # Zeros in the missing cells dilute each covariance by the share that is observed.
        return self.problem.mu_max / (~self.missing).mean(axis=0).min()

    @property
    def lam_max(self) -> float:
        """A λ that leaves Ωyy diagonal in every fold, or 0 if it has no edge to estimate."""
        if self.problem.q == 1 or self.spec.known_precision is not None:
            return 0.0
        return 2 * float(f"{np.sort(self.problem.data.y_scale)[-2:].prod():.2g}")

    @property
    def can_separate(self) -> bool:
        """Whether the responses may be fitted one by one, with nothing said of single links."""
        spec = self.spec
        unsaid = all(
            part is None for part in (spec.weights, spec.constraints, spec.known_precision)
        )
        return unsaid and spec.links_penalty == L1() and not self.missing.any()

    def walk(self, path: Sequence[Setting], tol: float, start: Fit | None = None) -> Iterator[Fit]:
        """The fits along ``path``, on which only μ changes, each when it is asked for."""
        levels = [setting["mu"] for setting in path]
        others: dict[str, Any] = {name: value for name, value in path[0].items() if name != "mu"}
        if not self.missing.any():
            for solution in self._solutions(self.problem.replace(**others), levels, tol, start):
                yield Fit(solution, self.base)
            return
        seen = ~self.missing & (self.roots > 0)
        if self.spec.known_precision is None and not (together := seen.T @ seen).all():
            # No row tells of such a pair's edge, and EM would drift along it for ever.
            lam = self.problem.replace(lam=others["lam"]).lam
            others = others | {"lam": np.where(together, lam, np.inf)}
        for level in levels:
            yield (start := self._em(others, level, tol, start))

    def fit(self, setting: Setting, tol: float, start: Fit | None = None) -> Fit:
        """The fit at one setting, or the refusal of a setting that has no optimum."""
        (fit,) = self.walk([setting], tol, start)
        if fit.refused:
            raise Refusal(fit.solution.failure)
        return fit

    def rows(self, X: Array) -> Rows:
        """Prepare rows of the design for `predict`."""
        terms = self.given.terms(X[:, self.spec.free])
        return Rows(
            terms, np.ascontiguousarray((self.x.apply(X[:, self.linked]) - terms @ self.x_base).T)
        )

    def predict(self, fit: Fit | None, rows: Rows) -> Array:
        """The means (m, q) in the user's units; with no ``fit``, from the covariates alone."""
        means = rows.terms @ self.base if fit is None else _means(fit, rows)
        return self.y.mean + self.y.scale * means

    def precision(self, fit: Fit) -> Array:
        """Ωyy in the user's units, shape (q, q)."""
        return fit.solution.precision / np.outer(self.y.scale, self.y.scale)

    def coefficients(self, fit: Fit) -> tuple[Array, Array]:
        """B over the whole design, (p, q), and the intercepts, in the user's units."""
        scaled = fit.solution.coefficients
        B = np.zeros((len(self.spec.free), len(self.y.scale)))
        B[self.linked] = scaled / self.x.scale[:, None]
        intercept, B[self.spec.free] = self.given.in_units(fit.base - self.x_base @ scaled)
        intercept -= self.x.mean @ B[self.linked]
        return B * self.y.scale, self.y.mean + self.y.scale * intercept

    def _settings(self) -> dict[str, Any]:
        """The specification on the scaled columns, as arguments of `Problem`."""
        spec, (x, y) = self.spec, (self.x.scale, self.y.scale)
        mu = 1.0 if spec.weights is None else spec.weights
        if self.dead.any():  # The prior could otherwise lend a constant its neighbours' links.
            mu = np.where(self.dead, np.inf, np.broadcast_to(mu, (len(y), len(x))))
        kept, units = spec.coding.sources[self.linked], np.ones((len(y), spec.coding.width))
        units[:, kept], squares = np.outer(y, x), np.outer(y, y)
        constraints = None
        if spec.constraints is not None:
            # The covariates keep their columns, as zeros, so that the user's indices hold.
            per_x = sparse.csr_array((1 / x, (np.arange(len(x)), kept)), (len(x), units.shape[1]))
            constraints = _InUnits(spec.constraints, np.diag(1 / y), per_x)
        return {
            "mu": mu,
            "lam": 1.0,
            "structure": spec.structure,
            "known_precision": None
            if spec.known_precision is None
            else spec.known_precision * squares,
            "links_penalty": spec.links_penalty.for_columns(
                kept, Place(units.shape, self.names[1], spec.coding.names), units
            ),
            "precision_penalty": spec.precision_penalty.for_columns(
                np.arange(len(y)), Place(squares.shape, self.names[1], self.names[1], True), squares
            ),
            "constraints": constraints,
        }

    def _pose(self, X: Array, Y: Array) -> Problem:
        return Problem(named(X, self.names[0]), named(Y, self.names[1]), **self.settings)

    def _solutions(
        self, problem: Problem, levels: Sequence[float], tol: float, start: Fit | None
    ) -> Iterator[Solution]:
        run = Run(tol, self.spec.max_iter)
        return walk(
            problem, levels, self.spec.solver, run, None if start is None else start.solution
        )

    def _em(self, others: Setting, level: float, tol: float, fit: Fit | None) -> Fit:
        """Alternate E-steps and certified M-steps, until a round gains no more than ``tol``."""
        n, before = len(self.Y), np.inf
        means: Array
        roots = np.where(self.roots > 0, self.roots, 1.0)
        rows = Rows(self.given.weighted, np.ascontiguousarray(self.X.T))
        for rounds in range(1, max(self.spec.max_iter, 1) + 1):
            if fit is None:
                means = self.given.weighted @ self.base
                precision = np.diag(
                    (~self.missing).sum(axis=0) / (self.Y**2).sum(axis=0).clip(1e-300)
                )
            else:
                means, precision = _means(fit, rows), fit.solution.precision
            residuals = np.where(self.missing, np.nan, (self.y.values - means) / roots)
            expected = complete(residuals, precision, self.weights)
            base, Y = self.given.regress(means + self.roots * expected.residuals)
            # Further rows, in which X is zero, add the conditional covariance to Syy.
            extra = np.sqrt(n) * root(expected.covariance)
            factor = np.sqrt(1 + len(extra) / n)
            X = factor * np.pad(self.X, ((0, len(extra)), (0, 0)))
            problem = self._pose(X, factor * np.vstack([Y, extra])).replace(**others)
            (solution,) = self._solutions(problem, [level], tol, fit)
            fit = Fit(solution, base, rounds)
            # Up to a constant this bounds the observed cells' objective, and no round raises it.
            bound = solution.objective - np.average(expected.log_dets, weights=self.weights)
            if solution.failure is not None or before - bound <= tol:
                return fit
            before = float(bound)
        failure = f"EM was still moving after {rounds} rounds. Raise max_iter, mu or lam."
        return Fit(replace(solution, failure=failure), base, rounds)


@dataclass(frozen=True, eq=False)
class _InUnits:
    """The user's constraints, as a function of the scaled matrices."""

    constraints: Callable[[Any, Any], Any]
    per_y: Array
    per_x: Any

    def __call__(self, precision: Any, direct_links: Any) -> Any:
        per_y = self.per_y
        return self.constraints(per_y @ precision @ per_y, per_y @ direct_links @ self.per_x)


def _means(fit: Fit, rows: Rows) -> Array:
    """The scaled means. The sparse links meet the rows first, so nothing of size p×q is dense."""
    return (
        rows.terms @ fit.base
        - (fit.solution.compact_links @ rows.Xt[fit.solution.linked]).T @ fit.solution.covariance
    )
