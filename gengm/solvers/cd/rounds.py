"""Coordinate descent: sweep the links, sweep a local model of the precision, and extrapolate.

One step is a run of such rounds on a fixed set of links. A round sees T only through
V = T Xᵀ and the q×q matrices T Sxx Tᵀ and T L Tᵀ, so its cost does not depend on p.
"""

from dataclasses import dataclass, replace

import numpy as np

from gengm._support.cached import cached
from gengm._support.types import Array
from gengm.data.moments import dense
from gengm.numerics.anderson import Anderson
from gengm.numerics.lasso import Lasso, weighted_l1
from gengm.numerics.linalg import cholesky, eigen, inverse, log_det
from gengm.posed import Point
from gengm.solvers.active import Links
from gengm.solvers.cd import sweeps
from gengm.solvers.iterate import Iterate
from gengm.solvers.newton import groups
from gengm.solvers.newton.eigenbasis import Eigenbasis

# A step ends when a round moves this much less than its first did, or after so many rounds.
REDUCTION = 0.01
MAX_ROUNDS = 30
# The rest of a round costs about this many multiplications, so cheap sweeps of groups are repeated.
ROUND_WORK, MOST_SWEEPS = 1e6, 3
# The step in A for groups costs the sixth power of the number of responses.
MOST_RESPONSES = 16
NO_BOUNDS = np.zeros((0, 0)), np.zeros((0, 0))


def step(point: Point) -> Iterate | None:
    """A run of rounds from ``point``."""
    return descend(point)[0]


def descend(point: Point) -> tuple[Iterate | None, bool]:
    """A run of rounds from ``point``, and whether they ran out before they slowed down."""
    problem = point.problem
    if problem.links.is_entrywise:
        rounds = _Rounds(point, Links.choose(point, new=max(20 * problem.q, point.n_links)))
    else:
        rounds = _GroupRounds(
            point, Links.whole(point, groups.chosen(point, max(100, len(point.support))))
        )
    links, count = rounds.links, len(rounds.links.rows)
    if (start := rounds.evaluate(point.A, rounds.products(links.values))) is None:
        return None, True
    # In these units a move's length does not depend on the units of the data.
    spread, x_scale = np.sqrt(start.R.diagonal()), problem.data.x_scale[links.predictors]
    units = np.concatenate([spread[links.rows] * x_scale, np.outer(spread, spread).ravel()])
    state, history, largest = start, Anderson(len(units), 6, units), 0.0
    for _ in range(MAX_ROUNDS):
        before, state = state.vector, rounds.move_precision(rounds.move_links(state))
        moved = history.record(before, state.vector)
        largest = max(largest, moved)
        if moved <= REDUCTION * largest:
            break
        if (guess := history.extrapolate()) is not None:
            rounds.keep_pattern(guess, state.vector)
            A = guess[count:].reshape(state.A.shape)
            A = (
                state.A
                if problem.precision.is_fixed
                else problem.precision.penalty.hold((A + A.T) / 2)
            )
            state = rounds.improve(state, A, rounds.products(guess[:count])) or state
    result = Point.at(links.block, state.A, links.matrix(state.links.t))
    return None if result is None else Iterate(result), moved > REDUCTION * largest


@dataclass(frozen=True, eq=False)
class _Products:
    """The links' values ``t``, and all that the objective needs of them."""

    t: Array
    V: Array  # T Xᵀ
    LT: Array  # L Tᵀ
    x_moment: Array  # T Sxx Tᵀ
    L_moment: Array  # T L Tᵀ
    linear: float  # 2⟨Syx, T⟩ + μ|T|


@dataclass(frozen=True, eq=False)
class _State:
    A: Array
    R: Array
    of_A: float  # The terms in A alone.
    links: _Products
    u: float
    objective: float

    @cached
    def vector(self) -> Array:
        return np.concatenate([self.links.t, self.A.ravel()])


