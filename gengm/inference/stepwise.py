"""Stepwise selection for one response, with each step judged by permutation.

A term is the sum of the predictors in one window, and most windows hold one predictor. Its
evidence is the likelihood ratio ``−df·log(1 − r²)``, where ``r`` is its partial correlation with
the response. A term passes if it beats the best of all terms under permuted residuals.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gengm._support.types import Array, Indices
from gengm.data.covariates import span, unit_columns, without
from gengm.inference.support import monte_carlo
from gengm.inference.windows import largest_squares, squared_lengths
from gengm.numerics.regression import DEPENDENT

Term = tuple[int, int]  # A predictor, and the number of neighbours that join it.

# Wide windows pay this much evidence, so that nearly all of the level goes to single predictors.
WINDOW_PRICE = 6.0
# Candidates lie within 3 LOD of the lead. With the customary 2, a weak link that only just passes
# is often lost, since the lead was then lucky.
DROP = 6 * math.log(10)
# A rival less correlated with the lead than this is separate evidence, and cannot stand for it.
LEAST_CORRELATION = 0.4
# The forward pass admits terms up to this p-value, since one link can hide another.
LENIENT = 0.3
# With fewer degrees of freedom, the residuals have too few distinct permutations.
LEAST_FREE = 5
# Predictors have a common baseline if their mean correlation is above this.
SHARED = 0.5


@dataclass(frozen=True)
class Link:
    """A term that passed, by the positions of its predictors."""

    lead: int
    members: Indices
    candidates: list[int]
    partial_correlation: float
    p_value: float


@dataclass(frozen=True, eq=False)
class Regression:
    """The response ``y`` (n,) and the predictors ``X`` (n, p), given the span of ``basis``."""

    X: Array
    y: Array
    basis: Array
    windows: Indices

    def given(self, terms: list[Term]) -> "Regression":
        """What is left once ``terms`` are fitted too."""
        if not terms:
            return self
        return self.less(np.column_stack([self.column(term) for term in terms]))

    def less(self, columns: Array) -> "Regression":
        """What is left once ``columns``, which are combinations of ``X``, are fitted too."""
        more = span(unit_columns(columns, centre=False)[0])
        basis = np.hstack([self.basis, more])
        return Regression(without(more, self.X), without(more, self.y), basis, self.windows)

    def members(self, term: Term) -> Indices:
        """The predictors of ``term``."""
        return self.windows[term[0], : term[1] + 1]

    def column(self, term: Term) -> Array:
        """The sum of the predictors of ``term``."""
        return self.X[:, self.members(term)].sum(axis=1)

    @property
    def free(self) -> int:
        """The residual degrees of freedom."""
        return len(self.y) - self.basis.shape[1]

    @property
    def testable(self) -> bool:
        """Whether enough of the response is left to test another term."""
        return self.free >= LEAST_FREE and bool(self.y @ self.y > DEPENDENT)

    def correlations(self, column: Array) -> Array:
        """The correlation of ``column`` (n,) with every term, shaped like ``windows``."""
        sums = (column @ self.X)[self.windows].cumsum(axis=1)
        return (sums * np.sqrt(self._weights / max(float(column @ column), DEPENDENT))).clip(-1, 1)

    @cached_property
    def evidence(self) -> Array:
        """The evidence for every term, less its price."""
        wide = np.arange(self.windows.shape[1]) > 0
        return self._ratio(self.correlations(self.y) ** 2) - WINDOW_PRICE * wide

    @property
    def best(self) -> Term:
        """The term with the most evidence."""
        return divmod(int(self.evidence.argmax()), self.windows.shape[1])

    def p_value(self, draws: int, rng: np.random.Generator) -> float:
        """How often permuted residuals give some term as much evidence as `best` has."""

        def simulate(count: int) -> Array:
            shuffled = rng.permuted(np.tile(self.y, (count, 1)), axis=1).T
            shuffled = without(self.basis, shuffled)
            shuffled /= np.sqrt(np.maximum(np.einsum("ij,ij->j", shuffled, shuffled), DEPENDENT))
            squares = largest_squares(self.X.T @ shuffled, self.windows, self._weights)
            single, wide = self._ratio(squares)
            return -np.maximum(single, wide - WINDOW_PRICE)

        # Discrete data tie, and a tie must count against the finding whichever way it rounds.
        observed = self.evidence.max() * (1 - 1e-8) - 1e-8
        return monte_carlo(-observed, simulate, draws, batch=1 + 10**6 // max(self.X.shape))

    @cached_property
    def _weights(self) -> Array:
        squares = squared_lengths(np.ascontiguousarray(self.X.T), self.windows)
        return np.divide(1, squares, out=np.zeros_like(squares), where=squares > DEPENDENT)

    def _ratio(self, squares: Array) -> Array:
        return -self.free * np.log(np.maximum(1 - squares, DEPENDENT))


def select(start: Regression, level: float, draws: int, rng: np.random.Generator) -> list[Link]:
    """The terms that pass at ``level``, each given the others; none unless a first step passes."""
    openings = _openings(start)
    first = [len(openings) * opening.p_value(draws, rng) for opening in openings]
    if min(first) > level:
        return []
    terms = [openings[np.argmin(first)].best]
    while (rest := start.given(terms)).testable and rest.p_value(99, rng) <= LENIENT:
        terms = _rechoose(start, [*terms, rest.best])
    terms = _rechoose(start, terms)
    while terms:
        links = []
        for k, rest in sorted(enumerate(_each_out(start, terms)), key=_strength):
            p_value = rest.p_value(draws, rng) if len(terms) > 1 else first[0]
            if p_value > level:
                terms = _rechoose(start, terms[:k] + terms[k + 1 :])
                break
            links.append(_describe(rest, terms[k], p_value))
        else:
            return links
    return []


def _openings(start: Regression) -> list[Regression]:
    """Where to look for a first term.

    A baseline that all predictors share, as spectra do, can hide every one of them until a second
    term cancels it. So they are then also tried without it.
    """
    total, squares = start.X.sum(axis=1, keepdims=True), np.sum(start.X**2)
    shared = np.sum(total**2) - squares > SHARED * (start.X.shape[1] - 1) * squares + DEPENDENT
    return [start, rest] if shared and (rest := start.less(total)).testable else [start]


def _each_out(start: Regression, terms: list[Term]) -> list[Regression]:
    return [start.given(terms[:k] + terms[k + 1 :]) for k in range(len(terms))]


def _strength(numbered: tuple[int, Regression]) -> float:
    return float(numbered[1].evidence.max())


def _rechoose(start: Regression, terms: list[Term]) -> list[Term]:
    """Replace each term by the best given the others, until none changes."""
    terms, k, settled = list(terms), 0, 0
    while settled < len(terms):  # Each change raises the priced likelihood, so this ends.
        rest = start.given(terms[:k] + terms[k + 1 :])
        if rest.evidence[rest.best] > rest.evidence[terms[k]] + 1e-6:
            terms[k], settled = rest.best, 0
        k, settled = (k + 1) % len(terms), settled + 1
    return terms


def _describe(rest: Regression, term: Term, p_value: float) -> Link:
    members, with_response = rest.members(term), rest.correlations(rest.y)
    lead = members[(with_response[members, 0] * with_response[term]).argmax()]
    close = rest.evidence[:, 0] >= rest.evidence[term] - DROP
    alike = np.abs(rest.correlations(rest.column(term))[:, 0]) >= LEAST_CORRELATION
    candidates = np.union1d(members, np.flatnonzero(close & alike)).tolist()
    candidates.sort(key=lambda j: (j != lead, -rest.evidence[j, 0]))
    return Link(int(lead), members, candidates, float(with_response[term]), p_value)
