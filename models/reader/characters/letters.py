"""Words in styled letters, under piles of marks, upside down, or with letters borrowed from another alphabet."""

import math
from collections.abc import Iterator
from functools import cache
from itertools import islice, product

import regex
from confusable_homoglyphs.confusables import confusables_data

from mc2f.models.reader import kinds
from mc2f.models.reader.characters.invisible import ALPHABETIC, INVISIBLE
from mc2f.models.reader.edits import Edit
from mc2f.models.reader.lexicon import LONGEST_WORD
from mc2f.models.reader.normalisation import normalized
from mc2f.models.reader.words.shapes import SCRIPTS, passes_for, plain_letter
from mc2f.models.reader.words.vocabulary import Vocabulary

_LETTERS = regex.compile(r"[\p{Alphabetic}\p{M}\p{Block=Enclosed_Alphanumerics}--\p{N}]+", regex.V1)
_LETTER = regex.compile(ALPHABETIC)
_EAST_ASIAN = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]")
_ACCENTED = regex.compile(r"\p{L}\p{M}{1,2}+(?!\p{M})")
_MARK = regex.compile(r"\p{M}")
_SELECTOR = regex.compile(r"\p{Variation_Selector}")
_PILE = regex.compile(r"\p{M}{3}|[\p{Canonical_Combining_Class=Overlay}\p{Me}\u0332\u0333\u035f]")
_DASH_LIKE = "".join(
    other for entry in confusables_data["-"] if (other := entry["c"]).isalpha() and not _EAST_ASIAN.search(other)
)
_FALSE_DASH = regex.compile(rf"(?<=\w)(?<![{_DASH_LIKE}])[{_DASH_LIKE}](?=\w)", regex.IGNORECASE)
_FLAG = r"\p{Regional_Indicator}"
_FLAG_LETTERS = regex.compile(rf"{_FLAG}(?:{INVISIBLE}*+{_FLAG})++")
_MOST_READINGS = 32
_SENTENCE = 60  # characters on each side of a word, that decide its script

_TURNED = "\u0250\u0254\u01dd\u0259\u025f\u0183\u0253\u0265\u1d09\u0131\u027e\u029e\u026f\u0279\u0287\u028c\u028d\u028e"
_TURNED_CAPITALS = "\u2200\u0186\u018e\u2132\u2141\u02e5\u0500\u1d1a\u22a5\u2534\u2229\u039b\u2144"
_UPRIGHT = str.maketrans(
    _TURNED + _TURNED_CAPITALS + "qbpdunMW\u05df\ua781\u02d9\xa1\xbf',",
    "aceefgghiijkmrtvwy" + "ACEFGLPRTTUVY" + "bqdpnuWMll.!?,'",
)
_ONLY_TURNED = f"[{_TURNED.replace(chr(0x131), '')}{_TURNED_CAPITALS}]"
_TURNED_WORD = rf"[{_TURNED}{_TURNED_CAPITALS}qbpdunloszxHINOSXZMW\u05df\ua781\u02d9\xa1\xbf',]++"
_TURNED_PHRASE = regex.compile(
    rf"(?<![\w{_TURNED_CAPITALS}\u02d9\xa1\xbf',]){_TURNED_WORD}(?: {_TURNED_WORD}(?!\w))*+(?!\w)"
)
_ANY_TURNED = regex.compile(_ONLY_TURNED)


def dashes(text: str, vocabulary: Vocabulary) -> Iterator[Edit]:
    """A letter of another script that passes for a hyphen, near Latin letters."""
    for match in _FALSE_DASH.finditer(text):
        if SCRIPTS["Latin"].search(text, max(0, match.start() - 8), match.end() + 8):
            yield Edit(*match.span(), "-", kinds.LOOK_ALIKES)


def flags(text: str, vocabulary: Vocabulary) -> Iterator[Edit]:
    """The letters that flag emoji are made of. Two flags side by side may spell a word by chance."""
    for match in _FLAG_LETTERS.finditer(text):
        word = "".join(map(plain_letter, regex.findall(_FLAG, match[0])))
        kept_from_pairing = len(match[0]) >= 2 * len(word) - 1
        if kept_from_pairing or (len(word) not in (2, 4) and vocabulary.is_common(word)):
            yield Edit(*match.span(), word, kinds.STYLED)


def upside_down(text: str, vocabulary: Vocabulary) -> Iterator[Edit]:
    """Turned letters, read from the right. Phonetic writing uses them too, but then they spell no words."""
    for match in _TURNED_PHRASE.finditer(text) if _ANY_TURNED.search(text) else ():
        start, words = match.start(), match[0].split(" ")
        # Words such as "so" and "up" consist of letters that are also turned ones.
        while words and not _ANY_TURNED.search(words[0]) and not _is_turned(words[0], vocabulary):
            start += len(words.pop(0)) + 1
        while words and not _ANY_TURNED.search(words[-1]) and not _is_turned(words[-1], vocabulary):
            words.pop()
        phrase = " ".join(words).rstrip(",'")
        known = sum(len(word) for word in phrase.split() if vocabulary.is_common(_turned(word).strip(".!?,'")))
        if _ANY_TURNED.search(phrase) and known > 2 and 2 * known > len(phrase):
            yield Edit(start, start + len(phrase), _turned(phrase), kinds.STYLED)


