"""A sum of simple convex functions of consecutive rows: six cones, three norms and squares.

    ZERO          s = 0                       NORM     weight·‖s‖, which on one row is weight·|s|
    NONNEGATIVE   s ≥ 0                       SQUARE   weight·s²
    SECOND_ORDER  s₀ ≥ ‖s₁, s₂, …‖            NUCLEAR  weight·‖S‖_*, where s holds S by columns
    SEMIDEFINITE  S ⪰ 0, where s holds the upper triangle by rows, times √2 off the diagonal
    EXPONENTIAL   s₁·exp(s₀/s₁) ≤ s₂
    POWER         s₀^weight·s₁^(1 − weight) ≥ |s₂|
    SORTED        weight·Σ profileₖ·|s|₍ₖ₎, with the sizes and the profile both in falling order

Each is called a cone below. It lies above ``−yᵀs`` for every y in its dual set: the dual cone, or
the ball of radius ``weight`` in the dual norm. A square lies above ``−ys − y²/(4·weight)``.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cache
from itertools import compress
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import lapack
from scipy.optimize import isotonic_regression

from gengm._support.cached import cached
from gengm._support.types import Array, Indices, Mask
from gengm.numerics.linalg import EPS, eigen, sums_by
from gengm.numerics.projections import (
    EXPONENTIAL,
    NONNEGATIVE,
    NORM,
    NUCLEAR,
    POWER,
    SECOND_ORDER,
    SEMIDEFINITE,
    SORTED,
    SQUARE,
    ZERO,
    prox_of_vectors,
)

Number = TypeVar("Number", bound=np.generic)

# Points of about unit length, well inside the exponential cone and well inside its dual.
IN_EXPONENTIAL, IN_DUAL_EXPONENTIAL = (-0.8, 0.8, 1.2), (-1.0, 0.5, 1.0)
# Up to this share of a matrix's eigenvectors are found faster by themselves than all together.
FEW = 1 / 8
LARGE_SIDE = 40  # Smaller matrices are decomposed faster as one stack.
UNLIMITED = 1e300  # LAPACK takes no infinite end for a range of eigenvalues.


@dataclass(frozen=True, eq=False)
class Cones:
    """Cone k has ``size[k]`` rows. If they hold a matrix, that has ``height[k]`` rows.

    ``profiles`` has an array for each sorted norm in turn, which falls from 1 and is never
    negative.
    """

    kind: Indices
    size: Indices
    weight: Array
    height: Indices
    profiles: tuple[Array, ...] = ()

    @classmethod
    def of(
        cls, kind: int, size: ArrayLike, weight: Array | float = 0.0, height: Indices | int = 0
    ) -> "Cones":
        """Cones of one kind, one for each entry of ``size``."""
        sizes = np.asarray(size, np.intp)
        count = len(sizes)
        return cls(
            np.full(count, kind), sizes, np.full(count, weight, float), np.full(count, height)
        )

    @classmethod
    def joined(cls, parts: Sequence["Cones"]) -> "Cones":
        """One after the other."""
        parts = [part for part in parts if len(part.size)] or [cls.of(ZERO, [])]
        if len(parts) == 1:
            return parts[0]
        return cls(
            np.concatenate([part.kind for part in parts]),
            np.concatenate([part.size for part in parts]),
            np.concatenate([part.weight for part in parts]),
            np.concatenate([part.height for part in parts]),
            tuple(profile for part in parts for profile in part.profiles),
        )

    def take(self, chosen: Mask) -> "Cones":
        """The ``chosen`` cones."""
        profiles = tuple(compress(self.profiles, chosen[self.kind == SORTED]))
        return Cones(
            self.kind[chosen], self.size[chosen], self.weight[chosen], self.height[chosen], profiles
        )

    def times(self, factor: Array | float) -> "Cones":
        """These with each norm and square multiplied by ``factor``."""
        scaled = copy(self)  # It shares the cached indices, none of which depends on a weight.
        vars(scaled)["weight"] = np.where(self.is_cost, factor * self.weight, self.weight)
        return scaled

    @cached
    def ends(self) -> Indices:
        """Where each cone ends."""
        return np.cumsum(self.size)

    @cached
    def starts(self) -> Indices:
        """The first row of each cone."""
        return self.ends - self.size

    @cached
    def of_row(self) -> Indices:
        """The cone of each row."""
        return np.repeat(np.arange(len(self.size)), self.size)

    @cached
    def is_cost(self) -> Mask:
        """Which are norms or squares, and so constrain nothing."""
        return self.kind >= NORM

    @cached
    def is_ball(self) -> Mask:
        """Which have a ball for their dual set."""
        return self.is_cost & (self.kind != SQUARE)

    def sums(self, values: Array | Indices | Mask) -> Array:
        """The sum of ``values`` over each cone's rows."""
        return sums_by(self.of_row, values, len(self.size))

    def lengths(self, values: Array) -> Array:
        """The Euclidean norm of ``values`` on each cone's rows."""
        return np.sqrt(self.sums(values * values))

    def largest(self, values: NDArray[Number]) -> NDArray[Number]:
        """The largest of ``values`` on each cone's rows."""
        return np.maximum.reduceat(values, self.starts) if len(values) else values

    def alike(self, *kinds: int) -> Iterator[tuple[Indices, Indices]]:
        """The cones of these ``kinds`` in batches of one shape: their numbers, and their rows."""
        return (batch for kind in kinds for batch in self._batches.get(kind, ()))

    def sorted_norms(self) -> Iterator[tuple[int, slice, Array]]:
        """The number, the rows and the profile of each."""
        numbers = np.flatnonzero(self.kind == SORTED).tolist() if self.profiles else []
        for k, profile in zip(numbers, self.profiles, strict=True):
            yield k, slice(self.starts[k], self.ends[k]), profile

    @cached
    def _batches(self) -> dict[int, list[tuple[Indices, Indices]]]:
        batches: dict[int, list[tuple[Indices, Indices]]] = {}
        for kind in np.flatnonzero(np.bincount(self.kind)).tolist():
            left = np.flatnonzero(self.kind == kind)
            while len(left):
                size, height = self.size[left], self.height[left]
                same = (size == size[0]) & (height == height[0])
                rows = self.starts[left[same], None] + np.arange(size[0])
                batches.setdefault(kind, []).append((left[same], rows))
                left = left[~same]
        return batches

    def value(self, s: Array) -> float:
        """The sum of the norms and the squares."""
        return float(self.costs(s).sum())

    def costs(self, s: Array) -> Array:
        """The value of each norm and square, and zero for each constraint."""
        sizes = self.lengths(s)
        sizes[self.kind == SQUARE] **= 2
        for at, rows in self.alike(NUCLEAR):
            sizes[at] = np.linalg.svd(self._rectangles(s[rows], at), compute_uv=False).sum(axis=1)
        for k, own, profile in self.sorted_norms():
            sizes[k] = profile @ _falling(np.abs(s[own]))
        return np.where(self.is_cost, self.weight * sizes, 0.0)

    def prox(self, v: Array, stiffness: Array) -> Array:
        """The s that minimises each cone's function plus ``stiffness·‖s − v‖²/2``."""
        s = prox_of_vectors(v, self.kind, self.ends, self.weight, stiffness)
        for at, rows in self.alike(SEMIDEFINITE):
            s[rows] = _semidefinite_part(v[rows], self.height[at[0]])
        for at, rows in self.alike(NUCLEAR):
            left, values, right = np.linalg.svd(self._rectangles(v[rows], at), full_matrices=False)
            values = np.maximum(values - (self.weight[at] / stiffness[at])[:, None], 0.0)
            s[rows] = ((left * values[:, None]) @ right).reshape(rows.shape)
        for k, own, profile in self.sorted_norms():
            s[own] = _shrunk_by_rank(v[own], self.weight[k] / stiffness[k] * profile)
        return s

    def _rectangles(self, values: Array, at: Indices) -> Array:
        return values.reshape(len(at), -1, self.height[at[0]])

    def nearest(self, s: Array) -> Array:
        """The nearest rows that meet the constraints."""
        return np.where(self.is_cost[self.of_row], s, self.prox(s, np.full(len(self.size), np.inf)))

    def nearest_dual(self, y: Array) -> Array:
        """The nearest point of the dual sets."""
        is_square = (self.kind == SQUARE)[self.of_row]
        return np.where(is_square, y, y + self.prox(-y, np.ones(len(self.size))))

    def centre(self, dual: bool = False) -> Array:
        """A point well inside each cone or its dual, and zero on the other rows."""
        e = np.zeros(len(self.of_row))
        e[self.starts[(self.kind == NONNEGATIVE) | (self.kind == SECOND_ORDER)]] = 1.0
        for at, rows in self.alike(SEMIDEFINITE):
            upper = triangle(self.height[at[0]])
            e[rows] = upper.rows == upper.columns
        for _, rows in self.alike(EXPONENTIAL):
            e[rows] = IN_DUAL_EXPONENTIAL if dual else IN_EXPONENTIAL
        for _, rows in self.alike(POWER):
            e[rows] = 1.0, 1.0, 0.0
        return e

    def holds(self, s: Array, radius: Array, dual: bool = False) -> bool:
        """Whether all within ``radius`` of ``s`` is proved to lie in the cones, or the dual sets.

        The rows of `ZERO` are not judged.
        """
        radius = radius + 4 * EPS * np.abs(s)
        with np.errstate(all="ignore"):
            for k, own, profile in self.sorted_norms() if dual else ():
                if not _is_dominated(np.abs(s[own]) + radius[own], self.weight[k] * profile):
                    return False
            return all(
                self._holds(kind, at, s[rows], radius[rows], dual)
                for kind, batches in self._batches.items()
                for at, rows in batches
                if kind != SORTED
            )

    def _holds(self, kind: int, at: Indices, s: Array, radius: Array, dual: bool) -> bool:
        """`holds` for one batch, in which ``s`` and ``radius`` have a row for each cone."""
        if kind in (ZERO, SQUARE) or (kind in (NORM, NUCLEAR) and not dual):
            return True
        used = (radius != 0).any(axis=1)  # The others are exactly zero, which lies in every set.
        if not used.any():
            return True
        if not used.all():
            at, s, radius = at[used], s[used], radius[used]
        weight, up = self.weight[at], 1 + s.shape[1] * EPS  # `up` covers the rounding of a norm.
        if kind == NONNEGATIVE:
            return bool((s >= radius).all())
        if kind == NORM:
            return bool((up * _norms(np.abs(s) + radius) <= weight).all())
        if kind == SECOND_ORDER:
            return bool((up * _norms((np.abs(s) + radius)[:, 1:]) <= (s - radius)[:, 0]).all())
        if kind == SEMIDEFINITE:
            return _above(symmetric(s, self.height[at[0]]), up * _norms(radius))
        if kind == NUCLEAR:
            return _below(self._rectangles(s, at), weight - up * _norms(radius))
        if kind == EXPONENTIAL:
            return _in_exponential(s, radius, dual)
        return _in_power(s, radius, weight, dual)


