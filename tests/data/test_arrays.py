import numpy as np
import pandas as pd
import polars as pl
import pytest

from gengm._support.errors import Refusal
from gengm.data.arrays import as_matrix

CELLS = {"a": [1, 0], "b": [True, None]}


@pytest.mark.parametrize(
    "table", [pd.DataFrame(CELLS), pd.DataFrame(CELLS).convert_dtypes(), pl.DataFrame(CELLS)]
)
def test_a_missing_value_is_nan_or_is_named(table):
    values = as_matrix(table, "Y", allow_missing=True)
    assert np.array_equal(values, [[1, 1], [0, np.nan]], equal_nan=True)
    with pytest.raises(Refusal, match="NaN in row 1, column 'b'"):
        as_matrix(table, "Y")


def test_infinity_is_never_missing():
    with pytest.raises(Refusal, match="infinity in row 1, column 0"):
        as_matrix([np.nan, np.inf], "Y", allow_missing=True)
