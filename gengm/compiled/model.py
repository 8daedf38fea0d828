"""`Model`: the one compiled definition of a problem, which values, proofs and solvers all read.

    minimise  Σ_k weight_k·f_k(A_k, T_k) + cᵀx + d + g(b − Mx)

Each f_k is the smooth part of a group's problem, or a likelihood that was found in the user's
terms. The rest is a `Form`, in which x holds the groups' A and T, then the user's other variables,
and then those that the compilation added. All are equilibrated.
"""

from collections.abc import Callable, Container, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gengm._support.cached import cached
from gengm._support.types import Array, Indices, Mask
from gengm.compiled.equilibration import Scaling, equilibrate_at
from gengm.compiled.piece import Piece, Source, Unknown
from gengm.numerics.cones import triangle
from gengm.numerics.form import Form
from gengm.numerics.linalg import FEASIBILITY
from gengm.numerics.projections import ZERO
from gengm.posed import Point, Posed

Matrices = tuple[Array, Array]
Values = dict[Any, Array]  # Of unknowns, by their keys.
Scalar = TypeVar("Scalar", bound=np.generic)


def keyed(matrices: Sequence[Matrices]) -> Values:
    """The precision and the links of each of the user's groups, as the values of unknowns."""
    pairs = enumerate(matrices)
    return {(kind, k): M for k, both in pairs for kind, M in zip("AT", both, strict=True)}


class Scaled(NamedTuple):
    """A ``form`` whose matrices have these ``units``, its ``scaling``, and its scaled matrix."""

    form: Form
    units: Array
    scaling: Scaling
    M: sparse.csr_array


@dataclass(eq=False)
class Cache:
    """What one compilation keeps for the next: the compilers of functions, and the last scaling."""

    compilers: dict[Hashable, list[Callable[[], Piece]]] = field(default_factory=dict)
    scaled: Scaled | None = None
    smooth: list[Posed] = field(default_factory=list)  # The likelihoods that were found.


@dataclass(frozen=True, eq=False)
class Group:
    """A likelihood, and the columns of x that hold its upper triangle of A and its T.

    A known precision has none. The penalties of ``problem`` play no part. At a ``weight`` of zero
    the group only names its columns. One that was found in a term has that term's ``source``.
    """

    problem: Posed
    weight: float
    of_A: slice
    of_T: slice
    source: int | None = None


