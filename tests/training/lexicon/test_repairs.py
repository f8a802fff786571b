import pytest

from mc2f.training.data.splits import Example
from mc2f.training.lexicon import wordnet
from mc2f.training.lexicon.thesaurus import from_table
from mc2f.training.lexicon.vocabulary import build_lexicon

ONCE = [word for word in wordnet.all_forms() if word.startswith("sw") and len(word) > 6 and not wordnet.is_name(word)]
ONCE = [word for word in dict.fromkeys(ONCE) if "NOUN" in wordnet.parts_of_speech(word)][:40]


def lexicon(texts, near, whole=(), agreeing=2):
    """So many thesauri, all `agreeing`, list the `near` words."""
    known = {word for words in near.values() for word in words}
    return build_lexicon(texts, known, [from_table(near)] * agreeing, lambda word: word not in whole)


def abuse(abusive):
    """`pig` decides the class. Forty of its synonyms are each used once, so many of them as abuse."""
    texts = [Example("you pig", 1)] * 60 + [Example("you at the house", 0)] * 300
    texts += [Example(f"you {word}", int(number < abusive)) for number, word in enumerate(ONCE)]
    return lexicon(texts, {"pig": ["piglet", *ONCE], "house": ["abode"]})


@pytest.mark.parametrize("abusive", [0, 20])
def test_no_word_is_repaired_into_an_insult_whose_synonyms_are_often_harmless(abusive):
    assert "pig" not in abuse(abusive).repairs.values()


def test_held_out_text_can_show_a_deciding_word_safe():
    assert abuse(39).repairs["piglet"] == "pig"


def test_without_held_out_text_only_neutral_words_replace_others():
    texts = [Example("you pig at the house", 1)] * 10 + [Example("at the house", 0)] * 90 + [Example("ask zbigniew", 0)]
    built = lexicon(texts, {"pig": ["piglet"], "house": ["abode", "home"]}, whole={"home"})
    assert built.repairs == {"abode": "house"}
    assert not built.knows("zbigniew")


def test_a_word_with_sources_on_both_sides_gets_a_neutral_synonym():
    texts = [Example("great", 1), Example("awful", 0)] * 20 + [Example("big", 0), Example("big", 1)] * 3
    assert lexicon(texts, {word: ["whopping"] for word in ("great", "awful", "big")}).repairs == {"whopping": "big"}


def test_only_a_near_synonym_replaces_a_word_and_never_a_name():
    texts = [Example("a kind house", label) for label in (0, 1)] * 20
    listed = {"house": ["abode", "tolstoy", "ghastly", "zzyzx"], "kind": ["unkind", "benign"]}
    assert lexicon(texts, listed).repairs == {"abode": "house", "benign": "kind"}
    assert lexicon(texts, listed, agreeing=1).repairs == {}
    assert lexicon(texts, listed | {"abode": ["house"]}, agreeing=1).repairs == {"abode": "house"}
