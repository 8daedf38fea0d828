"""The equations that the multipliers of a compiled model must meet, and a point well inside them.

"Well inside" needs a unit for each multiplier, and the multipliers of one model can differ by many
powers of ten. So the unknowns are y over a likely size. No one choice of sizes and unknowns suits
every model, and `systems` offers some in turn. A poor choice costs sharpness, and never truth.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from gengm._support.types import Array, Indices
from gengm.certificate.rounding import Rounding
from gengm.certificate.witness import Move, Prices
from gengm.compiled.model import Group, Model, ModelPoint
from gengm.numerics.cones import Cones, triangle
from gengm.numerics.equations import MAX_CORE
from gengm.numerics.interior import ROUNDS, Interior, Region
from gengm.numerics.linalg import EPS
from gengm.numerics.normal import power_of_two, scaled
from gengm.numerics.projections import SEMIDEFINITE, SQUARE, ZERO
from gengm.posed import Block, Residual
from gengm.posed.free import Basis

# A cone whose multiplier can only be zero leaves the others no interior, so it must be left out.
# One is taken for such if its size is below a share of the objective's unit: the first, or else
# the second.
SURELY_IDLE, PERHAPS_IDLE = 1e-12, 1e-7
ROUGHLY = 64  # A size that is wrong by this factor still serves.
# A multiplier that no cone confines, and a move of B, get units that make them the first to move.
UNCONFINED, STEP_OF_B = 4, 1 / 8
MOST_DOUBT = 1e-6  # The largest relative error in the equations that is worth trying.


@dataclass(frozen=True, eq=False)
class Sizes:
    """How large the multiplier of each cone is ``likely`` to be, and the ``most`` that it can cost.

    ``of_rows`` is each row's share of its cone's size, since each side of a matrix has its own.
    """

    model: Model
    likely: Array
    most: Array
    of_rows: Array

    @classmethod
    def of(cls, point: ModelPoint, y: Array, slope: Array) -> "Sizes":
        """The sizes near ``point``, where the solver has ``y`` and the likelihoods this ``slope``.

        A norm's multiplier is as large as its weight. A constraint's may grow until it outweighs
        the other forces on one of its columns, or until its slack costs a unit of the objective.
        """
        model, form, cones = point.model, point.model.form, point.model.form.cones
        present = np.where(cones.is_ball, cones.weight, cones.largest(np.abs(y)))
        is_matrix = (cones.kind == SEMIDEFINITE)[cones.of_row]
        forces = form.sizes.T @ np.where(is_matrix, np.abs(y), present[cones.of_row])
        forces += np.abs(form.c) + np.abs(slope)
        room = _room(model, np.where(model.is_cancelled, forces, model.objective_unit))
        slack = cones.largest(np.abs(form.b - form.M @ point.x))
        most = model.objective_unit / np.maximum(slack, 1.0)
        of_cones, of_rows = -cones.largest(-room), np.ones(len(y))
        for at, rows in cones.alike(SEMIDEFINITE):
            i, j = triangle(cones.height[at[0]])[:2]
            diagonal = np.maximum(room, np.abs(y))[rows[:, i == j]] + np.finfo(float).tiny
            of_cones[at] = diagonal.max(axis=1)
            # Sides within a factor of 4 of the largest share its size, so most matrices have one.
            sides = power_of_two(np.clip(4 * np.sqrt(diagonal / of_cones[at, None]), 1e-6, 1))
            of_rows[rows] = sides[:, i] * sides[:, j]
        likely = np.where(cones.is_ball, present, np.maximum(present, np.minimum(of_cones, most)))
        likely[(cones.kind == ZERO) | (cones.kind == SQUARE)] *= UNCONFINED
        return cls(model, likely, most, of_rows)

    def choices(self) -> Iterator[Array]:
        """Sizes for the cones, with zero for those left out: few, then none, then more."""
        can_idle = ~self.model.form.cones.is_ball
        share = self.likely / self.model.objective_unit
        yield np.where(can_idle & (share <= SURELY_IDLE), 0.0, self.likely)
        yield np.where(can_idle, np.maximum(self.likely, self.most / ROUGHLY), self.likely)
        yield np.where(can_idle & (share <= PERHAPS_IDLE), 0.0, self.likely)


def _room(model: Model, forces: Array) -> Array:
    """For each row, the least multiplier that would match the ``forces`` on one of its columns."""
    form = model.form
    room, has_entries = np.full(len(form.b), model.objective_unit), form.lengths > 0
    if has_entries.any():
        matching = forces[form.M.indices] / form.sizes.data
        room[has_entries] = np.minimum.reduceat(matching, form.M.indptr[:-1][has_entries])
    return room


@dataclass(frozen=True, eq=False)
class System:
    """The equations in the unknowns u: ``y/size`` on the rows of nonzero size, then the ``moves``.

    Each true coefficient of a move is within ``doubt`` of ours, as a share of its equation's norm.
    """

    size: Array
    moves: tuple[Move | None, ...]
    interior: Interior
    doubt: float

    def unknowns(self, y: Array) -> Array:
        """``y`` as unknowns, with no move of B."""
        return _as_unknowns(y, self.size, len(self.interior.inner))

    def y(self, u: Array) -> Array:
        """The multipliers in ``u``."""
        y, kept = np.zeros(len(self.size)), self.size > 0
        y[kept] = self.size[kept] * u[: kept.sum()]
        return y

    def of_moves(self, u: Array) -> list[Array]:
        """Each group's part of ``u``, as a matrix of responses by directions."""
        parts, first = [], np.count_nonzero(self.size)
        for move in self.moves:
            shape = (0, 0) if move is None else (len(move.step), len(move.slope))
            parts.append(u[first : first + shape[0] * shape[1]].reshape(shape))
            first += parts[-1].size
        return parts

    def without_moves(self, u: Array) -> Array:
        """``u`` with its moves at zero."""
        return np.where(np.arange(len(u)) < np.count_nonzero(self.size), u, 0.0)

    def still_suits(self, sizes: Sizes) -> bool:
        """Whether no multiplier has outgrown its size. Moves suit only the residual they are of."""
        model, cones = sizes.model, sizes.model.form.cones
        idle = np.where(cones.is_ball, 0.0, PERHAPS_IDLE * model.objective_unit)
        has_grown = sizes.likely > ROUGHLY * cones.largest(self.size) + idle
        return not any(self.moves) and not has_grown.any()


