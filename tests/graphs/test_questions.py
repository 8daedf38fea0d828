"""What is ambiguous is asked about, and each answer is taken."""

import numpy as np
import pandas as pd
import pytest

from examples.measure_error_rates import chain, counts, items, rows, subjects
from gengm import graphs
from gengm.graphs.observations import Observations
from tests.graphs.tables import path, spectra

RNG = np.random.default_rng(0)
ANSWERS = pd.DataFrame(1 + np.digitize(rows(chain(9), RNG, 400), [-1, -0.3, 0.3, 1])).add_prefix(
    "q"
)
READS = counts(chain(30, 0), RNG, 200)


def asked(X, message, **given):
    with pytest.raises(ValueError, match=message):
        graphs.GraphicalLasso().fit(X, **given)
    assert graphs.GraphicalLasso(0.3, kind="continuous").fit(X, **given).converged_


@pytest.mark.parametrize(
    ("total", "parts"),
    [
        (ANSWERS.sum(axis=1), "'q0', 'q1', .* and 3 more"),
        (ANSWERS.mean(axis=1).round(2), "'q0', 'q1', .* and 3 more"),
        (ANSWERS["q2"] + 6 - ANSWERS["q3"] + ANSWERS["q7"], "'q[237]'(, | and )"),
    ],
)
def test_a_total_among_its_items_is_named(total, parts):
    X = ANSWERS.assign(total=total)
    asked(X, f"'total' is a sum .* of {parts}")
    asked(X.mask(np.eye(400, 10, dtype=bool)), "'total' is a sum")


@pytest.mark.filterwarnings("ignore::gengm.graphs.DecisiveRowWarning")
def test_counts_that_follow_their_total_are_asked_about():
    asked(READS, "total of their row.*--kind composition")


@pytest.mark.parametrize("codes", [[99], [9], [-9], [97, 98, 99]])
def test_a_far_value_that_repeats_is_asked_about(codes):
    rng = np.random.default_rng(1)
    X = ANSWERS.mask(rng.random(ANSWERS.shape) < 0.03, rng.choice(codes, ANSWERS.shape))
    asked(X, "stands .* times in column 'q.*--missing=-?9")
    assert set(path(9)) <= set(graphs.PartialCorrelations().fit(X.replace(codes, np.nan)).edges_)


@pytest.mark.parametrize(("answers", "code"), [(6, 9), (7, 9), (5, 8), (5, -1)])
def test_a_code_just_off_a_rating_scale_is_asked_about(answers, code):
    rng = np.random.default_rng(1)
    X = rng.integers(1, answers + 1, (400, 9))
    assert Observations.of(X).kind == "continuous"
    asked(np.where(rng.random(X.shape) < 0.01, code, X), f"--missing={code}")


def test_a_code_among_counts_is_not_taken_for_a_logarithm():
    with pytest.raises(ValueError, match="value -999 stands"):
        Observations.of(np.where(np.arange(200)[:, None] < 3, -999, READS), kind="composition")


def test_a_numbered_batch_is_asked_about_and_a_category_answers():
    X = subjects(chain(8, 0), RNG, 20, 20).sample(frac=1, random_state=0).rename(columns=str)
    asked(X, "'id' has 20 whole numbers.*--categories id", covariates="id")
    model = graphs.PartialCorrelations().fit(X.astype({"id": "category"}), covariates="id")
    assert (model.edges_, model.effective_rows_) == ([], 400 - 19)


def test_ordinary_tables_are_asked_nothing():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        Z, age = rows(chain(12, 0.49), rng, 60), rng.integers(20, 40, (60, 1))
        tables = [
            Z.round(1),
            np.exp(2 * Z).round(2),
            items(chain(12), rng, 60),
            rng.poisson(rng.lognormal(0, 1.5, 200), (60, 200)),  # Counts at one depth.
            (50 + 15 * (Z + Z[:, :1])).clip(0, 100).round(),  # Marks on a line.
            Z[:, [0, 0, 0, *range(12)]],
            spectra(60, 30, seed).round(4),
        ]
        for X in tables:
            assert Observations.of(X).kind == "continuous"
        Observations.of(Z + age / 5, covariates=age)
