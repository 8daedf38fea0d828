"""The usual ways in which a right answer gets checked against the wrong question."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.certificate.bound import certify_point
from gengm.data.moments import from_moments, from_rows
from gengm.numerics.linalg import log_det, scales
from gengm.penalties import L1
from gengm.posed import Point
from gengm.posed.candidates import as_point
from gengm.problem import Problem
from gengm.solvers.iterate import Iterate
from gengm.solvers.job import Job, Method
from gengm.solvers.loop import conclude
from gengm.solvers.methods import automatic
from gengm.solvers.run import Run
from gengm.solvers.solution import Solution

Case = tuple[Problem, Array, Array]
# Each is made only when asked for, as it may have no optimum or need a singular inverse.
Slip = tuple[str, Callable[[Problem, Array, Array], Case]]

# Each of some 200 pairs of slips costs a gradient, of about this many multiplications at most.
_MOST_WORK_FOR_PAIRS = 10**8
# Pairs are ranked by their duality gap, which may be loose, so the first few are solved.
_PAIRS_SOLVED = 3
_UNBIASED = "the second moments have divisor n − 1, as from R's cov"
TRANSPOSED = "direct_links is transposed"
# How another program may have prepared X and Y: the ddof of each one's scale, if it scaled them.
_PREPARATIONS = {
    "the data are centred first, and here they are uncentred": (None, None),
    "the data are centred and standardised first": (0, 0),
    "the data are centred and the predictors standardised first": (0, None),
    "the data are standardised with divisor n − 1, as by R's scale": (1, 1),
    "the predictors are standardised with divisor n − 1, as by R's scale": (1, None),
}


def explain(best: Solution, A: Array, T: Array, excess: float, tol: float) -> tuple[str, ...]:
    """The slips, or else the pair of slips, under which (A, T) is optimal or far nearer to it."""
    if (decimals := _decimals_kept(best, A, T)) is not None:
        return (f"it had not been rounded to {decimals} decimals",)
    if not best.problem.has_dual:
        return ()
    problem, enough = best.problem, max(tol, min(excess, 1.0) / 1000)
    case = problem, A, T if T.shape == (problem.q, problem.p) else T.T
    kinds = [_diagonal(problem), _data(problem), _penalties(problem), _matrices(problem, A, T)]
    singles = (_made(case, slip) for kind in [*kinds, _one_factor(case)] for slip in kind)
    found = _within(singles, enough)
    work = problem.q * (problem.q**2 + problem.p * len(problem.data.Y))
    if all(left > tol for left, _ in found) and work <= _MOST_WORK_FOR_PAIRS:
        enough = min([enough, *(max(tol, left / 10) for left, _ in found)])
        likeliest = heapq.nsmallest(_PAIRS_SOLVED, _pairs(case, kinds), key=_gap)
        found = sorted(_within(likeliest, enough))[:1] or found
    return tuple(
        words if left <= tol else f"{words} (up to an excess of {left:.1e})"
        for left, words in sorted(found)
    )


def _made(case: Case, slip: Slip) -> tuple[str, Case] | None:
    try:
        return slip[0], slip[1](*case)
    except (Refusal, np.linalg.LinAlgError):
        return None


def _pairs(case: Case, kinds: list[list[Slip]]) -> Iterator[tuple[str, Case]]:
    """Each slip followed by each of a later kind."""
    for at, kind in enumerate(kinds[:-1]):
        for first, halfway in filter(None, (_made(case, slip) for slip in kind)):
            later = (_made(halfway, slip) for other in kinds[at + 1 :] for slip in other)
            for second, made in filter(None, later):
                yield f"{first}, and {second}", made


def _gap(reading: tuple[str, Case]) -> float:
    problem, A, T = reading[1]
    point = Point.of(problem, (A + A.T) / 2, T)
    if point is None or not problem.precision.admits(point.A):
        return np.inf
    return certify_point(point).gap


def _within(readings: Iterable[tuple[str, Case] | None], enough: float) -> list[tuple[float, str]]:
    """The readings whose excess is at most ``enough``, with that excess."""
    found = []
    for words, case in filter(None, readings):
        with suppress(Refusal):
            if (left := _excess(*case, enough)) <= enough:
                found.append((left, words))
    return found


def _decimals_kept(best: Solution, A: Array, T: Array) -> int | None:
    """The number of decimals to which (A, T) is the rounded optimum, if it is."""
    if T.shape != best.direct_links.shape:
        return None
    theirs, ours = np.hstack([A, T]), np.hstack([best.precision, best.direct_links])
    for decimals in range(1, 10):
        if (theirs == theirs.round(decimals)).all():
            return decimals if np.abs(theirs - ours).max() <= 0.6 / 10**decimals else None
    return None


def _excess(problem: Problem, A: Array, T: Array, enough: float) -> float:
    """A proved bound on the excess, or infinity as soon as any point beats it by ``enough``."""
    A = (A + A.T) / 2
    start, run = as_point(problem, A, T), Run(enough / 1000)
    if not problem.precision.admits(A):
        return np.inf

    job = Job.of(problem, run)
    first = next(automatic(job.target))

    def while_unbeaten(job: Job, given: Iterate[Point]) -> Iterator[Iterate[Any]]:
        for iterate in first.iterates(job, given):
            yield iterate
            if iterate.point.objective < start.objective - enough:
                return

    method = Method(first.name, while_unbeaten)
    return start.objective - conclude(job, [method], Iterate(start)).proof.lower_bound


def _matrices(problem: Problem, A: Array, T: Array) -> list[Slip]:
    """Other readings of the candidate, whose ``T`` may be of either shape."""
    readings: dict[str, Callable[[], tuple[Array, Array]]] = {}
    upright = T if T.shape == (problem.q, problem.p) else T.T
    if T.shape == (problem.p, problem.q) and problem.p > 1:
        readings[TRANSPOSED] = lambda: (A, T.T)
        readings["direct_links is transposed and negated"] = lambda: (A, -T.T)
        readings["direct_links holds the coefficients B"] = lambda: (A, -A @ T.T)
    if upright is T and T.any():
        readings["direct_links is negated"] = lambda: (A, -T)
        readings["direct_links holds the coefficients B, transposed"] = lambda: (A, -A @ T)
    readings["precision is negated"] = lambda: (-A, upright)
    readings["both matrices are negated"] = lambda: (-A, -upright)
    readings["precision holds the covariance"] = lambda: (np.linalg.inv(A), upright)

    def slip(words: str) -> Slip:
        return words, lambda problem, *_: (problem, *readings[words]())

    return list(map(slip, readings))


def _one_factor(case: Case) -> list[Slip]:
    """Another divisor of the residual covariance scales both matrices."""
    if (rate := _rate(*case)) <= 0 or case[0].precision.is_fixed:
        return []
    c = case[0].q / rate
    return [(f"both matrices are multiplied by {c:.6g}", lambda P, A, T: (P, c * A, c * T))]


def _rate(problem: Problem, A: Array, T: Array) -> float:
    """The objective without its logarithm. At β = 1 it scales with (A, T), and is q at best."""
    point = Point.of(problem, (A + A.T) / 2, T)
    return 0.0 if point is None else point.objective + log_det(point.factor)


def _penalties(problem: Problem) -> list[Slip]:
    factors = {"2": 2.0}
    if problem.Y is not None:
        factors |= {"n": len(problem.Y), "2n": 2 * len(problem.Y), "n/2": len(problem.Y) / 2}
    used = {"mu": problem.p and np.any(problem.mu), "lam": np.any(problem.lam) and problem.q > 1}
    names = [name for name, on in (used | {"eta": problem.eta}).items() if on]
    slips = []
    for label, factor in factors.items():
        for verb, scale in (("multiplied", factor), ("divided", 1 / factor)):
            for group in [[name] for name in names] + [names] * (len(names) > 1):
                settings = {name: scale * getattr(problem, name) for name in group}
                subject = f"{group[0]} is" if len(group) == 1 else "every penalty is"
                slips.append(_setting(f"{subject} {verb} by {label}", **settings))
    return slips


def _diagonal(problem: Problem) -> list[Slip]:
    penalty = problem.precision_penalty
    charged = np.diag(np.broadcast_to(problem.lam, (problem.q, problem.q))).any()
    if not charged or not isinstance(penalty, L1):
        return []
    words = "is not penalised" if penalty.diagonal else "is penalised too"
    other = L1(diagonal=not penalty.diagonal)
    return [_setting(f"the diagonal of the precision {words}", precision_penalty=other)]


def _setting(words: str, **settings: Any) -> Slip:
    return words, lambda problem, A, T: (problem.replace(**settings), A, T)


def _data(problem: Problem) -> list[Slip]:
    if problem.Y is None:
        return [] if problem.p else [(_UNBIASED, _unbiased_moments)]
    n = len(problem.Y)
    if n < 2 or sparse.issparse(problem.X):
        return []
    slips: list[Slip] = [
        (words, partial(_centred, ddofs, 1.0)) for words, ddofs in _PREPARATIONS.items()
    ]
    return [*slips, (_UNBIASED, partial(_centred, (None, None), np.sqrt(n / (n - 1))))]


def _centred(
    ddofs: tuple[int | None, int | None], factor: float, problem: Problem, A: Array, T: Array
) -> Case:
    def prepared(rows: Any, ddof: int | None) -> Array:
        centred = factor * (rows - rows.mean(axis=0))
        return centred if ddof is None else centred / scales(rows.var(axis=0, ddof=ddof))

    return problem.posed(from_rows(*map(prepared, (problem.X, problem.Y), ddofs))).replace(), A, T


def _unbiased_moments(problem: Problem, A: Array, T: Array) -> Case:
    """A covariance does not say its n, but the factor n/(n − 1) must bring `_rate` to q."""
    S = problem.data.Syy
    trace = float(np.vdot(S, A))
    lacking = problem.q - _rate(problem, A, T)
    if not 0 < 4 * lacking < trace:
        raise Refusal("No number of rows gives this candidate.")
    return (
        problem.posed(from_moments(S * (1 + 1 / round(trace / lacking)), None, None)).replace(),
        A,
        T,
    )
