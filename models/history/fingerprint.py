"""A text as history knows it: keyed hashes of its words, of their triples and of its author."""

import re
from hashlib import blake2b
from typing import NamedTuple, Self

# In scripts that are written without spaces (Thai, Japanese and Chinese), each character counts as a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\W\d_{_UNSPACED}]+|[{_UNSPACED}]|0")
_NUMBER = re.compile(r"\d+")
_ADDRESS = re.compile(r"://|\w\.[a-z]{2,}\b|\d{7}")  # a link, a domain or a telephone number

# Below these lengths, many people write the same words by chance: "happy birthday, hope you have a great day".
_DISTINCTIVE_LETTERS, _DISTINCTIVE_WORDS, _LETTERS_WITH_ADDRESS = 45, 16, 20


class Fingerprint(NamedTuple):
    """`digest` stands for the very text that was sent, and `words` and `triples` for its reading.

    Two of the triples hold the text's start and its end in the place of a word. `blocked` says that the text got a
    harmful label, and `distinctive` that it is more than an everyday phrase.
    """

    time: float
    author: int
    digest: int
    blocked: bool
    distinctive: bool
    words: frozenset[int]
    triples: frozenset[int]

    @classmethod
    def of(cls, text: str, reading: str, author: str, *, blocked: bool, time: float, key: bytes) -> Self:
        """The fingerprint under a secret `key` of a `text` with its `reading`, which an `author` sent at a `time`."""

        def hashed(value: str, size: int = 4) -> int:
            return int.from_bytes(blake2b(value.encode(errors="replace"), key=key, digest_size=size).digest())

        folded = reading.casefold()
        words = _WORD.findall(_NUMBER.sub("0", folded)) or list(folded)  # such as emoji alone
        letters = sum(map(len, set(words)))
        distinctive = (
            letters >= _DISTINCTIVE_LETTERS
            or len(set(words)) >= _DISTINCTIVE_WORDS
            or (letters >= _LETTERS_WITH_ADDRESS and bool(_ADDRESS.search(folded)))
        )
        hashes = [0, *map(hashed, words), 0]
        # Python's hash of a tuple of integers is the same in every process.
        triples = frozenset([hash(each) & 0xFFFFFFFF for each in zip(hashes, hashes[1:], hashes[2:], strict=False)])
        return cls(time, hashed(author, 8), hashed(text, 8), blocked, distinctive, frozenset(hashes[1:-1]), triples)
