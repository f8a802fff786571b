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


def share_of_time_at_work(clock, own, other, backlog=False):
    """For a model with `own` requests beside one with `other` requests, over 5 seconds of work in small steps."""
    shares = [sharing.Share(lambda: backlog, lambda: shares), sharing.Share(lambda: False, lambda: shares)]
    with ExitStack() as stack:
        for share in [shares[0]] * own + [shares[1]] * other:
            stack.enter_context(share.request())
        started = clock.now
        for _ in range(1000):
            shares[0].give_way()
            clock.sleep(0.005)
    return 5 / (clock.now - started)


@pytest.mark.parametrize(("own", "backlog"), [(50, False), (1, True)])
def test_a_busy_model_gives_a_quiet_one_half_of_the_time_and_no_more(clock, own, backlog):
    assert share_of_time_at_work(clock, own, 1, backlog) == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(("own", "other"), [(50, 0), (50, 50), (1, 1), (1, 50)])
def test_otherwise_no_model_pauses(clock, own, other):
    assert share_of_time_at_work(clock, own, other) == pytest.approx(1)
