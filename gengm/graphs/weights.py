"""The edges' partial correlations with no penalty on them, and their intervals."""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse, special

from gengm._support.checks import check_between
from gengm._support.parallel import progress
from gengm._support.threads import one_thread
from gengm._support.types import Array, Indices, Mask
from gengm.graphs.completion import by_sweeps, is_in_reach
from gengm.numerics.linalg import correlation, partial_correlations
from gengm.solvers.columns.closed_form import Ordered, closed_form, regressions
from gengm.solvers.columns.components import SMALL, components

MOST_REFITTED = 5000  # Connected columns. Their fit takes half a minute, and a gigabyte or two.
Moments = Callable[[Indices], Array]  # The covariance of some columns, in any units.


@one_thread()
def refitted(moments: Moments, p: int, a: Indices, b: Indices, sign: int = 0) -> Array:
    """The partial correlation of each edge from ``a`` to ``b`` in the graph's unpenalised fit.

    It is NaN throughout a connected component that has no such fit, or none in reach. With a
    ``sign``, edges that come out with the other sign are held at zero.
    """
    labels, weights = components(a, b, p), np.full(len(a), np.nan)
    order = np.argsort(labels[a], kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(labels[a][order])) + 1)
    for edges in progress(parts, "Refitting the edges"):
        members, ends = np.unique([a[edges], b[edges]], return_inverse=True)
        if not 0 < len(members) <= MOST_REFITTED:
            continue
        R, adjacency = correlation(moments(members)), np.zeros((len(members),) * 2, dtype=bool)
        adjacency[*ends] = adjacency.T[*ends] = True
        while (K := _precision(R, adjacency)) is not None:
            if not (wrong := sign * (found := partial_correlations(K)) < 0).any():
                weights[edges] = found[*ends]
                break
            adjacency &= ~wrong
    return weights


def _precision(R: Array, adjacency: Mask) -> Array | None:
    if (exact := closed_form(R, adjacency)) is not None:
        return exact[0]
    if not is_in_reach(regressions(R, Ordered.of(adjacency).earlier)[1]):
        return None
    # A few columns get every digit, and many get about six.
    fit = next(by_sweeps(R, adjacency, 1e-16 if len(R) <= SMALL else 1e-11 * len(R) ** 2), None)
    return fit.precision if fit is not None and fit.gap < 1e-6 * len(R) else None


def bounds(
    weights: Array, p: int, a: Indices, b: Indices, n: float, level: float, chosen: bool = False
) -> dict[str, Array]:
    """The ``lower`` and ``upper`` ends of each edge's interval, from ``n`` rows.

    Given the k other neighbours of its two ends, an edge's partial correlation is that given all
    columns. Fisher's z of that estimate has the variance ``1/(n − k − 3)``, and the fit's has less.
    Edges that were ``chosen`` on these rows have passed some bar, which widens the weak ones'
    intervals towards zero.
    """
    check_between(level, "intervals", 0, 1)
    upper = sparse.csr_array((np.ones(len(a), dtype=bool), (a, b)), shape=(p, p))
    graph = upper + upper.T
    # A batch of edges at a time, since a dense graph has too many neighbours to list at once.
    batches = np.array_split(np.arange(len(a)), 1 + len(a) * p // 10**7)
    given = np.concatenate([(graph[a[at]] + graph[b[at]]).sum(axis=1) - 2 for at in batches])
    worth = np.sqrt(np.maximum(n - given - 3, 1e-9))
    z, margin = np.abs(np.arctanh(weights)) * worth, special.ndtri((1 + level) / 2)
    # The weakest edge shows where the bar stood, unless it is clear of what any method asks.
    bar = np.fmin.reduce(z, initial=math.sqrt(5 * math.log(p))) if chosen else 0.0
    ends = np.sign(weights) * np.tanh([_least_mean(z, bar, level), z + margin] / worth)
    return {"lower": ends.min(axis=0), "upper": ends.max(axis=0)}


def _least_mean(z: Array, bar: float, level: float) -> Array:
    """The lower confidence limit for the mean of each normal ``z``, given that ``|z| > bar``."""
    low, high = np.full(len(z), -10.0), z
    for _ in range(50):
        mean = (low + high) / 2
        tail = special.ndtr(mean - z) / (special.ndtr(mean - bar) + special.ndtr(-mean - bar))
        low, high = np.where(tail < (1 - level) / 2, [mean, high], [low, mean])
    return high
