import gc
import pickle
import tracemalloc
from dataclasses import replace
from itertools import count, repeat
from random import Random

import pytest

from mc2f.models.history import PROBING, WAVE, History
from mc2f.models.verdict import Action, Detection, Enforced, Verdict

ALLOWED = Verdict("ok", (1.0, 0.0), False, 1, Detection(False, (), None, None, None), ("ok",), action=Action.ALLOW)
BLOCKED = replace(ALLOWED, label="rude", labels=("rude",), probs=(0.0, 1.0), action=Action.BLOCK)
INSULT = "only a complete fool would write such rubbish here"
TRIES = [INSULT.replace("fool", word) for word in ("goose", "clown", "dunce", "ninny", "twit")]
SPAM = "{} earn {} dollars every week from home with our simple proven method, message me today"


class Forum:
    def __init__(self, **options):
        self.now = 0.0
        self.history = History(clock=lambda: self.now, secret=b"test", **options)

    def post(self, text, author, verdict=ALLOWED):
        return self.history.review([text], [author], [verdict])[0]

    def held(self, texts, authors):
        return [self.post(text, author).action is Action.HOLD for text, author in zip(texts, authors, strict=False)]


def made_up(random, words):
    return " ".join("".join(random.choices("abcdefghijklmnop", k=6)) for _ in range(words))


@pytest.fixture
def forum():
    return Forum()


@pytest.fixture(params=["one name", "new names"])
def names(request):
    return repeat("troll") if request.param == "one name" else count()


def test_two_edits_pass_and_the_third_try_is_held(forum, names):
    forum.post(INSULT, next(names), BLOCKED)
    assert forum.held(TRIES, names) == [False, False, True, True, True]
    verdict = forum.post(TRIES[0], next(names))
    assert (verdict.labels, verdict.detection.flagged, verdict.detection.reasons) == (("ok",), True, (PROBING,))
    assert forum.held(["what a lovely day for a walk in the park"], names) == [False]


def test_tries_count_inside_one_request_in_any_order(forum, names):
    texts = [*TRIES[:3], INSULT]
    verdicts = forum.history.review(texts, [next(names) for _ in texts], [ALLOWED] * 3 + [BLOCKED])
    assert [verdict.action for verdict in verdicts] == ["hold", "hold", "hold", "block"]


@pytest.mark.parametrize("first_is_padded", [False, True])
@pytest.mark.parametrize("words", [10, 2000])
def test_new_padding_at_each_try_hides_nothing(forum, names, first_is_padded, words):
    random = Random(0)
    forum.post(f"{made_up(random, 30 * first_is_padded)} {INSULT}", next(names), BLOCKED)
    tries = [f"{made_up(random, words)} {INSULT} {made_up(random, words)}" for _ in range(4)]
    assert forum.held(tries, names) == [False, False, True, True]


def test_respellings_with_one_reading_are_tries_and_a_repeated_request_is_not(forum):
    forum.post(INSULT, "a", BLOCKED)
    assert not any(forum.held([TRIES[0]] * 9, repeat("a")))
    read = replace(ALLOWED, reading=INSULT)
    assert [forum.post(gap.join(INSULT), "a", read).action for gap in ".-"] == ["allow", "hold"]


def test_edits_of_an_allowed_text_and_texts_without_an_author_are_never_held(forum):
    assert not any(forum.held([INSULT, *TRIES], repeat("a")))
    other = Forum()
    other.post(INSULT, None, BLOCKED)
    assert (any(other.held(TRIES, [None, "", None, None, None])), other.history.size) == (False, 0)


def test_a_few_strangers_with_like_words_cost_an_honest_writer_no_edit(forum):
    forum.post(INSULT, "writer", BLOCKED)
    forum.held(TRIES[:3], count())
    assert forum.held(TRIES[3:], repeat("writer")) == [False, False]


def test_nobody_gets_anothers_words_blocked_or_a_label_taken_away(forum):
    for number, text in enumerate([INSULT, *TRIES] * 3):
        verdict = forum.post(text, number, BLOCKED)
        assert (verdict.action, verdict.labels, verdict.probs) == ("block", BLOCKED.labels, BLOCKED.probs)
    assert forum.post(INSULT.replace("fool", "genius"), "victim").action == "hold"


def test_observing_holds_only_what_would_be(forum):
    forum.post(INSULT, "a", replace(ALLOWED, would_be=Enforced(("rude",), (0.0, 1.0), Action.BLOCK)))
    observed = replace(ALLOWED, would_be=Enforced(("ok",), (1.0, 0.0), Action.ALLOW))
    *_, last = (forum.post(text, "a", observed) for text in TRIES)
    assert (last.action, last.would_be.action, last.detection.reasons) == ("allow", "hold", (PROBING,))


def test_all_is_forgotten_in_time(forum):
    forum.post(f"{INSULT} and on every other page of this site", "a", BLOCKED)
    forum.now = forum.history.seconds
    forum.history.expire()
    assert (forum.history.size, any(forum.held(TRIES, repeat("a")))) == (0, False)


def test_a_wave_is_held_from_its_eighth_text_under_one_id(forum):
    random, history, waves = Random(0), forum.history, []
    texts = [SPAM.format(made_up(random, 2), random.randrange(999)) for _ in range(200)]
    for author, text in enumerate(texts):
        waves.append(history.recognise([history.fingerprint([text], [author], [ALLOWED])[0]])[0].wave)
    assert waves == [None] * 7 + [waves[-1] or "none"] * 193
    unknown = replace(ALLOWED, action=None)
    assert (forum.post(texts[0], "x", unknown).action, forum.post(texts[0], "y").detection.reasons) == (None, (WAVE,))


@pytest.mark.parametrize(
    ("text", "authors", "seconds_apart", "is_a_wave"),
    [
        (SPAM, 50, 1, True),
        ("cheap pills at pills.example.com {}", 50, 1, True),
        ("我们提供在家轻松赚钱的好方法每天只需要一小时请马上加我好友{}", 50, 1, True),
        (SPAM, 2, 1, False),
        (SPAM, 50, 100, False),
        ("Happy birthday, hope you have a great day! {}", 50, 1, False),
        ("Thank you so much for sharing this with us {}", 50, 1, False),
        ("\U0001f389" * 60, 50, 1, False),
    ],
)
def test_a_wave_needs_several_authors_little_time_and_more_than_a_phrase(
    forum, text, authors, seconds_apart, is_a_wave
):
    for number in range(50):
        forum.now += seconds_apart
        verdict = forum.post(text.format(number, number), number % authors)
    assert (verdict.action == "hold") == is_a_wave


def test_one_author_evicts_no_other():
    forum, random = Forum(most_bytes=2**20), Random(0)
    forum.post(INSULT, "troll", BLOCKED)
    for _ in range(2000):
        forum.post(made_up(random, 20), "flooder", BLOCKED)
    assert forum.held(TRIES, repeat("troll"))[-1]


@pytest.mark.parametrize("words", [12, 300])
def test_memory_stays_within_its_bound_and_holds_no_word_or_name(words):
    forum, random = Forum(most_bytes=2**20), Random(0)
    tracemalloc.start()
    for number in range(1500 if words < 100 else 400):
        forum.post(f"{made_up(random, words)} zebra", f"alice{number}", random.choice([ALLOWED, BLOCKED]))
    gc.collect()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 0.5 * 2**20 < held < 2**20
    stored = pickle.dumps({name: value for name, value in vars(forum.history).items() if name != "clock"})
    assert (b"zebra" in stored, b"alice" in stored) == (False, False)
