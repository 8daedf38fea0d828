"""The search over penalties: a warm path in μ for each (λ, η, β), on grids drawn from the data."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gengm._support.arrays import Array
from gengm._support.errors import Refusal
from gengm._support.parallel import run_all
from gengm._support.threads import one_thread
from gengm.estimators.sample import Sample
from gengm.problem import Problem
from gengm.solvers.solution import Solution

# The default μ falls by this ratio, five steps to a decade, down to 1e-7·μ_max at most.
MU_RATIO = 10**-0.2
MU_STEPS = 36
# A default path ends after this many steps that add links and do not improve on its best score.
PATIENCE = 3
# Default λ, as shares of one that leaves Ωyy diagonal; the search starts from the first.
# Default η, as weights of L against Sxx.
LAM_SHARES = (0.1, 0.0, 0.01, 0.3, 1.0)
ETA_SHARES = (0.0, 0.001, 0.01, 0.1, 1.0, 10.0)
MAX_EXTENSIONS = 4


class Score(NamedTuple):
    """A loss, the least change in it that matters, and whether a path must end before it."""

    loss: float
    resolution: float
    saturated: bool = False


@dataclass(frozen=True, eq=False)
class Fold:
    """Rows to fit, a judge of each fit, and the fold's weight in the mean score."""

    sample: Sample
    judge: Callable[[Solution], Score]
    weight: float = 1.0


@dataclass(frozen=True)
class Grids:
    """The user's values of each penalty; ``None`` asks for the default."""

    mu: Any
    lam: Any
    eta: Any
    beta: Any


def search(whole: Problem, folds: Sequence[Fold], grids: Grids, n_jobs: int | None) -> pd.DataFrame:
    """Score settings on every fold, one row for each.

    Grids that the user gives are searched in full. The default λ is searched at the best η only,
    and then η again beside it: the best η depends little on λ, and the paths are costly.
    """
    default_mus = (whole.mu_max or 1.0) * MU_RATIO ** np.arange(MU_STEPS)
    mus = np.sort(_values(grids.mu, "mus", default_mus))[::-1]
    lams = _values(grids.lam, "lams", _default_lams(whole))
    etas = _values(grids.eta, "etas", _default_etas(whole))
    betas = _values(grids.beta, "betas", [1.0])
    for beta in betas:
        whole.replace(beta=beta)  # A bad value is the user's to hear of, not a fold's failure.

    paths: dict[tuple[float, float, float], list[dict[str, Any]]] = {}

    def explore(lams: Any, etas: Any) -> dict[str, Any]:
        """Walk the paths not yet walked, and return the best row so far."""
        wanted = [(lam, eta, b if eta else betas[0]) for lam, eta, b in product(lams, etas, betas)]
        new = [setting for setting in dict.fromkeys(wanted) if setting not in paths]
        tasks = [(folds, mus, *setting, grids.mu is None) for setting in new]
        paths.update(zip(new, run_all(_path, tasks, "Choosing penalties", n_jobs), strict=True))
        rows = [row for path in paths.values() for row in path]
        if not (scored := [row for row in rows if not np.isnan(row["score"])]):
            raise Refusal(rows[0]["status"])
        return min(scored, key=lambda row: row["score"])

    first, ladder = lams[:1] if grids.lam is None else lams, list(np.unique(etas))
    best = explore(first, etas)
    for _ in range(MAX_EXTENSIONS if grids.eta is None else 0):
        if 0 < best["eta"] == ladder[-1]:
            ladder.append(10 * best["eta"])
            best = explore(first, ladder)
    # Once Ωyy is diagonal, a larger λ gives the same fit.
    best = explore(lams if best["edges"] else lams[lams < best["lam"]], [best["eta"]])
    at = ladder.index(best["eta"])
    explore([best["lam"]], ladder[max(at - 1, 0) : at + 2])
    return pd.DataFrame([row for setting in sorted(paths) for row in paths[setting]])