@dataclass(frozen=True, eq=False)
class _Rounds:
    """The two halves of a round, for one set of links."""

    start: Point
    links: Links

    @cached
    def syx(self) -> Array:
        return self.start.problem.data.Syx[self.links.rows, self.links.predictors]

    def products(self, t: Array) -> _Products:
        links, problem = self.links, self.start.problem
        V, LT = sweeps.products(t, links.rows, links.at, problem.q, links.block.Xt, *links.block.L)
        return self._complete(t, V, LT)

    def _complete(self, t: Array, V: Array, LT: Array) -> _Products:
        links = self.links
        L_moment = sweeps.structure_moment(t, links.rows, links.at, LT)
        linear = float(2 * self.syx @ t) + weighted_l1(links.weights[None], t[None])
        return _Products(t, V, LT, V @ V.T / self.start.problem.data.n, L_moment, linear)

    def keep_pattern(self, guess: Array, last: Array) -> None:
        """Give an extrapolated ``guess`` the zeros, signs and bounds of the ``last`` sweep."""
        guess[guess * last <= 0] = 0.0
        if self.start.problem.links.as_entrywise.bounds is not None:
            t = guess[: len(self.links.rows)]
            np.clip(t, self.links.lower, self.links.upper, out=t)

    def evaluate(self, A: Array, links: _Products) -> _State | None:
        """The objective in terms of second moments; ``None`` where it is infinite."""
        problem = self.start.problem
        if (factor := cholesky(A)) is None:
            return None
        of_A = np.vdot(problem.data.Syy, A) - log_det(factor) + problem.precision.penalty.value(A)
        return self._with(A, inverse(factor), float(of_A), links)

    def _with(self, A: Array, R: Array, of_A: float, links: _Products) -> _State:
        u = max(float(np.vdot(R, links.L_moment)), 0.0)
        objective = of_A + np.vdot(R, links.x_moment) + self.start.problem.prior(u) + links.linear
        return _State(A, R, of_A, links, u, float(objective))

    def improve(self, old: _State, A: Array, links: _Products) -> _State | None:
        """The state at ``A`` and ``links``, unless it is worse than ``old``."""
        new = self._with(A, old.R, old.of_A, links) if A is old.A else self.evaluate(A, links)
        return new if new and new.objective <= old.objective + 4 * self.start.noise else None

    def move_links(self, state: _State) -> _State:
        if not len(state.links.t):
            return state
        new = self._sweep(state)
        for _ in range(40):  # For β > 1 the local model is not an upper bound.
            if better := self.improve(state, state.A, new):
                return better
            new = self.products((state.links.t + new.t) / 2)
        return state

    def _sweep(self, state: _State) -> _Products:
        problem, links, block = self.start.problem, self.links, self.links.block
        t, V, LT = state.links.t.copy(), state.links.V.copy(), state.links.LT.copy()
        sweeps.sweep_links(
            t, V, LT, state.R, state.u, problem.eta, problem.beta,
            links.rows, links.at, links.weights, links.lower, links.upper, self.syx,
            block.Xt, float(problem.data.n), problem.data.x_squares[block.columns],
            block.L.diagonal, *block.L,
        )  # fmt: skip
        return self._complete(t, V, LT)

    def move_precision(self, state: _State) -> _State:
        problem, A, R, links = self.start.problem, state.A, state.R, state.links
        if problem.precision.is_fixed:
            return state
        N = links.x_moment + problem.effective_eta(state.u) * links.L_moment
        of_A = problem.precision.penalty
        if not of_A.is_nothing:
            K = R @ N @ R if len(links.t) else N
            slope = problem.data.Syy - R - K
            dA = sweeps.sweep_precision(
                A,
                slope,
                R,
                R / 2 + K,
                of_A.as_entrywise.weights,
                *(of_A.as_entrywise.bounds or NO_BOUNDS),
            )
        else:
            dA = _unpenalised_precision(problem.data.Syy, N) - A
        for halvings in range(40):
            if better := self.improve(state, of_A.hold(A + dA / 2**halvings), links):
                return better
        return state


class _GroupRounds(_Rounds):
    """The same on all the links of some predictors, each of which is one group."""

    def products(self, t: Array, V: Array | None = None) -> _Products:
        block, problem = self.links.block, self.start.problem
        T = t.reshape(problem.q, len(block.columns))
        V, TL = T @ block.Xt if V is None else V, block.times_L(T)
        linear = 2 * float(self.syx @ t) + block.links_value(T)
        return _Products(t, V, TL.T, V @ V.T / problem.data.n, TL @ T.T, linear)

    def keep_pattern(self, guess: Array, last: Array) -> None:
        count = len(self.links.rows)
        guess[last == 0] = 0.0
        guess[count:][guess[count:] * last[count:] < 0] = 0.0

    def move_precision(self, state: _State) -> _State:
        """A step in A at fixed B. It keeps every zero group, and leaves the fit as it is.

        At fixed T a step spoils the fit, so a strong signal would take four times the rounds.
        """
        problem, R, links = self.start.problem, state.R, state.links
        if problem.precision.is_fixed or problem.q > MOST_RESPONSES:
            return super().move_precision(state)
        T = links.t.reshape(problem.q, -1)
        norms, RT = np.linalg.norm(T, axis=0), R @ T
        # Each group's μ‖t‖ lies below the parabola of this curvature that touches it.
        bend = np.divide(self.links.weights, norms, out=np.zeros(len(norms)), where=norms > 0)
        N = links.x_moment + problem.effective_eta(state.u) * links.L_moment
        half = (self.syx.reshape(T.shape) + T * (bend / 2)) @ RT.T
        basis = Eigenbasis.of(replace(self.start, A=state.A), np.ones(problem.q))
        rotated, (values, weights, *bounds) = basis.Q.T @ RT, basis.limits()
        H = basis.hessian(((rotated * bend) @ rotated.T)[None])
        slope = basis.flatten(problem.data.Syy - R + R @ N @ R + half + half.T)
        dA = basis.matrix(Lasso(H).minimise(slope, weights, values, *bounds))
        for halvings in range(40):
            A = problem.precision.penalty.hold(state.A + dA / 2**halvings)
            if better := self.improve(state, A, self.products((A @ RT).ravel(), A @ R @ links.V)):
                return better
        return state

    def _sweep(self, state: _State) -> _Products:
        problem, block = self.start.problem, self.links.block
        (r, Q), w = eigen(state.R), problem.effective_eta(state.u)
        Tt, Sxy = (values.reshape(problem.q, -1).T @ Q for values in (state.links.t, self.syx))
        V, Xt, n = Q.T @ state.links.V, dense(block.Xt), float(problem.data.n)
        weights, curvatures = self.links.weights, problem.curvature(w, block.columns)
        for _ in range(min(1 + int(ROUND_WORK / (1 + len(r) * Xt.size)), MOST_SWEEPS)):
            sweeps.sweep_groups(Tt, V, r, w, weights, Sxy, Xt, n, curvatures, *block.L)
        return self.products((Q @ Tt.T).ravel(), Q @ V)


def _unpenalised_precision(Syy: Array, N: Array) -> Array:
    """The A that minimises ``−logdet A + ⟨Syy, A⟩ + tr(A⁻¹N)``, from ``A Syy A = A + N``."""
    C = np.linalg.cholesky(Syy)
    values, vectors = eigen(C.T @ N @ C)
    half = np.linalg.solve(C.T, vectors) * np.sqrt(0.5 + np.sqrt(0.25 + np.maximum(values, 0)))
    return half @ half.T
