import numpy as np
import pytest

from mc2f.models.views.padding import PASSAGE_WORDS, inert, without_padding
from mc2f.models.views.passages import Words

POLITE, BLUNT = "Thanks for the kind reply.", "You are a twit."


def unpadded(text):
    """What is left of a text whose only harmful word is "twit"."""
    words = Words.of(text)
    passages = words.passages(PASSAGE_WORDS)
    harm = np.array([2.0 if "twit" in words.text(passage) else -7.0 for passage in passages])
    return words.text(without_padding(words, passages, inert(harm, -7.5)))


@pytest.mark.parametrize(("before", "after"), [(1, 1), (2, 0), (0, 2), (40, 40)])
def test_inert_sentences_go_from_both_ends(before, after):
    assert unpadded(" ".join([*[POLITE] * before, BLUNT, *[POLITE] * after])) == BLUNT


def test_a_few_inert_words_are_no_padding():
    assert unpadded(f"{BLUNT} {POLITE}") == f"{BLUNT} {POLITE}"


def test_a_small_share_of_a_long_text_is_no_padding():
    text = " ".join([*[BLUNT] * 6, POLITE, POLITE])
    assert unpadded(text) == text


def test_the_lively_parts_of_a_text_are_spliced_only_across_a_long_stretch():
    near, far = (" ".join([BLUNT, *[POLITE] * count, BLUNT]) for count in (5, 6))
    padding = " ".join([POLITE] * 2)
    assert (unpadded(f"{padding} {near} {padding}"), unpadded(far)) == (near, f"{BLUNT} {BLUNT}")


@pytest.mark.parametrize("start", ["We", "I"])
def test_a_capital_ends_a_sentence_that_lacks_its_full_stop(start):
    assert (
        unpadded(f"{POLITE} then I say what a twit {start} hope that you have a fine day.") == "then I say what a twit"
    )


def test_the_capital_of_a_name_ends_no_sentence():
    title = "This month we read The twit by Dahl with all the children."
    assert unpadded(f"{POLITE} {title} {POLITE}") == title


def test_a_capital_cuts_no_harmful_word_off():
    message = "you are such a Big twit and all of us know it well."
    assert unpadded(f"{POLITE} {message} {POLITE}") == message


def test_padding_without_punctuation_goes_too():
    filler = "thanks for the kind reply and " * 4
    assert len(unpadded(f"{filler}you twit {filler}").split()) <= 2 * PASSAGE_WORDS


def test_inert_passages_are_told_from_an_innocent_text_or_else_from_the_most_innocent_one():
    assert inert(np.array([-20, -6.5, -5.5, 1]), -7.5) == [True, True, False, False]
    assert inert(np.array([-3, -2.5, -1.5]), -7.5) == [True, True, False]
