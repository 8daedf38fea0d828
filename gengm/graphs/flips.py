"""The search for a graph of low ``logdet + charge·edges``, by adding and removing edges."""

import math
from collections.abc import Iterator
from itertools import combinations

import numpy as np
from scipy import linalg

from gengm._support.arrays import Array, Indices, Mask
from gengm._support.linalg import cholesky, partial_correlations
from gengm._support.regression import DEPENDENT
from gengm.graphs.completion import Completion
from gengm.graphs.likelihood import fitted
from gengm.graphs.sample import flip, from_pairs

_GAIN = 1e-6  # Any smaller gain could be the error of a fit.
_MOST_UNKNOWNS = 4000  # In the Hessian that screens new edges.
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
    new = np.flatnonzero(hopeful & ~joined)
    if len(new) > 10 and (steps := _decrements(R, W, adjacency, pairs[new])) is not None:
        # −logdet is self-concordant, so Newton's decrement bounds the gain on both sides.
        most = np.minimum(steps + 1e-3, 1 - DEPENDENT)
        hopeful[new] = -most - np.log1p(-most) > charge
        gains[new] = np.maximum(gains[new], steps - np.log1p(steps) - charge)
    order = np.flatnonzero(hopeful)[np.argsort(-gains[hopeful], kind="stable")]
    return pairs[order], gains[order]


def _decrements(R: Array, W: Array, adjacency: Mask, pairs: Indices) -> Array | None:
    """Newton's decrement at the fit ``W`` once each of ``pairs`` alone is freed, if affordable."""
    c, d = np.nonzero(np.triu(adjacency) | np.eye(len(W), dtype=bool))
    if len(c) > _MOST_UNKNOWNS:
        return None
    Wc, Wd = W[:, c], W[:, d]
    factor = cholesky(Wc[c] * Wd[d] + Wd[c] * Wc[d])  # Half the Hessian.
    if factor is None or factor.diagonal().min() < 1e-4:  # Rounding would spoil the bound.
        return None
    steps = []
    for batch in np.array_split(pairs, len(pairs) // _BATCH + 1):
        a, b = batch.T
        cross = (Wc[a] * Wd[b] + Wd[a] * Wc[b]).T
        cross = linalg.solve_triangular(factor, cross, lower=True, check_finite=False)
        left = 1 + W[a, b] ** 2 - np.einsum("ij,ij->j", cross, cross)
        steps.append(np.abs(R[a, b] - W[a, b]) * np.sqrt(2 / np.maximum(left, 1e-300)))
    return np.concatenate(steps)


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
