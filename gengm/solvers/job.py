"""`Job`: what a method is given. `Method`: a row of the table of methods."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from gengm._support.types import Array
from gengm.compiled.compilation import Joint, is_relative
from gengm.compiled.model import Cache, Model
from gengm.data.moments import Data
from gengm.posed import Posed
from gengm.solvers.entries.sweeps import Swept
from gengm.solvers.iterate import Iterate
from gengm.solvers.mixed import MixedSteps
from gengm.solvers.run import Run
from gengm.solvers.splitting.admm import Admm
from gengm.solvers.splitting.proximal import ProximalSteps
from gengm.solvers.targets import ClosedForm, Compiled, Target, target_of

# A method has stalled after this many iterates that improve neither the objective nor the gap.
PATIENCE = 8


@dataclass(eq=False)
class WarmStart:
    """What the methods keep from one solve for the next, along a path or in a formulation."""

    cache: Cache = field(default_factory=Cache)
    mixed: MixedSteps | None = None
    proximal: ProximalSteps | None = None
    admm: Admm | None = None
    swept: Swept | None = None
    loadings: Array | None = None  # Of the hidden variables.
    # The data with some columns regressed out, or ``None`` where that does not help.
    regressed: dict[tuple[Data, bytes], Data | None] = field(default_factory=dict)
    relaxation_has_missed: bool = False

    def forget(self) -> None:
        """Drop all that depends on how a solve went, so that its failure harms no other."""
        self.mixed = self.proximal = self.admm = self.swept = self.loadings = None
        self.cache.scaled = None
        self.relaxation_has_missed = False


@dataclass(frozen=True, eq=False)
class Job:
    """A ``target`` to solve within the limits of a ``run``."""

    target: Target
    run: Run
    warm: WarmStart

    @classmethod
    def of(cls, problem: Posed | Joint, run: Run, warm: WarmStart | None = None) -> "Job":
        """The job of solving ``problem``."""
        warm = warm or WarmStart()
        run.size = 0.0 if is_relative(problem) else None
        return cls(target_of(problem, warm.cache, run), run, warm)

    @classmethod
    def auxiliary(cls, model: Model, run: Run) -> "Job":
        """The job of a side problem."""
        return cls(Compiled.auxiliary(model, run), run, WarmStart())

    @property
    def goal(self) -> float:
        """The gap to aim for."""
        return self.run.goal(self.target)

    def on(self, part: Posed | Model) -> "Job":
        """The same run, for a problem or a model that a method solves on its way."""
        if isinstance(part, Model):
            return replace(self, target=Compiled.auxiliary(part, self.run))
        return replace(self, target=ClosedForm(part, self.warm.cache))


def tolerance_of(problem: Posed | Joint, tol: float, objective: float) -> float:
    """The gap that ``tol`` stands for, where the optimum is about ``objective``."""
    run = Run(tol)
    run.size = 0.0 if is_relative(problem) else None
    run.measure(objective)
    return run.enough(problem)


# A method goes on from the best iterate so far, and yields better ones.
Iterates = Callable[[Job, Iterate[Any]], Iterable[Iterate[Any]]]


def always(target: Target) -> bool:
    """For a method that has no condition."""
    return True


def never(target: Target) -> bool:
    """For a method that runs only when it is named."""
    return False


@dataclass(frozen=True)
class Method:
    """A way to find ``iterates``, for any target that it ``takes``.

    With ``solver="auto"`` it runs if it ``is_automatic`` too, and the methods before it have
    stalled. It may then use this ``share`` of the iterations that they left.
    """

    name: str
    iterates: Iterates
    takes: Callable[[Target], bool] = always
    is_automatic: Callable[[Target], bool] = never
    share: float = 1.0
    patience: float = PATIENCE
