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


LABELS = {"task": "multi-label", "classes": ["rude", "spam", "threat"], "probs": [0, 1, 0]}
WORDS = ["apples", "bridge", "candle", "donkey", "engine", "forest", "guitar", "hammer"]
MODELS = {
    "stories": [
        record("protected", kept=["protected"], reasons=[], action="block"),
        record("sampled", "ham", kept=["sampled"], reasons=[], action="allow"),
        record("held", action="hold", abstained=True),
        record(
            "watched",
            "ham",
            kept=["disagreed"],
            reasons=[],
            action="allow",
            would_be={"labels": ["spam"], "probs": [0, 1], "action": "block"},
        ),
        record("disputed", kept=["suggested"], reasons=[], action="block", suggested={"spam": 0.0}),
    ],
    "long": [record(f"{one} {other}") for one in WORDS for other in WORDS],
    "ticks": [record(f"{PRIZE} {number}", **LABELS) for number in range(1000, 1013)],
    "switches": [record(word, **LABELS) for word in WORDS[:2]],
    "saving": [record(word) for word in WORDS[:3]],
    "focus": [record(word, **LABELS) for word in WORDS[:3]],
}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One review, with a model for each test that uses it."""
    folder = tmp_path_factory.mktemp("review")
    records = [each | {"model": name, "model_name": name} for name, own in MODELS.items() for each in own]
    with reviewing(write(folder / "a.jsonl", *records)) as review:
        review.folder = folder
        yield review


def open_model(page, shared, name):
    """Gives the file of that model's answers."""
    open_page(page, shared)
    with page.expect_response("**/api/group?*"):
        page.get_by_label("Model").select_option(index=list(MODELS).index(name))
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")
    return shared.folder / f"a.{name}.reviewed.jsonl"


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


def test_it_says_in_a_moderators_words_why_each_text_is_there(page, shared):
    answers = open_model(page, shared, "stories")
    for story in [
        "Held for you to decide. The model said spam (90.0%). Some words are disguised.",
        "Blocked as spam (90.0%).",
        "Let through. The model said ham (10.0%). The defence is only watching; it would say spam and block it.",
        "Blocked as spam (90.0%).",
        "Let through. The model said ham (10.0%). It was picked at random, as a spot check.",
    ]:
        expect(page.locator(".story")).to_have_text(story)
        page.keyboard.press("ArrowRight")
    page.get_by_role("button", name="2. disputed").click()
    expect(page.locator(".suggestion")).to_have_text("A moderator says this is not spam.")
    expect(page.locator(".primary")).to_have_text("Enter Agree with the moderator (ham)")
    press(page, "Enter", "Saved 1 text as ham.")
    assert labels_in(answers) == {"disputed": "ham"}


def test_any_group_is_one_step_away(page, shared):
    open_model(page, shared, "long")
    heading = page.locator("#heading")
    page.get_by_role("button", name="21. candle engine").click()
    expect(heading).to_have_text("Group 21 of 64")
    press(page, "1", "Saved 1 text as ham.")
    expect(page.get_by_role("button", name="21. candle engine")).to_contain_text("\u2713 ham")
    page.get_by_role("button", name="Later groups").press("Enter")
    expect(heading).to_have_text("Group 51 of 64")
    expect(page.locator("#entries [aria-current=true]")).to_contain_text("51. guitar candle")
    page.keyboard.press("Home")
    expect(heading).to_have_text("Group 1 of 64")
    page.get_by_label("Go to number").press_sequentially("62\n")
    expect(heading).to_have_text("Group 62 of 64")
    expect(page.locator("#count")).to_have_text("1 of 64 texts answered")
    assert_legible(page)


def test_two_keys_untick_a_text_and_an_undo_brings_the_ticks_back(page, shared):
    answers = open_model(page, shared, "ticks")
    for key in ("ArrowUp", "Space", "ArrowDown", "Space"):
        page.keyboard.press(key)
    press(page, "Enter", "Saved 11 texts as spam.")
    assert list(labels_in(answers)) == [each["text"] for each in MODELS["ticks"][1:-1]]
    press(page, "u", "Took the last answer back.")
    expect(page.locator("#members input:checked")).to_have_count(11)


@pytest.mark.parametrize("width", [320, 1280])
def test_no_button_moves(page, shared, width):
    page.set_viewport_size({"width": width, "height": 700})
    open_model(page, shared, "switches")

    def places():
        return [button.bounding_box() for button in page.locator("#controls button").all()]

    before = places()
    for key in "1323":
        page.keyboard.press(key)
        assert places() == before
    press(page, "Enter", "Saved 1 text as rude.")
    assert places() == before
    press(page, "u", "Took the last answer back.")


def test_a_key_during_a_save_follows_it_or_is_refused_aloud(page, shared):
    answers = open_model(page, shared, "saving")

    def during_a_save(first, *keys):
        held = []
        page.route("**/api/answer", lambda route: held.append(route), times=1)
        read(page)
        with page.expect_request("**/api/answer"):
            page.keyboard.press(first)
        for key in keys:
            page.keyboard.press(key)
        until(lambda: page.title() and held)[0].continue_()

    during_a_save("1", "u", "2")
    expect(page.get_by_role("status")).to_have_text("Saved 1 text as spam.")
    assert labels_in(answers) == {"apples": "spam"}
    during_a_save("1", "ArrowLeft", "ArrowLeft", "2")
    expect(page.get_by_role("status")).to_contain_text("so it was not applied")
    expect(page.locator("#heading")).to_have_text("Group 1 of 3")
    assert labels_in(answers) == {"apples": "spam", "bridge": "ham"}


def test_enter_does_what_the_prompt_says_wherever_the_focus_is(page, shared):
    answers = open_model(page, shared, "focus")
    for name in ("threat", "Skip"):
        page.get_by_role("button", name=name).focus()
        press(page, "Enter", "Saved 1 text as spam.")
        expect(page.locator("main")).to_have_attribute("aria-busy", "false")
    assert labels_in(answers) == {"apples": ["spam"], "bridge": ["spam"]}
    for _ in range(7):  # wherever Tab leads, Enter is something else's, and the prompt no longer offers it
        page.keyboard.press("Tab")
        has_focus = page.evaluate("document.hasFocus() && document.activeElement !== document.body")
        assert page.locator(".primary kbd").is_visible() != has_focus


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
        press(page, "Enter", "Saved 1 text as rude, threat.")
        page.keyboard.press("0")
        press(page, "Enter", "Saved 1 text as no label.")
        page.get_by_label("Model").select_option(label="one (2 open)")
        expect(page.locator("#members")).to_contain_text("The model gave it no label.")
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
    answers, unread = tmp_path / "a.reviewed.jsonl", "before you could read this text"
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
