"""Membership of the dual cones, in the order and the scaling that Clarabel uses."""

from typing import Any

import numpy as np

from gengm._support.types import Array


class DualCone:
    """The dual of the product of cones that CVXPY describes by ``dims``."""

    def __init__(self, dims: Any) -> None:
        self._start = dims.zero
        self._nonnegative = self._take([dims.nonneg])[0]
        self._second_order = _by_size(self._take(dims.soc))
        self._semidefinite = _by_size(self._take([side * (side + 1) // 2 for side in dims.psd]))
        self._exponential = _by_size(self._take([3] * dims.exp))
        triples = _by_size(self._take([3] * len(dims.p3d)))
        alpha = np.array(dims.p3d, dtype=float)
        self._power = [(at, np.column_stack([alpha, 1 - alpha])) for at in triples]
        for shares in getattr(dims, "pnd", []):
            self._power.append((self._take([len(shares) + 1])[0][None], np.array([shares])))

    def _take(self, sizes: list[int]) -> list[Any]:
        ends = self._start + np.cumsum([0, *sizes], dtype=np.intp)
        self._start = ends[-1]
        return list(map(np.arange, ends[:-1], ends[1:]))

    def holds(self, y: Array, slack: float) -> bool:
        """Whether ``y`` lies in the cone, or within about ``slack`` of it."""
        with np.errstate(all="ignore"):
            return bool(
                (y[self._nonnegative] >= -slack).all()
                and all(_in_second_order(y[at], slack) for at in self._second_order)
                and all(_in_semidefinite(y[at], slack) for at in self._semidefinite)
                and all(_in_exponential(y[at], slack) for at in self._exponential)
                and all(_in_power(y[at], shares, slack) for at, shares in self._power)
            )


def _by_size(cones: list[Any]) -> list[Any]:
    return [np.array([at for at in cones if len(at) == size]) for size in {*map(len, cones)}]


def _in_second_order(y: Array, slack: float) -> bool:
    return bool((np.linalg.norm(y[:, 1:], axis=1) <= y[:, 0] + slack).all())


def _in_semidefinite(y: Array, slack: float) -> bool:
    side = int(np.sqrt(2 * y.shape[1]))
    i, j = np.tril_indices(side)
    matrices = np.zeros((len(y), side, side))
    matrices[:, i, j] = y / np.where(i == j, 1, np.sqrt(2))
    return bool(np.linalg.eigvalsh(matrices).min() >= -slack)


def _in_exponential(y: Array, slack: float) -> bool:
    u, v, w = y[:, 0] - slack, y[:, 1] + slack, y[:, 2] + slack
    return bool(((u < 0) & (w > 0) & (np.log(-u) + v / u - 1 <= np.log(w))).all())


def _in_power(y: Array, shares: Array, slack: float) -> bool:
    bases = y[:, :-1] + slack
    return bool(
        (bases >= 0).all() and (((bases / shares) ** shares).prod(axis=1) >= np.abs(y[:, -1])).all()
    )
