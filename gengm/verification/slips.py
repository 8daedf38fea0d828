"""The usual ways in which a right answer gets checked against the wrong question."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import sparse

from gengm._support.arrays import Array
from gengm._support.errors import Refusal
from gengm._support.linalg import log_det, scales
from gengm.penalties import L1
from gengm.problem import Point, Problem
from gengm.problem.data import from_rows
from gengm.solvers.loop import Iterate, Run, conclude
from gengm.solvers.routes import routes
from gengm.solvers.solution import Solution

# Each is made only when asked for, as it may have no optimum or need a singular inverse.
Reading = tuple[str, Callable[[], tuple[Problem, Array, Array]]]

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
    """The slips under which (A, T) is optimal, or at least a thousand times nearer to it."""
    if (decimals := _decimals_kept(best, A, T)) is not None:
        return (f"it had not been rounded to {decimals} decimals",)
    if not best.problem.has_dual:
        return ()
    enough, found = max(tol, min(excess, 1.0) / 1000), []
    for words, make in _readings(best.problem, A, T):
        try:
            left = _excess(*make(), enough)
        except (Refusal, np.linalg.LinAlgError):
            continue
        if left <= enough:
            found.append((left, words))
    return tuple(
        words if left <= tol else f"{words} (up to an excess of {left:.1e})"
        for left, words in sorted(found)
    )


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
    start, run = problem.point(A, T), Run(enough / 1000)
    if not problem.precision.admits(A):
        return np.inf

    def while_unbeaten(point: Point, run: Run) -> Iterator[Iterate]:
        for iterate in next(routes("auto", problem))(point, run):
            yield iterate
            if iterate.point.objective < start.objective - enough:
                return

    return start.objective - conclude(start, [while_unbeaten], run, "auto")[0].lower_bound


def _readings(problem: Problem, A: Array, T: Array) -> Iterator[Reading]:
    if T.shape == (problem.p, problem.q) and problem.p > 1:
        yield TRANSPOSED, lambda: (problem, A, T.T)
        yield "direct_links is transposed and negated", lambda: (problem, A, -T.T)
        yield "direct_links holds the coefficients B", lambda: (problem, A, -A @ T.T)
    if T.shape != (problem.q, problem.p):
        T = T.T
    else:
        yield "direct_links is negated", lambda: (problem, A, -T)
        yield "direct_links holds the coefficients B, transposed", lambda: (problem, A, -A @ T)
    yield "precision is negated", lambda: (problem, -A, T)
    yield "both matrices are negated", lambda: (problem, -A, -T)
    yield "precision holds the covariance", lambda: (problem, np.linalg.inv(A), T)
    point = Point.of(problem, (A + A.T) / 2, T)
    if (
        point is not None
        and not problem.precision.is_fixed
        and (rate := point.objective + log_det(point.factor)) > 0
    ):
        c = problem.q / rate  # Another divisor of the residual covariance does this.
        yield f"both matrices are multiplied by {c:.6g}", lambda: (problem, c * A, c * T)
    for words, variant in _variants(problem):
        yield words, lambda variant=variant: (variant(), A, T)  # type: ignore[misc]


def _variants(problem: Problem) -> Iterator[tuple[str, Callable[[], Problem]]]:
    factors = {"2": 2.0}
    if problem.Y is not None:
        factors |= {"n": len(problem.Y), "2n": 2 * len(problem.Y), "n/2": len(problem.Y) / 2}
    used = {"mu": problem.p and np.any(problem.mu), "lam": np.any(problem.lam) and problem.q > 1}
    names = [name for name, on in (used | {"eta": problem.eta}).items() if on]
    groups = [[name] for name in names] + [names] * (len(names) > 1)
    for label, factor in factors.items():
        for verb, scale in (("multiplied", factor), ("divided", 1 / factor)):
            for group in groups:
                settings = {name: scale * getattr(problem, name) for name in group}
                subject = f"{group[0]} is" if len(group) == 1 else "every penalty is"
                yield f"{subject} {verb} by {label}", partial(problem.replace, **settings)
    if np.diag(np.broadcast_to(problem.lam, (problem.q, problem.q))).any():
        yield "the diagonal of the precision is penalised too", partial(_with_diagonal, problem)
    if problem.Y is not None and len(problem.Y) > 1 and not sparse.issparse(problem.X):
        for words, scaled in _PREPARATIONS.items():
            yield words, partial(_centred, problem, *scaled)
        yield "the second moments have divisor n − 1, as from R's cov", partial(_unbiased, problem)


def _with_diagonal(problem: Problem) -> Problem:
    """As ``A_ii > 0``, a penalty on the diagonal adds to the diagonal of Syy."""
    return problem.replace(precision_penalty=L1(diagonal=True))


def _centred(problem: Problem, x_ddof: int | None, y_ddof: int | None) -> Problem:
    def prepared(rows: Array, ddof: int | None) -> Array:
        centred = rows - rows.mean(axis=0)
        return centred if ddof is None else centred / scales(rows.var(axis=0, ddof=ddof))

    X, Y = prepared(problem.X, x_ddof), prepared(np.asarray(problem.Y), y_ddof)
    return problem.on_data(from_rows(X, Y))


def _unbiased(problem: Problem) -> Problem:
    Y = np.asarray(problem.Y)
    factor = np.sqrt(len(Y) / (len(Y) - 1))
    return problem.on_data(from_rows(factor * problem.X, factor * Y))
