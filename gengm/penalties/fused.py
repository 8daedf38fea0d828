"""The fused lasso."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from gengm._support.cached import cached
from gengm._support.errors import Refusal
from gengm._support.types import Array, Indices, Mask
from gengm.data.labels import Names, as_frame, is_frame, positions
from gengm.numerics.cones import Cones
from gengm.numerics.form import Form
from gengm.numerics.linalg import EPS
from gengm.numerics.projections import NORM
from gengm.penalties import flows
from gengm.penalties.base import Penalty
from gengm.penalties.term import Grip, ProximalTerm, Record, SavedTerm, Term, where_zero
from gengm.penalties.weights import Formulas, Place, Symbols, Weights


@dataclass(frozen=True)
class Fused(Penalty):
    """``Σ |T[:, j] − T[:, k]|`` over pairs of predictors, which makes their links exactly equal.

    Alone it sets no link to zero, so it is usually added to `L1`. Under an array ``mu``, a pair
    takes the smaller of its two weights.

    Parameters
    ----------
    edges : pairs of names or positions, a table of them, or a NetworkX graph, optional
        By default, neighbouring columns.
    """

    edges: Any = None
    suits_precision = False

    def typeset(self, symbols: Symbols) -> Formulas:
        """The sum over the pairs of predictors that are joined."""
        mu = symbols.weight
        smaller = rf"\min({mu}_{{ij}}, {mu}_{{ik}})\,"
        outside, inside = ("", smaller) if symbols.is_array else (mu, "")
        cost = rf"{outside} \sum_{{i,\, j \sim k}} {inside}|T_{{ij}} - T_{{ik}}|"
        return symbols.of_norm(cost)

    def terms(self, weights: Weights) -> list[Term]:
        """The differences under ``weights``."""
        p = weights.place.shape[1]
        a, b = self._ends(p, weights.place.columns)
        smaller = np.minimum(weights.rows[:, a], weights.rows[:, b], order="C")
        smaller[np.isinf(smaller)] = 0.0  # Both ends are known zeros.
        return [EdgeDifferences(smaller, a, b, p)]

    def for_columns(self, kept: Indices, place: Place, unit: Array) -> "Fused":
        """The edges between those columns."""
        if self.edges is None:
            return self
        ends = self._ends(place.shape[1], place.columns)
        return Fused(kept.searchsorted(ends.T[np.isin(ends, kept).all(axis=0)]))

    def _ends(self, p: int, names: Names) -> Indices:
        edges = self.edges
        if edges is None:
            return np.array([np.arange(p - 1), np.arange(1, p)])
        if is_frame(edges):
            edges = as_frame(edges)[:, :2].rows()
        pairs = list(edges.edges() if hasattr(edges, "edges") else edges)
        if any(np.shape(pair) != (2,) for pair in pairs):
            raise Refusal("edges must hold pairs of predictors, such as [(0, 1), (1, 2)].")
        listed = positions([end for pair in pairs for end in pair], names, p)
        ends = np.unique(np.sort(np.array(listed, dtype=np.intp).reshape(-1, 2)), axis=0)
        return np.ascontiguousarray(ends[ends[:, 0] != ends[:, 1]].T)


@dataclass(frozen=True, eq=False)
class EdgeDifferences(ProximalTerm, SavedTerm):
    """``Σ weights·|T[:, a] − T[:, b]|``. It holds back the slopes that flows on its edges leave."""

    weights: Array
    a: Indices
    b: Indices
    p: int

    by_response = True
    has_metric = True
    kind = "fused"

    @cached
    def _chain(self) -> Array | None:
        """The weight between each column and the next, if no other pair has one."""
        if (self.b != self.a + 1).any():
            return None
        chain = np.zeros((len(self.weights), self.p))
        chain[:, self.a] = self.weights
        return chain

    @property
    def is_sharp(self) -> bool:
        """Only on a chain are the flows unique."""
        return self._chain is not None

    def value(self, matrix: Array) -> float:
        """h."""
        return float((self.weights * np.abs(matrix[:, self.a] - matrix[:, self.b])).sum())

    def prox(self, matrix: Array, step: Array | float) -> Array:
        """Exact on a chain, and iterative on other graphs."""
        step = np.full(matrix.shape, step)
        if self._chain is not None:
            return flows.denoise_chain(matrix, step, self._chain)
        nearest = flows.nearest(matrix, step, self.weights, self.a, self.b)
        return matrix - step * flows.divergence(nearest, self.a, self.b, self.p)

    def form(self, shape: tuple[int, int]) -> Form:
        """A row for each difference."""
        weights = np.broadcast_to(self.weights, (shape[0], len(self.a)))
        i, e = np.nonzero(weights)
        at = (np.column_stack([self.a[e], self.b[e]]) + self.p * i[:, None]).ravel()
        entries = np.tile([1.0, -1.0], len(e)), at, 2 * np.arange(len(e) + 1)
        M = sparse.csr_array(entries, (len(e), shape[0] * self.p))
        return Form.of(M, 0.0, Cones.of(NORM, np.ones(len(e)), weights[i, e]))

    def _flows(self, slope: Array, error: Array | float = 0.0) -> tuple[Array, Array]:
        """Flows whose divergence is ``slope``, and how far they may be from exact ones."""
        if self._chain is None:
            flow = flows.nearest(slope, np.ones(slope.shape), self.weights, self.a, self.b)
        else:
            flow = np.zeros((len(slope), len(self.a)))
        errors = error + np.zeros(slope.shape)
        doubt = flows.route(flow, slope, errors, self.weights, self.a, self.b)  # It mends `flow`.
        return flow, doubt

    def overshoot(self, slope: Array, error: Array, matrix: Array) -> Array:
        """The largest flow over its edge's weight."""
        flow, doubt = self._flows(slope, error)
        size = (np.abs(flow) + doubt) / np.where(self.weights > 0, self.weights, np.inf)
        return size.max(axis=1, initial=0.0) * (1 + 2 * EPS)

    def free(self, slope: Array, matrix: Array) -> Indices:
        """Each connected set of links may move as one."""
        return self._components

    @cached
    def _components(self) -> Indices:
        """For each column, the first column that edges of positive weight join it to."""
        firsts = []
        for kept in self.weights > 0:
            graph = sparse.coo_array((kept[kept], (self.a[kept], self.b[kept])), (self.p, self.p))
            labels = csgraph.connected_components(graph, directed=False)[1]
            firsts.append(np.unique(labels, return_index=True)[1][labels])
        return np.array(firsts)

    def admit(self, slope: Array, matrix: Array) -> tuple[Array, Array]:
        """The divergence of the flows, once they are clipped."""
        flow = np.clip(self._flows(slope)[0], -self.weights, self.weights)
        degrees = np.bincount(np.r_[self.a, self.b], minlength=self.p)
        error = EPS * degrees * self._touching  # Each entry sums that many flows.
        return flows.divergence(flow, self.a, self.b, self.p), error

    @cached
    def _touching(self) -> Array:
        """The sum of the weights at each entry."""
        sums = np.zeros((len(self.weights), self.p))
        for ends in (self.a, self.b):
            np.add.at(sums.T, ends, self.weights.T)
        return sums

    @cached
    def unpenalised(self) -> Mask | None:
        """The entries on no edge."""
        return where_zero(self._touching)

    @property
    def grip(self) -> Grip:
        """All directions but one in each component."""
        share = float(np.mean(self._components != np.arange(self.p)))
        return Grip(share, Grip.of(self.weights, self.p).rate if len(self.a) else 0.0)

    def record(self, slope: Array) -> Record:
        """The edges, their weights and their flows."""
        edges, flow = np.array([self.a, self.b]), self._flows(slope)[0]
        return {"weights": self.weights, "edges": edges, "flows": flow}
