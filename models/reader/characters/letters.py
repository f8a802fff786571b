"""Words in styled letters, under piles of marks, upside down, or with letters borrowed from another alphabet."""

import math
from collections import deque
from collections.abc import Iterator
from functools import cache
from itertools import filterfalse, islice, product

import regex

from mc2f.models.reader import span_kinds
from mc2f.models.reader.allowance import Allowance
from mc2f.models.reader.characters.invisible import ALPHABETIC, INVISIBLE
from mc2f.models.reader.edits import Edit
from mc2f.models.reader.lexicon import LONGEST_WORD
from mc2f.models.reader.normalisation import normalized
from mc2f.models.reader.words.shapes import SCRIPTS, confusables, passes_for, plain_letter
from mc2f.models.reader.words.vocabulary import Vocabulary

_LETTERS = regex.compile(r"[\p{Alphabetic}\p{M}\p{Block=Enclosed_Alphanumerics}--\p{N}]+", regex.V1)
_LETTER = regex.compile(ALPHABETIC)
_EAST_ASIAN = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]")
_ACCENT = regex.compile(r"[\u0300-\u036f]")
_ACCENTED = regex.compile(r"\p{L}[\u0300-\u036f]{1,2}+(?!\p{M})")
_MARK = regex.compile(r"\p{M}")
_SELECTOR = regex.compile(r"\p{Variation_Selector}")
_PILE = regex.compile(r"\p{M}{3}|[\p{Canonical_Combining_Class=Overlay}\p{Me}\u0332\u0333\u035f]")
_RARE_LETTER = regex.compile(r"[\p{L}--\p{Latin}]", regex.V1)
# A word of one script in its everyday letters. Cyrillic and Greek ones may still pass for a Latin word.
_EVERYDAY_WORD = regex.compile(
    r"[a-zA-Z\xc0-\u017f\u01a0\u01a1\u01af\u01b0\u0218-\u021b\u1ea0-\u1ef9]++"
    r"|[^\p{Latin}\p{Cyrillic}\p{Greek}\p{Common}]++",
)
_CYRILLIC_OR_GREEK_WORD = regex.compile(r"[\u0400-\u04ff]++|[\u0386-\u03ce]++")
_FLAG = r"\p{Regional_Indicator}"
_FLAG_LETTERS = regex.compile(rf"{_FLAG}(?:{INVISIBLE}*+{_FLAG})++")
_MOST_READINGS = 32
_WORK_FOR_A_WORD, _WORK_FOR_A_LETTER = 70, 12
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


@cache
def _false_dash() -> regex.Pattern[str]:
    alike = "".join(other for other in confusables("-") if other.isalpha() and not _EAST_ASIAN.search(other))
    return regex.compile(rf"[{alike}](?<=[^\W{alike}].)(?=\w)", regex.IGNORECASE)


def dashes(text: str, vocabulary: Vocabulary, allowance: Allowance) -> Iterator[Edit]:
    """A letter of another script that passes for a hyphen, near Latin letters."""
    for match in allowance.each(_false_dash().finditer(text), 3) if _RARE_LETTER.search(text) else ():
        if SCRIPTS["Latin"].search(text, max(0, match.start() - 8), match.end() + 8):
            yield Edit(*match.span(), "-", span_kinds.LOOK_ALIKES)


def flags(text: str, vocabulary: Vocabulary, allowance: Allowance) -> Iterator[Edit]:
    """The letters that flag emoji are made of. Two flags side by side may spell a word by chance."""
    for match in allowance.each(_FLAG_LETTERS.finditer(text), 10):
        word = "".join(map(plain_letter, regex.findall(_FLAG, match[0])))
        kept_from_pairing = len(match[0]) >= 2 * len(word) - 1
        if kept_from_pairing or (len(word) not in (2, 4) and vocabulary.is_common(word)):
            yield Edit(*match.span(), word, span_kinds.STYLED)


def upside_down(text: str, vocabulary: Vocabulary, allowance: Allowance) -> Iterator[Edit]:
    """Turned letters, read from the right. Phonetic writing uses them too, but then they spell no words."""
    for match in allowance.each(_TURNED_PHRASE.finditer(text), 8) if _ANY_TURNED.search(text) else ():
        if not _ANY_TURNED.search(match[0]) or not allowance.pay(2 * len(match[0])):
            continue
        start, words = match.start(), deque(match[0].split(" "))
        # Words such as "so" and "up" consist of letters that are also turned ones.
        while words and not _ANY_TURNED.search(words[0]) and not _is_turned(words[0], vocabulary):
            start += len(words.popleft()) + 1
        while words and not _ANY_TURNED.search(words[-1]) and not _is_turned(words[-1], vocabulary):
            words.pop()
        phrase = " ".join(words).rstrip(",'")
        known = sum(len(word) for word in phrase.split() if vocabulary.is_common(_turned(word).strip(".!?,'")))
        if _ANY_TURNED.search(phrase) and known > 2 and 2 * known > len(phrase):
            yield Edit(start, start + len(phrase), _turned(phrase), span_kinds.STYLED)


def _turned(phrase: str) -> str:
    return phrase[::-1].translate(_UPRIGHT)


def _is_turned(word: str, vocabulary: Vocabulary) -> bool:
    return vocabulary.is_common(_turned(word)) and not vocabulary.is_common(word)


