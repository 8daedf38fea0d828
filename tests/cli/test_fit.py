"""``gengm fit``, and ``gengm predict`` on what it wrote."""

import base64
import io
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from gengm import GenGM, GenGMCV, GenGMIC, check, discover, penalties, structures
from tests.genotypes import families, reciprocal_cross
from tests.reference import shared

FIT = "fit data.csv --responses y,z --out out"
FROZEN = Path(__file__).with_name("model-format-1.json")


def saved_model():
    return json.loads(Path("out/model.json").read_bytes())


def test_a_skewed_response_is_named(run, data):
    assert "skewed" not in run(f"{FIT} --mu 0.1").err
    data.assign(y=np.exp(data.y / 2).mask(data.index == 3)).to_csv("data.csv", index=False)
    assert "residuals of 'y' are strongly skewed" in run(f"{FIT} --mu 0.1 --overwrite").err


def test_the_files_hold_the_librarys_fit(run, data):
    assert run(f"{FIT} --mu 0.2 --lam 0.05 --eta 0.3 --beta 1.5 --differences 2").code == 0
    X = data[list("abcde")]
    model = GenGM(0.2, 0.05, 0.3, 1.5, structures.differences(5, 2)).fit(X, data[["y", "z"]])
    pd.testing.assert_frame_equal(pd.read_csv("out/links.csv"), model.links())
    assert np.allclose(saved_model()["precision"], model.precision_)
    found, written = discover(X, data[["y", "z"]], model.structure), pd.read_csv("out/findings.csv")
    assert len(found) > 0
    joined = {name: found[name].map("; ".join) for name in ("candidates", "affects")}
    pd.testing.assert_frame_equal(found.assign(**joined), written.drop(columns="meaning"))

    data.iloc[:, ::-1].assign(remark="text").set_axis(range(100, 140)).to_csv("new.csv", sep=";")
    predicted = pd.read_csv(io.StringIO(run("predict out new.csv").out), index_col=0)
    assert list(predicted.index) == list(range(100, 140))
    assert np.allclose(predicted[["y", "z"]], model.predict(X))
    lower, upper = model.predict_interval(X)
    assert np.allclose(predicted[["y_lower", "z_upper"]], np.c_[lower[:, 0], upper[:, 1]])
    assert np.allclose(predicted.leverage, model.diagnostics(X).leverage)


def test_the_one_standard_error_rule_and_its_score_are_the_librarys(run, data):
    printed = run(f"{FIT} --lam 0 --eta 0 --one-se").out
    model = GenGMCV(lams=0, etas=0, one_se=True).fit(data[list("abcde")], data[["y", "z"]])
    assert model.best_index_ != model.results_.score.idxmin()
    assert saved_model()["penalties"]["mu"] == pytest.approx(model.mu_)
    assert f"z: {model.held_out_.error[1]:.4g} against" in printed


def test_with_no_penalty_the_predictions_are_least_squares(run, data):
    assert run("fit data.csv --responses y --ignore z --mu 0 --tol 1e-12 --out out").code == 0
    assert run("predict out/model.json data.csv --out fitted.csv").code == 0
    X = np.c_[np.ones(40), data[list("abcde")]]
    assert np.allclose(pd.read_csv("fitted.csv").y, X @ np.linalg.lstsq(X, data.y)[0], atol=1e-4)


def test_cross_validation_chooses_what_is_not_given(run, data):
    assert run(f"{FIT} --lam 0 --eta 0 --folds 3 --seed 4").code == 0
    search = GenGMCV(lams=0, etas=0, cv=3, random_state=4).fit(data.iloc[:, :5], data[["y", "z"]])
    assert saved_model()["penalties"]["mu"] == pytest.approx(search.mu_)
    assert "Choice of penalties" in Path("out/report.html").read_text("utf-8")


def test_a_structure_is_not_ignored_for_want_of_eta(run):
    rng = np.random.default_rng(1)
    X = pd.DataFrame(rng.normal(size=(24, 20))).add_prefix("x")
    X.assign(y=X.sum(axis=1) + rng.normal(0, 2, 24)).to_csv("data.csv")
    np.savetxt("L.txt", structures.differences(20).toarray())
    result = run("fit data.csv --responses y --out out --mu 0.01 --matrix L.txt --folds 3")
    assert "chooses eta" in result.err
    assert saved_model()["penalties"]["mu"] == 0.01
    assert saved_model()["penalties"]["eta"] > 0


