"""`discover`. The rates that take hundreds of runs are in examples/measure_findings.py."""

from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gengm import Refusal, datasets, discover, structures
from gengm.inference.windows import largest_squares, nearest_neighbours, squared_lengths
from gengm.problem.structure import as_structure

COLUMNS = ["response", "predictor", "candidates", "partial_correlation", "p_value"]


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape)


def pairs(table):
    return sorted(zip(table.response, table.predictor, strict=True))


def within_level(hits):
    return sum(hits) <= stats.binom.isf(0.001, len(hits), 0.05)


def test_the_p_value_is_that_of_all_permutations():
    X, y = normal(0, 7, 3), np.array([0, 0, 0, 1, 1, 3, 9.0])
    X[:, 0] += 0.5 * y
    shuffled = stats.zscore(list(permutations(y)), axis=1)
    largest = np.abs(shuffled @ stats.zscore(X)).max(axis=1)
    exact = np.mean(largest >= largest[0] - 1e-9)
    found = [discover(X, y, level=0.5, random_state=seed).p_value.min() for seed in range(10)]
    assert_allclose(np.mean(found), exact, rtol=0.15)


def test_the_partial_correlation_is_that_of_the_inverse_covariance():
    X, Y, z = normal(0, 120, 30), normal(1, 120, 2), normal(2, 120)
    Y[:, 0] += X[:, 3] - X[:, 8] + z + Y[:, 1]
    table = discover(X, Y, covariates=z).query("response == 0").sort_values("predictor")
    K = np.linalg.inv(np.cov([Y[:, 0], X[:, 3], X[:, 8], Y[:, 1], z]))
    assert list(table.columns) == COLUMNS
    assert list(table.predictor) == [3, 8]
    assert_allclose(table.partial_correlation, -K[0, 1:3] / np.sqrt(K[0, 0] * K.diagonal()[1:3]))


def test_skewed_noise_on_skewed_predictors_keeps_the_level():
    X = np.exp(2 * normal(0, 40, 30))
    assert within_level([len(discover(X, np.exp(2 * normal(k, 40, 2)))) > 0 for k in range(1, 81)])
    assert list(discover(X, normal(3, 40)).columns) == COLUMNS


@pytest.mark.parametrize("missing", [0, 0.3])
def test_an_effect_through_another_response_is_no_link(missing):
    hits = []
    for seed in range(25):
        X, Y = normal([seed, 0], 150, 10), normal([seed, 1], 150, 2)
        Y = (Y + np.outer(X[:, 4], [2, 0])).cumsum(axis=1)
        Y[np.random.default_rng(seed).random(Y.shape) < missing] = np.nan
        found = pairs(discover(X, Y))
        assert (0, 4) in found
        hits.append(len(found) > 1)
    assert within_level(hits)


def test_one_response_with_gaps_is_its_observed_rows():
    X = normal(0, 60, 8)
    y = pd.Series(X[:, 2] + normal(1, 60), dtype="Float64").mask(np.arange(60) % 3 == 0)
    seen = y.notna().to_numpy()
    pd.testing.assert_frame_equal(discover(X, y), discover(X[seen], y[seen].to_numpy(float)))


def test_the_structure_finds_runs_that_single_predictors_miss():
    data = datasets.make_scenario(2)
    table = discover(data.X, data.Y, data.structure)
    assert sorted(table.response) == [0, 1, 2]
    for row in table.itertuples():
        assert np.mean(data.direct_links[row.response, list(row.candidates)] != 0) > 0.7
        assert row.partial_correlation * data.direct_links[row.response].sum() < 0
    assert len(discover(data.X, data.Y)) < 3


def test_a_baseline_shared_by_all_predictors_hides_nothing():
    X = 30 * normal(0, 60, 1) + normal(1, 60, 20)
    assert pairs(discover(X, X[:, 3] - X[:, 11] + normal(2, 60) / 2)) == [(0, 3), (0, 11)]
    assert within_level([len(discover(X, normal([k, 3], 60))) > 0 for k in range(40)])


