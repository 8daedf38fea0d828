"""Can the default fits be believed? Prints the figures of docs/estimators.md.

Every run is seeded. Name sections to run only those, as in ``measure_defaults.py noise missing``.
With ``--data FOLDER``, intervals are also measured on each ``.npz`` there that holds X and Y.
"""

import argparse
from pathlib import Path

import numpy as np

import gengm
from gengm.structures import genetic_map

SEARCHES = gengm.GenGMCV, gengm.GenGMIC
ORDERED = ("corn", "mash_nir", "mice")  # The sets whose columns are in a meaningful order.


def markers(rng, n, chromosomes=10, each=10, spacing=8.0):
    """A backcross, coded ±1, and its map."""
    flips = rng.random((n, chromosomes, each)) < (1 - np.exp(-spacing / 50)) / 2
    flips[:, :, 0] = rng.random((n, chromosomes)) < 0.5
    X = 1.0 - 2 * (flips.cumsum(axis=2) % 2).reshape(n, -1)
    loci = np.repeat(range(chromosomes), each), np.tile(spacing * np.arange(each), chromosomes)
    return X, genetic_map(*loci)


def generators(runs):
    return map(np.random.default_rng, range(max(runs, 1)))


def noise(options):
    laws = {
        "n = 200, one Gaussian response": lambda rng: rng.standard_normal(200),
        "n = 20, one Gaussian response": lambda rng: rng.standard_normal(20),
        "n = 50, one skewed response": lambda rng: rng.exponential(size=50),
        "n = 100, three correlated responses": lambda rng: (
            rng.standard_normal((100, 3)) + rng.standard_normal((100, 1))
        ),
        "n = 50, eight skewed responses that share two factors": lambda rng: np.exp(
            (rng.standard_normal((50, 8)) + rng.standard_normal((50, 2)) @ rng.normal(size=(2, 8)))
            / 2
        ),
    }
    for name, law in laws.items():
        linked = np.zeros(2, dtype=int)
        for rng in generators(options.runs):
            y = law(rng)
            X, L = markers(rng, len(y))
            linked += [search(L).fit(X, y).direct_links_.any() for search in SEARCHES]
        yield f"Noise, {name}: runs with a link, CV and IC", f"{linked} of {options.runs}"


def correlation(options):
    found, leading = [], []
    for rng in generators(options.runs // 5):
        X, L = markers(rng, 200)
        first = 0.5 * X[:, 25] + rng.standard_normal(200)
        Y = np.c_[first, first + 0.7 * rng.standard_normal(200)]
        R = (model := gengm.GenGMCV(L).fit(X, Y)).covariance_
        leading.append(not model.separate_ and list(model.links().response[:1]) == [0])
        found.append(R[0, 1] / np.sqrt(R[0, 0] * R[1, 1]))
    yield "A residual correlation of 0.82, CV", f"{min(found):.2f} to {max(found):.2f}"
    yield (
        "Joint fits whose strongest link is to the first response",
        f"{sum(leading)} of {len(found)}",
    )


def short_list(options):
    counts = []
    root = np.linalg.cholesky(0.95 ** np.abs(np.subtract.outer(range(100), range(100))))
    for rng in generators(options.runs // 5):
        X, B = rng.standard_normal((100, 100)) @ root.T, np.zeros((100, 3))
        B[rng.choice(100, 9, replace=False), np.arange(9) % 3] = 1
        counts.append(len(gengm.GenGMIC().fit(X, X @ B + rng.standard_normal((100, 3))).links()))
    yield "Links of 300 for nine coefficients, AR(0.95), IC", f"{min(counts)} to {max(counts)}"


def missing(options):
    errors = []
    for rng in generators(options.runs // 10):
        X, B = rng.standard_normal((100, 20)), np.zeros((20, 4))
        B[:5] = rng.standard_normal((5, 4))
        Y = X @ B + rng.standard_normal((100, 1)) + 0.5 * rng.standard_normal((100, 4))
        Y[rng.random(Y.shape) < 0.3] = np.nan
        whole = ~np.isnan(Y).any(axis=1)
        tables = (X, Y), (X[whole], Y[whole]), (X, np.where(np.isnan(Y), np.nanmean(Y, 0), Y))
        errors.append([((gengm.GenGMCV().fit(*t).coef_.T - B) ** 2).sum() for t in tables])
    work = "30% missing: squared error of B by EM, dropping rows and filling in means"
    yield work, np.mean(errors, axis=0).round(2)


def covered(model, X, Y):
    lower, upper = model.predict_interval(X, 0.9)
    return ((lower <= Y) & (upper >= Y)).ravel()


def intervals(options):
    hits = []
    for seed in range(max(options.runs // 5, 1)):
        made = gengm.datasets.make_spectra(21, 80, n_test=100, seed=seed)
        model = gengm.GenGMCV(made.structure).fit(made.X, made.Y)
        hits.append(covered(model, made.X_test, made.Y_test))
    yield "Coverage of 90% intervals, 21 simulated spectra", f"{np.mean(hits):.1%}"
    pooled = []
    for path in sorted(options.data.glob("*.npz")) if options.data else []:
        with np.load(path) as arrays:
            if "Y" not in arrays:
                continue
            X, Y = arrays["X"], arrays["Y"]
        L = gengm.structures.differences(X.shape[1]) if path.stem in ORDERED else None
        test = np.arange(len(X)) % 4 == 0
        pooled.append(covered(gengm.GenGMCV(L).fit(X[~test], Y[~test]), X[test], Y[test]))
        yield f"The same on {path.stem}", f"{pooled[-1].mean():.1%}"
    if pooled:
        yield "The same on those sets, pooled", f"{np.concatenate(pooled).mean():.1%}"


if __name__ == "__main__":
    sections = {f.__name__: f for f in (noise, correlation, short_list, missing, intervals)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(sections))
    parser.add_argument("--runs", type=int, default=100, help="runs of each kind of noise")
    parser.add_argument("--data", type=Path, metavar="FOLDER")
    parser.add_argument("--quick", action="store_true", help="only check that it runs")
    options = parser.parse_args()
    options.runs = 1 if options.quick else options.runs
    for section in options.sections or sections:
        for work, measured in sections[section](options):
            print(f"| {work} | {measured} |", flush=True)