def test_names_stay_text_in_the_report_and_the_links(run, data):
    names = {"a": "<script>x</script>", "b": "=1+1", "d": r"$\frac{$ 脂肪", "y": "_y, {{ 7 }}"}
    data.rename(columns=names).to_csv("data.csv", index=False)
    result = run("fit data.csv --out out --mu 0.1 --responses", '"_y, {{ 7 }}",z')
    assert (result.code, result.err) == (0, "")
    page = Path("out/report.html").read_text("utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;x" in page
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert all(source.startswith("data:image/svg+xml") for source in sources)
    _, bars, network = (
        set(ElementTree.fromstring(base64.b64decode(source.split(",")[1])).itertext())
        for source in sources[:3]
    )
    assert f"{names['a']} → {names['y']}" in bars
    assert set(names.values()) <= network
    assert "'=1+1" in set(pd.read_csv("out/links.csv").predictor)


def test_incomplete_rows_are_named_or_dropped_and_counted(run, data):
    data.loc[[1, 5], "c"] = np.nan
    data.to_csv("data.csv", index=False)
    assert "line 3, column 'c'; line 7, column 'c'" in run(f"{FIT} --mu 9").err
    assert "Dropped 2 of 40 rows" in run(f"{FIT} --mu 9 --drop-incomplete").err
    assert saved_model()["rows"] == 38
    predicted = pd.read_csv(io.StringIO(run("predict out data.csv --drop-incomplete").out))
    assert list(predicted.line[:3]) == [2, 4, 5]
    assert np.allclose(predicted.y, data.dropna().y.mean())


def test_an_earlier_result_survives_unless_a_whole_new_one_is_asked_for(run, data, monkeypatch):
    Path("out").mkdir()
    Path("out/links.csv").write_text("earlier")
    assert "already exists" in run(f"{FIT} --mu 0.2").err

    def fill_the_disk(path, content, write=Path.write_bytes):
        if path.name == "report.html":
            raise OSError(28, "No space left on device", str(path))
        write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_the_disk)
        assert "No space left" in run(f"{FIT} --mu 0.2 --overwrite").err
    assert {path.name: path.read_text() for path in Path("out").iterdir()} == {
        "links.csv": "earlier"
    }
    assert run(f"{FIT} --mu 0.2 --overwrite").code == 0
    assert len(pd.read_csv("out/links.csv")) > 0


def test_a_fit_that_is_not_certified_says_so(run, data):
    result = run(f"{FIT} --mu 0.1 --tol 1e-300")
    assert (result.code, saved_model()["certificate"]["converged"]) == (1, False)
    assert "Not certified" in result.out
    assert "Not certified" in Path("out/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit none.csv --responses y --out out", "none.csv: No such file"),
        ("fit data.csv --responses yy --out out", "no column 'yy'. Did you mean 'y'?"),
        ("fit data.csv --responses y --out data.csv/out", "not a folder"),
        (f"{FIT} --ignore a,b,c,d,e", "no column left to be a predictor"),
        (f"{FIT} --ignore y", "both used and ignored"),
        (f"{FIT} --mu -1", "mu must not be negative"),
        (f"{FIT} --mu 1 --solver best", "solver must be one of"),
        (f"{FIT} --folds 50", "too few"),
        (f"{FIT} --differences 1 --map data.csv", "only one of"),
        (f"{FIT} --level 5", "--level must be"),
        (f"{FIT} --covariates y", "only one of --responses"),
        (f"{FIT} --groups a --criterion bic", "need cross-validation"),
        (f"{FIT} --cross --differences 1", "its own map"),
        (f"{FIT} --kind backcross", "Add --cross"),
        (f"{FIT} --encoding klingon", "no encoding called"),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(run, data, words, message):
    result = run(words)
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err
    assert not Path("out").exists()


