"""`Penalty`: what users write, add and multiply."""

from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from gengm._support.errors import Refusal
from gengm._support.markup import function_name
from gengm._support.types import Array, Indices
from gengm.penalties.term import Term
from gengm.penalties.weighted import is_built_in, is_norm, term_of
from gengm.penalties.weights import Formulas, Place, Symbols, Weights

if TYPE_CHECKING:
    import cvxpy as cp


class Penalty:
    """A convex function of the links Ωyx (q, p), or of the precision Ωyy (q, q).

    To write your own, subclass this and define `value` and `expression`. That is enough for a
    certified answer. A norm needs no compilation if it has two more methods:

    - ``prox(matrix, step)`` is the T that minimises ``step·value(T) + ‖T − matrix‖²/2``;
    - ``dual_norm(slope)`` gives the certificate. The gap then rests on your formula, which must be
      no smaller at ``abs(slope)`` than at ``slope``, and grow with each entry there.

    ``latex(matrix)`` gives the formula that a notebook shows.

    None of them sees ``mu``. A number multiplies the penalty, and an array first scales each entry.
    """

    suits_precision = True
    __array_ufunc__ = None  # So that a NumPy number times a penalty comes to `__rmul__`.

    def value(self, matrix: Array) -> float:
        """The penalty of a NumPy array."""
        raise Refusal(f"{self!r} has no method value. Define it, for a NumPy array.")

    def expression(self, matrix: "cp.Expression") -> Any:
        """The penalty of a CVXPY expression: a cost, a constraint, or a list of both kinds."""
        raise Refusal(f"{self!r} has no method expression. Define it, as the penalty in CVXPY.")

    def latex(self, matrix: str) -> str:
        """The formula at the symbol ``matrix``. By default it is the class's name, applied."""
        return f"{function_name(type(self).__name__)}({matrix})"

    def typeset(self, symbols: Symbols) -> Formulas:
        """The costs and the conditions under a weight, in LaTeX."""
        T, mu = symbols.matrix, symbols.weight
        knows_dual = hasattr(self, "dual_norm")
        if knows_dual and symbols.is_idle:
            return Formulas([], [])
        if knows_dual and symbols.is_array:
            return Formulas([self.latex(rf"{{({mu} \circ {T})}}")], [])
        if symbols.is_array:
            T, mu = rf"{{(\tfrac{{{mu}}}{{\max {mu}}} \circ {T})}}", rf"(\max {mu})"
        formula = self.latex(T)
        is_sum = "+" in formula or "-" in formula
        cost = rf"{mu} \left[{formula}\right]" if is_sum else rf"{mu}\, {formula}"
        return Formulas([cost], [])

    def terms(self, weights: Weights) -> list[Term]:
        """The penalty under ``weights``. Built-in ones give terms that take weights faster."""
        if is_norm(self, weights) and weights.largest == 0:  # It charges nothing.
            return []
        return [term_of(self, weights)]

    def for_columns(self, kept: Indices, place: Place, unit: Array) -> "Penalty":
        """The penalty for an estimator's own matrix, ``(matrix·unit)[:, kept]``.

        ``place`` and ``unit`` cover all the user's columns. Bounds stay in the user's units.
        Other penalties refer to the scaled columns, as ``mu`` does.
        """
        return self

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def __add__(self, other: object) -> "Penalty":
        if isinstance(other, int) and other == 0:  # Where `sum` starts.
            return self
        if not isinstance(other, Penalty):
            return NotImplemented
        return Sum(_summands(self) + _summands(other))

    __radd__ = __add__

    def __mul__(self, factor: object) -> "Penalty":
        if not isinstance(factor, Real):
            return NotImplemented
        if not 0 < float(factor) < np.inf:
            raise Refusal(f"A penalty can be multiplied by a positive number, but not by {factor}.")
        return Sum(tuple((float(factor) * old, part) for old, part in _summands(self)))

    __rmul__ = __mul__


@dataclass(frozen=True, repr=False)
class Sum(Penalty):
    """Positive multiples of penalties, added up."""

    summands: tuple[tuple[float, Penalty], ...]

    def terms(self, weights: Weights) -> list[Term]:
        """The terms of every summand."""
        return [t for factor, part in self.summands for t in terms_of(part, weights.times(factor))]

    def for_columns(self, kept: Indices, place: Place, unit: Array) -> "Sum":
        """Each summand for those columns."""
        return Sum(tuple((f, part.for_columns(kept, place, unit)) for f, part in self.summands))

    def typeset(self, symbols: Symbols) -> Formulas:
        """Those of every summand."""
        costs, conditions = [], []
        for factor, part in self.summands:
            own_costs, own_conditions = part.typeset(Symbols.of(symbols.weights, factor))
            costs += own_costs
            conditions += own_conditions
        return Formulas(costs, conditions)

    def __repr__(self) -> str:
        return " + ".join(
            repr(part) if factor == 1 else f"{factor:g} * {part!r}"
            for factor, part in self.summands
        )


def _summands(penalty: Penalty) -> tuple[tuple[float, Penalty], ...]:
    return penalty.summands if isinstance(penalty, Sum) else ((1.0, penalty),)


def terms_of(penalty: object, weights: Weights) -> list[Term]:
    """The terms of a user's argument, which must be a penalty that suits its place."""
    label = "precision_penalty" if weights.place.is_precision else "links_penalty"
    if not isinstance(penalty, Penalty):
        hint = " Wrap a CVXPY function in gengm.penalties.Custom." if callable(penalty) else ""
        if isinstance(penalty, type) and issubclass(penalty, Penalty):
            hint = f" Pass an instance: {penalty.__name__}()."
        raise Refusal(
            f"{label} must be a penalty, such as gengm.penalties.L1(), but is {penalty!r}.{hint}"
        )
    if weights.place.is_precision and not penalty.suits_precision:
        raise Refusal(
            f"{penalty!r} is a penalty on the links. As {label}, use L1, Bounds or Custom."
        )
    if (changed := _overridden(type(penalty))) is not None:
        raise Refusal(
            f"{type(penalty).__name__} changes {changed}, which the solvers and the proofs of a "
            "built-in penalty would ignore. Subclass Penalty instead."
        )
    return penalty.terms(weights)


def _overridden(kind: type) -> str | None:
    """A method by which ``kind`` would make a built-in penalty another function."""
    built_in = next(base for base in kind.__mro__ if is_built_in(base))
    if built_in is Penalty:
        return None
    for name in ("value", "expression", "prox", "dual_norm"):
        if getattr(kind, name, None) is not getattr(built_in, name, None):
            return f"the method {name} of {built_in.__name__}"
    return None
