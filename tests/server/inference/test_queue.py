from random import Random

import pytest

from mc2f.models.encoder_job import Ask, EncoderJob
from mc2f.models.policy import Policy
from mc2f.server.inference.queue import QueuedRequest, RequestQueue
from mc2f.server.refusals import Refusal
from mc2f.server.settings import Settings
from tests import toy


def put(queue, rows, later=0, layers=1):
    """Queue a request of so many rows of ten tokens, which expects `later` rounds of so many tokens."""

    def steps():
        yield Ask([(number,) * 10 for number in range(rows)], 1)

    request = QueuedRequest(None, EncoderJob([steps()], layers), 10 * rows + later)
    queue.put(request, queue.reserve(0))
    return request


@pytest.fixture
def queue():
    return RequestQueue(Settings(queue_tokens=1000))


def test_it_fills_exactly_and_says_when_to_return(queue):
    queue.rate = 100
    for _ in range(10):
        put(queue, 10)
    with pytest.raises(Refusal) as refusal:
        put(queue, 1)
    assert (refusal.value.status, refusal.value.headers, queue.tokens) == (429, {"Retry-After": "5"}, 1000)
    queue.take(100)
    put(queue, 10)


def test_a_request_of_any_size_gets_in_and_leaves_room_for_small_ones(queue):
    put(queue, 5000)
    put(queue, 40)
    with pytest.raises(Refusal):
        put(queue, 1)


def test_room_is_held_for_passages_and_for_requests_that_are_being_read(queue):
    put(queue, 10, later=400)
    room = queue.reserve(3 * 450)
    with pytest.raises(Refusal):
        put(queue, 6)
    queue.release(room)
    put(queue, 50)


def test_slow_reading_takes_as_much_of_the_queue_as_encoding_for_as_long(queue):
    queue.rate = 100
    quick = queue.reserve(30).tokens
    for _ in range(10):
        queue.measured_reading(100_000, 10_000)
    assert (quick, queue.reserve(30).tokens) == pytest.approx((10, 10 + 3 * 100), rel=0.01)


def test_half_of_a_batch_goes_to_the_shortest_and_half_to_the_oldest(queue):
    oldest, _, *short = (put(queue, rows) for rows in (30, 20, 2, 2, 2, 2))
    taken = {request: len(rows) for request, rows in queue.take(100).items()}
    assert taken == {short[0]: 2, short[1]: 2, short[2]: 1, oldest: 5}


def test_rows_for_full_depth_gather_while_early_ones_wait_but_only_for_one_budget(queue):
    deep, early = put(queue, 2, layers=1), put(queue, 50, layers=2)
    assert [list(queue.take(100)) for _ in range(3)] == [[early], [deep], [early]]


def test_a_background_request_joins_the_batch_of_another_or_goes_when_it_has_waited(queue):
    for _ in range(2):
        put(queue, 1).background = True
    assert (queue.wait(0), queue.take(100)) == (False, {})
    put(queue, 1)
    assert len(queue.take(100)) == 3
    (check := put(queue, 1)).background = True
    check.queued_at -= 1
    assert list(queue.take(100)) == [check]


def test_threads_share_a_round_and_only_one_finishes_the_request(defender, queue):
    items = [defender.tokenize(text) for text, _ in toy.reviews(6)]
    queue.put(request := QueuedRequest(defender, *defender.begin(items)), None)
    first, second = queue.take(1)[request], queue.take(1000)[request]
    defender.encode({request.job: second})
    assert (queue.wait(0), queue.claim([request])) == (False, [])
    for passes in (first, first):  # a batch that failed elsewhere is tried again
        defender.encode({request.job: passes})
    while queue.wait(0):
        defender.encode({request.job: queue.take(1000)[request]})
    assert (queue.claim([request]), queue.claim([request])) == ([request], [])
    found, right = (defender.resolve(each) for each in (defender.detect(request.job.texts), defender.assess(items)))
    assert [verdict.probs for verdict in found] == [pytest.approx(verdict.probs) for verdict in right]


def test_a_request_whose_caller_left_gives_no_rows_and_frees_its_room(queue):
    put(queue, 60).answer.cancel()
    assert (queue.take(100), queue.wait(0), queue.tokens) == ({}, False, 0)
    put(queue, 60)


def test_the_capacity_follows_the_measured_rate():
    queue = RequestQueue(Settings(queue_seconds=10))
    queue.rate = 5000
    for _ in range(100):
        queue.measured(500, 0.5)
    assert queue.capacity == pytest.approx(10_000, rel=0.01)


@pytest.mark.parametrize("protect", [(), ("negative",)])
def test_a_request_is_admitted_for_what_it_may_cost_and_stays_queued_for_its_later_rounds(defender, protect):
    defender, queue = defender.with_policy(Policy(protect=protect)), RequestQueue(Settings(queue_tokens=10**6))
    words = Random(0).choices(toy.NEUTRAL, k=4 * len(toy.NEUTRAL))  # a passage that repeats is encoded once
    items = [defender.tokenize(text) for text in ("good", " good ".join(words))]
    request = QueuedRequest(defender, *defender.begin(items), sum(map(defender.expected_tokens, items)))
    queue.put(request, None)
    admitted, encoded = queue.tokens, 0
    while not request.job.done:
        assert queue.wait(0)
        rows = queue.take(100)[request]
        defender.encode({request.job: rows})
        encoded += sum(map(len, rows))
    assert sum(item.cost for item in items) <= encoded <= 1.35 * admitted
    assert queue.tokens == 0
