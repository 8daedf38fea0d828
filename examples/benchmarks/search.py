"""How fast and how good is the tuned fit, against cv.glmnet and adelie?

``--real FOLDER`` holds the data sets and ``peers.csv``. adelie needs another NumPy than ours, so
``--adelie PYTHON`` names an interpreter that has it. ``--sets a,b`` keeps only those sets.
Every program gets five folds and one thread, and is timed after a warm-up.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from measure import QUICK, peak_bytes, row, timed
from scipy.stats import gmean

import gengm
from gengm._support.errors import Refusal

ORDERED = ("corn", "mash_nir", "mice")  # The sets whose columns are in a meaningful order.
PEERS = ["ridge", "pls", "lasso", "multitask"]
ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
# Both programs read the file of X and Y, their sizes, the penalty and a depth, and print their
# seconds. At the depth "enough", a path whose last penalty is its best is lengthened, at most
# to a thousandth, and only the last attempt is timed.
GLMNET = """
arguments <- commandArgs(TRUE); size <- as.numeric(arguments[2:4]); n <- size[1]; p <- size[2]
cells <- matrix(readBin(arguments[1], "double", n * (p + size[3])), n, byrow = TRUE)
X <- cells[, 1:p]; Y <- cells[, -(1:p), drop = FALSE]
seconds <- function(X, y, family, ...) {
  set.seed(0); start <- Sys.time()
  tuned <- glmnet::cv.glmnet(X, y, family = family, nfolds = 5, ...)
  ratio <- min(tuned$lambda) / max(tuned$lambda)
  short <- arguments[6] == "enough" && tuned$lambda.min == min(tuned$lambda) && ratio > 0.002
  if (short && !...length()) seconds(X, y, family, lambda.min.ratio = 0.001)
  else as.numeric(Sys.time() - start, units = "secs")
}
tune <- function(X) {
  if (arguments[5] == "Group") seconds(X, Y, "mgaussian")
  else sum(apply(Y, 2, function(y) seconds(X, y, "gaussian")))
}
invisible(tune(X[, 1:3])); cat(tune(X))
"""
ADELIE = """
import sys, time, adelie, numpy as np
n, p, q = map(int, sys.argv[2:5])
cells = np.fromfile(sys.argv[1]).reshape(n, p + q)
X, Y = np.asfortranarray(cells[:, :p]), np.ascontiguousarray(cells[:, p:])
families = (
    [adelie.glm.multigaussian(Y)] if sys.argv[5] == "Group"
    else [adelie.glm.gaussian(y.copy()) for y in Y.T]
)
def seconds(X, family, ratio=0.1):
    start = time.perf_counter()
    tuned = adelie.cv_grpnet(X, family, min_ratio=ratio, n_folds=5, seed=0, progress_bar=False)
    if sys.argv[6] == "enough" and tuned.best_idx == len(tuned.lmdas) - 1 and ratio > 0.002:
        return seconds(X, family, ratio / 10)
    tuned.fit(X, family, progress_bar=False)
    return time.perf_counter() - start
