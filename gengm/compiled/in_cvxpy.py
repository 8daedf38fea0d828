"""A compiled `Form` in CVXPY again, for a formulation's terms and for the reference solvers."""

from collections.abc import Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from gengm.compiled.piece import LogDet, Piece, Unknown
from gengm.compiled.rewriting import nuclear_norm
from gengm.numerics import projections as kinds
from gengm.numerics.cones import Cones, triangle
from gengm.numerics.form import Form


def cones_in_cvxpy(cones: Cones, rows_at: Any, small: bool = False) -> list[Any]:
    """The costs and constraints on the rows ``rows_at(indices)``, in ``small`` cones if asked."""

    def batch(rows: Any) -> Any:
        return cp.reshape(rows_at(rows.ravel()), rows.shape, "C")

    parts: list[Any] = [rows_at(rows[:, 0]) == 0 for _, rows in cones.alike(kinds.ZERO)]
    parts += [rows_at(rows[:, 0]) >= 0 for _, rows in cones.alike(kinds.NONNEGATIVE)]
    for at, rows in cones.alike(kinds.NORM):
        norms = cp.abs(rows_at(rows[:, 0])) if rows.shape[1] == 1 else cp.norm(batch(rows), axis=1)
        parts.append(cones.weight[at] @ norms)
    for at, rows in cones.alike(kinds.SQUARE):
        parts.append(cp.sum_squares(cp.multiply(np.sqrt(cones.weight[at]), rows_at(rows[:, 0]))))
    for at, rows in cones.alike(kinds.NUCLEAR):
        matrices = (batch(own.reshape(-1, cones.height[at[0]])) for own in rows)
        values = map(nuclear_norm if small else cp.normNuc, matrices)
        parts += [weight * norm for weight, norm in zip(cones.weight[at], values, strict=True)]
    for k, own, profile in cones.sorted_norms():
        # CVXPY's form is loose along a weight that every entry has, so that goes apart.
        sizes, rest = cp.abs(rows_at(np.r_[own])), profile[profile > profile[-1]] - profile[-1]
        norm = profile[-1] * cp.sum(sizes) + (cp.dotsort(sizes, rest) if len(rest) else 0)
        parts.append(cones.weight[k] * norm)
    for _, rows in cones.alike(kinds.SECOND_ORDER):
        parts.append(cp.SOC(rows_at(rows[:, 0]), batch(rows[:, 1:]), axis=1))
    for at, rows in cones.alike(kinds.SEMIDEFINITE):
        _, _, factor, place = triangle(cones.height[at[0]])
        parts += [cp.multiply(batch(own[place]), 1 / factor[place]) >> 0 for own in rows]
    parts += [cp.ExpCone(*map(rows_at, rows.T)) for _, rows in cones.alike(kinds.EXPONENTIAL)]
    for at, rows in cones.alike(kinds.POWER):
        x, y, z = map(rows_at, rows.T)
        parts.append(cp.PowCone3D(x, y, z, cones.weight[at]))
    return parts


def form_in_cvxpy(form: Form, x: Any) -> list[Any]:
    """The costs and constraints of ``form`` at the vector ``x``."""
    linear = [form.c @ x + form.d] if form.c.any() or form.d else []
    return linear + cones_in_cvxpy(form.cones, lambda rows: form.b[rows] - form.M[rows] @ x)


def _likelihood(block: LogDet, vectors: dict[Any, Any]) -> Any:
    """The cost of ``block``, whose unknowns are among these ``vectors``."""

    def matrix(unknown: Unknown) -> Any:
        return cp.reshape(vectors[unknown.key][unknown.places.ravel()], unknown.places.shape, "C")

    A, q = matrix(block.A), len(block.A.places)
    if not block.T.size:
        return -block.weight * cp.log_det(A + 1 / q**2 if block.is_laplacian else A)
    X = A @ block.factor[:q] + matrix(block.T) @ block.factor[q:]
    return block.weight * (cp.matrix_frac(X, A) - cp.log_det(A))


def pieces_in_cvxpy(pieces: Sequence[Piece], matrices: dict[Any, Any]) -> list[Any]:
    """The ``pieces`` in these ``matrices``, by key. Every other unknown gets a new variable."""
    vectors, parts = {}, list[Any]()
    for piece in pieces:
        for unknown in piece.unknowns:
            if unknown.key in matrices:
                entries = np.unique(unknown.places, return_index=True)[1]
                vectors[unknown.key] = cp.vec(matrices[unknown.key], "C")[entries]
            elif unknown.key not in vectors:
                vectors[unknown.key] = cp.Variable(unknown.size)
        parts += [_likelihood(block, vectors) for block in piece.likelihoods]
        x = [vectors[unknown.key] for unknown in piece.unknowns]
        own = len(piece.form.c) - sum(part.size for part in x)
        x += [cp.Variable(own)] if own else []
        parts += form_in_cvxpy(piece.form, cp.hstack(x)) if x else [piece.form.d]
    return parts
