import asyncio
import itertools
import math
import random
from dataclasses import replace

import pytest

from mc2f.models.options import TaskName
from mc2f.models.policy import Policy
from mc2f.models.verdict import Verdict
from mc2f.server.explanation import MOST_VARIANTS, _design, explain
from tests import toy


def explained(text, defender, classify=None):
    """The explanation, and the batches of texts that it asked about."""
    classify, asked = classify or defender.classify, []

    async def ask(texts):
        asked.append(texts)
        return classify(texts)

    return asyncio.run(explain(text, classify([text])[0], defender, ask)), asked


def filler(count):
    return " ".join(random.Random(count).choices(toy.NEUTRAL, k=count))


def by_formula(defender, task, thresholds, **formulas):
    """A defender with one sigmoid for each formula, which turns a text's words into log-odds."""
    labels = tuple(formulas)
    defender = replace(defender, labels=labels, task_name=task, policy=Policy(thresholds=thresholds))

    def verdict(text):
        probs = tuple(1 / (1 + math.exp(-formula(text.split()))) for formula in formulas.values())
        given = tuple(label for label, p in zip(labels, probs, strict=True) if p >= thresholds.get(label, 0.5))
        return Verdict(given[0] if given else None, probs, False, 1, None, given)

    return defender, lambda texts: list(map(verdict, texts))


def effects(why):
    return {word["text"]: word["effect"] for word in why["words"]}


@pytest.mark.parametrize("word", ["wonderful", "w o n d e r f u l", "w0nderful", "won\u200bderful", "w\u043enderful"])
def test_the_deciding_word_is_one_word_in_any_disguise(defender, word):
    text = f"\U0001f600 the film was ({word}), with music"
    why, _ = explained(text, defender)
    first = why["words"][0]
    assert (why["label"], why["given"], why["complete"]) == ("positive", True, True)
    assert text[first["start"] : first["end"]] == first["text"] == word
    assert (why["passage"]["start"], why["passage"]["end"]) == (0, len(text))


def test_spaced_letters_are_one_word_with_the_defence_off(defender):
    bare, classify = by_formula(defender, TaskName.ONE_LOGIT, {}, spam=lambda words: 4 * ("w" in words) - 1)
    assert effects(explained("it's a chance to w i n now", bare, classify)[0]) == {"w i n": pytest.approx(4)}


def test_a_disguise_past_the_listed_spans_is_one_word(defender):
    def classify(texts):
        verdicts = defender.classify(texts)
        return [replace(v, probs=(0.9, 0.1) if "horrible" in v.reading else (0.5, 0.5)) for v in verdicts]

    text = "st0ry " * 80 + "was h . o . r . r . i . b . l . e"
    assert defender.classify([text])[0].detection.more_spans
    assert list(effects(explained(text, defender, classify)[0])) == ["h . o . r . r . i . b . l . e"]


def test_effects_are_the_weights_of_a_linear_model(defender):
    weights = {"prize": 3.0, "free": 1.5, "meeting": -2.0}
    model = by_formula(defender, TaskName.ONE_LOGIT, {}, spam=lambda words: sum(weights.get(w, 0) for w in words) - 1)
    why, _ = explained(f"a free {filler(15)} meeting prize", *model)
    assert effects(why) == pytest.approx({"prize": 3, "free": 1.5})
    assert why["passage"]["log_odds"] == pytest.approx(1.5)


def test_two_words_of_which_either_suffices_share_the_credit(defender):
    model = by_formula(defender, TaskName.ONE_LOGIT, {}, spam=lambda words: 4 if {"free", "prize"} & {*words} else -4)
    assert effects(explained(f"free {filler(12)} prize", *model)[0]) == pytest.approx({"free": 4, "prize": 4})


