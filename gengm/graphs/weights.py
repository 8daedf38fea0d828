"""The edges' partial correlations with no penalty on them."""

from collections.abc import Callable

import numpy as np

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
