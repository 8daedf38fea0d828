"""One round of Douglas-Rachford splitting on the Newton model.

Every term has its own copy v of its matrix. A round maps each to ``z = prox(v)``, minimises the
model plus ``ρ/2·‖x − (2z − v)‖²`` over x, and moves v by ``x − z``. In the eigenvectors of R that
minimiser is one solve with ``2r_i·M + ρI`` for each response, coupled only through the move in A.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gengm._support.kernels import kernel
from gengm._support.types import Array
from gengm.numerics.lasso import ActiveSet
from gengm.penalties.entrywise import Entrywise
from gengm.solvers.splitting.newton_model import TINY, NewtonModel, SplitState


class _Linear(NamedTuple):
    """The linear half's moves, rotated.

    ``precision()`` gives A and the slope that its term holds. Only the best round is asked.
    """

    dT: Array
    a: Array
    precision: Callable[[], tuple[Array, Array]]


class Round(NamedTuple):
    """The vector that a round led to, and what it found on the way."""

    following: Array
    copies: Array  # v, for each term of the links.
    z: list[Array]
    linear: _Linear
    more_w: float


def rounds_for(model: NewtonModel, rho: float, rho_A: float) -> "Rounds":
    """The kind of rounds that suits ``model``, at the stiffness ρ in the links and ρ_A in A."""
    if model.point.problem.precision.is_fixed:
        return _Fixed(model, rho)
    return _Exact(model, rho) if model.is_exact else _Lagged(model, rho, rho_A)


class Rounds(ABC):
    """The rounds at one stiffness. Subclasses find the move in A.

    A round maps one vector: the links' copies, then what the subclass keeps of A, and last the
    change in w.
    """

    def __init__(self, model: NewtonModel, rho: float) -> None:
        self.model, self.rho = model, rho
        self.total = rho * len(model.terms)  # The stiffness of all the copies together.
        self.solve = model.resolvents.at(2 * model.basis.r, self.total)
        self.T, self.step = model.T * model.unit, 1 / (rho * model.unit**2)
        self.fixed_pull = -self.total * self.T - model.slope
        count = len(model.terms) * self.T.size
        self.of_links, self.of_A = slice(count), slice(count, -1)
        # This makes a change in w as long as the move in the links that it causes.
        self.w_unit = float(np.linalg.norm(model.du)) / self.total if model.response else 0.0

    def vector(self, state: SplitState) -> Array:
        """The vector that stands for ``state``."""
        copies = [(state.T - part / self.rho).ravel() for part in state.parts]
        return np.concatenate([*copies, *self._of_precision(state), [state.more_w * self.w_unit]])

    def round(self, v: Array) -> Round:
        """One round from the vector ``v``."""
        model, Q, following = self.model, self.model.basis.Q, np.empty(len(v))
        copies = v[self.of_links].reshape(len(model.terms), *self.T.shape)
        z, pull = [], self.fixed_pull.copy()
        for term, copy in zip(model.terms, copies, strict=True):
            z.append(term.prox(copy / model.unit, self.step) * model.unit)
            _add_reflection(pull, self.rho, z[-1], copy)

        more_w = v[-1] / self.w_unit if self.w_unit else 0.0
        slope_A = model.point.slope_A
        if more_w:
            pull, slope_A = pull - more_w * model.du, slope_A + more_w * model.du_A
        linear = self._minimise(Q.T @ pull, slope_A, v[self.of_A], following[self.of_A])

        dT = Q @ linear.dT
        for k, out in enumerate(following[self.of_links].reshape(copies.shape)):
            _advance(out, copies[k], self.T, dT, z[k])
        following[-1] = v[-1]
        if self.w_unit:  # w follows u, but only part of the way, since u then moves back.
            du = np.vdot(model.du, dT) + np.vdot(model.du_A, Q @ linear.a @ Q.T / model.yy)
            damping = 2 * model.point.problem.beta - 1
            following[-1] += (model.response * du - more_w) * self.w_unit / damping
        return Round(following, copies, z, linear, more_w)

    def state(self, last: Round) -> SplitState:
        """The state after a round, with every zero that any term has set."""
        model, linear = self.model, last.linear
        T = last.z[0]
        if len(last.z) > 1:  # A term that is not entrywise gives T its shape, such as a low rank.
            shaping = [not isinstance(term, Entrywise) for term in model.terms].index(True)
            T = np.where(np.all(last.z, axis=0), last.z[shaping], 0.0)
        parts = [self.rho * (z - copy) for z, copy in zip(last.z, last.copies, strict=True)]
        A, part_A = linear.precision()
        A = model.point.problem.precision.penalty.hold(A)
        V = linear.dT + linear.a @ model.rotated_B
        return SplitState(T, parts, A, part_A, linear.a, V, last.more_w)

    def _of_precision(self, state: SplitState) -> list[Array]:
        """What the vector keeps of A."""
        return []

    @abstractmethod
    def _minimise(self, pull: Array, slope: Array, v: Array, following: Array) -> _Linear:
        """The linear half, for a rotated ``pull`` on the links and a ``slope`` in A.

        ``v`` is what the vector keeps of A, and ``following`` receives what replaces it.
        """


class _Fixed(Rounds):
    """A is known."""

    def _minimise(self, pull: Array, slope: Array, v: Array, following: Array) -> _Linear:
        zeros = np.zeros(slope.shape)
        return _Linear(self.solve(pull), zeros, lambda: (self.model.point.A, zeros))


class _Exact(Rounds):
    """With the links eliminated, the move in A is a small lasso."""

    def __init__(self, model: NewtonModel, rho: float) -> None:
        super().__init__(model, rho)
        basis, B = model.basis, model.rotated_B
        self.S = basis.rotation.reshape(len(basis.rotation), -1)
        # P[i] is how response i's links follow a move in row i of A.
        self.P = np.stack(
            [row - self.total * self.solve(np.broadcast_to(row, B.shape)) for row in B], axis=1
        )
        self.lasso = ActiveSet(basis.hessian(self.total * self.P @ B.T))
        self.unknowns = basis.unknowns()
        self.slope = basis.entries.flatten(model.point.slope_A)

    def _minimise(self, pull: Array, slope: Array, v: Array, following: Array) -> _Linear:
        point, entries = self.model.point, self.model.basis.entries
        flat = self.slope if slope is point.slope_A else entries.flatten(slope)
        flat = flat + self.S @ np.matmul(self.P, pull[:, :, None]).ravel()
        move = self.unknowns.best_move(self.lasso, flat)
        a = (move @ self.S).reshape(slope.shape)
        dT = self.solve(pull) - np.matmul(a[:, None], self.P)[:, 0]
        return _Linear(dT, a, lambda: (point.A + entries.matrix(move), np.zeros(a.shape)))


class _Lagged(Rounds):
    """A takes one preconditioned step in each round, from its last move.

    The vector keeps that move, and the copy of A if its penalty needs one. Both are in units that
    make them weigh as the links do.
    """

    def __init__(self, model: NewtonModel, rho: float, rho_A: float) -> None:
        super().__init__(model, rho)
        r, B = model.basis.r, model.rotated_B
        self.A, self.rho_A = model.point.A * model.yy, rho_A
        self.stiffness = np.outer(r, r) + (0.0 if model.term_A is None else rho_A)
        # A diagonal above ρBBᵀ, which is all the curvature that the links can add.
        size = np.abs(B @ B.T)
        scale = np.sqrt(size.diagonal()) + TINY
        above = self.total * scale * (size @ (1 / scale))
        self.curvature = self.stiffness + (above + above[:, None]) / 2
        self.a_unit, self.copy_unit = np.sqrt(self.curvature / rho), np.sqrt(rho_A / rho)

    def _of_precision(self, state: SplitState) -> list[Array]:
        move = (state.a * self.a_unit).ravel()
        if self.model.term_A is None:
            return [move]
        copy = state.A * self.model.yy - state.part_A / self.rho_A
        return [move, self.copy_unit * copy.ravel()]

    def _minimise(self, pull: Array, slope: Array, v: Array, following: Array) -> _Linear:
        term, Q, yy = self.model.term_A, self.model.basis.Q, self.model.yy
        given, out = v.reshape(-1, *Q.shape), following.reshape(-1, *Q.shape)
        slope = slope / yy
        if term is not None:
            copy = given[1] / self.copy_unit
            z = term.prox(copy / yy, 1 / (self.rho_A * yy**2))
            slope += self.rho_A * (self.A + copy - 2 * z * yy)
        dT, a = self._step(pull, slope, given[0] / self.a_unit)
        out[0], moved = a * self.a_unit, self.A + Q @ a @ Q.T
        if term is None:
            return _Linear(dT, a, lambda: (_symmetric(moved / yy), np.zeros(a.shape)))
        out[1] = self.copy_unit * (copy + moved - z * yy)

        def precision() -> tuple[Array, Array]:
            A = np.where(z.T == 0, 0.0, z)  # Rounding may leave a zero on one side only.
            return _symmetric(A), self.rho_A * (z * yy - copy)

        return _Linear(dT, a, precision)

    def _step(self, pull: Array, slope: Array, a: Array) -> tuple[Array, Array]:
        """The links that suit the last move ``a``, and the next move."""
        Q, B = self.model.basis.Q, self.model.rotated_B
        pull += self.total * (a @ B)
        V = self.solve(pull)
        gradient = (pull - self.total * V) @ B.T + Q.T @ slope @ Q + self.stiffness * a
        a = _symmetric(a - gradient / self.curvature)
        return V - a @ B, a


def _symmetric(matrix: Array) -> Array:
    return (matrix + matrix.T) / 2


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
