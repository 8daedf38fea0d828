"""Models written in CVXPY: the splitting solver, with its proof, against plain conic programs."""

import runpy
import subprocess
import sys
import time
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
from cases import FOLDER, load
from measure import QUICK, peak_bytes, row, timed
from search import options

import gengm
from gengm import penalties as pen
from gengm.solvers.reference import backend

REAL = options().real
SCS_SECONDS = 20  # A plain program that takes longer is stopped, and counted at this time.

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


def columns(name, size):
    with np.load(REAL / f"{name}.npz") as z:
        if name == "stocks":
            return np.diff(np.log(z["cents"][:, :size].astype(float)), axis=0)
        return z["X"][:, :size].astype(float)


def published(module, name, groups):
    """A published model, posed and solved as a user would."""
    problems = [gengm.Problem(X, Y, mu=1.0, lam=1.0) for X, Y in groups]
    model = gengm.conic.formulate(problems)
    del model.terms["precision_l1"], model.terms["links_l1"]  # They only allow for few rows.
    for k, part in enumerate(module["MODELS"][name](model.precision, model.direct_links)):
        if isinstance(part, cp.Constraint):
            model.constraints.append(part)
        else:
            model.terms[f"term {k}"] = part
    return model.solve()


def slope_row(module, size):
    groups = module["split"]("slope", columns("stocks", size))
    seconds, solution = timed(lambda: published(module, "slope", groups))
    met = solution.converged and seconds < 5
    return row(f"SLOPE, {size} stocks", f"{seconds:.2f} s", "< 5 s", met)


def published_rows(module, data, size):
    ratios, proved = {}, True
    for name in [name for name in module["MODELS"] if name != "slope"][: 1 if QUICK else None]:
        groups = module["split"](name, columns(data, size))
        plain = timed(
            lambda name=name, groups=groups: module["plain"](name, groups).solve(
                cp.SCS, eps_abs=1e-7, eps_rel=1e-7, time_limit_secs=SCS_SECONDS
            ),
            1 if size > 30 else 3,
            warm_up=False,
        )[0]
        ours, solution = timed(lambda n=name, g=groups: published(module, n, g), 2, warm_up=False)
        ratios[name], proved = plain / ours, proved and solution.converged
        if size > 30:
            measured = (
                f"{ours:.3f} s at gap {solution.gap:.0e}; SCS {plain:.2f} s ({plain / ours:.1f}×)"
            )
            yield row(
                f"{name}, {size} of {data}",
                measured,
                "≥ 2×",
                solution.converged and plain >= 2 * ours,
            )
    mean, worst = np.exp(np.log([*ratios.values()]).mean()), min(ratios, key=ratios.get)
    measured = f"{mean:.1f}× in geometric mean; at worst {ratios[worst]:.1f}×, {worst}"
    target, met = ("≥ 30×", mean >= 30) if size > 30 else ("none slower", ratios[worst] >= 1)
    yield row(f"published models, {size} of {data}", measured, target, met and proved)


def large_row(name):
    """In a process of its own, so that the peak is that of the whole program."""
    code = (
        "import resource, runpy, sys, time, models\n"
        f"module = runpy.run_path({str(FOLDER / 'published.py')!r})\n"
        f"groups = module['split']({name!r}, models.columns('stocks', 300))\n"
        f"start, solution = time.perf_counter(), models.published(module, {name!r}, groups)\n"
        "print(time.perf_counter() - start, solution.gap, resource.getrusage(0).ru_maxrss / 1e6)"
    )
    command = [sys.executable, "-c", code, *sys.argv[1:]]
    printed = subprocess.check_output(command, cwd=Path(__file__).parent, text=True)
    seconds, gap, peak = map(float, printed.split())
    measured = f"{seconds:.1f} s at gap {gap:.0e}, in {peak:.2f} GB"
    return row(f"{name}, 300 of stocks", measured, "< 1 GB", peak < 1 and gap <= 1e-6)


