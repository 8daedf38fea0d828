"""A proved lower bound on the optimum.

Stack X̃ = [X/√n; √w·D] and Ỹ = [Y/√n; 0], where L = DᵀD, and let h be the two penalties. For any
Z and U with h(A, T) ≥ ⟨U, A⟩ − ⟨2ZᵀX̃, T⟩ − c everywhere, weak duality bounds the objective by

    logdet(W + U) + q − c − (β−1)·η·u^β,   W = ỸᵀZ + ZᵀỸ − ZᵀZ,   w = ηβu^(β−1).

Z is a residual, scaled until the penalty can hold its slope.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gengm._support.types import Array, Indices, Mask
from gengm.certificate.result import Certificate
from gengm.certificate.rounding import (
    Rounding,
    distance_to_exact_fit,
    of_log_det,
    of_objective,
    of_two_log_dets,
)
from gengm.certificate.witness import NO_HINT, Dual, Hint
from gengm.numerics.linalg import ROUNDOFF, cholesky, inverse, log_det, power
from gengm.penalties.entrywise import Entrywise
from gengm.posed import Block, Point, Posed, Residual
from gengm.posed.free import Basis, refit
from gengm.posed.point import inner

SMALL_GAP = 1.0  # Within this of the optimum, a subgradient gives a good U.
ALIKE = 1000  # Links whose curvatures are within this factor take the same step.
MAX_REFITS = 8  # Under a one-sided bound, a refit may turn further slopes the wrong way.
NO_LINKS = np.zeros(())  # In place of the links, for a term that does not read them.


def estimate(point: Point, hint: Hint = NO_HINT) -> Certificate[Point]:
    """The certificate without its allowance for rounding: a guide to solvers, and no proof."""
    return _certificate(point, hint, careful=False)


def certify_point(point: Point, hint: Hint = NO_HINT, goal: float = 0.0) -> Certificate[Point]:
    """Certify ``point``. If only rounding keeps the gap above ``goal``, use twice the precision."""
    certificate, problem = _certificate(point, hint, careful=True), point.problem
    if certificate.gap <= goal or not len(problem.data.Y):
        return certificate
    if problem.data.is_compensated or estimate(point, hint).gap > 0.9 * certificate.gap:
        return certificate
    precise = problem.posed(problem.rows.precise)
    if (given := hint.residual) is not None:
        hint = replace(
            hint, residual=Residual.of(Block.of(precise, given.block.columns), given.Bt, given.w)
        )
    return min(
        certificate, _certificate(point.under(precise), hint, careful=True), key=lambda c: c.gap
    )


def _certificate(point: Point, hint: Hint, careful: bool) -> Certificate[Point]:
    assert point.problem.has_dual, "any other problem is certified through its compiled model"
    own = Rounding(point.residual) if careful else None
    dual = _from_residual(point, point.residual, hint, own)
    if hint.residual is not None and hint.residual is not point.residual:
        theirs = _from_residual(point, hint.residual, hint, own and Rounding(hint.residual))
        dual = max(dual, theirs, key=lambda dual: dual.bound)
    if not dual.bound > -np.inf:
        dual = _from_responses(point, careful)
    rounding, lower = 0.0, -np.inf
    if own is not None and point.objective < np.inf:
        rounding = of_objective(point, own, dual.of_log_det_A)
    if dual.bound > -np.inf and rounding < np.inf:
        # A point that just breaks a constraint may lie below the bound. The gap is that distance.
        lower = min(dual.bound, 2 * point.objective - dual.bound) - rounding
    return Certificate(point.objective, lower, point, rounding, dual)


def _from_residual(point: Point, residual: Residual, hint: Hint, rounding: Rounding | None) -> Dual:
    dual, doubt = _feasible(point, residual, hint, rounding)
    term, W = point.problem.precision.penalty.as_entrywise, dual.residual.moment(dual.s)
    if point.problem.precision.is_fixed or point.problem.precision.penalty.is_nothing:
        return complete(point, dual, W, dual.U, doubt)

    def choices() -> Iterator[tuple[Array, bool]]:
        """Each U, with whether it is likely to be the best once it leaves a small gap."""
        up, down = term.reach(point.A)
        if hint.U is not None:
            yield np.minimum(np.maximum(hint.U, -down), up), hint.is_final
        # A subgradient at A errs to second order near the optimum. Far from it, the other is safer.
        low, high = term.subgradients(point.A)
        yield np.minimum(np.maximum(point.R - W, low), high), True
        yield np.minimum(np.maximum(point.R - W, -down), up), True

    found, bound = [], -np.inf
    for U, is_likely_best in choices():
        found.append(complete(point, dual, W, U, doubt))
        bound = max(bound, found[-1].bound)
        if is_likely_best and point.objective - bound < SMALL_GAP:
            break
    return max(found, key=lambda dual: dual.bound)


def _from_responses(point: Point, careful: bool) -> Dual:
    """A dual point that ignores the candidate: Z is one multiple of all the responses."""
    problem = point.problem
    w = problem.effective_eta(0.0) if problem.links.unpenalised is None else problem.prior_scale
    residual = Residual.of_no_links(problem, problem.eta if problem.beta == 1 else w)
    dual, doubt = _feasible(
        point, residual, NO_HINT, Rounding(residual) if careful else None, alike=True
    )
    term, W = problem.precision.penalty.as_entrywise, dual.residual.moment(dual.s)
    up, down = term.reach(point.A)
    # U takes W towards its diagonal: all entries by one share, which keeps it definite, or each
    # alone.
    wanted = np.diag(W.diagonal()) - W
    nearest = np.clip(wanted, -down, up)
    moved = (nearest != 0) & (wanted != 0)
    common = (nearest[moved] / wanted[moved]).min(initial=1.0)
    choices = [np.clip(np.where(moved, common * wanted, 0.0), -down, up), nearest]
    choices = [U + np.diag(np.minimum(up, down).diagonal()) for U in choices]
    duals = [complete(point, dual, W, U, doubt) for U in choices]
    return max(duals, key=lambda dual: dual.bound)


def _feasible(
    point: Point,
    residual: Residual,
    hint: Hint,
    rounding: Rounding | None,
    alike: bool = False,
) -> tuple[Dual, Array | None]:
    """Z from ``residual``, with −c as its bound so far, and the error in its W if wanted.

    The later terms of the links' penalty each take a part of the slope that they surely hold. The
    first takes the rest: Z is refitted where it leaves links free, and then shrunk until it fits.
    With ``alike``, all responses shrink by the same factor.
    """
    problem, links, q = point.problem, point.problem.links, point.problem.q
    first, has_others = links.dual_terms[0], len(links.terms) > 1
    box = links.entrywise if links.entrywise and links.entrywise.bounds is not None else None
    T = point.full_links() if has_others or box else NO_LINKS
    parts, of_parts = _held_by_others(point, residual, hint, T) if has_others else ([], None)
    held = sum(parts[1:], parts[0]) if has_others else None
    residual, rest, free, bases = _levelled(residual, first, T, held, alike)

    error: Array = np.zeros((1, problem.p))
    drift: Array = np.zeros(q)  # How far Z is from the one whose slope is exactly level.
    if rounding is not None:
        rounding = rounding if residual is rounding.residual else Rounding(residual)
        is_uniform = free is None and problem.settings.mu.pattern is None and T is NO_LINKS
        error = rounding.of_slope(one_row=is_uniform)
        error = error if of_parts is None else error + of_parts
        if free is not None:
            drift = distance_to_exact_fit(bases, rest, error, has_others)
            error = error + 2 * np.outer(np.where(drift < np.inf, drift, 0), rounding.column_norms)
    if (alone := _alone(free)) is not None:
        rest, error = np.where(alone, 0.0, rest), np.where(alone, 0.0, error)

    s = 1 / np.maximum(first.overshoot(rest, error, T), 1.0)
    if free is not None:  # A response that cannot be levelled gets Z = 0.
        s, drift = np.where(drift < np.inf, s, 0.0), np.where(drift < np.inf, drift, 0.0)
    if alike or not all(term.by_response for term in links.dual_terms):
        s = np.full(q, s.min())
    parts, cost = [rest, *parts], 0.0
    if box:
        own = s[:, None] * parts[links.terms.index(box)]
        cost = box.cost(own, s[:, None] * error if box is first else 0.0)
    dual = Dual(residual, s, np.zeros((q, q)), -cost, tuple(parts), error, free)
    return dual, None if rounding is None else rounding.of_moment(s, drift + rounding.drift)


def _held_by_others(
    point: Point, residual: Residual, hint: Hint, T: Array
) -> tuple[list[Array], Array]:
    """The part of the slope that each term after the first holds, and the error in their sum."""
    links, shares = point.problem.links, list(hint.parts)
    if not (shares and hint.is_final):
        shares = links.share(residual.slope, T, natural_step(point), shares)
    parts, error = [], np.zeros(T.shape)
    for term, share in zip(links.dual_terms[1:], shares[1:], strict=True):
        part, doubt = term.admit(share, T)
        parts.append(part)
        error = error + doubt + 2 * len(links.terms) * ROUNDOFF * np.abs(part)
    return parts, error


class _Levelled(NamedTuple):
    """A ``residual`` whose slope, less what others hold, is ``rest``, and zero along ``free``."""

    residual: Residual
    rest: Array
    free: Indices | None
    bases: list[tuple[Indices, Basis]]


def _levelled(
    residual: Residual, term: Any, T: Array, held: Array | None, alike: bool
) -> _Levelled:
    """Refit until what is left of the slope for ``term`` is zero along its free directions."""
    rest = residual.slope if held is None else residual.slope - held
    bases: list[tuple[Indices, Basis]] = []
    free, wanted = None, term.free(rest, T)
    for _ in range(MAX_REFITS):
        if wanted is None or (free is not None and np.array_equal(wanted >= 0, free >= 0)):
            break
        free = wanted.max(axis=0, keepdims=True) if alike and _alone(wanted) is not None else wanted
        residual, bases = refit(residual, free, held)
        rest = residual.slope if held is None else residual.slope - held
        if not isinstance(term, Entrywise) or term.bounds is None:
            break
        wanted = term.free(np.where(free >= 0, 0.0, rest), T)
    return _Levelled(residual, rest, free, bases)


def _alone(free: Indices | None) -> Mask | None:
    """The free entries, if each moves by itself."""
    if free is None or ((free >= 0) & (free != np.arange(free.shape[1]))).any():
        return None
    return free >= 0


def natural_step(point: Point, columns: Indices | slice = slice(None)) -> Any:
    """The reciprocal of the curvature in each link, or of a typical one if they are alike."""
    problem = point.problem
    curvature = 2 * np.outer(point.R.diagonal(), problem.curvature(point.residual.w, columns))
    typical = curvature.sum() / max(curvature.size, 1) or 1.0
    curvature[curvature == 0] = typical
    # With one step for all entries, the usual pairs of proximal maps compose exactly.
    alike = curvature.min(initial=typical) > typical / ALIKE
    return 1 / typical if alike or not problem.links.has_metric else 1 / curvature


def complete(point: Point, dual: Dual, W: Array, U: Array, doubt: Array | None) -> Dual:
    """Add the terms in A and the prior's to ``dual.bound``. ``doubt`` bounds the error in ``W``.

    With a fixed precision there is nothing to minimise, and its penalty is a constant.
    """
    problem = point.problem
    if problem.precision.is_fixed:
        least = _at_known_precision(point, W, doubt)
    elif (found := _least_over_precision(point, W + U, U, doubt)) is None:
        return Dual.none(dual.residual)
    else:
        least = found
    tangent, of_tangent = _tangent(problem, dual.residual.w)
    bound = least.value + dual.bound - tangent
    if doubt is not None:
        of_sum = 4 * ROUNDOFF * (abs(least.value) + abs(dual.bound) + tangent)
        bound -= least.error + of_tangent + of_sum
    bound = float(bound) if bound > -np.inf else -np.inf  # Never NaN.
    return Dual(
        dual.residual, dual.s, U, bound, dual.parts, dual.error, dual.free, least.of_log_det_A
    )


class _Least(NamedTuple):
    """The least of the terms in A, its rounding ``error``, and that of logdet A if it came free."""

    value: float
    error: float = 0.0
    of_log_det_A: float | None = None


def _at_known_precision(point: Point, W: Array, doubt: Array | None) -> _Least:
    A, q = point.A, point.problem.q
    constant = point.problem.precision.penalty.value(A) - log_det(point.factor)
    value = constant + inner(np.ascontiguousarray(A), W)
    if doubt is None:
        return _Least(value)
    of_W = (2 * q + 4) * ROUNDOFF * np.abs(W) + (doubt if doubt.size else 0)
    of_own = of_log_det(A, point.factor, point.R)
    error = float(np.vdot(np.abs(A), of_W)) + of_own + 2 * q * ROUNDOFF * abs(constant)
    return _Least(value, error, of_own)


def _least_over_precision(
    point: Point, matrix: Array, U: Array, doubt: Array | None
) -> _Least | None:
    """``logdet(W + U) + q``, less the cost of U, if that ``matrix`` is positive definite."""
    if (factor := cholesky(matrix)) is None:
        return None
    value, term = log_det(factor) + len(matrix), point.problem.precision.penalty.as_entrywise
    if term.bounds is not None:
        value -= term.cost(-U, 0.0)
    if doubt is None:
        return _Least(value)
    if (both := of_two_log_dets(point, matrix, factor, doubt)) is not None:
        return _Least(value, both[1], both[0])
    return _Least(value, of_log_det(matrix, factor, inverse(factor), doubt))


def _tangent(problem: Posed, w: float) -> tuple[float, float]:
    """``(β−1)·η·u^β`` at the u whose effective η is ``w``, and its rounding error."""
    if problem.beta == 1 or w == 0:
        return 0.0, 0.0
    u = power(w / problem.eta / problem.beta, 1 / (problem.beta - 1))
    prior = problem.prior(u)
    error = ROUNDOFF * problem.beta**2 * (16 + 4 * abs(math.log(u or 1.0))) * prior
    return (problem.beta - 1) * prior, error