class Triangle(NamedTuple):
    """The upper triangle of a matrix, row by row, as a `SEMIDEFINITE` cone holds it."""

    rows: Indices
    columns: Indices
    factor: Array  # √2 off the diagonal, and 1 on it.
    place: Indices  # For every entry of the matrix, where it stands in the triangle.


@cache
def triangle(side: int) -> Triangle:
    """That of a matrix with ``side`` rows."""
    i, j = np.triu_indices(side)
    place = np.zeros((side, side), np.intp)
    place[i, j] = place[j, i] = np.arange(len(i))
    return Triangle(i, j, np.where(i == j, 1.0, np.sqrt(2)), place)


def symmetric(rows: Array, side: int) -> Array:
    """The matrix, or the stack of them, that the rows of a `SEMIDEFINITE` cone hold."""
    upper = triangle(side)
    return (rows / upper.factor).take(upper.place, axis=-1)


def packed(matrix: Array) -> Array:
    """The rows that hold a symmetric matrix, or a stack of them."""
    side = matrix.shape[-1]
    rows = matrix.reshape(*matrix.shape[:-2], -1).take(_flat_triangle(side), axis=-1)
    return rows * triangle(side).factor


@cache
def _flat_triangle(side: int) -> Indices:
    upper = triangle(side)
    return upper.rows * side + upper.columns


