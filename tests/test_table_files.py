"""Table files, as people and spreadsheets save them, give the clean table or name the cause."""

import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest

from anovalit.cli.tables import CsvOptions, read_table, write_table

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
        ("x,y\n5%,1\n7%,2\n", "'5%' is not a plain number"),
        ("x,y\n5.5kg,1\n12kg,2\n", "'5.5kg' is not a plain number"),
        ("x,y\n8:30,1\n12:15,2\n", "'8:30' is not a plain number"),
        ("x,y\n1,1\n2,2\n-inf,3\n", "row 4, column 'x': '-inf'"),
        ("x,y\n$5.10,1\n$7.20,2\n", "--text 'x'"),
        ("x;y\n1,234;1\n7;2\n", "--decimal"),
        ("x;y\n1.234;1\n7;2\n", "--decimal"),
        ("x;y\n1,5;1.5\n2,5;2\n", "'1.5' is not a plain number"),
        ("x,y\n01/02/2024,1\n", "--date-format"),
        ("x,y\n12 Sep 2024,1\n", '--date-format "%d %b %Y"'),
        ("x,y\n25.09.2024,1\n", '--date-format "%d.%m.%Y"[.]'),
        (CLEAN.encode("cp1252"), "--encoding"),
        (CLEAN.encode("utf-16"), "--encoding"),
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
