"""Judge an estimate from any program, and check our own solvers against each other."""

from gengm.verification.cross import cross_check
from gengm.verification.judge import verify
from gengm.verification.peers import (
    from_glasso,
    from_glmnet,
    from_huge,
    from_mega_cggm,
    from_sklearn,
    from_spring,
)
from gengm.verification.support import Support, prove_support
from gengm.verification.verdict import Verdict

__all__ = [
    "Support",
    "Verdict",
    "cross_check",
    "from_glasso",
    "from_glmnet",
    "from_huge",
    "from_mega_cggm",
    "from_sklearn",
    "from_spring",
    "prove_support",
    "verify",
]
