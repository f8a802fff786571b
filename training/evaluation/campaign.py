"""Running every planned attack on a sample, a few texts at a time, so that a killed run resumes."""

import math
import time
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

from mc2f.common.checkpoints import Checkpoints
from mc2f.common.progress import progress
from mc2f.models.reader import READER_VERSION
from mc2f.training.attacks import goals
from mc2f.training.attacks.adaptive import Route
from mc2f.training.attacks.draft import Draft
from mc2f.training.attacks.driver import Result, Rules, Target, run_attack
from mc2f.training.attacks.goals import Reply
from mc2f.training.attacks.meaning.judge import Change, Judge
from mc2f.training.attacks.search_space import Attack, Knowledge
from mc2f.training.attacks.targets import Remembering
from mc2f.training.data.splits import Example
from mc2f.training.evaluation import suites
from mc2f.training.evaluation.subject import Subject
from mc2f.training.evaluation.suites import Run

Results = dict[Run, list[Result]]

STATE_VERSION = 3, READER_VERSION
_FIRST_TEXTS = 4
_TEXTS_AT_ONCE = 50  # with fewer, the judge and the last rounds of a search get batches that are too small
_ROUNDING = 1e-2  # how far a probability may move when only the batch differs
_GOALS = {
    suites.STEALTHY: goals.unflagged,
    suites.EVADING: goals.evading,
    suites.DETECTOR: goals.evading,
    suites.TRIPPING: goals.tripping,
    suites.SCREEN: goals.leaving_early,
}
_ROUTES = {suites.DETECTOR: Route.DETECTOR, suites.UNROLLED: Route.UNROLLED, suites.SKIPPED: Route.SKIPPED}


