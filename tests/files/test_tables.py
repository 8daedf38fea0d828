"""Every usual way to save a table gives the same numbers, or a message that names the cause."""

import cProfile
import pstats
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from openpyxl.chart import BarChart

from gengm.files.edges import read_edges
from gengm.files.matrices import read_matrix
from gengm.files.output import as_csv
from gengm.files.sheets import Reader
from gengm.files.structure import read_structure
from gengm.files.tables import read_observations

CLEAN = pd.DataFrame({"fat": [1.5, -2.0, 30.25], "dry flour": [4.0, 0.125, 1e-5]})


def saved(text):
    Path("table.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return Path("table.csv")


SAME = {
    "BOM and CRLF": "\ufefffat,dry flour\r\n1.5,4\r\n-2,0.125\r\n30.25,1e-5",
    "tabs": "fat\tdry flour\n1.5\t4\n-2\t.125\n30.25\t1E-05\n",
    "tabs, spaced labels": "lot\tfat\tdry flour\nA 1\t1.5\t4\nA 2\t-2\t.125\nA 3\t30.25\t1e-5\n",
    "padding": "fat , dry\xa0flour,\n\n1.5, 4,\n,,\n−2, 0.125 ,\n30.25, 1e-5,\n,,\n",
    "title": "Dough; 1984\n\nfat,dry flour\n1.5,4\n-2,0.125\n30.25,1e-5\n",
    "padded title": "Dough;;\n;;\n;fat;dry flour\n;1,5;4\n;-2;0,125\n;30,25;1e-5\n",
    "comments": "# a, b, c\n# d\nfat,dry flour\n1.5,4\n-2,0.125\n30.25,1e-5\n",
    "quoted commas": 'fat,dry flour\n"1,5",4\n-2,"0,125"\n"30,25",1e-5\n',
    "write.csv": '"","fat","dry flour"\n"1",1.5,4\n"2",-2,0.125\n"3",30.25,1e-05\n',
    "write.csv2": '"";"fat";"dry flour"\n"1";1,5;4\n"2";-2;0,125\n"3";30,25;1e-05\n',
    "write.csv twice": '"","X","fat","dry flour"\n"1",1,1.5,4\n"2",2,-2,.125\n"3",3,30.25,1e-5\n',
    "write.table": '"fat" "dry flour"\n"1" 1.5 4\n"2" -2 0.125\n"3" 30.25 1e-05\n',
    "write.table, dec": '"fat" "dry flour"\n"1" 1,5 4\n"2" -2 0,125\n"3" 30,25 1e-05\n',
    "write.table, tabs": "fat\tdry flour\n7\t1.5\t4\n2\t-2\t0.125\n9\t30.25\t1e-05\n",
    "to_csv": CLEAN.set_axis([7, 0, 3]).to_csv(),
    "to_csv, fractions": CLEAN.set_axis([0.5, 0.7, 0.9]).to_csv(),
    "to_csv twice": CLEAN.reset_index(names="Unnamed: 0").to_csv(),
    "to_csv, named numbers": CLEAN.set_axis([57, 3, 12]).to_csv(index_label="sample_id"),
    "identifiers last": CLEAN.assign(SampleID=[57, 3, 12]).to_csv(index=False),
    "to_csv, named text": CLEAN.set_axis(["p", "q", "r"]).to_csv(index_label="batch"),
}


@pytest.mark.parametrize("form", SAME)
def test_each_form_gives_the_clean_numbers(form):
    table = read_observations(Reader(), saved(SAME[form]))
    assert table.to_dict("list") == CLEAN.to_dict("list")


def test_workbooks_are_read_by_sheet():
    with pd.ExcelWriter("book.xlsx") as book:
        CLEAN.to_excel(book, sheet_name="one", startrow=2, startcol=1)
        book.sheets["one"]["A1"] = "A title"
        (2 * CLEAN).to_excel(book, sheet_name="two", index=False)
    reader, path = Reader(), Path("book.xlsx")
    assert read_observations(reader, path).to_dict("list") == CLEAN.to_dict("list")
    assert "--sheet" in reader.notes[0]
    assert read_observations(reader, path, worksheet="two").equals(2 * CLEAN)
    with pytest.raises(ValueError, match="no worksheet 'three'"):
        read_observations(reader, path, worksheet="three")
    with pytest.raises(ValueError, match="not a readable workbook"):
        read_observations(reader, saved("a,b\n1,2\n").rename("text.xlsx"))


def test_a_workbook_is_read_from_its_first_sheet_with_cells():
    with pd.ExcelWriter("book.xlsx") as book:
        book.book.create_chartsheet("chart").add_chart(BarChart())
        book.book.create_sheet("blank")
        CLEAN.to_excel(book, sheet_name="values", index=False)
    reader = Reader()
    assert read_observations(reader, Path("book.xlsx")).equals(CLEAN)
    assert "'values' is read" in reader.notes[0]


def test_variables_may_be_in_rows():
    path = saved("Doughs\ngene;s1;s2;s3\nfat;1,5;-2;30,25\ndry flour;4;0,125;1e-5\n")
    table = read_observations(Reader(transpose=True), path)
    assert table.to_dict() == CLEAN.set_axis(["s1", "s2", "s3"]).to_dict()


def test_none_is_a_level_among_categories_and_a_gap_among_numbers():
    path = saved("dose,age,y\nnone,None,*\nlow,None,-9.0\nNA,3,2\n")
    reader = Reader(missing=("-9",))
    table = read_observations(reader, path, categories=["dose", "age"], gaps=True)
    assert list(table.dose.cat.codes) == [1, 0, -1]
    assert table[["age", "y"]].fillna(0).to_dict("list") == {"age": [0, 0, 3], "y": [0, 0, 2]}


AXES = "cm-1,14706,14368,14045,13736,13441,13158\n", "nm,680,696,712,728,744,760\n"
SPECTRA = "p,3,1,4,1,5,9\nq,2,6,5,3,5,8\nr,9,7,9,3,2,3\n"


def test_numbers_that_run_in_order_are_a_header():
    table = read_observations(Reader(), saved(AXES[0] + SPECTRA), row_labels=True)
    assert table["14706"].to_dict() == {"p": 3, "q": 2, "r": 9}


def test_an_edge_from_a_node_to_itself_is_skipped():
    reader = Reader()
    assert read_edges(reader, saved("source,target\na,a\na,b\nb,b\n"), "ab") == [("a", "b")]
    assert "itself 2 times" in reader.notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("Notes\nfew\nyet\n", "no column of numbers"),
        ("1.5,2,7\n3,4.5,1\n", "Add a line of names"),
        ("a,b,a\n1,2,3\n", "2 columns called 'a'"),
        ("a,,b\n1,2,3\n", "without a name"),
        ("a,b\n1,2\n\n3,NA\n,4\n", "line 4, column 'b'; line 5, column 'a'.*--drop-incomplete"),
        ("a,b\n1,2\n3,inf\n", "line 3, column 'b': 'inf'"),
        ("a,b\n1,2\n3,1_0\n", "line 3, column 'b': '1_0'"),
        ("a,b\n1,2\n3,²\n", "line 3, column 'b': '²'"),
        ("a,b\n1,2\n3, ½\n", "line 3, column 'b': '½'"),
        ("Line,b\n104,2\n014s,3\n", "'014s' is not.*--row-labels"),
        (AXES[0] + AXES[1] + SPECTRA, "line 2 runs in order.*second axis"),
        ("a,b\n1.5,2\nl.7,3\n", "line 3, column 'a': 'l.7'"),
        ("dose,b\n1.5 mg,2\n2.5 mg,3\n", "'1.5 mg' is not a finite number"),
        ("sex,b\nf,2\nm,3\nf,4\n", "column 'sex'.*--ignore"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3: its number of cells is 3"),
        ("a,b\n1.5,2,3\n2.5,4,5\n", "line 2: its number of cells is 3"),
        ('a,b\n1,"2\n3,4\n', "line 2: check its quotation marks"),
        ("a;b\n1,5;2\n1.200;3\n", "line 3.*decimal mark here is a comma"),
        ("a\tb\n1,200\t2\n3\t4\n", "could mark decimals or thousands"),
        (",a,b\np,1,2\nq,3,4\nTotal,4,6\n", "line 4: 'Total' is a summary"),
        ("no,a\n1,7\n2,3\n3,5\n4,1\n5,1\n", "may only number the rows"),
        ("no,a\n4,7\n2,3\n0,5\n3,1\n1,1\n", "may only number the rows"),
        ("X,a\n41,7\n2,3\n17,5\n3,1\n9,1\n", "may only number the rows"),
        ("é,b\n1,2\n".encode("cp1252"), "--encoding"),
        ("a,b\n1,2\n".encode("utf-16-le"), "--encoding"),
    ],
)
def test_what_cannot_be_read_is_named(text, message):
    with pytest.raises(ValueError, match=message):
        read_observations(Reader(), saved(text))


