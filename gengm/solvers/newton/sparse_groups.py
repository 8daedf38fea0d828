"""Newton's method for ``L1() + Group()``, as a weighted ℓ1 norm with some added curvature.

Near the links t = ν·v of one predictor, with ‖v‖ = 1, the norm of the links z is about

    Σ |v_i|·|z_i| + ‖z − v·vᵀz‖²/(2ν).

That is exact along v, with its kink at zero, so a step can drop a whole group. A group that enters
takes v from its slope, and ν from a step in that direction alone.

A small group would be too stiff to turn. So, as in primal-dual Newton methods, one v of the
projection gives way to the direction of the group's pull. The two agree at the optimum.
"""

import numpy as np

from gengm._support.types import Array
from gengm.numerics.linalg import scales
from gengm.penalties.entrywise import Entrywise
from gengm.penalties.group import GroupNorms
from gengm.penalties.total import Total
from gengm.posed import Block, Point
from gengm.solvers.active import ActiveLinks, excess
from gengm.solvers.iterate import Iterate
from gengm.solvers.newton import entrywise

# Groups that may enter at one step, beside half as many as there are.
ADMITTED = 10


def covers(links: Total) -> bool:
    """Whether the penalty is an ℓ1 norm plus one norm for each predictor, with no bounds."""
    terms = _terms(links)
    if terms is None:
        return False
    l1, norms = terms
    if l1.bounds is not None or not norms.is_by_column or norms.unpenalised is not None:
        return False
    return bool((norms.weights == norms.weights[0]).all())


def step(point: Point) -> Iterate | None:
    """One Newton step, or ``None`` if it cannot lower the objective."""
    problem, slope, T = point.problem, point.residual.slope, point.full_links()
    terms = _terms(problem.links)
    assert terms is not None, "this step covers the penalty"
    l1, norms = terms
    mu = norms.weights[0]
    pull = np.copysign(np.maximum(excess(slope, l1), 0.0), -slope)  # What ℓ1 leaves to the norm.
    sizes, pulls = np.linalg.norm(T, axis=0), np.linalg.norm(pull, axis=0)
    score = np.where(sizes > 0, np.inf, (pulls - mu) / problem.data.x_scale)
    most = min(3 * len(point.support) // 2 + ADMITTED, problem.p)
    columns = np.flatnonzero((score > 0) & (score >= np.partition(score, -most)[-most]))

    T, pull = T[:, columns], pull[:, columns]
    mu, sizes, pulls = mu[columns], sizes[columns], pulls[columns]
    is_old = sizes > 0
    v = np.where(is_old, T, pull) / np.where(is_old, sizes, pulls)
    along = 2 * (point.R @ v * v).sum(axis=0) * problem.curvature(point.residual.w, columns)
    nu = np.where(is_old, sizes, (pulls - mu) / along)

    rows, at = np.nonzero((T != 0) | (pull != 0))
    direction, aim = v[rows, at], (pull / scales(pulls**2))[rows, at]
    weights, lower, upper = l1.at(rows, columns[at])
    weights += mu[at] * np.abs(direction)
    block, slopes = Block.of(problem, columns), slope[rows, columns[at]]
    links = ActiveLinks(block, rows, at, T[rows, at], slopes, weights, lower, upper)

    def bend(H: Array) -> None:
        e, f = np.nonzero(at == at[:, None])  # The pairs of links within a group.
        projection = (aim[e] * direction[f] + direction[e] * aim[f]) / 2
        H[e, f] += (mu / nu)[at[e]] * ((e == f) - projection)

    moved = entrywise.step_in(point, links, bend)
    return None if moved is None else Iterate(_pruned(moved.point, l1, mu))


def _pruned(point: Point, l1: Entrywise, mu: Array) -> Point:
    """``point`` without the groups that are best at zero, which steps only bring near it."""
    problem, residual, columns = point.problem, point.residual, point.block.columns
    own = point.R @ point.T * problem.curvature(residual.w, columns)
    at_zero = 2 * (residual.pull - residual.w * residual.BtL - own)
    pull = np.maximum(excess(at_zero, l1.take(columns)), 0.0)
    is_idle = np.linalg.norm(pull, axis=0) <= mu
    return point.without(np.broadcast_to(is_idle, point.T.shape))


def _terms(links: Total) -> tuple[Entrywise, GroupNorms] | None:
    """The two terms, if ``links`` has just these."""
    norms = [term for term in links.terms if isinstance(term, GroupNorms)]
    if len(links.terms) != 2 or links.entrywise is None or not norms:
        return None
    return links.entrywise, norms[0]
