"""The search for a graph of low ``logdet + charge·edges``, by adding and removing edges."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.linalg import blas, lapack

from gengm._support.kernels import kernel
from gengm._support.types import Array, Indices, Mask
from gengm.graphs.completion import Completion
from gengm.graphs.edges import flip, from_pairs
from gengm.graphs.likelihood import fitted
from gengm.numerics.linalg import cholesky, partial_correlations
from gengm.numerics.regression import DEPENDENT, eliminate

_GAIN = 1e-6  # Any smaller gain could be the error of a fit.
_SLACK = 2e-3  # The length of the move that such an error stands for.
_MOST_UNKNOWNS = 4000  # In the Hessian that screens the flips.
_BATCH = 2000  # The pairs that are screened at a time.


def climb(R: Array, charge: float, adjacency: Mask) -> Iterator[Mask]:
    """Improve ``adjacency`` until no single flip helps, giving the best so far at each trial."""
    fit, improved = fitted(R, adjacency), True

    def attempt(pairs: Indices) -> bool:
        nonlocal adjacency, fit
        assert fit is not None
        other = adjacency.copy()
        flip(other, *pairs.T)
        ceiling = fit.floor + charge * (adjacency.sum() - other.sum()) / 2 - _GAIN
        if (refit := fitted(R, other, ceiling, fit)) is None or refit.floor > ceiling:
            return False
        adjacency, fit = other, refit
        return True

    yield adjacency
    while fit is not None and improved:
        pairs, gains = _promising_flips(R, fit, adjacency, charge)
        # Flips that share no node seldom interact, so one fit can take many.
        batch = _disjoint(pairs[gains > 0])
        while len(batch) > 1 and not attempt(batch):
            batch = batch[: len(batch) // 2]
        improved = len(batch) > 1
        for pair in () if improved else pairs:
            improved |= attempt(pair[None])
            yield adjacency
        yield adjacency


def _disjoint(pairs: Indices) -> Indices:
    taken: set[int] = set()
    kept = []
    for k, pair in enumerate(pairs.tolist()):
        if taken.isdisjoint(pair):
            taken.update(pair)
            kept.append(k)
    return pairs[kept]


def _promising_flips(
    R: Array, fit: Completion, adjacency: Mask, charge: float
) -> tuple[Indices, Array]:
    """The pairs whose flip is not proved useless, and a guess at its gain, the largest first.

    The fit has the largest determinant that its edges allow. Changing ``W_ab`` alone, to suit
    the flipped graph, therefore gives a floor on that graph's ``logdet``.
    """
    upper, W, K = np.triu_indices(len(R), 1), fit.covariance, np.linalg.inv(fit.covariance)
    r, w, joined = R[upper], W[upper], adjacency[upper]
    inflation = np.outer(K.diagonal(), K.diagonal())[upper]
    removal = -np.log1p(-np.minimum(partial_correlations(K)[upper] ** 2, 1 - DEPENDENT))
    hopeful = np.where(joined, removal < charge, (r - w) ** 2 * inflation > -math.expm1(-charge))
    # A new edge gains at least what refitting the pair's own distribution gains.
    r_left, w_left = np.maximum(1 - r**2, DEPENDENT), np.maximum(1 - w**2, DEPENDENT)
    sure = 2 * (1 - r * w) / w_left - 2 - np.log(r_left / w_left)
    gains, pairs = np.where(joined, charge - removal, sure - charge), np.column_stack(upper)
    hopeful &= r_left > DEPENDENT
    for k in np.flatnonzero(hopeful & joined):
        gains[k] = charge - _least_loss(W, adjacency, *pairs[k])
        hopeful[k] = gains[k] > 0
    if hopeful.sum() > 10 and (model := _Model.of(W, adjacency)) is not None:
        # −logdet is self-concordant, so a move's length in the model bounds its effect.
        old, new = np.flatnonzero(hopeful & joined), np.flatnonzero(hopeful & ~joined)
        lengths = np.maximum(np.abs(K[upper][old]) * model.stiffness(pairs[old]) - _SLACK, 0)
        gains[old] = np.minimum(gains[old], charge - lengths + np.log1p(lengths))
        hopeful[old] = gains[old] > 0
        for decrements in (model.rough_decrements, model.decrements):
            steps = decrements(R, pairs[new := new[hopeful[new]]])
            most = np.minimum(steps + _SLACK, 1 - DEPENDENT)
            hopeful[new] = -most - np.log1p(-most) > charge
        gains[new] = np.maximum(gains[new], steps - np.log1p(steps) - charge)
    order = np.flatnonzero(hopeful)[np.argsort(-gains[hopeful], kind="stable")]
    return pairs[order], gains[order]


@kernel
def _least_loss(W: Array, adjacency: Mask, a: int, b: int) -> float:
    """A floor on the cost of removing an edge, which is exact if the graph stays decomposable.

    The neighbours of ``a`` that ``b`` can still reach separate the two, so the new fit has at
    least lost their dependence given those.
    """
    seen, stack, given = np.zeros(len(W), np.bool_), [b], [a, b]
    seen[a] = seen[b] = True
    while stack:
        for c in np.flatnonzero(adjacency[stack.pop()] & ~seen):
            seen[c] = True
            (given if adjacency[a, c] else stack).append(int(c))
    left = eliminate(W, np.array(given[::-1]), len(given) - 2)
    shared = left[-2, -1] ** 2 / (left[-1, -1] * left[-2, -2])
    return -np.log1p(-min(shared, 1 - DEPENDENT)) if shared > 0 else 0.0


@dataclass(frozen=True, eq=False)
class _Model:
    """Newton's model at the fit ``W``, in the precision's free entries ``(c, d)``.

    Half of its Hessian is the inverse of ``rootᵀ·root``.
    """

    W: Array
    c: Indices
    d: Indices
    root: Array

    @classmethod
    def of(cls, W: Array, adjacency: Mask) -> "_Model | None":
        """The model, if it is affordable and rounding would not spoil its bounds."""
        c, d = np.nonzero(np.triu(adjacency) | np.eye(len(W), dtype=bool))
        if len(c) > _MOST_UNKNOWNS:
            return None
        Wc, Wd = W[:, c], W[:, d]
        factor = cholesky(Wc[c] * Wd[d] + Wd[c] * Wc[d])
        if factor is None or factor.diagonal().min() < 1e-4:
            return None
        return cls(W, c, d, lapack.dtrtri(factor, lower=1, overwrite_c=1)[0])

    def stiffness(self, edges: Indices) -> Array:
        """The length of the shortest move that changes each edge's entry by 1."""
        variances = np.zeros(self.W.shape)
        variances[self.c, self.d] = np.einsum("ij,ij->j", self.root, self.root)
        return np.sqrt(2 / variances[*edges.T])

    def decrements(self, R: Array, pairs: Indices) -> Array:
        """Newton's decrement once each of ``pairs`` alone is freed."""
        Wc, Wd, explained = self.W[:, self.c], self.W[:, self.d], []
        for batch in np.array_split(pairs, len(pairs) // _BATCH + 1):
            a, b = batch.T
            cross = blas.dtrmm(1.0, self.root, (Wc[a] * Wd[b] + Wd[a] * Wc[b]).T, lower=1)
            explained.append(np.einsum("ij,ij->j", cross, cross))
        return self._decrements(R, pairs, np.concatenate(explained))

    def rough_decrements(self, R: Array, pairs: Indices) -> Array:
        """Ceilings on `decrements` for two products, which are close for nodes far apart."""
        free, squares, sizes = np.zeros(self.W.shape), self.W**2, np.abs(self.root)
        free[self.c, self.d] = 1.0
        norm = sizes.sum(axis=0).max() * sizes.sum(axis=1).max()  # At least ‖root‖².
        cross = 2 * squares @ (free + free.T) @ squares  # By (x + y)² ≤ 2x² + 2y².
        return self._decrements(R, pairs, norm * cross[*pairs.T])

    def _decrements(self, R: Array, pairs: Indices, explained: Array) -> Array:
        w = self.W[*pairs.T]
        return np.abs(R[*pairs.T] - w) * np.sqrt(2 / np.maximum(1 + w**2 - explained, 1e-300))


def branch_and_bound(R: Array, charge: float, known: Mask) -> Mask:
    """Remove edges from the complete graph in every way that could still beat ``known``."""
    pairs = list(combinations(range(len(R)), 2))

    def floor_of(adjacency: Mask, ceiling: float) -> float:
        return -math.inf if (fit := fitted(R, adjacency, ceiling)) is None else fit.floor

    least = floor_of(known, math.inf) + charge * known.sum() / 2

    def visit(adjacency: Mask, first: int, kept: int) -> None:
        nonlocal least, known
        # Removing an edge never lowers logdet, so this is a floor for every subgraph.
        floor = floor_of(adjacency, least - charge * kept)
        if -math.inf < (score := floor + charge * adjacency.sum() / 2) < least:
            least, known = score, adjacency
        for k in range(first, len(pairs)):
            if floor + charge * (kept + k - first) < least:
                visit(flip(adjacency.copy(), *pairs[k]), k + 1, kept + k - first)

    visit(from_pairs(np.ones(len(pairs), dtype=bool), len(R)), 0, 0)
    return known
