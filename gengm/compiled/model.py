"""`Model`: the one compiled definition of a problem, which values, proofs and solvers all read.

    minimise  Σ_k weight_k·f_k(A_k, T_k) + cᵀx + d + g(b − Mx)

Each f_k is the smooth part of a group's problem. The rest is a `Form`, in which x holds the groups'
A and T, then the user's variables, and then those that the compilation added. All are equilibrated.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from gengm._support.cached import cached
from gengm._support.types import Array, Indices, Mask
from gengm.compiled.equilibration import Scaling, equilibrate, equilibrate_at
from gengm.compiled.piece import Piece, Source, Unknown
from gengm.numerics.cones import triangle
from gengm.numerics.form import Form
from gengm.numerics.linalg import FEASIBILITY, scales
from gengm.posed import Point, Posed

Matrices = tuple[Array, Array]


@dataclass(frozen=True, eq=False)
class Group:
    """A likelihood, and the columns of x that hold its upper triangle of A and its T.

    A known precision has none. The penalties of ``problem`` play no part.
    """

    problem: Posed
    weight: float
    of_A: slice
    of_T: slice


@dataclass(frozen=True, eq=False)
class Model:
    """``unknowns`` gives the columns of each matrix and variable.

    The user's units are ``columns`` times x, and a move of ``unit`` in x is one of unit scale. With
    no ``likelihood``, the groups only name their columns, and the form is the whole objective.

    Each of ``sources`` has a row of ``linear_costs`` and one of ``constants``. The first row of
    each cone is ``row_factors`` times what it was as compiled.
    """

    groups: tuple[Group, ...]
    form: Form
    columns: Array
    unit: Array
    unknowns: tuple[tuple[Unknown, slice], ...]
    sources: tuple[Source, ...]
    linear_costs: sparse.csr_array
    constants: Array
    row_factors: Array
    likelihood: bool = True

    @property
    def likelihoods(self) -> tuple[Group, ...]:
        """The groups whose smooth part is in the objective."""
        return self.groups if self.likelihood else ()

    @property
    def width(self) -> int:
        """How many columns the groups' matrices take."""
        return self.groups[-1].of_T.stop

    @cached
    def objective_unit(self) -> float:
        """The size in which tolerances are measured."""
        return max(group.problem.objective_unit for group in self.groups)

    def matrices(self, x: Array) -> list[Matrices]:
        """Each group's A and T in the user's units."""
        raw, found = x * self.columns + 0.0, list[Matrices]()
        for group in self.groups:
            q, known = group.problem.q, group.problem.known_precision
            A = raw[group.of_A][triangle(q)[3]] if known is None else known
            found.append((A, raw[group.of_T].reshape(q, group.problem.p)))
        return found

    def vector(self, matrices: Sequence[Matrices], slopes: bool = False) -> Array:
        """The x that holds ``matrices``, and zeros. As ``slopes``, they give a gradient in x."""
        x = np.zeros(len(self.columns))
        for group, (A, T) in zip(self.groups, matrices, strict=True):
            i, j = triangle(len(A))[:2]
            if not group.problem.precision.is_fixed:
                x[group.of_A] = A[i, j] * (group.weight * (2 - (i == j)) if slopes else 1)
            x[group.of_T] = T.ravel() * (group.weight if slopes else 1)
        return x * self.columns if slopes else x / self.columns

    def values(self, x: Array) -> dict[Any, Array]:
        """Each unknown's value in the user's units, by its key."""
        raw = x * self.columns + 0.0
        return {unknown.key: unknown.matrix(raw[at]) for unknown, at in self.unknowns}

    def points(self, x: Array) -> tuple[Point, ...] | None:
        """Each likelihood at ``x``, or ``None`` if a precision is not positive definite."""
        pairs = zip(self.likelihoods, self.matrices(x), strict=False)
        points = tuple(Point.of(group.problem, A, T, 0.0) for group, (A, T) in pairs)
        return None if None in points else points  # type: ignore[return-value]

    def rescaled(self, x: Array) -> "Model":
        """The model in the units that suit ``x``, which lies well inside its cones."""
        sizes = []
        for (A, _), (unit, links) in zip(self.matrices(x), self.matrices(self.unit), strict=True):
            change = np.sqrt(np.minimum(np.abs(A.diagonal()) / unit.diagonal(), 1.0))
            sizes.append((unit * np.outer(change, change), links * change[:, None]))
        known = self.vector(sizes)[: self.width]
        scaling = equilibrate_at(self.form, known, x, self.objective_unit)
        return replace(
            self,
            form=scaling.apply(self.form),
            columns=self.columns * scaling.columns,
            unit=scaling.unit,
            row_factors=self.row_factors * scaling.factor[: len(self.row_factors)],
        )

    def costs(self, x: Array) -> Array:
        """What each source costs, as it was compiled."""
        of_cones = self.form.cones.costs(self.form.b - self.form.M @ x)
        of_sources = np.bincount(self.form.source, of_cones, len(self.sources))
        return self.linear_costs @ (x * self.columns) + self.constants + of_sources

    @cached
    def is_of_matrices(self) -> Mask:
        """The cones that hold no other column than those of the groups' matrices."""
        is_further = np.arange(len(self.columns)) >= self.width
        return self.form.cones.sums(self.form.sizes @ is_further) == 0

    @cached
    def allowance(self) -> Array:
        """How far each cone may be missed: by what a move of `FEASIBILITY` in each entry causes.

        Every entry of a row counts as its smallest, so that a large one excuses nothing.
        """
        form, least = self.form, np.zeros(len(self.form.b))
        if form.M.nnz:
            reach, used = form.sizes.data * self.unit[form.M.indices], form.lengths > 0
            least[used] = np.minimum.reduceat(reach, form.M.indptr[:-1][used])
        return FEASIBILITY * form.cones.largest(least * form.lengths)

    def plus(self, *forms: Form) -> "Model":
        """The model with further terms, which may bring columns of their own."""
        form = self.form.plus(*forms)
        columns, unit = (
            np.append(v, np.ones(len(form.c) - len(v))) for v in (self.columns, self.unit)
        )
        return replace(self, form=form, columns=columns, unit=unit)

    def restricted(self, predictors: Sequence[Indices]) -> tuple["Model", Mask, Mask]:
        """The model on each group's ``predictors``, and the columns and cones that it keeps."""
        kept, groups, first = np.ones(len(self.columns), bool), [], 0
        for group, some in zip(self.groups, predictors, strict=True):
            problem, middle = group.problem, first + group.of_A.stop - group.of_A.start
            kept[group.of_T] = np.tile(np.isin(np.arange(problem.p), some), problem.q)
            of_A, first = slice(first, middle), middle + problem.q * len(some)
            groups.append(Group(problem.restricted(some), group.weight, of_A, slice(middle, first)))
        form = self.form.given(~kept, 0 * self.columns)
        used = form.cones.sums(form.lengths) > 0
        changes: Any = {"columns": self.columns[kept], "unit": self.unit[kept], "unknowns": ()}
        return replace(self, groups=tuple(groups), form=form.take(used), **changes), kept, used


