import numpy as np
import pytest

import gengm
from gengm import penalties as pen
from tests import small
from tests.reference import long_only, problem_of, seeded_rows, table


@pytest.mark.parametrize(
    "number", [k if k in (0, 7, 12) else pytest.param(k, marks=long_only) for k in range(24)]
)
def test_nearly_every_link_of_the_reference_settings_is_decided(number):
    row = table("cases/optima.csv").iloc[number]
    support = gengm.prove_support(gengm.solve(problem_of(row)))
    assert support.undecided.mean() <= 0.01
    assert support.nonzero.sum() <= row.links <= (~support.zero).sum()


@pytest.mark.parametrize("row", seeded_rows("optima.csv")[::3])
def test_every_link_of_the_seeded_settings_is_decided(row):
    support = gengm.prove_support(gengm.solve(problem_of(row)))
    assert support.nonzero.sum() == row.links == (~support.zero).sum()


def test_an_orthogonal_design_has_the_support_of_soft_thresholding():
    X, Y = small.data(p=12)
    X = np.linalg.qr(X)[0] * np.sqrt(30)
    problem = gengm.Problem(X, Y, 0.4, known_precision=np.eye(3))
    with pytest.warns(gengm.ConvergenceWarning):  # What is proved does not depend on the start.
        support = gengm.prove_support(gengm.solve(problem, max_iter=0))
    expected = np.abs(Y.T @ X / 30) > 0.2
    assert (support.nonzero == expected).all()
    assert (support.zero == ~expected).all()


@pytest.mark.parametrize("penalty", [pen.L1(), pen.Group(), pen.L1() + pen.Group()])
def test_neither_twin_is_decided(penalty):
    X, Y = small.data()
    Y = Y + 3 * X[:, :1]
    solution = gengm.solve(gengm.Problem(np.c_[X, X[:, 0]], Y, 0.3, links_penalty=penalty))
    support = gengm.prove_support(solution)
    assert support.undecided[:, [0, 6]].all()
    assert not support.undecided[:, 1:6].any()
    swapped = gengm.verify(
        solution.problem, solution.precision, solution.direct_links[:, [6, 1, 2, 3, 4, 5, 0]]
    )
    assert swapped.optimal
    assert swapped.missing == swapped.spurious == ()
