import csv
import json
import os
import resource
import subprocess
import sys
from datetime import date
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from mc2f.server.rescore.cluster import actors_a_gpu
from tests import toy
from tests.running import MC2F, ROOT, program, run, started, until

ADDED = ["predicted_label", "confidence", "flagged", "abstained", "p_value", "purified", "bundle", "error"]
ENDINGS = [".csv", ".csv.gz", ".jsonl", ".parquet", ".xlsx"]
AWKWARD = [
    ["007", "=HYPERLINK(1) good"],
    ["-5", 'a "bad",\nfilm'],
    ["1e3", ""],
    ["", "<r>awful</r>"],
    ["@x", "good \x07 \u2028"],
]


def write_csv(path, rows, header=("id", "text")):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def read_back(path):
    if path.suffix == ".parquet":
        return pyarrow.parquet.read_table(path).to_pylist()
    if path.suffix == ".xlsx":
        header, *rows = cells = list(openpyxl.load_workbook(path).active.iter_rows())
        assert not any(cell.data_type == "f" for row in cells for cell in row)
        unescape = openpyxl.utils.escape.unescape
        return [
            {
                name.value: unescape(c.value) if isinstance(c.value, str) else c.value
                for name, c in zip(header, row, strict=True)
            }
            for row in rows
        ]
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file))


@pytest.fixture
def rescore(toy_bundle):
    return lambda source, out, *options: run("rescore", source, "--out", out, "--bundle", toy_bundle, *options)


@pytest.mark.parametrize("ending", [".csv", ".jsonl", ".parquet", ".xlsx"])
def test_every_row_comes_out_once_in_order_and_unchanged(rescore, ending, tmp_path, capsys):
    out = tmp_path / f"scored{ending}"
    assert rescore(write_csv(tmp_path / "in.csv", AWKWARD), out, "--verbatim") == 0
    rows = read_back(out)
    assert list(rows[0]) == ["id", "text", *ADDED]
    assert [[row["id"] or "", row["text"] or ""] for row in rows] == AWKWARD
    assert (
        [bool(row["error"]) for row in rows]
        == [not row["predicted_label"] for row in rows]
        == [False, False, True, False, False]
    )
    assert "errors: 1" in capsys.readouterr().out
    assert {path.name for path in tmp_path.iterdir()} == {"in.csv", out.name}


def test_a_csv_holds_no_formula_by_default(rescore, tmp_path):
    assert rescore(write_csv(tmp_path / "in.csv", AWKWARD, ("=id", "text")), tmp_path / "out.csv") == 0
    rows = read_back(tmp_path / "out.csv")
    assert [row["'=id"] for row in rows] == ["007", "-5", "1e3", "", "'@x"]
    assert rows[0]["text"] == "'=HYPERLINK(1) good"


def test_types_late_columns_and_broken_rows_survive(rescore, tmp_path):
    (folder := tmp_path / "in").mkdir()
    typed = pyarrow.Table.from_pylist(
        [{"text": "good", "day": date(2024, 2, 29), "price": Decimal("1.10"), "tags": ["a"], "n": 2**62}]
    )
    pyarrow.parquet.write_table(typed, folder / "1.parquet")
    (folder / "2.jsonl").write_text('{"text": "bad"}\n' * 1100 + '{"text": "cut\n{"text": "a\\ud800", "late": 1}\n')
    assert rescore(folder, tmp_path / "out.parquet") == 0
    rows = read_back(tmp_path / "out.parquet")
    assert (len(rows), typed.to_pylist()[0].items() <= rows[0].items()) == (1103, True)
    assert (rows[-2]["unreadable_row"], "JSON" in rows[-2]["error"]) == ('{"text": "cut', True)
    assert (rows[-1]["late"], "surrogate" in rows[-1]["error"]) == (1, True)


