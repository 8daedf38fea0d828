"""The hard cases of an audit. Each is seeded, and named for what it tries."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gengm._support.checks import as_count
from gengm._support.types import Array
from gengm.problem import Problem

if TYPE_CHECKING:
    from numpy.random import Generator

Build = Callable[[Any, float], Any]


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    """One input for a solver, and the model that it should solve there.

    Attributes
    ----------
    name : str
    S : array of shape (q, q), or a list of them for several groups
        The covariance. It is your own copy.
    alpha : float
        The penalty. It follows the scale of ``S``.
    problem : Problem or Formulation
        What `assert_optimal` and `gengm.verify` take.
    """

    name: str
    S: Any
    alpha: float
    problem: Any

    def __repr__(self) -> str:
        return self.name


def _chain(rng: "Generator", n: int = 100, q: int = 12) -> Array:
    rows = rng.standard_normal((n, q))
    for j in range(1, q):
        rows[:, j] = 0.6 * rows[:, j - 1] + 0.8 * rows[:, j]
    return rows


def _collinear(rng: "Generator", noise: float) -> Array:
    rows = _chain(rng)
    rows[:, -1] = rows[:, 0] + rows[:, 5] + noise * rng.standard_normal(len(rows))
    return rows


def _duplicated(rng: "Generator") -> Array:
    rows = _chain(rng)
    return np.column_stack([rows, rows[:, :2]])


def _blocks(rng: "Generator") -> Array:
    blocks = [_chain(rng, 400, size) for size in (6, 1, 4, 1, 3)]
    return np.hstack(blocks)[:, np.random.default_rng(0).permutation(15)]


def _factors(rng: "Generator", count: int, share: float) -> Array:
    """Columns that owe about this ``share`` of their variance to ``count`` common factors."""
    loadings = rng.uniform(0.7, 1.3, (count, 20)) * rng.choice([-1, 1], (count, 20))
    common = rng.standard_normal((100, count)) @ loadings / np.sqrt(count)
    return np.sqrt(share) * common + np.sqrt(1 - share) * rng.standard_normal((100, 20))


class _Recipe(NamedTuple):
    """The penalty is this ``share`` of the largest covariance off the diagonal."""

    rows: Callable[["Generator"], Array]
    share: float = 0.2
    scales: tuple[float, float] = (1.0, 1.0)  # Those of the first and the last column.


_RECIPES = {
    "ordinary": _Recipe(_chain),
    "two columns": _Recipe(lambda rng: _chain(rng, q=2)),
    "forty columns": _Recipe(lambda rng: _chain(rng, 200, 40)),
    "fewer rows than columns": _Recipe(lambda rng: _chain(rng, 10, 20)),
    "fewer rows, small penalty": _Recipe(lambda rng: _chain(rng, 10, 20), 0.01),
    "three rows": _Recipe(lambda rng: _chain(rng, 3)),
    "nearly collinear columns": _Recipe(lambda rng: _collinear(rng, 0.01), 0.02),
    "collinear columns": _Recipe(lambda rng: _collinear(rng, 0.0), 0.02),
    "duplicated columns": _Recipe(_duplicated, 0.05),
    "scale 1e-4": _Recipe(_chain, scales=(1e-4, 1e-4)),
    "scale 1e-2": _Recipe(_chain, scales=(1e-2, 1e-2)),
    "scale 1e2": _Recipe(_chain, scales=(1e2, 1e2)),
    "scale 1e4": _Recipe(_chain, scales=(1e4, 1e4)),
    "scales from 0.1 to 10": _Recipe(_chain, 0.01, (0.1, 10.0)),
    "scales from 1e-4 to 1e4": _Recipe(_chain, 1e-8, (1e-4, 1e4)),
    "tiny penalty": _Recipe(_chain, 1e-6),
    "small penalty": _Recipe(_chain, 0.01),
    "penalty just short of the empty graph": _Recipe(_chain, 0.99),
    "penalty past the empty graph": _Recipe(_chain, 2.0),
    "blocks and isolated columns": _Recipe(_blocks, 0.4),
    "one heavy factor": _Recipe(lambda rng: _factors(rng, 1, 0.95), 0.05),
    "three heavy factors": _Recipe(lambda rng: _factors(rng, 3, 0.99), 0.02),
}


def cases(build: Build | None = None, groups: int = 1) -> list[Case]:
    """The cases that `gengm.audit` tries, for a test suite of your own.

    Parameters
    ----------
    build : callable, optional
        ``build(problem, alpha)`` returns the model that the solver claims to solve. ``problem`` has
        no penalty, and with ``groups`` it is a list. By default the model is the graphical lasso.
    groups : int
        With more than one, each case has that many covariances.
    """
    count, found = as_count(groups, "groups"), []
    for seed, (name, recipe) in enumerate(_RECIPES.items()):
        rng = np.random.default_rng(seed)
        covariances = [_covariance(recipe.rows(rng), recipe.scales) for _ in range(count)]
        alpha = recipe.share * max(float(np.abs(np.triu(S, 1)).max()) for S in covariances)
        problems = [Problem.from_moments(S.copy()) for S in covariances]
        model = (build or _lasso)(problems if count > 1 else problems[0], alpha)
        found.append(Case(name, covariances if count > 1 else covariances[0], alpha, model))
    return found


def _covariance(rows: Array, scales: tuple[float, float]) -> Array:
    S = np.cov((rows * np.geomspace(*scales, rows.shape[1])).T, bias=True)
    return (S + S.T) / 2


def _lasso(problem: Problem | list[Problem], alpha: float) -> Any:
    if isinstance(problem, Problem):
        return problem.replace(lam=alpha)
    from gengm.conic import formulate  # It loads CVXPY.

    return formulate([one.replace(lam=alpha) for one in problem])
