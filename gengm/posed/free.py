"""Least squares along the directions that the penalty leaves free, in a well-conditioned basis."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from gengm._support.cached import cached
from gengm._support.types import Array, Indices
from gengm.data.moments import dense
from gengm.numerics.linalg import MAX_EXACT, ROUNDOFF, exact_rank, root, scales
from gengm.posed.point import Block, Residual, regather

# A direction with less than this share of its length left is taken to depend on the others.
DEPENDENT = 2e-15


@dataclass(frozen=True, eq=False)
class Basis:
    """Directions ``N`` in the links of ``block``, and combinations ``C`` with ``CᵀMC ≈ I``."""

    block: Block
    w: float
    N: Array
    C: Array

    @classmethod
    def of(cls, block: Block, labels: Indices, w: float) -> Basis:
        """The basis for one row of `DualTerm.free`, given on the block's columns."""
        N = (labels[:, None] == np.unique(labels)).astype(float)
        stacked = dense(block.Xt).T @ N / np.sqrt(block.problem.data.n)
        if w > 0:
            stacked = np.vstack([stacked, np.sqrt(w) * root(N.T @ block.L.to_dense() @ N)])
        scale = scales(np.einsum("ij,ij->j", stacked, stacked))
        if not stacked.any():
            return cls(block, w, N, N[:, :0])
        R, order = linalg.qr(stacked / scale, mode="r", pivoting=True, check_finite=False)
        rank = np.count_nonzero(np.abs(R.diagonal()) > DEPENDENT * np.sqrt(len(order)))
        kept = (N / scale)[:, order[:rank]]
        return cls(block, w, N, linalg.solve_triangular(R[:rank, :rank], kept.T, trans="T").T)

    @cached
    def Qt(self) -> Array:
        """``(XC)ᵀ``."""
        return self.block.problem.data.product(self.C.T, self.block.Xt)

    @cached
    def spans_all(self) -> bool:
        """Whether the directions that ``C`` leaves out depend on it exactly, not just nearly."""
        data, rank = self.block.problem.data, self.C.shape[1]
        if rank == self.N.shape[1] or (rank == len(data.Y) and not self.w and not data.error):
            return True
        rows = dense(self.block.Xt).T
        rows = np.vstack([rows, self.block.L.to_dense()]) if self.w else rows
        if np.count_nonzero(np.abs(rows).sum(axis=0) @ self.N) == rank:
            return True
        if data.error or (rows := np.unique(rows, axis=0)).size > MAX_EXACT:
            return False
        return exact_rank(rows, self.N) == rank

    @cached
    def least(self) -> float:
        """A proved lower bound on the least eigenvalue of ``CᵀMC``, or 0 if there is none."""
        block, problem, C = self.block, self.block.problem, self.C
        data, (size, rank) = problem.data, C.shape
        gram = self.Qt @ self.Qt.T / data.n + self.w * block.times_L(C.T.copy()) @ C
        of_data = np.linalg.norm(np.sqrt(data.x_squares[block.columns]) @ np.abs(C))
        of_prior = self.w * (problem.L.majorant[block.columns] @ C**2).sum()
        error = 3 * data.gamma(size) * of_data + data.error * of_data**2
        error += (2 * size * ROUNDOFF + problem.L.shift) * of_prior + rank * (
            len(data.Y) + 4
        ) * ROUNDOFF
        least = 1 - np.linalg.norm(gram - np.eye(rank)) - error
        return float(least) if least > 0.25 and self.spans_all else 0.0


def refit(
    residual: Residual, free: Indices, target: Array | None = None
) -> tuple[Residual, list[tuple[Indices, Basis]]]:
    """Move B along the ``free`` directions until the slope there equals ``target``, or is zero.

    The second result gives the basis of each set of responses that share their directions.
    """
    problem, w, old = residual.block.problem, residual.w, residual.block
    columns = np.union1d(old.columns, np.flatnonzero((free >= 0).any(axis=0)))
    block = old if len(columns) == len(old.columns) else Block.of(problem, columns)
    data, used = problem.data, list(_bases(block, free, w))
    Et, Bt = residual.Et.copy(), regather(residual.Bt, old.columns, columns)
    for rows, basis in used:
        at = columns.searchsorted(basis.block.columns)
        wanted = 0.0 if target is None else target[np.ix_(rows, basis.block.columns)] / 2
        for _ in range(2 + data.is_compensated):  # Each round removes the last one's rounding.
            pull = data.product(Et[rows], basis.block.Xt.T) / data.n - wanted
            change = (pull - w * block.times_L(Bt[rows])[:, at] if w else pull) @ basis.C
            Bt[np.ix_(rows, at)] += change @ basis.C.T
            Et[rows] -= change @ basis.Qt
    # On rows that only stand in for the user's, a residual must be one that B accounts for.
    return Residual.of(block, Bt, w) if data.error else Residual(block, Et, Bt, w), used


def _bases(block: Block, free: Indices, w: float) -> list[tuple[Indices, Basis]]:
    problem, groups = block.problem, {}  # type: ignore[var-annotated]
    for i in range(problem.q):
        groups.setdefault(free[i % len(free)].take(block.columns).tobytes(), []).append(i)
    earlier, now, bases = problem.data.bases.copy(), problem.data.bases, []
    now.clear()
    for rows in groups.values():
        labels = free[rows[0] % len(free)]
        if (at := np.flatnonzero(labels >= 0)).size:
            key = at.tobytes(), labels[at].tobytes(), w, problem.L
            now[key] = earlier.get(key) or Basis.of(Block.of(problem, at), labels[at], w)
            bases.append((np.array(rows), now[key]))
    return bases
