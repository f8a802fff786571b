"""Fitting the word mover, and trying whether a purifier helps. A bundle keeps only those that do."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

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
    thesaurus = thesauri_with(run.synonyms)[0]  # adding the looser ones turns more honest texts, and gains nothing
    words = Words(usage, reader.lexicon.tied, thesaurus, lambda word: 10 ** -general.cost(word))
    return choose_moves(words, model.row_maker.tokenizer, model.classifier.word_embeddings.weight)


def tried_words(defender: Defender, held_out: Sequence[Labelled], attack: PairAttack, limit: float | None) -> Defender:
    """The `defender`, without its word mover unless that pays on the `held_out` texts and under the `attack`.

    `limit` is the user's on the loss of clean accuracy, in points.
    """
    if defender.row_maker.moves is None:
        return defender
    without = replace(defender, row_maker=replace(defender.row_maker, moves=None))
    trial = compare(defender, without, held_out, attack)
    trial.report("word mover", kept=(kept := trial.pays(min(_MOST_CLEAN_LOSS, 100 if limit is None else limit))))
    return defender if kept else without


def tried_features(defender: Defender, held_out: Sequence[Labelled], attack: PairAttack) -> Defender:
    """The `defender`, without the purifier of its features unless that pays on the `held_out` texts under `attack`.

    It acts on texts near the boundary, where any move is right half of the time. So it must also do better than chance.
    """
    bundle = defender.require_bundle()
    stages = {name: version for name, version in bundle.manifest.stages.items() if name != "purifier"}
    without = replace(defender, bundle=replace(bundle, manifest=bundle.manifest.model_copy(update={"stages": stages})))
    trial = compare(defender, without, held_out, attack)
    trial.report("feature purifier", kept=(kept := trial.pays(_MOST_CLEAN_LOSS) and trial.beyond_chance))
    return defender if kept else without


@dataclass(frozen=True)
class Trial:
    """What a purifier did to so many `clean` texts, and to so many `attacked` ones. Each system was attacked itself."""

    clean: int
    mended: int
    broken: int
    attacked: int
    saved: int
    lost: int

    def pays(self, most_clean_loss: float) -> bool:
        """Whether it gains under attack, and costs at most so many points on clean texts."""
        return self.saved > self.lost and 100 * (self.broken - self.mended) <= most_clean_loss * self.clean

    @property
    def beyond_chance(self) -> bool:
        """A one-sided sign test on all the texts whose outcome it changed."""
        return beyond_chance(self.mended + self.saved, self.broken + self.lost)

    def report(self, name: str, *, kept: bool) -> None:
        say(
            f"The {name} is {'kept' if kept else 'left out'}. Of {self.clean} held-out texts it mends {self.mended} "
            f"and breaks {self.broken}; of {self.attacked} under attack it saves {self.saved} and loses {self.lost}."
        )


def compare(purifying: Defender, other: Defender, held_out: Sequence[Labelled], attack: PairAttack) -> Trial:
    """Try a `purifying` defender beside the `other`, which lacks a purifier, on `held_out` texts under `attack`."""
    for_clean, for_attack = zip(_WORDS[attack.device], _FEWEST_TEXTS, strict=True)
    clean = first_within(held_out, *for_clean)
    new, old = (_right(system, clean) for system in (purifying, other))
    sound = [example for example, right in zip(clean, new & old, strict=True) if right and example.labels]
    attacked = first_within(in_turns(sound), *for_attack)
    stands, stood = (_withstood(system, attacked, attack) for system in (purifying, other))
    changes = (int(marks.sum()) for marks in (new > old, new < old, stands > stood, stands < stood))
    mended, broken, saved, lost = changes
    return Trial(len(clean), mended, broken, len(attacked), saved, lost)


def _right(system: Defender, examples: Sequence[Labelled]) -> NDArray[np.bool_]:
    verdicts = classify_all(system, [text for text, _ in examples], "Trying a purifier")
    given = (tuple(sorted(map(system.labels.index, verdict.labels))) for verdict in verdicts)
    return np.array([labels == example.labels for labels, example in zip(given, examples, strict=True)], bool)


def _withstood(system: Defender, examples: Sequence[Labelled], attack: PairAttack) -> NDArray[np.bool_]:
    return np.array(replace(attack, strength=_ATTACK, target=LocalTarget(system)).withstood(examples), bool)
