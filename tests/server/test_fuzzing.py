"""Seeded fuzzing. Each test tries a few hundred inputs, and goes on for a third of MC2F_FUZZ_SECONDS if that is set."""

import gzip
import json
import os
import random
import re
import socket
import time
from contextlib import suppress
from itertools import count

import pytest

from mc2f import UserError
from mc2f.models.options import ModelSpec
from mc2f.server.api import protocols, requests
from mc2f.server.config import read_config
from mc2f.server.refusals import Refusal
from tests.server.test_config import EVERYTHING

ROUTES = {route.path: route.kind for route in protocols.ROUTES}
FIELDS = sorted({each.alias or name for kind in ROUTES.values() for name, each in kind.model_fields.items()} | {"text"})
INNER_FIELDS = ["type", "text", "threshold", "safe_labels", "INSULT", "scoreThreshold", "summaryScore", "spanScores"]
TEXTS = ["good", "so d u l l", "", " ", "\ud800", "a\x00b", "\u202eba\u0301d", "abuse", "text", "image_url", "a" * 300]
TEXTS += ["HTML", "en", "<p>a. <b>\U0001f600</p>b. \u200b\n&nbsp;"]
NUMBERS = [None, True, False, 0, -1, 2**64, 10**50, 0.5, float("nan"), float("inf")]
PIECES = [
    *(bytes([byte]) for byte in b"\x00\xff\r\n\t \"'\\[]{}=,:.#%/@~-0"),
    *(b"\r\n", b"\\u0000", b"\\ud800", b"\xef\xbb\xbf", b"9" * 5000, b"[" * 2000, b"1e999", b"%00", b"%ff", b"../"),
]
HEADERS = [
    *(b"Transfer-Encoding: chunked", b"Content-Length: 0", b"Content-Encoding: gzip", b"Expect: 100-continue"),
    *(b"Connection: close", b"Connection: upgrade\r\nUpgrade: h2c", b"Connection: upgrade\r\nUpgrade: websocket"),
    *(b"X-Request-ID: \xff", b"Range: bytes=5-1,-0", b"If-Modified-Since: x", b"X-Forwarded-For: \xff,", b"Host: ["),
]
PAGES = ["/", "/docs", "/info?model=abuse", "/v1/models/abuse", "/playground/script.js", "/playground", "/health/", "*"]
PAGES += ["/docs/", "/$discovery/rest?version=v1alpha1&key=%ff"]


def generators(least):
    """A generator for each input, seeded with the number that a failure prints."""
    end = time.monotonic() + float(os.environ.get("MC2F_FUZZ_SECONDS", 0)) / 3
    for seed in count():
        if seed >= least and time.monotonic() >= end:
            return print(f"{seed} inputs")
        rng = random.Random(seed)
        rng.number = seed
        yield rng


def mutated(rng, content):
    content = bytearray(content)
    for _ in range(rng.choice([0, 0, 1, 1, 2, 5])):
        at, other = rng.randrange(len(content) + 1), rng.randrange(len(content) + 1)
        content[at : at + rng.choice([0, 0, 1, 9])] = rng.choice([*PIECES, b"", content[other : other + 20]])
    return bytes(content)


def value(rng, depth=0):
    kind = rng.randrange(5 if depth < 3 else 3)
    if kind == 3:
        return [value(rng, depth + 1) for _ in range(rng.randrange(3))]
    if kind == 4:
        return {rng.choice(INNER_FIELDS): value(rng, depth + 1) for _ in range(3)}
    return rng.choice(TEXTS if kind else NUMBERS)


def body(rng):
    content = {"input": rng.choice(TEXTS), "inputs": rng.choice(TEXTS), "item_errors": rng.random() < 0.5, "why": False}
    content |= {
        "contents": rng.sample(TEXTS, 2),
        "comment": {"text": rng.choice(TEXTS), "type": rng.choice(["HTML", None])},
    }
    content |= {"requestedAttributes": {"INSULT": {}}, "attributeScores": {"INSULT": {"summaryScore": {}}}}
    content |= {"spanAnnotations": True}
    content |= {rng.choice(FIELDS): value(rng) for _ in range(rng.randrange(3))}
    return mutated(rng, json.dumps(content).encode(rng.choice(["utf-8"] * 9 + ["utf-16"])))


def request(rng):
    headers = [b"Host: x", b"X-API-Key: secret", *rng.sample(HEADERS, rng.choice([0, 0, 1, 2]))]
    line, content = f"{rng.choice(['GET', 'HEAD', 'OPTIONS'])} {rng.choice(PAGES)}", b""
    if rng.random() < 0.7:
        line, content = f"POST {rng.choice(list(ROUTES))}{rng.choice(['', '', '?key=secret'])}", body(rng)
        content = mutated(rng, gzip.compress(content, mtime=0)) if HEADERS[2] in headers else content
        if HEADERS[0] in headers:
            content = b"%x\r\n%s\r\n0\r\n\r\n" % (len(content), content)
        else:
            headers.append(b"Content-Length: %d" % len(content))
    head = b"\r\n".join([f"{line} HTTP/1.1".encode(), *headers, b"", b""])
    return (mutated(rng, head) if rng.random() < 0.5 else head) + content


def test_a_body_is_parsed_or_refused():
    parsed = 0
    for rng in generators(2000):
        content = body(rng)
        try:
            texts = requests.parse(rng.choice(list(ROUTES.values())), content, 256).texts
        except Refusal as refusal:
            refusal.response(rng.choice(list(ROUTES)))
        else:
            parsed += 1
            assert {type(text) for text in texts} == {str}, (rng.number, content)
    assert parsed > 100


def test_a_config_file_is_read_or_refused_in_one_line(tmp_path):
    path, read = tmp_path / "models.toml", 0
    for rng in generators(500):
        lines = EVERYTHING.splitlines()
        lines[rng.randrange(len(lines))] = (
            rng.choice(lines).partition("=")[0] + "=" + rng.choice(lines).partition("=")[2]
        )
        path.write_bytes(mutated(rng, rng.choice([EVERYTHING, "\n".join(lines)]).encode()))
        message = ""
        try:
            read += bool(read_config(path, ModelSpec()))
        except UserError as error:
            message = str(error)
        assert "\n" not in message, rng.number
    assert read > 50


@pytest.mark.slow
def test_no_bytes_make_a_real_server_fail_or_hang(site):
    seen, statuses = len(site.events()), set()
    for rng in generators(500):
        content, received = b"".join(request(rng) for _ in range(rng.choice([1, 1, 1, 3]))), b""
        with socket.create_connection(("127.0.0.1", site.port), timeout=30) as connection, suppress(OSError):
            cut = rng.randrange(len(content))
            connection.sendall(content[:cut])
            connection.sendall(content[cut:])
            connection.settimeout(0.1)  # the request may be unfinished, and then nothing comes
            with suppress(TimeoutError):
                received = connection.recv(2**16)
        statuses |= set(re.findall(rb"^HTTP/1.1 (\d+)", received))
        assert not any(status.startswith(b"5") for status in statuses), (rng.number, content)
    assert site.classify("good").is_success
    failures = [event for event in site.events()[seen:] if event["level"] == "error" or event.get("status", 0) >= 500]
    assert not failures, json.dumps(failures[:6], indent=1)
    assert statuses >= {b"200", b"400", b"422"}
