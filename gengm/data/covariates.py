"""Columns with the intercept and other covariates regressed out."""

import math

import numpy as np
from scipy import linalg

from gengm._support.types import Array
from gengm.data.scaling import Columns
from gengm.numerics.regression import DEPENDENT


def unit_columns(values: Array, centre: bool = True) -> tuple[Array, Array]:
    """The columns scaled to length 1, and their lengths. Flat ones become exactly zero."""
    columns = Columns.of(values, standardize=False).values if centre else values.copy()
    lengths = np.linalg.norm(columns, axis=0)
    columns /= np.where(lengths > 0, lengths, 1.0)
    return columns, lengths


def with_intercept(values: Array) -> Array:
    """A constant column, then the centred ``values``, all of length 1 or 0."""
    return np.column_stack([np.full(len(values), len(values) ** -0.5), unit_columns(values)[0]])


def span(columns: Array) -> Array:
    """An orthonormal basis of ``columns``, whose lengths are about 1 or else 0."""
    return linalg.orth(columns, rcond=math.sqrt(DEPENDENT))


def without(basis: Array, values: Array) -> Array:
    """The residuals of ``values`` after regression on the orthonormal ``basis``."""
    return values - basis @ (basis.T @ values)