def _semidefinite_part(v: Array, side: int) -> Array:
    if side == 1:  # SciPy gives dsyevr too little memory for one number.
        return np.maximum(v, 0.0)
    if len(v) > 1 and side < LARGE_SIDE:
        values, vectors = np.linalg.eigh(symmetric(v, side))
        return packed((vectors * np.maximum(values, 0.0)[:, None]) @ vectors.mT)
    return np.array([packed(_positive_part(matrix)) for matrix in symmetric(v, side)])


def _positive_part(matrix: Array) -> Array:
    """``matrix`` without its negative eigenvalues. A few of either sign are found faster."""
    factor, pivots, _ = lapack.dsytrf(matrix, lower=1)
    # The D of LDLᵀ has as many positive ones, of which each 2×2 block holds one.
    share = np.where(pivots > 0, factor.diagonal() > 0, 0.5).mean()
    if share >= 1 - FEW:
        return matrix + _from_positive_pairs(-matrix, are_few=True)
    return _from_positive_pairs(matrix, are_few=share <= FEW)


def _from_positive_pairs(matrix: Array, are_few: bool) -> Array:
    failed = True
    if are_few:
        values, vectors, count, _, failed = lapack.dsyevr(
            matrix, range="V", vl=0, vu=UNLIMITED, lower=1
        )
        values, vectors = values[:count], vectors[:, :count]
    if failed:
        values, vectors = eigen(matrix)
    half = vectors[:, values > 0] * np.sqrt(values[values > 0])
    return half @ half.T


