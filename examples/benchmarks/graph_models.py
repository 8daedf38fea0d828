"""How fast are the latent and the joint graphical lasso, beside GGLasso?

    python graph_models.py [--gglasso PATH] [--real FOLDER] [--quick]

Each of gengm's times is that of a whole fit to the rows, with a certificate of a gap below GAP.
GGLasso starts from the correlations, runs at the loosest tolerance that leaves an excess below
GAP, and proves nothing. PATH is the Python that has it.
"""

import argparse
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from measure import QUICK, row, timed
from search import ONE_THREAD, options
from threadpoolctl import threadpool_limits
from workflows import hidden

from gengm import graphs

GAP = 1e-6
OPTIONS = argparse.ArgumentParser(allow_abbrev=False)
OPTIONS.add_argument("--gglasso", metavar="PATH")
GGLASSO = OPTIONS.parse_known_args()[0].gglasso
# Arguments: the file of the correlations, the model, its two penalties, and the objective to reach.
PEER = """
import contextlib, io, sys, time, numpy as np
from gglasso.solver.admm_solver import ADMM_MGL
from gglasso.solver.single_admm_solver import ADMM_SGL
S, kind, (a, b, goal) = np.load(sys.argv[1]), sys.argv[2], map(float, sys.argv[3:])
eye = np.eye(S.shape[1])
def solve(tol, rounds=5000):
    start, how = time.perf_counter(), dict(tol=tol / len(eye), rtol=tol, max_iter=rounds)
    with contextlib.redirect_stdout(io.StringIO()):
        if kind == "latent":
            found = ADMM_SGL(S[0], a, eye, latent=True, mu1=b, **how)[0]
        else:
            name = "GGL" if kind == "group" else "FGL"
            found = ADMM_MGL(S, a, b, name, np.array([eye] * len(S)), **how)[0]
    seconds, K, L = time.perf_counter() - start, found["Theta"].reshape(S.shape), found["L"]
    off, (sign, log_det) = K * (1 - eye), np.linalg.slogdet(K - L)
    tie = {"latent": L.trace(), "group": np.linalg.norm(off, axis=0)}
    tie["fused"] = abs(np.diff(off, axis=0))
    value = np.sum(S * (K - L)) - log_det.sum() + a * abs(off).sum() + b * tie[kind].sum()
    return seconds, value if (sign > 0).all() else np.inf
solve(1.0, 2)
for tol in 10 ** -np.arange(4, 10, 0.5):
    if (found := solve(tol))[1] <= goal:
        sys.exit(print(min([found[0], *(solve(tol)[0] for _ in range(2 * (found[0] < 5)))])))
print("inf")
"""


def columns(name, p):
    with np.load(options().real / f"{name}.npz") as z:
        X = np.diff(np.log(z["cents"] / 100), axis=0) if name == "stocks" else z["X"]
    return X[:, : 10 if QUICK else p].astype(float)


def fitted(kind, penalties, groups):
    with warnings.catch_warnings(action="ignore"):
        if kind == "latent":
            return graphs.LatentGraphicalLasso(*penalties, tol=GAP).fit(groups[0])
        by = np.repeat(range(len(groups)), len(groups[0]))
        return graphs.JointGraphicalLasso(*penalties, kind, tol=GAP).fit(np.vstack(groups), by)


def parted(X, count):
    """Consecutive groups of one size, since GGLasso weighs them alike."""
    return np.split(X[: len(X) // count * count], count)


def peer_row(name, X, kind):
    """GGLasso fuses only neighbours, which with two groups is the same model."""
    groups = parted(X, {"latent": 1, "group": 3, "fused": 2}[kind])
    penalties = 0.1, {"latent": 0.1 * X.shape[1] ** 0.5, "group": 0.1, "fused": 0.05}[kind]
    seconds, model = timed(lambda: fitted(kind, penalties, groups))
    least = 1 if kind == "latent" else 3
    work, target = f"{kind} graphical lasso, {X.shape[1]} of {name}", f"≥ {least}× GGLasso"
    if GGLASSO is None:
        return row(work, f"{seconds:.3f} s; name GGLasso's Python with --gglasso", target, None)
    with tempfile.TemporaryDirectory() as folder:
        np.save(file := Path(folder, "S.npy"), [np.corrcoef(rows.T) for rows in groups])
        arguments = map(str, (file, kind, *penalties, model.objective_ + GAP))
        theirs = float(subprocess.check_output([GGLASSO, "-c", PEER, *arguments], env=ONE_THREAD))
    measured = f"{theirs / seconds:.1f}×: {seconds:.3f} s against {theirs:.3f} s"
    return row(work, measured, target, model.converged_ and theirs >= least * seconds)


def search_row(X, kind):
    start = time.process_time()
    model = fitted(kind, (None, None), parted(X, 1 if kind == "latent" else 3))
    measured = f"{time.process_time() - start:.0f} s of CPU for {len(model.path_)} settings"
    work = f"default search of the {kind} graphical lasso, {X.shape[1]} stocks"
    return row(work, measured, "finishes", model.converged_)


def own_model_row(name, X):
    """The latent model in CVXPY, on about as many settings as the built-in search tries."""
    grid = {
        "alpha": np.geomspace(0.4, 0.04, 6),
        "gamma": np.geomspace(0.4, 0.04, 4) * X.shape[1] ** 0.5,
    }
    with warnings.catch_warnings(action="ignore"):
        own = timed(lambda: graphs.ModelGraph(hidden, grid, "K").fit(X), 1)[0]
    built_in = timed(lambda: fitted("latent", (None, None), [X]), 1)[0]
    work = f"ModelGraph of the latent model, {X.shape[1]} of {name}"
    measured = f"{own / built_in:.1f}×: {own:.2f} s against {built_in:.2f} s"
    return row(work, measured, "≤ 3× LatentGraphicalLasso", own <= 3 * built_in)


def rows():
    if not options().real.exists():
        yield row("latent and joint graphs", "skipped: name the real sets with --real", "", None)
        return
    kinds = "latent", "group", "fused"
    cases = ("stocks", 100), ("stocks", 300), ("breast_tcga", 200), ("stemcells", 200)
    for name, p in cases[: 1 if QUICK else None]:
        yield from (peer_row(name, columns(name, p), kind) for kind in kinds)
        if not QUICK:
            yield own_model_row(name, columns(name, 100 if name != "stocks" else p))
    yield from (search_row(columns("stocks", 452), kind) for kind in kinds[: 1 if QUICK else None])


if __name__ == "__main__":
    with threadpool_limits(1):
        for line in rows():
            print(*line.values(), sep=" | ", flush=True)
