"""Damaged and jumbled files get a result or a one-line refusal. MC2F_FUZZ_SECONDS makes the run longer."""

import gzip
import io
import json
import os
import random
import signal
import time
import zipfile
from contextlib import contextmanager
from itertools import count

import pyarrow
import pyarrow.parquet
import pytest

from mc2f.server.rescore.input_rows import Inputs
from mc2f.tables import TableError, TableOptions, read_dataset, read_synonyms, read_terms
from mc2f.tables.sources import list_sources
from mc2f.tables.writing import Output
from tests.tables.test_limits import workbook
from tests.tables.test_reading import FILES, RECORDS

SECONDS = float(os.environ.get("MC2F_FUZZ_SECONDS", 0))
SHARES = {"text": 0.3, "values": 0.2, "terms": 0.15, "parquet": 0.1, "workbook": 0.25}  # of those seconds
SHORT_RUN = {"text": 300, "values": 300, "terms": 200, "parquet": 100, "workbook": 8}

PIECES = [
    *"\"',;|\t\r\n\0\x1f\\[]{}:#<>&-. \ufeff\u0301\u2028²٣",
    *['""', "\r\n", "sep=", "text", "label", "term", "action", "keep", "null", "NaN", "1e999", "-1", "9" * 5000],
    *["\\ud800", "n/a", "[" * 2000, "(2)", "column_3", "1048577", "4294967295", "XFE", "0,5", "_x0000_"],
]
TERMS = {
    "a.csv": 'term,action\r\nAcme,keep\r\n"free, money",watch\r\n',
    "a.txt": "term\taction\nAcme\tkeep\n",
    "a.jsonl": '{"term": "Acme", "action": "keep"}\n{"term": 7, "action": "watch"}',
    "a.json": '{"term": ["a", "b"], "action": ["keep", "watch"]}',
}


def mutated(content, chance):
    content = bytearray(content if isinstance(content, bytes) else content.encode())
    for _ in range(chance.choice([1, 1, 2, 4, 10])):
        start = chance.randrange(len(content) + 1)
        end = start + chance.choice([0, 0, 1, 1, 4, 30, 1000])
        piece = chance.choice(PIECES).encode()
        same_length = chance.randbytes(min(end - start, 4)) + content[start + 4 : end]
        content[start:end] = chance.choice([b"", piece, piece, content[start:end] * 3, same_length])
    return bytes(content)


def any_value(chance, depth=3):
    kind = chance.randrange(6 if depth else 4)
    if kind < 4:
        text = "".join(chance.choices(PIECES, k=chance.randrange(4)))
        return [text, text, chance.choice([None, True, 0, 1, 0.7, float("nan"), 10**400]), "a b c\ud800"][kind]
    items = [any_value(chance, depth - 1) for _ in range(chance.randrange(4))]
    names = chance.choices(
        ["text", "label", "Text", "cats", "a", "b", "0", "term", "action", "", "\ud800"], k=len(items)
    )
    return items if kind == 4 else dict(zip(names, items, strict=True))


def makers(folder):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS), parquet := io.BytesIO(), compression="none")
    book = workbook(folder / "seed.xlsx").read_bytes()

    def one_of(files):
        def make(chance):
            name = chance.choice(list(files))
            content = mutated(files[name], chance)
            return (f"{name}.gz", gzip.compress(content)) if chance.random() < 0.1 else (name, content)

        return make

    def values(chance):
        rows = [{"text": "a b c", "a": any_value(chance), "b": 1, "label": any_value(chance)} for _ in range(3)]
        rows += [any_value(chance)] * chance.randrange(2)
        documents = [("a.jsonl", "\n".join(map(json.dumps, rows))), ("a.json", json.dumps(any_value(chance)))]
        name, content = chance.choice(documents)
        return name, content.encode()

    def damaged_book(chance):
        if chance.random() < 0.25:
            return "a.xlsx", mutated(book, chance)
        with zipfile.ZipFile(io.BytesIO(book)) as old, zipfile.ZipFile(packed := io.BytesIO(), "w") as new:
            victim = chance.choice([*old.namelist(), *["xl/worksheets/sheet1.xml"] * 10])
            for name in old.namelist():
                new.writestr(name, mutated(old.read(name), chance) if name == victim else old.read(name))
        return "a.xlsx", packed.getvalue()

    return {
        "text": one_of(FILES),
        "values": values,
        "terms": one_of(TERMS),
        "parquet": one_of({"a.parquet": parquet.getvalue()}),
        "workbook": damaged_book,
    }


def copy_rows(path, options, ending):
    """As re-scoring reads and writes them."""
    (folder := path.with_name("written")).mkdir(exist_ok=True)
    with list_sources([path], options) as listing:
        inputs, output = Inputs.survey(listing, options, 1000), Output(folder / f"out{ending}")
        output.check(inputs.shape)
        output.write((entry.cells for chunk in inputs.chunks() for entry in chunk.entries), inputs.shape, folder)


def read_somehow(path, kind, chance):
    if kind == "terms" or chance.random() < 0.1:
        return read_terms(path)
    if chance.random() < 0.1:
        return read_synonyms(path)
    options = TableOptions(
        chance.choice([None, None, "text", "1", "a.b", "²"]),
        chance.choice([None, None, "label", "2", ["a", "b"], ["2", "3"]]),
        header=chance.random() < 0.85,
        encoding=chance.choice([None] * 8 + ["latin-1", "utf-16"]),
    )
    if chance.random() < 0.15:
        return copy_rows(path, options, chance.choice([".csv", ".jsonl", ".parquet", ".xlsx"]))
    labelled, multi_label = chance.choice([True, True, False, None]), chance.choice([None, True, False])
    data = read_dataset([path], options, labelled=labelled, multi_label=multi_label)
    assert len(data.texts) == len(data.labels or data.label_sets or data.texts)
    return "".join([*data.texts, *(data.labels or ()), *data.label_names]).encode()


@contextmanager
def at_most(processor_seconds):
    earlier = signal.signal(signal.SIGPROF, lambda *_: pytest.fail("the reader hangs"))
    signal.setitimer(signal.ITIMER_PROF, processor_seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, earlier)


@pytest.mark.parametrize("kind", SHARES)
def test_any_file_gets_a_result_or_one_line(kind, tmp_path):
    make, end = makers(tmp_path)[kind], time.monotonic() + SECONDS * SHARES[kind]
    for seed in count():
        if seed >= SHORT_RUN[kind] and time.monotonic() > end:
            break
        chance = random.Random(f"{kind} {seed}")
        name, content = make(chance)
        (tmp_path / name).write_bytes(content)
        refusal = "; "
        try:
            with at_most(10):
                read_somehow(tmp_path / name, kind, chance)
        except TableError as error:
            refusal = str(error)
        except BaseException as error:
            error.add_note(f"seed {seed}, {tmp_path / name}")
            raise
        assert ("\n" in refusal, "; " in refusal, len(refusal) < 2000) == (False, True, True), (seed, refusal)
    print(f"{kind}: {seed} files")
