"""Folds, subsamples and halves of the rows that keep each block whole, and their moments."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from gengm._support.types import Array, Indices
from gengm.graphs.sample import Sample
from gengm.graphs.sums import pairwise_correlation
from gengm.tuning.folds import split


@dataclass(frozen=True, eq=False)
class Subsets:
    """The moments of some of a ``sample``'s rows, on the ``scale`` of the whole.

    A subset cannot have its own scale, since a column may be flat within it.
    """

    sample: Sample
    scale: Array

    @cached_property
    def rows(self) -> Array:
        """All rows on that scale, with NaN in the missing cells."""
        return self.sample.standardised * self.scale

    def moments(self, chosen: Indices) -> tuple[Array, Array]:
        """The covariance and means of some rows. A column that is flat keeps some variance."""
        part = np.ma.masked_invalid(self.rows[chosen])
        mean = part.mean(axis=0).filled(0.0)
        variances = np.maximum(part.var(axis=0).filled(0.0), self.scale**2 / len(self.rows))
        deviations = np.sqrt(variances)
        own = np.nan_to_num(pairwise_correlation((self.rows[chosen] - mean) / deviations))
        return np.clip(self.sample.moved(own), -1, 1) * np.outer(deviations, deviations), mean

    def about(self, chosen: Indices, mean: Array) -> Array:
        """The second moments of some rows about the ``mean`` of others."""
        S, own = self.moments(chosen)
        return S if self.sample.latent is not None else S + np.outer(own - mean, own - mean)


def folds(sample: Sample, cv: Any, random_state: Any) -> list[tuple[Indices, Indices]]:
    """Training and test rows. There are no more folds than blocks."""
    if sample.blocks is not None and isinstance(cv, Integral):
        cv = min(int(cv), len(np.unique(sample.blocks)))
    return split(cv, sample.columns, groups=sample.blocks, random_state=random_state)


def subsample(sample: Sample, size: int, rng: np.random.Generator) -> Indices:
    """About ``size`` random rows, in whole blocks."""
    if sample.blocks is None:
        return rng.choice(len(sample.columns), size, replace=False)
    labels = np.unique(sample.blocks)
    count = min(max(round(len(labels) * size / len(sample.blocks)), 1), len(labels) - 1)
    return np.flatnonzero(np.isin(sample.blocks, rng.choice(labels, count, replace=False)))
