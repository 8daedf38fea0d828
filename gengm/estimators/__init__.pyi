from .baselines import PLS, GLas, Las, Ridge
from .fixed import GenGM
from .mrce import MRCE
from .selection import GenGMCV, GenGMIC
from .stability import stability_selection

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
