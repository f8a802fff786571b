"""The trials that the plain classifier and each blend go through."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from mc2f.models.classifier.network import POOLED
from mc2f.models.classifier.pretrained import Pretrained
from mc2f.models.runtimes.torch_runtime import TorchRuntime
from mc2f.training.data.pair_attack import PairAttack, Strength
from mc2f.training.data.splits import Labelled, first_within, in_turns
from mc2f.training.hardening.check import foreign
from mc2f.training.hardening.check.unseen import unseen_swaps
from mc2f.training.hardening.trainer import reading_of
from mc2f.training.lexicon.thesaurus import thesauri_with

_JOINED = 6
_ATTACK = Strength(share=0.2, rounds=1)
# The most words in the clean, the joined and the attacked texts.
_WORDS = {"cpu": (30_000, 3000, 2000), "cuda": (1_000_000, 100_000, 100_000)}
_FEWEST = 200, 20, 30  # texts, however long they are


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
            pairs = attack([example for example in self.attacked if right[example]])
            withstood = {pair.original for pair in pairs if pair.adversarial is None}
            return [text in withstood for text, _ in self.attacked]

        return Marks(clean, joined, abroad, under(self.attack), under(self.unseen_attack))

    def _right(self, examples: Sequence[Labelled]) -> list[bool]:
        if not examples:
            return []
        task, runtime = self.model.classifier.task, TorchRuntime(self.model.classifier, self.attack.device)
        items = list(map(self.model.row_maker.with_reader(None), (text for text, _ in examples)))
        logits = runtime.head(runtime.encode([row for item in items for row in item.rows])[POOLED]).cpu()
        by_text = zip(logits.split([len(item.rows) for item in items]), examples, strict=True)
        return [tuple(sorted(task.given(task.combine(rows.numpy())))) == labels for rows, (_, labels) in by_text]


def _joined(examples: Sequence[Labelled]) -> Iterator[Labelled]:
    """Long texts, each made of several with the same labels."""
    for labels in dict.fromkeys(labels for _, labels in examples):
        texts = [text for text, own in examples if own == labels]
        for last in range(_JOINED, len(texts) + 1, _JOINED):
            yield Labelled(" ".join(texts[last - _JOINED : last]), labels)
