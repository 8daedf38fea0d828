"""`Total`: every term on one matrix, and how a slope is shared among them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from gengm._support.cached import cached
from gengm._support.types import Array, Indices, Mask
from gengm.penalties.base import Penalty, terms_of
from gengm.penalties.entrywise import Entrywise
from gengm.penalties.term import Term
from gengm.penalties.weights import Weights

# Rounds of Dykstra's method in `Total.share`. Most pairs of terms settle in one.
MAX_ROUNDS = 300


@dataclass(frozen=True, eq=False)
class Total:
    """The sum of ``terms``. The first has the firmest grip, and at most one is entrywise."""

    terms: tuple[Term, ...]

    @classmethod
    def of(cls, penalty: Penalty, weights: Weights) -> "Total":
        """``penalty`` under ``weights``."""
        terms = terms_of(penalty, weights)
        if len(terms) == 1 and isinstance(terms[0], Entrywise) and terms[0].bounds is None:
            return cls((terms[0],))
        entrywise = [term for term in terms if isinstance(term, Entrywise)]
        others = [term for term in terms if not isinstance(term, Entrywise)]
        others = [term for term in others if not term.has_dual or term.grip[0] > 0]
        keeps_zeros = any(term.keeps_zeros for term in others)
        if not others or (weights.has_infinity and not keeps_zeros):
            place = weights.place
            known = np.isinf(weights.rows) & (
                not place.is_precision or ~np.eye(*place.shape, dtype=bool)
            )
            entrywise.append(Entrywise(np.where(known, np.inf, 0.0)))
        return cls._sorted([reduce(add, entrywise), *others] if entrywise else others)

    @classmethod
    def _sorted(cls, terms: list[Term]) -> "Total":
        return cls(tuple(sorted(terms, key=lambda term: term.grip, reverse=True)))

    def with_term(self, term: Entrywise) -> "Total":
        """The total with one more entrywise term."""
        others = [old for old in self.terms if old is not self.entrywise]
        return self._sorted([term if self.entrywise is None else self.entrywise + term, *others])

    @property
    def only(self) -> Any:
        """The term, if there is just one."""
        return self.terms[0] if len(self.terms) == 1 else None

    @cached
    def entrywise(self) -> Any:
        """The entrywise term, if there is one."""
        return next((term for term in self.terms if isinstance(term, Entrywise)), None)

    @property
    def is_entrywise(self) -> bool:
        """Whether the entrywise term is the only one."""
        return len(self.terms) == 1 and self.entrywise is not None

    @cached
    def is_nothing(self) -> bool:
        """Whether the total is zero everywhere."""
        term = self.entrywise
        return self.is_entrywise and term.bounds is None and not term.weights.any()

    @cached
    def has_prox(self) -> bool:
        """Whether the proximal solver can take every term."""
        return all(term.has_prox for term in self.terms)

    @cached
    def has_metric(self) -> bool:
        """Whether every proximal map takes a step for each entry."""
        return all(term.has_metric for term in self.terms)

    @cached
    def has_dual(self) -> bool:
        """Whether the certificate needs no conic solve. Terms share a slope by their maps."""
        return all(term.has_dual for term in self.terms) and (
            self.only is not None or self.has_prox
        )

    @cached
    def unpenalised(self) -> Mask | None:
        """The entries that every term ignores, in one row or in all."""
        masks = [mask for term in self.terms if (mask := term.unpenalised) is not None]
        if len(masks) < len(self.terms):
            return None
        common = reduce(np.logical_and, masks)
        return common if common.any() else None

    @cached
    def known_zeros(self) -> Mask | bool:
        """The entries of infinite weight, in one row or in all."""
        keepers: list[Any] = [term for term in self.terms if term.keeps_zeros]
        return reduce(np.logical_or, [np.isinf(term.weights) for term in keepers], False)

    def value(self, matrix: Array) -> float:
        """The sum."""
        return sum(term.value(matrix) for term in self.terms)

    def clip(self, matrix: Array) -> Array:
        """The nearest matrix within the bounds, with its known zeros at zero."""
        matrix = np.where(self.known_zeros, 0.0, matrix)
        return matrix if self.entrywise is None else self.entrywise.clip(matrix)

    def hold(self, matrix: Array) -> Array:
        """``matrix`` within the bounds that rounding may have taken it past."""
        bounds = self.entrywise and self.entrywise.bounds
        return np.clip(matrix, *bounds) if bounds else matrix

    def restricted(self, columns: Indices) -> "Total | None":
        """The total on these columns with the others at zero, if every term allows that."""
        terms = tuple(part for term in self.terms if (part := term.restricted(columns)) is not None)
        return Total(terms) if len(terms) == len(self.terms) else None

    @cached
    def is_separable(self) -> bool:
        """Whether a solver may work on some columns and leave the others at zero."""
        return self.restricted(np.arange(0)) is not None

    def pressure(self, slope: Array) -> Array:
        """For each column of a separable total, a figure that is above 1 if it should enter."""
        with np.errstate(divide="ignore"):
            return 1 / reduce(add, [1 / term.pressure(slope) for term in self.terms])

    def share(
        self, slope: Array, matrix: Array, step: Any, start: Sequence[Array] = ()
    ) -> tuple[list[Array], Mask]:
        """The part of ``slope`` that each term holds back, one proximal step from ``matrix``.

        At the optimum the parts sum to the slope. ``start`` may hold a solver's own parts. The
        mask holds the entries that the step sets to zero.
        """
        parts = list(start) or [np.zeros(slope.shape) for _ in self.terms]
        # In this order, the usual pairs of maps compose to the map of their sum.
        order = sorted(range(len(parts)), key=lambda k: _rank(self.terms[k]))
        point = matrix - step * (slope - sum(parts))
        size = np.abs(point).max(initial=0.0)
        for _ in range(3 if len(start) else MAX_ROUNDS):
            moved, zero = 0.0, np.zeros(slope.shape, dtype=bool)
            for k in order:
                shifted = point - step * parts[k]
                before, point = point, self.terms[k].prox(shifted, step)
                parts[k] = (point - shifted) / step
                moved = max(moved, np.abs(point - before).max(initial=0.0))
                zero |= point == 0
            if self.only or moved <= 1e-13 * size:
                break
        return parts, zero

    def holds_at_zero(self, rising: Array, falling: Array) -> Mask:
        """The entries that stay zero under any pulls up to ``rising`` and ``falling``."""
        for term in sorted(self.terms, key=_rank):
            if (left := term.leftover(rising, falling)) is None:
                return self.known_zeros | np.zeros(rising.shape, dtype=bool)
            rising, falling = left
        return (rising < 0) & (falling < 0)


def _rank(term: Term) -> int:
    return 1 if isinstance(term, Entrywise) else 0 if term.by_response else 2