def warn_at_edges(best: pd.Series, grids: Grids, whole: Problem) -> None:
    """Warn where the chosen value is the first or last of a user's grid, and more lies beyond."""
    tops = {"mu": whole.mu_max, "lam": _default_lams(whole).max(), "eta": np.inf}
    for name, top in tops.items():
        values, chosen = np.unique(_values(getattr(grids, name), name, [])), best[name]
        if len(values) > 1 and (0 < chosen == values[0] or values[-1] == chosen < top):
            warnings.warn(
                f"The chosen {name}={chosen:.3g} lies at the edge of {name}s, so a better value "
                f"may lie beyond. Widen the grid, or leave {name}s unset.",
                stacklevel=4,
            )


def _values(given: Any, name: str, default: Any) -> Array:
    if given is None:
        return np.array(default, dtype=float)
    values = np.atleast_1d(np.asarray(given, dtype=float))
    if values.ndim != 1 or not values.size or not (values >= 0).all():
        raise Refusal(f"{name} must be one or more numbers, none of them negative or NaN.")
    return values


def _default_lams(problem: Problem) -> Array:
    if problem.q == 1 or problem.known_precision is not None:
        return np.zeros(1)
    return np.sort(problem.data.y_scale)[-2:].prod() * np.array(LAM_SHARES)


def _default_etas(problem: Problem) -> Array:
    squares, diagonal = problem.data.x_squares, problem.L.diagonal
    if not squares.any() or not diagonal.any():
        return np.zeros(1)
    unit = np.median(squares[squares > 0]) / np.median(diagonal[diagonal > 0])
    return unit * np.array(ETA_SHARES)


@one_thread()
def _path(
    folds: Sequence[Fold], mus: Array, lam: float, eta: float, beta: float, adaptive: bool
) -> list[dict[str, Any]]:
    """Walk all folds down ``mus`` together; if ``adaptive``, stop once scores level off."""
    setting = {"lam": lam, "eta": eta, "beta": beta}
    try:
        walks = [fold.sample.walk(fold.sample.problem.replace(**setting), mus) for fold in folds]
    except Refusal as refusal:  # Such as λ = 0 with collinear responses.
        return [{"mu": mus[0], **setting, "score": np.nan, "gap": np.nan, "status": str(refusal)}]
    weights = np.array([fold.weight for fold in folds])
    rows: list[dict[str, Any]] = []
    best, idle, enough = np.inf, 0, 0.0
    for mu, *fits in zip(mus, *walks, strict=True):
        scores = [fold.judge(fit) for fold, fit in zip(folds, fits, strict=True)]
        if adaptive and rows and any(score.saturated for score in scores):
            break
        rows.append(row := {"mu": mu, **setting, **_summary(fits, scores, weights)})
        if not adaptive:
            continue
        idle += 1
        if row["score"] < best - np.mean([score.resolution for score in scores]):
            best, idle, enough = row["score"], 0, _richer(row["links"], folds[0].sample)
        if idle >= PATIENCE and row["links"] >= enough:
            break
    return rows


def _richer(links: float, sample: Sample) -> float:
    """How many links make a clearly richer model than one with ``links``.

    On spectra the score can rest for a decade of μ while a few links fit the baseline, and then
    fall again. So a level score ends a path only once new links have had their chance.
    """
    n, problem = sample.count, sample.problem
    possible = min(problem.q * n, np.isfinite(problem.mu_matrix).sum())
    return min(links + problem.q * min(n / 5, 10), 0.7 * possible)


def _summary(fits: Sequence[Solution], scores: Sequence[Score], weights: Array) -> dict[str, Any]:
    losses = np.array([score.loss for score in scores])
    mean = np.average(losses, weights=weights)
    failures = [fit.failure for fit in fits if fit.failure is not None]
    refused = any(fit.certified and np.isinf(fit.gap) for fit in fits)
    row = {"score": np.nan if refused else mean}
    if len(fits) > 1:
        variance = np.average((losses - mean) ** 2, weights=weights)
        row["standard_error"] = np.sqrt(variance / (len(fits) - 1))
        row |= {f"score_{k}": loss for k, loss in enumerate(losses)}
        row |= {f"gap_{k}": fit.gap for k, fit in enumerate(fits)}
    status = failures[0] if failures else "converged" if fits[0].certified else "not certified"
    links = np.mean([fit.n_links for fit in fits])
    edges = np.mean([(np.count_nonzero(fit.precision) - len(fit.precision)) / 2 for fit in fits])
    return {
        **row,
        "links": links,
        "edges": edges,
        "gap": max(fit.gap for fit in fits),
        "status": status,
    }
