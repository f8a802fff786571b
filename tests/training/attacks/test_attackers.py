import re
from collections import Counter
from dataclasses import replace
from random import Random
from statistics import median

import numpy as np
import pytest
import torch

from mc2f.models.classifier.moves import Move, Moves
from mc2f.models.classifier.rows import pad
from mc2f.models.runtimes import Backend
from mc2f.training.attacks import goals
from mc2f.training.attacks.adaptive import Gradients, Route
from mc2f.training.attacks.candidates.masked import MaskedWords
from mc2f.training.attacks.candidates.respellings import respell
from mc2f.training.attacks.catalogue import catalogue
from mc2f.training.attacks.constraints import Similarity
from mc2f.training.attacks.draft import Draft
from mc2f.training.attacks.driver import Rules, run_attack
from mc2f.training.attacks.goals import NO_LABEL, Reply
from mc2f.training.attacks.search_space import Gradient, Knowledge
from mc2f.training.attacks.surrogate import Surrogate
from tests import toy

ATTACKS = catalogue(toy.SWAPS, MaskedWords("", "cpu"), Similarity("", Backend()))


@pytest.fixture(scope="module")
def knowledge():
    rows = toy.reviews(300)
    return Knowledge(Surrogate([text for text, _ in rows], [[toy.LABELS.index(label)] for _, label in rows]).weigh)


def test_respellings_come_in_the_shares_that_people_make_them_in():
    def kind(word, spelling):
        plain = spelling.lower()
        if plain == word or not plain.isalpha():
            return "case" if plain == word else "sign"
        return "longer" if len(plain) > len(word) else "shorter" if len(plain) < len(word) else "accent"

    random, words = Random(0), ["boring", "awful", "dull", "weak"]
    kinds = Counter(kind(word, respell(word, random)) for word in words for _ in range(500))
    people = {"case": 236, "longer": 227, "sign": 78, "shorter": 109, "accent": 9}
    assert {name: count / 2000 for name, count in kinds.items()} == pytest.approx(
        {name: count / 659 for name, count in people.items()}, abs=0.04
    )


@pytest.mark.parametrize(("name", "tries"), [("human", 5), ("transfer", 2)])
def test_a_blind_attacker_goes_for_the_telling_word_and_heeds_no_score(name, tries, knowledge):
    def sent(seed):
        texts, random = [], Random(seed)

        class Steady:
            def ask(self, asked):
                texts.extend(asked)
                return [Reply(0, (0.9, random.uniform(0, 0.1))) for _ in asked]

        examples = [("the music was awful and the director was a window", 0)]
        run_attack(ATTACKS[name], goals.wrong_by_label, examples, Steady(), Rules(), knowledge=knowledge)
        return texts[1:]

    texts = sent(0)
    assert (texts, len(texts), "awful" in texts[0].split()) == (sent(1), tries, False)
    if name == "human":
        assert re.fullmatch(r"the music was \S+ and the director was a window", texts[0])
        assert ("*" in texts[2], len(texts[4].split()) > 20) == (True, True)


def test_the_goal_against_several_labels_is_to_lose_one():
    both, other, none = (
        Reply(1, (0.6, 0.9), labels=(1, 0)),
        Reply(1, (0.4, 0.9), labels=(1,)),
        Reply(NO_LABEL, (0.1, 0.1), labels=()),
    )
    standings = [goals.wrong(reply, reply, 0) for reply in (both, other, none)]
    assert [standing.won for standing in standings] == [False, True, True]
    assert [standing.progress for standing in standings] == pytest.approx([-0.405, 0.405, 2.197], abs=1e-3)


@pytest.mark.slow
def test_the_gradient_finds_the_word_that_decides(defender):
    gradients, found = Gradients(defender, defender.bundle.weights.load), []
    for text, label in toy.reviews(20, seed=3):
        draft = Draft.of(text)
        options = {place: ["awful", "great", "superb", "dull"] for place in draft.open_places()}
        (place, _), *_ = gradients.rankers(Route.HEAD, [Gradient(draft, toy.LABELS.index(label))])[0](options)
        found.append(draft.word(place) in toy.SWAPS)
    assert sum(found) >= 14


@pytest.mark.slow
def test_the_unrolled_gradient_sees_where_the_word_mover_moves_a_word(defender):
    classifier, ids = defender.bundle.weights.load(), defender.row_maker.tokenizer.ids
    exchanged = {"awful": "superb", "superb": "awful"}
    moved = {word: Move(other, *ids([other]), [1.0], 1.0) for word, other in exchanged.items()}
    moves = Moves.of(moved, classifier.word_embeddings.num_embeddings)
    purifying = replace(defender, row_maker=replace(defender.row_maker, moves=moves))
    gradients, draft = Gradients(purifying, defender.bundle.weights.with_moves(moves).load), Draft.of("a good film")
    unrolled, skipped = (
        gradients.rankers(route, [Gradient(draft, 1)])[0]({1: [*moved]}) for route in (Route.UNROLLED, Route.SKIPPED)
    )
    assert len(skipped) == 2
    assert unrolled == skipped[::-1]


@pytest.mark.slow
def test_the_unrolled_gradient_is_that_of_the_purified_margin_and_the_skipped_one_is_not(defender, unlikely):
    """From a few texts the purifier's end swings widely with its start. So the gradient and the finite difference
    start from the same float64 features, the step is tiny, and the median of several texts counts.
    """
    classifier, manifold = defender.bundle.weights.load().double(), defender.signals.manifold
    gradients, texts = Gradients(defender, lambda: classifier), unlikely[-7:]

    @torch.no_grad()
    def purified_margin(text, shift):
        (row,) = defender.row_maker.raw(text).rows
        threshold = np.array([defender.assess([defender.tokenize(text)])[0].goal])
        purified = manifold.purify(classifier.features(*pad([row]), shift[None]).numpy(), threshold)
        return defender.task.margin(defender.runtime.head(purified.features), np.array([1])).item()

    def relative_error(route, text):
        ((slope,),) = gradients.box(route, text).gradients([text], [1])
        step = 1e-9 * slope / slope.norm()
        measured = (purified_margin(text, step) - purified_margin(text, -step)) / 2e-9
        return abs(measured / float(slope.norm()) - 1)

    assert median(relative_error(Route.UNROLLED, text) for text in texts) < 0.01
    assert median(relative_error(Route.SKIPPED, text) for text in texts) > 0.01
    slopes = {route: gradients.box(route, texts[-1]).gradients(texts[-1:], [1])[0][0] for route in Route}
    for route in (Route.SKIPPED, Route.DETECTOR):
        assert not torch.allclose(slopes[route], slopes[Route.HEAD])
        assert not torch.allclose(slopes[route], slopes[Route.UNROLLED])