@dataclass(frozen=True, eq=False)
class ModelPoint:
    """A model at ``x``. ``value`` leaves the constraints out, and ``missed`` is their breach."""

    model: Model
    x: Array
    points: tuple[Point, ...]
    value: float
    missed: Array

    @classmethod
    def at(cls, model: Model, x: Array) -> "ModelPoint | None":
        """``None`` where a precision is not positive definite."""
        form = model.form
        if not np.isfinite(x).all() or (points := model.points(x)) is None:
            return None
        s = form.b - form.M @ x
        value = form.c @ x + form.d + form.cones.value(s)
        for group, point in zip(model.likelihoods, points, strict=True):
            value += group.weight * point.objective
        missed = form.cones.lengths(s - form.cones.nearest(s))
        return cls(model, x, points, float(value), missed)

    def broken(self, share: float = 1.0) -> Mask:
        """The cones that are missed by more than this ``share`` of their allowance."""
        form = self.model.form
        rounding = 1e-13 * form.cones.lengths(form.sizes @ np.abs(self.x) + np.abs(form.b))
        return self.missed > share * self.model.allowance + rounding

    def charges(self, y: Array) -> Array:
        """What the breach of each cone is worth, at the prices ``y``."""
        return self.model.form.cones.lengths(y) * self.missed


