import asyncio
import json
import random
import resource

import psutil
import pytest

from mc2f.server.audit import Audit, AuditFile, Decision
from mc2f.server.inference.model import Version
from mc2f.server.metrics import Metrics
from mc2f.server.review.records import read_audit
from tests.running import until


def records(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def run_audit(path, defender, texts, like, sample=0.0, most_bytes=10**7):
    """Record `texts`, each with the verdict of the text `like`, as one run of a server would."""
    audit, (verdict,) = Audit(AuditFile(path, most_bytes), sample, Metrics(named=False)), defender.classify([like])
    asyncio.run(audit.record("id", Version("toy", defender, {}, 1), [Decision(text, None, verdict) for text in texts]))
    audit.close()
    return records(path)


def test_the_files_stay_within_their_size_and_keep_the_newest(defender, tmp_path):
    kept = run_audit(tmp_path / "a.jsonl", defender, [f"text {n}" for n in range(100)], "d u l l", most_bytes=8000)
    assert 4000 < sum(path.stat().st_size for path in tmp_path.iterdir()) <= 8000
    assert kept[-1]["text"] == "text 99"


def test_repeats_are_counted_in_few_records_also_over_a_restart(defender, tmp_path):
    path = tmp_path / "a.jsonl"
    run_audit(path, defender, ["flood"] * 1000 + ["other"], "d u l l")
    kept = run_audit(path, defender, ["flood"] * 5, "d u l l")
    assert [(each["text"], each["count"]) for each in kept] == [
        ("flood", 1),
        ("other", 1),
        ("flood", 1000),
        ("flood", 1005),
    ]
    assert read_audit(path)[0].counts == {"flood": 1005, "other": 1}


@pytest.mark.parametrize("flagged", [True, False])
def test_the_sample_takes_its_share_of_flagged_texts_and_of_others(defender, tmp_path, flagged):
    random.seed(0)
    texts = [f"text {number}" for number in range(2000)]
    kept = run_audit(tmp_path / "a.jsonl", defender if flagged else defender.undefended(), texts, "d u l l", 0.2)
    sampled = sum("sampled" in record["kept"] for record in kept)
    assert (sampled, len(kept)) == (pytest.approx(400, abs=60), 2000 if flagged else sampled)


@pytest.mark.parametrize(
    ("last", "kept"), [(b'{"text": "hal', b""), (b'{"te', b""), (b'{"text": "b"}', b'{"text": "b"}\n'), (b"a", b"a\n")]
)
def test_a_half_record_that_a_kill_left_is_removed_and_nothing_else(tmp_path, last, kept):
    path = tmp_path / "a.jsonl"
    path.write_bytes(b'{"text": "a"}\n' + last)
    AuditFile(path, 10**6).append({"text": "c"})
    assert path.read_bytes() == b'{"text": "a"}\n' + kept + b'{"text": "c"}\n'


@pytest.mark.slow
def test_a_server_records_its_decisions_with_the_callers_ids(site):
    texts, path = ["the summer was h o r r i b l e", "the summer was awful"], site.folder / "audit.jsonl"
    body = {"input": texts, "ids": ["c-1", 2**63], "model": "reviews"}
    reply = site.post("/classify", json=body, headers={"X-Request-ID": "r-1"}).json()
    disguised, protected = records(path)[-2:]
    item = reply["data"][0]
    served = {"served_label": "negative", "served_labels": ["negative"], "probs": item["probs"], "abstained": False}
    found = {name: item["detection"][name] for name in ("flagged", "reasons", "p_value", "spans", "more_spans")}
    model = {"model": reply["model"].partition("@")[2], "model_name": "reviews", "classes": ["negative", "positive"]}
    text = {"text": texts[0], "reading": "the summer was horrible", "label": None, "id": "c-1", "count": 1}
    rest = {"task": "single-label", "kept": ["flagged", "protected"], "request_id": "r-1", "time": disguised["time"]}
    assert disguised == text | served | found | model | rest
    assert ("protected" in protected["kept"], protected["id"], "reading" in protected) == (True, 2**63, False)
    site.classify([texts[1]] * 2)
    until(lambda: [record["count"] for record in records(path) if record["text"] == texts[1]] == [1, 3])


@pytest.mark.slow
def test_a_full_disk_loses_only_what_does_not_fit_and_says_so(site):
    """The disk is a limit on the size of files, which makes a write stop halfway as a full one does."""
    path, process = site.folder / "audit.jsonl", psutil.Process(site.process.pid)
    while path.stat().st_size < site.log.stat().st_size + 10**5:  # the log must still fit
        site.classify([f"bad {path.stat().st_size} {number}" for number in range(256)], "abuse")
    lost, unlimited = site.metric("mc2f_audit_lost_records_total"), process.rlimit(resource.RLIMIT_FSIZE)
    before = len(records(path))
    process.rlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 2000, unlimited[1]))
    try:
        assert site.classify([f"a full disk {number}" for number in range(20)], "abuse").status_code == 200
    finally:
        process.rlimit(resource.RLIMIT_FSIZE, unlimited)
    written = sum(record["text"].startswith("a full disk") for record in records(path)[before:])
    assert 20 > site.metric("mc2f_audit_lost_records_total") - lost >= 20 - written > 0
    assert [event["cause"] for event in site.events() if event["event"] == "audit_failed"] == ["File too large"]
    site.classify("room again", "abuse")
    assert "room again" in [record["text"] for record in records(path)]
