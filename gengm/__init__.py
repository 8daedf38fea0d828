"""Gaussian graphical models whose answers come with a proof.

The public names stand in ``__init__.pyi``. Each is imported on first use, so that ``import gengm``
itself loads nothing heavy.
"""

import lazy_loader

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


# Lower layers reach these two through here, for their methods that show or solve.
__all__ = [name for name in __all__ if name not in ("display", "solvers")]
