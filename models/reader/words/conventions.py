"""How honest text is written. Costs alone would find words in file names, codes, compounds and interjections."""

import math

import regex

from mc2f.models.reader.lexicon import LONGEST_WORD
from mc2f.models.reader.words import search, shapes
from mc2f.models.reader.words.search import Candidate
from mc2f.models.reader.words.vocabulary import STRETCH, Vocabulary

LONGEST_SPELLING = 4 * LONGEST_WORD
PLAIN_SLIP = 3.0  # slips that cost less keep the word's letters or its sound, or drop a vowel

_ENDING = 3  # the letters that inflection changes

# The costs up to which a word counts as one of these.
_FUNCTION_WORD, _EVERYDAY_WORD, _COMMON_WORD, _SLANG = 3.0, 3.45, 5.0, 7.3
_AFFIXES = frozenset(
    {
        *("e", "x", "t", "o", "d", "l", "re", "co", "de", "un", "ex", "bi", "pre", "non", "mid"),
        *("s", "y", "ish", "esque", "ing", "ed", "er", "ers", "est", "ness", "ly", "ll", "ve"),
    }
)
_WORD = regex.compile(r"\p{L}+")
_REPEATS = regex.compile(r"(.)\1+")
_WELL_JOINED = regex.compile(r"\p{L}+(?:(?:[-/'\u2019()]|[-.,]{2,}|[\u2013\u2014\u2026])\p{L}+)+")
_PUNCTUATED = regex.compile(r"[\p{L}.,;:?/()\[\]\"-]+")
_TWO_PARTS = regex.compile(r"\p{L}+[-.,;:/'\u2019()\[\]]+\p{L}+")
_CAMEL_CASE = regex.compile(r"\p{Ll}\p{Lu}\p{Ll}|^\p{Lu}+\p{Ll}")
_USUAL_CASE = regex.compile(
    r"\P{Lu}+|\p{Ll}?(?:\p{Lu}\p{Ll}+)+|\p{Lu}+(?:s|ed|ing)?"  # "word", "Word", "iPhone", "McCoy" and "DVDs"
    r"|[EI]\p{Lu}\p{Ll}+|\p{Ll}+OS"
)
_CODE = regex.compile(
    r"[A-Z]{2}[04]|[A-Z]{1,2}\d{2,}|[a-z](?!(\d)\1$)\d{2,3}|[a-z]{2}(?!(\d)\2$)\d\d"  # "B450" and "t34", but not "fr33"
    r"|\d{2,}(?:[a-zA-Z]|[A-Z]{2}|th|st|nd|rd|[ap]m|[kmgt][bgm]|px|hz|ft|lb|oz|ml|ms|hr|yr)"
    r"|\p{L}{1,2}[&/]\p{L}{1,2}|\p{Lu}\.\p{Lu}(?:\.\p{Lu})?|(?i:(\p{L})\3+)"  # "R&D", "s/he", "U.S.A" and "zzzz"
    r"|[a-z]1\d[a-z]s?|\d[A-Z]{2}"  # "a11y" and "3RR"
    r"|\d+[\p{Lm}\xaa\xba]+|\p{Regional_Indicator}{4}"  # ordinals with raised letters, and two flags
)
_IDENTIFIER = regex.compile(
    r"(?i:\b(?:0x)?(?=[a-f]{0,64}+\d)(?=\d{0,64}+[a-f-])[0-9a-f]{7,}+(?:-[0-9a-f]{4,}+)*+)"
    r"|#(?=[a-fA-F]*\d)[0-9a-fA-F]{6}\b|\b[A-Z0-9]{4,5}+(?:-[A-Z0-9]{4,5}+){3,}+"
)
# Paths, options and variables; assignments, calls and names with underscores; SQL, TeX, media types and versions.
_TECHNICAL = regex.compile(
    r"^[\"'(]{0,2}(?:[~.]{0,2}/\w|[A-Za-z]:\\|[ru]/\w\w|[A-Z]{2}:[A-Z]{2}|--?[a-z]{2}|\$[{(]?[a-z_]{3})"
    r"|\w[/\\]++[\w.-]{2,64}+[/\\]|\w\w/$"
    r"|\w\w(?:[!=<>]?=|::|->)[^\s=]|\w\w\([\w'\"*)]|[^\W\d]\w_\w\w"
    r"|^(?:SELECT|FROM|WHERE|%\w+%|[{}=]++)[,;]?$|\\[a-z]{2,30}+\{|\b(?:application|text|image)/\w"
    r"|\w\w\.[a-z]{2,4}:\d|\w@\d+\.\d|^['\"]%\w|^\*$"
)
_ONE_ALPHABET = regex.compile(r"[\P{L}\p{Cyrillic}]+|[\P{L}\p{Greek}]+")
_CYRILLIC_OR_GREEK = regex.compile(r"[\p{Cyrillic}\p{Greek}]")


