"""How often does `gengm.discover` find what is there, and what is not?

    python examples/measure_findings.py [--runs 500] [--only noise,chain] [FILE ...]

Responses are simulated on the real markers of each FILE. That is the word brassica, the default; a
cross in R/qtl's CSV format; or an .npz file with markers X, traits Y and perhaps their chromosome
and position. --quick takes one run on simulated markers, and needs no data.
"""

import argparse
import warnings
from collections import Counter
from pathlib import Path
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


def markers(X, structure, traits=None):
    X = np.asarray(X, dtype=float)
    X = X - X.mean(axis=0)
    spread = X.std(axis=0)
    X /= np.where(spread > 0, spread, 1)
    return SimpleNamespace(X=X, L=structure, varying=np.flatnonzero(spread), Y=traits)


def read(path):
    if path.name == "brassica":
        data = datasets.fetch_brassica()
        return markers(data.X, data.structure, data.Y)
    if path.suffix == ".csv":
        cross = gengm.files.read_cross(path)
        return markers(cross.X, cross.structure, cross.Y)
    with np.load(path) as saved:
        mapped = "chromosome" in saved
        L = structures.genetic_map(saved["chromosome"], saved["position"]) if mapped else None
        return markers(saved["X"], L, saved["Y"])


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
    """The true links that one call's findings hold, and its mistakes.

    A locus is false if no candidate has a link. A link is misplaced if its locus is true, but has
    no link to that response.
    """
    held, false, misplaced = np.zeros_like(truth), set(), 0
    for row in table.itertuples():
        candidates = list(row.candidates)
        held[row.response, candidates] = True
        if not truth[:, candidates].any():
            false.add(row.predictor)
        elif row.kind != "shared":
            misplaced += not truth[row.response, candidates].any()
    held &= truth
    return Counter(
        calls=1,
        links=truth.sum(),
        held=held.sum(),
        responses_held=held.any(axis=1).sum(),
        false_calls=bool(false),
        misplaced_calls=bool(misplaced),
    )


def rates(tally):
    return (
        f"power {tally['held'] / tally['links']:.3f}; a false locus in "
        f"{tally['false_calls'] / tally['calls']:.1%} of calls, and a misplaced link in "
        f"{tally['misplaced_calls'] / tally['calls']:.1%}"
    )


def scan(rng, X, Y):
    """Each marker's LOD for each trait alone, (q, p), and a permutation threshold for them all."""
    Y = (Y - Y.mean(axis=0)) / Y.std(axis=0)

    def lods(Y):
        return -len(Y) / 2 * np.log10(1 - (Y.T @ X / len(Y)) ** 2)

    largest = [lods(rng.permutation(Y)).max() for _ in range(1000)]
    return lods(Y), np.quantile(largest, 1 - LEVEL)


def generators(runs, *study):
    return (np.random.default_rng([run, *"".join(map(str, study)).encode()]) for run in range(runs))


def find(rng, data, Y, **options):
    return gengm.discover(data.X, Y, data.L, level=LEVEL, random_state=rng, **options)


def noise(data, runs):
    cases = [(q, kind, 0) for q in (1, 3) for kind in NOISES] + [(3, "Gaussian", 0.3)]
    shares = []
    for q, kind, missing in cases:
        hits = [
            len(find(rng, data, blank(rng, errors(rng, len(data.X), q, kind), missing))) > 0
            for rng in generators(runs, "noise", q, kind, missing)
        ]
        shares.append(np.mean(hits))
        yield f"q = {q}, {kind}, {missing:.0%} missing: a finding in {shares[-1]:.1%} of calls"
    yield f"all seven: a finding in {np.mean(shares):.1%} of calls"


def links(data, runs):
    cases = [(size, "Gaussian", 0) for size in SIZES]
    for size, kind, missing in [*cases, (0.6, "t with 2 df", 0), (0.6, "Gaussian", 0.3)]:
        tally = Counter()
        for rng in generators(runs, "links", size, kind, missing):
            Y, truth = linked(rng, data, 3, size, kind)
            tally += judge(find(rng, data, blank(rng, Y, missing)), truth)
        yield f"q = 3, size {size}, {kind}, {missing:.0%} missing: {rates(tally)}"


def power(data, runs):
    """A scan is credited with every link within 3 LOD of a chromosome's peak that passes."""
    chromosomes = structures.map_of(data.L)[0]
    for size in SIZES:
        tally, scanned = Counter(), 0
        for rng in generators(runs, "power", size):
            Y, truth = linked(rng, data, 1, size)
            tally += judge(find(rng, data, Y), truth)
            (lods,), threshold = scan(rng, data.X, Y)
            for on in (chromosomes == name for name in set(chromosomes[lods > threshold])):
                scanned += np.sum(truth[0] & on & (lods >= lods[on].max() - 3))
        yield f"q = 1, size {size}: {rates(tally)}; a scan's power {scanned / (2 * runs):.3f}"


def chain(data, runs):
    """A marker acts on y1, and on y2 only through y1."""
    for kind, missing in [("Gaussian", 0), ("log-normal", 0), ("Gaussian", 0.3)]:
        tally = Counter()
        for rng in generators(runs, "chain", kind, missing):
            first, second = NOISES[kind](rng, (2, len(data.X)))
            truth = np.zeros((2, data.X.shape[1]), bool)
            truth[0, rng.choice(data.varying)] = True
            first = first + data.X @ truth[0]
            Y = blank(rng, np.column_stack([first, first + second]), missing)
            tally += judge(find(rng, data, Y), truth)
        yield f"{kind}, {missing:.0%} missing: {rates(tally)}"


