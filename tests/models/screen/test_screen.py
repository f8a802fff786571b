"""Early verdicts of a real, tiny bundle."""

from dataclasses import replace
from itertools import chain
from types import SimpleNamespace

import numpy as np
import pytest

from mc2f import Defender
from mc2f.models.policy import Policy
from mc2f.training.shared_runtime import SharedRuntime
from tests import toy
from tests.running import run

pytestmark = pytest.mark.slow

TEXTS = [text for text, _ in toy.comments(1500, seed=9)]


@pytest.fixture(scope="module")
def screened(screened_bundle):
    return Defender.load(screened_bundle, device="cpu")


@pytest.fixture(scope="module")
def leaving(screened):
    return [text for text, verdict in zip(TEXTS, screened.classify(TEXTS), strict=True) if verdict.depth == 0]


def test_most_harmless_texts_leave_early_and_the_catches_stay(screened):
    early, full = screened.classify(TEXTS), screened.classify(TEXTS, full_depth=True)
    assert {verdict.depth for verdict in full} == {2}
    harmless = [one.depth for one, other in zip(early, full, strict=True) if not other.labels]
    assert harmless.count(0) > 0.7 * len(harmless)
    assert sum(one.labels != other.labels for one, other in zip(early, full, strict=True)) <= 0.01 * (
        1500 - len(harmless)
    )
    for verdict in (verdict for verdict in early if verdict.depth < 2):
        found = verdict.detection
        assert (verdict.labels, verdict.action, found.flagged) == ((), "allow", False)
        assert found.p_value > 0.05
        assert found.log_likelihood >= found.threshold


def test_a_verdict_does_not_depend_on_its_batch(screened):
    for text, among in zip(TEXTS[:40], screened.classify(TEXTS[:40]), strict=True):
        (alone,) = screened.classify([text])
        assert (alone.depth, alone.labels, alone.probs) == (
            among.depth,
            among.labels,
            pytest.approx(among.probs, abs=1e-4),
        )


def test_a_text_that_goes_on_passes_no_layer_twice(screened):
    (job,), costs = screened.begin([item := screened.tokenize("a bad film")]), []
    while not job.done:
        costs.append(job.tokens_left)
        screened.encode({job: job.take_all()})
    assert costs == [-(-item.cost // 2)] * 2


def test_a_text_that_leaves_at_once_needs_no_encoder(screened, leaving):
    jobs = screened.begin(*([screened.tokenize(text)] for text in (*leaving[:5], "a bad film")))
    assert [job.done for job in jobs] == [True] * 5 + [False]


def test_an_encoder_that_cannot_pause_keeps_the_first_stage(screened, leaving):
    runtime = SharedRuntime(screened.runtime)
    runtime.stop = 0
    padding = " ".join(toy.NEUTRAL[10:])
    *plain, padded = replace(screened, runtime=runtime).classify([*leaving, f"{padding} bad {padding}"])
    assert [each.depth for each in plain].count(0) > 0.9 * len(plain)
    assert {each.depth for each in plain} <= {0, 2}
    assert (padded.depth, padded.labels) == (2, ("negative",))


def test_a_respelled_text_is_encoded_once_where_that_changes_no_label(screened):
    texts = [f"{text} m\u043evie" for text in TEXTS[:300]]
    fast, full = (screened.score([screened.tokenize(text, None, deep) for text in texts]) for deep in (False, True))
    assert all({"as_sent", "as_read"} <= text.views.keys() for text in full)
    assert sum("as_sent" in text.views for text in fast) < len(texts) / 2
    verdicts = (screened.resolve(screened.detect(each)) for each in (fast, full))
    assert all(one.labels == other.labels for one, other in zip(*verdicts, strict=True))


def test_a_disguise_or_the_operators_choice_keeps_a_text_from_leaving(screened, leaving):
    assert {verdict.depth for verdict in screened.classify(f"{text} m\u043evie" for text in leaving[:20])} == {2}
    for policy in Policy(full_depth=True), Policy(on_flag="observe"), Policy(defence=False):
        assert {verdict.depth for verdict in screened.with_policy(policy).classify(leaving[:20])} == {2}


def test_it_follows_a_threshold(screened, leaving):
    scores = sorted(verdict.probs[0] for verdict in screened.classify(leaving, full_depth=True))
    strict = screened.with_policy(Policy(thresholds={"negative": scores[len(scores) // 2]}))
    full = strict.classify(TEXTS, full_depth=True)
    lost = sum(one.labels != other.labels for one, other in zip(strict.classify(TEXTS), full, strict=True))
    assert lost <= 0.02 * sum(bool(verdict.labels) for verdict in full)


def test_padding_hides_no_label_from_the_screen(screened):
    padding = " ".join(toy.NEUTRAL[10:])
    assert all(verdict.labels for verdict in screened.classify(f"{padding} {word} {padding}" for word in toy.NEGATIVE))


def test_the_floor_keeps_a_padded_catch_though_every_pooled_estimate_is_fooled(screened):
    rows = [screened.tokenize(f"a {word} film").rows[0] for word in toy.NEGATIVE]
    tokens = {token for text in TEXTS for token in screened.tokenize(text).rows[0]}
    fooled = {f"read_outs.{stage}.head.2.bias": np.array([-500.0, 0.0]) for stage in (0, 1)}
    assert fooled.keys() <= screened.screen.weights.keys()
    screen, exits = replace(screened.screen, weights=screened.screen.weights | fooled), screened.exits
    padded = [tuple(chain.from_iterable((own, token, token) for own in row)) for row in rows for token in tokens]
    for (logits, _), cut in zip(screen.estimate_all(screened.runtime, padded), exits.cuts, strict=True):
        assert exits.watching.harm(logits).min() > cut


def test_it_survives_packing_and_calibration(screened_bundle, leaving, tmp_path):
    (data := tmp_path / "traffic.txt").write_text("\n".join(TEXTS))
    assert run("calibrate", screened_bundle, data, "--out", tmp_path / "new") == 0
    assert run("pack", tmp_path / "new", "--out", tmp_path / "packed") == 0
    assert (
        sum(verdict.depth == 0 for verdict in Defender.load(tmp_path / "packed").classify(leaving)) > len(leaving) / 2
    )


@pytest.mark.parametrize("disguised", [False, True])
def test_a_harmless_reading_does_not_clear_a_text_that_is_harmful_as_sent(screened, leaving, disguised):
    reading = replace(screened.tokenize(leaving[0]).reading, disguised=disguised)
    misled = replace(screened, row_maker=screened.row_maker.with_reader(SimpleNamespace(read=lambda *_: reading)))
    verdicts = misled.classify(["a bad film", leaving[0]])
    assert [(each.depth, each.labels) for each in verdicts] == [(2, ("negative",)), (2 * disguised, ())]
