"""A model's tokenizer, in a form that a bundle can store. Whatever a caller types is text, never a control token."""

import base64
import json
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import regex
import tokenizers
from tokenizers import models, normalizers, pre_tokenizers

_FILES = "mc2f_tokenizer_files"

# What stands beside words in all ordinary writing, so that every model has learnt to read words next to it.
_EVERYDAY = r"\p{ASCII}\xa1\xab\xbb\xbf\u2013\u2014\u2018-\u201e\u2026"
_UNUSUAL = regex.compile(rf"[^{_EVERYDAY}]")
_ODD_SPACE = regex.compile(r"[[\s\p{Cc}]--[ \t\r\n]]", regex.V1)
_ALPHABETS = (r"\p{Latin}", r"\p{Cyrillic}", r"\p{Greek}")
_LETTERS = (*(rf"[{one}&&\p{{L}}]" for one in _ALPHABETS), rf"(?P<other>[\p{{L}}--[{''.join(_ALPHABETS)}]])")
_WORD = regex.compile(
    "|".join(rf"{letter}(?:\p{{M}}|\p{{Cf}}*+{letter})*+" for letter in _LETTERS),
    regex.V1,
)
_SPACES = regex.compile(r" {2,}")
_PUNCTUATION_OR_DIGIT = regex.compile(r"[\p{P}\p{Nd}]")
# BERT's tokenizer changes nothing in these characters but their case, and makes a word of each that is a mark.
_BEYOND_BERTS_PLAIN = re.compile(r"[^ -~\t\r\n\xa1\xab\xbb\xbf\u2013\u2014\u2018-\u201e\u2026]")
_BERTS_WORD = re.compile(r"[a-zA-Z0-9]+|\S")


