"""The search for the words that a spelling may stand for.

It walks the spelling and the tree of known words together, and keeps the cheapest way to each beginning of a word
(Viterbi, with a beam). Each trick is one more kind of step, so tricks combine without a rule for each mixture.
"""

import math
import string
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import regex

from mc2f.models.reader.allowance import Allowance
from mc2f.models.reader.words import shapes
from mc2f.models.reader.words.vocabulary import CHEAPEST_RESPELLED, STRETCH, Alphabet, Vocabulary

# The tricks that a reading undoes, as bits. An enum.Flag would take most of the search's time.
LOOK_ALIKE, SPACING, SIGN, MASK, MARK, STUCK, REPEAT, RUN_ON, GAP, ACCENT, SLIP, CASE = (1 << bit for bit in range(12))

_ANY = "any letter"
_VOWEL_MASKS = "_-?!0134"

# What each kind of step costs.
_MASKS = {"*": 0.5, "\u2217": 0.5, "\u2731": 0.5, "#": 0.9, "\u2022": 1.5} | dict.fromkeys("@%&?_-!", 2.2) | {"$": 3.5}
_MASKS |= dict.fromkeys("0134", 2.8)  # a digit that looks like one vowel may stand for another
_USUAL_SIGN, _OTHER_SIGN, _LESS_LIKE, _DRAWING, _EIGHT = 1.0, 1.4, 0.3, 1.2, 1.8
_EMOJI_MASK = 2.2
_BORROWED_LETTER, _CAPITAL_I, _FIRST_CAPITAL_I, _ADDED_ACCENT = 0.4, 1.0, 2.5, 1.8
_FIRST_MARK, _FURTHER_MARK, _SPACE = 2.0, 0.3, 0.05
_SAME_TRICK = 0.7  # whoever used a trick in a word is likely to use it again
_STRETCH, _STRETCH_OF_ONE, _REPEATED_SIGN = 0.3, 0.7, 0.8
_FIRST_RUN_ON, _FURTHER_RUN_ON, _SPACED_RUN_ON, _LONE_LETTER = 2.2, 0.8, 0.5, 1.5
_DOUBLING, _DROPPED_VOWEL, _FIRST_OF_ALL_VOWELS = 1.2, 1.7, 1.5
_SWAPPED, _OMITTED, _EXTRA, _EXTRA_VOWEL, _REPLACED, _REPLACED_VOWEL = 2.9, 3.6, 3.9, 3.3, 4.4, 3.4
_AT_THE_START = 0.8  # people seldom get the first letter wrong
_SCRAMBLED = 4.6
_TIED, _TIED_IF_PLAIN = 2.0, 0.5  # off a word that decides a class: whoever masks a word knows that it would

_COMMON_PART = 5.2  # a long name splits by chance into words that cost more
_COMMONEST_WORD = 1.5
_BEAM, _NARROW_BEAM, _MOST_CANDIDATES = 20, 8, 6
_WORK_FOR_A_PLACE, _WORK_FOR_A_STEP, _WORK_FOR_A_SLIP = 18, 3.5, 7
_TWO_SLIPS = 8.6  # below this bound, a reading seldom has more than one
_PLAIN_WORD = regex.compile(r"[A-Z]?(?=[a-z]*[aeiouy])[a-z]+")
_EMOJI = regex.compile(r"\p{Extended_Pictographic}")
_LONGEST_DRAWING = max(map(len, shapes.DRAWINGS))
_LONG_RUN = regex.compile(r"([^*#])\1{3,}", regex.IGNORECASE | regex.DOTALL)
_STRETCHED = regex.compile(rf"{STRETCH.pattern}|^(?:(\p{{L}})\2){{3,}}$")


class Candidate(NamedTuple):
    """`cost` is that of the `words` and of the edits together, and `slips` the part of it that is due to slips."""

    cost: float
    words: str
    tricks: int
    slips: float = 0.0


