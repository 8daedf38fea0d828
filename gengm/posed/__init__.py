"""A problem as solvers and proofs take it: its settings, and its objective at a point."""

from gengm.posed.point import Block, Point, Residual
from gengm.posed.posed import Posed

__all__ = ["Block", "Point", "Posed", "Residual"]
