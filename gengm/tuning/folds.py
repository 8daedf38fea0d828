"""What the argument ``cv`` means, for every estimator that takes it."""

from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, check_cv

from gengm._support.errors import Refusal
from gengm._support.types import Array, Indices
from gengm.data.groups import or_replicates


def groups_for(cv: Any, groups: Any, *tables: Any) -> Any:
    """``groups``, or else any replicates in the ``tables``, unless a splitter decides the folds."""
    return (
        or_replicates(groups, *tables) if cv is None or isinstance(cv, int | np.integer) else groups
    )


def split(
    cv: Any, X: Array, Y: Array | None = None, groups: Any = None, random_state: Any = 0
) -> list[tuple[Indices, Indices]]:
    """Training and test rows. A number means shuffled folds that keep ``groups`` together."""
    try:
        if cv is None and groups is not None:
            cv = GroupKFold()
        elif isinstance(cv, int | np.integer):
            cv = (KFold if groups is None else GroupKFold)(
                cv, shuffle=True, random_state=random_state
            )
        return list(check_cv(cv).split(X, Y, groups))
    except ValueError as error:
        raise Refusal(f"cv cannot split these {len(X)} rows. {error}") from None
