"""`solve`, `solve_path`, and one module for each algorithm."""

from gengm.solvers.auto import refine
from gengm.solvers.entry import SOLVERS, iterates, solve, solve_path, walk

__all__ = ["SOLVERS", "iterates", "refine", "solve", "solve_path", "walk"]