def composed(text: str, vocabulary: Vocabulary, allowance: Allowance) -> Iterator[Edit]:
    """Letters whose accents are stored apart from them, as macOS does. They are the same text as the composed ones."""
    for match in allowance.each(_ACCENTED.finditer(text), 4) if _ACCENT.search(text) else ():
        if len(letter := normalized("NFC", match[0])) == 1:
            yield Edit(*match.span(), letter, None, disguise=False)


def restyled(text: str, vocabulary: Vocabulary, allowance: Allowance) -> Iterator[Edit]:
    """Words in styled letters, under piles of marks, or with letters borrowed from another alphabet."""
    words = allowance.each(dict.fromkeys(filterfalse(str.isascii, _LETTERS.findall(text))), 3)
    if not (suspects := {word for word in words if _is_suspect(word, vocabulary)}):
        return
    # Where letters of another script are mixed into the words, whole short words may be written in it too.
    native = SCRIPTS[vocabulary.alphabet.script]
    mixing = native is not SCRIPTS["Latin"] and any(0 < len(native.findall(word)) < len(word) for word in suspects)
    unusual = (one for one in _LETTERS.finditer(text) if one[0] in suspects or (mixing and not native.search(one[0])))
    # Short runs of styled letters are mathematics, unless the text has whole words in such letters.
    styled_words = cache(lambda: any(_is_styled_word(word, vocabulary) for word in suspects if len(word) < 100))
    for match in unusual:
        word, (start, end) = match[0], match.span()
        if not allowance.pay(_WORK_FOR_A_WORD + _WORK_FOR_A_LETTER * len(word)):
            return
        if mixing and not native.search(word) and (meant := _in_native_script(match, vocabulary)):
            yield Edit(start, end, meant, span_kinds.LOOK_ALIKES)
            continue
        steps = {span_kinds.STACKED_MARKS: (unmarked := _without_marks(word, vocabulary))}
        plain = _unstyled(unmarked, vocabulary)
        # Full-width letters are usual beside East Asian writing.
        if plain != unmarked and (_EAST_ASIAN.search(text, max(0, start - 8), end + 8) or not styled_words()):
            plain = unmarked
        steps[span_kinds.STYLED] = plain
        around = text[max(0, start - _SENTENCE) : start] + " " + text[end : end + _SENTENCE]
        steps[span_kinds.LOOK_ALIKES] = final = _in_one_script(plain, around, vocabulary)
        if final != word:
            yield Edit(start, end, final, next(kind for kind, step in steps.items() if step != word))


def _is_suspect(word: str, vocabulary: Vocabulary) -> bool:
    if _EVERYDAY_WORD.fullmatch(word) or vocabulary.is_common(word) or _EAST_ASIAN.search(word):
        return False
    return not _CYRILLIC_OR_GREEK_WORD.fullmatch(word) or (len(word) > 3 and all(passes_for(c, "Latin") for c in word))


def _in_native_script(match: regex.Match[str], vocabulary: Vocabulary) -> str | None:
    """The likelier word that one of another script passes for, unless that is part of an address or a number."""
    word, text, script = match[0], match.string, vocabulary.alphabet.script
    beside = text[max(match.start() - 1, 0) : match.start()] + text[match.end() : match.end() + 2].rstrip(". ")[:1]
    if len(word) > LONGEST_WORD or any(mark in "./@_" or mark.isdigit() for mark in beside):
        return None
    readings = map("".join, islice(product(*(passes_for(letter, script) for letter in word)), _MOST_READINGS))
    best = min(readings, key=lambda reading: vocabulary.cost(reading.casefold()), default=word)
    likelier = vocabulary.cost(best.casefold()) < vocabulary.cost(word.casefold())
    return best if likelier and vocabulary.is_common(best) else None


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
    if word.isascii() or not 1 < len(word) <= LONGEST_WORD or vocabulary.is_common(word):
        return word
    shares = {name: len(script.findall(word)) for name, script in SCRIPTS.items()}
    mixed = sum(map(bool, shares.values())) > 1 or 0 < shares["Latin"] < len(_MARK.sub("", word))
    if not mixed and vocabulary.general.cost_abroad(word.casefold()) < math.inf:
        return word
    near = {name: len(script.findall(around)) for name, script in SCRIPTS.items()}
    fallback = word
    native = vocabulary.alphabet.script if mixed and vocabulary.alphabet.script != "Latin" else None
    for name in sorted(SCRIPTS, key=lambda name: (name != native, -near[name], -shares[name])):
        at_home = near[name] >= 4 * (sum(near.values()) - near[name]) and not _EAST_ASIAN.search(around)
        at_home = at_home or name == native
        if not (shares[name] or name == native if mixed else at_home):
            continue
        options = [passes_for(letter, name) for letter in word]
        readings = ["".join(letters) for letters in islice(product(*options), _MOST_READINGS)]
        best = min(readings, key=lambda reading: vocabulary.cost(reading.casefold()), default=word)
        if len(word) > 2 and (mixed or shares["Latin"]):
            listed = name == native and vocabulary.general.lists(best.casefold())
            if (vocabulary.knows(best) or (listed and best != word)) and (mixed or len(word) > 3):
                return best
        elif vocabulary.is_common(best) and (at_home if mixed else len(word) > 3):
            return best
        if shares[name] and mixed and fallback == word and len(word) > 4 and (name == native or not shares["Greek"]):
            fallback = best
    return fallback
