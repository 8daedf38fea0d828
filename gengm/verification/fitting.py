"""Find the factors under which a candidate is the optimum.

The optimum is a function of the factors, and Gauss and Newton's method moves it towards the
candidate. Its Jacobian comes from one solve for each factor, and Broyden's rule updates it. Each
step takes the simplest factors that do about as well as the best: first those of the posed model,
and then ones such as 2 and n. This search only proposes. A verdict decides.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.linalg import solve_triangular

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.compiled.compilation import Joint, problems_of
from gengm.compiled.model import ModelPoint, Values, keyed
from gengm.numerics.cones import packed
from gengm.numerics.linalg import cholesky
from gengm.posed import Posed
from gengm.posed.existence import require_optimum
from gengm.solvers.job import Job, WarmStart
from gengm.solvers.loop import conclude
from gengm.solvers.methods import automatic
from gengm.solvers.run import Run
from gengm.solvers.targets import Compiled
from gengm.verification.factors import penalties_of, plain_factors, rows_of, weighings
from gengm.verification.knobs import Factors, Family

JACOBIANS, MAX_STEPS = 5, 10  # The most fresh Jacobians, and the most steps with each.
MAX_ITER = 100  # Of each solve.
NEARER = 300  # At a distance this many times shorter, the factors are known to about three digits.
SOLVED_TO = 0.005  # The error of a solve, as a share of the distance that is left.
TOLERANCES = 1e-9, 1e-5
# In a compiled model with links the gap falls only as fast as the distance, so this is ample.
FIRST_ORDER_TOL = 1e-6
PROBE, WIDE_PROBE = 0.1, -0.5  # The move of one factor that gives its column of the Jacobian.
DAMPING = 0.05  # A step of unit length must gain this share of the distance.
LARGE = 100  # It stands for the factor n, where that is not known.
LONGEST = 1.5  # The longest step in the logarithm of a factor.
LEAST_SHARE = 0.05  # In one step, a factor falls to no less than this share of itself.
# Simple factors are taken if they lose only this share of what the best ones leave and of what they
# gain, or if they leave only this share of the present distance.
AS_GOOD, NEAR = 0.3, 0.15
RUNAWAY = 1e20  # So long a move means that the model has no optimum under those factors.
PROGRESS = 0.9  # A step has failed unless the distance falls to this share.


@dataclass(frozen=True, eq=False)
class Ruler:
    """Measures from a ``candidate``, so that half a squared distance is about an excess.

    Without a likelihood to give that measure, each array is taken relative to its own size.
    """

    target: Posed | Joint
    candidate: Values
    roots: list[Array]  # The Cholesky factor of each precision, or none.

    @classmethod
    def of(cls, target: Posed | Joint, candidate: Values) -> "Ruler | None":
        """``None`` if the candidate is outside the domain of a likelihood."""
        has_likelihood = target.added is None or target.added.weight > 0
        count = len(problems_of(target)) if has_likelihood else 0
        roots = [cholesky(candidate["A", k]) for k in range(count)]
        found = [root for root in roots if root is not None]
        return cls(target, candidate, found) if len(found) == count else None

    def move_to(self, values: Values) -> Array:
        """The vector from the candidate to these ``values``."""
        parts = []
        for k, (problem, root) in enumerate(
            zip(problems_of(self.target), self.roots, strict=False)
        ):
            A = values["A", k]
            half = solve_triangular(root, A - self.candidate["A", k], lower=True)
            parts.append(packed(solve_triangular(root, half.T, lower=True)))
            if problem.p:  # Collinear predictors leave the links open, but not the fitted values.
                theirs = np.linalg.solve(self.candidate["A", k], self.candidate["T", k])
                change = root.T @ (np.linalg.solve(A, values["T", k]) - theirs)
                parts.append(problem.data.X @ change.T * np.sqrt(2 / problem.data.n))
        if not self.roots:
            for key, theirs in self.candidate.items():
                move = (values[key] - theirs) / (np.abs(theirs).max(initial=0.0) or 1.0)
                parts += [move.real, move.imag] if np.iscomplexobj(move) else [move]
        return np.concatenate([part.ravel() for part in parts])


def roughly(target: Posed | Joint, start: Values, tol: float, warm: WarmStart) -> Values | None:
    """The optimum of ``target`` by its fastest method and with no upper end, if it has one."""
    with suppress(Refusal):
        job = Job.of(target, Run(tol, MAX_ITER), warm)
        if isinstance(job.target, Compiled):
            job.target.is_auxiliary = True
            if any(group.problem.p for group in job.target.model.likelihoods):
                job.run.tol = max(tol, FIRST_ORDER_TOL)
        elif isinstance(target, Posed) and target.rows.moments is not None:
            require_optimum(target)
        first = replace(next(automatic(job.target)), share=1.0)
        point = conclude(job, [first], job.target.start(start)).proof.point
        if isinstance(point, ModelPoint):
            return point.model.values(point.x)
        return keyed(point.matrices())
    return None


@dataclass(eq=False)
class Search:
    """The search from the optimum ``values`` of the posed model.

    It works in positions: a factor below 1 is its position plus 1, and a larger one its
    exponential. So zero is within reach, and so is a factor of thousands.
    """

    family: Family
    ruler: Ruler
    values: Values
    warm: WarmStart = field(default_factory=WarmStart)
    unit_of_diagonal: float = field(init=False)

    def __post_init__(self) -> None:
        self.unit_of_diagonal = self.family.unit_of_diagonal(self.values)

    def factors(self, tol: float) -> tuple[Factors, float]:
        """Those whose optimum came nearest, and its distance. An excess below ``tol`` ends it."""
        at = self._positions({knob: knob.usual for knob in self.family.knobs})
        move = self.ruler.move_to(self.values)
        first = distance = float(np.linalg.norm(move))
        for guess, share in self._leaps():
            moved = self._move_at(self._factors(at) | guess, distance)
            if moved is not None and np.linalg.norm(moved) < share * distance:
                at, move = self._positions(self._factors(at) | guess), moved
                distance = float(np.linalg.norm(move))
        jacobian: Array = np.zeros((len(move), len(at)))
        is_stuck = False
        for _ in range(JACOBIANS):
            if distance**2 <= tol / 10 or distance <= first / NEARER:
                break
            # A kink may hide the way, and a wide probe reaches past it.
            self._measure(jacobian, at, move, WIDE_PROBE if is_stuck else PROBE)
            before = distance
            for _ in range(MAX_STEPS):
                if distance**2 <= tol / 10 or (found := self._step(at, move, jacobian)) is None:
                    break
                at, move = found
                distance = float(np.linalg.norm(move))
            if is_stuck and distance == before:
                break
            is_stuck = distance == before
        if distance < first / 10:
            at, distance = self._simplified(at, move, jacobian, max(2 * distance, np.sqrt(tol / 2)))
        return self._factors(at), distance

    def _leaps(self) -> list[tuple[Factors, float]]:
        """Guesses that no slope leads to, each with the share of the distance that it may leave."""
        leaps = [(guess, 1.0) for guess in weighings(self.family)]
        pairs = ((own, self.values.get(key, own)) for key, own in self.ruler.candidate.items())
        if sum(np.count_nonzero(theirs) - np.count_nonzero(ours) for theirs, ours in pairs) < 0:
            large = float(rows_of(self.family) or LARGE)
            leaps += [({knob: large}, NEAR) for knob in penalties_of(self.family)]
        return leaps

    def _simplified(
        self, at: Array, move: Array, jacobian: Array, allowed: float
    ) -> tuple[Array, float]:
        """The plainest positions within the ``allowed`` distance, and their own distance.

        The last digits may only fit the candidate's error, and a term may have become idle.
        """
        distance = float(np.linalg.norm(move))

        def take(option: Array) -> None:
            nonlocal at, distance
            moved = self._move_at(self._factors(option), allowed) if (option != at).any() else None
            if moved is not None and np.linalg.norm(moved) <= allowed:
                at, distance = option, float(np.linalg.norm(moved))

        take(self._proposal(at, move, jacobian, allowed))
        kinds = np.array([knob.kind for knob in self.family.knobs])
        take(np.where(kinds == "group", 0.0, at))
        for k in np.flatnonzero(np.isin(kinds, ("setting", "term"))):
            take(np.where(np.arange(len(at)) == k, 0.0, at))
        return at, distance

    def _step(self, at: Array, move: Array, jacobian: Array) -> tuple[Array, Array] | None:
        """Better positions and their move, if there are any. This updates the ``jacobian``."""
        distance = float(np.linalg.norm(move))
        for near in NEAR * distance, 0.0:
            proposal = self._proposal(at, move, jacobian, near)
            step = proposal - at
            if np.linalg.norm(move + jacobian @ step) > PROGRESS * distance:
                continue
            if (moved := self._move_at(self._factors(proposal), distance)) is None:
                return None
            jacobian += np.outer(moved - move - jacobian @ step, step / (step @ step))
            if np.linalg.norm(moved) <= PROGRESS * distance:
                return proposal, moved
        return None

    def stays(self, factors: Factors, change: Factors, distance: float) -> bool:
        """Whether a ``change`` to ``factors`` moves the optimum by next to none of ``distance``."""
        moves = [self._move_at(own, distance) for own in (factors, factors | change)]
        if moves[0] is None or moves[1] is None:
            return False
        return bool(np.linalg.norm(moves[1] - moves[0]) <= SOLVED_TO * distance)

    def _move_at(self, factors: Factors, distance: float) -> Array | None:
        """The move to the optimum under ``factors``, to well within this ``distance``."""
        tol = float(np.clip((SOLVED_TO * distance) ** 2, *TOLERANCES))
        warm = WarmStart() if self.family.is_closed_form else self.warm
        if (values := roughly(self.family.at(factors), self.values, tol, warm)) is None:
            return None
        with suppress(np.linalg.LinAlgError):  # A precision that runs away can become singular.
            move = self.ruler.move_to(values)
            if np.abs(move).max(initial=0.0) < RUNAWAY:
                self.values = values
                return move
        warm.forget()
        return None

    def _measure(self, jacobian: Array, at: Array, move: Array, of_penalties: float) -> None:
        """Fill the ``jacobian`` afresh. A penalty that leaves nothing is lowered until it acts."""
        distance = float(np.linalg.norm(move))
        jacobian.fill(0.0)
        for k in reversed(range(len(at))):  # Terms come first, since they keep the solver's state.
            is_penalty = self.family.knobs[k].kind in ("setting", "term")
            probes = [of_penalties if is_penalty and at[k] > -1 - of_penalties else PROBE]
            for probe in [*probes, -0.9, -0.99] if is_penalty and not at[k] else probes:
                there = at + probe * np.eye(len(at))[k]
                moved = self._move_at(self._factors(there), min(distance, PROBE))
                if moved is not None and np.linalg.norm(moved - move) > SOLVED_TO * PROBE:
                    jacobian[:, k] = (moved - move) / probe
                    break

    def _proposal(self, at: Array, move: Array, jacobian: Array, near: float) -> Array:
        """The simplest positions that the linear model finds ``near``, or as good as the best."""
        triangle = np.asarray(np.linalg.qr(np.column_stack([jacobian, move]), mode="r"))
        slopes, rest = triangle[:, :-1], triangle[:, -1]
        damping = (DAMPING * np.linalg.norm(move)) ** 2

        def best(fixed: dict[int, float]) -> tuple[Array, float]:
            step, free = np.zeros(len(at)), np.setdiff1d(range(len(at)), list(fixed))
            step[list(fixed)] = [value - at[k] for k, value in fixed.items()]
            normal = slopes[:, free].T @ slopes[:, free] + damping * np.eye(len(free))
            step[free] = np.linalg.lstsq(normal, -slopes[:, free].T @ (rest + slopes @ step))[0]
            return at + step, float(np.linalg.norm(rest + slopes @ step))

        fixed = dict[int, float]()
        found, least = best(fixed)
        allowed = max(least + AS_GOOD * min(least, np.linalg.norm(move) - least), near)
        for guess in self._guesses():
            if fixed.keys().isdisjoint(guess) and (option := best(fixed | guess))[1] <= allowed:
                fixed, found = fixed | guess, option[0]
        found[list(fixed)] = list(fixed.values())
        return self._within_reach(at, found, fixed.keys())

    def _guesses(self) -> list[dict[int, float]]:
        knobs = self.family.knobs
        return [
            {knobs.index(knob): self._position(knobs.index(knob), v) for knob, v in guess.items()}
            for guess in plain_factors(self.family)
        ]

    def _within_reach(self, at: Array, wanted: Array, exact: Iterable[int]) -> Array:
        """``wanted``, with the steps cut short where the linear model would be far off."""
        found = np.clip(wanted, at - LONGEST, at + LONGEST)
        for k, knob in enumerate(self.family.knobs):
            if knob.kind == "diagonal":
                found[k] = max(found[k], 0.0) if self.family.is_closed_form else found[k]
            elif k not in exact or knob.kind in ("group", "fit"):
                found[k] = max(found[k], self._position(k, LEAST_SHARE * self._factor(k, at[k])))
        return found

    def _positions(self, factors: Factors) -> Array:
        return np.array(
            [self._position(k, factors[knob]) for k, knob in enumerate(self.family.knobs)]
        )

    def _factors(self, at: Array) -> Factors:
        knobs = enumerate(self.family.knobs)
        return self.family.at_same_mean({knob: self._factor(k, at[k]) for k, knob in knobs})

    def _position(self, k: int, factor: float) -> float:
        if self.family.knobs[k].kind == "diagonal":
            return factor / self.unit_of_diagonal
        return float(np.log(factor)) if factor > 1 else factor - 1

    def _factor(self, k: int, position: float) -> float:
        if self.family.knobs[k].kind == "diagonal":
            return float(position * self.unit_of_diagonal)
        return float(np.exp(position) if position > 0 else position + 1)
