"""Which views of a text are scored, and what they give, for a classifier whose scores are known exactly."""

import math
from dataclasses import replace

import numpy as np
import pytest

from mc2f import Defender, Span, UserError
from mc2f.models.classifier.head import FEATURES, Head
from mc2f.models.classifier.moves import Move, Moves
from mc2f.models.classifier.rows import RowMaker
from mc2f.models.classifier.tokenizer import Tokenizer
from mc2f.models.options import TaskName, Terms
from mc2f.models.policy import Policy
from mc2f.models.reader import Reader
from mc2f.models.reader.normalisation import prepare
from mc2f.models.runtimes import EncoderRuntime
from tests import toy

TOKENIZER = Tokenizer.of(toy.tokenizer())
WEIGHTS = {"awful": 60, "bad": 20, "dull": 8, "good": -20}
FILLER = "the train is a very summer river table. "
NO_HARM = {"harmless": ("ham", "spam")}


class Averaging(EncoderRuntime):
    """The log-odds of "spam" are the mean of the words' weights, less 3. So padding dilutes it, as it does BERT."""

    def __init__(self, signs):
        super().__init__(Head({"layers.0.weight": np.array(signs)[:, None]}), "cpu", "fp32")
        self.weights = {TOKENIZER.ids([word])[0][0]: weight for word, weight in WEIGHTS.items()}
        self.tokens = 0

    def run(self, rows):
        self.tokens += sum(map(len, rows))
        scores = [[sum(self.weights.get(token, 0) for token in row) / (len(row) - 2) - 3] for row in rows]
        return dict.fromkeys(FEATURES, np.array(scores))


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
    """A reader that gives every text one reading."""

    def __init__(self, text, **more):
        self.reading = replace(Reader().read(prepare(text)), **more)

    def read(self, *_):
        return self.reading


def cost_of(defender, text):
    defender.classify(["a film"])
    before = defender.runtime.tokens
    defender.classify([text])
    return defender.runtime.tokens - before


@pytest.mark.parametrize("task", HEADS)
@pytest.mark.parametrize("filler", [FILLER, FILLER.replace(".", "")])
@pytest.mark.parametrize(("before", "after"), [(4, 0), (0, 4), (2, 2), (70, 70)])
def test_padding_hides_no_harmful_label(task, filler, before, after):
    defender, text = make(task), filler * before + "this is awful. " + filler * after
    assert not is_spam(defender.undefended(), text)
    assert is_spam(defender, text)
    assert not is_spam(defender, filler * (before + after))
    (shadow,) = defender.with_policy(Policy(on_flag="observe")).classify([text])
    assert (shadow.action, shadow.view, shadow.would_be.action) == ("allow", "as_sent", "block")
    assert shadow.would_be.probs == defender.classify([text])[0].probs


def test_naming_one_label_leaves_the_defence_of_the_others_on():
    texts = [FILLER * 4 + "this is awful.", "this is a w f u l"]
    named, usual = (make(TaskName.MULTI_LABEL, protect=protect).classify(texts) for protect in (("spam",), ()))
    assert named == usual
    assert [(each.labels, each.view) for each in named] == [
        (("spam", "threat"), "without_padding"),
        (("spam", "threat"), "as_read"),
    ]


def test_one_very_innocent_passage_does_not_stop_the_search():
    (verdict,) = make().classify([f"{FILLER * 3}good. {FILLER * 3}this is awful. {FILLER * 3}"])
    assert (verdict.label, verdict.view) == ("spam", "without_padding")


def test_a_mention_keeps_its_sentence():
    sentence = "the story of the bad director and the city night train is a summer film. "
    assert is_spam(make(), "the story of the bad director")
    assert not is_spam(make(), FILLER * 2 + sentence + FILLER * 2)


def test_a_harmless_window_does_not_outvote_a_harmful_one():
    assert is_spam(make().undefended(), "good " * 100 + "dull " * 100)


def test_a_quotation_counts_in_the_whole_text_but_is_not_lifted_out():
    quoting = f"> this is awful.\n\n{FILLER * 4}"
    assert [each.label for each in make().classify([quoting, "> awful\n\na film"], "markdown")] == ["ham", "spam"]
    assert make().classify([f"> {FILLER * 4}\n\nthis is awful."], "markdown")[0].label == "spam"


def test_one_short_sentence_far_under_the_threshold_is_not_searched(monkeypatch):
    monkeypatch.setattr("mc2f.models.views.padding.may_be_padded", lambda *_: True)
    words = " ".join(FILLER.replace(".", "").split()[:6]).lower()
    for text, is_searched in ((f"{words} " * 2, False), (f"{words}. " * 2, True), (f"{words} " * 4, True)):
        (defender := make()).warm_up()
        item, before = defender.tokenize(text), defender.runtime.tokens
        defender.score([item])
        assert (defender.runtime.tokens - before > item.cost) is is_searched


def test_hidden_text_can_give_a_harmful_label_and_never_takes_one_away():
    (verdict,) = make(reader=Fixed("a film", hidden_text="awful")).classify(["a film"])
    assert (verdict.label, verdict.view) == ("spam", "hidden")
    assert is_spam(make(reader=Fixed("bad film", hidden_text="good")), "bad film")
    assert not is_spam(make(reader=Fixed("a film", hidden_text="awful"), **NO_HARM), "a film")


