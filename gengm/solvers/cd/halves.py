"""The two halves of a round of coordinate descent: a move in the links, and one in the precision.

A round sees T only through V = T Xᵀ and the q×q matrices T Sxx Tᵀ and T L Tᵀ, so its cost does not
depend on p.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from gengm._support.cached import cached
from gengm._support.types import Array, Indices
from gengm.data.moments import dense
from gengm.numerics.lasso import ActiveSet, weighted_l1
from gengm.numerics.linalg import cholesky, eigen, inverse, log_det
from gengm.posed import Block, Point
from gengm.solvers.active import ActiveLinks, laid_out
from gengm.solvers.cd import sweeps
from gengm.solvers.newton.eigenbasis import Eigenbasis
from gengm.solvers.newton.groups import norms_of
from gengm.solvers.newton.unknowns import LENGTHS

# The rest of a round costs about this many multiplications, so cheap sweeps of groups are repeated.
ROUND_WORK, MOST_SWEEPS = 1e6, 3
# The step in A for groups costs the sixth power of the number of responses.
MOST_RESPONSES = 16
# An objective from second moments errs by up to this many times the noise of a `Point`.
NOISE = 4
NO_BOUNDS: tuple[Array, Array] = np.zeros((0, 0)), np.zeros((0, 0))


@dataclass(frozen=True, eq=False)
class Products:
    """The links' values ``t``, and all that the objective needs of them."""

    t: Array
    V: Array  # T Xᵀ
    LT: Array  # L Tᵀ
    x_moment: Array  # T Sxx Tᵀ
    L_moment: Array  # T L Tᵀ
    linear: float  # 2⟨Syx, T⟩, plus the penalty


@dataclass(frozen=True, eq=False)
class Stage:
    """A precision and links, with their objective."""

    A: Array
    R: Array
    of_A: float  # The terms in A alone.
    links: Products
    u: float
    objective: float

    @cached
    def vector(self) -> Array:
        """The links and then A, for extrapolation."""
        return np.concatenate([self.links.t, self.A.ravel()])