def changed(case, X, Y, L):
    """A changed model, as a user would write it."""
    model = gengm.conic.formulate(gengm.Problem(X, Y, case.mu, case.lam, case.eta, structure=L))
    A, T, mu = model.precision, model.direct_links, case.mu
    l1, group = cp.sum(cp.abs(T)), cp.sum(cp.norm(T, axis=0))
    terms, constraints = {
        "l1": ({}, []),
        "group": ({"links_l1": mu * group}, []),
        "sparse-group": ({"links_l1": mu / 2 * (l1 + group)}, []),
        "fused": ({"links_l1": mu / 2 * (l1 + cp.sum(cp.abs(cp.diff(T, axis=1))))}, []),
        "nuclear": ({"links_l1": 5 * mu * cp.normNuc(T)}, []),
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


def changed_rows(cases):
    ratios = []
    for case in cases:
        X, Y, L = arrays = load(case.case)
        program, start = changed(case, *arrays).program(), time.perf_counter()
        backend.solve_once(program, "clarabel", backend.attempts("clarabel", {})[0], np.inf)
        conic = time.perf_counter() - start
        ours, solution = timed(lambda case=case, arrays=arrays: changed(case, *arrays).solve())
        ratios.append(conic / ours)
        measured = (
            f"{1000 * ours:.0f} ms; Clarabel, with no proof, {conic:.2f} s ({conic / ours:.0f}×)"
        )
        if (settings := BUILT_IN.get(case.model)) is not None:
            problem = gengm.Problem(X, Y, case.mu, case.lam, case.eta, 1, L, **settings)
            measured += f"; built in {1000 * timed(lambda p=problem: gengm.solve(p), 9)[0]:.1f} ms"
        yield row(f"{case.case}, {case.model}", measured, "", solution.converged)
    mean = np.exp(np.log(ratios).mean())
    yield row("changed models", f"{mean:.1f}× Clarabel in geometric mean", "≥ 10×", mean >= 10)


def sum_to_zero(precision, links):
    return [cp.sum(links, axis=1) == 0]


def contrast_row(name, yardstick):
    """Each response's links sum to zero, on standardised columns at a fifth of mu_max."""
    with np.load((FOLDER if name in ("scenario2", "brassica") else REAL) / f"{name}.npz") as z:
        X, Y = ((z[k] - z[k].mean(0)) / z[k].std(0) for k in "XY")
    (n, p), q = X.shape, Y.shape[1]
    mu = 0.4 * np.abs(Y.T @ X / n).max()

    def plain():
        A, T = cp.Variable((q, q), symmetric=True), cp.Variable((q, p))
        cost = mu * cp.sum(cp.abs(T)) + 0.1 * cp.sum(cp.abs(A[np.triu_indices(q, 1)]))
        likelihood = yardstick["Likelihood"](Y.T @ Y / n, Y.T @ X / n, X.T @ X / n)
        return yardstick["solve"]([(likelihood, A, T)], cost, sum_to_zero(A, T))[0]

    theirs, value = timed(plain, 2, warm_up=False)
    ours, solution = timed(
        lambda: gengm.solve(gengm.Problem(X, Y, mu, 0.05, constraints=sum_to_zero)), 2
    )
    off = value - solution.objective
    measured = f"{ours:.3f} s with its proof; a bare ADMM {theirs:.3f} s, {off:+.0e} off"
    return row(
        f"links that sum to zero, {name}",
        measured,
        "no slower",
        solution.converged and ours <= theirs,
    )


def wide_row():
    peaks = []
    for p in (200, 400) if QUICK else (5000, 20000):
        data = gengm.datasets.make_runs(200, p, 5)
        problem = gengm.Problem(data.X, data.Y, lam=0.05, eta=0.1, structure=data.structure)
        problem = problem.replace(mu=0.3 * problem.mu_max, constraints=sum_to_zero)
        seconds = timed(lambda problem=problem: gengm.solve(problem), 1)[0]
        peaks.append((p, seconds, peak_bytes(lambda problem=problem: gengm.solve(problem)) / 1e6))
    measured = "; ".join(
        f"p = {p:,}: {seconds:.2f} s and {peak:.0f} MB" for p, seconds, peak in peaks
    )
    return row(
        "links that sum to zero, q = 5", measured, "linear memory", peaks[1][2] <= 4.4 * peaks[0][2]
    )


def search_row():
    data = gengm.datasets.make_runs(60, 6 if QUICK else 30, 3)
    free, held = (
        timed(
            lambda c=c: gengm.GenGMCV(structure=data.structure, constraints=c).fit(data.X, data.Y),
            1,
            not QUICK,
        )[0]
        for c in (None, sum_to_zero)
    )
    measured = f"{held:.2f} s; unconstrained {free:.2f} s ({held / free:.1f}×)"
    return row("GenGMCV with links that sum to zero, p = 30", measured, "≤ 10×", held <= 10 * free)


def rows():
    if FOLDER.exists() and not QUICK:  # First, since a process inherits the peak of its parent.
        yield from map(large_row, ("latent", "hub"))
    yield wide_row()
    if not QUICK:
        yield search_row()
    if not FOLDER.exists():
        yield row("reference models", "skipped: name their folder with --cases", "", None)
        return
    module = runpy.run_path(str(FOLDER / "published.py"))
    yardstick = runpy.run_path(str(FOLDER.parent / "yardsticks" / "split.py"))
    yield from changed_rows(pd.read_csv(FOLDER / "models.csv")[: 1 if QUICK else None].itertuples())
    for name in ("scenario2", "brassica", "yeast", "mice")[: 1 if QUICK else None]:
        yield contrast_row(name, yardstick)
    sets = options().sets or ("stocks", "stemcells", "breast_tcga", "hs_mice")
    for data in sets[: 1 if QUICK else None]:
        for size in (10,) if QUICK else (30, 100):
            yield from published_rows(module, data, size)
    yield slope_row(module, 10 if QUICK else 100)
