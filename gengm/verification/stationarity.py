"""The optimality conditions that a candidate fails in a compiled model.

Each entry's slope must be cancelled by a subgradient of all the other terms. A short proximal step
on those terms finds the one that comes nearest. The step's length, over its size, is what is left.
"""

from dataclasses import replace

import pandas as pd

from gengm.certificate.duality import conditions
from gengm.compiled.model import Model, ModelPoint, Values
from gengm.solvers.failures import pulled_to
from gengm.solvers.values import first_point

STEP = 0.01  # On unit scale.
TOL = 1e-8


def failed_conditions(model: Model, values: Values, most: int) -> pd.DataFrame:
    """The ``most`` that fail worst, as in `Solution.kkt`. Several groups add a column."""
    x = model.holding(values)[0]
    if model.found or not model.likelihoods or (given := ModelPoint.at(model, x)) is None:
        return pd.DataFrame()
    slope, rest, columns = model.slope(given.points), model.without_likelihoods(), model.width
    linear = replace(rest, form=replace(rest.form, c=rest.form.c + slope))
    if (found := first_point(pulled_to(linear, x[:columns], 1 / (2 * STEP)), TOL)) is None:
        return pd.DataFrame()
    left = model.objective_unit / STEP * (x - found.x) / model.unit**2
    tables = []
    for group, point in zip(model.likelihoods, given.points, strict=True):
        of_A, of_T = model.as_slopes(group, left)
        tables.append(conditions(point, (of_A - point.slope_A, of_T - point.residual.slope), most))
    if len(tables) == 1:
        return tables[0]
    table = pd.concat(tables, keys=range(len(tables)), names=["group"]).reset_index("group")
    return table.sort_values("violation", ascending=False, kind="stable", ignore_index=True)[:most]
