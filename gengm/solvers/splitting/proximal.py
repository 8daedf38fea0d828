"""The general solver, for any penalties that have proximal maps, and for dense supports.

Each step builds the Newton model of `newton`, and minimises it plus the penalties by
Douglas-Rachford splitting with Anderson extrapolation. The linear half of the splitting is exact
in the links, so collinear predictors slow it far less than they slow proximal gradients.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from gengm._support.types import Array
from gengm.certificate.bound import natural_step
from gengm.certificate.witness import Hint
from gengm.numerics.anderson import Anderson
from gengm.posed import Block, Point, Posed
from gengm.solvers.iterate import Iterate
from gengm.solvers.newton.unknowns import LENGTHS
from gengm.solvers.splitting.newton_model import NewtonModel, SplitState
from gengm.solvers.splitting.resolvents import Resolvents
from gengm.solvers.splitting.rounds import Rounds, rounds_for

# A run of the splitting ends when its residual has shrunk this much, or after so many rounds.
REDUCTION = 0.02
MAX_ROUNDS = 40
# Runs on one model that may fail to lower the objective before the solver gives up.
MAX_RUNS = 20
DEPTH = 10  # The rounds that Anderson extrapolation looks back on.
# An extrapolation has failed if its residual is this many times the least so far. The least is
# then raised a little, so that the plain round that follows is kept even if it gains nothing.
SETBACK, LENIENCE = 2, 1.001
# The links' first stiffness, as a share of the mean variance, which is half their curvature.
FIRST_STIFFNESS = 0.2
# One run changes ρ by at most the root of the first figure. The second keeps it from overflow.
MOST_IMBALANCE, MOST_STIFFNESS = 100.0, 1e30
# The model is trusted while ‖R·dA‖² is below this. A step that fails there is the splitting's
# fault, and more rounds mend it, so fewer lengths are tried.
TRUSTED = 0.01
TRUSTED_LENGTHS, OTHER_LENGTHS = 3, 12


@dataclass
class ProximalSteps:
    """Takes one step at a time, and carries its multipliers and its stiffness ρ to the next."""

    rho: float = 0.0
    rho_A: float = 0.0
    _parts: list[Array] = field(default_factory=list)
    _block: Block | None = None
    _resolvents: Resolvents | None = None

    def __call__(self, point: Point) -> Iterate | None:
        """Take one step from ``point``."""
        block = self._all_predictors(point.problem)
        self._resolvents = Resolvents.near(block, point.residual.w, self._resolvents)
        model = NewtonModel(point, block, self._resolvents)
        self.rho = self.rho or FIRST_STIFFNESS * float(model.basis.r.mean())
        self.rho_A = self.rho_A or float(np.median(model.basis.r)) ** 2
        if not self._parts:
            links = point.problem.links
            self._parts = links.share(point.residual.slope, model.T, natural_step(point))
        state = model.start(self._parts)
        for _ in range(MAX_RUNS):
            before, state = state, _run(rounds_for(model, self.rho, self.rho_A), state)
            self._parts = [part * model.unit for part in state.parts]
            self._balance(model, before, state)
            if (trial := _search(model, state)) is not None:
                # A single term's part is the slope itself, which the residual gives.
                parts = tuple(self._parts) if len(self._parts) > 1 else ()
                return Iterate(trial, Hint(model.residual(state), parts))
        return None

    def _all_predictors(self, problem: Posed) -> Block:
        """Their block. Drop whatever was kept from another problem, and no longer serves."""
        block = self._block
        if block is None or block.problem.data is not problem.data or block.L is not problem.L:
            block = Block.of(problem, np.arange(problem.p))
            self._parts, self._resolvents = [], None
        elif block.problem is not problem:  # Only the penalties or the prior differ.
            block = Block(problem, block.columns, block.Xt, block.L)
            self._parts = []
        self._block = block
        return block

    def _balance(self, model: NewtonModel, before: SplitState, after: SplitState) -> None:
        self.rho = _balanced(self.rho, np.subtract(after.parts, before.parts), after.T - before.T)
        if model.term_A is not None:
            dual_move, move = after.part_A - before.part_A, (after.A - before.A) * model.yy
            self.rho_A = _balanced(self.rho_A, dual_move[None], move)


@np.errstate(over="ignore", invalid="ignore")  # A wild extrapolation is dropped below.
def _run(rounds: Rounds, start: SplitState) -> SplitState:
    """Rounds of the splitting from ``start``, until its residual has shrunk."""
    v = rounds.vector(start)
    history = Anderson(len(v), DEPTH)
    best, least, first = None, np.inf, 0.0
    for _ in range(MAX_ROUNDS):
        last = rounds.round(v)
        residual = history.record(v, last.following)
        if best is not None and not residual <= SETBACK * least:  # NaN too.
            v, history = best.following, Anderson(len(v), DEPTH)
            least *= LENIENCE
            continue
        if best is None:
            first = residual
        if best is None or residual <= least:
            best, least = last, residual
        if residual <= REDUCTION * first:
            break
        guess = history.extrapolate()
        v = last.following if guess is None else guess
    assert best is not None, "the first round is kept"
    return rounds.state(best)


def _balanced(rho: float, dual_moves: Array, primal_move: Array) -> float:
    """ρ, moved halfway in its logarithm to the ratio of the multipliers' move to the point's."""
    dual = float(np.linalg.norm(dual_moves))
    primal = float(np.linalg.norm(primal_move)) * math.sqrt(len(dual_moves))
    if primal > 0:
        imbalance = dual / primal / rho
    elif dual > 0:
        imbalance = MOST_IMBALANCE
    else:
        return rho
    if math.isnan(imbalance):
        return rho
    return _within(rho * _within(imbalance, MOST_IMBALANCE) ** 0.5, MOST_STIFFNESS)


def _within(value: float, most: float) -> float:
    return min(max(value, 1 / most), most)


def _search(model: NewtonModel, state: SplitState) -> Point | None:
    """A point on the way to ``state`` that is no worse, if there is one at a fair length."""
    point, problem = model.point, model.point.problem
    T, change = problem.links.clip(state.T / model.unit), point.R @ (state.A - point.A)
    is_trusted = np.vdot(change, change.T) < TRUSTED and problem.beta == 1
    for length in LENGTHS[: TRUSTED_LENGTHS if is_trusted else OTHER_LENGTHS]:
        A, links = state.A, T  # The whole step keeps its exact zeros.
        if length < 1:
            A = problem.precision.penalty.hold(point.A + length * (state.A - point.A))
            links = problem.links.hold(model.T + length * (T - model.T))
        trial = Point.at(model.block, A, links)
        if trial is not None and point.accepts(trial, 0.0):
            return trial
    return None
