"""A proved lower bound for a compiled `Model`, from multipliers that are only nearly right.

All but the likelihoods is the model's form, ``h(x) = cᵀx + d + g(b − Mx)``. Here x holds each
precision A, its links T and any further variables. Any y in the dual sets of g gives the minorant

    h ≥ (c + Mᵀy)ᵀx + d − bᵀy − Σ y²/(4·weight),   with the sum over the squares.

This completes the bound of `gengm.certificate.bound`, provided that the slope ``c + Mᵀy`` exactly
cancels the likelihoods' slope G on the links, and is exactly zero on the further variables. On a
precision any slope will do: it is the U of that bound. A solver's y meets neither those equations
nor the dual sets exactly, so:

1. y is projected on the equations, and then mixed with a point that is well inside the dual sets.
   That inner point solves the equations for G = 0, so G shrinks by the same share, as it does when
   the residuals Z = Y − XB shrink. The share is the least that leaves room for step 2.
2. A ball about the mixture is proved to hold an exact solution, and to lie in the dual sets.
3. The bound is taken at its worst over that ball.

Where y alone cannot cancel G, as on a link with no penalty, B may move too.
`gengm.certificate.systems` sets up the equations and finds their inner point.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gengm._support.types import Array
from gengm.certificate.bound import complete
from gengm.certificate.rounding import Rounding
from gengm.certificate.systems import Sizes, System, systems
from gengm.certificate.witness import Bound, Dual, Exact, Move, Prices, Witness
from gengm.compiled.model import Model, ModelPoint
from gengm.numerics.form import Form
from gengm.numerics.linalg import EPS
from gengm.numerics.projections import SQUARE
from gengm.posed import Block, Residual
from gengm.posed.point import regather

# The room that y gets in step 1, as multiples of the ball's likely radius. They are tried in turn,
# since more room is surer to pass step 2, and less gives the better bound.
SPARES = 1.3, 8.0, 400.0


class Slope(NamedTuple):
    """The likelihoods' slope G as a vector in x, and a bound on its rounding error."""

    value: Array
    error: Array


class Attempt(NamedTuple):
    """A ``bound``, and the ``share`` of the inner point that it took."""

    bound: Bound
    share: float


class Minorant:
    """Bounds for one model. It keeps the `System` of its last bound, which usually serves again."""

    def __init__(self, model: Model, spares: Sequence[float] = SPARES) -> None:
        self.model, self._spares = model, spares
        self._last: System | None = None

    def bound(self, point: ModelPoint, prices: Prices, goal: float) -> Bound | None:
        """The bound from a solver's ``prices`` near ``point``, if one can be proved.

        The search for a system ends once the bound has lost no more than ``goal``.
        """
        if not np.isfinite(prices.y).all():
            return None
        slope, best = _slope_on_links(self.model, prices.residuals), None
        for system in self._systems(Sizes.of(point, prices.y, slope.value), prices):
            attempts = (_attempt(system, point, prices, slope, spare) for spare in self._spares)
            if (found := next(filter(None, attempts), None)) is None:
                continue
            if best is None or found.bound.value > best.value:
                best, self._last = found.bound, system
            # Mixing in a share of the inner point costs about that share of the objective's unit,
            # and never more than the whole gap. This only ends the search.
            lost = min(found.share * self.model.objective_unit, point.value - found.bound.value)
            if lost <= goal:
                break
        return best

    def _systems(self, sizes: Sizes, prices: Prices) -> Iterator[System]:
        if self._last is not None and self._last.still_suits(sizes):
            yield self._last
        yield from systems(sizes, prices)


def _slope_on_links(model: Model, residuals: Sequence[Residual]) -> Slope:
    if not any(group.problem.p for group in model.likelihoods):
        none = np.broadcast_to(0.0, len(model.columns))
        return Slope(none, none)
    value = model.slope_on_links([residual.slope for residual in residuals])
    error = model.slope_on_links([Rounding(each).of_slope(one_row=False) for each in residuals])
    # Putting the slope into x rounds twice more, for the group's weight and the column's unit.
    return Slope(value, error + 4 * EPS * np.abs(value))