class Tokenizer(ABC):
    """It never cuts or pads. `prefix` and `suffix` are the special tokens round a row; `json` is its stored form."""

    json: str
    _unknown: int | None = None  # the token that stands for a whole word if one of its characters is unknown
    prefix: tuple[int, ...]
    suffix: tuple[int, ...]

    @staticmethod
    def of(words: Any) -> "Tokenizer":
        """From `words`, a tokenizer that transformers has loaded."""
        if hasattr(words, "backend_tokenizer"):
            return _Compiled(words.backend_tokenizer.to_str())
        with TemporaryDirectory() as folder:
            words.save_pretrained(folder)
            for argument, name in words.vocab_files_names.items():
                # Saving can spoil a vocabulary file, as it does BERTweet's merges, so the original takes its place.
                if original := words.init_kwargs.get(argument) or getattr(words, argument, None):
                    shutil.copyfile(original, Path(folder, name))
            files = {path.name: base64.b64encode(path.read_bytes()).decode() for path in sorted(Path(folder).iterdir())}
        return _PythonOnly(json.dumps({_FILES: files}))

    @staticmethod
    def open(stored: str) -> "Tokenizer":
        """From the `stored` form."""
        return _PythonOnly(stored) if stored.startswith(f'{{"{_FILES}"') else _Compiled(stored)

    @abstractmethod
    def ids(self, texts: Sequence[str]) -> list[list[int]]:
        """The tokens of each of the `texts`, without the special ones."""

    @abstractmethod
    def located(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        """The tokens of a `text`, and the characters that each stands for."""

    def whole_words(self) -> Sequence[str]:
        """The vocabulary, if it is of a kind whose entries are mostly whole words."""
        return ()

    def with_words_apart(self, text: str) -> str:
        """The `text` with a space between each word and any character that would change the word's tokens.

        WordPiece makes one unknown token of a word and an emoji that touches it, and other tokenizers cut such a word
        into pieces that the model has never seen together. The defended classifier gets its texts in this form.
        """
        if not (text.isascii() and text.isprintable()):
            text = _ODD_SPACE.sub(" ", text)
        if text.isascii() or not (unusual := set(_UNUSUAL.findall(text))):
            return text
        if unknown := self._unknown_among(sorted(unusual)):
            text = " ".join("".join(run) for _, run in groupby(text, unknown.__contains__))
        return _SPACES.sub(" ", _WORD.sub(_apart, text))

    def _unknown_among(self, characters: Sequence[str]) -> set[str]:
        if self._unknown is None:
            return set()
        ids, spans = self.located(" ".join(characters))
        return {characters[start // 2] for token, (start, _) in zip(ids, spans, strict=True) if token == self._unknown}


def _apart(word: regex.Match[str]) -> str:
    """Other scripts than the three alphabets have everyday punctuation and digits of their own."""
    start, end = word.span()
    before, after = (
        " " if _UNUSUAL.match(beside) and not (word["other"] and _PUNCTUATION_OR_DIGIT.match(beside)) else ""
        for beside in (word.string[max(start - 1, 0) : start], word.string[end : end + 1])
    )
    return before + word[0] + after


class _Compiled(Tokenizer):
    def __init__(self, stored: str) -> None:
        self.json = stored
        self._backend = backend = tokenizers.Tokenizer.from_str(stored)
        backend.no_truncation()
        backend.no_padding()
        backend.encode_special_tokens = True
        self._model, self._lower_case = backend.model, getattr(backend.normalizer, "lowercase", False)
        self._splits_as_bert = (
            isinstance(backend.normalizer, normalizers.BertNormalizer)
            and isinstance(backend.pre_tokenizer, pre_tokenizers.BertPreTokenizer)
            and isinstance(backend.model, models.WordPiece)
            and all(token.special for token in backend.get_added_tokens_decoder().values())
        )
        # That is not enough where, as in XLM-R, the vocabulary itself lists "</s>". So no piece may span one.
        specials = [token.content for token in backend.get_added_tokens_decoder().values() if token.special]
        if starts := [f"{re.escape(name[0])}(?={re.escape(name[1:])})" for name in specials if len(name) > 1]:
            split = pre_tokenizers.Split(tokenizers.Regex("|".join(starts)), "isolated")
            backend.pre_tokenizer = pre_tokenizers.Sequence([*filter(_is_set, [backend.pre_tokenizer]), split])
        if unknown := getattr(backend.model, "unk_token", None):
            self._unknown = backend.token_to_id(unknown)
        sample = backend.encode("a")
        content = [place for place, sequence in enumerate(sample.sequence_ids) if sequence is not None]
        self.prefix, self.suffix = tuple(sample.ids[: content[0]]), tuple(sample.ids[content[-1] + 1 :])

    def __reduce__(self) -> tuple[type["_Compiled"], tuple[str]]:
        """The library's own copy would forget that control tokens are to be read as text."""
        return _Compiled, (self.json,)

    def ids(self, texts: Sequence[str]) -> list[list[int]]:
        return [*map(self._ids_of, texts)] if self._splits_as_bert else self._encoded(texts)

    def _ids_of(self, text: str) -> list[int]:
        """The library spends most of its time on finding the words, which in plain text is simple."""
        if _BEYOND_BERTS_PLAIN.search(text):
            return self._encoded([text])[0]
        ids, id_of = [], self._model.token_to_id
        for chunk in (text.lower() if self._lower_case else text).split():
            if chunk.isalnum() and (token := id_of(chunk)) is not None:
                ids.append(token)
                continue
            for word in _BERTS_WORD.findall(chunk):
                ids += [token] if (token := id_of(word)) is not None else [one.id for one in self._model.tokenize(word)]
        return ids

    def _encoded(self, texts: Sequence[str]) -> list[list[int]]:
        # The batch form releases the interpreter lock; the single form does not.
        return [encoding.ids for encoding in self._backend.encode_batch_fast(texts, add_special_tokens=False)]

    def located(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        encoding = self._backend.encode(text, add_special_tokens=False)
        return encoding.ids, encoding.offsets

    def whole_words(self) -> Sequence[str]:
        word_pieces = isinstance(self._backend.model, models.WordPiece)
        return list(self._backend.get_vocab(with_added_tokens=False)) if word_pieces else ()


def _is_set(value: object) -> bool:
    return value is not None


class _PythonOnly(Tokenizer):
    """One that transformers has only in Python, such as BERTweet's. It is stored as the files that it was saved in."""

    def __init__(self, stored: str) -> None:
        from transformers import AutoTokenizer

        self.json = stored
        with TemporaryDirectory() as folder:
            for name, content in json.loads(stored)[_FILES].items():
                Path(folder, Path(name).name).write_bytes(base64.b64decode(content))
            self._words: Any = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        self._specials, self._unknown = set(self._words.all_special_ids), self._words.unk_token_id
        sample, (content,) = self._words.encode("a"), self.ids(["a"])
        first = sample.index(content[0])
        self.prefix, self.suffix = tuple(sample[:first]), tuple(sample[first + len(content) :])

    def ids(self, texts: Sequence[str]) -> list[list[int]]:
        found = [self._words.encode(text, add_special_tokens=False, split_special_tokens=True) for text in texts]
        getattr(self._words, "cache", {}).clear()  # it would keep every word that it has ever met
        return [[self._words.unk_token_id if token in self._specials else token for token in ids] for ids in found]

    def located(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        """Each token stands for the whole of its word."""
        words = list(re.finditer(r"\S+", text))
        by_word = self.ids([word[0] for word in words])
        spans = [word.span() for word, ids in zip(words, by_word, strict=True) for _ in ids]
        return [token for ids in by_word for token in ids], spans
