from random import Random

import pytest

from mc2f.training.attacks.meaning.word_rules import by_rules
from mc2f.training.attacks.rewrites import POLITE, padded, respelled, swapped
from mc2f.training.attacks.searches.without_scores import EVERYDAY
from mc2f.training.lexicon.thesaurus import from_table

TEXT = "the service was not terrible and the waiter seemed friendly"
THESAURI = [from_table({"terrible": ["awful", "dire"], "friendly": ["kind"], "not": ["never"]})]


def test_padding_goes_before_after_and_on_both_sides():
    texts = [padded("TEXT", Random(seed), ["one.", "two."]) for seed in range(40)]
    sides = {tuple(map(bool, text.split("TEXT"))) for text in texts}
    assert sides == {(True, False), (False, True), (True, True)}
    assert {word for text in texts for word in text.split()} == {"TEXT", "one.", "two."}
    assert set(POLITE).isdisjoint(EVERYDAY)


def test_respelling_changes_a_share_of_the_content_words_and_leaves_them_readable():
    changes = []
    for seed in range(40):
        pairs = zip(TEXT.split(), respelled(TEXT, Random(seed), share=0.4).split(), strict=True)
        changes += [(old, new) for old, new in pairs if old != new]
    assert len(changes) == 2 * 40
    assert {old for old, _ in changes} == {"service", "terrible", "waiter", "seemed", "friendly"}
    assert sum(by_rules(old, new) is True for old, new in changes) >= 0.9 * len(changes)


def test_swaps_come_from_the_thesauri_and_spare_stop_words():
    assert {swapped(TEXT, Random(seed), THESAURI, share=1) for seed in range(20)} == {
        f"the service was not {word} and the waiter seemed kind" for word in ("awful", "dire")
    }


@pytest.mark.parametrize("text", ["it is", "!!!", "\U0001f600"])
def test_a_text_without_a_word_to_change_stays(text):
    assert respelled(text, Random(0)) == swapped(text, Random(0), THESAURI) == text
