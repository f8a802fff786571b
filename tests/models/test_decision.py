"""Which reading and which part of a text decide, for a classifier whose scores are known exactly."""

import math
from dataclasses import replace

import pytest
import torch

from mc2f import Defender, Span, UserError
from mc2f.models.classifier.head import Head
from mc2f.models.classifier.moves import Move, Moves
from mc2f.models.classifier.network import FEATURES
from mc2f.models.classifier.rows import RowMaker
from mc2f.models.classifier.tokenizer import Tokenizer
from mc2f.models.options import TaskName
from mc2f.models.policy import Policy
from mc2f.models.reader import Reader, Reading
from mc2f.models.runtimes import EncoderRuntime
from tests import toy

TOKENIZER = Tokenizer.of(toy.tokenizer())
WEIGHTS = {"awful": 60, "bad": 20, "dull": 8, "good": -20}
FILLER = "the train is a very summer river table. "


class Averaging(EncoderRuntime):
    """The log-odds of "spam" are the mean of the words' weights, less 3. So padding dilutes it, as it does BERT."""

    def __init__(self, signs):
        layer = torch.nn.Linear(1, len(signs), bias=False)
        layer.weight.data = torch.tensor(signs)[:, None]
        super().__init__(Head(layer), "cpu", "fp32")
        self.weights = {TOKENIZER.ids([word])[0][0]: weight for word, weight in WEIGHTS.items()}
        self.tokens = 0

    def run(self, rows):
        self.tokens += sum(map(len, rows))
        scores = [[sum(self.weights.get(token, 0) for token in row) / (len(row) - 2) - 3] for row in rows]
        return dict.fromkeys(FEATURES, torch.tensor(scores))


HEADS = {
    TaskName.SINGLE_LABEL: (("ham", "spam"), [0.0, 1.0]),
    TaskName.MULTI_LABEL: (("spam", "threat"), [1.0, 0.5]),
    TaskName.ONE_LOGIT: (("spam",), [1.0]),
}


def make(task=TaskName.SINGLE_LABEL, reader=None, **policy):
    labels, signs = HEADS[task]
    row_maker = RowMaker(TOKENIZER, toy.WINDOW, reader or Reader())
    return Defender("", "", labels, row_maker, Averaging(signs), None, Policy(), task).with_policy(Policy(**policy))


def is_spam(defender, text):
    return "spam" in defender.classify([text])[0].labels


class Fixed:
    def __init__(self, text, sure_text=None, **more):
        self.reading = Reading(text, sure_text or text, **more)

    def read(self, prepared, toward):
        return self.reading


@pytest.mark.parametrize("task", HEADS)
@pytest.mark.parametrize("filler", [FILLER, FILLER.replace(".", "")])
@pytest.mark.parametrize(("before", "after"), [(4, 0), (0, 4), (2, 2), (70, 70)])
def test_padding_hides_no_guarded_label(task, filler, before, after):
    defender, text = make(task, protect=("spam",)), filler * before + "this is awful. " + filler * after
    assert not is_spam(defender.undefended(), text)
    assert is_spam(defender, text)
    assert not is_spam(defender, filler * (before + after))
    assert not is_spam(defender.with_policy(Policy(on_flag="observe", protect=("spam",))), text)


def test_a_multi_label_head_is_guarded_without_being_told():
    assert is_spam(make(TaskName.MULTI_LABEL), FILLER * 4 + "this is awful.")


@pytest.mark.parametrize("repeats", [2, 6, 40])
def test_a_passage_that_its_context_outweighs_raises_no_false_alarm_however_long_the_text(repeats):
    defender, passage = make(protect=("spam",)), "it was a bad film. "
    assert is_spam(defender, passage)
    assert not is_spam(defender, (passage + "the plot is dull. this story was with a good actor. ") * repeats)


def test_a_short_text_that_is_plainly_innocent_is_encoded_once():
    defender, text = make(protect=("spam",)), "a good film and a good story with very good music and good ending"
    defender.classify([text])
    assert defender.runtime.tokens == defender.tokenize(text).cost


def test_a_passage_is_encoded_once_however_often_it_is_needed():
    once, often = make(protect=("spam",)), make(protect=("spam",))
    for defender, repeats in (once, 4), (often, 9):
        text = FILLER * repeats + "awful awful."
        assert is_spam(defender, text)
        defender.runtime.tokens -= defender.tokenize(text).cost
    assert once.runtime.tokens == often.runtime.tokens == sum(map(len, TOKENIZER.ids([FILLER, "awful awful."]))) + 4


