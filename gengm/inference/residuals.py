"""What is left of the responses given some loci, as complete rows that may be permuted."""

from dataclasses import dataclass, replace

import numpy as np

from gengm._support.types import Array, Indices
from gengm.data.covariates import span, unit_columns, without
from gengm.inference.kinship import Kinship
from gengm.numerics.gaussian import complete
from gengm.numerics.regression import DEPENDENT

# With fewer degrees of freedom, the residuals have too few distinct permutations.
LEAST_FREE = 5


def beyond(basis: Array, columns: Array) -> Array:
    """An orthonormal basis of what ``columns``, about as long as 1, add to ``basis``."""
    rest, lengths = unit_columns(without(basis, columns), centre=False)
    return span(rest[:, lengths**2 > DEPENDENT])


@dataclass(frozen=True, eq=False)
class Pattern:
    """``responses`` that were observed in the same ``rows``, and the covariates' basis there."""

    responses: Indices
    rows: Indices
    fixed: Array


def patterns_of(Y: Array, fixed: Array) -> list[Pattern]:
    """The responses ``Y`` (n, q) sorted by the rows in which they are not NaN."""
    alike: dict[bytes, list[int]] = {}
    for k, missing in enumerate(np.isnan(Y).T):
        alike.setdefault(missing.tobytes(), []).append(k)
    found = [(np.array(ks), np.flatnonzero(~np.isnan(Y[:, ks[0]]))) for ks in alike.values()]
    return [Pattern(ks, rows, span(fixed[rows])) for ks, rows in found]


def residuals_of(Y: Array, patterns: list[Pattern], loci: Array) -> Array:
    """Each response less its fit to the covariates and ``loci`` (n, k), with NaN in its gaps."""
    residuals = np.full(Y.shape, np.nan)
    for pattern in patterns:
        cells = np.ix_(pattern.rows, pattern.responses)
        more = beyond(pattern.fixed, loci[pattern.rows])
        residuals[cells] = without(more, without(pattern.fixed, Y[cells]))
    return residuals


def covariance_of(residuals: Array) -> Array:
    """The covariance of ``residuals`` with gaps, by EM, under a ridge that keeps it invertible."""
    n, q = residuals.shape
    variances = np.maximum(np.nanmean(residuals**2, axis=0), DEPENDENT)
    covariance, ridge = np.diag(variances), np.diag(variances * 0.1 * q / n)
    for _ in range(15):
        filled, spread, _ = complete(residuals, np.linalg.inv(covariance), np.ones(n))
        covariance = filled.T @ filled / n + spread + ridge
    return covariance


@dataclass(frozen=True, eq=False)
class Whitening:
    """Combinations of the responses that each have their own share of variance from kinship.

    Residuals times ``into`` (q, r) are these combinations, and those times ``back`` are residuals.
    """

    kinship: Kinship
    into: Array
    back: Array
    shares: Array

    def apply(self, residuals: Array, loci: Array) -> Array:
        """``residuals`` with independent rows, given ``loci`` from which covariates are gone."""
        parts, axes = residuals @ self.into, self.kinship.axes
        for k in np.flatnonzero(self.shares):
            white = self.kinship.whiten(np.column_stack([parts[:, k], loci]), self.shares[k])
            parts[:, k] = without(beyond(axes[:, :0], white[:, 1:]), white[:, 0])
        return parts @ self.back


@dataclass(frozen=True, eq=False)
class Responses:
    """``Y`` (n, q), with NaN in its gaps, and how its residuals become complete, independent rows.

    A gap gets its expectation under ``precision``, or zero if that is ``None``.
    """

    Y: Array
    fixed: Array
    patterns: list[Pattern]
    precision: Array | None
    whitening: Whitening | None = None

    @classmethod
    def of(cls, Y: Array, fixed: Array) -> "Responses":
        """The responses of unrelated rows, given the covariates' basis ``fixed``."""
        responses = cls(Y, fixed, patterns_of(Y, fixed), None)
        if len(responses.patterns) == 1 or not responses.few:
            return responses
        covariance = covariance_of(residuals_of(Y, responses.patterns, Y[:, :0]))
        return replace(responses, precision=np.linalg.inv(covariance))

    @property
    def few(self) -> bool:
        """Whether there are rows enough to test one response given all the others."""
        return self.Y.shape[1] - 1 + LEAST_FREE <= len(self.Y) - self.fixed.shape[1]

    def given(self, loci: Array) -> Array:
        """The residuals (n, q) given the covariates and the columns ``loci`` (n, k)."""
        residuals = residuals_of(self.Y, self.patterns, loci)
        if self.precision is not None:
            residuals = complete(residuals, self.precision, np.ones(len(residuals))).residuals
        residuals = without(self.fixed, np.nan_to_num(residuals))
        if self.whitening is None:
            return residuals
        return self.whitening.apply(residuals, without(self.fixed, loci))

    def related_by(self, kinship: Kinship, X: Array) -> "Responses":
        """The same responses on related rows. ``X`` (p, n) holds the predictors' residuals.

        The combinations are those that both ``K`` and ``I`` leave uncorrelated, so that every
        other combination is whitened too.
        """
        residuals = self.given(self.Y[:, :0])
        into = back = np.eye(residuals.shape[1])
        if self.few:
            basis = span(residuals)
            rotated = kinship.axes.T @ basis
            basis = basis @ np.linalg.eigh(rotated.T * kinship.spectrum @ rotated)[1]
            back = basis.T @ residuals
            into = np.linalg.pinv(back)
        parts = residuals @ into
        leads, chance = np.abs(X @ parts).argmax(axis=0), 2 * np.log(len(X) * parts.shape[1])
        shares = [_share(kinship, y, X[j], chance) for y, j in zip(parts.T, leads, strict=True)]
        whitening = Whitening(kinship, into, back, np.array(shares)) if any(shares) else None
        return replace(self, whitening=whitening)


def _share(kinship: Kinship, y: Array, lead: Array, chance: float) -> float:
    """The share of ``y``, fitted beside its best predictor if that has more evidence than chance.

    One strong locus would pass for kinship, but a lead by chance takes some true kinship away.
    """
    share = kinship.share(y, lead[:, None])
    u, v = unit_columns(kinship.whiten(np.column_stack([y, lead]), share), centre=False)[0].T
    return share if kinship.free * (u @ v) ** 2 > chance else kinship.share(y, lead[:, None][:, :0])
