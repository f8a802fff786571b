import json
import pickle
import tracemalloc

import pytest

from mc2f.server.inference.verdicts import Answered, Manner, VerdictCache
from tests.running import serving, until


@pytest.mark.parametrize("text", ["good", "d u l l , g00d and b4d , " * 30, "\U0001f600 good " * 200], ids=len)
def test_the_cache_keeps_the_latest_used_within_the_memory_that_python_really_takes(defender, text):
    stored, cache = pickle.dumps(defender.classify([text])[0]), VerdictCache(500_000)
    tracemalloc.start()
    for number in range(1000):
        cache.keep(b"", Manner(), Answered(f"{number} {text}", pickle.loads(stored), 300, 300))
        cache.find(b"", Manner(), {0: f"0 {text}"})
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 200_000 < held < 550_000
    cache.keep(b"", Manner(), Answered("x" * 500_000, pickle.loads(stored), 1, 1))
    assert list(cache.find(b"", Manner(), {number: f"{number} {text}" for number in (0, 1, 999)})) == [0, 999]


@pytest.fixture(scope="module")
def cached(toy_bundle, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cached")
    (folder / "models.toml").write_text(f'[models.a]\nbundle = "{toy_bundle}"\n')
    options = f"--config={folder}/models.toml", f"--audit-file={folder}/audit.jsonl", "--audit-sample=1"
    with serving(*options, "--api-key=one two", "--max-request-tokens=100", "--verdict-cache-bytes=1000000") as server:
        server.folder, server.headers["X-API-Key"] = folder, "one"
        yield server


def counts(server):
    return [server.metric(f'mc2f_{name}_total{{model="a"}}') for name in ("encoded_tokens", "cached_texts")]


@pytest.mark.slow
def test_a_repeated_text_skips_the_encoder_and_is_still_counted_and_audited(cached):
    first = cached.classify(["d u l l film", "good plot"]).json()
    (tokens, hits), flagged = counts(cached), cached.metric('mc2f_flagged_texts_total{model="a"}')
    again = cached.classify(["d u l l film", "good plot"]).json()
    assert (again["data"], again["usage"], counts(cached)) == (first["data"], first["usage"], [tokens, hits + 2])
    assert cached.metric('mc2f_flagged_texts_total{model="a"}') > flagged
    assert 0 < cached.metric('mc2f_verdict_cache_bytes{model="a"}') < 10_000

    def audited():
        records = map(json.loads, (cached.folder / "audit.jsonl").read_text().splitlines())
        return any((record["text"], record["count"]) == ("d u l l film", 2) for record in records)

    until(audited)


@pytest.mark.slow
def test_a_verdict_is_kept_for_one_key_one_format_and_one_depth(cached):
    def is_a_hit(key, **fields):
        _, before = counts(cached)
        assert cached.post("/classify", json={"input": "<b>fine</b>", **fields}, headers={"X-API-Key": key}).is_success
        return counts(cached)[1] > before

    assert [is_a_hit("one"), is_a_hit("one"), is_a_hit("one", format="text")] == [False, True, True]
    assert [is_a_hit("two"), is_a_hit("one", format="html"), is_a_hit("one", full_depth=True)] == [False] * 3


@pytest.mark.slow
def test_a_config_of_one_model_answers_to_no_other_name(cached):
    assert [cached.classify("good", name).status_code for name in ("a", "a@1234", None, "b")] == [200, 200, 200, 404]


@pytest.mark.slow
def test_cached_new_and_unreadable_texts_keep_their_places(cached):
    cached.classify("a bad film")
    body = {"input": [" ", "a good film", "a bad film", "", "a great film"], "item_errors": True}
    items = cached.post("/classify", json=body).json()["data"]
    assert [item.get("label") for item in items] == [None, "positive", "negative", None, "positive"]
    assert "text 2" in cached.classify(["a bad film", "a good film", " "]).text


@pytest.mark.slow
def test_cached_texts_count_toward_the_limit_of_tokens(cached):
    known, new = "good " * 60, "bad " * 60
    statuses = [cached.classify(texts).status_code for texts in ([known], [known, known], [new, known], [new])]
    assert statuses == [200, 413, 413, 200]


@pytest.mark.slow
def test_no_verdict_outlives_its_policy_or_answers_for_the_bare_classifier(cached):
    assert not cached.classify("b a d film").json()["data"][0]["abstained"]
    assert cached.post("/explain", json={"input": "b a d film"}).json()["undefended"]["detection"] is None
    with (cached.folder / "models.toml").open("a") as config:
        config.write('on_flag = "abstain"\n')
    until(lambda: cached.get("/info").json()["on_flag"] == "abstain")
    assert cached.classify("b a d film").json()["data"][0]["abstained"]
