"""Whether a bundle keeps its word mover, with a real attack on a real toy classifier."""

from dataclasses import replace

import pytest

from mc2f import Defender
from mc2f.models.bundle.storage import Bundle
from mc2f.models.classifier.moves import Move, Moves
from mc2f.models.runtimes.torch_runtime import TorchRuntime
from mc2f.training.attacks.pairs import PairAttack
from mc2f.training.data.splits import Labelled
from mc2f.training.defence.word_mover_trial import tried_words
from mc2f.training.lexicon.thesaurus import from_table
from tests import toy

HELD_OUT = [
    Labelled(f"the film was {word}", (label,))
    for label, words in enumerate((toy.NEGATIVE, toy.POSITIVE))
    for word in words
]
# Each word's only synonym is one that the toy reads as the other class.
MISREAD = {"good": ["weak"], "great": ["weak"], "lovely": ["weak"]}


def tried(toy_bundle, moved, held_out, protect=()):
    bundle, defender = (
        Bundle.open(toy_bundle),
        Defender.load(toy_bundle, runtime="torch", device="cpu", protect=protect),
    )
    classifier, ids = bundle.load_classifier(), defender.row_maker.tokenizer.ids
    moves = {word: Move(toward, ids([toward])[0], [1.0], 1.0) for word, toward in moved.items()}
    moves = Moves.of(moves, classifier.word_embeddings.num_embeddings)
    runtime = TorchRuntime(bundle.load_classifier().with_moves(moves), "cpu")
    defender = replace(defender, row_maker=replace(defender.row_maker, moves=moves), runtime=runtime, bundle=None)
    return tried_words(defender, held_out, PairAttack(classifier, defender.row_maker, MISREAD, 0), None)


@pytest.mark.parametrize(
    ("moved", "honest_use", "stays"),
    [({"weak": "good"}, False, True), ({"weak": "good"}, True, False), ({"xylophone": "good"}, False, False)],
    ids=["it stops the attack", "it breaks clean texts", "it does nothing"],
)
def test_the_word_mover_is_kept_only_where_it_pays(toy_bundle, monkeypatch, capsys, moved, honest_use, stays):
    monkeypatch.setattr("mc2f.training.attacks.pairs.thesauri_with", lambda table: [from_table(table)])
    held_out = [example for example in HELD_OUT if honest_use or "weak" not in example.text]
    assert (tried(toy_bundle, moved, held_out).row_maker.moves is not None) == stays
    assert ("is kept" if stays else "is left out") in capsys.readouterr().err


def test_with_a_harmful_label_a_gain_that_could_be_chance_is_not_enough(toy_bundle, monkeypatch, capsys):
    monkeypatch.setattr("mc2f.training.attacks.pairs.thesauri_with", lambda table: [from_table(table)])
    few = [example for example in HELD_OUT if "weak" not in example.text]
    more = [Labelled(text.replace("film", word), labels) for text, labels in few for word in ("film", "plot")]
    assert tried(toy_bundle, {"weak": "good"}, few, protect="positive").row_maker.moves is None
    assert "saves 3 and loses 0" in capsys.readouterr().err
    assert tried(toy_bundle, {"weak": "good"}, more, protect="positive").row_maker.moves is not None
