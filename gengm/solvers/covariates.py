"""Solve in a well-conditioned basis, where unpenalised columns are nearly collinear or huge.

Columns that nothing penalises for any response can be regressed out of Y and of the other
predictors. That changes the variables and not the problem, so the certificate needs no trust in it.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from gengm._support.types import Indices
from gengm.data.moments import Data
from gengm.penalties.term import each_alone
from gengm.posed import Block, Point, Posed, Residual
from gengm.posed.free import Basis, refit
from gengm.posed.point import regather
from gengm.solvers.iterate import Iterate
from gengm.solvers.loop import Route, until_near
from gengm.solvers.run import Run

# The basis changes once its condition number, or a column's size over its residual's, passes this.
WORTHWHILE = 300


def iterates(start: Point, run: Run, route: Route) -> Iterator[Iterate]:
    """The iterates of ``route``, found in the better basis if there is one."""
    problem, free = start.problem, start.problem.links.unpenalised
    if free is None or sparse.issparse(problem.data.X) or not problem.has_dual:
        return iter(route(start, run))
    columns = np.flatnonzero(free.all(axis=0) & (problem.eta * problem.L.diagonal == 0))
    if (key := (_regressed, problem.data, columns.tobytes())) not in run.memory:
        run.memory[key] = _regressed(problem, columns)
    if (data := run.memory[key]) is None:
        return iter(route(start, run))
    return _through(start, run, route, problem.posed(data), columns)


def _regressed(problem: Posed, columns: Indices) -> Data | None:
    """The data with an orthonormal basis in ``columns``, and the rest orthogonal to it."""
    if not len(columns):
        return None
    data, precise = problem.data, problem.posed(problem.rows.precise)
    basis = Basis.of(Block.of(precise, columns), columns, 0.0)
    Q = np.linalg.qr(basis.Qt.T)[0]
    X, Y = (values - Q @ (Q.T @ values) for values in (data.X, data.Y))
    X[:, columns] = np.pad(Q * np.sqrt(data.n), [(0, 0), (0, len(columns) - Q.shape[1])])
    new = replace(data, X=X, Y=Y)
    others = np.setdiff1d(np.flatnonzero(new.x_squares), columns)
    gains = (
        data.x_scale[columns] @ np.abs(basis.C),
        data.y_scale / new.y_scale,
        (data.x_scale / new.x_scale)[others],
    )
    return new if np.concatenate(gains).max() > WORTHWHILE else None


def _through(
    start: Point, run: Run, route: Route, better: Posed, columns: Indices
) -> Iterator[Iterate]:
    problem = start.problem.posed(start.problem.rows.precise)
    T, goal = start.full_links(), run.goal(problem)
    T[:, columns] = 0.0
    guesses = (Point.of(better, A, T) for A in (start.A, *better.precision.guesses(better.data)))
    first = min((point for point in guesses if point), key=lambda point: point.objective)
    free, waiting = each_alone(np.isin(np.arange(problem.p), columns)[None]), None

    def lifted(point: Point) -> Iterator[Iterate]:
        block = Block.of(problem, np.union1d(point.support, columns))
        covariate, old = np.isin(block.columns, columns), point.block.columns
        T, Bt = (regather(m, old, block.columns) * ~covariate for m in (point.T, point.residual.Bt))
        assert free is not None, "there are covariates"
        T[:, covariate] = -point.A @ refit(Residual.of(block, Bt, 0.0), free)[0].Bt[:, covariate]
        if (result := Point.at(block, point.A, T + 0.0)) is not None:
            yield Iterate(result)

    for (waiting, _), rough in until_near(route(first, run), -np.inf):
        if rough and rough.gap <= goal / 2:
            yield from lifted(waiting)
            waiting = None
    if waiting is not None:
        yield from lifted(waiting)
