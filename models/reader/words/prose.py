"""Choosing among the readings of a text's words, and telling disguises from slips."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from itertools import chain, takewhile
from typing import NamedTuple, Self

import regex

from mc2f.models.reader import span_kinds
from mc2f.models.reader.allowance import Allowance
from mc2f.models.reader.edits import Edit
from mc2f.models.reader.words import context, conventions, gaps, messages, search
from mc2f.models.reader.words.choices import CONTEXT, Choice, best_apart, choices
from mc2f.models.reader.words.gaps import Chunk
from mc2f.models.reader.words.vocabulary import STRETCH, Vocabulary

_Filter = Callable[[list[Edit]], list[Edit]]

_PUNCTUATION = ".,;:!?\"'()[]-`\u2018\u2019\u201c\u201d\u201e\u2026\u2013\u2014\xab\xbb\xbf"
_LONGEST_CACHED = 40
_MANY_CHUNKS, _SAMPLE, _FEWEST_WEIGHED = 100, 20, 300
_WORK_FOR_A_CHUNK, _WORK_FOR_A_CHOICE, _WORK_FOR_A_SEARCH = 4, 100, 90_000
_WORK_FOR_A_GLANCE, _WORK_TO_SPARE = 12, 25_000
_LONG_WORD = 14  # longer ones may be several, run together
_CLEAR_GAIN, _IN_ANY_LANGUAGE = 1.2, 2.5
_NEAR_CODE = 2.5  # commands and abbreviations stand there, which are no slips
_NEAR_A_STRANGER = 0.8  # chat mixes in a few words of a language that has no lexicon in these letters
_ELIDING = ("ca", "fr", "it")

_KINDS = {  # where tricks combine, the first names the span
    search.SPACING: span_kinds.SPACED,
    search.LOOK_ALIKE: span_kinds.LOOK_ALIKES,
    search.SIGN: span_kinds.SIGNS,
    search.MASK: span_kinds.MASKED,
    search.MARK: span_kinds.INSERTED_MARKS,
    search.STUCK: span_kinds.STUCK,
    search.REPEAT: span_kinds.STRETCHED,
    search.RUN_ON: span_kinds.RUN_TOGETHER,
    search.GAP: span_kinds.SPLIT,
    search.SLIP: span_kinds.TYPO,
    search.ACCENT: span_kinds.LOOK_ALIKES,
    search.CASE: span_kinds.MIXED_CASE,
}
_DELIBERATE = search.SPACING | search.LOOK_ALIKE | search.SIGN | search.MASK | search.MARK
_ELEMENTS = "a|b|big|blockquote|br|code|div|em|font|h[1-6]|hr|i|img|li|ol|p|pre|s|small|span|strong|t[dhr]|table|u|ul"
_TAG_OR_ENTITY = regex.compile(
    rf"</?(?i:{_ELEMENTS})(?:\s[^<>]{{0,300}}+)?/?>|&(?:[a-z]{{2,6}}|#\w{{1,8}});|(?<!\S)(?:#\d+|amp|quot);"
    r"|\[\d{1,3}\](?!\w)"
)
# Honest writers miss a space after a mark, and star out a letter or a few of a coarse word.
_EVERYDAY_MARKS = regex.compile(
    r"[\p{L}\p{M}]+(?:(?:[-.,;:'\u2019/\\ ()\[\]!?=&\u2026]|\p{So})+[\p{L}\p{M}]+){1,2}"
    r"|(?=.{0,6}$)\p{L}+\*\p{L}*|\p{L}+\*{2,}\p{L}*"
)
_LETTERS_APART = regex.compile(r"\w(?:[\W_]\w){2,}")
_JSON = regex.compile(r"""(?<=[{,]\s{0,40})(["'])[A-Za-z_.-]{1,64}+\d{0,3}\1(?= ?:)|["{}]""")
_CAMEL_CASE = regex.compile(r"[a-z]+[A-Z][a-z]")
_LETTERS = regex.compile(r"\p{L}+")
_SIGN_IN_A_WORD = regex.compile(r"\p{L}(?:[\d@$*#%!|+^]|[^\p{L}\p{P}\p{ASCII}])|[\d@$|]\p{L}|(\p{L})\1\1")
_UNPRONOUNCEABLE = regex.compile(r"[b-df-hj-np-tv-xz]{4,}")
_ELISION = regex.compile(r"(?<![\w'\u2019])\p{L}{1,6}+['\u2019](?=[\w@$!])")


class Seen(NamedTuple):
    """What is known of one text from earlier rounds: the `choices` of its chunks, and those already `weighed`."""

    choices: dict[object, tuple[Choice, ...]]
    weighed: set[object]


class Words(NamedTuple):
    """A text's `pieces` between spaces, their `cores` without punctuation, and the places of the `doubtful` ones."""

    pieces: list[str]
    cores: list[str]
    doubtful: list[int]

    @classmethod
    def of(cls, text: str, vocabulary: Vocabulary) -> Self:
        """All are doubtful but those that the `vocabulary` finds plain."""
        pieces, solid, is_plain = text.replace("\u2019", "'").split(), vocabulary.solid, vocabulary.is_plain
        cores = [piece.strip(_PUNCTUATION) for piece in pieces]
        doubtful = [index for index, core in enumerate(cores) if core not in solid and not is_plain(core)]
        return cls(pieces, cores, doubtful)


class ProseReader:
    """Finds the edits that restore the words of a text. It remembers the latest chunks, and threads may share it."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        remembered = 2**14 if vocabulary.english else 2**10
        self._recent_choices = lru_cache(maxsize=remembered)(self._choices_and_work)
        self._vote = lru_cache(maxsize=remembered // 2)(partial(context.nativeness, vocabulary=vocabulary))

    def edits(
        self, text: str, words: Words, allowance: Allowance, seen: Seen, allowed: _Filter, *, singly: bool
    ) -> list[Edit]:
        """The edits that are `allowed` of the `words` of `text`, in order, as far as the `allowance` goes.

        `seen` keeps what was found for this text, so that no chunk is paid for twice. Unless words are read `singly`
        too, only the tricks on many at once are undone.
        """
        text, (pieces, cores, doubtful) = text.replace("\u2019", "'"), words
        places = {}
        if many := len(doubtful) > _MANY_CHUNKS:  # of so many, only those with new neighbours are weighed again
            places = {index: (self, *cores[max(index - 1, 0) : index + 2]) for index in doubtful}
            doubtful = [index for index in doubtful if places[index] not in seen.weighed]
        if not doubtful or not allowance.pay(_WORK_FOR_A_CHUNK * len(doubtful)):
            return []
        located = gaps.Located(text)
        whole = messages.read(text, cores, doubtful, located, self.vocabulary, allowance)
        if whole and (whole := allowed(whole)):
            return whole
        joined = gaps.joined_words(located, cores, doubtful, self.vocabulary, allowance)
        if len(joined) > 1 and any(gaps.broken_throughout(joined, cores, self.vocabulary)):
            # Words that are broken into other words are sought only now.
            near = sorted({index for one in joined for index in range(max(one.chunks[0] - 3, 0), one.chunks[-1] + 4)})
            every = gaps.joined_words(
                located, cores, [one for one in near if one < len(cores)], self.vocabulary, allowance
            )
            broken = gaps.broken_throughout(joined if allowance.ran_out else every, cores, self.vocabulary)
            if whole := allowed([Edit(one.start, one.end, one.text, span_kinds.SPACED) for one in broken]):
                return whole
        if not singly:
            return []
        seen.weighed.update(places.values())
        found = [one.choice for one in joined if one.choice.gain > -CONTEXT]
        needed, spare = self._ranked(cores, doubtful, allowance) if many else (doubtful, [])
        reserve = max(allowance.left - _WORK_TO_SPARE, _WORK_TO_SPARE + len(text))
        for index in chain(needed, takewhile(lambda _: allowance.left > reserve, spare)):
            name = index > 0 and context.stands_as_a_name(text, cores[index], pieces[index - 1], self.vocabulary)
            for choice in self._choices(pieces[index].rstrip(".,?"), name, allowance, seen):
                offset = located()[index].start()
                found.append(Choice(offset + choice.start, offset + choice.end, *choice[2:]))
        if lone := gaps.lone_letters(cores, doubtful):
            found += gaps.spelled_out(text, map(located().__getitem__, lone), self.vocabulary, allowance)
        if not found:
            return []
        # What was found is still weighed when the search has used up the allowance, but only so much of it.
        found = found[: int(max(allowance.left, 0) / _WORK_FOR_A_CHOICE) + _FEWEST_WEIGHED]
        allowance.pay(_WORK_FOR_A_CHOICE * len(found))
        chosen = best_apart([*self._in_context(text, located(), cores, found)])
        return allowed([_edit(text, best) for best in chosen])

    def _ranked(self, cores: list[str], doubtful: list[int], allowance: Allowance) -> tuple[list[int], list[int]]:
        """Of more `doubtful` chunks than can be searched, those that must be, and those that are searched if there is
        time. Long honest texts have thousands of names and rare words, which a glance tells from disguised ones.
        """
        rank = cache(lambda core: self._rank(core, allowance))
        reach = context.NEIGHBOURS
        # A plain word among other unknown ones is of another language, unless many of those are words with a slip.
        abroad = [
            index
            for index in doubtful
            if cores[index].isalpha()
            and 3 * (bisect_right(doubtful, index + reach) - bisect_left(doubtful, index - reach) - 1)
            > 2 * (min(index, reach) + min(len(cores) - index - 1, reach))
        ]
        sample = abroad[:: len(abroad) // _SAMPLE + 1]
        slips = 2 * sum(rank(cores[index]) < 2 for index in sample) > len(sample)
        skipped = set() if slips else {index for index in abroad if not STRETCH.search(cores[index])}
        ranked: tuple[list[int], ...] = [], [], []
        for index in doubtful:
            if index not in skipped:
                ranked[rank(cores[index])].append(index)
        return ranked[0] + ranked[1], ranked[2]

    def _rank(self, core: str, allowance: Allowance) -> int:
        """0 if `core` is plainly a disguised word, 1 if it may be one, and 2 if it is unlikely to be."""
        vocabulary, word = self.vocabulary, core.casefold()
        if (
            not allowance.pay(_WORK_FOR_A_GLANCE * (1 if core.isalpha() else 2.5))
            or len(core) > conventions.LONGEST_SPELLING
        ):
            return 1
        if vocabulary.looks_disguised(word):
            return 0
        if conventions.is_technical(core, vocabulary):
            return 1 if _SIGN_IN_A_WORD.search(word) and not conventions.is_identifier(word) else 2
        for part in _LETTERS.findall(word):
            if part in vocabulary.solid or not allowance.pay(_WORK_FOR_A_GLANCE):
                continue
            if len(word) == 1 or part in vocabulary.doubles or _SIGN_IN_A_WORD.search(word):
                return 1
            may_slip = len(part) > 2 and not vocabulary.general.brief and not vocabulary.is_settled(part)
            if may_slip and allowance.pay(4 * _WORK_FOR_A_GLANCE):
                odd = _UNPRONOUNCEABLE.fullmatch(part) or (vocabulary.english and len(part) > _LONG_WORD)
                if odd or search.is_near_a_word(part, vocabulary, vocabulary.cost_to_leave(part)):
                    return 1
        return 2

    def _choices(self, chunk: str, name: bool, allowance: Allowance, seen: Seen) -> tuple[Choice, ...]:
        if (key := (self, chunk, name)) not in seen.choices:
            if allowance.ran_out:
                return ()
            if len(chunk) > _LONGEST_CACHED:
                seen.choices[key] = choices(chunk, self.vocabulary, allowance) if allowance.pay(2 * len(chunk)) else ()
            else:
                # A chunk costs the same whether or not it is remembered, or a reading would depend on other texts.
                seen.choices[key], work = self._recent_choices(chunk, name)
                allowance.pay(work)
        return seen.choices[key]

    def _choices_and_work(self, chunk: str, name: bool) -> tuple[tuple[Choice, ...], float]:
        allowance = Allowance(_WORK_FOR_A_SEARCH)
        found = choices(chunk, self.vocabulary, allowance, context.NAME * name)
        return found, math.inf if allowance.ran_out else _WORK_FOR_A_SEARCH - allowance.left

    def _in_context(self, text: str, chunks: list[Chunk], cores: list[str], found: list[Choice]) -> Iterator[Choice]:
        """The choices that still gain when their surroundings are weighed, with that gain."""
        vocabulary, starts = self.vocabulary, [chunk.start() for chunk in chunks]
        words = [core[:_LONGEST_CACHED].casefold() for core in cores]
        places = [range(bisect_right(starts, one.start) - 1, bisect_right(starts, one.end - 1)) for one in found]
        readable = {
            index for one, place in zip(found, places, strict=True) if one.gain > _CLEAR_GAIN for index in place
        }
        mendable = {place.start for one, place in zip(found, places, strict=True) if one.gain > 0}
        is_foreign = cache(partial(context.is_foreign, words, readable=readable, vote=self._vote))
        is_code = cache(lambda index: conventions.is_technical(chunks[index][0][:_LONGEST_CACHED], vocabulary))
        for choice, place in zip(found, places, strict=True):
            first, written = place.start, text[choice.start : choice.end]
            before, after = words[first - 1] if first else "", words[place.stop] if place.stop < len(words) else ""
            gain = choice.gain + context.fit(before, choice.text, after, written, vocabulary)
            gain -= context.cost_of_capitals(text, choice, chunks[first - 1][0] if first else "", vocabulary)
            if gain <= 0 or (len(choice.text) < 4 and _are_initials(text, choice)):
                continue
            # A plain disguise is read in any company, or a few words of nonsense would be enough to hide it.
            plain = gain > _IN_ANY_LANGUAGE and not choice.tricks & search.SLIP
            stretched = choice.tricks == search.REPEAT and len(choice.text) > 3 and choice.text in vocabulary.solid
            if not (choice.tricks & search.LOOK_ALIKE or (plain and (stretched or _is_deliberate(choice, written)))):
                near = range(max(first - context.NEIGHBOURS, 0), min(place.stop + context.NEIGHBOURS, len(words)))
                if choice.tricks != search.REPEAT and any(map(is_code, near)):
                    gain -= math.inf if _CAMEL_CASE.match(written) else _NEAR_CODE
                if choice.slips:
                    beside = {first - 2, first - 1, place.stop, place.stop + 1}.intersection(near) - mendable
                    gain -= _NEAR_A_STRANGER * sum(context.is_a_stranger(cores[index], vocabulary) for index in beside)
                if gain <= 0 or is_foreign(first):
                    continue
            yield choice._replace(gain=gain)


def without_markup(text: str, language: str) -> str:
    """The `text` with line breaks over what is no part of a word: tags, footnotes, JSON's keys, and elisions."""
    if ";" in text or "<" in text or "[" in text:
        text = _TAG_OR_ENTITY.sub(_blank, text)
    if '":' in text or "{'" in text:
        text = _JSON.sub(_blank, text)
    return _ELISION.sub(_blank, text) if language in _ELIDING else text


def _blank(match: regex.Match[str]) -> str:
    return "\n" * len(match[0])


def _are_initials(text: str, choice: Choice) -> bool:
    return text[choice.start + 1 : choice.start + 2] == "." == text[choice.end : choice.end + 1]


def _is_deliberate(choice: Choice, written: str) -> bool:
    tricks = choice.tricks & _DELIBERATE
    everyday = tricks in (search.MARK, search.MASK) and _EVERYDAY_MARKS.fullmatch(written)
    return bool(tricks) and (not everyday or bool(tricks == search.MARK and _LETTERS_APART.fullmatch(written)))


def _edit(text: str, best: Choice) -> Edit:
    """A disguise gets a flag only if its reading is clear."""
    written = text[best.start : best.end]
    needed = _CLEAR_GAIN * (2 if best.slips and context.NAME_LIKE.match(written) else 1)
    clear = best.gain >= needed and not (written.isupper() and _are_initials(text, best))
    tricks = best.tricks | (search.SPACING if best.tricks & search.MARK and _LETTERS_APART.fullmatch(written) else 0)
    kind = next((kind for trick, kind in _KINDS.items() if tricks & trick), span_kinds.LOOK_ALIKES)
    return Edit(best.start, best.end, best.text, kind, clear and _is_deliberate(best, written))
