"""Coordinate descent: sweep the links, sweep a local model of the precision, and extrapolate.

One step is a run of such rounds on a fixed set of links. `halves` holds the two moves of a round.
"""

from typing import NamedTuple

from gengm._support.types import Array
from gengm.numerics.anderson import Anderson
from gengm.posed import Point
from gengm.solvers.active import ActiveLinks
from gengm.solvers.cd.halves import ByGroup, ByLink, Halves, Stage
from gengm.solvers.iterate import Iterate
from gengm.solvers.newton import groups

# A step ends when a round moves this much less than its largest did, or after so many rounds.
REDUCTION = 0.01
MAX_ROUNDS = 30
DEPTH = 6  # The rounds that Anderson extrapolation looks back on.
# A step may double the support, or add this many: sweeps cost little for each newcomer.
NEW_LINKS_PER_RESPONSE, NEW_GROUPS = 20, 100


class Descent(NamedTuple):
    """Where a run of rounds ended, and whether they ran out before they slowed down."""

    iterate: Iterate | None
    is_slow: bool


def step(point: Point) -> Iterate | None:
    """A run of rounds from ``point``."""
    return descend(point).iterate


def descend(point: Point) -> Descent:
    """A run of rounds from ``point``, with word of its pace."""
    halves = _halves(point)
    stage = halves.evaluate(point.A, halves.products(halves.values))
    if stage is None:
        return Descent(None, is_slow=True)
    units = halves.units(stage)
    history, largest = Anderson(len(units), DEPTH, units), 0.0
    for _ in range(MAX_ROUNDS):
        before = stage.vector
        stage = halves.move_precision(halves.move_links(stage))
        moved = history.record(before, stage.vector)
        largest = max(largest, moved)
        if moved <= REDUCTION * largest:
            break
        if (guess := history.extrapolate()) is not None:
            stage = _extrapolated(halves, stage, guess)
    end = halves.point(stage)
    return Descent(None if end is None else Iterate(end), is_slow=moved > REDUCTION * largest)


def _halves(point: Point) -> Halves:
    """The moves that suit the penalty, on the support and the worst violators."""
    problem = point.problem
    if problem.links.is_entrywise:
        new = max(NEW_LINKS_PER_RESPONSE * problem.q, point.n_links)
        return ByLink(point, ActiveLinks.choose(point, new))
    return ByGroup(point, groups.chosen(point, new=max(NEW_GROUPS, len(point.support))))


def _extrapolated(halves: Halves, stage: Stage, guess: Array) -> Stage:
    """The stage at the vector ``guess``, or ``stage`` itself if that is better."""
    halves.keep_pattern(guess, stage.vector)
    count, precision = len(halves.values), halves.problem.precision
    A = stage.A
    if not precision.is_fixed:
        A = guess[count:].reshape(A.shape)
        A = precision.penalty.hold((A + A.T) / 2)
    return halves.improve(stage, A, halves.products(guess[:count])) or stage
