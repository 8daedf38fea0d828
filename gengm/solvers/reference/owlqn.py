"""The paper's algorithm: OWL-QN on vech(Ωyy), then on Ωyx, in turn.

OWL-QN (Andrew and Gao, 2007) is L-BFGS held within one orthant, where the ℓ1 term is linear.
"""

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from gengm._support.types import Array
from gengm.posed import Block, Point
from gengm.solvers.iterate import Iterate
from gengm.solvers.run import Run

MEMORY = 10  # The past moves from which L-BFGS estimates the curvature.
MAX_STEPS = 200  # In one block, before the other takes its turn.


def iterates(start: Point, run: Run) -> Iterator[Iterate]:
    """One iterate for each pass over both blocks."""
    point = start
    yield Iterate(point)
    while run.take_step():
        if not point.problem.precision.is_fixed:
            point = _precision_step(point, run)
        if point.problem.p:
            point = _links_step(point, run)
        yield Iterate(point)


def _precision_step(point: Point, run: Run) -> Point:
    problem, y = point.problem, point.problem.data.y_scale
    i, j = np.tril_indices(problem.q)
    twice = 2.0 - (i == j)  # An off-diagonal entry counts twice, in gradient and penalty alike.

    def place(vech: Array) -> Point | None:
        A = np.zeros_like(point.A)
        A[i, j] = A[j, i] = vech
        return Point.at(point.block, A, point.T)

    weights = twice * problem.precision.penalty.as_entrywise.weights[i, j]
    return _minimise(
        point, point.A[i, j], y[i] * y[j], weights, place, lambda at: twice * at.slope_A[i, j], run
    )


def _links_step(point: Point, run: Run) -> Point:
    problem = point.problem
    block = Block.of(problem, np.arange(problem.p))
    return _minimise(
        point,
        point.full_links().ravel(),
        problem.units[1].ravel(),
        np.broadcast_to(problem.links.as_entrywise.weights, (problem.q, problem.p)).ravel(),
        lambda vec: Point.at(block, point.A, vec.reshape(problem.q, problem.p)),
        lambda at: at.residual.slope.ravel(),
        run,
    )


def _minimise(
    point: Point,
    values: Array,
    units: Array,
    weights: Array,
    place: Callable[[Array], Point | None],
    gradient: Callable[[Point], Array],
    run: Run,
) -> Point:
    """OWL-QN on ``x = values·units``. ``place`` gives ``None`` where the objective is infinite."""
    x, weights, slope = values * units, weights / units, gradient(point) / units
    pairs: deque[tuple[Array, Array]] = deque(maxlen=MEMORY)
    goal = 1e-3 * np.abs(_least_subgradient(x, slope, weights)).max()
    for _ in range(MAX_STEPS):
        steepest = _least_subgradient(x, slope, weights)
        if np.abs(steepest).max() <= goal or run.seconds_left <= 0:
            break
        direction = -_times_inverse_hessian(steepest, pairs)
        orthant = np.sign(np.where(x == 0, -steepest, x))
        direction[(x == 0) & (direction * orthant <= 0)] = 0.0
        for halvings in range(60):
            new = x + direction / 2**halvings
            new[(new * orthant <= 0) & (weights > 0)] = 0.0
            trial = place(new / units)
            enough = point.objective + 1e-4 * min(steepest @ (new - x), 0) + point.noise / 16
            if trial is not None and trial.objective <= enough:
                break
        else:
            break
        new_slope = gradient(trial) / units
        # Curvature is measured among the entries that are free to move.
        change = (new_slope - slope) * ((new != 0) | (x != 0))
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
