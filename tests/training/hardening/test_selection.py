from types import SimpleNamespace

import pytest

from mc2f.models.classifier.pretrained import load_classifier
from mc2f.training.data.splits import Labelled
from mc2f.training.hardening.selection.choice import choose
from mc2f.training.hardening.selection.foreign import innocent_labels
from mc2f.training.hardening.selection.trials import Marks, Trials, unseen_swaps
from mc2f.training.lexicon.thesaurus import from_table
from mc2f.training.ngram_baseline import ngram_answers
from tests import toy

HAM, SPAM = Labelled("", (0,)), Labelled("", (1,))


def marks(ham=0, spam=0, joined=0, foreign=0, attacked=10, unseen=10):
    """With so many wrong answers, of 950 ham, 50 spam, and 25 in each other trial."""

    def wrong(count, total=25):
        return [place >= count for place in range(total)]

    return Marks(wrong(ham, 950) + wrong(spam, 50), wrong(joined), wrong(foreign), wrong(attacked), wrong(unseen))


def chosen(by_share, limit=1):
    kept = []
    trials = SimpleNamespace(
        model=SimpleNamespace(labels=("ham", "spam")),
        clean=[HAM] * 950 + [SPAM] * 50,
        joined=[HAM] * 25,
        foreign=[HAM] * 25,
        mark=lambda: by_share.get(kept[-1], marks()),
    )
    choice = choose(kept.append, list(by_share), trials, limit)
    assert kept[-1] == choice.kept.share
    return choice


@pytest.mark.parametrize(
    ("harm", "fault"),
    [
        ({"ham": 11}, "it costs 1.1 points of clean accuracy, over --max-clean-loss 1"),
        ({"spam": 6}, "of 50 clean texts with 'spam' it gets 44 right, against 50"),
        ({"joined": 5}, "of 25 joined texts with 'ham' it gets 20 right, against 25"),
        ({"foreign": 5}, "of 25 foreign texts with 'ham' it gets 20 right, against 25"),
        ({"attacked": 11}, "it does worse under attack"),
        ({"attacked": 0, "unseen": 11}, "it does worse under swaps that it was not trained on"),
    ],
)
def test_each_kind_of_harm_blends_the_hardening_back(harm, fault):
    choice = chosen({1: marks(**harm), 0.5: marks(ham=4, spam=1, joined=2, foreign=2, attacked=5)})
    assert (choice.tried[0].fault, choice.kept.share) == (fault, 0.5)


def test_the_limit_is_the_users_and_the_plain_classifier_the_last_resort():
    costly = {1: marks(ham=30), 0.5: marks(ham=15)}
    assert [chosen(costly, limit).kept.share for limit in (1, 2, 4)] == [0, 0.5, 1]


@pytest.mark.parametrize(
    ("names", "harmful", "expected"),
    [
        (("Spam", "Not spam"), ("Spam",), (1,)),
        (("0", "1"), ("1",), (0,)),
        (("negative", "positive"), (), None),
        (("a", "b", "c"), ("c",), None),
    ],
)
def test_foreign_texts_are_tried_only_if_the_innocent_class_is_known(names, harmful, expected):
    assert innocent_labels(names, harmful, exclusive=True) == expected


def test_the_trials_mark_a_real_classifier(toy_classifier):
    examples = [Labelled(text, (toy.LABELS.index(label),)) for text, label in toy.reviews(60, seed=5)]
    mislabelled = Labelled("a good film", (0,))
    found = Trials.of(load_classifier(str(toy_classifier)), [mislabelled, *examples], None, toy.SWAPS, 0).mark()
    assert (found.clean[0], found.attacked[0], len(found.joined), found.foreign) == (False, False, 10, [])
    assert sum(found.clean) > 55 > 40 > sum(found.attacked)


def test_unseen_swaps_are_neither_known_synonyms_nor_antonyms(toy_classifier):
    model = load_classifier(str(toy_classifier))
    tokens = [ids[0] for ids in model.row_maker.tokenizer.ids(["good", "great", "bad", "lovely"])]
    weight = model.classifier.word_embeddings.weight.data
    weight[tokens] = weight[tokens[0]].clone()
    swaps = unseen_swaps(model, ["a Good film"], [from_table({"good": ["great"]})])("good")
    assert swaps[0] == "lovely"
    assert {"good", "great", "bad"}.isdisjoint(swaps)


@pytest.mark.parametrize("exclusive", [True, False])
def test_the_ngram_model_learns_either_kind_of_task(exclusive):
    rows = [(text, [label]) for text, label in toy.reviews(700)] if exclusive else toy.comments(700)
    examples = [Labelled(text, tuple(map(toy.LABELS.index, labels))) for text, labels in rows]
    answers = ngram_answers(examples[100:], [text for text, _ in examples[:100]], exclusive=exclusive)
    assert sum(given == labels for given, (_, labels) in zip(answers, examples, strict=False)) > 90
