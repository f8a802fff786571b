"""The contract with transformers: for any family and task, our probabilities are its pipeline's."""

import pytest
import torch
from transformers import AutoConfig, AutoModelForSequenceClassification, pipeline

from mc2f import Defender
from tests import toy
from tests.running import run

pytestmark = pytest.mark.slow

TEXTS = [text for text, _ in toy.reviews(24, seed=5)] + ["it\u2019s a \u201cgood\u201d\xa0cafe\u0301"]
DEBERTA = {"pooler_hidden_size": 32, "relative_attention": True}
FAMILIES = {
    "bert": {},
    "distilbert": {"hidden_dim": 64},
    "roberta": {},
    "electra": {"embedding_size": 32},
    "deberta-v2": DEBERTA | {"position_buckets": 16, "pos_att_type": ["p2c", "c2p"]},
    "albert": {"embedding_size": 16},
    "modernbert": {"bos_token_id": 2, "eos_token_id": 3, "cls_token_id": 2, "sep_token_id": 3, "local_attention": 16},
    "gpt2": {"pad_token_id": None},
    "llama": {"num_key_value_heads": 1},
}
UNUSUAL = {
    "deberta": DEBERTA,
    "mpnet": {},
    "electra": {"embedding_size": 16},
    "xlnet": {"d_head": 16, "d_inner": 64},
    "fnet": {},
    "bart": {"eos_token_id": 3, "decoder_layers": 1, "decoder_attention_heads": 2, "encoder_ffn_dim": 64},
}
TASKS = {
    "single-label": {"id2label": dict(enumerate("abc"))},
    "multi-label": {"id2label": dict(enumerate("abc")), "problem_type": "multi_label_classification"},
    "one-logit": {"id2label": {0: "a"}},
}


def save(folder, family, settings, dtype=torch.float32):
    torch.manual_seed(0)
    words = toy.tokenizer()
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    sizes |= {"vocab_size": len(words), "pad_token_id": 0, "initializer_range": 0.2}
    sizes |= {} if family == "xlnet" else {"max_position_embeddings": toy.WINDOW + 2}
    config = AutoConfig.for_model(family, **sizes | settings)
    AutoModelForSequenceClassification.from_config(config).to(dtype).save_pretrained(folder)
    words.save_pretrained(folder)
    return folder


def check(defender, folder):
    theirs = pipeline("text-classification", str(folder), top_k=None, device="cpu", dtype=torch.float32)(TEXTS)
    for verdict, ranked in zip(defender.classify(TEXTS), theirs, strict=True):
        scores = {entry["label"]: entry["score"] for entry in ranked}
        assert dict(zip(defender.labels, verdict.probs, strict=True)) == pytest.approx(scores, abs=1e-4)
        given = [*scores][:1] if defender.task.exclusive else [label for label in scores if scores[label] >= 0.5]
        assert (list(verdict.labels), verdict.label) == (given, given[0] if given else None)
    assert len({round(ranked[0]["score"], 3) for ranked in theirs}) > 1, "a model that ignores its input shows nothing"


@pytest.mark.parametrize("runtime", ["torch", "onnx"])
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("family", FAMILIES)
def test_probabilities_are_those_of_the_pipeline(family, task, runtime, tmp_path):
    folder = save(tmp_path, family, FAMILIES[family] | TASKS[task])
    defender = Defender.from_classifier(folder, device="cpu", runtime=runtime, precision="fp32")
    assert (defender.task_name, defender.runtime.name) == (task, runtime)
    check(defender, folder)


@pytest.mark.parametrize("family", UNUSUAL)
def test_unusual_builds_agree_too_also_once_packed(family, tmp_path):
    folder = save(tmp_path / "model", family, UNUSUAL[family] | TASKS["single-label"])
    check(Defender.from_classifier(folder, device="cpu", runtime="torch"), folder)
    assert run("pack", "--classifier", folder, "--out", tmp_path / "packed") == 0
    check(Defender.load(tmp_path / "packed", device="cpu", runtime="torch", defence=False), folder)


def test_an_unknown_family_says_that_it_is_slower_at_every_start(tmp_path, capsys):
    folder = save(tmp_path, "albert", FAMILIES["albert"])
    for _ in range(2):
        Defender.from_classifier(folder, runtime="torch")
        assert capsys.readouterr().err.count("slower") == 1


def test_a_model_that_cannot_be_traced_runs_on_torch_and_says_so(tmp_path, monkeypatch, capsys):
    def refuse(*arguments, **options):
        raise torch.onnx.OnnxExporterError

    monkeypatch.setattr(torch.onnx, "export", refuse)
    folder = save(tmp_path, "albert", {"embedding_size": 8})
    assert Defender.from_classifier(folder, device="cpu").runtime.name == "torch"
    assert "cannot be exported to ONNX, so it runs on torch" in capsys.readouterr().err


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_weights_run_in_float32(dtype, tmp_path):
    folder = save(tmp_path, "bert", TASKS["single-label"], dtype)
    check(Defender.from_classifier(folder, device="cpu", precision="fp32"), folder)
