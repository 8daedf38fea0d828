"""An expression as a constant times another."""

from collections.abc import Callable

import numpy as np

from gengm._support.types import Array
from gengm.expressions import internals
from gengm.expressions.internals import Node

Constants = Callable[[Node], Array]  # The present value of a constant expression.


def factored(node: Node, value: Constants) -> tuple[Node, Array]:
    """What ``node`` is a real multiple of, entry by entry, and the factors. That may be itself."""
    atom, operator = internals.describe(node), internals.operator(node)
    if atom.kind == "negate":
        return atom.args[0], -np.ones(node.shape)
    if operator in ("*", "/") or (operator == "@" and not node.ndim):
        inner, other = atom.args[::-1] if atom.args[0].is_constant() else atom.args
        if other.is_constant() and other.is_real() and inner.shape == node.shape:
            factors = value(other) + np.zeros(node.shape)
            return inner, 1 / factors if operator == "/" else factors
    return node, np.ones(node.shape)


def multiple_of(node: Node, value: Constants) -> tuple[Node, float]:
    """The same for one number."""
    inner, factors = factored(node, value)
    return (inner, numbers.item()) if len(numbers := np.unique(factors)) == 1 else (node, 1.0)
