import pytest

from mc2f.training.data.splits import Example
from mc2f.training.lexicon.thesaurus import from_table
from mc2f.training.lexicon.vocabulary import build_lexicon

ONCE = [f"word{first}{second}" for first in "abcdefgh" for second in "abcde"]


def lexicon(texts, near, whole=()):
    known = {word for words in near.values() for word in words}
    return build_lexicon(texts, known, [from_table(near)], lambda word: word not in whole)


def abuse(abusive):
    """`pig` decides the class. Forty of its synonyms are each used once, so many of them as abuse."""
    texts = [Example("you pig", 1)] * 60 + [Example("you at the house", 0)] * 300
    texts += [Example(f"you {word}", int(number < abusive)) for number, word in enumerate(ONCE)]
    return lexicon(texts, {"pig": ["piglet", *ONCE], "house": ["abode"]})


@pytest.mark.parametrize("abusive", [0, 20])
def test_no_word_is_repaired_into_a_slur_whose_synonyms_are_often_harmless(abusive):
    assert abuse(abusive).repairs.get("piglet") is None
    assert "pig" not in abuse(abusive).repairs.values()


def test_held_out_text_can_show_a_deciding_word_safe():
    assert abuse(39).repairs["piglet"] == "pig"


def test_without_held_out_text_only_neutral_words_stand_in():
    texts = [Example("you pig at the house", 1)] * 10 + [Example("at the house", 0)] * 90 + [Example("ask zbigniew", 0)]
    built = lexicon(texts, {"pig": ["piglet"], "house": ["abode", "home"]}, whole={"home"})
    assert built.repairs == {"abode": "house"}
    assert not built.knows("zbigniew")


def test_a_word_with_sources_on_both_sides_gets_a_neutral_stand_in():
    texts = [Example("great", 1), Example("awful", 0)] * 20 + [Example("big", 0), Example("big", 1)] * 3
    assert lexicon(texts, {word: ["whopping"] for word in ("great", "awful", "big")}).repairs == {"whopping": "big"}
