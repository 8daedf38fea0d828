"""The group lasso."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gengm._support.cached import cached
from gengm._support.errors import Refusal
from gengm._support.kernels import kernel
from gengm._support.types import Array, Indices, Mask
from gengm.data.labels import Names, align
from gengm.numerics.cones import Cones
from gengm.numerics.form import Form
from gengm.numerics.linalg import EPS
from gengm.numerics.projections import NORM
from gengm.penalties.base import Penalty
from gengm.penalties.entrywise import Entrywise
from gengm.penalties.term import Grip, ProximalTerm, Record, SavedTerm, SparseTerm, Term, where_zero
from gengm.penalties.weights import Formulas, Place, Symbols, Weights

# Newton's method in `shrink_group` ends within rounding of its root, or after so many steps.
AT_ROOT, MAX_STEPS = 1e-14, 50
LARGEST_PULL = 1e150  # Its square does not overflow.


@dataclass(frozen=True)
class Group(Penalty):
    """``Σ_g ‖T[:, g]‖``, which keeps or drops a group of predictors for all responses at once.

    Parameters
    ----------
    groups : sequence of length p, series or dictionary, optional
        A label for each predictor. By default each is a group of its own, as in the multi-task
        lasso. Groups are not weighted by their size: an array ``mu`` does that.
    """

    groups: Any = None
    suits_precision = False

    def typeset(self, symbols: Symbols) -> Formulas:
        """The sum of the groups' norms."""
        mu, g = symbols.weight, "j" if self.groups is None else "g"
        outside, inside = ("", rf"{mu}_{{:,{g}}} \circ ") if symbols.is_array else (mu, "")
        cost = rf"{outside} \sum_{g} \lVert {inside}T_{{:,{g}}} \rVert"
        return symbols.of_norm(cost)

    def terms(self, weights: Weights) -> list[Term]:
        """The norms under ``weights``."""
        p, names = weights.place.shape[1], weights.place.columns
        label = np.arange(p) if self.groups is None else self._labels(p, names)
        return [GroupNorms(weights.rows, label)]

    def for_columns(self, kept: Indices, place: Place, unit: Array) -> "Group":
        """The labels of those columns. The user's may cover all columns, or just those."""
        if self.groups is None:
            return self
        names = place.columns
        if len(self.groups) == len(kept):
            kept_names = tuple(names[j] for j in kept) if names else None
            return Group(self._labels(len(kept), kept_names))
        return Group(self._labels(unit.shape[1], names)[kept])

    def _labels(self, p: int, names: Names) -> Indices:
        labels = np.asarray(align(self.groups, "groups", None, names)).astype(str)
        if labels.shape != (p,):
            raise Refusal(f"groups needs one label for each of {p} predictors, not {labels.shape}.")
        return np.unique(labels, return_inverse=True)[1]


