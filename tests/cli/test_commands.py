"""The entry point, and ``demo``, ``verify``, ``graph`` and ``reproduce``."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.covariance import graphical_lasso

import gengm
from gengm.cli.commands.graph import ESTIMATORS
from tests.reference import shared

VERIFY = "verify data.csv --responses y,z --precision A.csv --direct-links T.csv"


@pytest.mark.parametrize(("flag", "text"), [("--help", "demo"), ("--version", gengm.__version__)])
def test_help_and_version_import_nothing_heavy(flag, text):
    command = [sys.executable, "-X", "importtime", "-m", "gengm", flag]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert text in result.stdout
    assert "typer" in result.stderr
    assert "numpy" not in result.stderr


def test_a_fault_is_not_mistaken_for_a_verdict(run, monkeypatch):
    monkeypatch.setattr(gengm.datasets, "make_scenario", lambda number: 1 / 0)
    result = run("demo")
    assert result.code == 3
    assert "ZeroDivisionError" in result.err


def objectives(text):
    rows = [line.split() for line in text.splitlines()]
    return {row[0]: float(row[1]) for row in rows if len(row) in (4, 5) and "e-" in row[2]}


def test_the_demo_shows_solvers_that_agree(run):
    result = run("demo")
    found, changed = map(objectives, result.out.split("Now a published model"))
    assert list(changed) == ["cvxpy", "clarabel", "auto"]
    assert np.ptp(list(changed.values())) <= 1e-6
    lower, upper = map(float, re.findall(r"from (\S+) to (\S+)\.$", result.out)[0])
    assert lower <= changed["clarabel"] <= upper + 1e-9 < lower + 1e-6
    assert (result.code, list(found)) == (0, ["cvxpy", "clarabel", "cd", "newton", "auto"])
    assert np.ptp(list(found.values())) <= 1e-6


def test_the_cookie_demo_reaches_the_known_optimum(run, monkeypatch):
    monkeypatch.setenv("GENGM_DATA", str(shared("data")))
    result = run("demo --data cookie")
    optimum = pytest.approx(-0.9021144954, abs=1e-6)  # From an independent Newton solver.
    found, changed = map(objectives, result.out.split("Now a published model"))
    assert found == dict.fromkeys(["cvxpy", "clarabel", "newton", "auto"], optimum)
    assert changed["clarabel"] == pytest.approx(changed["auto"], abs=1e-6)
    assert result.code == 0


def test_a_demo_without_its_data_says_where_to_put_them(run, monkeypatch, tmp_path):
    monkeypatch.setenv("GENGM_DATA", str(tmp_path))
    result = run("demo --data brassica")
    assert result.code == 2
    assert "brassica.RData does not exist" in result.err


def save_estimate(A, T):
    pd.DataFrame(A).to_csv("A.csv")
    np.savetxt("T.csv", T)


def test_verify_accepts_least_squares_at_no_penalty_and_names_a_slip(run, data):
    centred = (data - data.mean()).to_numpy()
    X, Y = centred[:, :5], centred[:, 5:]
    B = np.linalg.lstsq(X, Y)[0]
    A = np.linalg.inv(np.cov((Y - X @ B).T, bias=True))
    save_estimate(A, -A @ B.T)
    assert run(f"{VERIFY} --mu 0 --prepare center").code == 0
    assert run(f"{VERIFY} --mu 0.5 --prepare center").code == 1
    save_estimate(A, B)
    result = run(f"{VERIFY} --mu 0 --prepare center")
    assert result.code == 1
    assert "coefficients B" in result.out


@pytest.mark.parametrize(
    ("words", "settings"),
    [
        ("--spring 0.1 0.5 --differences 1", {"eta": 0.5}),
        ("--mega-cggm 0.05 0.2", {"lam": 0.05}),
        (
            "--mu 0.2 --lam 0.05 --eta 0.5 --beta 2 --differences 1",
            {"lam": 0.05, "eta": 0.5, "beta": 2},
        ),
    ],
)
def test_verify_reads_each_programs_penalties(run, data, words, settings):
    scaled = ((data - data.mean()) / data.std(ddof=0)).to_numpy()
    L = gengm.structures.differences(5)
    solution = gengm.solve(
        gengm.Problem(scaled[:, :5], scaled[:, 5:], 0.2, structure=L, **settings)
    )
    save_estimate(solution.precision, solution.direct_links)
    assert run(f"{VERIFY} {words} --prepare standardize").code == 0
    assert run(f"{VERIFY} {words} --prepare predictors").code == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "Give the penalties in one way"),
        ("--mu 1 --spring 1 1", "Give the penalties in one way"),
        ("--spring 1 1 --lam 1", "--spring does not go with --lam"),
        ("--mu 1 --differences 1", "A structure needs its weight"),
    ],
)
def test_verify_drops_no_option_silently(refusal, data, words, message):
    save_estimate(np.eye(2), np.zeros((2, 5)))
    assert message in refusal(f"{VERIFY} {words}")


def test_verify_names_data_that_the_program_left_uncentred(run, data):
    solution = gengm.solve(gengm.Problem(data.iloc[:, :5], data.iloc[:, 5:], 0.2))
    save_estimate(solution.precision, solution.direct_links)
    result = run(f"{VERIFY} --mu 0.2 --prepare center")
    assert result.code == 1
    assert "left uncentred" in result.out


def test_verify_judges_a_graphical_lasso(run, refusal, data):
    precision = graphical_lasso(data.corr().to_numpy(), 0.1, tol=1e-9, enet_tol=1e-10)[1]
    pd.DataFrame(precision, data.columns, data.columns).to_csv("wi.csv")
    words = "verify data.csv --precision wi.csv --prepare standardize"
    assert run(f"{words} --lam 0.1").code == 0
    assert "lam is divided by 2" in run(f"{words} --lam 0.2").out
    assert "Give the penalties in one way" in refusal(f"{words} --lam 0.1 --responses y")


def test_a_correlation_matrix_is_not_taken_for_observations(run, refusal, data):
    data.corr().to_csv("S.csv")
    cause, way_out = refusal("graph S.csv").split(", as in ")
    assert "is a correlation or covariance matrix" in cause
    assert run("graph S.csv " + way_out.strip(".\n")).code == 0


@pytest.fixture
def chain():
    """The graph a, -b, c in a row, and d alone."""
    noise = np.random.default_rng(0).normal(size=(300, 4))
    noise[:, :3] = noise[:, :3].cumsum(axis=1)
    pd.DataFrame(noise, columns=["a", "-b", "c", "d"]).to_csv("chain.csv")


def test_a_graph_is_found_and_its_own_file_passes_the_test(run, chain):
    assert run("graph chain.csv --method pc").code == 0
    edges = pd.read_csv("edges.csv")
    assert set(zip(edges.source, edges.target, strict=True)) == {("a", "'-b"), ("'-b", "c")}
    assert Path("graph.png").read_bytes().startswith(b"\x89PNG")
    assert "already exists" in run("graph chain.csv").err
    result = run("graph chain.csv --test edges.csv")
    assert result.code == 0
    assert "Not rejected" in result.out


def test_a_missing_edge_is_named(run, chain):
    Path("stated.csv").write_text("a,-b\n")
    result = run("graph chain.csv --test stated.csv --set level=0.01 --out test")
    assert result.code == 1
    assert "'c' - '-b'" in result.out
    assert pd.read_csv("test/nodes.csv").node[0] == "c"


def test_settings_reach_the_method(run, chain):
    assert "glasso: 0." in run("graph chain.csv --method glasso --set alpha=2").out
    result = run("graph chain.csv --method glasso --set alfa=2 --overwrite")
    assert result.code == 2
    assert "alpha" in result.err


def test_every_graph_estimator_has_a_method():
    base, public = gengm.graphs.GraphEstimator, vars(gengm.graphs)
    classes = {name for name, value in public.items() if isinstance(value, type)}
    classes.remove("ModelGraph")  # Its model is written in Python.
    assert set(ESTIMATORS.values()) == {
        name for name in classes if base in public[name].__mro__[1:]
    }


def test_reproduce_lists_its_studies_and_writes_what_it_says(run, refusal):
    assert all(study in run("reproduce --help").out for study in gengm.studies.STUDIES)
    assert "all, but is 'nothing'" in refusal("reproduce nothing --out out")
    result = run("reproduce prior --out out --jobs 1")
    written = {Path(line.removeprefix("Wrote ")) for line in result.out.splitlines()}
    assert written == set(Path("out").glob("*.*")) != set()