class _Step(NamedTuple):
    letters: str  # empty to pass over a character, or _ANY
    cost: float
    trick: int
    length: int = 1


_RESPELLINGS = {
    first: [(old, _Step(new, cost, SLIP, len(old))) for old, new, cost in shapes.RESPELLINGS if old[0] == first]
    for first in string.ascii_lowercase
}

# Cost so far, the part of it due to slips, tricks, finished words, and the cost of the commonest word within reach.
_State = tuple[float, float, int, str, float]


def candidates(
    spelling: str, vocabulary: Vocabulary, bound: float, allowance: Allowance, *, thorough: bool = True
) -> list[Candidate]:
    """The cheapest readings of `spelling` that cost less than `bound`. Spaces in it are taken to part its letters.

    Unless the search is `thorough`, it has a narrow beam and allows no slips or words run together, for speed.
    """
    word = spelling.casefold()
    if bound < 0:
        return []
    if bound < _TWO_SLIPS and _PLAIN_WORD.fullmatch(spelling) and not _STRETCHED.search(word):
        allowance.pay(_WORK_FOR_A_PLACE * 3)
        if not is_near_a_word(word, vocabulary, bound):
            return []
    if not allowance.pay(_WORK_FOR_A_PLACE * len(spelling)):
        return []
    return _Search(spelling, vocabulary, bound, thorough).run(allowance)


def is_near_a_word(word: str, vocabulary: Vocabulary, bound: float) -> bool:
    """Whether one slip or one space gives `word` a reading that costs less than `bound`. A search takes far longer."""
    spelled, solid, english = vocabulary.spelled, vocabulary.solid, vocabulary.english
    vowels, preceding = vocabulary.alphabet.vowels, vocabulary.preceding(word)
    near = [(word.replace(old, new), cost) for old, new, cost in shapes.RESPELLINGS if old in word] if english else []
    ahead = 0.0
    for place in range(len(word) + 1):
        if (allowed := bound - max(ahead - 1, CHEAPEST_RESPELLED)) < _DOUBLING:
            break
        prefix, rest = word[:place], word[place:]
        if len(rest) < len(preceding):
            before = preceding[len(rest)]
            near += [(prefix + letter + rest, _DOUBLING) for letter in vowels + prefix[-1:] if letter in before]
            if english and prefix in solid and rest in solid:
                near.append((rest, vocabulary.targets[prefix] + _FIRST_RUN_ON))
        if prefix[-1:] == rest[:1]:
            near.append((prefix + rest[1:], _DOUBLING))
        if english and allowed >= _SWAPPED and len(rest) - 2 < len(preceding):
            near += _one_slip(prefix, rest, allowed, preceding, vocabulary)
        ahead = vocabulary.following(prefix).get(rest[:1], math.inf)
    return any(vocabulary.appeal(one) + cost - (one in vocabulary.tied) < bound for one, cost in near if one in spelled)


def _one_slip(
    prefix: str, rest: str, allowed: float, preceding: list[str], vocabulary: Vocabulary
) -> list[tuple[str, float]]:
    """The words that one slip between `prefix` and `rest` leads to, with the slip's cost, if that is `allowed`.

    `preceding` is what the `vocabulary` gives for a spelling that ends in `rest`. It rules most letters out.
    """
    spelled, vowels, first, tail = vocabulary.spelled, vocabulary.alphabet.vowels, rest[:1], rest[1:]
    words = []
    if tail and tail[0] != first and (word := prefix + tail[0] + first + tail[1:]) in spelled:
        words.append((word, _SWAPPED))
    if len(tail) >= len(preceding) or allowed < _EXTRA_VOWEL:
        return words
    if rest and (word := prefix + tail) in spelled:
        words.append((word, _EXTRA_VOWEL if first in vowels and tail else _EXTRA))
    if allowed >= _REPLACED_VOWEL:
        following = vocabulary.following(prefix).keys()
        for letter in following & preceding[len(rest)] if len(rest) < len(preceding) else ():
            if (word := prefix + letter + rest) in spelled:
                words.append((word, _OMITTED))
        for letter in following & preceding[len(tail)] if rest else ():
            if letter != first and (word := prefix + letter + tail) in spelled:
                words.append((word, _REPLACED_VOWEL if letter in vowels and first in vowels + "x" else _REPLACED))
    return [one for one in words if one[1] <= allowed] if words else words


