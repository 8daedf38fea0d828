"""The Newton model that `proximal` minimises, and the state of that minimisation."""

from dataclasses import dataclass

import numpy as np

from gengm._support.types import Array
from gengm.penalties.entrywise import Entrywise
from gengm.posed import Block, Point, Residual
from gengm.solvers.newton.eigenbasis import Eigenbasis
from gengm.solvers.splitting.resolvents import Resolvents

# Up to this many responses, the move in A is found exactly. That costs their sixth power.
MAX_EXACT_RESPONSES = 8
TINY = 1e-300  # In place of a scale of zero, so that one can divide by it.


@dataclass(frozen=True, eq=False)
class SplitState:
    """The scaled links and the precision, with the slope that each of their terms holds."""

    T: Array
    parts: list[Array]
    A: Array
    part_A: Array  # Zero unless `NewtonModel.term_A` holds it.
    a: Array  # The linear half's move in A, rotated.
    V: Array  # Its ``dT + dA·Bᵀ``, rotated.
    more_w: float  # Its change in w.


class NewtonModel:
    """The model of `newton` at one point, in the variables ``T·unit`` and ``A·yy`` of one scale."""

    def __init__(self, point: Point, block: Block, resolvents: Resolvents) -> None:
        problem, x = point.problem, resolvents.x
        self.point, self.block, self.resolvents = point, block, resolvents
        self.terms = problem.links.proximal_terms
        y = problem.precision.link_unit(problem.data)
        self.unit: Array | float
        if problem.links.has_metric:
            self.unit = np.outer(y, x)
        else:  # A map that takes one step for all entries needs one unit for them.
            y = np.full(problem.q, y.mean())
            self.unit = y[0] * x.max(initial=TINY)
        self.yy = np.outer(y, y)
        self.basis = Eigenbasis.of(problem, point.A, y)
        self.T, self.Bt = point.full_links(), point.block.widen(point.residual.Bt)
        self.rotated_B = self.basis.Q.T @ (self.Bt * x / y[:, None])
        self.slope = point.residual.slope / self.unit

        self.is_exact = problem.precision.is_fixed or problem.q <= MAX_EXACT_RESPONSES
        self.term_A: Entrywise | None = None  # The precision's penalty, if it needs a copy of A.
        if not self.is_exact and not problem.precision.penalty.is_nothing:
            self.term_A = problem.precision.penalty.as_entrywise

        # For β > 1, w moves with u. These are dw/du, and the gradients of u.
        self.response = (problem.beta - 1) * point.residual.w / point.u if point.u > 0 else 0.0
        if self.response:
            BtL = block.times_L(self.Bt)
            self.du, self.du_A = -2 * BtL / self.unit, -BtL @ self.Bt.T

    def start(self, parts: list[Array]) -> SplitState:
        """The state at the point itself, with the links' terms holding ``parts``."""
        point = self.point
        no_move = np.zeros(point.A.shape)
        part_A: Array = no_move
        if self.term_A is not None:
            step = 1 / self.yy**2 / self.basis.r.mean() ** 2
            shares = point.problem.precision.penalty.share(point.slope_A, point.A, step)
            part_A = shares[0] / self.yy
        parts = [part / self.unit for part in parts]
        V = np.zeros(self.T.shape)
        return SplitState(self.T * self.unit, parts, point.A, part_A, no_move, V, more_w=0.0)

    def residual(self, state: SplitState) -> Residual:
        """The residual whose slope is the model's at the linear half's answer."""
        basis, w = self.basis, self.point.residual.w
        change = (basis.y[:, None] * basis.Q * basis.r) @ state.V / self.resolvents.x
        return Residual.of(self.block, self.Bt - change, max(w + state.more_w, w / 2))
