"""Anderson extrapolation: guess the fixed point of a map from its last few moves."""

import numpy as np
from scipy.linalg import lapack

from gengm._support.types import Array

# This share more diagonal keeps the moves' products definite when the moves are parallel.
DAMPING = 1e-10


class Anderson:
    """The last ``depth`` outputs of a map, with the moves that led to them, in given ``units``."""

    def __init__(self, size: int, depth: int, units: Array | None = None) -> None:
        self._units, self._count = units, 0
        self._outputs, self._moves = np.empty((depth, size)), np.empty((depth, size))
        self._gram, self._ones = np.zeros((depth, depth)), np.ones(depth)

    def record(self, before: Array, after: Array) -> float:
        """Note that the map took ``before`` to ``after``, and return the length of that move."""
        slot = self._count % len(self._gram)
        self._count += 1
        self._outputs[slot] = after
        move = np.subtract(after, before, out=self._moves[slot])
        if self._units is not None:
            move *= self._units
        products = self._moves[: self._count] @ move
        size = products.item(slot)
        products[slot] *= 1 + DAMPING
        self._gram[slot, : self._count] = self._gram[: self._count, slot] = products
        return size**0.5

    def extrapolate(self) -> Array | None:
        """The affine combination of outputs whose moves cancel best, once there are two."""
        gram = self._gram[: self._count, : self._count]
        if len(gram) < 2:
            return None
        _, weights, info = lapack.dposv(gram, self._ones[: len(gram)])
        return None if info else (weights / weights.sum()) @ self._outputs[: len(gram)]
