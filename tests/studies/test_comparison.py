from functools import partial

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.model_selection import KFold, ShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVR
from sklearn.tree import ExtraTreeRegressor

from gengm import GenGM, GenGMCV
from gengm.datasets import make_runs
from gengm.estimators import Las
from gengm.studies import compare, paper_methods
from tests import small
from tests.reference import long_only

pytestmark = pytest.mark.filterwarnings("ignore:The chosen")
SCENARIO = partial(make_runs, 40, 12, 2, n_test=30)
DRAWN = SCENARIO(seed=0)
DATA = DRAWN.X, DRAWN.Y
PLAIN = {"ols": LinearRegression(), "mean": DummyRegressor()}
RANDOM = {
    "tree": make_pipeline(StandardScaler(), ExtraTreeRegressor()),
    "search": GenGMCV(mus=0.2, lams=0, etas=[0, 1], cv=2, random_state=None),
    "ridge": RidgeCV(np.geomspace(0.1, 100, 6), cv=KFold(2, shuffle=True)),
}


class Counting(RegressorMixin, BaseEstimator):
    """Predicts ``level``, and raises ``trouble`` at the fit whose number is ``at``."""

    fits, at, trouble = 0, None, None

    def __init__(self, level=0.0):
        self.level = level

    def fit(self, X, y):
        Counting.fits += 1
        if Counting.fits == Counting.at:
            raise Counting.trouble
        return self

    def predict(self, X):
        return np.full((len(X), 2), self.level)


@pytest.fixture(autouse=True)
def _reset_count():
    Counting.fits, Counting.at = 0, None


def untimed(methods=RANDOM, data=SCENARIO, repeats=4, **settings):
    return compare(methods, data, repeats=repeats, **settings).table.drop(columns="seconds")


def test_every_metric_matches_a_fit_made_by_hand():
    def methods(trial):
        return {"Or": GenGM(0.2, known_precision=trial.truth.precision), "Las": Las(0.2)}

    table = compare(methods, lambda seed: DRAWN, repeats=1).table.set_index("method")
    oracle, lasso = GenGM(0.2, known_precision=DRAWN.precision).fit(*DATA), Las(0.2).fit(*DATA)
    for label, model, links in [("Or", oracle, oracle.direct_links_), ("Las", lasso, lasso.coef_)]:
        row, true = table.loc[label], DRAWN.direct_links != 0
        errors = model.predict(DRAWN.X_test) - DRAWN.Y_test
        assert row.prediction_error == pytest.approx(np.mean(errors**2))
        assert row.coefficient_error**2 == pytest.approx(
            ((model.coef_.T - DRAWN.coefficients) ** 2).sum()
        )
        assert row.true_positive_rate == np.count_nonzero(links[true]) / 20
        assert row.false_positive_rate == np.count_nonzero(links[~true]) / 4
        assert row.gap == pytest.approx(model.dual_gap_)
        assert row.seconds > 0
    distance = np.linalg.norm(oracle.direct_links_ - DRAWN.direct_links)
    assert_allclose(table.link_error, [distance, np.nan])


def test_differences_on_simulations_are_those_of_a_paired_t_test():
    result = compare(PLAIN, SCENARIO, repeats=6)
    errors = result.table.pivot(index="repeat", columns="method", values="prediction_error")
    (row,) = result.differences("mean").itertuples()
    test = stats.ttest_rel(errors["ols"], errors["mean"])
    assert row.difference / row.standard_error == pytest.approx(test.statistic)
    assert_allclose(result.summary().standard_error[:2], stats.sem(errors[["ols", "mean"]]))


def test_splits_match_scikit_learn_and_allow_for_their_overlap():
    cv, frames = ShuffleSplit(5, test_size=10, random_state=0), tuple(map(pd.DataFrame, DATA))
    result = compare({"ols": LinearRegression()}, frames, cv=cv)
    errors = -cross_val_score(LinearRegression(), *DATA, cv=cv, scoring="neg_mean_squared_error")
    assert_allclose(result.table.prediction_error, errors)
    assert result.summary().standard_error[0] ** 2 == pytest.approx(
        errors.var(ddof=1) * (1 / 5 + 1 / 3)
    )


