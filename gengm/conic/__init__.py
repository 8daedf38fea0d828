"""The problem as a disciplined convex program in CVXPY, to solve as it is or to change."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
