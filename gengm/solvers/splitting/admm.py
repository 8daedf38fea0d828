"""The fast solver for any compiled model: ADMM, in which the likelihood keeps its own proximal map.

The model is to minimise ``cᵀx + g(s)`` where ``s = b − Kx``. The rows s are first those of the
form, on which g is its cones. Then come copies of each group's A and T, on which g is the
likelihood. With a weight W on each row, one round takes a vector v to ``v + RELAXATION·(b − Kx −
s)``, where

    s = the proximal map of g at v,
    y = W(s − v), which is minus a subgradient of g at s,
    x minimises cᵀx + ‖b − Kx − s − y/W‖²_W / 2.

So y lies in the dual sets at every round, and s has exact zeros and exact ranks. The round's
residual is the weighted length of ``b − Kx − s``. Two things speed it up. Anderson extrapolation
guesses the fixed point of the rounds, and now and then the weights are fitted to the curvature that
the rows have met.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gengm._support.types import Array
from gengm.certificate.witness import Hint, Prices
from gengm.compiled.model import Model, ModelPoint
from gengm.numerics.anderson import Anderson
from gengm.numerics.cones import packed, symmetric
from gengm.numerics.normal import LastFactor, normal_solver, row_sums, scaled
from gengm.numerics.projections import NONNEGATIVE, NORM, SQUARE, ZERO
from gengm.solvers.cleaning import cleaned
from gengm.solvers.iterate import Iterate
from gengm.solvers.prices import families_of, shared
from gengm.solvers.run import Run
from gengm.solvers.splitting.likelihood import Likelihood
from gengm.solvers.zeros import pruned

RELAXATION = 1.6  # The usual over-relaxation. Anything below 2 converges.
DEPTH = 10  # The rounds that Anderson extrapolation looks back on.
ROUNDS_PER_STEP = 10  # What `max_iter` counts as one iteration.

# The rounds stop unless the residual halves within this many, plus as many as went before.
PATIENCE = 300
ROUNDING_FLOOR, DIVERGED = 1e-15, 1e50  # They also stop at a residual or a point outside these.
RUNAWAY = 1e7  # A point that has grown by this factor may be following a ray.
# Early points are offered at this residual, and again whenever it has fallen by the factor.
FIRST_EARLY, EARLY_FALL = 1e-2, 30

EQUALITY = 1e3  # An equality weighs this much more than another row.
KINK = 10.0  # So much more does a row at its kink, and so much less one that has left it.
RHO_RANGE = 1e-6, 1e6
SETTLING = 3  # The rounds after a change of weights whose moves say nothing of the curvature.
# The weights are looked at after this many further rounds, which grow by a factor with each change.
FIRST_WAIT, WAIT_GROWTH, LONGEST_WAIT = 10, 1.2, 200

# Rows share a factor ρ on their weights if they are of one block: the copies of all T, those of all
# A, or a family of the form's cones.
LINKS, PRECISIONS, FIRST_FAMILY = 0, 1, 2


def iterates(admm: "Admm", run: Run, wants_early: bool) -> Iterator[Iterate[ModelPoint]]:
    """The points that are likely to meet the tolerance, the last one, and early ones if wanted."""
    goal = run.goal(admm.model) / admm.model.objective_unit
    # The gap is about the square of the residual, unless a repair of the multipliers adds a loss of
    # the first order. `wanted` is the residual at which to offer a point, with a margin of 4.
    order = 2 if admm.has_no_slope_to_cancel else 1
    wanted, early = (goal / 4) ** (1 / order), FIRST_EARLY if wants_early else 0.0
    watch = _Watch(admm.x)
    for rounds, residual in enumerate(admm.rounds(goal)):
        if residual <= wanted:
            yield from admm.near_optimum(residual, run.goal(admm.model))
            # The point was not good enough. Aim at half the residual that its gap calls for.
            gap = run.gap / admm.model.objective_unit
            needed = np.clip(goal / gap, 1e-3, 0.5) if 0 < gap < np.inf else 0.1
            wanted = residual * (needed / 2) ** (1 / order)
        elif residual <= early:
            yield from admm.iterate(is_early=True)
            early = residual / EARLY_FALL
        run.tell("the residual", residual, wanted)
        has_stalled = watch.has_stalled(rounds, residual, admm.x)
        is_refused_a_step = rounds % ROUNDS_PER_STEP == 0 and not run.take_step()
        if has_stalled or is_refused_a_step or run.seconds_left <= 0:
            admm.drift = watch.drift(admm.x)
            yield from admm.iterate()
            return


class _Watch:
    """Tells when the rounds have stalled, and in which direction the point was then going."""

    def __init__(self, x: Array) -> None:
        self.residual, self.round, self.x = np.inf, 0, x  # All three at the last halving.
        self.far = RUNAWAY * np.abs(x).max(initial=1.0)
        self.runaway: Array | None = None

    def has_stalled(self, rounds: int, residual: float, x: Array) -> bool:
        if residual < self.residual / 2:
            self.residual, self.round, self.x = residual, rounds, x
        size = np.abs(x).max(initial=0.0)
        if self.runaway is None and size > self.far:
            self.runaway = x  # Kept now, since rounding would soon blur its direction.
        is_stuck = rounds - self.round >= PATIENCE + self.round
        has_broken_down = not (ROUNDING_FLOOR < residual < DIVERGED and size < DIVERGED)  # Or NaN.
        return is_stuck or has_broken_down

    def drift(self, x: Array) -> Array:
        return x - self.x if self.runaway is None else self.runaway


class _Rows(NamedTuple):
    """The rows and their multipliers after some round."""

    s: Array
    y: Array


@dataclass(frozen=True)
class _Fallback:
    """The vector that a plain round gave, for when the extrapolation from it does worse."""

    v: Array
    residual: float


class Admm:
    """The state of the method: the point, the rows' weights and their factorisation.

    The copies are ``copy_scale·x``, on the scales that each likelihood's map works in: its ``y``
    for the responses and its ``x`` for the predictors. After a stall, ``drift`` is the direction in
    which x was moving.
    """

    def __init__(self, model: Model, start: Iterate[ModelPoint]) -> None:
        self.model, form, prices = model, model.form, start.hint.prices
        self.own_rows = len(form.b)
        copies = model.width
        self.copy_block, self.copy_weight = np.full(copies, LINKS), np.zeros(copies)
        for group in model.likelihoods:
            self.copy_block[group.of_A] = PRECISIONS
            weight = group.weight / model.objective_factor
            self.copy_weight[group.of_A] = self.copy_weight[group.of_T] = weight
        _, first, family = np.unique(families_of(form), return_index=True, return_inverse=True)
        self.block = np.concatenate([FIRST_FAMILY + family[form.cones.of_row], self.copy_block])
        self.rho: Array = np.ones(FIRST_FAMILY + len(first))
        # A block with no rows, or of equalities, shows no curvature.
        self.is_rigid = np.bincount(self.block, minlength=len(self.rho)) == 0
        self.is_rigid[FIRST_FAMILY:] |= form.cones.kind[first] == ZERO
        self.kinks: Array = np.ones(len(form.cones.size))
        ws = [r.w for r in prices.residuals] if prices else [0.0] * len(model.likelihoods)
        each = zip(model.likelihoods, ws, model.matrices(model.without_links()), strict=False)
        self.maps = [Likelihood(group.problem, w, A) for group, w, (A, _) in each]
        self.factor = LastFactor()
        self.drift: Array | None = None
        self._scale()

        self.x, y = (start.point.x, prices.y) if prices else self._cold()
        slope = form.c + form.Mt @ y
        of_copies = slope[:copies] / self.copy_scale  # So that c + Kᵀy = 0 on them.
        self.rows = _Rows(self.b - self.K @ self.x, np.concatenate([y, of_copies]))

    def _cold(self) -> tuple[Array, Array]:
        """No links, and multipliers that hold them at zero against the linear costs."""
        model, form = self.model, self.model.form
        x = model.without_links() if self.maps else np.zeros(len(form.c))
        pull = np.where(np.arange(len(x)) < model.width, form.c, 0.0)
        if not pull.any():
            return x, np.zeros(self.own_rows)
        return x, shared(form, pull, form.cones.kind == NORM)[0]

    @property
    def has_no_slope_to_cancel(self) -> bool:
        """Whether every column is of a precision, so that any multipliers give a bound."""
        return bool(self.maps) and not self.model.is_cancelled.any()

    def adopt(self, model: Model) -> bool:
        """Go on from here in ``model``, if only its costs and right sides differ."""
        if model.form.M is not self.model.form.M or len(model.groups) != len(self.model.groups):
            return False
        if model.objective_factor != self.model.objective_factor:
            return False
        for new, old in zip(model.groups, self.model.groups, strict=True):
            if new.weight != old.weight or not new.problem.has_smooth_part_of(old.problem):
                return False
        self.model = model
        self.b = np.concatenate([model.form.b, np.zeros(len(self.copy_scale))])
        for f, group in zip(self.maps, model.likelihoods, strict=True):
            f.block = replace(f.block, problem=group.problem)
        return True

    def _scale(self) -> None:
        """Put the copies on the likelihoods' scales, and measure each cone's rows on those."""
        model, form, cones = self.model, self.model.form, self.model.form.cones
        M, copies = form.M, len(self.copy_block)
        self.copy_scale = model.columns[:copies].copy()
        for group, f in zip(model.likelihoods, self.maps, strict=True):
            if not f.is_fixed:
                self.copy_scale[group.of_A] *= packed(np.outer(f.y, f.y))
            self.copy_scale[group.of_T] *= np.outer(f.y, f.x).ravel()
        entries = -self.copy_scale, np.arange(copies), np.arange(copies + 1)
        self.K = sparse.vstack([M, sparse.csr_array(entries, (copies, M.shape[1]))], "csr")
        self.Kt, self.b = self.K.T, np.concatenate([form.b, np.zeros(copies)])
        unit = np.concatenate([1 / self.copy_scale, model.unit[copies:]])
        squares = cones.sums(row_sums(M, (M.data * unit[M.indices]) ** 2))
        used_rows = np.maximum(cones.sums(form.lengths > 0), 1)
        self.mean_squares = np.where(squares > 0, squares / used_rows, 1.0)
        self._weigh()

    def _weigh(self) -> None:
        """Set W, with one weight for all the rows of a cone, and factorise KᵀWK."""
        cones = self.model.form.cones
        of_cones = self.kinks / self.mean_squares * np.where(cones.kind == ZERO, EQUALITY, 1.0)
        curvature = 2 * cones.weight / self.model.objective_unit
        of_cones = np.where(cones.kind == SQUARE, curvature, of_cones)
        weights = np.concatenate([of_cones[cones.of_row], self.copy_weight]) * self.rho[self.block]
        self.metric = np.sqrt(weights)  # Residuals are in this, so that they have no unit.
        self.W = weights * self.model.objective_unit
        self.stiffness = self.W[cones.starts]
        self.solve = normal_solver(scaled(self.K, np.sqrt(self.W)), last=self.factor)

    def _prox(self, v: Array) -> Array:
        s, own = np.empty(len(v)), self.own_rows
        s[:own] = self.model.form.cones.prox(v[:own], self.stiffness)
        given, copies = v[own:], s[own:]
        # This is W on the copies over the group's weight, which its map leaves out.
        rho = self.rho * self.model.objective_unit / self.model.objective_factor
        for group, f in zip(self.model.likelihoods, self.maps, strict=True):
            V = f.A if f.is_fixed else symmetric(given[group.of_A], len(f.y))
            A, T = f.prox(V, given[group.of_T].reshape(f.Syx.shape), rho[PRECISIONS], rho[LINKS])
            if not f.is_fixed:
                copies[group.of_A] = packed(A)
            copies[group.of_T] = T.ravel()
        return s

    def rounds(self, goal: float) -> Iterator[float]:
        """Take rounds for ever, and yield the residual of each."""
        for changes in count():
            wait, since, mark = min(FIRST_WAIT * WAIT_GROWTH**changes, LONGEST_WAIT), 0, self.rows
            for residual in self._at_fixed_weights():
                yield self._with_prior(residual, goal)
                since += 1
                if since == SETTLING:
                    mark = self.rows
                elif since >= SETTLING + wait:
                    if self._adapt(mark, residual, goal):
                        break
                    since, mark = SETTLING, self.rows

    def _at_fixed_weights(self) -> Iterator[float]:
        """Extrapolated rounds. One whose residual doubles is dropped, with its history."""
        v: Array = self.rows.s - self.rows.y / self.W
        of_x = self.b - self.K @ self.x
        history = Anderson(len(v), DEPTH, self.metric)
        fallback: _Fallback | None = None
        while True:
            s = self._prox(v)
            y = self.W * (s - v)
            # `solve` adds a small ridge to KᵀWK. Solving for the change keeps it out of the limit.
            self.x = self.x + self.solve(self.Kt @ (self.W * (of_x - s) - y) - self.model.form.c)
            of_x = self.b - self.K @ self.x
            following = v + RELAXATION * (of_x - s)
            residual = history.record(v, following) / RELAXATION
            if fallback is not None and not residual <= 2 * fallback.residual:
                v, history, fallback = fallback.v, Anderson(len(v), DEPTH, self.metric), None
                continue
            self.rows = _Rows(s, y)
            yield residual
            if (guess := history.extrapolate()) is None:
                v, fallback = following, None
            else:
                v, fallback = guess, _Fallback(following, residual)

    def _with_prior(self, residual: float, goal: float) -> float:
        """The residual, raised so that no point is offered while the prior is poorly approximated.

        The prior is a quadratic form to the power β. For β > 1 its tangent stands in for it.
        """
        error = max((f.prior_error() for f in self.maps), default=0.0)
        return residual if error <= goal / 8 else max(residual, np.sqrt(error) / 100, goal)

    def _adapt(self, mark: _Rows, residual: float, goal: float) -> bool:
        """Fit the weights and the scales to the moves since ``mark``. Say whether any changed."""
        rho, kinks = self._balanced(mark), self._kinks()
        has_rescaled = any([f.adapt(residual, goal) for f in self.maps])  # noqa: C419
        is_near = np.abs(np.log2(rho / self.rho)).max() < 1 and (kinks == self.kinks).all()
        if is_near and not has_rescaled:
            return False
        self.rho, self.kinks, before = rho, kinks, self.copy_scale
        if has_rescaled:
            self._scale()
            self.rows.s[self.own_rows :] *= self.copy_scale / before
            self.rows.y[self.own_rows :] *= before / self.copy_scale
        else:
            self._weigh()
        return True

    def _balanced(self, mark: _Rows) -> Array:
        """Each block's ρ, half way in its logarithm to the curvature ``‖Δy‖/‖Δs‖`` that it met."""

        def lengths(move: Array) -> Array:
            return np.sqrt(np.bincount(self.block, (move * self.metric) ** 2, len(self.rho)))

        primal, dual = lengths(self.rows.s - mark.s), lengths((self.rows.y - mark.y) / self.W)
        floor = np.hypot(primal, dual) / 100 + np.finfo(float).tiny  # So ρ moves by 10 at most.
        rho = np.clip(self.rho * np.sqrt((dual + floor) / (primal + floor)), *RHO_RANGE)
        if not self.is_rigid.all():  # An equality keeps up with the stiffest of the rest.
            rho[self.is_rigid] = rho[~self.is_rigid].max()
        return rho

    def _kinks(self) -> Array:
        """A factor on each cone's weight, which follows its curvature.

        At s = 0 a norm or a bound is stiff. Elsewhere one of a single row is flat.
        """
        cones = self.model.form.cones
        off_kink = np.where(cones.size > 1, 1.0, 1 / KINK)
        factors = np.where(cones.lengths(self.rows.s[: self.own_rows]) == 0, KINK, off_kink)
        return np.where((cones.kind == NORM) | (cones.kind == NONNEGATIVE), factors, 1.0)

    def iterate(self, is_early: bool = False) -> Iterator[Iterate[ModelPoint]]:
        """The last round's point with the zeros of its rows, unless it is outside the domain."""
        model, (s, y) = self.model, self.rows
        point = ModelPoint.at(model, cleaned(model.form, self.x, s[: self.own_rows]))
        if point is not None:
            residuals = tuple(f.residual() for f in self.maps)
            prices = Prices(model, y[: self.own_rows].copy(), residuals)
            yield Iterate(point, Hint(prices=prices, is_early=is_early))

    def near_optimum(self, residual: float, goal: float) -> Iterator[Iterate[ModelPoint]]:
        """That point, to be improved if it misses ``goal``. A sparser one may come before it."""
        s, metric = self.rows.s[: self.own_rows], self.metric[: self.own_rows]
        sizes = self.model.form.cones.lengths(s * metric) / max(residual, ROUNDING_FLOOR)
        for point, hint in self.iterate():
            hint = replace(hint, can_improve=True)
            if (sparser := pruned(point, s, sizes, goal)) is not point:
                yield Iterate(sparser, hint)
            yield Iterate(point, hint)