def test_a_single_split_takes_its_standard_error_from_the_test_rows():
    result = compare(
        {"zero": Counting(), "one": Counting(1.0)}, DATA, cv=[(range(25), range(25, 40))]
    )
    rows = (1 - 2 * DRAWN.Y[25:]).mean(axis=1)
    (row,) = result.differences("zero").itertuples()
    assert (row.difference, row.standard_error) == pytest.approx((rows.mean(), stats.sem(rows)))


@pytest.mark.parametrize("settings", [{"repeats": 3}, {"cv": 3}])
def test_groups_stay_on_one_side(settings):
    groups, shared = np.arange(40) // 4, []

    def methods(trial):
        shared.append(set(trial.X[:, 0]) & set(trial.X_test[:, 0]))
        return PLAIN

    compare(methods, (groups[:, None], DRAWN.Y), groups=groups, **settings)
    assert shared == [set()] * 3


def test_a_regressor_for_one_response_is_fitted_to_each():
    table = compare({"svr": SVR(kernel="linear")}, lambda seed: DRAWN, repeats=1).table
    B = np.column_stack([SVR(kernel="linear").fit(DRAWN.X, y).coef_[0] for y in DRAWN.Y.T])
    assert table.coefficient_error[0] == pytest.approx(np.linalg.norm(B - DRAWN.coefficients))


@pytest.mark.parametrize("data", [SCENARIO, DATA])
def test_results_depend_on_the_seed_alone(data):
    serial = untimed(data=data)
    assert_frame_equal(untimed(data=data, n_jobs=2), serial, check_exact=True)
    assert_frame_equal(untimed(data=data, repeats=2), serial[:6], check_exact=True)
    assert (untimed(data=data, seed=1).prediction_error != serial.prediction_error).all()


@long_only
def test_a_dask_cluster_gives_the_same_results(tmp_path):
    distributed = pytest.importorskip("distributed")
    settings = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=2, **settings) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config("dask"),
    ):
        table = untimed(n_jobs=-1, folder=tmp_path / "scores")
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert_frame_equal(table, untimed(), check_exact=True)


def test_an_interrupted_run_resumes_where_it_stopped(tmp_path):
    run = partial(untimed, {"zero": Counting()}, repeats=5)
    Counting.at, Counting.trouble = 4, KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt):
        run(folder=tmp_path)
    assert [path.suffix for path in tmp_path.iterdir()] == [".json"] * 3
    resumed = run(folder=tmp_path)
    assert Counting.fits == 4 + 2
    assert_frame_equal(resumed, run(), check_exact=True)


@pytest.mark.parametrize(
    "change",
    [{"seed": 1}, {"methods": {"zero": Counting(1.0)}}, {"data": partial(SCENARIO, r=0.1)}],
)
def test_a_folder_never_lends_results_to_other_settings(tmp_path, change):
    settings = {"methods": {"zero": Counting()}, "repeats": 2}
    untimed(**settings, folder=tmp_path)
    assert_frame_equal(untimed(**settings | change, folder=tmp_path), untimed(**settings | change))


def test_a_damaged_file_is_computed_again(tmp_path):
    first = untimed(folder=tmp_path)
    next(tmp_path.iterdir()).write_text('[{"prediction_')
    assert_frame_equal(untimed(folder=tmp_path), first)


def test_one_failure_costs_no_other_result_and_is_tried_again(tmp_path):
    run = partial(compare, {"zero": Counting(), **PLAIN}, SCENARIO, repeats=3, folder=tmp_path)
    Counting.at, Counting.trouble = 2, RuntimeError("no luck")
    with pytest.warns(UserWarning, match="1 of 9 .* 'zero' in repeat 1: RuntimeError: no luck"):
        assert list(run().summary().repeats[:3]) == [2, 3, 3]
    assert run().table.failure.isna().all()
    assert Counting.fits == 4


