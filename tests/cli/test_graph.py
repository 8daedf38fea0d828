"""The options of ``gengm graph`` for data that are not clean and Gaussian."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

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
    assert "without row 10" in run("graph spiked.csv").err
    edges = pd.read_csv("edges.csv", keep_default_na=False)
    assert edges["decisive_row"].tolist() == ["10", "", ""]
    assert "ggmselect: 2." in run("graph spiked.csv --nonparanormal --out ranks").out
    assert run("graph spiked.csv --nonparanormal --test ranks/edges.csv").code == 0


def test_stability_and_stars_are_written(run, table):
    assert run("graph clean.csv --method glasso --set criterion=stars --stability 2").code == 0
    assert pd.read_csv("edges.csv")["frequency"].tolist()[:2] == [1, 1]
    assert list(pd.read_csv("stability.csv")) == ["source", "target", "frequency"]
    assert pd.read_csv("path.csv")["score"].between(0, 0.5).all()


def test_only_the_graphical_lasso_takes_missing_cells(run, table):
    table.iloc[5:20, 1] = np.nan
    table.to_csv("gaps.csv", index=False)
    refusal = run("graph gaps.csv")
    assert (refusal.code, "'b'" in refusal.err) == (2, True)
    result = run("graph gaps.csv --method glasso")
    assert "glasso: 2.\nMissing cells: 15." in result.out


def test_groups_come_from_a_file(run, table):
    Path("groups.csv").write_text("node,kind\nb,x\na,x\nc,y\nd,y\nother,z\n")
    result = run("graph clean.csv --node-groups groups.csv")
    assert (result.code, "gives no group to 'e'" in result.err) == (0, True)
    assert "needs two columns" in run("graph clean.csv --node-groups clean.csv --overwrite").err


def test_a_negative_seed_is_bad_input(run, table):
    result = run("graph clean.csv --method bayes --set random_state=-1")
    assert result.code == 2
    assert "A seed must be" in result.err
