"""The optimisation problem: its data, penalties, objective and gradient."""

from gengm.problem.definition import Problem
from gengm.problem.point import Block, Point, Residual

__all__ = ["Block", "Point", "Problem", "Residual"]
