"""Classifiers with other heads than a softmax, served as they are."""

import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from mc2f.models.reader import READER_VERSION
from mc2f.server.api.protocols.vllm import ClassifyReply
from tests import toy
from tests.running import serving

pytestmark = pytest.mark.slow

TEXT = "a good film"
# A head's labels, the thresholds that it is served with, and the labels that any text then gets.
HEADS = {
    "multi-label": (("insult", "threat", "spam"), {"insult": 0.01, "threat": 0.99, "spam": 0.01}, {"insult", "spam"}),
    "one-logit": (("toxic",), {"toxic": 0.99}, set()),
}


@pytest.mark.parametrize("task", HEADS)
def test_replies_info_and_metrics_follow_the_head(task, tmp_path):
    labels, thresholds, given = HEADS[task]
    folder = toy.save_model(tmp_path, labels=labels, problem_type="multi_label_classification")
    with torch.no_grad():
        inputs = AutoTokenizer.from_pretrained(folder)(TEXT, return_tensors="pt")
        expected = AutoModelForSequenceClassification.from_pretrained(folder)(**inputs).logits[0].sigmoid().tolist()
    flags = [f"--threshold={label}={value}" for label, value in thresholds.items()]
    with serving("--classifier", folder, "--precision", "fp32", *flags) as server:
        reply = server.classify(TEXT).json()
        (item,) = ClassifyReply.model_validate(reply).model_dump(mode="json", exclude_unset=True)["data"]
        assert [item] == reply["data"]
        assert item["probs"] == pytest.approx(expected, abs=1e-4)
        assert (set(item["labels"]), item["label"]) == (given, next(iter(item["labels"]), None))
        assert (item["detection"]["p_value"], item["detection"]["threshold"]) == (None, None)
        assert server.metric(f'mc2f_texts_total{{label="{item["label"] or ""}"}}') == 1
        assert {label for label in labels if server.metric(f'mc2f_labels_total{{label="{label}"}}')} == given
        scores = {each["label"]: each["score"] for each in server.post("/predict", json={"inputs": TEXT}).json()}
        assert scores == pytest.approx(dict(zip(labels, expected, strict=True)), abs=1e-4)
        info = server.get("/info").json()
        assert (info["task"], info["thresholds"], info["language"], info["fpr"]) == (task, thresholds, "en", None)
        assert (info["reader_version"], info["bundle_reader_version"]) == (READER_VERSION, None)
