"""Word lists as arrays, which are built once, kept in the cache folder, and mapped into memory from there."""

import math
import threading
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache, wraps
from hashlib import blake2b
from importlib.util import find_spec
from itertools import repeat
from pathlib import Path
from typing import Any, ParamSpec, TypeVar
from zlib import crc32

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mc2f.models.cache import CacheError, cached

Arrays = Mapping[str, NDArray[Any]]
Arguments = ParamSpec("Arguments")
Loaded = TypeVar("Loaded")

_LOADING = threading.RLock()
_FILE = "arrays.npy"
# A key of a `WordTable` has 64 bits: those of a word's hash, and then those of its number.
_NUMBER_BITS, _SECOND_HASH_BITS, _BUCKET_BITS = 20, 12, 14
_NUMBER_MASK, _SECOND_HASH_MASK = (1 << _NUMBER_BITS) - 1, (1 << _SECOND_HASH_BITS) - 1


def loaded_once(load: Callable[Arguments, Loaded]) -> Callable[Arguments, Loaded]:
    """As `functools.cache`, but threads that need the same thing at once do not each load it."""
    remembered: Callable[..., Loaded] = cache(load)

    @wraps(load)
    def locked(*arguments: Arguments.args, **options: Arguments.kwargs) -> Loaded:
        with _LOADING:
            return remembered(*arguments, **options)

    outer: Callable[..., Loaded] = cache(locked)
    return outer


def folder_of(package: str) -> Path:
    """Where a `package` keeps its lists. Importing it would take as long as reading them."""
    spec = find_spec(package)
    return Path(str(spec and spec.origin)).parent


def stored(name: str, sources: object, build: Callable[[], Arrays]) -> Arrays:
    """The arrays called `name`, which `build` makes. They are made again when the `repr` of their `sources` changes.

    Without a cache that can be written, each process builds them for itself.
    """

    def save(folder: Path) -> None:
        arrays = build()
        fields = np.dtype([(field, array.dtype, array.shape) for field, array in arrays.items()], align=True)
        np.save(folder / _FILE, np.array([tuple(arrays.values())], fields))

    try:
        with cached(f"words-{name}-{blake2b(repr(sources).encode(), digest_size=16).hexdigest()}", save) as folder:
            record = np.asarray(np.load(folder / _FILE, mmap_mode="r"))
    except CacheError:
        return build()
    return {field: record[field][0] for field in record.dtype.names or ()}


def text_array(text: str) -> NDArray[np.uint8]:
    return np.frombuffer(text.encode(), np.uint8)


def text_of(array: NDArray[np.uint8]) -> str:
    return str(array.data, "utf-8")


class WordTable:
    """Gives words their numbers, each below a million. It holds only hashes: a dictionary would be ten times as big."""

    def __init__(self, arrays: Arrays) -> None:
        self._keys, self._buckets = arrays["keys"].data, arrays["buckets"].data

    @staticmethod
    def arrays(words: Sequence[str], numbers: ArrayLike) -> dict[str, NDArray[Any]]:
        """The stored form of `words` with their `numbers`. A word may occur more than once."""
        keys = np.sort(np.fromiter(map(_first_key, words), np.uint64) | np.asarray(numbers, np.uint64))
        buckets = np.searchsorted(keys >> 64 - _BUCKET_BITS, np.arange(2**_BUCKET_BITS + 1, dtype=np.uint64))
        return {"keys": keys, "buckets": buckets.astype(np.uint32)}

    def numbers(self, word: str) -> list[int]:
        """The numbers of `word`, in rising order."""
        keys, first, found = self._keys, _first_key(word), []
        bucket = first >> 64 - _BUCKET_BITS
        end = self._buckets[bucket + 1]
        place = bisect_left(keys, first, self._buckets[bucket], end)
        while place < end and (number := keys[place] - first) <= _NUMBER_MASK:
            found.append(number)
            place += 1
        return found


def _first_key(word: str) -> int:
    """Python's own hash differs from one process to the next."""
    data = word.encode()
    return (crc32(data) << _SECOND_HASH_BITS | crc32(data[::-1]) & _SECOND_HASH_MASK) << _NUMBER_BITS


