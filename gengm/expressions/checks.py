"""Refuse by name a part of a model that no proof could be of."""

import cvxpy as cp

from gengm._support.errors import Refusal
from gengm.expressions import internals
from gengm.expressions.internals import Atom, Node


def check(name: str, part: object) -> None:
    """Refuse a ``part`` that is neither a convex cost nor a convex constraint."""
    if isinstance(part, float | int) and not isinstance(part, bool):
        return
    if not isinstance(part, cp.Expression | cp.Constraint):
        raise Refusal(f"{name} gives a {type(part).__name__}, not a CVXPY cost or constraint.")
    _require_convex(name, part)
    for node in internals.nodes([part]):
        _require_known(name, node)
    if (function := internals.approximated(part)) is not None:
        raise Refusal(
            f"{name} uses {function}, which CVXPY only approximates, so a proof would be of "
            "another model. Write the function with exact atoms."
        )


def _require_convex(name: str, part: Node) -> None:
    if isinstance(part, cp.Constraint):
        if not part.is_dcp():
            raise Refusal(
                f"{name} is not a convex CVXPY constraint. Write it as convex <= concave, or as "
                "affine == affine."
            )
    elif not part.is_scalar():
        raise Refusal(f"{name} has shape {part.shape}. Sum it to a number.")
    elif part.is_complex():
        raise Refusal(f"{name} is complex, and a cost must be real. Take its cp.real.")
    elif not part.is_convex():
        raise Refusal(
            f"{name} is not convex by CVXPY's rules (its curvature is {part.curvature.lower()}), "
            "so no solver could find its minimum."
        )


def _require_known(name: str, node: Node) -> None:
    if isinstance(node, cp.Variable):
        if internals.attributes(node).keys() & {"boolean", "integer"}:
            raise Refusal(f"{name} has an integer variable, so it is not convex.")
        return
    atom = internals.describe(node)
    if atom.kind == "FiniteSet":
        raise Refusal(f"{name} uses FiniteSet, which is not convex. Solve once for each value.")
    if isinstance(node, cp.Constraint) and not atom.kind and not internals.approximated(node):
        raise Refusal(
            f"{name} uses {type(node).__name__}, which gengm cannot evaluate. Write it with ==, <= "
            "or >>."
        )
    if atom.kind == "power" and not node.is_constant() and _is_another_power(atom):
        raise Refusal(
            f"{name} has the exponent {atom.p.value:g}, which CVXPY only approximates by "
            f"{float(atom.rounded):g}, a power of another shape. Use cp.power(..., approx=False)."
        )


def _is_another_power(atom: Atom) -> bool:
    """Whether CVXPY judged convexity at a rounded exponent that is affine or even."""
    is_special = atom.rounded == 1 or atom.rounded % 2 == 0
    return is_special and atom.rounded != atom.p.value
