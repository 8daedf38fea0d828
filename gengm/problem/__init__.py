"""The optimisation problem as users pose it."""

from gengm.problem.definition import Problem

__all__ = ["Problem"]
