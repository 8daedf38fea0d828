"""Saved proofs, and the checker that stands alone."""

import ast
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gengm
from gengm.certificate import checker
from gengm.certificate.proof import Proof
from tests import models, small
from tests.reference import problem_of, seeded_rows, table

FROZEN = Path(__file__).parent / "proof-format-1.npz"


def solved(name="l1", **changes):
    return gengm.solve(
        small.problem(links_penalty=models.links_penalties(6)[name][0], **changes), tol=1e-10
    )


def test_the_checker_runs_alone_on_a_proof_of_format_1(tmp_path):
    tree = ast.parse(Path(checker.__file__).read_text("utf-8"))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert not [node for node in imports if "gengm" in ast.unparse(node)]
    script = shutil.copy(checker.__file__, tmp_path)
    printed = subprocess.check_output([sys.executable, "-I", script, FROZEN], text=True)
    interval = gengm.check(FROZEN)
    assert printed.strip() == str(interval)
    assert interval.upper - interval.lower < 1e-9
    assert interval.upper == pytest.approx(solved("sparse fused").objective, abs=1e-9)


@pytest.mark.parametrize("number", [6, 12])
def test_real_data_are_checked_to_nine_decimals(number, tmp_path):
    row = table("cases/optima.csv").iloc[number]
    gengm.solve(problem_of(row), tol=5e-10).proof().save(tmp_path / "proof.npz")
    lower, upper, _ = gengm.check(tmp_path / "proof.npz")
    assert upper - 1e-9 <= lower <= row.optimum + 1e-10
    assert row.optimum - 2e-10 <= upper


@pytest.mark.parametrize("row", seeded_rows("optima.csv")[::5])
def test_the_checked_interval_meets_the_seeded_optimum(row, tmp_path):
    gengm.solve(problem_of(row), tol=5e-10).proof().save(tmp_path / "proof.npz")
    lower, upper, _ = gengm.check(tmp_path / "proof.npz")
    assert upper - 1e-9 <= lower <= upper == pytest.approx(row.optimum, abs=1e-7)


@pytest.mark.parametrize("predictors", [True, False])
def test_a_problem_from_moments_is_checked(predictors):
    X, Y = small.data(n=5)
    moments = (Y.T @ Y / 5, Y.T @ X / 5, X.T @ X / 5)[: 3 if predictors else 1]
    solution = gengm.solve(gengm.Problem.from_moments(*moments, lam=0.1), tol=1e-9)
    lower, upper, _ = gengm.check(solution.proof())
    assert solution.objective - 1e-8 <= lower <= upper <= solution.objective + 1e-8


@pytest.mark.parametrize("name", list(models.links_penalties(2)))
def test_a_tampered_witness_only_widens_the_interval_or_is_refused(name):
    weights = np.where(np.arange(6) == 2, 0.0, np.full((3, 6), 0.3))
    solution = solved(name, **({} if "nuclear" in name else {"mu": weights}))
    arrays, rng = solution.proof().arrays, np.random.default_rng(0)
    honest = gengm.check(Proof(arrays))
    assert honest.upper - honest.lower < 1e-8
    for key in [key for key in arrays if key.startswith("witness")]:
        old = arrays[key]
        noise = rng.standard_normal(old.shape)
        forms = [
            old + 1e-3 * noise,
            old + noise,
            1.01 * old,
            -1.0 * old,
            0.0 * old,
            old * np.nan,
            1e200 * noise,
        ]
        for new in [*forms, np.ones(7), np.array("text")]:
            try:
                forged = gengm.check(Proof(arrays | {key: np.asarray(new)}))
            except gengm.Refusal:
                continue
            assert forged.lower <= honest.upper == forged.upper


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": np.array(4)}, "not of format 1, 2 or 3"),
        ({"precision": -np.eye(3)}, "not positive definite"),
        ({"precision": np.triu(np.ones((3, 3)))}, "not symmetric"),
        ({"beta": np.array(0.5)}, "'beta' holds NaN, or a number below 1"),
        ({"L.value": -np.ones(16)}, "not positive semidefinite"),
        ({"mu.0.weights": np.full((1, 6), np.inf)}, "known zero"),
        ({"mu.0.weights": -np.ones((1, 6))}, "a number below 0"),
        ({"mu.0.kind": np.array("other")}, "unknown kind"),
        ({"precision": np.eye(1)}, r"'precision' has the shape \(1, 1\)"),
        ({"X": np.ones((30, 6), int)}, "'X' has the wrong type"),
        ({"Y": np.full((30, 3), np.inf)}, "'Y' is not finite"),
        ({"note": np.ones(1)}, "no part of a proof"),
        ({"known_precision": np.eye(3)}, "not the known one"),
    ],
)
def test_a_file_that_is_no_proof_is_refused(change, cause):
    with pytest.raises(gengm.Refusal, match=cause):
        gengm.check(Proof(solved().proof().arrays | change))


def test_a_pickle_is_never_opened(tmp_path):
    np.savez(tmp_path / "proof.npz", format=np.array([{}], dtype=object))
    (tmp_path / "text.npz").write_text("a,b")
    for name in ("proof.npz", "text.npz"):
        with pytest.raises(gengm.Refusal, match="plain arrays"):
            gengm.check(tmp_path / name)
