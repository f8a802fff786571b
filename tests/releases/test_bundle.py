"""A bundle that the first release wrote, with the verdicts that it gave there on torch in float32."""

import json
import tarfile
from pathlib import Path

import pytest

from mc2f import Defender
from mc2f.models.reader import READER_VERSION
from tests import toy
from tests.running import run

RELEASE = Path(__file__).with_name("1")
EXPECTED = json.loads((RELEASE / "verdicts.json").read_text())


@pytest.fixture
def released(tmp_path):
    with tarfile.open(RELEASE / "bundle.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "bundle"


def load(folder):
    return Defender.load(folder, device="cpu", runtime="torch")


def test_it_keeps_its_fingerprint_and_verdicts_also_once_packed(released, tmp_path):
    assert run("pack", released, "--out", tmp_path / "packed") == 0
    for defender in (load(released), load(tmp_path / "packed")):
        assert defender.fingerprint == EXPECTED["fingerprint"]
        for verdict, then in zip(defender.classify(EXPECTED["verdicts"]), EXPECTED["verdicts"].values(), strict=True):
            found, found_then = verdict.detection, then["detection"]
            assert (verdict.label, list(found.reasons)) == (then["label"], found_then["reasons"])
            assert verdict.probs == pytest.approx(then["probs"], abs=1e-4)
            assert found.p_value == pytest.approx(found_then["p_value"], abs=0.01)
            assert found.log_likelihood == pytest.approx(found_then["log_likelihood"], abs=0.01)


def test_start_up_suggests_calibrating_until_that_is_done(released, tmp_path, capsys):
    assert load(released).bundle.manifest.reader_version == 1
    assert "mc2f calibrate" in capsys.readouterr().err
    texts = toy.write_tsv(tmp_path / "clean.tsv", toy.reviews(500, seed=3))
    assert run("calibrate", released, texts, "--out", tmp_path / "new", "--runtime", "torch") == 0
    capsys.readouterr()
    renewed = load(tmp_path / "new")
    assert "mc2f calibrate" not in capsys.readouterr().err
    assert renewed.bundle.manifest.reader_version == READER_VERSION
    assert renewed.signals.names == ("low_likelihood", "high_residual", "suspect_wording")


def test_the_steps_of_classify_can_still_be_taken_one_by_one(released):
    defender, texts = load(released), list(EXPECTED["verdicts"])
    items = list(map(defender.tokenize, texts))
    assessed = defender.assess(items, defender.runtime.encode([row for item in items for row in item.all_rows]))
    again = [defender.judge(item.reading, defender.bundle.defence.detector) for item in assessed]
    expected = [(then["label"], then["detection"]["flagged"]) for then in EXPECTED["verdicts"].values()]
    assert [(verdict.label, verdict.detection.flagged) for verdict in defender.resolve(again)] == expected
