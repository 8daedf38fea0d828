"""`formulate`: the program with named terms, for users to change and solve."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp
import numpy as np

from gengm._support.errors import Refusal
from gengm.compiled.compilation import Joint, frozen
from gengm.compiled.compiler import Compiler, compilers, parameter_values, split
from gengm.compiled.rewriting import matrix_frac
from gengm.conic.terms import SMOOTH, Terms, build
from gengm.data.arrays import as_matrix
from gengm.expressions import internals
from gengm.expressions.checks import check
from gengm.expressions.evaluation import Evaluation, violations
from gengm.expressions.multiples import multiple_of
from gengm.penalties import Bounds
from gengm.posed import Posed
from gengm.posed.candidates import as_candidate, repaired
from gengm.problem import Problem
from gengm.problem.typeset import objective
from gengm.solvers import solve
from gengm.solvers.job import WarmStart
from gengm.solvers.own_solver import Solver
from gengm.solvers.programs import put_duals
from gengm.solvers.solution import Result

# The settings under which a problem has no such term.
_WITHOUT: dict[str, dict[str, Any]] = {
    "structure": {"eta": 0.0},
    "links_l1": {"mu": 0.0, "links_penalty": None},
    "precision_l1": {"lam": 0.0, "precision_penalty": None},
    "own": {"constraints": None},
}


@dataclass(eq=False)
class Formulation:
    """A convex program that minimises the sum of ``terms`` under ``constraints``.

    `gengm.solve`, `gengm.certify`, `gengm.verify` and `gengm.cross_check` take it in place of a
    problem.

    Attributes
    ----------
    precision, direct_links : CVXPY expressions of shapes (q, q) and (q, p), or lists of them
        Ωyy and Ωyx in the data's own units, with one of each for every group.
    terms : dict of CVXPY expressions
        "log_det", "fit", "structure", and the two penalties "precision_l1" and "links_l1". Add,
        replace or delete any. They may hold variables and parameters of your own.
    constraints : list of CVXPY constraints
        Append your own. Those already there are the problem's bounds and known zeros.
    """

    precision: Any
    direct_links: Any
    terms: dict[str, Any]
    constraints: list[Any]
    groups: tuple[Terms, ...] = field(repr=False)
    weights: tuple[float, ...] | None = field(repr=False)  # None for one problem, not in a list.

    def __post_init__(self) -> None:
        self._original = dict(self.terms)
        self._begin()

    def _begin(self) -> None:
        """Set what belongs to this process, and is never saved."""
        self.warm, self._compilers = WarmStart(), dict[tuple[object, ...], Compiler]()
        self.lock = threading.RLock()  # Held by a solve, which uses those two and the variables.

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | dict.fromkeys(["warm", "_compilers", "lock"])

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._begin()

    def program(self) -> Any:
        """The ``cvxpy.Problem`` as it stands, with your own parts untouched.

        A part that is not convex is refused by name.
        """
        cost, constraints = self.parts()
        leaves = (
            internals.variables([cost, *constraints]),
            internals.parameters([cost, *constraints]),
        )
        if internals.share_a_number([*leaves[0], *leaves[1]]):
            raise Refusal(
                "This model joins CVXPY objects from two processes, and CVXPY would take two of "
                "them for one. Build it in one process, or solve it with gengm."
            )
        return cp.Problem(cp.Minimize(cost), constraints)

    def parts(self) -> tuple[Any, list[Any]]:
        """The sum of the terms, with the likelihood in small cones, and the constraints."""
        self._named(set())
        smooth = {name: self._original[name] for name in SMOOTH if name in self.intact()}
        small = {
            id(node): matrix_frac(*internals.arguments(node))
            for node in internals.nodes(smooth.values())
            if isinstance(node, cp.MatrixFrac)
        }
        terms = self.terms | {name: internals.substituted(t, small) for name, t in smooth.items()}
        return split(list(terms.values()))[0], list(self.constraints)

    def solve(self, solver: str | Solver = "auto", tol: float = 1e-6, **options: Any) -> Any:
        """The same call as ``gengm.solve(model, ...)``. The variables then hold the solution."""
        return solve(self, solver, tol, **options)

    @property
    def problem(self) -> Any:
        """The model as it stands, with its parameters at their present values.

        That is a `Problem`. For several groups, it is an object whose ``problems`` are theirs.
        """
        return self.compiled()

    def compiled(self) -> Posed | Joint:
        """See `problem`."""
        kept = self.intact() - {"own"} - self._with_variables()
        weight = self._factor_on("log_det")
        scaled = {name for name in SMOOTH if self._factor_on(name) == weight}
        if "structure" in kept and self._original["structure"].is_zero():
            scaled.add("structure")
        if not weight > 0 or "fit" not in scaled:
            weight, scaled = 0.0, set()
        kept = kept - set(SMOOTH) | scaled
        leaves = [leaf for group in self.groups for leaf in group.leaves]
        with self.lock:
            parts = compilers(*self._named(kept), leaves, self._compilers)
            added = frozen([part.piece() for part in parts], weight)
        problems = tuple(_stripped(group, kept) for group in self.groups)
        if self.weights is not None:
            return Joint(problems, self.weights, added)
        return (
            Posed.replace(problems[0], constraints=added) if parts or weight != 1 else problems[0]
        )

    def assign(self, precision: Any, direct_links: Any) -> None:
        """Put these matrices in the variables behind `precision` and `direct_links`."""
        given = {"A": precision, "T": direct_links}
        for leaf in (leaf for group in self.groups for leaf in group.leaves):
            kind, k = leaf.unknown.key
            matrix = given[kind] if self.weights is None else given[kind][k]
            internals.put(leaf.variable, matrix * leaf.unit)

    def take(self, solution: Result) -> tuple[float, ...]:
        """Put ``solution`` in the variables, and return its miss of each added constraint."""
        self.assign(solution.precision, solution.direct_links)
        put_duals(self._compilers.values(), solution.prices)
        return violations(self.own_constraints())

    def intact(self) -> set[str]:
        """The original terms that are still there, with the constraints that go with them."""
        present = set(map(id, self.constraints))
        return {
            name
            for name, term in self._original.items()
            if self.terms.get(name) is term and self._constraints_of({name}) <= present
        }

    def _factor_on(self, name: str) -> float:
        """The number by which the user has multiplied an original term, or 0 if it is gone."""

        def value(constant: Any) -> Any:
            given = parameter_values(internals.parameters([constant]))
            return Evaluation({id(leaf): number for leaf, number in given.items()})(constant)

        term, factor = self.terms.get(name), 1.0
        while term is not self._original[name]:
            if not isinstance(term, cp.Expression):
                return 0.0
            inner, number = multiple_of(term, value)
            if inner is term:
                return 0.0
            term, factor = inner, factor * number
        return factor

    def own_constraints(self) -> list[Any]:
        """The constraints that were added, in their order."""
        ours = self._constraints_of(set(self._original))
        return [constraint for constraint in self.constraints if id(constraint) not in ours]

    def _constraints_of(self, names: set[str]) -> set[int]:
        return {id(c) for g in self.groups for name in names for c in g.constraints.get(name, ())}

    def _with_variables(self) -> set[str]:
        """The penalties with variables of their own, which a solve has to fill in."""
        ours = {leaf.variable for group in self.groups for leaf in group.leaves}
        terms = self._original.items()
        return {name for name, term in terms if set(internals.variables([term])) - ours}

    def _named(self, kept: set[str]) -> tuple[list[tuple[str, Any]], list[tuple[str, Any]]]:
        """The terms and the constraints beyond those ``kept``, with their names in a message."""
        terms = [(f"The term {name!r}", t) for name, t in self.terms.items() if name not in kept]
        for name, term in terms:
            if isinstance(term, cp.Constraint):
                raise Refusal(f"{name} is a constraint. Append it to constraints.")
        numbers = {id(constraint): k for k, constraint in enumerate(self.own_constraints())}
        theirs, rules = self._constraints_of(kept), []
        for rule in (rule for rule in self.constraints if id(rule) not in theirs):
            name = "A constraint of the problem"
            if id(rule) in numbers:
                name = f"Added constraint {numbers[id(rule)]} (counting from 0)"
            if not isinstance(rule, cp.Constraint):
                raise Refusal(
                    f"{name} is a {type(rule).__name__}, not a CVXPY constraint. To add several, "
                    "use extend rather than append."
                )
            rules.append((name, rule))
        for name, part in terms + rules:
            check(name, part)
        return terms, rules

    def _repr_latex_(self) -> str | None:
        if self.weights is not None:
            return None
        (group,), intact, present = self.groups, self.intact(), set(map(id, self.constraints))
        binding = [
            name for name, rules in group.constraints.items() if set(map(id, rules)) <= present
        ]
        terms = {name: name in intact for name in self.terms}
        return objective(group.problem, terms, binding, len(self.own_constraints()))


def _stripped(group: Terms, kept: set[str]) -> Posed:
    """The group's problem without the terms that are not ``kept``."""
    settings: dict[str, Any] = {}
    for name in group.terms.keys() & _WITHOUT.keys() - kept:
        settings |= _WITHOUT[name]
    if "links_l1" not in kept and isinstance(group.direct_links, np.ndarray) and group.problem.p:
        settings["links_penalty"] = Bounds(group.direct_links, group.direct_links)
    return Posed.replace(group.problem, **settings) if settings else group.problem