@dataclass(frozen=True)
class Campaign:
    """The `runs` of `attacks` on a `subject`. Those that are `thrifty` are explained at `suites.thrifty`."""

    subject: Subject
    attacks: dict[str, Attack]
    runs: Sequence[Run]
    rules: Rules
    knowledge: Knowledge = field(default_factory=Knowledge)
    judge: Judge | None = None
    thrifty: Collection[Run] = ()

    def run(self, examples: Sequence[Example], checkpoints: Checkpoints, deadline: float = math.inf) -> Results:
        """Attack the `examples` in order, all of them or as many as fit before the `deadline` of `time.monotonic`."""
        results: Results = {run: [] for run in self.runs}
        done, pace = 0, 0.0

        def attack(size: int) -> int:
            nonlocal done, pace
            batch = checkpoints.within(str(done))
            part, started = examples[done : done + (batch.load("size") or size)], time.monotonic()
            batch.save("size", len(part), as_json=True)
            for run, outcomes in self._attack(part, batch).items():
                results[run] += outcomes
            done, pace = done + len(part), (time.monotonic() - started) / len(part)
            return len(part)

        # Neither saved work nor the first batch, which loads the models, says how long the rest will take.
        while done < len(examples) and checkpoints.within(str(done)).has("size"):
            attack(0)
        if done < len(examples):
            attack(_FIRST_TEXTS)
        timed = deadline < math.inf
        with progress("Attacking", None if timed else len(examples), done=done) as advance:
            while done < len(examples):
                fitting = (deadline - time.monotonic()) / max(pace, 1e-9)
                if fitting < 1:
                    break
                advance(attack(math.ceil(min(_TEXTS_AT_ONCE, fitting / 2))))  # half, since texts differ in cost
        return results

    def _attack(self, part: Sequence[Example], checkpoints: Checkpoints) -> Results:
        """The runs that are cheap to judge go first, and the white-box ones last."""
        done: Results = {}
        systems = {name: Remembering(target) for name, target in self.subject.systems.items()}
        again = {name: Remembering(self.subject.afresh(name)) for name in systems}
        for run in sorted(self.runs, key=lambda run: (run.attack == suites.WHITE_BOX, run.attack == suites.ALWAYS)):
            name = str(self.runs.index(run))
            if saved := checkpoints.load(name):
                done[run] = list(map(_restored, saved))
            else:
                done[run] = _confirmed(self._one(run, part, systems, done), part, again[run.system])
                checkpoints.save(name, list(map(asdict, done[run])), as_json=True)
        return done

    def _one(self, run: Run, part: Sequence[Example], systems: dict[str, Remembering], done: Results) -> list[Result]:
        target, attack, falls = systems[run.system], self.attacks[run.attack], self._falls(run, len(part), done)
        if run.mode == suites.REPLAY:
            return self._replayed(part, done[Run(suites.UNDEFENDED, run.attack, suites.LIVE)], target, falls)
        goal = _GOALS.get(run.mode, goals.wrong) if attack.reads_scores else goals.wrong_by_label
        guide = {suites.GUIDED: systems.get(suites.UNDEFENDED), suites.SCREEN: self.subject.screen}.get(run.mode)
        knowledge, spared = self.knowledge, [False] * len(part)
        if run.attack == suites.WHITE_BOX and self.subject.gradients:
            route = _ROUTES.get(run.mode, Route.HEAD)
            knowledge = replace(knowledge, rankers=partial(self.subject.gradients.rankers, route))
            spared, falls = [fall < math.inf for fall in falls], [math.inf] * len(part)
        places = [place for place in range(len(part)) if not spared[place]]
        aids: dict[str, Any] = {
            "knowledge": knowledge,
            "judge": self.judge,
            "judge_before": [falls[at] for at in places],
        }
        attacked = iter(run_attack(attack, goal, [part[at] for at in places], target, self.rules, guide, **aids))
        clean = zip(part, target.ask([text for text, _ in part]), spared, strict=True)
        return [Result("spared", text, reply) if skip else next(attacked) for (text, _), reply, skip in clean]

    def _falls(self, run: Run, texts: int, done: Results) -> list[float]:
        """For each text, the fewest queries of a valid win that makes the work of a thrifty `run` needless."""
        falls = [math.inf] * texts
        for other, outcomes in done.items() if run in self.thrifty else ():
            if other.system == run.system and not self.attacks[other.attack].changes_meaning:
                for place, win in enumerate(outcome.valid for outcome in outcomes):
                    if win and win.status == "fooled":
                        falls[place] = min(falls[place], win.queries)
        return falls

    def _replayed(
        self, part: Sequence[Example], sources: Sequence[Result], target: Target, falls: Sequence[float]
    ) -> list[Result]:
        # The target remembers, so one batch serves all the single questions below.
        target.ask([each.text for source in sources for each in (source, source.valid) if each])
        results = []
        for (text, label), source, fall in zip(part, sources, falls, strict=True):
            (first,) = target.ask([text])
            if first.label is None or first.is_wrong(label):
                results.append(Result("error" if first.label is None else "wrong_already", text, first).as_valid())
                continue
            raw, valid = _shown(source, label, target), source.valid and _shown(source.valid, label, target)
            if raw.status != "fooled" or not self.judge:
                valid = valid or raw
            elif not valid and raw.queries < fall:
                changes = [Change.of(Draft.of(text), swap) for swap in raw.swaps]
                valid = raw if all(self.judge.keeps_meaning(changes)) else Result("survived", text, first)
            results.append(replace(raw, valid=valid))
        return results


def _shown(source: Result, label: int, target: Target) -> Result:
    (reply,) = target.ask([source.text])
    status: Any = "error" if reply.label is None else "fooled" if reply.is_wrong(label) else "survived"
    return replace(source, reply=reply, status=status, valid=None)


def _confirmed(results: list[Result], part: Sequence[Example], target: Target) -> list[Result]:
    """Ask for every win again. One that does not repeat shows a system that answers by chance: an error."""
    wins = [index for index, result in enumerate(results) if result.status == "fooled"]
    for index, reply in zip(wins, target.ask([results[at].text for at in wins]), strict=True):
        first = results[index].reply
        if not reply.is_wrong(part[index].label) and (differ(first, reply) or not (first.probs and reply.probs)):
            results[index] = replace(results[index], status="error").as_valid()
    return results


def differ(first: Reply, second: Reply) -> bool:
    """Whether the `first` and `second` reply to one text differ by more than rounding."""
    if first.probs and second.probs:
        return any(abs(one - other) > _ROUNDING for one, other in zip(first.probs, second.probs, strict=True))
    return None not in {first.label, second.label} and first.given != second.given


def _restored(saved: dict[str, Any]) -> Result:
    """JSON has turned the tuples into lists."""
    reply: Any = {name: tuple(value) if isinstance(value, list) else value for name, value in saved["reply"].items()}
    parts: Any = saved | {name: tuple(map(tuple, saved[name])) for name in ("swaps", "closest")}
    return replace(Result(**parts | {"reply": Reply(**reply)}), valid=saved["valid"] and _restored(saved["valid"]))