def has_odd_case(spelling: str) -> bool:
    """Whether capitals stand in `spelling` where no name or abbreviation has them."""
    return spelling.isalpha() and not _USUAL_CASE.fullmatch(spelling)


def is_technical(chunk: str, vocabulary: Vocabulary) -> bool:
    """Whether `chunk` is code, a path or an identifier, and no word that is disguised with the same marks."""
    if chunk.isalpha() or not (_TECHNICAL.search(chunk) or _IDENTIFIER.search(chunk)):
        return False
    return len(chunk) > LONGEST_WORD or not vocabulary.looks_disguised(chunk.strip(".,;:!?"))


def is_identifier(spelling: str) -> bool:
    """Whether `spelling` is a hash, a UUID, a colour or a licence key."""
    return bool(_IDENTIFIER.fullmatch(spelling))


def is_ordinary(spelling: str, vocabulary: Vocabulary) -> bool:
    """Whether `spelling` is not worth a search: a word, words properly joined, a code, or another script."""
    if len(spelling) < 3 or (
        spelling.islower() and vocabulary.is_settled(spelling) and spelling not in vocabulary.doubles
    ):
        return True
    if len(spelling) > LONGEST_SPELLING and len(_REPEATS.sub(r"\1", spelling)) > LONGEST_SPELLING:
        return True
    if _CODE.fullmatch(spelling) or _is_well_joined(spelling, vocabulary):
        return True
    if (script := vocabulary.alphabet.script) != "Latin":
        return not shapes.SCRIPTS[script].search(spelling)
    if spelling.isascii():
        return False
    if _CYRILLIC_OR_GREEK.search(spelling):
        return bool(_ONE_ALPHABET.fullmatch(spelling))
    # The letters of other scripts are a disguise only if every one could be there for its looks.
    fancy = len(spelling) > 3 and all(map(shapes.resembles, filter(str.isalpha, spelling)))
    return not (fancy or shapes.SCRIPTS["Latin"].search(spelling))


def _is_well_joined(spelling: str, vocabulary: Vocabulary) -> bool:
    if spelling.isalpha():
        return False
    if not _WELL_JOINED.fullmatch(spelling):
        parts = _WORD.findall(spelling.casefold()) if _PUNCTUATED.fullmatch(spelling) else []
        whole = len(parts) > 1 and all(len(part) > 2 and part in vocabulary.solid for part in parts)
        return whole and not vocabulary.begins_a_word("".join(parts))
    parts = _WORD.findall(spelling.casefold())
    if all(part in vocabulary.solid or part in _AFFIXES for part in parts) and max(map(len, parts)) > 2:
        return True
    return "".join(parts) not in vocabulary.targets and _has_a_word(parts, vocabulary)


def _has_a_word(parts: list[str], vocabulary: Vocabulary) -> bool:
    return any(len(part) > 3 and part in vocabulary.solid for part in parts)


def plausible(found: list[Candidate], spelling: str, vocabulary: Vocabulary) -> list[Candidate]:
    """Those of the candidates `found` that somebody would write as `spelling`."""
    if not found:
        return []
    parts = _WORD.findall(spelling.casefold())
    found = [
        candidate
        for candidate in found
        if _is_long_enough(candidate, spelling, parts, vocabulary)
        and (vocabulary.english or not _is_another_form(candidate, spelling, vocabulary))
        and _fits_the_parts(candidate, spelling, parts, vocabulary)
        and (not candidate.tricks & search.RUN_ON or _is_a_phrase(candidate, spelling, vocabulary))
    ]
    # Several signs that spell a word by their shapes, as in "l0$er", do not hide other letters.
    several = len(spelling) - sum(map(len, parts)) > 1
    if several and any(one.tricks == search.SIGN and one.words in vocabulary.solid for one in found):
        found = [candidate for candidate in found if not candidate.tricks & search.MASK]
    return [candidate for candidate in found if _stands_out(candidate, found, spelling)]


