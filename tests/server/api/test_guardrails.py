"""The detectors route, as NeMo Guardrails and LiteLLM call it."""

import json
import os
import subprocess
import sys

import pytest

from tests import toy
from tests.running import CONTENTS

pytestmark = pytest.mark.slow

RAILS = """
import json, sys
from nemoguardrails import LLMRails, RailsConfig

for line in sys.stdin:
    classifier, text = json.loads(line)
    flows = {"flows": ["hf classifier check input $classifier=guard"]}
    rails = {"input": flows, "config": {"hf_classifier": {"guard": classifier}}}
    config = RailsConfig.from_content(config={"models": [], "rails": rails})
    print(LLMRails(config).check([{"role": "user", "content": text}]).status.value)
"""


def detections(server, texts, detector="abuse", **params):
    response = server.post(
        CONTENTS, json={"contents": texts, "detector_params": params}, headers={"detector-id": detector}
    )
    return (
        response.json()
        if response.is_error
        else [[each["detection_type"] for each in found] for found in response.json()]
    )


def test_nemo_guardrails_blocks_a_disguised_text_through_both_of_its_engines(gateway):
    shared = {"model": "abuse", "base_url": gateway.url, "blocked_labels": ["negative", "hold"]}
    texts = {"a lovely film": "passed", "so d u l l": "blocked"}
    cases = [(engine, *case) for engine in ("fms", "vllm") for case in texts.items()]
    cases += [("fms", "a lovely train", "blocked")]
    lines = "\n".join(json.dumps([shared | {"engine": engine}, text]) for engine, text, _ in cases)
    offline = {
        "NEMO_GUARDRAILS_NO_USAGE_STATS": "1",
        "ORT_DISABLE_TELEMETRY": "1",
        "HF_HUB_OFFLINE": "1",
        "no_proxy": "*",
    }
    done = subprocess.run(
        [sys.executable, "-c", RAILS], input=lines, capture_output=True, text=True, env=os.environ | offline
    )
    assert done.stdout.split() == [status for *_, status in cases], done.stderr


def test_a_detection_has_the_whole_text_its_label_and_its_score(gateway):
    text = "😀 so d u l l"
    score = gateway.classify(text, "abuse").json()["data"][0]["probs"][0]
    found = {"start": 0, "end": 12, "text": text, "detection": "negative", "detection_type": "negative", "score": score}
    assert gateway.post(CONTENTS, json={"contents": ["lovely", text], "detector_params": None}).json() == [[], [found]]


def test_the_callers_threshold_and_safe_labels_decide_but_cancel_no_hold(gateway):
    texts = ["lovely", "awful", "a lovely train", "an awful train"]
    assert detections(gateway, texts) == [[], ["negative"], ["hold"], ["negative"]]
    for params in ({"threshold": 1}, {"safe_labels": ["negative"]}, {"safe_labels": [0]}):
        assert detections(gateway, texts, **params) == [[], [], ["hold"], ["hold"]]
    assert detections(gateway, texts[:1], threshold=0) == [["negative"]]


def test_a_threshold_under_the_models_own_gets_no_early_verdict(gateway):
    def early(**params):
        before = gateway.metric('mc2f_early_texts_total{model="screened"}')
        detections(gateway, [text for text, labels in toy.comments(40) if not labels], "screened", **params)
        return gateway.metric('mc2f_early_texts_total{model="screened"}') > before

    assert (early(threshold=0.01), early(threshold=0.5)) == (False, True)


def test_a_blank_message_is_clean_but_an_invisible_one_is_refused(gateway):
    assert detections(gateway, ["", " \n", "awful"]) == [[], [], ["negative"]]
    assert detections(gateway, ["good", "".join(chr(0xE0000 + ord(letter)) for letter in "awful")])["code"] == 422


def test_errors_have_a_code_and_a_message(gateway, site):
    errors = [
        site.post(CONTENTS, json={"contents": ["good"]}, headers={"Authorization": "Bearer other"}).json(),
        detections(gateway, ["good"], "other"),
        detections(gateway, ["a" * 100_001]),
        detections(gateway, ["good"] * 257),
        detections(gateway, []),
        detections(gateway, ["good"], threshold=2),
        detections(gateway, ["good"], "mood"),
    ]
    assert [error["code"] for error in errors] == [401, 404, 413, 413, 422, 422, 422]
    assert all(error.keys() == {"code", "message"} for error in errors)
    assert "--protect" in errors[-1]["message"]
