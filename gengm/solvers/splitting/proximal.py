"""The general solver, for any penalties that have proximal maps, and for dense supports.

Each step builds the Newton model of `newton`, and minimises it plus the penalties by
Douglas-Rachford splitting with Anderson extrapolation. The linear half of the splitting is exact
in the links, so collinear predictors slow it far less than they slow proximal gradients.
"""

from dataclasses import dataclass, field

import numpy as np

from gengm._support.types import Array
from gengm.certificate.bound import natural_step
from gengm.certificate.witness import Hint
from gengm.numerics.anderson import Anderson
from gengm.posed import Block, Point
from gengm.solvers.iterate import Iterate
from gengm.solvers.splitting.resolvents import Resolvents
from gengm.solvers.splitting.rounds import Model, Splitting, State

# A run of the splitting ends when its residual has shrunk this much, or after so many rounds.
REDUCTION = 0.02
MAX_ROUNDS = 40
# Runs on one model that may fail to lower the objective before the solver gives up.
MAX_RUNS = 20
DEPTH = 10  # The rounds that Anderson extrapolation looks back on.


@dataclass
class Stepper:
    """Takes one step at a time, and carries its multipliers and its stiffness ρ to the next."""

    rho: float = 0.0
    rho_A: float = 0.0
    _parts: list[Array] = field(default_factory=list)
    _block: Block | None = None
    _resolvents: Resolvents | None = None

    def __call__(self, point: Point) -> Iterate | None:
        """Take one step from ``point``."""
        model = Model(point, *self._prepared(point))
        r = model.basis.r
        self.rho = self.rho or 0.2 * float(r.mean())
        self.rho_A = self.rho_A or float(np.median(r)) ** 2
        self._parts = (
            self._parts
            or point.problem.links.share(point.residual.slope, model.T, natural_step(point))[0]
        )
        last = model.start(self._parts)
        for _ in range(MAX_RUNS):
            before, last = last, _run(Splitting.of(model, self.rho, self.rho_A), last)
            self._parts = [part * model.unit for part in last.parts]
            self.rho = _balanced(self.rho, np.subtract(last.parts, before.parts), last.T - before.T)
            if len(last.parts_A):
                self.rho_A = _balanced(
                    self.rho_A,
                    np.subtract(last.parts_A, before.parts_A),
                    (last.A - before.A) * model.yy,
                )
            if (trial := _search(model, last)) is not None:
                hint = Hint(model.residual(last), tuple(self._parts) * (len(self._parts) > 1))
                return Iterate(trial, hint)
        return None

    def _prepared(self, point: Point) -> tuple[Block, Resolvents]:
        """All predictors and the means to invert on them, kept for as long as they serve."""
        problem, old = point.problem, self._block
        if old is None or old.problem.data is not problem.data or old.L is not problem.L:
            self._block = Block.of(problem, np.arange(problem.p))
            self._parts = []
            self._resolvents = None
        elif old.problem is not problem:
            self._block, self._parts = Block(problem, old.columns, old.Xt, old.L), []
        assert self._block is not None, "it was just set"
        self._resolvents = Resolvents.near(self._block, point.residual.w, self._resolvents)
        return self._block, self._resolvents


@np.errstate(over="ignore", invalid="ignore")  # A wild extrapolation is dropped below.
def _run(splitting: Splitting, start: State) -> State:
    """Rounds of the splitting from ``start``, until its residual has shrunk."""
    v = splitting.vector(start)
    history, best, least, first = Anderson(len(v), DEPTH), None, np.inf, 0.0
    for _ in range(MAX_ROUNDS):
        following, outcome = splitting.round(v)
        size = history.record(v, following)
        if best is not None and not size <= 2 * least:  # The extrapolation failed.
            v, history, least = best[0], Anderson(len(v), DEPTH), 1.001 * least
            continue
        if best is None or size <= least:
            best, least, first = (following, outcome), size, first or size
        if size <= REDUCTION * first:
            break
        guess = history.extrapolate()
        v = following if guess is None else guess
    assert best is not None, "the first round is kept"
    return splitting.state(best[1])


def _balanced(rho: float, dual_moves: Array, primal_move: Array) -> float:
    """ρ, moved halfway in its logarithm to the ratio of the multipliers' move to the point's."""
    dual = np.linalg.norm(dual_moves)
    primal = np.linalg.norm(primal_move) * np.sqrt(len(dual_moves))
    ratio = dual / primal / rho if primal > 0 else 100.0 if dual > 0 else 1.0
    return min(max(rho * min(max(ratio, 0.01), 100.0) ** 0.5, 1e-30), 1e30) if ratio >= 0 else rho


def _search(model: Model, state: State) -> Point | None:
    """A point on the way to ``state`` that is no worse, if there is one at a fair length."""
    point, problem = model.point, model.point.problem
    T, change = problem.links.clip(state.T / model.unit), point.R @ (state.A - point.A)
    # Where the model can be trusted, a failure is the splitting's, and more rounds mend it.
    trusted = np.vdot(change, change.T) < 0.01 and problem.beta == 1
    for length in 0.5 ** np.arange(3 if trusted else 12):
        A, links = state.A, T
        if length < 1:
            A = problem.precision.penalty.hold(point.A + length * (state.A - point.A))
            links = problem.links.hold(model.T + length * (T - model.T))
        trial = Point.at(model.block, A, links)
        if trial is not None and (
            trial.objective <= point.objective or trial.objective <= point.objective + point.noise
        ):
            return trial
    return None
