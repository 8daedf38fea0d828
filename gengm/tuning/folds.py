"""What the argument ``cv`` means, for every estimator that takes it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, check_cv

from gengm._support.arrays import Array, Indices


def split(
    cv: Any, X: Array, Y: Array | None = None, groups: Any = None, random_state: Any = 0
) -> Iterable[tuple[Indices, Indices]]:
    """Training and test rows. A number means shuffled folds that keep ``groups`` together."""
    if not isinstance(cv, int | np.integer):
        return check_cv(cv).split(X, Y, groups)
    if groups is not None:
        return GroupKFold(cv).split(X, groups=groups)
    return KFold(cv, shuffle=True, random_state=random_state).split(X)
