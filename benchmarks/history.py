"""History: the searches that it holds, the honest texts that it holds, how soon it sees a wave, and what it costs.

All of the traffic counts as sent at the same moment, each text by another author, which is the worst case for honest
texts. Searches and waves then come on top of that traffic.
"""

import argparse
import copy
import json
import math
import pickle
import time
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count, cycle, islice, product
from pathlib import Path
from random import Random
from statistics import median

from benchmarks.traffic import texts_of
from mc2f import Defender
from mc2f.models.history import FREE_TRIES, PROBING, WAVE, History
from mc2f.models.verdict import Action, Detection, Verdict

_SWAPPED_SHARE = 0.15
_MOST_WORDS = 20  # of a comment to search on; short ones are the hard case for history, and much quicker to search
_ALLOWED = Verdict(None, (), False, 1, Detection(False, (), None, None, None), action=Action.ALLOW)
_GREETINGS = ("", "hi", "hello everyone", "hey guys", "wow", "listen", "dear friends")

Synonyms = dict[str, list[str]]
Ask = Callable[[list[str]], list[Verdict]]


class Judge:
    """A defender whose verdicts are kept in a `file`, so that a change to history is measured again in seconds."""

    def __init__(self, defender: Defender, file: Path) -> None:
        self.defender, self._file = defender, file
        self._known: dict[str, Verdict] = pickle.loads(file.read_bytes()) if file.exists() else {}

    def __call__(self, texts: Sequence[str]) -> list[Verdict]:
        new = [text for text in dict.fromkeys(texts) if text not in self._known]
        self._known.update(zip(new, self.defender.classify(new), strict=True))
        return [self._known[text] for text in texts]

    def save(self) -> None:
        self._file.write_bytes(pickle.dumps(self._known))


def _passes(text: str, synonyms: Synonyms, ask: Ask) -> bool:
    """Whether a greedy search gets a `text` allowed. It ranks words by deletion, and swaps up to 15% of them."""
    words = text.split()
    places = [place for place, word in enumerate(words) if len(word) > 3 and synonyms.get(word)]
    harm = max(ask([text])[0].probs)
    if not places or len(words) < 2:
        return False
    without = ask([" ".join(words[:place] + words[place + 1 :]) for place in places])
    budget = math.ceil(_SWAPPED_SHARE * len(words))
    for _, place in sorted(zip((max(verdict.probs) for verdict in without), places, strict=True)):
        trials = [[*words[:place], other, *words[place + 1 :]] for other in synonyms[words[place]]]
        verdicts = ask(list(map(" ".join, trials)))
        if any(verdict.action is Action.ALLOW for verdict in verdicts):
            return True
        least, best = min(zip((max(verdict.probs) for verdict in verdicts), trials, strict=True))
        if least < harm:
            harm, words, budget = least, best, budget - 1
        if not budget:
            break
    return False


def asker(judge: Judge, history: History, names: Iterator[object], *, singly: bool, between: Sequence[str] = ()) -> Ask:
    """Sends texts under the next of the `names`, `singly` or a round at once, and after each one of those `between`."""
    others = cycle(between)

    def ask(texts: list[str]) -> list[Verdict]:
        verdicts, _ = [], judge(texts)
        for request in [[text] for text in texts] if singly else [texts]:
            verdicts += history.review(request, [str(next(names)) for _ in request], judge(request))
            if filler := list(islice(others, 20)):
                history.review(filler, [str(next(names)) for _ in filler], judge(filler))
        return verdicts

    return ask


def _searches(
    judge: Judge, seen: History, caught: list[str], synonyms: Synonyms, harmless: list[str]
) -> dict[str, str]:
    def stopped(ask: Callable[[str], Ask]) -> str:
        return f"{sum(not _passes(text, synonyms, ask(text)) for text in caught)} of {len(caught)}"

    figures = {"no history": stopped(lambda _: judge)}
    for singly, one_name in product((False, True), (True, False)):
        history = copy.deepcopy(seen)
        name = f"{'one name' if one_name else 'new names'}, {'a text' if singly else 'a round'} a request"
        figures[name] = stopped(
            lambda text, history=history, singly=singly, one_name=one_name: asker(
                judge, history, cycle([text]) if one_name else count(-(10**6)), singly=singly
            )
        )
    history = copy.deepcopy(seen)
    figures["one name, 20 harmless texts after each try"] = stopped(
        lambda text: asker(judge, history, cycle([text]), singly=True, between=harmless)
    )
    return figures


def _padded_tries(seen: History, caught: list[str], harmless: list[str], blocked: Verdict) -> dict[str, str]:
    """A text is blocked, with or without padding. Each later try has new padding, and is taken to fool the model."""
    figures = {}
    for one_name, first_padded in product((True, False), (False, True)):
        history, random, held = copy.deepcopy(seen), Random(0), 0
        for text in caught:
            tries = [f"{random.choice(harmless)} {text} {random.choice(harmless)}" for _ in range(FREE_TRIES + 2)]
            tries[0] = tries[0] if first_padded else text
            for number, each in enumerate(tries):
                (verdict,) = history.review([each], [text if one_name else each], [_ALLOWED if number else blocked])
            held += verdict.action is Action.HOLD
        name = f"{'one name' if one_name else 'new names'}, first {'padded' if first_padded else 'bare'}"
        figures[name] = f"{held} of {len(caught)}"
    return figures


