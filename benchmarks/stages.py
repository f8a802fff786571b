"""python -m benchmarks.stages TEST SYNONYMS OUT: what each stage of a bundle adds to the worst case, and what it costs.

OUT has a line for each batch of texts, so the same command resumes, and another adds stages or texts. A text that one
attack has turned is spared the later ones, but for those that are also reported on their own.
"""

import json
import math
import random
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import torch
import typer

from mc2f.cli.flags.attack import MASKED_LM, SENTENCE_ENCODER, open_attacks
from mc2f.common.outputs import write_whole
from mc2f.models.classifier.pretrained import load_encoder
from mc2f.models.defender import Defender
from mc2f.models.options import Device, OnFlag, Runtime
from mc2f.models.policy import Policy
from mc2f.tables import TableOptions, read_dataset, read_synonyms
from mc2f.training.attacks import goals
from mc2f.training.attacks.candidates.word_swaps import Synonyms
from mc2f.training.attacks.driver import Rules, Target, run_attack
from mc2f.training.attacks.search_space import Attack
from mc2f.training.attacks.searches.greedy import Greedy
from mc2f.training.attacks.targets import LocalTarget, Remembering
from mc2f.training.data.splits import Example
from mc2f.training.lexicon import wordnet
from mc2f.training.lexicon.thesaurus import from_table
from mc2f.training.shared_runtime import SharedRuntime
from mc2f.training.summary import describe_accuracy

PLAIN, HARDENED, DEFENDED = "plain", "hardening", "purifier"
ABSTAINING, PROTECTING = "abstaining", "protecting"
HELD_OUT, LISTED, WORST = "held-out", "synonyms and misspellings", "worst case"
_LISTED_ATTACKS = ("unfiltered", "evasive", "deepwordbug", "unicode", "respelled", "beam")
ATTACKS = (*_LISTED_ATTACKS, HELD_OUT, "bert-attack")
BATCH = 20
_NEIGHBOURS = 20

Counts = dict[str, dict[str, int]]


def stages(defender: Defender, plain: Defender, protected: str | None = None) -> dict[str, Defender]:
    """Each adds a stage to the one before, up to the purifier. The rest are the operator's choices."""
    unguarded = replace(defender, bundle=None)
    return {
        PLAIN: plain,
        HARDENED: defender.with_policy(Policy(defence=False)),
        "disguises": replace(unguarded, row_maker=replace(defender.row_maker, moves=None)),
        "words": unguarded,
        DEFENDED: defender,
        ABSTAINING: defender.with_policy(Policy(on_flag=OnFlag.ABSTAIN)),
    } | ({PROTECTING: defender.with_policy(Policy(protect=(protected,)))} if protected else {})


@torch.no_grad()
def embedding_neighbours(encoder: str) -> dict[str, list[str]]:
    """Swaps from a source that the shipped bundle's labels owe nothing to: the nearest of an encoder's tokens."""
    model = load_encoder(encoder, ("", ""))
    vocabulary = json.loads(model.row_maker.tokenizer.json)["model"]["vocab"]
    words = [word for word in vocabulary if word.isalpha() and word.isascii() and len(word) > 2]
    vectors = torch.nn.functional.normalize(model.classifier.word_embeddings.weight[[vocabulary[w] for w in words]])
    nearest = torch.cat([(part @ vectors.T).topk(_NEIGHBOURS + 1).indices[:, 1:] for part in vectors.split(1024)])
    return {word: [words[index] for index in near] for word, near in zip(words, nearest.tolist(), strict=True)}


def chosen_attacks(table: Mapping[str, Sequence[str]]) -> dict[str, Attack]:
    near = from_table(embedding_neighbours(SENTENCE_ENCODER))
    swaps = Synonyms((lambda word: [other for other in near(word) if other not in wordnet.antonyms(word)],))
    known = open_attacks(table, MASKED_LM, SENTENCE_ENCODER, Device.AUTO, Runtime.AUTO)
    return {name: Attack(Greedy(), [swaps], "") if name == HELD_OUT else known[name] for name in ATTACKS}


def _searches(stage: str, attack: str, bare: Target) -> Iterator[tuple[goals.Goal, Target | None]]:
    goal = goals.unflagged if stage == ABSTAINING else goals.wrong
    yield goal, None
    if attack in {"unfiltered", HELD_OUT} and stage not in {PLAIN, HARDENED}:
        yield goal, bare
        if stage in {DEFENDED, ABSTAINING, PROTECTING}:
            yield (goals.evading if stage == ABSTAINING else goals.tripping), None