@dataclass(frozen=True, eq=False)
class Model:
    """``unknowns`` gives the columns of each matrix and variable.

    The user's units are ``columns`` times x, and a move of ``unit`` in x is one of unit scale. The
    first groups were ``found`` in the user's terms, and the others are the user's own.

    Each of ``sources`` has a row of ``linear_costs`` and one of ``constants``. The rows are those
    that were compiled, times each of ``row_steps``. The objective varies by about
    ``objective_unit``, in which is the ``objective_factor`` that the user has put on it.
    """

    groups: tuple[Group, ...]
    form: Form
    columns: Array
    unit: Array
    unknowns: tuple[tuple[Unknown, slice], ...]
    sources: tuple[Source, ...]
    linear_costs: sparse.csr_array
    constants: Array
    row_steps: tuple[sparse.csr_array, ...]
    objective_unit: float
    objective_factor: float = 1.0
    found: int = 0

    @cached
    def likelihoods(self) -> tuple[Group, ...]:
        """The groups whose smooth part is in the objective. They come first."""
        return tuple(group for group in self.groups if group.weight)

    @property
    def shown(self) -> tuple[Group, ...]:
        """The groups that the user posed. A plain CVXPY program has none."""
        return self.groups[self.found :]

    @property
    def width(self) -> int:
        """How many columns the likelihoods' matrices take."""
        return self.likelihoods[-1].of_T.stop if self.likelihoods else 0

    @cached
    def parts(self) -> dict[str, tuple[Unknown, slice]]:
        """The user's own variables by name, with their columns. A repeated name gets a number."""
        found = dict[str, tuple[Unknown, slice]]()
        for unknown, at in self.unknowns:
            if unknown.variable is not None:
                name = unknown.variable.name()
                found[f"{name}_{len(found)}" if name in found else name] = unknown, at
        return found

    @cached
    def is_tied(self) -> Mask:
        """The columns of the likelihoods that were found, where they are no variable's."""
        tied = np.zeros(len(self.columns), bool)
        for group in self.groups[: self.found]:
            tied[group.of_A.start : group.of_T.stop] = True
        return tied & ~self.columns_of({unknown.key for unknown, _ in self.parts.values()})

    def without_likelihoods(self) -> "Model":
        """The model whose objective is the form alone."""
        return replace(self, groups=tuple(replace(group, weight=0.0) for group in self.groups))

    def unscaled(self, y: Array) -> Array:
        """The multipliers ``y`` as those of the rows that were compiled."""
        for step in reversed(self.row_steps):
            y = step.T @ y
        return y

    def matrices(self, x: Array) -> list[Matrices]:
        """Each group's A and T in the user's units."""
        raw, found = x * self.columns + 0.0, list[Matrices]()
        for group in self.groups:
            q, known = group.problem.q, group.problem.known_precision
            A = raw[group.of_A][triangle(q)[3]] if known is None else known
            found.append((A, raw[group.of_T].reshape(q, group.problem.p).copy()))
        return found

    def vector(self, matrices: Sequence[Matrices], slopes: bool = False) -> Array:
        """The x that holds the first groups' ``matrices``. As ``slopes``, they give a gradient."""
        x = np.zeros(len(self.columns))
        for group, (A, T) in zip(self.groups, matrices, strict=False):
            i, j = triangle(len(A))[:2]
            upper, links = A[i, j], T.ravel()
            if slopes:  # An entry off the diagonal stands in the matrix twice.
                upper, links = (
                    group.weight * np.where(i == j, upper, 2 * upper),
                    group.weight * links,
                )
            if not group.problem.precision.is_fixed:
                x[group.of_A] = upper
            x[group.of_T] = links
        return x * self.columns if slopes else x / self.columns

    def as_slopes(self, group: Group, gradient: Array) -> Matrices:
        """A ``gradient`` in x, as the slopes of the objective of ``group`` in its A and its T."""
        q, raw = group.problem.q, gradient / self.columns / group.weight
        of_T = raw[group.of_T].reshape(q, group.problem.p)
        if group.problem.precision.is_fixed:
            return np.zeros((q, q)), of_T
        return raw[group.of_A][triangle(q)[3]] / (2 - np.eye(q)), of_T

    def holding(self, values: Values) -> tuple[Array, Mask]:
        """The x in which unknowns have these ``values``, and the columns that those settle.

        An equality settles a column if the others in it are settled. The rest are `without_links`.
        """
        x, is_settled = self.without_links(), np.zeros(len(self.columns), bool)
        for unknown, at in self.unknowns:
            if unknown.key in values:
                x[at] = unknown.vector(values[unknown.key]) / self.columns[at]
                is_settled[at] = True
        equalities = self.form.take(self.form.cones.kind == ZERO)
        while not is_settled.all() and len(equalities.b):
            rest, open_ = equalities.given(is_settled, x), np.flatnonzero(~is_settled)
            if not len(rows := np.flatnonzero(rest.lengths == 1)):
                break
            first = rest.M.indptr[rows]
            x[open_[rest.M.indices[first]]] = rest.b[rows] / rest.M.data[first]
            is_settled[open_[rest.M.indices[first]]] = True
        return x, is_settled

    def columns_of(self, keys: Container[Hashable]) -> Mask:
        """The columns of the unknowns that have these ``keys``."""
        chosen = np.zeros(len(self.columns), bool)
        for unknown, at in self.unknowns:
            chosen[at] = unknown.key in keys
        return chosen

    def cones_within(self, columns: Mask) -> Mask:
        """The cones that hold no other column than these."""
        return self.form.cones.sums(self.form.sizes @ ~columns) == 0

    def values(self, x: Array) -> Values:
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
            change = np.sqrt(np.abs(A.diagonal()) / unit.diagonal())
            sizes.append((unit * np.outer(change, change), links * change[:, None]))
        known = self.vector(sizes)[: self.groups[-1].of_T.stop if self.groups else 0]
        scaling = equilibrate_at(self.form, known, x, self.objective_unit)
        return replace(
            self,
            form=scaling.apply(self.form),
            columns=self.columns * scaling.columns,
            unit=scaling.unit,
            row_steps=(*self.row_steps, *scaling.steps),
        )

    def assign(self, x: Array) -> None:
        """Leave ``x`` in the user's own variables."""
        for unknown, at in self.unknowns:
            unknown.assign((x * self.columns + 0.0)[at])

    def without_links(self) -> Array:
        """The x of independent responses of unit scale, with no links."""
        units = self.matrices(self.unit)
        return self.vector([(np.diag(A.diagonal()), np.zeros(T.shape)) for A, T in units])

    def slope(self, points: Sequence[Point]) -> Array:
        """The gradient in x of the likelihoods, at one of ``points`` for each."""
        if not points:
            return np.zeros(len(self.columns))
        return self.vector([(point.slope_A, point.residual.slope) for point in points], slopes=True)

    def slope_on_links(self, slopes: Sequence[Array]) -> Array:
        """The gradient in x, where each likelihood has one of these ``slopes`` on its links."""
        return self.vector([(np.zeros((len(G), len(G))), G) for G in slopes], slopes=True)

    def by_links(self, values: NDArray[Scalar]) -> list[NDArray[Scalar]]:
        """One value for each column, as each group's matrix of links."""
        return [values[g.of_T].reshape(g.problem.q, g.problem.p) for g in self.groups]

    @cached
    def is_cancelled(self) -> Mask:
        """The columns on which a bound must cancel the slope. On a precision, logdet takes any."""
        columns = np.ones(len(self.columns), bool)
        for group in self.likelihoods:
            columns[group.of_A] = False
        return columns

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
            problem = group.problem
            kept[group.of_T] = np.tile(np.isin(np.arange(problem.p), some), problem.q)
            of_A = slice(first, first + group.of_A.stop - group.of_A.start)
            of_T = slice(of_A.stop, of_A.stop + problem.q * len(some))
            groups.append(replace(group, problem=problem.restricted(some), of_A=of_A, of_T=of_T))
            first = of_T.stop
        form = self.form.given(~kept, np.zeros(len(kept)))
        used = form.cones.sums(form.lengths) > 0
        part = replace(
            self,
            groups=tuple(groups),
            form=form.take(used),
            columns=self.columns[kept],
            unit=self.unit[kept],
            unknowns=(),
        )
        return part, kept, used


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

    noise = 0.0  # What a solver may take for no change in the objective.

    @property
    def objective(self) -> float:
        """The value. It is that of the model only if no constraint is `broken`."""
        return self.value

    def matrices(self) -> list[Matrices]:
        """The A and T of each of the user's groups, in the user's units."""
        return self.model.matrices(self.x)[self.model.found :]

    def parts(self) -> dict[str, Array]:
        """The value of each of the user's own variables, by its name."""
        values = self.model.values(self.x)
        return {name: values[unknown.key] for name, (unknown, _) in self.model.parts.items()}

    def costs(self) -> Array:
        """What each source costs, as it was compiled."""
        model, form = self.model, self.model.form
        of_cones = form.cones.costs(form.b - form.M @ self.x)
        costs = model.linear_costs @ (self.x * model.columns) + model.constants
        for group, point in zip(model.likelihoods, self.points, strict=True):
            if group.source is not None:
                costs[group.source] += group.weight * point.objective
        return costs + np.bincount(form.source, of_cones, len(model.sources))

    def in_model(self, model: Model) -> "ModelPoint":
        """The same point in a ``model`` that has other units or other cones."""
        if model is self.model:
            return self
        point = ModelPoint.at(model, self.x * self.model.columns / model.columns)
        assert point is not None, "it has the same precisions"
        return point

    def broken(self, share: float = 1.0) -> Mask:
        """The cones that are missed by more than this ``share`` of their allowance."""
        form = self.model.form
        rounding = 1e-13 * form.cones.lengths(form.sizes @ np.abs(self.x) + np.abs(form.b))
        return self.missed > share * self.model.allowance + rounding

    def charges(self, y: Array) -> Array:
        """What the breach of each cone is worth, at the prices ``y``."""
        return self.model.form.cones.lengths(y) * self.missed
