"""The rates of the manual hold. With GENGM_LONG=1 each study has 300 draws."""

import numpy as np
import pytest
from scipy import stats

from examples import measure_error_rates as measure
from gengm import graphs
from tests.reference import LONG

pytestmark = pytest.mark.filterwarnings(
    "ignore::gengm.graphs.SerialCorrelationWarning", "ignore::gengm.graphs.DecisiveRowWarning"
)
# The share of the true edges that each study must find.
POWER = {
    "chain, 100 × 100": 0.76,
    "hubs, 100 × 100": 0.77,
    "counts, 300 × 50": 0.95,
    "40 subjects of 50 rows": 0.78,
    "questionnaire, 100 rows": 0.06,
    "questionnaire, 250 rows": 0.27,
    "questionnaire, 1000 rows": 0.79,
    "its items, 3000 rows": 0.77,
}
MAIN, FURTHER = measure.main_studies(), measure.further_studies()
GROUPS, GRAPHS = measure.equal_groups(), measure.true_graphs()


@pytest.mark.parametrize("name", MAIN)
def test_the_default_finds_edges_at_its_rate_and_its_intervals_cover(name):
    is_noisy = name in ("40 subjects of 50 rows", "questionnaire, 100 rows")
    found = measure.rates(MAIN[name], 300 if LONG else 80 if is_noisy else 16)
    assert found["false"] <= 0.08
    assert found["found"] >= POWER[name]
    assert found["pairs held"] >= 0.93
    assert found["edges held"] >= 0.9


@pytest.mark.parametrize("name", FURTHER)
def test_the_rate_holds_on_harder_data(name):
    study = FURTHER[name]
    draws = 300 if LONG else 4 if len(study.truth) > 100 else 20
    found = measure.rates(study, draws)
    # Where there is no edge, a table has all or none of its edges false, so few draws tell little.
    most = 0.08 if LONG or study.truth.any() else stats.binom.isf(0.005, draws, 0.05) / draws
    assert found["false"] <= most
    assert found["pairs held"] >= 0.93
    assert found["found"] > 0.05 or not study.truth.any()


@pytest.mark.parametrize("name", MAIN)
@pytest.mark.parametrize("estimator", [graphs.GraphicalLasso, graphs.NeighbourhoodLasso])
def test_the_intervals_of_other_estimators_cover(name, estimator):
    assert measure.rates(MAIN[name], 40 if LONG else 4, estimator)["edges held"] >= 0.9


def assert_uniform(p_values):
    p_values = np.array(list(p_values))
    for level in 0.05, 0.5:
        assert np.sum(p_values <= level) <= stats.binom.isf(0.001, len(p_values), level)


@pytest.mark.parametrize("name", GROUPS)
def test_groups_with_one_graph_seldom_differ(name):
    assert_uniform(measure.differences(*GROUPS[name], 300 if LONG else 12, permutations=19))


@pytest.mark.parametrize("name", GRAPHS)
def test_the_true_graph_is_seldom_rejected(name):
    assert_uniform(measure.fits(GRAPHS[name], 1000 if LONG else 15))
