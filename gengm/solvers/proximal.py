"""The general solver, for any penalties that have proximal maps.

Each step builds the Newton model of `newton`, and minimises it plus the penalties by
Douglas-Rachford splitting with Anderson extrapolation. Every term has its own copy of the links.
The linear half of the splitting is exact, through the eigenvectors of R and of M, so collinear
predictors slow it far less than they slow proximal gradients.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gengm._support.arrays import Array
from gengm.certificate.bound import natural_step
from gengm.certificate.witness import Hint
from gengm.problem import Block, Point, Residual
from gengm.solvers import cd
from gengm.solvers.anderson import Anderson
from gengm.solvers.eigenbasis import Eigenbasis
from gengm.solvers.lasso import Lasso
from gengm.solvers.loop import Iterate
from gengm.solvers.spectrum import Spectrum

# Beyond this many responses the model in A is too large, and A and the links move in turn.
MAX_JOINT_RESPONSES = 25
# A run of the splitting ends when its residual has shrunk this much, or after so many rounds.
REDUCTION = 0.03
MAX_ROUNDS = 60
MAX_RUNS = 20
DEPTH = 10


@dataclass
class Stepper:
    """Takes one step at a time, and carries its multipliers and its stiffness ρ to the next."""

    rho: float = 0.0
    unrest: float = np.inf  # About how far the last iterate is from optimal.
    _block: Block | None = None
    _parts: list[Array] = field(default_factory=list)
    _spectrum: Spectrum | None = None

    def __call__(self, point: Point) -> Iterate | None:
        """Take one step from ``point``."""
        problem = point.problem
        if problem.q > MAX_JOINT_RESPONSES and problem.precision.penalty.is_entrywise:
            point = cd.lower_precision(point)
        if self._block is None or self._block.problem is not problem:
            same = self._block is not None and self._block.problem.data is problem.data
            self._block, self._parts = (
                Block.of(problem, np.arange(problem.p)),
                self._parts if same else [],
            )
            self._spectrum = self._spectrum if same else None
        self._spectrum = Spectrum.near(self._block, point.residual.w, self._spectrum)
        model = _Model(point, self._block, self._spectrum)
        self.rho = self.rho or 0.2 * float(model.basis.r.mean()) * self._spectrum.mean
        self._parts = (
            self._parts
            or problem.links.share(point.residual.slope, model.T, natural_step(point))[0]
        )
        last = _State(model.T * model.unit, [part / model.unit for part in self._parts], point.A)
        for _ in range(MAX_RUNS):
            before, last = last, model.run(last, self.rho)
            self._parts = [part * model.unit for part in last.parts]
            self._balance(before, last)
            if (trial := model.search(last)) is not None:
                hint = Hint(model.residual(last), tuple(self._parts) * (len(self._parts) > 1))
                self.unrest = model.unrest(trial, hint, self._parts)
                return Iterate(trial, hint)
        return None

    def _balance(self, before: "_State", after: "_State") -> None:
        """Move ρ towards the ratio of the multipliers' move to that of the links."""
        dual = np.linalg.norm(np.subtract(after.parts, before.parts))
        primal = np.linalg.norm(after.T - before.T) * np.sqrt(len(after.parts))
        ratio = dual / primal if primal > 0 else np.inf if dual > 0 else self.rho
        change = np.sqrt(np.clip(np.nan_to_num(ratio / self.rho, nan=1.0), 0.01, 100))
        self.rho = float(np.clip(self.rho * change, 1e-30, 1e30))


@dataclass(frozen=True, eq=False)
class _State:
    """The scaled links, and the slope that each term holds. The rest is from the linear half."""

    T: Array
    parts: list[Array]
    A: Array
    V: Any = None
    more_w: float = 0.0


