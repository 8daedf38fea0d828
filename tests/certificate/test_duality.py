import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gengm
from gengm import penalties as pen
from tests import small


@pytest.mark.parametrize("solver", small.ALL)
@pytest.mark.parametrize("n", [30, 200])
def test_the_multipliers_give_the_bound_of_the_manual(solver, n):
    X, Y = small.data(n)
    X, Y = 10 * X, Y / 5
    solution = gengm.solve(problem := small.problem(X, Y, mu=0.6, lam=0.002, eta=50), solver)
    dual, L = solution.dual, problem.structure.toarray()
    Z, B, w = dual.Z, dual.B, dual.w
    assert np.abs(2 * (Z.T @ X / n - w * B.T @ L)).max() <= 0.6 + 1e-12
    assert np.abs(dual.U).max() <= 0.002
    W = (Y.T @ Z + Z.T @ Y - Z.T @ Z) / n - w * B.T @ L @ B
    u = (w / (50 * 1.3)) ** (1 / 0.3)
    bound = np.linalg.slogdet(W + dual.U)[1] + 3 - 0.3 * 50 * u**1.3
    assert bound == pytest.approx(solution.lower_bound, abs=1e-9)


@pytest.mark.parametrize("penalty", [pen.L1(), pen.Group() + pen.Fused()])
@pytest.mark.parametrize("name", ["mu", "lam", "eta"])
def test_the_derivatives_match_finite_differences(name, penalty):
    problem = small.problem(mu=0.1, links_penalty=penalty)
    value = getattr(problem, name)
    up, down = (gengm.solve(problem.replace(**{name: value + h}), tol=1e-11) for h in (1e-4, -1e-4))
    derivative = gengm.solve(problem, tol=1e-11).dual.derivatives[name]
    assert derivative == pytest.approx((up.objective - down.objective) / 2e-4, rel=1e-4)


def test_every_condition_is_named_and_holds_at_the_optimum():
    X, Y = small.data()
    mu = np.ones((3, 1)) * [0, np.inf, 0.3, 0.3, 0.3, 0.3]
    frames = pd.DataFrame(X, columns=list("abcdef")), pd.DataFrame(Y, columns=list("uvw"))
    problem = small.problem(*frames, mu=mu, links_penalty=pen.L1() + pen.Bounds(upper=0.1))
    solution = gengm.solve(problem, tol=1e-12)
    table = solution.kkt()
    assert len(table) == 18 + 6
    assert table.violation.max() < 1e-6
    assert {"known zero", "at its upper bound", "zero", "nonzero", "unpenalised"} == {
        c.split(":")[0] for c in table.condition
    }
    links = table.query("matrix == 'direct_links'").pivot(
        index="response", columns="other", values="slope"
    )
    assert_allclose(links, problem.gradient(solution.precision, solution.direct_links)[1])


@pytest.mark.parametrize(
    "settings",
    [
        {"links_penalty": pen.Nuclear() + pen.L1()},
        {"constraints": lambda A, T: [T[0, 0] + T[1, 1] == 1]},
    ],
)
def test_the_conditions_of_other_models_hold_too(settings):
    assert gengm.solve(small.problem(**settings), tol=1e-8).kkt().violation.max() < 1e-3
