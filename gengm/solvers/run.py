"""`Run`: the limits of one solve, and what it has used of them."""

from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, Protocol

import numpy as np

from gengm._support.checks import as_count, check_between

# A solve aims below ``tol`` itself as well, unless that is stricter by more than this factor.
MOST_STRICTER = 1000
SILENCE = 3.0  # The seconds between two reports of progress.
NO_TIME = 1e-12  # A time limit must be positive. This one is spent as soon as it is set.


class HasUnit(Protocol):
    """A problem or a model."""

    @property
    def objective_unit(self) -> float:
        """The size in which tolerances are measured."""

    @property
    def objective_factor(self) -> float:
        """The factor that the user has put on the likelihood. It is part of that size."""


@dataclass(frozen=True)
class BackendReport:
    """What a solver of a formulation says of its own answer. None of it is a proof.

    Attributes
    ----------
    status : str
        CVXPY's status after a conic solver, and "none" after the others.
    gap : float or None
        The solver's primal minus its dual objective, where it reports both.
    residuals : tuple of float
        The largest violation of each constraint that the user added, in their order.
    """

    status: str
    gap: float | None = None
    residuals: tuple[float, ...] = ()


@dataclass
class Run:
    """The limits of one solve. ``dataclasses.replace`` gives a new run under the same."""

    tol: float = 1e-6
    max_iter: int = 1000
    time_limit: float | None = None
    iterate_tol: float | None = None
    options: dict[str, Any] = field(default_factory=dict)  # For a conic solver.
    solver: str = "auto"  # The name that was asked for.
    content: float | None = None  # A looser tol: once it is met, no further method is worth it.
    aim: float = np.inf  # A stricter one, which sweeps over a graph go on to where they can.
    is_guess: bool = False  # Its point is wanted, and no proof of it.
    # For a program with no likelihood, whose ``tol`` is relative: the objective's size so far.
    size: float | None = field(default=None, init=False)
    steps: int = field(default=0, init=False)
    reserved: int = field(default=0, init=False)  # Iterations that are kept for later methods.
    gap: float = field(default=np.inf, init=False)  # That of the last iterate, to guide its solver.
    report: BackendReport | None = field(default=None, init=False)  # The last conic solver's.
    told: float = field(default=0.0, init=False)  # When it last reported its progress.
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
        return self.steps >= self.max_iter - self.reserved or self.seconds_left <= 0

    def take_step(self) -> bool:
        """Count one iteration, unless a limit forbids it."""
        if self.is_spent:
            return False
        self.steps += 1
        return True

    def tell(self, what: str, value: float, needed: float) -> None:
        """Say how far a figure is from what it needs to be, if the solve has long been silent."""
        if (seconds := self.seconds) > self.told + SILENCE:
            from gengm._support.parallel import announce  # It loads joblib and rich.

            self.told = seconds
            announce(f"Solving for {seconds:.0f} s: {what} is {value:.0e}, and needs {needed:.0e}.")

    def measure(self, objective: float) -> None:
        """Take the size of a relative tolerance from this ``objective``, if it is finite."""
        if self.size is not None and np.isfinite(objective):
            self.size = abs(objective)

    def aside(self, tol: float, max_iter: int = 1000, content: float | None = None) -> "Run":
        """A run for a side problem, in the time that this one has left."""
        left = None if self.time_limit is None else max(self.seconds_left, NO_TIME)
        return Run(tol, max_iter, left, content=content)

    def enough(self, problem: HasUnit) -> float:
        """The gap that counts as converged: ``tol`` in the objective's own unit."""
        return self.tol * self.unit(problem)

    def contented(self, problem: HasUnit) -> float:
        """The gap of ``content``, or zero if there is none."""
        return (self.content or 0.0) * self.unit(problem)

    def unit(self, problem: HasUnit) -> float:
        """The size of which ``tol`` is a share."""
        return problem.objective_unit if self.size is None else max(1.0, self.size)

    def goal(self, problem: HasUnit) -> float:
        """The gap to aim for."""
        enough = self.enough(problem)
        if self.size is not None:  # A tiny objective is still found to as many digits.
            return min(enough, self.tol * max(self.size, problem.objective_unit))
        return min(enough, max(self.tol * problem.objective_factor, enough / MOST_STRICTER))