WITHOUT_PANDAS = """
import sys

class NoPandas:
    def find_spec(name, *_):
        if name == "pandas":
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, NoPandas)
from pathlib import Path
from mc2f.server.rescore.input_rows import Inputs
from mc2f.tables import TableOptions
from mc2f.tables.sources import list_sources
from mc2f.tables.writing import Output

with list_sources([source := Path(sys.argv[1])], TableOptions()) as listing:
    inputs = Inputs.survey(listing, TableOptions(), 100)
    for name in sys.argv[2:]:
        Output(Path(name)).write((entry.cells for entry in inputs.entries()), inputs.shape, source.parent)
"""


@pytest.mark.slow
def test_times_that_python_cannot_hold_come_out_whole_without_pandas(tmp_path):
    moments, moment = [1_700_000_000_123_456_789, 1_700_000_000 * 10**9, None], pyarrow.timestamp("ns")
    columns = {
        "text": ["good", "bad", "dull"],
        "at": pyarrow.array(moments, moment),
        "utc": pyarrow.array(moments, pyarrow.timestamp("ns", "UTC")),
        "took": pyarrow.array([1, 1000, None], pyarrow.duration("ns")),
        "log": pyarrow.array([{"at": moments}] * 3, pyarrow.struct({"at": pyarrow.list_(moment)})),
        "seen": pyarrow.array([[("at", moments[0])]] * 3, pyarrow.map_(pyarrow.string(), moment)),
        "expires": pyarrow.array([3_000_000, 0, None], pyarrow.date32()),
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), source := tmp_path / "in.parquet")
    outputs = ["out.parquet", "out.jsonl", "out.csv", "out.xlsx"]
    subprocess.run([sys.executable, "-c", WITHOUT_PANDAS, source, *outputs], check=True)
    assert pyarrow.parquet.read_table(tmp_path / "out.parquet") == pyarrow.parquet.read_table(source)
    assert [read_back(tmp_path / name)[0]["at"] for name in outputs[1:]] == ["2023-11-14T22:13:20.123456789"] * 3
    nested = ["2023-11-14T22:13:20.123456789", "2023-11-14T22:13:20", None]
    assert read_back(tmp_path / "out.jsonl")[0]["log"] == {"at": nested}


def test_what_would_lose_something_is_refused(rescore, tmp_path):
    source = write_csv(tmp_path / "in.csv", [["1", "good " * 7000]], ("Flagged", "text"))
    assert "--prefix" in rescore(source, tmp_path / "out.csv")
    assert "characters in a cell" in rescore(source, tmp_path / "out.xlsx", "--prefix", "new_")
    assert "also an input" in rescore(source, source, "--overwrite")
    assert ".parquet or .xlsx" in rescore(source, tmp_path / "out.doc")
    assert rescore(source, tmp_path / "out.csv", "--prefix", "new_") == 0
    assert "--overwrite" in rescore(source, tmp_path / "out.csv", "--prefix", "new_")


@pytest.mark.parametrize("ending", [".csv", ".xlsx"])
def test_changes_since_an_earlier_output_are_listed_by_class(rescore, ending, tmp_path, capsys):
    texts = ["=good film", "a good film", *(f"{' '.join(word)} film" for word in toy.POSITIVE + toy.NEGATIVE)]
    old, new = tmp_path / f"old{ending}", tmp_path / "new.jsonl"
    assert rescore(write_csv(tmp_path / "1.csv", enumerate(texts)), old, "--no-defence") == 0
    assert rescore(write_csv(tmp_path / "2.csv", enumerate([*reversed(texts), "new one"])), new, "--previous", old) == 0
    before = {row["text"].lstrip("'"): row["predicted_label"] for row in read_back(old)}
    expected = [row for row in read_back(new)[:-1] if row["flagged"] or row["predicted_label"] != before[row["text"]]]
    listed = read_back(tmp_path / "new.changes.jsonl")
    assert listed == [row | {"previous_label": before[row["text"]], "previous_flagged": False} for row in expected]
    printed = capsys.readouterr().out
    assert f"changed: {len(expected)} of 18 rows; 1 more" in printed
    assert "'negative' newly flagged: 8" in printed


