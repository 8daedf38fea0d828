"""The maximum-likelihood covariance of a graph, only as exactly as a comparison of graphs needs.

A search compares thousands of graphs, and to pose a `Problem` for each would cost more than its
fit. The graph that it returns is certified by `solve`.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gengm._support.types import Array, Mask
from gengm.certificate.rounding import of_log_det
from gengm.numerics.linalg import cholesky, inverse, log_det
from gengm.numerics.regression import DEPENDENT
from gengm.solvers.columns.closed_form import closed_form
from gengm.solvers.columns.sweeps import sweeps

# Sweeps need hundreds of rounds to fit a graph that leaves its median column less variance.
COLLINEAR = 0.01
ROUNDING = 1e-6  # A variance this small may be what rounding leaves of collinear columns.


@dataclass(frozen=True, eq=False)
class Completion:
    """A ``covariance`` that equals ``R`` on a graph's edges, and a ``precision`` zero off them.

    The ``logdet`` of the graph's fit lies between ``floor`` and ``floor + gap``. ``rough`` is that
    gap without the certificate's allowance for rounding, which no further sweep removes.
    """

    precision: Array
    covariance: Array
    floor: float
    gap: float
    rough: float
    is_swept: bool = False

    @classmethod
    def of(cls, R: Array, K: Array, W: Array, is_swept: bool = True) -> "Completion | None":
        """The bounds that a pair gives, unless ``W`` is singular."""
        if (of_W := cholesky(W.T)) is None or of_W.diagonal().min() ** 2 <= DEPENDENT:
            return None
        if (of_K := cholesky(K.T)) is None:
            return cls(K, W, log_det(of_W) - of_log_det(W, of_W, inverse(of_W)), math.inf, math.inf)
        below, above = of_log_det(W, of_W, K), of_log_det(K, of_K, W)  # Each inverts the other.
        gap = float(np.vdot(R, K)) - len(R) - log_det(of_K) - log_det(of_W)
        return cls(K, W, log_det(of_W) - below, gap + below + above, gap, is_swept)


def completions(
    R: Array, adjacency: Mask, tol: float, start: Completion | None = None
) -> Iterator[Completion]:
    """Ever better completions, the first of them within about ``tol``.

    They end early where the graph has no fit or is badly conditioned. ``start`` belongs to a
    similar graph, and if that one needed sweeps, this one is not searched for a closed form.
    """
    if not (start and start.is_swept) and (exact := closed_form(R, adjacency)) is not None:
        return filter(None, [Completion.of(R, *exact, is_swept=False)])
    return by_sweeps(R, adjacency, tol, start)


def by_sweeps(
    R: Array, adjacency: Mask, tol: float, start: Completion | None = None
) -> Iterator[Completion]:
    """The `completions` of a graph that has no closed form."""
    limit = np.where(adjacency, 0.0, np.inf)
    warm = None if start is None else (start.precision, start.covariance)
    return filter(None, (Completion.of(R, *pair) for pair in sweeps(R, limit, limit, tol, warm)))


def is_in_reach(left: Array) -> bool:
    """Whether sweeps can fit a graph, by the variances that its nodes' earlier neighbours leave."""
    return bool(left.min() > ROUNDING and np.median(left) > COLLINEAR)