def test_a_model_of_format_1_keeps_opening(run):
    Path("new.csv").write_text("a,b,c,d,e\n0,0,0,0,0\n1,0,0,2,0\n")
    predicted = pd.read_csv(io.StringIO(run("predict", FROZEN, "new.csv").out))
    frozen = json.loads(FROZEN.read_bytes())
    slope = [row[0] + 2 * row[3] for row in frozen["coefficients"]]
    assert np.allclose(predicted[["y", "z"]] - frozen["intercept"], [[0, 0], slope])
    assert list(predicted) == ["y", "z"]
    assert "Fit it again" in run("predict --level 0.8", FROZEN, "new.csv").err
    Path("new.csv").write_text("a,b,c,d\n0,0,0,0\n")
    assert "no column 'e'" in run("predict", FROZEN, "new.csv").err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 3}, "has format 3"),
        ({"format": True}, "no format number"),
        ({"intercept": [0, float("nan")]}, "it holds NaN"),
        ({"intercept": [0, "1"]}, "'intercept' must hold 2 finite numbers"),
        ({"coefficients": [[1, 2, 3, 4, 5], [1]]}, "'coefficients' must hold 2 by 5"),
        ({"predictors": list("aabcd")}, "'predictors' must list distinct names"),
    ],
)
def test_a_damaged_model_is_refused(run, data, change, message):
    Path("model.json").write_text(json.dumps(json.loads(FROZEN.read_bytes()) | change))
    result = run("predict model.json data.csv")
    assert result.code == 2
    assert message in result.err


def test_brassica_with_its_map_reaches_the_known_optimum(run):
    table, places = shared("data/brassica.csv"), shared("data/brassica_map.csv")
    traits = ",".join(pd.read_csv(table).columns[:8])
    words = f"fit --responses {traits} --out out --mu 0.4185836501794944 --lam 0.01 --eta 0"
    assert run(words, table, "--map", places).code == 0
    # The optimum on which Clarabel and mega-cggm agree.
    assert saved_model()["certificate"]["objective"] == pytest.approx(4.5057816887, abs=1e-6)
    assert "Links on the map" in Path("out/report.html").read_text("utf-8")


def page():
    return Path("out/report.html").read_text("utf-8")


def test_a_dense_fit_is_not_reported_as_links_and_the_evidence_comes_first(run):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_normal((80, 50))).add_prefix("x")
    X.assign(y=X.x20 + X.x21 + 0.5 * rng.standard_normal(80)).to_csv("data.csv", index=False)
    assert run("fit data.csv --responses y --out out --mu 1e-6 --eta 1").code == 0
    assert "over all 50 predictors" in page()
    assert "50 direct links" not in page()
    assert page().index("The evidence for each predictor") < page().index("predictions rest on")


def test_a_criterion_chooses_as_in_the_library(run, data):
    assert run(f"{FIT} --criterion ebic --lam 0").code == 0
    model = GenGMIC(criterion="ebic", lams=0).fit(data.iloc[:, :5], data[["y", "z"]])
    assert saved_model()["penalties"]["mu"] == pytest.approx(model.mu_)
    assert "EBIC, among" in page()


def test_categories_and_missing_responses_reach_the_fit_and_the_predictions(run, data):
    data = data.assign(site=["north", "south", "west", "north"] * 10)
    data["y"] += 5 * (data.site == "west")
    data.loc[[3, 9], "z"] = np.nan
    data.to_csv("data.csv", index=False)
    result = run(f"{FIT} --mu 0.1 --eta 0.1 --covariates site --differences 1")
    assert "2 of 80 response values are missing" in result.err
    assert (
        "3 levels. Their rows, fewest first: 'south' (10), 'west' (10), 'north' (20)." in result.err
    )
    assert "A local optimum" in page()
    assert "site=west" in page()
    X = data.drop(columns=["y", "z"])
    model = GenGM(0.1, eta=0.1, structure=structures.differences(5), covariates=["site"])
    predicted = pd.read_csv(io.StringIO(run("predict out data.csv").out))
    assert np.allclose(predicted[["y", "z"]], model.fit(X, data[["y", "z"]]).predict(X))
    data.assign(site="east").to_csv("new.csv", index=False)
    assert "'east', which the fit has not seen" in run("predict out new.csv").err


@pytest.mark.parametrize("penalty", ["", "--mu 0.01"])
def test_replicates_of_noise_neither_predict_nor_find_anything(run, penalty):
    samples = np.repeat(np.arange(15), 4)
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(15, 21))[samples]).add_prefix("x")
    table.assign(dough=samples).to_csv("data.csv", index=False)
    printed = run(f"fit data.csv --responses x0 --groups dough --out out {penalty}").out
    error, baseline = map(float, re.search(r"x0: (\S+) against (\S+)", printed).groups())
    assert error > baseline / 2  # Folds that split the replicates would predict them exactly.
    assert "Nothing was found" in page()
    assert pd.read_csv("out/findings.csv").empty


