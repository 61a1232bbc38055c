"""Table files, as people and spreadsheets save them, give the clean table or name the cause."""

import csv
import gzip
import io
import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from anovalit.cli.outputs import write_table
from anovalit.cli.tables import CsvOptions, read_table

CLEAN = "dose,soil,day,y\n1234.5,Löss,2024-02-01,1\n-0.25,NA,2024-02-13,2\n,clay,2024-03-05,3\n"
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def read(tmp_path):
    def read(contents, name="t.csv", text=(), **options):
        path = tmp_path / name
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return read_table(path, ["y"], CsvOptions(**options), text=text).reset_index(drop=True)

    return read


def test_the_clean_file(read):
    table = read(CLEAN)
    np.testing.assert_array_equal(table["dose"], [1234.5, -0.25, np.nan])
    assert table["soil"].tolist() == ["Löss", "NA", "clay"]
    assert table["day"].dt.month.tolist() == [2, 2, 3]
    assert table["y"].tolist() == [1, 2, 3]


SAME = {
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1234.5", '"1234,5"').replace("-0.25", '"-0,25"'),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
    "thousands spaces": CLEAN.replace("1234", "1\u202f234"),
    "minus sign": CLEAN.replace("-0.25", "−.25"),
    "empty rows": CLEAN.replace("1\n", "1\n\n,,,\n  \n,\n") + "\n\n",
    "rule": CLEAN.replace("y\n", "y\n---,--,,-\n"),
    "title": "Trial 7, March\n\n" + CLEAN,
    "padded title": "Trial 7;;;\n;;;\n" + SEMICOLONS,
    "notes that name the target": "target,y\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "spaces": CLEAN.replace(",", " , "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "row labels": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "target in capitals": CLEAN.replace(",y\n", ",Y\n"),
    "decomposed accents": CLEAN.replace("ö", "o\u0308"),
    "n/a": CLEAN.replace("\n,clay", "\nn/a,clay"),
    "offset": CLEAN.replace("2024-02-01", "2024-02-01T01:00+01:00"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16, big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "spaces before quotes": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "runs of spaces": "Values of y in 7 trials\n" + CLEAN.replace("\n,", "\nn/a,").replace(",", "   "),
    "aligned": "".join("{:>8} {:<6}{:>11} {:>3}\n".format(*line.split(",")) for line in CLEAN.splitlines()),
    "day first": re.sub(r"2024-(..)-(..)", r"\2/\1/2024", CLEAN),
    "month first": re.sub(r"2024-0(.)-0?(\d+)", r"\1/\2/24", CLEAN),
    "dotted dates": re.sub(r"2024-(..)-(..)", r"\2.\1.2024", CLEAN),
    "month names": re.sub(r"2024-02-(..)", r"\1-Feb-24", CLEAN),
    "currency": CLEAN.replace("1234.5", '"$1,234.50"').replace("-0.25", "($0.25)"),
    "currency behind": SEMICOLONS.replace("1234.5", "1.234,50 €").replace("-0.25", "-0,25 €"),
    "percent": CLEAN.replace("1234.5", "123450%").replace("-0.25", "-25.0%"),
    "closing minus": CLEAN.replace("-0.25", "0.25-"),
}


@pytest.mark.parametrize("name", SAME)
def test_the_same_table(read, name):
    pd.testing.assert_frame_equal(read(SAME[name]), read(CLEAN))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "empty"),
        ("x,y\n", "no rows"),
        ("1,2\n3,4\n", "no header names the column 'y'"),
        ("x,x,y\n1,2,3\n", "two columns are called 'x'"),
        ("x,,y\n1,2,3\n", "column 2 has values but no name"),
        ("Title\nx,y\n1,2\n\n1,5,3\n", "row 5 has 3 cells"),
        ("x,z,y\n1,2,3\n4,5", "row 3 has 2 cells"),
        ('x,y\n1,2\n"3,4\n5,6\n', "row 3 has 1 cells"),
        ('y,x\n1,a\n2,"b\n3,c\n', "quotation mark"),
        ("x,y\na,2\nx,y\nb,4\n", "row 3 repeats the header"),
        ("x,y\na,2\nb,4\nTotal,6\n", "summary"),
        ("x,y\nkg,m\n1,2\n3,4\n", "row 2, column 'x': 'kg'"),
        ("x,y\n1,2\n \n3,4\n#DIV/0!,6\n", "row 5, column 'x': '#DIV/0!'"),
        ("x,y\n5%,1\n7,2\n", "'5%' is not a plain number"),
        ("x,y\n5.5kg,1\n12kg,2\n", "'5.5kg' is not a plain number"),
        ("x,y\n8:30,1\n12:15:00,2\n", "'8:30' is not a plain number"),
        ("x,y\n1,1\n2,2\n-inf,3\n", "row 4, column 'x': '-inf'"),
        ("x,y\n$5.10,1\n€7.20,2\n", "--text 'x'"),
        ("x;y\n1,234;1\n7;2\n", "--decimal"),
        ("x;y\n1.234;1\n7;2\n", "--decimal"),
        ("x;y\n1,5;1.5\n2,5;2\n", "'1.5' is not a plain number"),
        ("x,y\n01/02/2024,1\n", "--date-format"),
        ("x,y\n25.09.2024,1\n31.09.2024,2\n", "row 3, column 'x': '31.09.2024' is not a date"),
        ("x\ty\n786\t1\n2.316\t2\n", "row 3, column 'x': '2.316' may hold a decimal mark or a thousands"),
        ("x,y\n１９,1\n20,2\n", "row 2, column 'x': '１９' is not a plain number"),
        ("x,y\n786,1\n2.316,2\n", "'2.316' may hold"),
        ("x y\n1 2\n30 4 5\n", "row 3 has 3 cells"),
        ("x,y\n-,kg\n1,2\n3,4\n", "row 2, column 'y': 'kg'.*units"),
        ("город,y\nМосква,1\nКазань,2\n".encode("cp1251"), "--encoding"),
    ],
)
def test_a_message_names_the_cause(read, contents, message):
    with pytest.raises(ValueError, match=message):
        read(contents)


