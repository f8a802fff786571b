import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from prometheus_client import generate_latest

from mc2f.server.api.protocols import ROUTES
from mc2f.server.metrics import Metrics
from mc2f.tables import TableOptions, read_dataset
from tests.running import ANALYZE, CONTENTS, MC2F, run, serving

pytestmark = pytest.mark.slow

KEY = {"Authorization": "Bearer second"}


@pytest.fixture(scope="module")
def guarded(toy_bundle, tmp_path_factory):
    """Keys, labels only, an audit file and small limits, all set through the environment."""
    folder = tmp_path_factory.mktemp("guarded")
    (folder / "keys").write_bytes(b"\xef\xbb\xbffirst\r\nsecond\r\n")
    settings = {"BUNDLE": toy_bundle, "API_KEY_FILE": folder / "keys", "EXPOSE": "label", "ON_FLAG": "abstain"}
    settings |= {"AUDIT_FILE": folder / "audit.jsonl", "MAX_TEXTS": 3, "PROTECT": "positive"}
    with serving(env={f"MC2F_{name}": str(value) for name, value in settings.items()}) as server:
        server.audit = folder / "audit.jsonl"
        yield server


def test_the_reply_has_vllms_shape_and_the_defenders_verdicts(server, defender, unlikely):
    texts = ["a good film", "the dull story " * 40, unlikely[0]]
    reply = server.post("/classify", json={"model": "any", "input": texts, "truncate_prompt_tokens": -1}).json()
    tokens = sum(defender.tokenize(text).tokens for text in texts)
    assert reply["id"].startswith("classify-")
    assert (reply["object"], reply["model"]) == ("list", f"toy@{defender.fingerprint}")
    assert reply["usage"] == {"prompt_tokens": tokens, "total_tokens": tokens, "completion_tokens": 0}
    for index, (item, verdict) in enumerate(zip(reply["data"], defender.classify(texts), strict=True)):
        assert (item["index"], item["label"], item["num_classes"]) == (index, verdict.label, 2)
        assert item["probs"] == pytest.approx(verdict.probs, abs=1e-9)
        assert (item["view"], item["depth"], item["language"]) == (verdict.view, verdict.depth, verdict.language)
        assert item["detection"]["converged"] is verdict.detection.converged
    assert [item["windows"] for item in reply["data"]] == [1, 3, 1]
    assert reply["data"][2]["detection"]["geodesic_length"] > 0
    assert server.post("/classify", json={"text": "awful"}).json()["data"][0]["label"] == "negative"


