"""The optimisation problem: its data, penalties, objective and gradient."""

from gengm.problem.definition import Problem
from gengm.problem.point import Block, Point, Residual
from gengm.problem.posed import Posed

__all__ = ["Block", "Point", "Posed", "Problem", "Residual"]