@lru_cache(maxsize=4096)
def _steps(character: str, alphabet: Alphabet) -> tuple[_Step, ...]:
    """What one character may be, the plainest reading first."""
    folded = character.casefold()
    if character == " ":
        return (_Step("", _SPACE, SPACING),)
    steps = [_Step(folded, 0.0, 0)] if character.isalpha() else []
    if alphabet.script != "Latin":
        cost, trick = (_BORROWED_LETTER, LOOK_ALIKE) if character.isalpha() else (_USUAL_SIGN, SIGN)
        steps += [_Step(letter, cost, trick) for letter in shapes.resembles(character, alphabet.script)]
    elif character in shapes.SIGNS:
        cost = _USUAL_SIGN if character in shapes.USUAL_SIGNS else _OTHER_SIGN
        steps += [_Step(letter, cost + _LESS_LIKE * rank, SIGN) for rank, letter in enumerate(shapes.SIGNS[character])]
    elif not character.isascii():
        cost, trick = (_ADDED_ACCENT, ACCENT) if shapes.is_accented(character) else (_BORROWED_LETTER, LOOK_ALIKE)
        steps += [_Step(letter, cost, trick) for letter in shapes.resembles(character)]
    for plain, cost, trick, _ in [step for step in steps if step.trick in (SIGN, LOOK_ALIKE)]:
        steps += [_Step(one, cost + _LESS_LIKE, trick) for one in alphabet.accented if shapes.base(one) == plain]
    if not character.isalnum():
        steps.append(_Step("", _FIRST_MARK, MARK))
    if character in _MASKS:
        steps.append(_Step(_ANY, _MASKS[character], MASK))
    elif _EMOJI.match(character):
        steps += [_Step(_ANY, _EMOJI_MASK, MASK), *[_Step("o", _OTHER_SIGN, SIGN)] * shapes.is_round(character)]
    if not character.isalpha():
        steps.append(_Step(character.replace("\u2019", "'"), 0.0, 0))
    return tuple(steps)


def _cheapest(states: dict[str, _State], beam: int) -> dict[str, _State]:
    """The states within the beam. A mask opens so many ways that those have a beam of their own."""
    ranked = sorted(states.items(), key=lambda item: item[1][0] + item[1][4])
    masked = [item for item in ranked if item[1][2] & MASK]
    return dict([item for item in ranked if not item[1][2] & MASK][:beam] + masked[:beam])


