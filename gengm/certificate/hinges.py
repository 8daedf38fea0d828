"""The costs ``pos(x)`` and ``neg(x)`` of single entries, found again in a compiled model.

CVXPY gives each a column t with a linear cost and two rows, as in ``t ≥ 0`` and ``t ≥ x``. Compiled
as a norm and a linear cost instead, a hinge of large weight would lose digits in their difference.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from gengm._support.types import Array
from gengm.compiled.model import Model
from gengm.numerics.linalg import sums_by
from gengm.numerics.projections import NONNEGATIVE


class Hinges(NamedTuple):
    """What the hinges charge for each unit by which a column rises above zero, or falls below it.

    ``rest`` is the model's M without the entries through which they do so.
    """

    on_rise: Array
    on_fall: Array
    rest: sparse.csr_array

    @classmethod
    def of(cls, model: Model) -> "Hinges":
        """Those of ``model``."""
        form, count = model.form, len(model.form.c)
        M, rows = form.M, np.repeat(np.arange(len(form.b)), form.lengths)
        is_bound = ((form.cones.kind == NONNEGATIVE)[form.cones.of_row] & (form.b == 0))[rows]
        # These masks are of M's entries. A support keeps its column from lowering the cost.
        is_support = is_bound & (np.sign(M.data) * np.sign(form.c[M.indices]) < 0)
        is_floor, is_slope = (is_support & (form.lengths[rows] == length) for length in (1, 2))
        entries = np.bincount(M.indices, minlength=count)
        floors = np.bincount(M.indices[is_floor], minlength=count)
        slopes = np.bincount(M.indices[is_slope], minlength=count)
        is_hinge = (entries == 2) & (floors == 1) & (slopes == 1)
        is_hinge[: model.width] = False  # A likelihood charges those too.

        of_t = np.flatnonzero(is_slope & is_hinge[M.indices])
        first = M.indptr[rows[of_t]]
        of_x = np.where(of_t == first, first + 1, first)
        is_plain = ~is_hinge[M.indices[of_x]]  # Two such columns in one row share its cost.
        of_t, of_x = of_t[is_plain], of_x[is_plain]
        charge = M.data[of_x] * np.abs(form.c[M.indices[of_t]] / M.data[of_t])
        on_rise = sums_by(M.indices[of_x], np.maximum(charge, 0.0), count)
        on_fall = sums_by(M.indices[of_x], np.maximum(-charge, 0.0), count)
        rest = M.copy()
        rest.data[of_x] = 0.0
        rest.eliminate_zeros()
        return cls(on_rise, on_fall, rest)
