"""The Hessian of a likelihood in the columns of a compiled model, as a root J with JᵀJ = Hessian.

With A = FFᵀ and V = dT + dA·Bᵀ, the second derivative of a smooth part along (dA, dT) is

    ‖F⁻¹ dA F⁻ᵀ‖² + 2‖F⁻¹ V X̃ᵀ‖² + w(β − 1)·du²/u.
"""

import numpy as np
from scipy import linalg

from gengm._support.types import Array
from gengm.compiled.model import Group, Model
from gengm.data.moments import dense
from gengm.numerics.cones import triangle
from gengm.numerics.linalg import root
from gengm.posed import Point


def root_of_hessian(model: Model, group: Group, point: Point) -> Array:
    """J, with one column for each column of ``model``."""
    problem, data, w = group.problem, group.problem.data, point.residual.w
    q, p, Bt = problem.q, problem.p, point.block.widen(point.residual.Bt)
    D = root(problem.L.to_dense()) if problem.eta else np.zeros((0, p))
    X = np.linalg.qr(np.vstack([dense(data.X) / np.sqrt(data.n), np.sqrt(w) * D])).R
    whiten = linalg.solve_triangular(point.factor, np.eye(q), lower=True)
    own = slice(group.of_A.start, group.of_T.stop)
    moves = np.zeros(
        (own.stop - own.start, own.stop)
    )  # A unit move of each of the group's columns.
    moves[:, own] = np.diag(model.columns[own])
    dA: Array = np.zeros((len(moves), q, q))
    if not problem.precision.is_fixed:
        dA = moves[:, group.of_A][:, triangle(q)[3]]
    V = moves[:, group.of_T].reshape(len(moves), q, p) + dA @ Bt
    i, j, factor, _ = triangle(q)
    rows = [(whiten @ dA @ whiten.T)[:, i, j] * factor, np.sqrt(2) * whiten @ V @ X.T]
    if problem.beta > 1 and point.u > 0:
        du = ((dA @ Bt - 2 * V) * (Bt @ D.T @ D)).sum(axis=(1, 2))
        rows.append(np.sqrt(w * (problem.beta - 1) / point.u) * du)
    block = np.hstack([part.reshape(len(moves), -1) for part in rows]).T
    return np.sqrt(group.weight) * np.pad(
        block, ((0, 0), (own.start, len(model.columns) - own.stop))
    )
