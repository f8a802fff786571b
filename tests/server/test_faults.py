"""A real server whose encoder can be held, slowed, poisoned or killed; see tests/faulty.py."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import httpx
import pytest

from tests.running import ANALYZE, FAULTY, serving, until

pytestmark = pytest.mark.slow

LONG = "the good film " * 100


@contextmanager
def faulty_server(bundle, folder, *options, **more):
    with serving(bundle, *options, command=FAULTY, env={"FAULTS": str(folder)}, **more) as server:
        server.faults = folder
        yield server


@pytest.fixture(scope="module")
def faulty(toy_bundle, tmp_path_factory):
    options = "--queue-tokens=2000", "--max-connections=40", "--max-reading-seconds=0.3"
    with faulty_server(toy_bundle, tmp_path_factory.mktemp("faults"), *options) as server:
        yield server


@contextmanager
def held(server):
    """Keep both worker threads in a batch. Yields a function that sends a request and waits until it is queued."""
    hold = server.faults / "hold"

    def queue(texts):
        before = server.metric("mc2f_queue_tokens")
        future = pool.submit(server.classify, texts)
        until(lambda: future.done() or server.metric("mc2f_queue_tokens") > before)
        return future

    with ThreadPoolExecutor(16) as pool:
        for mark in server.faults.glob("hold-thread-*"):
            mark.unlink()
        hold.touch()
        try:
            for threads in (1, 2):
                pool.submit(server.classify, "good")
                until(lambda threads=threads: len(list(server.faults.glob("hold-thread-*"))) == threads)
            yield queue
        finally:
            hold.unlink()


def googles_status(server, text="good"):
    body = {"comment": {"text": text}, "requestedAttributes": {"NEGATIVE": {}}}
    error = server.post(ANALYZE, json=body).json()["error"]
    return error["code"], error["status"]


@pytest.mark.parametrize("poison", ["poison", "crash"], ids=["nan", "exception"])
def test_a_bad_row_fails_its_own_request_and_no_other(faulty, poison):
    failures = faulty.metric("mc2f_inference_failures_total")
    with held(faulty) as queue:
        futures = [queue(texts) for texts in ("good", ["bad", f"good {poison}"], "bad")]
    first, failed, last = (future.result() for future in futures)
    assert (first.json()["data"][0]["label"], failed.status_code, last.json()["data"][0]["label"]) == (
        "positive",
        500,
        "negative",
    )
    assert faulty.metric("mc2f_inference_failures_total") == failures + 1
    assert not any("crash" in str({**event, "trace": ""}) for event in faulty.events())


def test_callers_share_a_batch(faulty):
    with held(faulty) as queue:
        batches = faulty.metric("mc2f_batch_rows_count")
        futures = [queue("good") for _ in range(8)]
    assert all(future.result().is_success for future in futures)
    assert faulty.metric("mc2f_batch_rows_count") == batches + 3


def test_a_full_queue_refuses_work_while_the_worker_is_still_busy(faulty):
    with held(faulty) as queue:
        futures = [queue(LONG) for _ in range(7)]
        refused = futures[-1].result()
        assert (refused.status_code, int(refused.headers["retry-after"]) >= 1) == (429, True)
        assert faulty.get("/health/live").is_success
        assert faulty.metric("mc2f_queue_tokens") <= 2000
    assert {future.result().status_code for future in futures} == {200, 429}


def test_waiting_requests_leave_connections_for_probes(faulty):
    request = b'POST /classify HTTP/1.1\r\nHost: x\r\nContent-Length: 17\r\n\r\n{"input": "good"}'
    with ExitStack() as stack:

        def send():
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", faulty.port), timeout=60))
            connection.sendall(request)
            return connection

        with held(faulty):
            waiting = [send() for _ in range(34)]  # with the two that are held, 90% of the connections
            until(lambda: faulty.metric("mc2f_queue_tokens") == 34 * 3)
            assert {send().recv(12) for _ in range(20)} == {b"HTTP/1.1 429"}
            assert googles_status(faulty) == (429, "RESOURCE_EXHAUSTED")
            assert httpx.get(f"{faulty.url}/health/live", trust_env=False).is_success
        assert {connection.recv(12) for connection in waiting} == {b"HTTP/1.1 200"}


def test_a_request_larger_than_the_queue_gets_in_and_holds_no_small_one_up(faulty):
    (faulty.faults / "slow").touch()
    with held(faulty) as queue:
        large, small = queue("the good film " * 4000), queue("bad")
    (faulty.faults / "slow").unlink()
    assert (large.result().status_code, small.result().status_code) == (200, 200)
    ids = [reply.result().headers["x-request-id"] for reply in (small, large)]
    assert [event["request_id"] for event in faulty.events() if event.get("request_id") in ids] == ids


def test_work_is_dropped_when_its_caller_has_gone(faulty):
    with held(faulty):
        tokens = faulty.metric("mc2f_encoded_tokens_total")
        with pytest.raises(httpx.ReadTimeout):
            faulty.classify(LONG, timeout=0.5)
        until(lambda: faulty.metric('mc2f_requests_total{route="/classify",status="499"}'))
    faulty.classify("bad")
    assert faulty.metric("mc2f_encoded_tokens_total") == tokens + 9  # the two that were held, and the last


@pytest.mark.parametrize("text", ["good", "good " * 2000], ids=["short", "long"])
def test_probes_answer_while_the_reader_is_busy(faulty, text):
    hold, reached = faulty.faults / "hold-reading", faulty.faults / "hold-reading-reached"
    reached.unlink(missing_ok=True)
    with ThreadPoolExecutor() as pool:
        hold.touch()
        try:
            reply = pool.submit(faulty.classify, text)
            until(reached.exists)
            assert faulty.get("/health/live", timeout=20).is_success
        finally:
            hold.unlink()
    assert reply.result().is_success


def test_reading_stops_when_its_caller_has_gone(faulty):
    left = 'mc2f_requests_total{route="/classify",status="499"}'
    before, hold = faulty.metric(left), faulty.faults / "hold-reading"
    hold.touch()
    try:
        with pytest.raises(httpx.ReadTimeout):
            faulty.classify(["good", "window"], timeout=1)
        until(lambda: faulty.metric(left) > before)
    finally:
        hold.unlink()
    assert faulty.classify("good").is_success  # the same thread reads it, after the other request
    assert not (faulty.faults / "window-read").exists()
    faulty.classify("window")
    assert (faulty.faults / "window-read").exists()


def test_reading_is_bounded_for_a_request(faulty):
    texts = ["good", *["laborious"] * 200]
    refused = faulty.classify(texts)
    assert (refused.status_code, "text 3: the texts before it took over 0.3 seconds" in refused.text) == (413, True)
    items = faulty.post("/classify", json={"input": texts[:5], "item_errors": True}).json()["data"]
    assert ["error" in item for item in items] == [False, False, False, True, True]


def test_sigterm_fails_readiness_finishes_what_is_pending_and_exits_cleanly(toy_bundle, tmp_path):
    with faulty_server(toy_bundle, tmp_path) as server:
        (tmp_path / "hold-undefended").touch()
        explained = ThreadPoolExecutor().submit(server.post, "/explain", json={"input": "good " * 2000})
        until((tmp_path / "hold-undefended-reached").exists)
        with held(server) as queue:
            futures = [queue(LONG) for _ in range(3)]
            server.process.terminate()
            until(lambda: server.get("/health/ready").status_code == 503)
            until(lambda: server.get("/info").status_code == 503)
            assert server.get("/health/live").is_success
        assert [future.result().status_code for future in futures] == [200] * 3
        time.sleep(1)  # a server that did not count the second pass of /explain would stop listening meanwhile
        assert httpx.get(f"{server.url}/health/live", trust_env=False).is_success
        (tmp_path / "hold-undefended").unlink()
        assert explained.result().json()["undefended"]["label"] == "positive"
        assert server.process.wait(30) == 0


def test_from_loading_past_a_deadline_to_a_dead_worker(toy_bundle, tmp_path):
    (tmp_path / "hold-loading").touch()
    with faulty_server(toy_bundle, tmp_path, "--deadline-seconds", 2, wait_for="/health/live") as server:
        assert (server.get("/health/ready").status_code, server.classify("good").status_code) == (503, 503)
        assert googles_status(server) == (503, "UNAVAILABLE")
        (tmp_path / "hold-loading").unlink()
        until(lambda: server.get("/health/ready").is_success)
        with held(server):
            assert server.classify("bad").status_code == 504
            assert googles_status(server) == (504, "DEADLINE_EXCEEDED")
        assert googles_status(server, "crash") == (500, "INTERNAL")
        assert server.classify("fatal").status_code == 503
        until(lambda: server.get("/health/live").status_code == 503)
        assert server.get("/health/ready").status_code == 503


def test_a_request_that_is_being_read_when_the_worker_dies_is_refused_at_once(toy_bundle, tmp_path):
    with faulty_server(toy_bundle, tmp_path) as server, ThreadPoolExecutor() as pool:
        (tmp_path / "hold").touch()
        fatal = pool.submit(server.classify, "fatal")
        until((tmp_path / "hold-reached").exists)
        (tmp_path / "hold-reading").touch()
        late = pool.submit(server.classify, "good")
        until((tmp_path / "hold-reading-reached").exists)
        (tmp_path / "hold").unlink()
        assert fatal.result().status_code == 503
        (tmp_path / "hold-reading").unlink()
        assert late.result().status_code == 503


def test_a_server_that_loses_its_gpu_exits_so_that_it_is_restarted(toy_bundle, tmp_path, capfd):
    with faulty_server(toy_bundle, tmp_path) as server:
        (tmp_path / "lose-gpu").touch()
        assert server.classify("good").status_code == 500
        assert server.process.wait(60) == 1
    assert "error: the GPU has failed" in capfd.readouterr().err
