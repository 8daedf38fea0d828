"""`discover`. The rates that take hundreds of runs are in examples/measure_findings.py."""

from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gengm import Refusal, datasets, discover, structures
from gengm.graphs import DecisiveRowWarning
from gengm.inference.windows import (
    largest_by_draw,
    largest_by_window,
    nearest_neighbours,
    squared_lengths,
)
from gengm.posed.structure import as_structure
from tests.reference import shared

COLUMNS = ["response", "predictor", "candidates", "partial_correlation", "p_value"]
COLUMNS += ["kind", "total_effect", "affects"]


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape)


def pairs(table):
    return sorted(zip(table.response, table.predictor, strict=True))


def within_level(hits):
    return sum(hits) <= stats.binom.isf(0.001, len(hits), 0.05)


@pytest.mark.filterwarnings("ignore:Single rows")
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


def test_the_total_effect_is_the_slope_in_the_datas_units():
    X, Y, z = 50 + 7 * normal(0, 120, 30), normal(1, 120, 2), normal(2, 120)
    Y[:, 0] = 1e3 * (Y[:, 0] + (X[:, 3] - X[:, 8]) / 7 + z)
    Y[:9, 0] = np.nan
    table = discover(X, Y, covariates=z).sort_values("predictor")
    design = np.column_stack([X[:, [3, 8]], z, np.ones(120)])
    assert_allclose(table.total_effect, np.linalg.lstsq(design[9:], Y[9:, 0])[0][:2])


def test_a_locus_that_moves_every_response_is_shared():
    X = np.sign(normal(0, 160, 100))
    Y = X[:, [7]] * np.linspace(0.95, 1.05, 10) + (normal(1, 160, 1) + normal(2, 160, 10)) / 2**0.5
    (row,) = discover(X, Y).itertuples()
    strongest = np.argsort([-np.corrcoef(X[:, 7], y)[0, 1] for y in Y.T])
    assert (row.predictor, row.kind, row.response) == (7, "shared", strongest[0])
    assert row.affects == tuple(strongest)


def test_a_link_that_only_conditioning_creates_is_marked():
    X, noise = np.sign(normal(0, 160, 100)), normal(1, 160, 2) + normal(2, 160, 1)
    table = discover(X, noise + np.outer(X[:, 7], [1.4, 0]))
    assert table[["response", "kind", "affects"]].values.tolist() == [
        [0, "direct", (0,)],
        [1, "conditional", (0,)],
    ]
    assert_allclose(table.total_effect, [1.4, 0], atol=0.25)


def test_a_weak_effect_on_many_responses_is_found_jointly():
    X, signs = normal(0, 200, 50), np.resize([1, -1], 30)
    Y = normal(1, 200, 30) + 0.12 * np.outer(X[:, 5], signs)
    assert (
        np.abs(stats.zscore(Y).T @ stats.zscore(X[:, 5])).max() / 200**0.5 < 4
    )  # No scan sees it.
    assert set(discover(X, Y).predictor) == {5}


def test_more_responses_than_rows_give_total_effects():
    X, Y = normal(0, 30, 20), normal(1, 30, 40)
    Y[:, [3, 9]] += np.outer(X[:, 2], [3, 2])
    table = discover(X, Y)
    assert table[["response", "predictor", "kind", "affects"]].values.tolist() == [
        [3, 2, "shared", (3, 9)]
    ]
    assert table.partial_correlation.isna().all()
    assert "only total effects were tested" in repr(table)


@pytest.mark.parametrize(("name", "threshold"), [("real/mice", 4.65), ("cases/brassica", 3.8)])
@pytest.mark.filterwarnings("ignore:The value")
def test_the_peaks_of_a_scan_of_real_traits_are_candidates(name, threshold):
    """The thresholds are LOD scores that the best of all traits passes in 5% of permutations."""
    with np.load(shared(f"{name}.npz")) as saved:
        X, Y = stats.zscore(saved["X"]), stats.zscore(saved["Y"])
    lods = -len(X) / 2 * np.log10(1 - (Y.T @ X / len(X)) ** 2)
    peaks = {trait.argmax() for trait in lods if trait.max() > threshold}
    assert len(peaks) >= 4
    assert peaks <= set().union(*discover(X, Y).candidates)


