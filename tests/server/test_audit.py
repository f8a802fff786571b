import asyncio
import os
import random
import resource
import stat
import statistics
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import psutil
import pytest

from mc2f.common.errors import UserError
from mc2f.models.options import ModelSpec
from mc2f.models.verdict import Action, Detection, Enforced, Verdict
from mc2f.server.audit import Decision, open_audit
from mc2f.server.metrics import Metrics
from mc2f.server.review.session import Review
from mc2f.server.review.worklist import Choice, OutdatedError
from mc2f.server.settings import Settings
from mc2f.tables.audit import read_model
from tests import toy
from tests.audits import labels_in, record, write
from tests.audits import lines as records
from tests.running import run, until

PLAIN = Verdict("positive", (0.1, 0.9), False, 1, Detection(False, (), None, None, None), ("positive",))
FLAGGED = replace(PLAIN, detection=Detection(True, ("obfuscation",), None, None, None))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "audit.jsonl"


@pytest.fixture
def auditing(defender, path):
    """One run of a server's audit. It yields a function that records some texts as one request."""
    version = SimpleNamespace(name="toy", spec=ModelSpec(), defender=defender)
    random.seed(0)

    @contextmanager
    def opened(sample_size=0, **settings):
        settings = {f"audit_{name}": value for name, value in {"file": path, **settings}.items()}
        audit = open_audit(Settings(audit_sample_size=sample_size, **settings), Metrics(named=False))

        def send(texts, verdict=FLAGGED, caller="", id=None, **fields):
            decisions = [Decision(text, id, verdict, **fields) for text in texts]
            asyncio.run(audit.record("id", version, decisions, caller))

        def suggest(text, scores):
            return asyncio.run(audit.suggest("id", version, Decision(text, None, FLAGGED), scores, ""))

        send.flush, send.suggest = audit.flush, suggest
        try:
            yield send
        finally:
            audit.close()

    return opened


def numbered(word, count, start=0, filler=""):
    return [f"{word} {number}{filler}" for number in range(start, start + count)]


def kept(path, word):
    return [each["text"] for each in records(path) if each["text"].startswith(word)]


def test_the_file_stays_within_its_size_and_keeps_the_newest(auditing, path):
    with auditing(bytes=8000) as send:
        send(numbered("text", 100))
    assert 5000 < path.stat().st_size <= 8000
    assert kept(path, "text") == numbered("text", 100)[-len(records(path)) :]


def test_repeats_are_counted_in_few_records_also_over_a_restart(auditing, path):
    for texts in (["flood"] * 1000 + ["other"], ["flood"] * 5):
        with auditing() as send:
            send(texts)
    counts = [(each["text"], each["count"]) for each in records(path)]
    assert counts == [("flood", 1), ("other", 1), ("flood", 1000), ("flood", 1005)]
    assert read_model(path, None).counts == {"flood": 1005, "other": 1}


