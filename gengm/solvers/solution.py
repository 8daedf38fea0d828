"""`Solution`: an estimate with its proof and what follows from it."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from gengm._support.markup import MOST_SHOWN, ends_of_proof, facts_in_html
from gengm._support.types import Array, Indices, Mask
from gengm.certificate.bound import certify_point
from gengm.certificate.duality import Multipliers, conditions
from gengm.certificate.enclosure import Enclosed, of_answer, of_certificate
from gengm.certificate.of_model import OfModel
from gengm.certificate.proof import Proof, is_built_in, of_built_in, of_compiled, with_room
from gengm.certificate.result import Certificate
from gengm.certificate.witness import NO_HINT, Prices, Witness
from gengm.compiled.compilation import Joint, Program, problems_of, sign_of
from gengm.compiled.model import Matrices, Values, keyed
from gengm.data.links import link_table
from gengm.numerics.linalg import partial_correlations
from gengm.posed import Block, Point, Posed
from gengm.solvers.correlations import link_correlations
from gengm.solvers.dispatch import has_multipliers, with_multipliers
from gengm.solvers.enclosure import Enclosure
from gengm.solvers.loop import AT_LIMIT, Outcome, Progress
from gengm.solvers.parts import counted, is_named
from gengm.solvers.run import BackendReport

if TYPE_CHECKING:
    import pandas as pd


class Result:
    """What the solution of one problem and that of several groups have in common."""

    problem: Any
    objective: float
    lower_bound: float
    solver: str
    history: tuple[Progress, ...]
    failure: str | None
    answer: OfModel | None
    tolerance: float
    route: tuple[str, ...]
    precision: Any
    direct_links: Any

    @property
    def matrices(self) -> list[Matrices]:
        """The precision and the links of each group."""
        if isinstance(self.problem, Joint):
            return list(zip(self.precision, self.direct_links, strict=True))
        return [(self.precision, self.direct_links)]

    @property
    def values(self) -> Values:
        """The estimate, as the values of a compiled model's unknowns."""
        return keyed(self.matrices)

    @property
    def prices(self) -> Prices | None:
        """The multipliers that the solver of a compiled model ended with."""
        return None if self.answer is None else self.answer.hint.prices

    @property
    def upper_bound(self) -> float:
        """The optimum is at most this. For a minimum, that is the objective."""
        return self.objective

    @property
    def gap(self) -> float:
        """A proved bound on the distance of the objective from the optimum."""
        return max(self.upper_bound - self.lower_bound, 0.0)

    @property
    def converged(self) -> bool:
        """Whether the certificate proved the tolerance."""
        return self.failure is None

    @property
    def was_stopped(self) -> bool:
        """Whether it missed the tolerance because ``max_iter`` or ``time_limit`` ended it."""
        return self.failure is not None and self.failure.startswith(AT_LIMIT)

    @property
    def certified(self) -> bool:
        """Whether a feasible point and a lower bound were found, so that the gap is finite."""
        return self.gap < np.inf

    @property
    def seconds(self) -> float:
        """How long the solve took."""
        return self.history[-1].seconds

    def warn_if_failed(self) -> None:
        """Issue a `ConvergenceWarning` with the gap and what to try, if there is a `failure`."""
        if self.failure is not None:
            from gengm._support.convergence import ConvergenceWarning

            where = f"at a gap of {self.gap:.2e}" if self.certified else "with no proof"
            message = f"{self.solver} stopped {where} on {self.problem!r}."
            warnings.warn(f"{message} {self.failure}", ConvergenceWarning, stacklevel=3)

    @cached_property
    def parts(self) -> dict[str, Array]:
        """Your own CVXPY variables by name, with exact zeros and an exact rank."""
        return {} if self.answer is None else self.answer.point.parts()

    def proof(self) -> Proof:
        """The problem, the point and the witness, to save and to check without this package."""
        answer = with_room(self.in_model(), self.tolerance)
        if self.converged and answer.gap > self.tolerance:  # A sharper bound leaves more room.
            sharper = with_room(self._solved_on(), self.tolerance)
            answer = min(answer, sharper, key=lambda option: option.gap)
        return of_compiled(answer, sign_of(self.problem))

    def in_model(self) -> OfModel:
        """The certificate in the compiled model, with that model's own multipliers."""
        if self.answer is not None and has_multipliers(self.answer):
            return self.answer
        return self._solved_on()

    def _solved_on(self) -> OfModel:
        return with_multipliers(self.problem.current(), self.values, self.gap, self.tolerance)

    def limits(self, thorough: bool = True) -> Enclosed:
        """What `enclosure` labels. Unless it is ``thorough``, a part may get wider limits."""
        return of_answer(self.in_model(), thorough)

    def enclosure(self) -> Enclosure:
        """Limits on each entry of Ωyy, of Ωyx and of your own variables, that hold every minimiser.

        Their width is about the root of the gap, so solve to a small ``tol`` for narrow ones.
        """
        return Enclosure.of(
            problems_of(self.problem), self.limits(), isinstance(self.problem, Joint)
        )

    def _of_parts(self) -> list[str]:
        """The counts of each variable that the user has named."""
        return [f"{name}: {counted(part)}" for name, part in self.parts.items() if is_named(name)]

    def _state(self) -> str:
        if not self.certified:
            return "not certified"
        state = "converged" if self.converged else "not converged"
        return f"{state}: proved within {self.gap:.1e} of the optimum"


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Result):
    """An estimate, and a proof of how close it is to the optimum.

    Attributes
    ----------
    problem : Problem
    precision : array of shape (q, q)
        Ωyy, the precision of the responses given the predictors.
    linked : array of k positions
        The predictors that have a link.
    compact_links : array of shape (q, k)
        Ωyx on those; `direct_links` and `sparse_links` are the whole.
    objective, lower_bound : float
        The optimum lies between the two.
    effective_eta : float
        The η that gives this solution at β = 1.
    solver : str
        The solver that was asked for.
    route : tuple of str
        The methods that ran, in order.
    history : tuple of (seconds, objective, gap)
        One entry for each iterate. ``pandas.DataFrame(history)`` makes it a table.
    failure : str or None
        Why the tolerance was missed, and what to try.
    witness : Witness or None
        The dual point behind ``lower_bound``. `dual` and `proof` give it in usable forms.
    backend : BackendReport or None
        After a `Formulation` is solved, what its solver says of itself.
    answer : Certificate or None
        The compiled model's whole point and bound, where the certificate has no closed form.
    """

    problem: Any
    precision: Array
    linked: Indices
    compact_links: Array
    objective: float
    lower_bound: float
    effective_eta: float
    solver: str
    history: tuple[Progress, ...]
    failure: str | None
    witness: Witness | None
    backend: BackendReport | None = None
    answer: OfModel | None = None
    tolerance: float = np.inf
    route: tuple[str, ...] = ()

    @property
    def direct_links(self) -> Array:
        """Ωyx with exact zeros, shape (q, p)."""
        links = np.zeros((self.problem.q, self.problem.p))
        links[:, self.linked] = self.compact_links
        return links

    @cached_property
    def sparse_links(self) -> Any:
        """Ωyx as a sparse matrix of shape (q, p)."""
        rows, at = self.compact_links.nonzero()
        entries = self.compact_links[rows, at], (rows, self.linked[at])
        return sparse.csr_array(entries, shape=(self.problem.q, self.problem.p))

    @property
    def n_links(self) -> int:
        """The number of nonzero direct links."""
        return int(np.count_nonzero(self.compact_links))

    @cached_property
    def covariance(self) -> Array:
        """The residual covariance ``R = Ωyy⁻¹``, shape (q, q)."""
        R = np.linalg.inv(self.precision)
        return (R + R.T) / 2

    @property
    def coefficients(self) -> Array:
        """``B = −ΩyxᵀR``, shape (p, q), so that ``X @ B`` predicts ``Y``."""
        return 0.0 - self.sparse_links.T @ self.covariance

    @property
    def response_partial_correlations(self) -> Array:
        """Between two responses, given the others and the predictors, shape (q, q)."""
        return np.eye(self.problem.q) + partial_correlations(self.precision)

    @cached_property
    def partial_correlations(self) -> Array:
        """Between a response and a predictor, shape (q, p).

        Each is taken given the other responses and this response's other linked predictors. With
        no penalty, it is the usual partial correlation of the sample.
        """
        return link_correlations(self.point())

    @cached_property
    def proved_zero(self) -> Mask:
        """Where the direct links are zero in every minimiser, shape (q, p)."""
        return self.certificate().proved_zero

    @cached_property
    def dual(self) -> Multipliers:
        """The multipliers Z, U and w in the data's units, and the optimum's derivatives."""
        return Multipliers.of(self.point(), self.witness)

    def kkt(self) -> "pd.DataFrame":
        """Every optimality condition, by name, with its multiplier and its violation."""
        multipliers = None if self.witness is None else (self.dual.U, -self.dual.slope)
        return conditions(self.point(), multipliers)

    def proof(self) -> Proof:
        """The problem, the point and the witness, to save and to check without this package."""
        if is_built_in(self.problem):
            return of_built_in(self.point(), self.certificate())
        return super().proof()

    def limits(self, thorough: bool = True) -> Enclosed:
        """What `enclosure` labels."""
        if self.answer is None:
            return of_certificate(self.certificate())
        return super().limits(thorough)

    def point(self) -> Point:
        """The estimate as solvers and certificates take it."""
        block, T = Block.of(self.problem.current(), self.linked), self.compact_links
        point = Point.at(block, self.precision, T) or Point.at(block, self.precision, T, np.inf)
        assert point is not None, "the precision of a solution is positive definite"
        return point

    def certificate(self) -> Certificate[Any]:
        """The certificate again, from the witness."""
        if self.answer is not None:
            return self.answer
        point = self.point()
        hint = NO_HINT if self.witness is None else self.witness.hint(point.problem)
        return certify_point(point, hint, 2 * self.gap)

    def links(self) -> "pd.DataFrame":
        """The nonzero direct links by name, strongest partial correlation first."""
        names = self.problem.predictor_names, self.problem.response_names
        return link_table(self.direct_links, self.partial_correlations, self.coefficients, *names)

    def _repr_html_(self) -> str:
        state = "converged" if self.converged else "not converged"
        facts = {
            **ends_of_proof(self.objective, self.lower_bound, self.gap),
            "Links": f"{self.n_links} of {self.problem.q}×{self.problem.p}",
            "Parts": "; ".join(self._of_parts()),
            "Solver": f"{self.solver}, {self.seconds:.3g} s",
            "Why it stopped": self.failure,
        }
        links = self.links().head(MOST_SHOWN) if self.n_links else ()
        title = f"Solution: {state if self.certified else 'not certified'}"
        return facts_in_html(title, facts, "The strongest links:", links)

    def __repr__(self) -> str:
        q, p, edges = self.problem.q, self.problem.p, np.count_nonzero(np.triu(self.precision, 1))
        found = f"{self.n_links} of {q}×{p} links" if p else f"{edges} edges among {q} columns"
        parts = self._of_parts()
        if parts and not p:  # Which of them is the graph, only the user knows.
            found = f"precision: {counted(self.precision)}"
        said = [self._state(), f"objective {self.objective:.10g}", found, *parts]
        return f"Solution({'; '.join(said)}; {self.solver}, {self.seconds:.3g} s)"


