"""Labelled input in any order, from pandas or polars, gives what plain arrays in order give."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from sklearn.base import clone

import gengm
from gengm import GenGM, GenGMCV, GenGMIC, Problem, Refusal, estimators, graphs, plots, theory
from gengm import penalties as pen

rng = np.random.default_rng(0)
N, P, Q = 60, 5, 3
X = rng.normal(size=(N, P)) @ (np.eye(P) + 0.5 * np.eye(P, k=1))
T = np.array([[1.0, 0, 0, 0, 0], [0, -1, 0.5, 0, 0], [0, 0, 0, 0, 1]])
A = np.array([[1, 0.4, 0], [0.4, 2, 0.1], [0, 0.1, 3]])
Y = (rng.normal(size=(N, Q)) @ np.linalg.cholesky(A).T - X @ T.T) @ np.linalg.inv(A)
MU = rng.uniform(0.02, 0.3, (Q, P))
CHROMOSOMES, POSITIONS = np.array([1, 1, 1, 2, 2]), np.array([0.0, 9, 40, 0, 25])
L = gengm.structures.genetic_map(CHROMOSOMES, POSITIONS).toarray()
EDGES = np.array([[0, 1], [1, 2], [2, 4]])
ADJACENCY = (L < 0).astype(int)
GRID = {"mus": [0.3, 0.1], "lams": 0.0, "etas": 0.2}

pytestmark = pytest.mark.filterwarnings("ignore:.*at the edge of", "ignore:X has feature names")


class Arrays:
    """Makes each argument as a plain array. ``axes`` say what they run over: x or y."""

    X, Y, y, edges = X, Y, Y[:, 0], EDGES
    x_names, y_names = range(P), range(Q)

    def __call__(self, values, axes):
        return values

    def mixed_y(self):
        return Y

    def mixed_x(self):
        return X

    def map(self):
        return gengm.structures.genetic_map(CHROMOSOMES, POSITIONS)


class Pandas:
    """Makes each argument with labels, each axis in an order of its own."""

    def __init__(self, x_names=tuple("abcde"), y_names=tuple("uvw")):
        self.x_names, self.y_names = x_names, y_names
        rows = [f"s{i}" for i in range(N)]
        self.X, self.Y = pd.DataFrame(X, rows, x_names), pd.DataFrame(Y, rows, y_names)
        self.y = self.Y[y_names[0]]
        self.edges = pd.DataFrame(np.array(x_names)[EDGES], columns=["source", "target"])

    def __call__(self, values, axes):
        names = [getattr(self, f"{axis}_names") for axis in axes]
        orders = [np.roll(range(len(axis)), 1 + k) for k, axis in enumerate(names)]
        return (pd.Series if len(axes) == 1 else pd.DataFrame)(values, *names).iloc[*orders]

    def mixed_y(self):
        return self.Y[list(self.y_names[::-1])]

    def mixed_x(self):
        return self.X[list(self.x_names[::-1])]

    def map(self):
        return gengm.structures.genetic_map(self(CHROMOSOMES, "x"), self(POSITIONS, "x"))


class Polars(Pandas):
    def __init__(self):
        super().__init__()
        self.X, self.Y, self.edges = map(self.convert, (self.X, self.Y, self.edges))
        self.y = self.Y["u"]

    def __call__(self, values, axes):
        made = super().__call__(values, axes)
        return made if len(axes) == 1 else self.convert(made.reset_index())

    @staticmethod
    def convert(frame):
        return pl.DataFrame(frame.to_dict("list"))


FORMS = {
    "pandas": Pandas(),
    "numeric names": Pandas((1100, 1102, 1104, 1106, 1108), (7.5, 8.5, 9.5)),
    "polars": Polars(),
}


def problem(t):
    return Problem(t.X, t.Y, t(MU, "yx"), t(A / 9, "yy"), 0.2, structure=t(L, "xx"))


def moments(t):
    """Syy and Sxx set the order, and the rest must follow it."""
    Syy, Syx, Sxx = t(Y.T @ Y / N, "yy"), t(Y.T @ X / N, "yx"), t(X.T @ X / N, "xx")
    return Problem.from_moments(Syy, Syx, Sxx, mu=t(MU, "yx"))


def fit(t, **settings):
    return clone(GenGM(**{"mu": 0.1} | settings)).fit(t.X, t.Y)


def search(t, kind=GenGMIC):
    return kind(t(L, "xx"), mu_weights=t(MU, "yx"), **GRID).fit(t.X, t.Y)


def penalised(t, penalty):
    solution = gengm.solve(Problem(t.X, t.Y, links_penalty=penalty))
    return solution.objective, fit(t, links_penalty=penalty).objective_


def frequencies(t, model):
    table = gengm.stability_selection(model, t.X, t.Y, n_subsamples=4)
    table = table.astype({"response": str, "predictor": str}).set_index(["response", "predictor"])
    return [table.frequency[str(y), str(x)] for y in t.y_names for x in t.x_names]


def known_second(t):
    return fit(t).predict_given(t.X, {t.y_names[1]: Y[:, 1]})


def reloaded(t):
    with TemporaryDirectory() as folder:
        gengm.files.save_model(fit(t), path := Path(folder, "model.json"))
        return gengm.files.load_model(path).predict(t.mixed_x())


def truth(t):
    made = theory.Truth(t(A, "yy"), t(T, "yx"), t(L, "xx"), t(np.linalg.inv(L), "xx"))
    return [*made.spectra["TLT"], made.noise(t.X, t.Y).h_b]


def dots(ax):
    points = ax.collections[0].get_offsets().data
    pyplot.close(ax.figure)
    return points


def line(ax):
    points = np.concatenate([drawn.get_xydata() for drawn in ax.lines])
    pyplot.close(ax.figure)
    return points


def glasso(**settings):
    return graphs.GraphicalLasso(0.1, **settings)


CALLS = {
    "Problem": lambda t: gengm.solve(problem(t)).direct_links,
    "Problem, map": lambda t: Problem(t.X, t.Y, 0.1, 0, 1, structure=t.map()).objective(A, T),
    "from_moments": lambda t: moments(t).objective(t(A, "yy"), t(T, "yx")),
    "replace": lambda t: problem(t).replace(known_precision=t(A, "yy")).known_precision,
    "gradient": lambda t: problem(t).gradient(t(A, "yy"), t(T, "yx"))[1],
    "certify": lambda t: gengm.certify(problem(t), t(A, "yy"), t(T, "yx")).gap,
    "verify": lambda t: gengm.verify(problem(t), t(A, "yy"), t(T, "yx")).objective,
    "from_spring": lambda t: gengm.from_spring(t.X, t.Y, 0.1, 1, t(L, "xx")).objective(A, T),
    "coefficients": lambda t: gengm.verify(problem(t), A, coefficients=t(T.T, "xy")).objective,
    "from_glasso": lambda t: gengm.from_glasso(t(L, "xx"), t(MU[0], "x")).objective(t(L, "xx")),
    "from_glmnet": lambda t: gengm.from_glmnet(t.X, t.y, 0.1, penalty_factor=t(MU[0], "x")).mu,
    "Group": lambda t: penalised(t, pen.Group(t(CHROMOSOMES, "x"))),
    "Fused": lambda t: penalised(t, pen.Fused(t.edges)),
    "Bounds": lambda t: penalised(t, pen.L1() + pen.Bounds(upper=t(MU, "yx"))),
    "GenGM": lambda t: fit(t, mu=t(MU, "yx"), lam=t(A / 9, "yy")).coef_,
    "GenGM, vector": lambda t: fit(t, mu=t(MU[0], "x")).coef_,
    "GenGM, map": lambda t: fit(t, eta=1, structure=t.map()).coef_,
    "GenGM, known precision": lambda t: fit(t, known_precision=t(A, "yy")).coef_,
    "GenGMCV": lambda t: search(t, GenGMCV).coef_,
    "GenGMIC": lambda t: search(t).coef_,
    "at_best": lambda t: search(t).at_best().fit(t.mixed_x(), t.mixed_y()).objective_,
    "score": lambda t: fit(t).score(t.X, t.mixed_y()),
    "score of a baseline": lambda t: estimators.Ridge().fit(t.X, t.Y).score(t.X, t.mixed_y()),
    "log_likelihood": lambda t: fit(t).log_likelihood(t.X, t.mixed_y()),
    "predict_given": known_second,
    "stability": lambda t: frequencies(t, GenGM(t(3 * MU, "yx"), eta=1, structure=t.map())),
    "stability of a search": lambda t: frequencies(t, search(t)),
    "discover": lambda t: gengm.discover(t.X, t.Y, t.map()).partial_correlation,
    "compare": lambda t: gengm.studies.compare(
        {"ours": GenGM(t(MU, "yx"))}, (t.X, t.Y), repeats=2
    ).table.prediction_error.to_numpy(float),
    "direct_links_test": lambda t: graphs.direct_links_test(t.X, t.Y, t(T, "yx")).p_value,
    "support_test": lambda t: graphs.support_test(t.X, t.y, t.x_names[:2]).p_value,
    "support_test, mask": lambda t: graphs.support_test(t.X, t.y, t(T[0] > 0, "x")).statistic,
    "neighbourhood_test": lambda t: (
        graphs.neighbourhood_test(t.X, t.x_names[1], t.x_names[2:4]).statistic
    ),
    "goodness_of_fit": lambda t: graphs.goodness_of_fit(t.X, t.edges).p_value,
    "fit_graph": lambda t: graphs.fit_graph(t.X, t.edges).precision,
    "fit_graph, matrix": lambda t: graphs.fit_graph(t.X, t(ADJACENCY, "xx")).precision,
    "log_marginal_likelihood": lambda t: graphs.log_marginal_likelihood(t.X, t.edges),
    "penalty_weights": lambda t: glasso(penalty_weights=t(abs(L), "xx")).fit(t.X).precision_,
    "known_zeros": lambda t: glasso(known_zeros=t.edges).fit(t.X).precision_,
    "precomputed": lambda t: np.sort(glasso(precomputed=True).fit(t(L, "xx")).precision_, None),
    "edge_stability": lambda t: np.sort(
        graphs.edge_stability(glasso(known_zeros=t.edges), t.X, n_subsamples=3).frequency
    ),
    "score of a graph": lambda t: glasso().fit(t.X).score(t.mixed_x()),
    "predict_interval": lambda t: fit(t).predict_interval(t.X),
    "diagnostics": lambda t: fit(t).diagnostics(t.X).distance,
    "covariates": lambda t: fit(t, mu=t(MU, "yx"), covariates=[t.x_names[3]]).coef_,
    "load_model": reloaded,
    "Truth": truth,
    "plots.genetic_map": lambda t: dots(
        plots.genetic_map(fit(t), t(CHROMOSOMES, "x"), t(POSITIONS, "x"))
    ),
    "plots.direct_links": lambda t: line(plots.direct_links(fit(t), t(np.arange(P) ** 2, "x"))),
}


@cache
def expected(name):
    return CALLS[name](Arrays())


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", CALLS)
def test_labels_in_any_order_give_the_result_of_arrays(name, form):
    np.testing.assert_allclose(
        CALLS[name](FORMS[form]), expected(name), 1e-4, 1e-9, equal_nan=False
    )


NAMED = {
    "Solution": lambda t: gengm.solve(problem(t)).links().predictor,
    "GenGM": lambda t: fit(t).links().predictor,
    "GenGMIC": lambda t: search(t).links().predictor,
    "discover": lambda t: gengm.discover(t.X, t.Y).predictor,
    "GraphicalLasso": lambda t: glasso().fit(t.X).nodes_,
    "PCSkeleton": lambda t: graphs.PCSkeleton().fit(t.X).nodes_,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", NAMED)
def test_results_keep_the_names(name, form):
    names = FORMS[form].x_names
    assert list(NAMED[name](FORMS[form])) == [str(names[j]) for j in NAMED[name](Arrays())]


@pytest.mark.parametrize("form", [*FORMS.values(), Pandas(range(P), range(Q))])
@pytest.mark.parametrize("model", [GenGM(), estimators.Ridge()])
def test_columns_in_another_order_never_change_a_prediction(model, form):
    model = clone(model).fit(form.X, form.Y)
    try:
        moved = model.predict(form.mixed_x())
    except ValueError as error:  # As scikit-learn's own estimators do.
        moved = str(error)
    assert "order" in moved if isinstance(moved, str) else np.allclose(moved, model.predict(form.X))


BASELINES = estimators.Las, estimators.GLas, estimators.Ridge, estimators.PLS, estimators.MRCE
PAIRED = {
    **{kind.__name__: kind().fit for kind in (GenGM, GenGMCV, GenGMIC, *BASELINES)},
    "Problem": Problem,
    "sample_weight": lambda X, Y: GenGM().fit(X, Y.loc[X.index], sample_weight=Y.u**2),
    "groups": lambda X, Y: GenGMCV(cv=2, **GRID).fit(X, Y.loc[X.index], groups=Y.u > 0),
    "score": lambda X, Y: fit(FORMS["pandas"]).score(X, Y),
    "log_likelihood": lambda X, Y: fit(FORMS["pandas"]).log_likelihood(X, Y),
    "predict_given": lambda X, Y: fit(FORMS["pandas"]).predict_given(X, Y[["u"]]),
    "predict_given, series": lambda X, Y: fit(FORMS["pandas"]).predict_given(X, {"u": Y.u}),
    "discover": gengm.discover,
    "discover, covariates": lambda X, Y: gengm.discover(
        X, Y.loc[X.index, "u"], covariates=Y[["v"]]
    ),
    "stability_selection": lambda X, Y: gengm.stability_selection(GenGM(), X, Y, n_subsamples=2),
    "compare": lambda X, Y: gengm.studies.compare({"ours": GenGM()}, (X, Y), repeats=2),
    "write_report": lambda X, Y: gengm.files.write_report(fit(FORMS["pandas"]), X, Y, "r.html"),
    "direct_links_test": lambda X, Y: graphs.direct_links_test(X, Y, T),
    "support_test": lambda X, Y: graphs.support_test(X, Y.u),
    "known_variance_test": lambda X, Y: theory.known_variance_test(X, Y.u, 1.0),
    "noise": lambda X, Y: theory.Truth(A, T).noise(X, Y),
}


@pytest.mark.parametrize("name", PAIRED)
def test_the_same_rows_in_another_order_are_refused(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(Refusal, match=r"different orders.*\.loc\["):
        PAIRED[name](FORMS["pandas"].X, FORMS["pandas"].Y.sort_index())


class Misspelt(Pandas):
    def __call__(self, values, axes):
        made = super().__call__(values, axes).rename({"c": "z"})
        return made if len(axes) == 1 else made.rename(columns={"c": "z"})


@pytest.mark.parametrize(
    "name",
    [
        "Problem",
        "GenGM",
        "GenGM, map",
        "GenGMIC",
        "discover",
        "direct_links_test",
        "penalty_weights",
    ],
)
def test_a_misspelt_label_is_refused(name):
    with pytest.raises(Refusal, match="lack 'c', and include the unknown 'z'"):
        CALLS[name](Misspelt())