def test_options_settle_what_a_file_leaves_open():
    assert read_observations(Reader(decimal=","), saved("a\tb\n1,200\t2\n")).a[0] == 1.2
    assert list(read_observations(Reader("cp1252"), saved("é,b\n1,2".encode("cp1252")))) == [
        "é",
        "b",
    ]
    path = saved("no,a\n1,7\n2,3\n3,5\n4,1\n5,1\n")
    assert list(read_observations(Reader(), path, row_labels=False)) == ["no", "a"]
    assert list(read_observations(Reader(), path, row_labels=True)) == ["a"]
    assert list(read_observations(Reader(), path, ignore=["no"])) == ["a"]
    assert list(read_observations(Reader(), path, ["no"])) == ["no", "a"]


def test_one_column_of_decimal_commas_is_not_two():
    assert read_observations(Reader(), saved("a\n1,5\n2,25\n")).a.tolist() == [1.5, 2.25]


def test_case_is_forgiven_only_where_no_other_name_is_meant():
    table = read_observations(Reader(), saved("FAT,T,t\n1,2,3\n"), ["fat", "t"], others=False)
    assert table.to_dict("list") == {"fat": [1], "t": [3]}


def test_our_own_csv_holds_no_formula_and_reads_back():
    names = ["=1+1", "-x", "+y", "@z", "'=q", "'plain", 'a,"b";=c']
    table = pd.DataFrame(-np.arange(1.0, 15).reshape(2, 7) / 3, columns=names)
    path = saved(as_csv(table))
    assert not any(name[0] in "=+-@" for name in pd.read_csv(path))
    assert read_observations(Reader(), path).equals(table)


