import json
import stat

import pytest

from mc2f.common.errors import UserError
from mc2f.server.review.session import Review
from mc2f.server.review.worklist import MOST_SHOWN, Choice
from tests.audits import labels_in, lines, record, released_record, write
from tests.running import run

PRIZE = "you have won a free prize, so write to us today"


@pytest.fixture
def audit(tmp_path):
    return tmp_path / "audit.jsonl"


def opened(audit, labels=()):
    return Review(audit, labels).worklists


def answer(worklist, group, labels, chosen, rest):
    worklist.answer(Choice(group, worklist.shown(group)["version"], labels, chosen, rest))


def texts(worklist):
    return [[member.text for member in group] for group in worklist.groups]


def test_order_counts_and_the_older_file(audit):
    write(audit.with_name("audit.1.jsonl"), record("often", count=2), record("old", count=3))
    sampled, protected = record("sample", kept=["sampled"], count=99), record("guarded", kept=["protected"])
    tried = record("from the playground", trial=True, count=500)
    write(audit, sampled, protected, record("often", count=8), record("held", abstained=True), tried)
    (worklist,) = opened(audit)
    assert texts(worklist) == [["held"], ["often"], ["old"], ["guarded"], ["sample"], ["from the playground"]]
    assert worklist.shown(1)["members"][0]["count"] == 8


def test_texts_are_grouped_as_read_but_never_across_served_labels(audit):
    spaced = " ".join(PRIZE)
    write(audit, record(PRIZE), record(spaced, reading=PRIZE), record(f"{PRIZE} not", "ham"))
    assert texts(*opened(audit)) == [[PRIZE, spaced], [f"{PRIZE} not"]]


def test_a_disputed_text_comes_first_and_apart_from_its_copies(audit):
    disputed, agreed = ({"kept": ["suggested"], "suggested": {"spam": score}} for score in (0.0, 1.0))
    write(audit, record(PRIZE, count=9), record(f"{PRIZE}!", **agreed), record(f"{PRIZE}?", **disputed))
    assert texts(*opened(audit)) == [[f"{PRIZE}?"], [PRIZE, f"{PRIZE}!"]]


def test_an_answer_is_saved_privately_for_each_member_and_can_be_changed_and_undone(audit):
    (worklist,) = opened(write(audit, record(PRIZE), record("pr1ze \u2028", reading=PRIZE), record("hello")))
    path = audit.with_name("audit.reviewed.jsonl")
    answer(worklist, 0, ["ham"], [0, 1], False)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    saved = lines(path)[1]
    assert saved.pop("reviewed").endswith("+00:00")
    expected = {"text": "pr1ze \u2028", "label": "ham", "original": PRIZE, "served_label": "spam", "model_name": "mail"}
    assert saved == expected
    assert opened(audit)[0].first_open() == 1

    first = path.read_bytes()
    answer(worklist, 0, ["spam"], [1], False)
    assert labels_in(path) == {PRIZE: "ham", "pr1ze \u2028": "spam"}
    assert worklist.undo() == 0
    assert path.read_bytes() == first
    worklist.undo()
    assert not path.exists()


def test_an_answer_reaches_the_open_texts_that_are_not_shown(audit):
    (worklist,) = opened(write(audit, *(record(f"{PRIZE} {1000 + number}") for number in range(MOST_SHOWN + 30))))
    answer(worklist, 0, ["ham"], [0, 1], False)
    shown = worklist.shown(0)
    assert (len(shown["members"]), shown["rest"]) == (MOST_SHOWN, 28)
    answer(worklist, 0, ["spam"], [member["place"] for member in shown["members"]], True)
    assert [*labels_in(worklist.file.path).values()] == ["ham"] * 2 + ["spam"] * (MOST_SHOWN + 28)
    assert worklist.first_open() is None


def test_a_new_answer_to_a_large_group_leaves_its_exceptions(audit):
    (worklist,) = opened(write(audit, *(record(f"{PRIZE} {1000 + number}") for number in range(MOST_SHOWN + 30))))
    answer(worklist, 0, ["ham"], [0, MOST_SHOWN + 20], False)
    answer(worklist, 0, ["spam"], [member["place"] for member in worklist.shown(0)["members"]], True)
    before, listed = labels_in(worklist.file.path), worklist.shown(0)["members"]
    assert [member["answer"] for member in listed if not member["ticked"]] == ["ham", "ham"]
    answer(worklist, 0, ["spam"], [member["place"] for member in listed if member["ticked"]], True)
    assert labels_in(worklist.file.path) == before


