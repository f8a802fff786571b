import math
import random

import numpy as np
import pytest

from mc2f.models.reader.words.stored import Costs, WordList, WordTable, WordTree, stored


def words(count, seed=0):
    rng = random.Random(seed)
    return ["".join(rng.choices("ab'\xe9\u0434\U0001d41a", k=rng.randint(1, 6))) for _ in range(count)]


def test_a_table_gives_each_word_its_numbers_and_others_none():
    listed = words(2000)
    table = WordTable(WordTable.arrays(listed, np.arange(len(listed))))
    for word in ["", *listed[:200], *words(300, seed=1)]:
        assert table.numbers(word) == [place for place, one in enumerate(listed) if one == word]


def test_costs_act_as_the_dictionary_that_they_were_made_from():
    listed = [*dict.fromkeys(words(300))]
    costs = {word: place / 7 for place, word in enumerate(listed) if place % 3}
    further = {listed[0]: 1.0, listed[1]: 2.0, "new": 3.0}
    found = Costs(WordList(WordList.arrays(listed)), WordList.column(costs, listed), further)
    costs |= further
    assert [*found.items()] == [*costs.items()]
    for word in [*listed, *words(100, seed=1), "new"]:
        assert (word in found, found.get(word), found.of(word)) == (
            word in costs,
            costs.get(word),
            costs.get(word, math.inf),
        )


@pytest.mark.parametrize("count", [0, 1, 400])
def test_a_tree_knows_what_follows_each_beginning(count):
    costs = {word: random.Random(word).random() for word in words(count)}
    tree = WordTree(WordTree.arrays(costs))

    def following(prefix):
        longer = [word for word in costs if word.startswith(prefix) and word != prefix]
        letters = sorted({word[len(prefix)] for word in longer})
        return {one: min(costs[word] for word in longer if word[len(prefix)] == one) for one in letters}

    for word in words(150):
        begun = [word[:end] for end in range(len(word) + 1) if not end or any(w.startswith(word[:end]) for w in costs)]
        assert [*tree.following(word).items()] == [*following(word).items()]
        assert (tree.node(word) >= 0) == (word in begun)
        assert tree.along(word) == ["".join(following(prefix)) for prefix in begun]


def test_arrays_are_built_once_and_again_if_their_sources_change_or_they_are_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("MC2F_CACHE_DIR", str(tmp_path))
    builds = []

    def read(sources):
        arrays = stored("test", sources, lambda: builds.append(1) or {"a": np.ones(3, np.uint8), "b": np.arange(2.0)})
        assert (arrays["a"].data.tolist(), arrays["b"].data.tolist()) == ([1, 1, 1], [0.0, 1.0])
        return len(builds)

    assert [read(1), read(1)] == [1, 1]
    (file,) = tmp_path.glob("*/*.npy")
    file.write_bytes(file.read_bytes()[:-1] + b"\1")
    assert [read(1), read(2), read(1)] == [2, 3, 3]


def test_arrays_are_built_in_memory_where_no_cache_can_be_written(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("MC2F_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert stored("test", 1, lambda: {"a": np.arange(2)})["a"].tolist() == [0, 1]
