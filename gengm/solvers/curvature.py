"""The curvature of a likelihood, as the rows of a least-squares problem.

With A = FFᵀ, Z = Ỹ − X̃B and V = dT + dA·Bᵀ, a smooth part is to second order a constant plus

    ‖F⁻¹ dA F⁻ᵀ + FᵀZᵀZF − I‖²/2 + ‖F⁻¹ V X̃ᵀ + FᵀZᵀ‖².
"""

import numpy as np
from scipy import linalg

from gengm._support.types import Array
from gengm.compiled.model import Group, Model
from gengm.data.moments import dense
from gengm.numerics.cones import triangle
from gengm.numerics.linalg import root
from gengm.posed import Point


def squares(model: Model, group: Group, point: Point) -> tuple[Array, Array]:
    """J and g, where the group's smooth part changes by ``gᵀJ·dx + ‖J·dx‖²/2``."""
    problem, data, residual = group.problem, group.problem.data, point.residual
    q, w, Bt, F = problem.q, residual.w, point.block.widen(residual.Bt), np.tril(point.factor)
    D = root(problem.L.to_dense()) if problem.eta else np.zeros((0, problem.p))
    Q, X = np.linalg.qr(np.vstack([dense(data.X) / np.sqrt(data.n), np.sqrt(w) * D]))
    Zt = np.hstack([residual.Et / np.sqrt(data.n), -np.sqrt(w) * Bt @ D.T])
    moves, inverse = np.diag(model.columns), linalg.solve_triangular(F, np.eye(q), lower=True)
    dA: Array = np.zeros((len(moves), q, q))
    if not problem.precision.is_fixed:
        dA = moves[:, group.of_A][:, triangle(q)[3]]
    V = moves[:, group.of_T].reshape(len(moves), q, problem.p) + dA @ Bt
    energy = residual.energy + data.offset if len(data.Y) else data.Syy
    J = [inverse @ dA @ inverse.T, np.sqrt(2) * inverse @ V @ X.T]
    g = [F.T @ energy @ F - np.eye(q), np.sqrt(2) * F.T @ Zt @ Q]
    if problem.beta > 1 and point.u > 0:  # The curvature of u^β, along the change in u.
        du = ((dA @ Bt - 2 * V) * (Bt @ D.T @ D)).sum(axis=(1, 2))
        J, g = [*J, np.sqrt(w * (problem.beta - 1) / point.u) * du], [*g, np.zeros(1)]
    J, g = [part.reshape(len(moves), -1) for part in J], [part.ravel() for part in g]
    return np.sqrt(group.weight) * np.hstack(J).T, np.sqrt(group.weight) * np.concatenate(g)
