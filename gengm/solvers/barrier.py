"""A barrier method for small models. Newton's method does not depend on units, so neither does it.

It follows the minimisers of ``objective/μ + barrier`` as μ falls. To reach that path, it follows
another from any start. The rows are shifted by θ times what the start lacks to be inside the cones,
and the objective is tilted by θ times its gradient there. So the start is the minimiser at θ = 1,
and the first path begins at θ = 0.

The minimiser at μ = 1 shows the natural size of every row and column, which no other method knows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from gengm._support.types import Array, Indices
from gengm.certificate.witness import Prices
from gengm.compiled.equilibration import turning
from gengm.compiled.model import Model, ModelPoint
from gengm.numerics import barriers
from gengm.numerics.cones import Cones
from gengm.numerics.linalg import EPS, scales
from gengm.numerics.projections import NONNEGATIVE, SECOND_ORDER, ZERO
from gengm.solvers.curvature import root_of_hessian
from gengm.solvers.iterate import Iterate
from gengm.solvers.run import Run
from gengm.solvers.zeros import with_zeros

MAX_WORK = 2e10  # Multiplications in one step, which then takes about a second.
# The factor by which θ or μ falls in one stage. It adapts to how hard the stages are.
FIRST_FALL, MOST_FALL = 2.0, 100.0
# A path is given up once a stage is this share of the way that it has come, or at first of the
# next.
LEAST_STAGE, NEAR_START = 1e-3, 1e-8
EASY, HARD = 4, 8  # Newton steps in a stage: the next may be longer, or this one is too long.
SHARES = 1.0, 0.95, 0.8, 0.5, 0.0  # Of the tangent, at which a stage may start.
CENTRED = 0.1  # The squared Newton decrement that ends a stage.
NO_ROOM = 1e-60  # Below this θ, the constraints are taken to have no interior.
BEYOND = 1e-4  # The path ends at this share of the μ that should be enough.
ARMIJO = 0.01  # The share of the promised fall that a step must achieve.


def can_smooth(model: Model) -> bool:
    """Whether each of its cones has a barrier. A sorted norm has none."""
    return not model.form.cones.profiles


def suits(model: Model) -> bool:
    """Whether dense Newton steps are possible and affordable."""
    rows, columns = model.form.M.shape
    of_cones = float((model.form.cones.size**2.0).sum()) * columns
    work = (rows + model.width + columns) * columns**2 + of_cones
    return can_smooth(model) and work <= MAX_WORK


def centre(model: Model, x: Array, run: Run) -> Array | None:
    """The minimiser at μ = 1, from any ``x``. ``None`` if no point is found inside the cones."""
    merit = _Merit.starting_at(model, x)
    for here in _path(lambda theta: replace(merit, theta=theta), 1.0, NO_ROOM, x, run):
        if (end := here.followed_to(replace(merit, theta=0.0), 0.0, EASY)) is not None:
            break
    else:
        return None
    for here in _path(lambda mu: replace(end.merit, mu=mu), merit.mu, 1.0, end.x, run):
        if here.t == 1:
            return here.x
    return None


def iterates(model: Model, start: Array, run: Run) -> Iterator[Iterate[ModelPoint]]:
    """The points on the path from ``start``, which is on it at μ = 1, once they may be near.

    The gap on the path is about μ times the number of cones.
    """
    merit, goal = _Merit.of(model), run.goal(model)
    enough = goal / model.objective_unit / max(len(model.form.source), 1)
    for here in _path(lambda mu: replace(merit, mu=mu), 1.0, BEYOND * enough, start, run):
        if here.t < 3 * enough and (point := ModelPoint.at(model, here.x)):
            residuals = tuple(own.residual for own in point.points)
            yield from with_zeros(point, Prices(model, here.newton.multipliers(), residuals), goal)


def _path(
    merit_at: Callable[[float], "_Merit"], t: float, last: float, x: Array, run: Run
) -> Iterator["_Centre"]:
    """The minimisers of ``merit_at(t)`` as t falls to ``last``, for as long as they are found."""
    here, fall = _Centre.near(merit_at(t), t, x, HARD), FIRST_FALL
    if here is None:
        return
    yield here
    first = t
    while here.t > last and run.take_step():
        if fall - 1 < LEAST_STAGE * (1 - here.t / first + NEAR_START):
            return
        t = max(here.t / fall, last)
        if (there := here.followed_to(merit_at(t), t, HARD)) is None:
            fall **= 0.5
            continue
        fall = min(fall**1.5, MOST_FALL) if there.steps <= EASY else fall
        run.tell("the barrier's parameter", t, last)
        yield (here := there)


class _Centre(NamedTuple):
    """The minimiser ``x`` of the ``merit`` at ``t``, and the last of the ``steps`` to it."""

    merit: "_Merit"
    t: float
    x: Array
    newton: "_Newton"
    steps: int

    @classmethod
    @np.errstate(all="ignore")  # With no minimiser, the steps overflow.
    def near(cls, merit: "_Merit", t: float, x: Array, most: int) -> "_Centre | None":
        """The minimiser, if ``most`` damped Newton steps from ``x`` reach it."""
        for count in range(1, most + 1):
            if (newton := _Newton.at(merit, x)) is None or (moved := newton.damped()) is None:
                return None
            x = moved
            if newton.decrement < CENTRED:
                return cls(merit, t, x, newton, count)
        return None

    @np.errstate(all="ignore")
    def followed_to(self, merit: "_Merit", t: float, most: int) -> "_Centre | None":
        """The minimiser of the next ``merit``, from the best of some points on the tangent."""
        tangent = self.newton.tangent(merit)
        is_shifted = (
            merit.theta != self.merit.theta
        )  # Then only the whole move keeps up with the rows.
        starts = [self.x + share * tangent for share in ((1.0,) if is_shifted else SHARES)]
        return _Centre.near(merit, t, min(starts, key=merit.value), most)


@dataclass(frozen=True, eq=False)
class _Merit:
    """``objective/mu + barrier − theta·tiltᵀx`` on the rows ``b + theta·shift − Mx``.

    The rows are turned, as `barriers` takes them. Above μ = 1 the likelihoods keep their weight,
    since each is the barrier of its precision. ``equalities`` are independent rows.
    """

    model: Model
    cones: Cones
    turn: sparse.csr_array
    M: Array
    b: Array
    equalities: Indices
    shift: Array
    tilt: Array
    mu: float = 1.0
    theta: float = 0.0

    @classmethod
    def of(cls, model: Model) -> "_Merit":
        form, cones = model.form, model.form.cones.times(1 / model.objective_unit)
        is_ray = (cones.kind == SECOND_ORDER) & (cones.size == 1)
        cones = replace(cones, kind=np.where(is_ray, NONNEGATIVE, cones.kind))
        turn = turning(len(form.b), cones.starts[cones.kind == SECOND_ORDER])
        M, b = (turn @ form.M).toarray(), turn @ form.b
        equalities = _independent(M, cones.starts[cones.kind == ZERO])
        return cls(model, cones, turn, M, b, equalities, 0 * b, 0 * form.c)

    @classmethod
    def starting_at(cls, model: Model, x: Array) -> "_Merit":
        """One whose minimiser is ``x``, at a μ where the costs are no match for the barriers."""
        merit = cls.of(model)
        cones, s = merit.cones, merit.rows(x)
        shift = (1 + 4 * cones.lengths(s)[cones.of_row]) * (merit.turn @ cones.centre())
        shift[merit.equalities] = -s[merit.equalities]
        costs = np.abs(model.form.c) @ (1 + np.abs(x)) / model.objective_unit + cones.value(s)
        merit = replace(merit, shift=shift, mu=max(costs, 1.0), theta=1.0)
        return replace(merit, tilt=merit.gradient(x))

    @property
    def of_likelihoods(self) -> float:
        """The weight of the likelihoods."""
        return 1 / (min(self.mu, 1.0) * self.model.objective_unit)

    @property
    def linear(self) -> Array:
        """The linear cost."""
        return self.model.form.c / (self.mu * self.model.objective_unit) - self.theta * self.tilt

    def rows(self, x: Array) -> Array:
        """The rows at ``x``."""
        return self.b + self.theta * self.shift - self.M @ x

    def value(self, x: Array) -> float:
        """The merit, which is infinite outside the cones."""
        with np.errstate(all="ignore"):
            total = barriers.value(self.cones, self.rows(x), self.mu)
            if total == np.inf or (points := self.model.points(x)) is None:
                return np.inf
            for group, point in zip(self.model.likelihoods, points, strict=True):
                total += self.of_likelihoods * group.weight * point.objective
            total += float(self.linear @ x)
        return total if np.isfinite(total) else np.inf

    def gradient(self, x: Array) -> Array:
        """The gradient at a point inside the cones."""
        slope, points = np.zeros(len(self.b)), self.model.points(x) or ()
        for rows, local in barriers.derivatives(self.cones, self.rows(x), self.mu):
            slope[rows] = local.gradient
        return self.linear - slope @ self.M + self.of_likelihoods * self.model.slope(points)


@dataclass(eq=False)
class _Newton:
    """The quadratic model of ``merit`` at ``x``, whose Hessian is JᵀJ, and its step.

    The columns are scaled to unit length in J. A QR factorisation of the equalities then gives the
    moves that keep them, and a second one, of J on those, loses half as many digits as JᵀJ would.
    """

    merit: _Merit
    x: Array
    J: Array
    cones: list[tuple[Indices, barriers.Local]]

    @classmethod
    def at(cls, merit: _Merit, x: Array) -> "_Newton | None":
        model = merit.model
        if merit.value(x) == np.inf:
            return None
        pairs = zip(model.likelihoods, model.points(x) or (), strict=True)
        roots = [np.sqrt(merit.of_likelihoods) * root_of_hessian(model, *pair) for pair in pairs]
        cones = list(barriers.derivatives(merit.cones, merit.rows(x), merit.mu))
        roots += [(local.root @ merit.M[rows]).reshape(-1, len(x)) for rows, local in cones]
        J = np.vstack([np.zeros((0, len(x))), *roots])
        return cls(merit, x, J, cones) if np.isfinite(J).all() else None

    def __post_init__(self) -> None:
        merit, count = self.merit, len(self.merit.equalities)
        self.unit = 1 / scales((self.J * self.J).sum(axis=0))
        Q, R = np.linalg.qr((merit.M[merit.equalities] * self.unit).T, "complete")
        self.across, self.of_equalities = self.unit[:, None] * Q[:, :count], R[:count]
        self.along = self.unit[:, None] * Q[:, count:]
        on_moves = self.J @ self.along if count else self.J * self.unit
        self.R = np.linalg.qr(np.vstack([on_moves, 10 * EPS * np.eye(len(Q) - count)]), "r")
        self.gradient = merit.gradient(self.x)
        self.step = self._solve(self.gradient, merit.rows(self.x)[merit.equalities])
        self.decrement = float(np.sum((self.J @ self.step) ** 2))

    def _solve(self, gradient: Array, target: Array) -> Array:
        """The move that minimises ``gradientᵀz + ‖Jz‖²/2``, and the equalities by ``target``."""
        forced = self.across @ linalg.solve_triangular(
            self.of_equalities, target, trans="T", check_finite=False
        )
        pull = (gradient + (self.J @ forced) @ self.J) @ self.along
        return forced - self.along @ linalg.cho_solve((self.R, False), pull, check_finite=False)

    def _curved(self, ds: Array) -> Array:
        """How the barriers' gradient changes with the rows."""
        change = np.zeros(len(ds))
        for rows, local in self.cones:
            change[rows] = (local.root.mT @ (local.root @ ds[rows][:, :, None]))[:, :, 0]
        return change

    def damped(self) -> Array | None:
        """A point along the step near the lowest, which may lie several steps on."""
        value, length = (lambda length: self.merit.value(self.x + length * self.step)), 1.0
        if self.decrement < CENTRED:  # The whole step is good, though rounding may hide that.
            return self.x + self.step if value(1.0) < np.inf else None
        here = value(0.0)
        while not (there := value(length)) <= here - ARMIJO * length * self.decrement:
            if (length := length / 2) < 1e-6:
                return None
        factor = 2.0 if length == 1 else 0.5
        while length < 1e3 and (other := value(factor * length)) < there:
            there, length = other, factor * length
        return self.x + length * self.step

    def tangent(self, following: _Merit) -> Array:
        """How the minimiser moves, to first order, when the merit becomes the ``following`` one."""
        merit, small = self.merit, 1e-3
        shift = (following.theta - merit.theta) * merit.shift
        change = (merit.theta - following.theta) * merit.tilt - self._curved(shift) @ merit.M
        if following.mu != merit.mu:
            rate = (
                replace(merit, mu=merit.mu / (1 + small)).gradient(self.x) - self.gradient
            ) / small
            change += (1 - following.mu / merit.mu) * rate
        return self._solve(change, shift[merit.equalities])

    def multipliers(self) -> Array:
        """The model's y at the end of the step."""
        merit = self.merit
        slope = self._curved(-merit.M @ self.step)
        for rows, local in self.cones:
            slope[rows] += local.gradient
        left = (self.gradient + (self.J @ self.step) @ self.J) @ self.across
        slope[merit.equalities] = linalg.solve_triangular(self.of_equalities, left)
        return -(merit.turn.T @ slope) * merit.mu * merit.model.objective_unit


def _independent(M: Array, rows: Indices) -> Indices:
    """As many of these ``rows`` of M as are linearly independent."""
    if not len(rows):
        return rows
    E = M[rows] / scales((M[rows] ** 2).sum(axis=1))[:, None]
    R, order = linalg.qr(E.T, mode="r", pivoting=True)
    return np.sort(rows[order[: np.count_nonzero(np.abs(R.diagonal()) > 1e-12)]])
