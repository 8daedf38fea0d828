"""Penalties on the direct links and on the precision. Add them, and multiply them by numbers."""

from gengm.penalties.base import Penalty
from gengm.penalties.bounds import Bounds
from gengm.penalties.custom import Custom
from gengm.penalties.fused import Fused
from gengm.penalties.group import Group
from gengm.penalties.l1 import L1
from gengm.penalties.nuclear import Nuclear

__all__ = ["L1", "Bounds", "Custom", "Fused", "Group", "Nuclear", "Penalty"]
