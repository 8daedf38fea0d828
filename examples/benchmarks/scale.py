"""Large problems, growth with n and p, and the cost of starting."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from measure import QUICK, peak_bytes, row, timed

import gengm

SMALL = "import gengm, numpy as np; Z = np.random.default_rng(0).normal(size=(50, 23)); "


def large(n, p, q, lam=0.01):
    """Simulated data, and the work of posing and solving their problem at 0.3·μ_max."""
    data = gengm.datasets.make_runs(
        *((n // 10, max(p // 1000, 10), min(q, 20)) if QUICK else (n, p, q))
    )

    def work():
        problem = gengm.Problem(data.X, data.Y, 1.0, lam, 1.0, 1.05, data.structure)
        return gengm.solve(problem.replace(mu=0.3 * problem.mu_max))

    return data, work


def against_one_product(n, p, q, lam, limit, memory_limit=None):
    data, work = large(n, p, q, lam)
    product, (seconds, solution) = timed(lambda: data.Y.T @ data.X)[0], timed(work, 2)
    name, ratio = f"n = {n}, p = {p:,}, q = {q}", seconds / product
    measured = f"{seconds:.2f} s, {ratio:.0f} products YᵀX, {solution.n_links} links"
    yield row(name, measured, f"≤ {limit} products", solution.converged and ratio <= limit)
    if memory_limit:
        share = peak_bytes(work) / data.X.nbytes
        yield row(
            f"{name}, memory", f"{share:.2f} of X", f"≤ {memory_limit}", share <= memory_limit
        )


def growth(name, smaller, larger):
    works = [large(*shape)[1] for shape in (smaller, larger)]
    (small, first), (big, second) = map(timed, works)
    memory = peak_bytes(works[1]) / peak_bytes(works[0])
    met = first.converged and second.converged and max(big / small, memory) <= 12
    return row(name, f"{big / small:.1f}× time, {memory:.1f}× memory", "≤ 12×", met)


def start_up(name, code, limit=None):
    seconds, _ = timed(partial(subprocess.run, [sys.executable, "-c", code], check=True))
    return row(name, f"{seconds:.2f} s", f"< {limit} s" if limit else "", limit and seconds < limit)


def first_runs():
    """Each first call in a new process with an empty numba cache, against the imports alone."""

    def seconds(code):
        with tempfile.TemporaryDirectory() as cache:
            env = os.environ | {"NUMBA_CACHE_DIR": cache}
            run = partial(subprocess.run, [sys.executable, "-c", code], check=True, env=env)
            return timed(run, 1, warm_up=False)[0]

    imports = min(seconds("import cvxpy, numba, pandas, sklearn") for _ in range(3))
    calls = {
        "solve": "gengm.solve(gengm.Problem(Z[:, 3:], Z[:, :3]))",
        "GenGMCV": "gengm.GenGMCV().fit(Z[:, 3:], Z[:, :3] + Z[:, 3:6] + Z[:, :1])",
        "GraphicalLasso": "gengm.graphs.GraphicalLasso().fit(Z + Z[:, :1])",
    }
    for name, call in calls.items():
        ratio = (first := min(seconds(SMALL + call) for _ in range(2))) / imports
        measured = f"{first:.1f} s, {ratio:.1f}× the imports of cvxpy, numba, pandas and sklearn"
        yield row(f"first {name} with an empty cache", measured, "≤ 4×", ratio <= 4)


def rows():
    yield from against_one_product(200, 1_000_000, 10, 0.01, 40, memory_limit=0.5)
    yield from against_one_product(500, 2000, 200, 0.2, 300)
    yield growth("p from 20,000 to 200,000 (n = 200)", (200, 20_000, 10), (200, 200_000, 10))
    yield growth("n from 2,000 to 20,000 (p = 2,000)", (2000, 2000, 10), (20_000, 2000, 10))
    yield growth("n from 20,000 to 200,000 (p = 200)", (20_000, 200, 10), (200_000, 200, 10))
    yield start_up("import gengm", "import gengm", 0.3)
    if QUICK:
        return
    yield start_up("first solve", SMALL + "gengm.solve(gengm.Problem(Z[:, 3:], Z[:, :3]))", 2)
    yield start_up("first GenGM fit", SMALL + "gengm.GenGM().fit(Z[:, 3:], Z[:, :3])", 2)
    yield start_up("import scikit-learn and numba alone", "import sklearn, numba")
    yield from first_runs()
