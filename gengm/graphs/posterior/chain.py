"""A Markov chain on a graph and its precision matrix, one column of the matrix at a time.

With the rest of ``Ω`` fixed, column ``j`` can be integrated out, so the odds on each of its edges
are known up to the ratio ``I_{G+e} / I_G`` of the prior's constants. That ratio has a closed form
when the ends' common neighbours are all joined and separate them, which is also exactly when a
decomposable graph stays so. Otherwise the closed form only screens the move, and an exchange step
with a draw from the prior corrects it (delayed acceptance). The state is ``Σ = Ω⁻¹``.
"""

import math

import numpy as np

from gengm._support.kernels import kernel
from gengm._support.types import Array, Indices, Mask
from gengm.graphs.posterior.wishart import propose
from gengm.numerics.regression import coefficients, eliminate, neighbours_then

# A draw from the prior is exact if rejection succeeds this soon; if not, Gibbs sweeps make it.
_REJECTION_TRIES, _GIBBS_SWEEPS = 20, 10


@kernel
def run(
    adjacency: Mask,
    Sigma: Array,
    D: Array,
    posterior_df: float,
    prior_df: float,
    log_odds: float,
    decomposable: bool,
    sweeps: int,
    rng: np.random.Generator,
    tally: Array,
) -> Array:
    """Advance the state in place, and return the share of the sweeps that each pair was an edge.

    ``tally`` gains the numbers of moves accepted, of draws from the prior, and of inexact draws.
    """
    p = len(D)
    shares = np.zeros((p, p))
    for _ in range(sweeps):
        for j in range(p):
            _release(Sigma, D, j)
            for i in range(p):
                # Skipping half of the pairs keeps an even bet from flipping like clockwork.
                if i == j or rng.random() < 0.5:
                    continue
                joined = adjacency[i, j]
                adjacency[i, j] = adjacency[j, i] = False
                closed = _log_closed_form(adjacency, i, j, prior_df)
                gain = log_odds + _log_edge_factor(Sigma, adjacency, i, j) - closed
                accept = -rng.standard_exponential() < (-gain if joined else gain)
                if accept and not _has_closed_form(adjacency, i, j):
                    accept = not decomposable
                    if accept:
                        gain = closed - _exchange(adjacency, i, j, joined, prior_df, rng, tally)
                        accept = -rng.standard_exponential() < (-gain if joined else gain)
                adjacency[i, j] = adjacency[j, i] = joined != accept
                tally[0] += accept
            _redraw(Sigma, adjacency, j, posterior_df, rng)
        for a in range(p):
            for b in range(p):
                shares[a, b] += adjacency[a, b] / sweeps
    return shares


@kernel
def _release(Sigma: Array, D: Array, j: int) -> None:
    """Turn ``Σ`` into the inverse of ``Ω`` without ``j``, and store column ``j`` of ``D`` in it."""
    column = Sigma[j].copy()
    for a in range(len(D)):
        weight = column[a] / column[j]
        for b in range(len(D)):
            Sigma[a, b] -= weight * column[b]
    for a in range(len(D)):
        Sigma[a, j] = Sigma[j, a] = D[a, j]


@kernel
def _log_edge_factor(released: Array, adjacency: Mask, i: int, j: int) -> float:
    """How much the integral over column ``j`` grows when ``i`` becomes a neighbour."""
    near = neighbours_then(adjacency[j], i)
    k = len(near) - 1
    order = np.full(k + 2, j)
    for r in range(k + 1):
        order[r] = near[r]
    block = eliminate(released, order, k)
    curvature = released[j, j] * block[k, k]
    return (np.log(2 * np.pi / curvature) + block[k, k + 1] ** 2 / curvature) / 2


@kernel
def _redraw(released: Array, adjacency: Mask, j: int, df: float, rng: np.random.Generator) -> None:
    """Draw column ``j`` of ``Ω`` given the rest, and turn ``released`` back into ``Σ``."""
    p, scale, order = len(released), released[j, j], neighbours_then(adjacency[j], j)
    k = len(order) - 1
    block = eliminate(released, order, k)
    for r in range(k):
        block[r, k] = rng.standard_normal() / np.sqrt(scale) - block[r, k] / scale
    entries, slope = coefficients(block), np.zeros(p)
    for r in range(k):
        for a in range(p):
            slope[a] += entries[r] * released[order[r], a]
    slope[j] = -1.0
    for a in range(p):
        released[a, j] = released[j, a] = 0.0
    variance = scale / rng.chisquare(df)
    for a in range(p):
        for b in range(p):
            released[a, b] += variance * slope[a] * slope[b]


