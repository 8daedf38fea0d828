"""``verify`` on other programs' files, and ``check``."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Lasso, MultiTaskLasso

import gengm

LASSO = "verify data.csv --responses y --ignore z --coefficients lasso.csv"
GRAPH = "verify data.csv --ignore y,z --precision"


@pytest.fixture
def table():
    shutil.copytree(Path(__file__).parents[1] / "verification/peers", ".", dirs_exist_ok=True)
    return pd.read_csv("data.csv")


@pytest.mark.parametrize(
    "words",
    [
        f"{LASSO} --glmnet {{}} 1",
        "verify data.csv --responses z,y --coefficients multi-task-0.4.csv --glmnet {} 0.4",
        f"{GRAPH} glasso.csv --glasso {{}}",
        f"{GRAPH} huge.csv --huge {{}}",
        "verify S.csv --precision glasso.csv --glasso {}",
    ],
)
def test_what_r_wrote_is_optimal_at_its_own_penalty(run, table, words):
    table.iloc[:, :6].cov().to_csv("S.csv")
    level = 0.3 if "glmnet" in words else 0.2 if "huge" in words else 0.1
    assert run(words.format(level)).code == 0
    assert run(words.format(1.3 * level)).code == 1


def test_both_habits_of_glasso_are_named(run, table):
    said = run(f"{GRAPH} glasso.csv --lam 0.1").out
    assert "diagonal" in said
    assert "n − 1" in said


@pytest.mark.parametrize(("kind", "penalty"), [(Lasso, "l1"), (MultiTaskLasso, "group")])
def test_coefficients_alone_are_a_lasso(run, table, kind, penalty):
    fitted = kind(0.2, tol=1e-10).fit(table[["a", "c"]], table[["y", "z"]])
    pd.DataFrame(fitted.coef_, ["y", "z"], ["a", "c"]).to_csv("B.csv")
    words = (
        f"verify data.csv --responses y,z --ignore b,d,e,f --coefficients B.csv --penalty {penalty}"
    )
    assert run(f"{words} --sklearn 0.2 1").code == 0
    assert run(f"{words} --mu 0.4 --prepare center").code == 0
    assert "mu is multiplied by 2" in run(f"{words} --mu 0.2 --prepare center").out
    np.savetxt("K.txt", 3 * np.eye(2))  # It scales the loss and the links alike.
    assert run(f"{words} --mu 0.4 --prepare center --known-precision K.txt").code == 0
    np.savetxt("K.txt", [[1, 0.5], [0.5, 1]])
    assert run(f"{words} --mu 0.4 --prepare center --known-precision K.txt").code == 1


def test_the_verdict_is_json_and_its_proof_is_checked(run, refusal, table):
    result = run(f"{GRAPH} glasso.csv --glasso 0.1 --json --proof good/proof.npz")
    assert json.loads(result.out)["optimal"] is True
    assert run("check good").code == 0
    assert "already exists" in refusal(f"{GRAPH} glasso.csv --glasso 0.1 --proof good/proof.npz")

    verdict = json.loads(run(f"{LASSO} --glmnet 1 1 --json --proof poor.npz").out)
    lower, upper, _ = gengm.check("poor.npz")
    assert verdict["excess"] == pytest.approx(upper - lower, rel=1e-4)
    assert run("check poor.npz").code == 1
    assert "not an .npz file" in refusal("check data.csv")
    assert "absent.npz: No such file" in refusal("check absent.npz")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (f"{LASSO} --glmnet 0.3 1 --prepare center", "does not go with --prepare"),
        (f"{LASSO} --glmnet 0.3 1 --precision huge.csv", "does not go with --precision"),
        (f"{LASSO} --sklearn 0.3 1 --penalty fused", "l1 or"),
        (f"{LASSO} --glmnet 0.3 7", "from 0 to 1"),
        (f"{LASSO} --glasso 0.1", "does not go with --responses"),
        (f"{LASSO} --mu 1 --direct-links lasso.csv", "one of --direct-links"),
        (f"{LASSO} --spring 1 1", "--precision"),
        ("verify data.csv --lam 0.1", "--precision"),
        ("fit data.csv --responses y --out out --jobs 0", "must not be 0"),
    ],
)
def test_options_that_do_not_fit_are_refused(run, table, words, message):
    result = run(words)
    assert result.code == 2
    assert message in result.err


@pytest.mark.parametrize("error", [ValueError, np.linalg.LinAlgError])
def test_only_a_refusal_is_laid_on_the_input(run, table, monkeypatch, error):
    def fail(*_, **__):
        raise error("a bug")

    monkeypatch.setattr("gengm.verification.verify", fail)
    assert run(f"{LASSO} --glmnet 0.3 1").code == 3
