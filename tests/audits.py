"""Audit files for the tests, and a real `mc2f review` process."""

import json
import subprocess
from contextlib import contextmanager

import httpx

from tests.running import MC2F, ROOT, started


def record(text, served="spam", **fields):
    labels = [served] if served else []
    return {
        "text": text,
        "label": None,
        "served_label": served,
        "served_labels": labels,
        "classes": ["ham", "spam"],
        "task": "single-label",
        "probs": [0.1, 0.9],
        "flagged": True,
        "abstained": False,
        "p_value": None,
        "reasons": ["obfuscation"],
        "spans": [],
        "kept": ["flagged"],
        "id": None,
        "count": 1,
        "request_id": "r",
        "time": "2026-01-02T03:04:05+00:00",
        "model": "f00d",
        "model_name": "mail",
        **fields,
    }


def released_record(text, served):
    """As version 0.1 wrote it."""
    found = {"reasons": ["obfuscation"], "p_value": 0.01, "time": "2026-01-02T03:04:05+00:00"}
    return {"text": text, "label": None, "served_label": served, **found, "request_id": "r", "model": "f00d"}


def write(path, *records):
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return path


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def labels_in(path):
    """The label of each text in a file of answers, in which no text may come twice."""
    found = {line["text"]: line["label"] for line in lines(path)}
    assert len(found) == len(lines(path))
    return found


def answer(review, group, labels, chosen=(0,), **options):
    """Answer a group through the page's API, as it stands now."""
    shown = review.get("/api/group", params={"index": group})
    choice = {"group": group, "version": shown.json()["group"]["version"], "labels": labels, "chosen": list(chosen)}
    return review.post("/api/answer", json={"model": 0, "choice": choice}, **options)


@contextmanager
def reviewing(audit, *arguments, **options):
    """A client that holds the token. It has the `process` and the page's `address` too."""
    with started(*MC2F, "review", audit, *arguments, stdout=subprocess.PIPE, text=True, cwd=ROOT, **options) as process:
        address = process.stdout.readline().split()[-1]
        url, token = address.split("#")
        with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, trust_env=False) as client:
            client.process, client.address = process, address
            yield client
