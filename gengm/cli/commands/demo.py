"""``gengm demo``."""

import inspect
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gengm.cli.options import Exit

if TYPE_CHECKING:
    import pandas as pd

    from gengm.conic import Formulation
    from gengm.problem import Problem

TOL = 1e-6
COLUMNS = 20  # Of the published model.


class Example(StrEnum):
    """The data sets of the demonstration."""

    scenario2 = "scenario2"
    cookie = "cookie"
    brassica = "brassica"


def demo(
    data: Annotated[
        Example, typer.Option(help="A simulation, or real data that are downloaded once.")
    ] = Example.scenario2,
) -> None:
    """Solve one problem with several solvers, side by side.

    Each answer comes with a gap: a proof of how far it can be from the optimum. Then a
    published model is written in CVXPY, solved both ways, and proved.
    """
    from gengm.problem import Problem
    from gengm.verification import cross_check

    title, problem = _pose(data)
    # On collinear spectra, coordinate descent would spend its whole time limit.
    fast = ["newton", "auto"] if data == Example.cookie else ["cd", "newton", "auto"]
    print(f"{title}\n{problem!r}\n")
    print("Warming up. The first run compiles the fast solvers; later runs reuse them.", flush=True)
    cross_check(problem, fast, TOL)
    cross_check(Problem([[1.0], [2.0]], [1.0, -1.0]), ["clarabel"], TOL)
    print(
        "Solving. The row cvxpy is the program as written, with no help from gengm.\n", flush=True
    )
    proved = _show(cross_check(problem, ["cvxpy", "clarabel", *fast], TOL, time_limit=None))
    proved &= _show_published(problem)
    if not proved:
        raise typer.Exit(Exit.NO)


def latent(S: Any) -> "Formulation":
    """Hidden variables, after Chandrasekaran, Parrilo and Willsky (2012)."""
    import cvxpy as cp

    from gengm import conic
    from gengm.problem import Problem

    model = conic.formulate(Problem.from_moments(S))
    sparse = cp.Variable(S.shape, symmetric=True, name="sparse")
    low_rank = cp.Variable(S.shape, PSD=True, name="low_rank")
    model.constraints.append(model.precision == sparse - low_rank)
    model.terms["latent"] = 0.2 * cp.sum(cp.abs(cp.upper_tri(sparse))) + 0.3 * cp.trace(low_rank)
    return model


def _show_published(problem: "Problem") -> bool:
    import numpy as np

    from gengm.certificate.proof import check
    from gengm.verification import cross_check

    some = np.linspace(0, problem.p - 1, COLUMNS - problem.q, dtype=int)
    S = np.corrcoef(np.hstack([problem.rows.Y, problem.rows.X[:, some]]), rowvar=False)
    print(f"\nNow a published model, on the responses and {len(some)} of the predictors:\n")
    print(inspect.getsource(latent), flush=True)
    latent(S).solve()  # Compiles its kernels.
    table = cross_check(latent(S), ["cvxpy", "clarabel", "auto"], TOL, time_limit=None)
    proved = _show(table.drop(columns="links"))  # Its precision is dense, and its edges follow.
    solution = latent(S).solve()
    edges = np.count_nonzero(np.triu(solution.parts["sparse"], 1))
    rank = np.linalg.matrix_rank(solution.parts["low_rank"])
    print(f"It has {edges} edges, and its hidden part has rank {rank}.")
    lower, upper, _ = check(solution.proof())
    print(f"Ball arithmetic on its saved proof puts the optimum from {lower:.10f} to {upper:.10f}.")
    return proved


def _pose(example: Example) -> tuple[str, "Problem"]:
    from pandas import DataFrame

    from gengm import datasets
    from gengm.cli.preparation import prepared
    from gengm.problem import Problem

    share, eta = 0.3, 1.0
    if example == Example.cookie:
        cookie = datasets.fetch_cookie()
        title = "Cookie dough: four ingredients from near-infrared spectra"
        X, Y = (
            prepared(cookie.X[: cookie.n_train], True),
            prepared(cookie.Y[: cookie.n_train], False),
        )
        L, share, eta = cookie.structure, 0.01, 0.01
    elif example == Example.brassica:
        brassica = datasets.fetch_brassica()
        title = "Brassica napus: survival and flowering time from genetic markers"
        X, Y = prepared(brassica.X, True), prepared(brassica.Y, True)
        L = brassica.structure / brassica.structure.max()
    else:
        scenario = datasets.make_scenario(2)
        title = "Scenario 2: simulated responses, each linked to a run of predictors"
        X, Y = prepared(DataFrame(scenario.X), False), prepared(DataFrame(scenario.Y), False)
        L = scenario.structure
    problem = Problem(X, Y, lam=0.01, eta=eta, beta=1.05, structure=L)
    return f"{title}, {len(X)} rows.", problem.replace(mu=share * problem.mu_max)


def _show(table: "pd.DataFrame") -> bool:
    """Print the solvers side by side, and say whether all are proved."""
    has_links = "links" in table
    header = f"{'solver':<10}{'objective':>15}{'gap':>10}{'seconds':>10}"
    print(f"{header}{'links':>8}" if has_links else header)
    for row in table.itertuples():
        figures = f"{row.objective:15.10f}{row.gap:10.1e}{row.seconds:10.3f}"
        links = f"{row.links:8d}" if has_links else ""
        print(f"{row.Index:<10}{figures}{links}")
    low, high = table.lower_bound.max(), table.objective.min()
    print(f"\nThe optimum lies between {low:.10f} and {high:.10f}.")
    if proved := bool(table.converged.all()):
        print(f"Every solver is proved to be within {TOL:g} of it.")
    else:
        print(f"Not proved within {TOL:g} of it: {', '.join(table.index[~table.converged])}.")
    return proved
