"""`Entrywise`: all the ℓ1 terms, bounds and known zeros on one matrix, as one term."""

from dataclasses import dataclass

import numpy as np

from gengm._support.cached import cached
from gengm._support.errors import Refusal
from gengm._support.kernels import kernel
from gengm._support.types import Array, Indices, Mask
from gengm.numerics.cones import Cones
from gengm.numerics.form import Form
from gengm.numerics.lasso import weighted_l1
from gengm.numerics.linalg import EPS
from gengm.numerics.projections import NONNEGATIVE, NORM, ZERO
from gengm.penalties.term import (
    Grip,
    ProximalTerm,
    Record,
    SavedTerm,
    SparseTerm,
    each_alone,
    where_zero,
)

_NO_BOUNDS = np.full((1, 1), -np.inf), np.full((1, 1), np.inf)


@dataclass(frozen=True, eq=False)
class Entrywise(ProximalTerm, SavedTerm, SparseTerm):
    """``Σ weights·|T|`` on ``lower ≤ T ≤ upper``.

    The arrays share one shape: that of T, or one row that stands for all of its rows.
    """

    weights: Array
    bounds: tuple[Array, Array] | None = None

    by_response = True
    has_metric = True
    kind = "entrywise"

    def __add__(self, other: "Entrywise") -> "Entrywise":
        weights = self.weights + other.weights
        if self.bounds is None and other.bounds is None:
            return Entrywise(weights)
        zeros = np.zeros(weights.shape)
        lower = np.maximum(self.limits[0], other.limits[0]) + zeros
        upper = np.minimum(self.limits[1], other.limits[1]) + zeros
        excludes_zero = (lower > 0) | (upper < 0)
        if (lower > upper).any() or (np.isinf(weights) & excludes_zero).any():
            raise Refusal("The bounds and the known zeros leave some entry no value to take.")
        return Entrywise(weights, (lower, upper))

    @property
    def limits(self) -> tuple[Array | float, Array | float]:
        """The bounds, which are infinite if there are none."""
        return self.bounds or (-np.inf, np.inf)

    @property
    def known_zeros(self) -> Mask:
        """The entries of infinite weight."""
        return np.isinf(self.weights)

    def at(self, rows: Indices, columns: Indices) -> tuple[Array, Array, Array]:
        """The weights, lower bounds and upper bounds of some entries."""
        weights = _entries(self.weights, rows, columns)
        lower, upper = self.bounds or _NO_BOUNDS
        return weights, _entries(lower, rows, columns), _entries(upper, rows, columns)

    def clip(self, matrix: Array) -> Array:
        """The nearest matrix within the bounds, with its known zeros at zero."""
        return np.where(self.known_zeros, 0.0, np.clip(matrix, *self.limits))

    def value(self, matrix: Array) -> float:
        """h."""
        if self.bounds and ((matrix < self.bounds[0]) | (matrix > self.bounds[1])).any():
            return np.inf
        return weighted_l1(self.weights, matrix)

    def prox(self, matrix: Array, step: Array | float) -> Array:
        """Soft thresholding, then clipping."""
        steps = step if isinstance(step, np.ndarray) else np.full((1, matrix.shape[1]), step)
        shrunk = _soft_threshold(matrix, steps, self.weights)
        return shrunk if self.bounds is None else np.clip(shrunk, *self.bounds)

    def form(self, shape: tuple[int, int]) -> Form:
        """A row for each weight, for each entry that is fixed, and for each other finite bound."""
        weights = np.broadcast_to(self.weights, shape).ravel()
        lower, upper = (
            np.where(np.isinf(weights), 0.0, np.broadcast_to(end, shape).ravel())
            for end in self.limits
        )
        can_move = lower < upper
        # The rows of each sort are ``b + sign·x``, in a cone of that sort's kind.
        charged = (weights > 0) & (weights < np.inf)
        has_lower, has_upper = can_move & (lower > -np.inf), can_move & (upper < np.inf)
        sort, at = np.nonzero([charged, ~can_move, has_lower, has_upper])
        kind = np.array([NORM, ZERO, NONNEGATIVE, NONNEGATIVE])[sort]
        sign = np.array([1.0, 1.0, 1.0, -1.0])[sort]
        b = np.choose(sort, [0.0, -lower[at], -lower[at], upper[at]])
        cone_weights = np.where(kind == NORM, weights[at], 0.0)
        cones = Cones(kind, np.ones_like(at), cone_weights, np.zeros_like(at))
        return Form.on_entries(len(weights), at, sign, b, cones)

    @cached
    def rates(self) -> tuple[Array, Array]:
        """The largest pulls up and down under which a zero entry stays zero."""
        if self.bounds is None:
            return self.weights, self.weights
        lower, upper = self.bounds
        up = np.where(upper > 0, self.weights, np.inf)
        return up, np.where(lower < 0, self.weights, np.inf)

    def subgradients(self, matrix: Array) -> tuple[Array, Array]:
        """The least and the greatest subgradient of each entry."""
        weights = self.weights
        low, high = np.where(matrix > 0, weights, -weights), np.where(matrix < 0, -weights, weights)
        if self.bounds is None:
            return low, high
        lower, upper = self.bounds
        return np.where(matrix > lower, low, -np.inf), np.where(matrix < upper, high, np.inf)

    def reach(self, matrix: Array) -> tuple[Array, Array]:
        """The largest pulls up and down to allow in a proof for ``matrix``.

        Towards a finite bound any pull has a finite `cost`. That is the better choice unless the
        bound is far away.
        """
        if self.bounds is None:
            return self.weights, self.weights
        size, weights = weighted_l1(self.weights, matrix), self.weights
        lower, upper = self.bounds
        with np.errstate(invalid="ignore"):  # A product 0·∞ counts as far.
            lower_is_near = weights * np.abs(lower - matrix) <= size
            upper_is_near = weights * np.abs(upper - matrix) <= size
        return np.where(upper_is_near, np.inf, weights), np.where(lower_is_near, np.inf, weights)

    def overshoot(self, slope: Array, error: Array, matrix: Array) -> Array:
        """The largest pull over its `reach`."""
        return _overshoot(slope, error, *self.reach(matrix)) * (1 + 2 * EPS)

    def cost(self, slope: Array, error: Array | float) -> float:
        """The c of `DualTerm`, for a slope that does not overshoot.

        It is the most that ``−⟨slope, T⟩ − h(T)`` can be, with its rounding. Each entry gains most
        at a finite bound or at zero.
        """
        if self.bounds is None:
            return 0.0
        weights, gain = np.where(self.known_zeros, 0.0, self.weights), -np.inf
        margin = error + 4 * EPS * (np.abs(slope) + weights)
        for end in (*self.bounds, np.zeros(weights.shape)):
            at = self.clip(np.where(np.isinf(end), 0.0, end))
            gain = np.maximum(gain, (margin - weights) * np.abs(at) - slope * at)
        return float(np.sum(gain) + EPS * np.count_nonzero(gain) * np.abs(gain).sum())

    def free(self, slope: Array, matrix: Array) -> Indices | None:
        """Entries with no weight, unless a bound holds them."""
        if self.bounds is None or self.weights.all():
            return each_alone(self.unpenalised)
        lower, upper = self.bounds
        up = (upper == np.inf) & ((matrix > lower) | (slope <= 0))
        down = (lower == -np.inf) & ((matrix < upper) | (slope >= 0))
        return each_alone((self.weights == 0) & (up | down))

    def admit(self, slope: Array, matrix: Array) -> tuple[Array, float]:
        """The slope, clipped."""
        up, down = self.reach(matrix)
        return np.clip(slope, -up, down), 0.0

    @cached
    def unpenalised(self) -> Mask | None:
        """The entries with no weight and no bound."""
        if self.bounds is None:
            return where_zero(self.weights)
        return where_zero(self.weights + np.isfinite(self.bounds).any(axis=0))

    @property
    def grip(self) -> Grip:
        """Two finite bounds hold an entry as a weight does."""
        lower, upper = self.limits
        held = (self.weights > 0) | (np.isfinite(lower) & np.isfinite(upper))
        rate = np.inf if np.all(lower == upper) else Grip.of(self.weights).rate
        return Grip(float(held.mean()), rate)

    @cached
    def allows_zero(self) -> bool:
        """Whether every entry may be zero."""
        return self.bounds is None or bool(((self.bounds[0] <= 0) & (self.bounds[1] >= 0)).all())

    def take(self, columns: Indices) -> "Entrywise":
        """The weights and bounds of some columns."""
        weights = self.weights.take(columns, 1)
        if self.bounds is None:
            return Entrywise(weights)
        lower, upper = self.bounds
        return Entrywise(weights, (lower.take(columns, 1), upper.take(columns, 1)))

    def restricted(self, columns: Indices) -> "Entrywise | None":
        """The same on fewer columns."""
        return self.take(columns) if self.allows_zero else None

    def pressure(self, slope: Array) -> Array:
        """The largest pull over its rate."""
        up, down = self.rates
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.fmax.reduce(np.fmax(-slope / up, slope / down), axis=0, initial=0.0)

    def leftover(self, rising: Array, falling: Array) -> tuple[Array, Array]:
        """Each pull less its rate. A bound that excludes zero is an infinite pull."""
        (up, down), (lower, upper) = self.rates, self.limits
        pushed = np.where((lower > 0) | (upper < 0), np.inf, -np.inf)
        with np.errstate(invalid="ignore"):
            return np.fmax(rising - up, pushed), np.fmax(falling - down, pushed)

    def record(self, slope: Array) -> Record:
        """The weights and the bounds."""
        lower, upper = self.limits
        return {"weights": self.weights, "lower": lower, "upper": upper, "slope": slope}


