"""A user's function that builds a model, solved at any setting with the least compiling."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import cvxpy as cp

from gengm._support.errors import Refusal
from gengm._support.filters import filtered
from gengm.conic import Formulation
from gengm.problem import Problem
from gengm.solvers.entry import solve
from gengm.solvers.guess import guess
from gengm.tuning.search import Setting
from gengm.tuning.tuner import are_numbers, settings_of


@dataclass(frozen=True, eq=False)
class Builder:
    """``build(problem, **setting)`` over a grid with these ``axes``.

    It gets a ``cp.Parameter`` for each of ``parameters``, and the values themselves for the rest.
    """

    build: Callable[..., Any]
    axes: Mapping[str, list[Any]]
    parameters: Collection[str] = ()

    @classmethod
    def of(
        cls, build: Callable[..., Any], axes: Mapping[str, list[Any]], problem: Any
    ) -> "Builder":
        """A number that varies becomes a parameter, if the model is convex with it as one."""
        if not callable(build):
            raise Refusal("build must be a function of a problem and of the grid's names.")
        varying = [name for name, values in axes.items() if len(values) > 1 and are_numbers(values)]
        if varying and (whole := cls(build, axes, varying))._suits(problem):
            return whole
        found = cls(build, axes)
        for name in varying if len(varying) > 1 else ():
            if (more := cls(build, axes, [*found.parameters, name]))._suits(problem):
                found = more
        return found

    def settings(self) -> list[Setting]:
        """Every combination, in an order that builds the model anew as seldom as possible."""
        return settings_of(self.axes, [name for name in self.axes if name not in self.parameters])

    def _suits(self, problem: Any) -> bool:
        try:
            with filtered():
                model = Built(self, problem).model(self.settings()[0])
                return isinstance(model, Formulation) and model.program().is_dcp()
        except Exception:  # The user's function may do anything with what it takes for a number.
            return False


class Built:
    """The model of one ``problem``, or of a list of them. It keeps the last one that it built."""

    def __init__(self, builder: Builder, problem: Any) -> None:
        self._build, self._problem = builder.build, problem
        self._model: Any = None
        self._plain: Setting = {}
        self._parameters = {
            name: cp.Parameter(name=name, nonneg=min(builder.axes[name]) >= 0)
            for name in builder.parameters
        }

    def model(self, setting: Setting) -> Any:
        """The model at ``setting``."""
        plain = {name: value for name, value in setting.items() if name not in self._parameters}
        if self._model is None or any(
            value is not self._plain[name] for name, value in plain.items()
        ):
            self._model = None
            for parameter in self._parameters.values():
                parameter.value = None  # So that `build` cannot read a value that will change.
            model = self._build(self._problem, **plain, **self._parameters)
            if not isinstance(model, Formulation | Problem):
                kind = "cvxpy.Problem" if isinstance(model, cp.Problem) else type(model).__name__
                raise Refusal(
                    f"build must return a formulation, but returned a {kind}. Start from "
                    "gengm.conic.formulate(problem), and add your terms and constraints to that."
                )
            self._model, self._plain = model, plain
        for name, parameter in self._parameters.items():
            parameter.value = setting[name]
        return self._model

    def roughly(self, setting: Setting, tol: float) -> Any:
        """A `Guess` at ``setting`` or, where the methods stall, the solution."""
        model = self.model(setting)
        found = guess(model, tol) if isinstance(model, Formulation) else None
        return found or self.solve(setting, tol)

    def solve(self, setting: Setting, tol: float) -> Any:
        """The solution at ``setting``."""
        return solve(self.model(setting), tol=tol)