def test_without_a_label_it_explains_the_one_nearest_to_its_threshold(defender):
    formulas = {"spam": lambda words: ("free" in words) - 2, "rude": lambda words: 2 * ("fool" in words) - 4}
    why, _ = explained("a free fool", *by_formula(defender, TaskName.MULTI_LABEL, {"rude": 0.15}, **formulas))
    assert (why["label"], why["given"], effects(why)) == ("rude", False, {"fool": pytest.approx(2)})


@pytest.mark.parametrize(("before", "after"), [(0, 30), (30, 0), (400, 300), (3000, 2500), (6000, 0)])
def test_it_finds_the_passage_anywhere_in_a_long_text(defender, before, after):
    model = by_formula(defender, TaskName.ONE_LOGIT, {}, spam=lambda words: 5 * ("wonderful" in words) - 2)
    text = f"{filler(before)} wonderful {filler(after)}"
    why, _ = explained(text, *model)
    passage = text[why["passage"]["start"] : why["passage"]["end"]].split()
    assert "wonderful" in passage
    assert len(passage) <= 24
    assert why["complete"]
    assert [word["start"] for word in why["words"]] == [text.index("wonderful")]


@pytest.mark.parametrize("before", [0, 2, 3, 400])
@pytest.mark.parametrize(
    "sentence",
    [
        "Dr. Lee was wonderful, e.g. here !",
        f"It was {filler(40)} wonderful and {filler(9)}.",
        "A w. o. n. d. e. r. f. u. l film.",
    ],
)
def test_the_sentence_of_the_strongest_word_is_given_whole(defender, before, sentence):
    def classify(texts):
        verdicts = defender.classify(texts)
        return [
            replace(v, label="positive", probs=(0.1, 0.9) if "wonderful" in v.reading else (0.5, 0.5)) for v in verdicts
        ]

    polite = "This is the story of a summer. "
    text = f"{polite * before}{sentence} {polite * 4}"
    why, _ = explained(text, defender, classify)
    assert text[why["sentence"]["start"] : why["sentence"]["end"]] == sentence


def test_a_text_without_full_stops_gets_the_words_around_the_strongest(defender):
    model = by_formula(defender, TaskName.ONE_LOGIT, {}, spam=lambda words: 5 * ("wonderful" in words) - 2)
    text = f"{filler(100)} wonderful {filler(90)}"
    why, _ = explained(text, *model)
    assert text[why["sentence"]["start"] : why["sentence"]["end"]].split() == text.split()[88:113]


@pytest.mark.parametrize(
    ("text", "complete"),
    [
        (filler(17_000), False),
        ("qx" * 50_000, False),
        ("\u597d" * 30_000, False),
        ("a " * 30_000, False),
        ("a" + " " * 99_000 + "b", True),
        ("\u200b " * 300 + "a", True),
        ("!", True),
    ],
    ids=["prose", "one word", "no spaces", "letters", "blank", "invisible", "sign"],
)
def test_the_work_is_bounded_whatever_the_text(defender, text, complete):
    why, asked = explained(text, *by_formula(defender, TaskName.ONE_LOGIT, {}, spam=lambda words: 1))
    texts = [*itertools.chain(*asked)]
    assert len(asked) <= 3
    assert len(texts) <= MOST_VARIANTS == 176
    assert sum(defender.row_maker.raw(text).tokens for text in texts) <= 20_000
    assert (why["words"], why["sentence"], why["complete"]) == ([], None, complete)


def test_any_three_words_appear_in_all_combinations_equally_often():
    kept = _design(24)
    for three in itertools.combinations(range(24), 3):
        assert sorted(kept[:, three] @ [1, 2, 4]) == sorted([*range(8)] * 8)


def test_a_paragraph_of_markup_ends_a_sentence(defender):
    text = "<p>the story of a summer</p><p>it was wonderful</p><p>the city at night</p>"

    async def classify(texts):
        return defender.classify(texts)

    why = asyncio.run(explain(text, defender.classify([text], "html")[0], defender, classify, "html"))
    assert text[why["sentence"]["start"] : why["sentence"]["end"]] == "it was wonderful"