def systems(sizes: Sizes, prices: Prices) -> Iterator[System]:
    """The distinct systems that have an inner point, from the cheapest on."""
    model, tried = sizes.model, list[Array]()
    for choice in sizes.choices():
        if any(np.array_equal(choice, other) for other in tried):
            continue
        tried.append(choice)
        size = power_of_two(choice)[model.form.cones.of_row] * sizes.of_rows
        for moves in _choices_of_moves(model, prices.residuals, size):
            if (system := _system(model, size, moves, prices.y)) is not None:
                yield system


def _choices_of_moves(
    model: Model, residuals: tuple[Residual, ...], size: Array
) -> Iterator[tuple[Move | None, ...]]:
    """B stays as it is. Or it moves for the links that no multiplier holds alone. Or for all."""
    form, cones = model.form, model.form.cones
    yield (None,) * len(residuals)
    is_two_sided = (cones.is_cost | (cones.kind == ZERO))[cones.of_row]
    holding = is_two_sided & (size > 0) & (form.lengths == 1)
    is_held = np.zeros(len(form.c), bool)
    is_held[form.M.indices[form.M.indptr[:-1][holding]]] = True
    before = [0] * len(residuals)
    for stays in (is_held, np.zeros(len(form.c), bool)):
        moves = []
        for group, residual in zip(model.likelihoods, residuals, strict=True):
            links = stays[group.of_T].reshape(group.problem.q, group.problem.p)
            moves.append(_move(model, group, residual, np.flatnonzero(~links.all(axis=0))))
        counts = [0 if move is None else len(move.columns) for move in moves]
        if counts != before:
            yield tuple(moves)
        before = counts


