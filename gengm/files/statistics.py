"""What R, SPSS and Stata saved, as cells laid out like those of R's ``write.csv``."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rdata

from gengm._support.errors import Refusal
from gengm._support.filters import filtered
from gengm.data.labels import listed


def read_r(path: Path, name: str | None) -> list[list[Any]]:
    """The table or vector of an .rds file, or the one of this ``name`` in an .RData."""
    content, is_one = io.BytesIO(path.read_bytes()), path.suffix.lower() == ".rds"
    try:
        # Without its class, a date would pass for a number.
        unknown_class = "Missing constructor.*underlying R object"
        with filtered(), filtered(message=unknown_class, action="error"):
            saved = rdata.read_rds(content) if is_one else rdata.read_rda(content)
    except UserWarning as warning:
        kind = str(warning).split('"')[1]
        raise Refusal(
            f"{path} holds an object of class {kind}, which is not read. Save plain numbers, "
            "from as.matrix or as.numeric."
        ) from None
    except Exception:  # A damaged file fails wherever the parser meets the damage.
        raise _unreadable(path) from None
    if not is_one:
        saved = _chosen(path, saved, name)
    if getattr(saved, "ndim", None) not in (1, 2):
        raise Refusal(
            f"{path} holds a list or an array, not one table. Save each part on its "
            "own, as in saveRDS(as.matrix(part), file)."
        )
    return _cells(saved if isinstance(saved, pd.DataFrame) else _labelled(saved), True)


def read_spss_or_stata(path: Path) -> list[list[Any]]:
    """The variables' codes, and not their value labels, so that rating scales stay numbers."""
    with path.open("rb") as file:
        try:
            if path.suffix.lower() == ".dta":
                frame = pd.read_stata(file, convert_categoricals=False)
            else:
                frame = pd.read_spss(path, convert_categoricals=False)
        except Exception:
            raise _unreadable(path) from None
    return _cells(frame, False)


def _unreadable(path: Path) -> Refusal:
    return Refusal(f"{path} is not a readable {path.suffix} file. Save it as CSV.")


def _chosen(path: Path, objects: dict[str, Any], name: str | None) -> Any:
    """The object of this ``name`` in a workspace, or else its only table."""
    tables = [key for key, value in objects.items() if getattr(value, "ndim", None) == 2]
    names = (tables or list(objects)) if name is None else [name]
    if len(names) != 1 or names[0] not in objects:
        raise Refusal(f"{path} holds {listed(objects) or 'nothing'}. Name one with --sheet.")
    return objects[names[0]]


def _cells(frame: pd.DataFrame, has_labels: bool) -> list[list[Any]]:
    """The header and the rows."""
    cells = frame.astype(object).where(frame.notna(), "NA")
    header = [""] * has_labels + list(frame.columns)
    return [header, *map(list, cells.itertuples(index=has_labels, name=None))]


def _labelled(array: Any) -> pd.DataFrame:
    """An array under its dimnames. Where it has none, R counts from 1 and from V1."""
    names, dims = getattr(array, "indexes", {}), getattr(array, "dims", ())
    frame = pd.DataFrame(array if isinstance(array, np.ndarray) else array.values)
    axes = [frame.index + 1, [f"V{j + 1}" for j in frame.columns]]
    for axis, dim in enumerate(dims):
        axes[axis] = names.get(dim, axes[axis])
    return frame.set_axis(axes[0], axis=0).set_axis(axes[1], axis=1)
