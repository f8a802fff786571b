from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from random import Random

import pytest

from mc2f.models.verdict import Verdict
from mc2f.server.inference.screen_check import ScreenCheck
from tests import toy
from tests.running import FAULTY, serving, until

PASSED = Verdict(None, (0.0,), False, 1, None)
CAUGHT = replace(PASSED, label="spam", labels=("spam",))


def catches_until_stopped(check, lost_share, random, most):
    """With every early verdict in the sample."""
    for catches in range(most):
        check.compare(PASSED, CAUGHT) if random.random() < lost_share else check.served([CAUGHT, PASSED])
        if check.stopped:
            return catches
    return None


@pytest.mark.parametrize("seed", range(3))
def test_a_screen_within_its_bound_goes_on_and_no_good_past_hides_a_failure(seed):
    check, random = ScreenCheck(0.01, ["spam"], 1.0), Random(seed)
    assert catches_until_stopped(check, 0.007, random, 20_000) is None
    assert catches_until_stopped(check, 0.1, random, 200) is not None


def test_only_a_lost_harmful_label_is_a_miss():
    check, other = ScreenCheck(0.01, ["spam"], 1.0), replace(PASSED, labels=("question",))
    assert [check.compare(PASSED, full) for full in (PASSED, other, CAUGHT)] == [False, False, True]
    assert not check.compare(CAUGHT, CAUGHT)


@pytest.mark.slow
def test_a_server_checks_its_screen_and_stops_one_that_misses(screened_bundle, tmp_path):
    texts = [text for text, _ in toy.comments(150, seed=5)]
    options = "--screen-check-share=1", "--verdict-cache-bytes=10000000"

    def depths(texts, **fields):
        return {item["depth"] for item in server.post("/classify", json={"input": texts, **fields}).json()["data"]}

    with serving(screened_bundle, *options, command=FAULTY, env={"FAULTS": str(tmp_path)}) as server:
        assert (depths(texts) - {1}, depths(texts, full_depth=True)) == ({0, 2}, {2})
        early = server.metric("mc2f_early_texts_total")
        until(lambda: server.metric('mc2f_screen_checks_total{result="agreed"}') >= early - 2 > 20)
        assert (server.metric("mc2f_screen_stopped"), server.get("/info").json()["screen"]) == (0, "in use")

        (tmp_path / "blind-screen").touch()
        missed = [f"{text} awful" for text in texts[:40]]
        assert 0 in depths(missed)
        until(lambda: server.metric("mc2f_screen_stopped"))
        assert (depths(missed + texts), server.get("/info").json()["screen"]) == ({2}, "stopped")
        assert {item["action"] for item in server.classify(missed[:5]).json()["data"]} == {"block"}


@pytest.mark.slow
def test_a_server_also_checks_texts_whose_view_as_sent_may_be_spared(screened_bundle):
    with serving(screened_bundle, "--screen-check-share=1") as server:
        items = server.classify(["a bad film", "a good m\u043evie", "a lovely m\u043evie"]).json()["data"]
        assert [item["depth"] for item in items] == [2, 2, 2]
        until(lambda: server.metric('mc2f_screen_checks_total{result="agreed"}') == 2)


@pytest.mark.slow
def test_a_text_that_needs_no_encoder_does_not_wait_for_one_that_does(screened_bundle, tmp_path):
    texts = [text for text, _ in toy.comments(60, seed=5)]
    with (
        serving(screened_bundle, "--screen-check-share=0", command=FAULTY, env={"FAULTS": str(tmp_path)}) as server,
        ThreadPoolExecutor(16) as callers,
    ):
        items = server.classify(texts).json()["data"]
        plain = {text: item["probs"] for text, item in zip(texts, items, strict=True) if item["depth"] == 0}
        (tmp_path / "hold").touch()
        held = [callers.submit(server.classify, [f"a {word} film"]) for word in ("bad", "awful")]
        until((tmp_path / "hold-reached").exists)
        replies = [reply.json()["data"][0]["probs"] for reply in callers.map(server.classify, plain)]
        assert not any(each.done() for each in held)
        (tmp_path / "hold").unlink()
        assert len(replies) > 20
        assert replies == [pytest.approx(probs, abs=1e-4) for probs in plain.values()]
        assert {each.result().json()["data"][0]["action"] for each in held} == {"block"}
