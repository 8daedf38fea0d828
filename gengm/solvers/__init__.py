"""`solve`, `solve_path`, `certify`, and one module for each algorithm."""

from gengm.solvers.entry import certify, solve
from gengm.solvers.general import provable, with_multipliers
from gengm.solvers.path import solve_path, walk
from gengm.solvers.routes import SOLVERS

__all__ = [
    "SOLVERS",
    "certify",
    "provable",
    "solve",
    "solve_path",
    "walk",
    "with_multipliers",
]
