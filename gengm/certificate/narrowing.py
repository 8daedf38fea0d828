"""Limits on every column of a compiled model that hold every minimiser.

The gap is a sum of terms that are not negative: one for each likelihood, and ``g(s) + yᵀs`` for
each cone. So each of them limits some entries, and the model's equations carry those limits on.

Exact zeros come from the optimum's multipliers. The likelihoods' limits confine their slopes, the
optimality conditions carry those to the multipliers, and a norm or a bound whose multiplier is
surely inside its dual set is at its kink.
"""

from dataclasses import dataclass

import numpy as np

from gengm._support.cached import cached
from gengm._support.types import Array, Mask
from gengm.certificate.ellipsoid import radii
from gengm.certificate.feasible import Feasible
from gengm.certificate.hinges import Hinges
from gengm.certificate.of_model import OfModel
from gengm.certificate.spread import ON_RADIUS, Spread
from gengm.certificate.witness import Bound
from gengm.compiled.model import Model
from gengm.numerics.cones import Cones
from gengm.numerics.intervals import Box, image, narrowed, roots_of_inverse, solved
from gengm.numerics.linalg import EPS
from gengm.numerics.normal import only_rows
from gengm.numerics.projections import NONNEGATIVE, NORM, SQUARE, ZERO


@np.errstate(all="ignore")  # A product 0·∞ proves nothing, and is taken for that.
def columns_of(answer: OfModel, thorough: bool) -> Box:
    """The limits on x. A ``thorough`` search adds `ellipsoid`, which factorises a dense matrix."""
    model, bound, feasible = answer.point.model, answer.hint.bound, answer.feasible
    if bound is None or feasible is None or not feasible.ceiling < np.inf:
        return _narrowed(model, Box.anywhere(len(model.columns)), _feasible_rows(model.form.cones))
    near = _NearOptimum(model, bound, feasible)
    x, rows = near.with_zeros(Box.anywhere(len(model.columns)), near.rows_by_gap())
    if thorough and bound.exact is not None:
        radius = radii(feasible, bound.exact, near.gap, near.spreads, x)
        x, rows = near.with_zeros(
            x.within(Box.about(feasible.point.x, radius)), rows, bound.exact.y
        )
    assert not (x.low > x.high).any(), "a minimiser lies within the limits"
    return x


def _feasible_rows(cones: Cones) -> Box:
    """What the linear constraints alone say of the rows."""
    kind = cones.kind[cones.of_row]
    low = np.where((kind == ZERO) | (kind == NONNEGATIVE), 0.0, -np.inf)
    return Box(low, np.where(kind == ZERO, 0.0, np.inf))


def _narrowed(model: Model, x: Box, rows: Box) -> Box:
    """``x``, given that ``b − Mx`` lies in ``rows``."""
    return narrowed(x, model.form.M, rows.times(-1.0).plus(Box(model.form.b, model.form.b)))


@dataclass(frozen=True, eq=False)
class _NearOptimum:
    """A ``model`` with both ends of its proof."""

    model: Model
    bound: Bound
    feasible: Feasible

    @cached
    def gap(self) -> float:
        return max(self.feasible.ceiling - self.bound.value, 0.0)

    @cached
    def spreads(self) -> list[Spread]:
        """What the gap allows of each likelihood."""
        model, points = self.model, self.feasible.point.points
        moves = model.matrices(self.feasible.radius)
        each = zip(model.likelihoods, points, self.bound.witnesses, moves, strict=False)
        return [Spread.of(at, self.gap / g.weight, own.w, move) for g, at, own, move in each]

    def rows_by_gap(self) -> Box:
        """A cone whose multiplier has ρ to spare is at most ``gap/ρ``. A square is near ours."""
        cones, exact = self.model.form.cones, self.bound.exact
        rows, kind = _feasible_rows(cones), cones.kind[cones.of_row]
        if exact is None:
            return rows
        room = exact.room(cones)[cones.of_row]
        rows = rows.within(Box.about(0.0, np.where(room > 0, ON_RADIUS * self.gap / room, np.inf)))
        weight = cones.weight[cones.of_row]
        radius = ON_RADIUS * (np.sqrt(self.gap / weight) + exact.radius / (2 * weight))
        centre = np.where(kind == SQUARE, -exact.y / (2 * weight), 0.0)
        return rows.within(Box.about(centre, np.where(kind == SQUARE, radius, np.inf)))

    def with_zeros(self, x: Box, rows: Box, near: Array | None = None) -> tuple[Box, Box]:
        """``x`` and ``rows`` with the likelihoods' limits, and with the zeros that those prove.

        Given multipliers ``near`` the optimum's, it also solves for those that no one column gives.
        """
        model, form = self.model, self.model.form
        x = _narrowed(model, self._by_likelihoods(_narrowed(model, x, rows)), rows)
        if not self._has_multipliers():
            return x, rows
        rows = rows.within(image(form.M, x).times(-1.0).plus(Box(form.b, form.b)))
        slope = self._slope().plus(Box(form.c, form.c))
        conditions = form.Mt.tocsr(), slope.times(-1.0)
        y = narrowed(_dual_sets(form.cones, rows), *conditions)
        if near is not None:
            y = narrowed(solved(y, *conditions, near), *conditions)
        rows = rows.zero_at(_is_at_kink(form.cones, y)[form.cones.of_row])
        x = _narrowed(model, _held(model, x, y, slope), rows)
        if near is not None:  # Equations with no right side have only zero for a unique solution.
            M = form.M[(rows.size == 0) & (form.b == 0)].tocsc()
            x = x.zero_at(roots_of_inverse(M, abs(M), x.size > 0)[0] < np.inf)
        return _narrowed(model, self._by_likelihoods(x), rows), rows

    def _by_likelihoods(self, x: Box) -> Box:
        sizes = self.model.matrices(x.size)
        limits = [spread.limits(*most) for spread, most in zip(self.spreads, sizes, strict=False)]
        ends = (self.model.vector([(A[k], T[k]) for A, T in limits]) for k in (0, 1))
        is_other = np.arange(len(x.low)) >= self.model.width
        low, high = (np.where(is_other, far, end) for end, far in zip(ends, x, strict=True))
        return x.within(Box(low, high))

    def _slope(self) -> Box:
        """The likelihoods' gradient in x at the optimum."""
        radii = [(own.radius_of_slope_A(), own.radius_of_slope_T()) for own in self.spreads]
        centre = self.model.slope(self.feasible.point.points)
        return Box.about(centre, self.model.vector(radii, slopes=True) + EPS * np.abs(centre))

    def _has_multipliers(self) -> bool:
        """The optimum has them if some point lies strictly inside each curved cone (Slater)."""
        form, cones = self.model.form, self.model.form.cones
        is_curved = ~cones.is_cost & (cones.kind != ZERO) & (cones.kind != NONNEGATIVE)
        is_inside = np.isin(cones.starts, self.feasible.rows)
        is_inside &= cones.lengths(form.b - form.M @ self.feasible.point.x) > 0
        return bool(is_inside[is_curved].all())


