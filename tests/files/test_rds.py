"""Objects that R itself saved, by rds/make.R."""

from pathlib import Path

import pytest

from gengm.files.matrices import read_matrix
from gengm.files.sheets import Reader
from gengm.files.tables import read_observations

SAVED = Path(__file__).parent / "rds"
LINKS = [[1 / 3, -2, 5], [0, 1e-20, 3]]


@pytest.mark.parametrize("name", ["bare", "shuffled", "columns", "frame"])
def test_a_matrix_keeps_every_digit_and_follows_its_names(name):
    reader = Reader(decimal=",")  # That option is for the text files of the same command.
    assert read_matrix(reader, SAVED / f"{name}.rds", list("yz"), list("abc")).tolist() == LINKS


def test_a_vector_is_one_response():
    links = read_matrix(Reader(), SAVED / "vector.rds", ["y"], list("abc"))
    assert links.ravel().tolist() == LINKS[0]


def test_a_tibble_is_a_table():
    table = read_observations(Reader(), SAVED / "tibble.rds", drop_incomplete=True)
    assert table.to_dict("list") == {"fat": [1.5, 30.25], "count": [4, 7], "dry": [1, 1]}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("tibble", "no value in line 3, column 'count'"),
        ("factor", "column 'oven': 'old' is not a finite number"),
        ("dates", "class Date"),
        ("sparse", "class dgCMatrix"),
        ("list", "holds a list"),
    ],
)
def test_what_is_not_plain_numbers_is_named(name, message):
    with pytest.raises(ValueError, match=message):
        read_observations(Reader(), SAVED / f"{name}.rds")


def test_a_damaged_file_is_refused():
    Path("cut.rds").write_bytes((SAVED / "frame.rds").read_bytes()[:60])
    with pytest.raises(ValueError, match="not a readable"):
        read_observations(Reader(), Path("cut.rds"))