def survivors(
    stage: str,
    examples: Sequence[Example],
    targets: Mapping[str, Target],
    attacks: Mapping[str, Attack],
    alone: Collection[str],
) -> dict[str, int]:
    """How many texts stay right under all the attacks, under the listed ones, and under each that runs `alone`."""
    standing, counts = list(examples), {}
    for name, attack in attacks.items():
        left = list(examples) if name in alone else standing
        for goal, guide in _searches(stage, name, targets[HARDENED]):
            results = run_attack(attack, goal, left, targets[stage], Rules(), guide)
            left = [each for each, result in zip(left, results, strict=True) if result.status == "survived"]
        counts |= {name: len(left)} if name in alone else {}
        standing = [each for each in standing if each in left]
        counts |= {LISTED: len(standing)} if name == _LISTED_ATTACKS[-1] else {}
    return counts | {"texts": len(examples), WORST: len(standing)}


def sharing(systems: Mapping[str, Defender]) -> dict[str, Target]:
    runtimes = {system.runtime: SharedRuntime(system.runtime) for system in systems.values()}
    shared = {name: replace(system, runtime=runtimes[system.runtime]) for name, system in systems.items()}
    return {name: Remembering(LocalTarget(system)) for name, system in shared.items()}


def costs(system: Defender, examples: Sequence[Example]) -> str:
    """Accuracy on clean texts, and CPU time in batches of 32."""
    started, texts = time.process_time(), [text for text, _ in examples]
    verdicts = [verdict for first in range(0, len(texts), 32) for verdict in system.classify(texts[first : first + 32])]
    seconds, truth = time.process_time() - started, [system.labels[label] for _, label in examples]
    return "; ".join([f"{1000 * seconds / len(texts):.2f} ms a text", *describe_accuracy(verdicts, truth)])


def main(
    test: Path,
    synonyms: Path,
    out: Path,
    bundle: Path | None = None,
    plain: Annotated[Path | None, typer.Option(help="A bundle to compare with, in place of the base model.")] = None,
    stage: Annotated[list[str] | None, typer.Option(help="Measure only this stage. Repeatable.")] = None,
    alone: Annotated[list[str] | None, typer.Option(help="Also report this attack on its own. Repeatable.")] = None,
    only: Annotated[bool, typer.Option(help="Run no attack but those of --alone. Give it an OUT of its own.")] = False,
    attack_class: str | None = None,
    limit: int = 400,
) -> None:
    defender, data = Defender.load(bundle), read_dataset([test], TableOptions(), labelled=True)
    base = defender.require_bundle().manifest.classifier.base
    undefended = Defender.load(plain, defence=False) if plain else Defender.from_classifier(base)
    systems, attacks = stages(defender, undefended, attack_class), chosen_attacks(read_synonyms(synonyms))
    examples = [Example(*row) for row in zip(data.texts, map(defender.labels.index, data.labels or ()), strict=True)]
    pool = [each for each in examples if attack_class in {None, defender.labels[each.label]}]
    sample, single = random.Random(0).sample(pool, len(pool))[:limit], [ATTACKS[0], *(alone or ())]
    reported = [*single, LISTED, WORST]
    if only:
        reported = single = single[1:]
        attacks = {name: attacks[name] for name in single}
    done: dict[int, Counts] = dict(enumerate(map(json.loads, out.read_text().splitlines() if out.exists() else [])))
    for index, first in enumerate(range(0, len(sample), BATCH)):
        counts, batch, targets = done.setdefault(index, {}), sample[first : first + BATCH], sharing(systems)
        for name in stage or systems:
            if (old := counts.get(name, {})).get("texts") != len(batch) or not old.keys() >= set(single):
                counts[name] = survivors(name, batch, targets, attacks, single)
                write_whole(out, "".join(f"{json.dumps(line)}\n" for line in done.values()))
    for name in stage or systems:
        lines = [done[index][name] for index in range(math.ceil(len(sample) / BATCH))]
        shares = {key: sum(line[key] for line in lines) / len(sample) for key in reported}
        print(f"{name}: {costs(systems[name], examples)}", *(f"{k}: {v:.1%}" for k, v in shares.items()), sep="; ")


if __name__ == "__main__":
    typer.run(main)
