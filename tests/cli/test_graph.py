"""The options of ``gengm graph`` for data that are not clean and Gaussian."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from examples.measure_error_rates import chain, counts, items, subjects
from gengm import graphs
from tests.graphs.tables import draw, path


@pytest.fixture
def table():
    X = pd.DataFrame(draw(300, 5, path(3)), columns=list("abcde"))
    X.to_csv("clean.csv", index=False)
    return X


@pytest.mark.filterwarnings("default::gengm.graphs.DecisiveRowWarning")
def test_a_decisive_row_is_counted_from_one_and_the_ranks_tame_it(run, table):
    table.loc[9, ["d", "e"]] = 40
    table.to_csv("spiked.csv", index=False)
    assert "without row 10" in run("graph spiked.csv --method ggmselect").err
    edges = pd.read_csv("edges.csv", keep_default_na=False)
    assert edges["decisive_row"].tolist() == ["10", "", ""]
    assert (
        "ggmselect: 2."
        in run("graph spiked.csv --method ggmselect --nonparanormal --out ranks").out
    )
    assert run("graph spiked.csv --nonparanormal --test ranks/edges.csv").code == 0


def test_stability_and_stars_are_written(run, table):
    assert run("graph clean.csv --method glasso --set criterion=stars --stability 2").code == 0
    assert pd.read_csv("edges.csv")["frequency"].tolist()[:2] == [1, 1]
    assert list(pd.read_csv("stability.csv")) == ["source", "target", "frequency"]
    assert pd.read_csv("path.csv")["score"].between(0, 0.5).all()


def test_cells_may_be_missing_but_not_a_group(run, table):
    table.iloc[5:20, 1] = np.nan
    table.assign(kind=["x", "y"] * 150).to_csv("gaps.csv", index=False)
    for options in (
        "--ignore kind",
        "--ignore kind --method glasso",
        "--by kind --set n_permutations=19",
    ):
        assert "Missing cells: 15." in run(f"graph gaps.csv {options} --overwrite").out
        edges = pd.read_csv("edges.csv")
        assert {"ab", "bc"} <= set(edges["source"] + edges["target"])
    refusal = run("graph gaps.csv --ignore kind --by b")
    assert (refusal.code, "column 'b', row 6. Fill that in" in refusal.err) == (2, True)


def test_groups_come_from_a_file(run, table):
    Path("groups.csv").write_text("node,kind\nb,x\na,x\nc,y\nd,y\nother,z\n")
    result = run("graph clean.csv --node-groups groups.csv")
    assert (result.code, "gives no group to 'e'" in result.err) == (0, True)
    assert "needs two columns" in run("graph clean.csv --node-groups clean.csv --overwrite").err


def test_a_negative_seed_is_bad_input(run, table):
    result = run("graph clean.csv --method bayes --set random_state=-1")
    assert result.code == 2
    assert "A seed must be" in result.err


def test_covariates_and_intervals_are_those_of_the_library(run, table):
    batch = np.tile(["early", "late"], 150)
    table = table.add(3.0 * (batch == "late"), axis=0).assign(batch=batch)
    table.to_csv("batches.csv", index=False)
    result = run("graph batches.csv --covariates batch --intervals 0.9")
    expected = graphs.PartialCorrelations().fit(table, covariates="batch").edge_table(0.9)
    assert f"Columns: 5. Edges: {len(expected)}." in result.out
    pd.testing.assert_frame_equal(pd.read_csv("edges.csv"), expected)
    assert run("graph batches.csv --covariates batch --test edges.csv").code == 0
    assert run("graph batches.csv --ignore batch --test edges.csv").code == 1


def test_groups_are_compared(run, table):
    table = table.assign(kind=[1] * 100 + [2] * 200)
    table.loc[100:, "a"] *= -1
    table.to_csv("kinds.csv", index=False)
    result = run("graph kinds.csv --by kind --set n_permutations=99 --out found")
    assert (
        "100 of 1, 200 of 2.\nThe graphs differ at level 0.05: the p-value is 0.01." in result.out
    )
    first = pd.read_csv("found/differences.csv").iloc[0]
    assert (first["source"], first["target"]) == ("a", "b")
    assert first["weight_1"] > 0 > first["weight_2"]
    expected = graphs.JointGraphicalLasso().fit(table, "kind").edge_table()
    pd.testing.assert_frame_equal(pd.read_csv("found/edges.csv"), expected)
    assert "joint graphical lasso: 2 in 1, 2 in 2. Shared: 1." in result.out
    assert "--method and --by" in run("graph kinds.csv --by kind --method pc").err


def test_joint_graphs_take_settings_subsamples_and_intervals(run, table):
    table.assign(kind=["x", "y"] * 150).to_csv("kinds.csv", index=False)
    settings = "--set alpha=0.2 --set fusion=0.1 --set penalty=fused --set n_permutations=19"
    result = run(f"graph kinds.csv --by kind {settings} --stability 2 --intervals 0.9")
    assert "alpha = 0.2, fusion = 0.1." in result.out
    edges = pd.read_csv("edges.csv").set_index(["source", "target", "group"])
    assert edges.loc[("a", "b", "y"), "frequency"] == 1
    assert (edges["lower"] < edges["weight"]).all()


def test_too_many_columns_for_joint_graphs_leave_the_test(run, table, monkeypatch):
    monkeypatch.setattr("gengm.graphs.lasso.forms.MOST_ENTRIES", 32)
    table.assign(kind=["x", "y"] * 150).to_csv("kinds.csv", index=False)
    result = run("graph kinds.csv --by kind --set n_permutations=19 --out found")
    assert "There are no graphs. This model is limited to 4 columns in 2 groups" in result.out
    assert [path.name for path in Path("found").iterdir()] == ["differences.csv"]


def test_the_latent_method_writes_its_loadings(run, table):
    table = table.add(np.random.default_rng(0).normal(0, 2, len(table)), axis=0)
    table.to_csv("hidden.csv", index=False)
    result = run("graph hidden.csv --method latent --set alpha=0.1 --set gamma=0.2")
    assert "Hidden variables: 1." in result.out
    loadings = pd.read_csv("loadings.csv", index_col="column")
    assert list(loadings.index) == list(table)
    assert np.allclose(loadings, graphs.LatentGraphicalLasso(0.1, 0.2).fit(table).loadings_)


def test_variables_in_rows_give_the_same_graph(run, table):
    table.add_prefix("case", axis=0).T.to_csv("rows.csv")
    assert run("graph rows.csv --transpose").code == 0
    pd.testing.assert_frame_equal(
        pd.read_csv("edges.csv"), graphs.PartialCorrelations().fit(table).edge_table()
    )


def test_subjects_are_asked_about_named_or_said_to_be_none(run, refusal):
    table = subjects(chain(8, 0), np.random.default_rng(0), 30, 20).sample(frac=1, random_state=0)
    table.rename(columns=lambda name: f"x{name}".replace("xid", "id")).to_csv("s.csv", index=False)
    assert "30 labels in 'id'. If rows with one label are one" in refusal("graph s.csv")
    assert "--categories id" in refusal("graph s.csv --covariates id")
    out = run("graph s.csv --groups id").out
    assert "Edges: 0.\n" in out
    assert "Subjects: 30." in out
    assert "Edges: 0.\n" in run("graph s.csv --categories id --overwrite").out
    assert run("graph s.csv --groups id --test edges.csv").code == 0
    assert run("graph s.csv --groups none --test edges.csv").code == 1


def test_the_output_says_which_kind_was_used(run, refusal):
    rng = np.random.default_rng(0)
    answers = pd.DataFrame(items(chain(4), rng, 300)).add_prefix("q")
    answers.to_csv("items.csv", index=False)
    assert "scores of the 4 items; --kind ordinal" in run("graph items.csv").out
    assert "Kind: ordinal." in run("graph items.csv --kind ordinal --overwrite").out
    expected = graphs.PartialCorrelations(kind="ordinal").fit(answers).edge_table()
    pd.testing.assert_frame_equal(pd.read_csv("edges.csv"), expected)
    reads = pd.DataFrame(counts(chain(20), rng, 200)).add_prefix("t")
    reads.to_csv("reads.csv", index=False)
    assert "--kind composition" in refusal("graph reads.csv --out reads")
    reads.div(reads.sum(axis=1), axis=0).round(6).to_csv("shares.csv", index=False)
    assert "Kind: composition." in run("graph shares.csv --out shares").out


def test_a_printed_matrix_needs_its_rows(run, refusal, table):
    lower = table.corr().where(np.tri(5, dtype=bool))
    pd.concat([lower, table.agg(["mean", "std"])]).to_csv("printed.csv")
    assert "--rows 300" in refusal("graph printed.csv")
    assert "Rows: 300. Columns: 5." in run("graph printed.csv --rows 300").out
    expected = graphs.PartialCorrelations().fit(table).edge_table()
    pd.testing.assert_frame_equal(pd.read_csv("edges.csv"), expected)
    assert "Rows: 300." in run("graph printed.csv --rows 300 --test edges.csv").out
    assert "--rows is for a matrix" in refusal("graph clean.csv --rows 300")


def test_a_misspelt_level_of_a_covariate_shows(run, table):
    table.assign(site=["North", "south", *["North", "South"] * 149]).to_csv("s.csv", index=False)
    assert (
        "'site' has 3 levels. Their rows, fewest first: 'south' (1)"
        in run("graph s.csv --covariates site").err
    )
