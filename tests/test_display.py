"""A notebook shows the terms that are there, and users' names as text."""

import re
from xml.etree import ElementTree

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import gengm
from gengm import penalties as pen

NAME = r"<b>a$x$ & \(y\)"
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(60, 3)), columns=[NAME, "b", "c"])
Y = pd.DataFrame(X.to_numpy()[:, :2] + RNG.normal(size=(60, 2)), columns=["u", "v"])
WEIGHTS = np.array([[1, 2, np.inf], [1, 1, 1]])


class Own(pen.Penalty):
    def value(self, T):
        return (T**2).sum()

    def expression(self, T):
        return cp.sum_squares(T)


class Written(Own):
    def latex(self, T):
        return f"f({T}) + g({T})"


@pytest.mark.parametrize(
    ("settings", "present", "absent"),
    [
        ({}, [r"\mu \sum_{i,j} |T_{ij}|", r"\mu = 0.1"], [r"\eta", r"\lambda", "subject"]),
        ({"mu": 0, "lam": 2e-7}, [r"\sum_{i \ne j} |A_{ij}|", r"2\cdot 10^{-7}"], [r"\mu"]),
        ({"eta": 2}, [r"T L T^\top", r"\eta = 2"], [r"\beta"]),
        ({"eta": 2, "beta": 1.5}, [r")^\beta", r"\beta = 1.5"], []),
        ({"known_precision": np.eye(2)}, [r"\min_{T}", "known"], [r"\succ"]),
        ({"mu": WEIGHTS}, [r"\mu_{ij} |T_{ij}|", r"\mu_{ij} = \infty"], [r"\mu ="]),
        ({"lam": 1, "precision_penalty": pen.L1(True)}, [r"\sum_{i,j} |A_{ij}|"], [r"\ne"]),
        ({"links_penalty": pen.Bounds(-1, 2)}, [r"-1 \le T_{ij} \le 2"], [r"\mu"]),
        ({"precision_penalty": pen.Bounds(upper=0)}, [r"A_{ij} \le 0\ (i \ne j)"], [r"\infty"]),
        ({"links_penalty": 0.5 * pen.Group()}, [r"0.5\,\mu \sum_j \lVert T_{:,j}"], ["|T"]),
        ({"links_penalty": pen.Fused(), "mu": WEIGHTS}, [r"\min(\mu_{ij}, \mu_{ik})"], []),
        ({"links_penalty": pen.Nuclear() + pen.L1()}, [r"T \rVert_*", "|T_{ij}|"], []),
        ({"links_penalty": pen.Custom(cp.sum_squares)}, [r"{sum\_squares}(T)"], []),
        ({"links_penalty": Own()}, [r"\mu\, \operatorname{Own}(T)"], []),
        ({"links_penalty": Written()}, [r"\mu \left[f(T) + g(T)\right]"], ["Written"]),
        ({"constraints": lambda A, T: [T <= 0]}, ["{own}"], []),
    ],
)
def test_a_problem_shows_its_own_terms(settings, present, absent):
    latex = gengm.Problem(X, Y, **settings)._repr_latex_()
    assert [part for part in present if part not in latex] == []
    assert [part for part in absent if part in latex] == []
    assert latex.count("{") == latex.count("}")


def test_the_graphical_lasso_has_no_links():
    assert "T" not in gengm.Problem.from_moments(np.eye(2), lam=0.1)._repr_latex_()


def test_a_formulation_follows_its_changes():
    problem = gengm.Problem(X, Y, lam=0.1, eta=1, links_penalty=pen.L1() + pen.Bounds(upper=0))
    model = gengm.conic.formulate(problem)
    assert model._repr_latex_() == problem._repr_latex_()
    del model.terms["structure"]
    model.terms["links_l1"] = cp.sum_squares(model.direct_links)
    model.terms["my $}term"] = cp.norm1(model.precision)
    model.constraints.append(cp.sum(model.direct_links) == -1)
    latex = model._repr_latex_()
    for part in (r"{links\_l1}", r"{my\_term}", r"T_{ij} \le 0", "1 added constraint"):
        assert part in latex
    assert not re.search(r"\\eta|\\mu|\$", latex[1:-1])


@pytest.mark.parametrize(
    "result",
    [
        lambda: gengm.solve(gengm.Problem(X, Y)),
        lambda: gengm.verify(gengm.Problem(X, Y), np.eye(2)),
        lambda: gengm.discover(X, Y).head(),
    ],
    ids=["solution", "verdict", "findings"],
)
def test_names_stay_text(result):
    page = ElementTree.fromstring(result()._repr_html_().replace(" scoped", ""))
    pieces = list(page.itertext())
    assert NAME in "".join(pieces)
    assert all(len(piece) == 1 for piece in pieces if re.search(r"[$\\]", piece))


def test_tables_give_the_state_and_the_figures():
    problem = gengm.Problem(X, Y)
    best = gengm.solve(problem)
    assert (
        "Verdict: optimal" in gengm.verify(problem, best.precision, best.direct_links)._repr_html_()
    )
    assert "Verdict: not optimal" in gengm.verify(problem, np.eye(2))._repr_html_()
    assert "not positive definite" in gengm.verify(problem, -np.eye(2))._repr_html_()
    assert "0 of 2×0" in gengm.solve(gengm.Problem.from_moments(np.eye(2)))._repr_html_()
    at_identity = (Y**2).mean().sum()
    assert f"{at_identity:.10g}" in gengm.certify(problem, np.eye(2))._repr_html_()
