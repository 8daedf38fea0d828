import numpy as np
import pandas as pd
import polars as pl
import pytest

from gengm import GenGM, GenGMIC, Refusal, stability_selection
from gengm.files import read_cross
from tests.reference import long_only, shared

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(80, 40))).add_prefix("x")
NOISE = pd.Series(RNG.normal(size=80), name="out")
Y = (X.x2 - X.x7 + NOISE / 2).rename("out")


def test_true_links_are_stable_and_the_bound_is_meinshausen_and_buhlmanns():
    table = stability_selection(GenGM(mu=0.01), X, Y, n_subsamples=20)
    assert sorted(table.predictor[table.frequency >= 0.9]) == ["x2", "x7"]
    assert table.false_selections[0] == pytest.approx(table.frequency.sum() ** 2 / 40)
    assert table.false_selections[0] < 0.6
    assert np.isinf(table.false_selections[table.frequency <= 0.5]).all()


def test_a_dense_fit_to_noise_has_no_stable_link():
    dense = GenGM(mu=1e-3, eta=5)
    assert dense.fit(X, NOISE).direct_links_.all()
    assert stability_selection(dense, X, NOISE, n_subsamples=20).frequency.max() < 0.9


def test_a_search_is_held_at_its_choice():
    tuned = GenGMIC().fit(X, Y)
    both = [stability_selection(m, X, Y, n_subsamples=3) for m in (tuned, tuned.at_best())]
    pd.testing.assert_frame_equal(*both)


def test_weights_are_matched_by_label_and_covariates_left_out():
    mu = pd.Series(0.3, X.columns).mask(X.columns == "x2", np.inf)[::-1]
    model = GenGM(mu, covariates="site")
    table = stability_selection(model, X.assign(site=["a", "b"] * 40), Y, n_subsamples=4)
    frequency = table.set_index("predictor").frequency
    assert (frequency["x2"], frequency["x7"], len(table)) == (0, 1, 40)
    model.set_params(mu=pl.DataFrame({"response": "out", **mu.to_dict()}))
    again = stability_selection(model, X.assign(site=["a", "b"] * 40), Y, n_subsamples=4)
    pd.testing.assert_frame_equal(again, table)


def test_a_rare_response_gets_frequencies():
    rare = Y.to_frame().assign(rare=np.arange(80) == 7)
    table = stability_selection(GenGM(), X.iloc[:, :8], rare, n_subsamples=10)
    assert (len(table), table.frequency[0]) == (16, 1)


def test_what_cannot_be_subsampled_is_refused():
    with pytest.raises(Refusal, match="different orders"):
        stability_selection(GenGM(), X, Y[::-1])
    with pytest.raises(Refusal, match="mu > 0"):
        stability_selection(GenGM(mu=0), X.iloc[:, :5], Y, n_subsamples=1)
    with pytest.raises(Refusal, match="Most subsamples of 40 rows"):
        stability_selection(GenGM(mu=0), X, Y, n_subsamples=2)


@long_only
@pytest.mark.parametrize("seed", range(12))
def test_noise_on_hypers_markers_has_no_stable_link(seed):
    cross, noise = (
        read_cross(shared("real/hyper.csv")),
        np.random.default_rng(seed).normal(size=250),
    )
    dense = GenGM(0.002, eta=25 * (seed % 2), structure=cross.structure)
    assert stability_selection(dense, cross.X, noise, n_subsamples=30).frequency.max() < 0.9
