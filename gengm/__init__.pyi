from . import (
    conic,
    datasets,
    estimators,
    files,
    graphs,
    penalties,
    plots,
    structures,
    studies,
    testing,
    theory,
)
from ._support.convergence import ConvergenceWarning
from ._support.errors import Refusal
from .certificate.proof import check
from .certificate.result import Certificate
from .estimators import GenGM, GenGMCV, GenGMIC
from .graphs.tuned import tune
from .inference.findings import discover
from .inference.stability import stability_selection
from .problem import Problem
from .solvers import certify, solve, solve_path
from .solvers.solution import Solution
from .verification import (
    Verdict,
    audit,
    cross_check,
    from_gglasso,
    from_glasso,
    from_glmnet,
    from_huge,
    from_jgl,
    from_mega_cggm,
    from_nilearn,
    from_regain,
    from_sklearn,
    from_spring,
    prove_support,
    verify,
)

__version__: str

__all__ = [
    "Certificate",
    "ConvergenceWarning",
    "GenGM",
    "GenGMCV",
    "GenGMIC",
    "Problem",
    "Refusal",
    "Solution",
    "Verdict",
    "audit",
    "certify",
    "check",
    "conic",
    "cross_check",
    "datasets",
    "discover",
    "estimators",
    "files",
    "from_gglasso",
    "from_glasso",
    "from_glmnet",
    "from_huge",
    "from_jgl",
    "from_mega_cggm",
    "from_nilearn",
    "from_regain",
    "from_sklearn",
    "from_spring",
    "graphs",
    "penalties",
    "plots",
    "prove_support",
    "solve",
    "solve_path",
    "stability_selection",
    "structures",
    "studies",
    "testing",
    "theory",
    "tune",
    "verify",
]
