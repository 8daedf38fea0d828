"""Gaussian graphical models whose answers come with a proof.

The public names stand in ``__init__.pyi``. Each is imported on first use, so that ``import gengm``
itself loads nothing heavy.
"""

import lazy_loader

from gengm._support.version import __version__ as __version__

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