@dataclass(frozen=True, eq=False, repr=False)
class JointSolution(Result):
    """The solution of a formulation of several groups. Its proof is of the whole.

    Attributes
    ----------
    precision, direct_links : lists of arrays
        Ωyy and Ωyx of each group.
    objective, lower_bound, solver, route, history, failure, backend
        As in a `Solution`.
    """

    problem: Joint
    precision: list[Array]
    direct_links: list[Array]
    objective: float
    lower_bound: float
    solver: str
    history: tuple[Progress, ...]
    failure: str | None
    answer: OfModel
    tolerance: float
    route: tuple[str, ...]
    backend: BackendReport | None = None

    @property
    def covariance(self) -> list[Array]:
        """Each group's residual covariance."""
        return [(R + R.T) / 2 for R in map(np.linalg.inv, self.precision)]

    @property
    def coefficients(self) -> list[Array]:
        """Each group's B, shape (p, q)."""
        return [0.0 - T.T @ R for T, R in zip(self.direct_links, self.covariance, strict=True)]

    def __repr__(self) -> str:
        groups = f"{len(self.precision)} groups"
        said = [self._state(), f"objective {self.objective:.10g}", groups, *self._of_parts()]
        return f"JointSolution({'; '.join(said)}; {self.solver}, {self.seconds:.3g} s)"


