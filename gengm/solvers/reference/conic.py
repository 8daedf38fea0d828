"""The conic reference: the compiled model with its likelihoods in cones, for any CVXPY solver."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import linalg, sparse

from gengm._support.types import Array, Indices
from gengm.certificate.witness import Prices
from gengm.compiled.compiler import split
from gengm.compiled.in_cvxpy import cones_in_cvxpy
from gengm.compiled.model import Group, Model, ModelPoint
from gengm.compiled.rewriting import matrix_frac
from gengm.compiled.squares import Squares
from gengm.expressions.internals import HAS_POINT
from gengm.numerics.cones import triangle
from gengm.posed import Block, Residual
from gengm.solvers.iterate import Iterate
from gengm.solvers.reference import backend
from gengm.solvers.run import Run
from gengm.solvers.zeros import with_zeros


def iterates(model: Model, run: Run, solver: str) -> Iterator[Iterate[ModelPoint]]:
    """Solve with each of the solver's settings, and yield the point with its zeros set."""
    settings = backend.attempts(solver, run.options)
    backend.require_size(model, solver)
    form, unit, x = model.form, model.objective_unit, cp.Variable(len(model.columns))
    likelihoods = [_InCones.of(model, group, x) for group in model.likelihoods]
    parts = [form.c @ x, *(part for own in likelihoods for part in own.parts)]
    rows = None  # The equality that y belongs to.
    if len(form.b):
        s = cp.Variable(len(form.b))
        rows = s == form.b - form.M @ x
        parts += [rows, *cones_in_cvxpy(form.cones, partial(_entries, s), small=True)]
    cost, constraints = split(parts)
    program = cp.Problem(cp.Minimize(cost / unit), constraints)
    for options in settings:
        if not run.take_step():
            return
        run.report = backend.solve_once(program, solver, options, run.seconds_left)
        if run.report.status not in HAS_POINT:
            continue
        if (raw := ModelPoint.at(model, np.asarray(x.value))) is not None:
            y = form.b if rows is None else unit * np.ravel(rows.dual_value)
            pairs = zip(likelihoods, raw.points, strict=True)
            residuals = tuple(own.residual(unit) or point.residual for own, point in pairs)
            yield from with_zeros(raw, Prices(model, y, residuals), run.goal(model))


@dataclass(frozen=True, eq=False)
class _InCones:
    """A group's smooth part. The ``bindings`` define the arguments of its two ``matrix_frac``."""

    group: Group
    squares: Squares
    parts: list[Any]
    bindings: list[Any]

    @classmethod
    def of(cls, model: Model, group: Group, x: Any) -> "_InCones":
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
                is_prior = k == 1
                if is_prior and problem.beta > 1:  # The multiplier of this bound gives w.
                    bindings.append(costs.pop() <= (u := cp.Variable()))
                    costs.append(cp.power(u, problem.beta, approx=False))
        parts = [group.weight * cost for cost in costs] + bindings
        return cls(group, squares, parts, bindings if fixed is None else [])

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
