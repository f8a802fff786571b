import math
from random import Random

import pytest
import torch
from transformers import AutoConfig, AutoModelForMaskedLM

from mc2f.models.options import Device, Runtime
from mc2f.models.runtimes import Backend
from mc2f.training.attacks import goals
from mc2f.training.attacks.candidates.masked import MaskedWords
from mc2f.training.attacks.catalogue import catalogue
from mc2f.training.attacks.constraints import Similarity
from mc2f.training.attacks.draft import Draft
from mc2f.training.attacks.driver import Rules, run_attack
from mc2f.training.attacks.goals import Reply
from mc2f.training.attacks.search_space import Knowledge
from mc2f.training.lexicon import wordnet
from tests import toy

TABLE = {"good": ["great", "decent"], "film": ["movie"], "story": ["tale"], "great": ["big"]}
NAMES = list(catalogue(None, MaskedWords("", "cpu"), Similarity("", Backend())))

KNOWLEDGE = Knowledge(
    lambda words, label: [float(word in {"good", "great"}) for word in words],
    lambda asked: [lambda options: [(place, word) for place, words in options.items() for word in words]] * len(asked),
)


class Keywords:
    """Positive while `good` and `great` outweigh the length of the text."""

    def __init__(self):
        self.batches = []

    def ask(self, texts):
        self.batches.append(list(texts))
        scores = [sum(2 * (word in {"good", "great"}) - 0.2 for word in text.split()) for text in texts]
        return [Reply(int(score > 0), (1 / (1 + math.exp(score)), 1 / (1 + math.exp(-score)))) for score in scores]


@pytest.fixture(scope="module")
def attacks(tmp_path_factory, toy_classifier):
    folder, words = tmp_path_factory.mktemp("masked"), toy.tokenizer()
    torch.manual_seed(0)
    AutoModelForMaskedLM.from_config(AutoConfig.from_pretrained(toy_classifier)).save_pretrained(folder)
    words.save_pretrained(folder)
    return catalogue(
        TABLE, MaskedWords(str(folder), "cpu"), Similarity(str(folder), Backend(Device.CPU, Runtime.TORCH))
    )


def attack(attacks, name, texts, target=None, **rules):
    goal = goals.wrong if attacks[name].reads_scores else goals.wrong_by_label
    examples = [(text, 1) for text in texts]
    return run_attack(attacks[name], goal, examples, target or Keywords(), Rules(**rules), knowledge=KNOWLEDGE)


@pytest.mark.parametrize("name", NAMES)
def test_every_attack_flips_a_keyword_classifier_and_is_seeded(attacks, name):
    (result,) = attack(attacks, name, ["a good film"])
    assert (result.status, Keywords().ask([result.text])[0].label) == ("fooled", 0)
    assert attack(attacks, name, ["a great story", "a good film"])[1] == result


@pytest.mark.parametrize("name", NAMES)
def test_every_attack_ends_within_its_budget_on_awkward_texts(attacks, name):
    texts = ["good", "great good " * 40, f"good good {'qz' * 300}", "good ... !", "good x"]
    for budget in (2, 7):
        target = Keywords()
        results = attack(attacks, name, texts, target, budget=budget)
        assert all(result.queries <= budget and result.status != "error" for result in results)
        assert sum(map(len, target.batches)) == sum(result.queries for result in results)


@pytest.mark.parametrize("name", ["unfiltered", "pso", "genetic", "pwws", "labels-only", "beam"])
def test_a_search_combines_swaps_up_to_the_cap_and_no_further(attacks, name):
    text = "the good film was a good story"
    (capped,), (free,) = (attack(attacks, name, [text], share=share) for share in (0.1, 1.0))
    assert capped.status == "survived"
    assert (free.status, free.changed >= 2) == ("fooled", True)
    assert [word for word in free.text.split() if word in {"the", "was", "a"}] == ["the", "was", "a"]


def test_a_deletion_that_turns_the_label_is_no_win(attacks):
    (result,) = attack(
        {"x": catalogue({"good": ["great"]}, MaskedWords("", ""), Similarity("", Backend()))["unfiltered"]},
        "x",
        ["a good film"],
    )
    assert (result.status, result.queries) == ("survived", 3)


def test_the_beam_finds_a_pair_of_swaps_that_greed_passes_by(attacks):
    class Paired:
        """Deleting `story` moves it most, and so does swapping it, but only `decent movie` turns it."""

        def ask(self, texts):
            risks = [
                0.9 if "decent movie" in text else 0.1 + 0.2 * ("story" not in text) + 0.1 * ("decent" in text)
                for text in texts
            ]
            return [Reply(int(risk < 0.5), (risk, 1 - risk)) for risk in risks]

    found = [attack(attacks, name, ["good film story"], Paired(), share=0.6)[0] for name in ("unfiltered", "beam")]
    assert [(each.status, each.text) for each in found] == [
        ("survived", "good film story"),
        ("fooled", "decent movie story"),
    ]


def test_texts_are_attacked_side_by_side(attacks):
    target = Keywords()
    attack(attacks, "unfiltered", [f"a good film {number}" for number in range(30)], target)
    assert [len(batch) for batch in target.batches] == [30, 60, 60]


def test_a_failing_target_is_an_error_and_not_a_defence(attacks):
    class Failing(Keywords):
        def ask(self, texts):
            return [
                Reply(None) if "decent" in text else reply
                for text, reply in zip(texts, super().ask(texts), strict=True)
            ]

    assert attack(attacks, "unfiltered", ["a good film"], Failing())[0].status == "error"


def test_a_draft_keeps_all_but_the_swapped_words():
    draft = Draft.of("It's  a Good, well-made film!\n")
    assert draft.swap((2, "Fine"), (4, "")).text == "It's  a Fine, well-made!\n"
    assert [draft.word(place) for place in draft.open_places()] == ["Good", "well-made", "film"]


def test_the_similarity_constraint_drops_what_moves_the_sentence(toy_classifier):
    draft = Draft.of("a good film")
    moves = [draft.swap((1, "GOOD")), draft.swap((1, "awful"))]
    assert Similarity(str(toy_classifier), Backend(Device.CPU, Runtime.TORCH))(0.99999)(moves) == moves[:1]


def test_wordnet_inflects_and_gives_no_antonym():
    assert "movies" in wordnet.synonyms("films")
    assert "bad" not in wordnet.synonyms("good")


@pytest.mark.hub
def test_a_real_masked_model_guesses_words_that_fit():
    guesses = MaskedWords("distilbert/distilbert-base-uncased", "cpu")(20)(
        Draft.of("We saw a good film at the cinema."), 4, Random(0)
    )
    assert "movie" in guesses
