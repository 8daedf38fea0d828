"""Refuse problems whose objective has no minimum, before a solver calls some point optimal.

The objective falls for ever when a combination of responses can be fitted exactly at no cost:
its entries of Ωyy carry no penalty, and neither do the predictors that fit it.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from gengm._support.arrays import Indices
from gengm._support.errors import Refusal
from gengm._support.labels import quote
from gengm.problem.point import Point, Residual

if TYPE_CHECKING:
    from gengm.problem.definition import Problem

# A combination that keeps less than this share of its variance counts as fitted exactly.
EXACT_FIT = 1e-12
MAX_UNPENALISED = 4000


def require_optimum(problem: Problem) -> None:
    """Raise ``ValueError``, naming the responses at fault, if no minimiser can exist."""
    free = problem.unpenalised
    if free is not None and (count := free.any(axis=0).sum()) > MAX_UNPENALISED:
        raise Refusal(
            f"{count} predictors have mu = 0, and the limit is {MAX_UNPENALISED}. Set mu > 0."
        )
    if problem.known_precision is not None:
        return
    Syy, names = problem.data.Syy, problem.response_names
    if (empty := np.flatnonzero(Syy.diagonal() == 0)).size:
        raise Refusal(
            f"Response {quote(names, empty)} is constant, so its precision is infinite and no "
            "optimum exists. Drop it."
        )
    scale = np.outer(problem.data.y_scale, problem.data.y_scale)
    for group in _unpenalised_groups(problem, Syy / scale):
        if (guilty := _dependent(Syy / scale, group)).size:
            raise Refusal(
                f"Responses {quote(names, guilty)} are collinear (or the rows are too few, or "
                "their precomputed matrix is not positive definite), so with lam=0 between them "
                "no optimum exists. Drop one of them or set lam > 0."
            )
        if free is None or not (common := free[group].all(axis=0)).any():
            continue
        only = np.zeros_like(free)
        only[group] = common
        left = Residual.of_no_links(problem, problem.prior_scale).refitted(only).moment()
        if (guilty := _dependent(left / scale, group)).size:
            what = "response" if guilty.size == 1 else "a combination of responses"
            raise Refusal(
                f"The predictors with mu=0 fit {what} {quote(names, guilty)} exactly, so no "
                "optimum exists. Set mu > 0, or use fewer predictors or more rows."
            )


def require_bounded_along(point: Point) -> None:
    """Raise ``ValueError`` if the objective falls for ever along the multiples of ``point``.

    Only precomputed moments that are not positive semidefinite allow this.
    """
    problem = point.problem
    linear = problem.beta == 1 or point.u == 0
    if problem.known_precision is None and linear and point.rate < -point.rounding:
        raise Refusal(
            "The precomputed matrix is not positive semidefinite, and the penalty is too small "
            "to make up for it, so no optimum exists. Raise the penalty or repair the matrix."
        )


def _unpenalised_groups(problem: Problem, correlation: np.ndarray) -> Iterator[Indices]:
    """Single responses, then the largest sets of them with no penalty on any pair."""
    q, free = problem.q, problem.lam_matrix == 0
    everyone = np.arange(q)
    if problem.unpenalised is not None:
        yield from everyone[:, None]
    if free.all():
        yield everyone
    elif free.sum() > q and (
        problem.unpenalised is not None or _dependent(correlation, everyone).size
    ):
        import networkx  # Slow to import, and needed for per-entry weights only.

        for clique in networkx.find_cliques(networkx.from_numpy_array(free)):
            yield np.sort(clique)


def _dependent(moment: np.ndarray, group: Indices) -> Indices:
    """The members of ``group`` that take part in a combination with no variance."""
    values, vectors = np.linalg.eigh(moment[group][:, group])
    return group[(np.abs(vectors[:, values < EXACT_FIT]) > 1e-5).any(axis=1)]