DOWN, ACROSS = ["fat", "dry flour"], ["1100", "b", "c"]
MATRIX = pd.DataFrame([[0, 1, 2], [1, -2.5, 0]], DOWN, ACROSS)
UNNAMED = pd.DataFrame(MATRIX.to_numpy())


@pytest.mark.parametrize(
    "text",
    [
        "0,1,2\n1,-2.5,0\n",
        "0;1;2\n1;-2,5;0\n",
        "# links\n 0.0e+00  1.0e+00 2\n 1.0e+00 -2.5e+00 0\n",
        '"","V1","V2","V3"\n"1",0,1,2\n"2",1,-2.5,0\n',
        '"V1" "V2" "V3"\n"1" 0 1 2\n"2" 1 -2.5 0\n',
        '"1" 0 1 2\n"2" 1 -2.5 0\n',
        "     [,1] [,2] [,3]\n[1,]    0  1.0    2\n[2,]    1 -2.5    0\n",
        '"","c","X1100","b"\n"dry.flour",0,1,-2.5\n"fat",2,0,1\n',
        MATRIX.iloc[::-1, [2, 0, 1]].to_csv(),
        MATRIX.iloc[:, [2, 0, 1]].to_csv(index=False),
        UNNAMED.to_csv(),
        UNNAMED.to_csv(index=False),
        UNNAMED.to_csv(header=False),
    ],
)
def test_a_matrix_is_the_same_with_any_labels(text):
    assert np.array_equal(read_matrix(Reader(), saved(text), DOWN, ACROSS), MATRIX)


def test_one_column_is_read_or_else_called_ambiguous():
    assert read_matrix(Reader(), saved('"V1"\n"1" 2,5\n'), ["y"], ["y"]).tolist() == [[2.5]]
    with pytest.raises(ValueError, match="could be decimal"):
        read_matrix(Reader(), saved("1,5\n2,5\n"), ["y", "z"], ["a"])


