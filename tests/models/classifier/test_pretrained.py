"""Models in folders, and the ways in which they do not fit."""

import json
import shutil

import pytest
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModel, AutoModelForTokenClassification

from mc2f import Defender, UserError
from mc2f.models.bundle.unfitted import Unfitted
from mc2f.models.classifier.pretrained import load_encoder
from tests import toy
from tests.running import run


@pytest.fixture
def model(toy_classifier, tmp_path):
    return shutil.copytree(toy_classifier, tmp_path / "model")


def edit_config(folder, **fields):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def load(folder, **options):
    return Defender.from_classifier(folder, runtime="torch", device="cpu", **options)


def test_unnamed_labels_are_renamed_by_name_or_number(model):
    edit_config(model, id2label={0: "LABEL_0", 1: "LABEL_1"})
    defender = load(model, label_map={"label_0": "pan", "1": "praise"}, protect="Pan")
    assert [verdict.label for verdict in defender.classify(["awful film", "great film"])] == ["pan", "praise"]
    with pytest.raises(UserError, match="the classes are LABEL_0, LABEL_1"):
        load(model, label_map={"LABEL_2": "x"})
    with pytest.raises(UserError, match="one name"):
        load(model, label_map={"LABEL_0": "x", "LABEL_1": "X"})


def test_a_task_overrules_a_config_that_does_not_say_multi_label(model):
    (single,), (multi,) = (load(model, task=task).classify(["great film"]) for task in (None, "multi-label"))
    assert sum(single.probs) == pytest.approx(1, abs=1e-12) != sum(multi.probs)
    with pytest.raises(UserError, match="2 logits"):
        load(model, task="one-logit")


def edit_tokenizer(folder):
    stored = json.loads((path := folder / "tokenizer.json").read_text())
    words = stored["model"]["vocab"]
    words["good"], words["bad"] = words["bad"], words["good"]
    path.write_text(json.dumps(stored))


def shorten_window(folder):
    path = folder / "tokenizer_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"model_max_length": 32}))


def test_the_fingerprint_covers_all_that_decides_a_verdict_and_nothing_else(toy_classifier, tmp_path):
    changes = [
        lambda at: edit_config(at, id2label={0: "positive", 1: "negative"}),
        lambda at: edit_config(at, problem_type="multi_label_classification"),
        lambda at: edit_config(at, hidden_act="relu"),
        lambda at: edit_config(at, num_attention_heads=4),
        edit_tokenizer,
        shorten_window,
    ]

    def fingerprint(folder, task=None, **label_map):
        return Unfitted.open(str(folder), None, task, label_map).manifest.fingerprint

    first = fingerprint(toy_classifier)
    found = [fingerprint(toy_classifier, "multi-label"), fingerprint(toy_classifier, negative="bad")]
    for number, change in enumerate(changes):
        change(folder := shutil.copytree(toy_classifier, tmp_path / str(number)))
        found.append(fingerprint(folder))
    assert len({first, *found}) == len(found) + 1
    edit_config(moved := shutil.copytree(toy_classifier, tmp_path / "moved"), transformers_version="5.0.0")
    assert [fingerprint(moved), fingerprint(moved)] == [first, first]  # the second time from the cache


def tag_tokens(folder):
    AutoModelForTokenClassification.from_config(AutoConfig.from_pretrained(folder)).save_pretrained(folder)


def drop_head(folder):
    AutoModel.from_pretrained(folder).save_pretrained(folder)


def leave_an_adapter(folder, *gone):
    (folder / "adapter_config.json").write_text('{"peft_type": "LORA", "base_model_name_or_path": "nowhere"}')
    (folder / "model.safetensors").rename(folder / "adapter_model.safetensors")
    for name in gone:
        (folder / name).unlink()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (leave_an_adapter, "is a PEFT adapter"),
        (lambda at: leave_an_adapter(at, "config.json"), "is a PEFT adapter"),
        (lambda at: (at / "model.safetensors").rename(at / "model.onnx"), "lacks its weights"),
        (tag_tokens, "tags tokens"),
        (drop_head, "no trained classification head"),
        (lambda at: (at / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n"), "lfs pull"),
        (lambda at: (at / "model.safetensors").write_bytes((at / "model.safetensors").read_bytes()[:999]), "damaged"),
        (lambda at: edit_config(at, id2label=dict(enumerate("abc"))), "names 3 labels, but its head has 2"),
        (lambda at: edit_config(at, id2label={1: "a", 2: "b"}), "id2label"),
        (lambda at: edit_config(at, id2label={0: "a", 1: "a"}), "id2label"),
        (lambda at: edit_config(at, problem_type="regression"), "regression head"),
        (lambda at: edit_config(at, model_type="own", auto_map={"AutoConfig": "own.Config"}), "code of its own"),
        (lambda at: (at / "config.json").unlink(), "no config.json"),
        (lambda at: [path.unlink() for path in at.glob("tokenizer*")], "no tokenizer files"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_by_name(model, spoil, cause):
    load(model)  # what is cached of the sound model must not hide the fault
    spoil(model)
    with pytest.raises(UserError, match=cause) as refusal:
        load(model)
    assert "\n" not in str(refusal.value)


def test_an_encoder_with_a_weight_missing_or_misshapen_is_refused_but_needs_no_pooler(model):
    weights = load_file(model / "model.safetensors")
    save_file({name: weight for name, weight in weights.items() if "pooler" not in name}, model / "model.safetensors")
    assert load_encoder(str(model), toy.LABELS).labels == toy.LABELS
    for fields in ({"num_hidden_layers": 5}, {"num_hidden_layers": 1, "intermediate_size": 7}):
        edit_config(model, **fields)
        with pytest.raises(UserError, match="would start at random"):
            load_encoder(str(model), toy.LABELS)


def test_a_mistyped_folder_is_not_looked_up_as_a_bundle():
    assert "not a bundle" in run("classify", "--bundle", "someone/model", "a")
    assert "no folder or public model" in run("classify", "--classifier", "./no/such/folder", "a")
