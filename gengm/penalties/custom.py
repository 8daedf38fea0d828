"""A penalty written in CVXPY."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from gengm._support.errors import Refusal
from gengm._support.markup import function_name
from gengm._support.types import Array, Indices, Mask
from gengm.penalties.base import Penalty
from gengm.penalties.term import Term
from gengm.penalties.weighted import as_parts
from gengm.penalties.weights import Place, Weights

if TYPE_CHECKING:
    import cvxpy as cp


@dataclass(frozen=True, repr=False)
class Custom(Penalty):
    """Any convex function that CVXPY can write.

    Parameters
    ----------
    function : callable
        Takes the matrix as a CVXPY expression, and returns a cost, a constraint, or a list of both
        kinds. ``mu`` or ``lam`` multiplies the costs. In an estimator, constraints are in your
        data's units, and costs refer to the scaled columns. So do the constraints on a variable
        that a cost holds, since they define that cost.
    prox : callable, optional
        ``prox(matrix, step)`` is the T that minimises ``step·function(T) + ‖T − matrix‖²/2``. With
        it, `Solution.kkt` can judge each entry. The solver and the proof use ``function`` alone.
    """

    function: Callable[[Any], Any]
    prox: Callable[[Array, float], Array] | None = None

    def __post_init__(self) -> None:
        if not callable(self.function) or not (self.prox is None or callable(self.prox)):
            raise Refusal("Custom takes functions, such as Custom(lambda T: cp.sum(cp.huber(T))).")

    def value(self, matrix: Array) -> float:
        """The costs, or infinity if a constraint is broken."""
        from gengm.expressions.functions import value_of  # It loads CVXPY.

        return value_of(
            lambda variable: as_parts(self.expression(variable)), np.asarray(matrix, float)
        )

    def expression(self, matrix: "cp.Expression") -> Any:
        """What ``function`` makes of it."""
        return self.function(matrix)

    def for_columns(self, kept: Indices, place: Place, unit: Array) -> Penalty:
        """The costs on the scaled matrix, and the constraints in the user's units."""
        import cvxpy as cp

        matrix = cp.Variable(place.shape, symmetric=place.is_precision)
        rules = _are_rules(as_parts(self.function(matrix)), matrix)
        if not rules.any() and len(kept) == place.shape[1]:
            return self
        spread = sparse.eye_array(place.shape[1], format="csr")[kept]
        costs = _Costs(self.function, chosen=~rules, spread=spread)
        limits = _Rules(self.function, chosen=rules, spread=spread, unit=unit)
        if not rules.any():
            return costs
        return limits if rules.all() else costs + limits

    def latex(self, matrix: str) -> str:
        """The function's name, if it has one."""
        name = getattr(self.function, "__name__", "").replace("<lambda>", "")
        return f"{function_name(name)}({matrix})"

    def __repr__(self) -> str:
        return f"Custom({getattr(self.function, '__name__', 'function')})"


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class _Costs(Custom):
    """The ``chosen`` parts of a function. ``spread`` gives its matrix zeros for the covariates."""

    chosen: Mask
    spread: sparse.csr_array

    def expression(self, matrix: "cp.Expression") -> Any:
        wide = matrix if self.spread.shape[0] == self.spread.shape[1] else matrix @ self.spread
        return list(compress(as_parts(self.function(wide)), self.chosen))


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class _Rules(_Costs):
    """Constraints, which see neither the columns' scales nor the penalty's weights."""

    unit: Array

    def expression(self, matrix: "cp.Expression") -> Any:
        import cvxpy as cp

        return super().expression(cp.multiply(matrix, 1 / (self.unit @ self.spread.T)))

    def terms(self, weights: Weights) -> list[Term]:
        return super().terms(Weights(weights.place, 1.0))


def _are_rules(parts: list[Any], matrix: "cp.Expression") -> Mask:
    """Which ``parts`` are constraints that no other variable than ``matrix`` ties to a cost."""
    import cvxpy as cp

    own = [set(getattr(part, "variables", list)()) - {matrix} for part in parts]
    rules = np.array([isinstance(p, cp.Constraint | cp.transforms.indicator) for p in parts], bool)
    while True:  # A constraint that is tied to a cost may tie further ones to it.
        in_costs = set().union(*compress(own, ~rules))
        tied = rules & np.array([not in_costs.isdisjoint(variables) for variables in own], bool)
        if not tied.any():
            return rules
        rules &= ~tied