def polygenic(data, runs):
    """All markers together give each trait a share of its variance, and one has a link too."""
    (n, p), size = data.X.shape, 9 / len(data.X) ** 0.5
    for shares in [0.5], [0.0, 0.3, 0.7]:
        tallies = {"auto": Counter(), None: Counter()}
        for rng in generators(runs, "polygenic", shares):
            q, truth = len(shares), np.zeros((len(shares), p), bool)
            truth[range(q), rng.choice(data.varying, q, replace=False)] = True
            background = data.X @ rng.standard_normal((p, q))
            Y = background / background.std(axis=0) * np.sqrt(shares) + size * data.X @ truth.T
            Y += rng.standard_normal((n, q)) * np.sqrt(np.subtract(1, shares))
            for kinship, tally in tallies.items():
                if kinship or tally["calls"] < 20:  # Without it, calls are slow and all fail.
                    tally += judge(find(rng, data, Y, kinship=kinship), truth)
        for kinship, tally in tallies.items():
            yield f"shares {shares}, size {size:.2f}, kinship={kinship}: {rates(tally)}"


def unrelated(data, runs):
    """What the default costs in a simple cross, also where its markers' order is lost."""
    order = np.random.default_rng(0).permutation(data.X.shape[1])
    for label, each in {"mapped": data, "shuffled": markers(data.X[:, order], None)}.items():
        tallies = {"auto": Counter(), None: Counter()}
        for rng in generators(runs, "unrelated"):
            Y, truth = linked(rng, each, 1, 0.5)
            for kinship, tally in tallies.items():
                tally += judge(find(0, each, Y, kinship=kinship), truth)
        for kinship, tally in tallies.items():
            yield f"{label}, kinship={kinship}: {rates(tally)}"


def peaks(data, runs):
    """The real traits. A peak passes the scan, and beats every marker correlated with it by 0.4."""
    Y = np.asarray(data.Y, dtype=float)
    lods, threshold = scan(np.random.default_rng(0), data.X, Y)
    near = np.abs(data.X.T @ data.X / len(Y)) >= 0.4
    found = [j for i, j in np.argwhere(lods > threshold) if lods[i, j] >= lods[i, near[j]].max()]
    table = find(0, data, Y)
    held = sum(any(j in candidates for candidates in table.candidates) for j in found)
    yield f"{held} of a scan's {len(found)} peaks lie in the {table.predictor.nunique()} loci"


def scenario(runs):
    for label in ("with its structure", "without"):
        tally = Counter()
        for rng in generators(runs, "scenario"):
            data = datasets.make_scenario(2, n_test=0, seed=rng)
            L = None if label == "without" else data.structure
            table = gengm.discover(data.X, data.Y, L, level=LEVEL, random_state=rng)
            tally += judge(table, data.direct_links != 0)
        yield f"{label}: {tally['responses_held'] / (3 * runs):.1%} of runs found; {rates(tally)}"


def contrast(data, runs):
    """One response follows the difference of two predictors, which may be nearly collinear."""
    n, p = data.X.shape
    for reach, spread in (len(data.varying), 0.3), (12, 0.3), (12, 0.01):
        tally = Counter()
        for rng in generators(runs, "contrast"):
            first = rng.integers(len(data.varying) - reach + 1)
            pair = rng.choice(data.varying[first : first + reach], 2, replace=False)
            truth = np.isin(np.arange(p), pair)[None]
            difference = data.X[:, pair] @ [[1], [-1]]
            y = difference / (difference.std() or 1) + spread * rng.standard_normal((n, 1))
            tally += judge(find(rng, data, y), truth)
        yield f"two of {reach} adjacent predictors, in noise of {spread}: {rates(tally)}"


def spectra(runs):
    data = markers(datasets.make_spectra(60, 100, n_test=0).X, structures.differences(100))
    hits = [len(find(rng, data, errors(rng, 60, 3))) > 0 for rng in generators(runs, "spectra")]
    yield f"q = 3, Gaussian noise: a finding in {np.mean(hits):.1%} of calls"


def main():
    on_markers, alone = (
        (noise, links, power, chain, polygenic, unrelated, peaks, contrast),
        (scenario, spectra),
    )
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE", default=[Path("brassica")])
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--only", default=",".join(s.__name__ for s in on_markers + alone))
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # Heavy tails make single rows decisive.
    runs, only = (1 if options.quick else options.runs), options.only.split(",")

    sets = {} if options.quick else {path.stem: read(path) for path in options.files}
    sets = sets or {"simulated": simulated_markers()}
    for study in (study for study in on_markers if study.__name__ in only):
        for name, data in sets.items():
            unfit = (study is peaks and data.Y is None) or (study is power and data.L is None)
            for line in () if unfit else study(data, runs):
                print(f"{study.__name__}, {name}, {line}", flush=True)
    for study in (study for study in alone if study.__name__ in only):
        for line in study(runs):
            print(f"{study.__name__}, {line}", flush=True)


if __name__ == "__main__":
    main()
