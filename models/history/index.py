"""Remembered texts, found by the word triples that they share with a new one. They are bounded in time and memory."""

from array import array
from collections import Counter, OrderedDict
from dataclasses import dataclass
from itertools import chain

from mc2f.models.history.fingerprint import Fingerprint

_AUTHORS_SHARE = 1 / 128  # of the memory; past it, an author's new texts take the place of that author's oldest
_MOST_UNDER_A_KEY = 16
_MOST_WORDS = 256  # a longer text is stood for by an even sample of its words
_ENTRY_BYTES, _KEY_BYTES = 760, 184  # upper bounds on what Python takes


@dataclass(eq=False, slots=True)
class Entry:
    """A remembered text of `length` different words. It is filed under some of its triples, the `keys`.

    `tries` holds the digests of the first texts that were found to be tries at it, and `own_tries` counts those of them
    that its author sent. `wave` names its wave.
    """

    time: float
    author: int
    digest: int
    length: int
    words: "array[int]"
    keys: "array[int]"
    tries: tuple[int, ...] = ()
    own_tries: int = 0
    wave: int | None = None

    @property
    def size(self) -> int:
        return _ENTRY_BYTES + _KEY_BYTES * len(self.keys) + self.words.itemsize * len(self.words)

    def share_in(self, text: Fingerprint) -> float:
        """The share of its words that another `text` has too."""
        return len(text.words.intersection(self.words)) / max(len(self.words), 1)

    def likeness(self, text: Fingerprint) -> float:
        """The Dice coefficient of its words and those of another `text`: 1 if they are the same, 0 if none is."""
        return 2 * self.share_in(text) * self.length / max(self.length + len(text.words), 1)


class Index:
    """Holds texts for so many `seconds`, within `most_bytes`. Each is filed under up to `most_keys` of its triples."""

    def __init__(self, seconds: float, most_bytes: int, most_keys: int) -> None:
        self.size = 0
        self._seconds, self._most_bytes, self._most_keys = seconds, most_bytes, most_keys
        self._entries: OrderedDict[int, Entry] = OrderedDict()  # oldest first
        self._by_key: dict[int, tuple[Entry, ...]] = {}
        self._by_author: dict[int, list[Entry]] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def add(self, text: Fingerprint) -> None:
        """Remember a `text`. One that its author has sent before is only kept longer."""
        # Hashes are random, so the smallest are an even sample, and near-copies agree on most of it.
        words, keys = array("I", sorted(text.words)[:_MOST_WORDS]), array("I", sorted(text.triples)[: self._most_keys])
        entry = Entry(text.time, text.author, text.digest, len(text.words), words, keys)
        if known := self.entry_of(text):
            entry.tries, entry.own_tries, entry.wave = known.tries, known.own_tries, known.wave
            self._remove(known)
        self._entries[hash((entry.author, entry.digest))] = entry
        for key in keys:
            self._by_key[key] = (*self._by_key.get(key, ())[1 - _MOST_UNDER_A_KEY :], entry)
        own = self._by_author.setdefault(entry.author, [])
        own.append(entry)
        self.size += entry.size
        while len(own) > 1 and sum(each.size for each in own) > _AUTHORS_SHARE * self._most_bytes:
            self._remove(own[0])
        while self.size > self._most_bytes:
            self._remove(next(iter(self._entries.values())))

    def entry_of(self, text: Fingerprint) -> Entry | None:
        return self._entries.get(hash((text.author, text.digest)))

    def sharing_triples(self, text: Fingerprint) -> Counter[Entry]:
        """The entries that are filed under a triple of this `text`, each with the number of those triples."""
        return Counter(chain.from_iterable(filter(None, map(self._by_key.get, text.triples))))

    def of_author(self, author: int) -> list[Entry]:
        """An `author`'s entries, oldest first."""
        return self._by_author.get(author, [])

    def expire(self, now: float) -> None:
        while self._entries and (oldest := next(iter(self._entries.values()))).time <= now - self._seconds:
            self._remove(oldest)

    def _remove(self, entry: Entry) -> None:
        del self._entries[hash((entry.author, entry.digest))]
        self.size -= entry.size
        for key in entry.keys:
            if others := tuple(each for each in self._by_key.get(key, ()) if each is not entry):
                self._by_key[key] = others
            else:
                self._by_key.pop(key, None)
        self._by_author[entry.author].remove(entry)
        if not self._by_author[entry.author]:
            del self._by_author[entry.author]
