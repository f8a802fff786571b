"""A command that runs out of room says so in one line, keeps the earlier bundle, and succeeds when it is repeated."""

import resource
import shutil
from contextlib import contextmanager

import pytest

from mc2f.models.bundle.storage import Bundle
from tests import toy
from tests.common.test_outputs import contents
from tests.running import run

pytestmark = pytest.mark.slow

QUICK = "--flow-steps 2 --pair-count 2"
COMMANDS = {
    "train": f"train data.tsv --classifier classifier --preset paper --recipe finetune {QUICK}",
    "defend": f"defend classifier data.tsv {QUICK}",
    "calibrate": "calibrate bundle data.tsv",
    "correct": "correct bundle fix.tsv",
}


@contextmanager
def room_for(size):
    """The kernel refuses to write a file past this size, whichever library tries."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.fixture
def files(tmp_path, monkeypatch, toy_bundle, toy_classifier):
    monkeypatch.chdir(tmp_path)
    for source, name in ((toy_bundle, "bundle"), (toy_bundle, "out"), (toy_classifier, "classifier")):
        shutil.copytree(source, name)
    toy.write_tsv(tmp_path / "data.tsv", toy.reviews(120, seed=1))
    toy.write_tsv(tmp_path / "fix.tsv", [("a good film", "negative")])
    return tmp_path


@pytest.mark.parametrize("command", COMMANDS)
def test_a_full_disk_loses_nothing(command, files, capsys):
    line, before = (
        [*COMMANDS[command].split(), "--runtime", "torch", "--out", "out", "--overwrite"],
        contents(files / "out"),
    )
    for size in (1_000, 50_000):
        with room_for(size):
            refusal = run(*line)
        assert refusal.startswith("error: the disk is full at ")
        assert "\n" not in refusal
        assert contents(files / "out") == before
        assert not (files / "out.partial/manifest.json").exists()
        assert "Wrote" not in capsys.readouterr().out
    assert run(*line) == 0
    assert {path.name for path in (files / "out").iterdir()} == {
        "manifest.json",
        *Bundle.open("out").manifest.checksums,
    }
    assert contents(files / "out") != before


def test_an_unfinished_run_is_neither_lost_nor_carried_into_a_copy(files):
    with room_for(50_000):
        run(*COMMANDS["defend"].split(), "--runtime", "torch", "--out", "new")
    line = *COMMANDS["calibrate"].split(), "--runtime", "torch", "--out", "new"
    assert "unfinished run" in run(*line)
    assert run(*line, "--overwrite") == 0
    assert not (files / "new/checkpoints").exists()
