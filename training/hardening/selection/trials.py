"""The trials that the plain classifier and each blend go through."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch.nn.functional import normalize
from wordfreq import top_n_list

from mc2f.models.classifier.pretrained import Pretrained
from mc2f.training.attacks.draft import Draft
from mc2f.training.attacks.gradients import WhiteBox
from mc2f.training.attacks.pairs import PairAttack, Strength
from mc2f.training.data.splits import Labelled, first_within, in_turns
from mc2f.training.hardening.selection import foreign
from mc2f.training.hardening.trainer import reading_of
from mc2f.training.lexicon import wordnet
from mc2f.training.lexicon.stop_words import is_stop
from mc2f.training.lexicon.thesaurus import Thesaurus, from_table, thesauri_with

_JOINED = 6
_ATTACK = Strength(share=0.2, rounds=1)
# The most words in the clean, the joined and the attacked texts.
_WORDS = {"cpu": (30_000, 3000, 2000), "cuda": (1_000_000, 100_000, 100_000)}
_FEWEST = 200, 20, 30  # texts, however long they are
_VOCABULARY = 30_000
_NEIGHBOURS = 8


@dataclass(frozen=True)
class Marks:
    """Whether a classifier got each text right: `clean`, `joined` to others, `foreign`, and `attacked` with
    the swaps that hardening has seen and with `unseen` ones.
    """

    clean: list[bool]
    joined: list[bool]
    foreign: list[bool]
    attacked: list[bool]
    unseen: list[bool]


@dataclass(frozen=True)
class Trials:
    """Texts for a `model`, as its reader gives them. Those to be `attacked` are among the `clean` ones."""

    model: Pretrained
    attack: PairAttack
    unseen_attack: PairAttack
    clean: list[Labelled]
    joined: list[Labelled]
    foreign: list[Labelled]
    attacked: list[Labelled]

    @classmethod
    def of(
        cls,
        model: Pretrained,
        held_out: Sequence[Labelled],
        innocent: tuple[int, ...] | None,
        synonyms: Mapping[str, Sequence[str]] | None,
        seed: int,
    ) -> Self:
        """From `held_out` texts, and foreign ones if their `innocent` labels are known.

        The attack draws on `synonyms` too, with this `seed`. The `model` must have its plain weights.
        """
        attack = PairAttack(model.classifier, model.row_maker, synonyms, seed, _ATTACK)
        for_clean, for_joined, for_attack = zip(_WORDS[attack.device], _FEWEST, strict=True)
        clean = [
            Labelled(reading_of(text, model.row_maker), labels) for text, labels in first_within(held_out, *for_clean)
        ]
        abroad = (
            []
            if innocent is None
            else [Labelled(reading_of(text, model.row_maker), innocent) for text in foreign.SENTENCES]
        )
        joined = first_within(in_turns(list(_joined(clean))), *for_joined)
        attacked = first_within(in_turns([example for example in clean if example.labels]), *for_attack)
        unseen = unseen_swaps(model, (text for text, _ in attacked), thesauri_with(synonyms))
        return cls(model, attack, replace(attack, only=unseen), clean, joined, abroad, attacked)

    def mark(self) -> Marks:
        """The marks of the model's classifier, with the weights that it has now."""
        clean, joined, abroad = map(self._right, (self.clean, self.joined, self.foreign))
        right = dict(zip(self.clean, clean, strict=True))

        def under(attack: PairAttack) -> list[bool]:
            withstood = iter(attack.withstood([example for example in self.attacked if right[example]]))
            return [right[example] and next(withstood) for example in self.attacked]

        return Marks(clean, joined, abroad, under(self.attack), under(self.unseen_attack))

    def _right(self, examples: Sequence[Labelled]) -> list[bool]:
        box = WhiteBox(self.model.classifier, self.model.row_maker.with_reader(None))
        replies = zip(box.ask([text for text, _ in examples]), examples, strict=True)
        return [tuple(sorted(reply.given)) == labels for reply, (_, labels) in replies]


def _joined(examples: Sequence[Labelled]) -> Iterator[Labelled]:
    """Long texts, each made of several with the same labels."""
    for labels in dict.fromkeys(labels for _, labels in examples):
        texts = [text for text, own in examples if own == labels]
        for last in range(_JOINED, len(texts) + 1, _JOINED):
            yield Labelled(" ".join(texts[last - _JOINED : last]), labels)


@torch.no_grad()
def unseen_swaps(model: Pretrained, texts: Iterable[str], seen: Sequence[Thesaurus]) -> Thesaurus:
    """For the words of the `texts`, the nearest in the `model`'s embeddings, less antonyms and what is in `seen`.

    A classifier can gain under the synonyms that it was trained on, and lose under others.
    Unlike a thesaurus, this covers names. Some swaps change the meaning, but they do so for every candidate alike.
    """
    own = {draft.word(place).lower() for draft in map(Draft.of, texts) for place in draft.open_places()}
    words = sorted(word for word in {*own, *top_n_list("en", _VOCABULARY)} if word.isalpha() and not is_stop(word))
    spellings = zip(words, model.row_maker.tokenizer.ids([f" {word}" for word in words]), strict=True)
    tokens = {word: ids[0] for word, ids in spellings if len(ids) == 1}
    words, vectors = list(tokens), normalize(model.classifier.word_embeddings.weight[list(tokens.values())])
    table = {}
    for word, vector in zip(words, vectors, strict=True):
        if word in own:
            barred = {word, *wordnet.antonyms(word), *(other for thesaurus in seen for other in thesaurus(word))}
            nearest = (vectors @ vector).topk(min(_NEIGHBOURS + len(barred), len(words))).indices.tolist()
            table[word] = [words[at] for at in nearest if words[at] not in barred][:_NEIGHBOURS]
    return from_table(table)
