import json
import subprocess
import sys

import pytest

from tests.running import MC2F, run


def test_help_loads_no_heavy_library():
    code = "import sys, mc2f.cli; print(sorted({'torch', 'numpy', 'fastapi', 'pyarrow'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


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
def test_a_mistake_gets_one_line_and_no_traceback(arguments, cause, tmp_path):
    done = subprocess.run([*MC2F, *arguments], capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert cause in done.stderr