def test_one_named_side_orders_a_square_matrix():
    assert read_matrix(Reader(), saved("b,a\n1,2\n2,3\n"), "ab", "ab").tolist() == [[3, 2], [2, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2\n3,4\n", "2 by 2 cells.*need a 2 by 3"),
        ("5,6,7\n0,1,2\n1,2,0\n", "a row or column too many"),
        ("1100,b,d\n0,1,2\n1,2,0\n", "labels lack 'c'"),
        ("0,1,2\n1,,0\n", "no value in line 2, column 2"),
    ],
)
def test_a_wrong_matrix_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        read_matrix(Reader(), saved(text), DOWN, ACROSS)


@pytest.mark.parametrize(
    "text",
    [
        "marker,chromosome,position\nc,2,0\nspare,,\nb,01,12.5\na,1,2.5\n",
        '"";"chr";"pos"\n"a";"X";2,5\n"b";"x";12,5\n"c";"Y";0\n',
        ",Position (cM),Chrom,Marker\n0,2.5,1,a\n1,12.5,1,b\n2,0,2,c\n",
    ],
)
def test_a_map_gives_the_inverse_of_the_markers_correlation(text):
    L = read_structure(Reader(), ["a", "b", "c"], None, saved(text), None).matrix
    rho = np.exp(-2 * 0.1)
    assert np.allclose(L.toarray() @ [[1, rho, 0], [rho, 1, 0], [0, 0, 1]], np.eye(3))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,1,0", "does not place 'b'"),
        ("a,1,0\nb,1,2\na,2,0", "'a' more than once"),
        ("a,1,0\nb,NA,2", "line 3: 'b' has no chromosome"),
        ("a,1,0\nb,1,2500000", "base pairs"),
    ],
)
def test_a_wrong_map_is_refused(rows, message):
    with pytest.raises(ValueError, match=message):
        read_structure(Reader(), ["a", "b"], None, saved(f"marker,chr,pos\n{rows}"), None)


@pytest.mark.parametrize(
    "text",
    [
        "a,b c\nb c,-d\n",
        "My graph\nfrom;to\na;b c\nb c;-d\n",
        '"weight","source","target"\n0.5,"a","b c"\n0.1,"b c","\'-d"\n',
        '"V1" "V2"\n"1" "a" "b c"\n"2" "b c" "-d"\n',
        ",0,1\n0,a,b c\n1,b c,-d\n",
        "0,a,b c\n1,b c,-d\n",
    ],
)
def test_edges_are_the_same_with_any_header(text):
    assert read_edges(Reader(), saved(text), ["a", "b c", "-d"]) == [("a", "b c"), ("b c", "-d")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("V1,V2\nV2,V3\n", "could be an edge or the header"),
        ("V1,V9\nV2,V3\n", "line 1: the data have no column 'V9'"),
        ("v1,v3\nV2,V3\n", "line 1: the data have no column 'v1'"),
        ("from,to\n1,2\n", "line 2: the data have no column '1'"),
    ],
)
def test_no_edge_is_lost_or_guessed(text, message):
    with pytest.raises(ValueError, match=message):
        read_edges(Reader(), saved(text), ["V1", "V2", "V3"])


def measured(decimals=2):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal([5, 40, -3, 0], [1, 8, 2, 1], (24, 4)), columns=list("abcd"))
    return table.round(decimals).set_axis([f"s{k}" for k in range(24)])


@pytest.mark.parametrize("decimals", [2, 12])
@pytest.mark.parametrize(
    "rows",
    [
        {"Mean": "mean", "SD": "std"},
        {"Total (n=24)": "sum"},
        {"Mittelwert": "mean"},
        {"Anzahl": "count", "Streuung": "std"},
        {"": "sum"},
    ],
)
@pytest.mark.parametrize("labelled", [True, False])
def test_a_summary_is_told_by_its_values(rows, decimals, labelled):
    table = measured(decimals)
    summary = table.agg(list(rows.values())).round(decimals).set_axis(list(rows))
    path = saved(pd.concat([table, summary]).to_csv(index=labelled))
    with pytest.raises(ValueError, match=r"line 2[67]: .* is a summary"):
        read_observations(Reader(), path)


def test_ordinary_last_rows_are_no_summary():
    rng = np.random.default_rng(0)
    design = [[150, 10, 3.1], [150, 30, 4.7], [200, 10, 5.2], [200, 30, 8.8], [175, 20, 5.1]]
    linked = np.repeat(rng.choice([-1, 1], (40, 1)), 30, axis=1)
    noise = [rng.normal(size=(20, 1 + k % 4)).round(k % 3) for k in range(60)]
    rare = [rng.random((10, 8)) < 0.8 for _ in range(20)]
    for values in [design, linked, *noise, *rare]:
        path = saved(pd.DataFrame(values).add_prefix("x").to_csv(index=False))
        assert len(read_observations(Reader(), path)) == len(values)


