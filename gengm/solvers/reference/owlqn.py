"""The paper's algorithm: OWL-QN on vech(Ωyy), then on Ωyx, in turn.

OWL-QN (Andrew and Gao, 2007) is L-BFGS held within one orthant, where the ℓ1 term is linear.
"""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gengm._support.types import Array
from gengm.posed import Block, Point
from gengm.solvers.iterate import Iterate
from gengm.solvers.run import Run

MEMORY = 10  # The past moves from which L-BFGS estimates the curvature.
MAX_STEPS = 200  # In one block, before the other takes its turn.
REDUCTION = 1e-3  # A block's turn also ends when its least subgradient has shrunk this much.
# The line search asks for this share of the promised fall, less this share of the objective's
# noise. It halves the step until only rounding is left of it.
SUFFICIENT, NOISE, MAX_HALVINGS = 1e-4, 1 / 16, 60


class _Unknowns(NamedTuple):
    """One block as a vector. ``place`` gives ``None`` where the objective is infinite."""

    values: Array
    units: Array
    weights: Array
    place: Callable[[Array], Point | None]
    gradient: Callable[[Point], Array]


def iterates(start: Point, run: Run) -> Iterator[Iterate]:
    """One iterate for each pass over both blocks."""
    point = start
    yield Iterate(point)
    while run.take_step():
        if not point.problem.precision.is_fixed:
            point = _minimise(point, _precision(point), run)
        if point.problem.p:
            point = _minimise(point, _links(point), run)
        yield Iterate(point)


def _precision(point: Point) -> _Unknowns:
    problem, y = point.problem, point.problem.data.y_scale
    i, j = np.tril_indices(problem.q)
    twice = 2.0 - (i == j)  # An off-diagonal entry counts twice, in gradient and penalty alike.

    def place(vech: Array) -> Point | None:
        A = np.zeros_like(point.A)
        A[i, j] = A[j, i] = vech
        return Point.at(point.block, A, point.T)

    return _Unknowns(
        values=point.A[i, j],
        units=y[i] * y[j],
        weights=twice * problem.precision.penalty.as_entrywise.weights[i, j],
        place=place,
        gradient=lambda at: twice * at.slope_A[i, j],
    )


def _links(point: Point) -> _Unknowns:
    problem = point.problem
    block, shape = Block.of(problem, np.arange(problem.p)), (problem.q, problem.p)
    return _Unknowns(
        values=point.full_links().ravel(),
        units=problem.units[1].ravel(),
        weights=np.broadcast_to(problem.links.as_entrywise.weights, shape).ravel(),
        place=lambda vec: Point.at(block, point.A, vec.reshape(shape)),
        gradient=lambda at: at.residual.slope.ravel(),
    )


def _minimise(point: Point, unknowns: _Unknowns, run: Run) -> Point:
    """OWL-QN on ``x = values·units``."""
    units = unknowns.units
    x, weights = unknowns.values * units, unknowns.weights / units
    slope = unknowns.gradient(point) / units
    pairs: deque[tuple[Array, Array]] = deque(maxlen=MEMORY)
    goal = REDUCTION * np.abs(_least_subgradient(x, slope, weights)).max()
    for _ in range(MAX_STEPS):
        steepest = _least_subgradient(x, slope, weights)
        if np.abs(steepest).max() <= goal or run.seconds_left <= 0:
            break
        direction = -_times_inverse_hessian(steepest, pairs)
        orthant = np.sign(np.where(x == 0, -steepest, x))
        direction[(x == 0) & (direction * orthant <= 0)] = 0.0
        for halvings in range(MAX_HALVINGS):
            new = x + direction / 2**halvings
            new[(new * orthant <= 0) & (weights > 0)] = 0.0
            trial = unknowns.place(new / units)
            promised = min(steepest @ (new - x), 0)
            enough = point.objective + SUFFICIENT * promised + NOISE * point.noise
            if trial is not None and trial.objective <= enough:
                break
        else:
            break
        new_slope = unknowns.gradient(trial) / units
        # Curvature is measured among the entries that are free to move.
        change = np.where((new != 0) | (x != 0), new_slope - slope, 0.0)
        if (new - x) @ change > 0:
            pairs.append((new - x, change))
        point, x, slope = trial, new, new_slope
    return point


def _least_subgradient(values: Array, slope: Array, weights: Array) -> Array:
    """The smallest subgradient of the smooth part plus ``Σ weights·|values|``; 0 at an optimum."""
    at_zero = slope - np.clip(slope, -weights, weights)
    return np.where(values == 0, at_zero, slope + np.copysign(weights, values))


def _times_inverse_hessian(vector: Array, pairs: deque[tuple[Array, Array]]) -> Array:
    """The two-loop recursion of L-BFGS, from pairs of a move and its change in gradient."""
    result, shares = vector.copy(), []
    for s, y in reversed(pairs):
        shares.append(s @ result / (s @ y))
        result -= shares[-1] * y
    if pairs:
        s, y = pairs[-1]
        result *= s @ y / (y @ y)
    for (s, y), share in zip(pairs, reversed(shares), strict=True):
        result += (share - y @ result / (s @ y)) * s
    return result