@pytest.fixture(scope="module")
def large(tmp_path_factory, server):
    """A file of several chunks, and the server's verdict on each row."""
    texts = [text for text, _ in toy.reviews(7000, seed=21)]
    items = [item for at in range(0, 7000, 250) for item in server.classify(texts[at : at + 250]).json()["data"]]
    expected = [(str(number), item["label"], item["detection"]["flagged"]) for number, item in enumerate(items)]
    return write_csv(tmp_path_factory.mktemp("large") / "in.csv", enumerate(texts)), expected


def verdicts(path):
    return [(row["id"], row["predicted_label"], row["flagged"]) for row in read_back(path)]


def saved_chunk(out, first_row):
    return next(Path(f"{out}.partial/checkpoints/states").glob(f"{first_row}-*"), None)


@pytest.mark.slow
def test_kills_and_a_full_disk_lose_and_repeat_no_row(rescore, large, toy_bundle, tmp_path):
    (source, expected), out = large, tmp_path / "out.jsonl"
    command = [*MC2F, "rescore", source, "--out", out, "--bundle", toy_bundle]
    for first_row in (1, 3073):
        with started(*command) as process:
            until(lambda first_row=first_row: saved_chunk(out, first_row))
            process.kill()
        assert not out.exists()
    first = saved_chunk(out, 1).stat().st_mtime_ns
    assert "other options;" in rescore(source, out, "--no-defence")
    assert "other input;" in rescore(write_csv(tmp_path / "other.csv", AWKWARD), out)

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    full = subprocess.run(command, preexec_fn=small_disk, capture_output=True, text=True)
    assert ("the disk is full" in full.stderr, out.exists()) == (True, False)
    assert saved_chunk(out, 1).stat().st_mtime_ns == first
    assert rescore(source, out) == 0
    assert verdicts(out) == expected


def in_namespaces(*kinds):
    """The start of a command line that runs a program in new namespaces of these kinds."""
    command = [program("unshare"), "--map-root-user", *kinds]
    if subprocess.run([*command, "true"]).returncode:
        program("a kernel that allows namespaces")
    return command