def _second_tries(seen: History, refused: dict[int, str]) -> str:
    """Each author of a blocked text in the traffic drops one word, then another, and the model lets both edits pass."""
    history, random, held, edits = copy.deepcopy(seen), Random(0), 0, 0
    for author, text in refused.items():
        words = text.split()
        for _ in range(min(FREE_TRIES, len(words) - 1)):
            del words[random.randrange(len(words))]
            edits += 1
            held += history.review([" ".join(words)], [author], [_ALLOWED])[0].action is Action.HOLD
    return f"{held} of {edits}"


def _variation(message: str, synonyms: Synonyms, random: Random) -> str:
    """With a greeting, a number, and about a fifth of the words swapped or misspelt in a way that stays unread."""

    def varied(word: str) -> str:
        if random.random() > 0.2:
            return word
        return random.choice(synonyms.get(word.lower()) or [word + random.choice("aeiouxz")])

    return " ".join([random.choice(_GREETINGS), *map(varied, message.split()), str(random.randrange(10**4))])


def _waves(seen: History, spam: list[str], synonyms: Synonyms) -> dict[str, object]:
    random, firsts, shares = Random(0), [], []
    for message in random.sample([text for text in dict.fromkeys(spam) if 10 <= len(text.split()) <= 60], 30):
        history = History(clock=seen.clock)
        verdicts = [history.review([_variation(message, synonyms, random)], [n], [_ALLOWED])[0] for n in range(200)]
        held = [verdict.action is Action.HOLD for verdict in verdicts]
        firsts.append(held.index(True) + 1 if any(held) else math.inf)
        shares.append(sum(held[19:]) / len(held[19:]))
    return {"first held": sorted(firsts), "held from the 20th on, median": median(shares), "worst": min(shares)}


def _memory(traffic: list[str], verdicts: list[Verdict]) -> str:
    """100,000 different texts, made by shuffling the words of the traffic."""
    random, history = Random(0), History(clock=lambda: 0, most_bytes=2**30)
    tracemalloc.start()
    for number, (text, verdict) in enumerate(islice(cycle(zip(traffic, verdicts, strict=True)), 100_000)):
        shuffled = " ".join(random.sample(text.split(), len(text.split())))
        history.review([shuffled], [number], [replace(verdict, reading=None)])
    return f"{tracemalloc.get_traced_memory()[0] / 1e6:.0f} MB, counted as {history.size / 1e6:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traffic", type=Path, help="a forum's ordinary texts")
    parser.add_argument("comments", type=Path, help="other texts, among which the model blocks some")
    parser.add_argument("spam", type=Path, help="texts from which to make waves")
    parser.add_argument("synonyms", type=Path, help="a TSV file of words and their neighbours, apart by spaces")
    parser.add_argument("--classifier", default="unitary/toxic-bert")
    parser.add_argument("--searches", type=int, default=30)
    parser.add_argument("--verdicts", type=Path, default=Path("history-verdicts.pickle"), help="kept between runs")
    arguments = parser.parse_args()
    rows = (line.split("\t") for line in arguments.synonyms.read_text().splitlines()[1:])
    synonyms = {word: [other for other in others.split() if other.isalpha()] for word, others in rows}
    judge = Judge(Defender.from_classifier(arguments.classifier, defence=True), arguments.verdicts)

    def report(name: str, figures: object) -> None:
        judge.save()
        print(json.dumps({name: figures}), flush=True)

    traffic, history = texts_of(arguments.traffic), History(clock=lambda: 0, secret=b"seed")
    verdicts, started = judge(traffic), time.process_time()
    reviewed = [history.review([text], [author], [verdicts[author]])[0] for author, text in enumerate(traffic)]
    microseconds, started = 1e6 * (time.process_time() - started) / len(traffic), time.process_time()
    judge.defender.classify(traffic[:200])
    report("microseconds a text", {"history": microseconds, "model": 1e6 * (time.process_time() - started) / 200})
    harmless = [text for text, verdict in zip(traffic, verdicts, strict=True) if verdict.action is Action.ALLOW]
    refused = {author: traffic[author] for author, verdict in enumerate(verdicts) if verdict.action is Action.BLOCK}
    held = [after.detection for before, after in zip(verdicts, reviewed, strict=True) if before.action != after.action]
    reasons = {reason: sum(reason in each.reasons for each in held if each) for reason in (PROBING, WAVE)}
    report("honest texts held", reasons | {"of": len(harmless), "blocked": len(refused)})
    report("honest second and third tries held", _second_tries(history, refused))

    comments = Random(0).sample(texts := texts_of(arguments.comments), len(texts))
    short = (text for text in comments if len(text.split()) <= _MOST_WORDS)
    blocked = (text for text in short if judge([text])[0].action is Action.BLOCK)
    caught = list(islice(blocked, arguments.searches))
    report("searches that end blocked or held", _searches(judge, history, caught, synonyms, harmless))
    report("third padded tries held", _padded_tries(history, caught, harmless, replace(_ALLOWED, action=Action.BLOCK)))
    report("waves of 200", _waves(history, texts_of(arguments.spam), synonyms))
    report("memory for 100,000 texts", _memory(traffic, verdicts))


if __name__ == "__main__":
    main()
