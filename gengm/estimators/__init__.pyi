from .baselines.linear_methods import PLS, GLas, Las, Ridge
from .baselines.mrce import MRCE
from .fixed import GenGM
from .selection import GenGMCV, GenGMIC

__all__ = [
    "MRCE",
    "PLS",
    "GLas",
    "GenGM",
    "GenGMCV",
    "GenGMIC",
    "Las",
    "Ridge",
]
