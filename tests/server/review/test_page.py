import resource
import signal
import threading
from contextlib import suppress

import httpx
import psutil
import pytest
from playwright.sync_api import expect

from tests.audits import labels_in, record, reviewing, write
from tests.pages import assert_legible, requests_of
from tests.running import run, until

pytestmark = pytest.mark.slow

PRIZE = "you have won a free prize, so write to us today"
MARKUP = "\U0001f600 <img src=x onerror=alert(1)> fr\u200bee " + "w" * 200


def press(page, key, status):
    page.keyboard.press(key)
    expect(page.get_by_role("status")).to_have_text(status)


def test_one_key_labels_a_group_and_the_review_resumes_after_a_kill(page, tmp_path):
    span = {"start": 31, "end": 36, "kind": "a_new_kind", "reads_as": "free"}
    copies = [record(f"{PRIZE}{end}", count=5) for end in ("", "!", " ok")]
    audit = write(tmp_path / "audit.jsonl", *copies, record(MARKUP, spans=[span], reading="<b>free</b>", id="<i>"))
    answers, requested = tmp_path / "audit.reviewed.jsonl", requests_of(page)
    with reviewing(audit) as review:
        page.goto(review.address)
        expect(page.locator("#heading")).to_contain_text("3 similar texts")
        press(page, "1", "Saved 3 texts as ham.")
        assert [*labels_in(answers).values()] == ["ham"] * 3
        press(page, "u", "Took the last answer back.")
        assert not answers.exists()
        page.get_by_role("checkbox").nth(2).uncheck()
        press(page, "Enter", "Saved 2 texts as spam.")
        assert_legible(page)
        press(page, "1", "Saved 1 text as ham.")
        assert labels_in(answers) == {PRIZE: "spam", f"{PRIZE}!": "spam", f"{PRIZE} ok": "ham"}
        assert all(url.startswith(str(review.base_url)) for url in requested)
        review.process.kill()
        review.process.wait()
        page.keyboard.press("2")
        expect(page.get_by_role("alert")).to_contain_text("was not saved. Run mc2f review again")

    with reviewing(audit) as review:
        page.goto(review.address)
        expect(page.locator("#count")).to_have_text("3 of 4 texts answered")
        expect(page.get_by_title("a new kind")).to_have_text("fr\u00b7ee")
        expect(page.locator("#members")).to_contain_text("<img src=x")
        assert page.locator("#members :is(img, b, i)").count() == 0
        assert_legible(page)
        press(page, "2", "Saved 1 text as spam.")
        expect(page.locator("#finished")).to_contain_text(str(answers))
        page.keyboard.press("ArrowLeft")
        expect(page.locator("#members")).to_contain_text("Your answer: spam")
        press(page, "1", "Saved 1 text as ham.")
        assert labels_in(answers)[MARKUP] == "ham"
        review.process.send_signal(signal.SIGINT)
        assert review.process.wait() == 0


def test_multi_label_and_one_logit_answers_are_lists(page, tmp_path):
    multi = {"task": "multi-label", "classes": ["rude", "spam", "threat"], "probs": [0, 1, 0], "model_name": "many"}
    one = {"task": "one-logit", "classes": ["spam"], "probs": [0.2], "model_name": "one", "model": "beef"}
    records = [record("first", **multi), record("second", **multi), record("third", None, **one)]
    with reviewing(write(tmp_path / "a.jsonl", *records, record("fourth", None, **one))) as review:
        page.goto(review.address)
        page.get_by_role("button", name="threat").click()
        for key in "21":
            page.keyboard.press(key)
        assert_legible(page)
        press(page, "Enter", "Saved 1 text as threat, rude.")
        press(page, "0", "Saved 1 text as no label.")
        page.get_by_label("Model").select_option(label="one (2 open)")
        expect(page.locator("#members")).to_contain_text("Served: no label")
        press(page, "1", "Saved 1 text as spam.")
        press(page, "Enter", "Saved 1 text as no label.")
    assert labels_in(tmp_path / "a.many.reviewed.jsonl") == {"first": ["rude", "threat"], "second": []}
    assert labels_in(tmp_path / "a.one.reviewed.jsonl") == {"third": ["spam"], "fourth": []}


def answer(review, group, label="ham", **options):
    return review.post("/api/answer", json={"model": 0, "group": group, "labels": [label], "chosen": [0]}, **options)


def test_only_its_own_page_on_this_machine_is_answered(page, tmp_path):
    audit = write(tmp_path / "audit.jsonl", record("private"))
    with reviewing(audit) as review:
        assert {link.laddr.ip for link in psutil.Process(review.process.pid).net_connections()} == {"127.0.0.1"}
        assert "private" in review.get("/api/group").text
        assert review.get("/api/group", headers={"Host": "rebound.example"}).status_code == 400
        for wrong in ("", "Bearer wrong"):
            assert review.get("/api/group", headers={"Authorization": wrong}).status_code == 401
            assert answer(review, 0, headers={"Authorization": wrong}).status_code == 401
        page.goto(str(review.base_url))
        expect(page.get_by_role("alert")).to_contain_text("Open the address that")

        # To the browser, localhost is another site. It is refused even if it has the token.
        page.goto(f"http://localhost:{review.base_url.port}/playground/base.css")
        attempt = """([url, Authorization]) => Promise.allSettled([
          fetch(`${url}api/group`, {headers: {Authorization}}),
          fetch(`${url}api/answer`, {method: "POST", mode: "no-cors", headers: {Authorization},
                                     body: '{"model": 0, "group": 0, "labels": ["ham"], "chosen": [0]}'}),
        ]).then((results) => results.map((result) => result.status))"""
        assert page.evaluate(attempt, [str(review.base_url), review.headers["Authorization"]]) == [
            "rejected",
            "fulfilled",
        ]
        assert review.get("/api/group").json()["models"][0]["answered"] == 0
        assert "another `mc2f review`" in run("review", audit)


def test_a_full_disk_or_a_kill_leaves_a_whole_file(tmp_path):
    audit = write(tmp_path / "audit.jsonl", record("short", count=2), record("long " * 20_000))
    answers = tmp_path / "audit.reviewed.jsonl"
    with reviewing(audit) as review:
        answer(review, 0)
        limits = resource.prlimit(review.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(review.process.pid, resource.RLIMIT_FSIZE, (4096, limits[1]))
        refused = answer(review, 1)
        assert (refused.status_code, "was not saved" in refused.text) == (507, True)
        assert labels_in(answers) == {"short": "ham"}
        assert review.get("/api/group").json()["group"]["index"] == 1
        resource.prlimit(review.process.pid, resource.RLIMIT_FSIZE, limits)
        saved = []

        def keep_answering():
            with suppress(httpx.TransportError):
                while True:
                    saved.append(answer(review, 1).raise_for_status())

        thread = threading.Thread(target=keep_answering)
        thread.start()
        until(lambda: len(saved) > 5)
        review.process.kill()
        thread.join()
    assert len(labels_in(answers)) == 2
