import json
import shutil

import pytest
import torch

from mc2f import BundleError, Defender
from mc2f.models.bundle.storage import Bundle, write_bundle
from mc2f.models.classifier.deltas import apply_deltas, deltas_between
from tests.running import run


@pytest.fixture
def copy(toy_bundle, tmp_path):
    return shutil.copytree(toy_bundle, tmp_path / "copy")


def edit_manifest(folder, **fields):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def test_it_holds_only_json_and_safetensors_that_all_may_read(toy_bundle):
    assert {path.suffix for path in toy_bundle.iterdir()} == {".json", ".safetensors"}
    assert len({path.stat().st_mode for path in toy_bundle.iterdir()}) == 1


def test_damage_to_any_file_is_refused_by_name(copy):
    for path in list(copy.iterdir()):
        content = path.read_bytes()
        path.write_bytes(content[:-9])
        with pytest.raises(BundleError, match=f"damaged: {path.name}"):
            Bundle.open(copy)
        path.unlink()
        with pytest.raises(BundleError, match=path.name):
            Bundle.open(copy)
        path.write_bytes(content)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"format_version": 4}, "upgrade mc2f"),
        ({"stages": {"flow": 2}}, "version 2 of 'flow'"),
        ({"labels": ["b", "a"]}, "fingerprint"),
    ],
)
def test_a_newer_or_edited_manifest_is_refused(copy, fields, cause):
    edit_manifest(copy, **fields)
    with pytest.raises(BundleError, match=cause):
        Bundle.open(copy)


def test_a_defence_fitted_to_another_classifier_is_refused(toy_bundle, tmp_path):
    bundle = Bundle.open(toy_bundle)
    other = bundle.load_classifier()
    other.head.layers[0].bias.data += 0.01
    write_bundle(tmp_path, bundle.manifest, bundle.defence, other)
    with pytest.raises(BundleError, match="another classifier"):
        Defender.load(tmp_path, runtime="torch")


def test_packing_keeps_fingerprint_and_verdicts_and_replaces_nothing_unasked(defender, toy_bundle, tmp_path, unlikely):
    out = tmp_path / "packed"
    assert run("pack", toy_bundle, "--out", out) == 0
    packed = Defender.load(out, device="cpu")
    assert (packed.fingerprint, packed.classify(unlikely)) == (defender.fingerprint, defender.classify(unlikely))
    assert "--overwrite" in run("pack", toy_bundle, "--out", out)
    assert run("pack", toy_bundle, "--out", out, "--overwrite") == 0


def test_compact_changes_restore_the_weights_to_a_fourteenth_of_the_change():
    torch.manual_seed(0)
    base, trained = torch.nn.Linear(70, 33), torch.nn.Linear(70, 33)
    trained.bias.data = base.bias.data.clone()
    largest = (trained.weight - base.weight).abs().max()
    apply_deltas(base, deltas_between(base, trained))
    assert (trained.weight - base.weight).abs().max() <= largest / 13.5
    assert torch.equal(base.bias, trained.bias)
