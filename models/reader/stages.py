"""Undoing the disguises of one text: the stages, in their order, until none finds any more."""

import math
import re
from collections.abc import Callable, Iterable
from functools import lru_cache, partial

from mc2f.models.reader import links, numbers
from mc2f.models.reader.allowance import Allowance
from mc2f.models.reader.characters import encodings, invisible, letters, markup
from mc2f.models.reader.edits import Edit, Range, Rewrite, overlaps
from mc2f.models.reader.words.frequencies import LANGUAGES, everyday_costs, general_frequencies
from mc2f.models.reader.words.languages import MEASURED, Language, identify
from mc2f.models.reader.words.prose import ProseReader, Seen, Words, without_markup
from mc2f.models.reader.words.shapes import SCRIPTS
from mc2f.models.reader.words.vocabulary import Vocabulary

Stage = Callable[[str, Vocabulary, Allowance], Iterable[Edit]]

_MOST_ROUNDS = 8
_WORK_FOR_A_CHARACTER, _WORK_BEYOND_ASCII, _WORK_FOR_AN_EDIT = 0.2, 0.15, 22
_MOST_DOUBTFUL = 0.25  # the share of a text's chunks up to which it is surely in the reader's own language
_READABLE = frozenset(language for script in SCRIPTS for language in LANGUAGES[script])

_ESCAPES: tuple[Stage, ...] = (
    markup.references,
    encodings.backslashes,
    encodings.percents,
    encodings.quoted_printable,
    markup.tags,
    markup.colour_codes,
    encodings.encoded,
)
# A mark that one of those stages looks for, digits in pairs, or a long run that is not written as a word is.
_MAY_BE_ESCAPED = re.compile(
    r"[&\\%=<\[\]\xa7^~{|]|[0-9][0-9a-fA-F][ :,]+(?:0x)?[0-9]|(?<![\w+/-])(?=[\w+/-]{7})(?![A-Z]?[a-z]++(?: |$))"
)
_UNICODE: tuple[Stage, ...] = (
    encodings.mojibake,
    invisible.smuggled,
    invisible.reordered,
    letters.composed,
    letters.flags,
    invisible.hidden,
    letters.dashes,
    letters.upside_down,
    letters.restyled,
    numbers.enclosed,
    numbers.restyled,
    numbers.look_alikes,
    numbers.invisible,
)
_ADDRESSES: tuple[Stage, ...] = (links.mended, numbers.spelled)


def stages_for(words: Words) -> tuple[Stage, ...]:
    """The stages that could change a text with these `words`. Most texts need few, which makes them fast to read."""
    if not words.doubtful:
        return _ADDRESSES
    odd = " ".join([words.cores[index] for index in words.doubtful])
    return (*(_ESCAPES if _MAY_BE_ESCAPED.search(odd) else ()), *(() if odd.isascii() else _UNICODE), *_ADDRESSES)


