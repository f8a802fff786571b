import resource
import signal
import threading
from contextlib import suppress

import httpx
import psutil
import pytest
from playwright.sync_api import expect

from tests.audits import answer, labels_in, record, reviewing, write
from tests.pages import assert_legible, requests_of
from tests.running import run, until

pytestmark = pytest.mark.slow

PRIZE = "you have won a free prize, so write to us today"
HAM = ["ham"]
MARKUP = "\U0001f600 <img src=x onerror=alert(1)> fr\u200bee " + "w" * 200


def open_page(page, review):
    page.clock.install()
    page.goto(review.address)


def read(page):
    """Let the time pass in which a person reads the text on show."""
    page.clock.fast_forward(2000)


def press(page, key, status):
    read(page)
    page.keyboard.press(key)
    expect(page.get_by_role("status")).to_have_text(status)


def test_one_key_labels_a_group_and_the_review_resumes_after_a_kill(page, tmp_path):
    span = {"start": 31, "end": 36, "kind": "a_new_kind", "reads_as": "free"}
    copies = [record(f"{PRIZE}{end}", count=5) for end in ("", "!", " ok")]
    audit = write(tmp_path / "audit.jsonl", *copies, record(MARKUP, spans=[span], reading="<b>free</b>", id="<i>"))
    answers, requested = tmp_path / "audit.reviewed.jsonl", requests_of(page)
    with reviewing(audit) as review:
        open_page(page, review)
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
        read(page)
        page.keyboard.press("2")
        expect(page.get_by_role("alert")).to_contain_text("was not saved. Run mc2f review again")

    with reviewing(audit) as review:
        open_page(page, review)
        expect(page.locator("#count")).to_have_text("3 of 4 texts answered")
        expect(page.get_by_title("a new kind")).to_have_text("fr\u00b7ee")
        expect(page.locator("#members")).to_contain_text("<img src=x")
        assert page.locator("#members :is(img, b, i)").count() == 0
        assert_legible(page)
        press(page, "2", "Saved 1 text as spam.")
        expect(page.locator("#next")).to_contain_text(str(answers))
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
        open_page(page, review)
        page.get_by_role("button", name="threat").click()
        for key in "21":
            page.keyboard.press(key)
        assert_legible(page)
        press(page, "Enter", "Saved 1 text as threat, rude.")
        page.keyboard.press("0")
        press(page, "Enter", "Saved 1 text as no label.")
        page.get_by_label("Model").select_option(label="one (2 open)")
        expect(page.locator("#members")).to_contain_text("Served: no label")
        press(page, "1", "Saved 1 text as spam.")
        press(page, "Enter", "Saved 1 text as no label.")
    assert labels_in(tmp_path / "a.many.reviewed.jsonl") == {"first": ["rude", "threat"], "second": []}
    assert labels_in(tmp_path / "a.one.reviewed.jsonl") == {"third": ["spam"], "fourth": []}


def test_going_back_over_a_group_keeps_its_answers_and_its_exception(page, tmp_path):
    several = {"task": "multi-label", "model_name": "many", "model": "beef"}
    copies = [record(f"{PRIZE}{end}", **model) for model in ({}, several) for end in ("", "!", " ok")]
    with reviewing(write(tmp_path / "a.jsonl", *copies)) as review:
        open_page(page, review)
        page.get_by_role("checkbox").first.uncheck()
        press(page, "1", "Saved 2 texts as ham.")
        press(page, "Enter", "Saved 1 text as spam.")
        expected = {PRIZE: "spam", f"{PRIZE}!": "ham", f"{PRIZE} ok": "ham"}
        press(page, "ArrowLeft", "")
        press(page, "1", "Saved 2 texts as ham.")
        press(page, "ArrowLeft", "")
        page.keyboard.press("Enter")
        expect(page.locator("#finished")).to_be_visible()
        assert labels_in(tmp_path / "a.mail.reviewed.jsonl") == expected

        page.get_by_label("Model").select_option(label="many (3 open)")
        page.get_by_role("checkbox").first.uncheck()
        page.get_by_role("button", name="none").click()
        press(page, "Enter", "Saved 2 texts as no label.")
        press(page, "Enter", "Saved 1 text as spam.")
        press(page, "ArrowLeft", "")
        press(page, "Enter", "Saved 2 texts as no label.")
        assert labels_in(tmp_path / "a.many.reviewed.jsonl") == {PRIZE: ["spam"], f"{PRIZE}!": [], f"{PRIZE} ok": []}


