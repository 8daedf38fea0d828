"""Multipliers for the rows of a compiled model, at a point that came with none."""

from dataclasses import replace

import numpy as np

from gengm._support.types import Array, Indices, Mask
from gengm.certificate.witness import Prices
from gengm.compiled.model import ModelPoint
from gengm.numerics.form import Form
from gengm.numerics.linalg import EPS
from gengm.numerics.projections import KINDS, NONNEGATIVE, NORM, SQUARE, ZERO


def prices_at(point: ModelPoint, tight: Array | float = 0.0) -> Prices:
    """Those that the slopes at ``point`` suggest.

    A square, and a norm that is off its kink, have their gradient. The rows that are tight have the
    prices that a solver knows for them, and then share what is left.
    """
    model, form, cones = point.model, point.model.form, point.model.form.cones
    s = form.b - form.M @ point.x
    s[np.abs(s) <= 4 * EPS * np.abs(form.b)] = 0.0
    lengths = cones.lengths(s)
    is_off_kink = (cones.kind == NORM) & (lengths > 0)
    per_length = np.where(cones.kind == SQUARE, 2 * cones.weight, 0.0)
    np.divide(cones.weight, lengths, per_length, where=is_off_kink)
    y = np.where((lengths == 0)[cones.of_row], tight, -s * per_length[cones.of_row])
    slope = model.slope(point.points) + form.c + form.Mt @ y
    y += shared(replace(form, b=s), slope, lengths == 0)[0]
    return Prices(model, y, tuple(own.residual for own in point.points))


def shared(form: Form, slope: Array, among: Mask) -> tuple[Array, Array]:
    """Multipliers that cancel what they can of ``slope``, and what they leave of it.

    They are those of the cones ``among`` these whose rows each hold one entry at zero. Cones of one
    row take their part first, and then groups.
    """
    cones, y, slope = form.cones, np.zeros(len(form.b)), slope.copy()
    among = among & (cones.largest(form.lengths) == 1) & (cones.lengths(form.b) == 0)
    among &= np.isin(cones.kind, (ZERO, NONNEGATIVE, NORM))
    families = families_of(form)
    for family in np.unique(families[among]):
        members = among & (families == family)
        rows = members[cones.of_row]
        used = form.lengths[rows] > 0
        at = form.M.indptr[:-1][rows][used]
        column, entry, wanted = form.M.indices[at], form.M.data[at], np.zeros(len(used))
        wanted[used] = -slope[column] / entry / np.bincount(column)[column]
        y[rows] = cones.take(members).nearest_dual(wanted)
        slope += np.bincount(column, entry * y[rows][used], len(slope))
    return y, slope


def families_of(form: Form) -> Indices:
    """A number for each cone, which those of one source and kind share. Single rows come first."""
    cones, sources = form.cones, form.source.max(initial=0) + 2  # One of them is −1, for none.
    keys = (cones.size > 1).astype(np.intp), form.source + 1, cones.kind
    return np.ravel_multi_index(keys, (2, sources, len(KINDS)))