def _falling(values: Array) -> Array:
    return np.sort(values)[::-1]


def _shrunk_by_rank(v: Array, cuts: Array) -> Array:
    """Cut the k-th largest size by ``cuts[k]``, and pool sizes that would change places.

    That is the proximal map of a sorted norm (Bogdan and others, 2015).
    """
    order, sizes = np.argsort(-np.abs(v)), np.empty(len(v))
    sizes[order] = isotonic_regression(np.abs(v[order]) - cuts, increasing=False).x
    return np.sign(v) * np.maximum(sizes, 0.0)


def _is_dominated(sizes: Array, limits: Array) -> bool:
    """Whether the k largest ``sizes`` are proved to sum to at most the first k ``limits``."""
    up = 1 + 2 * (len(sizes) + 1) * EPS  # It covers the rounding of both sums.
    return bool((up * np.cumsum(_falling(sizes)) <= np.cumsum(limits)).all())


def _norms(rows: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))


def _above(matrices: Array, floor: Array) -> bool:
    """Whether each matrix is proved to have no eigenvalue below its ``floor`` (Rump, 2006)."""
    side = matrices.shape[1]
    size = np.abs(matrices.diagonal(axis1=1, axis2=2)).sum(axis=1) + side * np.abs(floor)
    shift = floor + (side + 4) * EPS * size
    try:
        factors = np.linalg.cholesky(matrices - shift[:, None, None] * np.eye(side))
    except np.linalg.LinAlgError:
        return False
    return bool(np.isfinite(factors).all())


def _below(Y: Array, ceiling: Array) -> bool:
    """Whether each matrix is proved to have no singular value above its ``ceiling``."""
    gram = Y.mT @ Y if Y.shape[1] > Y.shape[2] else Y @ Y.mT
    error = (max(Y.shape) + 4) * EPS * _norms(Y.reshape(len(Y), -1)) ** 2
    return bool((ceiling > 0).all()) and _above(-gram, error - ceiling**2 * (1 - 4 * EPS))


def _in_exponential(s: Array, radius: Array, dual: bool) -> bool:
    """Whether ``x ≤ y·(log z − log y)`` throughout. That is concave in y, so its ends decide."""
    if dual:  # (u, v, w) is in the dual cone if (u − v, −u, w) is in the cone.
        into = np.array([[1.0, -1, 0], [-1, 0, 0], [0, 0, 1]])
        s, radius = s @ into, radius @ np.abs(into)
    low, high = s - radius, s + radius
    x, log_z = high[:, 0], np.log(low[:, 2])
    for y in (low[:, 1], high[:, 1]):
        log_y = np.log(y)
        error = 8 * EPS * (np.abs(log_z) + np.abs(log_y))
        if not (y * (log_z - log_y - error) - x >= 0).all():
            return False
    return True


def _in_power(s: Array, radius: Array, alpha: Array, dual: bool) -> bool:
    """Whether ``x^α·y^(1−α) ≥ |z|`` throughout. The dual cone divides x by α, and y by 1 − α."""
    shares = np.column_stack([alpha, 1 - alpha])
    logs = np.log((s - radius)[:, :2] / (shares if dual else 1.0))
    mean = (shares * (logs - 8 * EPS * (1 + np.abs(logs)))).sum(axis=1)
    return bool((np.exp(mean) >= (np.abs(s) + radius)[:, 2]).all())
