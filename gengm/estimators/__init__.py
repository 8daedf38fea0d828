"""Estimators in scikit-learn's style: at given penalties, or with the penalties chosen."""

from gengm.estimators.fixed import GenGM
from gengm.estimators.selection import GenGMCV, GenGMIC
from gengm.estimators.stability import stability_selection

__all__ = ["GenGM", "GenGMCV", "GenGMIC", "stability_selection"]
