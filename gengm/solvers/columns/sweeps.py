"""The graphical lasso by sweeps over the columns of the covariance, which never invert a matrix.

They maximise ``logdet W`` subject to ``lower ≤ W − S ≤ upper``, which is the dual of

    minimise tr(SK) − logdet K + Σ_{a≠b} max(lower_ab·K_ab, upper_ab·K_ab).

The best column of ``W`` given the rest is the fit of a lasso, whose coefficients give ``K``.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gengm._support.kernels import kernel
from gengm._support.types import Array, Indices
from gengm.solvers.columns.closed_form import closed_form
from gengm.solvers.columns.updates import GAP_PER_MOVE, Part

_LEAST_BLOCK = 32  # Below this many columns, a call costs more than a sweep.


def sweeps(
    S: Array,
    lower: Any,
    upper: Any,
    tol: float,
    precision: Array | None = None,
    covariance: Array | None = None,
    proceed: Callable[[], bool] = lambda: True,
) -> Iterator[tuple[Array, Array]]:
    """Pairs ``(K, W)`` of rising accuracy, the first of them likely to have a gap below ``tol``.

    ``lower ≤ 0 ≤ upper`` are numbers or symmetric matrices, and may be infinite. Their diagonals
    are ignored: ``W`` has the diagonal of ``S``, which must be positive. ``W − S`` is within the
    limits up to rounding, and at a limit wherever ``K`` is not zero. Neither matrix is known to
    be positive definite until it has been factorised.

    ``precision`` is a warm start, and ``covariance`` its inverse if that is at hand. ``proceed``
    is asked before each sweep. When it says no, or the sweeps are too slow or have reached
    rounding, the last pair is given as it stands. Nothing more is given once they break down,
    as they do where no ``W`` within the limits is positive definite.
    """
    # A given graph with no penalty on its edges may need no sweep.
    if np.ndim(upper) and (exact := _of_given_graph(S, lower, upper)) is not None:
        yield exact
        return
    lower, upper = (np.broadcast_to(np.asarray(limit, float), S.shape) for limit in (lower, upper))
    parts = [
        Part(S, lower, upper, members, precision, covariance)
        for members in blocks(components(S, lower, upper))
    ]
    goal, fresh = tol / GAP_PER_MOVE, False
    while proceed():
        behind = [part for part in parts if part.move > goal * len(part.members) / len(S)]
        if not all(part.sweep() for part in behind):
            return
        fresh = True
        if any(part.stalled for part in behind):
            break
        if (move := sum(part.move for part in parts)) <= goal:
            yield _assemble(S, parts)
            goal, fresh = move / 10, False
            if move < 1e-30:
                return
    if fresh:
        yield _assemble(S, parts)


def _of_given_graph(S: Array, lower: Any, upper: Array) -> tuple[Array, Array] | None:
    off, free = ~np.eye(len(S), dtype=bool), (lower == 0) & (upper == 0)
    given = (free | (np.isinf(lower) & np.isinf(upper)))[off].all()
    return closed_form(S, free & off) if given else None


@kernel
def components(S: Array, lower: Array, upper: Array) -> Indices:
    """A label for each column. Between different labels, the optimal ``K`` and ``W`` are zero."""
    p, count = len(S), 0
    labels, queue = np.full(p, -1), np.empty(p, np.intp)
    for first in range(p):
        if labels[first] < 0:
            labels[first], queue[0], size = count, first, 1
            while size:
                size -= 1
                a = queue[size]
                for b in range(first, p):
                    if labels[b] < 0 and not lower[a, b] <= -S[a, b] <= upper[a, b]:
                        labels[b], queue[size] = count, b
                        size += 1
            count += 1
    return labels


def blocks(labels: Indices, least: int = _LEAST_BLOCK) -> list[Indices]:
    """The components of two or more columns, with small ones joined up to about ``least``."""
    sizes = np.bincount(labels)[labels]
    order = np.lexsort((labels, sizes))[np.count_nonzero(sizes == 1) :]
    groups, start, end = [], 0, 0
    while end < len(order):
        end += sizes[order[end]]
        if end == len(order) or end - start + sizes[order[end]] > least:
            groups.append(order[start:end])
            start = end
    return groups


def _assemble(S: Array, parts: list[Part]) -> tuple[Array, Array]:
    K, W = np.diag(1 / S.diagonal()), np.diag(S.diagonal())
    for part in parts:
        part.write(K, W)
    return K, W
