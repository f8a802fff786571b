import csv
import gzip
import io
import json
import sys
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mc2f.tables import Format, TableError, TableOptions, read_dataset, read_synonyms, read_terms

ROWS = [
    ("A fine, warm film; go see it", "good"),
    ('She said "no" to the naïve plot', "bad"),
    ("Dull from first to last", "bad"),
] * 3
ROWS = [(f"{text} {number}", label) for number, (text, label) in enumerate(ROWS)]
RECORDS = [{"text": text, "label": label} for text, label in ROWS]


def delimited(rows=ROWS, header=("text", "label"), **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows([header, *rows] if header else rows)
    return file.getvalue()


def read(path, **options):
    dataset = read_dataset([path], TableOptions(**options), labelled=True)
    return list(zip(dataset.texts, dataset.labels, strict=True))


def saved(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


FILES = {
    "plain.csv": delimited(),
    "semicolons.csv": delimited(delimiter=";"),
    "hinted.csv": "sep=;\r\n" + delimited(delimiter=";"),
    "marked.CSV": "\ufeff" + delimited(header=(" Text", "LABEL ")),
    "titled.csv": "Export of reviews,\n\n" + delimited() + ",\n\n",
    "fenced.csv": "```csv\n" + delimited() + "```\n",
    "fenced.jsonl": "\n".join(["```", *map(json.dumps, RECORDS), "```"]),
    "spaced.csv": delimited(
        [(label, text if "," in text or '"' in text else f" {text}") for text, label in ROWS], ("label", " text")
    ),
    "cased.csv": delimited([*ROWS[:-1], (ROWS[-1][0], " BAD")]),
    "other_names.csv": delimited([(label, text, "") for text, label in ROWS], ("v1", "v2", "")),
    "quoted.tsv": delimited(delimiter="\t"),
    "bare.tsv": delimited(delimiter="\t", quoting=csv.QUOTE_NONE, quotechar=None),
    "packed.csv.gz": gzip.compress(delimited().encode(), mtime=0),
    "lines.jsonl": "\r\n\r\n".join(map(json.dumps, RECORDS)),
    "nested.jsonl": "\n".join(json.dumps({"text": text, "cats": {label: 1.0, "other": 0.0}}) for text, label in ROWS),
    "list.json": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"count": 9, "rows": RECORDS}),
}


@pytest.mark.parametrize("name", FILES)
def test_files_as_people_save_them_read_the_same(name, tmp_path):
    assert read(saved(tmp_path, name, FILES[name])) == ROWS


def test_parquet_workbooks_folders_and_standard_input(tmp_path, monkeypatch):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS[:4]), tmp_path / "part-2.parquet")
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Data")
    for row in [["Reviews"], [], ["Text", "Label"], *ROWS[4:]]:
        sheet.append(row)
    book.save(tmp_path / "part-10.xlsx")
    saved(tmp_path, "_SUCCESS", "")
    assert read(tmp_path) == ROWS
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(delimited().encode())))
    assert read(Path("-"), format=Format.CSV) == ROWS


@pytest.mark.parametrize("layout", ["# Exported today\n# Source: the shop\n{}", "```\n{}```\n\n"])
def test_what_stands_round_a_single_column_is_no_text(layout, tmp_path):
    texts = ["#blessed", "```", *dict(ROWS)]
    path = saved(tmp_path, "a.csv", layout.format(delimited([[text] for text in texts], ["text"])))
    assert read_dataset([path], TableOptions(), labelled=False).texts == texts


def test_terms_and_synonyms_are_read_from_the_sheet_that_the_refusal_advises(tmp_path):
    book = openpyxl.Workbook()
    for name, rows in {
        "Terms": ["term action", "Acme keep"],
        "Old": ["term action", "x keep"],
        "#2": ["good fine"],
    }.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row.split())
    book.save(tmp_path / "two.xlsx")
    with pytest.raises(TableError, match=r"two\.xlsx#SHEET"):
        read_terms(tmp_path / "two.xlsx")
    assert list(read_terms(tmp_path / "two.xlsx#Terms"))[:2] == [{"Acme"}, set()]
    assert read_synonyms(tmp_path / "two.xlsx##2") == {"good": ("fine",)}