def test_predict_has_the_shapes_of_text_embeddings_inference(server):
    def predict(inputs):
        return server.post("/predict", json={"inputs": inputs, "truncate": True})

    single = predict("good").json()
    assert [entry["label"] for entry in single] == ["positive", "negative"]
    assert predict(["good"]).json() == single
    assert [entry[0]["label"] for entry in predict([["good"], ["bad"]]).json()] == ["positive", "negative"]
    for pair in (["good", "bad"], [["good", "bad"]]):
        assert (predict(pair).status_code, predict(pair).json()["error_type"]) == (422, "Validation")
        assert "sentence pair" in predict(pair).json()["error"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "empty"),
        (b'{"input": "secret', "JSON"),
        (b'{"input": "secret\xff"}', "UTF-8"),
        (b"[" * 10_000, "JSON"),
        (b'{"input": ["secret", "secret"], "ids": ["secret"]}', "one id for each"),
        (b'{"input": ["secret", "secret"], "authors": ["secret"]}', "one id for each"),
        (b'{"input": "secret", "authors": "\\udfff"}', "surrogate"),
        (b'{"input": "secret", "format": "secret"}', "html or markdown"),
        (b'["secret"]', "object"),
        (b'{"secret": "secret"}', "`input` is missing"),
        (b'{"input": ""}', "empty"),
        (b'{"input": []}', "one or more"),
        (b'{"input": ["secret", "\\t\\u2060"]}', "text 1: the text is empty"),
        (b'{"input": "secret\\udfff"}', "surrogate"),
        (b'{"input": Infinity}', "give a text"),
        (b'{"text": ["secret", {}]}', "give a text"),
        (b'{"input": [101, 102]}', "token ids"),
        (b'{"input": "secret", "use_activation": false}', "raw scores"),
        (b'{"input": "secret", "activation": false, "use_activation": true}', "raw scores"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_request_gets_its_cause_and_harms_no_other(server, body, cause):
    response = server.post("/classify", content=body)
    error = response.json()["error"]
    assert response.status_code == error["code"] in {400, 422}
    assert (error.keys(), cause in error["message"]) == ({"message", "type", "param", "code"}, True)
    assert "secret" not in response.text + str(server.events())
    assert server.classify("good").is_success


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["a"] * 257, "257 texts"),
        ("a" * 100_001, "100000 characters"),
        (["a " * 9000] * 4, "32768 tokens"),
        (["x" * 90_000] * 4, "300000 characters"),
        ("a" * 2**21, "bytes"),
    ],
    ids=["texts", "characters", "tokens", "all characters", "bytes"],
)
def test_a_request_past_a_limit_is_refused_without_encoding(server, texts, cause):
    before = server.metric("mc2f_encoded_tokens_total")
    response = server.classify(texts)
    assert (response.status_code, cause in response.text) == (413, True)
    assert server.metric("mc2f_encoded_tokens_total") == before