class _Model:
    """The Newton model at one point, in variables of one scale."""

    def __init__(self, point: Point, block: Block, spectrum: Spectrum) -> None:
        problem = point.problem
        self.point, self.block, self.spectrum, self.T = point, block, spectrum, point.full_links()
        self.terms, of_A = problem.links.terms, problem.precision.penalty
        y = problem.precision.link_unit(problem.data)
        y = y if problem.links.has_metric and of_A.is_entrywise else np.full(problem.q, y.mean())
        self.unit: Any = (
            np.outer(y, spectrum.x)
            if problem.links.has_metric
            else y[0] * spectrum.x.max(initial=1e-300)
        )
        moves = problem.q <= MAX_JOINT_RESPONSES or not of_A.is_entrywise
        self.basis = basis = Eigenbasis.of(point, y, moves)
        self.Bt = point.block.widen(point.residual.Bt)
        self.rotated_B = basis.Q.T @ (self.Bt * spectrum.x / y[:, None])
        self.slope = point.residual.slope / self.unit
        self.slope_A = basis.flatten(point.slope_A)
        self.split_A = () if of_A.is_entrywise or not basis.moves else of_A.terms
        # For β > 1, w moves with u. This is the gradient of u, and w's response to it.
        self.BtL = block.times_L(self.Bt) if problem.beta > 1 and point.u > 0 else None
        self.response = 0.0 if self.BtL is None else (problem.beta - 1) * point.residual.w / point.u

    def run(self, start: _State, rho: float) -> _State:
        """Rounds of the splitting from ``start``, until its residual has shrunk."""
        half = _LinearHalf(self, rho)
        copies = [start.T - part / rho for part in start.parts]
        copies += [
            start.A * half.yy - self.point.slope_A / half.yy / half.rho_A / len(self.split_A)
            for _ in self.split_A
        ]
        v = np.concatenate([*(copy.ravel() for copy in copies), [start.more_w * half.w_unit]])
        history, best, least, first = Anderson(np.ones(len(v)), DEPTH), None, np.inf, 0.0
        for _ in range(MAX_ROUNDS):
            following, state = half.round(v)
            size = history.record(v, following)
            if best is not None and not size <= 2 * least:  # The extrapolation failed.
                v, history, least = best[0], Anderson(np.ones(len(v)), DEPTH), 1.001 * least
                continue
            if best is None or size <= least:
                best, least, first = (following, state), size, first or size
            if size <= REDUCTION * first:
                break
            guess = history.extrapolate()
            v = following if guess is None else guess
        assert best is not None, "the first round is kept"
        return half.finish(*best[1])

    def search(self, state: _State) -> Point | None:
        """A point on the way to ``state`` that is no worse, if there is one at a fair length."""
        point, links = self.point, self.point.problem.links
        T = links.clip(state.T / self.unit)
        for length in 0.5 ** np.arange(
            3 if point.objective < np.inf and self.is_near(state) else 12
        ):
            A = (
                point.problem.precision.penalty.hold(point.A + length * (state.A - point.A))
                if length < 1
                else state.A
            )
            trial = Point.at(
                self.block, A, T if length == 1 else links.clip(self.T + length * (T - self.T))
            )
            if trial is not None and trial.objective <= point.objective + point.noise:
                return trial
        return None

    def is_near(self, state: _State) -> bool:
        """Whether the model can be trusted this far, so that a failure is the splitting's."""
        change = self.point.R @ (state.A - self.point.A)
        return float(np.vdot(change, change.T)) < 0.01 and self.point.problem.beta == 1

    def residual(self, state: _State) -> Residual:
        """The residual whose slope is the model's at the linear half's answer."""
        basis, x = self.basis, self.spectrum.x
        Bt = self.Bt - basis.y[:, None] * (basis.Q @ (basis.r[:, None] * state.V)) / x
        w = self.point.residual.w
        return Residual.of(self.block, Bt, max(w + state.more_w, w / 2))

    def unrest(self, trial: Point, hint: Hint, parts: list[Array]) -> float:
        """A guess at the gap, for a problem whose certificate is too dear to try at each step."""
        if trial.problem.has_dual or hint.residual is None:
            return 0.0
        left = np.abs(hint.residual.slope - sum(parts)) / self.unit
        fall = abs(self.point.objective - trial.objective)
        return fall + float(left.max(initial=0.0) * np.abs(trial.T * self.unit).sum())


