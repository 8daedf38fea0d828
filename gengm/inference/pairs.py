"""Two predictors at once, against one response.

Where predictors are nearly collinear, as wavelengths are, two that cancel each other can fit well
though neither does alone. A search that moves one at a time cannot get from one such pair to
another.
"""

from typing import NamedTuple

import numpy as np

from gengm._support.types import Array, Indices
from gengm.data.covariates import span, unit_columns, without
from gengm.inference.scan import BLOCK, Scan, Term
from gengm.numerics.regression import DEPENDENT


class Partners(NamedTuple):
    """For each of some predictors, its ``best`` partner and the ``evidence`` for the two."""

    best: Indices
    evidence: Array


def partners(
    scan: Scan, response: int, first: Indices, second: Indices, signs: Array | None = None
) -> Partners:
    """The best partner among ``second`` for each of ``first``, given the terms of ``scan``.

    With ``signs``, a pair counts only if the slope of its first predictor has that sign.
    """
    y = scan.residuals[:, response]
    others = left_of(scan, [(j,) for j in second])
    with_others = y @ others
    best, explained = np.zeros(len(first), int), np.zeros(len(first))
    for block in np.array_split(np.arange(len(first)), 1 + len(first) * len(second) // BLOCK):
        own = left_of(scan, [(j,) for j in first[block]])
        between = own.T @ others
        slopes = (y @ own)[:, None] - between * with_others
        counts = 1 - between**2 > DEPENDENT
        if signs is not None:
            counts &= slopes * signs[block, None] > 0
        squares = counts * (with_others**2 + slopes**2 / np.maximum(1 - between**2, DEPENDENT))
        best[block], explained[block] = second[squares.argmax(axis=1)], squares.max(axis=1)
    return Partners(best, ratio(scan, explained))


def left_of(scan: Scan, terms: list[Term]) -> Array:
    """What the terms of ``scan`` leave of these ``terms`` (n, k), at length 1 or 0."""
    sums = np.array([scan.X.rows[list(term)].sum(axis=0) for term in terms]).T
    columns, lengths = unit_columns(without(scan.fitted, sums), centre=False)
    return columns * (lengths**2 > DEPENDENT)


def evidence_of(scan: Scan, response: int, terms: list[Term]) -> float:
    """The likelihood ratio of all these ``terms`` together, given those of ``scan``."""
    explained = span(left_of(scan, terms)).T @ scan.residuals[:, response]
    return float(ratio(scan, explained @ explained))


def ratio(scan: Scan, explained: Array) -> Array:
    """The likelihood ratio of a fit that explains this share of what ``scan`` leaves."""
    return -scan.free * np.log(np.maximum(1 - explained, DEPENDENT))