def _turned(phrase: str) -> str:
    return phrase[::-1].translate(_UPRIGHT)


def _is_turned(word: str, vocabulary: Vocabulary) -> bool:
    return vocabulary.is_common(_turned(word)) and not vocabulary.is_common(word)


def composed(text: str, vocabulary: Vocabulary) -> Iterator[Edit]:
    """Letters whose accents are stored apart from them, as macOS does. They are the same text as the composed ones."""
    for match in _ACCENTED.finditer(text):
        if len(letter := normalized("NFC", match[0])) == 1:
            yield Edit(*match.span(), letter, None, disguise=False)


def restyled(text: str, vocabulary: Vocabulary) -> Iterator[Edit]:
    """Words in styled letters, under piles of marks, or with letters borrowed from another alphabet."""
    unusual = [match for match in _LETTERS.finditer(text) if not match[0].isascii()]
    unusual = [match for match in unusual if not vocabulary.is_common(match[0]) and not _EAST_ASIAN.search(match[0])]
    # Short runs of styled letters are mathematics, unless the text has whole words in such letters.
    styled_words = cache(lambda: any(_is_styled_word(match[0], vocabulary) for match in unusual))
    for match in unusual:
        word, (start, end) = match[0], match.span()
        steps = {kinds.STACKED_MARKS: (unmarked := _without_marks(word, vocabulary))}
        plain = _unstyled(unmarked, vocabulary)
        # Full-width letters are usual beside East Asian writing.
        if plain != unmarked and (_EAST_ASIAN.search(text, max(0, start - 8), end + 8) or not styled_words()):
            plain = unmarked
        steps[kinds.STYLED] = plain
        around = text[max(0, start - _SENTENCE) : start] + " " + text[end : end + _SENTENCE]
        steps[kinds.LOOK_ALIKES] = final = _in_one_script(plain, around, vocabulary)
        if final != word:
            yield Edit(start, end, final, next(kind for kind, step in steps.items() if step != word))


def _without_marks(word: str, vocabulary: Vocabulary) -> str:
    """Accents compose with their letters, and no spelling puts three marks on one."""
    if not _LETTER.match(word) or not (loose := len(_MARK.findall(composed := normalized("NFC", word)))):
        return word
    bare = _MARK.sub("", decomposed := normalized("NFD", word))
    piled = _PILE.search(decomposed) or (loose > 2 and vocabulary.knows(bare) and not vocabulary.knows(composed))
    return bare if piled else word


def _unstyled(word: str, vocabulary: Vocabulary) -> str:
    plain = "".join(map(plain_letter, word))
    if plain == word:
        return word
    plain = _SELECTOR.sub("", plain)
    with_l = plain.replace("I", "l")  # a styled I may have stood for an L
    return with_l if vocabulary.knows(with_l) and not vocabulary.knows(plain) else plain


def _is_styled_word(word: str, vocabulary: Vocabulary) -> bool:
    plain = _unstyled(word, vocabulary)
    if plain == word or not plain.isascii() or plain.lower() in ("sin", "cos", "tan", "log", "exp", "max", "min"):
        return False
    return (
        len(plain) > 4
        or (len(plain) > 2 and vocabulary.is_common(plain))
        or (len(plain) > 3 and vocabulary.knows(plain))
    )


def _in_one_script(word: str, around: str, vocabulary: Vocabulary) -> str:
    """A word of mixed scripts takes the one in which it is a word, or else that of the sentence `around` it.

    A word of one foreign script changes only if it passes for a common word of the sentence's script.
    """
    if word.isascii() or not 1 < len(word) <= LONGEST_WORD or vocabulary.knows(word):
        return word
    shares = {name: len(script.findall(word)) for name, script in SCRIPTS.items()}
    mixed = sum(map(bool, shares.values())) > 1 or 0 < shares["Latin"] < len(_MARK.sub("", word))
    if not mixed and vocabulary.general.others.cost(word.casefold()) < math.inf:
        return word
    near = {name: len(script.findall(around)) for name, script in SCRIPTS.items()}
    fallback = word
    for name in sorted(SCRIPTS, key=lambda name: (-near[name], -shares[name])):
        at_home = near[name] >= 4 * (sum(near.values()) - near[name]) and not _EAST_ASIAN.search(around)
        if not (shares[name] if mixed else at_home):
            continue
        options = [passes_for(letter, name) for letter in word]
        readings = ["".join(letters) for letters in islice(product(*options), _MOST_READINGS)]
        best = min(readings, key=lambda reading: vocabulary.cost(reading.casefold()), default=word)
        if len(word) > 2 and (mixed or shares["Latin"]):
            if vocabulary.knows(best) and (mixed or len(word) > 3):
                return best
        elif vocabulary.is_common(best) and (at_home if mixed else len(word) > 3):
            return best
        if mixed and fallback == word and len(word) > 4 and not shares["Greek"]:
            fallback = best
    return fallback