class _LinearHalf:
    """The minimiser of the model plus ``ρ/2`` times the squared distance to each copy."""

    def __init__(self, model: _Model, rho: float) -> None:
        self.model, self.rho, basis, B = model, rho, model.basis, model.rotated_B
        self.total, self.T = rho * len(model.terms), model.T * model.unit
        self.solve = model.spectrum.resolvent(2 * basis.r, self.total)
        self.yy, self.rho_A, self.step = np.outer(basis.y, basis.y), 1.0, 1 / (rho * model.unit**2)
        self.w_unit = 0.0
        if model.BtL is not None:
            self.du = -2 * model.BtL / model.unit
            self.du_A = basis.flatten(-model.BtL @ model.Bt.T)
            self.w_unit = float(np.linalg.norm(self.du)) / self.total
        if not basis.moves:
            return
        self.S = basis.rotation.reshape(len(basis.rotation), -1)
        self.P = (
            (B[:, None] - self.total * self.solve(np.repeat(B[:, None], len(B), axis=1)))
            .transpose(1, 0, 2)
            .copy()
        )
        H = basis.hessian(self.total * self.P @ B.T)
        if model.split_A:
            self.metric = basis.flatten(self.yy**2)
            self.rho_A = float(
                np.sqrt(
                    np.prod(
                        np.linalg.eigvalsh(H / np.sqrt(np.outer(self.metric, self.metric)))[[0, -1]]
                    )
                )
            )
            self.inverse = np.linalg.inv(H + np.diag(len(model.split_A) * self.rho_A * self.metric))
        else:
            self.lasso, self.limits = Lasso(H), basis.limits()

    def round(self, v: Array) -> tuple[Array, Any]:
        """One round from the copies ``v``: the new copies, and what `finish` needs."""
        model, basis, T, unit = self.model, self.model.basis, self.T, self.model.unit
        count = len(model.terms) * T.size
        copies = v[:count].reshape(len(model.terms), *T.shape)
        z = (
            np.array(
                [
                    term.prox(copy / unit, self.step)
                    for term, copy in zip(model.terms, copies, strict=True)
                ]
            )
            * unit
        )
        pull = self.rho * (2 * z - copies - T).sum(axis=0) - model.slope
        more_w, slope_A = v[-1] / self.w_unit if self.w_unit else 0.0, model.slope_A
        if more_w:
            pull, slope_A = pull - more_w * self.du, slope_A + more_w * self.du_A
        pull = basis.Q.T @ pull
        move, a, following = self.solve(pull), None, v.copy()
        of_A: Array = np.zeros(0)
        z_A: Any = []
        if basis.moves:
            slope_A = slope_A + self.S @ np.matmul(self.P, pull[:, :, None]).ravel()
            if model.split_A:
                of_A, z_A = self._split_precision(v[count:-1], following[count:-1], slope_A)
            else:
                of_A = self.lasso.minimise(
                    slope_A, self.limits[1], self.limits[0], *self.limits[2:], warm=True
                )
            a = (of_A @ self.S).reshape(basis.Q.shape)
            move -= np.matmul(a[:, None], self.P)[:, 0]
        dT = basis.Q @ move
        following[:count] += (T + dT - z).ravel()
        if self.w_unit:
            wanted = model.response * (np.vdot(self.du, dT) + self.du_A @ of_A)
            following[-1] += (wanted - more_w) * self.w_unit / (2 * model.point.problem.beta - 1)
        return following, (copies, z, move, a, of_A, z_A, more_w)

    def _split_precision(self, v: Array, following: Array, slope: Array) -> tuple[Array, Any]:
        model, A = self.model, self.model.point.A
        copies, step = v.reshape(-1, *A.shape), 1 / (self.rho_A * self.yy.mean() ** 2)
        z = np.array(
            [
                term.prox(copy / self.yy, step)
                for term, copy in zip(model.split_A, copies, strict=True)
            ]
        )
        z = (z + z.transpose(0, 2, 1)) / 2
        pull = self.rho_A * ((2 * z - A) * self.yy - copies).sum(axis=0) * self.yy
        move = self.inverse @ (model.basis.flatten(pull) - slope)
        following += ((A + model.basis.matrix(move) - z) * self.yy).ravel()
        return move, z

    def finish(
        self, copies: Array, z: Array, move: Array, a: Any, of_A: Array, z_A: Any, more_w: float
    ) -> _State:
        """The state after a round, with every zero that any term has set."""
        model, point = self.model, self.model.point
        A = _agreed(z_A) if len(z_A) else point.A + model.basis.matrix(of_A)
        shaping = [
            k for k, term in enumerate(model.terms) if term is not point.problem.links.entrywise
        ]
        V = move if a is None else move + a @ model.rotated_B
        parts = list(self.rho * (z - copies))
        return _State(
            _agreed(z, *shaping[:1]), parts, point.problem.precision.penalty.hold(A), V, more_w
        )


def _agreed(copies: Array, chosen: int = 0) -> Array:
    return np.where(copies.all(axis=0), copies[chosen], 0.0)
