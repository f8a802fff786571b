import math

import pytest
import torch
from tokenizers import Tokenizer as Compiled
from tokenizers import models, pre_tokenizers

from mc2f.models.classifier.network import destinations
from mc2f.models.classifier.tokenizer import Tokenizer
from mc2f.training.lexicon import wordnet
from mc2f.training.lexicon.thesaurus import from_table
from mc2f.training.lexicon.word_counts import Usage, build_lexicon
from mc2f.training.lexicon.word_mover import Words, choose_moves, fidelities

ONCE = sorted(word for word in wordnet.all_forms() if word.startswith("sw") and len(word) > 6)[:40]
WHOLE = ["[UNK]", "a", "you", "pig", "house", "home", "kind", "great", "awful", "big", "large"]
EMBEDDINGS = 2 * torch.eye(len(WHOLE))


def tokenizer():
    backend = Compiled(models.WordLevel({word: token for token, word in enumerate(WHOLE)}, "[UNK]"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    return Tokenizer.open(backend.to_str())


def moves_of(texts, near, frequency=0.0):
    tied = build_lexicon(texts, WHOLE, []).tied
    return choose_moves(Words(Usage.of(texts), tied, [from_table(near)], lambda _: frequency), tokenizer(), EMBEDDINGS)


def destination(moves, word):
    vector = destinations(moves, EMBEDDINGS)[moves.token_of[word] - len(WHOLE)]
    return dict(zip(WHOLE, vector.tolist(), strict=True))


def abuse(abusive):
    """`pig` decides the class. Forty of its synonyms are each used once, so many of them as abuse."""
    texts = [("you pig house", 1)] * 60 + [("you house", 0)] * 300
    texts += [(f"you {word}", int(number < abusive)) for number, word in enumerate(ONCE)]
    return moves_of(texts, {"pig": ["piglet", *ONCE], "house": ["abode"]}).toward


@pytest.mark.parametrize("abusive", [0, 20])
def test_no_word_moves_toward_an_insult_whose_synonyms_are_often_harmless(abusive):
    assert "pig" not in abuse(abusive).values()


def test_held_out_text_can_show_a_deciding_word_safe():
    assert abuse(39)["piglet"] == "pig"


def test_without_held_out_text_words_move_only_toward_neutral_ones():
    texts = [("you pig house", 1)] * 10 + [("you house", 0)] * 90
    assert moves_of(texts, {"pig": ["piglet"], "house": ["abode"]}).toward == {"abode": "house"}


def test_a_word_without_a_token_goes_to_the_mean_of_its_sources_at_their_length():
    moves = moves_of([("big house", 0), ("big house", 1)] * 20, {"big": ["whopping"], "house": ["whopping"]})
    end = destination(moves, "whopping")
    assert (end["big"], math.hypot(*end.values())) == pytest.approx((end["house"], 2), abs=1e-3)
    assert 0 < end["[UNK]"] < 0.02  # the chance that it is meant as written
    assert {word for word, share in end.items() if share} == {"big", "house", "[UNK]"}


def test_a_word_does_not_move_toward_one_that_shares_only_a_rare_sense_of_it():
    assert [wordnet.sense_rank(word, "house") for word in ("mansion", "sign", "pig")] == [0, 4, None]
    words = Words(Usage.of([("house", 0), ("house", 1)]), frozenset(), [wordnet.synonyms], lambda _: 0)
    moved = choose_moves(words, tokenizer(), EMBEDDINGS).toward
    assert ("sign" in wordnet.synonyms("house"), "sign" in moved, "mansion" in moved) == (True, False, True)


def test_a_word_with_a_token_moves_less_the_more_honest_writers_use_it():
    def moved(uses, frequency=0.0):
        texts = [("big", 0), ("big", 1)] * 50 + [("large", 0), ("large", 1)] * uses
        moves = moves_of(texts, {"big": ["large"]}, frequency)
        if moves is None:
            return 0
        end = destination(moves, "large")
        assert math.hypot(end["big"], end["large"]) == pytest.approx(2, abs=1e-2)
        assert moves.length("large") == pytest.approx(math.atan2(end["big"], end["large"]), abs=1e-2)
        return moves.length("large")

    assert math.pi / 2 > moved(0) > moved(0, frequency=0.1) > moved(2) > moved(5) > moved(100) == 0


def test_no_name_stop_word_or_opposite_moves():
    listed = {"house": ["abode", "tolstoy", "not"], "kind": ["unkind", "benign"]}
    texts = [("a kind house", label) for label in (0, 1)] * 20
    assert moves_of(texts, listed).toward == {"abode": "house", "benign": "kind"}


def test_every_thesaurus_counts_and_a_loose_one_for_less():
    good, bad = ([f"{kind}{first}{second}" for first in "abcde" for second in "abcde"] for kind in ("good", "bad"))
    texts = [(" ".join(words), label) for label, words in enumerate((bad, good))] * 10
    texts += [("big house", 0), ("big house", 1)] * 40 + [("large home", 0), ("large home", 1)] * 2
    faithful = from_table(dict.fromkeys(good, good) | dict.fromkeys(bad, bad) | {"big": ["large", "whopping"]})
    loose = from_table(dict.fromkeys(good, good + bad[:8]) | {"house": ["home", "abode"]})
    usage = Usage.of(texts)
    assert fidelities(usage, [loose, faithful]) == pytest.approx([0.55, 1], abs=0.05)
    assert fidelities(usage, [loose]) == [1]

    moves = choose_moves(Words(usage, frozenset(), [faithful, loose], lambda _: 0), tokenizer(), EMBEDDINGS)
    assert (moves.toward["whopping"], moves.toward["abode"]) == ("big", "house")
    assert moves.length("large") > 1.4 * moves.length("home")
