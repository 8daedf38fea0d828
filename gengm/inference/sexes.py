"""A cross's sex and direction, which its genotypes carry with them from the reader to `discover`.

Both decide which genotypes a row can have on the X chromosome, so their effects would pass for a
locus there. They travel in the frame's ``attrs``, which pandas keeps for any part of it.
"""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from gengm._support.types import Array, Indices, Mask

_KEY = "sex_and_direction"


def is_x(chromosomes: Any) -> Mask:
    """Which of these names of chromosomes mean the X."""
    return np.array([bool(re.fullmatch(r"(?i)(chr)?[\W_]*x", name)) for name in chromosomes])


def attach_classes(X: pd.DataFrame, classes: Indices, marker: str) -> None:
    """Record each row's class, and its genotype at one ``marker`` by which to recognise the row."""
    X.attrs[_KEY] = list(map(str, X.index)), classes.tolist(), marker, X[marker].tolist()


def classes_of(X: Any) -> Array | None:
    """Indicators of the rows' classes, if ``X`` carries any."""
    if _KEY not in getattr(X, "attrs", ()):
        return None
    rows, classes, marker, genotypes = X.attrs[_KEY]
    known = pd.DataFrame({"class": classes, "genotype": genotypes}, rows)
    if rows != (labels := list(map(str, X.index))):
        known = known[~known.index.duplicated(keep=False)].reindex(labels)
    with np.errstate(all="ignore"):
        moved = marker in X and abs(np.corrcoef(known.genotype, X[marker])[0, 1]) < 0.99
    if moved or known["class"].hasnans:
        warnings.warn(
            "The rows of this cross have new labels, so their sex and direction are lost. Give "
            "those as covariates, or they may pass for a locus on the X chromosome.",
            stacklevel=4,
        )
        return None
    return pd.get_dummies(known["class"]).to_numpy(float)
