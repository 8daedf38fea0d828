"""Rows from a Gaussian whose graph is known."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from gengm._support.checks import as_count, check_choice
from gengm._support.errors import Refusal
from gengm._support.seeds import as_generator
from gengm._support.types import Array
from gengm.data.arrays import as_symmetric
from gengm.graphs.edges import edge_list
from gengm.numerics.linalg import cholesky

KINDS = ("chain", "hub", "random", "latent")


@dataclass(frozen=True, eq=False)
class GraphScenario:
    """Simulated rows, and the truth behind them.

    Attributes
    ----------
    X, X_test : arrays of shapes (n, p) and (n_test, p)
    precision : array of shape (p, p)
        The inverse covariance of the columns.
    edges : list of (int, int)
        The true graph. Where there are hidden variables, it is the graph given those.
    """

    X: Array = field(repr=False)
    X_test: Array = field(repr=False)
    precision: Array = field(repr=False)
    edges: list[tuple[int, int]] = field(repr=False)


def make_graph(
    truth: Any = "chain", n: int = 200, p: int = 30, *, n_test: int = 500, seed: Any = 0
) -> GraphScenario:
    """Draw ``n`` rows to fit and ``n_test`` to test on.

    Parameters
    ----------
    truth : {"chain", "hub", "random", "latent"}, or a precision matrix
        A chain has partial correlations of 0.35. In ``"hub"``, every tenth column has 0.28 with
        each of the next nine. ``"random"`` has about ``p`` edges of mixed sizes and
        signs. ``"latent"`` is the chain, with two hidden variables that act on every column.
    n, p, n_test : int
        A matrix decides ``p`` itself.
    seed : int, Generator or None
    """
    rng = as_generator(seed)
    if isinstance(truth, str):
        check_choice(truth, "truth", KINDS)
        sparse = precision = _sparse_precision(truth, as_count(p, "p", least=2), rng)
        if truth == "latent":  # Each hidden variable has variance 1, and shifts the columns' means.
            effects = np.linalg.solve(sparse, rng.choice([-0.4, 0.4], (p, 2)))
            precision = np.linalg.inv(np.linalg.inv(sparse) + effects @ effects.T)
    else:
        sparse = precision = as_symmetric(truth, "The true precision")
    if (factor := cholesky(precision)) is None:
        raise Refusal("The true precision is not positive definite. Raise its diagonal.")
    rows = as_count(n, "n") + as_count(n_test, "n_test")
    X = solve_triangular(factor.T, rng.standard_normal((rows, len(factor))).T).T
    return GraphScenario(X[:n], X[n:], precision, edge_list(sparse != 0))


def _sparse_precision(kind: str, p: int, rng: np.random.Generator) -> Array:
    upper, later = np.zeros((p, p)), np.arange(1, p)
    if kind == "hub":
        spokes = later[later % 10 > 0]
        upper[spokes - spokes % 10, spokes] = 0.28
    elif kind == "random":
        a, b = np.array(np.triu_indices(p, 1))[:, rng.permutation(math.comb(p, 2))[:p]]
        upper[a, b] = rng.uniform(0.5, 1, len(a)) * rng.choice([-1, 1], len(a))
        upper *= 0.9 / np.linalg.eigvalsh(upper + upper.T)[-1]
    else:
        upper[later - 1, later] = 0.35
    return np.eye(p) - upper - upper.T