seconds(X[:, :3], families[0])
print(sum(seconds(X, family) for family in families))
"""


@cache
def options():
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    beside = Path(__file__).resolve().parents[3] / "shared" / "real"
    parser.add_argument("--real", type=Path, default=beside)
    parser.add_argument("--adelie")
    parser.add_argument("--sets", type=lambda names: names.split(","))
    return parser.parse_known_args()[0]


@cache
def commands():
    """The peers that can run here."""
    found, check = {}, ["Rscript", "-e", "library(glmnet)"]
    if shutil.which("Rscript") and not subprocess.run(check, capture_output=True).returncode:
        found["cv.glmnet"] = ["Rscript", "-e", GLMNET]
    if options().adelie:
        found["adelie"] = [options().adelie, "-c", ADELIE]
    return found


def peer_seconds(name, X, Y, penalty, depth="default"):
    """The time of one peer, on standardised columns."""
    varying = X[:, X.std(axis=0) > 0]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "rows")
        np.hstack([standardised(varying), Y]).tofile(file)
        command = [*commands()[name], *map(str, (file, *varying.shape, Y.shape[1], penalty, depth))]
        done = subprocess.run(command, env=ONE_THREAD, check=True, capture_output=True, text=True)
    return float(done.stdout.split()[-1])


def standardised(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


def our_seconds(model, X, Y):
    return timed(lambda: model.fit(X, Y), 1, warm_up=False)[0]


def split(name, k):
    """The structure, and the training and test rows of split k."""
    with np.load(options().real / f"{name}.npz") as arrays:
        X, Y = arrays["X"].astype(float), standardised(arrays["Y"].astype(float))
    if QUICK:
        X, Y = X[:40, :12], Y[:40, :2]
    test = np.arange(len(X)) % 4 == k
    L = gengm.structures.differences(X.shape[1]) if name in ORDERED else None
    return L, X[~test], Y[~test], X[test], Y[test]


def summary(work, ratios, mean, worst):
    """The row of a geometric mean and a worst case; a limit of ``None`` is no target."""
    name = max(ratios, key=ratios.get)
    measured = f"{gmean([*ratios.values()]):.3f}; at most {ratios[name]:.3f}, on {name}"
    met = gmean([*ratios.values()]) <= mean and ratios[name] <= (worst or np.inf)
    return row(work, measured, f"≤ {mean}" + (f"; at most {worst}" if worst else ""), met)


def default_rows(names, peers):
    """The error is a mean over four splits and four seeds, and the time is that of the first."""
    times, errors = {}, {}
    for name in names:
        ours = []
        for k, seed in product(range(1 if QUICK else 4), repeat=2):
            L, X, Y, X_test, Y_test = split(name, k)
            seconds = our_seconds(model := gengm.GenGMCV(L, random_state=seed), X, Y)
            ours.append(np.mean((model.predict(X_test) - Y_test) ** 2))
            if k == seed == 0:
                theirs = {peer: peer_seconds(peer, X, Y, "Group", "enough") for peer in commands()}
                said = "".join(f", {peer} {time:.2f} s" for peer, time in theirs.items())
                measured = f"{seconds:.2f} s for {len(model.results_)} settings{said}"
                if "adelie" in theirs:
                    times[name] = seconds / theirs["adelie"]
        errors[name] = np.mean(ours) / peers.loc[name, PEERS].mean().min()
        target, met = ("≤ 1.02", errors[name] <= 1.02) if name == "atp1d" else ("", None)
        yield row(f"GenGMCV on {name}", f"{measured}; error ratio {errors[name]:.3f}", target, met)
    yield summary("GenGMCV's test error over the best peer's", errors, 1.005, None)
    if times:
        yield summary("GenGMCV's time over adelie's on lengthened paths", times, 1.0, None)


def lasso_rows(names):
    """One penalty to tune, against the faster peer on its default path."""
    kinds = [
        ("one response", "L1", 1),
        ("all responses", "L1", None),
        ("all responses", "Group", None),
    ]
    for which, penalty, q in kinds:
        model = gengm.GenGMCV(lams=0, etas=0, links_penalty=getattr(gengm.penalties, penalty)())
        ratios = {}
        for name in names:
            _, X, Y, _, _ = split(name, 0)
            work = f"{penalty} search on {which} of {name}"
            try:
                ours = timed(partial(model.fit, X, Y[:, :q]), 3 if q else 1, warm_up=not ratios)[0]
            except Refusal as refusal:
                yield row(work, f"refused: {refusal}", "", None)
                continue
            theirs = min(peer_seconds(peer, X, Y[:, :q], penalty) for peer in commands())
            ratios[name] = ours / theirs
            yield row(work, f"{ours:.3f} s, against {theirs:.3f} s", "", None)
        if ratios:
            work = f"{penalty} search on {which} at λ = η = 0, time over the faster peer's"
            yield summary(work, ratios, 0.5, None)


def variant_rows():
    """Searches under other settings, against the default search on the same data."""
    runs = gengm.datasets.make_runs(*((30, 20, 2) if QUICK else (200, 1000, 5)))
    spectra = gengm.datasets.make_spectra(*((20, 20) if QUICK else (40, 256)))
    both = {"links_penalty": gengm.penalties.L1() + gengm.penalties.Group()}
    cases = {
        "betas=1.5 at p = 1,000": (runs.structure, runs.X, runs.Y, {"betas": 1.5}),
        "L1() + Group() on simulated spectra": (spectra.structure, spectra.X, spectra.Y, both),
    }
    for name in () if QUICK else ("corn", "mash_nir"):
        if (options().real / f"{name}.npz").exists():
            cases[f"L1() + Group() on {name}"] = (*split(name, 0)[:3], both)
    for work, (L, X, Y, settings) in cases.items():
        plain, other = (
            timed(partial(gengm.GenGMCV(L, **s).fit, X, Y), 1)[0] for s in ({}, settings)
        )
        measured = f"{other:.2f} s, {other / plain:.1f}× the default search"
        yield row(work, measured, "≤ 5×", other <= 5 * plain)


def simulated(n, p, q, rho, seed=0):
    """AR(rho) columns, and responses with five of them each and correlated noise."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    for j in range(1, p):
        X[:, j] = rho * X[:, j - 1] + np.sqrt(1 - rho**2) * X[:, j]
    B = np.zeros((p, q))
    B[rng.integers(p, size=(5, q)), np.arange(q)] = rng.choice([-0.5, 0.5], (5, q))
    return X, B, rng.standard_normal((n, q)) + 0.5 * rng.standard_normal((n, 1))


