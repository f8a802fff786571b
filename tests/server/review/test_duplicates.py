import random
import string

from mc2f.server.review import duplicates
from mc2f.server.review.duplicates import near_duplicates

RNG = random.Random(0)
WORDS = ["".join(RNG.choices(string.ascii_lowercase, k=RNG.randint(2, 8))) for _ in range(3000)]


def campaigns(count, size):
    """For each of `count` texts, `size` copies with one word replaced."""
    rng, texts = random.Random(count), []
    for words in [rng.choices(WORDS, k=rng.randint(16, 40)) for _ in range(count)]:
        for place in rng.choices(range(len(words)), k=size):
            texts.append(" ".join([*words[:place], rng.choice(WORDS), *words[place + 1 :]]))
    return texts


def test_case_punctuation_style_and_long_numbers_make_no_difference():
    texts = ["Call 5550100 now", "\U0001f600", "call 5550199, NOW!!!", "ｃａｌｌ 123 now", "?", "call me"]
    assert near_duplicates(texts) == [[0, 2, 3], [1], [4], [5]]


def test_copies_with_a_word_replaced_are_found_and_no_others():
    groups = near_duplicates(campaigns(300, 5))
    assert all(len({index // 5 for index in group}) == 1 for group in groups)
    assert len(groups) <= 309


def test_small_edits_do_not_chain():
    texts = [" ".join(WORDS[start : start + 30]) for start in range(40)]
    assert all(max(group) - min(group) <= 6 for group in near_duplicates(texts))


def test_shared_padding_does_not_hide_a_different_point():
    padding = " ".join(WORDS[:1000])
    texts = [f"{padding} {' '.join(WORDS[start : start + 30])}" for start in (1000, 2000)]
    assert near_duplicates([*texts, f"{texts[0]} thanks"]) == [[0, 2], [1]]


def test_comparisons_grow_in_step_with_the_texts(monkeypatch):
    """Texts made of a few words share most of their hashes, though they are no duplicates."""
    compared = []
    monkeypatch.setattr(duplicates, "_is_near", lambda *pair: compared.append(pair))
    rng = random.Random(1)
    near_duplicates([" ".join(rng.choices(WORDS[:5], k=30)) for _ in range(2000)])
    assert 0 < len(compared) <= 12 * 2000
