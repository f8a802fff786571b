"""Small files that unpack to a great deal, each read by a real process with 1.5 GB and 30 s of processor time."""

import gzip
import json
import os
import resource
import subprocess
import sys
import zipfile
from datetime import date, datetime, time

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from mc2f.common.errors import UserError
from mc2f.tables import FileLimits, TableError, TableOptions, read_dataset
from mc2f.tables.readers import open_table
from mc2f.tables.sources import list_sources
from tests.running import MC2F, ROOT
from tests.tables.test_reading import RECORDS, ROWS, delimited, saved

MEGABYTE = 10**6
READ = """
import json, sys
from mc2f.tables import TableOptions, read_dataset
texts = read_dataset([sys.argv[1]], TableOptions(*sys.argv[2:]), labelled=False).texts
print(json.dumps(texts))
"""


def capped(*command, env=None):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1500 * MEGABYTE,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    environment = os.environ | (env or {})
    return subprocess.run(command, preexec_fn=cap, capture_output=True, text=True, cwd=ROOT, env=environment)


def texts_of(path, *options):
    done = capped(sys.executable, "-c", READ, path, *options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def refusal(path, *options, env=None):
    done = capped(*MC2F, "rescore", path, "--out", path.with_name("out.csv"), *options, env=env)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr
    return done.stderr.splitlines()[-1]


def workbook(path, rows=(("text", "label"), *ROWS), **cells):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for place, value in cells.items():
        book.active[place] = value
    book.save(path)
    return path


def with_long_string(path, megabytes, copies=1):
    """A workbook whose first text is this long, and stands in this many rows."""
    import xlsxwriter

    with xlsxwriter.Workbook(small := path.with_name("small.xlsx")) as book:
        book.add_worksheet().write_column(0, 0, ["text", *["LONG"] * copies])
    with zipfile.ZipFile(small) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new:
        for name in old.namelist():
            before, found, after = old.read(name).partition(b"LONG")
            with new.open(name, "w") as part:
                part.writelines([before, *[b"a" * MEGABYTE] * (megabytes if found else 0), after])
    return path


@pytest.mark.slow
@pytest.mark.parametrize("stray", ["Z1048576", "XFD12", "A1048576"])
def test_a_stray_cell_changes_no_text(stray, tmp_path):
    texts = texts_of(workbook(tmp_path / "a.xlsx", **{stray: 7}))
    assert texts == [text for text, _ in ROWS] + ["7"] * (stray == "A1048576")


@pytest.mark.slow
@pytest.mark.parametrize("stray", ["CQ1048576", "XFD1048576"])
def test_a_stray_cell_that_would_take_gigabytes_is_named(stray, tmp_path):
    assert "a stray cell far from the table" in refusal(workbook(tmp_path / "a.xlsx", **{stray: 7}))


@pytest.mark.slow
@pytest.mark.parametrize("column", [94, 9000])
def test_a_stray_cell_in_another_kind_of_workbook_is_named(column, tmp_path):
    def sheet(gap):
        cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'.format
        rows = "".join(f"<table:table-row>{cell(text)}</table:table-row>" for text in ("text", "a fine film"))
        rows += f'<table:table-row table:number-rows-repeated="{gap}"><table:table-cell/></table:table-row>'
        rows += f'<table:table-row><table:table-cell table:number-columns-repeated="{column}"/>{cell(7)}'
        rows += "</table:table-row>"
        with zipfile.ZipFile(tmp_path / "a.ods", "w") as book:
            book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
            book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
            book.writestr("content.xml", f'<table:table table:name="S">{rows}</table:table>')
        return tmp_path / "a.ods"

    assert texts_of(sheet(1)) == ["a fine film"]
    assert "a stray cell far from the table" in refusal(sheet(1_000_000))


@pytest.mark.slow
def test_a_stray_cell_changes_no_other_cell(tmp_path):
    kinds = [
        "a_x000D_\nb",
        " x ",
        3.0,
        2.5,
        True,
        date(2024, 2, 29),
        datetime(2024, 1, 2, 3, 4),
        time(5, 6),
        "#N/A",
        None,
    ]
    rows = [(), (None, "text", "value"), *((None, f"row {number}", value) for number, value in enumerate(kinds))]

    def cells(path):
        with list_sources([path], TableOptions()) as listing:
            return [(row.number, row.cells) for row in open_table(listing.sources[0], TableOptions()).records()]

    stray = {"text": None, "value": None, "column_94": "x"}
    plain = cells(workbook(tmp_path / "a.xlsx", rows))
    assert [row["value"] for _, row in plain] == ["a\r\nb", " x ", 3, *kinds[3:-2], None, None]
    assert cells(workbook(tmp_path / "b.xlsx", rows, CQ10000="x")) == [*plain, (10000, stray)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("megabytes", "copies", "words"),
    [
        (11, 1, ["row 2", "--max-cell-characters"]),
        (900, 1, ["sharedStrings.xml", "--max-cell-characters"]),
        (1100, 1, ["--max-workbook-mb"]),
        (9, 5000, ["does not fit in memory"]),
    ],
)
def test_a_workbook_with_a_huge_string_is_refused(megabytes, copies, words, tmp_path):
    line = refusal(with_long_string(tmp_path / "a.xlsx", megabytes, copies))
    assert all(word in line for word in ["a.xlsx", *words]), line


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "start", "filling", "words"),
    [
        ("a.csv.gz", b"text\n", b"a", ["line 2", "--max-row-characters"]),
        ("a.csv.gz", b'text,label\n"', b"a" * 99 + b"\n", ["line 2", "quote", "--max-row-characters"]),
        ("a.tsv.gz", b"text\tlabel\n", b"\t", ["line 2", "--max-row-characters"]),
        ("a.txt.gz", b"", b"a", ["line 1", "--max-row-characters"]),
        ("a.jsonl.gz", b'{"text": "a"}\n{"text": "', b"a", ["line 2", "--max-row-characters"]),
        ("a.json.gz", b'["', b"a", ["--max-json-mb"]),
    ],
    ids=["csv", "open quote", "tabs", "lines", "jsonl", "json"],
)
def test_a_gigabyte_in_one_row_is_refused(name, start, filling, words, tmp_path):
    packed = gzip.compress(start) + gzip.compress(filling * (10 * MEGABYTE // len(filling))) * 100
    line = refusal(saved(tmp_path, name, packed))
    assert all(word in line for word in [name, *words]), line


@pytest.mark.slow
def test_a_huge_parquet_cell_is_refused_though_every_row_repeats_it(tmp_path):
    column = pyarrow.DictionaryArray.from_arrays([0] * 2000, ["a" * 11 * MEGABYTE])
    pyarrow.parquet.write_table(pyarrow.table({"text": column}), tmp_path / "a.parquet", store_schema=False)
    assert "row 1: a cell has over" in refusal(tmp_path / "a.parquet")


@pytest.mark.slow
def test_thousands_of_columns_take_no_time(tmp_path):
    texts = [f"this is text {number}" for number in range(2000)]
    for header in (["x"] * 16_000, [""] * 16_000):
        assert (
            texts_of(saved(tmp_path, "a.csv", delimited([[text, "1"] for text in texts], ["words", "n", *header])))
            == texts
        )
    rows = [{"words": text} | {f"{text}-{key}": 1 for key in range(8)} for text in texts]
    assert texts_of(saved(tmp_path, "a.jsonl", "\n".join(map(json.dumps, rows)))) == texts
    assert "line 1: there are over 16,384 columns" in refusal(saved(tmp_path, "a.csv", "text" + "," * 19 * MEGABYTE))


@pytest.mark.slow
def test_a_limit_is_a_flag_and_a_variable(tmp_path):
    path = saved(tmp_path, "a.csv", delimited())
    assert "over 12 characters" in refusal(path, env={"MC2F_MAX_CELL_CHARACTERS": "12"})
    assert "over 13 characters" in refusal(path, "--max-cell-characters", "13", env={"MC2F_MAX_CELL_CHARACTERS": "99"})


@pytest.mark.parametrize("ending", [".csv", ".jsonl", ".json", ".parquet", ".xlsx"])
def test_every_format_holds_to_the_limits_exactly(ending, tmp_path):
    path = tmp_path / f"a{ending}"
    {
        ".csv": lambda: path.write_text(delimited(), "utf-8"),
        ".jsonl": lambda: path.write_text("\n".join(map(json.dumps, RECORDS))),
        ".json": lambda: path.write_text(json.dumps(RECORDS)),
        ".parquet": lambda: pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS), path),
        ".xlsx": lambda: workbook(path),
    }[ending]()
    longest = max(len(text) for text, _ in ROWS)

    def read(**limits):
        return read_dataset([path], TableOptions(limits=FileLimits(**limits)), labelled=False).texts

    assert len(read(cell_characters=longest, columns=2)) == len(ROWS)
    for name, value in {"cell_characters": longest - 1, "row_characters": longest, "columns": 1}.items():
        with pytest.raises(TableError, match=rf"a{ending}.*MC2F_MAX_{name.upper()}"):
            read(**{name: value})


def test_deep_nesting_and_a_wrong_setting_are_named(tmp_path, monkeypatch):
    path = saved(tmp_path, "a.jsonl", '{"text": "a", "b": ' + "[" * 500 + "]" * 500 + "}")
    with pytest.raises(TableError, match=r"line 1: .* deep"):
        read_dataset([path], TableOptions(), labelled=False)
    monkeypatch.setenv("MC2F_MAX_COLUMNS", "many")
    with pytest.raises(UserError, match="MC2F_MAX_COLUMNS is 'many'"):
        TableOptions()