@pytest.mark.slow
def test_a_disk_that_fills_is_named_in_every_format_and_leaves_no_output(toy_bundle, tmp_path):
    source = write_csv(tmp_path / "in.csv", [(os.urandom(5000).hex(), "a good film") for _ in range(100)])
    (disk := tmp_path / "disk").mkdir()
    commands = [["rescore", source, "--bundle", toy_bundle, "--out", disk / f"out{ending}"] for ending in ENDINGS]
    commands.append(["pack", toy_bundle, "--out", disk / "bundle"])
    script = "import json, os, sys; from tests.running import run; "
    script += "print(json.dumps([[run(*each) for each in json.loads(sys.argv[1])], os.listdir(sys.argv[2])]))"
    mounted = [*in_namespaces("--mount"), "sh", "-c", 'mount -t tmpfs -o size=300k disk "$0" && "$@"', disk]
    done = subprocess.run(
        [*mounted, sys.executable, "-c", script, json.dumps(commands, default=str), disk],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert "Traceback" not in done.stderr, done.stderr
    errors, left = json.loads(done.stdout)
    assert all(error.startswith("error: the disk is full") for error in errors), errors
    assert all(name.endswith(".partial") for name in left), left


@pytest.fixture
def on_ray(tmp_path):
    """In namespaces of its own, so that Ray sees only loopback and leaves no process behind. Ray's folder holds the
    address of a cluster that is gone, as it does after a crash.
    """
    isolated = in_namespaces("--net", "--pid", "--fork", "--kill-child", "--mount-proc")
    out = tmp_path / "out.jsonl"
    command = [*isolated, "sh", "-c", f'{program("ip")} link set lo up && "$@"', "sh", sys.executable]
    command += ["-m", "tests.ray_killer", "rescore", "--out", out, "--engine", "ray"]
    with TemporaryDirectory(dir="/tmp") as folder:  # short, since it holds sockets
        Path(folder, "ray").mkdir()
        Path(folder, "ray/ray_current_cluster").write_text("127.0.0.1:6379")
        env = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        env |= {"RAY_TMPDIR": folder, "RAY_worker_niceness": "0"}
        yield lambda *more, **faults: subprocess.run(
            [*command, *more], env=env | faults, cwd=ROOT, capture_output=True, text=True, timeout=400
        )


@pytest.mark.slow
def test_ray_gives_the_same_rows_though_a_worker_is_killed(on_ray, large, toy_bundle, tmp_path):
    sign = f"{tmp_path}/out.jsonl.partial/checkpoints/job.json"
    done = on_ray(large[0], "--bundle", toy_bundle, "--workers", "1", KILL_AFTER=sign)
    assert (done.returncode, "killed a worker" in done.stdout, "actor died" in done.stderr) == (0, True, True), (
        done.stderr
    )
    assert verdicts(tmp_path / "out.jsonl") == large[1]


@pytest.mark.slow
def test_a_chunk_that_always_kills_its_actor_ends_the_job(on_ray, toy_bundle, tmp_path):
    source = write_csv(tmp_path / "in.csv", enumerate(text for text, _ in toy.reviews(1000)))
    done = on_ray(source, "--bundle", toy_bundle, "--workers", "1", KILL_AFTER=str(source), KILL_ALWAYS="1")
    assert (done.returncode, done.stdout.count("killed a worker"), "Traceback" in done.stderr) == (1, 3, False), (
        done.stderr
    )
    assert "died 3 times on one chunk, at row 1" in done.stderr.splitlines()[-1]


@pytest.mark.slow
def test_work_on_the_cpu_reserves_no_gpu_and_gives_what_the_local_engine_gives(on_ray, tmp_path):
    model = toy.save_model(tmp_path / "model", labels=("rude", "spam"), problem_type="multi_label_classification")
    (terms := tmp_path / "terms.csv").write_text("term,action\nfilm,watch\n")
    source = write_csv(tmp_path / "in.csv", [*AWKWARD, ["6", "<p>a <b>go</b>od plot</p>"]])
    options = [source, "--classifier", model, "--terms", terms, "--runtime", "torch", "--text-format", "html"]
    options += ["--reasons", "--readings", "--threshold", "spam=0.01", "--full-depth"]
    done = on_ray(*options, PRETEND_GPUS="1", CUDA_VISIBLE_DEVICES="99")
    assert (done.returncode, "2 Ray actors, each with one CPU" in done.stderr) == (0, True), done.stderr
    assert run("rescore", *options, "--out", tmp_path / "local.jsonl", "--device", "cpu") == 0
    assert read_back(tmp_path / "out.jsonl") == list(map(pytest.approx, read_back(tmp_path / "local.jsonl")))
    last = read_back(tmp_path / "out.jsonl")[-1]
    assert (last["reading"].strip(), last["action"]) == ("a good plot", "block")


@pytest.mark.parametrize(
    ("cpus", "gpus", "workers", "actors"),
    [(64, 2, None, 4), (5, 2, None, 2), (1, 2, None, 1), (64, 2, 3, 2), (8, 0, 3, 1)],
)
def test_several_actors_share_a_gpu_as_far_as_there_are_cpus_for_them(cpus, gpus, workers, actors):
    assert actors_a_gpu({"CPU": cpus, "GPU": gpus}, workers) == actors


@pytest.mark.slow
def test_a_ray_cluster_that_is_gone_is_named_as_the_cause(on_ray, toy_bundle, tmp_path):
    done = on_ray(write_csv(tmp_path / "in.csv", AWKWARD), "--bundle", toy_bundle, "--ray-address", "auto")
    assert (done.returncode != 0, "cannot reach Ray" in done.stderr, "Traceback" in done.stderr) == (True, True, False)
