"""The maximum-likelihood covariance of a graph, only as exactly as a comparison of graphs needs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gengm._support.types import Array, Mask
from gengm.numerics.regression import log_determinant
from gengm.solvers.columns.sweeps import sweeps


@dataclass(frozen=True, eq=False)
class Completion:
    """A ``covariance`` that equals ``R`` on a graph's edges, and a ``precision`` zero off them.

    The ``logdet`` of the graph's fit lies between that of this covariance, ``floor``, and
    ``floor + gap``.
    """

    precision: Array
    covariance: Array
    floor: float
    gap: float


def completions(
    R: Array, adjacency: Mask, tol: float, start: Completion | None = None
) -> Iterator[Completion]:
    """Ever better completions, the first of them within about ``tol``.

    They end early where the graph has no fit or is badly conditioned. ``start`` belongs to a
    similar graph.
    """
    limit = np.where(adjacency, 0.0, np.inf)
    warm = () if start is None else (start.precision, start.covariance)
    for K, W in sweeps(R, -limit, limit, tol, *warm):
        if (floor := log_determinant(W)) > -math.inf:
            scale = 1 / np.sqrt(np.abs(K.diagonal()))
            log_det = log_determinant(K * scale * scale[:, None]) - 2 * np.log(scale).sum()
            yield Completion(K, W, floor, float(np.vdot(R, K) - len(R) - log_det - floor))