def _attempt(
    system: System, point: ModelPoint, prices: Prices, slope: Slope, spare: float
) -> Attempt | None:
    """The three steps, with this much room to ``spare``."""
    model, interior, residuals = prices.model, system.interior, prices.residuals
    c, cancelled = model.form.c, model.is_cancelled

    u, share = interior.mix(
        system.unknowns(prices.y), -(c + slope.value)[cancelled], slope.error[cancelled], spare
    )
    if share == 1:
        return None
    shrink = 1 - share
    if any(system.moves):
        # The moves go into B, which is shrunk later. Its new slope has only its own rounding.
        steps = system.of_moves(u / shrink)
        residuals = tuple(map(_moved, residuals, system.moves, steps))
        slope, u = _slope_on_links(model, residuals), system.without_moves(u)

    target = -(c + shrink * slope.value)[cancelled]
    # The ball is a radius for each unknown. `doubt` bounds the rounding in the equations' matrix.
    if (ball := interior.proved(u, target, slope.error[cancelled], system.doubt)) is None:
        return None
    exact = Exact(system.y(u), system.y(ball), system.size, system.moves, interior.region.equations)

    # Within the ball B moves too, and each residual by at most this much.
    drifts = [
        0.0 if move is None else move.step * (radii @ move.norms)
        for move, radii in zip(system.moves, system.of_moves(ball), strict=True)
    ]
    duals = _duals(point, exact, residuals, shrink, drifts)
    terms = [
        group.weight * dual.bound for group, dual in zip(model.likelihoods, duals, strict=True)
    ]
    terms.append(_least_constant(model.form, exact))
    value = float(sum(terms) - len(terms) * EPS * sum(map(abs, terms)))
    if not value > -np.inf:
        return None
    return Attempt(Bound(value, tuple(map(Witness.of, duals)), exact), share)


def _least_constant(form: Form, exact: Exact) -> float:
    """The least that ``d − bᵀy − Σ y²/(4·weight)`` can be within the ball."""
    cones, largest = form.cones, np.abs(exact.y) + exact.radius
    is_square = cones.kind == SQUARE
    of_squares = (largest[cones.starts[is_square]] ** 2 / (4 * cones.weight[is_square])).sum()
    of_sides = math.fsum((form.b * exact.y)[form.b != 0])
    within_ball = np.abs(form.b) @ (exact.radius + EPS * largest)
    # That of the sum of the squares, and of the four operations in the last line.
    rounding = EPS * (is_square.sum() * of_squares + 4 * (abs(form.d) + abs(of_sides) + of_squares))
    return float(form.d - of_sides - of_squares - within_ball - rounding)


def _duals(
    point: ModelPoint,
    exact: Exact,
    residuals: Sequence[Residual],
    shrink: float,
    drifts: Sequence[Array | float],
) -> list[Dual]:
    """Each likelihood's bound at its worst within the ball, with its residual times ``shrink``."""
    model, form = point.model, point.model.form
    slope = form.c + form.Mt @ exact.y
    terms_in_sum = np.bincount(form.M.indices, minlength=len(form.c)) + 4
    size_of_terms = np.abs(form.c) + form.sizes.T @ (np.abs(exact.y) + exact.radius)
    slope_error = form.sizes.T @ exact.radius + terms_in_sum * EPS * size_of_terms
    duals = []
    for group, at, residual, drift in zip(
        model.likelihoods, point.points, residuals, drifts, strict=True
    ):
        s, rounding = np.full(group.problem.q, shrink), Rounding(residual)
        U, error = model.as_slopes(group, slope)[0], model.as_slopes(group, slope_error)[0]
        # The bound is the logdet of W + U, where W is the second moment of the shrunk residuals.
        # So the error of W joins that of U. It is empty where the precision is known.
        if len(error_of_W := rounding.of_moment(s, drift / shrink + rounding.drift)):
            error += error_of_W
        duals.append(complete(at, Dual(residual, s, U, 0.0), residual.moment(s), U, error))
    return duals


def _moved(residual: Residual, move: Move | None, steps: Array) -> Residual:
    """``residual``, once each response's B has taken its row of ``steps`` along the directions."""
    if move is None:
        return residual
    columns = np.union1d(residual.block.columns, move.columns)
    Bt = regather(residual.Bt, residual.block.columns, columns)
    Bt[:, columns.searchsorted(move.columns)] += move.step[:, None] * steps @ move.C.T
    return Residual.of(Block.of(residual.block.problem, columns), Bt, residual.w)
