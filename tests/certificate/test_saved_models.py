"""Saved proofs of compiled models, and the checker on files from strangers."""

import io
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import cvxpy as cp
import flint
import numpy as np
import pytest

import gengm
from gengm.certificate import checker
from gengm.certificate.proof import Proof
from tests import small
from tests.conic import random_models as parts
from tests.cvx import correlations, latent
from tests.reference import LONG

FROZEN = Path(__file__).parent / "proof-format-2.npz"
DRAWS = [
    [parts.latent, parts.contrasts, parts.parameter],
    [parts.logarithm, parts.power, parts.ball],
    [parts.low_rank, parts.budget],
]


@cache
def honest(number):
    """The arrays of a proof, and its interval."""
    if number == len(DRAWS):
        solution = gengm.solve(gengm.Problem.from_moments(correlations(3), lam=0.1), tol=1e-9)
    else:
        draw = parts.Draw(*small.data(12, 3, 2), 0.1 * (number > 0), 0.05, DRAWS[number])
        solution = draw.model(draw.units()).solve(tol=1e-8)
    arrays = solution.proof().arrays
    return arrays, gengm.check(Proof(arrays))


def edits(value, rng):
    """Ways to change an array: a little, a lot, in one entry, and in its shape or type."""
    one = np.arange(value.size).reshape(value.shape) == rng.integers(max(value.size, 1))
    yield from (value.ravel()[1:], value[None], np.array("text"), np.zeros((0, 3)))
    if value.dtype.kind == "f":
        noise = rng.standard_normal(value.shape)
        yield from (value + size * noise * where for size in (1e-9, 1e-2) for where in (one, 1))
        yield from (value * factor for factor in (0.0, -1.0, 1.001, 0.999, 1e3, 1e300))
        yield from (np.where(one, new, value) for new in (0.0, np.nan, np.inf))
        yield value.astype(np.float32)
    elif value.dtype.kind in "ib":
        yield from (value ^ one, 0 * value - 1, rng.permutation(value.ravel()).reshape(value.shape))
        yield from (value > -2, value < -2, value + 2**40)


@pytest.mark.parametrize("number", range(len(DRAWS) + 1))
@pytest.mark.parametrize("seed", range(20 if LONG else 1))
def test_an_edited_proof_is_refused_or_its_interval_is_true(number, seed):
    (arrays, true), rng = honest(number), np.random.default_rng(seed)
    assert true.upper - true.lower < 1e-7
    for name, value in arrays.items():
        is_advice = any(word in name for word in ("witness", "lower.", "upper.", "point"))
        with np.errstate(all="ignore"):
            changes = list(edits(value, rng))
        for new in changes if is_advice else [changes[k] for k in rng.choice(len(changes), 3)]:
            try:
                forged = checker.check(arrays | {name: np.asarray(new)})
            except checker.Refused:
                continue
            assert forged.lower <= forged.upper, name
            if is_advice:  # It is still the same problem.
                assert forged.lower <= true.upper, name
                assert forged.upper >= true.lower, name


@pytest.mark.parametrize("number", range(len(DRAWS)))
def test_multipliers_or_a_point_that_miss_their_equations_prove_nothing_better(number):
    arrays, true = honest(number)
    plan = {
        name: 0 * value
        for name, value in arrays.items()
        if name.endswith("er.weight") and name[0] in "lu"
    }
    plan |= {name: 0 * value - 1 for name, value in arrays.items() if name.endswith("owner")}
    assert checker.check(arrays | plan).lower == -np.inf
    for name in "lower.floor", "upper.floor":
        forged = checker.check(
            arrays
            | {
                name: np.array(1e30),
                "point": arrays["point"] * 1.01,
                "witness.y": arrays["witness.y"] * 0.9,
            }
        )
        assert forged.lower <= true.upper
        assert forged.upper >= true.lower


def test_the_frozen_proof_of_format_2_opens():
    interval = gengm.check(FROZEN)
    # Clarabel's value of the same model, from CVXPY alone.
    assert interval.lower - 1e-8 <= 3.1696766589 <= interval.upper + 1e-8 < interval.lower + 1e-7


def test_the_checker_says_what_it_checked_term_by_term():
    said = str(gengm.check(latent()[0].solve().proof()))
    assert "the likelihood of 8 responses and 0 predictors, from given moments" in said
    assert "The term 'own 0': " in said
    assert "Trace(low)" in said
    assert "Added constraint 0 (counting from 0): precision == sparse + -low [36 zero]" in said
    assert "[1 semidefinite]" in said


def test_with_no_room_inside_the_constraints_the_lower_end_stands_alone():
    pinned = small.problem(constraints=lambda A, T: [cp.sum(T) <= 0.3, 3 * cp.sum(T) >= 0.9])
    with pytest.warns(gengm.ConvergenceWarning, match="undecided"):
        solution = gengm.solve(pinned, max_iter=100)
    equal = gengm.solve(small.problem(constraints=lambda A, T: [cp.sum(T) == 0.3]))
    interval = gengm.check(solution.proof())
    assert interval.lower == pytest.approx(equal.objective, abs=2e-6)
    assert interval.upper == np.inf
    assert "the lower end stands alone" in str(interval)


def test_a_verdict_hands_over_the_excess_of_its_candidate():
    verdict = gengm.verify(latent()[0], np.eye(8))
    lower, upper, _ = gengm.check(verdict.proof())
    assert upper == pytest.approx(8, abs=1e-6)
    assert upper - lower == pytest.approx(verdict.excess, abs=1e-6)


def test_a_file_past_the_limit_is_refused_before_it_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(np.lib.format, "read_array", None)
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    )
    with zipfile.ZipFile(tmp_path / "proof.npz", "w") as archive:
        archive.writestr("X.npy", header.getvalue())
    with pytest.raises(gengm.Refusal, match="cut short"):
        gengm.check(tmp_path / "proof.npz")
    monkeypatch.setattr(checker, "MAX_BYTES", 1000)
    with pytest.raises(gengm.Refusal, match="the limit is 1,000"):
        gengm.check(FROZEN)


def test_checks_in_several_threads_give_what_each_gives_alone():
    before, files = flint.ctx.prec, [honest(number) for number in range(len(DRAWS))] * 3
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(checker.check, (arrays for arrays, _ in files))) == [
            true for _, true in files
        ]
    assert flint.ctx.prec == before