class _Search:
    def __init__(self, spelling: str, vocabulary: Vocabulary, bound: float, thorough: bool) -> None:
        self.vocabulary, self.bound, self.thorough = vocabulary, bound, thorough
        self.vowels = vocabulary.alphabet.vowels
        self.spelling = _LONG_RUN.sub(lambda run: 3 * run[1], spelling)
        self.lower = "".join([character.lower()[0] for character in self.spelling])
        self.spaced = " " in spelling
        self.respellings = _RESPELLINGS if thorough and vocabulary.english else {}
        self.stretched = bool(_STRETCHED.search(self.lower.replace(" ", ""))) or self.spelling != spelling
        self.steps = [self._steps_at(place) for place in range(len(self.spelling))]
        self.plain = [steps[0] if len(steps) == 1 and steps[0].letters else self._plain(steps) for steps in self.steps]
        self.plain_costs = [*accumulate([step.cost for step in reversed(self.plain)], initial=0.0)][::-1]
        self.plain_starts = [*accumulate([len(step.letters) for step in self.plain], initial=0)]
        self.plain_tricks = sum({step.trick for step in self.plain})
        self.letters = letters = "".join([step.letters for step in self.plain])
        self.length = len(letters)
        self.vowelless = set(letters[1:]).isdisjoint(self.vowels + "y")
        self.most_slips = self._most_slips() if thorough and not vocabulary.general.brief else 0.0
        self.preceding = vocabulary.preceding(letters) if self.most_slips >= _SWAPPED else []
        self.beam = _BEAM if thorough else _NARROW_BEAM
        self.found: dict[str, Candidate] = {}

    def _most_slips(self) -> float:
        """A short spelling is a slip or two away from too many words, and one that is half signs from any."""
        if self.spaced or self.length < 3 or 2 * sum(map(str.isalpha, self.lower)) <= self.length or "*" in self.lower:
            return 0.0
        return min({3: 3.0, 4: 4.0}.get(self.length, 5.3 if self.length < 9 else 6.8), self.bound - CHEAPEST_RESPELLED)

    def _steps_at(self, place: int) -> tuple[_Step, ...]:
        character, steps = self.spelling[place], _steps(self.spelling[place], self.vocabulary.alphabet)
        if not character.isalpha():
            for length in range(2, _LONGEST_DRAWING + 1):
                if letter := shapes.DRAWINGS.get(self.spelling[place : place + length].ljust(length)):
                    steps += (_Step(letter, _DRAWING, SIGN, length),)
            if character == "8" and sum(map(str.isalpha, self.lower)) > 2 and self.vocabulary.english:
                steps += (_Step("ate", _EIGHT, SIGN), _Step("at", _EIGHT, SIGN))
            return steps
        if character == "I" and not self.spelling.isupper():
            steps += (_Step("l", _CAPITAL_I if place else _FIRST_CAPITAL_I, LOOK_ALIKE),)
        for written, step in self.respellings.get(self.lower[place], ()):
            if self.lower.startswith(written, place):
                steps += (step,)
        return steps

    def _plain(self, steps: tuple[_Step, ...]) -> _Step:
        borrowed = len(steps) > 1 and steps[1].trick == LOOK_ALIKE and steps[0].letters != "i"
        step = steps[1] if borrowed else steps[0]
        return step._replace(cost=_FIRST_MARK / 2) if step.trick == MARK else step

    def run(self, allowance: Allowance) -> list[Candidate]:
        states: list[dict[str, _State]] = [{} for _ in range(len(self.spelling) + 1)]
        states[0][""] = (0.0, 0.0, 0, "", 0.0)
        for place, here in enumerate(states):
            if not here:
                continue
            if len(here) > self.beam:
                here = _cheapest(here, self.beam)
            if self.most_slips:
                self._slip_once(here, place)
                self._restore_letters(here, place)
            if place < len(self.spelling):
                ways = sum([14 if step.letters is _ANY else 1 for step in self.steps[place]])
                if not allowance.pay(len(here) * (_WORK_FOR_A_STEP * ways + _WORK_FOR_A_SLIP * (self.most_slips > 0))):
                    return []
                self._end_word(here, place)
                self._advance(here, place, states)
        for word, (cost, slips, tricks, done, _) in here.items():
            self._offer(done, word, cost, tricks, slips)
        self._rearrange()
        self._unmask()
        ranked = sorted(self.found.values())
        # The other ways to part the same letters are seldom words that anyone would write.
        phrase = next((one for one in ranked if one.tricks & RUN_ON), None)
        return [one for one in ranked if one is phrase or not one.tricks & RUN_ON][:_MOST_CANDIDATES]

    def _advance(self, here: dict[str, _State], place: int, states: list[dict[str, _State]]) -> None:
        """Take each state over the character at `place`."""
        following, bound, steps = self.vocabulary.following, self.bound, self.steps[place]
        for prefix, (so_far, slipped, tricks, done, ahead) in here.items():
            nexts, last = following(prefix), prefix[-1:]
            for letters, cost, trick, length in steps:
                if letters and letters is not _ANY and letters[0] not in nexts and letters != last:
                    continue
                there, slips = states[place + length], slipped
                if trick == SLIP:
                    slips += cost
                    if done or slips > self.most_slips:
                        continue
                elif tricks & trick:
                    cost = min(cost, _FURTHER_MARK if trick == MARK else _SAME_TRICK)
                cost += so_far
                if (letters is _ANY and (done or tricks & MARK)) or (trick == MARK and tricks & MASK):
                    continue  # the same sign would hide a letter in one place and nothing in another
                if letters is _ANY:
                    hidden = self.vowels + "y" if self.spelling[place] in _VOWEL_MASKS else nexts
                    reached = [(prefix + one, nexts[one]) for one in hidden if prefix and one in nexts and one != "'"]
                elif not letters:
                    reached = [(prefix, ahead)] if place + 1 < len(self.spelling) else []
                else:
                    best = nexts.get(letters[0], math.inf)
                    if len(letters) > 1 and best < math.inf:
                        best = following(prefix + letters[:-1]).get(letters[-1], math.inf)
                    reached = [(prefix + letters, best)]
                    if last == letters and trick != SLIP:
                        self._repeat(there, prefix, (cost, slips, tricks | trick, done, ahead), place)
                for longer, best in reached:
                    if cost + best < bound and (longer not in there or cost < there[longer][0]):
                        there[longer] = (cost, slips, tricks | trick, done, best)

    def _repeat(self, there: dict[str, _State], prefix: str, state: _State, place: int) -> None:
        """Pass over a letter that repeats the one before it."""
        cost, slips, tricks, done, ahead = state
        if (tricks & MASK or self.spaced) and not self.stretched:
            return
        if self.stretched or not self.lower[place - 1 : place + 1].isalpha():
            # Of three letters, two are kept more often than one, since many words have them so.
            third = place > 1 and self.lower[place - 2] == self.lower[place] and prefix[-2:-1] != prefix[-1]
            state = (
                cost + (_STRETCH_OF_ONE if third else _STRETCH if self.stretched else _REPEATED_SIGN),
                slips,
                tricks | REPEAT,
                done,
                ahead,
            )
        elif not done and slips + _DOUBLING <= self.most_slips:
            state = (cost + _DOUBLING, slips + _DOUBLING, tricks | SLIP, done, ahead)
        else:
            return
        if state[0] + ahead < self.bound and (prefix not in there or state[0] < there[prefix][0]):
            there[prefix] = state

    def _restore_letters(self, here: dict[str, _State], place: int) -> None:
        """Add the states that put a dropped vowel back, or the second of a double letter."""
        following, bound, most_slips, vowels = self.vocabulary.following, self.bound, self.most_slips, self.vowels
        pending = [*here.items()]
        for prefix, (so_far, slipped, tricks, done, ahead) in pending:
            vowel = _DROPPED_VOWEL if not self.vowelless else _SAME_TRICK if slipped else _FIRST_OF_ALL_VOWELS
            least = vowel if vowel < _DOUBLING else _DOUBLING
            if done or not prefix or slipped + least > most_slips or so_far + least + ahead >= bound:
                continue
            nexts, last = following(prefix), prefix[-1]
            for letter in filter(nexts.__contains__, vowels + last):
                cost = vowel if letter != last else least if letter in vowels else _DOUBLING
                if (total := so_far + cost) + nexts[letter] >= bound or slipped + cost > most_slips:
                    continue
                if (longer := prefix + letter) not in here or total < here[longer][0]:
                    here[longer] = (total, slipped + cost, tricks | SLIP, done, nexts[letter])
                    if self.vowelless:
                        pending.append((longer, here[longer]))

    def _slip_once(self, here: dict[str, _State], place: int) -> None:
        """Offer the words that one slip of the finger at `place` leads to, if the rest is read plainly.

        Such a slip may be any letter at all. Followed step by step, it would make the search ten times as slow.
        """
        extra = _AT_THE_START * (not place)
        rest = self.letters[self.plain_starts[place] :]
        if not self.preceding or len(rest) - 2 >= len(self.preceding):
            return  # no word ends in what the slip would leave
        for prefix, (so_far, slipped, tricks, done, ahead) in here.items():
            so_far += self.plain_costs[place]
            if done or (allowed := min(self.most_slips - slipped, self.bound - so_far - ahead) - extra) < _SWAPPED:
                continue
            for word, cost in _one_slip(prefix, rest, allowed, self.preceding, self.vocabulary):
                self._offer("", word, so_far + cost + extra, tricks | self.plain_tricks | SLIP, slipped + cost + extra)

    def _end_word(self, here: dict[str, _State], place: int) -> None:
        """Add the state that begins a new word, after the cheapest that ends at `place`."""
        if not (self.spaced or (self.length > 4 and self.thorough)):
            return
        for word, (cost, slips, tricks, done, _) in [*here.items()]:
            if not slips and not tricks & MASK and word and (alone := self._cost_among_others(word)) < math.inf:
                cost += alone + (_SPACED_RUN_ON if self.spaced else _FURTHER_RUN_ON if done else _FIRST_RUN_ON)
                if cost + _COMMONEST_WORD < self.bound and ("" not in here or cost < here[""][0]):
                    here[""] = (cost, 0.0, tricks | RUN_ON, f"{done}{word} ", _COMMONEST_WORD)

    def _cost_among_others(self, word: str) -> float:
        vocabulary = self.vocabulary
        if word in vocabulary.solid or (word in vocabulary.spelled and len(word) > (2 if self.spaced else 5)):
            cost = vocabulary.targets[word]
            return cost if self.spaced else cost + max(cost - _COMMON_PART, 0.0)
        return vocabulary.cost(word) + _LONE_LETTER if self.spaced and len(word) == 1 else math.inf

    def _rearrange(self) -> None:
        """Offer the words that are written backwards, or with their inner letters shuffled."""
        if self.length > 4 and self.most_slips > 0 and self.bound > _SCRAMBLED + CHEAPEST_RESPELLED + 1:
            letters = self.letters
            backwards = [letters[::-1]] if letters[::-1] in self.vocabulary.solid else []
            inside = sorted(letters)
            alike = filter(set(letters).issuperset, self.vocabulary.with_outline(letters))
            for word in [one for one in alike if sorted(one) == inside] + backwards:
                self._offer("", word, self.plain_costs[0] + _SCRAMBLED, self.plain_tricks | SLIP, _SCRAMBLED)

    def _unmask(self) -> None:
        """Offer the words that fit a row of asterisks, which opens more ways than the beam can hold."""
        if "**" in self.lower:
            pattern = "".join(
                "*" if one == "*" else step.letters for one, step in zip(self.lower, self.plain, strict=True)
            )
            shown = [(place, letter) for place, letter in enumerate(pattern) if letter != "*"]
            cost = _MASKS["*"] * pattern.count("*") + sum(step.cost for step in self.plain if step.letters)
            for word in self.vocabulary.with_outline(pattern):
                if all(word[place] == letter for place, letter in shown):
                    self._offer("", word, cost, MASK | (self.plain_tricks & ~MARK), 0.0)

    def _offer(self, done: str, word: str, cost: float, tricks: int, slips: float) -> None:
        vocabulary = self.vocabulary
        if done:
            cost += self._cost_among_others(word) if word else math.inf
        elif word in (vocabulary.spelled if tricks & (SLIP | REPEAT | MASK) else vocabulary.targets) and word[1:]:
            tied = _TIED if tricks & MASK else _TIED_IF_PLAIN * (slips <= _DROPPED_VOWEL)
            cost += vocabulary.appeal(word) - tied * (word in vocabulary.tied)
        else:
            return
        words = done + word
        if cost < self.bound and (words not in self.found or cost < self.found[words].cost):
            self.found[words] = Candidate(cost, words, tricks, slips)
