"""How often does `gengm.discover` find what is there, and what is not?

    python examples/measure_findings.py [--runs 500] [--hyper hyper.csv] [--only noise,chain]

Responses are simulated on real markers: Brassica's, and those of R/qtl's cross hyper if its file
is given. --quick takes a few runs on simulated markers, and needs no data.
"""

import argparse
import time
import warnings
from types import SimpleNamespace

import numpy as np

import gengm
from gengm import datasets, structures

LEVEL = 0.05
NOISES = {
    "Gaussian": lambda rng, shape: rng.standard_normal(shape),
    "log-normal": lambda rng, shape: rng.lognormal(size=shape),
    "t with 2 df": lambda rng, shape: rng.standard_t(2, shape),
}
SIZES = (0.3, 0.4, 0.6)


def markers(X, structure):
    X = np.asarray(X, dtype=float)
    X = X - X.mean(axis=0)
    spread = X.std(axis=0)
    return SimpleNamespace(
        X=X / np.where(spread > 0, spread, 1), L=structure, varying=np.flatnonzero(spread)
    )


def simulated_markers():
    flips = np.random.default_rng(0).choice([1, -1], (100, 4, 10), p=[0.91, 0.09])
    flips[:, :, 0] = np.random.default_rng(1).choice([1, -1], (100, 4))
    L = structures.genetic_map(np.repeat(range(4), 10), np.tile(10 * np.arange(10), 4))
    return markers(flips.cumprod(axis=2).reshape(100, 40), L)


def covariance(q):
    return 0.5 ** np.abs(np.subtract.outer(range(q), range(q)))


def errors(rng, n, q, noise="Gaussian"):
    return NOISES[noise](rng, (n, q)) @ np.linalg.cholesky(covariance(q)).T


def linked(rng, data, q, size, noise="Gaussian"):
    """Two links for each response; one SD of a marker moves it by `size` conditional SDs."""
    T, R = np.zeros((q, data.X.shape[1])), covariance(q)
    for row, diagonal in zip(T, np.linalg.inv(R).diagonal(), strict=True):
        at = rng.choice(data.varying, 2, replace=False)
        row[at] = size * diagonal**0.5 * rng.choice([-1, 1], 2)
    return errors(rng, len(data.X), q, noise) - data.X @ T.T @ R, T != 0


def blank(rng, Y, share):
    return np.where(rng.random(Y.shape) < share, np.nan, Y)


def judge(table, truth):
    """The true links that some finding holds, and the number of findings that hold none."""
    held, false = np.zeros_like(truth), 0
    for i, candidates in zip(table.response, map(list, table.candidates), strict=True):
        held[i, candidates] = True
        false += not truth[i, candidates].any()
    return held & truth, false


def scan(rng, data, y):
    """A single-marker scan with a permutation threshold, as R/qtl's scanone and lodint.

    It returns the markers that pass, and those within 3 LOD of a chromosome's peak that passes.
    """
    y = (y - y.mean()) / y.std()
    traits = np.vstack([y, rng.permuted(np.tile(y, (1999, 1)), axis=1)])
    lods = -len(y) / 2 * np.log10(1 - (traits @ data.X / len(y)) ** 2)
    passes = lods[0] > np.sort(lods[1:].max(axis=1))[-round(LEVEL * len(lods))]
    chromosomes, near = structures.map_of(data.L)[0], np.zeros_like(passes)
    for on in (chromosomes == name for name in set(chromosomes[passes])):
        near |= on & (lods[0] >= lods[0, on].max() - 3)
    return passes, near


def generators(runs, *study):
    return (np.random.default_rng([run, *"".join(map(str, study)).encode()]) for run in range(runs))


def find(rng, data, Y):
    return gengm.discover(data.X, Y, data.L, level=LEVEL, random_state=rng)


def noise(data, runs):
    cases = [(q, kind, 0) for q in (1, 3) for kind in NOISES] + [(3, "Gaussian", 0.3)]
    for q, kind, missing in cases:
        hits = [
            len(find(rng, data, blank(rng, errors(rng, len(data.X), q, kind), missing))) > 0
            for rng in generators(runs, "noise", q, kind, missing)
        ]
        yield f"q = {q}, {kind}, {missing:.0%} missing: a finding in {np.mean(hits):.1%} of runs"


