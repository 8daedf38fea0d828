"""`formulate`: the program with named terms, for users to change and solve."""

from dataclasses import dataclass, field, replace
from typing import Any

import cvxpy as cp
import numpy as np

import gengm
from gengm._support.cones import separate, variables_of
from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.conic.backend import require_size
from gengm.conic.program import Program
from gengm.conic.snapshot import Snapshot
from gengm.conic.terms import SMOOTH, Terms, build
from gengm.penalties import Bounds
from gengm.problem import Problem
from gengm.problem.candidates import as_candidate, repaired
from gengm.problem.settings import Added, as_settings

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
    precision, direct_links : CVXPY expressions of shapes (q, q) and (q, p)
        Ωyy and Ωyx in the data's own units. The variables behind them are rescaled.
    terms : dict of CVXPY expressions
        "log_det", "fit", "structure", and the two penalties "precision_l1" and "links_l1". Add,
        replace or delete any. They may hold variables and parameters of your own.
    constraints : list of CVXPY constraints
        Append your own. Those already there define the terms and the known zeros.
    """

    precision: Any
    direct_links: Any
    terms: dict[str, Any]
    constraints: list[Any]
    _original: Terms = field(repr=False)
    _assembled: tuple[list[Any], Program] | None = field(default=None, repr=False)

    def program(self) -> Any:
        """The ``cvxpy.Problem`` as it stands. A part that is not convex is refused by name."""
        program = self.assembled()
        return cp.Problem(cp.Minimize(program.smooth[0] + program.rest[0]), self.constraints)

    def solve(
        self, solver: str = "clarabel", tol: float = 1e-6, **options: Any
    ) -> "gengm.Solution":
        """Solve with any CVXPY ``solver`` that has the cones, and certify the answer to ``tol``.

        ``options`` are ``time_limit`` in seconds, those of ``cvxpy.Problem.solve`` such as
        ``verbose``, and the solver's own. Afterwards, the variables hold the solution.
        """
        return gengm.solve(self, solver, tol, time_limit=options.pop("time_limit", None), **options)

    @property
    def problem(self) -> Problem:
        """The model as it stands, with its parameters at their present values."""
        base: Any = self._original.block.problem
        intact = self._intact()
        self.assembled()
        settings: dict[str, Any] = {}
        for name in self._original.terms.keys() & _WITHOUT.keys() - intact:
            settings |= _WITHOUT[name]
        if "links_l1" not in intact and not isinstance(self._original.T, cp.Variable) and base.p:
            settings["links_penalty"] = Bounds(
                self._original.direct_links, self._original.direct_links
            )
        alone = not {"log_det", "fit"} <= intact
        if alone:
            settings |= _WITHOUT["structure"]
        cost, constraints = self._without(intact - {"own"} - set(SMOOTH if alone else ()))
        if alone or constraints or not cost.is_zero():
            settings["constraints"] = Added(
                Snapshot.of(self._original, [cost, *constraints]), alone
            )
        return (
            base.posed(settings=as_settings(base.rows, settings, base.settings))
            if settings
            else base
        )

    def assembled(self) -> Program:
        """The program for a solver. It is the same object, compiled once, until a part changes."""
        parts = [*self.terms.values(), *self.constraints]
        if self._assembled is None or list(map(id, parts)) != list(map(id, self._assembled[0])):
            self._check()
            intact, original = self._intact(), self._original
            smooth = intact & set(SMOOTH) if {"log_det", "fit"} <= intact else set()
            rest = self._without(smooth)
            kept = [
                c for name in smooth for c in original.constraints[name] if not _among(c, rest[1])
            ]
            defined = {
                n: cs if n in smooth or n not in SMOOTH else []
                for n, cs in original.constraints.items()
            }
            cost = sum((original.terms[name] for name in sorted(smooth)), cp.Constant(0.0))
            self._assembled = (
                parts,
                Program(replace(original, constraints=defined), (cost, kept), rest),
            )
        return self._assembled[1]

    def own_constraints(self) -> list[Any]:
        """The constraints that were added, in their order."""
        ours = [c for some in self._original.constraints.values() for c in some]
        return [constraint for constraint in self.constraints if not _among(constraint, ours)]

    def _repr_latex_(self) -> str:
        intact, defined = self._intact(), self._original.constraints
        binding = [n for n, cs in defined.items() if all(_among(c, self.constraints) for c in cs)]
        terms = {name: name in intact for name in self.terms}
        problem = self._original.block.problem
        return gengm.display.objective(problem, terms, binding, len(self.own_constraints()))

    def _check(self) -> None:
        for name, term in self.terms.items():
            if isinstance(term, cp.Constraint):
                raise Refusal(f"The term {name!r} is a constraint. Append it to constraints.")
            separate([term], f"The term {name!r}")
        for number, constraint in enumerate(self.own_constraints()):
            label = f"Added constraint {number} (counting from 0)"
            if not isinstance(constraint, cp.Constraint):
                raise Refusal(
                    f"{label} is a {type(constraint).__name__}, not a CVXPY constraint. To add "
                    "several, use extend rather than append."
                )
            separate([constraint], label)

    def _intact(self) -> set[str]:
        """The original terms that are still there, with the constraints that define them."""
        original = self._original
        return {
            name
            for name, term in original.terms.items()
            if self.terms.get(name) is term
            and all(
                _among(constraint, self.constraints) for constraint in original.constraints[name]
            )
        }

    def _without(self, names: set[str]) -> tuple[Any, list[Any]]:
        """The cost and the constraints that are left once the original terms ``names`` are out."""
        original = self._original
        cost = separate(
            [t for name, t in self.terms.items() if name not in names], "The objective"
        )[0]
        theirs = [c for name in {*names, *SMOOTH} for c in original.constraints[name]]
        constraints = [c for c in self.constraints if not _among(c, theirs)]
        used = [
            v
            for v in variables_of([cost, *constraints])
            if v is not original.A and v is not original.T
        ]
        for name in SMOOTH:  # A smooth term that was reused needs the constraints that define it.
            if any(_among(v, used) for v in variables_of(original.constraints[name])):
                constraints += [
                    c for c in original.constraints[name] if _among(c, self.constraints)
                ]
        return cost, constraints


def _among(thing: Any, things: list[Any]) -> bool:
    return any(thing is other for other in things)  # CVXPY's == makes a constraint.


def formulate(problem: Problem) -> Formulation:
    """The joint problem in Ωyy and Ωyx as a `Formulation`."""
    return _formulation(problem.current(), None)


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
    return _formulation(
        problem.current().replace(links_penalty=problem.links_penalty + Bounds(T, T)), T
    )


def _formulation(problem: Problem, fixed_links: Array | None) -> Formulation:
    require_size(problem, problem.p if fixed_links is None else problem.q)
    built = build(problem, np.arange(problem.p), fixed_links)
    constraints = [constraint for some in built.constraints.values() for constraint in some]
    return Formulation(built.precision, built.direct_links, dict(built.terms), constraints, built)
