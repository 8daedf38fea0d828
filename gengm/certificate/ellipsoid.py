"""An ellipsoid that holds every minimiser, for the columns that no single equation limits.

In ``A = K − L`` the likelihood limits only the difference. But K vanishes where its multipliers
have room, and L lies in the null space of its own, and together those may fix both.

Each cone's share of the gap, ``g(s) + yᵀs``, is at least ``‖D(s − s₀)‖²`` for some D and s₀, and so
is each likelihood's. So the move Δ from our point to a minimiser has ``‖GΔ‖² ≤ 6·gap``, where G
stacks all those, and ``|Δ_j|² ≤ 6·gap·(GᵀG)⁻¹_jj``. If the minimiser is not unique, G is singular.

The D of a curved cone holds only while ``‖s‖`` stays below a size. The points that are as good as
ours form a convex set, so it is enough that the limits which follow keep below that size.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gengm._support.types import Array, Indices, Mask
from gengm.certificate.feasible import Feasible
from gengm.certificate.spread import ON_RADIUS, Spread
from gengm.certificate.witness import Exact
from gengm.compiled.model import Model
from gengm.numerics.cones import Cones, symmetric, triangle
from gengm.numerics.intervals import ON_INVERSE, Box, roots_of_inverse
from gengm.numerics.linalg import EPS
from gengm.numerics.projections import NORM, SECOND_ORDER, SEMIDEFINITE, SQUARE, ZERO

STIFF = 100.0  # No row weighs more than this, on unit scale, so that G is well conditioned.
SETTLED = 1e-4  # A column that is known to within this share of √gap is left out.
# A curved cone may grow to twice its size plus this, and then by the factor if that is needed.
LEEWAY, MOST_GROWTH = 0.05, 100.0
MOST_DOUBT = 1e-3  # The largest relative error in a multiplier that still gives a direction.
MAX_ENTRIES = 10**7  # Of the D of one batch of cones.


class _Curved(NamedTuple):
    """The ``cones`` with a D, which holds up to their ``size``, and errs by ``error`` there."""

    D: sparse.csr_array
    cones: Indices
    size: Array
    error: Array


def radii(feasible: Feasible, exact: Exact, gap: float, spreads: Sequence[Spread], x: Box) -> Array:
    """How far each column of a minimiser, which lies in ``x``, can be from our point."""
    model, ours = feasible.point.model, feasible.point.x
    form, cones = model.form, model.form.cones
    known = np.maximum(x.high - ours, ours - x.low) * ON_RADIUS
    is_open = ~(known <= SETTLED * np.sqrt(gap / model.objective_unit))
    lengths = cones.lengths(form.b - form.M @ ours)
    weights = _weights_of_rows(model, exact, gap)
    curved = _curved(cones, exact, 2 * lengths + LEEWAY, cones.largest(weights) == 0)
    D = sparse.vstack([sparse.diags_array(weights), curved.D], "csr")
    own = sparse.diags_array(_weights_of_columns(model, spreads, gap, known))
    G, sizes = (
        sparse.vstack(pair, "csc") for pair in ([D @ form.M, own], [abs(D) @ form.sizes, own])
    )

    outside = feasible.radius + np.where(is_open, 0.0, known)
    length = np.sqrt(6 * gap) + 2 * np.linalg.norm(curved.error) + np.linalg.norm(sizes @ outside)
    reach, (radius, components) = ON_RADIUS * length, roots_of_inverse(G, sizes, is_open)
    radius = np.where(is_open, reach * radius + feasible.radius, known)
    while True:  # Where a cone may outgrow its size, none of the columns beside it has a limit.
        moves = cones.lengths(form.sizes @ radius)[curved.cones]
        growth = _growth(lengths[curved.cones], moves, curved.size)
        has_failed = np.isin(cones.of_row, curved.cones[~(growth <= MOST_GROWTH)])
        beside = (form.sizes.T @ has_failed > 0) & is_open
        lost = np.isin(components, components[beside]) & is_open & (radius < np.inf)
        if not lost.any():
            return radius * np.sqrt(growth[growth <= MOST_GROWTH].max(initial=1.0))
        radius[lost] = np.inf


def _growth(length: Array, move: Array, size: Array) -> Array:
    """The least t with ``length + √t·move < t·size``. At t times the sizes, limits widen by √t."""
    return ON_RADIUS * ((move + np.sqrt(move**2 + 4 * size * length)) / (2 * size)) ** 2


def _weights_of_rows(model: Model, exact: Exact, gap: float) -> Array:
    """The diagonal D of equalities, of squares, and of the cones whose multipliers have room."""
    cones, unit = model.form.cones, np.sqrt(model.objective_unit)
    # The share is at least room·‖s‖, and at most the gap, so it is at least room²·‖s‖²/gap.
    by_room = np.where(cones.kind == ZERO, np.inf, exact.room(cones) / np.sqrt(gap))
    by_room = np.where(by_room >= unit, np.minimum(by_room, STIFF * unit), 0.0)
    return np.where(cones.kind == SQUARE, np.sqrt(cones.weight), by_room)[cones.of_row]


def _weights_of_columns(model: Model, spreads: Sequence[Spread], gap: float, known: Array) -> Array:
    """The diagonal G of the precisions, and that which the limits ``known`` give on the links."""
    weights, is_link = np.zeros(len(known)), np.zeros(len(known), bool)
    for group, spread in zip(model.likelihoods, spreads, strict=True):
        is_link[group.of_T] = True
        if not group.problem.precision.is_fixed:
            i, j, factor, _ = triangle(group.problem.q)
            stiffness = np.sqrt(group.weight) * factor * spread.stiffness()[i, j]
            weights[group.of_A] = stiffness * model.columns[group.of_A]
    is_link &= (known < np.inf) & (known > SETTLED * np.sqrt(gap / model.objective_unit))
    weights[is_link] = np.sqrt(gap / is_link.sum()) / known[is_link]
    return weights


def _curved(cones: Cones, exact: Exact, size: Array, among: Mask) -> _Curved:
    """The D of the norms, second-order cones and matrices ``among`` these, up to this ``size``."""
    norms = cones.lengths(exact.y)
    doubt = cones.lengths(exact.radius) / norms + cones.size * EPS
    among = among & (cones.size > 1) & (doubt <= MOST_DOUBT)
    blocks, used = [sparse.csr_array((0, len(exact.y)))], [np.arange(0)]
    for at, rows in cones.alike(NORM, SECOND_ORDER, SEMIDEFINITE):
        at, rows = at[among[at]], rows[among[at]]
        side = cones.height[at[0]] if len(at) else 0
        if not len(at) or len(at) * (side**3 or rows.shape[1] ** 2) > MAX_ENTRIES:
            continue
        directions = exact.y[rows] / norms[at, None]
        shapes = _shapes(cones.kind[at[0]], directions, side)
        factors = np.sqrt(norms[at] / size[at]) / ON_INVERSE
        block = sparse.block_diag(
            [f * shape for f, shape in zip(factors, shapes, strict=True)], "csr"
        )
        entries = block.data, rows.ravel()[block.indices], block.indptr
        blocks.append(sparse.csr_array(entries, (block.shape[0], len(exact.y))))
        used.append(at)
    at = np.concatenate(used)
    error = 8 * doubt[at] * np.sqrt(MOST_GROWTH * norms[at] * size[at])
    return _Curved(sparse.vstack(blocks, "csr"), at, size[at], error)


def _shapes(kind: int, directions: Array, side: int) -> Iterator[sparse.csr_array]:
    """For a y and an s of unit length, a D with ``‖Ds‖² ≤ g(s) + yᵀs``."""
    for y in directions:
        if kind == NORM:  # The part of s across y.
            yield sparse.csr_array((np.eye(len(y)) - np.outer(y, y)) / np.sqrt(2))
        elif kind == SECOND_ORDER:  # The Jordan product of y and s.
            arrow = y[0] * np.eye(len(y))
            arrow[0], arrow[:, 0] = y, y
            yield sparse.csr_array(arrow / 2)
        else:  # The matrix product YS.
            _, _, factor, place = triangle(side)
            entries = 1 / factor[place.ravel()], place.ravel(), np.arange(side**2 + 1)
            product = sparse.kron(symmetric(y, side), sparse.eye_array(side), "csr")
            yield product @ sparse.csr_array(entries)
