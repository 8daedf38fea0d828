"""CVXPY pieces that both the penalties and the conic route need. CVXPY loads on first use."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gengm._support.errors import Refusal
from gengm._support.types import Array

# matrix_frac of m columns is one semidefinite cone of side q + m, whose cost to an interior-point
# method grows as the sixth power of that side. A sum over small groups has the same value.
COLUMNS_PER_CONE = 3
# A constraint holds if moving each entry by this much, on unit scale, could account for its breach.
FEASIBILITY = 1e-7


def matrix_frac(V: Any, A: Any) -> Any:
    """``tr(Vᵀ A⁻¹ V)`` in small cones."""
    import cvxpy as cp

    starts = range(0, V.shape[1], COLUMNS_PER_CONE)
    return cp.sum(cp.hstack([cp.matrix_frac(V[:, k : k + COLUMNS_PER_CONE], A) for k in starts]))


def separate(parts: Sequence[Any], source: str) -> tuple[Any, list[Any]]:
    """The sum of the costs among ``parts``, and the constraints. Each must be convex."""
    import cvxpy as cp

    constraints = [part for part in parts if isinstance(part, cp.Constraint)]
    costs = [part for part in parts if not isinstance(part, cp.Constraint)]
    for cost in costs:
        if not isinstance(cost, cp.Expression | float | int) or isinstance(cost, bool):
            raise Refusal(
                f"{source} gives a {type(cost).__name__}, not a CVXPY cost or constraint."
            )
        cost = cp.Expression.cast_to_const(cost)
        if not cost.is_scalar():
            raise Refusal(f"{source} has shape {cost.shape}. Sum it to a number.")
        if not cost.is_convex():
            raise Refusal(
                f"{source} is not convex by CVXPY's rules (its curvature is "
                f"{cost.curvature.lower()}), so no solver could find its minimum."
            )
    if not all(constraint.is_dcp() for constraint in constraints):
        raise Refusal(
            f"{source} is not a convex CVXPY constraint. Write it as convex <= concave, or as "
            "affine == affine."
        )
    if any(v.attributes["boolean"] or v.attributes["integer"] for v in variables_of(parts)):
        raise Refusal(f"{source} has an integer variable, so it is not convex.")
    return cp.Constant(0.0) + sum(map(cp.sum, costs)), constraints


def variables_of(parts: Sequence[Any]) -> list[Any]:
    """The distinct CVXPY variables in ``parts``."""
    found = [part.variables() for part in parts if hasattr(part, "variables")]
    return list({variable.id: variable for some in found for variable in some}.values())


def evaluate(
    function: Callable[..., list[Any]], matrices: Sequence[Array], units: Sequence[Any]
) -> float:
    """The costs that ``function`` gives ``matrices``, or infinity if a constraint is broken.

    ``matrix·unit`` is of unit scale. Any variables of the function's own are minimised over.
    """
    import cvxpy as cp

    leaves = [cp.Parameter(m.shape, value=m, symmetric=np.array_equal(m, m.T)) for m in matrices]
    parts = function(*leaves)
    cost, constraints = separate(parts, "The function")
    if variables_of(parts):
        open_ones = [constraint for constraint in constraints if constraint.variables()]
        program = cp.Problem(cp.Minimize(cost), open_ones)
        # The solver's tolerance lets a point on the boundary pass, and `breach` then judges it.
        with warnings.catch_warnings(action="ignore"):
            try:
                program.solve(
                    cp.CLARABEL,
                    ignore_dpp=True,
                    accept_unknown=True,
                    tol_gap_abs=1e-11,
                    tol_gap_rel=1e-11,
                )
            except cp.SolverError:
                return np.inf
        if program.status not in cp.settings.SOLUTION_PRESENT:
            return np.inf
        # At the edge of its domain an atom may evaluate to nonsense, so take the solver's figure.
        cost = cp.Constant(program.solution.opt_val)
    return current_value(cost, constraints, leaves, units)


def current_value(
    cost: Any, constraints: Sequence[Any], leaves: Sequence[Any], units: Sequence[Any]
) -> float:
    """``cost`` at the values that its leaves hold, or infinity if a constraint is broken."""
    with np.errstate(all="ignore"):
        inside = [rule for rule in cost.domain if rule.variables() or rule.parameters()]
        if not (breach([*constraints, *inside], leaves, units) <= FEASIBILITY).all():
            return np.inf
        value = float(cost.value)
    return np.inf if np.isnan(value) else value


def breach(constraints: Sequence[Any], leaves: Sequence[Any], units: Sequence[Any]) -> Array:
    """Each constraint's violation, as the move of the ``leaves`` on unit scale that it amounts to.

    So it depends neither on the data's units nor on a factor before the constraint.
    """
    violations = [np.abs(_violation(constraint)) for constraint in constraints]
    broken = [k for k, violation in enumerate(violations) if np.any(violation)]
    here = {k: [np.asarray(side.value) for side in constraints[k].args] for k in broken}
    reach: dict[int, Any] = dict.fromkeys(broken, 1e-300)
    own = [
        v for v in variables_of([constraints[k] for k in broken]) if not any(v is x for x in leaves)
    ]
    units = [*units, *(1 / (np.abs(variable.value).max() or 1.0) for variable in own)]
    leaves, step, rng = [*leaves, *own], 1e-4, np.random.default_rng(0)
    values = [leaf.value for leaf in leaves]
    for _ in range(4 if broken else 0):
        for leaf, value, unit in zip(leaves, values, units, strict=True):
            move = step * rng.choice([-1.0, 1.0], leaf.shape) / unit
            leaf.save_value(
                value
                + (
                    np.triu(move) + np.triu(move, 1).T
                    if leaf.ndim == 2 and leaf.is_symmetric()
                    else move
                )
            )
        for k in broken:
            for side, before in zip(constraints[k].args, here[k], strict=True):
                change = np.abs(side.value - before) / step
                alike = np.shape(change) == np.shape(violations[k])
                reach[k] = np.fmax(reach[k], change if alike else np.nanmax(change))
    for leaf, value in zip(leaves, values, strict=True):
        leaf.save_value(value)
    return np.array([np.max(v / reach.get(k, 1.0), initial=0.0) for k, v in enumerate(violations)])


def _violation(constraint: Any) -> Any:
    """CVXPY's own residual, except for the two cones in which it would call a solver."""
    import cvxpy as cp

    if isinstance(constraint, cp.ExpCone):
        x, y, z = (np.asarray(side.value, dtype=float) for side in constraint.args)
        low = np.maximum(y, 1e-300)
        short = np.fmin(low * np.exp(x / low) - z, x - low * np.log(z / low))
        return np.maximum(np.maximum(short, np.maximum(-y, -z)), 0.0)
    if isinstance(constraint, cp.PowCone3D):
        x, y, z = (np.asarray(side.value, dtype=float) for side in constraint.args)
        alpha = constraint.alpha.value
        short = np.abs(z) - np.maximum(x, 0) ** alpha * np.maximum(y, 0) ** (1 - alpha)
        return np.maximum(np.maximum(short, np.maximum(-x, -y)), 0.0)
    return constraint.residual
