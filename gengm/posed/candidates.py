"""An estimate from any source, checked against a problem."""

from __future__ import annotations

from typing import Any

import numpy as np

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.data.arrays import as_matrix, as_symmetric
from gengm.data.labels import align, align_square
from gengm.numerics.linalg import FEASIBILITY, cholesky
from gengm.penalties.total import Total
from gengm.posed.point import Point
from gengm.posed.posed import Posed


def as_candidate(problem: Posed, precision: Any, direct_links: Any) -> tuple[Array, Array]:
    """Check the shapes of an estimate; ``direct_links=None`` means no links."""
    x, y = problem.predictor_names, problem.response_names
    A = as_symmetric(align_square(precision, "precision", y), "precision", problem.q)
    if direct_links is None:
        return A, np.zeros((problem.q, problem.p))
    T = as_matrix(align(direct_links, "direct_links", y, x), "direct_links")
    T = T.T if np.ndim(direct_links) == 1 and problem.q == 1 else T
    if T.shape != (problem.q, problem.p):
        raise Refusal(
            f"direct_links must have shape (q, p) = {(problem.q, problem.p)}, with one response in "
            f"each row, but has {T.shape}."
        )
    return A, T


def repaired(problem: Posed, A: Array, T: Array, share: float = 1.0) -> tuple[Array, Array]:
    """The estimate, with each entry put on a bound that it misses by ``share·FEASIBILITY``."""

    def mend(penalty: Total, matrix: Array, unit: Array) -> Array:
        clipped = penalty.clip(matrix)
        return np.where(np.abs(clipped - matrix) * unit <= share * FEASIBILITY, clipped, matrix)

    of_A, of_T = problem.units
    return mend(problem.precision.penalty, A, of_A), mend(problem.links, T, of_T)


def as_point(problem: Posed, precision: Any, direct_links: Any) -> Point:
    """Evaluate an estimate, or say why it lies outside the objective's domain."""
    A, T = as_candidate(problem, precision, direct_links)
    if (point := Point.of(problem, A, T) or Point.of(problem, *repaired(problem, A, T))) is None:
        raise Refusal(f"The objective is infinite at this estimate: {fault(problem, A, T)}.")
    return point


def fault(problem: Posed, A: Array, T: Array) -> str:
    """Why the objective is infinite at an estimate."""
    if (reason := not_definite(A)) is not None:
        return reason
    names, penalties = ("precision", "direct_links"), (problem.precision.penalty, problem.links)
    for name, penalty, matrix in zip(names, penalties, repaired(problem, A, T), strict=True):
        if (penalty.known_zeros * matrix).any():
            return "an entry with an infinite weight is not zero"
        if (outside := np.abs(penalty.clip(matrix) - matrix).max(initial=0.0)) > 0:
            return f"{name} is out of its bounds by up to {outside:.3g}"
    return "its terms overflow"


def not_definite(A: Array) -> str | None:
    """That a precision is not positive definite, in words, if it is not."""
    if cholesky(A) is not None:
        return None
    lowest = np.linalg.eigvalsh(A)[0]
    return f"precision is not positive definite (its least eigenvalue is {lowest:.3g})"
