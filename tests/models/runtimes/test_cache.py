import errno

import pytest

from mc2f import Defender, UserError
from mc2f.models.runtimes.cache import cached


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


@pytest.mark.slow
def test_damage_to_any_file_is_mended_and_named_in_one_line(toy_classifier, cache, capsys):
    def probs():
        return Defender.from_classifier(toy_classifier, device="cpu").classify(["a great film"])[0].probs

    expected = probs()
    files = [path for path in cache.glob("*/*") if path.is_file()]
    assert {"encoder.onnx", "weights.bin", "tokenizer.json"} <= {path.name for path in files}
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
