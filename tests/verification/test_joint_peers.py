"""The converters of latent and joint models, on what the packages returned to peers/make.py."""

from itertools import combinations
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from sklearn import linear_model

import gengm
from tests.cvx import by_clarabel, l1

SAVED = Path(__file__).parent / "peers"
X = np.loadtxt(SAVED / "data.csv", delimiter=",", skiprows=1)[:, :6]
X /= X.std(axis=0)
PERIOD = np.searchsorted([len(X) // 4, 3 * len(X) // 5], np.arange(len(X)), "right")
GROUPS = [X[k == PERIOD] for k in range(3)]
S = np.array([np.cov(rows.T, bias=True) for rows in GROUPS])


def saved(name):
    with np.load(SAVED / "joint.npz") as fits:
        return fits[name]


def estimator(package, name, **parameters):
    """An object with the class name and the parameters of a package that need not be installed."""
    return type(name, (), {"__module__": f"{package}.covariance", **parameters})()


def of_regain(name, **parameters):
    return estimator("regain", name, assume_centered=False, **parameters)


MODELS = {
    "sgl": lambda: gengm.from_gglasso(S[0], 0.1),
    "GGL": lambda: gengm.from_gglasso(S, 0.1, 0.05, "GGL", n_samples=2),
    "FGL": lambda: gengm.from_gglasso(S, 0.1, 0.05, "FGL", n_samples=2),
    "nilearn": lambda: gengm.from_nilearn(
        estimator("nilearn", "GroupSparseCovariance", alpha=0.05), GROUPS
    ),
    "regain": lambda: gengm.from_regain(of_regain("GraphicalLasso", alpha=0.1), X),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_tight_fit_of_the_package_is_optimal(name):
    verdict = gengm.verify(MODELS[name](), saved(name))
    assert verdict.optimal, verdict


@pytest.mark.parametrize("psi", ["laplacian", "l1", "l2"])
def test_the_time_varying_fit_of_regain_is_optimal(psi):
    fit = of_regain("TimeGraphicalLasso", alpha=1.0, beta=2.0, psi=psi)
    verdict = gengm.verify(gengm.from_regain(fit, X, PERIOD), saved(f"regain {psi}"))
    assert verdict.optimal, verdict


def test_the_latent_fits_are_optimal():
    Theta, L = saved("sgl latent")
    assert L.any()
    assert gengm.verify(gengm.from_gglasso(S[0], 0.1, mu1=0.15), parts={"Theta": Theta, "L": L})

    Theta, L = saved("GGL latent")
    parts = {f"Theta{k}": Theta[k] for k in range(3)} | {f"L{k}": L[k] for k in range(3)}
    assert gengm.verify(gengm.from_gglasso(S, 0.1, 0.05, mu1=0.2), parts=parts)

    model = gengm.from_regain(of_regain("LatentGraphicalLasso", alpha=0.1, tau=0.15), X)
    assert gengm.verify(
        model, parts=dict(zip(["precision_", "latent_"], saved("regain latent"), strict=True))
    )


def test_that_regain_penalises_the_diagonal_is_found():
    problems = [gengm.Problem.from_moments(S[k], lam=1 / len(GROUPS[k])) for k in range(3)]
    model = gengm.conic.formulate(problems, [len(rows) for rows in GROUPS])
    model.terms["beta"] = 2 * sum(
        cp.sum_squares(model.precision[k + 1] - model.precision[k]) for k in range(2)
    )
    slips = gengm.verify(model, saved("regain laplacian")).slips
    assert slips == ("the diagonal of the precision is penalised too",)


@pytest.mark.parametrize("penalty", ["fused", "group"])
@pytest.mark.parametrize("diagonal", [False, True])
def test_the_model_of_jgl_is_the_one_in_its_source(penalty, diagonal):
    shares = [len(rows) / len(X) for rows in GROUPS]
    As = [cp.Variable((6, 6), symmetric=True) for _ in GROUPS]
    charged = np.ones((6, 6)) - (not diagonal) * np.eye(6)
    cost = sum(w * (cp.trace(s @ A) - cp.log_det(A)) for w, s, A in zip(shares, S, As, strict=True))
    cost += 0.03 * sum(l1(A) + diagonal * cp.trace(A) for A in As)
    if penalty == "fused":
        cost += 0.02 * sum(cp.sum(cp.abs(A - B)) for A, B in combinations(As, 2))
    else:
        stack = cp.vstack([cp.vec(cp.multiply(charged, A), "C") for A in As])
        cost += 0.02 * cp.sum(cp.norm(stack, axis=0))
    model = gengm.from_jgl(GROUPS, penalty, 0.03, 0.02, "sample.size", diagonal)
    assert model.solve().objective == pytest.approx(
        by_clarabel(cp.Problem(cp.Minimize(cost))), abs=2e-6
    )


class Lasso(linear_model.Lasso):
    """Of the same name, as celer's is."""


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: gengm.from_sklearn(Lasso(), X, X[:, 0]), "Even a subclass"),
        (lambda: gengm.from_regain(estimator("mine", "GraphicalLasso"), X), "not mine.covariance"),
        (lambda: gengm.from_regain(of_regain("TimeGraphicalLasso", alpha=1), X), "periods y"),
        (
            lambda: gengm.from_regain(
                of_regain("TimeGraphicalLasso", alpha=1, psi="node"), X, PERIOD
            ),
            "psi",
        ),
        (lambda: gengm.from_gglasso(S, 0.1, 0.1, n_samples=[1, 2]), "each of 3 groups"),
    ],
)
def test_what_a_converter_does_not_know_is_refused(call, words):
    with pytest.raises(gengm.Refusal, match=words):
        call()
