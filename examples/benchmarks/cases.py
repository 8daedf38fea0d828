"""Four reference problems, against times recorded for other programs on a 2.6 GHz Xeon."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from measure import QUICK, row, timed
from scipy import sparse

import gengm

BESIDE = Path(__file__).resolve().parents[3] / "shared" / "cases"
FOLDER = Path(sys.argv[sys.argv.index("--cases") + 1]) if "--cases" in sys.argv else BESIDE

# Seconds of mega-cggm at a tight tolerance (it has no prior), and of spring's 20-point paths.
MEGA_CGGM = {
    ("scenario2", 0.3): 0.012,
    ("scenario2", 0.1): 0.012,
    ("cookie", 0.01): 3.7,
    ("cookie", 0.001): 4.5,
    ("brassica", 0.3): 0.09,
    ("brassica", 0.1): 0.09,
    ("wide", 0.3): 4.6,
    ("wide", 0.1): 2.4,
}
SPRING = {"scenario2": (0.78, 20), "cookie": (102, 200), "brassica": (5.5, 20), "wide": (19, 20)}


def load(name):
    with np.load(FOLDER / f"{name}.npz") as z:
        p = z["X"].shape[1]
        return z["X"], z["Y"], sparse.csr_array((z["L_value"], (z["L_row"], z["L_col"])), (p, p))


def setting_row(case):
    X, Y, L = load(case.case)
    penalties = case.mu, case.lam, case.eta, case.beta
    seconds, solution = timed(lambda: gengm.solve(gengm.Problem(X, Y, *penalties, L), tol=1e-8), 9)
    limit = min(case.prototype_ms / 1000, MEGA_CGGM[case.case, case.mu_fraction]) / 2
    work = f"{case.case}, μ = {case.mu_fraction}·μ_max, λ = {case.lam:g}, η = {case.eta:g}"
    met = solution.converged and seconds <= limit
    return row(work, f"{1000 * seconds:.1f} ms", f"≤ {1000 * limit:g} ms", met)


def path_row(case):
    X, Y, L = load(case.case)

    def work():
        problem = gengm.Problem(X, Y, eta=case.eta, structure=L)
        return gengm.solve_path(problem, np.geomspace(problem.mu_max, case.mu, 20))

    (seconds, path), (spring, factor) = timed(work, 5), SPRING[case.case]
    met = all(point.converged for point in path) and factor * seconds <= spring
    measured = f"{1000 * seconds:.0f} ms, {spring / seconds:.0f}× spring"
    return row(f"{case.case}, path of 20", measured, f"≥ {factor}×", met)


def clarabel_row(case):
    X, Y, L = load(case.case)
    problem = gengm.Problem(X, Y, case.mu, case.lam, case.eta, case.beta, L)
    seconds, solution = timed(lambda: gengm.solve(problem, "clarabel"), 1, warm_up=False)
    limit = 60 if case.case == "wide" else np.inf
    target = "gap ≤ 1e-6" + " in 60 s" * (case.case == "wide")
    measured, met = f"{seconds:.1f} s, gap {solution.gap:.0e}", solution.converged
    return row(f"{case.case} by Clarabel", measured, target, met and seconds <= limit)


def cookie_row():
    cookie = gengm.datasets.fetch_cookie()
    X, Y, n, model = cookie.X, cookie.Y, cookie.n_train, gengm.GenGMCV(cookie.structure)
    seconds, _ = timed(lambda: model.fit(X[:n], Y[:n]), 1, warm_up=False)
    error, gap = ((Y[n:] - model.predict(X[n:])) ** 2).mean().sum(), model.results_.gap.max()
    measured = f"{seconds:.1f} s, test error {error:.3f}, largest gap {gap:.0e}"
    met = seconds <= 15 and error < 1.485 and gap <= 1e-6
    return row("GenGMCV on cookie", measured, "≤ 15 s, < 1.485", met)


def rows():
    if not FOLDER.exists():
        yield row("reference cases", "skipped: name their folder with --cases", "", None)
        return
    settings = pd.read_csv(FOLDER / "optima.csv")[: 2 if QUICK else None]
    yield from map(setting_row, settings.itertuples())
    yield from map(path_row, settings[settings.lam == 0].groupby("case").tail(1).itertuples())
    if not QUICK:
        yield from map(clarabel_row, settings.groupby("case").head(1).itertuples())
        yield cookie_row()
