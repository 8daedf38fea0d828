"""The evidence for every term given some others, and its distribution under permutations.

A term is the sum of the predictors in one window, and most windows hold one predictor. Let ``z``
hold its correlations with an orthonormal basis of the responses' residuals. Its total effect on a
response and its direct link to one are projections of ``z``, and its joint effect is ``‖z‖²``. Its
evidence is the strongest of these, on the scale of a likelihood ratio.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gengm._support.types import Array, Indices, Mask
from gengm.data.covariates import span, unit_columns, without
from gengm.inference.residuals import LEAST_FREE, Responses, beyond
from gengm.inference.support import monte_carlo
from gengm.inference.windows import largest_by_draw, largest_by_window, squared_lengths
from gengm.numerics.regression import DEPENDENT

Term = tuple[int, ...]  # A predictor, then the neighbours that join it.

# Wide windows pay this much evidence, so that nearly all of the level goes to single predictors.
WINDOW_PRICE = 6.0
# Where findings begin, Chernoff's exponent is this far below the likelihood ratio of equal p-value.
JOINT_OFFSET = 3.0
# A rival less correlated with a term than this is separate evidence, and cannot stand for it.
LEAST_CORRELATION = 0.4
BLOCK = 2 * 10**6  # The most cells in a temporary array.


@dataclass(frozen=True, eq=False)
class Predictors:
    """The user's columns ``raw`` (n, p), their ``lengths`` once centred, and their ``windows``.

    ``rows`` (p, n) holds them at length 1, with covariates and kinship then taken out.
    """

    raw: Array
    lengths: Array
    rows: Array
    windows: Indices

    @classmethod
    def of(cls, X: Array, fixed: Array, windows: Indices) -> "Predictors":
        """Regress the basis ``fixed`` out of ``X``, in one copy."""
        rows, lengths = np.empty(X.shape[::-1]), np.empty(X.shape[1])
        for block in _blocks(rows):
            columns, lengths[block] = unit_columns(X[:, block])
            rows[block] = without(fixed, columns).T
        return cls(X, lengths, rows, windows)

    @cached_property
    def squares(self) -> Array:
        """The squared length of each window's sum of ``rows``."""
        return squared_lengths(self.rows, self.windows)

    def sums(self, terms: list[Term]) -> Array:
        """The column of each term (n, k), with neither covariates nor kinship taken out."""
        if not terms:
            return self.raw[:, :0]
        columns = unit_columns(self.raw[:, np.concatenate(terms)])[0]
        return np.add.reduceat(columns, np.cumsum([0, *map(len, terms[:-1])]), axis=1)


