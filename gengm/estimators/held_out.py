"""Predictions of rows that a fit has not seen, and whether they beat the mean beyond chance."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gengm._support.errors import Refusal
from gengm._support.types import Array, Indices
from gengm.estimators.observations import Observations, mean_square
from gengm.estimators.specification import Specification
from gengm.estimators.training import Fit, Rows, Training
from gengm.numerics.linalg import EPS, eigen

# Links need this much `evidence`, which noise reaches in about one run of twenty.
LEAST_EVIDENCE = 1.6
# Evidence from decorrelated responses counts this much, which keeps that rate.
SECOND_LOOK = 0.85


@dataclass(frozen=True, eq=False)
class Split:
    """One fold: its training rows, and the positions and values of its test rows."""

    training: Training
    positions: Indices
    test: Observations
    rows: Rows

    @classmethod
    def each(
        cls, rows: Observations, spec: Specification, pairs: Sequence[tuple[Indices, Indices]]
    ) -> list["Split"]:
        """Prepare the ``pairs`` of training and test rows, but for those that test on nothing."""
        splits, everyone = [], np.arange(len(rows.Y))
        for k, (train, test) in enumerate(pairs):
            test = everyone[test][rows.weights[test] > 0]
            if not len(test) or not rows.weights[train].any():
                continue
            try:
                training = Training(rows[train], spec)
            except Refusal as refusal:
                raise Refusal(f"Without the rows of fold {k}: {refusal}") from None
            splits.append(cls(training, test, rows[test], training.rows(rows.X[test])))
        if not splits:
            raise Refusal("cv gives no fold with both training and test rows.")
        return splits

    def predict(self, fit: Fit | None) -> Array:
        """The test rows' means; with no ``fit``, from the intercept and the covariates alone."""
        return self.training.predict(fit, self.rows)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """What each fold predicted for its test rows, in the user's units.

    Attributes
    ----------
    rows, folds, weights : arrays of shape (m,)
        Each row's position in the training table, its fold and its weight.
    measured, predicted, baseline : arrays of shape (m, q)
        The responses, with NaN where they are missing, and their predictions with links and with
        none: by the fold's mean, and by the covariates if there are any.
    """

    rows: Indices
    folds: Indices
    weights: Array
    measured: Array
    predicted: Array
    baseline: Array

    @classmethod
    def of(cls, splits: Sequence[Split], predictions: Sequence[Array]) -> "HeldOut":
        """Gather the ``predictions`` that were made in each of ``splits``."""
        return cls(
            np.concatenate([split.positions for split in splits]),
            np.repeat(np.arange(len(splits)), [len(split.positions) for split in splits]),
            np.concatenate([split.test.weights for split in splits]),
            np.vstack([split.test.Y for split in splits]),
            np.vstack(predictions),
            np.vstack([split.predict(None) for split in splits]),
        )

    @property
    def residuals(self) -> Array:
        """Measured less predicted, shape (m, q)."""
        return self.measured - self.predicted

    @property
    def error(self) -> Array:
        """Each response's root mean squared error, shape (q,)."""
        return np.sqrt(mean_square(self.residuals, self.weights, axis=0))

    @property
    def baseline_error(self) -> Array:
        """The same with no links."""
        return np.sqrt(mean_square(self.measured - self.baseline, self.weights, axis=0))


def evidence(splits: Sequence[Split], fits: Sequence[Fit], unit: Array, groups: Any) -> float:
    """How far ``fits`` beat the baseline on held-out rows, in standard deviations of chance.

    The responses are measured in their ``unit``. They are then decorrelated for a second look,
    since noise that they share can drown a link to one of them.
    """
    pairs = list(zip(splits, fits, strict=True))
    seen = HeldOut.of(splits, [part.predict(fit) for part, fit in pairs])
    y = np.nan_to_num(seen.measured - seen.baseline) / unit
    f = (seen.predicted - seen.baseline) * ~np.isnan(seen.measured) / unit
    labels = [seen.rows] + ([] if groups is None else [np.asarray(groups)[seen.rows]])
    units = [pd.factorize(each)[0] for each in labels]
    first = _significance(y, f, seen.weights, units)
    for k, (part, fit) in enumerate(pairs):
        values, vectors = eigen(part.training.precision(fit) * np.outer(unit, unit))
        root, at = vectors * np.sqrt(values.clip(0)) @ vectors.T, seen.folds == k
        y[at], f[at] = y[at] @ root, f[at] @ root
    return max(first, SECOND_LOOK * _significance(y, f, seen.weights, units))


def _significance(y: Array, f: Array, weights: Array, units: Sequence[Indices]) -> float:
    """The gain ``Σ 2y·f − f·f`` of predictions f of y, over its standard deviation by chance.

    By chance alone y is paired with f at random, and the variance is ``4Σ fᵀCov(y)f``. Unlike the
    spread of the rows' own gains, that is not inflated by a few large responses that were predicted
    well. Rows of one group may be alike, so the largest variance over the kinds of ``units``
    counts. As in an F-test, it is scaled by the share of the error that is left, or no fit could be
    significant on ten rows.
    """
    variance = max(_variance(y, f, weights, codes) for codes in units)
    if not variance > 0:
        return 0.0
    left = max(mean_square(y - f, weights) / mean_square(y, weights), EPS)
    return float(weights @ (f * (2 * y - f)).sum(axis=1) / np.sqrt(variance * left))


def _variance(y: Array, f: Array, weights: Array, units: Indices) -> float:
    sizes, sums = np.bincount(units, weights), np.zeros((2, units.max() + 1, y.shape[1]))
    for total, values in zip(sums, (y, f), strict=True):
        np.add.at(total, units, values * weights[:, None])
    covariance = (sums[0].T / sizes) @ sums[0] / sizes.sum()
    # On few units the best of a search has a heavier tail. The 5 is measured on noise.
    allowance = (1 + 5 / len(sizes)) ** 2
    return 4 * allowance * float(np.vdot(sums[1] @ covariance, sums[1]))
