"""`Guess`: what a solver of a compiled model yields, and multipliers for one that has none."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gengm._support.types import Array, Mask
from gengm.certificate.answer import Answer
from gengm.certificate.minorant import Bound, Minorant
from gengm.compiled.model import Model, ModelPoint
from gengm.numerics.form import Form
from gengm.numerics.linalg import EPS
from gengm.numerics.projections import NONNEGATIVE, NORM, ZERO
from gengm.posed import Point, Residual

# A solver's point uses this share of what is tolerated, so that it passes as a candidate too.
WELL_WITHIN = 0.2


class Guess(NamedTuple):
    """A point ``x``, the form's multipliers ``y`` and each group's residual. None is trusted.

    ``bound`` is that of a relaxed problem. An early guess only shows which predictors are needed.
    """

    x: Array
    y: Array
    residuals: tuple[Residual, ...] = ()
    bound: Bound | None = None
    is_early: bool = False


def guess_at(model: Model, points: list[Point]) -> Guess:
    """The guess at one point for each group, with the multipliers that its slopes suggest."""
    x = model.vector([(point.A, point.full_links()) for point in points])
    slope = model.vector([(point.slope_A, point.residual.slope) for point in points], slopes=True)
    form, cones = model.form, model.form.cones
    s = form.b - form.M @ x
    s[np.abs(s) <= 4 * EPS * np.abs(form.b)] = 0.0
    # A norm that is off its kink has its gradient. The rows that are tight share what is left.
    size = cones.lengths(s)
    y = -s * (cones.weight * (cones.kind == NORM) / np.where(size > 0, size, 1.0))[cones.of_row]
    y += shared(replace(form, b=s), slope + form.c + form.Mt @ y, size == 0)[0]
    return Guess(x, y, tuple(point.residual for point in points))


def without_links(model: Model) -> Array:
    """The x of independent responses with no links."""
    problems = [group.problem for group in model.groups]
    return model.vector([(np.diag(f.data.y_scale**-2), np.zeros((f.q, f.p))) for f in problems])


def shared(form: Form, slope: Array, among: Mask) -> tuple[Array, Array]:
    """Multipliers that cancel what they can of ``slope``, and what they leave of it.

    They are those of the cones ``among`` these whose rows each hold one entry at zero.
    """
    cones, y, slope = form.cones, np.zeros(len(form.b)), slope.copy()
    among = among & (cones.largest(form.lengths) == 1) & (cones.lengths(form.b) == 0)
    among &= np.isin(cones.kind, (ZERO, NONNEGATIVE, NORM))
    layer = np.where(among, (cones.size > 1) * 2**40 + form.source * 9 + cones.kind, -1)
    for number in np.unique(layer[among]):  # Single entries first, and then groups.
        rows = (layer == number)[cones.of_row]
        used = form.lengths[rows] > 0
        at = form.M.indptr[:-1][rows][used]
        column, entry, wanted = form.M.indices[at], form.M.data[at], np.zeros(len(used))
        wanted[used] = -slope[column] / entry / np.bincount(column)[column]
        y[rows] = cones.take(layer == number).nearest_dual(wanted)
        slope += np.bincount(column, entry * y[rows][used], len(slope))
    return y, slope


class Best:
    """The best point and the best bound among the guesses for one model.

    A point is proved once its gap seems to meet ``goal``. A model that ``is_auxiliary`` is none
    that a user wrote, and only its lower end is proved.
    """

    def __init__(self, model: Model, goal: float, is_auxiliary: bool = False) -> None:
        self.answer = Answer(model, without_links(model), 0 * model.form.b)
        self._goal, self._is_auxiliary = goal, is_auxiliary
        self._minorant = Minorant(model, most_mixed=goal / model.objective_unit)
        self._tried: Array | None = None
        self._last: ModelPoint | None = None

    def offer(self, guess: Guess) -> float:
        """Keep what is better in ``guess``, and return the gap that it has alone."""
        if (estimate := ModelPoint.at(self.answer.model, guess.x)) is None:
            return np.inf
        self._offer_bound(guess, estimate)
        likely = estimate.value + float(estimate.charges(guess.y).sum())
        lower = -np.inf if self.answer.bound is None else self.answer.bound.value
        self._last = estimate
        if self.answer.objective == np.inf:
            self.answer = replace(self.answer, x=guess.x)
        if estimate.broken(WELL_WITHIN).any():
            return abs(likely - lower)
        if self._is_auxiliary:
            self._keep(replace(self.answer, x=guess.x, value=likely, objective=likely))
        elif abs(likely - lower) <= self._goal:
            found = self.answer.with_point(estimate, WELL_WITHIN)
            self._keep(found)
            return found.gap
        return abs(likely - lower)

    def settle(self) -> None:
        """Prove what can be proved of the last guess, or else of the feasible point next to it."""
        if self._last is None or self._is_auxiliary or self.answer.gap <= self._goal:
            return
        found, self._last = self.answer.with_point(self._last, WELL_WITHIN), None
        self._keep(found)
        if found.feasible is not None and (repaired := found.repaired()).gap < found.gap / 2:
            self._keep(repaired if self.answer.gap > self._goal else found)

    def _offer_bound(self, guess: Guess, estimate: ModelPoint) -> None:
        bound, best = guess.bound, self.answer.bound
        if bound is None and guess.y is not self._tried:
            bound, self._tried = self._minorant.bound(estimate, guess.y, guess.residuals), guess.y
        if bound is not None and (best is None or bound.value > best.value):
            self.answer = replace(self.answer, y=guess.y, residuals=guess.residuals, bound=bound)
        elif best is None:
            self.answer = replace(self.answer, y=guess.y)

    def _keep(self, found: Answer) -> None:
        if found.gap < self.answer.gap or (
            found.bound is None and found.objective < self.answer.objective
        ):
            self.answer = found
