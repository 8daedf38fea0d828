"""Refuse problems whose objective has no minimum, before a solver calls some point optimal.

The objective falls for ever when a combination of responses can be fitted exactly at no cost:
its entries of Ωyy carry no penalty, and neither do the predictors that fit it.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from gengm._support.errors import Refusal
from gengm._support.types import Array, Indices, Mask
from gengm.data.labels import quote
from gengm.numerics.linalg import cholesky, log_det, scales
from gengm.penalties.term import each_alone
from gengm.posed.free import refit
from gengm.posed.point import Point, Residual
from gengm.posed.posed import Posed

# A residual below this share of the terms that left it is nothing but the rounding of the data.
EXACT_FIT = 1e-14
# With an eigenvalue of the responses' correlations below this, no precision can be factorised.
SINGULAR = 1e-14
MAX_UNPENALISED = 4000


def require_optimum(problem: Posed) -> None:
    """Refuse, naming the responses at fault, if no minimiser can exist."""
    free, loose = problem.links.unpenalised, problem.precision.penalty.unpenalised
    if problem.added is not None:  # Its own terms may penalise anything.
        return
    if free is not None and (count := free.any(axis=0).sum()) > MAX_UNPENALISED:
        raise Refusal(
            f"{count} predictors have mu = 0, and the limit is {MAX_UNPENALISED}. Set mu > 0."
        )
    if problem.precision.is_fixed or loose is None:
        return
    names = problem.response_names
    if (empty := np.flatnonzero((problem.data.Syy.diagonal() == 0) & loose.diagonal())).size:
        raise Refusal(
            f"Response {quote(names, empty)} is constant, so its precision is infinite and no "
            "optimum exists. Drop it."
        )
    for group in _unpenalised_groups(problem, loose):
        fitted = None if free is None else each_alone(np.atleast_2d(free[group % len(free)].all(0)))
        guilty, is_exact = _dependent(problem, group, fitted)
        if not guilty.size:
            continue
        if fitted is None or _dependent(problem, group, None)[0].size:
            cause = (
                f"Responses {quote(names, guilty)} are collinear (or the rows are too few, or "
                "their precomputed matrix is not positive definite), so with lam=0 between them"
            )
            way_out = "Drop one of them or set lam > 0."
        else:
            what = "response" if guilty.size == 1 else "a combination of responses"
            cause = f"The predictors with mu=0 fit {what} {quote(names, guilty)} exactly, so"
            way_out = "Set mu > 0, or use fewer predictors or more rows."
        if is_exact:
            raise Refusal(f"{cause} no optimum exists. {way_out}")
        raise Refusal(
            f"The residuals of {quote(names, guilty)} are so nearly collinear that double "
            f"precision cannot hold their inverse covariance. Centre the responses. {way_out}"
        )


def require_bounded_along(point: Point) -> None:
    """Refuse if the objective falls for ever along the multiples of ``point``.

    Only precomputed moments that are not positive semidefinite allow this.
    """
    problem = point.problem
    if problem.precision.is_fixed or not problem.has_dual or (problem.beta > 1 and point.u > 0):
        return
    rate = point.objective + log_det(point.factor)  # F(cA, cT) = −logdet(cA) + c·rate.
    if rate < -1e3 * point.noise and point.block.penalty(1e100 * point.A, 1e100 * point.T) < np.inf:
        raise Refusal(
            "The precomputed matrix is not positive semidefinite, and the penalty is too small "
            "to make up for it, so no optimum exists. Raise the penalty or repair the matrix."
        )


def require_convex_prior(problem: Posed) -> None:
    """Refuse an η that magnifies what rounding left of L's definiteness."""
    L = problem.L
    if (
        L.is_indefinite
        and (problem.prior_scale * L.shift * L.diagonal > 1e-6 * problem.data.x_scale**2).any()
    ):
        raise Refusal(
            f"structure is indefinite by about {L.shift:.0e} of its diagonal, and this eta "
            "magnifies that until the problem is not convex. Lower eta, or compute it as D.T @ D."
        )


def _unpenalised_groups(problem: Posed, loose: Mask) -> Iterator[Indices]:
    """Single responses, then the largest sets of them with no penalty on any pair."""
    members = np.flatnonzero(loose.diagonal())
    if problem.links.unpenalised is not None:
        yield from members[:, None]
    if np.count_nonzero(loose) <= len(members):
        return
    if (loose := loose[np.ix_(members, members)]).all():
        yield members
    elif problem.links.unpenalised is not None or _dependent(problem, members, None)[0].size:
        import networkx  # Slow to import, and needed for per-entry weights only.

        for clique in networkx.find_cliques(networkx.from_numpy_array(loose)):
            yield members[np.sort(clique)]


def _dependent(problem: Posed, group: Indices, free: Indices | None) -> tuple[Indices, bool]:
    """The members of ``group`` in a combination that the ``free`` predictors leave no variance.

    The flag says that it has none beyond the rounding of the data, rather than just too little.
    """
    if free is None and (len(group) == 1 or _is_regular(problem.data.Syy[np.ix_(group, group)])):
        return group[:0], False
    data = problem.data
    residual = Residual.of_no_links(problem, problem.prior_scale)
    residual = residual if free is None else refit(residual, free)[0]
    moment = (residual.energy + data.offset)[np.ix_(group, group)]
    prior = residual.w * residual.Bt**2 @ problem.L.majorant[residual.block.columns]
    noise = ((EXACT_FIT**2 + data.error) * residual.fitted**2 + EXACT_FIT * prior)[group]
    if (exact := moment.diagonal() <= noise).any():
        return group[exact], True
    scale = scales(moment.diagonal())
    values, vectors = np.linalg.eigh(moment / np.outer(scale, scale))
    floor = SINGULAR * len(group) + (noise / scale**2).sum()
    guilty = group[(np.abs(vectors[:, values < floor]) > 1e-5).any(axis=1)]
    if not guilty.size or problem.rows.moments or (residual.w and free is not None):
        return guilty, True
    rows = problem.rows.Y.T if free is None else residual.Et
    left = np.linalg.svd(rows[group] / scale[:, None] / np.sqrt(data.n), compute_uv=False)
    return guilty, len(left) < len(group) or left[-1] <= EXACT_FIT * (
        residual.fitted[group] / scale
    ).sum()


def _is_regular(moment: Array) -> bool:
    """A quick test that passes all but nearly singular matrices."""
    return cholesky(moment - 1e-9 * np.diag(moment.diagonal())) is not None
