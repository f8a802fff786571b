import json

import pytest

from mc2f.tables import TableError, TableOptions, read_dataset
from tests.tables.test_reading import delimited, saved

SETS = [("rude",), (), ("rude", "spam"), ("spam",)] * 3
TEXTS = [f"this is text number {number}" for number in range(len(SETS))]


def read(path, label_column=None, *, labelled=True, **options):
    return read_dataset([path], TableOptions(label_column=label_column), labelled=labelled, **options)


def one_column(folder, cells, name="label"):
    rows = [(f"this is text number {number}", cell) for number, cell in enumerate(cells)]
    return saved(folder, "a.csv", delimited(rows, ("text", name)))


def two_columns(folder, yes="1", no="0", more=()):
    marks = [[yes if name in labels else no for name in ("spam", "rude")] for labels in SETS]
    rows = [(f"id{text[-2:]}", text, *cells) for text, cells in zip(TEXTS, marks, strict=True)]
    return saved(folder, "a.csv", delimited([*rows, *more], ("id", "comment_text", "spam", "rude")))


@pytest.mark.parametrize(
    "marks",
    [("1", "0"), ("1.0", "0.0"), ("TRUE", "False"), (" Yes", "no"), ("x", ""), ("1e+00", "0e+00"), ("0.5", "0,333")],
    ids=str,
)
def test_a_column_for_each_label(marks, tmp_path):
    data = read(two_columns(tmp_path, *marks), ["rude", "3"])
    assert (data.texts, data.labels, data.label_sets, data.label_names) == (TEXTS, None, SETS, ("rude", "spam"))


def test_label_columns_are_found_only_when_several_labels_are_expected(tmp_path):
    path = two_columns(tmp_path)
    assert read(path, multi_label=True).label_names == ("spam", "rude")
    assert read(path, "rude", multi_label=True).label_sets == [("rude",), (), ("rude",), ()] * 3
    assert read(path, "rude").labels == ["1", "0", "1", "0"] * 3
    with pytest.raises(TableError, match="once for each"):
        read(path)
    with pytest.raises(TableError, match="once"):
        read(path, ["rude", "spam"], multi_label=False)


def test_unlabelled_rows_are_skipped_and_other_marks_refused(tmp_path):
    assert read(two_columns(tmp_path, more=[("a", "not rated", "-1", "-1")]), ["rude", "spam"]).texts == TEXTS
    with pytest.raises(TableError, match=r"line 14.*'spam' holds 'maybe'"):
        read(two_columns(tmp_path, more=[("a", "hard to say", "maybe", "0")]), ["rude", "spam"])


WRITTEN = {
    "json": json.dumps,
    "python": lambda labels: repr(list(labels)),
    "tuple": repr,
    "numpy": lambda labels: f"[{' '.join(map(repr, labels))}]",
    "postgres": lambda labels: f"{{{','.join(labels)}}}",
    "object": lambda labels: json.dumps({name: float(name in labels) for name in ("rude", "spam")}),
    "dict": lambda labels: repr({name: name in labels for name in ("rude", "spam")}),
    "none": lambda labels: ";".join(labels) or "None",
    **{separator: separator.join for separator in (";", "; ", ",", ", ", "|", "\n")},
}


@pytest.mark.parametrize("style", WRITTEN)
def test_a_column_of_written_lists(style, tmp_path):
    data = read(one_column(tmp_path, map(WRITTEN[style], SETS), "Tags"), multi_label=True)
    assert (data.label_sets, data.label_names) == (SETS, ("rude", "spam"))


def test_written_lists_are_single_labels_unless_several_are_expected(tmp_path):
    data = read(one_column(tmp_path, ["a;b", "a", "b,c"]))
    assert (data.labels, data.label_sets) == (["a;b", "a", "b,c"], None)
    assert "multi-label" in data.notes[-1]


@pytest.mark.parametrize("cell", [list, lambda labels: {name: name in labels for name in ("rude", "spam")}])
def test_real_lists_and_objects_need_no_flag(cell, tmp_path):
    rows = [{"text": text, "meta": {"cats": cell(labels)}} for text, labels in zip(TEXTS, SETS, strict=True)]
    path = saved(tmp_path, "a.jsonl", "\n".join(map(json.dumps, rows)))
    assert read(path, "meta.cats").label_sets == SETS
    with pytest.raises(TableError, match="line 3: the row has 2 labels"):
        read(path, "meta.cats", multi_label=False)


def test_lists_of_numbers_and_vectors_of_marks(tmp_path):
    for cells in (["0,2", "1", ""], ["[1, 0, 1]", "[0 1 0]", "[0.0, 0.0, 0.0]"]):
        assert read(one_column(tmp_path, cells), multi_label=True).label_sets == [("0", "2"), ("1",), ()]


@pytest.mark.parametrize(
    "marker", ["n/a", "N/A", "#N/A", "NA", "NaN", "null", "None", "<NA>", "\\N", "?", "-", "#REF!"]
)
@pytest.mark.parametrize("times", [1, 2, 4])
def test_a_missing_value_is_no_class(marker, times, tmp_path):
    data = read(one_column(tmp_path, ["good", "bad"] * 20 + [marker] * times))
    assert data.labels == ["good", "bad"] * 20
    assert repr(marker) in data.notes[-1]


@pytest.mark.parametrize("classes", [["none", "rude"], ["NA", "EU", "APAC"], ["+", "-"]], ids=str)
def test_a_common_class_with_such_a_name_stays(classes, tmp_path):
    assert read(one_column(tmp_path, classes * 10)).labels == classes * 10


def test_further_columns_and_optional_labels(tmp_path):
    rows = [("a fine warm film", "a f1ne w4rm film", "good"), ("a dull long film", "a du11 l0ng film", "")]
    path = saved(tmp_path, "a.csv", delimited([row[:2] for row in rows], ("Original", "attacked")))
    data = read(path, labelled=None, extra_columns=["original", "absent"])
    assert (data.texts, data.labels) == ([row[1] for row in rows], None)
    assert data.extra == {"original": [row[0] for row in rows]}
    path = saved(tmp_path, "a.csv", delimited(rows, ("original", "text", "label")))
    assert read(path, labelled=None, extra_columns=["original"]).labels == ["good", ""]
