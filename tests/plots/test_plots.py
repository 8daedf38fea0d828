"""Each plot draws the numbers of its result, under the user's names."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.text import Text

import gengm
from gengm import plots
from gengm.plots.style import NEGATIVE, POSITIVE

# Read as mathematics the first would raise, and a legend would drop the second.
RESPONSES = [r"$\frac{$", "_hidden"]
PREDICTORS = ["up", r"$\down{$", "c", "d"]
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(200, 4)), columns=PREDICTORS)
Y = pd.DataFrame(X.to_numpy()[:, :2] * [1, -1] + RNG.normal(size=(200, 2)), columns=RESPONSES)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def model():
    """One link for each response, and no edge between the two."""
    return gengm.GenGM(mu=0.5, lam=1).fit(X, Y)


def texts(ax):
    ax.figure.canvas.draw()
    return {text.get_text() for text in ax.figure.findobj(Text) if text.get_visible()}


def on_a_map(result, ax=None):
    return plots.genetic_map(result, ["chr10", "chr2", "chr2", "chr10"], [5, 30, 0, 0], ax)


OF_ONE_RESULT = [
    plots.direct_links,
    plots.coefficients,
    plots.residual_correlations,
    plots.network,
    on_a_map,
]


def test_the_bars_are_the_strongest_links(model):
    ax, links = plots.strongest_links(model), model.links()
    assert [bar.get_width() for bar in ax.patches] == list(links.partial_correlation)
    assert set(links.predictor + " → " + links.response) <= texts(ax)
    assert len(plots.strongest_links(model, most=1).patches) == 1
    assert not plots.strongest_links(gengm.GenGM(mu=10).fit(X, Y)).patches
    with pytest.raises(ValueError, match=r"use plots\.network"):
        plots.graph(model)


@pytest.mark.parametrize("plot", OF_ONE_RESULT)
def test_names_are_literal_and_the_given_axes_are_used(plot, model):
    ax = plt.subplots()[1]
    assert plot(model, ax=ax) is ax
    assert set(RESPONSES) <= texts(ax)
    assert len(plt.get_fignums()) == 1


@pytest.mark.parametrize("plot", OF_ONE_RESULT)
def test_one_unnamed_response_without_links_is_drawn(plot):
    solution = gengm.solve(gengm.Problem(X.to_numpy(), Y.to_numpy()[:, 0], mu=100))
    shown = texts(plot(solution))
    assert "y0" in shown
    assert ("No direct links" in shown) == (plot is not plots.residual_correlations)


def test_profiles_follow_the_positions():
    model = gengm.GenGM(mu=0.05).fit(X, Y)
    positions = pd.Series([40, 30, 20, 10], name="$nm{$")
    for plot, values in (
        (plots.direct_links, model.direct_links_),
        (plots.coefficients, model.coef_),
    ):
        ax = plot(model, positions)
        assert "$nm{$" in texts(ax)
        for line, row, links in zip(ax.lines[:2], values, model.direct_links_, strict=True):
            assert np.array_equal(line.get_xydata().T, [[10, 20, 30, 40], row[::-1]])
            assert line.get_markevery() == np.flatnonzero(links[::-1]).tolist()


def test_map_sorts_chromosomes_by_number_and_colours_by_sign(model):
    ax = on_a_map(model)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["chr2", "chr10"]
    (dots,) = ax.collections
    # "up" ends chr10, which is 5 cM long, and the second predictor ends chr2, of 30 cM.
    chr2, chr10 = ax.get_xticks()
    assert np.allclose(dots.get_offsets(), [(chr10 + 2.5, 0), (chr2 + 15, 1)])
    assert [to_hex(colour).upper() for colour in dots.get_facecolors()] == [POSITIVE, NEGATIVE]


def test_residual_correlations_without_links_are_the_plain_ones():
    mixed = Y @ np.array([[1, 30], [0, 10]])
    ax = plots.residual_correlations(gengm.GenGM(mu=100, tol=1e-10).fit(X, mixed))
    assert np.allclose(ax.images[0].get_array(), mixed.corr(), atol=1e-4)


def test_network_has_a_curve_for_each_link_and_says_what_it_leaves_out(model):
    ax = plots.network(model)
    assert [label.get_text() for label in ax.get_yticklabels()] == PREDICTORS[:2]
    assert [to_hex(edge.get_edgecolor()).upper() for edge in ax.patches] == [POSITIVE, NEGATIVE]
    assert "Each response's strongest: 1 of 2 predictors" in texts(plots.network(model, most=1))
    (arc,) = plots.network(gengm.GenGM(mu=100).fit(X, Y @ np.array([[1, -1], [0, 1]]))).patches
    assert to_hex(arc.get_edgecolor()).upper() == NEGATIVE


def test_path_has_a_line_for_each_link_in_any_order_and_down_to_zero():
    solutions = gengm.solve_path(gengm.Problem(X, Y), [0.5, 0, 10])
    ax = plots.path(solutions, named=2)
    assert {text.get_text() for text in ax.texts} == set(PREDICTORS[:2])
    assert set(RESPONSES) <= texts(ax)
    expected = np.transpose([solutions[k].direct_links.ravel() for k in (2, 0, 1)])
    assert {tuple(line.get_ydata()) for line in ax.lines[:-1]} == set(map(tuple, expected))


def test_selection_surface_is_blank_where_nothing_was_tried():
    search = gengm.GenGMCV(mus=[1, 0.1, 0.01, 0], etas=[0, 0.5], lams=0, cv=2).fit(X, Y)
    worst = search.results_.score.idxmax()
    search.results_ = search.results_.drop(worst)
    ax = plots.selection(search)
    cells = ax.collections[0].get_array()
    assert (cells.shape, cells.mask.sum()) == ((2, 4), 1)
    assert sorted(cells.compressed()) == sorted(search.results_.score)
    ((column, row),) = ax.lines[0].get_xydata().astype(int)
    assert cells[row, column] == cells.min()


def test_selection_at_one_mu_has_cells_of_full_width():
    ax = plots.selection(gengm.GenGMIC(mus=0.1, etas=[0, 100], lams=0).fit(X, Y))
    assert np.ptp(ax.collections[0].get_coordinates()[..., 0]) == 1


def test_selection_at_one_eta_is_a_curve_with_a_star_at_its_foot():
    search = gengm.GenGMIC(etas=0, lams=0).fit(X, Y)
    ax = plots.selection(search)
    curve, star = (line.get_xydata() for line in ax.lines)
    assert np.array_equal(star[0], curve[curve[:, 1].argmin()])
    assert "EBIC" in texts(ax)


def test_convergence_shows_each_history_and_flags_a_failure():
    problem = gengm.Problem(X, Y)
    with pytest.warns(gengm.ConvergenceWarning):
        cut = gengm.solve(problem, "owlqn", max_iter=1)
    ax = plots.convergence([gengm.solve(problem, "newton"), cut])
    assert {"newton", "owlqn (not converged)"} <= texts(ax)
    assert ax.lines[0].get_ydata()[-1] <= 1e-6 < ax.lines[1].get_ydata()[-1]
    assert "mine (not converged)" in texts(plots.convergence({"mine": cut}))


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda model: plots.network(gengm.GenGM()), "not fitted"),
        (lambda model: plots.network([model]), "not a list"),
        (lambda model: plots.direct_links(model, [1, 2]), "2 values, but there are 4"),
        (lambda model: plots.genetic_map(model, [1], [0, 1, 2, 3]), "chromosomes has 1"),
        (plots.selection, "a search, such as GenGMCV"),
        (plots.path, "solve_path"),
        (plots.convergence, "results of solve"),
    ],
)
def test_the_wrong_argument_is_named(model, draw, message):
    with pytest.raises(ValueError, match=message):
        draw(model)


def test_a_fitted_map_places_and_names_the_markers_without_the_covariates():
    chromosomes = pd.Series(["chr10", "chr2", "chr2", "chr10"], PREDICTORS)[::-1]
    places = pd.Series([5, 30, 0, 0], PREDICTORS)
    L, table = gengm.structures.genetic_map(chromosomes, places), X.assign(sex=["f", "m"] * 100)
    model = gengm.GenGM(mu=0.5, lam=1, structure=L, covariates="sex").fit(table, Y)
    expected = on_a_map(model).collections[0].get_offsets()
    for ax in (plots.genetic_map(model), plots.genetic_map(model, chromosomes, places)):
        assert np.allclose(ax.collections[0].get_offsets(), expected)
        assert set(PREDICTORS[:2]) <= texts(ax)
    ax = plots.findings(gengm.discover(table, Y, L, "sex"), L)
    assert {note.get_text(): note.xy[0] for note in ax.texts} == {
        "up, 5 cM": expected[0, 0],
        f"{PREDICTORS[1]}, 30 cM": expected[1, 0],
    }


def test_each_kind_of_finding_has_its_mark_and_its_words():
    L = gengm.structures.genetic_map([1, 1, 2], [0, 20, 5], markers=list("abc"))
    rows = [
        ("u", "a", ("a", "b"), 0.5, "direct", 1.0, ("u",)),
        ("v", "a", ("a", "b"), -0.4, "conditional", 0.1, ("u",)),
        ("v", "c", ("c",), np.nan, "shared", 2.0, ("v", "w")),
    ]
    names = "response predictor candidates partial_correlation kind total_effect affects"
    ax = plots.findings(pd.DataFrame(rows, columns=names.split()), L)
    marks = [line for line in ax.lines if line.get_marker() in ("o", "D")]
    assert [(m.get_ydata()[0], m.get_marker(), m.get_mfc()) for m in marks] == [
        (0, "o", plots.style.POSITIVE),
        (1, "o", "white"),
        (1, "D", plots.style.POSITIVE),
        (2, "D", plots.style.GREY),
    ]
    assert ax.get_legend().get_texts()[1].get_text() == "only given the other responses"


def test_predictions_are_the_held_out_ones(model):
    dots = plots.predictions(model, "_hidden").lines[0].get_xydata()
    assert np.array_equal(dots[:, 0], Y["_hidden"][model.held_out_.rows])
    assert np.array_equal(dots[:, 1], model.held_out_.predicted[:, 1])
