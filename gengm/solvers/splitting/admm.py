"""The fast solver for any compiled model: ADMM, in which the likelihood keeps its own proximal map.

The rows ``s = b − Kx`` are those of the form, and then a copy of each A and T. With a weight W on
each row, a round maps v to ``v + 1.6·(b − Kx − s)``, where

    s = the proximal map of v,   y = W(s − v),   x minimises cᵀx + ‖b − Kx − s − y/W‖²_W / 2.

So y lies in the dual sets at every round, and s has exact zeros and exact ranks.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np
from scipy import sparse

from gengm._support.types import Array
from gengm.compiled.model import Model
from gengm.numerics.anderson import Anderson
from gengm.numerics.cones import packed, symmetric
from gengm.numerics.normal import LastFactor, normal_solver, row_sums, scaled
from gengm.numerics.projections import NONNEGATIVE, NORM, ZERO
from gengm.solvers.cleaning import cleaned
from gengm.solvers.guess import Guess
from gengm.solvers.run import Run
from gengm.solvers.splitting.likelihood import Likelihood

ROUNDS_PER_STEP = 10  # What `max_iter` counts as one iteration.
DEPTH = 10  # The rounds that Anderson extrapolation looks back on.
EQUALITY = 1e3  # An equality weighs this much more than another row,
KINK = 10.0  # and a row at its kink this much, as one that has left it weighs less.
PATIENCE = 300  # The residual must halve in this many rounds, beside as many as it has taken.
SILENCE = 3.0  # The seconds between two reports of progress.


def guesses(model: Model, start: Guess | None, run: Run) -> Iterator[Guess]:
    """The points that are likely to meet the tolerance, and the last one."""
    state = run.memory.get(Splitting)
    if state is None or not state.adopt(model):
        state = run.memory[Splitting] = Splitting(model, start)
    goal = run.goal(model) / model.objective_unit
    # With no slope to cancel, the gap is of second order in the residual, and else of first.
    order = 1 + (model.likelihood and len(model.columns) == model.width == sum(state.of_A))
    wanted, early, best, since = (goal / 4) ** (1 / order), 1e-2, np.inf, 0
    told, far, drift = run.seconds, 1e7 * np.abs(state.x).max(initial=1.0), None
    for k, residual in enumerate(state.rounds(goal)):
        if residual <= wanted:
            yield state.guess()
            share = min(goal * model.objective_unit / run.gap, 0.5) if 0 < run.gap < np.inf else 0.1
            wanted = residual * (max(share, 1e-3) / 2) ** (1 / order)
        elif residual <= early:
            yield state.guess(is_early=True)
            early = residual / 30
        if run.seconds > told + SILENCE:
            from gengm._support.parallel import announce  # It loads joblib and rich.

            told = run.seconds
            announce(
                f"Solving for {told:.0f} s: the residual is {residual:.0e}, and needs {wanted:.0e}."
            )
        if residual < best / 2:
            best, since, state.milestone = residual, k, state.x
        if drift is None and np.abs(state.x).max(initial=0.0) > far:
            drift = state.x  # It may be running away along a ray, which rounding would soon blur.
        stalled = not k - since < PATIENCE + since or not 1e-15 < residual < 1e100
        if stalled or run.seconds_left <= 0 or (k % ROUNDS_PER_STEP == 0 and not run.take_step()):
            run.memory["drift"] = model, state.x - state.milestone if drift is None else drift
            yield state.guess()
            return


class Splitting:
    """The state of the method: the point, the rows' weights and their factorisation."""

    def __init__(self, model: Model, start: Guess | None) -> None:
        self.model, form, cones = model, model.form, model.form.cones
        self.m, width = len(form.b), model.width * model.likelihood
        self.of_A, self.of_groups = np.zeros(width, bool), np.zeros(width)
        for group in model.likelihoods:
            self.of_A[group.of_A] = True
            self.of_groups[group.of_A] = self.of_groups[group.of_T] = group.weight
        # Rows share a weight ρ if they are of one kind and source. So do all A, and all T.
        kinds = np.unique(
            (form.source * 9 + cones.kind) * 2 + (cones.size > 1), return_inverse=True
        )
        self.block = np.concatenate([2 + kinds[1][cones.of_row], self.of_A])
        self.rho, self.kinks = np.ones(2 + len(kinds[0])), np.ones(len(cones.size))
        self.is_rigid = np.r_[False, False, kinds[0] // 2 % 9 == ZERO]
        self.is_rigid |= np.bincount(self.block, minlength=len(self.rho)) == 0
        ws = [residual.w for residual in (start.residuals if start else ())]
        self.maps = [Likelihood(g.problem, *ws[k : k + 1]) for k, g in enumerate(model.likelihoods)]
        self.factor = LastFactor()
        self._scale()
        if start is None or not start.x[: model.width].any():
            diagonal = [(np.diag(f.y**-2), 0 * f.Syx) for f in self.maps]
            cold = model.vector(diagonal) if width else 0 * form.c
            start = Guess(cold, 0 * form.b)
        self.x = self.milestone = start.x
        self.s = self.b - self.K @ self.x
        self.y = np.concatenate([start.y, (form.c + form.Mt @ start.y)[:width] / self.E])

    def adopt(self, model: Model) -> bool:
        """Go on from here in ``model``, if only its costs and right sides differ."""
        pairs = [
            (a.problem, b.problem) for a, b in zip(model.groups, self.model.groups, strict=False)
        ]
        same = model.form.M is self.model.form.M and model.likelihood == self.model.likelihood
        same &= all(
            a.data is b.data and a.L is b.L and (a.eta, a.beta) == (b.eta, b.beta) for a, b in pairs
        )
        if same := same and all(a.known_precision is b.known_precision for a, b in pairs):
            self.model, self.b = model, np.concatenate([model.form.b, 0 * self.E])
            for f, group in zip(self.maps, model.likelihoods, strict=True):
                f.block = replace(f.block, problem=group.problem)
        return same

    def _scale(self) -> None:
        """Put the copies on the likelihoods' scales, and weigh each row by its length on those."""
        model, form, cones = self.model, self.model.form, self.model.form.cones
        self.E = model.columns[: len(self.of_A)].copy()
        for group, f in zip(model.likelihoods, self.maps, strict=True):
            self.E[group.of_A] *= 1.0 if f.is_fixed else packed(np.outer(f.y, f.y))
            self.E[group.of_T] *= np.outer(f.y, f.x).ravel()
        M, every = form.M, np.arange(len(self.E))
        entries = (
            np.r_[M.data, -self.E],
            np.r_[M.indices, every],
            np.r_[M.indptr, M.nnz + 1 + every],
        )
        self.K = sparse.csr_array(entries, (self.m + len(every), M.shape[1]))
        self.Kt, self.b = self.K.T, np.concatenate([form.b, 0 * self.E])
        unit = np.concatenate([1 / self.E, model.unit[len(every) :]])
        squares = cones.sums(row_sums(M, (M.data * unit[M.indices]) ** 2))
        self.lengths = np.where(squares > 0, squares / cones.sums(form.lengths > 0).clip(1), 1.0)
        self._weigh()

    def _weigh(self) -> None:
        cones = self.model.form.cones
        own = self.kinks / self.lengths * np.where(cones.kind == ZERO, EQUALITY, 1.0)
        self.W = np.concatenate([own[cones.of_row], self.of_groups]) * self.rho[self.block]
        self.units = np.sqrt(self.W)
        self.W *= self.model.objective_unit
        self.stiffness = self.W[cones.starts]
        self.solve = normal_solver(scaled(self.K, np.sqrt(self.W)), last=self.factor)

    def _prox(self, v: Array) -> Array:
        s, (rho_T, rho_A) = np.empty(len(v)), self.rho[:2] * self.model.objective_unit
        s[: self.m] = self.model.form.cones.prox(v[: self.m], self.stiffness)
        v, copies = v[self.m :], s[self.m :]
        for group, f in zip(self.model.likelihoods, self.maps, strict=True):
            V = f.A if f.is_fixed else symmetric(v[group.of_A], len(f.y))
            A, T = f.prox(V, v[group.of_T].reshape(f.Syx.shape), rho_A, rho_T)
            copies[group.of_A], copies[group.of_T] = 0.0 if f.is_fixed else packed(A), T.ravel()
        return s

    def rounds(self, goal: float) -> Iterator[float]:
        """Take rounds for ever, and yield the residual of each."""
        for window in count():
            v, rows = self.s - self.y / self.W, self.b - self.K @ self.x
            history, plain, mark, done = Anderson(len(v), DEPTH, self.units), None, None, 0
            while True:
                s = self._prox(v)
                y = self.W * (s - v)
                # Solving for the change of x keeps the factor's damping out of the limit.
                self.x = self.x + self.solve(
                    self.Kt @ (self.W * (rows - s) - y) - self.model.form.c
                )
                rows = self.b - self.K @ self.x
                following = v + 1.6 * (rows - s)
                residual = history.record(v, following) / 1.6
                if plain is not None and not residual <= 2 * plain[1]:  # The extrapolation failed.
                    v, plain, history = plain[0], None, Anderson(len(v), DEPTH, self.units)
                    continue
                self.s, self.y, done = s, y, done + 1
                error = max((f.prior_error() for f in self.maps), default=0.0)
                yield residual if error <= goal / 8 else max(residual, 1e-2 * error**0.5, goal)
                if done == 3 or mark is None:
                    mark = s, y
                elif done >= 3 + min(10 * 1.2**window, 200):
                    if self._adapt(*mark, residual, goal):
                        break
                    mark, done = (s, y), 3
                guess = history.extrapolate()
                v, plain = (following, None) if guess is None else (guess, (following, residual))

    def _adapt(self, s: Array, y: Array, residual: float, goal: float) -> bool:
        """Fit the weights and scales to the moves since ``s`` and ``y``, if they are off."""
        moves = (self.s - s) * self.units, (self.y - y) * self.units / self.W
        primal, dual = (np.sqrt(np.bincount(self.block, move**2, len(self.rho))) for move in moves)
        floor = 1e-2 * np.hypot(primal, dual) + 1e-300
        # A weight goes half way to the curvature that it met. An equality keeps up with the rest.
        rho = (self.rho * np.sqrt((dual + floor) / (primal + floor))).clip(1e-6, 1e6)
        if not self.is_rigid.all():
            rho[self.is_rigid] = rho[~self.is_rigid].max()
        cones = self.model.form.cones
        kinks = np.where(
            cones.lengths(self.s[: self.m]) == 0, KINK, np.where(cones.size > 1, 1, 1 / KINK)
        )
        kinks[(cones.kind != NORM) & (cones.kind != NONNEGATIVE)] = 1.0
        rescaled = [f.adapt(residual, goal) for f in self.maps]
        is_near = np.abs(np.log2(rho / self.rho)).max() < 1 and (kinks == self.kinks).all()
        if is_near and not any(rescaled):
            return False
        self.rho, self.kinks, before = rho, kinks, self.E
        self._scale() if any(rescaled) else self._weigh()
        self.s[self.m :] *= self.E / before
        self.y[self.m :] *= before / self.E
        return True

    def guess(self, is_early: bool = False) -> Guess:
        """The last round's point, cleaned unless it ``is_early``."""
        x = self.x if is_early else cleaned(self.model.form, self.x, self.s[: self.m])
        return Guess(
            x, self.y[: self.m].copy(), tuple(f.residual() for f in self.maps), None, is_early
        )