def assemble(
    groups: Sequence[tuple[Posed, float]],
    pieces: Sequence[Piece],
    likelihood: bool,
    memory: dict[Any, Any],
) -> Model:
    """The model of weighted problems and ``pieces``. ``memory`` keeps the last equilibration.

    Its "scales" may give each group's responses other scales than the data's.
    """
    unknowns = [
        unknown
        for k, (problem, _) in enumerate(groups)
        for unknown in (Unknown.precision(problem.q, k), Unknown.links(problem.q, problem.p, k))
    ]
    unknowns += [u for piece in pieces for u in piece.unknowns if u.variable is not None]
    unknowns = list({unknown.key: unknown for unknown in unknowns}.values())
    ends = np.cumsum([0, *(unknown.size for unknown in unknowns)]).tolist()
    span = {u.key: np.arange(*ends[k : k + 2]) for k, u in enumerate(unknowns)}
    n, columns = ends[-1], []
    for piece in pieces:
        named = [span[unknown.key] for unknown in piece.unknowns]
        own = np.arange(n, n := n + len(piece.form.c) - sum(map(len, named)))
        columns.append(np.concatenate([*named, own]))
    numbered = [replace(p.form, source=0 * p.form.source + k) for k, p in enumerate(pieces)]
    form, known, x = Form.summed(numbered, columns, n), np.zeros(n, bool), np.zeros(n)
    units = []
    for k, (problem, _) in enumerate(groups):
        y, at = problem.precision.link_unit(problem.data), triangle(problem.q)[:2]
        if problem.known_precision is None:
            y = memory["scales"][k] if "scales" in memory else y
            units.append(1 / np.outer(y, y)[at])
        else:
            known[span["A", k]], x[span["A", k]] = True, problem.known_precision[at]
        units.append(1 / np.outer(y, scales(problem.curvature(problem.prior_scale))).ravel())
    form, places = form.given(known, x) if known.any() else form, np.cumsum(np.r_[0, ~known])[ends]
    spans = [slice(*places[k : k + 2].tolist()) for k in range(len(unknowns))]
    linear = _linear_costs(pieces, columns, n)
    constants = linear @ x + [piece.form.d for piece in pieces]
    scaling, form = _equilibrated(form, np.concatenate(units), memory)
    return Model(
        tuple(Group(*pair, *spans[2 * k : 2 * k + 2]) for k, pair in enumerate(groups)),
        form,
        scaling.columns,
        scaling.unit,
        tuple((u, at) for u, at in zip(unknowns, spans, strict=True) if at.stop > at.start),
        tuple(piece.source for piece in pieces),
        linear[:, np.flatnonzero(~known)] if known.any() else linear,
        constants,
        scaling.factor,
        likelihood,
    )


def _linear_costs(pieces: Sequence[Piece], columns: list[Indices], n: int) -> sparse.csr_array:
    """A row for each piece, which has these ``columns`` of ``n``."""
    values = np.concatenate([np.zeros(0), *(piece.form.c for piece in pieces)])
    places = np.concatenate([np.arange(0), *columns])
    costs = sparse.csr_array((values, places, np.cumsum([0, *map(len, columns)])), (len(pieces), n))
    costs.eliminate_zeros()
    return costs


def _equilibrated(form: Form, units: Array, memory: dict[Any, Any]) -> tuple[Scaling, Form]:
    """If the matrix is the last one, so is the scaled one, and solvers can keep its factors."""
    key = (
        form.M.shape,
        units,
        form.M.data,
        form.M.indices,
        form.M.indptr,
        form.cones.kind,
        form.cones.size,
    )
    old, scaling, M = memory.get(Scaling, (None, None, None))
    if old is None or not all(map(np.array_equal, old, key)):
        scaling, M = equilibrate(form, units), None
    form = scaling.apply(form, M)
    memory[Scaling] = key, scaling, form.M
    return scaling, form
