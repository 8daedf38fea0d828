"""`solve`, `solve_path`, and one module for each algorithm."""

from gengm.solvers.entry import SOLVERS, solve, solve_path, walk

__all__ = ["SOLVERS", "solve", "solve_path", "walk"]
