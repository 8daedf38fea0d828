"""Coordinate descent: sweep the links, sweep a local model of the precision, and extrapolate.

One step is a run of such rounds on a fixed set of links. A round sees T only through
V = T Xᵀ and the q×q matrices T Sxx Tᵀ and T L Tᵀ, so its cost does not depend on p.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gengm.inputs import Array
from gengm.linalg import cholesky, inverse, log_det
from gengm.problem import Point
from gengm.problem.point import weighted_l1
from gengm.solvers import sweeps
from gengm.solvers.anderson import Anderson
from gengm.solvers.working_set import Links

# A step ends when a round moves this much less than its first did, or after so many rounds.
REDUCTION = 0.01
MAX_ROUNDS = 40


@dataclass(frozen=True, eq=False)
class _Products:
    """The links' values ``t`` with ``V = T Xᵀ``, ``LT = L Tᵀ`` and ``L_moment = T L Tᵀ``."""

    t: Array
    V: Array
    LT: Array
    x_moment: Array
    L_moment: Array
    linear: float  # 2⟨Syx, T⟩ + μ|T|


@dataclass(frozen=True, eq=False)
class _State:
    A: Array
    R: Array
    links: _Products
    u: float
    objective: float


@dataclass(frozen=True, eq=False)
class _Rounds:
    """The two halves of a round, for one set of links."""

    start: Point
    links: Links

    @cached_property
    def syx(self) -> Array:
        data, links = self.start.problem.data, self.links
        return data.Syx[links.rows, links.block.columns[links.at]]

    def products(self, t: Array, V: Array | None = None, LT: Array | None = None) -> _Products:
        links, problem = self.links, self.start.problem
        if V is None or LT is None:
            V, LT = sweeps.products(t, links.rows, links.at, problem.q, links.block.Xt, *self.L)
        L_moment = sweeps.structure_moment(t, links.rows, links.at, LT)
        linear = float(2 * self.syx @ t + links.weights @ np.abs(t))
        return _Products(t, V, LT, V @ V.T / problem.data.n, L_moment, linear)

    @property
    def L(self):
        return self.links.block.L

    def evaluate(self, A: Array, links: _Products) -> _State | None:
        """The objective in terms of second moments; ``None`` where it is infinite."""
        problem = self.start.problem
        if (factor := cholesky(A)) is None:
            return None
        of_A = np.vdot(problem.data.Syy, A) - log_det(factor) + weighted_l1(problem.lam_matrix, A)
        R = inverse(factor)
        u = max(float(np.vdot(R, links.L_moment)), 0.0)
        objective = of_A + np.vdot(R, links.x_moment) + problem.prior(u) + links.linear
        return _State(A, R, links, u, float(objective))

    def accepts(self, new: _State | None, old: _State) -> bool:
        return new is not None and new.objective <= old.objective + 4 * self.start.rounding

    def move_links(self, state: _State) -> _State:
        problem, links, old = self.start.problem, self.links, state.links
        if not len(old.t):
            return state
        t, V, LT = old.t.copy(), old.V.copy(), old.LT.copy()
        columns = links.block.columns
        sweeps.sweep_links(
            t, V, LT, links.rows, links.at, links.weights, self.syx, state.R,
            links.block.Xt, float(problem.data.n), problem.data.x_squares[columns],
            self.L.diagonal, *self.L, problem.eta, problem.beta, state.u,
        )  # fmt: skip
        new = self.products(t, V, LT)
        for _ in range(40):  # For β > 1 a coordinate's model is not an upper bound.
            if self.accepts(trial := self.evaluate(state.A, new), state):
                return trial
            new = self.products((old.t + new.t) / 2)
        return state

    def move_precision(self, state: _State) -> _State:
        problem, A, R, links = self.start.problem, state.A, state.R, state.links
        if problem.known_precision is not None:
            return state
        w, Syy = problem.effective_eta(state.u), problem.data.Syy
        N = links.x_moment + w * links.L_moment
        if not problem.lam_matrix.any():
            dA = _unpenalised_precision(Syy, N) - A
        else:
            K = R @ N @ R if len(links.t) else N
            dA = sweeps.sweep_precision(A, Syy - R - K, R, R / 2 + K, problem.lam_matrix, 2)
        for halvings in range(40):
            if self.accepts(trial := self.evaluate(A + dA / 2**halvings, links), state):
                return trial
        return state


def _unpenalised_precision(Syy: Array, N: Array) -> Array:
    """The A that minimises ``−logdet A + ⟨Syy, A⟩ + tr(A⁻¹N)``, from ``A Syy A = A + N``."""
    C = np.linalg.cholesky(Syy)
    values, vectors = np.linalg.eigh(C.T @ N @ C)
    half = np.linalg.solve(C.T, vectors) * np.sqrt(0.5 + np.sqrt(0.25 + np.maximum(values, 0)))
    return half @ half.T


def step(point: Point) -> Point | None:
    """A run of rounds from ``point``."""
    return descend(point)[0]


def descend(point: Point) -> tuple[Point | None, bool]:
    """A run of rounds from ``point``, and whether they ran out before they slowed down."""
    problem = point.problem
    links = Links.choose(point, new=max(20 * problem.q, point.n_links))
    rounds = _Rounds(point, links)
    state = rounds.evaluate(point.A, rounds.products(links.values))
    if state is None:
        return None, True
    # In these units a move's length does not depend on the units of the data.
    spread = np.sqrt(state.R.diagonal())
    x_scale = problem.data.x_scale[links.block.columns[links.at]]
    units = np.concatenate([spread[links.rows] * x_scale, np.outer(spread, spread).ravel()])
    count, history, first = len(links.rows), Anderson(units, depth=6), 0.0
    for _ in range(MAX_ROUNDS):
        before = np.concatenate([state.links.t, state.A.ravel()])
        state = rounds.move_precision(rounds.move_links(state))
        after = np.concatenate([state.links.t, state.A.ravel()])
        moved = history.record(before, after)
        first = max(first, moved)
        if moved <= REDUCTION * first:
            break
        if (guess := history.extrapolate()) is not None:
            guess[guess * after <= 0] = 0.0  # Keep the zeros and the signs of the sweeps.
            A = (
                point.A
                if problem.known_precision is not None
                else guess[count:].reshape(state.A.shape)
            )
            trial = rounds.evaluate((A + A.T) / 2, rounds.products(guess[:count]))
            state = trial if rounds.accepts(trial, state) else state
    return Point.at(links.block, state.A, links.matrix(state.links.t)), moved > REDUCTION * first
