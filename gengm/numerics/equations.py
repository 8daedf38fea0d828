"""From a near solution of sparse equations ``Nᵀu = t``, a ball that holds an exact one.

An unknown that stands in one equation only can settle that equation, whatever the others do. The
other equations are the core. If its matrix has no singular value below σ, a move of at most
``‖residual‖/σ`` settles it (Jansson, Chaykin and Keil, 2007).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from gengm._support.types import Array, Indices, Mask
from gengm.numerics.linalg import EPS, MAX_EXACT, exact_rank
from gengm.numerics.normal import LONG, missed_by_root, normal_solver, power_of_two, scaled

MAX_CORE = 3e7  # The most entries of the core's normal matrix.


@dataclass(frozen=True, eq=False)
class Equations:
    """``N`` has a row for each unknown, all of one scale, and a column for each equation.

    ``owner`` is the unknown that settles an equation, or −1. The core is the rows ``moves`` of the
    columns whose ``weight`` is not zero. Under those weights, ``σ² ≥ floor``. Any other equation is
    empty, or follows exactly from the core.
    """

    N: Any
    owner: Indices
    weight: Array
    moves: Mask
    floor: float

    @classmethod
    def of(cls, N: Any, exact: Mask, constants: Array, owns: Mask) -> "Equations | None":
        """``None`` if the equations are dependent, or too nearly so.

        The right sides of the ``exact`` ones are ``constants``, so they may depend on each other.
        Only an unknown that ``owns`` may be an owner.
        """
        lengths, size = np.diff(N.indptr), np.abs(N.data)
        norms = np.sqrt(np.bincount(N.indices, size**2, N.shape[1]))
        alone = np.flatnonzero((lengths == 1) & owns)
        alone = alone[np.argsort(size[N.indptr[alone]], kind="stable")]  # The strongest wins.
        alone = alone[size[N.indptr[alone]] > 1e-3 * norms[N.indices[N.indptr[alone]]]]
        owner = np.full(N.shape[1], -1)
        owner[N.indices[N.indptr[alone]]] = alone
        core = (owner < 0) & (norms > 0)
        weight = np.divide(1, power_of_two(norms), out=np.zeros(len(norms)), where=core)
        found = _core(N, weight)
        if found is None and (implied := _implied(N, core & exact, constants)).any():
            found = _core(N, weight := weight * ~implied)
        return found and cls(N, owner, weight, *found)

    def radius(self, residual: Array, doubt: float = 0.0) -> Array:
        """How far each unknown may have to move, given a bound on each equation's ``residual``.

        A row of the true N is within ``doubt`` of ours, as a share of each column's norm.
        """
        N, owned = self.N, np.flatnonzero(self.owner >= 0)
        norms = np.sqrt(np.bincount(N.indices, N.data**2, N.shape[1]))
        sigma = np.sqrt(self.floor) - doubt * np.linalg.norm(norms * self.weight)
        if sigma <= 0 or residual[norms == 0].any():
            return np.full(N.shape[0], np.inf)
        reach = 1.01 * np.linalg.norm(self.weight * residual) / sigma
        radius, at = reach * self.moves, self.owner[owned]
        left = (residual + reach * norms * (1 + doubt) * self.moves.any())[owned]
        radius[at] = 1.01 * left / np.abs(N.data[N.indptr[at]])
        return radius


def _core(N: Any, weight: Array) -> tuple[Mask, float] | None:
    """The unknowns that settle the core, short rows if those suffice, and a proved σ²."""
    if not weight.any():
        return np.zeros(N.shape[0], bool), 1.0
    whole = scaled(N, columns=weight)[:, np.flatnonzero(weight)]
    lengths = np.diff(whole.indptr)
    found = None
    for most in (LONG, np.inf)[: 1 + (lengths.max() > LONG)]:
        moves = (lengths > 0) & (lengths <= most)
        entries = min((lengths[moves] ** 2.0).sum(), whole.shape[1] ** 2)
        if entries <= MAX_CORE and (floor := _least_square(whole[moves])) > 0:
            found = moves, floor
            if floor > 1e-8:
                break
    return found


def _least_square(N: Any) -> float:
    """A proved lower bound on σ², or zero."""
    if N.shape[0] < N.shape[1]:
        return 0.0
    gram, size = N.T @ N, abs(N)
    rounding = EPS * (np.bincount(N.indices).max() + 4) * (size.T @ size.sum(axis=1)).max()
    if (dominance := (2 * gram.diagonal() - abs(gram).sum(axis=1)).min()) > 1e-3 + 4 * rounding:
        return float(dominance / 2)
    solve, v = normal_solver(N), np.random.default_rng(0).standard_normal(N.shape[1])
    for _ in range(6):
        v = solve(v / np.linalg.norm(v))
    guess = np.linalg.norm(N @ v) ** 2 / (v @ v) / 4
    if not guess > 4 * rounding:
        return 0.0
    missed = missed_by_root(gram - guess * sparse.eye_array(N.shape[1]))
    return float(guess / 2) if missed + rounding < guess / 4 else 0.0


def _implied(N: Any, among: Mask, constants: Array) -> Mask:
    """The equations ``among`` these that are exact combinations of others, right sides and all."""
    implied, at = np.zeros(N.shape[1], bool), np.flatnonzero(among)
    part = N[:, at].tocsc()
    links = sparse.block_array([[None, part.T], [part, None]])
    labels = connected_components(links, directed=False)[1][: len(at)]
    for label in np.flatnonzero(np.bincount(labels) > 1):
        block = part[:, (members := np.flatnonzero(labels == label))]
        rows = np.unique(block.indices)
        if len(rows) * len(members) <= MAX_EXACT:
            cells = block[rows].toarray()
            R, order = linalg.qr(cells / np.abs(cells).max(axis=0), mode="r", pivoting=True)
            rank = np.count_nonzero(np.abs(R.diagonal()) > 1e-10)
            if (
                rank < len(members)
                and exact_rank(np.vstack([cells, constants[at[members]]])) == rank
            ):
                implied[at[members[order[rank:]]]] = True
    return implied
