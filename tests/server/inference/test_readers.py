"""A real server with a reader process, on a hub model whose branch moves."""

import shutil
import signal

import httpx
import psutil
import pytest

from mc2f import Defender
from tests import toy
from tests.running import serving, until

pytestmark = pytest.mark.slow

FIRST, NEWER = "1" * 40, "2" * 40
TEXTS = [text for text, _ in toy.reviews(40, seed=3)] + ["so d u l l", "a w0nderful film"]


@pytest.fixture(scope="module")
def hub(toy_classifier, tmp_path_factory):
    cache = tmp_path_factory.mktemp("hub")
    repository = cache / "models--org--toy"
    shutil.copytree(toy_classifier, repository / "snapshots" / FIRST)
    toy.save_model(repository / "snapshots" / NEWER)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(FIRST)
    env = {"HF_HUB_CACHE": str(cache), "HF_HUB_OFFLINE": "1"}
    with serving("--classifier=org/toy", "--runtime=torch", "--readers=1", env=env) as server:
        server.branch = repository / "refs/main"
        yield server


def readers(server):
    children = psutil.Process(server.process.pid).children()
    return [child for child in children if child.status() != "zombie" and "spawn_main" in " ".join(child.cmdline())]


def test_a_process_reads_as_the_server_would_and_its_death_loses_no_request(hub, toy_classifier):
    expected = Defender.from_classifier(toy_classifier, defence=True, runtime="torch").classify(TEXTS)

    def check():
        body = {"input": [*TEXTS, " "], "item_errors": True, "return_reading": True}
        *items, blank = hub.post("/classify", json=body).json()["data"]
        assert [(item["label"], item["reading"]) for item in items] == [(each.label, each.reading) for each in expected]
        assert blank["error"]["code"] == 422

    (reader,) = readers(hub)
    check()
    reader.suspend()
    try:
        assert hub.classify("a short text").is_success
        with pytest.raises(httpx.ReadTimeout):
            hub.classify(TEXTS, timeout=1)
    finally:
        reader.kill()
    check()
    assert any("reader process" in event.get("message", "") for event in hub.events())


def test_a_reload_keeps_the_commit_that_was_first_resolved(hub):
    before = hub.get("/info").json()
    hub.branch.write_text(NEWER)
    hub.process.send_signal(signal.SIGHUP)
    until(lambda: hub.metric('mc2f_reloads_total{result="success"}'))
    after = hub.get("/info").json()
    assert (after["revision"], after["fingerprint"]) == (FIRST, before["fingerprint"])


def test_a_reader_process_ends_with_a_server_that_is_killed(hub):
    (reader,) = until(lambda: len(found := readers(hub)) == 1 and found)
    hub.process.kill()
    until(lambda: not psutil.pid_exists(reader.pid) or reader.status() == "zombie")
