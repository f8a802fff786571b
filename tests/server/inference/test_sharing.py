from contextlib import ExitStack

import pytest

from mc2f.server.inference import sharing


class Clock:
    """Time that passes only by sleeping."""

    now = 1000.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(sharing, "time", Clock())
    return sharing.time


def share_of_time_at_work(clock, own, other, backlog=False, step=0.005):
    """For a model with `own` requests beside one with `other` requests, over 1,000 steps of work."""
    shares = [sharing.Share(lambda: backlog, lambda: shares), sharing.Share(lambda: False, lambda: shares)]
    with ExitStack() as stack:
        for share in [shares[0]] * own + [shares[1]] * other:
            stack.enter_context(share.request())
        started = clock.now
        for _ in range(1000):
            shares[0].give_way()
            clock.sleep(step)
            shares[0].batch_seconds = step
    return 1000 * step / (clock.now - started)


@pytest.mark.parametrize(("own", "backlog", "step"), [(50, False, 0.005), (1, True, 0.005), (50, True, 0.41)])
def test_a_busy_model_gives_a_quiet_one_half_of_the_time_and_no_more(clock, own, backlog, step):
    assert share_of_time_at_work(clock, own, 1, backlog, step) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(("own", "other"), [(50, 0), (50, 50), (1, 1), (1, 50)])
def test_otherwise_no_model_pauses(clock, own, other):
    assert share_of_time_at_work(clock, own, other) == pytest.approx(1)
