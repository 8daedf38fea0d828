"""A plain CVXPY program as a model that `solve` takes, and the solution put back into it."""

import threading
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import cvxpy as cp
import numpy as np

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.certificate.witness import Prices
from gengm.compiled.compilation import Program, frozen
from gengm.compiled.compiler import Compiler, compilers, split
from gengm.compiled.finding import holds_fraction, holds_log_det
from gengm.compiled.model import Model
from gengm.compiled.piece import MOMENTS
from gengm.expressions import internals
from gengm.expressions.checks import check
from gengm.expressions.evaluation import Evaluation, violations
from gengm.solvers.failures import Infeasible, Unbounded
from gengm.solvers.job import WarmStart
from gengm.solvers.solution import Result

# A gap that misses the tolerance by no more than this factor is "optimal_inaccurate".
NEARLY = 1000
UNDECIDED = "undecided"


@dataclass(eq=False)
class _State:
    """What one solve of a program keeps for the next. It must not hold the program itself."""

    compilers: list[Compiler]
    warm: WarmStart = field(default_factory=WarmStart)
    lock: threading.RLock = field(default_factory=threading.RLock)


_STATES: "WeakKeyDictionary[cp.Problem, _State]" = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Plain:
    """A ``program`` with all that a `Formulation` has for `solve`."""

    program: cp.Problem
    state: _State

    @classmethod
    def of(cls, program: cp.Problem) -> "Plain":
        """A part that is not convex is refused by name."""
        if program not in _STATES:
            cost, constraints = cost_of(program), program.constraints
            if not cost.is_convex():
                for k, term in enumerate(_terms(cost)):
                    check(f"Term {k} of the objective (counting from 0)", term)
            named = [(f"Constraint {k} (counting from 0)", c) for k, c in enumerate(constraints)]
            _STATES.setdefault(program, _State(compilers([("The objective", cost)], named, (), {})))
        return cls(program, _STATES[program])

    @property
    def warm(self) -> WarmStart:
        """See `Written`."""
        return self.state.warm

    @property
    def lock(self) -> threading.RLock:
        """See `Written`."""
        return self.state.lock

    def compiled(self) -> Program:
        """The program at its parameters' present values."""
        with self.lock:
            pieces = [compiler.piece() for compiler in self.state.compilers]
        return Program((), (), frozen(pieces, 0.0), _sign(self.program))

    def in_terms(self) -> Program:
        """The same, with one piece for each term that is added to the likelihoods."""
        terms = _terms(cost_of(self.program))
        curved = [term for term in terms if holds_log_det(term) or holds_fraction(term)]
        matrices = [set(term.variables()) for term in curved if holds_log_det(term)]
        named, likelihood, moments = [], list[Any](), list[Any]()
        # Among several variables, a linear part is exact only together with its log_det.
        fits = moments if len(self.program.variables()) == 1 else likelihood
        for k, term in enumerate(terms):
            if term.is_affine() and any(own <= set(term.variables()) for own in matrices):
                fits.append(term)
            elif any(term is other for other in curved):
                likelihood.append(term)
            else:
                named.append((f"Term {k} of the objective (counting from 0)", term))
        if moments:
            named.insert(0, (MOMENTS, split(moments)[0]))
        if likelihood:
            named.insert(0, ("The likelihood", split(likelihood)[0]))
        rules = self.state.compilers[1:]
        with self.lock:
            pieces = [compiler.piece() for compiler in compilers(named, [], (), {}) + rules]
        return Program((), (), frozen(pieces, 0.0), _sign(self.program))

    def parts(self) -> tuple[Any, list[Any]]:
        """The cost to minimise, and the constraints."""
        return cost_of(self.program), self.program.constraints

    def candidate(
        self, model: Model, others: Container[str] | None, *matrices: Any
    ) -> dict[str, Array]:
        """The variables' present values, by name. ``others`` have theirs from elsewhere.

        The caller must have been given no ``matrices``.
        """
        if any(matrix is not None for matrix in matrices):
            raise Refusal(
                "The candidate of a CVXPY program is in its variables. Set their values, or give "
                f"verify a dict of arrays as parts, with the names {', '.join(model.parts)}."
            )
        variables, found = set(self.program.variables()), {}
        present = internals.present_values(variables)
        for name, (unknown, _) in model.parts.items():
            if id(unknown.variable) in present:
                found[name] = present[id(unknown.variable)]
            elif unknown.variable in variables and name not in (others or ()):
                raise Refusal(
                    f"The variable {name} has no value, so there is no candidate. Solve the "
                    "program with the solver that you want judged, or set the value."
                )
        return found

    def take(self, solution: Result) -> tuple[float, ...]:
        """Leave ``solution`` in the program, and return its miss of each constraint."""
        solved = solution.values
        for variable in self.program.variables():
            if variable not in solved:  # It has no effect, so any value of its domain will do.
                internals.put(variable, variable.project(np.zeros(variable.shape)))
        put_duals(self.state.compilers, solution.prices)
        value = solution.objective
        if not np.isfinite(value):  # No feasible point was shown, which the status says.
            objective = self.program.objective.expr
            value = Evaluation(internals.present_values([objective])).part(objective)[0]
        internals.put_result(self.program, _status(solution), value, solution.seconds, solution)
        return violations(self.program.constraints)

    def refuse(self, reason: Infeasible | Unbounded, seconds: float) -> None:
        """Leave the program as CVXPY leaves one that is infeasible or unbounded."""
        status = cp.INFEASIBLE if isinstance(reason, Infeasible) else cp.UNBOUNDED
        for variable in self.program.variables():
            internals.put(variable, None)
        put_duals(self.state.compilers, reason.prices if isinstance(reason, Infeasible) else None)
        value = _sign(self.program) * (np.inf if status == cp.INFEASIBLE else -np.inf)
        internals.put_result(self.program, status, value, seconds, reason)


