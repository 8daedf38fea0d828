"""CVXPY's own tests of a solver, run from the installed CVXPY through ``method="gengm"``."""

import cvxpy as cp
import pytest

import gengm.conic

helpers = pytest.importorskip("cvxpy.tests.solver_test_helpers")

CHECKS = {
    f"{name}.{test}": getattr(suite, test)
    for name, suite in vars(helpers).items()
    if name.startswith("StandardTest")
    for test in vars(suite)
    if test.startswith("test_") and "_mi_" not in test
}
STAND_IN = "HIGHS"  # Two tests look at the data that a solver of this name would get.


def lp_7(solver):
    """CVXPY runs this one only with a solver of arbitrary precision."""
    helper = helpers.lp_7()
    helper.solve(solver)
    helper.verify_objective(4)


CHECKS["StandardTestLPs.test_lp_7"] = lp_7
# Two of its equalities follow from the others only to within rounding, so as written it may have
# no feasible point.
UNDECIDED = "StandardTestLPs.test_lp_5"


@pytest.fixture
def statuses(monkeypatch):
    """Send every solve to gengm, and gather the statuses."""
    found, solve = [], cp.Problem.solve

    def by_gengm(program, solver, warm_start=True, enforce_dpp=False, **of_that_solver):
        value = solve(program, method="gengm", warm_start=warm_start, enforce_dpp=enforce_dpp)
        found.append(program.status)
        return value

    monkeypatch.setattr(cp.Problem, "solve", by_gengm)
    return found


@pytest.mark.parametrize("name", sorted(CHECKS.keys() - {UNDECIDED}))
def test_it_passes_with_a_proof(name, statuses):
    CHECKS[name](STAND_IN)
    assert statuses
    assert set(statuses) <= {cp.OPTIMAL, cp.INFEASIBLE, cp.UNBOUNDED}


def test_nearly_redundant_equalities_get_the_point_and_no_verdict(statuses):
    with pytest.warns(gengm.ConvergenceWarning, match="undecided"):
        CHECKS[UNDECIDED](STAND_IN)
    assert statuses == ["undecided"]
