from random import Random

import pytest
import torch

from mc2f.common.errors import UserError
from mc2f.training.attacks import goals
from mc2f.training.attacks.candidates.disguises import unicode_disguises
from mc2f.training.attacks.candidates.respellings import mask, respell
from mc2f.training.attacks.candidates.word_swaps import Synonyms
from mc2f.training.attacks.draft import Draft
from mc2f.training.attacks.driver import MOST_REJECTIONS, Rules, run_attack
from mc2f.training.attacks.goals import Reply
from mc2f.training.attacks.meaning.entailment import Entailment, IntegerLinear
from mc2f.training.attacks.meaning.judge import Change, Judge
from mc2f.training.attacks.meaning.word_rules import by_rules
from mc2f.training.attacks.search_space import Attack
from mc2f.training.attacks.searches.greedy import Greedy
from mc2f.training.lexicon.thesaurus import from_table
from tests import toy

SETTLED = {
    True: "dull>DULL dull>duuull dull>du11 dull>d*** dull>d.u.l.l boring>borng boring>bоring stupid>stpd awful>awflu",
    False: "good>bad loved>hated happy>unhappy inept>ept useful>useless always>never quickly>table worth>worthless",
    None: "bad>bed film>movie shoot>shot dull>**** dull>qwrtz boring>tedius",
}


@pytest.mark.parametrize(("answer", "swap"), [(key, swap) for key, swaps in SETTLED.items() for swap in swaps.split()])
def test_the_rules_settle_what_needs_no_context(answer, swap):
    assert by_rules(*swap.split(">")) is answer


def test_a_negation_is_no_respelling_and_a_split_word_is_no_negation():
    assert (by_rules("touching", "not touching"), by_rules("notable", "no table")) == (False, True)


def test_disguises_that_a_person_reads_through_need_no_model():
    random, words = Random(0), ["wonderful", "terrible", "stupid", "tedious", "Horrible"]
    spellings = [(word, edit(word, random)) for word in words for edit in (respell, mask) for _ in range(40)]
    spellings += [(word, each) for word in words for each in unicode_disguises(Draft.of(word), 0, random)]
    assert [pair for pair in spellings if by_rules(*pair) is not True] == []


class Listed:
    """Entails any text from any other, unless the second has one of some words and the first has not."""

    def __init__(self, *words):
        self.words, self.asked = set(words), []

    def __call__(self, pairs):
        self.asked += pairs
        return [float(not self.words & {*second.split()} - {*first.split()}) for first, second in pairs]


def test_the_judge_asks_both_ways_once_and_only_about_the_changed_stretch():
    model, draft = Listed("puppy"), Draft.of(f"{'far ' * 30}a b c d dog e f g h{' off' * 30}")
    judge, changes = Judge(model), [Change.of(draft, (34, word)) for word in ("hound", "puppy", "d0g")]
    assert judge.keeps_meaning(changes * 2) == [True, False, True] * 2
    assert judge.keeps_meaning([*changes[:1], Change("", "puppy", "dog", "")]) == [True, False]
    assert model.asked[0] == ("a b c d dog e f g h", "a b c d hound e f g h")
    assert len(model.asked) == 5


class Weighted:
    def __init__(self, weights):
        self.weights = weights

    def ask(self, texts):
        scores = [sum(self.weights.get(word, 0) for word in text.split()) for text in texts]
        return [Reply(int(score > 0), (0.5 - score / 100, 0.5 + score / 100)) for score in scores]


def attacked(table, weights, judge, **more):
    attack = Attack(Greedy(), [Synonyms((from_table(table),))], "")
    examples = [("good film", 1)]
    return run_attack(attack, goals.wrong, examples, Weighted(weights), Rules(1.0), judge=judge, **more)[0]


def test_the_search_goes_on_after_a_rejected_win_and_takes_back_the_swap_at_fault():
    table = {"good": ["sober", "decent"], "film": ["movie"]}
    weights = {"good": 6, "film": 4, "sober": -1, "decent": 1, "movie": -2}
    raw, judged = attacked(table, weights, None), attacked(table, weights, Judge(Listed("sober")))
    assert (raw.text, raw.valid) == ("sober movie", None)
    assert (judged.text, judged.queries) == (raw.text, raw.queries)
    assert (judged.valid.text, judged.valid.queries) == ("decent movie", raw.queries + 1)
    assert attacked(table, weights, Judge(Listed("sober", "decent"))).valid.status == "survived"


def test_only_wins_are_judged_and_only_while_they_matter():
    model = Listed()
    assert attacked({"good": ["decent"]}, {"good": 2, "decent": 1}, Judge(model)).status == "survived"
    assert attacked({"good": ["decent"]}, {"good": 2}, Judge(model), judge_before=[2]).valid is None
    assert model.asked == []


def test_a_search_gives_up_after_many_rejections_and_says_so():
    words, weights = [f"zq{letter * 4}" for letter in "abcdefghijkl"], {"good": 2}
    model = Listed(*words)
    valid = attacked({"good": words}, weights, Judge(model)).valid
    assert (valid.status, valid.gave_up, len(model.asked)) == ("survived", True, MOST_REJECTIONS)


def test_integer_products_are_near_the_exact_ones_whatever_the_batch():
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(64, 32), torch.randn(3, 9, 64) * torch.tensor([1, 10, 100])[:, None, None]
    rounded, exact = IntegerLinear(layer)(inputs), layer(inputs)
    assert ((rounded - exact).norm(dim=2) / exact.norm(dim=2)).max() < 0.02
    assert torch.allclose(IntegerLinear(layer)(inputs[:1]), rounded[:1], atol=1e-6)


@pytest.mark.slow
def test_a_local_judge_scores_as_transformers_does_and_another_kind_of_model_is_refused(tmp_path, toy_classifier):
    from transformers import pipeline

    folder = toy.save_model(tmp_path, labels=("ENTAILMENT", "neutral", "contradiction"), initializer_range=0.2)
    pairs = [("a good film", "a great film"), ("the story was dull and weak", "the plot"), ("film", "a film")]
    answers = pipeline("text-classification", str(folder))([{"text": a, "text_pair": b} for a, b in pairs], top_k=None)
    expected = [next(each["score"] for each in answer if each["label"] == "ENTAILMENT") for answer in answers]
    assert Entailment(str(folder), "cpu")(pairs) == pytest.approx(expected, abs=0.01)
    with pytest.raises(UserError, match="no label 'entailment'"):
        Entailment(str(toy_classifier), "cpu")


@pytest.mark.hub
def test_the_real_judge_tells_a_synonym_from_another_word():
    changes = [Change("the acting is ", "terrible", word, " throughout") for word in ("dreadful", "marvellous", "loud")]
    assert Judge(Entailment("facebook/bart-large-mnli", "cpu")).keeps_meaning(changes) == [True, False, False]
