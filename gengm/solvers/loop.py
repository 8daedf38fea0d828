"""From a solver's iterates to a `Solution`. Only this module declares convergence."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from gengm._support.threads import one_thread
from gengm._support.types import Array
from gengm.certificate.answer import Answer
from gengm.certificate.bound import NO_HINT, Certificate, certify_point, estimate
from gengm.certificate.witness import Hint, Witness
from gengm.compiled.model import Model
from gengm.posed import Point, Posed
from gengm.posed.existence import require_bounded_along
from gengm.solvers.guess import Best, Guess
from gengm.solvers.iterate import Iterate
from gengm.solvers.run import Run
from gengm.solvers.solution import Progress, Solution

# A solver has stalled after this many iterates that improve neither the objective nor the gap.
PATIENCE = 8


# A route is one way to go on from a point. The next is taken when it stalls.
Route = Callable[[Point, Run], Iterable[Iterate]]


def until_near(
    iterates: Iterable[Iterate], goal: float
) -> Iterator[tuple[Iterate, Certificate | None]]:
    """Estimate the gaps of all but early iterates, until one meets ``goal`` or they stall."""
    objective = gap = np.inf
    idle = 0
    for iterate in iterates:
        if iterate.hint.is_early:
            if iterate.point.problem.rows.moments:
                require_bounded_along(iterate.point)
            yield iterate, None
            continue
        rough = certify_point(*iterate, np.inf) if iterate.hint.is_final else estimate(*iterate)
        if rough.gap == np.inf:
            require_bounded_along(iterate.point)
        yield iterate, rough
        better = rough.gap < 0.99 * gap or rough.objective < objective - iterate.point.noise
        idle = 0 if better else idle + 1
        if rough.gap <= goal or idle == PATIENCE:
            return
        objective, gap = min(objective, rough.objective), min(gap, rough.gap)


@dataclass
class _Record:
    """The best point and the best dual point of a solve, and its history."""

    run: Run
    point: Point
    hint: Hint = NO_HINT
    bound: float = -np.inf
    certificate: Certificate | None = None
    settled: bool = False
    history: list[Progress] = field(default_factory=list)

    def follow(self, iterates: Iterable[Iterate], goal: float) -> bool:
        """Go through ``iterates``, and say whether one was proved to meet ``goal``."""
        previous, tol = None, self.run.iterate_tol
        for (point, hint), rough in until_near(iterates, -np.inf):
            self.history.append(
                Progress(self.run.seconds, point.objective, rough.gap if rough else 0.0)
            )
            self.run.gap = rough.gap if rough else np.inf
            if rough and rough.gap <= goal and not tol:
                certificate = rough if hint.is_final else certify_point(point, hint, goal)
                if certificate.gap <= goal:
                    self.point, self.certificate = point, certificate
                    return True
            if (
                not rough
                or len(self.history) == 1
                or point.objective < self.point.objective
                or point.objective < self.point.objective + point.noise
            ):
                self.point = point
            if rough and rough.lower_bound > self.bound:
                dual, self.bound = rough.dual, rough.lower_bound
                parts = dual.parts * (len(dual.parts) > 1)
                self.hint = Hint(dual.residual, parts, dual.U, is_final=bool(parts))
            if tol and previous is not None and _settled(previous, point, tol):
                self.settled = True
                break
            previous = point
        return False


@one_thread()
def conclude(
    start: Point, routes: Iterable[Route], run: Run, solver: str
) -> tuple[Solution, Point]:
    """Take ``routes`` in turn until one reaches the tolerance. Short of it, keep the best point."""
    problem, record = start.problem, _Record(run, start)
    goal, enough = run.goal(problem), run.enough(problem)
    for route in routes:
        if not record.follow(route(record.point, run), goal):
            record.certificate = certify_point(record.point, record.hint, goal)
        assert record.certificate is not None, "either branch proves something"
        if record.certificate.gap <= enough or record.settled or run.is_spent:
            break
    point, certificate = record.point, record.certificate or certify_point(start)
    # An estimate is no proof, but every gap is at most the distance to the final bound.
    history = [
        Progress(t, value, max(gap, value - certificate.lower_bound))
        for t, value, gap in record.history[:-1]
    ]
    history.append(Progress(run.seconds, certificate.objective, certificate.gap))
    advice = None if certificate.gap <= enough else _advice(record, certificate, solver)
    return replace(
        describe(problem, point, certificate, solver, history, advice), tolerance=enough
    ), point


@one_thread()
def conclude_model(
    model: Model,
    routes: Iterable[Iterable[Guess]],
    run: Run,
    solver: str,
    is_auxiliary: bool = False,
) -> tuple[Answer, list[Progress], str | None]:
    """`conclude` for a compiled model: the answer, its history, and why it failed if it did."""
    goal, enough, history = run.goal(model), run.enough(model), []
    best = Best(model, goal, is_auxiliary)
    for guesses in routes:
        for guess in guesses:
            run.gap = best.offer(guess)
            history.append(Progress(run.seconds, best.answer.objective, best.answer.gap))
            if best.answer.gap <= goal:
                break
        guesses.close() if hasattr(guesses, "close") else None
        best.settle()
        if best.answer.gap <= enough * (run.content or run.tol) / run.tol or run.is_spent:
            break
    history[-1:] = [Progress(run.seconds, best.answer.objective, best.answer.gap)]
    return (
        best.answer,
        history,
        None if best.answer.gap <= enough else _model_advice(best.answer, run, solver),
    )


def _model_advice(answer: Answer, run: Run, solver: str) -> str:
    other = "'clarabel'" if solver in ("auto", "proximal") else "'auto'"
    if run.is_spent:
        return (
            f"Raise {'time_limit' if run.seconds_left <= 0 else 'max_iter'} or try solver={other}."
        )
    if answer.objective == np.inf:
        return (
            "No point was found that meets the constraints, and no proof that none does, so the "
            "model is undecided. Check that they can hold together with room to spare, and that "
            "they suit the columns' units."
        )
    if answer.bound is None:
        return (
            "No lower bound could be proved: the multipliers of the model's own terms have no room "
            "inside their cones. That happens when the model has no minimum or barely has one, as "
            "when a penalty is negligible in some columns' units."
        )
    return "It could make no more progress. Raise tol, or try larger penalties."


def describe(
    problem: Posed,
    point: Point,
    certificate: Certificate | None,
    solver: str,
    history: Iterable[Progress],
    failure: str | None,
) -> Solution:
    """The `Solution` at ``point``; ``failure`` says why it missed the tolerance, if it did."""
    used = point.T.any(axis=0)
    return Solution(
        problem=problem,
        precision=point.A.copy(),
        linked=point.block.columns[used],
        compact_links=point.T.compress(used, axis=1) + 0.0,
        objective=(certificate or point).objective,
        lower_bound=-np.inf if certificate is None else certificate.lower_bound,
        effective_eta=point.residual.w,
        solver=solver,
        history=tuple(history),
        failure=failure,
        witness=None if certificate is None else Witness.of(certificate.dual),
    )


def precisely(route: Route) -> Route:
    """``route`` on the user's own rows, for when their compressed form has lost too many digits."""

    def again(point: Point, run: Run) -> Iterable[Iterate]:
        problem = point.problem
        return route(point.under(problem.posed(problem.rows.precise)), run)

    return again


