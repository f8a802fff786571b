import resource
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
import safetensors.torch
import torch

from mc2f.common.checkpoints import Checkpoints
from mc2f.common.errors import UserError
from mc2f.common.kinds import BUNDLE
from mc2f.common.outputs import staged_folder

STATE = {"steps": 3, "rows": ["a" * 2000]}


@pytest.mark.parametrize("as_json", [False, True])
@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda data: data[:-30], lambda data: data.replace(b"aaaa", b"abaa")]
)
def test_a_damaged_state_counts_as_missing(as_json, damage, tmp_path, capsys):
    Checkpoints(tmp_path, "job").save("state", STATE, as_json=as_json)
    assert Checkpoints(tmp_path, "job").load("state") == STATE
    (path,) = tmp_path.rglob("state")
    path.write_bytes(damage(path.read_bytes()))
    assert Checkpoints(tmp_path, "job").load("state") is None
    assert "is damaged" in capsys.readouterr().err


def test_the_states_of_another_run_or_version_are_never_read(tmp_path):
    job = {"input": "a", "model": "b"}
    Checkpoints(tmp_path, job).save("state", STATE)
    with pytest.raises(UserError, match="with other model; "):
        Checkpoints(tmp_path, job | {"model": "c"})
    assert Checkpoints(tmp_path, job, discard_other=True).load("state") == STATE
    assert Checkpoints(tmp_path, job, version=2).load("state") is None
    Checkpoints(tmp_path, job).save("state", STATE)
    assert Checkpoints(tmp_path, job | {"model": "c"}, discard_other=True).load("state") is None


@contextmanager
def small_disk():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_keeps_the_last_state_whichever_library_meets_it(tmp_path):
    large = {"weights": torch.zeros(100_000)}
    with staged_folder(tmp_path / "out", BUNDLE) as folder:
        (checkpoints := Checkpoints(folder, "job")).save("state", STATE)
        with pytest.raises(UserError, match="the disk is full"), small_disk():
            checkpoints.save("state", large)
        assert checkpoints.load("state") == STATE
    with (
        pytest.raises(UserError, match="the disk is full"),
        staged_folder(tmp_path / "b", BUNDLE) as folder,
        small_disk(),
    ):
        safetensors.torch.save_file(large, folder / "weights")
    assert not (tmp_path / "b").exists()


KILLED_WHILE_WRITING = """
import pathlib, resource, signal, sys, numpy, safetensors.numpy
from mc2f.common.outputs import staged_folder
with staged_folder(pathlib.Path(sys.argv[1])) as folder:
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    safetensors.numpy.save_file({"weights": numpy.zeros(1000)}, folder / "weights")
"""


@pytest.mark.slow
def test_a_kill_inside_safetensors_leaves_nothing_in_the_finished_output(tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, tmp_path / "out"]).returncode == -signal.SIGXFSZ
    with staged_folder(tmp_path / "out") as folder:
        safetensors.torch.save_file({"weights": torch.zeros(1000)}, folder / "weights")
    assert [path.name for path in tmp_path.rglob("*")] == ["out", "weights"]