def cost_of(program: cp.Problem) -> Any:
    """The expression to minimise."""
    return program.objective.expr if _sign(program) > 0 else -program.objective.expr


def _sign(program: cp.Problem) -> float:
    return -1.0 if isinstance(program.objective, cp.Maximize) else 1.0


def _terms(cost: Any) -> list[Any]:
    """The terms that add to ``cost``. A sign or a factor before a bracket goes to each of them."""
    atom = internals.describe(cost)
    if atom.kind == "add":
        return [term for arg in atom.args for term in _terms(arg)]
    if atom.kind == "negate":
        return [-term for term in _terms(atom.args[0])]
    if internals.operator(cost) in ("*", "@", "/") and not any(arg.ndim for arg in atom.args):
        left, right = atom.args
        if right.is_constant():
            return [internals.rebuilt(cost, [term, right]) for term in _terms(left)]
        if left.is_constant() and internals.operator(cost) != "/":
            return [internals.rebuilt(cost, [left, term]) for term in _terms(right)]
    return [cost]


def _status(solution: Result) -> str:
    if solution.converged:
        return cp.OPTIMAL
    if solution.gap <= NEARLY * solution.tolerance:
        return cp.OPTIMAL_INACCURATE
    return cp.USER_LIMIT if solution.was_stopped else UNDECIDED


def put_duals(parts: Iterable[Compiler], prices: Prices | None) -> None:
    """Set the dual value of each constraint in ``parts`` from these ``prices``, or to ``None``."""
    for compiler in parts:
        if prices is None:
            duals = [(constraint, None) for constraint in compiler.constraints]
        else:
            model, form = prices.model, prices.model.form
            source = model.sources.index(compiler.piece().source)
            y = model.unscaled(prices.y)[(form.source == source)[form.cones.of_row]]
            duals = compiler.duals(y)
        for constraint, value in duals:
            internals.put_dual(constraint, value)
