"""A formulation's own parts as a function of the two matrices, for a `Problem` to hold."""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp

from gengm._support.cones import variables_of
from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.conic.terms import Terms


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Costs and constraints in the scaled variables ``leaves``, with no parameter left in them."""

    parts: list[Any]
    leaves: tuple[Any, Any]
    units: tuple[Array, Array]

    @classmethod
    def of(cls, terms: Terms, parts: list[Any]) -> "Snapshot":
        """Freeze ``parts``, so that a later change of a parameter leaves them as they are."""
        parameters = [parameter for part in parts for parameter in part.parameters()]
        if unset := [parameter.name() for parameter in parameters if parameter.value is None]:
            raise Refusal(f"The parameter {unset[0]} has no value. Set its value first.")
        frozen = {
            id(parameter): cp.Constant(
                parameter.value.copy() if parameter.ndim else parameter.value
            )
            for parameter in parameters
        }
        return cls(
            [_substitute(part, frozen) for part in parts], (terms.A, terms.T), (terms.yy, terms.yx)
        )

    def __call__(self, precision: Any, direct_links: Any) -> list[Any]:
        """The parts in these two expressions, with new copies of any other variables."""
        new: dict[int, Any] = {
            id(v): cp.Variable(v.shape, **v.attributes) for v in variables_of(self.parts)
        }
        for leaf, matrix, unit in zip(
            self.leaves, (precision, direct_links), self.units, strict=True
        ):
            if isinstance(leaf, cp.Variable):
                new[id(leaf)] = cp.multiply(matrix, unit)
        return [_substitute(part, new) for part in self.parts]


def _substitute(node: Any, new: dict[int, Any]) -> Any:
    """``node`` with some leaves replaced. ``new`` maps their ids, and remembers shared branches."""
    if id(node) not in new:
        new[id(node)] = (
            node.copy([_substitute(arg, new) for arg in node.args]) if node.args else node
        )
    return new[id(node)]
