"""Each lesson runs as a script, and the answer that it gives is true."""

import os
import re
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib import pyplot

import gengm

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture
def lesson(request, tmp_path, monkeypatch):
    """The variables of the lesson that the test is named after, once it has run."""
    script = ROOT / "examples" / f"{request.node.name.removeprefix('test_')}.py"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [script.name, "--quick"])
    yield SimpleNamespace(**runpy.run_path(str(script), run_name="__main__"))
    pyplot.close("all")


def test_every_lesson_is_a_notebook_with_a_test_and_a_row_in_the_manual():
    lessons = [p for p in ROOT.glob("examples/*.py") if not p.name.startswith("measure_")]
    manual = (ROOT / "docs/teaching.md").read_text("utf-8")
    assert {p.name for p in lessons} == set(re.findall(r"^\| `(\w+\.py)`", manual, re.M))
    for path in lessons:
        assert path.read_text("utf-8").startswith("# %% [markdown]\n# # ")
        assert "# ## Exercises" in path.read_text("utf-8")
        assert f"test_{path.stem}" in globals()


def test_01_direct_links(lesson):
    assert lesson.links[1:].max() < 0.05 * lesson.links[0]
    assert lesson.coefficients[1:].min() > 0.5 * lesson.coefficients[0]


def test_02_objective_in_cvxpy(lesson):
    assert len(lesson.terms) == 5
    assert np.allclose(lesson.terms["by hand"], lesson.terms["gengm"], atol=1e-3)
    assert lesson.verdict.optimal


def test_03_what_a_gap_proves(lesson):
    assert lesson.best.gap <= 1e-9
    for early in lesson.stopped.values():
        assert 0.1 < early.objective - lesson.best.objective <= early.gap


def test_04_structure_eta_beta(lesson):
    assert lesson.errors.loc[1, 1] < 0.5 * lesson.errors.loc[0].min()
    assert max(lesson.distances) < 1e-4


def test_05_cookie(lesson):
    assert (lesson.errors < 0.5 * ((lesson.Y_test - lesson.Y.mean(axis=0)) ** 2).mean(axis=0)).all()


def test_06_brassica(lesson):
    found = zip(lesson.findings.response, lesson.findings.chromosome.astype(int), strict=True)
    assert sorted(found) == [(0, 1), (1, 2)]


@pytest.mark.skipif("GENGM_DATA" not in os.environ, reason="needs the real data")
def test_the_real_cross_gives_the_answer_of_its_lesson():
    data = gengm.datasets.fetch_brassica()
    found = gengm.discover(data.X, data.Y, data.structure)
    pairs = zip(found.response.str.rstrip("0123456789"), found.chromosome.astype(int), strict=True)
    assert set(pairs) == {("flower", 2), ("surv", 8)}


def test_07_graph(lesson):
    assert lesson.plain > 0.3 > 0.1 > abs(lesson.partial)
    assert lesson.weights.loc["total_phenols", "flavanoids"].min(skipna=False) > 0.4
    assert lesson.counts.found.min() >= 20
    assert lesson.whole.p_value > 0.05 > lesson.test.p_value
    assert [set(pair) for pair in lesson.test.missing_edges()] == [{"g2", "g3"}]


def test_08_your_own_penalty_and_solver(lesson):
    assert lesson.right.optimal
    assert lesson.history.gap.iloc[-1] < 1e-6
    assert not lesson.wrong.optimal
    assert 0.01 < lesson.wrong.excess_interval[0] <= lesson.stalled.gap.iloc[-1]


def test_09_duality(lesson):
    best = lesson.solution
    assert lesson.crude < lesson.sharp == pytest.approx(best.objective, abs=1e-9)
    assert np.allclose(lesson.dual.Z, lesson.Y - lesson.X @ best.coefficients, atol=1e-4)
    assert lesson.conditions.violation.max() < 1e-4
    assert lesson.difference == pytest.approx(np.abs(best.direct_links).sum(), abs=1e-4)
    ends = re.search(r"least (\d\.\d+).*most (\d\.\d+)", lesson.checked, re.S).groups()
    assert list(map(float, ends)) == pytest.approx([best.objective] * 2, abs=1e-9)


def test_10_beta_below_one(lesson):
    assert lesson.prior[1] > lesson.prior[[0, 2]].mean()
    assert lesson.certified.converged
    assert lesson.verdict.optimal
    ends = []
    for fit, objectives in lesson.runs.values():
        assert np.diff(objectives).max() < 1e-9
        ends.append(objectives[-1])
        T = fit.direct_links  # Stationary: the weight is the slope of the prior at the solution.
        u = np.trace(np.linalg.solve(fit.precision, np.diff(T) @ np.diff(T).T))
        slope = lesson.eta * lesson.beta * u ** (lesson.beta - 1)
        assert fit.effective_eta == pytest.approx(slope, rel=1e-3)
    assert np.ptp(ends) < 1e-6


def test_11_hidden_variables(lesson):
    true = set(lesson.truth.edges)
    assert len(set(lesson.plain.edges_) - true) > len(lesson.plain.edges_) / 2
    assert len(set(lesson.latent.edges_) ^ true) <= 1
    assert lesson.latent.rank_ == 2
    assert lesson.cosines.min() > 0.95


def test_12_two_groups(lesson):
    assert lesson.errors["joint"] < lesson.errors["apart"]
    differing = set(zip(lesson.differing.source, lesson.differing.target, strict=True))
    assert differing == {("g2", "g3"), ("g9", "g10")}
    assert lesson.test.p_value < 0.01
    assert list(lesson.test.edges.query("adjusted_p_value < 0.05").source) == ["g9"]


def test_13_audit_a_solver(lesson):
    assert "diagonal" in str(lesson.verdict.slips)
    assert lesson.meant.optimal
    assert not lesson.report.passed


def test_14_diary(lesson):
    assert {*zip(lesson.across.source, lesson.across.target, strict=True)} == {
        ("stress", "sleep"),
        ("sleep", "mood"),
    }
    assert (2, 3) in lesson.pooled.edges_
    assert (2, 3) in lesson.model.between_.edges_
    assert (2, 3) not in lesson.model.within_.edges_


def test_change_the_model(lesson):
    assert all(solution.gap <= 1e-6 for solution in lesson.variants.values())
    links = {name: solution.direct_links for name, solution in lesson.variants.items()}
    assert links["sign constraints"].max() <= 0 < links["as it is"].max()
    assert np.abs(links["bounds"]).max() == 0.1
    assert np.array_equal(*(links["group penalty"] != 0))
    assert len(np.unique(links["fused penalty"].round(6))) < len(np.unique(links["as it is"])) / 1.5
    assert np.abs(links["contrasts"].sum(axis=1)).max() < 1e-6
    assert links["Huber's penalty"].all()


def test_error_bound(lesson):
    assert 0.7 < lesson.slope < 1.4
    assert lesson.table["bound/error"].min() > 1000


def test_power_and_minimax(lesson):
    assert (np.diff(lesson.needed) > 0).all()
    over_linear = lesson.needed / lesson.crowding
    assert over_linear[1] < 2 * over_linear[0] < over_linear[-1] / 10
