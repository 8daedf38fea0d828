"""`solve`, `solve_path`, `certify`, and one module for each algorithm."""

from gengm.solvers.entry import certify, solve
from gengm.solvers.general import provable, with_multipliers
from gengm.solvers.path import solve_path, walk
from gengm.solvers.routes import SOLVERS
from gengm.solvers.values import dual_norm, objective_of, value_of_function

__all__ = [
    "SOLVERS",
    "certify",
    "dual_norm",
    "objective_of",
    "provable",
    "solve",
    "solve_path",
    "value_of_function",
    "walk",
    "with_multipliers",
]