def genotype_row():
    n, p, q = (40, 30, 2) if QUICK else (500, 5000, 20)
    latent, B, noise = simulated(n, p, q, 0.95)
    X = np.digitize(latent, [-0.67, 0.67]).astype(float)
    Y = standardised(X @ B + noise)
    work, ours = f"genotypes, n = {n}, p = {p}, q = {q}", our_seconds(gengm.GenGMCV(), X, Y)
    if "adelie" not in commands():
        return row(work, f"{ours:.1f} s; --adelie names the peer", "≤ adelie's time", None)
    theirs = peer_seconds("adelie", X, Y, "Group")
    return row(work, f"{ours:.1f} s, against {theirs:.1f} s", "≤ adelie's time", ours <= theirs)


def response_row(search):
    size, counts, costs = (20, (2, 3), []) if QUICK else (100, (10, 100), [])
    for q in counts:
        X, B, noise = simulated(size, size, q, 0.95)
        Y = X @ B + noise
        costs.append((our_seconds(search(), X, Y), peak_bytes(lambda X=X, Y=Y: search().fit(X, Y))))
    time, memory = np.divide(costs[1], costs[0])
    measured = f"{time:.1f}× the time ({costs[1][0]:.1f} s), {memory:.1f}× the memory"
    work = f"{search.__name__}, n = p = {size}, from q = {counts[0]} to {counts[1]}"
    return row(work, measured, "≤ 20×", max(time, memory) <= 20)


def rows():
    X, B, noise = simulated(40, 20 if QUICK else 300, 3, 0.95)
    gengm.GenGMCV().fit(X, X @ B + noise)  # Loads the kernels.
    if (table := options().real / "peers.csv").exists():
        peers = pd.read_csv(table, index_col="name")
        names = (options().sets or list(peers.index.unique()))[: 1 if QUICK else None]
        yield from default_rows(names, peers)
        if commands():
            yield from lasso_rows(names)
    else:
        yield row("the search on real data", "skipped: name their folder with --real", "", None)
    yield from variant_rows()
    yield genotype_row()
    yield from map(response_row, (gengm.GenGMCV, gengm.GenGMIC))
