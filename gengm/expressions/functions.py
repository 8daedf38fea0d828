"""What a user's CVXPY function of one matrix costs at a given matrix. This is no proof."""

from collections.abc import Callable

import cvxpy as cp
import numpy as np

from gengm._support.filters import filtered
from gengm._support.types import Array
from gengm.expressions import internals
from gengm.expressions.checks import check
from gengm.expressions.evaluation import Evaluation
from gengm.expressions.internals import Node
from gengm.numerics.linalg import FEASIBILITY


def value_of(function: Callable[[Node], list[Node]], matrix: Array) -> float:
    """The costs that ``function`` makes of ``matrix``, or infinity if it breaks a constraint.

    Variables of the function's own are minimised over.
    """
    variable = cp.Variable(matrix.shape)
    parts = function(variable)
    for part in parts:
        check("The penalty", part)
    if set(internals.variables(parts)) - {variable}:
        return _minimum(function(cp.Constant(matrix)))
    given = internals.present_values(internals.parameters(parts))
    move = np.random.default_rng(0).uniform(1, 2, matrix.shape) * np.abs(matrix).max(initial=0.0)
    here, near = (
        Evaluation(given | {id(variable): matrix + share * move}) for share in (0, FEASIBILITY)
    )
    cost = sum(here.part(part)[0] for part in parts)
    for part in parts:
        near.part(part)
    for condition, moved in zip(here.inner, near.inner, strict=True):
        with np.errstate(invalid="ignore"):
            allowed = FEASIBILITY * condition.size + np.abs(moved.excess - condition.excess)
        if not ((condition.excess <= 0) | (condition.excess <= allowed)).all():
            return np.inf
    return np.inf if np.isnan(cost) else float(cost)


def _minimum(parts: list[Node]) -> float:
    constraints = [part for part in parts if isinstance(part, cp.Constraint)]
    cost = sum(part for part in parts if not isinstance(part, cp.Constraint))
    program = cp.Problem(cp.Minimize(cost), constraints)
    with filtered(UserWarning):
        program.solve(cp.CLARABEL)
    return float(program.solution.opt_val)