@dataclass(frozen=True, eq=False, repr=False)
class ProgramSolution(Result):
    """The solution of a plain CVXPY program.

    Attributes
    ----------
    objective : float
        The program's own objective, whether that is minimised or maximised.
    lower_bound, upper_bound : float
        The optimum lies between the two, and ``objective`` is one of them.
    solver, route, history, failure, backend
        As in a `Solution`.
    """

    problem: Program
    objective: float
    lower_bound: float
    solver: str
    history: tuple[Progress, ...]
    failure: str | None
    answer: OfModel
    tolerance: float
    route: tuple[str, ...]
    backend: BackendReport | None = None

    @property
    def upper_bound(self) -> float:
        """See `lower_bound`."""
        return self.objective if self.problem.sign > 0 else -self.answer.lower_bound

    @property
    def matrices(self) -> list[Matrices]:
        """A program has no groups."""
        return []

    @property
    def values(self) -> Values:
        """The value of each of its variables."""
        model = self.answer.point.model
        values = model.values(self.answer.point.x)
        return {unknown.key: values[unknown.key] for unknown, _ in model.parts.values()}

    def __repr__(self) -> str:
        said = [self._state(), f"objective {self.objective:.10g}", *self._of_parts()]
        return f"Solution({'; '.join(said)}; {self.solver}, {self.seconds:.3g} s)"