def links(data, runs):
    cases = [(size, "Gaussian", 0) for size in SIZES]
    for size, kind, missing in [*cases, (0.6, "t with 2 df", 0), (0.6, "Gaussian", 0.3)]:
        found = false = total = 0
        for rng in generators(runs, "links", size, kind, missing):
            Y, truth = linked(rng, data, 3, size, kind)
            table = find(rng, data, blank(rng, Y, missing))
            held, wrong = judge(table, truth)
            found, false, total = found + held.sum(), false + wrong, total + len(table)
        yield (
            f"q = 3, size {size}, {kind}, {missing:.0%} missing: power {found / (6 * runs):.3f}; "
            f"{false / max(total, 1):.1%} of {total} findings false"
        )


def power(data, runs):
    for size in SIZES:
        found, false, total = np.zeros(3), 0, 0
        for rng in generators(runs, "power", size):
            Y, truth = linked(rng, data, 1, size)
            table = find(rng, data, Y)
            held, wrong = judge(table, truth)
            found += [(mask & truth).sum() for mask in (held, *scan(rng, data, Y[:, 0]))]
            false, total = false + wrong, total + len(table)
        ours, passing, near = found / (2 * runs)
        yield (
            f"q = 1, size {size}: power {ours:.3f}; a scan has {passing:.3f} at the marker and "
            f"{near:.3f} by its intervals; {false / max(total, 1):.1%} of {total} findings false"
        )


def chain(data, runs):
    for kind, missing in [("Gaussian", 0), ("log-normal", 0), ("Gaussian", 0.3)]:
        hits = np.zeros(2)
        for rng in generators(runs, "chain", kind, missing):
            first, second = NOISES[kind](rng, (2, len(data.X)))
            first = first + data.X[:, rng.choice(data.varying)]
            table = find(rng, data, blank(rng, np.column_stack([first, first + second]), missing))
            hits += np.isin([0, 1], table.response) / runs
        yield f"{kind}, {missing:.0%} missing: y1 linked in {hits[0]:.1%}, y2 in {hits[1]:.1%}"


def scenario(runs):
    for label in ("with its structure", "without"):
        found = false = total = 0
        for rng in generators(runs, "scenario"):
            data = datasets.make_scenario(2, n_test=0, seed=rng)
            L = None if label == "without" else data.structure
            table = gengm.discover(data.X, data.Y, L, level=LEVEL, random_state=rng)
            held, wrong = judge(table, data.direct_links != 0)
            found, false, total = found + held.any(axis=1).sum(), false + wrong, total + len(table)
        yield (
            f"{label}: {found / (3 * runs):.1%} of the runs of links found; "
            f"{false / max(total, 1):.1%} of {total} findings false"
        )


def spectra(runs):
    X = datasets.make_spectra(60, 100, n_test=0).X
    data = markers(X, structures.differences(100))
    hits = [len(find(rng, data, errors(rng, 60, 3))) > 0 for rng in generators(runs, "spectra")]
    return f"q = 3, Gaussian: a finding in {np.mean(hits):.1%} of runs"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--hyper", help="R/qtl's cross hyper, as write.cross saves it in CSV")
    parser.add_argument("--only", default="noise,links,power,chain,spectra,scenario,time")
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "The other responses")  # Heavy tails can make them so.
    runs, only = (2 if options.quick else options.runs), options.only.split(",")

    if options.quick:
        sets = {"simulated": simulated_markers()}
    else:
        brassica = datasets.fetch_brassica()
        sets = {"Brassica": markers(brassica.X, brassica.structure)}
    if options.hyper:
        cross = gengm.files.read_cross(options.hyper)
        sets["hyper"] = markers(cross.X, cross.structure)
    for study in (noise, links, power, chain):
        for name, data in sets.items():
            for line in study(data, runs) if study.__name__ in only else ():
                print(f"{study.__name__}, {name}, {line}", flush=True)
    if "spectra" in only:
        print(f"noise, simulated spectra, {spectra(runs)}", flush=True)
    for line in scenario(runs) if "scenario" in only else ():
        print(f"scenario 2, {line}", flush=True)
    if "time" in only and not options.quick:
        for _ in range(2):  # The first call loads the compiled kernels.
            start = time.perf_counter()
            table = gengm.discover(brassica.X, brassica.Y, brassica.structure)
        print(f"Brassica's traits: {len(table)} findings in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
