"""The search over penalties: a warm path in μ for each (λ, η, β), on grids drawn from the data."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gengm.estimators.sample import Sample
from gengm.inputs import Array
from gengm.problem import Problem
from gengm.progress import run_all
from gengm.solution import Solution

# The default μ falls by this ratio, five steps to a decade, down to 1e-5·μ_max at most.
MU_RATIO = 10**-0.2
MU_STEPS = 26
# A default path ends after this many steps that add links and do not improve on its best score.
PATIENCE = 3
# Default λ, as shares of one that leaves Ωyy diagonal; default η, as weights of L against Sxx.
LAM_SHARES = (0.0, 0.1, 1.0)
ETA_SHARES = (0.0, 0.001, 0.01, 0.1, 1.0, 10.0)
MAX_EXTENSIONS = 4


class Score(NamedTuple):
    """A loss, and whether a default path should go no further than the fit that earned it."""

    loss: float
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


def search(
    whole: Problem, folds: Sequence[Fold], grids: Grids, resolution: float, n_jobs: int | None
) -> pd.DataFrame:
    """Score every setting on every fold, one row a setting; scores within ``resolution`` tie."""
    default_mus = (whole.mu_max or 1.0) * MU_RATIO ** np.arange(MU_STEPS)
    mus = np.sort(_values(grids.mu, "mus", default_mus))[::-1]
    lams = _values(grids.lam, "lams", _default_lams(whole))
    etas = _values(grids.eta, "etas", _default_etas(whole))
    betas = _values(grids.beta, "betas", [1.0])
    for beta in betas:
        whole.replace(beta=beta)  # A bad value is the user's to hear of, not a fold's failure.

    def explore(etas: Any) -> list[dict[str, Any]]:
        settings = [s for s in product(lams, etas, betas) if s[1] > 0 or s[2] == betas[0]]
        adaptive = resolution if grids.mu is None else None
        tasks = [(folds, mus, *setting, adaptive) for setting in settings]
        return [row for path in run_all(_path, tasks, "Choosing penalties", n_jobs) for row in path]

    rows = explore(etas)
    if all(np.isnan(row["score"]) for row in rows):
        raise ValueError(rows[0]["status"])
    eta = etas.max()
    for _ in range(MAX_EXTENSIONS if grids.eta is None else 0):
        if rows[int(np.nanargmin([row["score"] for row in rows]))]["eta"] < eta:
            break
        rows += explore([eta := 10 * eta])
    return pd.DataFrame(rows)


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
        raise ValueError(f"{name} must be one or more numbers, none of them negative or NaN.")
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


def _path(
    folds: Sequence[Fold], mus: Array, lam: float, eta: float, beta: float, resolution: float | None
) -> list[dict[str, Any]]:
    """Walk all folds down ``mus`` together; with a ``resolution``, stop once scores level off."""
    setting = {"lam": lam, "eta": eta, "beta": beta}
    try:
        walks = [fold.sample.walk(fold.sample.problem.replace(**setting), mus) for fold in folds]
    except ValueError as refusal:  # Such as λ = 0 with collinear responses.
        return [{"mu": mus[0], **setting, "score": np.nan, "gap": np.nan, "status": str(refusal)}]
    weights = np.array([fold.weight for fold in folds])
    rows: list[dict[str, Any]] = []
    best, idle, enough = np.inf, 0, 0.0
    for mu, *fits in zip(mus, *walks, strict=True):
        scores = [fold.judge(fit) for fold, fit in zip(folds, fits, strict=True)]
        if resolution is not None and rows and any(score.saturated for score in scores):
            break
        rows.append(row := {"mu": mu, **setting, **_summary(fits, scores, weights)})
        if resolution is None:
            continue
        idle += 1
        if row["score"] < best - resolution:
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
    return {**row, "links": links, "gap": max(fit.gap for fit in fits), "status": status}
