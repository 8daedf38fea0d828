"""Related rows: whether the predictors show any, and how to make the rows independent again.

A response is taken to have the covariance ``(1 − h)·I + h·K``, where ``K`` is the kinship and the
share ``h`` is fitted by restricted maximum likelihood.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize, sparse
from scipy.sparse import csgraph

from gengm._support.checks import check_size
from gengm._support.errors import Refusal
from gengm._support.types import Array, Indices
from gengm.data.covariates import span, unit_columns, without

FEWEST_MARKERS = 50  # Fewer columns of zeros and ones are more likely answers than a genome.
SAMPLE = 2000  # So many rows and columns are enough to recognise genotypes and relatives.
LINKED = 0.5  # Markers with a higher correlation are taken to lie on one chromosome.
LARGEST = 10_000  # The side of the largest matrix that is decomposed.
MOST_SHARE = 0.99


@dataclass(frozen=True, eq=False)
class Kinship:
    """``K`` given the covariates, by its ``axes`` (n, r) and positive eigenvalues ``spectrum``.

    ``free`` is the dimension that the covariates leave, and over it the eigenvalues have mean 1.
    """

    axes: Array
    spectrum: Array
    free: int

    @classmethod
    def of(cls, root: Array, free: int) -> "Kinship":
        """``K = root·rootᵀ``, where the covariates are already regressed out of ``root`` (n, m)."""
        way_out = "Pass kinship=None (--kinship none), with principal components as covariates."
        check_size(min(root.shape), "axes of a kinship matrix", LARGEST, way_out)
        wide, root = root.shape[1] > len(root), root.astype(np.float32)
        values, vectors = linalg.eigh(root @ root.T if wide else root.T @ root, driver="evd")
        kept = values > 1e-6 * values[-1]
        values, vectors = values[kept], vectors[:, kept]
        axes = vectors if wide else root @ vectors / np.sqrt(values)
        return cls(axes.astype(float), values.astype(float) * free / (values.sum() or 1), free)

    def among(self, rows: Indices, fixed: Array) -> "Kinship":
        """The kinship of some ``rows``, on which the covariates have the basis ``fixed``."""
        if len(rows) == len(self.axes):
            return self
        root = without(fixed, self.axes[rows] * np.sqrt(self.spectrum))
        return self.of(root, len(rows) - fixed.shape[1])

    def share(self, y: Array, beside: Array) -> float:
        """The share ``h`` of the residual ``y`` (n,), in a regression on the columns ``beside``."""
        beside = span(unit_columns(beside, centre=False)[0])
        columns = unit_columns(np.column_stack([beside, without(beside, y)]), centre=False)[0]
        rotated, k = self.axes.T @ columns, beside.shape[1]

        def deviance(share: float) -> float:
            extra = share / (1 - share) * self.spectrum
            gram = np.eye(k + 1) - rotated.T * (extra / (1 + extra)) @ rotated
            logs = 2 * np.log(np.linalg.cholesky(gram).diagonal())
            return np.log1p(extra).sum() + logs[:k].sum() + (self.free - k) * logs[k]

        best = optimize.minimize_scalar(deviance, bounds=(0, MOST_SHARE), options={"xatol": 0.005})
        return float(best.x) if best.fun < 0 else 0.0  # The deviance at 0 is 0.

    def whiten(self, values: Array, share: float) -> Array:
        """Residuals (n, k) times the inverse root of their covariance, up to a factor."""
        return values + self.axes @ (self._change(share)[:, None] * (self.axes.T @ values))

    def whiten_in_place(self, rows: Array, share: float) -> None:
        """`whiten` each of many ``rows`` (p, n), to single precision and in little memory."""
        axes = self.axes.astype(np.float32)
        factors = [axes * self._change(share).astype(np.float32), axes.T]
        if 2 * axes.shape[1] > len(axes):
            factors = [factors[0] @ factors[1]]
        for block in np.array_split(rows, 1 + len(rows) // 1000):
            change = block.astype(np.float32)
            for factor in factors:
                change = change @ factor
            block += change

    def _change(self, share: float) -> Array:
        return (1 + share / (1 - share) * self.spectrum) ** -0.5 - 1


def as_root(matrix: Array) -> Array:
    """A root ``R`` of a user's symmetric kinship ``matrix``, so that it equals ``RRᵀ``."""
    values, vectors = linalg.eigh(matrix, driver="evd")
    # A matrix from markers with gaps, or saved with few digits, is slightly indefinite.
    if -values[values < 0].sum() >= 0.1 * values[values > 0].sum():
        raise Refusal(
            "kinship is far from positive semidefinite, so it is no covariance of the rows. Give "
            "their similarities, not their distances."
        )
    return vectors[:, values > 0] * np.sqrt(values[values > 0] / values[-1])


def look_like_genotypes(X: Array) -> bool:
    """Whether the columns are many, and most lie close to their two ends and their middle."""
    if X.shape[1] < FEWEST_MARKERS:
        return False
    X = X[:, :: 1 + X.shape[1] // 200]
    X = X[:, np.ptp(X, axis=0) > 0]
    dosages = 2 * (X - X.min(axis=0)) / np.ptp(X, axis=0)
    near = np.mean((dosages - dosages.round()) ** 2, axis=0) < 0.15 * dosages.var(axis=0)
    return bool(2 * near.sum() > len(near))


def show_relatives(X: Array, fixed: Array) -> bool:
    """Whether the pairs of rows that are alike in one half of the genome are so in the other.

    In a simple cross they are not, however long the stretches that are inherited together.
    ``fixed`` is the basis of the covariates.
    """
    rows = np.random.default_rng(0).permutation(len(X))[:SAMPLE]
    fixed, sample = span(fixed[rows]), X[:, :: 1 + X.shape[1] // SAMPLE][rows]
    markers = unit_columns(without(fixed, unit_columns(sample)[0]), False)[0].astype(np.float32)
    projector = np.eye(len(rows), dtype=np.float32) - (fixed @ fixed.T).astype(np.float32)
    products = 1 - np.eye(len(rows), dtype=np.float32)
    for part in _unlinked_halves(markers):
        K = part @ part.T
        products *= K - K.trace() / projector.trace() * projector
    return bool(products.sum() > 4 * np.sqrt(2) * np.linalg.norm(products))  # Standard errors.


def _unlinked_halves(markers: Array) -> tuple[Array, Array]:
    """Two sets of columns, parted by a gap in their order and, if possible, in their linkage."""
    linked = sparse.csr_array(np.abs(markers.T @ markers) > LINKED)
    stretch = csgraph.connected_components(linked, directed=False)[1]
    low, high = np.quantile(stretch, [0.45, 0.55], method="nearest")
    halves = stretch < low, stretch > high
    if min(half.mean() for half in halves) < 0.2:  # Relatives can link nearly all markers.
        place = np.linspace(0, 1, len(stretch))
        halves = place < 0.45, place > 0.55
    return markers[:, halves[0]], markers[:, halves[1]]