def _is_long_enough(candidate: Candidate, spelling: str, parts: list[str], vocabulary: Vocabulary) -> bool:
    """The more tricks a reading needs, the longer a word it takes to rule out chance."""
    tricks, word = candidate.tricks, max(candidate.words.split(), key=len)
    marked = tricks & (search.MARK | search.MASK)
    if candidate.slips >= PLAIN_SLIP and len(spelling) < 7 and word in vocabulary.tied:
        return False  # it may be a name, and must not become a word that decides a class
    if tricks == search.SLIP and len(spelling) < 5 and vocabulary.targets[word] < _EVERYDAY_WORD:
        # Short slang is often a slip away from such a word.
        return len(word) > 2 and vocabulary.cost(spelling.casefold()) > _SLANG
    if tricks & search.SLIP and tricks != search.SLIP:
        return len(word) >= (7 if marked else 5) and not _has_a_word(parts, vocabulary)
    if tricks & search.SIGN and tricks != search.SIGN:
        return len(word) >= (5 if tricks & (search.ACCENT | search.MARK) else 4) or len(spelling) > 4 > len(word) > 2
    if marked and tricks & search.REPEAT:
        return len(word) > 4 or bool(STRETCH.search(spelling))
    if marked and word not in vocabulary.solid:
        return len(word) > 5
    return len(word) > 2 or tricks == search.REPEAT


def _is_another_form(candidate: Candidate, spelling: str, vocabulary: Vocabulary) -> bool:
    """Whether a spelling may be an honest form of the word: with another ending or other accents, or as in chat."""
    word, written = candidate.words, spelling.casefold()
    everyday = len(word) < 4 or vocabulary.cost(word) < _EVERYDAY_WORD
    if candidate.tricks in (search.SLIP, search.REPEAT) and everyday and vocabulary.general.lists(written):
        return True  # chat shortens and stretches such words, and nobody needs to disguise them
    if candidate.tricks == search.ACCENT or (vocabulary.general.brief and candidate.tricks == search.RUN_ON):
        return True
    if candidate.slips:
        accented = str.maketrans({letter: shapes.base(letter) for letter in vocabulary.alphabet.accented})
        word, written = word.translate(accented), written.translate(accented)
        if word == written:
            return True
    if candidate.tricks != search.SLIP or _REPEATS.sub(r"\1", word) == _REPEATS.sub(r"\1", written):
        return False
    if candidate.slips < PLAIN_SLIP:
        return word[-1] != written[-1]
    return word.startswith(written[:-_ENDING])


def _fits_the_parts(candidate: Candidate, spelling: str, parts: list[str], vocabulary: Vocabulary) -> bool:
    """Whether the runs of letters in a spelling are better explained by a candidate than as they stand."""
    tricks = candidate.tricks
    if tricks & search.ACCENT and tricks & (search.MARK | search.MASK | search.RUN_ON | search.SIGN):
        return False  # bytes that were decoded wrongly
    numbered = spelling[-1].isdigit() and len(parts) == 1 and _has_a_word(parts, vocabulary)
    if tricks & search.SIGN and numbered and vocabulary.english:
        return vocabulary.cost(candidate.words) < vocabulary.cost(parts[0]) + 0.5  # "power5"
    if tricks & search.RUN_ON and tricks & search.SIGN and len(parts) == 1:
        return False  # a sign at the edge of words run together is more likely what it seems
    if tricks & search.RUN_ON and tricks & search.MARK:
        return sum(map(len, parts)) <= 1.5 * len(parts)  # only letters set apart hide where words end
    if tricks & (search.MARK | search.MASK) and _TWO_PARTS.fullmatch(spelling):
        return vocabulary.is_broken(candidate.words, parts)
    return True


def _is_a_phrase(candidate: Candidate, spelling: str, vocabulary: Vocabulary) -> bool:
    """Without a word such as "the" or "is" among them, words run together are often a compound or a name."""
    costs = [vocabulary.cost(word) for word in candidate.words.split()]
    listed = vocabulary.general.lists(spelling.casefold())
    if not vocabulary.english:  # compounds are common, and so are verbs with pronouns joined to them
        return len(costs) > 3 and min(costs) < _FUNCTION_WORD and not listed
    if not _CAMEL_CASE.search(spelling):
        return min(costs) < _FUNCTION_WORD or not listed
    if min(costs) < _FUNCTION_WORD and (len(costs) > 2 or spelling.istitle()):
        return True
    # One missing space leaves one capital at most, where "PlayStation" and "getUserName" have two.
    return not listed and len(costs) == 2 and max(costs) < _COMMON_WORD and sum(map(str.isupper, spelling)) == 1


def _stands_out(candidate: Candidate, found: list[Candidate], spelling: str) -> bool:
    """Several masks fit many words, and are left unless one of those is clearly the likeliest."""
    masks = sum(not character.isalnum() for character in spelling)
    if not candidate.tricks & search.MASK or masks < 2:
        return True
    others = (other.cost for other in found if other.words != candidate.words)
    return min(others, default=math.inf) - candidate.cost > (1.2 if 2 * masks > len(candidate.words) else 0.4)
