"""Gaussian graphical models whose answers come with a proof.

Each name is imported on first use, so that ``import gengm`` itself loads nothing heavy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gengm import conic, datasets, estimators, graphs, plots, structures, studies, theory
    from gengm.certificate import Certificate, certify
    from gengm.estimators import GenGM, GenGMCV, GenGMIC, stability_selection
    from gengm.inputs import ConvergenceWarning
    from gengm.problem import Problem
    from gengm.solution import Solution
    from gengm.solvers import solve, solve_path
    from gengm.verification import Verdict, cross_check, from_mega_cggm, from_spring, verify

__version__ = "0.1.0"

__all__ = [
    "Certificate",
    "ConvergenceWarning",
    "GenGM",
    "GenGMCV",
    "GenGMIC",
    "Problem",
    "Solution",
    "Verdict",
    "certify",
    "conic",
    "cross_check",
    "datasets",
    "estimators",
    "from_mega_cggm",
    "from_spring",
    "graphs",
    "plots",
    "solve",
    "solve_path",
    "stability_selection",
    "structures",
    "studies",
    "theory",
    "verify",
]

_MODULES = {
    "certificate": ("Certificate", "certify"),
    "estimators": ("GenGM", "GenGMCV", "GenGMIC", "stability_selection"),
    "inputs": ("ConvergenceWarning",),
    "problem": ("Problem",),
    "solution": ("Solution",),
    "solvers": ("solve", "solve_path"),
    "verification": ("Verdict", "cross_check", "from_mega_cggm", "from_spring", "verify"),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"gengm.{module}"), name)
    if name in __all__:
        return import_module(f"gengm.{name}")
    raise AttributeError(f"module 'gengm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