@kernel
def _entries(matrix: Array, rows: Indices, columns: Indices) -> Array:
    """Entries of a matrix in which one row, or one column, may stand for all."""
    values, (height, width) = np.empty(len(rows)), matrix.shape
    for e in range(len(rows)):
        values[e] = matrix[rows[e] if height > 1 else 0, columns[e] if width > 1 else 0]
    return values


@kernel
def _soft_threshold(values: Array, steps: Array, weights: Array) -> Array:
    result = np.empty(values.shape)
    for i in range(len(values)):
        step, weight = steps[i % len(steps)], weights[i % len(weights)]
        for j in range(values.shape[1]):
            reach = step[j] * weight[j]
            result[i, j] = values[i, j] - min(max(values[i, j], -reach), reach)
    return result


@kernel
def _overshoot(slope: Array, error: Array, up: Array, down: Array) -> Array:
    largest = np.zeros(len(slope))
    for i in range(len(slope)):
        ups, downs, errors = up[i % len(up)], down[i % len(down)], error[i % len(error)]
        most = 0.0
        for j, value in enumerate(slope[i]):
            if errors[j] - value > ups[j] * most:  # False where the product is ∞·0.
                most = (errors[j] - value) / ups[j]
            if errors[j] + value > downs[j] * most:
                most = (errors[j] + value) / downs[j]
        largest[i] = most
    return largest
