"""What R's ``saveRDS`` saved, as cells laid out like those of ``write.csv``."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rdata

from gengm._support.errors import Refusal
from gengm._support.filters import filtered


def read_rds(path: Path) -> list[list[Any]]:
    """The header and the rows of a vector, a matrix or a data frame, each behind its label."""
    content = io.BytesIO(path.read_bytes())
    try:
        # Without its class, a date would pass for a number.
        unknown_class = "Missing constructor.*underlying R object"
        with filtered(), filtered(message=unknown_class, action="error"):
            saved = rdata.read_rds(content)
    except UserWarning as warning:
        kind = str(warning).split('"')[1]
        raise Refusal(
            f"{path} holds an object of class {kind}, which is not read. Save plain numbers, "
            "from as.matrix or as.numeric."
        ) from None
    except Exception:  # A damaged file fails wherever the parser meets the damage.
        raise Refusal(f"{path} is not a readable .rds file. Save it with write.csv.") from None
    if getattr(saved, "ndim", None) not in (1, 2):
        raise Refusal(
            f"{path} holds a list or an array, not one table. Save each part on its "
            "own, as in saveRDS(as.matrix(part), file)."
        )
    frame = saved if isinstance(saved, pd.DataFrame) else _labelled(saved)
    cells = frame.astype(object).where(frame.notna(), "NA")
    return [["", *frame.columns], *map(list, cells.itertuples(name=None))]


def _labelled(array: Any) -> pd.DataFrame:
    """An array under its dimnames. Where it has none, R counts from 1 and from V1."""
    names, dims = getattr(array, "indexes", {}), getattr(array, "dims", ())
    frame = pd.DataFrame(array if isinstance(array, np.ndarray) else array.values)
    axes = [frame.index + 1, [f"V{j + 1}" for j in frame.columns]]
    for axis, dim in enumerate(dims):
        axes[axis] = names.get(dim, axes[axis])
    return frame.set_axis(axes[0], axis=0).set_axis(axes[1], axis=1)
