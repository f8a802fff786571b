"""python -m benchmarks.stages TEST SYNONYMS OUT: what each stage of a bundle adds to the worst case, and what it costs.

OUT gains a line for each batch of texts, so the same command resumes. A text that one attack has turned is spared the
others, but for those that are also reported on their own.
"""

import json
import random
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import torch
import typer

from mc2f.cli.attack_options import MASKED_LM, SENTENCE_ENCODER, open_attacks
from mc2f.models.defender import Defender, Policy
from mc2f.models.options import Device, OnFlag, Runtime
from mc2f.models.pretrained import load_encoder
from mc2f.tables import TableOptions, read_dataset, read_synonyms
from mc2f.training.attacks import goals, wordnet
from mc2f.training.attacks.catalogue import Attack
from mc2f.training.attacks.running import Rules, Target, run_attack
from mc2f.training.attacks.searches import Greedy
from mc2f.training.attacks.synonyms import Synonyms, from_table
from mc2f.training.evaluation.targets import LocalTarget, Remembering, SharedRuntime
from mc2f.training.splits import Example

PLAIN, HARDENED, DEFENDED, ABSTAINING = "plain", "hardening", "detector and purifier", "abstaining"
HELD_OUT = "held-out"
ATTACKS = ("unfiltered", "evasive", "deepwordbug", "unicode", HELD_OUT, "respelled", "bert-attack", "beam")
REPORTED_ALONE = {PLAIN: {"unicode", HELD_OUT, "bert-attack"}, DEFENDED: {"unicode", HELD_OUT, "bert-attack"}}
BATCH = 20
_NEIGHBOURS = 20


def stages(defender: Defender, plain: Defender) -> dict[str, Defender]:
    """Each adds a stage to the one before."""
    rows, unguarded = defender.row_maker, replace(defender, bundle=None)
    unrepaired = rows.with_lexicon(rows.lexicon and replace(rows.lexicon, repairs={}))
    return {
        PLAIN: plain,
        HARDENED: defender.with_policy(Policy(defence=False)),
        "undoing disguises": replace(unguarded, row_maker=unrepaired),
        "repair": unguarded,
        DEFENDED: defender,
        ABSTAINING: defender.with_policy(Policy(on_flag=OnFlag.ABSTAIN)),
    }


@torch.no_grad()
def embedding_neighbours(encoder: str) -> dict[str, list[str]]:
    """Swaps from a source that neither hardening nor repair draws on: the nearest words in an encoder's embeddings."""
    model = load_encoder(encoder, ("", ""))
    vocabulary = json.loads(model.row_maker.tokenizer_json)["model"]["vocab"]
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
    if attack == "unfiltered" and stage not in {PLAIN, HARDENED}:
        yield goal, bare
        if stage in {DEFENDED, ABSTAINING}:
            yield (goals.evading if stage == ABSTAINING else goals.tripping), None


def survivors(
    examples: Sequence[Example], systems: Mapping[str, Defender], attacks: Mapping[str, Attack]
) -> dict[str, dict[str, int]]:
    """By stage: how many texts stay right under all the attacks, and under each of those that ran on every text."""
    targets = {name: Remembering(LocalTarget(system)) for name, system in systems.items()}
    counts: dict[str, dict[str, int]] = {}
    for stage, target in targets.items():
        standing, counts[stage] = list(examples), {}
        for name, attack in attacks.items():
            alone = name == ATTACKS[0] or name in REPORTED_ALONE.get(stage, ())
            left = list(examples) if alone else standing
            for goal, guide in _searches(stage, name, targets[HARDENED]):
                results = run_attack(attack, goal, left, target, Rules(), guide)
                left = [each for each, result in zip(left, results, strict=True) if result.status == "survived"]
            counts[stage] |= {name: len(left)} if alone else {}
            standing = [each for each in standing if each in left]
        counts[stage]["worst case"] = len(standing)
    return counts


def sharing(systems: Mapping[str, Defender]) -> dict[str, Defender]:
    runtimes = {system.runtime: SharedRuntime(system.runtime) for system in systems.values()}
    return {name: replace(system, runtime=runtimes[system.runtime]) for name, system in systems.items()}


def costs(system: Defender, examples: Sequence[Example]) -> tuple[float, float]:
    """Clean accuracy, and milliseconds of CPU time a text in batches of 32."""
    started, right = time.process_time(), 0
    for first in range(0, len(examples), 32):
        texts, labels = zip(*examples[first : first + 32], strict=True)
        right += sum(got.label == system.labels[want] for got, want in zip(system.classify(texts), labels, strict=True))
    return 100 * right / len(examples), 1000 * (time.process_time() - started) / len(examples)


def main(test: Path, synonyms: Path, out: Path, bundle: Path | None = None, limit: int = 400) -> None:
    defender, data = Defender.load(bundle), read_dataset([test], TableOptions(), labelled=True)
    systems = stages(defender, Defender.from_classifier(defender.require_bundle().manifest.classifier.base))
    examples = [Example(*row) for row in zip(data.texts, map(defender.labels.index, data.labels or ()), strict=True)]
    sample, shared = random.Random(0).sample(examples, limit), sharing(systems)
    attacks = chosen_attacks(read_synonyms(synonyms))
    done = [json.loads(line) for line in out.read_text().splitlines()] if out.exists() else []
    for first in range(BATCH * len(done), limit, BATCH):
        done.append(survivors(sample[first : first + BATCH], shared, attacks))
        out.write_text("".join(f"{json.dumps(batch)}\n" for batch in done))
    for stage, system in systems.items():
        figures = {name: round(100 * sum(batch[stage][name] for batch in done) / limit, 1) for name in done[0][stage]}
        clean, milliseconds = costs(system, examples)
        print(f"{stage}: clean {clean:.1f}, {milliseconds:.1f} ms, {figures}")


if __name__ == "__main__":
    typer.run(main)
