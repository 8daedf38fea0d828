"""``gengm demo``."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

import gengm
from gengm.cli.options import Exit

if TYPE_CHECKING:
    import pandas as pd

TOL = 1e-6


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

    Each answer comes with a gap: a proof of how far it can be from the optimum. Then the
    model is changed, and solved and proved again.
    """
    title, problem = _pose(data)
    # On collinear spectra, coordinate descent would spend its whole time limit.
    fast = ["newton", "auto"] if data == Example.cookie else ["cd", "newton", "auto"]
    print(f"{title}\n{problem!r}\n")
    print("Warming up. The first run compiles the fast solvers; later runs reuse them.", flush=True)
    gengm.cross_check(problem, fast, TOL)
    gengm.cross_check(gengm.Problem([[1.0], [2.0]], [1.0, -1.0]), ["clarabel"], TOL)
    print("Solving. The conic reference, CVXPY with Clarabel, is the slow one.\n", flush=True)
    proved = _show(gengm.cross_check(problem, ["clarabel", *fast], TOL, time_limit=None))
    print("\nNow change the model: half of the penalty goes to each predictor's links as a group.")
    print("It is written once in CVXPY, and once with gengm's penalties.\n", flush=True)
    proved &= _show(_changed(problem))
    if not proved:
        raise typer.Exit(Exit.NO)


def _changed(problem: "gengm.Problem") -> "pd.DataFrame":
    import cvxpy as cp
    import pandas as pd

    from gengm.penalties import L1, Group

    model = gengm.conic.formulate(problem.replace(mu=problem.mu / 2))
    model.terms["groups"] = problem.mu / 2 * cp.sum(cp.norm(model.direct_links, axis=0))
    grouped = problem.replace(links_penalty=0.5 * L1() + 0.5 * Group())
    gengm.solve(grouped, tol=1.0e-2)  # Compiles its kernels.
    ways = (model, ["clarabel"]), (grouped, ["auto"])
    return pd.concat(gengm.cross_check(m, solvers, TOL, time_limit=None) for m, solvers in ways)


def _pose(example: Example) -> tuple[str, "gengm.Problem"]:
    from pandas import DataFrame

    from gengm.cli.preparation import prepared

    share, eta = 0.3, 1.0
    if example == Example.cookie:
        cookie = gengm.datasets.fetch_cookie()
        title = "Cookie dough: four ingredients from near-infrared spectra"
        X, Y = (
            prepared(cookie.X[: cookie.n_train], True),
            prepared(cookie.Y[: cookie.n_train], False),
        )
        L, share, eta = cookie.structure, 0.01, 0.01
    elif example == Example.brassica:
        brassica = gengm.datasets.fetch_brassica()
        title = "Brassica napus: survival and flowering time from genetic markers"
        X, Y = prepared(brassica.X, True), prepared(brassica.Y, True)
        L = brassica.structure / brassica.structure.max()
    else:
        scenario = gengm.datasets.make_scenario(2)
        title = "Scenario 2: simulated responses, each linked to a run of predictors"
        X, Y = prepared(DataFrame(scenario.X), False), prepared(DataFrame(scenario.Y), False)
        L = scenario.structure
    problem = gengm.Problem(X, Y, lam=0.01, eta=eta, beta=1.05, structure=L)
    return f"{title}, {len(X)} rows.", problem.replace(mu=share * problem.mu_max)


def _show(table: "pd.DataFrame") -> bool:
    """Print the solvers side by side, and say whether all are proved."""
    print(f"{'solver':<10}{'objective':>15}{'gap':>10}{'links':>8}{'seconds':>10}")
    for row in table.itertuples():
        figures = f"{row.objective:15.10f}{row.gap:10.1e}{row.links:8d}{row.seconds:10.3f}"
        print(f"{row.Index:<10}{figures}")
    low, high = table.lower_bound.max(), table.objective.min()
    print(f"\nThe optimum lies between {low:.10f} and {high:.10f}.")
    if proved := bool(table.converged.all()):
        print(f"Every solver is proved to be within {TOL:g} of it.")
    else:
        print(f"Not proved within {TOL:g} of it: {', '.join(table.index[~table.converged])}.")
    return proved
