"""`solve`, `solve_path`, and one module for each algorithm."""

from gengm.solvers.entry import SOLVERS, iterates, solve, solve_path, walk

__all__ = ["SOLVERS", "iterates", "solve", "solve_path", "walk"]
