"""Fitting the word mover, and trying it on held-out texts. A bundle keeps it only if it helps."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mc2f.common.progress import say
from mc2f.models.classifier.moves import Moves
from mc2f.models.classifier.pretrained import Pretrained
from mc2f.models.defender import Defender
from mc2f.models.reader.words.frequencies import general_frequencies
from mc2f.training.attacks.pairs import PairAttack, Strength
from mc2f.training.attacks.targets import LocalTarget
from mc2f.training.data.sign_test import beyond_chance
from mc2f.training.data.splits import Labelled, first_within, in_turns
from mc2f.training.defence.readers import class_of
from mc2f.training.defence.thresholds import classify_all
from mc2f.training.lexicon.thesaurus import thesauri_with
from mc2f.training.lexicon.word_counts import Usage
from mc2f.training.lexicon.word_mover import Words, choose_moves
from mc2f.training.run import Run

_MOST_CLEAN_LOSS = 0.5  # points
_ATTACK = Strength(share=0.3, reranks=False)
# The most words in the clean texts of a trial, and in those that are attacked.
_WORDS = {"cpu": (20_000, 1200), "cuda": (1_000_000, 50_000)}
_FEWEST_TEXTS = 100, 20


def fit_moves(run: Run, model: Pretrained, examples: Sequence[Labelled]) -> Moves | None:
    """The word mover of a `run`'s `model`, whose reader has counted the words of these `examples`."""
    reader, exclusive = model.row_maker.reader, model.classifier.task.exclusive
    if not (reader and reader.lexicon):
        return None
    usage = Usage.of((text, class_of(labels, exclusive=exclusive)) for text, labels in examples)
    # The moves are stored, so they must not hold a word that the lexicon leaves out as private.
    usage = replace(usage, by_class={word: seen for word, seen in usage.by_class.items() if reader.lexicon.knows(word)})
    general = general_frequencies(run.language)
    words = Words(usage, reader.lexicon.tied, thesauri_with(run.synonyms), lambda word: 10 ** -general.cost(word))
    return choose_moves(words, model.row_maker.tokenizer, model.classifier.word_embeddings.weight)


def tried_words(defender: Defender, held_out: Sequence[Labelled], attack: PairAttack, limit: float | None) -> Defender:
    """The `defender`, without its word mover unless that pays on the `held_out` texts and under the `attack`.

    `limit` is the user's on the loss of clean accuracy, in points.
    """
    if defender.row_maker.moves is None:
        return defender
    without = replace(defender, row_maker=replace(defender.row_maker, moves=None))
    for_clean, for_attack = zip(_WORDS[attack.device], _FEWEST_TEXTS, strict=True)
    clean = first_within(held_out, *for_clean)
    new, old = (_right(system, clean) for system in (defender, without))
    sound = [example for example, right in zip(clean, new & old, strict=True) if right and example.labels]
    attacked = first_within(in_turns(sound), *for_attack)
    stands, stood = (_withstood(system, attacked, attack) for system in (defender, without))
    mended, broken, saved, lost = (int(each.sum()) for each in (new > old, new < old, stands > stood, stands < stood))
    most_loss = min(_MOST_CLEAN_LOSS, 100 if limit is None else limit)
    # With a harmful label the moved words are one more view, and a second pass of the encoder needs a sure gain.
    gains = beyond_chance(saved, lost) if defender.harmful else saved > lost
    kept = gains and 100 * (broken - mended) <= most_loss * len(clean)
    say(
        f"The word mover is {'kept' if kept else 'left out'}. Of {len(clean)} held-out texts it mends {mended} "
        f"and breaks {broken}; of {len(attacked)} under attack it saves {saved} and loses {lost}."
    )
    return defender if kept else without


def _right(system: Defender, examples: Sequence[Labelled]) -> NDArray[np.bool_]:
    verdicts = classify_all(system, [text for text, _ in examples], "Trying the word mover")
    given = (tuple(sorted(map(system.labels.index, verdict.labels))) for verdict in verdicts)
    return np.array([labels == example.labels for labels, example in zip(given, examples, strict=True)], bool)


def _withstood(system: Defender, examples: Sequence[Labelled], attack: PairAttack) -> NDArray[np.bool_]:
    return np.array(replace(attack, strength=_ATTACK, target=LocalTarget(system)).withstood(examples), bool)
