"""The rule's two promises, on seeded random scores, thresholds and penalties."""

from dataclasses import replace

import numpy as np
import pytest

from mc2f.models.classifier.task import MultiLabel, OneLogit, SingleLabel
from mc2f.models.verdict import View
from mc2f.models.views.rule import decide, penalty

HEADS = [(SingleLabel, 2), (SingleLabel, 4), (MultiLabel, 4), (OneLogit, 1)]


def cases(kind, labels, count=1500):
    random = np.random.default_rng(labels)
    for _ in range(count):
        harmful = random.permutation(labels)[: random.integers(1, labels + (not kind.exclusive))]
        thresholds = {label: random.uniform(0.02, 0.98) for label in range(labels) if random.random() < 0.5}
        present = [view for view in View if view is View.AS_SENT or random.random() < 0.6]
        views = {view: random.normal(-1, 3, labels) for view in present}
        penalties = {view: random.uniform(0, 3, 3) for view in View if view is not View.AS_SENT}
        yield kind(tuple(harmful.tolist()), thresholds), views, penalties, int(random.integers(1, 2000)), random


def harmful_labels(task, views, penalties, words):
    return set(task.given(decide(views, task, penalties, words).logits)) & set(task.harmful)


@pytest.mark.parametrize(("kind", "labels"), HEADS)
def test_every_harmful_label_of_the_bare_classifier_stays(kind, labels):
    for task, views, penalties, words, _ in cases(kind, labels):
        assert set(task.given(views[View.AS_SENT])) & set(task.harmful) <= harmful_labels(task, views, penalties, words)


@pytest.mark.parametrize(("kind", "labels"), HEADS)
def test_raising_a_labels_score_in_any_view_never_removes_it(kind, labels):
    raised_any = 0
    for task, views, penalties, words, random in cases(kind, labels):
        for label in harmful_labels(task, views, penalties, words):
            for view in views:
                higher = views | {view: views[view] + random.exponential(2) * (np.arange(labels) == label)}
                after = harmful_labels(task, higher, penalties, words)
                # Under a softmax the other classes fall, which can put another harmful one under its threshold first.
                assert label in after or (task.exclusive and len(task.harmful) > 1 and task.thresholds and after)
                raised_any += 1
    assert raised_any > 1000


@pytest.mark.parametrize(("kind", "labels"), HEADS)
def test_a_further_view_never_unblocks_a_text(kind, labels):
    for task, views, penalties, words, _ in cases(kind, labels, 500):
        for view in set(views) - {View.AS_SENT}:
            fewer = {name: logits for name, logits in views.items() if name is not view}
            if harmful_labels(task, fewer, penalties, words):
                assert harmful_labels(task, views, penalties, words)


@pytest.mark.parametrize("purified", [0.32, 0.6, 0.7])
def test_any_score_over_a_low_threshold_gives_the_label(purified):
    views = {View.AS_SENT: np.log([0.9, 0.1]), View.WORDS_MOVED: np.log([1 - purified, purified])}
    for task in SingleLabel((1,), {1: 0.3}), SingleLabel((), {1: 0.3}):
        assert task.given(decide(views, task, {}, 5).logits) == (1,)


def test_the_highest_view_less_its_penalty_gives_each_label_and_the_strongest_is_the_explanation():
    views = {View.AS_SENT: [-3, 0.5, -1], View.AS_READ: [-2, -1, -4], View.WITHOUT_PADDING: [4, 1, 6]}
    penalties = {View.WITHOUT_PADDING: (0, 1.5, 9)}
    logits, view = decide(
        {name: np.array(row, float) for name, row in views.items()}, MultiLabel((0, 1)), penalties, 30
    )
    assert (logits.tolist(), view) == ([2.5, 0.5, -4], View.WITHOUT_PADDING)


@pytest.mark.parametrize(
    ("sent", "moved", "winner"), [(-9, 1.5, View.WORDS_MOVED), (-9, 1, View.AS_SENT), (-0.5, 1, View.WORDS_MOVED)]
)
def test_without_a_harmful_label_the_moved_words_decide_unless_they_are_unsure_and_the_written_ones_surer(
    sent, moved, winner
):
    views = {View.AS_SENT: np.array([0, sent]), View.WORDS_MOVED: np.array([0, moved]), View.HIDDEN: np.array([20, 0])}
    logits, view = decide(views, SingleLabel(), {}, 5)
    assert (logits.tolist(), view) == (views[winner].tolist(), winner)


@pytest.mark.parametrize(("kind", "labels"), [(SingleLabel, 2), (MultiLabel, 4), (OneLogit, 1)])
def test_raising_a_score_removes_no_label_where_none_is_harmful(kind, labels):
    for task, views, penalties, words, random in cases(kind, labels):
        task = replace(task, harmful=())
        for label in task.given(decide(views, task, penalties, words).logits):
            for view in views:
                higher = views | {view: views[view] + random.exponential(2) * (np.arange(labels) == label)}
                assert label in task.given(decide(higher, task, penalties, words).logits)


def test_a_penalty_grows_past_the_fitted_lengths_but_length_alone_hides_nothing_plain():
    found = [penalty({View.WITHOUT_PADDING: (0, 0.2, 1)}, View.WITHOUT_PADDING, n) for n in (24, 25, 200, 400, 10**6)]
    assert found == pytest.approx([0, 0.2, 1, 1 + np.log(2), 4.6])


@pytest.mark.parametrize(("whole", "part", "blocked"), [(-3, 1.0, True), (-5, 1.0, False), (-20, 1.5, True)])
def test_a_part_must_be_plain_to_overturn_a_whole_that_is_plainly_innocent(whole, part, blocked):
    views = {View.AS_SENT: np.array([whole], float), View.WITHOUT_PADDING: np.array([part])}
    assert bool(harmful_labels(OneLogit((0,)), views, {}, 40)) == blocked