def _dual_sets(cones: Cones, rows: Box) -> Box:
    """The optimum's multipliers, as far as the cones and the optimum's ``rows`` tell."""
    kind, weight = cones.kind[cones.of_row], cones.weight[cones.of_row]
    y = Box.about(0.0, np.where(cones.is_ball[cones.of_row], weight, np.inf))
    y = Box(np.where(kind == NONNEGATIVE, 0.0, y.low), y.high)
    y = y.zero_at((kind == NONNEGATIVE) & (rows.low > 0))
    # A square has the multiplier −2·weight·s, and a norm that is off its kink −weight·s/‖s‖.
    up = 1 + (cones.size + 4) * EPS
    least, most = cones.lengths(rows.least_size) / up, cones.lengths(rows.size) * up
    ends = [rows.times(-weight / length[cones.of_row]) for length in (least, most)]
    of_norm = Box(np.minimum(ends[0].low, ends[1].low), np.maximum(ends[0].high, ends[1].high))
    is_off_kink = ((cones.kind == NORM) & (least > 0) & (most < np.inf))[cones.of_row]
    of_square = np.where(kind == SQUARE, rows.times(-2 * weight), Box.anywhere(len(kind)))
    return y.within(Box(*np.where(is_off_kink, of_norm, of_square)))


def _is_at_kink(cones: Cones, y: Box) -> Mask:
    """The bounds and the norms whose multiplier surely lies inside its dual set."""
    is_inside = (1 + (cones.size + 4) * EPS) * cones.lengths(y.size) < cones.weight
    is_pressed = (cones.kind == NONNEGATIVE) & (y.low[cones.starts] > 0)
    return is_pressed | ((cones.kind == NORM) & is_inside)


def _held(model: Model, x: Box, y: Box, slope: Box) -> Box:
    """``x`` with the entries that their own norms hold at zero against the pull of all the rest.

    Those norms all resist a move from zero, however the optimum shares its slope among them. A
    hinge resists it in one direction.
    """
    form, cones = model.form, model.form.cones
    kind, size = cones.kind[cones.of_row], cones.size[cones.of_row]
    holds = (form.lengths == 1) & (form.b == 0) & ((kind == NORM) | (kind == NONNEGATIVE))
    hinges = Hinges.of(model)
    pull = image(only_rows(hinges.rest, ~holds).T.tocsr(), y).plus(slope)
    of_l1 = np.where(holds & (kind == NORM) & (size == 1), cones.weight[cones.of_row], 0.0)
    of_norms = form.sizes.T @ of_l1
    up = 1 + (np.bincount(form.M.indices).max(initial=0) + 8) * EPS
    rising = -pull.low - (of_norms + hinges.on_rise) / up
    falling = pull.high - (of_norms + hinges.on_fall) / up
    x = x.within(Box(np.where(falling < 0, 0.0, -np.inf), np.where(rising < 0, 0.0, np.inf)))

    # A group is zero if what the ℓ1 norms leave of its entries' pulls is shorter than its weight.
    left = np.maximum(np.where(x.high > 0, rising, 0.0), np.where(x.low < 0, falling, 0.0))
    needed = np.where((form.lengths == 0) & (form.b == 0), 0.0, np.inf)
    first = form.M.indptr[:-1][holds]
    needed[holds] = np.maximum(left, 0.0)[form.M.indices[first]] / form.sizes.data[first]
    is_group = (cones.kind == NORM) & (cones.size > 1)
    is_held = is_group & (ON_RADIUS * cones.lengths(needed) < cones.weight)
    return x.zero_at(_columns_in(model, is_held))


def _columns_in(model: Model, cones: Mask) -> Mask:
    used: Array = model.form.sizes.T @ cones[model.form.cones.of_row]
    return used > 0
