"""Judge an estimate from any program, and check our own solvers against each other."""

from gengm.verification.auditing import Report, audit
from gengm.verification.cross import cross_check
from gengm.verification.joint_peers import from_gglasso, from_jgl, from_nilearn, from_regain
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
    "Report",
    "Support",
    "Verdict",
    "audit",
    "cross_check",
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
    "prove_support",
    "verify",
]
