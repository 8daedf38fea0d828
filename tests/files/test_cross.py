"""Crosses that R/qtl wrote, against its calc.genoprob; see crosses/make.R."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gengm import Refusal, discover, structures
from gengm.files import read_cross
from tests.genotypes import reciprocal_cross
from tests.reference import shared

SAVED = Path(__file__).parent / "crosses"


def cells(name):
    return pd.read_csv(SAVED / f"{name}.csv", header=None, dtype=str, keep_default_na=False)


def saved(table, **options):
    table.to_csv("cross.csv", header=False, index=False, **options)
    return "cross.csv"


def recoded(name, codes):
    table = cells(name)
    markers = table.columns[table.iloc[1] != ""]
    table.loc[3:, markers] = table.loc[3:, markers].map(lambda code: codes.get(code, code))
    return saved(table)


@pytest.mark.parametrize(
    ("name", "kind"),
    [("bc", "backcross"), ("f2", "intercross"), ("riself", "selfed"), ("risib", "sib-mated")],
)
def test_missing_genotypes_agree_with_r(name, kind):
    cross = read_cross(SAVED / f"{name}.csv", kind=kind if name.startswith("ri") else None)
    expected = pd.read_csv(SAVED / f"{name}-expected.csv")
    if name == "f2":  # R's two states on the X are AA and AB, or BB and AB if pgm is 1.
        female, sign = cross.covariates.sex == "f", 1 - 2 * cross.covariates.pgm
        on_x = expected.columns[-4:]
        expected.loc[female, on_x] = (expected[on_x] - 1).mul(sign / 2, axis=0)[female]
    filled = cells(name).iloc[3:, -12:].isin(["-", "C", "D"]).to_numpy()
    assert cross.kind == kind
    assert filled.sum() > 60
    assert np.abs(cross.X - expected).to_numpy()[filled].max() < 1e-6
    assert np.array_equal(cross.X.to_numpy()[~filled], expected.round().to_numpy()[~filled])


def test_a_gap_between_two_markers_has_the_closed_form():
    Path("cross.csv").write_text("y,a,c,b\n,1,1,1\n,0,30,10\n1,A,A,-\n2,A,H,-\n3,H,-,-\n")
    u, v = np.exp(-0.2), np.exp(-0.4)
    between = [-(u + v) / (1 + u * v), (v - u) / (1 - u * v), u]
    assert np.allclose(read_cross("cross.csv").X.b, between, atol=1e-3)


def test_the_parts_are_labelled_alike():
    table = cells("f2")
    table.insert(0, "id", ["ID", "", "", *(f"m{k}" for k in range(24))])
    table.loc[4, 0] = "-"
    cross = read_cross(saved(table))
    assert (list(cross.Y), list(cross.covariates)) == (["weight"], ["sex", "pgm"])
    assert cross.Y.weight.isna().to_dict() == {f"m{k}": k == 1 for k in range(24)}
    assert list(cross.X.index) == list(cross.covariates.index) == list(cross.Y.index)
    assert list(cross.map.marker) == list(cross.X) == list(cross.structure.names)
    assert (
        structures.genetic_map(cross.map.chromosome, cross.map.position) != cross.structure
    ).nnz == 0
    assert list(cross.phenotypes(["Sex", "weight"])) == ["Sex", "weight"]
    with pytest.raises(Refusal, match="no phenotype 'height', only 'weight', 'sex' and 'pgm'"):
        cross.phenotypes(["height"])


F2 = "AHBDC"


@pytest.mark.parametrize(
    ("codes", "options"),
    [
        (["AA", "AB", "BB", "not BB", "not AA"], {}),
        ("ahbdc", {}),
        ("12345", {}),
        (["B/B", "S/B", "S/S", "B/-", "not B/B"], {}),
        (["AA", "Aa", "aa", "A_", "a_"], {}),
        (
            ["tall", "mid", "short", "up", "down"],
            {"genotypes": ["tall", "mid", "short", "up", "down"]},
        ),
    ],
)
def test_any_letters_give_the_same_intercross(codes, options):
    cross = read_cross(recoded("f2", dict(zip(F2, codes, strict=True))), **options)
    assert np.allclose(cross.X, read_cross(SAVED / "f2.csv").X)


@pytest.mark.parametrize(
    ("codes", "options"),
    [
        ({"A": "B", "H": "H"}, {}),
        ({"A": "SS", "H": "BS", "-": ""}, {}),
        ({"A": "1", "H": "2", "-": "0"}, {"missing": [0], "kind": "backcross"}),
        ({"A": "y", "H": "x"}, {"genotypes": "yx", "kind": "backcross"}),
    ],
)
def test_any_letters_give_the_same_backcross(codes, options):
    cross = read_cross(recoded("bc", codes), **options)
    assert np.allclose(cross.X, read_cross(SAVED / "bc.csv").X)


def test_rotated_and_shuffled_files_give_the_same_cross():
    plain, table = read_cross(SAVED / "bc.csv"), cells("bc")
    assert read_cross(saved(table.T)).X.equals(plain.X)
    table.iloc[:3] = table.iloc[:3].map(lambda cell: cell.replace(".", ","))
    mixed = table[[0, *np.random.default_rng(0).permutation(range(1, 13))]]
    assert np.allclose(read_cross(saved(mixed, sep=";")).X[list(plain.X)], plain.X)


@pytest.mark.parametrize(
    ("name", "codes", "message"),
    [
        ("bc", {"A": "1", "H": "2", "-": "0"}, "several ways.*genotypes=.*missing="),
        ("f2", dict(zip(F2, "pqrst", strict=True)), "several ways"),
        ("bc", {"-": "U"}, "several ways"),
        ("riself", {"-": "U", "A": "B", "B": "D"}, "several ways"),
        ("bc", {"A": "-", "H": "-"}, "no genotypes"),
    ],
)
def test_an_open_coding_is_asked_about(name, codes, message):
    with pytest.raises(Refusal, match=message):
        read_cross(recoded(name, codes))


@pytest.mark.parametrize(
    ("row", "column", "cell", "message"),
    [
        (5, 2, "B", "fit neither"),
        (5, 2, "Z", r"'Z' \(1 times\)"),
        (5, 0, "dead", "line 6, column 'weight': 'dead'"),
        (1, 3, "", "line 2, column 'D1M3'.*needs a chromosome"),
        (2, 3, "", "line 3, column 'D1M3'.*centimorgans"),
        (2, 3, "3500000", "base pairs"),
        (0, 3, "D1M1", "2 columns called 'D1M1'"),
        (1, 0, "1", "not a cross"),
    ],
)
def test_a_wrong_cell_is_named(row, column, cell, message):
    table = cells("bc")
    table.iloc[row, column] = cell
    with pytest.raises(Refusal, match=message):
        read_cross(saved(table))


def test_a_row_of_totals_is_no_individual():
    table = cells("bc")
    table.iloc[3:, 0] = [str(20 + k % 5) for k in range(24)]
    table.loc[len(table)] = ["526"] + [""] * (table.shape[1] - 1)
    with pytest.raises(Refusal, match=f"line {len(table)}: this is a summary"):
        read_cross(saved(table))


def test_a_rotated_cross_keeps_a_first_phenotype_that_is_mostly_empty():
    table = cells("bc")
    table.insert(0, "rare", ["rare", "", "", "", "2.5", *[""] * 22])
    path = Path(saved(table.T))
    path.write_text("Backcross of 2019,\n" + path.read_text())
    cross = read_cross(path)
    assert (cross.Y.rare.dropna().to_dict(), len(cross.Y.columns)) == ({1: 2.5}, 2)
    assert cross.X.equals(read_cross(SAVED / "bc.csv").X)


def test_a_repeated_phenotype_is_numbered_as_in_r():
    table = cells("bc")
    table.insert(1, "again", [table.iloc[0, 0], "", "", *range(24)])
    cross = read_cross(saved(table))
    assert list(cross.Y) == ["weight", "weight.1"]
    assert list(cross.Y["weight.1"]) == list(range(24))
    assert "column 2 is called 'weight.1'" in cross.notes[-1]


@pytest.mark.parametrize("name", ["bc", "f2", "riself"])
def test_a_cross_without_positions_has_no_structure(name):
    placed, table = read_cross(SAVED / f"{name}.csv"), cells(name).drop(2)
    for cross in read_cross(saved(table)), read_cross(saved(table.T)):
        assert (cross.structure, cross.map.position.count()) == (None, 0)
        assert cross.Y.equals(placed.Y)
        gaps = (table.iloc[2:, -12:] == "-").to_numpy()
        assert np.corrcoef(cross.X.to_numpy()[gaps], placed.X.to_numpy()[gaps])[0, 1] > 0.85


def test_the_direction_of_a_cross_is_no_locus_on_the_x():
    cross = read_cross(reciprocal_cross())
    X, y, L = cross.X, cross.Y, cross.structure
    assert "X" in set(discover(X.to_numpy(), y, L).chromosome)
    found = discover(X, y, L)
    assert list(found.chromosome) == ["1"]
    assert "sex and direction" in repr(found)
    adjusted = discover(X.to_numpy(), y, L, cross.covariates)
    pd.testing.assert_frame_equal(found, adjusted.assign(**found.iloc[:, 1:3]), rtol=1e-10)
    assert list(discover(X[::-1][:150], y[::-1][:150], L).chromosome) == ["1"]
    for relabelled in X.rename(index="mouse{}".format), X[::-1].reset_index(drop=True):
        with pytest.warns(UserWarning, match="sex and direction are lost"):
            discover(relabelled, y.to_numpy(), L)


def test_hyper_has_the_lod_scores_of_r():
    cross = read_cross(shared("real/hyper.csv"))
    lod = -125 * np.log10(1 - cross.X.corrwith(cross.Y.bp) ** 2)
    # scanone(calc.genoprob(hyper), method = "hk")
    assert np.allclose(lod[["D4Mit164", "D1Mit334"]], [8.09, 3.53], atol=0.01)


@pytest.mark.parametrize(("share", "kind"), [(0, "doubled haploid"), (0.13, "selfed")])
def test_lines_with_many_heterozygotes_are_no_doubled_haploids(tmp_path, share, kind):
    rng = np.random.default_rng(0)
    alleles = (rng.random((200, 20)) < [0.5, *[0.09] * 19]).cumsum(axis=1) % 2
    codes = np.where(rng.random(alleles.shape) < share, "AB", np.where(alleles, "BB", "AA"))
    head = [["y", *(f"m{j}" for j in range(20))], ["", *"1" * 20], ["", *range(0, 200, 10)]]
    rows = head + [[k / 7, *row] for k, row in enumerate(codes)]
    (tmp_path / "cross.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    assert read_cross(tmp_path / "cross.csv").kind == kind
