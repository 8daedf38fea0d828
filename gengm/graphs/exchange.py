"""The rows of several groups, prepared so that the groups can exchange them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gengm._support.types import Array, Indices
from gengm.graphs.account import group_samples, of_table
from gengm.graphs.observations import Observations
from gengm.graphs.sample import Sample
from gengm.numerics.linalg import scales

_CHANCE = 3  # Means or scales that differ by more standard errors really differ.
_PLENTY = 14  # So many guessed blocks are joined in twos, which depend less on their neighbours.


@dataclass(frozen=True, eq=False)
class Exchange:
    """The account of each group as ``samples``, and that of all of them as ``pooled``.

    ``rows`` holds one standardised group after the other, and ``groups`` says which is which.
    """

    samples: list[Sample]
    pooled: Sample
    rows: Array
    groups: Indices

    @classmethod
    def of(cls, data: Observations, nonparanormal: bool, least: int) -> "Exchange":
        """The groups of ``data``. Any blocks of adjacent rows are sought in all of them at once."""
        apart = replace(data, subjects=np.arange(len(data.values)))
        samples = list(group_samples(apart, nonparanormal, least).values())
        order, sizes = np.concatenate([*data.groups().values()]), [len(s.columns) for s in samples]
        rows, groups = (
            np.vstack([s.standardised for s in samples]),
            np.repeat(range(len(sizes)), sizes),
        )
        subjects = None if data.subjects is None else data.subjects[order]
        pooled = replace(
            of_table(Observations(rows, rows[:, :0], data.names, subjects=subjects)),
            latent=_mean([sample.latent for sample in samples], sizes),
            gain=_mean([sample.gain for sample in samples], sizes),
        )
        if (blocks := pooled.blocks) is None:
            return cls(samples, pooled, rows, groups)
        if subjects is None:  # A guessed block must not pair the end of one group with the next.
            blocks = (blocks // 2 if blocks[-1] + 1 >= _PLENTY else blocks) + groups
        samples = [replace(sample, blocks=blocks[groups == k]) for k, sample in enumerate(samples)]
        whole = of_table(apart, nonparanormal).standardised[order]
        rows = _restored(rows, whole, groups, blocks)
        return cls(samples, replace(pooled, blocks=blocks), rows, groups)

    def shuffles(self, count: int, rng: np.random.Generator) -> Iterator[Indices]:
        """Random groups for the rows. Those of one subject in one group, a cell, stay together.

        A subject with several cells swaps their groups, and all the others swap with each other.
        """
        blocks = np.arange(len(self.groups)) if self.pooled.blocks is None else self.pooled.blocks
        (owners, own), cells = np.unique([blocks, self.groups], axis=1, return_inverse=True)
        strata = np.where(np.bincount(owners)[owners] > 1, owners, -1)
        places, drawn = np.argsort(strata, kind="stable"), np.empty_like(own)
        for _ in range(count):
            drawn[places] = own[np.lexsort((rng.random(len(own)), strata))]
            yield drawn[cells.ravel()]

    def is_true(self, groups: Indices) -> bool:
        """Whether these are the true groups, under any labels."""
        return not np.diff(groups)[np.diff(self.groups) == 0].any()


def _mean(matrices: list[Array | None], sizes: list[int]) -> Array | None:
    known = [matrix for matrix in matrices if matrix is not None]
    return np.average(known, axis=0, weights=sizes) if known else None


def _restored(rows: Array, whole: Array, groups: Indices, blocks: Indices) -> Array:
    """The groups' standardised ``rows``, with the means and scales that chance gave them.

    Without those, a true group of few subjects would differ from the drawn ones. ``whole`` holds
    the same rows standardised together. A difference beyond chance is cut to its standard error.
    """
    table = pd.DataFrame(whole).groupby(groups)
    means, deviations = table.mean().to_numpy(), scales(table.var(ddof=0).to_numpy())
    usual = np.sqrt(np.average(deviations**2, axis=0, weights=np.bincount(groups)))
    sizes = pd.Series(blocks).groupby(groups).value_counts(normalize=True)
    shares = (sizes**2).groupby(level=0).sum().to_numpy()[:, None]

    def within_chance(differences: Array, values: Array) -> Array:
        cells = pd.DataFrame(values).groupby([groups, blocks]).mean()
        subjects = cells.groupby(level=1)
        # What a paired subject brings to all of its groups moves no difference between them.
        common = subjects.transform("mean").where(subjects.transform("count") > 1, 0.0)
        errors = np.sqrt(((cells - common) ** 2).mean().to_numpy() * shares)
        is_chance = np.abs(differences) < _CHANCE * errors
        return np.where(is_chance, differences, np.sign(differences) * errors)[groups]

    stretch = within_chance(np.log(deviations / usual), (rows**2 - 1) / 2)
    return rows * np.exp(stretch) + within_chance(means / usual, rows)
