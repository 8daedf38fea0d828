"""Four reference problems: single solves, paths and proofs."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from measure import QUICK, row, timed
from scipy import sparse

import gengm
from gengm import penalties as pen

BESIDE = Path(__file__).resolve().parents[3] / "shared" / "cases"
FOLDER = Path(sys.argv[sys.argv.index("--cases") + 1]) if "--cases" in sys.argv else BESIDE


def load(name):
    with np.load(FOLDER / f"{name}.npz") as z:
        p = z["X"].shape[1]
        return z["X"], z["Y"], sparse.csr_array((z["L_value"], (z["L_row"], z["L_col"])), (p, p))


def setting_row(case):
    X, Y, L = load(case.case)

    def solve_under(penalty):
        """At the case's share of the penalty's own μ_max, which is found beforehand."""
        pose = partial(gengm.Problem, X, Y, lam=case.lam, eta=case.eta, beta=case.beta, structure=L)
        mu = case.mu_fraction * pose(links_penalty=penalty).mu_max
        return timed(lambda: gengm.solve(pose(mu=mu, links_penalty=penalty), tol=1e-8), 15)

    (plain, first), (group, second) = solve_under(pen.L1()), solve_under(pen.Group())
    name = f"{case.case}, μ = {case.mu_fraction}·μ_max, λ = {case.lam:g}, η = {case.eta:g}"
    measured = f"L1 {1000 * plain:.1f} ms, Group {1000 * group:.1f} ms ({group / plain:.1f}×)"
    return row(
        name, measured, "Group ≤ 3×", first.converged and second.converged and group <= 3 * plain
    )


def path_row(case):
    X, Y, L = load(case.case)

    def work():
        problem = gengm.Problem(X, Y, eta=case.eta, structure=L)
        return gengm.solve_path(problem, np.geomspace(problem.mu_max, case.mu, 20))

    seconds, path = timed(work, 5)
    return row(
        f"{case.case}, path of 20", f"{1000 * seconds:.0f} ms", "", all(s.converged for s in path)
    )


def proof_row(case):
    X, Y, L = load(case.case)
    solution = gengm.solve(
        gengm.Problem(X, Y, case.mu, case.lam, case.eta, case.beta, L), tol=5e-10
    )
    checking, interval = timed(lambda: gengm.check(solution.proof()))
    proving, support = timed(lambda: gengm.prove_support(solution), 1)
    width = interval.upper - interval.lower
    measured = f"check {checking:.2f} s to {width:.0e}; prove_support {proving:.2f} s, {support}"
    return row(f"{case.case}, proofs", measured, "", width <= 1e-9)


def rows():
    if not FOLDER.exists():
        yield row("reference cases", "skipped: name their folder with --cases", "", None)
        return
    settings = pd.read_csv(FOLDER / "optima.csv")[: 2 if QUICK else None]
    yield from map(setting_row, settings.itertuples())
    yield from map(path_row, settings[settings.lam == 0].groupby("case").tail(1).itertuples())
    yield from map(proof_row, settings.groupby("case").head(1).itertuples())