def test_a_sentence_that_stands_out_decides_a_long_text_unless_another_is_as_sure():
    defender, text = make(), FILLER * 30 + "this is awful. " + FILLER * 30
    assert (is_spam(defender.undefended(), text), is_spam(defender, text)) == (False, True)
    assert not is_spam(defender, text + "good good. ")


@pytest.mark.parametrize(
    ("sure", "protect", "expected"),
    [("a film", (), False), ("a dull film", (), True), ("a film", ("spam",), True)],
    ids=["confident", "unsure", "protected"],
)
def test_a_guess_turns_only_an_unsure_answer_or_gives_a_protected_label(sure, protect, expected):
    assert is_spam(make(reader=Fixed("a bad film", sure), protect=protect), sure) == expected


@pytest.mark.parametrize("task", HEADS)
def test_a_guarded_label_that_the_text_gets_as_sent_stands(task):
    assert is_spam(make(task, Fixed("a good film"), protect=("spam",)), "a bad film")


def moving(word, weight, **policy):
    """A defender whose word mover gives a `word` another `weight`."""
    defender = make(**policy)
    defender.runtime.weights[1000] = weight
    moves = Moves.of({word: Move("bad", [0], [1.0], 1.25)}, 1000)
    return replace(defender, row_maker=replace(defender.row_maker, moves=moves))


@pytest.mark.parametrize(("weight", "logit"), [(30, 7), (12, 1), (10, -3), (8, -3), (3, -2)])
def test_the_purified_text_decides_unless_it_is_nearly_undecided(weight, logit):
    (verdict,) = moving("film", weight).classify(["a film story"])
    assert verdict.probs[1] == pytest.approx(1 / (1 + math.exp(-logit)))


def test_moves_show_where_they_turn_the_answer_or_the_text_is_flagged():
    texts = ["a film story", "a film st0ry"]
    turned, flagged = (verdict.detection for verdict in moving("film", 12).classify(texts))
    assert (turned.spans, turned.purified) == ((Span(2, 6, "repaired_word", "bad"),), False)
    assert [span.kind for span in flagged.spans] == ["repaired_word", "digits_for_letters"]
    assert (flagged.purified, flagged.label_before_purification, flagged.geodesic_length) == (True, "ham", 1.25)
    assert moving("film", 3).classify(texts)[0].detection.spans == ()


def test_a_move_takes_no_protected_label_away_and_none_acts_in_shadow():
    assert not is_spam(moving("awful", 0), "an awful film")
    assert is_spam(moving("awful", 0, protect=("spam",)), "an awful film")
    assert is_spam(moving("awful", 0, on_flag="observe"), "an awful film")


def test_a_moved_word_counts_in_a_padded_text_and_a_sure_text_is_encoded_once():
    assert is_spam(moving("abysmal", 60, protect=("spam",)), FILLER * 4 + "this is abysmal.")
    defender = moving("abysmal", 60)
    assert is_spam(defender, "this is abysmal")
    assert defender.runtime.tokens == 5


@pytest.mark.parametrize("task", HEADS)
@pytest.mark.parametrize(
    ("threshold", "expected"), [(0.01, [True] * 3), (0.4, [False, True, True]), (0.99, [False, False, True])]
)
def test_a_label_is_given_from_its_threshold_on(task, threshold, expected):
    defender = make(task, thresholds={"SPAM": threshold})
    texts = ["a film", "a dull film", "awful film"]  # at 0.05, 0.42 and nearly 1
    assert [is_spam(defender, text) for text in texts] == expected
    assert [is_spam(defender.undefended(), text) for text in texts] == expected


def test_labels_come_best_first_and_may_be_none():
    spam, nothing = make(TaskName.MULTI_LABEL).classify(["awful", "a film"])
    assert (spam.label, spam.labels, nothing.label, nothing.labels) == ("spam", ("spam", "threat"), None, ())
    assert (nothing.detection.flagged, nothing.detection.p_value, nothing.detection.threshold) == (False, None, None)


def test_a_rule_flags_without_a_flow_and_a_protected_label_is_never_held():
    texts = ["a g o o d film", "a w f u l"]
    held = make(on_flag="abstain", protect=("spam",)).classify(texts)
    assert [(each.detection.reasons, each.abstained) for each in held] == [
        (("obfuscation",), True),
        (("obfuscation",), False),
    ]


@pytest.mark.parametrize("threshold", [0, 50, float("nan")])
def test_a_threshold_that_is_no_probability_is_refused(threshold):
    with pytest.raises(UserError, match="give a probability"):
        make(thresholds={"spam": threshold})
