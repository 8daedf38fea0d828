from . import conic, datasets, estimators, graphs, plots, structures, studies, theory
from .certificate import Certificate, certify
from .estimators import GenGM, GenGMCV, GenGMIC, stability_selection
from .inputs import ConvergenceWarning
from .problem import Problem
from .solution import Solution
from .solvers import solve, solve_path
from .verification import Verdict, cross_check, from_mega_cggm, from_spring, verify

__version__: str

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
