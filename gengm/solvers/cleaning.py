"""From a solver's x to one with exact zeros and ranks, which meets the linear constraints."""

import numpy as np

from gengm._support.types import Array
from gengm.numerics.form import Form
from gengm.numerics.normal import normal_solver
from gengm.numerics.projections import NONNEGATIVE, NUCLEAR, SEMIDEFINITE, SQUARE


def cleaned(form: Form, x: Array, s: Array) -> Array:
    """``x`` moved onto the face that the rows ``s``, which come from a proximal map, lie on."""
    cones, M, before, x = form.cones, form.M, np.abs(x), x.copy()
    single = np.flatnonzero(form.lengths == 1)
    column, entry = M.indices[M.indptr[single]], M.data[M.indptr[single]]
    tight = ((cones.lengths(s) == 0) & (cones.kind != SQUARE))[cones.of_row]
    is_matrix = np.isin(cones.kind, (SEMIDEFINITE, NUCLEAR)) & (cones.largest(form.lengths) == 1)
    loose = np.ones(len(x), bool)
    for rows in (is_matrix[cones.of_row], tight):  # A row with one entry fixes that entry.
        at = rows[single]
        x[column[at]], loose[column[at]] = (form.b - s)[single[at]] / entry[at], False
    if len(rows := np.flatnonzero(tight & (form.lengths > 1))):
        face = M[rows]
        N = face.T.tocsr()[loose]
        solve = normal_solver(N)
        for _ in range(2):
            x[loose] += N @ solve(form.b[rows] - face @ x)
        x[np.abs(x) < np.minimum(1e-6 * before, 1e-14)] = 0.0
    limit, is_bound = form.b[single] / entry, (cones.kind == NONNEGATIVE)[cones.of_row[single]]
    for side, clip in ((entry > 0, np.minimum), (entry < 0, np.maximum)):
        clip.at(x, column[is_bound & side], limit[is_bound & side])
    return x + 0.0
