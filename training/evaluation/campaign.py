"""Running every planned attack on a sample, a few texts at a time, so that a killed run resumes."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace

from mc2f.common.checkpoints import Checkpoints
from mc2f.common.progress import progress
from mc2f.training.attacks import goals
from mc2f.training.attacks.catalogue import Attack
from mc2f.training.attacks.driver import Result, Rules, Target, run_attack
from mc2f.training.attacks.goals import Reply
from mc2f.training.data.splits import Example
from mc2f.training.evaluation import suites
from mc2f.training.evaluation.suites import Run
from mc2f.training.evaluation.targets import Remembering

Results = dict[Run, list[Result]]

_TEXTS_AT_ONCE = 25
_GOALS = {suites.STEALTHY: goals.unflagged, suites.EVADING: goals.evading, suites.TRIPPING: goals.tripping}


@dataclass(frozen=True)
class Campaign:
    systems: Mapping[str, Target]
    attacks: Mapping[str, Attack]
    runs: Sequence[Run]
    rules: Rules

    def run(self, examples: Sequence[Example], checkpoints: Checkpoints) -> Results:
        results: Results = {run: [] for run in self.runs}
        with progress("Attacking", len(examples) * len(self.runs)) as advance:
            for first in range(0, len(examples), _TEXTS_AT_ONCE):
                part, done = examples[first : first + _TEXTS_AT_ONCE], {}
                systems = {name: Remembering(target) for name, target in self.systems.items()}
                for number, run in enumerate(self.runs):
                    if saved := checkpoints.load(f"{first}-{number}"):
                        done[run] = [Result(status, text, Reply(*reply), *rest) for status, text, reply, *rest in saved]
                    else:
                        done[run] = self._confirmed(run, part, self._one(run, part, systems, done))
                        checkpoints.save(f"{first}-{number}", list(map(astuple, done[run])))
                    results[run] += done[run]
                    advance(len(part))
        return results

    def _one(self, run: Run, part: Sequence[Example], systems: Mapping[str, Target], done: Results) -> list[Result]:
        target = systems[run.system]
        if run.mode == suites.REPLAY:
            return _replayed(part, done[Run(suites.UNDEFENDED, run.attack, suites.LIVE)], target)
        goal = goals.wrong_by_label if run.attack == suites.LABELS_ONLY else _GOALS.get(run.mode, goals.wrong)
        guide = systems[suites.UNDEFENDED] if run.mode == suites.GUIDED else None
        return run_attack(self.attacks[run.attack], goal, part, target, self.rules, guide)

    def _confirmed(self, run: Run, part: Sequence[Example], results: list[Result]) -> list[Result]:
        """Ask again, past the cache. A win that does not repeat shows a system that answers by chance: an error."""
        wins = [index for index, result in enumerate(results) if result.status == "fooled"]
        for index, reply in zip(wins, self.systems[run.system].ask([results[at].text for at in wins]), strict=True):
            if not reply.is_wrong(part[index].label):
                results[index] = replace(results[index], status="error")
        return results


def _replayed(part: Sequence[Example], sources: Sequence[Result], target: Target) -> list[Result]:
    clean, shown = target.ask([text for text, _ in part]), target.ask([source.text for source in sources])
    results = []
    for (text, truth), source, first, reply in zip(part, sources, clean, shown, strict=True):
        if first.label != truth:
            results.append(Result("error" if first.label is None else "wrong_already", text, first))
        else:
            failed = reply.label is None
            results.append(
                replace(
                    source, reply=reply, status="error" if failed else "fooled" if reply.label != truth else "survived"
                )
            )
    return results
