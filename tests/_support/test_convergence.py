import subprocess
import sys
import warnings

import pytest
from sklearn.exceptions import ConvergenceWarning

import gengm
from tests import small


def test_a_filter_on_the_warning_of_scikit_learn_catches_ours():
    with pytest.raises(gengm.ConvergenceWarning):  # The suite turns it into an error.
        gengm.solve(small.problem(), "proximal", max_iter=1)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        assert not gengm.solve(small.problem(), "proximal", max_iter=1).converged


def test_a_solve_that_need_not_warn_loads_neither_scikit_learn_nor_pandas():
    code = (
        "import sys, gengm; assert gengm.solve(gengm.Problem([1, 2, 3], [1, 3, 2])).converged;"
        "print(sorted({'sklearn', 'pandas'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
