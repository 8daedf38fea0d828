"""The values of a penalty that a user gives: their check, and a choice at their edge."""

import warnings
from typing import Any

import numpy as np

from gengm._support.errors import Refusal
from gengm._support.types import Array


def as_grid(given: Any, name: str, *, positive: bool = False) -> Array:
    """Distinct penalties, from the largest down. Zero is one unless they must be ``positive``."""
    values = np.atleast_1d(given)
    if values.ndim == 1 and values.size and values.dtype.kind in "iuf":
        allowed = (values > 0) & (values < np.inf) if positive else values >= 0
        if allowed.all():
            return np.unique(values.astype(np.float64))[::-1]
    kind = "positive numbers" if positive else "numbers, none negative or NaN"
    raise Refusal(f"{name} must be one or more {kind}, but is {given!r}.")


def warn_at_edge(
    name: str, chosen: float, given: Any, argument: str, *, floor: float = 0.0, top: float = np.inf
) -> None:
    """Warn where ``chosen`` is the first or last of the values ``given`` as ``argument``.

    Nothing lies beyond a value that is at most ``floor`` or at least ``top``.
    """
    grid = np.zeros(0) if given is None else as_grid(given, argument)
    if len(grid) > 1 and (floor < chosen == grid[-1] or grid[0] == chosen < top):
        warnings.warn(
            f"The chosen {name}={chosen:.3g} lies at the edge of {argument}, so a better value "
            f"may lie beyond. Widen the grid, or leave {argument} unset.",
            stacklevel=4,
        )