class Undoing:
    """The reading of one text in the making, within its `allowance`.

    No edit touches the ranges to `keep`, and only Unicode's disguises are undone in those that are `code`. Both are
    ranges of the text as sent. `language` is the text's, once it has been read.
    """

    def __init__(self, prose: ProseReader, allowance: Allowance, keep: list[Range], code: list[Range]) -> None:
        self._prose, self._allowance, self._keep, self._code = prose, allowance, keep, code
        self._seen = Seen({}, set())
        self.language: str | None = None

    def run(self, rewrite: Rewrite) -> Rewrite:
        """The text after all edits. One edit may uncover another, hence the rounds."""
        for _ in range(_MOST_ROUNDS):
            before, rewrite = rewrite, self._round(rewrite)
            if rewrite is before or self._allowance.ran_out:
                return rewrite
        self._allowance.pay(math.inf)
        return rewrite

    def _round(self, rewrite: Rewrite) -> Rewrite:
        text, own = rewrite.text, self._prose.vocabulary
        self._allowance.pay(len(text) * (_WORK_FOR_A_CHARACTER + _WORK_BEYOND_ASCII * (not text.isascii())))
        words = Words.of(text, own)
        guest = self._guest_for(words)
        for stage in stages_for(words):
            if edits := [*stage(rewrite.text, (guest or self._prose).vocabulary, self._allowance)]:
                rewrite = self._apply(rewrite, self._allowed(rewrite, edits, in_code=stage in _UNICODE))
        if rewrite.text is not text:
            if rewrite.changes:
                return rewrite  # the words come in a later round, when no disguise can hide their language
            words = Words.of(rewrite.text, own)
            guest = self._guest_for(words)
        return self._with_words_restored(rewrite, words, guest) if words.doubtful else rewrite

    def _with_words_restored(self, rewrite: Rewrite, words: Words, guest: ProseReader | None) -> Rewrite:
        """Words of the default language are read in any text, or a foreign sentence would be enough to hide them."""
        own, allowed = self._prose, partial(self._allowed, rewrite)
        turns: list[tuple[ProseReader, ProseReader | None, bool]]
        turns = [(own, None, True)] if not guest else [(guest, guest, True), (own, guest, True)]
        if guest and not self.language:  # fragments and turned words pass for some other language, though not clearly
            turns.insert(0, (own, None, False))
        for prose, other, singly in turns:
            language = (other or own).vocabulary.general.language
            text = without_markup(rewrite.without(self._code) if self._code else rewrite.text, language)
            among = words if text == rewrite.text else Words.of(text, own.vocabulary)
            if other:
                unknown = [index for index in among.doubtful if not other.vocabulary.is_common(among.cores[index])]
                among = among._replace(doubtful=unknown)
            if edits := prose.edits(text, among, self._allowance, self._seen, allowed, singly=singly):
                return self._apply(rewrite, edits)
        return rewrite

    def _guest_for(self, words: Words) -> ProseReader | None:
        """The reader for a text with these `words`, if that is in another language than the default."""
        read, self.language = self._language(words)
        if read == self._prose.vocabulary.general.language or read not in _READABLE:
            return None
        # Its lexicon is not loaded for a text in which there is nothing but its everyday words. Short ones must be
        # common, or they may be fragments.
        unknown = (words.cores[index].casefold() for index in words.doubtful)
        plain = all(any(one == read and len(word) > cost - 2 for cost, one in everyday_costs(word)) for word in unknown)
        return None if plain else _guest(read)

    def _language(self, words: Words) -> Language:
        default, count = self._prose.vocabulary.general.language, len(words.cores) - words.cores.count("")
        if not words.doubtful or (
            len(words.doubtful) <= _MOST_DOUBTFUL * count
            and sum(len(words.cores[i]) for i in words.doubtful) < 3 * count
        ):
            return Language(default, default if count > 2 else None)
        self._allowance.pay(15 * min(count, 120))
        return identify(words.cores, default) if count else Language(default, None)

    def _allowed(self, rewrite: Rewrite, edits: list[Edit], *, in_code: bool = False) -> list[Edit]:
        for ranges in (self._keep, () if in_code else self._code):
            if ranges and edits:
                placed = [rewrite.span(edit) for edit in edits]
                edits = [edit for edit, clash in zip(edits, overlaps(placed, ranges), strict=True) if not clash]
        return edits

    def _apply(self, rewrite: Rewrite, edits: list[Edit]) -> Rewrite:
        if not edits:
            return rewrite
        self._allowance.pay(len(rewrite.text) / 20 + sum(_WORK_FOR_AN_EDIT if edit.kind else 3 for edit in edits))
        return rewrite.apply(edits)


@lru_cache(maxsize=len(_READABLE))
def _guest(language: str) -> ProseReader:
    """The reader of a language that is not the default one. It is kept, or texts could take turns to load them."""
    return ProseReader(Vocabulary(general_frequencies(language, brief=language not in MEASURED), guest=True))
