"""A penalty written in CVXPY."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import gengm
from gengm._support.errors import Refusal
from gengm._support.markup import function_name
from gengm._support.types import Array
from gengm.penalties.base import Penalty


@dataclass(frozen=True, repr=False)
class Custom(Penalty):
    """Any convex function that CVXPY can write.

    Parameters
    ----------
    function : callable
        Takes the matrix as a CVXPY expression, and returns a cost, a constraint, or a list of both
        kinds. ``mu`` or ``lam`` multiplies the costs.
    prox : callable, optional
        ``prox(matrix, step)`` is the T that minimises ``step·function(T) + ‖T − matrix‖²/2``. With
        it the fast solver runs. The proof uses ``function`` alone, whatever the map does.
    """

    function: Callable[[Any], Any]
    prox: Callable[[Array, float], Array] | None = None

    def __post_init__(self) -> None:
        if not callable(self.function) or not (self.prox is None or callable(self.prox)):
            raise Refusal("Custom takes functions, such as Custom(lambda T: cp.sum(cp.huber(T))).")

    def value(self, matrix: Array) -> float:
        """The costs, or infinity if a constraint is broken."""
        return gengm.solvers.value_of_function(self.function, np.asarray(matrix, float))

    def expression(self, matrix: Any) -> Any:
        """What ``function`` makes of it."""
        return self.function(matrix)

    def latex(self, matrix: str) -> str:
        """The function's name, if it has one."""
        name = getattr(self.function, "__name__", "").replace("<lambda>", "")
        return f"{function_name(name)}({matrix})"

    def __repr__(self) -> str:
        return f"Custom({getattr(self.function, '__name__', 'function')})"
