"""Intervals for the edges of a graph."""

import math
from dataclasses import replace

import numpy as np

from gengm._support.checks import check_between
from gengm._support.errors import Refusal
from gengm._support.types import Array, Indices
from gengm.graphs.pairs import Pairs
from gengm.graphs.sample import MOST_STORED, Sample
from gengm.solvers.columns.components import SMALL, blocks, components


def level_of_chosen(level: float, chosen: int, p: int) -> float:
    """The level for each of the edges that were ``chosen`` among all pairs of ``p`` columns."""
    return level_among(level, chosen, math.comb(p, 2))


def level_among(level: float, chosen: int, tried: int) -> float:
    """The level for each of some estimates that were ``chosen`` among those ``tried``.

    At it, their intervals miss a share ``1 − level`` at most, however they were chosen
    (Benjamini and Yekutieli, 2005).
    """
    check_between(level, "intervals", 0, 1)
    return 1 - (1 - level) * chosen / tried


def around(weights: Array, pairs: Pairs, level: float) -> dict[str, Array]:
    """The intervals of ``pairs``, stretched to hold the ``weights`` of a method's own fit."""
    ends = pairs.intervals(level)
    return {"lower": np.fmin(ends["lower"], weights), "upper": np.fmax(ends["upper"], weights)}


def pairs_of_edges(sample: Sample, a: Indices, b: Indices) -> Pairs:
    """The edges from ``a`` to ``b``, given neighbours that do not depend on the graph.

    Among too many columns for one matrix, they are sought in the graph's connected components.
    """
    if not sample.free_rows:
        raise Refusal("Intervals need the number of rows. Give it as n_samples (--rows).")
    if sample.p <= MOST_STORED or not sample.is_plain:
        return Pairs.of(sample, a, b)
    pairs = Pairs.unknown(len(a))
    for members in blocks(components(a, b, sample.p), SMALL):
        if (at := np.flatnonzero(np.isin(a, members))).size:
            part = replace(sample, columns=sample.columns[:, members])
            found = Pairs.of(part, *members.searchsorted([a[at], b[at]]))
            pairs.weight[at], pairs.error[at], pairs.df[at] = found.weight, found.error, found.df
    return pairs