class WordList:
    """The words of a language, each with its `place`. A column has their costs: infinity for one that has none."""

    def __init__(self, arrays: Arrays) -> None:
        self._table, self._text = WordTable(arrays), arrays["words"]
        self.place = lru_cache(maxsize=2**12)(self._place)

    @staticmethod
    def arrays(words: Sequence[str]) -> dict[str, NDArray[Any]]:
        """The stored form of `words`."""
        return {"words": text_array("\n".join(words)), **WordTable.arrays(words, np.arange(len(words)))}

    @staticmethod
    def column(costs: Mapping[str, float], words: Iterable[str]) -> NDArray[np.float64]:
        """The `costs` of a list's `words`. One more, at the end, stands for all other words."""
        return np.array([*map(costs.get, words, repeat(math.inf)), math.inf])

    def __iter__(self) -> Iterator[str]:
        return iter(text_of(self._text).split("\n"))

    def _place(self, word: str) -> int:
        return places[0] if (places := self._table.numbers(word)) else -1


class Costs(Mapping[str, float]):
    """The `words` that have a cost in a `column`, and `further` ones, whose costs come first."""

    def __init__(self, words: WordList, column: NDArray[np.float64], further: Mapping[str, float] = {}) -> None:
        self.column = column
        self._words, self._place, self._costs, self._further = words, words.place, column.data, further

    def of(self, word: str) -> float:
        """The cost of `word`, which is infinite if it has none."""
        return self._further[word] if word in self._further else self._costs[self._place(word)]

    def __contains__(self, word: object) -> bool:
        return self._costs[self._place(word)] < math.inf or word in self._further

    def __getitem__(self, word: str) -> float:
        if (cost := self.of(word)) == math.inf:
            raise KeyError(word)
        return cost

    def __iter__(self) -> Iterator[str]:
        return iter(self.as_dict())

    def __len__(self) -> int:
        return len(self.as_dict())

    def as_dict(self) -> dict[str, float]:
        """A copy in memory, in the order of the list."""
        pairs = zip(self._words, self._costs, strict=False)
        return {word: cost for word, cost in pairs if cost < math.inf} | dict(self._further)


class WordTree:
    """The beginnings of some words, as a trie. Each node has a letter, and the least cost of the words below it.

    Nodes are numbered level by level from the root, 0, so that the children of a node lie side by side.
    """

    def __init__(self, arrays: Arrays, name: str = "") -> None:
        """`name` tells the tree from others in the same `arrays`."""
        self._letters = text_of(arrays[f"{name}letters"])
        self._children, self._least = arrays[f"{name}children"].data, arrays[f"{name}least"].data

    @staticmethod
    def arrays(costs: Mapping[str, float], name: str = "") -> dict[str, NDArray[Any]]:
        """The stored form of the words that have these `costs`."""
        words = sorted(filter(None, costs))
        codes = np.frombuffer("".join(words).encode("utf-32-le"), "<u4")
        lengths = np.fromiter(map(len, words), np.int64)
        ends, cost = lengths.cumsum(), np.fromiter(map(costs.__getitem__, words), np.float64)
        places, nodes, count = ends - lengths, np.zeros_like(ends), 1
        letters, parents, least = [np.zeros(1, "<u4")], [np.full(1, -1)], [np.zeros(1)]
        while len(places):
            new = (np.diff(nodes, prepend=-1) != 0) | (np.diff(codes[places], prepend=0) != 0)
            letters.append(codes[places[new]])
            parents.append(nodes[new])
            least.append(np.minimum.reduceat(cost, np.flatnonzero(new)))
            nodes, count, longer = count - 1 + new.cumsum(), count + len(parents[-1]), places + 1 < ends
            places, ends, cost, nodes = places[longer] + 1, ends[longer], cost[longer], nodes[longer]
        return {
            f"{name}letters": text_array(np.concatenate(letters, dtype="<u4").tobytes().decode("utf-32-le")),
            f"{name}children": np.concatenate(parents).searchsorted(np.arange(count + 1)).astype(np.uint32),
            f"{name}least": np.concatenate(least),
        }

    def node(self, prefix: str) -> int:
        """The node of `prefix`, or -1 if no word begins so."""
        find, children, node = self._letters.find, self._children, 0
        for letter in prefix:
            if (node := find(letter, children[node], children[node + 1])) < 0:
                break
        return node

    def following(self, prefix: str) -> dict[str, float]:
        """The letters that can follow `prefix`, in order, each with the least cost of a word that begins so."""
        if (node := self.node(prefix)) < 0:
            return {}
        first, last = self._children[node], self._children[node + 1]
        return dict(zip(self._letters[first:last], self._least[first:last], strict=True))

    def along(self, word: str) -> list[str]:
        """The letters that can follow each beginning of `word`, from the empty one on, as far as the tree has them."""
        letters, children, node, found = self._letters, self._children, 0, []
        for letter in word + "\0":
            first, last = children[node], children[node + 1]
            found.append(letters[first:last])
            if (node := letters.find(letter, first, last)) < 0:
                break
        return found
