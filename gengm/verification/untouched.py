"""The independent reference: the user's own program, solved by CVXPY with no rewriting of ours."""

from time import perf_counter
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from gengm._support.types import Array
from gengm.compiled.compiler import parameter_values
from gengm.compiled.model import Values, keyed
from gengm.conic import Formulation
from gengm.data.moments import dense
from gengm.expressions import internals
from gengm.expressions.evaluation import Condition, Evaluation
from gengm.solvers.programs import Plain
from gengm.solvers.reference import backend


class Untouched(NamedTuple):
    """CVXPY's point, the objective there, and its largest miss as a share of the two sides."""

    values: Values
    objective: float
    miss: float
    seconds: float


def _size(condition: Condition) -> Array:
    """That of each entry's sides. Where no constant gives a scale, it is that of the largest."""
    return np.where(condition.constant > 0, condition.size, np.max(condition.size) or 1.0)


def solve_untouched(model: Formulation | Plain, solver: str, seconds: float) -> Untouched | None:
    """Solve a copy of the model's program, so that its variables keep their values.

    ``None`` if the solver gives no point.
    """
    started, (cost, constraints) = perf_counter(), model.parts()
    parts = [cost, *constraints]
    domains = [rule for variable in internals.variables(parts) for rule in variable.domain]
    new: dict[int, internals.Node] = {
        id(parameter): cp.Constant(value)
        for parameter, value in parameter_values(internals.parameters(parts + domains)).items()
    }
    for variable in internals.variables(parts):
        new[id(variable)] = internals.copy_of(variable, new)
    cost, *constraints = (internals.substituted(part, new) for part in parts)
    domains = [internals.substituted(rule, new) for rule in domains]
    program = cp.Problem(cp.Minimize(cost), constraints)
    for options in backend.attempts(solver, {}):
        left = seconds - (perf_counter() - started)
        if backend.solve_once(program, solver, options, left).status in internals.HAS_POINT:
            break
    else:
        return None
    evaluation = Evaluation(internals.present_values([cost, *constraints]))
    objective, *_ = [evaluation.part(part)[0] for part in (cost, *constraints, *domains)]
    misses = [np.max(c.excess / _size(c), initial=0.0) for c in evaluation.inner]

    def value(matrix: internals.Node) -> Array:
        if not isinstance(matrix, cp.Expression):
            return dense(matrix)
        return evaluation(internals.substituted(matrix, new))

    groups = model.groups if isinstance(model, Formulation) else ()
    values = keyed([(value(group.precision), value(group.direct_links)) for group in groups])
    for variable in internals.variables(parts):
        values[variable] = values[variable.name()] = value(variable)
    objective = np.inf if np.isnan(objective) else objective  # The point is outside a domain.
    return Untouched(values, objective, max(misses, default=0.0), perf_counter() - started)