def test_no_second_press_or_click_answers_a_text_unread(page, tmp_path):
    one = {"task": "one-logit", "classes": ["spam"], "probs": [0.9]}
    audit = write(tmp_path / "a.jsonl", *(record(text, id=2**63 + 1, **one) for text in ("first", "second", "third")))
    answers, unread = tmp_path / "a.reviewed.jsonl", "This is the next text"
    with reviewing(audit) as review:
        open_page(page, review)
        expect(page.locator("#members")).to_contain_text("id 9223372036854775809")
        page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)
        press(page, "0", "Saved 1 text as no label.")
        for wait, key in [(100, "0"), (700, "Enter")]:
            page.clock.fast_forward(wait)
            page.keyboard.press(key)
            expect(page.get_by_role("status")).to_contain_text(unread)
        assert labels_in(answers) == {"first": []}

        def double_click_slowly(name, status):
            """The reply to the first click is on show before the second one comes."""
            read(page)
            page.get_by_role("button", name=name).click()
            expect(page.get_by_role("status")).to_have_text(status)
            read(page)
            page.mouse.down(click_count=2)
            page.mouse.up(click_count=2)
            expect(page.locator("main")).to_have_attribute("aria-busy", "false")

        double_click_slowly("1 spam", "Saved 1 text as spam.")
        assert labels_in(answers) == {"first": [], "second": ["spam"]}
        double_click_slowly("Undo", "Took the last answer back.")
        assert labels_in(answers) == {"first": []}


def test_a_second_tab_neither_overwrites_nor_undoes_the_first_ones_answers(page, tmp_path):
    audit, answers = write(tmp_path / "a.jsonl", record("one"), record("another")), tmp_path / "a.reviewed.jsonl"
    other = page.context.browser.new_page()
    with reviewing(audit) as review:
        for tab in (page, other):
            open_page(tab, review)
            expect(tab.locator("#members")).to_contain_text("one")
        press(page, "1", "Saved 1 text as ham.")
        other.keyboard.press("2")
        expect(other.get_by_role("alert")).to_contain_text("not saved: another tab")
        expect(other.locator("#members")).to_contain_text("Your answer: ham")
        expect(other.locator("#undo")).to_be_disabled()
        assert labels_in(answers) == {"one": "ham"}

        press(other, "2", "Saved 1 text as spam.")  # now that it shows the first answer
        press(page, "1", "Saved 1 text as ham.")
        press(other, "u", "Took the last answer back.")
        assert labels_in(answers) == {"one": "ham", "another": "ham"}
        press(other, "2", "Saved 1 text as spam.")
        press(page, "u", "Took the last answer back.")
        page.keyboard.press("u")
        expect(page.get_by_role("alert")).to_contain_text("nothing was taken back")
        assert labels_in(answers) == {"one": "spam"}


def test_only_its_own_page_on_this_machine_is_answered(page, tmp_path):
    audit = write(tmp_path / "audit.jsonl", record("private"))
    with reviewing(audit) as review:
        assert {link.laddr.ip for link in psutil.Process(review.process.pid).net_connections()} == {"127.0.0.1"}
        assert "private" in review.get("/api/group").text
        assert review.get("/api/group", headers={"Host": "rebound.example"}).status_code == 400
        for wrong in ("", "Bearer wrong"):
            assert review.get("/api/group", headers={"Authorization": wrong}).status_code == 401
            assert answer(review, 0, HAM, headers={"Authorization": wrong}).status_code == 401
        page.goto(str(review.base_url))
        expect(page.get_by_role("alert")).to_contain_text("Open the address that")

        # To the browser, localhost is another site. It is refused even if it has the token.
        page.goto(f"http://localhost:{review.base_url.port}/playground/base.css")
        attempt = """([url, Authorization, body]) => Promise.allSettled([
          fetch(`${url}api/group`, {headers: {Authorization}}),
          fetch(`${url}api/answer`, {method: "POST", mode: "no-cors", headers: {Authorization}, body}),
        ]).then((results) => results.map((result) => result.status))"""
        body = answer(review, 0, HAM, headers={"Authorization": ""}).request.content.decode()
        outcomes = page.evaluate(attempt, [str(review.base_url), review.headers["Authorization"], body])
        assert outcomes == ["rejected", "fulfilled"]
        assert review.get("/api/group").json()["models"][0]["answered"] == 0
        assert "another `mc2f review`" in run("review", audit)


def test_a_full_disk_or_a_kill_leaves_a_whole_file(tmp_path):
    audit = write(tmp_path / "audit.jsonl", record("short", count=2), record("long " * 20_000))
    answers = tmp_path / "audit.reviewed.jsonl"
    with reviewing(audit) as review:
        answer(review, 0, HAM)
        limits = resource.prlimit(review.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(review.process.pid, resource.RLIMIT_FSIZE, (4096, limits[1]))
        refused = answer(review, 1, HAM)
        assert (refused.status_code, "was not saved" in refused.text) == (507, True)
        assert labels_in(answers) == {"short": "ham"}
        assert review.get("/api/group").json()["group"]["index"] == 1
        resource.prlimit(review.process.pid, resource.RLIMIT_FSIZE, limits)
        saved = []

        def keep_answering():
            with suppress(httpx.TransportError):
                while True:
                    saved.append(answer(review, 1, HAM).raise_for_status())

        thread = threading.Thread(target=keep_answering)
        thread.start()
        until(lambda: len(saved) > 5)
        review.process.kill()
        thread.join()
    assert len(labels_in(answers)) == 2
