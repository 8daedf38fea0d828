"""Models and reports from Python."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from gengm import GenGM, GenGMCV, Refusal, discover
from gengm.files import load_model, save_model, write_report

FROZEN = Path(__file__).with_name("model-format-2.json")
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(20, 2)), columns=["a", "b"]).assign(sex=["f", "m"] * 10)
Y = pd.DataFrame({"y": 3 * X.a + (X.sex == "m"), "z": 0.0}) + RNG.normal(size=(20, 2))
NUMBERS = X[["a", "b"]].to_numpy()

INPUTS = {
    "categories": (X, Y, {"covariates": "sex"}),
    "polars": (
        pl.DataFrame(X.to_dict("list")),
        pl.DataFrame(Y.to_dict("list")),
        {"covariates": "sex"},
    ),
    "arrays": (NUMBERS, Y.y.to_numpy(), {"mu": np.array([0.1, 0.2])}),
    "wavelengths": (pd.DataFrame(NUMBERS, columns=[1100, 1102]), Y.y, {}),
    "unnamed frames": (pd.DataFrame(NUMBERS), pd.DataFrame(Y.to_numpy()), {"covariates": [1]}),
}


@pytest.mark.parametrize("name", INPUTS)
def test_a_saved_model_and_a_report_agree_with_the_estimator(name, tmp_path):
    x, y, settings = INPUTS[name]
    model = GenGM(**settings).fit(x, y)
    save_model(model, tmp_path)
    saved = load_model(str(tmp_path / "model.json"))
    assert_allclose(saved.predict(x), model.predict(x), strict=True)
    assert_allclose(saved.predict_interval(x, 0.8), model.predict_interval(x, 0.8))
    pd.testing.assert_frame_equal(saved.diagnostics(x), model.diagnostics(x))
    found = write_report(model, x, y, tmp_path / "report.html")
    expected = discover(x, y, covariates=model.covariates)
    assert_allclose(found.partial_correlation, expected.partial_correlation)
    page = (tmp_path / "report.html").read_text("utf-8")
    parts = "1 finding.", f"{model.held_out_.error[0]:.4g}", "fitted link", "Certified"
    assert sorted(parts, key=page.index) == list(parts)
    assert ("Network" in page) == (np.ndim(y) == 2)


def test_a_model_of_format_2_keeps_opening(tmp_path):
    frozen, saved = json.loads(FROZEN.read_bytes()), load_model(FROZEN)
    new = pd.DataFrame({"sex": ["f", "m"], "remark": "", "b": [0, 90], "a": [0, 1]})
    means = (
        frozen["intercept"] + np.array([[0, 0, 0], [1, 90, 1]]) @ np.array(frozen["coefficients"]).T
    )
    assert_allclose(saved.predict(new), means)
    # Of 20 errors, the 19th smallest gives 90%.
    assert_allclose(saved.predict_interval(new)[1], means + frozen["intervals"]["quantiles"][18])
    assert list(saved.diagnostics(new).outside) == [False, True]
    with pytest.raises(Refusal, match="lacks 'a'"):
        saved.predict(new.drop(columns="a"))
    save_model(GenGM(covariates="sex").fit(X, Y), tmp_path)
    assert json.loads((tmp_path / "model.json").read_bytes()).keys() >= frozen.keys()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"intervals": []}, "lacks the list 'quantiles'"),
        ({"intervals": {"quantiles": [], "counts": [1, 1]}}, "must hold errors"),
        ({"domain": {"axes": [], "mean": [0]}}, "'mean' must hold 3"),
        ({"levels": {"sex": ["f", "m", "x"]}}, "do not follow"),
        ({"covariates": "sex"}, "must list some"),
    ],
)
def test_a_damaged_model_is_refused(change, message, tmp_path):
    (tmp_path / "model.json").write_text(json.dumps(json.loads(FROZEN.read_bytes()) | change))
    with pytest.raises(Refusal, match=message):
        load_model(tmp_path)


def test_the_report_of_noise_says_so_and_draws_nothing(tmp_path):
    assert write_report(GenGMCV().fit(NUMBERS, Y.z), NUMBERS, Y.z, tmp_path / "page.html").empty
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "Nothing was found" in page
    assert "<img" not in page


def test_a_report_tells_untested_from_nothing_found(tmp_path):
    few = np.where(np.arange(20) < 5, NUMBERS[:, 0], np.nan)
    model = GenGM(mu=9).fit(NUMBERS, few)
    with pytest.warns(UserWarning, match="takes 6 independent rows, and there are 5"):
        assert write_report(model, NUMBERS, few, tmp_path / "page.html") is None
    assert "could not be tested" in (tmp_path / "page.html").read_text("utf-8")
    with pytest.raises(Refusal, match="shape"):
        write_report(model, NUMBERS, Y, tmp_path / "page.html")
