import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from gengm.graphs import difference_test
from tests.graphs.tables import draw, path


def groups(sizes, p, seed=0, lost=None):
    """Rows from a chain. The last group lacks the edge ``lost``."""
    edges = [path(p)] * (len(sizes) - 1) + [[edge for edge in path(p) if edge != lost]]
    parts = [
        draw(n, p, each, 0.45, 10 * seed + k)
        for k, (n, each) in enumerate(zip(sizes, edges, strict=True))
    ]
    return np.vstack(parts), np.repeat(list("uvw")[: len(sizes)], sizes)


def named(test):
    found = test.edges[test.edges["adjusted_p_value"] <= 0.05]
    return list(zip(found["source"], found["target"], strict=True))


@pytest.mark.parametrize(
    ("sizes", "p"), [((3000, 2000), 8), ((150, 200, 250), 8), ((200, 200), 210)]
)
def test_the_edge_that_differs_is_named_and_no_other(sizes, p):
    X, by = groups(sizes, p, lost=(3, 4))
    test = difference_test(X, by, n_permutations=99)
    assert (test.p_value, named(test)) == (0.01, [(3, 4)])
    assert list(test.sizes.values()) == list(sizes)


def test_with_many_rows_the_weights_are_each_groups_partial_correlations():
    X, by = groups((300, 200), 6, lost=(3, 4))
    first = difference_test(X, by, n_permutations=99).edges.iloc[0]
    for label in "uv":
        K = np.linalg.inv(np.cov(X[by == label].T))
        assert_allclose(first[f"weight_{label}"], -K[3, 4] / np.sqrt(K[3, 3] * K[4, 4]))


@pytest.mark.parametrize(("sizes", "p"), [((15, 80), 6), ((12, 20), 40)])
def test_equal_graphs_give_uniform_p_values_also_after_covariates(sizes, p):
    found = []
    for seed in range(100):
        Z = draw(sum(sizes), 3, [], seed=seed + 5000)
        X, by = groups(sizes, p, seed)
        test = difference_test(X + Z[:, :1], by, covariates=Z, n_permutations=19, random_state=seed)
        found.append(test.p_value)
    assert np.mean(np.less_equal(found, 0.05)) <= 0.1
    assert_allclose(np.mean(found), 0.525, atol=0.09)


def test_means_scales_and_the_form_of_the_table_change_nothing():
    X, by = groups((60, 90), 5, lost=(1, 2))
    expected = difference_test(pd.DataFrame(X, columns=list("abcde")), by, n_permutations=99)
    X[by == "v"] = X[by == "v"] * [1e-4, 1, 3, 1e5, 2] + 7
    table = {"kind": by} | dict(zip("abcde", X.T, strict=True))
    for frame in pd.DataFrame(table), pl.DataFrame(table):
        test = difference_test(frame, "kind", n_permutations=99)
        assert test.p_value == expected.p_value
        pd.testing.assert_frame_equal(test.edges, expected.edges)


def test_a_covariate_that_acts_in_one_group_makes_no_difference():
    X, by = groups((200, 200), 5)
    age = draw(400, 1, [], seed=7)
    table = (
        pd.DataFrame(X + 2 * age * (by == "v")[:, None]).add_prefix("x").assign(age=age, kind=by)
    )
    assert difference_test(table.drop(columns="age"), "kind", n_permutations=99).p_value == 0.01
    assert difference_test(table, "kind", covariates="age", n_permutations=99).p_value > 0.1


def test_a_copied_column_hides_no_difference():
    X, by = groups((300, 300), 6, lost=(3, 4))
    assert named(difference_test(X[:, [*range(6), 0]], by, n_permutations=99)) == [(3, 4)]


@pytest.mark.parametrize(
    ("by", "message"),
    [
        (["u"] * 40, "only label is 'u'"),
        (["u"] * 37 + ["v"] * 3, "In group 'v': .* at least 8 rows, but there are 3"),
        (["u", "v"] * 10, "each of 40 rows"),
        (["u", "v"] * 19 + [None, "u"], "Row 38 .* has no group"),
        (["u"] * 20 + ["v"] * 20, "Column 1 and 2 does not vary in group 'u'.* no pair"),
        ("kind", "no column 'kind'"),
    ],
)
def test_bad_groups_are_named(by, message):
    X = draw(40, 3, [])
    X[:20, 1:] = 1.0
    with pytest.raises(ValueError, match=message):
        difference_test(X, by)
