"""`Solution`: an estimate with its proof and what follows from it."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gengm._support.arrays import Array, Mask
from gengm._support.errors import ConvergenceWarning
from gengm._support.labels import Names
from gengm._support.linalg import partial_correlations
from gengm.certificate.bound import certify_point
from gengm.problem import Point, Problem, Residual
from gengm.solvers.correlations import link_correlations

if TYPE_CHECKING:
    import pandas as pd


class Progress(NamedTuple):
    """One line of a solution's history."""

    seconds: float
    objective: float
    gap: float


@dataclass(frozen=True)
class BackendReport:
    """What a conic solver says of its own answer. None of it is a proof.

    Attributes
    ----------
    status : str
        CVXPY's status.
    gap : float or None
        The solver's primal minus its dual objective, where it reports both.
    residuals : tuple of float
        The largest violation of each constraint that the user added, in their order.
    """

    status: str
    gap: float | None
    residuals: tuple[float, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """An estimate, and a proof of how close it is to the optimum.

    Attributes
    ----------
    problem : Problem
    precision : array of shape (q, q)
        Ωyy, the precision of the responses given the predictors.
    sparse_links : sparse matrix of shape (q, p)
        Ωyx as it is stored; `direct_links` is the dense form.
    objective, lower_bound : float
        The optimum lies between the two.
    effective_eta : float
        The η that gives this solution at β = 1.
    solver : str
    history : tuple of (seconds, objective, gap)
        One entry for each certified iterate. ``pandas.DataFrame(history)`` makes it a table.
    failure : str or None
        Why the tolerance was missed, and what to try.
    backend : BackendReport or None
        Present only when a user's own CVXPY terms put the solve beyond the certificate.
    multipliers : Residual or None
        The dual point of a conic solver, which `proved_zero` uses.
    """

    problem: Problem
    precision: Array
    sparse_links: Any
    objective: float
    lower_bound: float
    effective_eta: float
    solver: str
    history: tuple[Progress, ...]
    failure: str | None
    backend: BackendReport | None = None
    multipliers: Residual | None = None

    @property
    def gap(self) -> float:
        """A proved bound on the excess over the optimum; infinite if not `certified`."""
        return max(self.objective - self.lower_bound, 0.0)

    @property
    def converged(self) -> bool:
        """Whether the certificate proved the tolerance."""
        return self.certified and self.failure is None

    @property
    def certified(self) -> bool:
        """Whether the certificate covers the problem that was solved."""
        return self.backend is None

    @property
    def direct_links(self) -> Array:
        """Ωyx with exact zeros, shape (q, p)."""
        return self.sparse_links.toarray()

    @property
    def n_links(self) -> int:
        """The number of nonzero direct links."""
        return int(self.sparse_links.nnz)

    @property
    def seconds(self) -> float:
        """How long the solve took."""
        return self.history[-1].seconds

    @cached_property
    def covariance(self) -> Array:
        """The residual covariance ``R = Ωyy⁻¹``, shape (q, q)."""
        R = np.linalg.inv(self.precision)
        return (R + R.T) / 2

    @property
    def coefficients(self) -> Array:
        """``B = −ΩyxᵀR``, shape (p, q), so that ``X @ B`` predicts ``Y``."""
        return 0.0 - self.sparse_links.T @ self.covariance

    @property
    def response_partial_correlations(self) -> Array:
        """Between two responses, given the others and the predictors, shape (q, q)."""
        return np.eye(self.problem.q) + partial_correlations(self.precision)

    @cached_property
    def partial_correlations(self) -> Array:
        """Between a response and a predictor, shape (q, p).

        Each is taken given the other responses and this response's other linked predictors. With
        no penalty, it is the usual partial correlation of the sample.
        """
        point = Point.of(self.problem, self.precision, self.direct_links)
        assert point is not None, "a solution has a finite objective"
        return link_correlations(point)

    @cached_property
    def proved_zero(self) -> Mask:
        """Where the direct links are zero in every minimiser, shape (q, p)."""
        if not self.certified:
            return np.zeros(self.sparse_links.shape, dtype=bool)
        point = self.problem.point(self.precision, self.direct_links)
        return certify_point(point, self.multipliers).proved_zero

    def links(self) -> "pd.DataFrame":
        """The nonzero direct links by name, strongest partial correlation first."""
        names = self.problem.predictor_names, self.problem.response_names
        return link_table(self.direct_links, self.partial_correlations, self.coefficients, *names)

    def warn_if_failed(self) -> None:
        """Issue a `ConvergenceWarning` with the gap and what to try, if there is a `failure`."""
        if self.failure is not None:
            where = f"at a gap of {self.gap:.2e}" if self.certified else "short of the tolerance"
            message = f"{self.solver} stopped {where} on {self.problem!r}."
            warnings.warn(f"{message} {self.failure}", ConvergenceWarning, stacklevel=3)

    def __repr__(self) -> str:
        if self.backend is not None:
            gap = "unknown" if self.backend.gap is None else f"{self.backend.gap:.1e}"
            verdict = (
                f"not certified: the back end says {self.backend.status}, with its own gap {gap} "
                f"and constraint residuals up to {max(self.backend.residuals, default=0):.1e}"
            )
        else:
            state = "converged" if self.converged else "not converged"
            verdict = f"{state}: proved within {self.gap:.1e} of the optimum"
        return (
            f"Solution({verdict}; objective {self.objective:.10g}; {self.n_links} of "
            f"{self.problem.q}×{self.problem.p} links; {self.solver}, {self.seconds:.3g} s)"
        )


def link_table(
    direct_links: Array,
    partial_correlations: Array,
    coefficients: Array,
    predictors: Names,
    responses: Names,
) -> "pd.DataFrame":
    """One row for each nonzero link. ``coefficients`` is (p, q), and the other two are (q, p)."""
    import pandas as pd

    i, j = direct_links.nonzero()
    table = pd.DataFrame(
        {
            "predictor": j if predictors is None else [predictors[k] for k in j],
            "response": i if responses is None else [responses[k] for k in i],
            "direct_link": direct_links[i, j],
            "partial_correlation": partial_correlations[i, j],
            "coefficient": coefficients[j, i],
        }
    )
    return table.sort_values("partial_correlation", key=abs, ascending=False, ignore_index=True)