def test_separate_lassos_are_named_in_every_output(run):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((150, 40))
    Y = 2 * X[:, :4] + 1.5 * rng.standard_normal((150, 1)) + 0.5 * rng.standard_normal((150, 4))
    pd.DataFrame(np.hstack([Y, X])).add_prefix("v").to_csv("data.csv", index=False)
    assert "A separate lasso" in run("fit data.csv --responses v0,v1,v2,v3 --out out").out
    assert "Each response has a lasso of its own" in page()
    assert json.loads(Path("out/model.json").read_text())["separate"] is True


def test_a_row_far_outside_the_training_data_is_flagged(run, data):
    data.rename(columns={"z": "distance"}).to_csv("data.csv", index=False)
    run("fit data.csv --responses y,distance --out out --mu 0.1")
    data.iloc[2] *= 100
    data.to_csv("new.csv", index=False)
    result = run("predict out new.csv")
    predicted = pd.read_csv(io.StringIO(result.out))
    assert list(np.flatnonzero(predicted.outside)) == [2]
    assert "1 of 40 rows lie outside" in result.err
    assert {"distance", "distance_", "distance_lower"} <= set(predicted)


def test_a_cross_goes_from_its_file_to_a_placed_finding(run):
    rng = np.random.default_rng(0)
    genotypes = rng.choice(["A", "H"], (80, 4))
    rows = pd.DataFrame(genotypes).mask(rng.random((80, 4)) < 0.05, "-")
    rows.insert(0, "sex", ["male", "female"] * 40)
    rows.insert(0, "bp", 2 * (genotypes[:, 2] == "H") + rng.normal(size=80))
    header = "bp,sex,m1,m2,m3,m4\n,,1,1,2,2\n,,0,90,12.5,99\n"
    Path("cross.csv").write_text(
        header + rows.to_csv(index=False, header=False, lineterminator="\n")
    )
    words = "fit cross.csv --cross --responses bp --covariates sex --ignore m1 --out out"
    assert "m3 (chromosome 2, 12.5 cM)" in run(words).out
    assert saved_model()["columns"] == ["m2", "m3", "m4", "sex"]
    predicted = pd.read_csv(io.StringIO(run("predict out cross.csv --cross").out))
    assert np.corrcoef(predicted.bp, rows.bp)[0, 1] > 0.5
    assert "holds categories" in run("fit cross.csv --cross --responses sex --out other").err
    assert "with --cross" in run("fit cross.csv --responses bp --out other").err
    quick = "fit cross.csv --cross --responses bp --mu 0.3 --eta 0 --out other --overwrite"
    assert "--covariates sex" in run(quick).err
    assert "--covariates sex" not in run(f"{quick} --covariates sex").err


def test_the_command_adjusts_the_x_for_the_direction_of_the_cross(run):
    lines = Path(reciprocal_cross()).read_text().split("\n")
    lines[50] = "-," + lines[50].partition(",")[2]  # The rows after it must keep their direction.
    Path("cross.csv").write_text("\n".join(lines))
    words = "fit cross.csv --cross --responses y --mu 0.3 --eta 0 --drop-incomplete --out out"
    printed = run(words).out
    assert list(pd.read_csv("out/findings.csv").chromosome) == [1]
    assert "adjusted for sex and direction" in printed
    assert "adjusted for sex and direction" in page()


def test_related_rows_are_said_to_flatter_the_held_out_errors(run):
    X, background = families(np.random.default_rng(0), 12, 10, 80)
    table = pd.DataFrame(X, [f"line{k}" for k in range(120)]).add_prefix("m")
    table.assign(y=background + X[:, 5]).to_csv("data.csv")
    pd.DataFrame(X @ X.T, table.index, table.index).iloc[::-1, ::-1].to_csv("K.csv")
    found = []
    for option in "", "--kinship K.csv", "--kinship none":
        printed = run(f"fit data.csv --responses y --mu 0.5 --out out --overwrite {option}").out
        assert ("optimistic" in printed) == ("optimistic" in page()) == ("none" not in option)
        found.append(pd.read_csv("out/findings.csv"))
    assert list(found[0].predictor) == list(found[1].predictor) == ["m5"]
    assert found[1].total_effect[0] == pytest.approx(found[0].total_effect[0], rel=0.01)


