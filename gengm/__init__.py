"""Gaussian graphical models whose answers come with a proof."""

from gengm.inputs import ConvergenceWarning

__all__ = ["ConvergenceWarning"]