def test_a_finding_that_one_row_decides_names_it():
    X = pd.DataFrame(np.random.default_rng(0).binomial(2, 0.5, (250, 20)) - 1.0).add_prefix("m")
    X = X.assign(m4=X.m3).set_axis([f"mouse{k}" for k in range(250)])
    y = 0.6 * X.m9 + normal(1, 250)
    X.loc["mouse7", ["m3", "m4"]], y["mouse7"] = (1, 0), 9.0
    X["rare"] = 1.0 * (X.index == "mouse7")
    with pytest.warns(DecisiveRowWarning, match="'rare' with .* to 0.00 without row mouse7"):
        table = discover(X, y)
    assert dict(zip(table.predictor, table.decisive_row, strict=True)) == {
        "rare": "mouse7",
        "m9": None,
    }


def test_a_response_that_is_observed_where_predictors_vary_most_keeps_the_level():
    X, hits = normal(0, 120, 30) * np.repeat([4, 1], [30, 90])[:, None], []
    for seed in range(20):
        Y = normal([seed, 1], 120, 2)
        Y[30:, 0] = np.nan
        hits.append(len(discover(X, Y)) > 0)
    assert within_level(hits)


@pytest.mark.filterwarnings("ignore:Single rows")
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
    assert_allclose(largest_by_window(rows, windows), (sums**2).max(axis=2))
    single, joint = (sums[..., :2] ** 2).max(axis=2), (sums[..., 2:] ** 2).sum(axis=2)
    expected = [[part[:, 0].max(), part[:, 1:].max()] for part in (single, joint)]
    assert_allclose(largest_by_draw(rows[..., None], 2, windows, np.ones((5, 3)))[..., 0], expected)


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
    found = discover(X, X[:, 1] + 9 * traits[0], groups=samples)
    assert pairs(found) == [(0, 1)]
    assert "compare rows within each of the 20 groups" in str(found)
    assert "compare the means of the 20 groups" in str(
        discover(X[samples], X[:, 0], groups=samples)
    )


def test_a_locus_that_could_lie_anywhere_is_said_to():
    X = normal(0, 40, 1) + 0.05 * normal(1, 40, 60)
    assert "but not where it lies" in str(discover(X, X[:, 7] + normal(2, 40)))
    X = normal(3, 40, 60)
    assert "but not where it lies" not in str(discover(X, 2 * X[:, 7] + normal(2, 40)))


@pytest.mark.parametrize("has_twin", [True, False])
def test_loci_that_could_stand_for_each_other_are_said_to(has_twin):
    X = normal(0, 200, 1) + 0.2 * normal(1, 200, 12)
    if has_twin:  # Without it, the two can only change places.
        X[:, 3] = X[:, 2] + 0.01 * normal(3, 200)
    found = discover(X, X[:, 2] + X[:, 7] + 0.5 * normal(2, 200))
    assert len(found) == 2
    assert ("could also stand for another locus" in str(found)) == has_twin


def test_the_lead_of_a_run_moves_with_it():
    X = normal(0, 300, 1) + 0.7 * normal(1, 300, 8)
    X[:, 3] = -1.2 * X[:, [0, 1, 2, 4, 5, 6, 7]].mean(axis=1) + 0.1 * normal(2, 300)
    X /= X.std(axis=0)
    found = discover(X, X.sum(axis=1) + 0.05 * normal(3, 300), structures.differences(8))
    assert found.width[0] == 8
    assert found.total_effect[0] > 0 < found.partial_correlation[0]


def test_responses_that_cannot_be_tested_are_named():
    X = normal(0, 50, 4)
    Y = pd.DataFrame({"u": 2 * X[:, 0] + normal(2, 50), "flat": 1.0, "empty": np.nan})
    with pytest.warns(UserWarning, match="response 'flat' and 'empty'"):
        assert pairs(discover(X, Y)) == [("u", 0)]
    with pytest.warns(UserWarning, match="0 and 1 are hardly ever observed together"):
        apart = discover(X, np.where(np.arange(50)[:, None] % 2 == [0, 1], Y[["u", "u"]], np.nan))
    with pytest.warns(UserWarning, match="shares of a total"):
        shares = discover(X, np.column_stack([Y.u, 1 - Y.u]))
    for table in apart, shares:
        (row,) = table.itertuples()
        assert (row.predictor, row.kind, sorted(row.affects)) == (0, "shared", [0, 1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"covariates": normal(2, 20, 16)}, "16 terms .* takes 22 independent rows"),
        ({"Y": np.ones(20)}, "Nothing is left to test in response 0"),
        ({"kinship": "yes"}, "must be one of 'auto'"),
        ({"kinship": np.eye(3)}, r"shape \(20, 20\)"),
        ({"kinship": 1 - np.eye(20)}, "not their distances"),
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