def test_windows_are_the_nearest_markers_of_one_chromosome():
    L = structures.genetic_map([1, 2, 1, 1, 2], [0, 5, 30, 20, 9])
    windows = nearest_neighbours(as_structure(L, 5))
    assert windows.tolist() == [[0, 3, 2], [1, 4, -1], [2, 3, 0], [3, 2, 0], [4, 1, -1]]
    rows = normal(0, 5, 4)
    sums = rows[windows].cumsum(axis=1) * (windows >= 0)[..., None]
    assert_allclose(squared_lengths(rows, windows), (sums**2).sum(axis=2))
    expected = [(sums[:, part] ** 2).max(axis=(0, 1)) for part in (slice(1), slice(1, 3))]
    assert_allclose(largest_squares(rows, windows, np.ones((5, 3))), expected)


def test_labels_carry_the_map_and_a_category_removes_confounding():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(normal(1, 90, 4), columns=list("abcd"))
    X["site"] = rng.choice(["north", "south", "west"], 90)
    X["a"] += 3 * (X.site == "south")
    X["d"] = X.c + 0.05 * X.d
    Y = pd.DataFrame({"height": X.c + 3 * (X.site == "south") + normal(2, 90)})
    L = structures.genetic_map(["X", "X", 2, 1], [8, 8, 3, 0], markers=list("dcba"))
    assert "a" in set(discover(X.drop(columns="site"), Y, L).predictor)
    table = discover(X, Y, L, ["site"])
    assert table[["chromosome", "position"]].values.tolist() == [["X", 8]]
    assert sorted(table.candidates[0]) == ["c", "d"]
    polars = pl.DataFrame(X.to_dict("list"))
    for other in (
        discover(X.drop(columns="site"), Y, L, X.site),
        discover(polars, pl.DataFrame(Y.to_dict("list")), L, "site"),
        discover(polars.drop("site"), Y, L, polars["site"]),
    ):
        pd.testing.assert_frame_equal(other, table)


def test_replicates_are_not_independent_evidence():
    samples = np.repeat(np.arange(20), 5)
    X = normal(0, 20, 15)[samples] + 0.1 * normal(1, 100, 15)
    traits = [normal([k, 2], 20)[samples] for k in range(20)]
    assert not within_level([len(discover(X, y)) > 0 for y in traits[:8]])
    assert within_level([len(discover(X, y, groups=samples)) > 0 for y in traits])
    X = normal(3, 100, 15)  # These vary within the groups.
    assert pairs(discover(X, X[:, 1] + 9 * traits[0], groups=samples)) == [(0, 1)]


def test_responses_that_cannot_be_tested_are_named():
    X = normal(0, 50, 4)
    Y = pd.DataFrame({"u": 2 * X[:, 0] + normal(1, 50), "flat": 1.0, "empty": np.nan})
    with pytest.warns(UserWarning, match="response 'flat' and 'empty'"):
        assert pairs(discover(X, Y)) == [("u", 0)]
    with pytest.warns(UserWarning, match="0 and 1 are hardly ever observed together"):
        discover(X, np.where(np.arange(50)[:, None] % 2 == [0, 1], Y[["u", "u"]], np.nan))
    with pytest.raises(Refusal, match="shares of a total"):
        discover(X, np.column_stack([Y.u, 1 - Y.u]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"Y": normal(1, 20, 25)}, "24 other responses.*one at a time"),
        ({"Y": normal(1, 19)}, "20 rows and Y has 19"),
        ({"Y": np.full(20, np.inf)}, "infinity in row 0"),
        ({"level": 5}, "level must be"),
        ({"level": 1e-9}, "higher level"),
        ({"covariates": ["age"]}, "no column 'age'"),
        ({"covariates": pd.Series([None, *"ab" * 9, "a"])}, "missing in row 0"),
        ({"covariates": [0, 1, 2]}, "nothing to test"),
        ({"structure": np.eye(4)}, "wrong size"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(Refusal, match=message):
        discover(**{"X": normal(0, 20, 3), "Y": normal(1, 20)} | change)
