"""From a near solution of sparse equations ``Nᵀu = t``, a ball that holds an exact one.

An unknown that stands in one equation only can settle that equation, whatever the others do. The
other equations are the core. If its matrix has no singular value below σ, a move of at most
``‖residual‖/σ`` settles it (Jansson, Chaykin and Keil, 2007).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from gengm._support.types import Array, Indices, Mask
from gengm.numerics.linalg import EPS, MAX_EXACT, exact_rank
from gengm.numerics.normal import (
    LONG,
    column_squares,
    missed_by_root,
    normal_solver,
    power_of_two,
    scaled,
)

MAX_CORE = 3e7  # The most entries of the core's normal matrix.
# An owner moves by the residual over its entry, so that must be this share of its equation's norm.
STRONG = 1e-3
GOOD_FLOOR = 1e-8  # If the short rows prove a larger σ², the long ones are not tried.
DOMINANT = 1e-3  # A diagonal that dominates by this much is proof enough, with no factorisation.
INVERSE_STEPS = 6  # Of inverse iteration, which has to guess σ² only to within a factor of 2 or so.
DEPENDENT = 1e-10  # A smaller pivot suggests a dependence, which exact arithmetic then decides.
ROUNDED_UP = 1.01  # This factor covers the rounding in a radius many times over.


class _Core(NamedTuple):
    """The unknowns that settle the core, and a proved lower bound on its σ²."""

    moves: Mask
    floor: float


@dataclass(frozen=True, eq=False)
class Equations:
    """``N`` has a row for each unknown, all of one scale, and a column for each equation.

    ``owner`` is the unknown that settles an equation, or −1. The core is the rows ``moves`` of the
    columns whose ``weight`` is not zero. Under those weights, ``σ² ≥ floor``. Any other equation is
    empty, or follows exactly from the core.
    """

    N: sparse.csr_array
    owner: Indices
    weight: Array
    moves: Mask
    floor: float

    @classmethod
    def of(
        cls, N: sparse.csr_array, exact: Mask, constants: Array, slacks: Mask | None = None
    ) -> "Equations | None":
        """``None`` if the equations are dependent, or too nearly so.

        The right sides of the ``exact`` ones are ``constants``, so they may depend on each other.
        If there are ``slacks``, those are the owners, however weak.
        """
        norms = np.sqrt(column_squares(N))
        owner = _owners(N, norms, slacks)
        in_core = (owner < 0) & (norms > 0)
        weight = np.divide(1, power_of_two(norms), out=np.zeros(len(norms)), where=in_core)
        core = _core(N, weight)
        if core is None:
            implied = _implied(N, in_core & exact, constants)
            if implied.any():
                weight = np.where(implied, 0.0, weight)
                core = _core(N, weight)
        return None if core is None else cls(N, owner, weight, core.moves, core.floor)

    def radius(self, residual: Array, doubt: float = 0.0) -> Array:
        """How far each unknown may have to move, given a bound on each equation's ``residual``.

        A row of the true N is within ``doubt`` of ours, as a share of each column's norm.
        """
        N, owned = self.N, np.flatnonzero(self.owner >= 0)
        norms = np.sqrt(column_squares(N))
        sigma = np.sqrt(self.floor) - doubt * np.linalg.norm(norms * self.weight)
        if sigma <= 0 or residual[norms == 0].any():
            return np.full(N.shape[0], np.inf)
        reach = ROUNDED_UP * np.linalg.norm(self.weight * residual) / sigma
        radius = reach * self.moves
        if self.moves.any():  # That move adds to what the owners have to settle.
            residual = residual + reach * norms * (1 + doubt)
        owners = self.owner[owned]
        radius[owners] = ROUNDED_UP * residual[owned] / np.abs(N.data[N.indptr[owners]])
        return radius


def _owners(N: sparse.csr_array, norms: Array, slacks: Mask | None) -> Indices:
    """For each equation, the strongest unknown that stands in no other, or −1."""
    alone = np.flatnonzero(np.diff(N.indptr) == 1 if slacks is None else slacks)
    equation, size = N.indices[N.indptr[alone]], np.abs(N.data[N.indptr[alone]])
    order = np.argsort(size, kind="stable")  # The last to be assigned wins.
    if slacks is None:
        order = order[size[order] > STRONG * norms[equation[order]]]
    owner = np.full(N.shape[1], -1)
    owner[equation[order]] = alone[order]
    return owner


def _core(N: sparse.csr_array, weight: Array) -> _Core | None:
    """The core on the short rows if those suffice, since long ones fill its normal matrix."""
    if not weight.any():
        return _Core(np.zeros(N.shape[0], bool), 1.0)
    whole = scaled(N, columns=weight)[:, np.flatnonzero(weight)]
    lengths = np.diff(whole.indptr)
    choices = [(lengths > 0) & (lengths <= LONG)]
    if lengths.max() > LONG:
        choices.append(lengths > 0)
    core = None
    for moves in choices:
        entries = min((lengths[moves] ** 2.0).sum(), whole.shape[1] ** 2)
        floor = _least_square(whole[moves]) if entries <= MAX_CORE else 0.0
        if floor > 0:
            core = _Core(moves, floor)
        if floor > GOOD_FLOOR:
            break
    return core


def _least_square(N: sparse.csr_array) -> float:
    """A proved lower bound on σ², or zero."""
    if N.shape[0] < N.shape[1]:
        return 0.0
    gram, size = N.T @ N, abs(N)
    rounding = EPS * (np.bincount(N.indices).max() + 4) * (size.T @ size.sum(axis=1)).max()
    dominance = (2 * gram.diagonal() - abs(gram).sum(axis=1)).min()  # Gershgorin's bound.
    if dominance > DOMINANT + 4 * rounding:
        return float(dominance / 2)
    solve, v = normal_solver(N), np.random.default_rng(0).standard_normal(N.shape[1])
    for _ in range(INVERSE_STEPS):
        v = solve(v / np.linalg.norm(v))
    guess = np.linalg.norm(N @ v) ** 2 / (v @ v) / 4
    if not guess > 4 * rounding:
        return 0.0
    # NᵀN − guess·I is semidefinite but for what its root misses and for the rounding.
    missed = missed_by_root(gram - guess * sparse.eye_array(N.shape[1]))
    return float(guess / 2) if missed + rounding < guess / 4 else 0.0


def _implied(N: sparse.csr_array, among: Mask, constants: Array) -> Mask:
    """The equations ``among`` these that are exact combinations of others, right sides and all."""
    implied, at = np.zeros(N.shape[1], bool), np.flatnonzero(among)
    part = N[:, at].tocsc()
    links = sparse.block_array([[None, part.T], [part, None]])
    labels = connected_components(links, directed=False)[1][: len(at)]
    for label in np.flatnonzero(np.bincount(labels) > 1):
        members = np.flatnonzero(labels == label)  # Equations that their unknowns connect.
        block = part[:, members]
        rows = np.unique(block.indices)
        if len(rows) * len(members) > MAX_EXACT:
            continue
        cells = block[rows].toarray()
        R, order = linalg.qr(cells / np.abs(cells).max(axis=0), mode="r", pivoting=True)
        rank = np.count_nonzero(np.abs(R.diagonal()) > DEPENDENT)
        if rank < len(members) and exact_rank(np.vstack([cells, constants[at[members]]])) == rank:
            implied[at[members[order[rank:]]]] = True
    return implied
