"""One round of Douglas-Rachford splitting on the Newton model.

Every term has its own copy v of its matrix. A round maps each to ``z = prox(v)``, minimises the
model plus ``ρ/2·‖x − (2z − v)‖²`` over x, and moves v by ``x − z``. In the eigenvectors of R that
minimiser is one solve with ``2r_i·M + ρI`` for each response, coupled only through the move in A.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gengm._support.kernels import kernel
from gengm._support.types import Array
from gengm.numerics.lasso import Lasso
from gengm.posed import Block, Point, Residual
from gengm.solvers.newton.eigenbasis import Eigenbasis
from gengm.solvers.splitting.resolvents import Resolvents

# Up to this many responses, the move in A is found exactly. That costs their sixth power.
MAX_EXACT_RESPONSES = 8


@dataclass(frozen=True, eq=False)
class State:
    """The scaled links and the precision, with the slope that each of their terms holds."""

    T: Array
    parts: Any
    A: Array
    parts_A: Any
    a: Array  # The linear half's move in A, rotated.
    V: Any = None  # Its ``dT + dA·Bᵀ``, rotated.
    more_w: float = 0.0


class Model:
    """The Newton model at one point, in variables of one scale."""

    def __init__(self, point: Point, block: Block, resolvents: Resolvents) -> None:
        problem, x = point.problem, resolvents.x
        self.point = point
        self.block = block
        self.resolvents = resolvents
        self.T = point.full_links()
        links, of_A = problem.links, problem.precision.penalty
        y = problem.precision.link_unit(problem.data)
        y = y if links.has_metric and of_A.has_metric else np.full(problem.q, y.mean())
        self.unit: Any = np.outer(y, x) if links.has_metric else y[0] * x.max(initial=1e-300)
        self.yy: Any = np.outer(y, y) if of_A.has_metric else y[0] ** 2
        self.basis = Eigenbasis.of(point, y)
        self.Bt = point.block.widen(point.residual.Bt)
        self.rotated_B = self.basis.Q.T @ (self.Bt * x / y[:, None])
        self.slope = point.residual.slope / self.unit
        self.is_exact = problem.precision.is_fixed or (
            of_A.is_entrywise and problem.q <= MAX_EXACT_RESPONSES
        )
        self.terms = links.proximal_terms
        self.terms_A = () if self.is_exact or of_A.is_nothing else of_A.proximal_terms
        # For β > 1, w moves with u. These are the gradients of u, and w's response to it.
        self.response = (problem.beta - 1) * point.residual.w / point.u if point.u > 0 else 0.0
        if self.response:
            BtL = block.times_L(self.Bt)
            self.du, self.du_A = -2 * BtL / self.unit, -BtL @ self.Bt.T

    def start(self, parts: list[Array]) -> State:
        """The state at the point itself, with the links' terms holding ``parts``."""
        point, parts_A = self.point, []
        if self.terms_A:
            shared = point.problem.precision.penalty.share(
                point.slope_A, point.A, 1 / self.yy**2 / self.basis.r.mean() ** 2
            )
            parts_A = [part / self.yy for part in shared[0]]
        return State(
            self.T * self.unit, [part / self.unit for part in parts], point.A, parts_A, 0 * point.A
        )

    def residual(self, state: State) -> Residual:
        """The residual whose slope is the model's at the linear half's answer."""
        basis, w = self.basis, self.point.residual.w
        change = (basis.y[:, None] * basis.Q * basis.r) @ state.V / self.resolvents.x
        return Residual.of(self.block, self.Bt - change, max(w + state.more_w, w / 2))


