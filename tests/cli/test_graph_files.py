"""What ``gengm graph`` reads of a study's files, and the report that it writes."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import rdata

from examples.measure_diaries import diary
from gengm import graphs
from gengm.cli.graph_results import Results, add_differences
from tests.graphs.tables import draw, path

CLEAN = pd.DataFrame(draw(100, 4, path(4)), columns=list("abcd")).round(3)


@pytest.fixture(autouse=True)
def without_pictures(monkeypatch, request):
    if "report" not in request.node.name:
        monkeypatch.setattr("gengm.cli.graph_results.add_picture", lambda *_, **__: None)


def assert_clean(result):
    assert result.code == 0, result.err
    assert "Rows: 100. Columns: 4." in result.out
    right = graphs.PartialCorrelations().fit(CLEAN).edge_table()
    assert pd.read_csv("edges.csv")["weight"].tolist() == pytest.approx(right["weight"].tolist())


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_spss_and_stata_files_are_read(run, refusal, suffix):
    getattr(pyreadstat, f"write_{suffix}")(CLEAN, f"data.{suffix}")
    assert_clean(run(f"graph data.{suffix}"))
    Path(f"broken.{suffix}").write_text("a,b\n1,2\n")
    assert f"not a readable .{suffix} file" in refusal(f"graph broken.{suffix} --overwrite")


@pytest.mark.skipif(not hasattr(rdata, "write_rda"), reason="it needs rdata 1.0 to write the file")
def test_one_table_of_an_r_workspace_is_read(run, refusal):
    rdata.write_rda("data.RData", {"items": CLEAN, "others": CLEAN + 1})
    assert "'items' and 'others'. Name one with --sheet" in refusal("graph data.RData")
    assert_clean(run("graph data.RData --sheet items"))


def test_further_header_rows_are_counted_and_can_be_skipped(run, refusal):
    header, body = CLEAN.to_csv(index=False).split("\n", 1)
    Path("data.csv").write_text(f"{header}\nWhy?,How?,When?,Who?\nQ1,Q2,Q3,Q4\n{body}")
    assert "--skip 2" in refusal("graph data.csv")
    assert_clean(run("graph data.csv --skip 2"))


def test_columns_may_be_chosen(run):
    CLEAN.assign(remark="none given", age=range(100)).to_csv("data.csv", index=False)
    assert_clean(run("graph data.csv --columns a,b,c,d"))
    assert "Predictors: 2." in run("fit data.csv --responses a --columns b,c --mu 0.1 --out f").out
    CLEAN.assign(e=CLEAN.a**2).corr().to_csv("matrix.csv")
    assert "Columns: 3." in run("graph matrix.csv --rows 100 --columns a,b,c --overwrite").out


def test_numbers_may_name_the_columns_and_most_of_the_rows(run):
    table = CLEAN.set_axis([8316, 174, 4791, 35], axis=1)
    table.to_csv("ids.csv")
    assert_clean(run("graph ids.csv"))
    lines = [f"{k}b" if k % 5 == 1 else 900 - k for k in range(100)]
    CLEAN.set_axis(lines).to_csv("lines.csv", index_label="line")
    assert_clean(run("graph lines.csv --overwrite"))


def test_a_column_of_the_file_as_it_was_saved_can_be_ignored(run):
    CLEAN.rename(index="s{}".format).T.assign(taxonomy="k__Bacteria").to_csv("otu.csv")
    assert_clean(run("graph otu.csv --transpose --ignore taxonomy"))


def test_constant_columns_and_empty_rows_are_left_out_with_a_note(run):
    header, body = CLEAN.assign(unseen=0).to_csv(index=False).split("\n", 1)
    Path("data.csv").write_text(f"{header}\n-,-,-,-,-\n{body}")
    assert_clean(result := run("graph data.csv"))
    assert "never vary: 'unseen'" in result.err
    assert "1 of 101 rows" in result.err


@pytest.mark.filterwarnings("default::gengm.graphs.DecisiveRowWarning")
def test_the_report_has_the_results_and_the_warnings_and_keeps_text_as_text(run):
    table = CLEAN.rename(columns={"a": "<script>x"}).assign(e=np.cos(np.arange(100) ** 2))
    table.loc[9, ["d", "e"]] = 40
    table.to_csv("data.csv", index=False)
    assert run("graph data.csv --method ggmselect --stability 4").code == 0
    page, nodes = Path("report.html").read_text("utf-8"), pd.read_csv("centrality.csv")
    assert "<script" not in page
    assert "&lt;script&gt;x</text>" in Path("graph.svg").read_text("utf-8")
    top = nodes.iloc[0]
    assert top.strength_lower < top.strength < top.strength_upper
    interval = f"{top.strength:.2f} ({top.strength_lower:.2f} to {top.strength_upper:.2f})"
    for words in "&lt;script&gt;x", "without row 10", "Kind: continuous", "Lower end", interval:
        assert words in page


def test_the_report_shows_letters_that_the_font_lacks_with_one_note(run):
    CLEAN.rename(columns={"a": "불안", "b": "焦虑"}).to_csv("data.csv", index=False)
    result = run("graph data.csv")
    assert (result.code, result.err) == (0, "")
    assert result.out.count("lacks some letters") == 1
    assert ">불안</text>" in Path("graph.svg").read_text("utf-8")


def test_a_difference_that_no_pair_shows_alone_gets_its_nearest_pairs():
    pairs = {"source": list("aabbcc"), "target": list("bcdede"), "adjusted_p_value": 0.2}
    test = SimpleNamespace(sizes={"x": 9, "y": 9}, p_value=0.01, edges=pd.DataFrame(pairs))
    marked = add_differences(results := Results(), test, "arm", 0.05)
    assert marked.empty
    assert results.sections[0].table.equals(test.edges.head(5))
    assert "None passes" in results.sections[0].text


def test_the_report_of_groups_says_what_differs(run):
    X = pd.DataFrame(draw(400, 4, path(4)), columns=list("abcd")).assign(arm=["x", "y"] * 200)
    X.loc[X.arm == "y", "a"] *= -1
    X.to_csv("data.csv", index=False)
    assert run("graph data.csv --by arm --set n_permutations=99").code == 0
    assert "Edges that differ: 1." in Path("report.html").read_text("utf-8")
    assert "differs between the groups" in Path("graph.svg").read_text("utf-8")
    assert set(pd.read_csv("centrality.csv")["group"]) == {"x", "y"}


def test_the_report_of_a_diary_has_its_three_graphs(run, refusal):
    X, subjects, times = diary(np.random.default_rng(0), 100, 20, 0.1)
    table = pd.DataFrame(X).add_prefix("x").assign(id=subjects, day=times)
    table.to_csv("diary.csv", index=False)
    assert run("graph diary.csv --groups id --time day").code == 0
    model = graphs.TemporalGraph().fit(table, groups="id", time="day")
    tables = model.lagged_, model.within_.edge_table(), model.between_.edge_table()
    for name, right in zip(["lagged", "edges", "between"], tables, strict=True):
        assert pd.read_csv(f"{name}.csv")["weight"].tolist() == pytest.approx(list(right["weight"]))
    own = model.lagged_.query("source == target == 'x7'").weight.item()
    for text in "x7", f"↻ {own:.2f}":
        assert f">{text}</text>" in Path("lagged.svg").read_text("utf-8")
    assert "One step of time is 1." in Path("report.html").read_text("utf-8")
    assert "takes no --method" in refusal("graph diary.csv --time day --method glasso")
