"""What a caller with no key, or a slow one, can do to a real server that may open 1,024 files."""

import gzip
import json
import resource
import socket
import subprocess
from contextlib import ExitStack, suppress
from http.client import HTTPResponse

import psutil
import pytest

from tests.running import MC2F, program, serving, until

pytestmark = pytest.mark.slow

GET = b"GET /health/live HTTP/1.1\r\nHost: x\r\n"
POST = b"POST /classify HTTP/1.1\r\nHost: x\r\nX-API-Key: secret\r\n"
BODY = b'{"input": "good"}'


@pytest.fixture(scope="module")
def server(toy_bundle):
    command = "sh", "-c", 'ulimit -n 1024 && exec "$@"', "sh", *MC2F
    options = "--api-key=secret", "--metrics-port=0", "--deadline-seconds=12"
    with serving(toy_bundle, *options, command=command) as running:
        running.headers["X-API-Key"] = "secret"
        yield running
        assert not [event for event in running.events() if event["level"] == "error"]


@pytest.fixture
def connect(server):
    """Opens a connection that is closed after the test, and sends it some bytes."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 8192), hard))
    with ExitStack() as stack:

        def opened(content=b""):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", server.port), timeout=30))
            with suppress(ConnectionError):
                connection.sendall(content)
            return connection

        yield opened


def reply(connection):
    response = HTTPResponse(connection)
    response.begin()
    return response.status, json.loads(response.read())


def wait_until_closed(connection):
    with suppress(ConnectionError):
        while connection.recv(2**16):
            pass


def dropped(server, cause):
    return server.metric(f'mc2f_dropped_connections_total{{cause="{cause}"}}')


@pytest.mark.parametrize(
    "head",
    [
        GET + (b"X-Filler: " + b"a" * 1000 + b"\r\n") * 20_000,
        GET + b"X-Filler: " + b"a" * 2**26,
        GET + b"a:\r\n" * 1000,
        b"GET /" + b"a" * 2**20,
        POST + b"Transfer-Encoding: chunked\r\n\r\n0\r\nX-Trailer: " + b"a" * 2**20,
    ],
    ids=["20 MB of lines", "one of 64 MB", "many tiny ones", "a long address", "a trailer"],
)
def test_endless_headers_get_431_before_they_end_and_take_no_memory(server, connect, head):
    before = psutil.Process(server.process.pid).memory_info().rss
    status, content = reply(connect(head))
    assert (status, "limit" in content["error"]["message"]) == (431, True)
    assert psutil.Process(server.process.pid).memory_info().rss < before + 10e6


def test_headers_up_to_the_limit_are_read_for_each_request_on_a_connection(connect):
    def head(size):
        return (GET + b"X-Filler: ").ljust(size - 4, b"a") + b"\r\n\r\n"

    connection = connect()
    for size, status in ((2**16, 200), (2**16, 200), (2**16 + 1, 431)):
        connection.sendall(head(size))
        assert reply(connection)[0] == status


def test_a_connection_that_keeps_the_server_waiting_is_closed_and_an_idle_one_is_not(server, connect):
    idle, second, unread = connect(GET + b"\r\n"), connect(GET + b"\r\n"), dropped(server, "unread_reply")
    unauthorised = connect(b"POST /classify HTTP/1.1\r\nHost: x\r\nContent-Length: 1000\r\n\r\n")
    assert [reply(each)[0] for each in (idle, second, unauthorised)] == [200, 200, 401]
    second.sendall(b"GET /he")
    unauthorised.sendall(b"{")
    stalled = connect(POST + b"Content-Length: 1000\r\n\r\n{")
    connect(b"GET /playground/swagger/swagger-ui-bundle.js HTTP/1.1\r\nHost: x\r\n\r\n" * 16)
    for connection in (connect(), connect(GET + b"X-Half: a"), connect(b"\r\n"), second, unauthorised):
        connection.settimeout(15)
        wait_until_closed(connection)
    assert reply(stalled)[0] == 408
    until(lambda: dropped(server, "unread_reply") == unread + 1, 30)
    idle.sendall(GET + b"\r\n")
    assert reply(idle)[0] == 200


@pytest.mark.parametrize("sent", [b"", GET, POST + b"Content-Length: 9\r\n\r\n"], ids=["nothing", "half", "no body"])
def test_connections_have_a_cap_and_probes_still_answer(server, connect, sent):
    cap = server.get("/info").json()["limits"]["connections"]
    for _ in range(1030):
        connect(sent)
    assert reply(connect(GET + b"\r\n"))[0] == 200
    assert reply(connect(POST + b"Content-Length: %d\r\n\r\n%s" % (len(BODY), BODY)))[0] == 200
    assert server.metric("mc2f_connections") <= cap < 1024


def test_a_slow_sender_costs_only_itself(server, connect):
    stalled = [connect(POST + b"Content-Length: %d\r\n\r\n" % 2**21 + b" " * (2**21 - 1)) for _ in range(33)]
    assert reply(stalled[0])[0] == 429  # so their memory is full
    assert server.post("/classify", content=BODY + b" " * 2**20).status_code == 200


@pytest.mark.parametrize("value", [b"[]", b"{}", b'""', b"0"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_body_of_countless_values_is_refused_without_parsing_it(server, value, encoding):
    body = (b'{"a": "\\\\", "b": "\\"", "other": [%s], "input": "good"}' % b",".join([value] * 300_000)).decode()
    response = server.post("/classify", content=body.encode(encoding))
    assert (response.status_code, "JSON values" in response.text) == (413, True)


def test_commas_and_brackets_in_a_string_are_no_values(server):
    assert server.post("/classify", json={"input": "good", "other": '[],"\\' * 200_000}).status_code == 200


@pytest.mark.parametrize(
    "content",
    [
        POST + b"Content-Length: " + b"0" * 5000 + b"17\r\n\r\n" + BODY,
        POST + b"Content-Length: -1\r\n\r\n",
        POST + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n",
        POST + b"Expect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
        b"\x16\x03\x01\x02\x00\x01",
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
        b"CONNECT 127.0.0.1:1 HTTP/1.1\r\n\r\n",
        (GET + b"\r\n") * 100,
    ],
    ids=[
        "5,000 zeros",
        "a negative length",
        "a bad chunk",
        "the same, unasked",
        "TLS",
        "HTTP/2",
        "CONNECT",
        "100 pipelined",
    ],
)
def test_what_is_not_sound_http_gets_400_in_json(connect, content):
    status, error = reply(connect(content))
    assert status == error["error"]["code"] == 400


def test_an_offer_to_upgrade_is_answered_over_http_1(server):
    options = "--http2", "--noproxy", "*", "-H", "X-API-Key: secret", "-w", " %{http_version} %{num_connects}\n"
    url = f"{server.url}/classify"
    lines = subprocess.check_output([program("curl"), "-s", *options, "-d", BODY, url, url], text=True).splitlines()
    replies = [line.rsplit(" ", 2) for line in lines]
    assert [(json.loads(body)["data"][0]["label"], *rest) for body, *rest in replies] == [
        ("positive", "1.1", "1"),
        ("positive", "1.1", "0"),
    ]


def test_gzip_is_read_within_the_limit_and_another_encoding_is_named(server):
    def post(content, encoding="gzip"):
        return server.post("/classify", content=content, headers={"Content-Encoding": encoding})

    assert post(gzip.compress(BODY)).json()["data"][0]["label"] == "positive"
    assert post(gzip.compress(BODY + b" " * 10**8, 1)).status_code == 413
    for damaged in (BODY, gzip.compress(BODY)[:-3]):
        assert (post(damaged).status_code, "gzip" in post(damaged).text) == (400, True)
    assert (post(BODY, "zstd").status_code, "zstd" in post(BODY, "zstd").text) == (415, True)


def test_probes_take_head_on_both_ports_and_metrics_are_on_their_own_alone(server):
    for url in (server.url, server.metrics_url):
        assert {server.head(url + route).status_code for route in ("/health", "/health/live", "/health/ready")} == {200}
    assert (server.get("/metrics").status_code, server.get(f"{server.metrics_url}/metrics").status_code) == (404, 200)
    assert server.post(f"{server.metrics_url}/classify", content=BODY).status_code == 404
