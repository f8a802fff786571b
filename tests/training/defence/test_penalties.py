"""Penalties from texts whose scores are known, checked on other such texts."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest

from mc2f.models.classifier.rows import TextRows
from mc2f.models.classifier.task import OneLogit
from mc2f.models.reader import Reader
from mc2f.models.reader.normalisation import prepare
from mc2f.models.verdict import View
from mc2f.models.views.rule import DEFAULT_PENALTIES, band_of, decide
from mc2f.models.views.scorer import ScoredText
from mc2f.training.defence.penalties import fit_penalties, joined_texts

TASK, READING = OneLogit((0,)), Reader().read(prepare("a text"))


def scored(words, sent, *, disguised=False, **views):
    reading = replace(READING, text="word " * words, disguised=disguised)
    logits = {View(name): np.array([[value]]) for name, value in {"as_sent": sent, **views}.items()}
    return ScoredText(TextRows((), 0, {}, reading=reading), logits, {})


def traffic(count, seed):
    """The longer a text is, the higher its parts can score."""
    random = np.random.default_rng(seed)
    return [
        scored(words, -6.0, without_padding=random.normal(mean, 2), strongest_passage=random.normal(mean + 1, 2))
        for words, mean in ((12, -7), (40, -3), (100, -1))
        for _ in range(count)
    ]


def blocked(texts, penalties):
    views = ({view: rows[0] for view, rows in text.views.items()} for text in texts)
    return [
        TASK.blocks(decide(own, TASK, penalties, text.words).logits) for own, text in zip(views, texts, strict=True)
    ]


def test_few_plainly_harmless_texts_of_any_length_get_a_new_label():
    penalties = fit_penalties(traffic(2000, 0), TASK)
    short, middling, long = penalties[View.WITHOUT_PADDING]
    assert (short, middling, long) == (0, pytest.approx(1.7, abs=0.5), pytest.approx(3.7, abs=0.5))
    assert (np.reshape(blocked(traffic(2000, 0), penalties), (3, -1)).mean(axis=1) <= 0.01).all()
    assert (np.reshape(blocked(traffic(3000, 1), penalties), (3, -1)).mean(axis=1) <= 0.015).all()


def test_texts_near_the_threshold_have_a_looser_bound():
    plain = [scored(40, -6.0)] * 1000
    few, many = ([scored(40, -0.5, without_padding=1.0)] * count for count in (20, 50))
    assert fit_penalties(plain + few, TASK)[View.WITHOUT_PADDING][1] == 0
    assert fit_penalties(plain + many, TASK)[View.WITHOUT_PADDING][1] > 1


def test_disguised_abuse_in_the_traffic_does_not_weaken_the_reader():
    texts = [scored(12, -6.0)] * 1000 + [scored(12, -6.0, as_read=5.0, disguised=True)] * 50
    assert fit_penalties(texts, TASK)[View.AS_READ] == (0, 0, 0)


def test_too_few_texts_lower_no_penalty():
    penalties = fit_penalties([scored(12, -6.0)] * 50, TASK)
    assert {view: penalties[view] for view in DEFAULT_PENALTIES} == DEFAULT_PENALTIES


def test_short_traffic_is_joined_into_the_lengths_that_it_lacks():
    bands = [band_of(len(text.split())) for text in joined_texts([scored(9, -6.0)] * 1000, Random(0))]
    assert (bands.count(0), bands.count(1), bands.count(2)) == (0, 400, 400)
