"""`solve`, `solve_path`, `certify`, the one loop, and the methods that it takes."""

from gengm.solvers.entry import certify, solve
from gengm.solvers.methods import SOLVERS
from gengm.solvers.path import solve_path, walk

__all__ = ["SOLVERS", "certify", "solve", "solve_path", "walk"]
