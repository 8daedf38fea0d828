"""Limits on every entry of every minimiser, in the user's matrices and variables."""

from typing import NamedTuple

import numpy as np

from gengm.certificate.narrowing import columns_of
from gengm.certificate.of_model import OfModel
from gengm.certificate.result import Certificate
from gengm.certificate.spread import Limits, Spread
from gengm.compiled.piece import Unknown
from gengm.numerics.intervals import Box
from gengm.posed import Point


class Enclosed(NamedTuple):
    """The limits on each group's Ωyy and Ωyx, and on each of the user's variables by its name."""

    groups: list[tuple[Limits, Limits]]
    parts: dict[str, Limits]


def of_certificate(certificate: Certificate[Point]) -> Enclosed:
    """The limits under built-in penalties."""
    assert certificate.dual is not None, "a closed form has a dual point"
    point, penalty = certificate.point, certificate.point.problem.precision.penalty
    spread = Spread.of(point, certificate.gap, certificate.dual.residual.w)
    radius = spread.radius_of_slope_A()
    if np.isfinite(radius).all():
        edges = penalty.holds_at_zero(radius - point.slope_A, radius + point.slope_A)
    else:
        edges = penalty.known_zeros | np.zeros(point.A.shape, dtype=bool)
    most = (np.where(zero, 0.0, np.inf) for zero in (edges, certificate.proved_zero))
    return Enclosed([spread.limits(*most)], {})


def of_answer(answer: OfModel, thorough: bool) -> Enclosed:
    """The limits in a compiled model. See `columns_of` for ``thorough``."""
    model, x = answer.point.model, columns_of(answer, thorough)
    lower, upper = (model.matrices(end)[model.found :] for end in x)
    pairs = zip(lower, upper, strict=True)
    groups = [(Limits(low[0], high[0]), Limits(low[1], high[1])) for low, high in pairs]
    low, high = (end * model.columns + 0.0 for end in x)
    parts = {name: _of_part(own, Box(low[at], high[at])) for name, (own, at) in model.parts.items()}
    return Enclosed(groups, parts)


def _of_part(unknown: Unknown, box: Box) -> Limits:
    """The limits of a complex variable are complex, and hold each of its two parts."""
    low, high = (np.append(end, 0.0) for end in box)
    if unknown.imaginary is None:
        return Limits(low[unknown.places], high[unknown.places])
    places, signs = unknown.imaginary
    lower, upper = low[unknown.places].astype(complex), high[unknown.places].astype(complex)
    lower.imag = np.where(signs < 0, -high[places], low[places])
    upper.imag = np.where(signs < 0, -low[places], high[places])
    return Limits(lower, upper)