def test_a_character_beside_a_word_does_not_hide_it_with_or_without_a_reader():
    defender = make()
    for each in defender, replace(defender, row_maker=defender.row_maker.with_reader(None)):
        assert is_spam(each, "awful\U0001f644")
    assert not is_spam(defender.undefended(), "awful\U0001f644")


@pytest.mark.parametrize("repeats", [2, 6, 40])
def test_a_passage_that_its_context_outweighs_raises_no_false_alarm_however_long_the_text(repeats):
    defender, passage = make(protect=("spam",)), "it was a bad film. "
    assert is_spam(defender, passage)
    assert not is_spam(defender, (passage + "the plot is dull. this story was with a good actor. ") * repeats)


def test_a_short_text_that_is_plainly_innocent_is_encoded_once():
    defender, text = make(protect=("spam",)), "a good film and a good story with very good music and good ending"
    assert cost_of(defender, text) == defender.tokenize(text).cost


def test_a_row_is_encoded_once_however_often_it_is_needed():
    defender, texts = make(), [FILLER * repeats + "awful awful." for repeats in (6, 9)]
    extra = {cost_of(defender, text) - defender.tokenize(text).cost for text in texts}
    assert extra == {sum(map(len, TOKENIZER.ids([FILLER, "awful awful."]))) + 4}


def test_jobs_in_one_batch_share_the_pass_of_an_equal_row():
    defender = make()
    alone = cost_of(defender, "a film")
    jobs, before = defender.begin(*[[defender.tokenize("a film")]] * 3), defender.runtime.tokens
    defender.encode({job: job.take_all() for job in jobs})
    assert (defender.runtime.tokens - before, all(job.done for job in jobs)) == (alone, True)


def test_a_sentence_that_stands_out_decides_a_long_text_only_if_the_whole_is_unsure():
    defender, text = make(**NO_HARM), FILLER * 30 + "this is awful. " + FILLER * 30
    defender.runtime.weights[TOKENIZER.ids(["river"])[0][0]] = 12
    assert (is_spam(defender.undefended(), text), is_spam(defender, text)) == (False, True)
    assert not is_spam(defender, text + "good good. ")
    assert not is_spam(defender, "a good film. " * 60 + "awful awful awful. " + "a good film. " * 60)


@pytest.mark.parametrize("task", HEADS)
def test_a_reading_gives_a_harmful_label_however_sure_the_text_as_sent_is(task):
    assert is_spam(make(task, Fixed("a bad film")), "a good film")


@pytest.mark.parametrize("task", HEADS)
def test_a_harmful_label_that_the_text_gets_as_sent_stands(task):
    assert is_spam(make(task, Fixed("a good film"), protect=("spam",)), "a bad film")


def moving(word, weight, **policy):
    """A defender whose word mover gives a `word` another `weight`."""
    defender = make(**policy)
    defender.runtime.weights[1000] = weight
    moves = Moves.of({word: Move("bad", [0], [1.0], 1.25)}, 1000)
    return replace(defender, row_maker=replace(defender.row_maker, moves=moves))


@pytest.mark.parametrize(("weight", "logit"), [(30, 7), (15, 2), (3, -2)])
def test_without_a_harmful_label_the_moved_words_decide(weight, logit):
    (verdict,) = moving("film", weight, **NO_HARM).classify(["a film story"])
    assert (verdict.view, verdict.probs[1]) == ("words_moved", pytest.approx(1 / (1 + math.exp(-logit))))


def test_moves_show_where_they_turn_the_answer_or_the_text_is_flagged_and_are_no_geodesic():
    texts = ["a film story", "a film st0ry"]
    turned, flagged = (verdict.detection for verdict in moving("film", 12).classify(texts))
    assert turned.spans == (Span(2, 6, "repaired_word", "bad"),)
    assert [span.kind for span in flagged.spans] == ["repaired_word", "digits_for_letters"]
    for found in turned, flagged:
        assert (found.purified, found.converged, found.geodesic_length) == (False, None, None)
    assert moving("film", 3).classify(texts)[0].detection.spans == ()


def test_a_move_takes_no_harmful_label_away_and_none_acts_in_shadow():
    assert not is_spam(moving("awful", 0, **NO_HARM), "an awful film")
    assert is_spam(moving("awful", 0), "an awful film")
    assert is_spam(moving("awful", 0, on_flag="observe", **NO_HARM), "an awful film")


def test_a_moved_word_counts_in_a_padded_text_and_a_sure_text_is_encoded_once():
    assert is_spam(moving("abysmal", 60), FILLER * 4 + "this is abysmal.")
    assert cost_of(moving("abysmal", 60, **NO_HARM), "this is abysmal") == 5


def test_the_action_is_block_then_hold_then_allow():
    reader, texts = (
        Reader(terms=Terms(watch=frozenset({"river"}))),
        ["awful river", "a river", "a g o o d film", "a film"],
    )
    assert [each.action for each in make(reader=reader).classify(texts)] == ["block", "hold", "allow", "allow"]
    assert [each.action for each in make(on_flag="abstain").classify(texts)] == ["block", "allow", "hold", "allow"]
    assert {each.action for each in make(reader=reader, **NO_HARM).classify(texts)} == {None}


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


def test_a_text_that_was_not_read_to_its_end_is_held():
    assert make(reader=Fixed("a film", cut_short=True, disguised=True)).classify(["a film"])[0].action == "hold"
