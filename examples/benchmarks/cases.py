"""Four reference problems: single solves, paths, other penalties, and proofs."""

import sys
import time
from functools import partial
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
from measure import QUICK, row, timed
from scipy import sparse

import gengm
from gengm import penalties as pen
from gengm.conic import backend

BESIDE = Path(__file__).resolve().parents[3] / "shared" / "cases"
FOLDER = Path(sys.argv[sys.argv.index("--cases") + 1]) if "--cases" in sys.argv else BESIDE

BUILT_IN = {
    "l1": {},
    "group": {"links_penalty": pen.Group()},
    "sparse-group": {"links_penalty": 0.5 * pen.L1() + 0.5 * pen.Group()},
    "fused": {"links_penalty": 0.5 * pen.L1() + 0.5 * pen.Fused()},
    "nuclear": {"links_penalty": 5 * pen.Nuclear()},
    "sign": {"links_penalty": pen.L1() + pen.Bounds(upper=0)},
    "box": {"links_penalty": pen.L1() + pen.Bounds(-0.1, 0.1)},
    "mtp2": {"precision_penalty": pen.Bounds(upper=0)},
    "diagonal": {"precision_penalty": pen.L1(diagonal=True)},
}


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


def formulated(case, X, Y, L):
    """A changed model, as a user would write it in CVXPY."""
    model = gengm.conic.formulate(gengm.Problem(X, Y, case.mu, case.lam, case.eta, structure=L))
    A, T, mu = model.precision, model.direct_links, case.mu
    l1, group = cp.sum(cp.abs(T)), cp.sum(cp.norm(T, axis=0))
    terms, constraints = {
        "l1": ({}, []),
        "group": ({"links_l1": mu * group}, []),
        "sparse-group": ({"links_l1": mu / 2 * (l1 + group)}, []),
        "fused": ({"links_l1": mu / 2 * (l1 + cp.sum(cp.abs(cp.diff(T, axis=1))))}, []),
        "nuclear": ({"links_l1": 5 * mu * pen.Nuclear().expression(T)}, []),
        "sign": ({}, [T <= 0]),
        "box": ({}, [cp.abs(T) <= 0.1]),
        "sum-zero": ({}, [cp.sum(T, axis=1) == 0]),
        "budget": ({"links_l1": 0}, [l1 <= 3]),
        "mtp2": ({"precision_l1": 0}, [cp.upper_tri(A) <= 0]),
        "diagonal": ({"precision_l1": case.lam * cp.sum(cp.abs(A))}, []),
    }[case.model]
    model.terms |= terms
    model.constraints += constraints
    return model


def model_row(case):
    X, Y, L = load(case.case)
    model, start = formulated(case, X, Y, L), time.perf_counter()
    backend.solve_once(model.program(), "clarabel", backend.attempts("clarabel", {})[0], np.inf)
    conic = time.perf_counter() - start
    whole, solution = timed(formulated(case, X, Y, L).solve, 1, warm_up=False)
    measured = (
        f"Clarabel alone {conic:.2f} s, with its proof {whole:.2f} s at gap {solution.gap:.0e}"
    )
    met, target = solution.converged and whole <= 1.5 * conic, "proof ≤ half"
    if (settings := BUILT_IN.get(case.model)) is not None:
        fast, solution = timed(
            lambda: gengm.solve(gengm.Problem(X, Y, case.mu, case.lam, case.eta, 1, L, **settings)),
            9,
        )
        factor = 10 if case.model in ("fused", "nuclear") else 30
        measured += f"; auto {1000 * fast:.1f} ms ({conic / fast:.0f}×)"
        met, target = (
            met and solution.converged and conic >= factor * fast,
            f"{target}; ≥ {factor}×",
        )
    return row(f"{case.case}, {case.model}", measured, target, met)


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
    settings, models = (
        pd.read_csv(FOLDER / f"{name}.csv")[: 2 if QUICK else None] for name in ("optima", "models")
    )
    yield from map(setting_row, settings.itertuples())
    yield from map(path_row, settings[settings.lam == 0].groupby("case").tail(1).itertuples())
    yield from map(model_row, models[-1 if QUICK else 0 :].itertuples())
    yield from map(proof_row, settings.groupby("case").head(1).itertuples())
