"""`cross_check`: several solvers on one problem, each held to the others' proofs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gengm._support.errors import Refusal
from gengm._support.filters import filtered
from gengm._support.types import Array, Mask
from gengm.conic.compilation import Joint, compile_model, problems_of
from gengm.conic.model import Matrices
from gengm.problem import Problem
from gengm.solvers import solve
from gengm.solvers.admission import WHOLE_UP_TO
from gengm.solvers.entry import as_matrices, as_target
from gengm.solvers.routes import covers

if TYPE_CHECKING:
    from gengm.conic import Formulation


def cross_check(
    problem: "Problem | Formulation",
    solvers: Sequence[str] | None = None,
    tol: float = 1e-6,
    *,
    time_limit: float | None = 60.0,
) -> pd.DataFrame:
    """Solve ``problem`` with each of ``solvers``, allowing each ``time_limit`` seconds.

    By default they are "auto", those fast solvers that take its penalties, and a conic reference:
    "clarabel", or "scs" if the model is too large for that.

    Returns
    -------
    data frame with one row for each solver
        ``objective``, ``lower_bound``, ``gap``, ``converged``, ``links`` and ``seconds``. Beside
        the solution with the smallest gap, ``distance`` is the relative Frobenius distance on
        columns of unit scale, and ``support_agreement`` is shared links over links in either.

    Raises
    ------
    RuntimeError
        If any lower bound exceeds any objective, which would mean that a proof is false.
    """
    from gengm._support.convergence import ConvergenceWarning

    if solvers is None:
        solvers = _default_solvers(as_target(problem))
    if isinstance(solvers, str) or not len(solvers):
        raise Refusal(f"solvers must be a list of one or more names, but is {solvers!r}.")
    with filtered(ConvergenceWarning):  # The table has a column for it.
        solutions = [solve(problem, solver, tol, time_limit=time_limit) for solver in solvers]
    high = max(solutions, key=lambda solution: solution.lower_bound)
    low = min(solutions, key=lambda solution: solution.objective)
    if high.lower_bound > low.objective:
        raise RuntimeError(
            f"A proof is false: the lower bound {high.lower_bound!r} from {high.solver} exceeds "
            f"the objective {low.objective!r} from {low.solver}. Please report this problem."
        )
    best = min(solutions, key=lambda solution: solution.gap)
    reference = _unit_free(best)
    rows = [
        {
            "objective": solution.objective,
            "lower_bound": solution.lower_bound,
            "gap": solution.gap,
            "converged": solution.converged,
            "links": np.count_nonzero(_links(solution)),
            "distance": np.linalg.norm(_unit_free(solution) - reference)
            / np.linalg.norm(reference),
            "support_agreement": _agreement(solution, best),
            "seconds": solution.seconds,
        }
        for solution in solutions
    ]
    return pd.DataFrame(rows, index=pd.Index(solvers, name="solver"))


def _default_solvers(target: Problem | Joint) -> list[str]:
    from gengm.solvers.reference.backend import require_size

    fast = [name for name in ("cd", "newton") if covers(name, target)]
    if isinstance(target, Problem) and target.has_dual:
        return ["auto", *(fast or ["proximal"]), "clarabel"]
    model = compile_model(target, {})
    try:
        require_size(
            model.restricted([np.arange(min(g.problem.p, WHOLE_UP_TO)) for g in model.groups])[0],
            "clarabel",
        )
    except Refusal:
        return ["auto", "scs"]
    return ["auto", "clarabel"]


def _matrices(solution: Any) -> list[Matrices]:
    return as_matrices(solution.problem, solution.precision, solution.direct_links)


def _unit_free(solution: Any) -> Array:
    scaled = []
    for problem, (A, T) in zip(problems_of(solution.problem), _matrices(solution), strict=True):
        y, x = problem.data.y_scale, problem.data.x_scale
        scaled.append((y[:, None] * np.hstack([A * y, T * x])).ravel())
    return np.concatenate(scaled)


def _links(solution: Any) -> Mask:
    return np.concatenate([T.ravel() != 0 for _, T in _matrices(solution)])


def _agreement(first: Any, second: Any) -> float:
    either = np.count_nonzero(_links(first) | _links(second))
    return np.count_nonzero(_links(first) & _links(second)) / either if either else 1.0
