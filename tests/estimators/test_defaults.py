"""What the searches return when they are given nothing but data."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso, Ridge
from sklearn.model_selection import GroupKFold, cross_val_predict, cross_validate

from gengm import GenGM, GenGMCV, GenGMIC
from gengm._support.errors import Refusal
from gengm.datasets import make_runs
from gengm.estimators import Las, pilot
from gengm.estimators.held_out import Split
from gengm.numerics.linalg import correlation
from gengm.structures import differences
from gengm.tuning import policy
from gengm.tuning.folds import split
from gengm.tuning.search import Outcome, Step
from tests import small


def chain(rng, n, p, rho=0.95):
    lags = np.abs(np.subtract.outer(np.arange(p), np.arange(p)))
    return rng.standard_normal((n, p)) @ np.linalg.cholesky(rho**lags).T


def test_noise_seldom_gets_a_link():
    linked = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X, y = chain(rng, 80, 30, 0.8), rng.standard_normal(80)
        model = GenGMCV(differences(30)).fit(X, y)
        linked += len(model.links()) > 0
        assert (len(model.links()) > 0) == (model.evidence_ >= 1.6)
    assert linked <= 2


def test_a_plain_signal_in_eight_rows_is_evidence():
    X, noise = small.data(n=8, p=3, q=1)
    assert GenGMCV().fit(X, 5 * X[:, 0] + 0.3 * noise[:, 0]).links().predictor[0] == 0


def shared_noise(seed):
    rng = np.random.default_rng(seed)
    factors = rng.standard_normal((60, 2)) @ rng.standard_normal((2, 10))
    return rng.choice([-1.0, 1.0], (60, 20)), 0.5 * rng.standard_normal((60, 10)) + factors


def test_noise_that_the_responses_share_seldom_hides_a_link():
    found = 0
    for X, Y in map(shared_noise, range(6)):
        Y[:, 0] += X[:, 7]
        found += np.abs(GenGMCV().fit(X, Y).partial_correlations_).argmax() == 7
    assert found >= 4


def test_shared_noise_alone_seldom_gets_a_link():
    assert sum(GenGMCV().fit(*shared_noise(seed)).direct_links_.any() for seed in range(10)) <= 1


@pytest.mark.parametrize(
    ("score", "links", "ends"), [(0.4995, 30, True), (0.49, 30, False), (0.52, 6, False)]
)
def test_a_step_without_gain_ends_a_path_once_new_links_have_had_their_chance(score, links, ends):
    path = [(1.0, 0), (0.5, 5), (score, links)]
    steps = [Step({}, [Outcome(loss, {"links": count})], loss) for loss, count in path]
    assert policy.Ending(100, 200, 1, relative=policy.RESOLUTION)(steps) == ends


def test_separate_lassos_win_where_causes_differ_and_the_residual_correlation_is_kept():
    rng = np.random.default_rng(0)
    X, B = rng.standard_normal((2150, 40)), np.eye(40, 4)
    Y = 2 * X @ B + 1.5 * rng.standard_normal((2150, 1)) + 0.5 * rng.standard_normal((2150, 4))
    model = GenGMCV().fit(X[:150], Y[:150])
    joint = GenGMCV(lams=model.lam_).fit(X[:150], Y[:150])
    assert (model.separate_, joint.separate_) == (True, False)
    assert model.score(X[150:], Y[150:]) > joint.score(X[150:], Y[150:])
    assert_allclose(correlation(model.covariance_)[np.triu_indices(4, 1)], 0.9, atol=0.06)
    assert_allclose(model.at_best().fit(X[:150], Y[:150]).precision_, model.precision_)


def test_separate_lassos_are_those_of_scikit_learn_under_the_precision_of_their_residuals():
    X, Y = small.data(n=80)
    model = GenGM(0.2, separate=True, standardize=False, tol=1e-11).fit(X, Y)
    lassos = Lasso(0.1, tol=1e-12).fit(X, Y)
    assert_allclose(model.coef_, lassos.coef_, atol=1e-8)
    assert_allclose(
        correlation(model.covariance_), np.corrcoef((Y - lassos.predict(X)).T), atol=1e-5
    )
    assert_allclose(model.direct_links_, -model.precision_ @ model.coef_, atol=1e-12)
    with pytest.raises(Refusal, match="separate=True cannot keep weights"):
        GenGM(separate=True, mu_weights=[1, 1, 1, 1, 1, np.inf]).fit(X, Y)


def test_idle_predictors_do_not_inflate_the_prior():
    made = make_runs(100, 1000, 1, n_test=500, seed=0)  # The best ridge has η = 900 here.
    model = GenGMCV(made.structure).fit(made.X, made.Y)
    rivals = (GenGMCV(made.structure, etas=eta).fit(made.X, made.Y) for eta in (0, 270))
    test = made.X_test, made.Y_test
    assert model.score(*test) > 0.1 + max(rival.score(*test) for rival in rivals)


def test_a_criterion_counts_weights_as_repeated_rows():
    X, Y = small.data(n=14, p=12)
    counts = np.arange(14) % 4 + 1
    weighted = GenGMIC().fit(X, Y, sample_weight=counts)
    repeated = GenGMIC().fit(X.repeat(counts, axis=0), Y.repeat(counts, axis=0))
    assert_allclose(weighted.results_.mu, repeated.results_.mu)
    assert_allclose(weighted.coef_, repeated.coef_, atol=1e-3)


def test_replicates_of_noise_are_no_evidence():
    linked = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X, y = (np.repeat(rng.standard_normal((20, k)), 10, axis=0) for k in (5, 1))
        linked += GenGMCV().fit(X, y, groups=np.arange(200) // 10).direct_links_.any()
    assert linked <= 2


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("search", [GenGMCV, GenGMIC])
def test_a_residual_correlation_is_kept(search, seed):
    rng = np.random.default_rng(seed)
    X, noise = chain(rng, 200, 20, 0.7), rng.standard_normal((200, 2))
    first = X[:, 5] + noise[:, 0]
    R = search().fit(X, np.c_[first, first + 0.7 * noise[:, 1]]).covariance_
    assert R[0, 1] / np.sqrt(R[0, 0] * R[1, 1]) == pytest.approx(1 / np.sqrt(1.49), abs=0.08)


@pytest.mark.parametrize("structure", [None, differences(100)])
def test_a_criterion_gives_a_short_list(structure):
    rng, B = np.random.default_rng(0), np.zeros((100, 3))
    B[rng.choice(100, 9, replace=False), np.arange(9) % 3] = 1
    X = chain(rng, 100, 100)
    model = GenGMIC(structure).fit(X, X @ B + rng.standard_normal((100, 3)))
    found = model.direct_links_ != 0
    # Neighbours correlate at 0.95, so a link may stand a few columns from its cause.
    assert all(found[i, max(j - 2, 0) : j + 3].any() for j, i in np.argwhere(B))
    assert found.sum() <= 3 * np.count_nonzero(B)


def test_a_criterion_refuses_constraints():
    with pytest.raises(Refusal, match="cannot count"):
        GenGMIC(constraints=lambda A, T: T <= 0).fit(*small.data())


@pytest.mark.parametrize("model", [GenGM(lam=0.01), GenGMCV(), GenGMIC()])
@pytest.mark.filterwarnings("ignore:.*settings missed the tolerance")
@pytest.mark.parametrize("wild", ["X", "y", "both"])
def test_an_outlying_row_is_named_and_the_fit_certified(model, wild):
    X, Y = small.data(n=40, p=6, q=2)
    if wild != "y":
        X[7] = 1e6
    if wild != "X":
        Y[7] = 1e6
    with pytest.warns(UserWarning, match=r"Row 7 .* has 1e\+06 in column 0"):
        assert model.fit(X, Y).converged_


@pytest.mark.parametrize("search", [GenGMCV, GenGMIC])
def test_shares_of_a_total_get_a_certified_fit(search):
    X, Y = small.data(n=40, q=5)
    model = search().fit(X, np.exp(Y) / np.exp(Y).sum(axis=1, keepdims=True))
    assert model.converged_
    assert model.lam_ > 0


@pytest.mark.parametrize("p", [6, 60])
def test_the_pilot_is_ridge_regression(p):
    X, Y = small.data(n=40, p=p)
    model, pairs = GenGM(standardize=False), split(4, X)
    whole = model._prepare(X, Y, None)
    splits = Split.each(model._rows, model._spec, pairs)
    found = pilot.ridge(whole.problem, splits, np.ones(3))
    expected = cross_val_predict(Ridge(30 * found.eta), X, Y, cv=pairs)
    assert found.score == pytest.approx(np.mean((Y - expected) ** 2), rel=1e-6)


@pytest.mark.parametrize("method", [GenGMCV(cv=GroupKFold(2)), Las(cv=GroupKFold(2))])
def test_groups_are_routed_to_the_splitter(method):
    (X, Y), groups = small.data(), np.arange(30) % 6
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_validate(method, X, Y, params={"groups": groups}, cv=2, error_score="raise")
    direct = sklearn.clone(method).fit(X[15:], Y[15:], groups=groups[15:])
    assert scores["test_score"][0] == pytest.approx(direct.score(X[:15], Y[:15]))


@pytest.mark.parametrize(("deviance", "links"), [(11, []), (15, [50])])
def test_a_weak_link_is_found_if_it_passes_bonferronis_level(deviance, links):
    """At 0.05 over 100 columns that level is a deviance of 12.4. Shrunk, neither link would pay."""
    rng = np.random.default_rng(0)
    X, noise = rng.standard_normal((100, 100)), rng.standard_normal(100)
    x, rest = np.linalg.qr(np.c_[np.ones(100), X[:, 50], noise])[0].T[1:]
    y = np.sqrt(np.expm1(deviance / 100)) * x + rest
    assert list(GenGMIC().fit(X, y).links().predictor) == links


def test_a_criterion_seldom_links_noise_on_few_rows():
    rng = np.random.default_rng(0)
    fits = (GenGMIC(etas=0).fit(chain(rng, 20, 100), rng.standard_normal(20)) for _ in range(30))
    assert sum(model.direct_links_.any() for model in fits) <= 3