def test_the_boxes_show_the_medians_under_the_labels_as_typed():
    result = compare(
        {r"$\cost$": LinearRegression(), "mean": DummyRegressor()}, SCENARIO, repeats=5
    )
    ax = result.plot(ax=Figure().subplots())
    ax.figure.draw_without_rendering()
    assert [label.get_text() for label in ax.get_xticklabels()] == [r"$\cost$", "mean"]
    medians = [line.get_ydata()[0] for line in ax.lines if line.get_linewidth() == 1.6]
    assert_allclose(medians, result.table.groupby("method").prediction_error.median())


def test_the_labels_mean_what_the_paper_says():
    grids = {"mus": 0.2, "lams": 0.05, "etas": 0.5, "betas": [1.02]}
    methods = paper_methods(DRAWN.structure, precision=DRAWN.precision, **grids)
    expected = {
        "Or": GenGM(0.2, 0.0, 0.5, known_precision=DRAWN.precision),
        "GenGm 1.02": GenGM(0.2, 0.05, 0.5, 1.02),
        "Spr": GenGM(0.2, 0.0, 0.5),
        "Gm": GenGM(0.2, 0.05),
    }
    assert list(methods) == [*expected, "Las", "GLas", "MRCE", "PLS", "Ridge"]
    for label, model in expected.items():
        model.set_params(structure=DRAWN.structure).fit(*DATA)
        assert_allclose(methods[label].fit(*DATA).coef_, model.coef_)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"methods": [LinearRegression()]}, "dictionary of regressors"),
        ({"methods": {"ols": LinearRegression}}, "'ols' is not an instance"),
        ({"methods": {"las": Las(-1)}}, "Every fit failed.*mus must be"),
        ({"methods": {"f": make_pipeline(FunctionTransformer(lambda x: x), Las())}}, "pickled"),
        ({"data": DRAWN}, "functools.partial"),
        ({"data": partial(SCENARIO, n_test=0)}, "no test rows"),
        ({"data": (DRAWN.X, np.full(40, np.inf))}, "Y has infinity in row 0"),
        ({"cv": 3}, "For a scenario, give repeats"),
        ({"data": DATA, "cv": 3}, "one of the two"),
        ({"repeats": 0}, "repeats must be an integer"),
    ],
)
def test_bad_input_is_named(tmp_path, arguments, message):
    with pytest.raises(ValueError, match=message):
        compare(**{"methods": PLAIN, "data": SCENARIO, "repeats": 2} | arguments, folder=tmp_path)


def test_labels_and_missing_responses_reach_the_methods():
    X, Y = small.data()
    Y[::7, 0] = np.nan
    x, y = pl.DataFrame(X, schema=list("abcdef")), pd.DataFrame(Y, columns=list("uvw"))
    named = compare({"model": GenGM(covariates=["b"])}, (x, y), cv=2).table
    plain = compare({"model": GenGM(covariates=[1])}, (X, Y), cv=2).table
    assert named.prediction_error.tolist() == pytest.approx(plain.prediction_error.tolist())
    with pytest.raises(ValueError, match="different orders"):
        compare({"model": GenGM()}, (pd.DataFrame(X), y[::-1]))


class LinksOnly(RegressorMixin, BaseEstimator):
    def fit(self, X, Y):
        self.direct_links_ = np.ones((Y.shape[1], X.shape[1]))
        return self

    def predict(self, X):
        return X @ self.direct_links_.T


def test_links_are_scored_though_there_are_no_coefficients():
    drawn = make_runs(n=40, p=12, q=2, n_test=10)
    row = compare({"links": LinksOnly()}, lambda seed: drawn, repeats=1).table.iloc[0]
    assert row["link_error"] == np.linalg.norm(1 - drawn.direct_links)
    assert (row["true_positive_rate"], row["false_positive_rate"]) == (1, 1)
