"""Fourteen published models, at their known optima."""

import pytest

import gengm
from tests.cvx import published
from tests.reference import LONG, table


@pytest.mark.parametrize("number", range(40 if LONG else 27))
def test_a_published_model_is_certified_and_its_saved_proof_holds_the_optimum(number):
    row = table("cases/published.csv").iloc[number]
    solution = published(row.model, row["size"]).solve()
    assert solution.gap <= 1e-6
    lower, upper, _ = gengm.check(solution.proof())
    assert upper - lower <= 1e-6
    for low, high in (solution.lower_bound, solution.objective), (lower, upper):
        assert low - 1e-6 <= row.optimum <= high + 1e-6  # The table's own accuracy.


@pytest.mark.parametrize("name", ["latent", "hub", "contrasts", "fused", "shared_links"])
def test_both_routes_agree_on_a_published_model(name):
    rows = gengm.cross_check(published(name, 10))
    assert list(rows.index) == ["auto", "clarabel", "cvxpy"]
    assert rows.converged.all()
    assert rows.distance.max() < 1e-2
