"""A user's own variables in a solution's summary."""

import re

import numpy as np

from gengm._support.types import Array

RANK_FLOOR = 1e-10  # An eigenvalue below this share of the largest is rounding, on a unit diagonal.


def is_named(name: str) -> bool:
    """Whether the user chose ``name``. CVXPY's own are "var" and a number."""
    return re.fullmatch(r"var\d+", name) is None


def counted(part: Array) -> str:
    """The edges of a symmetric matrix, with its rank if that is low, or any other's nonzeros."""
    if not part.ndim:
        return f"{part.item():.6g}"
    if part.ndim != 2 or not np.array_equal(part, part.conj().T):
        return f"{np.count_nonzero(part)} of {part.size} nonzero"
    edges = np.count_nonzero(np.triu(part, 1))
    size = np.sqrt(np.abs(part.diagonal()))
    size[size == 0] = 1.0
    values = np.linalg.eigvalsh(part / np.outer(size, size))
    floor = RANK_FLOOR * np.abs(values).max()
    if abs(values[0]) <= floor and 2 * edges == part.size - len(part):  # Dense and singular.
        return f"rank {np.count_nonzero(values > floor)}"
    return f"{edges} edges"