def test_a_number_is_one_label_however_it_is_written(tmp_path):
    rows = zip(dict(ROWS), ["1", "1.0", "1,0", "\uff11", " 1"], strict=False)
    assert {label for _, label in read(saved(tmp_path, "a.csv", delimited(rows)))} == {"1"}


def test_a_text_that_opens_with_a_quote_swallows_no_row_of_a_tsv(tmp_path):
    rows = [('"Best film', "good"), *ROWS, ('of the year"', "good")]
    assert (
        read(saved(tmp_path, "a.tsv", "text\tlabel\n" + "".join(f"{text}\t{label}\n" for text, label in rows))) == rows
    )


@pytest.mark.parametrize(
    ("content", "cure", "options"),
    [
        (delimited().encode("cp1252"), "--encoding cp1252", {"encoding": "cp1252"}),
        (delimited().encode("utf-16"), "--encoding utf-16", {"encoding": "utf-16"}),
        (delimited(header=None), "--no-header", {"header": False}),
        (
            delimited([(text, text, label) for text, label in ROWS], ("title", "summary", "label")),
            "--text-column",
            {"text_column": "2"},
        ),
    ],
    ids=["cp1252", "utf-16", "headless", "two texts"],
)
def test_an_ambiguous_file_is_refused_with_the_flag_that_cures_it(content, cure, options, tmp_path):
    path = saved(tmp_path, "data.csv", content)
    with pytest.raises(TableError, match=cure):
        read(path)
    assert read(path, **options) == ROWS


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", delimited() + '"never closed,good\nmore,bad\n', "line 11"),
        ("a.csv", delimited() + "an unquoted, comma,good\n", "line 11"),
        ("a.jsonl", FILES["lines.jsonl"] + '\n{"text": "cut', "not valid JSON"),
        ("a.csv.gz", FILES["packed.csv.gz"][:-20], "cut short"),
        ("a.parquet", "text", "Parquet"),
        ("a.xlsx", "text", "workbook"),
        ("a.xlsx", b"\xd0\xcf\x11\xe0" + bytes(600), "password"),
        ("a.dat", "text", "--format"),
        ("a.csv", "text,label\n", "no row"),
    ],
    ids=lambda value: repr(value[:10]),
)
def test_a_broken_file_is_refused_with_its_cause(name, content, cause, tmp_path):
    with pytest.raises(TableError, match=cause):
        read(saved(tmp_path, name, content))


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(st.text('ab ,;\t"\n|', max_size=10), max_size=5), st.sampled_from(",;"))
def test_whatever_a_csv_writer_wrote_is_read_back(tmp_path_factory, texts, separator):
    rows = [*((f"x{text}y", "good") for text in texts), *ROWS]
    assert read(saved(tmp_path_factory.getbasetemp(), "any.csv", delimited(rows, delimiter=separator))) == rows


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", "\ufeffWord\tNeighbours\r\nGood\tfine nice\r\n"),
        ("a.csv", "good,fine,nice\n"),
        ("a.json", '{"good": ["fine", "nice"]}'),
    ],
)
def test_synonym_tables(name, content, tmp_path):
    assert read_synonyms(saved(tmp_path, name, content)) == {"good": ("fine", "nice")}


@pytest.mark.parametrize(
    "links",
    [
        {"loop": "."},
        {"inner/up": ".."},
        {"above": ".."},
        {"again": "inner", "inner/self": "."},
        {"latest.csv": "inner/2.csv"},
        {"one": "two", "two": "one"},
    ],
    ids=str,
)
def test_links_in_a_folder_repeat_no_row(links, tmp_path):
    (folder := tmp_path / "in").joinpath("inner").mkdir(parents=True)
    (tmp_path / "elsewhere").mkdir()
    (folder / "linked").symlink_to(tmp_path / "elsewhere")
    for place, start in {"in/1.csv": 0, "in/inner/2.csv": 3, "elsewhere/3.csv": 6, "unrelated.csv": 0}.items():
        saved(tmp_path, place, delimited(ROWS[start : start + 3]))
    for link, target in links.items():
        (folder / link).symlink_to(target)
    assert read(folder) == ROWS
