"""A far value that repeats is named wherever responses come in."""

import numpy as np
import pandas as pd
import pytest

import gengm
from gengm.data.codes import warn_of_codes

RNG = np.random.default_rng(0)
X = RNG.standard_normal((60, 3))


@pytest.mark.parametrize(
    "call",
    [gengm.discover, gengm.GenGM(0.1).fit, gengm.estimators.Ridge().fit, gengm.graphs.support_test],
)
@pytest.mark.parametrize("code", [-9, 999])
def test_the_code_and_its_response_are_named_once(call, code):
    y = pd.Series(np.where(np.arange(60) < 4, code, 5 + X[:, 0]), name="height")
    with pytest.warns(
        UserWarning, match=f"value {code} stands 4 times in response 'height'"
    ) as said:
        call(X, y)
    assert sum("stands" in str(warning.message) for warning in said) == 1


@pytest.mark.filterwarnings("error")
def test_counts_scores_and_censored_values_are_no_codes():
    columns = [
        RNG.random((200, 50)) < 0.03,
        RNG.poisson(0.1, (200, 50)),
        RNG.lognormal(0, 1.5, (200, 50)).round(),
        RNG.standard_normal((200, 50)).clip(-1, 2),
        np.full((200, 1), np.nan),
    ]
    warn_of_codes(np.hstack(columns), None, 1)
