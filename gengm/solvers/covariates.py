"""Solve in a well-conditioned basis, where unpenalised columns are nearly collinear or huge.

Columns that nothing penalises for any response can be regressed out of Y and of the other
predictors. That changes the variables and not the problem, so the certificate needs no trust in it.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from gengm._support.types import Indices
from gengm.data.moments import Data
from gengm.penalties.term import each_alone
from gengm.posed import Block, Point, Posed, Residual
from gengm.posed.free import Basis, refit
from gengm.posed.point import regather
from gengm.solvers.iterate import Iterate
from gengm.solvers.job import Iterates, Job
from gengm.solvers.loop import estimated

# The basis changes once its condition number, or a column's size over its residual's, passes this.
WORTHWHILE = 300


def in_better_basis(method: Iterates, job: Job, start: Iterate[Any]) -> Iterator[Iterate[Any]]:
    """The iterates of ``method``, found in the better basis if there is one."""
    if not isinstance(start.point, Point):
        return iter(method(job, start))
    problem, free = start.point.problem, start.point.problem.links.unpenalised
    if free is None or sparse.issparse(problem.data.X):
        return iter(method(job, start))
    columns = np.flatnonzero(free.all(axis=0) & (problem.eta * problem.L.diagonal == 0))
    known, key = job.warm.regressed, (problem.data, columns.tobytes())
    if key not in known:
        known[key] = _regressed(problem, columns)
    if (data := known[key]) is None:
        return iter(method(job, start))
    return _through(method, job, start.point, problem.posed(data), columns)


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
    method: Iterates, job: Job, start: Point, better: Posed, columns: Indices
) -> Iterator[Iterate[Point]]:
    """Solve ``better``, and take back each iterate that is near its optimum, and the last."""
    problem, inner = start.problem.posed(start.problem.rows.precise), job.on(better)
    T = start.full_links()
    T[:, columns] = 0.0
    guesses = (Point.of(better, A, T) for A in (start.A, *better.precision.guesses(better.data)))
    first = min(filter(None, guesses), key=lambda point: point.objective)
    waiting = None
    for (waiting, _), rough in estimated(inner.target, method(inner, Iterate(first))):
        if rough is not None:
            job.run.gap = rough.gap
            if rough.gap <= job.goal / 2:
                yield from _taken_back(waiting, problem, columns)
                waiting = None
    if waiting is not None:
        yield from _taken_back(waiting, problem, columns)


def _taken_back(point: Point, problem: Posed, columns: Indices) -> Iterator[Iterate[Point]]:
    """``point`` in ``problem``, with the links of its covariates ``columns`` fitted afresh."""
    block = Block.of(problem, np.union1d(point.support, columns))
    is_covariate, old = np.isin(block.columns, columns), point.block.columns
    T, Bt = (
        np.where(is_covariate, 0.0, regather(matrix, old, block.columns))
        for matrix in (point.T, point.residual.Bt)
    )
    free = each_alone(np.isin(np.arange(problem.p), columns)[None])
    assert free is not None, "there are covariates"
    T[:, is_covariate] = -point.A @ refit(Residual.of(block, Bt, 0.0), free)[0].Bt[:, is_covariate]
    if (result := Point.at(block, point.A, T + 0.0)) is not None:
        yield Iterate(result)