class Scan:
    """Every term against all the responses, given the covariates and the ``terms``.

    ``crowding`` (p, q) is how much more each predictor varies where a response was observed than
    over all rows, or 1. Permutations move the gaps, and so cannot allow for that.
    """

    def __init__(
        self, X: Predictors, Y: Responses, crowding: Array | None, terms: list[Term]
    ) -> None:
        self.X, self.Y, self.crowding, self.terms = X, Y, crowding, terms
        sums = np.reshape([X.rows[list(term)].sum(axis=0) for term in terms], (-1, len(Y.Y)))
        self.fitted = beyond(Y.fixed, sums.T)
        self.basis = np.hstack([Y.fixed, self.fitted])
        self.free = len(self.basis) - self.basis.shape[1]
        residuals, lengths = unit_columns(without(self.fitted, Y.given(X.sums(terms))), False)
        self.residuals = residuals * (lengths**2 > DEPENDENT)
        self.testable = self.free >= LEAST_FREE and bool(self.residuals.any())

    def given(self, terms: list[Term]) -> "Scan":
        """The scan given these ``terms`` in place of its own."""
        return self if terms == self.terms else Scan(self.X, self.Y, self.crowding, terms)

    @cached_property
    def evidence(self) -> Array:
        """The evidence for every term, less its price, shaped like the windows."""
        single, joint, windows = *self._products, self.X.windows
        squares = largest_by_window(single, windows), squared_lengths(joint, windows)
        wide = np.arange(windows.shape[1]) > 0
        return self._evidence(*(self._weights * squares)) - WINDOW_PRICE * wide

    def best(self, among: Mask | bool = True) -> Term:
        """The term with the most evidence, ``among`` some windows if those are given."""
        j, k = divmod(int(np.where(among, self.evidence, -np.inf).argmax()), self.evidence.shape[1])
        return tuple(self.X.windows[j, : k + 1].tolist())

    def evidence_for(self, term: Term) -> float:
        """The evidence for one term."""
        return float(self.evidence[term[0], len(term) - 1])

    @cached_property
    def total_evidence(self) -> Array:
        """The evidence for each single predictor's total effect on each response, (p, q)."""
        totals = self._products[0][:, : self.residuals.shape[1]]
        return self._ratio(totals**2 * self._weights[:, :1])

    def alike(self, term: Term) -> Mask:
        """Which windows are correlated enough with ``term`` to stand for it."""
        column = without(self.fitted, self.X.rows[list(term)].sum(axis=0))
        squares = squared_lengths(self.X.rows @ column[:, None], self.X.windows) * self._weights
        return squares >= LEAST_CORRELATION**2 * (column @ column)

    def p_value(self, evidence: float, draws: int, rng: np.random.Generator) -> float:
        """How often permuted rows of residuals give some term this much ``evidence``.

        The permutations are kept, so that asking again costs nothing.
        """
        used = 0

        def simulate(count: int) -> Array:
            nonlocal used
            used += count
            if used > len(self.drawn):
                self.drawn.extend(self._draw(used - len(self.drawn), rng))
            return -np.array(self.drawn[used - count : used])

        cells = max(self.X.rows.shape) * self._directions[1].shape[1]
        return monte_carlo(-evidence, simulate, draws, batch=1 + 4 * BLOCK // cells)

    @cached_property
    def drawn(self) -> list[float]:
        """The best evidence in each permutation so far."""
        return []

    @cached_property
    def _directions(self) -> tuple[Array, Array, int]:
        """A basis (n, r) of the residuals, and directions (r, c) in it, of length 1 or 0.

        The totals come first, then the direct links, and then the basis itself for the joint
        effect. The last result counts the totals and direct links.
        """
        basis = span(self.residuals)
        totals, (_, q), r = basis.T @ self.residuals, self.residuals.shape, basis.shape[1]
        if r < 2 or q - 1 + LEAST_FREE > self.free:
            return basis, totals, q
        direct = unit_columns(np.linalg.pinv(totals).T * totals.any(axis=0), centre=False)[0]
        return basis, np.hstack([totals, direct, np.eye(r)]), 2 * q

    @cached_property
    def _loadings(self) -> tuple[Array, Array]:
        """The predictors' products with the fitted terms' basis, and with the residuals' basis."""
        both = self.X.rows @ np.hstack([self.fitted, self._directions[0]])
        return both[:, : self.fitted.shape[1]].copy(), both[:, self.fitted.shape[1] :]

    @cached_property
    def _weights(self) -> Array:
        """One over the squared length that is left of each term, or 0 if none is."""
        squares = self.X.squares - squared_lengths(self._loadings[0], self.X.windows)
        return np.divide(1, squares, out=np.zeros_like(squares), where=squares > DEPENDENT)

    @cached_property
    def _products(self) -> tuple[Array, Array]:
        """The predictors' products with the single directions, and with those of the joint."""
        _, directions, singles = self._directions
        single, joint = np.hsplit(self._loadings[1] @ directions, [singles])
        if self.crowding is not None:
            single /= np.sqrt(np.tile(self.crowding, singles // self.crowding.shape[1]))
            joint /= np.sqrt(self.crowding.mean(axis=1, keepdims=True))
        return single.copy(), joint.copy()

    def _draw(self, count: int, rng: np.random.Generator) -> Array:
        basis, directions, singles = self._directions
        (n, r), rows = basis.shape, self.X.rows
        order = rng.permuted(np.tile(np.arange(n), (count, 1)), axis=1)
        shuffled = basis[order.T].transpose(0, 2, 1).reshape(n, r * count)
        lost = directions.T @ (self.basis.T @ shuffled).reshape(-1, r, count)
        lengths = np.sqrt(np.maximum(1 - np.sum(lost**2, axis=0), DEPENDENT))
        z, shuffled = np.empty((len(rows), r * count), np.float32), shuffled.astype(np.float32)
        for block in _blocks(rows):
            left = (
                rows[block] - self._loadings[0][block] @ self.fitted.T
                if self.terms
                else rows[block]
            )
            z[block] = left.astype(np.float32) @ shuffled
        products = directions.T.astype(np.float32) @ z.reshape(-1, r, count)
        products /= lengths.astype(np.float32)
        squares = largest_by_draw(
            products, singles, self.X.windows, self._weights.astype(np.float32)
        )
        # Discrete data tie, and a tie must count against the finding whichever way it rounds.
        narrow, wide = self._evidence(*(squares.astype(float) * (1 + 1e-5)))
        return np.maximum(narrow, wide - WINDOW_PRICE)

    def _ratio(self, squares: Array) -> Array:
        """The likelihood ratio of squared correlations, less the price of choosing a response."""
        price = 2 * math.log(self.residuals.shape[1])
        return -self.free * np.log(np.maximum(1 - squares, DEPENDENT)) - price

    def _evidence(self, single: Array, joint: Array) -> Array:
        """The stronger of two squared correlations: the best single one, and the multiple one."""
        _, directions, singles = self._directions
        if not (r := directions.shape[1] - singles):
            return self._ratio(single)
        mean, joint = r / self.free, joint.clip(r / self.free, 1 - DEPENDENT)
        exponent = r * np.log(mean / joint) + (self.free - r) * np.log((1 - mean) / (1 - joint))
        return np.maximum(self._ratio(single), exponent + JOINT_OFFSET)


def crowding_of(X: Predictors, Y: Responses) -> Array | None:
    """The ``crowding`` of a `Scan`, or ``None`` if no response has a gap."""
    if (seen := ~np.isnan(Y.Y)).all():
        return None
    means = seen / seen.mean(axis=0)
    within = np.vstack([X.rows[block] ** 2 @ means for block in _blocks(X.rows)])
    return np.maximum(within / np.maximum(X.squares[:, :1], DEPENDENT), 1)


def _blocks(rows: Array) -> list[slice]:
    step = 1 + BLOCK // rows.shape[1]
    return [np.s_[first : first + step] for first in range(0, len(rows), step)]
