"""`audit`, `gengm.testing` and the command, on solvers whose faults are known."""

import subprocess
import sys
import warnings

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import gengm
from gengm.cli import main
from gengm.files.programs import Command
from gengm.testing import assert_optimal, cases
from gengm.verification import cases as recipes
from tests.cvx import add, l1


def exact(S, alpha):
    return gengm.solve(gengm.Problem.from_moments(S, lam=alpha), tol=1e-8).precision


@pytest.fixture
def few(monkeypatch):
    """Three of the cases, for the tests that solve slowly or start a process for each."""
    kept = "two columns", "ordinary", "three rows"
    monkeypatch.setattr(recipes, "_RECIPES", {name: recipes._RECIPES[name] for name in kept})


def test_a_right_solver_passes_every_case():
    report = gengm.audit(exact)
    assert report.passed
    assert report.table.case.tolist() == [case.name for case in cases()]
    assert report.sentences() == ["22 of 22 answers are proved optimal."]


def test_the_cases_are_what_their_names_say():
    by_name = {case.name: case for case in cases()}
    assert np.linalg.matrix_rank(by_name["fewer rows than columns"].S) == 9
    assert np.linalg.matrix_rank(by_name["duplicated columns"].S) == 12
    for name, edges in ("past", 0), ("just short of", 1):
        case = by_name[f"penalty {name} the empty graph"]
        assert np.count_nonzero(np.triu(exact(case.S, case.alpha), 1)) == edges
    assert 1e7 < by_name["scale 1e4"].alpha < 1e8
    assert all((a.S == b.S).all() for a, b in zip(cases(), cases(), strict=True))


def test_a_solver_of_another_problem_is_told_which():
    report = gengm.audit(lambda S, alpha: exact(S + alpha * np.eye(len(S)), alpha))
    assert not report
    wrong = report.table.query("verdict == 'not optimal'")
    assert wrong.note.str.endswith("the diagonal of the precision is penalised too").mean() > 0.8
    assert "it warned in none of them" in report.sentences()[1]


def spoils(S, alpha):
    answer = exact(S, alpha)
    S += 1
    return answer


def warns(S, alpha):
    warnings.warn("It did not converge.", stacklevel=1)
    return -np.eye(len(S))


@pytest.mark.parametrize(
    ("fit", "verdict", "words"),
    [
        (lambda S, alpha: 1 / 0, "error", "ZeroDivisionError: division by zero"),
        (lambda S, alpha: sys.exit(3), "error", "SystemExit"),
        (lambda S, alpha: S * np.nan, "not finite", "holds NaN"),
        (lambda S, alpha: S[1:], "wrong shape", "precision must have shape"),
        (lambda S, alpha: None, "wrong shape", "Give the candidate's precision"),
        (lambda S, alpha: (S, 3), "wrong shape", "a tuple"),
        (lambda S, alpha: {"K": S}, "wrong shape", "no variable 'K'"),
        (spoils, "changed input", "its answer is optimal"),
        (warns, "invalid", "it warned in 3 of them"),
    ],
)
def test_each_failure_is_a_row_and_a_sentence(fit, verdict, words, few):
    report = gengm.audit(fit)
    assert report.table.verdict.tolist() == 3 * [verdict]
    (_, sentence) = report.sentences()
    assert words in sentence
    assert not report.passed


def test_a_model_of_ones_own_is_audited_by_its_parts(few):
    def build(problem, alpha):
        K, L = (cp.Variable((problem.q,) * 2, symmetric=True, name=name) for name in "KL")
        model = gengm.conic.formulate(problem)
        return add(model, [alpha * l1(K), alpha * cp.trace(L), model.precision == K - L, L >> 0])

    def fit(S, alpha):
        return build(gengm.Problem.from_moments(S), alpha).solve(tol=1e-8).parts

    assert gengm.audit(fit, build).passed
    assert not gengm.audit(exact, build).passed


def test_several_groups_get_a_list(few):
    assert gengm.audit(lambda S, alpha: [exact(one, alpha) for one in S], groups=2).passed
    assert not gengm.audit(lambda S, alpha: [exact(S[0], alpha)] * 2, groups=2).passed


def test_a_model_with_no_optimum_is_not_held_against_the_solver(few):
    report = gengm.audit(lambda S, alpha: np.linalg.inv(S), lambda problem, alpha: problem)
    assert report.table.verdict.tolist() == ["optimal", "optimal", "no optimum"]
    assert report.passed


def test_the_assertion_gives_the_verdict_in_words():
    case = cases()[0]
    assert_optimal(case.problem, exact(case.S, case.alpha))
    with pytest.raises(AssertionError, match="if lam is divided by 2"):
        assert_optimal(case.problem, exact(case.S, case.alpha / 2))


def test_the_module_for_tests_does_not_import_pytest():
    code = "import sys, gengm.testing; gengm.testing.cases(); sys.exit('pytest' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


# For two columns the optimum has a closed form: the covariance moves towards zero by alpha.
OF_TWO = """
import sys
lines = open(sys.argv[1]).readlines()
(a, b), (_, d) = (map(float, line.split(",")[:2]) for line in lines[:2])
b -= max(min(b, float(sys.argv[2])), -float(sys.argv[2]))
with open(sys.argv[3].removeprefix("--to="), "w") as out:
    print('"","V1","V2"', file=out)
    for name, row in ("1", (d, -b)), ("2", (-b, a)):
        print(f'"{name}"', *(cell / (a * d - b * b) for cell in row), sep=",", file=out)
"""


def run(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(["audit", *map(str, arguments)])
    return stop.value.code


def test_the_command_audits_a_program_through_files(few, tmp_path, monkeypatch):
    command = "--", sys.executable, "-c", OF_TWO, "{S}", "{alpha}", "--to={out}"
    assert run("--out", tmp_path / "table.csv", *command) == 1
    assert pd.read_csv(tmp_path / "table.csv").verdict.tolist() == ["optimal", *2 * ["wrong shape"]]
    monkeypatch.setattr(recipes, "_RECIPES", {"two columns": recipes._RECIPES["two columns"]})
    assert run(*command) == 0
    assert run("--penalize-diagonal", *command) == 1


@pytest.mark.parametrize(
    ("code", "seconds", "verdict", "words"),
    [
        ("import time; time.sleep(60)", 0.2, "timed out", "stopped after 0.2 s"),
        ("import sys; sys.exit('no such; $HOME')", 60, "error", "exit code 1. no such; $HOME"),
        ("pass", 60, "error", "wrote nothing"),
    ],
)
def test_a_program_that_fails_is_a_row(code, seconds, verdict, words, few):
    program = Command([sys.executable, "-c", code, "{S}", "{alpha}", "{out}"], seconds)
    table = gengm.audit(program).table
    assert set(table.verdict) == {verdict}
    assert words in table.note[0]


def test_a_command_that_cannot_work_is_refused_at_once(capsys):
    assert run("--", sys.executable, "{S}") == 2
    assert "lacks {alpha} and {out}" in capsys.readouterr().err
    assert run("--", "no-such-program", "{S}", "{alpha}", "{out}") == 2