def formulate(problem: Problem | Sequence[Problem], weights: Any = None) -> Formulation:
    """The problem in Ωyy and Ωyx as a `Formulation`.

    A list of problems, one for each group or period, gives the sum of their objectives, each times
    its entry of ``weights``. Terms and constraints can then tie the groups together.
    """
    if isinstance(problem, Problem) and weights is None:
        return _of_one(build(problem.current()))
    problems = list(problem) if isinstance(problem, list | tuple) else []
    if not problems or not all(isinstance(one, Problem) for one in problems):
        raise Refusal(
            "formulate takes a Problem, or a list of them with their weights if you like."
        )
    shares = np.ones(len(problems)) if weights is None else as_matrix(weights, "weights").ravel()
    if len(shares) != len(problems) or not (shares > 0).all():
        raise Refusal(f"weights must be {len(problems)} positive numbers, one for each problem.")
    if not all(one.settings.smooth_weight for one in problems):
        raise Refusal("Each problem of a list needs its likelihood.")
    groups = tuple(build(one.current(), k) for k, one in enumerate(problems))
    terms = {
        name: split(
            [w * g.terms[name] for w, g in zip(shares, groups, strict=True) if name in g.terms]
        )[0]
        for name in dict.fromkeys(name for group in groups for name in group.terms)
    }
    rules = [rule for group in groups for some in group.constraints.values() for rule in some]
    matrices = [group.precision for group in groups], [group.direct_links for group in groups]
    return Formulation(*matrices, terms, rules, groups, tuple(shares.tolist()))


def formulate_links(problem: Problem, precision: Any) -> Formulation:
    """The subproblem in Ωyx for a given ``precision`` of shape (q, q)."""
    return formulate(problem.replace(known_precision=precision))


def formulate_precision(problem: Problem, direct_links: Any) -> Formulation:
    """The subproblem in Ωyy for given ``direct_links`` of shape (q, p)."""
    if problem.precision.is_fixed:
        raise Refusal("The precision is known, so this subproblem has nothing to solve for.")
    T = repaired(problem, *as_candidate(problem, np.eye(problem.q), direct_links))[1]
    if problem.links.value(T) == np.inf:
        raise Refusal("direct_links breaks a known zero or a bound of the problem.")
    held = problem.current().replace(links_penalty=problem.links_penalty + Bounds(T, T))
    return _of_one(build(held, fixed_links=T))


def _of_one(built: Terms) -> Formulation:
    rules = [rule for some in built.constraints.values() for rule in some]
    return Formulation(
        built.precision, built.direct_links, dict(built.terms), rules, (built,), None
    )
