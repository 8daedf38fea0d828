"""Columns centred and scaled, under weights on the rows."""

from dataclasses import dataclass

import numpy as np

from gengm._support.types import Array, Mask
from gengm.numerics.linalg import EPS


@dataclass(frozen=True, eq=False)
class Columns:
    """Centred and scaled ``values``, whose plain second moments are the weighted ones."""

    values: Array
    mean: Array
    scale: Array
    constant: Mask

    @classmethod
    def of(cls, values: Array, weights: Array | None = None, standardize: bool = True) -> "Columns":
        """Centre ``values`` (n, k), and scale them to unit variance if asked."""
        weights = np.ones(len(values)) if weights is None else weights
        shares = weights / weights.sum()
        mean = shares @ values
        centred = values - mean
        correction = shares @ centred  # Rounding leaves this much of a large mean.
        centred -= correction
        if weights.min() < weights.max():
            centred *= np.sqrt(len(values) * shares)[:, None]
        deviation = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(values))
        constant = deviation <= 4 * EPS * np.abs(mean)
        scale = np.where(constant | (not standardize), 1.0, deviation)
        centred *= ~constant / scale
        return cls(centred, mean + correction, scale, constant)

    def apply(self, rows: Array) -> Array:
        """Other ``rows`` (m, k), centred and scaled as these were."""
        return (rows - self.mean) / self.scale
