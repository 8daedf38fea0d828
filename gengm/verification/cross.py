"""`cross_check`: several solvers on one problem, each held to the others' proofs."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gengm._support.errors import Refusal
from gengm._support.filters import filtered
from gengm._support.types import Array, Indices, Mask
from gengm.compiled.compilation import Joint, Program, compile_model, problems_of, sign_of
from gengm.compiled.model import Cache, Values, keyed
from gengm.posed import Posed
from gengm.problem import Problem
from gengm.solvers import solve
from gengm.solvers.entry import adapted, as_target
from gengm.solvers.methods import named
from gengm.solvers.parts import is_named
from gengm.solvers.solution import Result
from gengm.solvers.targets import ClosedForm
from gengm.solvers.working_set import WHOLE_UP_TO

UNTOUCHED = "cvxpy"
# A point that misses a constraint can lie below a true bound, and where the constraints leave
# little room, by the root of its miss. CVXPY's point refutes a bound by this many times that root.
CLEARLY = 100.0
NO_LINK = 1e-6  # An interior point has no exact zeros, so its links below this unit size are none.


class _Row(NamedTuple):
    """One solver's result, as that of a minimum.

    ``doubt`` is how far its objective may lie below a true bound.
    """

    solver: str
    values: Values
    objective: float
    lower_bound: float
    converged: bool
    seconds: float
    doubt: float = 0.0

    @classmethod
    def of(cls, solver: str, solution: Result) -> "_Row":
        ends = solution.lower_bound, solution.upper_bound
        lower, objective = ends if sign_of(solution.problem) > 0 else (-ends[1], -ends[0])
        return cls(
            solver,
            solution.values | solution.parts,
            objective,
            lower,
            solution.converged,
            solution.seconds,
        )

    @property
    def gap(self) -> float:
        return abs(self.objective - self.lower_bound)


def cross_check(
    problem: Any,
    solvers: Sequence[str] | None = None,
    tol: float = 1e-6,
    *,
    time_limit: float | None = 60.0,
) -> pd.DataFrame:
    """Solve ``problem`` with each of ``solvers``, allowing each ``time_limit`` seconds.

    By default they are "auto", those fast solvers that take its penalties, and a conic reference:
    "clarabel", or "scs" where large matrices would make that slow. A model with CVXPY parts also
    gets "cvxpy" where its size allows. That is its own program, solved by CVXPY alone.
    It proves nothing, so its row has the others' best bound, and its distance from that as the gap.

    Returns
    -------
    data frame with one row for each solver
        ``objective``, ``lower_bound``, ``gap``, ``converged``, ``links`` and ``seconds``. Beside
        the solution with the smallest gap, ``distance`` is the relative Frobenius distance on
        columns of unit scale, and ``support_agreement`` is shared links over links in either.
        In a graph the edges count as the links: those of your named sparse matrix, if the precision
        is dense. In a CVXPY program the entries of all its variables do. One that is maximised has
        an ``upper_bound`` in place of the lower, and its variables keep the solution of the last
        solver.

    Raises
    ------
    RuntimeError
        If any lower bound exceeds any objective, which would mean that a proof is false.
    """
    from gengm._support.convergence import ConvergenceWarning

    target = as_target(problem)
    names = _default_solvers(target) if solvers is None else solvers
    if isinstance(names, str) or not set(names) - {UNTOUCHED}:
        raise Refusal(
            f"solvers must be a list of one or more names beside {UNTOUCHED!r}, but is {names!r}."
        )
    with filtered(ConvergenceWarning):  # The table has a column for it.
        solutions = [solve(problem, n, tol, time_limit=time_limit) for n in names if n != UNTOUCHED]
    rows = [
        _Row.of(name, solution)
        for name, solution in zip([n for n in names if n != UNTOUCHED], solutions, strict=True)
    ]
    best = min(rows, key=lambda row: row.gap if row.gap < np.inf else np.inf)
    highest = max(rows, key=lambda row: row.lower_bound)
    units = _units(target, best)
    judged = units, highest.lower_bound, solutions[0].tolerance, time_limit or np.inf
    if UNTOUCHED in names:
        rows.insert(list(names).index(UNTOUCHED), _untouched(problem, target, *judged))
    elif solvers is None and (problem is not target or not target.has_dual):
        with suppress(Refusal):  # It is too large.
            rows.append(_untouched(problem, target, *judged))
    for row in rows:
        if highest.lower_bound > row.objective + row.doubt:
            raise RuntimeError(
                f"A proof is false: the lower bound {highest.lower_bound!r} from {highest.solver} "
                f"exceeds the objective {row.objective!r} from {row.solver}. Please report this "
                "problem."
            )
    return _table(target, units, rows, best)


def _default_solvers(target: Posed | Joint) -> list[str]:
    from gengm.solvers.reference.backend import quickest

    def working_set(problem: Posed) -> Indices:
        """The conic solver gets only the predictors that are needed."""
        return np.arange(min(problem.p, WHOLE_UP_TO))

    if isinstance(target, Posed) and target.has_dual:
        fast = [name for name in ("cd", "newton") if named(name, ClosedForm(target))]
        model = compile_model(target.restricted(working_set(target)), Cache())
        return ["auto", *(fast or ["proximal"]), quickest(model)]
    model = compile_model(target, Cache())
    if model.groups:
        model = model.restricted([working_set(group.problem) for group in model.groups])[0]
    return ["auto", quickest(model)]


def _untouched(
    problem: Any,
    target: Posed | Joint,
    units: Values,
    bound: float,
    tolerance: float,
    seconds: float,
) -> _Row:
    """The row of CVXPY alone, beside the best ``bound`` of the others."""
    from gengm.conic import formulate
    from gengm.solvers.reference.backend import quickest, require_size
    from gengm.verification.untouched import solve_untouched

    model = compile_model(target, Cache())
    require_size(model, solver := quickest(model))
    written = formulate(problem) if isinstance(problem, Problem) else adapted(problem)
    if (found := solve_untouched(written, solver, seconds)) is None:
        none = {key: unit * np.nan for key, unit in units.items()}
        return _Row(UNTOUCHED, none, np.inf, bound, False, np.nan)
    values = {}
    for key, unit in units.items():
        value = found.values.get(key, unit * np.nan)  # A name that was given twice is not there.
        values[key] = np.where(np.abs(value) * unit > NO_LINK, value, 0.0)
    doubt = tolerance + CLEARLY * model.objective_unit * np.sqrt(found.miss)
    agrees = abs(found.objective - bound) <= tolerance
    return _Row(UNTOUCHED, values, found.objective, bound, agrees, found.seconds, doubt)


def _table(target: Posed | Joint, units: Values, rows: list[_Row], best: _Row) -> pd.DataFrame:
    is_graph = not isinstance(target, Program) and not any(one.p for one in problems_of(target))
    precisions = {("A", k) for k in range(len(problems_of(target)))}
    counted = [key for key in units if is_graph or key not in precisions]
    sign = sign_of(target)

    def unit_free(row: _Row) -> Array:
        return np.concatenate([np.ravel(row.values[key] * unit) for key, unit in units.items()])

    def links(row: _Row) -> Mask:
        found = [row.values[key] != 0 for key in counted]
        return np.concatenate([np.ravel(np.triu(own, 1) if is_graph else own) for own in found])

    reference = unit_free(best)
    figures = [
        {
            "objective": sign * row.objective,
            "lower_bound" if sign > 0 else "upper_bound": sign * row.lower_bound,
            "gap": row.gap,
            "converged": row.converged,
            "links": np.count_nonzero(links(row)),
            "distance": np.linalg.norm(unit_free(row) - reference)
            / (np.linalg.norm(reference) or 1),
            "support_agreement": _agreement(links(row), links(best)),
            "seconds": row.seconds,
        }
        for row in rows
    ]
    return pd.DataFrame(figures, index=pd.Index([row.solver for row in rows], name="solver"))


def _units(target: Posed | Joint, best: _Row) -> Values:
    """What brings each entry of the answer to unit scale.

    Where a graph's precision is dense, the answer is the user's named sparse matrices of its shape.
    """
    if isinstance(target, Program):
        model = compile_model(target, Cache())
        per_unit, parts = 1 / (model.columns * model.unit), model.parts.values()
        return {unknown.key: np.abs(unknown.matrix(per_unit[at])) for unknown, at in parts}
    problems = problems_of(target)
    units = keyed([problem.units for problem in problems])
    if any(problem.p for problem in problems) or not best.values["A", 0].all():
        return units
    of_A = units["A", 0]
    own = {key: value for key, value in best.values.items() if key not in units and is_named(key)}
    sparse = [key for key, value in own.items() if value.shape == of_A.shape and not value.all()]
    return dict.fromkeys(sparse, of_A) or units


def _agreement(first: Mask, second: Mask) -> float:
    either = np.count_nonzero(first | second)
    return np.count_nonzero(first & second) / either if either else 1.0