@kernel
def _log_closed_form(adjacency: Mask, i: int, j: int, df: float) -> float:
    h = df
    for c in range(len(adjacency)):
        h += adjacency[i, c] and adjacency[j, c]
    return np.log(4 * np.pi) / 2 + math.lgamma((h + 1) / 2) - math.lgamma(h / 2)


@kernel
def _has_closed_form(adjacency: Mask, i: int, j: int) -> bool:
    p = len(adjacency)
    seen, queue = np.zeros(p, dtype=np.bool_), np.full(p, i)
    for a in range(p):
        seen[a] = adjacency[i, a] and adjacency[j, a]
        for b in range(a if seen[a] else 0):
            if seen[b] and not adjacency[a, b]:
                return False
    seen[i], done, found = True, 0, 1
    while done < found and not seen[j]:
        for b in range(p):
            if adjacency[queue[done], b] and not seen[b]:
                seen[b], queue[found] = True, b
                found += 1
        done += 1
    return not seen[j]


@kernel
def _entangled(adjacency: Mask, i: int, j: int) -> Indices:
    """The nodes left after pruning leaves, which alone affect the ratio, ending in ``i, j``.

    Those of low degree come first: fewer zeros then need filling in, and more draws are kept.
    """
    p = len(adjacency)
    degrees = np.zeros(p, dtype=np.intp)
    for a in range(p):
        for b in range(p):
            degrees[a] += adjacency[a, b]
    order, left, count, pruning = np.full(p, j), np.ones(p, dtype=np.bool_), 0, True
    left[i] = left[j] = False
    for _ in range(p - 2):
        lowest = -1
        for a in range(p):
            if left[a] and (lowest < 0 or degrees[a] < degrees[lowest]):
                lowest = a
        left[lowest], pruning = False, pruning and degrees[lowest] <= 1
        if not pruning:
            order[count] = lowest
            count += 1
        for b in range(p):
            degrees[b] -= adjacency[lowest, b]
    order[count] = i
    return order[: count + 2]


@kernel
def _exchange(
    adjacency: Mask,
    i: int,
    j: int,
    joined: bool,
    df: float,
    rng: np.random.Generator,
    tally: Array,
) -> float:
    """The edge factor at a draw from the prior of the proposed graph."""
    order = _entangled(adjacency, i, j)
    m = len(order)
    graph, identity, Phi = np.zeros((m, m), dtype=np.bool_), np.eye(m), np.zeros((m, m))
    for a in range(m):
        for b in range(m):
            graph[a, b] = adjacency[order[a], order[b]]
    graph[m - 2, m - 1] = graph[m - 1, m - 2] = not joined
    tally[1] += 1
    Sigma, exact = np.eye(m), False
    for _ in range(_REJECTION_TRIES):
        limit = 2 * rng.standard_exponential()
        exact = propose(graph, df, identity, Phi, limit, rng) < limit
        if exact:
            _invert(Phi, Sigma)
            break
    for step in range(0 if exact else _GIBBS_SWEEPS * m):
        _release(Sigma, identity, step % m)
        _redraw(Sigma, graph, step % m, df, rng)
    tally[2] += not exact
    graph[m - 2, m - 1] = graph[m - 1, m - 2] = False
    _release(Sigma, identity, m - 1)
    return _log_edge_factor(Sigma, graph, m - 2, m - 1)


@kernel
def _invert(Phi: Array, Sigma: Array) -> None:
    """Write ``(ΦᵀΦ)⁻¹`` into ``Sigma``, from the last row up."""
    for a in range(len(Phi) - 1, -1, -1):
        for b in range(len(Phi) - 1, a - 1, -1):
            total = 1 / Phi[a, a] if a == b else 0.0
            for r in range(a + 1, len(Phi)):
                total -= Phi[a, r] * Sigma[b, r]
            Sigma[a, b] = Sigma[b, a] = total / Phi[a, a]
