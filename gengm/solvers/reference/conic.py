"""The conic reference: the compiled model with its likelihoods in cones, for any CVXPY solver."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import linalg, sparse

from gengm._support.types import Array, Indices
from gengm.compiled.compiler import split
from gengm.compiled.in_cvxpy import cones_in_cvxpy
from gengm.compiled.model import Group, Model, ModelPoint
from gengm.compiled.rewriting import matrix_frac
from gengm.compiled.squares import Squares
from gengm.expressions.internals import HAS_POINT
from gengm.numerics.cones import Cones, triangle
from gengm.posed import Block, Residual
from gengm.solvers.cleaning import cleaned
from gengm.solvers.guess import Guess
from gengm.solvers.reference import backend
from gengm.solvers.run import Run

# An interior point has no exact zeros. A proximal step of each of these lengths guesses at them.
BOLDNESS = 1e2, 1.0, 1e-2, 1e-4


def guesses(model: Model, start: Guess | None, run: Run, solver: str) -> Iterator[Guess]:
    """Solve with each of the solver's settings, and yield the point with its zeros set."""
    settings = backend.attempts(solver, run.options)
    backend.require_size(model, solver)
    form, unit, x = model.form, model.objective_unit, cp.Variable(len(model.columns))
    likelihoods = [_Cones.of(model, group, x) for group in model.likelihoods]
    parts = [form.c @ x, *(part for own in likelihoods for part in own.parts)]
    program, rows = program_of(parts, form.cones, form.b - form.M @ x if len(form.b) else 0, unit)
    for options in settings:
        if not run.take_step():
            return
        report = run.memory["report"] = backend.solve_once(
            program, solver, options, run.seconds_left
        )
        if report.status not in HAS_POINT or not (raw := ModelPoint.at(model, np.asarray(x.value))):
            continue
        y = unit * np.ravel(rows.dual_value) if len(form.b) else form.b
        pairs = zip(likelihoods, raw.points, strict=True)
        residuals = tuple(own.residual(unit) or point.residual for own, point in pairs)
        yield from (Guess(point, y, residuals) for point in cleanings(raw, y, run))


def program_of(parts: list[Any], cones: Cones, rows: Any, unit: float) -> tuple[Any, Any]:
    """The program of ``parts`` and of ``cones`` on ``rows``, and the equality that y belongs to."""
    binding = None
    if len(cones.of_row):
        s = cp.Variable(len(cones.of_row))
        parts = [*parts, binding := s == rows, *cones_in_cvxpy(cones, partial(_entries, s), True)]
    cost, constraints = split(parts)
    return cp.Problem(cp.Minimize(cost / unit), constraints), binding


def cleanings(raw: ModelPoint, y: Array, run: Run) -> Iterator[Array]:
    """Points near an interior one, with ever fewer of their entries at zero, and then itself."""
    model, form, unit = raw.model, raw.model.form, raw.model.objective_unit
    for boldness in BOLDNESS:
        stiffness = np.full(len(form.source), unit / boldness)
        pull = (1 - 1e-7) * y / stiffness[form.cones.of_row]  # An entry on the verge goes to zero.
        face = form.cones.prox(form.b - form.M @ raw.x - pull, stiffness)
        clean = ModelPoint.at(model, cleaned(form, raw.x, face))
        if clean is not None and clean.value <= raw.value + run.goal(model) / 4:
            yield clean.x
    yield raw.x


@dataclass(frozen=True, eq=False)
class _Cones:
    """A group's smooth part. The ``bindings`` define the arguments of its two ``matrix_frac``."""

    group: Group
    squares: Squares
    parts: list[Any]
    bindings: list[Any]

    @classmethod
    def of(cls, model: Model, group: Group, x: Any) -> "_Cones":
        problem, q = group.problem, group.problem.q
        squares, fixed = Squares.of(problem), backend.fixed_links(problem)
        yy, yx = np.outer(squares.y, squares.y), np.outer(squares.y, squares.x)
        A: Any
        if problem.known_precision is None:
            A = cp.symmetric_wrap(_matrix(model, x, group.of_A.start + triangle(q)[3], yy))
        else:
            A = cp.Constant(problem.known_precision * yy)
        T: Any = np.zeros((q, 0))
        if fixed is not None:  # As q new predictors X Tᵀ with links I, they need few cones.
            squares, T = _folded(squares, fixed * yx), np.eye(q)
        elif problem.p:
            T = _matrix(model, x, group.of_T.start + np.arange(yx.size).reshape(yx.shape), yx)
        costs, bindings = list(squares.of_precision(problem, A)), []
        for k, argument in enumerate(squares.arguments(A, T)):
            if argument is not None:  # A variable in its place keeps the cones sparse.
                bindings.append((V := cp.Variable(argument.shape)) - argument == 0)
                costs.append(matrix_frac(V, A))
                if k and problem.beta > 1:  # The multiplier of this bound gives w.
                    bindings.append(costs.pop() <= (u := cp.Variable()))
                    costs.append(cp.power(u, problem.beta, approx=False))
        parts = [group.weight * cost for cost in costs] + bindings
        return cls(group, squares, parts, bindings * (fixed is None))

    def residual(self, unit: float) -> Residual | None:
        """The dual point in the multipliers of a solve whose objective was divided by ``unit``."""
        problem, squares, q = self.group.problem, self.squares, self.group.problem.q
        if not self.bindings or not len(squares.rows):
            return None
        duals = [
            unit / self.group.weight * np.atleast_2d(rule.dual_value).T for rule in self.bindings
        ]
        left, right = [squares.rows[:, q:]], [squares.rows[:, :q] + duals[0] / 2]
        w, scale = problem.effective_eta(0), problem.prior_scale
        if len(duals) > 1:
            if not (w := problem.eta if problem.beta == 1 else duals[2].item() * scale) > 0:
                return None
            left.append(np.sqrt(w / scale) * squares.D.toarray())
            right.append(duals[1] / (2 * np.sqrt(w / scale)))
        # Z is best of the form Ỹ − X̃B, and the nearest such one has the same slope.
        B = linalg.lstsq(np.vstack(left), np.vstack(right), 1e-11, lapack_driver="gelsy")[0]
        Bt = np.ascontiguousarray(squares.y[:, None] * B.T / squares.x)
        return Residual.of(Block.of(problem, np.arange(problem.p)), Bt, w)


def _entries(vector: Any, at: Indices) -> Any:
    """``vector[at]``, as a slice where it is one, which CVXPY compiles much faster."""
    return vector[at[0] : at[-1] + 1] if (np.diff(at) == 1).all() else vector[at]


def _matrix(model: Model, x: Any, at: Any, unit: Array) -> Any:
    entries = (model.columns[at] * unit).ravel(), at.ravel(), np.arange(at.size + 1)
    return cp.reshape(sparse.csr_array(entries, (at.size, x.size)) @ x, at.shape, "C")


def _folded(squares: Squares, T: Array) -> Squares:
    q = len(T)
    rows: Any = np.linalg.qr(np.hstack([squares.rows[:, :q], squares.rows[:, q:] @ T.T]), mode="r")
    D = np.linalg.qr(squares.D @ T.T, mode="r") if squares.D.shape[0] else np.zeros((0, q))
    return Squares(squares.y, squares.y, rows, D)
