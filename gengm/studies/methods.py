"""The paper's methods under its labels, all tuned on the same folds."""

from collections.abc import Iterable
from typing import Any

from gengm.estimators import MRCE, PLS, GenGMCV, GLas, Las, Ridge


def paper_methods(
    structure: Any = None,
    *,
    betas: Iterable[float] = (1.0, 1.02, 1.05),
    precision: Any = None,
    mus: Any = None,
    lams: Any = None,
    etas: Any = None,
    cv: Any = 3,
    standardize: bool | str = True,
) -> dict[str, Any]:
    """Unfitted estimators for `compare`, by label.

    The labels are ``Or`` (only if the true ``precision`` (q, q) is given), ``GenGm 1.02`` and so
    on for each of ``betas``, ``Spr`` (λ = 0, β = 1), ``Gm`` (η = 0), ``Las``, ``GLas``, ``MRCE``,
    ``PLS`` and ``Ridge``. The other arguments are those of `GenGMCV`; the three grids serve the
    graphical methods only. Each ``random_state`` is ``None``, so that `compare` gives all methods
    the same folds, and new ones in each repeat.
    """
    shared = {"cv": cv, "standardize": standardize, "random_state": None}

    def graphical(**changes: Any) -> GenGMCV:
        return GenGMCV(structure, **{"mus": mus, "lams": lams, "etas": etas, **shared, **changes})

    oracle = {} if precision is None else {"Or": graphical(lams=0.0, known_precision=precision)}
    return {
        **oracle,
        **{f"GenGm {beta:g}": graphical(betas=beta) for beta in betas},
        "Spr": graphical(lams=0.0),
        "Gm": graphical(etas=0.0),
        **{method.__name__: method(**shared) for method in (Las, GLas, MRCE, PLS, Ridge)},
    }
