"""`Run`: the limits of one solve."""

from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import numpy as np

from gengm._support.checks import as_count, check_between
from gengm.compiled.model import Model
from gengm.posed import Posed


@dataclass
class Run:
    """The limits of one solve, and what it has used of them."""

    tol: float = 1e-6
    max_iter: int = 1000
    time_limit: float | None = None
    iterate_tol: float | None = None
    options: dict[str, Any] = field(default_factory=dict)  # For a conic solver.
    memory: dict[Any, Any] = field(default_factory=dict)  # What a solver keeps along a path.
    content: float | None = None  # A looser tol: once it is met, no slower route is worth it.
    steps: int = field(default=0, init=False)
    gap: float = field(default=np.inf, init=False)  # That of the last iterate, to guide its solver.
    started: float = field(default_factory=perf_counter, init=False)

    def __post_init__(self) -> None:
        as_count(self.max_iter, "max_iter", least=0)
        check_between(self.tol, "tol", 0)
        for name in ("time_limit", "iterate_tol"):
            if getattr(self, name) is not None:
                check_between(getattr(self, name), name, 0)

    @property
    def seconds(self) -> float:
        """The time used so far."""
        return perf_counter() - self.started

    @property
    def seconds_left(self) -> float:
        """The time that remains, which may be infinite."""
        return np.inf if self.time_limit is None else self.time_limit - self.seconds

    @property
    def is_spent(self) -> bool:
        """Whether a limit forbids another iteration."""
        return self.steps >= self.max_iter or self.seconds_left <= 0

    def take_step(self) -> bool:
        """Count one iteration, unless a limit forbids it."""
        allowed = not self.is_spent
        self.steps += allowed
        return allowed

    def enough(self, problem: Posed | Model) -> float:
        """The gap that counts as converged: ``tol`` in the objective's own unit."""
        return self.tol * problem.objective_unit

    def goal(self, problem: Posed | Model) -> float:
        """The gap to aim for. It is below ``tol`` as well, unless that is far stricter."""
        enough = self.enough(problem)
        return min(enough, max(self.tol, enough / 1000))