def solution_of(problem: Posed | Joint, outcome: Outcome, solver: str) -> Any:
    """The `Solution` or the `JointSolution` that ``outcome`` is for ``problem``."""
    proof, point = outcome.proof, outcome.proof.point
    common: dict[str, Any] = {
        "objective": proof.objective,
        "lower_bound": proof.lower_bound,
        "solver": solver,
        "route": outcome.route,
        "history": outcome.history,
        "failure": outcome.failure,
        "tolerance": outcome.tolerance,
    }
    if isinstance(problem, Program):
        if problem.sign < 0:
            history = tuple(step._replace(objective=-step.objective) for step in outcome.history)
            common |= {"objective": -proof.objective, "lower_bound": -proof.objective}
            common["history"] = history
        return ProgramSolution(problem, answer=proof, **common)
    if isinstance(problem, Joint):
        precisions, links = map(list, zip(*point.matrices(), strict=True))
        return JointSolution(problem, precisions, links, answer=proof, **common)
    if isinstance(point, Point):
        witness = None if proof.dual is None else Witness.of(proof.dual)
    else:  # Its problem keeps the model, and so the values that its parameters had.
        problem, bound, common["answer"] = problem.posed(), proof.hint.bound, proof
        problem.compiled, ((A, T),) = point.model, point.matrices()
        has_likelihood = point.model.shown[0].weight > 0  # If so, it is the last.
        witness = bound.witnesses[-1] if bound and has_likelihood else Witness.none(problem.q)
        point = point.points[-1] if has_likelihood else Point.of(problem, A, T, 0.0)
        if point is None:  # With no likelihood, the precision need not be positive definite.
            linked = np.flatnonzero(T.any(axis=0))
            return Solution(
                problem, A, linked, T[:, linked], effective_eta=0.0, witness=witness, **common
            )
    used = point.T.any(axis=0)
    linked, links = point.block.columns[used], point.T.compress(used, axis=1) + 0.0
    return Solution(
        problem,
        point.A.copy(),
        linked,
        links,
        effective_eta=point.residual.w,
        witness=witness,
        **common,
    )
