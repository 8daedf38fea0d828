"""A proved lower bound on the optimum.

Stack X̃ = [X/√n; √w·D] and Ỹ = [Y/√n; 0], where L = DᵀD, and let h be the two penalties. For any
Z and U with h(A, T) ≥ ⟨U, A⟩ − ⟨2ZᵀX̃, T⟩ − c everywhere, weak duality bounds the objective by

    logdet(W + U) + q − c − (β−1)·η·u^β,   W = ỸᵀZ + ZᵀỸ − ZᵀZ,   w = ηβu^(β−1).

Z is a residual, scaled until the penalty can hold its slope.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from gengm._support.markup import ends_of_proof, facts_in_html
from gengm._support.types import Array, Indices, Mask
from gengm.certificate.rounding import (
    Rounding,
    distance_to_exact_fit,
    of_log_det,
    of_objective,
    of_two_log_dets,
)
from gengm.certificate.witness import NO_HINT, Dual, Hint
from gengm.certificate.zeros import proved_zero
from gengm.numerics.linalg import ROUNDOFF, cholesky, inverse, log_det, power
from gengm.penalties.entrywise import Entrywise
from gengm.posed import Block, Point, Posed, Residual
from gengm.posed.free import refit
from gengm.posed.point import inner


@dataclass(frozen=True, eq=False)
class Certificate:
    """A proof that the optimum lies between ``lower_bound`` and ``objective``.

    Attributes
    ----------
    objective : float
        The objective at the candidate.
    lower_bound : float
        No point has a lower objective. It allows for rounding at both ends.
    gap : float
        ``objective − lower_bound``.
    """

    objective: float
    lower_bound: float
    gap: float
    dual: Dual = field(repr=False)
    rounding: float = field(repr=False)  # A bound on the error in ``objective``.

    def _repr_html_(self) -> str:
        return facts_in_html(
            "Certificate", ends_of_proof(self.objective, self.lower_bound, self.gap)
        )

    @cached_property
    def proved_zero(self) -> Mask:
        """Where the direct links are zero in every minimiser, shape (q, p)."""
        return proved_zero(self.dual, self.gap)


def estimate(point: Point, hint: Hint = NO_HINT) -> Certificate:
    """The certificate without its allowance for rounding: a guide to solvers, and no proof."""
    return _certificate(point, hint, careful=False)


def certify_point(point: Point, hint: Hint = NO_HINT, goal: float = 0.0) -> Certificate:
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


def _certificate(point: Point, hint: Hint, careful: bool) -> Certificate:
    assert point.problem.has_dual, "any other problem is certified through its compiled model"
    own = Rounding(point.residual) if careful else None
    dual = _from_residual(point, point.residual, hint, own)
    if hint.residual is not None and hint.residual is not point.residual:
        theirs = _from_residual(point, hint.residual, hint, own and Rounding(hint.residual))
        dual = max(dual, theirs, key=lambda dual: dual.bound)
    if not dual.bound > -np.inf:
        dual = _from_responses(point, careful)
    rounding = (
        0.0
        if own is None or point.objective == np.inf
        else of_objective(point, own, dual.of_log_det_A)
    )
    # A point that just breaks a constraint may lie below the bound. Its gap is then that distance.
    lower = min(dual.bound, 2 * point.objective - dual.bound) if dual.bound > -np.inf else -np.inf
    lower -= rounding
    lower = lower if lower > -np.inf else -np.inf  # Never NaN.
    return Certificate(point.objective, lower, point.objective - lower, dual, rounding)


def _from_residual(point: Point, residual: Residual, hint: Hint, rounding: Rounding | None) -> Dual:
    dual, doubt = _feasible(point, residual, hint, rounding)
    term, W = point.problem.precision.penalty.as_entrywise, dual.residual.moment(dual.s)
    if point.problem.precision.is_fixed or point.problem.precision.penalty.is_nothing:
        return complete(point, dual, W, dual.U, doubt)

    def choices() -> Iterator[Array]:
        up, down = term.reach(point.A)
        if hint.U is not None:
            yield np.minimum(np.maximum(hint.U, -down), up)
        # A subgradient at A errs to second order near the optimum. Far from it, the other is safer.
        low, high = term.subgradients(point.A)
        yield np.minimum(np.maximum(point.R - W, low), high)
        yield np.minimum(np.maximum(point.R - W, -down), up)

    best: Any = None
    for number, U in enumerate(choices()):
        found = complete(point, dual, W, U, doubt)
        best = found if best is None or found.bound > best.bound else best
        if point.objective - best.bound < 1 and (number or hint.U is None or hint.is_final):
            break
    return best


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
    wanted = np.diag(W.diagonal()) - W
    nearest = np.clip(wanted, -down, up)
    moved = (nearest != 0) & (wanted != 0)
    common = (nearest[moved] / wanted[moved]).min(initial=1.0)
    choices = [np.clip(common * wanted * moved, -down, up), nearest]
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
    """Z from ``residual``, with −c as its bound so far, and the error in its W if wanted."""
    problem = point.problem
    links, q = problem.links, problem.q
    first, *others = links.dual_terms
    bounded = links.entrywise is not None and links.entrywise.bounds is not None
    T: Any = point.full_links() if others or bounded else 0.0
    parts, held = [], None
    spilled: Any = 0.0
    if others:  # Each of these takes a part that it surely holds, and the first takes the rest.
        shared: Any = hint.parts
        if not (shared and hint.is_final):
            shared = links.share(residual.slope, T, natural_step(point), shared)[0]
        admitted = [term.admit(part, T) for term, part in zip(others, shared[1:], strict=True)]
        parts = [part for part, _ in admitted]
        held = sum(parts[1:], parts[0])
        for part, doubt in admitted:
            spilled = spilled + doubt + 2 * len(links.terms) * ROUNDOFF * np.abs(part)
    residual, rest, free, bases = _levelled(residual, first, T, held, alike)
    error: Array = np.zeros((1, problem.p))
    drift: Array = np.zeros(q)
    if rounding is not None:
        rounding = rounding if residual is rounding.residual else Rounding(residual)
        one_row = free is None and problem.settings.mu.pattern is None and not (others or bounded)
        error = rounding.of_slope(one_row) + spilled if others else rounding.of_slope(one_row)
        if free is not None:
            drift = distance_to_exact_fit(bases, rest, error, held is not None)
            error = error + 2 * np.outer(np.where(drift < np.inf, drift, 0), rounding.column_norms)
    if (alone := _alone(free)) is not None:
        rest, error = np.where(alone, 0.0, rest), np.where(alone, 0.0, error)
    s = 1 / np.maximum(first.overshoot(rest, error, T), 1.0)
    if free is not None:
        s, drift = np.where(drift < np.inf, s, 0.0), np.where(drift < np.inf, drift, 0.0)
    if alike or not all(term.by_response for term in links.dual_terms):
        s = np.full(q, s.min())
    parts, cost = [rest, *parts], 0.0
    if bounded and links.entrywise is not None:
        at, scale = links.terms.index(links.entrywise), s[:, None]
        cost = links.entrywise.cost(scale * parts[at], scale * error * (at == 0))
    dual = Dual(residual, s, np.zeros((q, q)), -cost, tuple(parts), error, free)
    return dual, None if rounding is None else rounding.of_moment(s, drift + rounding.drift)


def _levelled(
    residual: Residual, term: Any, T: Any, held: Array | None, alike: bool
) -> tuple[Residual, Array, Indices | None, Any]:
    """Refit until what is left of the slope for ``term`` is zero along its free directions."""
    rest = residual.slope if held is None else residual.slope - held
    free, bases, wanted = None, None, term.free(rest, T)
    for _ in range(8):  # Under a one-sided bound, a refit may turn further slopes the wrong way.
        if wanted is None or (free is not None and np.array_equal(wanted >= 0, free >= 0)):
            break
        free = wanted.max(axis=0, keepdims=True) if alike and _alone(wanted) is not None else wanted
        residual, bases = refit(residual, free, held)
        rest = residual.slope if held is None else residual.slope - held
        if not isinstance(term, Entrywise) or term.bounds is None:
            break
        wanted = term.free(np.where(free >= 0, 0.0, rest), T)
    return residual, rest, free, bases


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
    alike = curvature.min(initial=typical) > typical / 1000
    return 1 / typical if alike or not problem.links.has_metric else 1 / curvature


def complete(point: Point, dual: Dual, W: Array, U: Array, doubt: Array | None) -> Dual:
    """Add the terms in A and the prior's to ``dual.bound``. ``doubt`` bounds the error in ``W``.

    With a fixed precision there is nothing to minimise, and its penalty is a constant.
    """
    problem, A, error, of_own = point.problem, point.A, 0.0, None
    if problem.precision.is_fixed:
        of_A = problem.precision.penalty.value(A) - log_det(point.factor)
        value = of_A + inner(np.ascontiguousarray(A), W)
        if doubt is not None:
            error = np.vdot(
                np.abs(A), (doubt if doubt.size else 0) + (2 * problem.q + 4) * ROUNDOFF * np.abs(W)
            )
            of_own = of_log_det(A, point.factor, point.R)
            error += of_own + 2 * problem.q * ROUNDOFF * abs(of_A)
    elif (factor := cholesky(matrix := W + U)) is None:
        return Dual.none(dual.residual)
    else:
        value, term = log_det(factor) + problem.q, problem.precision.penalty.as_entrywise
        if term.bounds is not None:
            value -= term.cost(-U, 0.0)
        if doubt is not None:
            both = of_two_log_dets(point, matrix, factor, doubt)
            of_own, error = both or (None, of_log_det(matrix, factor, inverse(factor), doubt))
    tangent, of_tangent = _tangent(problem, dual.residual.w)
    bound = value + dual.bound - tangent
    if doubt is not None:
        bound -= error + of_tangent + 4 * ROUNDOFF * (abs(value) + abs(dual.bound) + tangent)
    bound = float(bound) if bound > -np.inf else -np.inf
    return Dual(dual.residual, dual.s, U, bound, dual.parts, dual.error, dual.free, of_own)


def _tangent(problem: Posed, w: float) -> tuple[float, float]:
    """``(β−1)·η·u^β`` at the u whose effective η is ``w``, and its rounding error."""
    if problem.beta == 1 or w == 0:
        return 0.0, 0.0
    u = power(w / problem.eta / problem.beta, 1 / (problem.beta - 1))
    prior = problem.prior(u)
    error = ROUNDOFF * problem.beta**2 * (16 + 4 * abs(math.log(u or 1.0))) * prior
    return (problem.beta - 1) * prior, error
