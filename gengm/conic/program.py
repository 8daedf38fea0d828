"""`Program`: terms assembled for a solver, and compiled once for all levels of the penalties."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from gengm._support.cones import current_value
from gengm._support.types import Array, Indices
from gengm.conic.backend import require_size
from gengm.conic.minorant import Nonsmooth
from gengm.conic.terms import SMOOTH, Terms, build
from gengm.problem import Posed

# Programs kept for one set of data: with and without the prior, and with and without λ.
KEPT = 4


@dataclass(frozen=True, eq=False)
class Program:
    """The costs and constraints that the smooth part consists of, and all the others."""

    terms: Terms
    smooth: tuple[Any, list[Any]]
    rest: tuple[Any, list[Any]]
    levels: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, terms: Terms) -> "Program":
        """Assemble ``terms``, with a parameter on each that has a level."""
        levels = {
            name: cp.Parameter(nonneg=True, value=1.0) for name in _levels(terms.block.problem)
        }

        def gather(names: Any) -> tuple[Any, list[Any]]:
            cost = sum(levels.get(name, 1) * terms.terms[name] for name in names)
            return cost, [constraint for name in names for constraint in terms.constraints[name]]

        return cls(
            terms, gather(SMOOTH), gather([n for n in terms.terms if n not in SMOOTH]), levels
        )

    @cached_property
    def unit(self) -> float:
        """What the solver's objective is divided by, to free it of the responses' units."""
        problem = self.terms.block.problem
        return problem.precision.objective_unit(problem.data)

    @cached_property
    def whole(self) -> Any:
        """The ``cvxpy.Problem``."""
        cost = (self.smooth[0] + self.rest[0]) / self.unit
        return cp.Problem(cp.Minimize(cost), self.smooth[1] + self.rest[1])

    @cached_property
    def nonsmooth(self) -> Nonsmooth:
        """The part that a minorant is needed for."""
        return Nonsmooth(self.terms, *self.rest)

    def penalty(self, A: Array, T: Array) -> float:
        """Put (A, T) in their variables, keep the others, and evaluate what is not smooth."""
        pairs: Any = (self.terms.A, A * self.terms.yy), (self.terms.T, T * self.terms.yx)
        leaves = [leaf for leaf, _ in pairs if isinstance(leaf, cp.Variable)]
        for leaf, value in pairs:
            if isinstance(leaf, cp.Variable):
                leaf.save_value(value)
        return current_value(*self.rest, leaves, [1.0] * len(leaves))

    def adopt(self, problem: Posed, columns: Indices) -> bool:
        """Set the levels to those of ``problem``, if it differs in nothing else."""
        old, new = self.terms.block.problem.settings, problem.settings
        same = all(getattr(old, name) is getattr(new, name) for name in ("L", "added"))
        same &= old.beta == new.beta and np.array_equal(columns, self.terms.block.columns)
        same &= all(
            getattr(old, n) is getattr(new, n) for n in ("links_penalty", "precision_penalty")
        )
        pairs: Any = (
            (old.mu.pattern, new.mu.pattern),
            (old.lam.pattern, new.lam.pattern),
            (old.precision.known, new.precision.known),
        )
        before, after = _levels(self.terms.block.problem), _levels(problem)
        same &= all(before[n] == after[n] or 0 < before[n] * after[n] < np.inf for n in before)
        if same := same and all(np.array_equal(*pair) for pair in pairs):
            for name, level in self.levels.items():
                level.value = 1.0 if before[name] == after[name] else after[name] / before[name]
        return same


def _levels(problem: Posed) -> dict[str, float]:
    mu, lam = problem.settings.mu, problem.settings.lam
    return {"links_l1": mu.level, "precision_l1": lam.level, "structure": problem.eta}


@contextmanager
def compiled(problem: Posed, columns: Indices) -> Iterator[Program]:
    """The program of ``problem`` on ``columns``. While it is lent, no other thread can find it."""
    idle = problem.data.memo.pop(Program, [])
    program = next((program for program in idle if program.adopt(problem, columns)), None)
    if program is None:
        require_size(problem, len(columns))
        program = Program.of(build(problem, columns))
    try:
        yield program
    finally:
        problem.data.memo[Program] = [program, *(p for p in idle if p is not program)][:KEPT]