def test_a_wave_is_one_group_with_the_texts_that_came_before_it_was_noticed(audit):
    held = {"wave": "w1", "action": "hold"}
    wave = [record(f"{PRIZE} ok", **held), record("a free prize waits", **held), record("prizes", "ham", **held)]
    write(audit, record("hello", count=9), record(PRIZE, kept=["sampled"]), *wave, record("prizes!!!", wave="w2"))
    assert texts(*opened(audit)) == [[PRIZE, *(each["text"] for each in wave)], ["hello"], ["prizes!!!"]]


@pytest.mark.parametrize(
    ("labels", "group", "chosen"), [(["x"], 0, [0]), ([], 0, [0]), (["ham"], -1, [0]), (["ham"], 0, [])]
)
def test_an_impossible_answer_saves_nothing(audit, labels, group, chosen):
    (worklist,) = opened(write(audit, record("hello")))
    with pytest.raises(UserError):
        answer(worklist, group, labels, chosen, False)
    assert not worklist.file.path.exists()


def test_answers_outlive_their_texts_and_edits_by_hand(audit):
    answer(opened(write(audit, record("gone")))[0], 0, ["ham"], [0], False)
    (worklist,) = opened(write(audit, record("new")))
    assert worklist.first_open() == 0
    with worklist.file.path.open("a") as file:
        file.write('\r\n{"text": "mine", "label": "spam", "note": "kept"}')
    answer(worklist, 0, ["ham"], [0], False)
    assert labels_in(worklist.file.path) == {"gone": "ham", "mine": "spam", "new": "ham"}
    assert lines(worklist.file.path)[1]["note"] == "kept"


def test_each_model_keeps_its_answers_as_others_come_and_go(audit):
    other = record("hello", model="beef", model_name="../org/rude")
    answer(opened(write(audit, record("hello")))[0], 0, ["ham"], [0], False)
    assert opened(write(audit, other))[0].first_open() == 0
    rude, mail = opened(write(audit, other, record("hello")))
    assert (rude.first_open(), mail.first_open()) == (0, None)
    answer(rude, 0, ["spam"], [0], False)
    assert {path.name: labels_in(path) for path in audit.parent.glob("*.reviewed.jsonl")} == {
        "audit.mail.reviewed.jsonl": {"hello": "ham"},
        "audit...%2Forg%2Frude.reviewed.jsonl": {"hello": "spam"},
    }
    assert opened(write(audit, record("hello")))[0].first_open() is None


def test_a_torn_line_is_skipped_with_a_note(audit, capsys):
    whole = json.dumps(record("café"), ensure_ascii=False).encode()
    audit.write_bytes(b"\xef\xbb\xbf" + whole + b"\r\n\n" + whole[: whole.index(b"\xa9")])
    assert texts(*opened(audit)) == [["café"]]
    assert "skipped 1 line, at line 3" in capsys.readouterr().err


def test_a_file_of_the_release_opens_and_its_answers_survive_the_upgrade(audit):
    old = [released_record("once", "spam"), *[released_record("twice", "spam")] * 2]
    (worklist,) = opened(write(audit, *old), ["ham", "SPAM"])
    assert (worklist.model.classes, worklist.model.counts) == (("ham", "spam"), {"once": 1, "twice": 2})
    answer(worklist, 0, ["ham"], [0], False)
    (worklist,) = opened(write(audit, *old, record("new")))
    assert (worklist.summary()["texts"], worklist.summary()["answered"]) == (3, 1)
    other, mail = opened(write(audit, record("other", model="beef", model_name="rude"), *old, record("new")))
    assert (other.summary()["answered"], mail.summary()["answered"]) == (0, 1)


@pytest.mark.parametrize(
    ("content", "arguments", "cure"),
    [
        (None, [], "there is no file"),
        ("", [], "holds no audit record"),
        ("text,label\nhello,ham\n", [], "holds no audit record"),
        (json.dumps(released_record("hello", "spam")), [], "--labels spam,OTHER"),
        (json.dumps(released_record("hello", "spam")), ["--labels", "good,bad"], "it gave spam"),
    ],
)
def test_a_wrong_file_gets_one_line(audit, content, arguments, cure):
    if content is not None:
        audit.write_text(content)
    assert cure in run("review", audit, *arguments)


def test_damaged_answers_are_never_overwritten(audit):
    answers = audit.with_name("audit.reviewed.jsonl")
    answers.write_text('{"text": "a", "label": "ham"}\n{"text": "b", ')
    assert "line 2" in run("review", write(audit, record("hello")))
    assert answers.read_text().endswith('"b", ')
