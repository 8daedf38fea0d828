import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import gengm
from gengm import structures
from tests import small


@pytest.mark.parametrize("order", [0, 1, 2, 3, 9])
def test_differences_sum_squared_differences(order):
    t = np.random.default_rng(0).standard_normal(7)
    L = structures.differences(7, order)
    assert sparse.issparse(L)
    assert_allclose(t @ L @ t, np.sum(np.diff(t, order) ** 2))


def test_the_exact_map_inverts_the_correlation_in_any_order():
    chromosomes = np.array(["X", "2", "X", "2", "A10", "X", "2"])
    positions = np.array([50.0, 3, 0, 40, 7, 12, 20])
    linked = chromosomes[:, None] == chromosomes
    correlation = np.exp(-2 * np.abs(positions[:, None] - positions) / 100) * linked
    L = structures.genetic_map(chromosomes, positions)
    assert_allclose(L @ correlation, np.eye(7), atol=1e-12)


def test_the_printed_map_follows_the_paper():
    L = structures.genetic_map([1, 1, 1], [0, 10, 30], exact=False).toarray()
    a, b = np.exp(-0.4), np.exp(-0.8)
    assert_allclose(
        L[1], [-(a**0.5) / (1 - a), (1 + a * b) / (1 - a) / (1 - b), -(b**0.5) / (1 - b)]
    )
    assert_allclose(L[0, 0], 1 / (1 - a))


@pytest.mark.parametrize("solver", small.ALL)
def test_markers_at_one_position_give_a_usable_structure(solver):
    L = structures.genetic_map([1, 1, 1, 2, 2, 1], [5, 5, 20, 0, 9, 1], normalize=True)
    assert np.linalg.eigvalsh(L.toarray()).min() > 0
    assert gengm.solve(small.problem(structure=L), solver).converged


def test_laplacian_agrees_with_networkx_and_numbers_are_columns():
    graph = nx.Graph([(2, 0, {"weight": 3.0}), (0, 1), (3, 1)])
    expected = nx.laplacian_matrix(graph, range(4)).toarray()
    assert_allclose(structures.laplacian(graph).toarray(), expected)
    assert_allclose(structures.laplacian(nx.to_numpy_array(graph, range(4))).toarray(), expected)


def test_grid_sums_differences_along_rows_and_columns():
    image = np.random.default_rng(0).standard_normal((3, 5))
    expected = np.sum(np.diff(image, axis=0) ** 2) + np.sum(np.diff(image, axis=1) ** 2)
    assert_allclose(image.ravel() @ structures.grid((3, 5)) @ image.ravel(), expected)


def test_normalize_makes_the_largest_entry_one():
    assert_allclose(
        structures.differences(9, 2, normalize=True).toarray(),
        structures.differences(9, 2).toarray() / 6,
    )


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: structures.differences(0), "p must be"),
        (lambda: structures.differences(5, -1), "order must be"),
        (lambda: structures.genetic_map([1, 1], [0]), "2 chromosomes and 1 positions"),
        (lambda: structures.genetic_map([1, None], [0, 1]), "Marker 1"),
        (lambda: structures.genetic_map([1, 1], [0, np.nan]), "NaN in row 1"),
        (lambda: structures.laplacian([[0, 1], [0, 0]]), "not symmetric"),
        (lambda: structures.laplacian([[0, -1], [-1, 0]]), "negative weight"),
        (lambda: structures.grid(5), "sequence"),
    ],
)
def test_bad_arguments_are_named(build, cause):
    with pytest.raises(ValueError, match=cause):
        build()