def test_an_endless_body_is_refused_while_it_arrives(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        connection.sendall(b"POST /classify HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n")
        connection.sendall((b"10000\r\n" + b" " * 2**16 + b"\r\n") * 33)
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_memory_levels_off_after_a_huge_text(server):
    def memory_after_mixed_lengths(start):
        for length in range(start, 400, 2):
            assert server.classify("the good " * length).is_success
        return server.metric("mc2f_process_resident_memory_bytes")

    assert server.classify("a " * 32_000).json()["data"][0]["windows"] > 600
    assert memory_after_mixed_lengths(1) + 30e6 > memory_after_mixed_lengths(2)


def test_logs_and_metrics_tell_what_happened_and_no_text(server, defender):
    before = server.metric('mc2f_flags_total{reason="obfuscation"}')
    response = server.classify(["a l o v e l y zebra", "good"], headers={"X-Request-ID": "abc-1"})
    assert response.headers["x-request-id"] == "abc-1"
    assert server.get("/zebra", headers={"X-Request-ID": 'zebra" x'}).json()["error"]["code"] == 404
    assert server.metric('mc2f_flags_total{reason="obfuscation"}') == before + 1
    (event,) = (event for event in server.events() if event.get("request_id") == "abc-1")
    assert (event["status"], event["texts"]) == (200, 2)
    metrics = server.get("/metrics").text
    assert "zebra" not in str(server.events()) + metrics
    assert defender.fingerprint in metrics
    assert all(line.startswith(("#", "mc2f_")) for line in metrics.splitlines())


def test_a_key_is_needed_where_the_contract_says(guarded):
    for route in ("/health", "/health/live", "/health/ready", "/metrics", "/", "/docs"):
        assert guarded.get(route).status_code == 200
    for headers in ({}, {"Authorization": "Bearer secon"}, {"Authorization": b"Bearer \xe9"}, {"X-API-Key": ""}):
        assert guarded.get("/info", headers=headers).status_code == 401
        assert guarded.get("/v1/models", headers=headers).status_code == 401
        for route in ROUTES:
            assert guarded.post(route.path, headers=headers).status_code == 401
    info = guarded.get("/info", headers={"X-API-Key": "first"}).json()
    assert (info["labels"], info["limits"]["texts"], info["protect"]) == (["negative", "positive"], 3, ["positive"])


def test_expose_label_gives_no_score_anywhere(guarded):
    item = {"index": 0, "label": "negative", "labels": ["negative"], "abstained": True, "detection": {"flagged": True}}
    item |= {"action": "hold"}
    assert guarded.classify("a w f u l", headers=KEY).json()["data"] == [item]
    explained = guarded.post("/explain", json={"input": "a w f u l"}, headers=KEY).json()
    assert (explained["defended"], explained["undefended"], explained["why"]) == (item, None, None)
    assert guarded.post("/classify", json={"input": "good", "return_reading": True}, headers=KEY).status_code == 403
    (result,) = guarded.post("/v1/moderations", json={"input": "a w f u l"}, headers=KEY).json()["results"]
    assert (result["category_scores"], result["detection"]) == ({}, {"flagged": True})
    info = guarded.get("/info", headers=KEY).json()
    assert (info["thresholds"], info["fpr"], explained["fpr"], info["harmful"]) == (None, None, None, ["positive"])
    assert any("--metrics-port" in event.get("message", "") for event in guarded.events())
    assert guarded.post("/predict", json={"inputs": "good"}, headers=KEY).status_code == 403


def test_expose_label_leaves_other_protocols_ones_and_zeros_that_no_threshold_can_probe(guarded):
    text, one = "A lovely film. So good.", {"value": 1.0, "type": "PROBABILITY"}
    asked = {"POSITIVE": {"scoreThreshold": 1}, "NEGATIVE": {"scoreThreshold": 1e-30}}
    body = {"comment": {"text": text}, "requestedAttributes": asked, "spanAnnotations": True}
    scores = guarded.post(ANALYZE, json=body, headers=KEY).json()["attributeScores"]
    assert scores == {"POSITIVE": {"summaryScore": one, "spanScores": [{"begin": 0, "end": len(text), "score": one}]}}
    for threshold in (0, 1):
        body = {"contents": [text, "a w f u l"], "detector_params": {"threshold": threshold}}
        found = guarded.post(CONTENTS, json=body, headers=KEY).json()
        assert [(each["detection"], each["score"]) for (each,) in found] == [("positive", 1), ("hold", 1)]


def test_a_suggestion_that_cannot_be_kept_is_refused(server):
    body = {"comment": {"text": "good"}, "attributeScores": {"NEGATIVE": {"summaryScore": {"value": 1}}}}
    response = server.post("/v1alpha1/comments:suggestscore", json=body)
    assert (response.status_code, "--audit-file" in response.text) == (400, True)


def test_public_metrics_withhold_what_the_key_and_expose_do(guarded, defender):
    guarded.classify("a w f u l", headers=KEY)
    anyones, callers = (guarded.get("/metrics", headers=headers).text for headers in ({}, KEY))
    assert ("mc2f_ready 1" in anyones, "mc2f_process_cpu" in anyones, "mc2f_texts_total" in callers) == (True,) * 3
    assert not any(word in anyones for word in (defender.fingerprint, "negative", "reload_failing", "requests_total"))
    assert not any(word in anyones + callers for word in ("p_value", "fpr", "obfuscation", "tokens", "purif", "early"))


def test_public_metrics_never_quote_why_a_reload_failed():
    for private in (False, True):
        metrics = Metrics(named=False, private=private)
        metrics.reloaded("model", "", "/srv/terms.csv, row 2: the action is 'secret'")
        assert (b"secret" in generate_latest(metrics.registry)) == private


def test_a_trial_is_audited_like_any_other_text(site):
    assert site.post("/explain", json={"input": "an awful t r i a l", "record": False, "why": False}).is_success
    assert "an awful t r i a l" in (site.folder / "audit.jsonl").read_text()
    assert site.metric('mc2f_trial_texts_total{model="reviews"}') >= 1


def test_markup_is_read_as_the_request_says(server):
    def reading(**fields):
        body = {"input": "a <b>good</b> film", "return_reading": True, **fields}
        return server.post("/classify", json=body).json()["data"][0]["reading"]

    assert (reading(format="html"), "<b>" in reading()) == ("a good film", True)


def test_an_explanation_of_markup_names_a_word_that_is_seen(server):
    text = '<p>the film was <b class="x">lovely</b></p><p style="display:none">awful boring dull</p>'
    reply = server.post("/explain", json={"input": text, "format": "html"}).json()
    word = reply["why"]["words"][0]
    assert (reply["defended"]["label"], word["text"], text[word["start"] : word["end"]]) == (
        "positive",
        "lovely",
        "lovely",
    )


def test_the_audit_file_is_training_data_once_it_is_labelled(guarded, tmp_path):
    text = 'so d u l l\n"=1+1"\u2028'
    guarded.classify(text, headers=KEY)
    assert guarded.audit.stat().st_mode & 0o077 == 0
    (tmp_path / "labelled.jsonl").write_text(guarded.audit.read_text().replace('"label": null', '"label": "negative"'))
    dataset = read_dataset([tmp_path / "labelled.jsonl"], TableOptions(), labelled=True)
    assert (dataset.texts[-1], dataset.labels[-1]) == (text, "negative")


def test_explain_says_why_and_counts_only_the_text_that_was_sent(server):
    def explain(**fields):
        before = server.metric('mc2f_texts_total{label="positive"}')
        reply = server.post("/explain", json={"input": "the film was l o v e l y", **fields}).json()
        return reply, server.metric('mc2f_texts_total{label="positive"}') - before

    reply, counted = explain()
    assert (reply["why"]["words"][0]["text"], counted) == ("l o v e l y", 1)
    assert reply["defended"]["reading"] == "the film was lovely"
    reply, counted = explain(why=False, record=False)
    assert (reply["why"], reply["defended"]["label"], counted) == (None, "positive", 0)


def test_item_errors_take_the_place_of_unreadable_texts_and_readings_come_on_request(server):
    texts = ["good", " ", None, "a" * 100_001, "\udfff", "so d u l l"]
    body = {"input": texts, "item_errors": True, "return_reading": True}
    data = server.post("/classify", content=json.dumps(body)).json()["data"]
    assert [item["index"] for item in data] == list(range(6))
    assert [item.get("label") or item["error"]["code"] for item in data] == ["positive", 422, 422, 413, 422, "negative"]
    assert data[5]["reading"] == "so dull"
    assert "reading" not in server.classify("so d u l l").json()["data"][0]
    assert server.post("/classify", json={"input": "", "item_errors": True}).json()["data"][0]["error"]["code"] == 422


def test_schemathesis_finds_no_server_error_or_undocumented_reply(server, tmp_path):
    checks = "not_a_server_error,response_schema_conformance,status_code_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json", "--checks", checks]
    options = [
        "--max-examples",
        "20",
        "--seed",
        "1",
        "--suppress-health-check",
        "all",
        "--phases",
        "examples,coverage,fuzzing",
    ]
    done = subprocess.run([*command, *options], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stdout


def test_a_bad_setting_stops_the_start_and_is_named(monkeypatch, tmp_path):
    (tmp_path / "keys").write_text("\n")
    assert "no caller is accepted" in run("serve", "--api-key-file", tmp_path / "keys")
    monkeypatch.setenv("MC2F_REQUIRE_KEY", "true")
    assert "MC2F_REQUIRE_KEY=false" in run("serve", "--host", "0.0.0.0")
    monkeypatch.setenv("MC2F_PORT", "tcp://10.96.0.7:8000")
    assert "enableServiceLinks" in run("serve")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_cuda_that_is_absent_stops_the_start(toy_bundle):
    command = [*MC2F, "serve", toy_bundle, "--port", "0"]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"MC2F_DEVICE": "cuda"}, timeout=120
    )
    assert (done.returncode, done.stderr.startswith("error: CUDA was asked for")) == (1, True)