@dataclass(frozen=True, eq=False)
class GroupNorms(ProximalTerm, SavedTerm, SparseTerm):
    """``Σ_g ‖weights∘T‖`` over the columns whose ``label`` is g."""

    weights: Array
    label: Indices

    has_metric = True
    kind = "group"

    @cached
    def is_by_column(self) -> bool:
        """Whether group j is column j alone."""
        return bool((self.label == np.arange(len(self.label))).all())

    def norms(self, matrix: Array) -> Array:
        """The norm of each group."""
        squares = np.einsum("ij,ij->j", matrix, matrix)
        return np.sqrt(squares if self.is_by_column else np.bincount(self.label, squares))

    @property
    def known_zeros(self) -> Mask:
        """The entries of infinite weight."""
        return np.isinf(self.weights)

    @cached
    def _finite(self) -> Array:
        known = self.known_zeros
        return np.where(known, 0.0, self.weights) if known.any() else self.weights

    @cached
    def _reciprocal(self) -> Array:
        return np.divide(1, self.weights, out=np.zeros(self.weights.shape), where=self.weights > 0)

    def value(self, matrix: Array) -> float:
        """h."""
        has_known_zeros = self._finite is not self.weights
        if has_known_zeros and (self.known_zeros * matrix).any():
            return np.inf
        return float(self.norms(self._finite * matrix).sum())

    def prox(self, matrix: Array, step: Array | float) -> Array:
        """Shrink each group, or drop it."""
        return _prox(matrix, np.full(matrix.shape, 1 / step), self.weights, *self._members)

    @cached
    def _members(self) -> tuple[Indices, Indices]:
        """The columns group by group, and where each group ends."""
        return np.argsort(self.label, kind="stable"), np.cumsum(np.bincount(self.label))

    def form(self, shape: tuple[int, int]) -> Form:
        """One norm for each group, and the known zeros."""
        weights = np.broadcast_to(self._finite, shape).ravel()
        label, at = np.tile(self.label, shape[0]), np.flatnonzero(weights)
        at, level = at[np.argsort(label[at], kind="stable")], weights.max(initial=0.0)
        cones = Cones.of(NORM, np.unique(label[at], return_counts=True)[1], level)
        norms = Form.on_entries(len(weights), at, weights[at] / level, 0.0, cones)
        return norms.plus(Entrywise(self.weights - self._finite).form(shape))

    def overshoot(self, slope: Array, error: Array, matrix: Array) -> Array:
        """The largest norm of a group's slope over its weights."""
        largest = self.norms((np.abs(slope) + error) * self._reciprocal).max(initial=0.0)
        size = len(slope) + (1 if self.is_by_column else np.bincount(self.label).max())
        return np.full(len(slope), largest * (1 + (size + 4) * EPS))

    @cached
    def unpenalised(self) -> Mask | None:
        """The entries of zero weight."""
        return where_zero(self.weights)

    @property
    def grip(self) -> Grip:
        """That of a norm over a typical group."""
        return Grip.of(self.weights, 2 * len(self.label) / (self.label.max(initial=0) + 1))

    def restricted(self, columns: Indices) -> "GroupNorms":
        """The same on fewer columns."""
        if self.is_by_column:
            return GroupNorms(self.weights.take(columns, 1), np.arange(len(columns)))
        label = np.unique(self.label[columns], return_inverse=True)[1]
        return GroupNorms(self.weights.take(columns, 1), label)

    def pressure(self, slope: Array) -> Array:
        """The norm of each column's group. An unpenalised column always enters."""
        pressure = self.norms(slope * self._reciprocal)[self.label]
        if self.unpenalised is None:
            return pressure
        return np.where(self.unpenalised.any(axis=0), np.inf, pressure)

    def leftover(self, rising: Array, falling: Array) -> tuple[Array, Array]:
        """Nothing is left in a group whose pulls have a norm below 1."""
        pull = np.clip(np.maximum(rising, falling), 0, LARGEST_PULL)
        held = (self.norms(pull * self._reciprocal) < 1)[self.label] & (self.weights > 0)
        held |= self.known_zeros
        return np.where(held, -np.inf, rising), np.where(held, -np.inf, falling)

    def record(self, slope: Array) -> Record:
        """The weights and the labels."""
        return {"weights": self.weights, "groups": self.label, "slope": slope}


@kernel
def shrink_group(pull: Array, curvature: Array, weights: Array) -> None:
    """Replace ``pull`` by the x that minimises ``Σ (curvature·x²/2 − pull·x) + ‖weights∘x‖``."""
    # With ν = ‖weights∘x‖, x = ν·pull/(ν·curvature + weights²). Newton's method on the reciprocal
    # of ‖weights∘x‖/ν climbs to the ν at which it is 1, in one step if all entries are alike.
    nu = 0.0
    for _ in range(MAX_STEPS):
        square, fall = 0.0, 0.0
        for k in range(len(pull)):
            if 0 < weights[k] < np.inf:
                below = 1 / (nu * curvature[k] + weights[k] ** 2)
                share = (weights[k] * pull[k] * below) ** 2
                square, fall = square + share, fall + share * curvature[k] * below
        if square <= 1 + AT_ROOT or fall == 0:
            break
        nu += square * (np.sqrt(square) - 1) / fall
    for k in range(len(pull)):
        if weights[k] == 0:
            pull[k] = pull[k] / curvature[k] if curvature[k] > 0 else 0.0
        else:
            pull[k] = nu * pull[k] / (nu * curvature[k] + weights[k] ** 2) + 0.0  # Never −0.


@kernel
def _prox(matrix: Array, metric: Array, weights: Array, order: Indices, ends: Indices) -> Array:
    """Gather each group's entries into one vector, shrink that, and put them back."""
    q, result = len(matrix), np.empty(matrix.shape)
    values, reach, curvature = np.empty(matrix.size), np.empty(matrix.size), np.empty(matrix.size)
    start = 0
    for end in ends:
        for k, j in enumerate(order[start:end]):
            for i in range(q):
                at = k * q + i
                values[at], curvature[at] = matrix[i, j] * metric[i, j], metric[i, j]
                reach[at] = weights[i % len(weights), j]
        shrink_group(values[: (end - start) * q], curvature, reach)
        for k, j in enumerate(order[start:end]):
            for i in range(q):
                result[i, j] = values[k * q + i]
        start = end
    return result
