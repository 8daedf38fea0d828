"""`Total`: every term on one matrix, and how a slope is shared among them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from gengm._support.cached import cached
from gengm._support.types import Array, Indices, Mask
from gengm.penalties.base import Penalty, terms_of
from gengm.penalties.entrywise import Entrywise
from gengm.penalties.term import DualTerm, ProximalTerm, SavedTerm, SparseTerm, Term
from gengm.penalties.weights import Weights

# Rounds of Dykstra's method in `Total.share`. Most pairs of terms settle in one, and a solver's own
# parts need only a few.
MAX_ROUNDS, MAX_ROUNDS_FROM_START = 300, 3
SETTLED = 1e-13  # A round that moves the point by this share of its size is only rounding.


@dataclass(frozen=True, eq=False)
class Total:
    """The sum of ``terms``. The first has the firmest grip, and at most one is entrywise."""

    terms: tuple[Term, ...]

    @classmethod
    def of(cls, penalty: Penalty, weights: Weights) -> "Total":
        """``penalty`` under ``weights``."""
        terms = terms_of(penalty, weights)
        if len(terms) == 1 and isinstance(terms[0], Entrywise) and terms[0].bounds is None:
            return cls((terms[0],))  # The usual case has nothing to merge or to sort.
        entrywise = [term for term in terms if isinstance(term, Entrywise)]
        others = [term for term in terms if not isinstance(term, Entrywise) and not _is_idle(term)]
        keeps_zeros = any(isinstance(term, SparseTerm) for term in others)
        if not others or (weights.has_infinity and not keeps_zeros):
            entrywise.append(_of_known_zeros(weights))
        return cls._sorted([reduce(add, entrywise), *others] if entrywise else others)

    @classmethod
    def _sorted(cls, terms: list[Term]) -> "Total":
        return cls(tuple(sorted(terms, key=lambda term: term.grip, reverse=True)))

    def with_term(self, term: Entrywise) -> "Total":
        """The total with one more entrywise term."""
        others = [old for old in self.terms if old is not self.entrywise]
        return self._sorted([term if self.entrywise is None else self.entrywise + term, *others])

    @property
    def only(self) -> Term | None:
        """The term, if there is just one."""
        return self.terms[0] if len(self.terms) == 1 else None

    @cached
    def entrywise(self) -> Entrywise | None:
        """The entrywise term, if there is one."""
        for term in self.terms:
            if isinstance(term, Entrywise):
                return term
        return None

    @property
    def is_entrywise(self) -> bool:
        """Whether the entrywise term is the only one.

        On the precision it is, wherever the certificate has a closed form.
        """
        return len(self.terms) == 1 and self.entrywise is not None

    @cached
    def as_entrywise(self) -> Entrywise:
        """The one term of a total that `is_entrywise`."""
        term = self.only
        assert isinstance(term, Entrywise), "the caller takes only weights and bounds"
        return term

    @cached
    def is_nothing(self) -> bool:
        """Whether the total is zero everywhere."""
        term = self.only
        return isinstance(term, Entrywise) and term.bounds is None and not term.weights.any()

    # Each of the next four holds the terms that can do one job. Where all can, it equals `terms`.

    @cached
    def proximal_terms(self) -> list[ProximalTerm]:
        """The terms that have a proximal map."""
        return [term for term in self.terms if isinstance(term, ProximalTerm)]

    @cached
    def dual_terms(self) -> list[DualTerm]:
        """The terms that have a dual in closed form."""
        return [term for term in self.terms if isinstance(term, DualTerm)]

    @cached
    def saved_terms(self) -> list[SavedTerm]:
        """The terms that the checker knows."""
        return [term for term in self.terms if isinstance(term, SavedTerm)]

    @cached
    def sparse_terms(self) -> list[SparseTerm]:
        """The terms that set columns to zero."""
        return [term for term in self.terms if isinstance(term, SparseTerm)]

    @cached
    def has_prox(self) -> bool:
        """Whether the proximal solver can take every term."""
        return len(self.proximal_terms) == len(self.terms)

    @cached
    def has_metric(self) -> bool:
        """Whether every term has a proximal map that takes a step for each entry."""
        return self.has_prox and all(term.has_metric for term in self.proximal_terms)

    @cached
    def has_dual(self) -> bool:
        """Whether the certificate needs no conic solve. Terms share a slope by their maps."""
        can_share = len(self.terms) == 1 or self.has_prox
        return can_share and len(self.dual_terms) == len(self.terms)

    @cached
    def unpenalised(self) -> Mask | None:
        """The entries that every term ignores, in one row or in all."""
        masks = [term.unpenalised for term in self.terms if term.unpenalised is not None]
        if len(masks) < len(self.terms):
            return None
        common = reduce(np.logical_and, masks)
        return common if common.any() else None

    @cached
    def known_zeros(self) -> Mask | bool:
        """The entries of infinite weight, in one row or in all."""
        masks = [term.known_zeros for term in self.sparse_terms]
        return reduce(np.logical_or, masks) if masks else False

    def value(self, matrix: Array) -> float:
        """The sum."""
        return sum(term.value(matrix) for term in self.terms)

    def clip(self, matrix: Array) -> Array:
        """The nearest matrix within the bounds, with its known zeros at zero."""
        matrix = np.where(self.known_zeros, 0.0, matrix)
        return matrix if self.entrywise is None else self.entrywise.clip(matrix)

    def hold(self, matrix: Array) -> Array:
        """``matrix`` within the bounds that rounding may have taken it past."""
        term = self.entrywise
        if term is None or term.bounds is None:
            return matrix
        return np.clip(matrix, *term.bounds)

    def restricted(self, columns: Indices) -> "Total | None":
        """The total on these columns with the others at zero, if every term allows that."""
        parts = [term.restricted(columns) for term in self.sparse_terms]
        terms = tuple(part for part in parts if part is not None)
        return Total(terms) if len(terms) == len(self.terms) else None

    @cached
    def is_separable(self) -> bool:
        """Whether a solver may work on some columns and leave the others at zero."""
        return self.restricted(np.arange(0)) is not None

    def pressure(self, slope: Array) -> Array:
        """For each column of a separable total, a figure that is above 1 if it should enter."""
        with np.errstate(divide="ignore"):  # Each term holds the share 1/pressure of the slope.
            return 1 / reduce(add, [1 / term.pressure(slope) for term in self.sparse_terms])

    def share(
        self, slope: Array, matrix: Array, step: Array | float, start: Sequence[Array] = ()
    ) -> list[Array]:
        """The part of ``slope`` that each term holds back, one proximal step from ``matrix``.

        This is Dykstra's method for the proximal map of the sum. At the optimum the parts sum to
        the slope. ``start`` may hold a solver's own parts.
        """
        assert self.has_prox, "terms share a slope by their proximal maps"
        terms = self.proximal_terms
        parts = list(start) or [np.zeros(slope.shape) for _ in terms]
        order = sorted(range(len(terms)), key=lambda k: _turn(terms[k]))
        point = matrix - step * (slope - sum(parts))
        size = np.abs(point).max(initial=0.0)
        for _ in range(MAX_ROUNDS_FROM_START if len(start) else MAX_ROUNDS):
            moved = 0.0
            for k in order:
                shifted = point - step * parts[k]
                before, point = point, terms[k].prox(shifted, step)
                parts[k] = (point - shifted) / step
                moved = max(moved, np.abs(point - before).max(initial=0.0))
            if len(terms) == 1 or moved <= SETTLED * size:
                break
        return parts

    def holds_at_zero(self, rising: Array, falling: Array) -> Mask:
        """The entries that stay zero under any pulls up to ``rising`` and ``falling``."""
        if len(self.sparse_terms) < len(self.terms):  # The others may pull on them too.
            return self.known_zeros | np.zeros(rising.shape, dtype=bool)
        for term in sorted(self.sparse_terms, key=_turn):
            rising, falling = term.leftover(rising, falling)
        return (rising < 0) & (falling < 0)


def _is_idle(term: Term) -> bool:
    """Whether ``term`` is a norm that charges nothing. Any other might hold constraints."""
    return isinstance(term, DualTerm) and term.grip.share == 0


def _of_known_zeros(weights: Weights) -> Entrywise:
    """The term that only holds the entries of infinite weight at zero."""
    known = np.isinf(weights.rows)
    if weights.place.is_precision:
        known = known & ~np.eye(*weights.place.shape, dtype=bool)
    return Entrywise(np.where(known, np.inf, 0.0))


def _turn(term: Term) -> int:
    """Differences come first, then single entries, and then norms across the responses.

    In this order, the usual pairs of proximal maps compose to the map of their sum.
    """
    if isinstance(term, Entrywise):
        return 1
    return 0 if isinstance(term, DualTerm) and term.by_response else 2
