"""python -m benchmarks.greedy_swaps TEXTS: a bundle's accuracy, clean and under the `unfiltered` attack.

The swaps are WordNet's, or those of --synonyms. Nothing judges their meaning.
"""

import random
from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer

from mc2f.models.defender import Defender
from mc2f.tables import TableOptions, read_dataset, read_synonyms
from mc2f.training.attacks import goals
from mc2f.training.attacks.candidates.word_swaps import Synonyms
from mc2f.training.attacks.driver import Rules, run_attack
from mc2f.training.attacks.search_space import Attack
from mc2f.training.attacks.searches.greedy import Greedy
from mc2f.training.attacks.targets import LocalTarget, local_targets
from mc2f.training.lexicon.thesaurus import thesauri_with


def main(
    texts: Path,
    bundle: Path | None = None,
    synonyms: Path | None = None,
    base: Annotated[str | None, typer.Option(help="Also the classifier that the bundle was hardened from.")] = None,
    limit: Annotated[int, typer.Option(help="Texts to attack.")] = 300,
) -> None:
    defender, data = Defender.load(bundle), read_dataset([texts], TableOptions(), labelled=True)
    examples = [(text, defender.labels.index(label)) for text, label in zip(data.texts, data.labels or (), strict=True)]
    attacked = random.Random(0).sample(examples, min(limit, len(examples)))
    attack = Attack(Greedy(), [Synonyms(thesauri_with(read_synonyms(synonyms) if synonyms else None)[:1])])
    bare, defended = local_targets(defender)
    systems = {"defended": defended, "undefended": bare, "base": base and LocalTarget(Defender.from_classifier(base))}
    for name, target in systems.items():
        if target:
            replies = zip(target.ask(data.texts), examples, strict=True)
            clean = fmean(reply.label == label for reply, (_, label) in replies)
            results = run_attack(attack, goals.wrong, attacked, target, Rules())
            right = fmean(result.status == "survived" for result in results)
            print(f"{name}: {100 * clean:.1f} clean; {100 * right:.1f} of {len(attacked)} under attack", flush=True)


if __name__ == "__main__":
    typer.run(main)
