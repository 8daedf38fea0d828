"""The problem as a disciplined convex program in CVXPY, to solve as it is or to change."""

from gengm.conic.formulation import Formulation, formulate, formulate_links, formulate_precision

__all__ = ["Formulation", "formulate", "formulate_links", "formulate_precision"]
