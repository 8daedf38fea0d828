"""The Gaussian likelihood of rows that may have missing cells, and the law of those cells."""

from typing import NamedTuple

import numpy as np

from gengm._support.types import Array


class Conditioned(NamedTuple):
    """Residuals (n, q) with conditional means in their missing cells, and what those leave out.

    ``covariance`` (q, q) is the weighted mean over the rows of their conditional covariances C,
    and ``log_dets`` (n,) holds each row's ``logdet(2πC)``.
    """

    residuals: Array
    covariance: Array
    log_dets: Array


def complete(residuals: Array, precision: Array, weights: Array) -> Conditioned:
    """Condition the NaN cells of each row of ``residuals`` on its other cells."""
    missing, filled = np.isnan(residuals), np.nan_to_num(residuals)
    covariance, log_dets = np.zeros_like(precision), np.zeros(len(filled))
    counts, pull = missing.sum(axis=1), filled @ precision
    for count in np.unique(counts[counts > 0]):  # Rows that lack as many cells make one batch.
        rows = np.flatnonzero(counts == count)
        at = missing[rows].nonzero()[1].reshape(-1, count)
        block = at[:, :, None], at[:, None, :]
        C = np.linalg.inv(precision[block])
        filled[rows[:, None], at] = -np.einsum("rij,rj->ri", C, pull[rows[:, None], at])
        np.add.at(covariance, block, C * (weights[rows] / weights.sum())[:, None, None])
        log_dets[rows] = np.linalg.slogdet(2 * np.pi * C)[1]
    return Conditioned(filled, (covariance + covariance.T) / 2, log_dets)


def mean_log_density(residuals: Array, precision: Array, weights: Array | None = None) -> float:
    """The weighted mean over rows of the Gaussian log-density of their observed cells.

    ``residuals`` (n, q) are the rows less their means. On held-out rows, this is the likelihood
    that every search takes. It adds up over the blocks of a block-diagonal ``precision``.
    """
    weights = np.ones(len(residuals)) if weights is None else weights
    log_dets: Array | float = 0.0
    if np.isnan(residuals).any():
        residuals, _, log_dets = complete(residuals, precision, weights)
    factor = np.linalg.cholesky(precision / (2 * np.pi))
    whole = np.log(factor.diagonal()).sum() - np.pi * ((residuals @ factor) ** 2).sum(axis=1)
    return float(weights @ (whole + log_dets / 2) / weights.sum())
