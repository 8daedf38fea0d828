"""The fit of a decomposable graph: one regression for each column, however collinear they are."""

from dataclasses import dataclass

import numpy as np

from gengm._support.types import Array, Indices, Mask
from gengm.numerics.linalg import cholesky, inverse
from gengm.numerics.regression import DEPENDENT

_RIDGE = 1e-14  # Lets a column be regressed on copies of another, and is lost in rounding.
_BATCH = 10**5  # The entries of the systems that are solved at a time.
_WIDTH = 8  # The systems of a batch have one width, which is a multiple of this.


def closed_form(S: Array, adjacency: Mask) -> tuple[Array, Array] | None:
    """The maximum-likelihood precision and covariance, if the graph is decomposable and has them.

    Neither is found by inverting the other, which on collinear columns would lose most digits.
    """
    if np.count_nonzero(adjacency) == len(S) * (len(S) - 1):  # One factorisation serves them all.
        factor = cholesky(S)
        if factor is None or (factor.diagonal() ** 2 <= DEPENDENT * S.diagonal()).any():
            return None
        return inverse(factor), S.copy()
    ordered = Ordered.of(adjacency)
    if not ordered.is_decomposable:
        return None
    B, left = regressions(S, ordered.earlier)
    if not (left > DEPENDENT * S.diagonal()).all():
        return None
    W = np.zeros(S.shape)
    for a in ordered.order.tolist():  # Each column follows the others through its regression.
        (known,) = ordered.earlier[a].nonzero()
        row = B[a, known] @ W[known]
        row[known], row[a] = S[a, known], S[a, a]
        W[a] = W[:, a] = row
    rows = (np.eye(len(S)) - B) / np.sqrt(left)[:, None]
    return rows.T @ rows, W


@dataclass(frozen=True, eq=False)
class Ordered:
    """A graph's nodes in the ``order`` of a maximum cardinality search.

    Row ``a`` of ``earlier`` marks the neighbours that come before ``a``. The graph is decomposable
    exactly when these are all joined (Tarjan and Yannakakis, 1984).
    """

    order: Indices
    earlier: Mask

    @classmethod
    def of(cls, adjacency: Mask) -> "Ordered":
        """Visit next the node with most visited neighbours."""
        p = len(adjacency)
        turns, counts = np.empty(p, dtype=np.int16), np.zeros(p, dtype=np.int16)
        for turn in range(p):
            a = counts.argmax()
            turns[a], counts[a] = turn, -p - 1  # So low that it is never chosen again.
            counts += adjacency[a]
        return cls(np.argsort(turns), adjacency & (turns < turns[:, None]))

    @property
    def is_decomposable(self) -> bool:
        """Whether each node's last earlier neighbour is joined to the others."""
        backwards = self.order[::-1]
        last = backwards[self.earlier.take(backwards, axis=1).argmax(axis=1)]
        unjoined = self.earlier & ~self.earlier[last]  # It holds the last one itself.
        return bool((np.count_nonzero(unjoined, axis=1) <= 1).all())


def regressions(S: Array, chosen: Mask) -> tuple[Array, Array]:
    """Each column's coefficients on those ``chosen`` in its row (p, p), and the variance left."""
    p, sizes = len(S), chosen.sum(axis=1)
    # Each system is filled up to its width with columns that are independent of all.
    side, widths = p + _WIDTH, (sizes + _WIDTH - 1) // _WIDTH * _WIDTH
    padded = np.zeros((side, side))
    padded[:p, :p] = S
    np.fill_diagonal(padded, np.append(S.diagonal() * (1 + _RIDGE), np.ones(_WIDTH)))
    chosen = np.hstack([chosen, np.arange(_WIDTH) < (widths - sizes)[:, None]])
    B, left = np.zeros(chosen.shape), S.diagonal().copy()
    for width in set(widths.tolist()) - {0}:
        alike, count = np.flatnonzero(widths == width), 1 + _BATCH // width**2
        for first in range(0, len(alike), count):
            a = alike[first : first + count]
            at = (np.flatnonzero(chosen[a]) % side).reshape(-1, width)
            moments = padded.take(at[:, :, None] * side + at[:, None, :])
            cross = padded[a[:, None], at]
            B[a[:, None], at] = slopes = np.linalg.solve(moments, cross[:, :, None])[:, :, 0]
            left[a] -= (slopes * cross).sum(axis=1)
    return B[:, :p], left
