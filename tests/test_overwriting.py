"""No command's --overwrite can lose a file that is not its own earlier output."""

import inspect
import json
import shutil

import pytest

from mc2f.cli import app
from mc2f.models.bundle.storage import SHIPPED
from tests import toy
from tests.common.test_outputs import contents
from tests.running import run

# Each command line, with every path that it can read. A new command with --out needs a line here.
COMMANDS = {
    "train": "train data --classifier classifier --validation a.tsv --calibration b.tsv --synonyms c.tsv",
    "defend": "defend classifier data --synonyms a.tsv --terms b.tsv",
    "correct": "correct bundle data --data a.tsv --validation b.tsv",
    "calibrate": "calibrate bundle data --terms a.tsv",
    "evaluate": "evaluate data --bundle bundle --baseline report --replay a.tsv --synonyms b.tsv",
    "geometry": "geometry data --bundle bundle --synonyms a.tsv --masked-lm classifier",
    "pack": "pack bundle",
    "pack a classifier": "pack --classifier classifier",
    "rescore": "rescore data --previous a.tsv --terms b.tsv --bundle bundle",
}


@pytest.fixture
def files(tmp_path, monkeypatch, toy_bundle, toy_classifier):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(toy_bundle, "bundle")
    shutil.copytree(toy_classifier, "classifier")
    for name in ("data", "report"):
        (tmp_path / name).mkdir()
    (tmp_path / "report/report.json").write_text(json.dumps({"format_version": 1, "undefended": {}}))
    for name in ("data/1.tsv", "a.tsv", "b.tsv", "c.tsv"):
        toy.write_tsv(tmp_path / name, toy.reviews(10))
    return tmp_path


def test_every_command_with_an_output_is_listed():
    commands = [command.callback for command in app.registered_commands]
    writers = {command.__name__ for command in commands if "overwrite" in inspect.signature(command).parameters}
    assert writers == {line.split()[0] for line in COMMANDS.values()}


@pytest.mark.parametrize("command", COMMANDS)
def test_no_input_is_replaced_by_any_of_its_names(command, files, capsys):
    name, *words = COMMANDS[command].split()
    inputs = [path for path in map(files.joinpath, words) if path.exists()]
    outputs = inputs + [file for path in inputs if path.is_dir() for file in path.glob("*.tsv")]
    for number, path in enumerate(list(outputs)):
        (link := files / f"link{number}.tsv").symlink_to(path)
        outputs.append(link)
    before = contents(files)
    for out in outputs:
        assert any(
            words_ in run(name, *words, "--out", out, "--overwrite")
            for words_ in ("an input", "cannot write", "is a folder")
        )
    assert (contents(files), capsys.readouterr().err) == (before, "")


@pytest.mark.parametrize("command", COMMANDS)
def test_nothing_of_another_kind_is_replaced_and_no_work_is_done(command, files, capsys):
    model, table = shutil.copytree("classifier", "model"), shutil.copy("a.tsv", "mine.tsv")
    (files / shutil.copytree("bundle", "annotated") / "notes.txt").write_text("mine")
    before = contents(files)
    for out in [table] if command == "rescore" else [table, model, "annotated"]:
        refusal = run(*COMMANDS[command].split(), "--out", out, "--overwrite")
        assert "is not an earlier" in refusal or "'notes.txt'" in refusal
    assert (contents(files), capsys.readouterr().err) == (before, "")


def test_the_export_of_train_replaces_only_an_export(files):
    command = *COMMANDS["train"].split(), "--out", "new", "--overwrite", "--export-partners"
    (files / "mine.jsonl").write_text('{"text": "a", "label": "b"}\n')
    assert "is not an earlier export" in run(*command, "mine.jsonl")
    assert "also an input" in run(*command, "a.tsv")
    assert "also an input" in run(*command, "new")


def test_the_bundle_of_the_environment_is_an_input_too(files, monkeypatch):
    monkeypatch.setenv("MC2F_BUNDLE", "bundle")
    assert "also an input" in run("pack", "--out", "bundle", "--overwrite")


def test_a_shipped_bundle_and_the_workbook_of_a_sheet_are_inputs_too(files):
    assert "also an input" in run("pack", "builtin:sentiment", "--out", SHIPPED)
    (files / "book.xlsx").write_text("a workbook")
    assert "also an input" in run("rescore", "book.xlsx#Sheet", "--out", "book.xlsx", "--overwrite")


def test_an_earlier_output_with_a_column_added_by_its_user_stays(files):
    command = "rescore", "data", "--bundle", "bundle", "--out", "out.csv", "--overwrite"
    assert (run(*command), run(*command, "--reasons"), run(*command)) == (0, 0, 0)
    (files / "out.csv").write_text((files / "out.csv").read_text().replace("\n", ",checked\n"))
    assert "is not an earlier" in run(*command)
