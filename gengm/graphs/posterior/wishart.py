"""The G-Wishart distribution, ``∝ |Ω|^((b−2)/2)·exp(−tr(DΩ)/2)`` on a graph's precisions."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import special

from gengm._support.kernels import kernel
from gengm._support.types import Array, Mask
from gengm.graphs.likelihood import fitted

# The (clique, separator) of each node peeled off, and the graph that is left, () if none is.
Peeled = tuple[list[tuple[int, int]], tuple[int, ...]]


class Constants:
    """The logarithms of the normalising constants ``I_G(b, D)`` of many graphs.

    A graph is a list with each node's neighbours as the bits of an integer. Nodes whose neighbours
    are all joined are peeled off in closed form, which leaves nothing of a decomposable graph.
    What remains of any other gets Atay-Kayis and Massam's estimate from ``draws`` draws.
    """

    def __init__(self, b: float, D: Array, draws: int, rng: np.random.Generator) -> None:
        self.b, self.D, self.draws, self.rng = b, D, draws, rng
        self._complete = {0: 0.0}
        self._cores: dict[tuple[int, ...], tuple[float, float]] = {(): (0.0, 0.0)}

    def log(self, peeled: Peeled) -> tuple[float, float]:
        """``log I_G`` and its standard error."""
        steps, core = peeled
        if core not in self._cores:
            nodes = [a for a, row in enumerate(core) if row]
            adjacency = np.array([[core[a] >> b & 1 for b in nodes] for a in nodes], dtype=bool)
            self._cores[core] = self._estimate(adjacency, self.D[np.ix_(nodes, nodes)])
        value, error = self._cores[core]
        return value + sum(self._clique(full) - self._clique(rest) for full, rest in steps), error

    def _clique(self, bits: int) -> float:
        if bits not in self._complete:
            nodes = list(_members(bits))
            c, h = len(nodes), (self.b + len(nodes) - 1) / 2
            log_det = np.linalg.slogdet(self.D[np.ix_(nodes, nodes)])[1]
            self._complete[bits] = h * (c * math.log(2) - log_det) + special.multigammaln(h, c)
        return self._complete[bits]

    def _estimate(self, adjacency: Mask, D: Array) -> tuple[float, float]:
        # I_G ignores D off the edges, and this choice of those entries shrinks the variance.
        scale = np.sqrt(np.outer(D.diagonal(), D.diagonal()))
        fit = fitted(D / scale, adjacency)
        T = np.linalg.cholesky(np.linalg.inv(D if fit is None else fit.covariance * scale)).T.copy()
        later = np.triu(adjacency).sum(axis=1)
        h = self.b + later
        closed = later / 2 * math.log(2 * math.pi) + h / 2 * math.log(2) + special.gammaln(h / 2)
        closed += (self.b + adjacency.sum(axis=1)) * np.log(T.diagonal())
        logs = -_misfits(adjacency, self.b, T, self.draws, self.rng) / 2
        weights = np.exp(logs - logs.max())
        error = weights.std() / weights.mean() / math.sqrt(self.draws)
        return float(closed.sum() + logs.max() + math.log(weights.mean())), float(error)


def peel(adjacency: Mask) -> Peeled:
    """Remove nodes whose neighbours are all joined, for as long as there are any."""
    rows = [sum(1 << b for b, joined in enumerate(row) if joined) for row in adjacency.tolist()]
    left, steps, before = (1 << len(rows)) - 1, [], None
    while left != before:
        before = left
        for a in _members(before):
            near = rows[a] & left
            if all(near & ~rows[b] == 1 << b for b in _members(near)):
                steps.append((near | 1 << a, near))
                left ^= 1 << a
    core = tuple(row & left if left >> a & 1 else 0 for a, row in enumerate(rows))
    return steps, core if left else ()


def _members(bits: int) -> Iterator[int]:
    while bits:
        yield (lowest := bits & -bits).bit_length() - 1
        bits ^= lowest


@kernel
def propose(
    adjacency: Mask, b: float, T: Array, Phi: Array, limit: float, rng: np.random.Generator
) -> float:
    """Fill the triangle ``Phi`` so that ``ΦᵀΦ`` has the graph's zeros, and return its misfit ``f``.

    Kept with probability ``exp(−f/2)``, ``ΦᵀΦ`` is an exact draw for ``D⁻¹ = TᵀT``. A draw is
    abandoned once ``f`` reaches ``limit``.
    """
    p, misfit = len(T), 0.0
    psi = np.zeros(p)
    for i in range(p):
        later = 0
        for j in range(i + 1, p):
            later += adjacency[i, j]
        for j in range(i, p):
            carried = 0.0
            for r in range(i, j):
                carried += psi[r] * T[r, j]
            if j == i or adjacency[i, j]:
                psi[j] = np.sqrt(rng.chisquare(b + later)) if j == i else rng.standard_normal()
                Phi[i, j] = carried + psi[j] * T[j, j]
            else:
                overlap = 0.0
                for r in range(i):
                    overlap += Phi[r, i] * Phi[r, j]
                Phi[i, j] = -overlap / Phi[i, i]
                psi[j] = (Phi[i, j] - carried) / T[j, j]
                misfit += psi[j] ** 2
        if not misfit < limit:
            return limit
    return misfit


@kernel
def _misfits(adjacency: Mask, b: float, T: Array, draws: int, rng: np.random.Generator) -> Array:
    Phi, misfits = np.zeros(T.shape), np.zeros(draws)
    for k in range(draws):
        # Beyond this limit the weight is zero, and further rows would overflow.
        misfits[k] = propose(adjacency, b, T, Phi, 1e100, rng)
    return misfits