class Splitting:
    """The rounds at one stiffness. Subclasses find the move in A."""

    def __init__(self, model: Model, rho: float, rho_A: float) -> None:
        self.model, self.rho, self.rho_A, self.total = model, rho, rho_A, rho * len(model.terms)
        self.solve = model.resolvents.at(2 * model.basis.r, self.total)
        self.T, self.step = model.T * model.unit, 1 / (rho * model.unit**2)
        self.fixed_pull = -self.total * self.T - model.slope
        self.count = len(model.terms) * self.T.size
        self.w_unit = float(np.linalg.norm(model.du)) / self.total if model.response else 0.0

    @staticmethod
    def of(model: Model, rho: float, rho_A: float) -> "Splitting":
        """The kind that suits ``model``."""
        if model.point.problem.precision.is_fixed:
            return Splitting(model, rho, rho_A)
        return (_Exact if model.is_exact else _Lagged)(model, rho, rho_A)

    def vector(self, state: State) -> Array:
        """All that a round maps: the links' copies, those of A, and the change in w."""
        copies = [(state.T - part / self.rho).ravel() for part in state.parts]
        return np.concatenate([*copies, *self._of_precision(state), [state.more_w * self.w_unit]])

    def round(self, v: Array) -> tuple[Array, Any]:
        """The next vector, and what `state` needs."""
        model, Q, following = self.model, self.model.basis.Q, np.empty(len(v))
        copies = v[: self.count].reshape(len(model.terms), *self.T.shape)
        z = [
            term.prox(copy / model.unit, self.step) * model.unit
            for term, copy in zip(model.terms, copies, strict=True)
        ]
        pull = self.fixed_pull.copy()
        for own, copy in zip(z, copies, strict=True):
            _add_reflection(pull, self.rho, own, copy)
        more_w, slope_A = v[-1] / self.w_unit if self.w_unit else 0.0, model.point.slope_A
        if more_w:
            pull, slope_A = pull - more_w * model.du, slope_A + more_w * model.du_A
        move, a, extra = self._minimise(
            Q.T @ pull, slope_A, v[self.count : -1], following[self.count : -1]
        )
        dT = Q @ move
        for own, copy, out in zip(
            z, copies, following[: self.count].reshape(copies.shape), strict=True
        ):
            _advance(out, copy, self.T, dT, own)
        following[-1] = v[-1]
        if self.w_unit:
            of_A = np.vdot(model.du_A, Q @ a @ Q.T / model.yy)
            wanted = model.response * (np.vdot(model.du, dT) + of_A)
            following[-1] += (wanted - more_w) * self.w_unit / (2 * model.point.problem.beta - 1)
        return following, (copies, z, move, a, extra, more_w)

    def state(self, outcome: Any) -> State:
        """The state after a round, with every zero that any term has set."""
        model, (copies, z, move, a, extra, more_w) = self.model, outcome
        problem, (A, parts_A) = model.point.problem, self._precision(a, extra)
        shaping = [k for k, term in enumerate(model.terms) if term is not problem.links.entrywise]
        parts = [self.rho * (own - copy) for own, copy in zip(z, copies, strict=True)]
        A, V = problem.precision.penalty.hold(A), move + a @ model.rotated_B
        return State(_agreed(z, *shaping[:1]), parts, A, parts_A, a, V, more_w)

    def _of_precision(self, state: State) -> list[Array]:
        return []

    def _minimise(
        self, pull: Array, slope: Array, v: Array, following: Array
    ) -> tuple[Array, Array, Any]:
        """The rotated moves in T and in A. ``following`` receives what replaces ``v``."""
        return self.solve(pull), np.zeros(slope.shape), None

    def _precision(self, a: Array, extra: Any) -> tuple[Array, Any]:
        return self.model.point.A, []


class _Exact(Splitting):
    """With the links eliminated, the move in A is a small lasso."""

    def __init__(self, model: Model, rho: float, rho_A: float) -> None:
        super().__init__(model, rho, rho_A)
        basis, B = model.basis, model.rotated_B
        self.S = basis.rotation.reshape(len(basis.rotation), -1)
        # P[i] is how response i's links follow a move in row i of A.
        self.P = np.stack(
            [row - self.total * self.solve(np.broadcast_to(row, B.shape)) for row in B], axis=1
        )
        self.lasso, self.limits = Lasso(basis.hessian(self.total * self.P @ B.T)), basis.limits()
        self.slope = basis.flatten(model.point.slope_A)

    def _minimise(
        self, pull: Array, slope: Array, v: Array, following: Array
    ) -> tuple[Array, Array, Any]:
        values, weights, lower, upper = self.limits
        own = self.slope if slope is self.model.point.slope_A else self.model.basis.flatten(slope)
        own = own + self.S @ np.matmul(self.P, pull[:, :, None]).ravel()
        unknowns = self.lasso.minimise(own, weights, values, lower, upper)
        a = (unknowns @ self.S).reshape(slope.shape)
        return self.solve(pull) - np.matmul(a[:, None], self.P)[:, 0], a, unknowns

    def _precision(self, a: Array, extra: Any) -> tuple[Array, Any]:
        return self.model.point.A + self.model.basis.matrix(extra), []


