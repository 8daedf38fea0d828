"""The options of ``gengm verify`` that take another program's own parameters."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    import pandas as pd

    from gengm.problem import Problem

_Pair = tuple[float, float] | None
Spring = Annotated[_Pair, Option(metavar="LAMBDA1 LAMBDA2", help="The penalties of R's spring.")]
MegaCggm = Annotated[_Pair, Option(metavar="Y X", help="The penalties -y and -x of mega-cggm.")]
Glmnet = Annotated[
    _Pair, Option(metavar="LAMBDA ALPHA", help="R's glmnet; mgaussian for several responses.")
]
Sklearn = Annotated[
    _Pair,
    Option(
        metavar="ALPHA L1_RATIO",
        help="scikit-learn's Lasso or ElasticNet; with --penalty group, their MultiTask forms.",
    ),
]
Glasso = Annotated[float | None, Option(metavar="RHO", help="R's glasso(cov(DATA), RHO).")]
Huge = Annotated[float | None, Option(metavar="LAMBDA", help="R's huge, with method glasso.")]


def pose(
    program: str, value: Any, X: "pd.DataFrame", Y: "pd.DataFrame", L: Any, multi_task: bool
) -> "Problem":
    """The problem that ``program`` solves at the parameters ``value``."""
    from gengm.verification import (
        from_glasso,
        from_glmnet,
        from_huge,
        from_mega_cggm,
        from_sklearn,
        from_spring,
    )

    if program == "--spring":
        return from_spring(X, Y, value[0], value[1], L)
    if program == "--mega-cggm":
        return from_mega_cggm(X, Y, *value)
    if program == "--glmnet":
        family = "gaussian" if Y.shape[1] == 1 else "mgaussian"
        return from_glmnet(X, Y, value[0], value[1], family)
    if program == "--sklearn":
        from sklearn.linear_model import ElasticNet, MultiTaskElasticNet

        kind = MultiTaskElasticNet if multi_task else ElasticNet
        return from_sklearn(kind(alpha=value[0], l1_ratio=value[1]), X, Y)
    from gengm.data.arrays import is_symmetric

    if is_symmetric(Y):
        return from_glasso(Y.set_axis(Y.columns), value)
    return from_huge(Y, value) if program == "--huge" else from_glasso(Y.cov(), value)