@pytest.mark.parametrize("length", [1000, 5000, 30_000])
def test_a_flood_of_long_texts_leaves_the_sample_and_the_other_records(auditing, path, length):
    with auditing(sample_size=1000, bytes=2**20) as send:
        send(numbered("ordinary", 200), PLAIN)
        send(numbered("flagged", 200))
        send(numbered("flood", 2 * 10**6 // 6 // length * 3, filler="\x7f" * length))
    assert path.stat().st_size <= 2**20
    assert (len(kept(path, "ordinary")), len(kept(path, "flagged"))) == (200, 200)
    assert kept(path, "flood")


@pytest.mark.parametrize("source", [{"caller": "other key"}, {"author": "troll"}, {"wave": "w1"}])
def test_a_flood_from_one_caller_author_or_wave_displaces_its_own_records(auditing, path, source):
    with auditing(bytes=300_000) as send:
        send(numbered("earlier", 120))
        send(numbered("flood", 1500), **source)
    assert len(kept(path, "earlier")) == 120
    assert kept(path, "flood")[-100:] == numbered("flood", 100, 1400)


def test_a_flood_of_flagged_texts_takes_only_its_share_of_the_sample(auditing, path):
    with auditing(sample_size=200, bytes=500_000) as send:
        send(numbered("ordinary", 1500), PLAIN)
        send(numbered("flood", 1500))
    sample = [each.text for each in read_model(path, None).sample]
    assert len(sample) == 200
    assert sum(text.startswith("ordinary") for text in sample) == pytest.approx(100, abs=22)


def test_the_sample_holds_every_text_until_it_is_full_and_then_stays_uniform_over_restarts(auditing, path):
    with auditing(sample_size=200) as send:
        send(numbered("text", 200), PLAIN)
        send(["a trial"], PLAIN, trial=True)
    assert kept(path, "") == numbered("text", 200)
    for start in range(200, 5000, 600):
        with auditing(sample_size=200) as send:
            send(numbered("text", 600, start), PLAIN)
    numbers = [int(text.split()[1]) for text in kept(path, "text")]
    assert 200 <= len(numbers) <= 220
    assert statistics.quantiles(numbers) == pytest.approx([1250, 2500, 3750], abs=500)


@pytest.mark.parametrize("verdict", [FLAGGED, PLAIN])
def test_a_sample_can_be_a_share_of_all_texts(auditing, path, verdict):
    with auditing(sample=0.2, sample_size=10) as send:
        send(numbered("text", 2000), verdict)
    sampled = len(read_model(path, None).sample)
    assert (sampled, len(records(path))) == (pytest.approx(400, abs=60), 2000 if verdict is FLAGGED else sampled)


def test_the_latest_suggestion_on_each_label_outlasts_repeats_and_compaction(auditing, path):
    with auditing(bytes=20_000) as send:
        for scores in ({"negative": 0}, {"negative": 1}, {"positive": 0}):
            assert send.suggest("disputed", scores)
        assert not send.suggest("too long " * 1000, {"negative": 1})
        for _ in range(40):
            send(["disputed"])
            send.flush()
    model = read_model(path, None)
    assert len(records(path)) < 40
    assert [(each.suggested, each.kept) for each in model.records] == [
        ({"negative": 1, "positive": 0}, ("flagged", "suggested"))
    ]
    assert model.counts == {"disputed": 40}


@pytest.mark.parametrize(
    ("task", "suggested", "labels", "disputed"),
    [
        ("single-label", {"spam": 1}, ("spam",), False),
        ("single-label", {"scam": 0}, ("spam",), False),
        ("single-label", {"scam": 0.8}, ("scam",), True),
        ("single-label", {"spam": 0}, (), True),
        ("single-label", {"spam": 0, "scam": 0}, ("ham",), True),
        ("multi-label", {"scam": 1}, ("spam", "scam"), True),
        ("multi-label", {"spam": 0.2}, (), True),
        ("multi-label", None, ("spam",), False),
    ],
)
def test_a_suggestion_amends_the_served_labels(path, task, suggested, labels, disputed):
    write(path, record("text", "spam", classes=["ham", "spam", "scam"], task=task, suggested=suggested))
    (found,) = read_model(path, None).records
    assert (found.suggested_labels, found.disputed) == (labels, disputed)


def test_each_text_that_enforcing_would_change_is_kept_with_that_verdict(auditing, path):
    observed = replace(PLAIN, action=Action.ALLOW)
    with auditing() as send:
        send(["same"], replace(observed, would_be=Enforced(("positive",), (0.2, 0.8), Action.ALLOW)))
        send(["label"], replace(observed, would_be=Enforced(("negative",), (0.7, 0.3), Action.BLOCK)))
        send(["action"], replace(observed, would_be=Enforced(("positive",), (0.1, 0.9), Action.HOLD)))
    found = [(r.text, r.kept, r.action, r.would_be.labels, r.would_be.action) for r in read_model(path, None).records]
    assert found == [
        ("label", ("disagreed",), "allow", ("negative",), "block"),
        ("action", ("disagreed",), "allow", ("positive",), "hold"),
    ]


@pytest.mark.parametrize(
    ("last", "left"), [(b'{"text": "hal', b""), (b'{"te', b""), (b'{"text": "b"}', b'{"text": "b"}\n'), (b"a", b"a\n")]
)
def test_a_half_record_that_a_kill_left_is_removed_and_nothing_else(auditing, path, last, left):
    path.write_bytes(b'{"text": "a"}\n' + last)
    with auditing():
        assert path.read_bytes() == b'{"text": "a"}\n' + left


def test_an_existing_file_becomes_private_a_link_stays_and_a_second_server_is_refused(auditing, path, tmp_path):
    (tmp_path / "disk").mkdir()
    target, older = write(tmp_path / "disk/real.jsonl", record("old")), write(tmp_path / "audit.1.jsonl", record("old"))
    path.symlink_to(target)
    for file in (target, older):
        file.chmod(0o644)
    with auditing(bytes=8000) as send:
        assert [stat.S_IMODE(file.stat().st_mode) for file in (target, older)] == [0o600] * 2
        send(numbered("text", 50))
        for name in (path, target):
            with pytest.raises(UserError, match="another server"), auditing(file=name):
                pass
    assert (path.readlink(), stat.S_IMODE(target.stat().st_mode)) == (target, 0o600)
    assert kept(target, "text")[-1] == "text 49"


def test_records_expire_but_not_those_of_earlier_releases_nor_labelled_ones(auditing, path):
    with auditing(days=2) as send:
        send(["fresh", "due", "labelled"])
    fresh, due, labelled = records(path)
    lifetime = datetime.fromisoformat(fresh["expires"]) - datetime.fromisoformat(fresh["time"])
    assert lifetime == timedelta(days=2)
    past = {"expires": (datetime.now(UTC) - timedelta(seconds=1)).isoformat(timespec="seconds")}
    released = record("due", model=due["model"], model_name="toy", time="2020-01-01T00:00:00+00:00")
    write(path, released, fresh, due | past, labelled | past | {"label": "negative"})
    with auditing() as send:
        send.flush()
        until(lambda: len(records(path)) == 3)
    assert records(path) == [released, fresh, labelled | past | {"label": "negative"}]


def test_erasing_reaches_every_file_a_running_server_and_an_open_review(auditing, path, tmp_path, capsys):
    older = write(
        tmp_path / "audit.1.jsonl", record("old post", id=17, model_name="toy"), record("kept", model_name="toy")
    )
    answers = write(tmp_path / "audit.reviewed.jsonl", {"text": "old post", "label": "ham", "model_name": "toy"})
    with auditing() as send:
        send(["secret words", "both wrote this"], author=42)
        send(["both wrote this", "a stranger's text"], author="bob")
        send.flush()
        send(["a stranger's text"], author=42)  # this repeat is only in the server's memory
        review = Review(path)
        (worklist,) = review.worklists
        shown = {worklist.shown(index)["members"][0]["text"]: worklist.shown(index) for index in range(5)}

        def answer(text, label):
            with review.changing():
                worklist.answer(Choice(shown[text]["index"], shown[text]["version"], [label], [0]))

        answer("secret words", "negative")
        answer("both wrote this", "negative")
        assert run("erase", path, "--author", 42, "--id", 17) == 0
        assert f"{path}: erased 2 lines" in capsys.readouterr().out
        with pytest.raises(OutdatedError):
            answer("secret words", "positive")
        assert worklist.summary()["texts"] == 3
        send(["later"], author="bob")
    assert [(each["text"], each["author"]) for each in records(path)] == [
        ("a stranger's text", "bob"),
        ("both wrote this", "bob"),
        ("later", "bob"),
    ]
    assert (kept(older, ""), labels_in(answers)) == (["kept"], {"both wrote this": "negative"})
    assert not any(b"secret" in file.read_bytes() for file in tmp_path.iterdir())


def test_an_answer_is_erased_after_its_record_has_gone_and_old_records_go_when_asked(path):
    write(path, record("old", time="2020-01-01T00:00:00+00:00"), record("new", time=datetime.now(UTC).isoformat()))
    answers = [{"text": "expired", "label": "ham", "author": "ann"}, {"text": "old", "label": "ham"}]
    write(path.with_name("audit.mail.reviewed.jsonl"), *answers)
    assert run("erase", path, "--author", "ann", "--older-than", 30) == 0
    assert (kept(path, ""), records(path.with_name("audit.mail.reviewed.jsonl"))) == (["new"], answers[1:])


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change a file that another user owns")
def test_erasing_as_root_leaves_the_file_to_the_servers_user(path):
    os.chown(write(path, record("one", id=1), record("two")), 10001, 10001)
    assert run("erase", path, "--id", 1) == 0
    assert (path.stat().st_uid, kept(path, "")) == (10001, ["two"])


def test_erase_names_what_it_could_not_do(path):
    assert "there is no file" in run("erase", path, "--id", 1)
    assert "give --author" in run("erase", write(path, record("one", id=1)))
    path.write_text(f"{path.read_text()}not a record\n")
    assert "line 1 cannot be read" in run("erase", path, "--id", 1)
    assert path.read_text() == "not a record\n"
    assert "holds no audit record" in run("erase", path, "--id", 1)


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
    rest = {"task": "single-label", "kept": ["flagged", "protected"], "request_id": "r-1"}
    assert disguised.items() >= (text | served | found | model | rest | {"action": "block"}).items()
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


@pytest.mark.slow
def test_a_servers_wave_is_one_group_of_the_review(site):
    pitch = "visit the lovely old house this summer and see the great city scene with a good friend number"
    texts = [f"{pitch} {word}" for word in toy.NEUTRAL]
    for number, text in enumerate(texts):
        body = {"input": text, "authors": [f"waver {number}"], "model": "reviews"}
        site.post("/classify", json=body).raise_for_status()
    (worklist,) = (each for each in Review(site.folder / "audit.jsonl").worklists if each.model.name == "reviews")
    (wave,) = (group for group in worklist.groups if any(member.wave for member in group))
    assert {member.text for member in wave} >= set(texts[20:])
    assert {member.action for member in wave if member.wave} == {"hold"}