def test_kinds_and_codes_for_missing_values_reach_every_output(run, data):
    data["z"] += data.y - data.a - data.b
    data.loc[[3, 9], "y"] = -9
    data.to_csv("data.csv", index=False)
    assert "The value -9 stands 2 times in response 'y'" in run(f"{FIT} --mu 0.3").err
    result = run(f"{FIT} --mu 0.3 --missing -9 --overwrite")
    assert result.err == "Note: 2 of 80 response values are missing; the others are used.\n"
    found = pd.read_csv("out/findings.csv").set_index(["predictor", "response"])
    assert (found.kind["a", "y"], found.kind["a", "z"]) == ("direct", "conditional")
    assert found.meaning["a", "z"] == "only given the other responses"
    assert "z: a, only given the other responses" in result.out
    assert "<td>only given the other responses</td>" in page()


def test_a_decisive_row_is_counted_from_one_in_every_output(run, data):
    data.loc[7, "y"] += 30
    data.assign(rare=1 * (data.index == 7)).to_csv("data.csv", index=False)
    assert "without row 8" in run("fit data.csv --responses y --mu 0.3 --out out").err
    assert pd.read_csv("out/findings.csv").set_index("predictor").decisive_row["rare"] == 8
    assert "It rests on row 8 alone" in page()


def test_variables_in_rows_give_the_same_files(run, data):
    run(f"{FIT} --mu 0.3")
    data.rename(index="sample{}".format).T.to_csv("genes.csv", index_label="gene")
    assert "--transpose" in run("fit genes.csv --responses y,z --out other").err
    run("fit genes.csv --transpose --responses y,z --mu 0.3 --out other")
    for name in "findings.csv", "links.csv":
        pd.testing.assert_frame_equal(pd.read_csv(f"other/{name}"), pd.read_csv(f"out/{name}"))
    predicted = pd.read_csv(io.StringIO(run("predict out genes.csv --transpose").out))
    assert np.allclose(predicted.y, pd.read_csv(io.StringIO(run("predict out data.csv").out)).y)


def test_hyper_has_the_two_loci_that_r_qtl_finds(run):
    words = "fit --cross --responses bp --mu 0.3 --eta 0 --out out"
    assert run(words, shared("real/hyper.csv")).code == 0
    found = pd.read_csv("out/findings.csv")
    assert (list(found.chromosome), found.predictor[0]) == ([4, 1], "D4Mit164")
    assert "D1Mit334" in found.candidates[1].split("; ")


@pytest.mark.parametrize(
    ("words", "holds"),
    [
        ("positive --mu 0.1", lambda T, A: T.max() <= 0 < -T.min()),
        ("negative --mu 0.1", lambda T, A: T.min() >= 0 < T.max()),
        ("group --mu 0.5", lambda T, A: set((T != 0).sum(axis=0)) == {0, 2}),
        ("nuclear --mu 1.8", lambda T, A: np.linalg.matrix_rank(T, 1e-6) == 1),
        ("l1 --mu 0.1 --mtp2", lambda T, A: A[0, 1] == 0),
    ],
)
def test_a_penalty_shapes_the_fit_and_its_proof_holds(run, data, words, holds):
    data.assign(z=-data.z - data.y / 4).to_csv("data.csv", index=False)
    assert run(f"{FIT} --proof --penalty {words}").code == 0
    saved, proved = saved_model(), check("out/proof.npz")
    assert holds(np.array(saved["direct_links"]), np.array(saved["precision"]))
    assert [proved.lower, proved.upper] == pytest.approx(
        [saved["certificate"]["objective"]] * 2, abs=2e-6
    )


def test_fused_markers_are_neighbours_on_the_map(run, data):
    Path("map.csv").write_text("marker,chr,cM\na,1,0\nd,1,5\nb,1,9\nc,2,0\ne,2,4\n")
    assert run(f"{FIT} --penalty fused --map map.csv --mu 0.3 --eta 0").code == 0
    fused = 0.5 * penalties.L1() + 0.5 * penalties.Fused([(0, 3), (3, 1), (2, 4)])
    model = GenGM(0.3, links_penalty=fused).fit(data.iloc[:, :5], data[["y", "z"]])
    assert saved_model()["certificate"]["objective"] == pytest.approx(model.objective_, abs=2e-6)
