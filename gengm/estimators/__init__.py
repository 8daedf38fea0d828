"""Estimators in scikit-learn's style: at given penalties, or with the penalties chosen."""

from gengm.estimators.baselines import PLS, GLas, Las, Ridge
from gengm.estimators.fixed import GenGM
from gengm.estimators.mrce import MRCE
from gengm.estimators.selection import GenGMCV, GenGMIC
from gengm.estimators.stability import stability_selection

__all__ = [
    "MRCE",
    "PLS",
    "GLas",
    "GenGM",
    "GenGMCV",
    "GenGMIC",
    "Las",
    "Ridge",
    "stability_selection",
]