@pytest.mark.parametrize("form", ["{}", "{:07d}"])
def test_unsorted_identifiers_are_asked_about(form):
    numbers = np.random.default_rng(0).permutation(9000)[:24]
    path = saved(
        measured().set_axis([form.format(k) for k in numbers]).to_csv(index_label="Patient")
    )
    with pytest.raises(ValueError, match=r"'Patient' .* may only number the rows"):
        read_observations(Reader(), path)
    assert read_observations(Reader(), path, row_labels=True).index[0] == form.format(numbers[0])


def test_a_table_of_large_counts_has_no_identifier():
    counts = pd.DataFrame(np.random.default_rng(0).integers(10**6, size=(9, 4))).add_prefix("gene")
    assert read_observations(Reader(), saved(counts.to_csv(index=False))).shape == (9, 4)


@pytest.mark.parametrize(
    "text", ["a,b\nmg,%\n1,2\n3,5\n", "id,a,b,c\n,1/s,,°C\np,1,2,3\nq,3,5,4\n"]
)
def test_a_row_of_units_is_named(text):
    with pytest.raises(ValueError, match=r"line 2 holds text.*units"):
        read_observations(Reader(), saved(text))


def test_only_the_text_of_a_workbook_follows_the_decimal_mark():
    pd.DataFrame({1100: [1.5, "2,25"], "b": ["1,200", 0.125]}).to_excel("book.xlsx", index=False)
    table = read_observations(Reader(decimal=","), Path("book.xlsx"))
    assert table.to_dict("list") == {"1100": [1.5, 2.25], "b": [1.2, 0.125]}


def test_named_columns_may_hold_categories_or_gaps():
    path = saved("sex,age,cage,y\nf,30,1,1.5\nm,41,2,NA\nf,35,2b,2\n")
    options = {"categories": ["Sex", "age"], "text": ["cage"], "gaps": ["y"]}
    table = read_observations(Reader(), path, ["y"], **options)
    assert table.select_dtypes("category").to_dict("list") == {
        "Sex": ["f", "m", "f"],
        "cage": ["1", "2", "2b"],
    }
    assert np.array_equal(table[["y", "age"]], [[1.5, 30], [np.nan, 41], [2, 35]], equal_nan=True)
    assert read_observations(Reader(), path, ["y"], **options | {"gaps": True}).equals(table)
    with pytest.raises(ValueError, match="line 4, column 'cage': '2b'"):
        read_observations(Reader(), path, **options | {"categories": ["sex", "cage"], "text": []})


@pytest.mark.parametrize("shape", [(400, 400), (1000, 300)])
@pytest.mark.parametrize("kind", ["fractions", "genotypes"])
def test_no_python_function_runs_for_each_cell(shape, kind):
    rng = np.random.default_rng(0)
    values = rng.normal(size=shape) if kind == "fractions" else rng.integers(3, size=shape)
    path = saved(pd.DataFrame(values).add_prefix("x").to_csv(index=False))
    with cProfile.Profile() as profile:
        table = read_observations(Reader(), path)
    assert np.array_equal(table, values)
    assert pstats.Stats(profile).total_calls < values.size / 2


def test_a_doubtful_mark_far_down_a_file_is_named_by_its_line():
    with pytest.raises(ValueError, match="line 6002: the comma in '1,200'"):
        read_observations(Reader(), saved("a\tb\n" + "1\t2\n" * 6000 + "3\t1,200\n"))


def test_a_header_above_truth_values_is_no_title():
    table = read_observations(Reader(), saved('"a" "b"\n"p" TRUE FALSE\n"q" FALSE FALSE\n'))
    assert table.to_dict("list") == {"a": [1, 0], "b": [0, 0]}


def test_unlabelled_totals_do_not_hide_the_labels_above():
    table = pd.concat([measured(), measured().agg(["sum", "mean"]).set_axis(["", ""])])
    with pytest.raises(ValueError, match="line 26: this is a summary"):
        read_observations(Reader(), saved(table.to_csv(index_label="lot")))
