"""History in real servers, alone and with a real Valkey between them."""

import json
import signal
from contextlib import ExitStack, contextmanager
from itertools import count, cycle

import pytest
from valkey import Valkey

from mc2f import UserError
from mc2f.server.history import ServerHistory
from mc2f.server.metrics import Metrics
from mc2f.server.settings import Settings
from tests.running import free_port, program, serving, started, until

pytestmark = pytest.mark.slow

_NUMBERS = count()


def search(subject):
    """A text that the toy model blocks, and tries at it that it lets pass. Those of two subjects are unlike."""
    text = " ".join(f"{subject}{ending} {{}}" if ending == "a" else f"{subject}{ending}" for ending in "abcde")
    return [text.format("awful bad"), *(text.format(f"{word} good") for word in ("lovely", "great", "superb", "funny"))]


def actions(servers, texts, **options):
    """Each text goes to the next server, under a new name."""
    bodies = ({"input": text, "authors": f"user-{next(_NUMBERS)}"} for text in texts)
    replies = [server.post("/classify", json=body, **options) for server, body in zip(cycle(servers), bodies)]
    return [reply.json()["data"][0]["action"] for reply in replies]


CAUGHT = ["block", "allow", "allow", "hold", "hold"]


def test_one_server_needs_nothing_and_remembers_only_texts_with_authors(site):
    assert [site.classify(text).json()["data"][0]["action"] for text in search("zq")] == ["block"] + ["allow"] * 4
    assert actions([site], search("zq")) == CAUGHT
    results = site.post("/v1/moderations", json={"input": search("xj"), "authors": 7}).json()["results"]
    assert [(each["flagged"], "probing" in each["detection"]["reasons"]) for each in results[1:]] == [(True, True)] * 4
    assert site.metric('mc2f_flags_total{model="reviews",reason="probing"}') == 6


def test_a_wave_is_held_counted_and_audited_as_one_group(site):
    texts = [f"a wonderful lovely offer number {n} for every brilliant reader of this charming site" for n in range(30)]
    before = site.metric(flags := 'mc2f_flags_total{model="reviews",reason="wave"}')
    assert actions([site], texts) == ["allow"] * 7 + ["hold"] * 23
    assert site.metric(flags) - before == 23
    audit = (site.folder / "audit.jsonl").read_text()
    waves = {record["wave"] for record in map(json.loads, audit.splitlines()) if record["text"] in texts[7:]}
    assert (len(waves), None in waves) == (1, False)


@contextmanager
def valkey(port, folder):
    options = "--bind", "127.0.0.1", "--port", port, "--save", "", "--loglevel", "warning"
    with started(program("valkey-server"), *options, cwd=folder) as process:
        yield process


def test_two_servers_catch_a_search_between_them_and_outlive_their_valkey(toy_bundle, tmp_path):
    port = free_port()
    options = toy_bundle, "--protect=negative", "--api-key=one two", f"--history-url=redis://127.0.0.1:{port}"

    def failing():
        return [server.metric("mc2f_history_failing") for server in servers]

    with ExitStack() as stack:
        store = stack.enter_context(valkey(port, tmp_path))
        servers = [stack.enter_context(serving(*options)) for _ in range(2)]
        for server in servers:
            server.headers["X-API-Key"] = "one"
        until(lambda: failing() == [0, 0])
        assert actions(servers, search("zq")) == CAUGHT
        assert actions(servers, search("zq")[-1:], headers={"X-API-Key": "two"}) == ["allow"]
        with Valkey("127.0.0.1", port) as client:
            stored = b"".join(each for _, fields in client.xrange("mc2f:history:1") for each in fields.values())
            assert 0 < client.ttl("mc2f:history:1") <= 3600
        assert (len(stored) > 100, b"awful" in stored, b"user-" in stored) == (True, False, False)

        store.send_signal(signal.SIGSTOP)
        try:
            assert actions(servers[:1], search("xj"), timeout=4) == CAUGHT
            assert servers[0].metric("mc2f_history_unshared_texts_total") >= 5
        finally:
            store.kill()
        until(lambda: failing() == [1, 1])
        assert actions(servers[1:], search("qk")) == CAUGHT
        assert all(server.get("/health/ready").is_success for server in servers)

        stack.enter_context(valkey(port, tmp_path))
        until(lambda: failing() == [0, 0])
        assert actions(servers, search("vw")) == CAUGHT
        assert actions(servers[:1], search("qk")[-1:]) == ["hold"]  # what was sent meanwhile has been passed on
        assert {"history_failed", "history_recovered"} <= {event["event"] for event in servers[0].events()}


def test_a_bad_url_is_named_without_its_password():
    with pytest.raises(UserError, match="--history-url") as error:
        ServerHistory(Settings(history_url="http://:secret@127.0.0.1"), Metrics(named=False))
    assert "secret" not in str(error.value)
