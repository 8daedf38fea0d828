"""Anderson extrapolation: guess the fixed point of a map from its last few moves."""

import numpy as np

from gengm._support.arrays import Array


class Anderson:
    """The last ``depth`` outputs of a map, with the moves that led to them, in given ``units``."""

    def __init__(self, units: Array, depth: int) -> None:
        self._units = units
        self._outputs = np.empty((depth, len(units)))
        self._moves = np.empty((depth, len(units)))
        self._gram = np.zeros((depth, depth))
        self._count = 0

    def record(self, before: Array, after: Array) -> float:
        """Note that the map took ``before`` to ``after``, and return the length of that move."""
        slot = self._count % len(self._gram)
        self._count += 1
        self._outputs[slot], self._moves[slot] = after, (after - before) * self._units
        products = self._moves[: self._count] @ self._moves[slot]
        self._gram[slot, : self._count] = self._gram[: self._count, slot] = products
        return float(np.sqrt(products[slot]))

    def extrapolate(self) -> Array | None:
        """The affine combination of outputs whose moves cancel best, once there are two."""
        gram = self._gram[: self._count, : self._count]
        if len(gram) < 2 or not gram.diagonal().all():
            return None
        weights = np.linalg.solve(gram + 1e-10 * np.diag(gram.diagonal()), np.ones(len(gram)))
        return (weights / weights.sum()) @ self._outputs[: len(gram)]
