"""From a solver's x to one with exact zeros and ranks, which meets the linear constraints."""

import numpy as np

from gengm._support.types import Array
from gengm.numerics.form import Form
from gengm.numerics.normal import normal_solver
from gengm.numerics.projections import NONNEGATIVE, NUCLEAR, SEMIDEFINITE, SORTED, SQUARE

# An entry that the projection shrinks below this share and this size was meant to vanish.
VANISHED_SHARE, VANISHED_SIZE = 1e-6, 1e-14


def cleaned(form: Form, x: Array, s: Array) -> Array:
    """``x`` moved onto the face that the rows ``s``, which come from a proximal map, lie on."""
    cones, M = form.cones, form.M
    before, x = np.abs(x), x.copy()
    single = np.flatnonzero(form.lengths == 1)  # The rows that hold one entry of x.
    column, entry = M.indices[M.indptr[single]], M.data[M.indptr[single]]

    # A matrix of entries takes its rank from s, and a sorted norm its zeros and ties. A cone that s
    # leaves at zero stays there.
    is_copied = np.isin(cones.kind, (SEMIDEFINITE, NUCLEAR, SORTED))
    is_copied &= cones.largest(form.lengths) == 1
    tight = ((cones.lengths(s) == 0) & (cones.kind != SQUARE))[cones.of_row]
    loose = np.ones(len(x), bool)
    for rows in (is_copied[cones.of_row], tight):
        at = rows[single]
        x[column[at]] = (form.b - s)[single[at]] / entry[at]
        loose[column[at]] = False

    # The other entries make the least move that meets the tight rows of several.
    several = np.flatnonzero(tight & (form.lengths > 1))
    if len(several):
        face = M[several]
        N = face.T.tocsr()[loose]
        solve = normal_solver(N)
        for _ in range(2):  # The second removes what the solve's damping left.
            x[loose] += N @ solve(form.b[several] - face @ x)
        x[np.abs(x) < np.minimum(VANISHED_SHARE * before, VANISHED_SIZE)] = 0.0

    # Bounds on single entries hold exactly.
    limit, is_bound = form.b[single] / entry, (cones.kind == NONNEGATIVE)[cones.of_row[single]]
    is_upper, is_lower = is_bound & (entry > 0), is_bound & (entry < 0)
    np.minimum.at(x, column[is_upper], limit[is_upper])
    np.maximum.at(x, column[is_lower], limit[is_lower])
    return x + 0.0  # Never −0.
