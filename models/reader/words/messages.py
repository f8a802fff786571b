"""Tricks that are played on many words at once: writing them backwards, ROT13, and a sign for each space."""

import codecs
import string
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import regex

from mc2f.models.reader import span_kinds
from mc2f.models.reader.allowance import Allowance
from mc2f.models.reader.edits import Edit
from mc2f.models.reader.words.frequencies import RAREST
from mc2f.models.reader.words.gaps import Chunk
from mc2f.models.reader.words.vocabulary import Vocabulary

_TURNING = 6.0  # what the words must gain together
_HABIT = 1.0  # for a word beside turned ones
_FUNCTION_WORD = 3.0
_FEWEST_FILLERS, _FILLER_SHARE = 4, 0.4
_WORK_FOR_A_TURN = 16
_SIGN = regex.compile(r"[^\p{L}\p{N}\p{ASCII}]++|([^\p{L}\p{N}'])\1*+")
_TWO_SIGNS = regex.compile(r"[^\p{L}\p{N}\p{ASCII}]|([^\p{L}\p{N}'])\p{L}{1,30}+\1")
_EVERYDAY_SIGN = regex.compile(r"[-_/.,:;\\]+")  # these join the words of compounds, lists, names and paths

_ROT13 = bytes.maketrans(string.ascii_letters.encode(), codecs.encode(string.ascii_letters, "rot13").encode())

_Turn = Callable[[str], str]


def read(
    text: str,
    cores: Sequence[str],
    doubtful: Sequence[int],
    located: Callable[[], list[Chunk]],
    vocabulary: Vocabulary,
    allowance: Allowance,
) -> list[Edit]:
    """The edits that undo the first of these tricks that `text` shows. `located` gives the chunks of its `cores`."""
    words = [(index, cores[index].lower()) for index in doubtful if len(cores[index]) > 2]
    for turn in (_reversed, _rot13) if words and vocabulary.english else ():
        witnesses = [index for index, word in words if turn(word) in vocabulary.solid]
        if witnesses and (runs := [*_turned_runs(cores, witnesses, turn, vocabulary, allowance)]):
            return [edit for run in runs for edit in _turned_back(text, located(), cores, run, turn, vocabulary)]
    long = [index for index in doubtful if len(cores[index]) > 7 and _TWO_SIGNS.search(cores[index])]
    edits = []
    for index in long:
        if allowance.pay(_WORK_FOR_A_TURN + len(core := cores[index])) and (
            phrase := _with_spaces(core, len(text), vocabulary)
        ):
            start = located()[index].start() + located()[index][0].find(core)
            edits.append(Edit(start, start + len(core), phrase, span_kinds.RUN_TOGETHER, disguise=False))
    return edits


def without_filler(text: str, words: Sequence[str]) -> str:
    """The `text` without a word that is repeated to drown its other `words`; empty if it has no such word."""
    if len(words) < _FEWEST_FILLERS + 1 or len(set(words)) > (1 - _FILLER_SHARE) * len(words) + 1:
        return ""
    filler, count = Counter(words).most_common(1)[0]
    if count < max(_FEWEST_FILLERS, _FILLER_SHARE * len(words)) or count == len(words):
        return ""
    return " ".join(regex.sub(rf"(?i)\b{regex.escape(filler)}\b[,.!]*", " ", text).split())


def _reversed(text: str) -> str:
    return text[::-1]


def _rot13(text: str) -> str:
    return text.encode().translate(_ROT13).decode()


def _turned_runs(
    cores: Sequence[str], witnesses: list[int], turn: _Turn, vocabulary: Vocabulary, allowance: Allowance
) -> Iterator[range]:
    """The runs of chunks, round the `witnesses`, that are far likelier when they are turned."""

    def gain(index: int) -> float:
        word = cores[index][:64].casefold()
        written = min(vocabulary.cost(word), vocabulary.general.cost_abroad(word) + 2, RAREST + 1)
        turned = vocabulary.cost(turn(word))
        return written - (turned if turned <= RAREST else RAREST + 2.5) if word else 0.0

    def reach(start: int, stop: int, step: int) -> tuple[int, float]:
        """How far the run gains the most, and that gain."""
        total, best, end = 0.0, 0.0, start
        for index in allowance.each(range(start + step, stop, step), _WORK_FOR_A_TURN):
            if (total := total + gain(index) + _HABIT) >= best:
                best, end = total, index
            elif total < best - _TURNING / 2:
                break
        return end, best

    done, near = -1, set(witnesses)
    for witness in witnesses:
        if witness > done and (len(cores[witness]) > 3 or not near.isdisjoint((witness + 1, witness + 2))):
            (first, before), (last, after) = reach(witness, done, -1), reach(witness, len(cores), 1)
            # The search reads one word that is backwards. A name may be a word in ROT13 by chance.
            alone = turn is _rot13 and len(cores[witness]) > 4 and cores[witness].islower()
            needed = _TURNING / 2 if alone else _TURNING
            if before + gain(witness) + after - _HABIT * (last - first) > needed and (last > first or alone):
                yield range(first, last + 1)
            done = last


def _turned_back(
    text: str, chunks: list[Chunk], cores: Sequence[str], run: range, turn: _Turn, vocabulary: Vocabulary
) -> Iterator[Edit]:
    """Each word of the `run` turned in its place, unless the words go together better in the reverse order too."""
    if turn is _reversed:
        words = [turn(cores[index]).casefold() for index in run[:50]]
        in_place, mirrored = (sum(vocabulary.general.affinity(*p) for p in pairwise(o)) for o in (words, words[::-1]))
        pieces = [chunks[index][0] for index in run]
        marks_first = sum((piece[0] in ".,!?") - (piece[-1] in ".,!?") for piece in pieces)
        if mirrored + 2 * marks_first + 1 >= in_place:
            start, end = chunks[run[0]].start(), chunks[run[-1]].end()
            yield Edit(start, end, turn(text[start:end]), span_kinds.REVERSED)
            return
    for index in run:
        if (core := cores[index]) != turn(core):
            start = chunks[index].start() + chunks[index][0].find(core)
            yield Edit(
                start, start + len(core), turn(core), span_kinds.REVERSED if turn is _reversed else span_kinds.ENCODED
            )


def _with_spaces(core: str, length: int, vocabulary: Vocabulary) -> str | None:
    """The phrase in a `core`, if one sign stands between its words. `length` is that of the whole text."""
    signs = Counter(match[0] for match in _SIGN.finditer(core))
    sign = max(signs, key=signs.__getitem__, default="")
    if signs[sign] < 2:
        return None
    words = [word.strip('.,;:!?"()') for word in core.split(sign) if word]
    known = [word for word in words if vocabulary.is_common(word)]
    if len(words) < 3 or len(known) < 0.6 * len(words) or sum(len(word) > 2 for word in known) < 2:
        return None
    if _EVERYDAY_SIGN.fullmatch(sign):
        sentence = min(vocabulary.cost(word.casefold()) for word in known) < _FUNCTION_WORD
        if not (sentence and len(words) > 3 and len(core) > 0.8 * length and len(signs) == 1):
            return None
    return None if vocabulary.looks_disguised(core) else core.replace(sign, " ").strip()  # or the fragments of one word