class Halves(ABC):
    """The moves from ``start`` in A and in the links ``values = T[rows, block.columns[at]]``."""

    def __init__(
        self, start: Point, block: Block, rows: Indices, at: Indices, values: Array
    ) -> None:
        self.start, self.problem = start, start.problem
        self.block, self.rows, self.at, self.values = block, rows, at, values
        self.predictors = block.columns[at]
        self.syx = self.problem.data.Syx[rows, self.predictors]

    @abstractmethod
    def products(self, t: Array) -> Products:
        """What the objective needs of the links ``t``."""

    @abstractmethod
    def sweep(self, stage: Stage) -> Products:
        """The links after each has taken its turn."""

    @abstractmethod
    def keep_pattern(self, guess: Array, last: Array) -> None:
        """Put the vector ``guess`` on the face of the penalty that the ``last`` one lies on."""

    def units(self, stage: Stage) -> Array:
        """Factors on a `Stage.vector` that take the units of the data out of a move's length."""
        spread, x_scale = np.sqrt(stage.R.diagonal()), self.problem.data.x_scale[self.predictors]
        return np.concatenate([spread[self.rows] * x_scale, np.outer(spread, spread).ravel()])

    def point(self, stage: Stage) -> Point | None:
        """``stage``, evaluated from its residuals."""
        T = laid_out(stage.links.t, self.block, self.rows, self.at)
        return Point.at(self.block, stage.A, T)

    def evaluate(self, A: Array, links: Products) -> Stage | None:
        """The objective in terms of second moments; ``None`` where it is infinite."""
        problem = self.problem
        if (factor := cholesky(A)) is None:
            return None
        of_A = np.vdot(problem.data.Syy, A) - log_det(factor) + problem.precision.penalty.value(A)
        return self._stage(A, inverse(factor), float(of_A), links)

    def _stage(self, A: Array, R: Array, of_A: float, links: Products) -> Stage:
        u = max(float(np.vdot(R, links.L_moment)), 0.0)
        objective = of_A + np.vdot(R, links.x_moment) + self.problem.prior(u) + links.linear
        return Stage(A, R, of_A, links, u, float(objective))

    def improve(self, old: Stage, A: Array, links: Products) -> Stage | None:
        """The stage at ``A`` and ``links``, unless it is worse than ``old``."""
        new = self._stage(A, old.R, old.of_A, links) if A is old.A else self.evaluate(A, links)
        if new is not None and new.objective <= old.objective + NOISE * self.start.noise:
            return new
        return None

    def move_links(self, stage: Stage) -> Stage:
        """One sweep, halved until it is no worse: for β > 1 its model is not an upper bound."""
        if not len(stage.links.t):
            return stage
        links = self.sweep(stage)
        for _ in LENGTHS:
            if better := self.improve(stage, stage.A, links):
                return better
            links = self.products((stage.links.t + links.t) / 2)
        return stage

    def move_precision(self, stage: Stage) -> Stage:
        """A step on ``−logdet A + ⟨Syy, A⟩ + tr(A⁻¹N)`` and the penalty, at fixed T."""
        problem, A, R = self.problem, stage.A, stage.R
        if problem.precision.is_fixed:
            return stage
        penalty, N = problem.precision.penalty, self._moment(stage)
        dA: Array
        if penalty.is_nothing:
            dA = _unpenalised_precision(problem.data.Syy, N) - A
        else:
            K = R @ N @ R if len(stage.links.t) else N  # With no links, both are zero.
            slope, term = problem.data.Syy - R - K, penalty.as_entrywise
            lower, upper = term.bounds or NO_BOUNDS
            dA = sweeps.sweep_precision(A, slope, R, R / 2 + K, term.weights, lower, upper)
        for length in LENGTHS:
            if better := self.improve(stage, penalty.hold(A + length * dA), stage.links):
                return better
        return stage

    def _moment(self, stage: Stage) -> Array:
        """``N = T M Tᵀ``."""
        return stage.links.x_moment + self.problem.effective_eta(stage.u) * stage.links.L_moment


class ByLink(Halves):
    """Under an entrywise penalty, each of the chosen ``links`` moves by itself."""

    def __init__(self, start: Point, links: ActiveLinks) -> None:
        super().__init__(start, links.block, links.rows, links.at, links.values)
        self.links = links

    def products(self, t: Array) -> Products:
        """They cost one row of Xᵀ for each nonzero link."""
        block = self.block
        V, LT = sweeps.products(t, self.rows, self.at, self.problem.q, block.Xt, *block.L)
        return self._products(t, V, LT)

    def _products(self, t: Array, V: Array, LT: Array) -> Products:
        L_moment = sweeps.structure_moment(t, self.rows, self.at, LT)
        linear = float(2 * self.syx @ t) + weighted_l1(self.links.weights[None], t[None])
        return Products(t, V, LT, V @ V.T / self.problem.data.n, L_moment, linear)

    def sweep(self, stage: Stage) -> Products:
        """A Newton step in each link."""
        problem, links, block = self.problem, self.links, self.block
        t, V, LT = stage.links.t.copy(), stage.links.V.copy(), stage.links.LT.copy()
        sweeps.sweep_links(
            t, V, LT, stage.R, stage.u, problem.eta, problem.beta,
            links.rows, links.at, links.weights, links.lower, links.upper, self.syx,
            block.Xt, float(problem.data.n), problem.data.x_squares[block.columns],
            block.L.diagonal, *block.L,
        )  # fmt: skip
        return self._products(t, V, LT)

    def keep_pattern(self, guess: Array, last: Array) -> None:
        """Keep the zeros, the signs and the bounds."""
        guess[guess * last <= 0] = 0.0
        if self.problem.links.as_entrywise.bounds is not None:
            t = guess[: len(self.values)]
            np.clip(t, self.links.lower, self.links.upper, out=t)


