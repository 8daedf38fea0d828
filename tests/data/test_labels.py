import copy
import pickle
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest

from gengm import structures
from gengm._support.errors import Refusal
from gengm.data import labels

ROWS, COLUMNS = ("u", "v"), ("a", "b", "c")
CELLS = np.arange(6.0).reshape(2, 3)
FRAME = pd.DataFrame(CELLS, ROWS, COLUMNS)


def polars(frame):
    return pl.DataFrame({"name": list(frame.index)} | {c: frame[c].to_numpy() for c in frame})


def test_numbers_are_names_unless_they_are_the_default():
    assert labels.column_names(pd.DataFrame(CELLS, columns=[1, 2, 3])) == ("1", "2", "3")
    assert labels.column_names(pd.DataFrame(CELLS)) is None
    assert labels.column_names(pl.Series([1.0])) is None
    assert list(labels.text_named(pd.DataFrame(CELLS, columns=[4, 5, "a"]))) == ["4", "5", "a"]


@pytest.mark.parametrize("form", [lambda f: f, lambda f: f.T, polars, lambda f: polars(f.T)])
def test_a_frame_is_matched_on_both_sides(form):
    assert (labels.align(form(FRAME.iloc[::-1, [2, 0, 1]]), "mu", ROWS, COLUMNS) == CELLS).all()


def test_a_vector_is_matched_and_counting_labels_go_by_position():
    for given in pd.Series([2, 0, 1], list("cab")), {"c": 2, "b": 1, "a": 0}, pd.Series([0, 1, 2]):
        assert labels.align(given, "mu", None, COLUMNS).tolist() == [0, 1, 2]
    assert (labels.align(pl.DataFrame(CELLS), "mu", ROWS, COLUMNS) == CELLS).all()
    assert labels.align(pd.Series([1, 0], [7.0, 5.0]), "mu", None, ("5", "7")).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("index", "message"),
    [("abd", "lack 'c', and include the unknown 'd'"), ("ABC", "lack 'a'"), ("abca", "repeat 'a'")],
)
def test_other_labels_are_refused(index, message):
    with pytest.raises(Refusal, match=message):
        labels.align(pd.Series(1.0, list(index)), "mu", None, COLUMNS)


def test_a_square_side_without_labels_follows_the_other():
    square = pd.DataFrame(CELLS.T @ CELLS, COLUMNS, COLUMNS)
    mixed = square.iloc[[2, 0, 1], [2, 0, 1]]
    bare = mixed.reset_index(drop=True)
    for given in square.iloc[::-1], bare, bare.T, polars(mixed), polars(mixed).drop("name"):
        assert (labels.align_square(given, "structure", COLUMNS) == square.to_numpy()).all()


def test_columns_of_observations_are_put_in_order():
    numbered = pd.DataFrame(CELLS, columns=[5, 7, 9])
    for table, names in [
        (numbered[[9, 5, 7]], ("5", "7", "9")),
        (polars(FRAME)[["c", "a", "b"]], COLUMNS),
        (pd.DataFrame(CELLS)[[2, 0, 1]], None),
    ]:
        assert (labels.align_columns(table, "X", names).to_numpy() == CELLS).all()


def test_a_number_is_a_name_or_a_position_but_never_a_guess():
    assert labels.positions([1102, "1100", 2], ("1100", "1102", "1104"), 3) == [1, 0, 2]
    assert labels.positions([1, 3], ("1", "2", "3"), 3) == [0, 2]
    assert labels.positions([0, 1], ("1", "2", "3"), 3) == [0, 1]
    with pytest.raises(Refusal, match="name of one column and the position of another"):
        labels.positions([1, 2], ("1", "2", "3"), 3)


def test_only_the_same_rows_in_another_order_are_refused():
    labels.check_rows(X=FRAME, y=FRAME.reset_index(drop=True), w=[1, 2], z=polars(FRAME))
    with pytest.raises(Refusal, match=r"y\.loc\[X\.index\]"):
        labels.check_rows(X=FRAME, y=FRAME.a[::-1])


@pytest.mark.parametrize(
    "kept", [copy.deepcopy, lambda L: pickle.loads(pickle.dumps(L)), lambda L: (2 * L.copy()) / 2]
)
def test_a_map_is_matched_by_its_markers(kept):
    table = pd.DataFrame({"chromosome": [1, 2, 1], "position": [0.0, 5, 9]}, COLUMNS)
    L = kept(structures.genetic_map(table.chromosome[::-1], table.position.iloc[[1, 2, 0]]))
    plain = structures.genetic_map([1, 2, 1], [0, 5, 9])
    assert (labels.align_square(L, "structure", COLUMNS) != plain).nnz == 0
    assert [list(a) for a in structures.map_of(L, COLUMNS)] == [["1", "2", "1"], [0, 5, 9]]


def test_a_graph_is_matched_by_its_nodes():
    chain = nx.Graph([("b", "c"), ("a", "b")])
    for graph in chain, nx.to_pandas_adjacency(chain), polars(nx.to_pandas_adjacency(chain)):
        L = labels.align_square(structures.laplacian(graph), "structure", COLUMNS)
        assert (structures.differences(3) != L).nnz == 0


def test_labels_do_not_load_pandas():
    code = "import sys, gengm.data.labels; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
