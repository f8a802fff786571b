"""What a bundle knows about words. All of them are in lower case."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import regex

WORD = regex.compile(r"[\w\p{M}]+(?:['\u2019]\w+)*")
LONGEST_WORD = 30
_COMMON = 3


@dataclass(frozen=True)
class Lexicon:
    """`counts` says how many training texts hold a word, and is 0 for one that only a dictionary has. A `tied` word
    goes with one class. `odds` is the log of how much likelier a word is as an attacker's swap than in clean text.
    """

    counts: Mapping[str, int]
    tied: frozenset[str] = frozenset()
    odds: Mapping[str, float] = field(default_factory=dict)

    def knows(self, word: str) -> bool:
        return word.lower() in self.counts

    def count(self, word: str) -> int:
        return self.counts.get(word.lower(), 0)

    def is_common(self, word: str) -> bool:
        return self.count(word) >= _COMMON

    def save(self, path: Path) -> None:
        content = {"counts": self.counts, "tied": sorted(self.tied), "odds": self.odds}
        path.write_text(json.dumps(content, ensure_ascii=False, sort_keys=True, separators=(",", ":")), "utf-8")

    @classmethod
    def load(cls, path: Path) -> Self:
        """The "repairs" that format 1 stored are not read: many gave a word another meaning."""
        content = json.loads(path.read_bytes())
        return cls(content["counts"], frozenset(content["tied"]), content["odds"])
