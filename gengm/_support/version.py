"""The version of gengm."""

__version__ = "0.1.0"