class ByGroup(Halves):
    """Each of the predictors ``columns`` is one group, whose links move together."""

    def __init__(self, start: Point, columns: Indices) -> None:
        problem = start.problem
        rows, at = np.divmod(np.arange(problem.q * len(columns)), max(len(columns), 1))
        values = start.links_on(columns).ravel()
        super().__init__(start, Block.of(problem, columns), rows, at, values)
        self.shape = problem.q, len(columns)
        self.weights = norms_of(problem.links).weights[0, columns]

    def products(self, t: Array) -> Products:
        """They are dense products."""
        T = t.reshape(self.shape)
        return self._products(T, T @ self.block.Xt)

    def _products(self, T: Array, V: Array) -> Products:
        t, TL = T.ravel(), self.block.times_L(T)
        linear = 2 * float(self.syx @ t) + self.block.links_value(T)
        return Products(t, V, TL.T, V @ V.T / self.problem.data.n, TL @ T.T, linear)

    def sweep(self, stage: Stage) -> Products:
        """Minimise in each group, in the eigenvectors of R, where its curvature is diagonal."""
        problem, block = self.problem, self.block
        r, Q = eigen(stage.R)
        Tt = stage.links.t.reshape(self.shape).T @ Q
        Sxy = self.syx.reshape(self.shape).T @ Q
        V, Xt, n = Q.T @ stage.links.V, dense(block.Xt), float(problem.data.n)
        w = problem.effective_eta(stage.u)
        curvatures = problem.curvature(w, block.columns)
        sweep_work = 1 + len(r) * Xt.size
        for _ in range(min(1 + int(ROUND_WORK / sweep_work), MOST_SWEEPS)):
            sweeps.sweep_groups(Tt, V, r, w, self.weights, Sxy, Xt, n, curvatures, *block.L)
        return self._products(Q @ Tt.T, Q @ V)

    def keep_pattern(self, guess: Array, last: Array) -> None:
        """Keep the zeros, and the signs in A. A link in a group has no kink at zero."""
        guess[last == 0] = 0.0
        of_A = slice(len(self.values), None)
        guess[of_A][guess[of_A] * last[of_A] < 0] = 0.0

    def move_precision(self, stage: Stage) -> Stage:
        """A step in A at fixed B. It keeps every zero group, and leaves the fit as it is.

        At fixed T a step spoils the fit, so a strong signal would take four times the rounds.
        """
        problem, R = self.problem, stage.R
        if problem.precision.is_fixed or problem.q > MOST_RESPONSES:
            return super().move_precision(stage)
        T = stage.links.t.reshape(self.shape)
        norms, RT = np.linalg.norm(T, axis=0), R @ T
        # Each group's μ‖t‖ lies below the parabola of this curvature that touches it.
        bend = np.divide(self.weights, norms, out=np.zeros(len(norms)), where=norms > 0)
        basis = Eigenbasis.of(problem, stage.A, np.ones(problem.q))
        rotated = basis.Q.T @ RT
        H = basis.hessian(((rotated * bend) @ rotated.T)[None])
        half = (self.syx.reshape(self.shape) + T * (bend / 2)) @ RT.T
        slope = problem.data.Syy - R + R @ self._moment(stage) @ R + half + half.T
        move = basis.unknowns().best_move(ActiveSet(H), basis.entries.flatten(slope))
        dA = basis.entries.matrix(move)
        for length in LENGTHS:
            A = problem.precision.penalty.hold(stage.A + length * dA)
            if better := self.improve(stage, A, self._products(A @ RT, A @ R @ stage.links.V)):
                return better
        return stage


def _unpenalised_precision(Syy: Array, N: Array) -> Array:
    """The A that minimises ``−logdet A + ⟨Syy, A⟩ + tr(A⁻¹N)``, from ``A Syy A = A + N``."""
    C = np.linalg.cholesky(Syy)
    values, vectors = eigen(C.T @ N @ C)
    half = np.linalg.solve(C.T, vectors) * np.sqrt(0.5 + np.sqrt(0.25 + np.maximum(values, 0)))
    return half @ half.T
