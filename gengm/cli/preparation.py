"""Columns as the estimators prepare them, for the commands that pose a `Problem` themselves."""

import numpy as np
import pandas as pd

from gengm.data.scaling import Columns


def prepared(table: pd.DataFrame, scale: bool) -> pd.DataFrame:
    """``table`` centred, and with ``scale`` at unit variance (with divisor n)."""
    columns = Columns.of(table.to_numpy(), np.ones(len(table)), scale)
    return pd.DataFrame(columns.values, columns=table.columns)
