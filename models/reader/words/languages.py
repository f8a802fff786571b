"""Which language a text is in, by how common its words are in each (naive Bayes)."""

from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

import regex

from mc2f.models.reader.words import shapes
from mc2f.models.reader.words.frequencies import everyday_costs

# The reader's costs were checked on these. In any other language it undoes only the deliberate disguises.
MEASURED = frozenset({"de", "en", "es", "fr", "it", "nl", "pt", "ru"})

_UNLISTED = 6.5  # what a word is taken to cost in a language that does not list it
_TO_READ, _TO_NAME, _OVER_THE_SECOND, _FOR_MEASURED = 2.0, 6.0, 1.5, 1.0  # leads, in cost
_FEWEST_WORDS, _MOST_CHUNKS, _LONGEST_CHUNK = 3, 120, 40
_LEAST_KNOWN, _MOST_MIXED = 0.6, 0.25  # shares of the words
_CYRILLIC = regex.compile(r"\p{Cyrillic}")
_PART = regex.compile(r"[^'\u2019/,-]+")
_LETTER = regex.compile(r"\p{L}")
# The scripts that name their language. Japanese comes before Chinese, since it uses Chinese characters too.
_BY_SCRIPT = {"ja": r"[\p{Hiragana}\p{Katakana}]", "ko": r"\p{Hangul}", "th": r"\p{Thai}", "zh": r"\p{Han}"}
_ANY_OF_THOSE = regex.compile("|".join(_BY_SCRIPT.values()))


class Language(NamedTuple):
    """The language to `read` a text in, and the one to `name` as the text's, which takes more certainty."""

    read: str
    name: str | None


def identify(chunks: list[str], default: str) -> Language:
    """The language of a text's `chunks`, without their punctuation. The `default` one has the benefit of the doubt."""
    sample = [chunk[:_LONGEST_CHUNK] for chunk in chunks[:: len(chunks) // _MOST_CHUNKS + 1]]
    if not (letters := "".join(sample)).isascii() and (language := _by_script(letters)):
        return Language(default, language)
    words = [word for chunk in sample for word in _evidence(chunk)]
    scores: dict[str, float] = defaultdict(float)
    for word in words:
        for language, evidence in word.items():
            scores[language] += evidence
    if not scores:
        return Language(default, None)
    own, (best, *others) = scores.get(default, 0.0), sorted(scores, key=scores.__getitem__, reverse=True)
    likely = max(scores, key=lambda language: scores[language] + _FOR_MEASURED * (language in MEASURED))
    known = sum(best in word for word in words)
    mixed = sum(max(word.values(), default=0.0) > word.get(best, 0.0) + 2 for word in words)
    clear = scores[best] - own >= _TO_NAME and (not others or scores[best] - scores[others[0]] >= _OVER_THE_SECOND)
    enough = known >= max(_FEWEST_WORDS, _LEAST_KNOWN * len(words)) and mixed <= _MOST_MIXED * len(words)
    name = best if enough and (clear or best == default) else None
    read = likely if likely in MEASURED and scores[likely] - own >= max(_TO_READ, own / 2) else default
    return Language(name or read, name)


def _by_script(text: str) -> str | None:
    """A character of these scripts says as much as two or three letters."""
    count = len(_ANY_OF_THOSE.findall(text))
    if count < 2 * _FEWEST_WORDS or 2 * count < len(_LETTER.findall(text)):
        return None
    return next((name for name, script in _BY_SCRIPT.items() if 10 * len(regex.findall(script, text)) > count), None)


@lru_cache(maxsize=2**12)
def _evidence(chunk: str) -> tuple[dict[str, float], ...]:
    """For each word of a `chunk`, what it says for each language that has it, perhaps under a simple disguise."""
    words = []
    for part in _PART.findall(chunk.casefold()):
        if _LETTER.search(part) and not part.startswith(("@", "#")):
            cyrillic = not part.isascii() and _CYRILLIC.search(part)
            spellings = (part, shapes.in_cyrillic(part)) if cyrillic else (part, *shapes.plain_spellings(part))
            costs = next(filter(None, map(everyday_costs, spellings)), ())
            words.append({language: _UNLISTED - cost for cost, language in costs})
    return tuple(words)
