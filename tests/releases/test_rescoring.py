"""What version 0.1.0 left of two re-scoring jobs on in.csv: one killed after its first chunk, and one finished."""

import tarfile
from pathlib import Path

import pytest

from tests.running import run
from tests.server.rescore.test_rescore import read_back

COMMAND = "rescore", "in.csv", "--bundle", "bundle", "--out"


@pytest.fixture
def released(tmp_path, monkeypatch):
    for name in ("bundle", "rescoring"):
        with tarfile.open(Path(__file__).with_name("1") / f"{name}.tar.xz") as archive:
            archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.slow
def test_a_half_finished_job_ends_with_all_its_rows(released, capsys):
    part = released / "unfinished.csv.partial/parts/0.json"
    part.write_text(part.read_text().replace("positive", "negative"))  # nothing ties a part to its rows
    assert run(*COMMAND, "unfinished.csv") == 0
    assert capsys.readouterr().err.count("scored again") == 1
    rows, expected = read_back(released / "unfinished.csv"), read_back(released / "finished.csv")
    assert (len(rows), list(rows[0])) == (2500, list(expected[0]))
    for name in ("id", "text", "predicted_label", "bundle", "error"):
        assert [row[name] for row in rows] == [row[name] for row in expected]
    assert not (released / "unfinished.csv.partial").exists()


@pytest.mark.slow
def test_its_outputs_count_as_earlier_ones(released, toy_bundle, capsys):
    assert run(*COMMAND, "new.csv", "--previous", "finished.csv") == 0
    assert "of 2,500 rows; 0 more have no earlier verdict" in capsys.readouterr().out
    assert run(*COMMAND, "finished.csv", "--overwrite") == 0
    assert run("pack", toy_bundle, "--out", "bundle", "--overwrite") == 0