def _settled(before: Point, after: Point, tol: float) -> bool:
    """The paper's rule: neither matrix moved by more than ``tol``, relative to its norm."""

    def still(old: Array, new: Array) -> bool:
        return bool(np.linalg.norm(new - old, 2) <= tol * np.maximum(1, np.linalg.norm(old, 2)))

    if not still(before.A, after.A):
        return False
    return not before.problem.p or still(before.full_links(), after.full_links())


def _advice(record: _Record, certificate: Certificate, solver: str) -> str:
    run, point = record.run, record.point
    if record.settled:
        return "The iterates stopped moving, which proves nothing. Leave iterate_tol unset."
    other = "'newton'" if solver == "auto" else "'auto'"
    if run.seconds_left <= 0:
        return f"Raise time_limit or try solver={other}."
    rough = estimate(point, replace(record.hint, is_final=False)).gap
    if certificate.gap == np.inf and rough < np.inf and point.problem.links.unpenalised is not None:
        return (
            "The unpenalised predictors are collinear to within rounding, yet not exactly, so the "
            "true optimum fits that rounding. Drop the redundant ones."
        )
    rounding = max(certificate.gap - rough, point.noise)
    if rounding * 10 > run.enough(point.problem) and rough < 1e3 * rounding:
        return (
            f"Rounding alone allows about {rounding:.0e} here. That grows with collinear columns, "
            "large means and a huge eta. Centre the columns, raise tol or lam, or lower eta."
        )
    if run.steps >= run.max_iter:
        return f"Raise max_iter or try solver={other}."
    if not point.problem.links.is_entrywise:
        return "It could make no more progress. Raise tol, or try larger penalties."
    return f"It could make no more progress. Try solver={other} or larger penalties."