def _move(model: Model, group: Group, residual: Residual, columns: Indices) -> Move | None:
    """The moves of B on ``columns``, in a basis that is orthonormal in M, if affordable."""
    problem, data, w = group.problem, group.problem.data, residual.w
    if not 0 < len(columns) * problem.q * problem.p <= MAX_CORE:
        return None
    block = Block.of(problem, columns)
    basis = Basis.of(block, columns, w)
    if not basis.C.size:
        return None
    slope = Residual(block, -basis.Qt, basis.C.T.copy(), w).slope
    column_norms = Rounding(residual).column_norms
    without_cancelling = column_norms[columns] @ np.abs(basis.C)
    roundings = len(data.Y) + len(columns) + 2 * problem.L.width + 16
    error = 2 * (roundings * EPS + problem.L.shift + data.error) * without_cancelling
    squares = np.abs(np.einsum("rj,jr->r", slope[:, columns], basis.C)) + error * without_cancelling
    unit = problem.precision.link_unit(data) * model.objective_unit / group.weight
    step = power_of_two(STEP_OF_B * unit)
    return Move(
        columns, basis.C, step, slope, np.linalg.norm(error) * column_norms, np.sqrt(squares)
    )


def _system(model: Model, size: Array, moves: tuple[Move | None, ...], y: Array) -> System | None:
    """The system with these unknowns, unless its equations cannot be met from inside the cones."""
    of_cones = model.form.cones.largest(size)
    form = model.form.take(of_cones > 0)
    blocks, errors = [scaled(form.M, size[size > 0])], np.zeros(len(form.c))
    is_link = np.zeros(len(form.c), bool)
    for group, move in zip(model.likelihoods, moves, strict=True):
        is_link[group.of_T] = True
        if move is not None:
            block, errors[group.of_T] = _rows_of_move(model, group, move)
            blocks.append(block)
    N = sparse.vstack(blocks, "csr") if any(moves) else blocks[0]

    norms, cancelled = np.sqrt(np.bincount(N.indices, N.data**2, len(form.c))), model.is_cancelled
    doubt = float((errors / np.where(norms > 0, norms, 1.0)).max(initial=0.0))
    has_no_unknown = cancelled & (norms == 0)
    needs_moves = (has_no_unknown & is_link).any() and not any(moves)
    if doubt > MOST_DOUBT or needs_moves or form.c[has_no_unknown].any():
        return None

    unconfined = Cones.of(ZERO, np.ones(N.shape[0] - len(form.b)))
    cones = Cones.joined([form.cones.times(1 / of_cones[of_cones > 0]), unconfined])
    region = Region.of(
        N[:, np.flatnonzero(cancelled)],
        -form.c[cancelled],
        ~is_link[cancelled],  # Their right side is a constant, with no rounding in it.
        cones,
        dual=True,
    )
    if region is None:
        return None
    rounds = ROUNDS if model.likelihoods else 10 * ROUNDS  # A likelihood in cones needs more.
    interior = region.interior(_as_unknowns(y, size, N.shape[0]), rounds)
    return None if interior is None else System(size, moves, interior, doubt)


def _rows_of_move(model: Model, group: Group, move: Move) -> tuple[sparse.csr_array, Array]:
    """What each of its unknowns does to the slope in x, and the error in that on the links."""
    (q, p), directions = (group.problem.q, group.problem.p), len(move.slope)
    units = group.weight * move.step[:, None] * model.columns[group.of_T].reshape(q, p)
    values = units[:, None] * move.slope
    columns = group.of_T.start + np.arange(q * p).reshape(q, 1, p).repeat(directions, axis=1)
    entries = values.ravel(), columns.ravel(), p * np.arange(move.count + 1)
    return sparse.csr_array(entries, (move.count, len(model.columns))), (units * move.error).ravel()


def _as_unknowns(y: Array, size: Array, count: int) -> Array:
    u = np.zeros(count)
    u[: np.count_nonzero(size)] = y[size > 0] / size[size > 0]
    return u
