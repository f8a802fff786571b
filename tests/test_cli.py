import json
import re
import shutil
import subprocess
import sys

import pytest

from tests.running import MC2F, ROOT, run


def test_help_loads_no_heavy_library():
    code = "import sys, mc2f.cli; print(sorted({'torch', 'numpy', 'fastapi', 'pyarrow'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


@pytest.mark.slow
def test_classify_prints_the_servers_items(toy_bundle, server, capsys):
    assert run("classify", "--bundle", toy_bundle, "--json", "good", "a b a d film") == 0
    printed = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    served = server.classify(["good", "a b a d film"]).json()["data"]
    assert [(item["label"], item["detection"]["spans"]) for item in printed] == [
        (item["label"], item["detection"]["spans"]) for item in served
    ]
    assert printed[1].keys() == served[1].keys()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["classify", "--bundle", "nowhere", "good"], "not a bundle"),
        (["rescore", "nowhere.csv", "--out", "x.csv"], "no file or folder"),
    ],
)
@pytest.mark.slow
def test_a_mistake_gets_one_line_and_no_traceback(arguments, cause, tmp_path):
    done = subprocess.run([*MC2F, *arguments], capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert cause in done.stderr


def test_a_checkout_without_symbolic_links_says_the_cure(tmp_path):
    (tmp_path / "mc2f").mkdir()
    shutil.copy(ROOT / "mc2f/__init__.py", tmp_path / "mc2f")
    (tmp_path / "mc2f/models").write_text("../models")
    done = subprocess.run([sys.executable, "-c", "import mc2f"], capture_output=True, text=True, cwd=tmp_path)
    assert "core.symlinks=true" in done.stderr.splitlines()[-1]


def test_classify_takes_the_bundle_of_the_environment_unless_a_classifier_is_named(toy_classifier, monkeypatch, capsys):
    monkeypatch.setenv("MC2F_BUNDLE", "elsewhere")
    assert "elsewhere is not a bundle" in run("classify", "good")
    assert run("classify", "--classifier", toy_classifier, "--threshold", "negative=0.5", "a b o r i n g film") == 0
    assert re.fullmatch(r"negative  \d\.\d{3}  flagged: obfuscation\n", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--threshold", "negative"], "such as --threshold spam=0.05"),
        (["--threshold", "negative=high"], "such as --threshold spam=0.05"),
        (["--threshold", "spam=0.5"], "no class 'spam'"),
        (["--task", "multi-label"], "describe a --classifier"),
        (["--classifier", "x"], "not both"),
        (["--terms", "nowhere.csv"], "nowhere.csv"),
    ],
)
def test_a_wrong_model_option_is_named(toy_bundle, arguments, cause):
    assert cause in run("classify", "--bundle", toy_bundle, *arguments, "good")