class _Lagged(Splitting):
    """A has copies too, and takes one preconditioned step in each round, from its last move."""

    def __init__(self, model: Model, rho: float, rho_A: float) -> None:
        super().__init__(model, rho, rho_A)
        r, B = model.basis.r, model.rotated_B
        self.A = model.point.A * model.yy
        self.stiffness = np.outer(r, r) + rho_A * len(model.terms_A)
        # A diagonal above ρBBᵀ, which is all the curvature that the links can add.
        size = np.abs(B @ B.T)
        scale = np.sqrt(size.diagonal()) + 1e-300
        above = self.total * scale * (size @ (1 / scale))
        self.curvature = self.stiffness + (above + above[:, None]) / 2
        self.a_unit, self.copy_unit = np.sqrt(self.curvature / rho), np.sqrt(rho_A / rho)

    def _of_precision(self, state: State) -> list[Array]:
        copies = [state.A * self.model.yy - part / self.rho_A for part in state.parts_A]
        return [
            (state.a * self.a_unit).ravel(),
            *(self.copy_unit * copy.ravel() for copy in copies),
        ]

    def _minimise(
        self, pull: Array, slope: Array, v: Array, following: Array
    ) -> tuple[Array, Array, Any]:
        model, Q, B, yy = self.model, self.model.basis.Q, self.model.rotated_B, self.model.yy
        given, out = v.reshape(-1, *Q.shape), following.reshape(-1, *Q.shape)
        a, copies, slope = given[0] / self.a_unit, given[1:] / self.copy_unit, slope / yy
        z = [
            term.prox(copy / yy, 1 / (self.rho_A * yy**2))
            for term, copy in zip(model.terms_A, copies, strict=True)
        ]
        for own, copy in zip(z, copies, strict=True):
            slope += self.rho_A * (self.A + copy - 2 * own * yy)
        pull += self.total * (a @ B)
        V = self.solve(pull)
        gradient = (pull - self.total * V) @ B.T + Q.T @ slope @ Q + self.stiffness * a
        a = a - gradient / self.curvature
        a = (a + a.T) / 2
        out[0], moved = a * self.a_unit, self.A + Q @ a @ Q.T
        for k, own in enumerate(z):
            out[k + 1] = self.copy_unit * (copies[k] + moved - own * yy)
        return V - a @ B, a, (copies, z, moved)

    def _precision(self, a: Array, extra: Any) -> tuple[Array, Any]:
        (copies, z, moved), yy = extra, self.model.yy
        A = _agreed([own * (own.T != 0) for own in z]) if z else moved / yy
        return (A + A.T) / 2, [
            self.rho_A * (own * yy - copy) for own, copy in zip(z, copies, strict=True)
        ]


def _agreed(copies: list[Array], chosen: int = 0) -> Array:
    return copies[0] if len(copies) == 1 else np.where(np.all(copies, axis=0), copies[chosen], 0.0)


@kernel
def _add_reflection(pull: Array, rho: float, z: Array, v: Array) -> None:
    for i in range(len(z)):
        for j in range(z.shape[1]):
            pull[i, j] += rho * (2 * z[i, j] - v[i, j])


@kernel
def _advance(out: Array, v: Array, T: Array, dT: Array, z: Array) -> None:
    for i in range(len(z)):
        for j in range(z.shape[1]):
            out[i, j] = v[i, j] + dT[i, j] + (T[i, j] - z[i, j])
