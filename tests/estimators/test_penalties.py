"""Penalties and constraints in the estimators."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import gengm
from gengm import GenGM, GenGMCV, GenGMIC
from gengm import penalties as pen
from gengm._support.errors import Refusal
from gengm.structures import differences
from tests import small
from tests.reference import table

X, Y = small.data(n=80)
PENALTIES = [
    pen.Group(),
    pen.Group([0, 0, 1, 1, 2, 2]),
    pen.L1() + pen.Fused(),
    pen.Fused(),
    pen.Nuclear(),
    pen.L1() + pen.Bounds(-0.3, 0.3),
]


@pytest.mark.parametrize("penalty", PENALTIES, ids=repr)
@pytest.mark.parametrize("search", [GenGMCV(cv=2), GenGMIC(criterion="aic")])
def test_a_search_ends_at_the_optimum_of_its_choice(search, penalty):
    mtp2 = pen.L1() + pen.Bounds(upper=0)
    search = clone(search).set_params(links_penalty=penalty, precision_penalty=mtp2)
    model = pickle.loads(pickle.dumps(search.fit(X, Y)))
    if "Bounds" in repr(penalty):  # They are in the user's units.
        unit = 0.3 * np.outer(Y.std(axis=0), X.std(axis=0))
        penalty = pen.L1() + pen.Bounds(-unit, unit)
    problem = gengm.Problem(
        *((table - table.mean(axis=0)) / table.std(axis=0) for table in (X, Y)),
        *(model.mu_, model.lam_, model.eta_),
        links_penalty=penalty,
        precision_penalty=mtp2,
    )
    assert model.objective_ == pytest.approx(gengm.solve(problem, "proximal").objective, abs=3e-6)
    assert model.score(X, Y) > 0.05
    assert_allclose(model.at_best().fit(X, Y).coef_, model.coef_)


def test_bounds_are_in_the_users_units_and_groups_go_by_name_past_covariates():
    x = pd.DataFrame(10 * X, columns=list("abcdef")).assign(sex=["F", "M"] * 40)
    groups = dict(zip("fedcba", [2, 2, 1, 1, 0, 0], strict=True))
    penalty = pen.Group(groups) + pen.Bounds(-1e-3, 2e-3)
    model = GenGM(0.01, covariates=["sex"], links_penalty=penalty, tol=1e-9).fit(x, 5 * Y)
    links = model.links().direct_link
    assert (links.min(), links.max()) == pytest.approx((-1e-3, 2e-3))
    assert np.abs(model.direct_links_[:, -1]).max() > 2e-3


def test_a_custom_penalty_is_searched_as_the_built_in_one():
    custom = pen.Custom(lambda T: cp.sum(cp.norm(T, axis=0)))
    settings = {"lams": 0.01, "etas": 0, "cv": 2, "tol": 1e-7}
    ours, expected = (GenGMCV(links_penalty=p, **settings).fit(X, Y) for p in (custom, pen.Group()))
    assert_allclose(ours.coef_, expected.coef_, atol=2e-3)
    with pytest.raises(Refusal, match="no proximal map"):
        GenGMIC(links_penalty=custom).fit(X, Y)


def test_a_dense_penalty_on_many_links_is_refused_by_a_criterion():
    with pytest.raises(Refusal, match="Use GenGMCV"):
        GenGMIC(links_penalty=pen.Nuclear()).fit(*small.data(p=700))


def test_missing_responses_under_a_group_penalty():
    gaps = np.where(np.arange(240).reshape(80, 3) % 7, Y, np.nan)
    linked = GenGM(0.5, links_penalty=pen.Group()).fit(X, gaps).direct_links_ != 0
    complete = GenGM(0.5, links_penalty=pen.Group()).fit(X, Y).direct_links_ != 0
    assert np.array_equal(linked, complete)
    assert (linked == linked[0]).all()


def test_an_idle_constraint_changes_no_link():
    model = GenGM(0.1, eta=0.01, structure=differences(6))
    expected = model.fit(X, Y).direct_links_
    model.set_params(constraints=lambda A, T: [A[0, 0] >= 0]).fit(X, Y)
    assert model.converged_
    assert np.array_equal(model.direct_links_ != 0, expected != 0)


@pytest.mark.parametrize(
    ("rule", "count"), [(lambda A, T: [A[0, 0] >= 0], 84), (lambda A, T: [T <= 0], 79)]
)
def test_constraints_on_cookie_leave_exact_zeros(rule, count):
    cookie = table("data/cookie.csv")
    model = GenGM(mu=0.0168, eta=0.01, structure=differences(256), constraints=rule)
    assert len(model.fit(cookie.iloc[:, 4:], cookie.iloc[:, :4]).links()) == count
    assert model.converged_
