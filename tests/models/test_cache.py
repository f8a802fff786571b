import errno
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import torch

from mc2f import Defender, UserError
from mc2f.models.cache import cached
from mc2f.models.classifier.head import Head
from mc2f.models.classifier.network import TrainableHead


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MC2F_CACHE_DIR", str(tmp_path))
    return tmp_path


def name(number):
    return f"onnx2-cpu-int8-{number:032x}"


def fill(folder):
    (folder / "graph").write_bytes(bytes(1000))


def use(number):
    with cached(name(number), fill):
        pass


def entries(cache):
    return {int(path.name[-32:], 16) for path in cache.glob("onnx*") if path.is_dir()}


def test_the_least_recently_used_entries_go_and_nothing_else(cache, monkeypatch):
    monkeypatch.setenv("MC2F_CACHE_BYTES", "3500")
    (cache / "mine").mkdir()
    (cache / "mine" / "notes").write_bytes(bytes(9000))
    for number in (1, 2, 3, 1, 4):
        use(number)
    assert entries(cache) == {1, 3, 4}
    for number in range(5, 30):
        use(number)
    assert entries(cache) == {27, 28, 29}
    assert len(list(cache.iterdir())) == 7  # each with its lock, and the stranger's folder


def test_an_entry_that_is_being_opened_stays(cache, monkeypatch):
    monkeypatch.setenv("MC2F_CACHE_BYTES", "1")
    with cached(name(1), fill):
        use(2)
        assert entries(cache) == {1, 2}


def test_a_full_disk_is_named_and_leaves_nothing_behind(cache):
    def overflow(folder):
        fill(folder)
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(UserError, match=r"No space left.*MC2F_CACHE_DIR"), cached(name(1), overflow):
        pass
    assert not any(path.is_dir() for path in cache.iterdir())


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to become another user")
def test_a_cache_that_root_filled_serves_another_user(monkeypatch):
    def read_as_nobody():
        os.seteuid(65534)
        try:
            with cached(name(1), lambda _: pytest.fail("built again")) as entry:
                return len(Head.load(entry / "head.safetensors").layers)
        finally:
            os.seteuid(0)

    with TemporaryDirectory(dir="/tmp") as folder:  # nobody else may enter pytest's folders
        Path(folder).chmod(0o755)
        monkeypatch.setenv("MC2F_CACHE_DIR", folder)
        with cached(
            name(1), lambda draft: TrainableHead(torch.nn.Linear(2, 2)).save(draft / "head.safetensors")
        ) as entry:
            pass
        assert read_as_nobody() == 1
        (entry / "head.safetensors").chmod(0o600)  # as earlier releases left it
        with pytest.raises(UserError, match=r"may not read .*head.safetensors; run `chmod"):
            read_as_nobody()
        use(1)
        assert read_as_nobody() == 1


@pytest.mark.slow
def test_damage_to_any_file_is_mended_and_named_in_one_line(toy_classifier, cache, capsys):
    def probs():
        return Defender.from_classifier(toy_classifier, device="cpu").classify(["a great film"])[0].probs

    expected = probs()
    files = [path for path in cache.glob("*/*") if path.is_file()]
    assert {"from0.onnx", "from0.bin", "tokenizer.json"} <= {path.name for path in files}
    for path in files:
        for spoil in (lambda at: at.write_bytes(bytes(at.stat().st_size)), lambda at: at.unlink()):
            spoil(path)
            capsys.readouterr()
            assert probs() == expected
            (warning,) = (line for line in capsys.readouterr().err.splitlines() if "warning" in line)
            assert "damaged" in warning


def test_the_torch_runtime_needs_no_cache(toy_classifier, cache, monkeypatch):
    (cache / "file").touch()
    monkeypatch.setenv("MC2F_CACHE_DIR", str(cache / "file" / "cache"))
    assert Defender.from_classifier(toy_classifier, runtime="torch").classify(["great"])[0].label == "positive"
