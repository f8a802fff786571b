"""Bundles that the releases wrote, with the verdicts that they gave there on torch in float32.

The first release left one, from `train`. The second left the shipped one, `defended` and `multi-label` from `defend`,
`trained` with the geodesic purifier, `corrected` from `correct`, and `packed` from `pack --classifier`.
"""

import json
import shutil
from pathlib import Path

import pytest

from mc2f import Defender
from mc2f.models.bundle.storage import Bundle
from mc2f.models.reader import READER_VERSION
from tests import toy
from tests.running import run

FIRST, SECOND = (json.loads(Path(__file__).with_name(name).joinpath("verdicts.json").read_text()) for name in "12")
TOYS = [name for name in SECOND if name != "shipped"]


@pytest.fixture
def first(unpack):
    return unpack("1/bundle") / "bundle"


def load(folder):
    return Defender.load(folder, device="cpu", runtime="torch", precision="fp32")


def test_the_first_keeps_its_fingerprint_and_verdicts_also_once_packed(first, tmp_path):
    assert run("pack", first, "--out", tmp_path / "packed") == 0
    for defender in (load(first), load(tmp_path / "packed")):
        assert defender.fingerprint == FIRST["fingerprint"]
        for verdict, then in zip(defender.classify(FIRST["verdicts"]), FIRST["verdicts"].values(), strict=True):
            found, found_then = verdict.detection, then["detection"]
            assert (verdict.label, list(found.reasons)) == (then["label"], found_then["reasons"])
            assert verdict.probs == pytest.approx(then["probs"], abs=1e-4)
            assert found.p_value == pytest.approx(found_then["p_value"], abs=0.01)
            assert found.log_likelihood == pytest.approx(found_then["log_likelihood"], abs=0.01)


def test_start_up_suggests_calibrating_until_that_is_done(first, tmp_path, capsys):
    assert load(first).bundle.manifest.reader_version == 1
    assert "mc2f calibrate" in capsys.readouterr().err
    texts = toy.write_tsv(tmp_path / "clean.tsv", toy.reviews(500, seed=3))
    assert run("calibrate", first, texts, "--out", tmp_path / "new", "--runtime", "torch") == 0
    capsys.readouterr()
    renewed = load(tmp_path / "new")
    assert "mc2f calibrate" not in capsys.readouterr().err
    assert renewed.bundle.manifest.reader_version == READER_VERSION
    assert renewed.signals.names == ("low_likelihood", "high_residual", "suspect_wording")


def assert_as_in_the_second_release(folder, name):
    """The rule that combines scores may change. An ordinary text's labels, and what the stored flow says, may not."""
    defender, expected = load(folder), SECOND[name]["verdicts"]
    assert defender.fingerprint == SECOND[name]["fingerprint"]
    for verdict, (text, then) in zip(defender.classify(expected), expected.items(), strict=True):
        assert (set(verdict.labels), verdict.detection.flagged) == (set(then["labels"]), then["flagged"]), text
        assert verdict.probs == pytest.approx(then["probs"], abs=0.05), text
        assert verdict.detection.log_likelihood == pytest.approx(then["log_likelihood"], abs=0.05), text
    return defender


@pytest.mark.parametrize("name", TOYS)
def test_those_of_the_second_keep_their_fingerprints_and_verdicts_also_once_packed(name, unpack):
    folder = unpack("2/bundles")
    assert run("pack", folder / name, "--out", folder / "copy") == 0
    for bundle in (name, "copy"):
        assert_as_in_the_second_release(folder / bundle, name)


def test_what_they_stored_still_applies(unpack):
    folder = unpack("2/bundles")
    assert load(folder / "multi-label").policy.thresholds == {"negative": 0.6}
    assert load(folder / "packed").labels == ("bad", "good")
    assert load(folder / "trained").purifies_features
    assert load(folder / "defended").trained_on(toy.reviews(1200, seed=1)[0][0])
    verdicts = (load(folder / name).classify(["a good camera"])[0] for name in ("defended", "corrected"))
    assert [verdict.label for verdict in verdicts] == ["positive", "negative"]


@pytest.mark.hub
def test_a_copy_of_the_second_releases_shipped_bundle(unpack):
    """Its large file of weights is still the shipped one, as the checksum in its manifest proves."""
    folder = unpack("2/bundles") / "shipped"
    shutil.copy(Bundle.open().folder / "changes.safetensors", folder)
    assert assert_as_in_the_second_release(folder, "shipped").row_maker.moves
