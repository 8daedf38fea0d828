"""A proved lower bound for a compiled `Model`.

Any y in the dual sets of the form's cones gives the minorant

    h ≥ (c + Mᵀy)ᵀx + d − bᵀy − Σ y²/(4·weight),   with the sum over the squares.

It completes the bound of `gengm.certificate.bound` if its slope cancels −2ZᵀX̃ on T, and is zero on
the further variables. Its slope on A is then U. A solver only suggests y and Z. `Interior` repairs
them, and proves that an exact solution lies near the result.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from gengm._support.types import Array, Indices
from gengm.certificate.bound import complete
from gengm.certificate.rounding import Rounding
from gengm.certificate.witness import Dual, Witness
from gengm.compiled.model import Group, Model, ModelPoint
from gengm.numerics.cones import Cones, triangle
from gengm.numerics.equations import MAX_CORE, Equations
from gengm.numerics.interior import ROUNDS, Interior
from gengm.numerics.linalg import EPS
from gengm.numerics.normal import power_of_two, scaled
from gengm.numerics.projections import SEMIDEFINITE, SQUARE, ZERO
from gengm.posed import Block, Residual
from gengm.posed.free import Basis
from gengm.posed.point import regather

# A cone whose multiplier can only be zero leaves the others no interior, so it is left out. Those
# below these shares of the objective's unit are taken for such: few, then none, then more.
IDLE = 1e-12, 0.0, 1e-7


@dataclass(frozen=True, eq=False)
class Move:
    """Directions ``C`` in which a group's B may move on ``columns``, by ``step`` in each response.

    ``slope`` is what a unit along each does to G, to within ``error``, and ``norms`` bound X̃C.
    """

    columns: Indices
    C: Array
    step: Array
    slope: Array
    error: Array
    norms: Array

    @classmethod
    def of(cls, residual: Residual, columns: Indices, step: Array) -> "Move":
        """The moves on ``columns``, in a basis that is orthonormal in M."""
        problem, w = residual.block.problem, residual.w
        block = Block.of(problem, columns)
        data = problem.data
        reach = Rounding(residual).column_norms
        basis = Basis.of(block, columns, w)
        slope = Residual(block, -basis.Qt, basis.C.T.copy(), w).slope
        share = (len(data.Y) + len(columns) + 2 * problem.L.width + 16) * EPS + problem.L.shift
        sizes = reach[columns] @ np.abs(basis.C)
        error = 2 * (share + data.error) * sizes
        norms = np.sqrt(np.abs(np.einsum("rj,jr->r", slope[:, columns], basis.C)) + error * sizes)
        return cls(columns, basis.C, step, slope, np.linalg.norm(error) * reach, norms)


@dataclass(frozen=True, eq=False)
class System:
    """The equalities on ``y/size`` and on the ``moves``. A row of size zero is left out."""

    size: Array
    moves: tuple[Move | None, ...]
    interior: Interior
    doubt: float


@dataclass(frozen=True, eq=False)
class Plan:
    """What a checker needs of a `System`, to settle its equalities again."""

    size: Array
    moves: tuple[Move | None, ...]
    equations: Equations


@dataclass(frozen=True, eq=False)
class Bound:
    """No point lies below ``value``, by the ``witnesses`` and a y within ``radius`` of ``y``."""

    value: float
    witnesses: tuple[Witness, ...]
    y: Array | None = None
    radius: Array | None = None
    plan: Plan | None = None
    share: float = 0.0  # How much of the system's inner point was mixed in.


class Minorant:
    """Bounds for one model. It keeps its last `System` for as long as that serves.

    ``spares`` are the multiples of the likely rounding error for which y gets room, in turn. If a
    bound takes a larger share of the inner point than ``most_mixed``, other systems are tried too.
    """

    def __init__(
        self, model: Model, spares: Sequence[float] = (1.3, 8.0, 400.0), most_mixed: float = 1e-2
    ) -> None:
        self.model, self._spares, self._most_mixed = model, spares, most_mixed
        self._system: System | None = None
        self._bound_at = np.ones(len(model.columns), bool)  # The logdet takes any slope on A.
        for group in model.likelihoods:
            self._bound_at[group.of_A] = False

    def bound(self, estimate: ModelPoint, y: Array, residuals: Sequence[Residual]) -> Bound | None:
        """The bound from a solver's ``y`` and ``residuals``, if one can be proved."""
        if not np.isfinite(y).all():
            return None
        slope, error = self._slope(residuals)
        best = None
        for system in self._systems(*self._sizes(estimate, y, slope), y, residuals):
            tries = (
                self._repaired(system, estimate, y, residuals, slope, error, spare)
                for spare in self._spares
            )
            if (found := next(filter(None, tries), None)) is None:
                continue
            if best is None or found.value > best.value:
                best, self._system = found, system
            if (
                found.share < self._most_mixed
                or estimate.value - found.value <= self._most_mixed * self.model.objective_unit
            ):
                break
        return best

    def _slope(self, residuals: Sequence[Residual]) -> tuple[Array, Array]:
        """The slope of the likelihoods on the links, in x, and its rounding error."""
        model = self.model
        if not any(group.problem.p for group in model.likelihoods):
            return 0 * model.columns, 0 * model.columns
        zeros = [np.zeros((len(residual.Et),) * 2) for residual in residuals]
        slopes = [r.slope for r in residuals]
        errors = [Rounding(r).of_slope(False) for r in residuals]
        slope, error = (
            model.vector(list(zip(zeros, T, strict=True)), True) for T in (slopes, errors)
        )
        return slope, error + 4 * EPS * np.abs(slope)

    def _sizes(self, estimate: ModelPoint, y: Array, slope: Array) -> tuple[Array, Array, Array]:
        """How large a multiplier each cone could take: by its columns' load, and by its slack.

        The last array is each row's share of that. A matrix may have one scale for each response.
        """
        form, unit, cones = self.model.form, self.model.objective_unit, self.model.form.cones
        own = np.where(cones.is_ball, cones.weight, cones.largest(np.abs(y)))
        held = np.where((cones.kind == SEMIDEFINITE)[cones.of_row], np.abs(y), own[cones.of_row])
        load = np.abs(form.c) + np.abs(slope) + form.sizes.T @ held
        load[~self._bound_at], room, used = unit, np.full(len(y), unit), form.lengths > 0
        if used.any():
            loads = load[form.M.indices] / form.sizes.data
            room[used] = np.minimum.reduceat(loads, form.M.indptr[:-1][used])
        most = unit / np.maximum(cones.largest(np.abs(form.b - form.M @ estimate.x)), 1.0)
        least, shares = -cones.largest(-room), np.ones(len(y))
        for at, rows in cones.alike(SEMIDEFINITE):
            i, j = triangle(cones.height[at[0]])[:2]
            diagonal = np.maximum(room, np.abs(y))[rows[:, i == j]] + 1e-300
            least[at] = diagonal.max(axis=1)
            root = power_of_two(np.sqrt(16 * diagonal / least[at, None]).clip(1e-6, 1))
            shares[rows] = root[:, i] * root[:, j]
        size = np.where(cones.is_ball, own, np.maximum(own, np.minimum(least, most)))
        return size * np.where((cones.kind == ZERO) | (cones.kind == SQUARE), 4, 1), most, shares

    def _systems(
        self, size: Array, most: Array, shares: Array, y: Array, residuals: Sequence[Residual]
    ) -> Iterator[System]:
        model, old, tried, none = self.model, self._system, list[Array](), (None,) * len(residuals)
        floor = np.where(model.form.cones.is_ball, 0.0, model.objective_unit)
        if old and not any(old.moves):
            before = model.form.cones.largest(old.size)
            yield from [old] * bool((size <= 64 * before + IDLE[-1] * floor).all())
        for idle in IDLE:
            kept = (
                size * (size > idle * floor) if idle else np.maximum(size, most * (floor > 0) / 64)
            )
            if not any(np.array_equal(kept, other) for other in tried):
                tried.append(kept)
                kept = power_of_two(kept)
                of_rows = kept[model.form.cones.of_row] * shares
                if system := self._system_of(of_rows, none, y):
                    yield system
                widths = [[0] * len(none)]
                for holding in (kept, 0 * kept):
                    moves = tuple(
                        map(self._move, model.likelihoods, residuals, [holding] * len(none))
                    )
                    widths.append([len(move.columns) if move else 0 for move in moves])
                    if widths[-1] != widths[-2] and (system := self._system_of(of_rows, moves, y)):
                        yield system

    def _move(self, group: Group, residual: Residual, size: Array) -> Move | None:
        """Z may move for the links that no norm or equality of nonzero ``size`` holds alone."""
        form, problem, cones = self.model.form, group.problem, self.model.form.cones
        holds = ((cones.is_cost | (cones.kind == ZERO)) & (size > 0))[cones.of_row]
        held = np.zeros(len(form.c), bool)
        held[form.M.indices[form.M.indptr[:-1][holds & (form.lengths == 1)]]] = True
        columns = np.flatnonzero(~held[group.of_T].reshape(problem.q, problem.p).all(axis=0))
        if not 0 < len(columns) * problem.q * problem.p <= MAX_CORE:
            return None
        step = problem.precision.link_unit(problem.data) * self.model.objective_unit / group.weight
        move = Move.of(residual, columns, power_of_two(step / 8))
        return move if move.C.size else None

    def _system_of(self, size: Array, moves: tuple[Move | None, ...], y: Array) -> System | None:
        model, kept = self.model, self.model.form.cones.largest(size)
        form, kept = model.form.take(kept > 0), kept[kept > 0]
        blocks, exact = [scaled(form.M, size[size > 0])], self._bound_at.copy()
        errors = np.zeros(len(exact))
        for group, move in zip(model.likelihoods, moves, strict=True):
            exact[group.of_T] = False
            if move is not None:
                (q, p), rank = (len(move.step), group.problem.p), len(move.slope)
                units = group.weight * move.step[:, None] * model.columns[group.of_T].reshape(q, p)
                at = np.arange(q * p).reshape(q, 1, p).repeat(rank, 1) + group.of_T.start
                entries = (
                    (units[:, None] * move.slope).ravel(),
                    at.ravel(),
                    p * np.arange(q * rank + 1),
                )
                blocks.append(sparse.csr_array(entries, (q * rank, len(exact))))
                errors[group.of_T] = (units * move.error).ravel()
        N = sparse.vstack(blocks, "csr") if any(moves) else blocks[0]
        norms, at = np.sqrt(np.bincount(N.indices, N.data**2, len(exact))), self._bound_at
        doubt = float((errors / np.where(norms > 0, norms, 1.0)).max(initial=0.0))
        if (
            doubt > 1e-6
            or (not norms[at & ~exact].all() and not any(moves))
            or form.c[at & (norms == 0)].any()
        ):
            return None
        free = Cones.of(ZERO, np.ones(N.shape[0] - len(form.b)))
        cones, N = Cones.joined([form.cones.times(1 / kept), free]), N[:, np.flatnonzero(at)]
        start = _start(size, y, N.shape[0])
        rounds = ROUNDS if model.likelihood else 10 * ROUNDS  # A likelihood in cones needs more.
        interior = Interior.of(N, -form.c[at], exact[at], cones, True, start, rounds)
        return None if interior is None else System(size, moves, interior, doubt)

    def _repaired(
        self,
        system: System,
        estimate: ModelPoint,
        y: Array,
        residuals: Sequence[Residual],
        slope: Array,
        error: Array,
        spare: float,
    ) -> Bound | None:
        form, at, interior = self.model.form, self._bound_at, system.interior
        size = system.size
        rows, u = np.flatnonzero(size), _start(size, y, len(interior.inner))
        u, share = interior.mix(u, -(form.c + slope)[at], error[at], spare)
        if share == 1:
            return None
        counts = [0 if move is None else len(move.step) * len(move.slope) for move in system.moves]
        cuts = np.cumsum([len(rows), *counts])[:-1]
        if any(system.moves):  # The moves go into B, and its slope is computed afresh.
            steps = np.split(u / (1 - share), cuts)[1:]
            residuals = list(map(_moved, residuals, system.moves, steps))
            (slope, error), u[len(rows) :] = self._slope(residuals), 0.0
        target = -(form.c + (1 - share) * slope)[at]
        if (ball := interior.proved(u, target, error[at], system.doubt)) is None:
            return None
        y, radius = np.zeros((2, len(size)))
        y[rows], radius[rows] = size[rows] * (u[: len(rows)], ball[: len(rows)])
        drifts = [
            0.0 if move is None else move.step * (part.reshape(len(move.step), -1) @ move.norms)
            for move, part in zip(system.moves, np.split(ball, cuts)[1:], strict=True)
        ]
        value, duals = self._completed(estimate, y, radius, residuals, 1 - share, drifts)
        return (
            Bound(
                value,
                tuple(map(Witness.of, duals)),
                y,
                radius,
                Plan(size, system.moves, interior.equations),
                share,
            )
            if value > -np.inf
            else None
        )

    def _completed(
        self,
        estimate: ModelPoint,
        y: Array,
        radius: Array,
        residuals: Sequence[Residual],
        s: float,
        drifts: Sequence[Any],
    ) -> tuple[float, tuple[Dual, ...]]:
        """The bound at any exact multipliers within ``radius`` of ``y``, and each group's part."""
        model, form, cones = self.model, self.model.form, self.model.form.cones
        most, squares = np.abs(y) + radius, cones.starts[cones.kind == SQUARE]
        of_squares = (most[squares] ** 2 / (4 * cones.weight[cones.kind == SQUARE])).sum()
        terms = [form.d, -math.fsum((form.b * y)[form.b != 0]), -of_squares]
        lost = np.abs(form.b) @ (radius + EPS * most) + len(squares) * EPS * of_squares
        U, count = form.c + form.Mt @ y, np.bincount(form.M.indices, minlength=len(form.c)) + 4
        of_U = form.sizes.T @ radius + count * EPS * (np.abs(form.c) + form.sizes.T @ most)
        duals = []
        for group, point, residual, drift in zip(
            model.likelihoods, estimate.points, residuals, drifts, strict=True
        ):
            q, rounding = group.problem.q, Rounding(residual)
            own, doubt = (on_precision(model, group, values) for values in (U, of_U))
            if len(of_W := rounding.of_moment(np.full(q, s), drift / s + rounding.drift)):
                doubt += of_W
            dual = Dual(residual, np.full(q, s), own, 0.0)
            duals.append(complete(point, dual, residual.moment(dual.s), own, doubt))
            terms.append(group.weight * duals[-1].bound)
        return float(sum(terms) - lost - len(terms) * EPS * sum(map(abs, terms))), tuple(duals)


def on_precision(model: Model, group: Group, slope: Array) -> Array:
    """A slope in x, as a matrix that multiplies the group's A."""
    q = group.problem.q
    if group.problem.precision.is_fixed:
        return np.zeros((q, q))
    upper = (slope / model.columns)[group.of_A] / group.weight
    return upper[triangle(q)[3]] / (2 - np.eye(q))


def _moved(residual: Residual, move: Move | None, steps: Array) -> Residual:
    if move is None:
        return residual
    columns = np.union1d(residual.block.columns, move.columns)
    Bt = regather(residual.Bt, residual.block.columns, columns)
    Bt[:, columns.searchsorted(move.columns)] += (
        move.step[:, None] * steps.reshape(len(Bt), -1) @ move.C.T
    )
    return Residual.of(Block.of(residual.block.problem, columns), Bt, residual.w)


def _start(size: Array, y: Array, length: int) -> Array:
    """``y`` as the unknowns of a `System`, with no move of Z."""
    u = np.zeros(length)
    u[: np.count_nonzero(size)] = y[size > 0] / size[size > 0]
    return u