def test_options_settle_what_is_ambiguous(read):
    assert read("x;y\n1,234;1\n", decimal=",")["x"][0] == 1.234
    assert read("x;y\n1,234;1\n", decimal=".")["x"][0] == 1234
    assert read("x,y\n01/02/2024,1\n", date_format="%d/%m/%Y")["x"][0].month == 2
    assert read("x,y\n2024-01-02,1\n", date_format="%Y-%d-%m")["x"][0].month == 2
    assert read("x,z,y\n01/02/2024,2024-03-04,1\n", date_format="%d/%m/%Y")["z"][0].month == 3
    assert read("x,y\n007,1\n7,2\n", text=["x"])["x"].tolist() == ["007", "7"]
    for encoding in "cp1252", "utf-16":
        pd.testing.assert_frame_equal(read(CLEAN.encode(encoding), encoding=encoding), read(CLEAN))


@pytest.mark.parametrize("word", ["Löss", "µm", "año", "São Paulo", "20 °C ± ½", "€", "œuf — “ß”", "Åre Æ Ø"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_labels_survive_each_usual_encoding(read, word, encoding):
    for rows in 1, 3000:
        contents = "x;y\n" + "a;1\n" * (rows - 1) + f"{word};2\n"
        assert read(contents.encode(encoding))["x"].iloc[-1] == word


def test_quoted_cells_keep_their_separators_and_spaces(read):
    assert read('x, y\n "a, ""b"", ""c""", 1\n"d, ", 2\n')["x"].tolist() == ['a, "b", "c"', "d,"]
    assert read('x y\n"a  b" 1\nc 2\n')["x"].tolist() == ["a  b", "c"]


def test_a_printed_frame_is_read(read):
    frame = pd.DataFrame({"site": ["North Field", "Köln"], "at": pd.to_datetime(["2024-02-01 10:30"] * 2)})
    for index in True, False:
        found = read(frame.assign(y=[1.5, 2]).to_string(index=index))
        assert found.astype(str).equals(frame.assign(y=[1.5, 2]).astype(str))


def test_zones_times_and_codes(read):
    table = read(
        "at,end,wait,code,id,y\n"
        "2024-10-22 08:32:06 UTC,9999-12-31,8:30,007,9007199254740992,1\n"
        "2024-10-22 10:32:06+02:00,2024-01-01,26:00,7,9007199254740993,2\n"
    )
    assert (table["at"] == pd.Timestamp("2024-10-22 08:32:06", tz="UTC")).all()
    assert table["end"].dt.year.tolist() == [9999, 2024]
    assert table["wait"].dt.total_seconds().tolist() == [8.5 * 3600, 26 * 3600]
    assert table["code"].tolist() == ["007", "7"] and table["id"].nunique() == 2


def test_labels_that_differ_only_in_case_get_a_warning(read):
    with pytest.warns(UserWarning, match="'x' holds 'Clay' and 'clay'"):
        assert read("x,y\nclay,1\nClay,2\n")["x"].nunique() == 2


@pytest.mark.parametrize("label", ["Summe", "All", "Total (60)", "", "yhteensä"])
@pytest.mark.parametrize("kind", ["positive", "signed", "target only"])
@pytest.mark.parametrize("wanted", [["y"], ["site", "a"]])
def test_a_row_of_sums_is_named(tmp_path, label, kind, wanted):
    values = np.random.default_rng(0).normal(5 * (kind != "signed"), size=(60, 3)).round(2)
    rows = pd.DataFrame(values, columns=["a", "b", "y"]).assign(site="north")
    sums = rows[["y"] if kind == "target only" else ["a", "b", "y"]].sum().round(2).to_dict()
    if kind == "signed" and "y" not in wanted:
        wanted = [*wanted, "b"]
    path, only = tmp_path / "t.csv", "y" not in wanted
    rows.to_csv(path, index=False)
    assert len(read_table(path, wanted, CsvOptions(), only_wanted=only)) == 60
    pd.concat([rows, pd.DataFrame([sums | {"site": label}])]).to_csv(path, index=False)
    with pytest.raises(ValueError, match="62,? is a summary"):
        read_table(path, wanted, CsvOptions(), only_wanted=only)


def test_units_are_seen_in_a_column_that_is_not_read(tmp_path):
    (tmp_path / "t.csv").write_text("soil,x,y\n,-,kg\nclay,1,2\nsand,3,4\n")
    with pytest.raises(ValueError, match="row 2, column 'y': 'kg'"):
        read_table(tmp_path / "t.csv", ["soil", "x"], CsvOptions(), only_wanted=True)


def workbook(**sheets):
    file = io.BytesIO()
    with pd.ExcelWriter(file, engine="openpyxl") as writer:
        for name, table in sheets.items():
            table.to_excel(writer, sheet_name=name, index=False, startrow=2, startcol=1)
    return file.getvalue()


def test_workbooks(read):
    table, notes = read(CLEAN), pd.DataFrame({"y": ["is the yield"]})
    pd.testing.assert_frame_equal(read(workbook(notes=notes, data=table), "t.XLSX"), table)
    twins = workbook(first=table[:2], second=table)
    pd.testing.assert_frame_equal(read(twins, "t.xlsx", sheet="second"), table)
    for contents, sheet, message in (
        (twins, None, "--sheet"),
        (twins, "third", "no sheet"),
        (b"", None, "workbook"),
    ):
        with pytest.raises(ValueError, match=message):
            read(contents, "t.xlsx", sheet=sheet)


def test_a_number_in_a_workbook_has_no_decimal_mark(read):
    contents = workbook(data=pd.DataFrame({"x": [2.316, "1,5", None], "y": [786, 2.316, 1]}))
    table = read(contents, "t.xlsx")
    np.testing.assert_array_equal(table, [[2.316, 786], [1.5, 2.316], [np.nan, 1]])


def test_a_named_index_is_a_column(read):
    table = read(CLEAN)
    for index in "dose", ["soil", "day"]:
        assert (
            read(table.set_index(index).to_parquet(), "t.parquet")[table.columns].to_csv() == table.to_csv()
        )
    assert list(read(table[::-1].to_parquet(index=True), "t.parquet")) == list(table)


def test_a_parquet_folder(tmp_path):
    table = pd.DataFrame({"y": np.arange(24.0) % 7, "year": np.repeat([9, 10], 12)})
    dd.from_pandas(table, npartitions=12).to_parquet(tmp_path / "parts")
    table.to_parquet(tmp_path / "by year", partition_cols=["year"])
    for name in "parts", "by year":
        found = read_table(tmp_path / name, ["y"], CsvOptions())
        assert found.to_csv(index=False) == table.to_csv(index=False) and found["year"].dtype.kind == "i"


def test_one_late_cell_settles_the_decimal_mark(read):
    table = read("x;y\n" + "1,234;1\n" * 4001 + "0,5;1\n")
    assert table["x"].iloc[[0, -1]].tolist() == [1.234, 0.5]


def test_gzip_and_parquet(read):
    table = read(CLEAN)
    pd.testing.assert_frame_equal(read(gzip.compress(CLEAN.encode()), "t.csv.gz"), table)
    assert read(table.to_parquet(), "t.PARQUET").to_csv() == table.to_csv()
    with pytest.raises(ValueError, match="t.parquet: .*Parquet"):
        read(CLEAN, "t.parquet")


def test_numbers_survive_to_the_last_bit(read):
    values = np.random.default_rng(0).normal(size=500) * np.logspace(-200, 200, 500)
    file = io.BytesIO()
    write_table(pd.DataFrame({"y": values}), file)
    np.testing.assert_array_equal(read(file.getvalue())["y"], values)


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_formulas_are_written_as_text(dtype):
    cells = ["=1+1", "+a", "-1+1", "@sum", "\t=1", "a\r=1", "<script>", "-1"]
    file = io.BytesIO()
    write_table(pd.DataFrame({"=x": pd.Series(cells, dtype=dtype)}), file)
    written = [row[0] for row in csv.reader(io.StringIO(file.getvalue().decode(), newline=""))]
    assert written == ["'=x", *(f"'{cell}" for cell in cells[:5]), *cells[5:]]
