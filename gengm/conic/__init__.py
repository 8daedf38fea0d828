"""The problem as a disciplined convex program in CVXPY, to solve as it is or to change.

Importing this package also makes ``program.solve(method="gengm")`` work for any CVXPY program.
"""

import cvxpy

from gengm.conic.formulation import Formulation, formulate, formulate_links, formulate_precision
from gengm.conic.method import solve_program

__all__ = ["Formulation", "formulate", "formulate_links", "formulate_precision"]

cvxpy.Problem.register_solve("gengm", solve_program)
